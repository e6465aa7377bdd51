/* One pass up through the anonymous memory. Each part of malloc's starts at a page with a header of
 * a known shape, except for the break, whose start the main arena gives. */
#include "heaps/untracked.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "heaps/glibc/glibc_arena.h"
#include "heaps/glibc/glibc_caches.h"
#include "target/thread_locals.h"

enum {
    LARGEST_LIBC_DATA_BYTES = 64 << 10,
};

struct pass {
    const struct target *target;
    struct chunk_walk walk;
    struct glibc_arena_vector arenas; /* the main one first, if it was found */
    struct map arenas_by_address;
    struct untracked_findings findings;
    struct chunk_run main; /* the main arena's first run; its range is empty if that is unknown */
    uint64_t reached, anonymous_end;
    uint64_t mapped_bytes;
};

bool untracked_is_libc(const struct target_module *module)
{
    const char *name = basename(module->path);
    return starts_with(name, "libc.so.") || starts_with(name, "libc-2.");
}

static bool is_anonymous(const struct target_mapping *mapping)
{
    return !mapping->shared && (!mapping->path[0] || strcmp(mapping->path, "[heap]") == 0 ||
                                starts_with(mapping->path, "[anon:"));
}

/* The end of the anonymous mappings that follow each other from @mapping on. */
static uint64_t anonymous_end(const struct target *target, const struct target_mapping *mapping)
{
    const struct target_mapping *last = &target->mappings.items[target->mappings.count - 1];
    while (mapping < last && mapping[1].range.start == mapping->range.end &&
           is_anonymous(mapping + 1))
        mapping++;
    return mapping->range.end;
}

static void add_arena(struct pass *pass, const struct glibc_arena *arena)
{
    map_intern(&pass->arenas_by_address, arena->state.start, 0, pass->arenas.count);
    glibc_arena_vector_push(&pass->arenas, *arena);
    range_vector_push(&pass->walk.heap->not_roots, arena->state);
}

/* NULL if there is no sound arena at @address. Valid until the next call. */
static const struct glibc_arena *arena_at(struct pass *pass, uint64_t address)
{
    struct glibc_arena arena;
    if (map_find(&pass->arenas_by_address, address, 0) == NO_INDEX &&
        glibc_arena_read(pass->target, address, &arena))
        add_arena(pass, &arena);
    uint32_t index = map_find(&pass->arenas_by_address, address, 0);
    return index == NO_INDEX ? NULL : &pass->arenas.items[index];
}

/* An arena that has only moved the break has all its bytes before the end of its top chunk or, if
 * that one's size was overwritten, of its mapping. Any other may have begun anywhere. */
static bool try_first_run(struct pass *pass, uint64_t start)
{
    const struct glibc_arena *arena = &pass->arenas.items[0];
    const struct target_mapping *home =
        target_find_mapping(pass->target, arena->is_contiguous ? arena->top : start);
    if (!home)
        return false;
    struct chunk_run run = {
        {align_up(start, 16), home->range.end}, arena->top, true, arena->is_contiguous};
    if (arena->is_contiguous) {
        uint64_t top_bytes = target_word(pass->target, arena->top + 8) & ~(uint64_t)CHUNK_FLAGS;
        run.range.end = start + arena->system_bytes;
        if (run.range.end > home->range.end ||
            (run.range.end != home->range.end && run.range.end != arena->top + top_bytes))
            return false;
    } else if (!is_anonymous(home) || !chunk_walk_is_likely(&pass->walk, &run)) {
        return false;
    }
    pass->main = run;
    return true;
}

/* malloc's parameters, in the library's @data, have the start of its first memory. Before it come
 * the bytes in mapped chunks and their maximum, and in old versions a further count, which is 0. */
static void find_first_run(struct pass *pass, struct range data)
{
    uint64_t words[4];
    pass->main.top = pass->arenas.items[0].top;
    for (uint64_t address = data.start; address + sizeof words <= data.end; address += 8) {
        if (target_read(pass->target, address, words, sizeof words) != sizeof words)
            return;
        uint64_t mapped_bytes = words[1] > words[2] ? words[0] : words[1];
        if (words[3] && (words[1] | words[2]) % 16 == 0 &&
            !range_contains(pass->arenas.items[0].state, address + 24) &&
            try_first_run(pass, words[3])) {
            /* In the versions without fastbins that count drifts. */
            const struct range fastbins = pass->arenas.items[0].fastbins;
            pass->findings.owned_bytes += fastbins.start < fastbins.end ? mapped_bytes : 0;
            return;
        }
    }
}

/* A static program has it in its own data. A cut core may not say which mappings are files. */
static bool may_hold_main_arena(const struct target_mapping *mapping,
                                const struct target_module_vector *modules, bool has_libc)
{
    uint32_t module = target_module_find(modules, mapping->range.start);
    if (module == NO_INDEX)
        return !modules->count && mapping->writable &&
               range_size(mapping->range) <= LARGEST_LIBC_DATA_BYTES;
    return mapping->writable && mapping->path[0] == '/' &&
           (!has_libc || untracked_is_libc(&modules->items[module]));
}

/* Returns the module that has it, or NO_INDEX. */
static uint32_t find_main_arena(struct pass *pass, const struct target_module_vector *modules)
{
    bool has_libc = VECTOR_ANY(module, modules, untracked_is_libc(module));
    struct glibc_arena best = {0};
    struct range best_data = {0};
    VECTOR_EACH (mapping, &pass->target->mappings) {
        struct glibc_arena arena;
        /* dlmopen loads further copies of the library, which leave the break to the first. */
        if (!best.is_contiguous && may_hold_main_arena(mapping, modules, has_libc) &&
            glibc_arena_find_main(pass->target, mapping->range, &arena))
            best = arena, best_data = mapping->range;
    }
    if (!best_data.end)
        return NO_INDEX;
    pass->findings.has_main_arena = true;
    add_arena(pass, &best);
    find_first_run(pass, best_data);
    for (const struct glibc_arena *arena = &best; arena;) {
        pass->findings.owned_bytes += arena->system_bytes;
        bool is_new = map_find(&pass->arenas_by_address, arena->next, 0) == NO_INDEX;
        arena = is_new ? arena_at(pass, arena->next) : NULL;
    }
    return target_module_find(modules, best_data.start);
}

static void walk_run(struct pass *pass, uint64_t start, const struct chunk_run *run)
{
    pass->reached = chunk_walk_run(&pass->walk, run);
    pass->findings.seen_bytes += pass->reached - start;
}

static bool walk_other_heap(struct pass *pass, uint64_t page)
{
    struct glibc_heap heap;
    if (!glibc_arena_read_heap(pass->target, page, &heap))
        return false;
    const struct glibc_arena *arena = arena_at(pass, heap.arena);
    if (!arena)
        return false;
    uint64_t first =
        heap.first_chunk == heap.arena ? align_up(arena->state.end, 16) : heap.first_chunk;
    range_vector_push(&pass->walk.heap->not_roots, (struct range){page, first});
    range_vector_push(&pass->walk.heap->not_roots, (struct range){heap.end, heap.writable_end});
    walk_run(pass, page, &(struct chunk_run){.range = {first, heap.end}, .top = arena->top});
    pass->reached = heap.writable_end;
    return true;
}

static void walk_page(struct pass *pass, const struct target_mapping *mapping, uint64_t page)
{
    if (page == align_down(pass->main.range.start, PAGE_BYTES) ||
        (pass->main.spans_gaps && range_contains(pass->main.range, page))) {
        walk_run(pass, pass->main.range.start, &pass->main);
        return;
    }
    uint64_t header[2];
    if (walk_other_heap(pass, page) ||
        target_read(pass->target, page, header, sizeof header) != sizeof header || header[0])
        return;
    if (header[1] & CHUNK_IS_MAPPED) {
        if (page >= pass->anonymous_end)
            pass->anonymous_end = anonymous_end(pass->target, mapping);
        uint64_t end = chunk_walk_mapped(&pass->walk, page, pass->anonymous_end);
        pass->mapped_bytes += end ? end - page : 0;
        pass->reached = max_u64(pass->reached, end);
        return;
    }
    /* A main arena that could not move the break has regions anywhere. Without its state, only the
     * start of a mapping is likely enough. */
    struct chunk_run run = {{page, mapping->range.end}, pass->main.top, .is_main = true};
    bool may_start = pass->main.top ? !pass->main.spans_gaps : page == mapping->range.start;
    if (may_start && header[1] & CHUNK_FOLLOWS_USED && chunk_walk_is_likely(&pass->walk, &run))
        walk_run(pass, page, &run);
}

static void walk_mapping(struct pass *pass, const struct target_mapping *mapping)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    if (pass->reached < mapping->range.end)
        target_used_ranges(pass->target, mapping->range, &used);
    VECTOR_EACH (range, &used)
        for (uint64_t page = range->start;
             (page = max_u64(page, align_up(pass->reached, PAGE_BYTES))) < range->end;
             page += PAGE_BYTES)
            walk_page(pass, mapping, page);
}

static void remove_cached(struct pass *pass, const struct target_module_vector *modules,
                          uint32_t libc)
{
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector all = {0};
    SCOPED(range_vector_deinit) struct range_vector of_libc = {0};
    target_list_thread_locals(pass->target, modules, &all);
    VECTOR_EACH (block, &all)
        if (block->module == libc)
            range_vector_push(&of_libc, block->range);
    pass->findings.broken_free_block =
        glibc_caches_remove(pass->target, &pass->arenas, &of_libc, pass->walk.heap->graph);
}

struct untracked_findings untracked_heap_read(struct heap *heap,
                                              const struct target_module_vector *modules)
{
    AUTO(free) struct window *window = window_create(heap->target);
    struct pass pass = {heap->target, {.heap = heap, .window = window}, .main.is_main = true};
    heap->has_usable_sizes = true;
    uint32_t libc = find_main_arena(&pass, modules);
    VECTOR_EACH (mapping, &heap->target->mappings)
        if (is_anonymous(mapping) && mapping->writable)
            walk_mapping(&pass, mapping);
    remove_cached(&pass, modules, libc);
    glibc_arena_vector_deinit(&pass.arenas);
    map_deinit(&pass.arenas_by_address);

    struct untracked_findings findings = pass.findings;
    findings.seen_bytes += pass.mapped_bytes;
    findings.damage_count = pass.walk.damage_count;
    findings.first_damage = pass.walk.first_damage;
    findings.skipped_bytes = pass.walk.skipped_bytes;
    findings.missing_bytes = pass.walk.missing_bytes;
    return findings;
}
