"""Writes a C program in which each function overflows a local, a global or a block from alloca in
one way. Each has a twin that stays within bounds."""

import random
import re
from dataclasses import dataclass

# Each uses `count` elements from `data` on. Those for text need characters.
WRITES = {
    "loop": "for (size_t i = 0; i < count; i++) data[i] = -9 + i % 7;",
    "pointer loop": "for (T *p = data; p < data + count; p++) *p = -9 + (p - data) % 7;",
    "loop in a callee": "fill_{T}(data, count);",
    "index": "data[place] = 'A';",
    "memcpy": "memcpy(data, outside, count * sizeof *data);",
    "memmove": "memmove(data, outside, count * sizeof *data);",
    "memset": "memset(data, 'A', count * sizeof *data);",
    "read": "SHOW(read(zeros, data, count * sizeof *data));",
    "fread": "SHOW(fread(data, sizeof *data, count, stream_of(text_of(9999))));",
}
TEXT_WRITES = {
    "strcpy": "strcpy(data, text_of(count - 1));",
    "strncpy": "strncpy(data, text_of(3), count);",
    "strcat": "strcat(data, text_of(count - 1));",
    "strncat": "strncat(data, text_of(999), count - 1);",
    "sprintf": 'sprintf(data, "%d%s", 7, text_of(count - 2));',
    "snprintf": 'snprintf(data, count, "%s", text_of(999));',
    "sscanf": 'sscanf(text_of(count - 1), "%s", data);',
    "fgets": "SHOW(fgets(data, count, stream_of(text_of(999))));",
}
READS = {
    "loop": "T sum = 0; for (size_t i = 0; i < count; i++) sum += data[i]; SHOW(sum);",
    "loop in a callee": "SHOW(sum_{T}(data, count));",
    "index": "SHOW(data[place] + 1);",
    "memcpy": "memcpy(outside, data, count * sizeof *data);",
    "fwrite": "fwrite(data, sizeof *data, count, sink);",
    "write": "SHOW(write(fileno(sink), data, count * sizeof *data));",
}
TEXT_READS = {
    "strlen": "SHOW(strlen(data));",
    "strcpy": "strcpy(outside, data);",
    "printf": 'fprintf(sink, "%d %s", 7, data);',
}
STORAGES = {
    "local": "T buffer[{size}];",
    "global": "T *buffer = {name}_buffer;",
    "alloca": "T *buffer = alloca({bytes});",
}
ELEMENT_BYTES = {"char": 1, "short": 2, "int": 4, "long": 8}

# A case may have destroyed its frame, so it does not return. Nothing that it needs afterwards is a
# global that it could overwrite. AddressSanitizer ends a process at its first error, so it FORKS.
PRELUDE = r"""
#include <alloca.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define SHOW(value) __asm__ volatile("" : : "r"(value) : "memory")
#define HIDDEN(number) ({ long n_ = (number); __asm__ volatile("" : "+r"(n_)); n_; })
#define HELPERS(T) \
    APART void fill_##T(T *to, size_t n) { for (size_t i = 0; i < n; i++) to[i] = -9 + i % 7; } \
    APART T sum_##T(T *from, size_t n) { T sum = 0; while (n--) sum += *from++; return sum; }
HELPERS(char) HELPERS(short) HELPERS(int) HELPERS(long)

static __thread sigjmp_buf next;
static __thread char *outside, *text;
static __thread FILE *sink, *stream;
static __thread int zeros;

APART static char *text_of(size_t length)
{
    memset(text, 'A', length);
    text[length] = 0;
    return text;
}

APART static FILE *stream_of(char *contents)
{
    return stream = fmemopen(contents, strlen(contents), "r");
}

APART static void leave(int signal)
{
    siglongjmp(next, 1);
}

APART static void run(const char *name, void (*function)(void))
{
    char room[4096] = {0};
    SHOW(room);
    dprintf(2, "\nrunning %s\n", name);
#ifdef FORKS
    if (fork() && wait(NULL))
        return;
#endif
    struct itimerval patience = {{0, 0}, {0, 300000}};
    setitimer(ITIMER_VIRTUAL, &patience, NULL);
    if (!sigsetjmp(next, 1))
        function();
#ifdef FORKS
    _exit(0);
#endif
    if (stream)
        fclose(stream);
    stream = NULL;
}
"""
MAIN = r"""
int main(void)
{
    outside = calloc(1, 1 << 16), text = malloc(1 << 16);
    sink = fopen("/dev/null", "w"), zeros = open("/dev/zero", O_RDONLY);
    signal(SIGSEGV, leave), signal(SIGBUS, leave), signal(SIGILL, leave), signal(SIGVTALRM, leave);
    %s
    _exit(0);
}
"""


@dataclass(frozen=True)
class Plant:
    name: str
    storage: str
    access: str
    kind: str
    way: str
    bytes: int


def write_function(plant, name, code, shape, excess):
    element, size, neighbour, is_constant = shape
    number = (lambda value: f"({value})") if is_constant else (lambda value: f"HIDDEN({value})")
    is_under = plant.kind == "underflow"
    reads_text = plant.access == "read" and plant.way in TEXT_READS and code != READS.get(plant.way)
    lines = [f"{element} {name}_buffer[{size}];"] if plant.storage == "global" else []
    lines += [
        f"APART void {name}(void) {{",
        f"typedef {element} T; {neighbour}",
        STORAGES[plant.storage].format(size=size, name=name, bytes=number(plant.bytes)),
        f"memset(buffer, {'0' if 'cat' in plant.way else '1'}, {plant.bytes});",
        f"buffer[{size - 1}] = 0;" if reads_text and (is_under or not excess) else "",
        "SHOW(buffer);",
        f"T *data = buffer - {excess if is_under and plant.way != 'index' else 0};",
        f"size_t count = {number(size if is_under else size + excess)};",
        f"long place = {number(-excess if is_under else size - 1 + excess)};",
        code.replace("{T}", element),
        "SHOW(buffer); leave(0); }"]
    return "\n".join(lines)


def generate(seed):
    """Returns the source and the plants. The twin of a plant has `good` in its name for `bad`."""
    chance = random.Random(seed)
    plants, functions = [], []
    for storage in STORAGES:
        for access, ways, text_ways in (("write", WRITES, TEXT_WRITES),
                                        ("read", READS, TEXT_READS)):
            for way, code in (*ways.items(), *text_ways.items()):
                for kind in ("overflow", "underflow"):
                    element = chance.choice(("char", "char", "short", "int", "long"))
                    element = "char" if text_ways.get(way) == code else element
                    size = chance.choice((10, 16, 20, 32, 50, chance.randrange(9, 60)))
                    neighbour = chance.choice((
                        "", "int flag = 1; SHOW(&flag);",
                        f'char other[{chance.randrange(8, 70)}] = "x"; SHOW(other);'))
                    shape = element, size, neighbour, chance.random() < 0.25
                    excess = chance.choice((1, 1, 2, 4, 8, 8 if kind == "underflow" else size))
                    plant = Plant(f"bad_{len(plants)}", storage, access, kind, way,
                                  size * ELEMENT_BYTES[element])
                    plants.append(plant)
                    functions += [
                        write_function(plant, plant.name.replace("bad", "good"), code, shape, 0),
                        write_function(plant, plant.name, code, shape, excess)]
    names = [plant.name.replace("bad", word) for word in ("good", "bad") for plant in plants]
    calls = "\n".join(f'run("{name}", {name});' for name in names)
    return PRELUDE + "\n".join(functions) + MAIN % calls, plants


def cases_with(mark, log):
    """The functions during whose run the program's standard error got the text `mark`."""
    parts = re.split(r"\nrunning (\w+)\n", log)
    return {name for name, text in zip(parts[1::2], parts[2::2]) if mark in text}
