#include "unwind/ghc_stack.h"

#include "unwind/ghc_frame.h"
#include "unwind/stack_memory.h"

enum {
    /* Above the first whole frame may be arguments, or a frame that is being rewritten. */
    MOST_LOOSE_WORDS = 64,
    /* Bounds the time for each call, in a deep recursion that adds no frames. */
    MOST_STEPS = 2048,
    LARGEST_CHUNK_WORDS = 1 << 20,
};

static bool read_word(uint64_t address, uint64_t *out)
{
    struct range readable = {0};
    return stack_memory_read(&readable, address, out);
}

/* GHC never unmaps a megablock while Haskell code can run. */
bool ghc_walker_finds_heap(struct ghc_walker *walker, uint64_t address)
{
    uint64_t megablock = align_down(address, GHC_MEGABLOCK_BYTES), start;
    uint64_t *known = &walker->megablocks[address / GHC_MEGABLOCK_BYTES % GHC_KNOWN_MEGABLOCKS];
    if (*known != megablock &&
        read_word(megablock + GHC_FIRST_BLOCK * GHC_DESCRIPTOR_BYTES, &start) &&
        start == megablock + GHC_FIRST_BLOCK * GHC_BLOCK_BYTES)
        *known = megablock;
    return megablock && *known == megablock && address % 8 == 0;
}

static bool read_heap(struct ghc_walker *walker, uint64_t address, uint64_t *out)
{
    if (!ghc_walker_finds_heap(walker, address))
        return false;
    *out = *(const uint64_t *)address;
    return true;
}

static struct ghc_known_frame learn(uint64_t code, const struct ghc_walk *walk)
{
    struct ghc_known_frame frame = {.code = code, .name = walk->name(code)};
    uint64_t layout, type, words;
    if (!frame.name || !read_word(code - 16, &layout) || !read_word(code - 8, &type))
        return frame;
    frame.type = type;
    if (ghc_is_small_frame(frame.type))
        frame.words = 1 + ghc_bitmap_words(layout);
    else if (frame.type == GHC_RET_BIG && read_word(code + (int32_t)layout, &words))
        frame.words = 1 + min_u64(words, LARGEST_CHUNK_WORDS);
    return frame;
}

/* A chunk's length and stack pointer follow its header, which is longer in a profiled program. */
static uint64_t top_of_chunk(struct ghc_walker *walker, uint64_t chunk)
{
    for (uint64_t header = 8; header <= 24; header += 16) {
        uint64_t length, sp;
        if (read_heap(walker, chunk + header, &length) && (uint32_t)length < LARGEST_CHUNK_WORDS &&
            read_heap(walker, chunk + header + 8, &sp) &&
            sp - (chunk + header + 16) < (uint32_t)length * UINT64_C(8))
            return sp;
    }
    return 0;
}

static enum ghc_walk_end walk_from(struct ghc_walker *walker, uint64_t sp, struct ghc_walk *walk)
{
    for (unsigned steps = 0; steps < MOST_STEPS; steps++) {
        uint64_t code;
        if (!read_heap(walker, sp, &code) || code % 8 != 0)
            return GHC_WALK_BROKEN;
        struct ghc_known_frame *frame = &walker->frames[hash_u64(code) % GHC_KNOWN_FRAMES];
        if (unlikely(frame->code != code))
            *frame = learn(code, walk);
        if (!frame->words)
            return GHC_WALK_BROKEN;
        if (frame->type == GHC_STOP_FRAME)
            return GHC_WALK_COMPLETE;
        if (frame->type == GHC_UNDERFLOW_FRAME) {
            sp = read_heap(walker, sp + 8, &sp) ? top_of_chunk(walker, sp) : 0;
            continue;
        }
        sp += frame->words * UINT64_C(8);
        if ((frame->type != GHC_RET_SMALL && frame->type != GHC_RET_BIG) ||
            (walk->count && walk->names[walk->count - 1] == frame->name))
            continue;
        if (walk->count == walk->capacity)
            break;
        walk->names[walk->count++] = frame->name;
    }
    return GHC_WALK_CUT;
}

enum ghc_walk_end ghc_walker_walk(struct ghc_walker *walker, uint64_t sp, struct ghc_walk *walk)
{
    uint32_t count = walk->count;
    for (unsigned skipped = 0; skipped < MOST_LOOSE_WORDS; skipped++) {
        enum ghc_walk_end end = walk_from(walker, sp + skipped * UINT64_C(8), walk);
        if (end != GHC_WALK_BROKEN)
            return end;
        walk->count = count;
    }
    return GHC_WALK_BROKEN;
}
