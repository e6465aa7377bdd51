/* Judges the sizes and alignments that a call of the allocator is given, and names the call. */
#pragma once

#include "functions/allocators.h"
#include "ledger/layout/layout.h"

enum {
    /* What malloc gives anyway, and so Rust does not ask for. */
    NATURAL_ALIGNMENT = 16
};

/** What is wrong with a call. */
struct argument_fault {
    enum error_detail detail; /* DETAIL_NONE for a release by another family's function */
    const char *routine, *parameter;
    uint64_t argument, block_alignment;
};

/** Such as "free": what it is called where it has released a block. */
static inline const char *allocator_releaser(const struct allocator_function *function)
{
    if (function->action == ACTION_FREE_HEAP)
        return "mi_heap_destroy";
    if (function->action != ACTION_FREE)
        return "realloc";
    return function->allocator == ALLOCATOR_NEW         ? "delete"
           : function->allocator == ALLOCATOR_NEW_ARRAY ? "delete[]"
                                                        : "free";
}

/** What it is called where its arguments are at fault. */
static inline const char *allocator_name(const struct allocator_function *function)
{
    static const char *const makers[] = {
        "malloc",   "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc",
        "memalign", "valloc", "pvalloc", "new",          "new[]"};
    if (function->action != ACTION_FREE)
        return makers[function->allocator];
    if (function->statement != STATES_EXACTLY)
        return function->statement == STATES_LAYOUT ? "dealloc" : "sdallocx";
    if (function->allocator != ALLOCATOR_MALLOC || !function->stated_size)
        return allocator_releaser(function);
    return function->stated_alignment ? "free_aligned_sized" : "free_sized";
}

static inline bool alignment_is_valid(const struct allocator_function *function, uint64_t alignment)
{
    return alignment && !(alignment & (alignment - 1)) &&
           (function->allocator != ALLOCATOR_POSIX_MEMALIGN || alignment >= sizeof(void *));
}

/** 0 if none was asked for, or if the site does not keep it. */
static inline uint64_t site_alignment(const struct ledger_site *site)
{
    return site->alignment_order ? UINT64_C(1) << ((site->alignment_order - 1) & 63) : 0;
}

/* None of jemalloc's classes reaches to twice its least size, apart from the first. But a size that
 * is larger than the block's may be what an alignment has made of it. */
static inline bool size_is_misstated(const struct allocator_function *function, uint64_t stated,
                                     uint64_t block_bytes)
{
    if (function->statement == STATES_SIZE_CLASS)
        return block_bytes > 2 * NATURAL_ALIGNMENT && stated < block_bytes / 2;
    return function->stated_size && stated != block_bytes;
}

/* A plain delete states that there was no alignment, and a plain free states nothing. */
static inline bool alignment_is_misstated(const struct allocator_function *function,
                                          uint64_t stated, const struct ledger_site *site)
{
    uint64_t lowest_bit = stated & -stated, asked = site_alignment(site);
    if (function->statement == STATES_LAYOUT)
        return lowest_bit != asked && max_u64(lowest_bit, asked) > NATURAL_ALIGNMENT;
    if (function->allocator == ALLOCATOR_NEW || function->allocator == ALLOCATOR_NEW_ARRAY)
        return lowest_bit != asked;
    return function->stated_alignment && asked && lowest_bit != asked;
}
