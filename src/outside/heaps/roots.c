#include "heaps/roots.h"

#include "base/ranges.h"
#include "base/text.h"
#include "heaps/stacks/stacks.h"

/* gcore calls a guard page readable. */
bool roots_has_guard(const struct target *target, const struct target_mapping *mapping)
{
    const struct target_mapping *below = target_find_mapping(target, mapping->range.start - 1);
    return !mapping->path[0] && mapping->writable && below && !below->writable && !below->path[0];
}

void roots_find_ranges(const struct heap *heap, struct range_vector *out)
{
    const struct range_vector *others = &heap->not_roots, *dead = &heap->stacks->dead;
    VECTOR_EACH (mapping, &heap->target->mappings) {
        if (!target_mapping_is_data(mapping))
            continue;
        for (uint64_t start = mapping->range.start, end; start < mapping->range.end; start = end) {
            end = min_u64(ranges_next_edge(others, start), ranges_next_edge(dead, start));
            end = min_u64(end, mapping->range.end);
            if (!ranges_find(others, start) && !ranges_find(dead, start))
                target_used_ranges(heap->target, (struct range){start, end}, out);
        }
    }
}

/* A control block starts with its own address. gcore writes zeros in place of what it fails to
 * read, and some versions fail on all of a stack that has a guard within its mapping. */
static bool is_blank_stack(const struct heap *heap, const struct target_mapping *mapping)
{
    VECTOR_EACH (thread, &heap->threads)
        if (range_contains(mapping->range, thread->thread_pointer) &&
            range_contains(mapping->range, thread->sp) &&
            !target_word(heap->target, thread->thread_pointer))
            return true;
    return false;
}

const char *roots_why_unread(const struct heap *heap, const struct target_mapping *mapping)
{
    const struct range *other = ranges_find(&heap->not_roots, mapping->range.start);
    bool has_blocks = heap_block_at(heap, mapping->range.start) != NO_INDEX ||
                      heap_graph_first_from(heap->graph, mapping->range.start) !=
                          heap_graph_first_from(heap->graph, mapping->range.end);
    if (other && other->end >= mapping->range.end && !has_blocks)
        return NULL;
    if (target_mapping_is_device(mapping))
        return mapping->writable
                   ? "it belongs to a device or to the kernel, and reading it could have effects"
                   : NULL;
    if (is_blank_stack(heap, mapping))
        return "it is a thread's stack, and the core file has only zeros there";
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    if (!target_mapping_is_data(mapping) || (mapping->readable && !mapping->shared) ||
        target_used_ranges(heap->target, mapping->range, &used))
        return NULL;
    if (!mapping->shared)
        return "it is protected, and the kernel does not let dowse read it";
    if (starts_with(mapping->path, "/secretmem"))
        return "it is secret memory, which no other process can read";
    return "it is shared, and dowse could not find or read all of its pages that hold something";
}
