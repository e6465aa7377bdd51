/* What the routines of routines.c are made of: the ways to tell the probe of bytes, and to move,
 * fill and search them. */
#pragma once

#include <emmintrin.h>

#include "probes/check/shadow.h"
#include "probes/heap/routines.h"
#include "probes/undefined/mirror.h"

/* A routine tells of its own caller, so all that it is made of is inlined. */
#define PART __attribute__((always_inline)) static inline

typedef uint64_t loose_u64 __attribute__((aligned(1), may_alias));
typedef uint32_t loose_u32 __attribute__((aligned(1), may_alias));

enum {
    WORTH_REP_BYTES = 512
};

/* A call would make every routine save registers, and cost a lookup to come back. */
PART void tell(enum routine_event event, const void *start, size_t bytes, const void *source)
{
    register const void *return_address __asm__("r8") = __builtin_return_address(0);
    __asm__ volatile("1: nop\n"
                     ".pushsection routine_tells, \"aw\"\n"
                     ".balign 8\n"
                     ".quad 1b\n"
                     ".popsection"
                     :
                     : "D"(event), "S"(start), "d"(bytes), "c"(source), "r"(return_address)
                     : "memory");
}

/* Does what the probe would about @bytes, if that is little or nothing. */
PART bool manages_alone(enum routine_event event, const void *start, size_t bytes)
{
    uint64_t address = (uintptr_t)start;
    if (!mirror_is_on)
        return shadow_allows_at_a_glance(address, bytes);
    if (event != ROUTINE_WRITE)
        return mirror_is_defined_at_a_glance(address, bytes);
    return shadow_allows_at_a_glance(address, bytes) && mirror_define_at_a_glance(address, bytes);
}

PART void touch_with(enum routine_event event, const void *start, size_t bytes, const void *source)
{
    if (routine_settings.counts_usage ? bytes && slots_contain((uintptr_t)start)
                                      : unlikely(!manages_alone(event, start, bytes)))
        tell(event, start, bytes, source);
}

PART void touch(enum routine_event event, const void *start, size_t bytes)
{
    touch_with(event, start, bytes, NULL);
}

PART void touch_scanned(const void *start, size_t bytes)
{
    if (mirror_is_on && unlikely(!mirror_is_defined_at_a_glance((uintptr_t)start, bytes)))
        tell(ROUTINE_SCAN, start, bytes, NULL);
}

PART void guard_frames(void *to, const void *from, size_t bytes)
{
    uint64_t sp;
    __asm__("mov %%rsp, %0" : "=r"(sp));
    unsigned slot = routine_caller_slot((uintptr_t)__builtin_return_address(0));
    if ((uintptr_t)to - sp < routine_settings.guarded_stack_bytes &&
        unlikely(bytes > routine_settings.longest_writes[slot]))
        tell(ROUTINE_STACK_WRITE, to, bytes, from);
}

PART void touch_copy(void *to, const void *from, size_t bytes)
{
    guard_frames(to, from, bytes);
    if (mirror_is_on) {
        if (unlikely(!manages_alone(ROUTINE_READ, from, bytes) ||
                     !manages_alone(ROUTINE_WRITE, to, bytes)))
            tell(ROUTINE_COPY, to, bytes, from);
    } else if (!routine_settings.counts_usage) {
        touch(ROUTINE_READ, from, bytes);
        touch(ROUTINE_WRITE, to, bytes);
    } else if ((bytes && (slots_contain((uintptr_t)to) || slots_contain((uintptr_t)from))) ||
               routine_settings.counts_copies) {
        tell(ROUTINE_COPY, to, bytes, from);
    }
}

/* Compilers copy a struct to itself with memcpy. */
PART void forbid_overlap(void *to, const void *from, size_t bytes)
{
    uint64_t distance = (const char *)to > (const char *)from ? (uintptr_t)to - (uintptr_t)from
                                                              : (uintptr_t)from - (uintptr_t)to;
    if (unlikely(distance < bytes) && distance && !routine_settings.counts_usage)
        tell(ROUTINE_OVERLAP, to, bytes, from);
}

/* For strings, of which none may be copied to itself either. */
PART void forbid_meeting(void *to, size_t to_bytes, const void *from, size_t from_bytes)
{
    if (unlikely((uintptr_t)from - (uintptr_t)to < to_bytes ||
                 (uintptr_t)to - (uintptr_t)from < from_bytes) &&
        from_bytes && !routine_settings.counts_usage)
        tell(ROUTINE_OVERLAP, to, (ptrdiff_t)to_bytes < 0 ? to_bytes : from_bytes, from);
}

PART __m128i load(const void *from)
{
    return _mm_loadu_si128(from);
}

PART void move_short(char *to, const char *from, size_t n)
{
    if (n >= 16) {
        __m128i first = load(from), last = load(from + n - 16);
        _mm_storeu_si128((void *)to, first);
        _mm_storeu_si128((void *)(to + n - 16), last);
    } else if (n >= 8) {
        uint64_t first = *(const loose_u64 *)from, last = *(const loose_u64 *)(from + n - 8);
        *(loose_u64 *)to = first;
        *(loose_u64 *)(to + n - 8) = last;
    } else if (n >= 4) {
        uint32_t first = *(const loose_u32 *)from, last = *(const loose_u32 *)(from + n - 4);
        *(loose_u32 *)to = first;
        *(loose_u32 *)(to + n - 4) = last;
    } else if (n) {
        char first = from[0], middle = from[n / 2], last = from[n - 1];
        to[0] = first, to[n / 2] = middle, to[n - 1] = last;
    }
}

PART void move(char *to, const char *from, size_t n)
{
    if (n <= 32) {
        move_short(to, from, n);
    } else if ((uintptr_t)to - (uintptr_t)from < n) {
        __m128i first = load(from);
        for (; n > 16; n -= 16)
            _mm_storeu_si128((void *)(to + n - 16), load(from + n - 16));
        _mm_storeu_si128((void *)to, first);
    } else if (n >= WORTH_REP_BYTES && (uintptr_t)from - (uintptr_t)to >= 64) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
    } else {
        __m128i last = load(from + n - 16);
        for (size_t i = 0; i < n - 16; i += 16)
            _mm_storeu_si128((void *)(to + i), load(from + i));
        _mm_storeu_si128((void *)(to + n - 16), last);
    }
}

PART void fill(char *to, int c, size_t n)
{
    guard_frames(to, NULL, n);
    touch(ROUTINE_WRITE, to, n);
    __m128i pattern[2] = {_mm_set1_epi8((char)c), _mm_set1_epi8((char)c)};
    if (n <= 32) {
        move_short(to, (const char *)pattern, n);
    } else if (n >= WORTH_REP_BYTES) {
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
    } else {
        for (size_t i = 0; i < n - 16; i += 16)
            _mm_storeu_si128((void *)(to + i), pattern[0]);
        _mm_storeu_si128((void *)(to + n - 16), pattern[0]);
    }
}

/* The caller has looked for an overlap. */
PART char *copy_apart(char *to, const char *from, size_t n)
{
    touch_copy(to, from, n);
    move(to, from, n);
    return to;
}

PART char *copy(char *to, const char *from, size_t n)
{
    forbid_overlap(to, from, n);
    return copy_apart(to, from, n);
}

/* The offset of the first @a or @b, or else @most. Aligned loads cross into no other page. */
PART size_t scan(const char *text, int a, int b, size_t most)
{
    size_t lead = (uintptr_t)text % 16;
    for (size_t done = 0; done < most; done += 16 - lead, lead = 0) {
        __m128i part = _mm_load_si128((const void *)(text + done - lead));
        unsigned found = _mm_movemask_epi8(_mm_cmpeq_epi8(part, _mm_set1_epi8((char)a)) |
                                           _mm_cmpeq_epi8(part, _mm_set1_epi8((char)b)));
        if (found >> lead)
            return min_u64(done + __builtin_ctz(found >> lead), most);
    }
    return most;
}

PART size_t find(const char *text, int a, int b, size_t most)
{
    size_t offset = scan(text, a, b, most);
    touch(ROUTINE_READ, text, offset + (offset < most));
    return offset;
}

PART size_t length(const char *text, size_t most)
{
    return find(text, 0, 0, most);
}

/* The result is computed from the last @used_bytes of each. Memcheck's strcmp and its kin choose
 * theirs by branches, so they have none: an entry that is enough there is enough here. */
PART void read_both(const void *a, const void *b, size_t bytes, size_t used_bytes)
{
    if (!routine_settings.counts_usage) {
        size_t skipped = bytes - used_bytes;
        touch_with(ROUTINE_READ, a, bytes, used_bytes ? (const char *)a + skipped : NULL);
        touch_with(ROUTINE_READ, b, bytes, used_bytes ? (const char *)b + skipped : NULL);
    } else if (bytes && (slots_contain((uintptr_t)a) || slots_contain((uintptr_t)b))) {
        tell(ROUTINE_COMPARE, b, bytes, a);
    }
}

PART void check_room(size_t n, size_t room)
{
    if (unlikely(n > room) && routine_settings.chk_fail)
        routine_settings.chk_fail();
}
