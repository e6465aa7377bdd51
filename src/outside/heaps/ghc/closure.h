/* Takes any closure or stack frame apart into its pointers and its other words. */
#pragma once

#include "heaps/ghc/memory.h"

struct word_span {
    const uint64_t *words;
    size_t count;
};

/** Each thread of dowse needs its own. A zeroed one needs only its `memory` set. */
struct ghc_reader {
    struct ghc_memory *memory;
    struct u64_vector pointers, data; /* of the frames and the irregular closure last read */
    struct u64_vector whole;          /* a closure that is not in one piece in dowse's memory */
};

void ghc_reader_deinit(struct ghc_reader *reader);

/** Valid until its reader is next used. */
struct ghc_closure {
    struct ghc_info *info;
    uint64_t bytes;
    struct word_span pointers; /* tagged, and perhaps to indirections or static closures */
    struct word_span data;     /* any of these may be an address outside the Haskell heap */
};

bool ghc_read_irregular(struct ghc_reader *reader, uint64_t address, struct ghc_closure *out);

/** False if there is no closure at @address, which is aligned and in the heap. A weak pointer's
 *  key, value and finalizer count as data. */
static inline bool ghc_read_closure(struct ghc_reader *reader, uint64_t address,
                                    struct ghc_closure *out)
{
    const uint64_t *words = ghc_words(reader->memory, address);
    struct ghc_info *info = out->info = ghc_info_at(reader->memory, words[0]);
    if (unlikely(!info))
        return false;
    out->bytes = info->end * UINT64_C(8);
    if (unlikely(!info->end || address % GHC_MEGABLOCK_BYTES + out->bytes > GHC_MEGABLOCK_BYTES))
        return ghc_read_irregular(reader, address, out);
    out->pointers =
        (struct word_span){words + info->header_end, info->pointers_end - info->header_end};
    out->data = (struct word_span){words + info->pointers_end, info->end - info->pointers_end};
    return true;
}

/** Appends the words of the frame at the start of @stack to the reader's `pointers` and `data`,
 *  its SRT among the former, and moves @stack past it. Returns its table, or NULL if it has none.
 */
const struct ghc_info *ghc_read_frame(struct ghc_reader *reader, struct range *stack);

/** The memory that a STACK closure has for frames, and where in it they last began. */
struct range ghc_stack_room(struct ghc_memory *memory, uint64_t stack, uint64_t *sp);

uint64_t ghc_resolve_slow(struct ghc_memory *memory, uint64_t pointer);

/** The address of the closure that a collection would leave in place of @pointer: it skips
 *  indirections and selectors whose value is there, and takes a compact region as one closure. */
static inline uint64_t ghc_resolve(struct ghc_memory *memory, uint64_t pointer)
{
    /* A tag says that the closure is a value. */
    if (likely(pointer % 8 != 0 && memory->is_settled && !memory->blocks.compact.count))
        return ghc_untag(pointer);
    return ghc_resolve_slow(memory, pointer);
}
