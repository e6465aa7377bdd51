#include "heaps/ghc/runtime.h"

#include "base/ranges.h"
#include "unwind/ghc_frame.h"

enum {
    SMALLEST_STABLE_TABLE = 64,
    /* The runtime starts by making stable pointers to some of the base library's closures. */
    FIRST_STABLE_POINTERS = 8,
};

struct runtime_search {
    struct ghc_runtime *runtime;
    const struct target *target;
    const struct heap *blocks; /* or NULL */
};

static void read_segment(const struct target *target, struct range range,
                         struct data_segment_vector *out)
{
    range.start = min_u64(align_up(range.start, 8), range.end);
    struct u64_vector words = target_read_words(target, range);
    data_segment_vector_push(out, (struct data_segment){range.start, words.items, words.count});
}

void ghc_read_data(const struct target *target, struct range module, bool whole,
                   struct data_segment_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector ranges = {0};
    VECTOR_EACH (mapping, &target->mappings) {
        struct range range = {max_u64(mapping->range.start, module.start),
                              min_u64(mapping->range.end, align_up(module.end, 8))};
        if (!mapping->writable || range.start >= range.end)
            continue;
        if (whole && mapping->path[0])
            range_vector_push(&ranges, range);
        else
            target_used_ranges(target, range, &ranges);
    }
    /* The end of .data and the start of .bss are two mappings, and one variable may span them. */
    for (size_t i = 0; i < ranges.count; i++) {
        struct range run = ranges.items[i];
        while (i + 1 < ranges.count && ranges.items[i + 1].start == run.end)
            run.end = ranges.items[++i].end;
        read_segment(target, run, out);
    }
}

void ghc_data_deinit(struct data_segment_vector *segments)
{
    VECTOR_EACH (segment, segments)
        free(segment->words);
    data_segment_vector_deinit(segments);
}

static uint32_t type_of_info(const struct target *target, uint64_t info)
{
    const struct target_mapping *mapping = target_find_mapping(target, info);
    return mapping && mapping->executable ? (uint32_t)target_word(target, info - 8) : 0;
}

/* It begins with the table of a black hole, and has a block of the heap to allocate from. */
bool ghc_is_capability(const struct ghc_runtime *runtime, const struct target *target,
                       uint64_t address)
{
    return target_find_mapping(target, address) &&
           type_of_info(target, target_word(target, address)) == GHC_BLACKHOLE &&
           range_contains(runtime->heap,
                          target_word(target, address + runtime->build.layout->capability.nursery));
}

static bool is_capability(const struct runtime_search *search, uint64_t address, uint32_t number)
{
    uint64_t place = address + search->runtime->build.layout->capability.number;
    return ghc_is_capability(search->runtime, search->target, address) &&
           (uint32_t)target_word(search->target, place) == number;
}

/* The only capability of a program is a static variable. */
static void find_static_capability(const struct runtime_search *search,
                                   const struct data_segment *data)
{
    struct ghc_runtime *runtime = search->runtime;
    size_t nursery = runtime->build.layout->capability.nursery / 8;
    for (size_t i = 0; !runtime->capabilities.count && i + nursery < data->count; i++)
        if (range_contains(runtime->heap, data->words[i + nursery]) &&
            is_capability(search, data->address + i * 8, 0))
            u64_vector_push(&runtime->capabilities, data->address + i * 8);
}

/* Whether a variable with this value may point to memory from malloc. */
static bool may_be_allocated(const struct runtime_search *search, uint64_t value)
{
    if (value % 8 != 0 || range_contains(search->runtime->heap, value) ||
        range_contains(search->runtime->build.module, value))
        return false;
    const struct target_mapping *mapping = target_find_mapping(search->target, value);
    return mapping && mapping->writable && mapping->path[0] != '/';
}

static void extend_capabilities(const struct runtime_search *search, uint64_t array)
{
    struct u64_vector *known = &search->runtime->capabilities;
    for (uint32_t number = 0;; number++) {
        uint64_t address = target_word(search->target, array + number * UINT64_C(8));
        if (!is_capability(search, address, number))
            return;
        if (number == known->count)
            u64_vector_push(known, address);
    }
}

/* Their array is static in some versions, and allocated in others. */
static void find_listed_capabilities(const struct runtime_search *search,
                                     const struct data_segment *data)
{
    const struct u64_vector *known = &search->runtime->capabilities;
    for (size_t i = 0; i < data->count; i++) {
        bool is_allocated = may_be_allocated(search, data->words[i]);
        if (is_allocated || (known->count && data->words[i] == known->items[0]))
            extend_capabilities(search, data->address + i * 8);
        if (is_allocated)
            extend_capabilities(search, data->words[i]);
    }
}

static bool is_closure(const struct runtime_search *search, uint64_t pointer)
{
    if (range_contains(search->runtime->heap, pointer))
        return true;
    uint32_t type =
        type_of_info(search->target, target_word(search->target, align_down(pointer, 8)));
    return type && type < GHC_TYPE_COUNT;
}

/* An entry is a closure, or a link of the free list, which one NULL ends. */
static bool is_stable_table(const struct runtime_search *search, struct range table)
{
    SCOPED(u64_vector_deinit) struct u64_vector entries = target_read_words(search->target, table);
    return entries.count == range_size(table) / 8 &&
           !VECTOR_ANY(entry, &entries,
                       *entry && !range_contains(table, *entry) && !is_closure(search, *entry)) &&
           VECTOR_SUM(entry, &entries, *entry ? 0 : 1) <= 1;
}

/* A part of the table may link to a later part, so each size is tried whatever the last one gave.
 * Tables that it has outgrown, and its free list, look like smaller ones. */
static void try_stable_table(const struct runtime_search *search, uint64_t start)
{
    const struct target_mapping *mapping = target_find_mapping(search->target, start);
    size_t statics = 0;
    for (size_t i = 0; i < SMALLEST_STABLE_TABLE / 2; i++) {
        uint64_t entry = target_word(search->target, start + i * 8);
        if (!entry)
            break;
        statics += is_closure(search, entry);
    }
    struct range *best = &search->runtime->stable_pointers;
    for (uint64_t bytes = SMALLEST_STABLE_TABLE * 8;
         statics >= FIRST_STABLE_POINTERS && start + bytes <= mapping->range.end; bytes *= 2) {
        uint64_t last = target_word(search->target, start + bytes - 8);
        if (last && !range_contains(mapping->range, last) && !is_closure(search, last))
            return;
        struct range table = range_at(start, bytes);
        if (bytes > range_size(*best) && is_stable_table(search, table))
            *best = table;
    }
}

/* The runtime frees the tables that it has outgrown, and keeps their addresses. After its shutdown
 * one of them would pass for the true one. */
static bool is_freed(const struct runtime_search *search, uint64_t address)
{
    return search->blocks && ranges_find(&search->blocks->not_roots, address) &&
           heap_block_at(search->blocks, address) == NO_INDEX;
}

/* The runtime frees them as it shuts down, and free overwrites the number of the first. */
static bool has_generations(const struct runtime_search *search)
{
    SCOPED(ghc_blocks_deinit) struct ghc_blocks blocks;
    ghc_blocks_read(&blocks, search->target, search->runtime->heap);
    return blocks.generations && !(uint32_t)target_word(search->target, blocks.generations);
}

struct error *ghc_runtime_mismatch(const struct ghc_runtime *runtime, const char *part)
{
    const struct ghc_build *build = &runtime->build;
    if (build->is_known)
        return error_new("the runtime of GHC %s is damaged: %s cannot be read", build->version,
                         part);
    return error_new(
        "dowse does not know GHC %s, and %s cannot be read as in GHC %d.%d, the nearest "
        "that it knows; tools/ghc-layout in dowse's source adds a version",
        build->version, part, build->layout->version / 100, build->layout->version % 100);
}

struct error *ghc_runtime_find(struct ghc_runtime *runtime, struct target *target,
                               const struct heap *blocks)
{
    *runtime = (struct ghc_runtime){.heap = ghc_find_heap(target)};
    if (!runtime->heap.end)
        return NULL;
    target_list_modules(target, &runtime->modules);
    if (!ghc_identify(target, &runtime->modules, &runtime->build))
        return error_new("there is a GHC heap, but no readable module says which version made it");

    SCOPED(ghc_data_deinit) struct data_segment_vector data = {0};
    ghc_read_data(target, runtime->build.module, false, &data);
    struct runtime_search search = {runtime, target, blocks};
    VECTOR_EACH (segment, &data)
        for (size_t i = 0; i < segment->count; i++)
            if (may_be_allocated(&search, segment->words[i]) &&
                !is_freed(&search, segment->words[i]))
                try_stable_table(&search, segment->words[i]);
    VECTOR_EACH (segment, &data)
        find_static_capability(&search, segment);
    if (!runtime->stable_pointers.end)
        return runtime->build.is_known || !has_generations(&search)
                   ? NULL
                   : ghc_runtime_mismatch(runtime, "its stable pointers");
    VECTOR_EACH (segment, &data)
        if (runtime->build.layout->is_threaded)
            find_listed_capabilities(&search, segment);
    return runtime->capabilities.count ? NULL : ghc_runtime_mismatch(runtime, "its capabilities");
}

void ghc_runtime_deinit(struct ghc_runtime *runtime)
{
    target_module_vector_deinit(&runtime->modules);
    u64_vector_deinit(&runtime->capabilities);
}
