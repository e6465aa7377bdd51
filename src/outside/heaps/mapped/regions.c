#include "heaps/mapped/regions.h"

#include <string.h>

#include "base/ranges.h"
#include "base/text.h"
#include "heaps/glibc/glibc_threads.h"
#include "heaps/stacks/stacks.h"
#include "target/residency.h"
#include "target/thread_locals.h"

enum {
    /* The loader takes its memory a few pages at a time, and so does the kernel for its clock. */
    SMALL_REGION_BYTES = 64 << 10,
};

/* A core gives no name to the kernel's pages, which can only be read. */
static bool may_be_own(const struct target_mapping *mapping)
{
    const char *path = mapping->path;
    bool is_constant = mapping->readable && !mapping->writable && !mapping->executable;
    if (!path[0])
        return mapping->range.end == word_untagged(mapping->range.end) &&
               !(is_constant && range_size(mapping->range) < SMALL_REGION_BYTES);
    return starts_with(path, "[anon") || strcmp(path, "[heap]") == 0 ||
           strcmp(path, "/dev/zero") == 0;
}

/* The memory that has some other use, in whole pages. */
static void list_others(const struct heap *heap, struct range_vector *out)
{
    const struct stacks *stacks = heap->stacks;
    range_vector_push_all(out, &heap->not_roots);
    range_vector_push_all(out, &stacks->ended);
    VECTOR_EACH (module, &stacks->code.modules)
        range_vector_push(out, module->range);
    VECTOR_EACH (stack, &stacks->threads)
        range_vector_push(out, stack->range);
    VECTOR_EACH (frame, &stacks->frames)
        range_vector_push(out, (struct range){stacks_floor_of(frame), frame->stack.end});
    VECTOR_EACH (thread, &heap->threads)
        range_vector_push(out, range_at(thread->thread_pointer, GLIBC_THREAD_BYTES));
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector locals = {0};
    target_list_thread_locals(heap->target, &stacks->code.modules, &locals);
    VECTOR_EACH (block, &locals)
        range_vector_push(out, block->range);
    VECTOR_KEEP(range, out, range->start < range->end);
    VECTOR_EACH (range, out)
        *range =
            (struct range){align_down(range->start, PAGE_BYTES), align_up(range->end, PAGE_BYTES)};
    ranges_normalise(out);
}

/* The loader's pointer to the end of its memory is that to the start of whatever follows. */
static void follow_loader_words(const struct target *target, struct range source,
                                const struct range_vector *regions, struct range_vector *pages,
                                struct map *seen)
{
    SCOPED(u64_vector_deinit) struct u64_vector words = target_read_words(target, source);
    VECTOR_EACH (word, &words) {
        const struct range *region = ranges_find(regions, *word);
        uint64_t page = align_down(*word, PAGE_BYTES);
        if (region && range_size(*region) < SMALL_REGION_BYTES && *word != page &&
            map_intern(seen, page, 0, pages->count) == pages->count)
            range_vector_push(pages, range_at(page, PAGE_BYTES));
    }
}

/* Before there is a malloc, the loader maps pages for its list of modules. */
static void drop_loader_pages(const struct heap *heap, struct range_vector *regions)
{
    SCOPED(range_vector_deinit) struct range_vector pages = {0};
    SCOPED(map_deinit) struct map seen = {0};
    VECTOR_EACH (mapping, &heap->target->mappings)
        if (!mapping->executable && mapping->file_offset &&
            starts_with(path_base(mapping->path), "ld-"))
            follow_loader_words(heap->target, mapping->range, regions, &pages, &seen);
    for (size_t i = 0; i < pages.count; i++)
        follow_loader_words(heap->target, pages.items[i], regions, &pages, &seen);
    ranges_normalise(&pages);
    ranges_subtract(regions, &pages);
}

/* Some of the break lies unused wherever malloc and another user of it have taken turns. */
static bool is_gap_in_heap(const struct heap *heap, struct range region)
{
    return range_size(region) < SMALL_REGION_BYTES &&
           strcmp(target_find_mapping(heap->target, region.start)->path, "[heap]") == 0;
}

static bool has_blocks(const struct heap *heap, struct range range)
{
    return heap_block_at(heap, range.start) != NO_INDEX ||
           heap_graph_first_from(heap->graph, range.start) !=
               heap_graph_first_from(heap->graph, range.end);
}

void mapped_regions_find(const struct heap *heap, bool is_tracked, struct range_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector possible = {0}, others = {0};
    VECTOR_EACH (mapping, &heap->target->mappings)
        if (may_be_own(mapping))
            ranges_append(&possible, mapping->range);
    list_others(heap, &others);
    ranges_subtract(&possible, &others);
    if (is_tracked) {
        VECTOR_EACH (mapping, &heap->own_mappings)
            ranges_within(&possible,
                          (struct range){align_up(mapping->start, 8), align_down(mapping->end, 8)},
                          out);
    } else {
        drop_loader_pages(heap, &possible);
        VECTOR_KEEP(region, &possible, !is_gap_in_heap(heap, *region));
        range_vector_push_all(out, &possible);
    }
    /* The blocks of a pool stand for the mapping that they are cut from. */
    VECTOR_KEEP(region, out, !has_blocks(heap, *region));
}

static void list_written(const struct target *target, const struct range_vector *regions,
                         struct range_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector all = {0}, parts = {0};
    VECTOR_EACH (region, regions)
        ranges_append(&all, *region);
    VECTOR_EACH (mapping, &target->mappings)
        ranges_within(&all, mapping->range, &parts);
    VECTOR_EACH (part, &parts)
        target_used_ranges(target, *part, out);
    ranges_normalise(out);
}

void mapped_runs_find(const struct target *target, const struct range_vector *regions,
                      const struct range_vector *resident, bool is_exhaustive,
                      struct mapped_run_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector written = {0}, blank = {0}, filled = {0};
    list_written(target, regions, &written);
    range_vector_push_all(&blank, &written);
    ranges_subtract(&blank, resident);
    for (size_t i = 0; !is_exhaustive && i < blank.count; i++)
        residency_find_filled(target, blank.items[i], &filled);
    ranges_subtract(&blank, &filled);
    ranges_subtract(&written, &blank);

    SCOPED(range_vector_deinit) struct range_vector parts = {0};
    VECTOR_EACH (region, regions) {
        parts.count = 0;
        ranges_within(&written, *region, &parts);
        for (size_t i = 0; i < parts.count; i++)
            mapped_run_vector_push(
                out, (struct mapped_run){parts.items[i], i ? parts.items[i - 1].end : region->start,
                                         .is_first = i == 0});
    }
}
