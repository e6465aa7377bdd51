"""Writes a C program of planted errors, each in a function of its own, and their clean twins."""

import random
from dataclasses import dataclass

# How to touch `n` bytes at `p`: the sizes that it takes, whether it writes, and the code.
WAYS = {
    "load": ([1, 2, 4, 8], False, "KEEP(*(volatile uint{bits}_t *)p);"),
    "store": ([1, 2, 4, 8], True, "*(volatile uint{bits}_t *)p = 1;"),
    "sse_load": ([16], False, '__asm__ volatile("movups (%0), %%xmm0" : : "r"(p) : "xmm0");'),
    "sse_store": ([16], True, '__asm__ volatile("movups %%xmm0, (%0)" : : "r"(p) : "memory");'),
    "avx_load": ([32], False, '__asm__ volatile("vmovdqu (%0), %%ymm0" : : "r"(p) : "xmm0");'),
    "avx_store": ([32], True, '__asm__ volatile("vmovdqu %%ymm0, (%0)" : : "r"(p) : "memory");'),
    "x87": ([10], False, '__asm__ volatile("fldt (%0); fstp %%st" : : "r"(p));'),
    "atomic": ([1, 2, 4, 8], True, "__atomic_fetch_add((uint{bits}_t *)p, 1, __ATOMIC_SEQ_CST);"),
    "rep_stos": ([1, 5, 70], True, "REP(stosb, p, spare, {n});"),
    "rep_movs": ([1, 5, 70], False, "REP(movsb, spare, p, {n});"),
    "memcpy_to": ([1, 7, 33, 90], True, "KEEP(memcpy(p, spare, {n}));"),
    "memcpy_from": ([1, 7, 33, 90], False, "KEEP(memcpy(spare, p, {n}));"),
    "memmove": ([3, 64], True, "KEEP(memmove(p, spare, {n}));"),
    "memset": ([1, 17, 90], True, "KEEP(memset(p, 1, {n}));"),
    "memchr": ([1, 17, 90], False, "KEEP(memchr(p, '?', {n}));"),
    "strcpy": ([1, 17, 90], True, "KEEP(strcpy(p, text + sizeof text - {n}));"),
    "strncpy": ([2, 40], True, 'KEEP(strncpy(p, "", {n}));'),
    "snprintf": ([2, 40], True, 'KEEP(snprintf(p, 999, "%s", text + sizeof text - {n}));'),
    "write": ([1, 30], False, "KEEP(write(sink, p, {n}));"),
    "read": ([1, 30], True, "KEEP(read(sink, p, {n}));"),
}

HEAD = r"""
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define KEEP(x) __asm__ volatile("" : : "r"(x) : "memory")
#define REP(op, to, from, n) do { void *d = to, *s = from; size_t c = n; \
    __asm__ volatile("rep " #op : "+D"(d), "+S"(s), "+c"(c) : "a"(0) : "memory"); } while (0)
static char spare[128], text[128];
static int sink;
__attribute__((noipa)) static char *block(size_t size) { return memset(malloc(size), 'x', size); }
__attribute__((noipa)) static char *freed(char *p) { free(p); return p; }
__attribute__((noipa)) static char *moved(char *p) { free(realloc(p, 5000)); return p; }
"""


@dataclass
class Plant:
    name: str
    kind: str  # "clean", or as dowse names it
    way: str
    writes: bool
    block: int
    offset: int
    size: int


def draw(rng, number):
    way = list(WAYS)[number % len(WAYS)]
    sizes, writes, _ = WAYS[way]
    size = rng.choice(sizes)
    block = size + rng.choice([0, 1, 3, 8, 13, 100, 1000, 70000, 300000])
    kind = rng.choice(["overflow", "overflow", "underflow", "use-after-free", "clean"])
    offset = {"overflow": block - size + rng.choice([1, 1, 2, min(size, 20), min(size, 12) + 9]),
              "underflow": -rng.choice([1, 2, 8, 15])}.get(kind, rng.choice([0, block - size]))
    if way == "atomic":  # one that crosses a cache line locks the whole machine
        block += size
        offset = {"overflow": -(-block // size) * size, "underflow": -size}.get(kind, 0)
    if way in ("sse_load", "avx_load") and kind == "overflow" and offset % 16 == 0:
        offset += 1  # an aligned one is allowed
    return Plant(f"plant_{number}", kind, way, writes, block, offset, size)


def generate(seed, count):
    rng = random.Random(seed)
    plants = [draw(rng, number) for number in range(count)]
    lines = [HEAD]
    for plant in plants:
        code = WAYS[plant.way][2].replace("{bits}", str(8 * plant.size))
        code = code.replace("{n}", str(plant.size))
        is_freed = plant.kind == "use-after-free"
        start = f"{rng.choice(['freed', 'moved'])}(b)" if is_freed else "b"
        lines.append(f"__attribute__((noipa)) static void {plant.name}(void) {{"
                     f" char *b = block({plant.block}), *p = {start} + {plant.offset}; {code}"
                     f" {'' if is_freed else 'free(b);'} KEEP(0); }}")
    lines.append('int main(void) { sink = open("/dev/null", O_RDWR); memset(text, 116, 127);')
    lines += [f"{plant.name}();" for plant in plants] + ["return 0; }"]
    return plants, "\n".join(lines) + "\n"
