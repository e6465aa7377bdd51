/* The one table of allocator functions: those of C and C++, and all that jemalloc, mimalloc and
 * tcmalloc have besides. The tracker records their calls, and the probes answer them.
 * Freestanding. */
#pragma once

#include "ledger/layout/kinds.h"

enum allocator_action {
    ACTION_ALLOCATE, /* or resize, if it is given a block */
    ACTION_FREE,
    ACTION_MEASURE,    /* gives the size of a block */
    ACTION_STRETCH,    /* resizes a block in place if it can, and gives its size */
    ACTION_EXPAND,     /* the same, but gives the block, or NULL if it cannot */
    ACTION_OWNS,       /* says whether a block is the allocator's, or its heap's */
    ACTION_FREE_HEAP,  /* frees all the blocks of one of mimalloc's heaps */
    ACTION_DROP_HEAP,  /* ends such a heap, whose blocks live on */
    ACTION_ENTER_HEAP, /* makes such a heap the thread's usual one */
};

enum allocator_trait {
    TRAIT_ZEROES = 1,
    TRAIT_PAGED = 2,         /* its blocks are aligned to pages */
    TRAIT_FREES_AT_ZERO = 4, /* to resize a block to 0 bytes frees it */
    TRAIT_FREES_FAILED = 8,  /* a block that cannot be resized is freed */
    TRAIT_TEXT = 16,         /* the block is just large enough for a string */
    TRAIT_WIDE = 32,         /* of 16-bit letters */
    /* A module that defines one such function to allocate and one to free has an allocator. A
     * linker may have dropped all the others. */
    TRAIT_BASIC = 64,
};

enum allocator_maker {
    MAKER_ANY,
    MAKER_JEMALLOC,
    MAKER_MIMALLOC,
    MAKER_TCMALLOC,
    MAKER_CXX,   /* an operator */
    MAKER_ALIAS, /* it is, or leads to, a function that has another name in the table */
    MAKER_COUNT
};

/** How a release's size and alignment must agree with the block's. */
enum allocator_statement {
    STATES_EXACTLY,
    STATES_SIZE_CLASS, /* to jemalloc, any size of the block's class will do */
    STATES_LAYOUT,     /* Rust's, which then calls the C library */
};

struct allocator_function {
    uint8_t action, traits, maker;
    uint8_t allocator; /* an `enum allocator`: of its blocks, or of those that it frees */
    /* Which argument holds each, counting from 1; 0 if none does. allocators.c says what they are.
     */
    uint8_t pointer, size, count, alignment, offset, flags, extra, result, heap, text, limit,
        buffer, stated_size, stated_alignment;
    uint8_t statement;
};

/** Whether @name is that of an allocator's function. */
bool allocator_function_find(const char *name, struct allocator_function *out);

/** Whether @name is that of a function in which an allocator takes memory from the kernel. It may
 *  do so outside all of its entry points, as it starts or in a thread of its own. */
bool allocator_name_is_mapper(const char *name);

/** Whether @name is that of a function in which an allocator calls its own entry points, for blocks
 *  that are not the program's. It has at most six arguments. */
bool allocator_name_is_housekeeper(const char *name);

/** The bytes that a call asks for, or UINT64_MAX if that overflows. */
static inline uint64_t allocator_function_bytes(const struct allocator_function *function,
                                                uint64_t size, uint64_t count)
{
    if (function->count && __builtin_mul_overflow(size, count, &size))
        return UINT64_MAX;
    bool is_rounded = function->allocator == ALLOCATOR_PVALLOC && size < UINT64_MAX / 2;
    return is_rounded ? align_up(size, PAGE_BYTES) : size;
}

static inline size_t allocator_function_letter_bytes(const struct allocator_function *function)
{
    return function->traits & TRAIT_WIDE ? 2 : 1;
}

/** The bytes of the string that a function with TRAIT_TEXT has made, with its end. */
static inline size_t allocator_function_text_bytes(const struct allocator_function *function,
                                                   const char *text)
{
    size_t step = allocator_function_letter_bytes(function), bytes = 0;
    while (text[bytes] || text[bytes + step - 1])
        bytes += step;
    return bytes + step;
}

/* The operators, which the tracker also defines: a symbol, an allocator, and the arguments. */
#define EACH_OPERATOR_NEW(X)                         \
    X(_Znwm, NEW, "s")                               \
    X(_ZnwmRKSt9nothrow_t, NEW, "s")                 \
    X(_ZnwmSt11align_val_t, NEW, "sa")               \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, NEW, "sa") \
    X(_Znam, NEW_ARRAY, "s")                         \
    X(_ZnamRKSt9nothrow_t, NEW_ARRAY, "s")           \
    X(_ZnamSt11align_val_t, NEW_ARRAY, "sa")         \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, NEW_ARRAY, "sa")

#define EACH_FORM_OF_DELETE(X, name, allocator) \
    X(name, allocator, "p")                     \
    X(name##m, allocator, "pS")                 \
    X(name##RKSt9nothrow_t, allocator, "p")     \
    X(name##St11align_val_t, allocator, "pA")   \
    X(name##mSt11align_val_t, allocator, "pSA") \
    X(name##St11align_val_tRKSt9nothrow_t, allocator, "pA")

#define EACH_OPERATOR_DELETE(X) \
    EACH_FORM_OF_DELETE(X, _ZdlPv, NEW) EACH_FORM_OF_DELETE(X, _ZdaPv, NEW_ARRAY)
