/* Unwinds the calling thread's stack, with one cached rule for each return address.
 * Each thread has a walker of its own. A zeroed one needs only its `stack` set. */
#pragma once

#include "process/stacks/host.h"
#include "unwind/ghc_stack.h"
#include "unwind/short_rule.h"
#include "unwind/stack_memory.h"
#include "unwind/step.h"

/** The frame that called one of our wrappers. Its return address is just below sp. */
struct caller {
    uint64_t sp, bp;
};

/** Must be written in the wrapper itself, to which it gives a frame pointer. */
#define CALLER()                                                 \
    ((struct caller){(uintptr_t)__builtin_frame_address(0) + 16, \
                     *(const uint64_t *)__builtin_frame_address(0)})

/** The stack from the return address up. */
static inline const uint64_t *caller_words(struct caller caller)
{
    return (const uint64_t *)caller.sp - 1;
}

static inline uint64_t caller_pc(struct caller caller)
{
    return caller_words(caller)[0];
}

enum {
    TRAIL_WORDS_MAX = 512,
    RECALLED_FRAMES = 256,
};

/** The words of the stack that a walk depended on. A walk from the same caller that finds the same
 *  values in them must give the same frames. */
struct trail {
    bool repeatable; /* false if the rest cannot be relied on */
    bool used_bp;    /* the walk depended on the caller's own rbp */
    bool absolute;   /* some words are addresses in the stack */
    uint32_t count;
    uint16_t offsets[TRAIL_WORDS_MAX + 1]; /* in caller_words; one spare, for padding */
};

struct known_pc {
    struct short_rule rule;
    uint64_t frame; /* from ledger_frame; 0 for dowse's own code */
};

/** A frame of a walk. The next walk mostly meets the outer ones again, and finds their rules here
 *  without the cache misses of a hash table. */
struct recalled_frame {
    uint64_t sp, pc;
    struct known_pc known;
};

struct walker {
    struct own_stack stack;
    struct map known_by_pc;
    struct known_pc *known;
    size_t known_capacity;
    struct trail trail;
    unsigned walk_count;
    uint64_t outermost_sp; /* where the last walk ended, if it was repeatable */
    /* The last two walks, by turns. Each ends with an sp of 0. */
    struct recalled_frame recalled[2][RECALLED_FRAMES + 1];
    uint64_t frames[LEDGER_DEPTH_MAX];
    struct ghc_walker haskell;
};

/** The stack from @caller outwards, valid until the next walk. Also sets the trail. The first frame
 *  is at the byte before @pc, as it is for a return address. */
struct ledger_stack walker_walk(struct walker *walker, struct caller caller, uint64_t pc);

/** The same from any instruction, slowly. The stack may be empty. */
struct ledger_stack walker_walk_in_full(struct walker *walker, struct unwind_frame frame);

/** Drops what was learnt about addresses, once a module has been unloaded. */
void walker_forget(struct walker *walker);
