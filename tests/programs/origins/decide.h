/* For programs in which each case branches on one byte that was never written. */
#pragma once

#include <stdio.h>

/* A compiler assumes nothing about a weak function, and neither inlines nor merges it. */
#define APART __attribute__((weak, noinline))

APART void decide(const void *byte)
{
    if (*(const volatile char *)byte == 42)
        fflush(stdout);
    __asm__ volatile("");
}

/* It is never a tail call, so the case stays in the stack. */
#define decide(byte)          \
    do {                      \
        decide(byte);         \
        __asm__ volatile(""); \
    } while (0)

APART void keep(const void *address)
{
    __asm__ volatile("" : : "r"(address) : "memory");
}

APART int opaque(int number)
{
    return number;
}
