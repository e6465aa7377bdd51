"""Writes a C program in which each function takes a value from a source, copies it in some way and
uses it. In some the value was never set, and in their twins it was."""

import random
from dataclasses import dataclass

# Each leaves a pointer to the value in `from`. Then come the origin's kind and its name.
SOURCES = {
    "malloc": ("struct {record} *it = malloc(sizeof *it); FILL(it, {set}); {T} *from = &it->field;",
               "heap", "{record}.field"),
    "aligned": ("struct {record} *it = aligned_alloc(64, sizeof *it); FILL(it, {set});"
                "{T} *from = &it->field;", "heap", "{record}.field"),
    "grown": ("{T} *from = ({T} *)realloc(calloc(3, sizeof *from), 90 * sizeof *from) + 50;"
              "if ({set}) *from = 7;", "heap", None),
    "large": ("{T} *from = ({T} *)malloc(9 << 20) + (5 << 20) / sizeof *from;"
              "if ({set}) *from = 7;", "heap", None),
    # clang makes a frame of one word with `push rax`, which sets it.
    "local": ("long more[3]; SHOW(more); {T} local; if ({set}) local = 7; {T} *from = &local;",
              "stack", "local"),
    "field": ("struct {record} local; FILL(&local, {set}); {T} *from = &local.field;",
              "stack", "local.field"),
    "buffer": ("{T} buffer[3000]; if ({set}) buffer[1234] = 7; {T} *from = &buffer[1234];",
               "stack", "buffer"),
    "alloca": ("size_t count = 20; HIDE(count); {T} *from = alloca(count * sizeof *from);"
               "if ({set}) *from = 7;", "stack", None),
    "leaf": ("{T} got = {set} ? 7 : from_leaf_{T}(), *from = &got;", "stack", "in_leaf"),
    "request": ("static {T} cell; if (!{set}) VALGRIND_MAKE_MEM_UNDEFINED(&cell, sizeof cell);"
                "{T} *from = &cell;", "request", None),
}

# Each sets `value` from `*from`.
COPIES = {
    "load": "value = *from;",
    "argument": "value = pass(1, 2, *from);",
    "stack_argument": "value = pass_late(1, 2, 3, 4, 5, 6, 7, *from);",
    "across_call": "value = *from; HIDE(value); busy();",
    "across_signal": "value = *from; HIDE(value); raise(SIGUSR1);",
    "global": "static volatile {T} shelf; shelf = *from; value = shelf;",
    "thread_local": "static __thread volatile {T} shelf; shelf = *from; value = shelf;",
    "struct": "struct {{ {T} all[9]; }} a = {{0}}, b; a.all[5] = *from; SHOW(&a); b = a; SHOW(&b);"
              "value = b.all[5];",
    "memcpy": "size_t bytes = sizeof value; HIDE(bytes); {T} to; memcpy(&to, from, bytes);"
              "value = to;",
    "memmove": "{T} row[200] = {{0}}; row[3] = *from; size_t bytes = 150 * sizeof value;"
               "HIDE(bytes); memmove(row + 1, row, bytes); SHOW(row); value = row[4];",
    "realloc": "{T} *old = calloc(4, sizeof value); old[2] = *from; SHOW(old);"
               "{T} *new = realloc(old, 999); SHOW(new); value = new[2]; free(new);",
    "rep_movs": "{T} to; void *d = &to, *s = from; size_t c = sizeof to;"
                '__asm__ volatile("rep movsb" : "+D"(d), "+S"(s), "+c"(c) : : "memory");'
                "value = to;",
    "bytes": "{T} to; for (size_t i = 0; i < sizeof to; i++)"
             "((volatile char *)&to)[i] = ((volatile char *)from)[i]; SHOW(&to); value = to;",
    "loop": "static {T} a[256], b[256]; a[77] = *from; SHOW(a); for (int i = 0; i < 256; i++)"
            "b[i] = a[i] + 1; SHOW(b); value = b[77];",
    "vector": '__m128i v = _mm_cvtsi64_si128(*from); __asm__("" : "+x"(v));'
              "value = _mm_cvtsi128_si64(_mm_unpackhi_epi64(_mm_slli_si128(v, 8), v));",
    "double": "volatile double real = (int64_t)*from; value = (int64_t)(real * 0.5);",
    "x87": "volatile long double real = (int64_t)*from; value = (int64_t)(real / 2);",
    "arithmetic": "value = *from * 3 + 1; HIDE(value); value ^= value >> 2;",
    "atomic": "static {T} cell; __atomic_exchange_n(&cell, *from, __ATOMIC_SEQ_CST);"
              "value = __atomic_fetch_add(&cell, 1, __ATOMIC_SEQ_CST);",
    "thread": "value = through_thread(*from);",
}

# `zero` is 0, and as undefined as `value`.
USES = {
    "branch": ("if (value == 42) busy();", "branch"),
    "below": ("if (value < 9) busy();", "branch"),
    "address": ("KEEP(table[value & 3]);", "address"),
    "jump": ("((void (*)(void))((uintptr_t)busy + zero))(); SHOW(0);", "jump"),
    "system_argument": ("close((int)zero - 1);", "argument"),
    "system_buffer": ("{T} sent = value; KEEP(write(sink, &sent, sizeof sent));", "buffer"),
    "unused": ("volatile {T} dropped = value * 5; (void)dropped;", None),
    "masked": ("{T} mask = 0; HIDE(mask); if (value & mask) busy();", None),
}

HEAD = r"""
#include <alloca.h>
#include <emmintrin.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/memcheck.h>
#define APART __attribute__((noinline))
#define HIDE(x) __asm__ volatile("" : "+r"(x))
#define KEEP(x) __asm__ volatile("" : : "r"(x))
#define SHOW(p) __asm__ volatile("" : : "r"(p) : "memory")
#define FILL(p, set) do { (p)->before = 1; (p)->after = 2; if (set) (p)->field = 7; } while (0)
#define LEAF(T) APART T from_leaf_##T(void) { volatile T in_leaf; return in_leaf; }
LEAF(uint8_t) LEAF(uint16_t) LEAF(uint32_t) LEAF(uint64_t)
static int sink;
static volatile int table[4];
APART void busy(void) { free(memset(malloc(50), table[0], 50)); SHOW(0); }
APART uint64_t pass(int a, int b, uint64_t c) { HIDE(c); return c; }
APART uint64_t pass_late(int a, int b, int c, int d, int e, int f, int g, uint64_t h)
{ KEEP(a + b + c + d + e + f + g); HIDE(h); return h; }
static void on_signal(int number) { busy(); }
static void *relay(void *cells) { ((uint64_t *)cells)[1] = ((uint64_t *)cells)[0]; return NULL; }
APART uint64_t through_thread(uint64_t value)
{
    uint64_t cells[2] = {value, 0};
    pthread_t thread;
    pthread_create(&thread, NULL, relay, cells);
    pthread_join(thread, NULL);
    return cells[1];
}
"""


@dataclass
class Plant:
    name: str
    source: str
    copy: str
    use: str
    bits: int
    is_set: bool

    @property
    def words(self):
        return {"T": f"uint{self.bits}_t", "record": f"record_{self.name}", "set": int(self.is_set)}

    @property
    def reported_use(self):
        return None if self.is_set else USES[self.use][1]

    @property
    def origin(self):
        _, kind, name = SOURCES[self.source]
        return kind, name and name.format(**self.words)

    def code(self):
        words = self.words
        return "\n".join([
            "struct {record} {{ uint64_t before; {T} field; uint64_t after, tail[5]; }};"
            .format(**words),
            f"APART void {self.name}(void)", "{",
            SOURCES[self.source][0].format(**words), "SHOW(from); HIDE(from);",
            "{T} value;".format(**words), "{" + COPIES[self.copy].format(**words) + "}",
            "HIDE(value); {T} twin = value; HIDE(twin); {T} zero = twin ^ value;".format(**words),
            USES[self.use][0].format(**words), "SHOW(0);", "}"])


def generate(seed):
    """Every source meets every way of copying. Returns the program and its plants."""
    rng = random.Random(seed)
    plants = []
    for source in SOURCES:
        for copy in COPIES:
            use, bits = rng.choice(list(USES)), rng.choice([8, 16, 32, 64])
            for is_set in (False, True)[:1 + (rng.random() < 0.4)]:
                plants.append(Plant(f"plant_{len(plants)}", source, copy, use, bits, is_set))
    calls = "".join(f"{plant.name}();\n" for plant in plants)
    return "\n".join([
        HEAD, *(plant.code() for plant in plants),
        'int main(void)\n{\nsink = open("/dev/null", O_WRONLY);\nsignal(SIGUSR1, on_signal);',
        calls, "}\n"]), plants
