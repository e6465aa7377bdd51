/* The kinds of things that a ledger and a recording both speak of. Recordings store these values,
 * so a new one goes at the end of its list. Freestanding. */
#pragma once

#include "base/macros.h"

/** The function that the innermost frame of a site called. */
enum allocator {
    ALLOCATOR_MALLOC,
    ALLOCATOR_CALLOC,
    ALLOCATOR_REALLOC,
    ALLOCATOR_REALLOCARRAY,
    ALLOCATOR_POSIX_MEMALIGN,
    ALLOCATOR_ALIGNED_ALLOC,
    ALLOCATOR_MEMALIGN,
    ALLOCATOR_VALLOC,
    ALLOCATOR_PVALLOC,
    ALLOCATOR_NEW,
    ALLOCATOR_NEW_ARRAY,
    /* From here on, sites are no part of the heap's totals. */
    ALLOCATOR_MMAP,
    ALLOCATOR_MREMAP,
    ALLOCATOR_BRK,
    ALLOCATOR_POOL,
    ALLOCATOR_COPY,
    ALLOCATOR_COUNT,
    /* In a ledger alone: a stack that something else refers to, such as that of a free. */
    ALLOCATOR_PLACE = ALLOCATOR_COUNT,
};

static inline bool allocator_is_mapping(uint32_t allocator)
{
    return allocator >= ALLOCATOR_MMAP && allocator <= ALLOCATOR_BRK;
}

enum memory_error_kind {
    MEMORY_USE_AFTER_FREE,
    MEMORY_OVERFLOW,
    MEMORY_UNDERFLOW,
    MEMORY_DOUBLE_FREE,
    MEMORY_INVALID_FREE,
    MEMORY_MISMATCH,
    MEMORY_OVERLAP,
    MEMORY_WILD,      /* in no block and beside none: mostly it ends in a fault */
    MEMORY_NO_ACCESS, /* the program itself had marked it so, by a client request */
    MEMORY_UNINITIALISED,
    MEMORY_BAD_ARGUMENT,
    MEMORY_STACK_EXHAUSTED,
    MEMORY_USE_AFTER_RETURN,
    MEMORY_ERROR_KIND_COUNT
};

/** What is wrong, where the kind alone does not say. The first four have an argument at fault. */
enum error_detail {
    DETAIL_NONE,
    DETAIL_WRONG_SIZE,      /* a mismatch: the release states another size than the block's */
    DETAIL_WRONG_ALIGNMENT, /* the same for the alignment, which is 0 if none is stated */
    DETAIL_NEGATIVE_SIZE,   /* a bad argument */
    DETAIL_BAD_ALIGNMENT,   /* a bad argument */
    DETAIL_CANARY,          /* an overflow that the program's stack protector has found */
    DETAIL_FORTIFY,         /* an overflow that _FORTIFY_SOURCE has prevented */
    DETAIL_CLIENT_CHECK,    /* no access was made: a client request has asked about the bytes */
    DETAIL_NO_POOL,         /* a bad argument: a client request names a pool that does not exist */
    DETAIL_POOL_EXISTS,     /* the same for a new pool, whose name is taken */
    /* A wild access that has faulted on memory which is mapped. */
    DETAIL_READ_ONLY,
    DETAIL_PROTECTED,
    DETAIL_BEYOND_FILE,
    DETAIL_ZERO_SIZE, /* a bad argument of realloc's, which only dowse-valgrind reports */
    DETAIL_COUNT
};

/** What an undefined value was used for. */
enum undefined_use {
    USE_NONE,
    USE_BRANCH, /* also within a string routine, which the error then names */
    USE_ADDRESS,
    USE_JUMP,
    USE_ARGUMENT,           /* of a system call, a string routine or a function of the allocator */
    USE_SYSTEM_CALL_BUFFER, /* the kernel is to read it */
    USE_REQUEST,            /* a client request has asked for a check */
    USE_COUNT
};

/** Where an undefined value came from. */
enum origin_kind {
    ORIGIN_UNKNOWN,
    ORIGIN_HEAP,
    ORIGIN_STACK,
    ORIGIN_REQUEST, /* a client request has made it so */
    ORIGIN_KIND_COUNT
};

/** What an error is about, if that lies outside the heap. */
enum storage_kind {
    STORAGE_NONE,
    STORAGE_GLOBAL,
    STORAGE_LOCAL,
    STORAGE_ALLOCA,  /* also an array of variable length */
    STORAGE_UNNAMED, /* a part of a frame that lies between its variables */
    /* The next three are what an overflow has hit, where it is unknown what has overflowed. */
    STORAGE_RETURN_ADDRESS,
    STORAGE_SAVED_REGISTER,
    STORAGE_CANARY,
    STORAGE_DEAD, /* all that lies below the stack pointer, which is then its address */
    STORAGE_KIND_COUNT
};

enum memory_access {
    MEMORY_UNTOUCHED, /* a release, or an overlap */
    MEMORY_READ,
    MEMORY_WRITE,
    MEMORY_EXECUTE,
    MEMORY_ACCESS_COUNT
};

enum phase {
    PHASE_LAG,  /* allocated, and not yet used */
    PHASE_USE,  /* from the first use to the last */
    PHASE_DRAG, /* no longer used, and not yet freed */
    PHASE_VOID, /* never used */
    PHASE_COUNT
};

/** As DHAT's modes. With the last two, accesses are not counted, and the events take the place of
 *  the copies that `counts_copies` asks for. */
enum usage_subject {
    USAGE_OF_BLOCKS,
    USAGE_OF_COPIES,
    USAGE_OF_EVENTS, /* those of DHAT_AD_HOC_EVENT */
};
