#include "heaps/unwalked.h"

#include <string.h>

#include "base/ranges.h"
#include "base/text.h"
#include "heaps/stacks/stacks.h"
#include "target/thread_locals.h"

enum {
    THREAD_RECORD_BYTES = 2304, /* glibc's `struct pthread`, which has the values of its keys */
    JEMALLOC_BASE_ALIGNMENT = 2 << 20,
    JEMALLOC_MOST_CACHE_BYTES = 1 << 20,
    JEMALLOC_MOST_LOCALS_BYTES = 64 << 10,
};

/* jemalloc 5.3 puts these words around the lists of a thread's cache. */
#define JEMALLOC_CACHE_OPENING UINT64_C(0x7a7a7a7a7a7a7a7a)
#define JEMALLOC_CACHE_CLOSING UINT64_C(0xa7a7a7a7a7a7a7a7)

/* jemalloc 5 cuts its extents' records and its radix tree from "base blocks", which hold nothing of
 * the program's. Each starts with its size, and with a record of the part that is still unused. */
struct jemalloc_base_header {
    uint64_t bytes, next;
    uint64_t rest_flags, rest_address, rest_bytes;
};

static bool is_anonymous(const struct target_mapping *mapping)
{
    return mapping && !mapping->shared && mapping->writable &&
           (!mapping->path[0] || starts_with_any(mapping->path, WORDS("[heap]", "[anon:")));
}

static void add_base_block(const struct target *target, uint64_t address, struct range_vector *out)
{
    struct jemalloc_base_header header;
    if (target_read(target, address, &header, sizeof header) != sizeof header)
        return;
    struct range block = range_at(address, header.bytes);
    if ((header.bytes | header.next) % JEMALLOC_BASE_ALIGNMENT == 0 &&
        header.rest_address >= address + sizeof header && header.rest_address <= block.end &&
        header.rest_bytes == block.end - header.rest_address &&
        is_anonymous(target_find_mapping(target, block.end - 1)))
        range_vector_push(out, block);
}

static void find_base_blocks(const struct target *target, struct range_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    VECTOR_EACH (mapping, &target->mappings)
        if (is_anonymous(mapping))
            target_used_ranges(target, mapping->range, &used);
    VECTOR_EACH (range, &used)
        for (uint64_t address = align_up(range->start, JEMALLOC_BASE_ALIGNMENT);
             address < range->end; address += JEMALLOC_BASE_ALIGNMENT)
            add_base_block(target, address, out);
}

/* A list keeps the address of a block that it has handed out. */
static void add_cache(const struct target *target, uint64_t start, struct range_vector *out)
{
    if (!start || start % PAGE_BYTES != 0 || !is_anonymous(target_find_mapping(target, start)) ||
        target_word(target, start) != JEMALLOC_CACHE_OPENING)
        return;
    AUTO(free) uint64_t *words = memory_resize(NULL, JEMALLOC_MOST_CACHE_BYTES / 8, 8);
    size_t count = target_read(target, start, words, JEMALLOC_MOST_CACHE_BYTES) / 8, end = 1;
    while (end < count && words[end] % 8 == 0 && words[end] == word_untagged(words[end]))
        end++;
    if (end < count && words[end] == JEMALLOC_CACHE_CLOSING)
        range_vector_push(out, range_at(start, end * 8));
}

/* Only a cache that a thread still has counts. An older block may lie in one that was freed. */
static void find_caches(const struct target *target, struct range locals, struct range_vector *out)
{
    size_t count = min_u64(range_size(locals), JEMALLOC_MOST_LOCALS_BYTES) / 8;
    AUTO(free) uint64_t *words = NEW_ARRAY(uint64_t, count + 1);
    count = target_read(target, align_up(locals.start, 8), words, count * 8) / 8;
    for (size_t i = 0; i < count; i++)
        add_cache(target, words[i], out);
}

void unwalked_grade_roots(const struct heap *heap)
{
    const struct target *target = heap->target;
    const struct target_module_vector *modules = &heap->stacks->code.modules;
    SCOPED(range_vector_deinit) struct range_vector records = {0};
    SCOPED(range_vector_deinit) struct range_vector variables = {0};
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector locals = {0};
    find_base_blocks(target, &records);
    bool has_jemalloc = records.count;
    /* A thread that waits for the last leak check is among the heap's, but was not stopped. */
    SCOPED(u64_vector_deinit) struct u64_vector thread_pointers = {0};
    VECTOR_EACH (thread, &heap->threads) {
        u64_vector_push(&thread_pointers, thread->thread_pointer);
        range_vector_push(&variables, range_at(thread->thread_pointer, THREAD_RECORD_BYTES));
    }
    target_list_thread_locals_at(target, modules, &thread_pointers, &locals);
    VECTOR_EACH (block, &locals) {
        range_vector_push(&variables, block->range);
        if (has_jemalloc)
            find_caches(target, block->range, &records);
    }
    VECTOR_EACH (module, modules)
        range_vector_push(&variables, module->range);
    ranges_normalise(&records);
    ranges_normalise(&variables);

    struct heap_graph *graph = heap->graph;
    VECTOR_KEEP(root, &graph->roots,
                root->kind != ROOT_MEMORY || !ranges_find(&records, root->address));
    /* glibc's heap is among `not_roots`. Another allocator keeps no record of a block there.
     * The loader's blocks are held from the stacks of ended threads, which glibc keeps for reuse.
     */
    VECTOR_EACH (root, &graph->roots)
        if (root->kind == ROOT_MEMORY && !ranges_find(&variables, root->address) &&
            is_anonymous(target_find_mapping(target, root->address)) &&
            heap_origin_of(heap, edge_object(root->edge)) != ORIGIN_LOADER &&
            !ranges_find(&heap->not_roots, graph->addresses.items[edge_object(root->edge)]))
            root->edge |= EDGE_DOUBTFUL;
}
