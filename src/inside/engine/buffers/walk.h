/* One pass over the buffers of a system call. Each argument has a rule, and a rule that leads to
 * memory has a *shape*: a function that names that memory's parts and says what the kernel does
 * with each. The pass decides which of those reach the visitor. */
#pragma once

#include "engine/linux/buffers.h"

enum buffer_pass {
    /* Before the call. */
    PASS_OFFERED,
    PASS_USED,
    PASS_NOTED,
    /* After it. */
    PASS_READ,
    PASS_WRITTEN,
    PASS_UNREACHED,
};

enum buffer_use {
    COPIED = 1 << 0, /* the kernel reads the bytes */
    USED = 1 << 1,   /* and their values matter */
    ROOM = 1 << 2,   /* it may write them */
    FILLED = 1 << 3, /* it has written them if the call succeeds */
    IN = COPIED | USED,
    OUT = ROOM | FILLED,
    BOTH = IN | OUT,

    /* These qualify FILLED. */
    EVEN_IF_INTERRUPTED = 1 << 4,
    EVEN_IF_FAILED = 1 << 5,
    UNLESS_ZERO = 1 << 6, /* is the result */

    NEEDED = 1 << 7, /* NULL is a mistake, and no way to do without */

    /* These only say which further passes a rule's shape takes part in. */
    INDIRECT = 1 << 8, /* it is found through memory that the kernel reads */
    NOTED = 1 << 9,
    MOVED = 1 << 10, /* the result counts its bytes */

    UNDESCRIBED = 1 << 11, /* see buffers_unknown_arguments */
};

struct buffer_walk;

/** @value is the argument's. A pointer is NULL only in PASS_OFFERED, and only if it is NEEDED. */
typedef void buffer_shape(const struct buffer_walk *walk, uint64_t value);

struct argument_rule {
    const char *name;    /* NULL ends a list */
    const char *content; /* what PASS_USED calls the memory, if not by that name */
    buffer_shape *shape; /* or NULL */
    /* With a mask, the call heeds this argument only if argument `condition` has one of its bits,
     * or for `is_inverted` none. */
    int32_t mask;
    uint8_t condition;
    bool is_inverted;
    uint8_t width;            /* in bytes; 0 if its value may not matter */
    uint8_t counter_plus_one; /* the argument that counts its items; 0 for the next one */
    uint16_t use;
    uint16_t bytes;      /* of an item */
    uint16_t used_bytes; /* if not 0, only so many at its start are USED */
};

static inline bool argument_rule_applies(const struct argument_rule *rule,
                                         const struct system_call *call)
{
    return !rule->mask ||
           ((call->arguments[rule->condition] & (long)rule->mask) == 0) == rule->is_inverted;
}

struct buffer_walk {
    struct engine_thread *thread;
    buffer_visitor *visit;
    enum buffer_pass pass;
    /* The stretch of the call's data that this pass is about, counted across all its parts. */
    struct range window;
    /* The kernel has yet to write, so all room counts as filled, as far as it is mapped. */
    bool is_ahead;
    const char *call_name;

    /* These are set by walk_call. */
    const struct system_call *call;
    const struct argument_rule *rule;
    const char *parameter;
    uint64_t count; /* the value of the rule's counter */
};

/** Runs the shapes of @call's arguments. A `call_name` that is set already is kept. */
void walk_call(struct buffer_walk *walk, const struct system_call *call);

/** A walk in PASS_WRITTEN that `is_ahead`, with the thread, visitor and call's name of @walk. */
struct buffer_walk walk_ahead(const struct buffer_walk *walk);

/** Visits these bytes, if @use makes them part of the pass. */
void walk_bytes(const struct buffer_walk *walk, uint64_t address, uint64_t bytes, unsigned use);

/** The same for data, of which @offset bytes come before this part. */
void walk_data(const struct buffer_walk *walk, uint64_t address, uint64_t bytes, uint64_t offset,
               unsigned use);

/** A list of iovecs, and the data that they name. */
void walk_vectors(const struct buffer_walk *walk, uint64_t list, uint64_t count, unsigned use);

/** Visits USED bytes, under the parameter's name with @suffix. */
void walk_field(const struct buffer_walk *walk, const char *suffix, uint64_t address,
                uint64_t bytes);

/** A copy of @walk, whose parameter in PASS_USED has @suffix, and @index unless it is NO_INDEX. */
struct buffer_walk walk_within(const struct buffer_walk *walk, const char *suffix, uint32_t index);

/** The address and the size of a member, as two arguments. */
#define MEMBER_AT(address, type, member) \
    (address) + offsetof(type, member), sizeof(((type *)NULL)->member)

/** The length of a text with its NUL, or with the first byte that cannot be read, up to @limit. */
uint64_t walk_text_bytes(uint64_t address, uint64_t limit);

/** The number of @bytes at @address, or 0 if it cannot be read. */
static inline uint64_t walk_number(uint64_t address, size_t bytes)
{
    uint64_t value = 0;
    return program_read(&value, address, bytes) ? value : 0;
}

/** For a length that the kernel replaces: no more of @bytes than there was room for. */
uint64_t walk_room(const struct buffer_walk *walk, uint32_t bytes);
