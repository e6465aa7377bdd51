#include "heaps/interior.h"

#include "base/map.h"
#include "heaps/stacks/stacks.h"
#include "heaps/window.h"

enum {
    LARGEST_COOKIE_BYTES = 128,
    HASHBROWN_GROUP_BYTES = 16,
    /* malloc rounds a size up to 16 bytes, and leaves on a rest of 16 that is too small to split
     * off. A chunk with a mapping of its own, which it makes from 128 KB on, is rounded to pages.
     */
    MOST_SLACK_BYTES = 31,
    SMALLEST_MAPPED_BYTES = 128 << 10,
    OLD_STRING_HEADER_BYTES = 24,
};

struct pointee {
    struct window *window;
    uint64_t start, size, offset;
    uint64_t slack; /* by how much the size may be more than the program asked for */
};

static uint64_t word_at(const struct pointee *block, uint64_t offset)
{
    return offset + 8 <= block->size ? window_word(block->window, block->start + offset) : 0;
}

static bool may_have_size(const struct pointee *block, uint64_t asked)
{
    return asked <= block->size && block->size - asked <= block->slack;
}

static bool is_power_of_two(uint64_t value)
{
    return value && !(value & (value - 1));
}

/* new[] puts the count just before the elements, at the end of a header as long as their
 * alignment. */
static bool follows_array_cookie(const struct pointee *block)
{
    if (block->offset > LARGEST_COOKIE_BYTES || !is_power_of_two(block->offset))
        return false;
    uint64_t count = word_at(block, block->offset - 8), bytes = block->size - block->offset;
    if (!count || count > bytes)
        return false;
    uint64_t stride = align_down(bytes / count, block->offset == 8 ? 1 : block->offset);
    return stride && may_have_size(block, block->offset + count * stride);
}

/* A wrapper around malloc that keeps the size in front, as SQLite's does. */
static bool follows_length(const struct pointee *block)
{
    if (block->offset != 8 && block->offset != 16)
        return false;
    uint64_t length = word_at(block, 0);
    return length && (may_have_size(block, length + block->offset) || may_have_size(block, length));
}

/* The debugging allocator of CPython has the size with its high byte first, and then a letter and a
 * fence. A large block passes through it twice. */
static bool follows_python_header(const struct pointee *block)
{
    return (block->offset == 16 || block->offset == 32) &&
           word_at(block, block->offset - 8) >> 8 == UINT64_C(0xfdfdfdfdfdfdfd) &&
           __builtin_bswap64(word_at(block, block->offset - 16)) < block->size;
}

/* The std::string of libstdc++'s old ABI: length, capacity, count of sharers, characters. */
static bool is_old_string(const struct pointee *block)
{
    return block->offset == OLD_STRING_HEADER_BYTES && word_at(block, 8) < block->size &&
           may_have_size(block, OLD_STRING_HEADER_BYTES + word_at(block, 8) + 1) &&
           word_at(block, 0) <= word_at(block, 8);
}

/* A base class's vtable says how far it lies from the top of the whole object. */
static bool is_base_class(const struct pointee *block, struct map *top_offsets)
{
    const struct target *target = block->window->target;
    uint64_t vtable = word_at(block, block->offset);
    const struct target_mapping *mapping = target_find_mapping(target, vtable);
    if (!mapping || mapping->path[0] != '/' || vtable % 8 != 0)
        return false;
    uint32_t top_offset = map_find(top_offsets, vtable, 0);
    if (top_offset == NO_INDEX)
        top_offset = map_intern(top_offsets, vtable, 0,
                                min_u64(-target_word(target, vtable - 16), INT32_MAX));
    return top_offset == block->offset;
}

/* Rust's HashMap points between its buckets and its control bytes. There is a control byte for each
 * bucket, and then a group more, which repeats the first ones. */
static bool has_control_bytes(const struct pointee *block, uint64_t buckets)
{
    uint64_t mirror = block->start + block->offset + max_u64(buckets, HASHBROWN_GROUP_BYTES);
    uint64_t first = word_at(block, block->offset), mask = buckets == 4 ? UINT32_MAX : UINT64_MAX;
    /* Some bucket is always empty, and the others hold hashes, so these are never all zeros. */
    return first & mask && !((first ^ window_word(block->window, mirror)) & mask) &&
           (buckets < HASHBROWN_GROUP_BYTES ||
            word_at(block, block->offset + 8) == window_word(block->window, mirror + 8));
}

static bool is_hash_table(const struct pointee *block)
{
    if (block->offset % HASHBROWN_GROUP_BYTES != 0)
        return false;
    for (uint64_t buckets = 4; buckets <= block->offset && block->offset + buckets < block->size;
         buckets *= 2)
        if (may_have_size(block, block->offset + buckets + HASHBROWN_GROUP_BYTES) &&
            has_control_bytes(block, buckets))
            return true;
    return false;
}

/* Arc::into_raw and Rc::into_raw point past the strong and weak counts. */
static bool follows_counts(const struct pointee *block)
{
    return block->offset >= 16 && block->offset <= LARGEST_COOKIE_BYTES &&
           is_power_of_two(block->offset) && word_at(block, 0) <= UINT32_MAX &&
           word_at(block, 8) - 1 < UINT32_MAX;
}

static uint64_t slack_of(const struct heap *heap, uint64_t size)
{
    if (!heap->has_usable_sizes)
        return 0;
    return size < SMALLEST_MAPPED_BYTES ? MOST_SLACK_BYTES : PAGE_BYTES + MOST_SLACK_BYTES;
}

bool interior_may_own(const struct heap *heap, uint32_t object, uint64_t address)
{
    return address % 8 == 0 || heap_origin_of(heap, object) == ORIGIN_RUST ||
           heap_origin_of(heap, object) == ORIGIN_LOADER;
}

static bool owns(const struct pointee *block, enum origin origin, unsigned conventions,
                 struct map *top_offsets)
{
    /* The loader points into its tables of thread-local storage; Rust tags the low bits. */
    if (origin == ORIGIN_LOADER || (origin == ORIGIN_RUST && block->offset < 8))
        return true;
    if (block->start % 8 != 0 || block->offset % 8 != 0)
        return false;
    return (conventions & CONVENTION_ARRAY_COOKIE && follows_array_cookie(block)) ||
           (conventions & CONVENTION_LENGTH && follows_length(block)) ||
           (conventions & CONVENTION_OLD_STRING && is_old_string(block)) || is_hash_table(block) ||
           follows_python_header(block) || (origin == ORIGIN_RUST && follows_counts(block)) ||
           (conventions & CONVENTION_BASE_CLASS && is_base_class(block, top_offsets));
}

DEFINE_ORDER(compare_addresses, struct interior_pointer, address)

void interior_resolve(const struct heap *heap, struct interior_vector *pointers)
{
    struct heap_graph *graph = heap->graph;
    AUTO(free) struct window *window = window_create(heap->target);
    SCOPED(map_deinit) struct map top_offsets = {0};
    VECTOR_SORT(pointers, compare_addresses);
    uint64_t judged = 0;
    bool is_owner = false;
    VECTOR_EACH (pointer, pointers) {
        if (pointer->address != judged) {
            uint64_t start = graph->addresses.items[pointer->object];
            uint64_t size = graph->sizes.items[pointer->object];
            struct pointee block = {window, start, size, pointer->address - start,
                                    slack_of(heap, size)};
            is_owner = owns(&block, heap_origin_of(heap, pointer->object),
                            ~heap->ignored_conventions, &top_offsets) ||
                       map_find(&heap->stacks->owners, pointer->address, 0) != NO_INDEX;
            judged = pointer->address;
            if (is_owner && heap->detailed)
                u32_vector_push(&graph->owned_inside, pointer->object);
        }
        if (is_owner && pointer->is_root)
            graph->roots.items[pointer->place].edge = pointer->object;
        else if (is_owner)
            graph->edges.items[pointer->place] = pointer->object;
    }
}
