/* GHC's blocks, info tables and frames, as far as they are the same in every version and way.
 * An info pointer is the address of code, and its table lies just before it. Freestanding. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** The closure types, in GHC's order. */
/* clang-format off */
#define GHC_TYPES(X)                                                                               \
    X(INVALID_OBJECT) X(CONSTR) X(CONSTR_1_0) X(CONSTR_0_1) X(CONSTR_2_0) X(CONSTR_1_1)            \
    X(CONSTR_0_2) X(CONSTR_NOCAF) X(FUN) X(FUN_1_0) X(FUN_0_1) X(FUN_2_0) X(FUN_1_1) X(FUN_0_2)    \
    X(FUN_STATIC) X(THUNK) X(THUNK_1_0) X(THUNK_0_1) X(THUNK_2_0) X(THUNK_1_1) X(THUNK_0_2)        \
    X(THUNK_STATIC) X(THUNK_SELECTOR) X(BCO) X(AP) X(PAP) X(AP_STACK) X(IND) X(IND_STATIC)         \
    X(RET_BCO) X(RET_SMALL) X(RET_BIG) X(RET_FUN) X(UPDATE_FRAME) X(CATCH_FRAME)                   \
    X(UNDERFLOW_FRAME) X(STOP_FRAME) X(BLOCKING_QUEUE) X(BLACKHOLE) X(MVAR_CLEAN) X(MVAR_DIRTY)    \
    X(TVAR) X(ARR_WORDS) X(MUT_ARR_PTRS_CLEAN) X(MUT_ARR_PTRS_DIRTY) X(MUT_ARR_PTRS_FROZEN_DIRTY)  \
    X(MUT_ARR_PTRS_FROZEN_CLEAN) X(MUT_VAR_CLEAN) X(MUT_VAR_DIRTY) X(WEAK) X(PRIM) X(MUT_PRIM)     \
    X(TSO) X(STACK) X(TREC_CHUNK) X(ATOMICALLY_FRAME) X(CATCH_RETRY_FRAME) X(CATCH_STM_FRAME)      \
    X(WHITEHOLE) X(SMALL_MUT_ARR_PTRS_CLEAN) X(SMALL_MUT_ARR_PTRS_DIRTY)                           \
    X(SMALL_MUT_ARR_PTRS_FROZEN_DIRTY) X(SMALL_MUT_ARR_PTRS_FROZEN_CLEAN) X(COMPACT_NFDATA)        \
    X(CONTINUATION)
/* clang-format on */

#define GHC_TYPE_CONSTANT(name) GHC_##name,
enum ghc_type {
    GHC_TYPES(GHC_TYPE_CONSTANT) GHC_TYPE_COUNT
};

/** The heap is a run of megablocks. The first blocks of each hold a descriptor for every block in
 *  it, which begins with that block's address. */
enum {
    GHC_MEGABLOCK_BYTES = 1 << 20,
    GHC_BLOCK_BYTES = 4096,
    GHC_DESCRIPTOR_BYTES = 64,
    GHC_FIRST_BLOCK = 4,
};

/** The end of an info table. Offsets count from the info pointer. */
struct ghc_table {
    uint64_t layout; /* by type: two counts, a bitmap, the offset of a large one, or a field */
    uint32_t type;
    int32_t srt_offset; /* to a static closure that leads to those that the code uses; or 0 */
};

/** A small bitmap has its length in its low bits, and then a 0 for each word that is a pointer. */
enum {
    GHC_BITMAP_SHIFT = 6
};

static inline uint64_t ghc_bitmap_words(uint64_t bitmap)
{
    return bitmap & ((1U << GHC_BITMAP_SHIFT) - 1);
}

/** Whether a stack frame of this type has a small bitmap as its layout. */
static inline bool ghc_is_small_frame(uint32_t type)
{
    return type == GHC_RET_SMALL || (type >= GHC_UPDATE_FRAME && type <= GHC_STOP_FRAME) ||
           (type >= GHC_ATOMICALLY_FRAME && type <= GHC_CATCH_STM_FRAME);
}
