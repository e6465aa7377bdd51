#include "engine/buffers/shapes.h"

#include <errno.h>
#include <linux/perf_event.h>

enum {
    TEXT_BYTES_MAX = 128 << 10 /* the kernel's limit for one argument */
};

static uint64_t bytes_of_items(const struct buffer_walk *walk, uint64_t count)
{
    uint64_t bytes;
    return __builtin_mul_overflow(count, walk->rule->bytes, &bytes) ? UINT64_MAX : bytes;
}

static void walk_structure(const struct buffer_walk *walk, uint64_t address, uint64_t bytes)
{
    const struct argument_rule *rule = walk->rule;
    if (walk->pass == PASS_USED && rule->used_bytes)
        bytes = min_u64(bytes, rule->used_bytes);
    walk_bytes(walk, address, bytes, rule->use);
}

void shape_one(const struct buffer_walk *walk, uint64_t value)
{
    walk_structure(walk, value, walk->rule->bytes);
}

void shape_many(const struct buffer_walk *walk, uint64_t value)
{
    walk_structure(walk, value, bytes_of_items(walk, walk->count));
}

void shape_some(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, bytes_of_items(walk, min_u64(walk->count, walk->window.end)),
               walk->rule->use);
}

void shape_data(const struct buffer_walk *walk, uint64_t value)
{
    walk_data(walk, value, walk->count, 0, walk->rule->use);
}

void shape_vectors(const struct buffer_walk *walk, uint64_t value)
{
    walk_vectors(walk, value, walk->count, walk->rule->use);
}

void shape_text(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t limit = walk->rule->bytes ? walk->rule->bytes : TEXT_BYTES_MAX;
    walk_bytes(walk, value, value ? walk_text_bytes(value, limit) : 1, walk->rule->use);
}

void shape_texts(const struct buffer_walk *walk, uint64_t value)
{
    struct buffer_walk item = walk_within(walk, "[i]", NO_INDEX);
    uint64_t bytes = 0;
    for (uint64_t text = 1; text; bytes += sizeof text) {
        text = walk_number(value + bytes, sizeof text);
        if (text)
            shape_text(&item, text);
    }
    walk_bytes(walk, value, bytes, IN);
}

void shape_sized(const struct buffer_walk *walk, uint64_t value)
{
    int32_t length = walk->count ? walk_number(walk->count, sizeof length) : 0;
    walk_bytes(walk, value, walk_room(walk, length < 0 ? 0 : length), OUT);
}

/* The kernel refuses more than a page, and then stores the size that it knows. */
static void walk_self_sized(const struct buffer_walk *walk, uint64_t address, uint64_t size_offset)
{
    uint64_t bytes = walk_number(address + size_offset, sizeof(uint32_t));
    if (walk->pass == PASS_WRITTEN && walk->call->result == -E2BIG)
        walk_bytes(walk, address + size_offset, sizeof(uint32_t), FILLED | EVEN_IF_FAILED);
    else if (walk->pass != PASS_WRITTEN && bytes <= PAGE_BYTES)
        walk_structure(walk, address, bytes ? bytes : walk->rule->bytes);
}

void shape_self_sized(const struct buffer_walk *walk, uint64_t value)
{
    walk_self_sized(walk, value, 0);
}

void shape_event_attributes(const struct buffer_walk *walk, uint64_t value)
{
    walk_self_sized(walk, value, offsetof(struct perf_event_attr, size));
}
