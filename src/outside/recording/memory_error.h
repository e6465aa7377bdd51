/* One mistake that `dowse check` found, however often the program made it. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/kinds.h"

/** Where an uninitialised value came from. The rest is 0 if the kind is ORIGIN_UNKNOWN. */
struct value_origin {
    uint32_t kind;
    uint32_t stack; /* of the allocation or the request; on the stack, one place in the function */
    uint32_t allocator;
    int64_t offset; /* of its first undefined byte, from the block's start or the frame's base */

    /* These are 0 unless the debug information tells them. */
    uint32_t name;   /* "limits.timeout": a variable, or a type and a field */
    uint32_t object; /* the variable, or the type as in "struct limits" */
    uint32_t path;   /* from there, as in ".timeout" */
    uint64_t object_offset;
    uint64_t element_plus_one; /* in a block that is an array of the type */
    bool is_padding;
    uint32_t line;  /* that declares the variable */
    uint32_t depth; /* how many inlined calls lie between its function and the frame's */
};

/** The thread that allocated or freed a block. */
struct block_thread {
    uint32_t number; /* or 0, in an older recording */
    uint32_t name;   /* or NO_STRING */
};

/** The variable, or other part of a stack, in or beside which an address lies. The rest is 0 if the
 *  kind is STORAGE_NONE, and so is whatever is unknown. */
struct error_storage {
    uint32_t kind;
    uint64_t address, bytes;
    uint32_t name, function; /* strings */
    uint32_t file, line;     /* that declare it */
    /* A string that lists the other variables of its slot; or all of them, if it has no name. */
    uint32_t sharers;
};

/** For Valgrind's words, and not saved: what an address outside the heap lies in. */
struct address_holder {
    uint32_t thread;         /* the number of the one whose stack it is on, or 0 */
    uint32_t frame_plus_one; /* the number of its frame in the error's stack */
    uint32_t name;           /* of that frame's function, or else of a global */
    uint32_t file, line;     /* where the function starts */
    uint64_t offset;         /* in the global */
    uint32_t mapping;        /* failing all those, as in "rw- anonymous" */
};

/** The details are those of the first time. The fields for text hold strings, or NO_STRING. */
struct memory_error {
    uint32_t kind, access;
    uint64_t count;
    uint64_t time_us;
    uint32_t thread; /* an index into the recording's threads */
    uint32_t stack;  /* never an end */

    /* An instruction's whole operand. For a routine, a system call or a `rep`, the part from the
     * first bad byte on. For an overlap, the destination. A release has no size. */
    uint64_t address, size_bytes;
    uint64_t source_address; /* of an overlap */

    /* What the innermost frame called, if its own instruction was not at fault: "strcpy", "free",
     * "realloc", "delete" or "delete[]". */
    uint32_t routine;
    uint32_t system_call, parameter; /* "write" and "buf" */
    uint32_t signal;                 /* that the access raised, or 0 */

    /* The block in or beside which the address lies. The rest is 0 without one. */
    bool has_block, is_freed;
    uint64_t block_address, block_bytes;
    uint32_t allocator; /* an `enum allocator` */
    uint32_t allocated_stack;
    uint32_t releaser; /* as `routine` */
    uint32_t freed_stack;

    /* For MEMORY_UNINITIALISED. Its size is that of the value, or 0 for a condition, and only a
     * buffer or a request has an address. */
    uint32_t use; /* an `enum undefined_use` */
    struct value_origin origin;
    struct address_holder holder;

    uint32_t detail;          /* an `enum error_detail` */
    uint64_t argument;        /* the size or the alignment that is at fault */
    uint64_t block_alignment; /* for DETAIL_WRONG_ALIGNMENT: what was asked for, or 0 */

    uint32_t thread_name;
    struct block_thread allocated_by, freed_by;

    /* What the byte at the address belongs to, if the debug information tells. */
    uint32_t field;                  /* "entry.count" */
    uint32_t field_type;             /* "struct entry" */
    uint32_t field_path;             /* ".count" */
    uint64_t field_element_plus_one; /* in a block that is an array of the type */

    struct error_storage storage;
    uint64_t earlier_bytes; /* that the same call needs before `address`, and may have */

    bool is_described;   /* the block is a live one of a pool's, or of VALGRIND_CREATE_BLOCK's */
    uint32_t block_name; /* which the latter has */
};

DEFINE_VECTOR(memory_error_vector, struct memory_error)

static inline int64_t memory_error_offset(const struct memory_error *error)
{
    return (int64_t)(error->address - error->block_address);
}

/** As in JSON. */
static inline const char *memory_error_kind_name(enum memory_error_kind kind)
{
    static const char *const names[MEMORY_ERROR_KIND_COUNT] = {
        "use-after-free",  "overflow",      "underflow",    "double-free",
        "invalid-free",    "mismatch",      "overlap",      "wild",
        "no-access",       "uninitialised", "bad-argument", "stack-exhausted",
        "use-after-return"};
    return names[kind];
}

/** As in JSON. NULL for DETAIL_NONE. */
static inline const char *error_detail_name(enum error_detail detail)
{
    static const char *const names[DETAIL_COUNT] = {
        NULL,        "size",      "alignment",    "negative-size", "bad-alignment",
        "canary",    "fortify",   "client-check", "no-pool",       "pool-exists",
        "read-only", "protected", "beyond-file",  "zero-size"};
    return names[detail];
}

static inline bool error_detail_is_about_pool(enum error_detail detail)
{
    return detail == DETAIL_NO_POOL || detail == DETAIL_POOL_EXISTS;
}

static inline bool error_detail_has_argument(enum error_detail detail)
{
    return detail >= DETAIL_WRONG_SIZE && detail <= DETAIL_BAD_ALIGNMENT;
}

/** NULL for MEMORY_UNTOUCHED. */
static inline const char *memory_access_name(enum memory_access access)
{
    static const char *const names[MEMORY_ACCESS_COUNT] = {NULL, "read", "write", "execute"};
    return names[access];
}
