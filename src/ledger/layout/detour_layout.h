/* The answer to LETTER_DETOURS: the functions of a module that the tracker can reach only by
 * changing their code, since the module calls them directly.
 *
 * A detour replaces a function's first bytes by a jump. The instructions that were there run in a
 * trampoline, which then jumps back. dowse has the symbols and a decoder, so it makes the plan. */
#pragma once

#include "base/macros.h"

enum {
    DETOUR_JUMP_BYTES = 5,
    DETOUR_MOVED_BYTES_MAX = 20,
    DETOUR_CODE_BYTES_MAX = 48,
    DETOURS_IN_PIECE = 16,
};

struct planned_detour {
    uint64_t address; /* in the file */
    char name[40];
    /* If this is not 0, the function gets no detour. It has so many bytes, and takes memory from
     * the kernel for the allocator. */
    uint32_t mapper_bytes;
    uint8_t moved_bytes, code_bytes;
    uint8_t moved[DETOUR_MOVED_BYTES_MAX]; /* as the file has them */
    /* The trampoline, as it would be at `address`. A bit is set for the offset of each distance of
     * 32 bits, which must change by as much as the trampoline is moved. */
    uint8_t code[DETOUR_CODE_BYTES_MAX];
    uint64_t distances;
};

struct detour_section {
    uint32_t count;      /* of the whole plan */
    uint32_t is_partial; /* the module is stripped, and may have entry points that are left out */
    uint32_t destroys_heaps; /* it has mi_heap_destroy */
    uint64_t heap_visitor;   /* the address of its mi_heap_visit_blocks, or 0 */
    char allocator[16];      /* its name; empty if the plan has only an unwinder's functions */
    char failure[160];       /* why the allocator is left out of the plan; or empty */
    struct planned_detour piece[DETOURS_IN_PIECE];
};
