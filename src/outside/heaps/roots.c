#include "heaps/roots.h"

#include <string.h>

#include "base/ranges.h"
#include "heaps/glibc/glibc.h"

/* A stack of glibc's making has a guard page below it and the thread's control block on top.
 * gcore calls that page readable. */
bool roots_has_guard(const struct target *target, const struct target_mapping *mapping)
{
    const struct target_mapping *below = target_find_mapping(target, mapping->range.start - 1);
    return !mapping->path[0] && mapping->writable && below && !below->writable && !below->path[0];
}

static bool is_stack_of(const struct target *target, const struct target_mapping *mapping,
                        const struct root_thread *thread)
{
    if (strcmp(mapping->path, "[stack]") == 0)
        return true;
    return roots_has_guard(target, mapping) &&
           range_contains(mapping->range, thread->thread_pointer) &&
           thread->sp < thread->thread_pointer;
}

struct root_search {
    const struct heap *heap;
    struct range_vector holes; /* by start */
    size_t next_hole;
    struct range_vector used;
    struct root_range_vector *out;
    /* For each mapping: the thread whose stack it is, and whether any live thread's control block
     * or stack pointer is in it. */
    const struct root_thread **owners;
    bool *occupied;
};

static void add_used(struct root_search *search, const struct target_mapping *mapping,
                     struct root_range root)
{
    search->used.count = 0;
    if (mapping->shared && root.range.end - root.range.start <= LARGEST_SHARED_BYTES)
        range_vector_push(&search->used, root.range);
    else
        target_used_ranges(search->heap->target, root.range, &search->used);
    VECTOR_EACH (part, &search->used)
        root_range_vector_push(search->out, (struct root_range){*part, root.kind, root.tid});
}

/* Ranges must come in order of address. */
static void add_around_holes(struct root_search *search, const struct target_mapping *mapping,
                             struct root_range root)
{
    uint64_t next = root.range.start, end = root.range.end;
    while (next < end) {
        while (search->next_hole < search->holes.count &&
               search->holes.items[search->next_hole].end <= next)
            search->next_hole++;
        struct range hole = search->next_hole < search->holes.count
                                ? search->holes.items[search->next_hole]
                                : (struct range){end, end};
        root.range = (struct range){next, min_u64(hole.start, end)};
        if (root.range.start < root.range.end)
            add_used(search, mapping, root);
        next = hole.end;
    }
}

static void add_mapping(struct root_search *search, size_t index)
{
    const struct target *target = search->heap->target;
    const struct target_mapping *mapping = &target->mappings.items[index];
    const struct root_thread *owner = search->owners[index];
    struct range range = mapping->range, live;
    if (owner) {
        uint64_t start = owner->sp - (owner->has_red_zone ? RED_ZONE_BYTES : 0);
        range.start = max_u64(range.start, align_down(start, 8));
        add_around_holes(search, mapping, (struct root_range){range, ROOT_STACK, owner->tid});
        return;
    }
    if (!search->occupied[index] && roots_has_guard(target, mapping) &&
        glibc_find_ended_thread(target, range, &live))
        range = live;
    add_around_holes(search, mapping, (struct root_range){range, ROOT_MEMORY, 0});
}

static void place_threads(struct root_search *search)
{
    const struct target *target = search->heap->target;
    VECTOR_EACH (thread, &search->heap->threads) {
        const struct target_mapping *home = target_find_mapping(target, thread->thread_pointer);
        const struct target_mapping *stack = target_find_mapping(target, thread->sp);
        if (home)
            search->occupied[home - target->mappings.items] = true;
        if (!stack)
            continue;
        size_t index = stack - target->mappings.items;
        search->occupied[index] = true;
        const struct root_thread *other = search->owners[index];
        if (is_stack_of(target, stack, thread) && (!other || thread->sp < other->sp))
            search->owners[index] = thread;
    }
}

void roots_find_ranges(const struct heap *heap, struct root_range_vector *out)
{
    size_t count = heap->target->mappings.count;
    AUTO(free) const struct root_thread **owners = NEW_ARRAY(const struct root_thread *, count);
    AUTO(free) bool *occupied = NEW_ARRAY(bool, count);
    struct root_search search = {.heap = heap, .out = out, .owners = owners, .occupied = occupied};
    VECTOR_EACH (hole, &heap->not_roots)
        range_vector_push(&search.holes, *hole);
    ranges_normalise(&search.holes);
    place_threads(&search);
    for (size_t i = 0; i < count; i++)
        if (target_mapping_is_data(&heap->target->mappings.items[i]))
            add_mapping(&search, i);
    range_vector_deinit(&search.holes);
    range_vector_deinit(&search.used);
}
