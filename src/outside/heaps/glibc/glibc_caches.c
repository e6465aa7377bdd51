#include "heaps/glibc/glibc_caches.h"

enum {
    SMALL_BIN_COUNT = 64, /* each holds chunks of one size, 16 bytes more than the last */
    MOST_BINS = 76,
    LARGEST_CACHE_BYTES = 760,
    USUAL_LIST_LENGTH = 7, /* at most, unless the user has tuned it */
    MOST_SLACK_BYTES = 32, /* for alignment, and a rest of a free chunk that is too small to keep */
};

/* A thread's cache is an array of counts and then an array of lists, in a chunk of its own. */
struct cache_layout {
    uint64_t usable_bytes;
    unsigned count_bytes, bin_count;
    bool counts_room; /* and not chunks */
};

static const struct cache_layout layouts[] = {
    {584, 1, SMALL_BIN_COUNT, false},         /* from glibc 2.26 */
    {648, 2, SMALL_BIN_COUNT, false},         /* from 2.30 */
    {LARGEST_CACHE_BYTES, 2, MOST_BINS, true} /* from 2.42 */
};

struct cache_search {
    const struct target *target;
    struct heap_graph *graph;
    uint8_t *is_free;        /* for each object */
    struct u32_vector found; /* the objects that were marked so, in order */
    uint64_t broken;
};

/* The object at @address, if it is not known to be free and has @usable_bytes, which 0 leaves open.
 */
static uint32_t find_block(const struct cache_search *search, uint64_t address,
                           uint64_t usable_bytes)
{
    const struct u64_vector *addresses = &search->graph->addresses;
    if (address % 16 != 0 ||
        !range_contains(
            (struct range){addresses->items[0], addresses->items[addresses->count - 1] + 1},
            address))
        return NO_INDEX;
    uint32_t object = heap_graph_first_from(search->graph, address);
    if (addresses->items[object] != address || search->is_free[object])
        return NO_INDEX;
    return !usable_bytes || search->graph->sizes.items[object] == usable_bytes ? object : NO_INDEX;
}

static void mark_free(struct cache_search *search, uint32_t object)
{
    search->is_free[object] = true;
    u32_vector_push(&search->found, object);
}

static void unmark_from(struct cache_search *search, size_t count)
{
    while (search->found.count > count)
        search->is_free[search->found.items[--search->found.count]] = false;
}

struct free_list {
    uint32_t first;
    uint64_t usable_bytes;
    uint64_t lead_bytes; /* how far before a block a link to it points */
};

/* Returns the block whose link is broken, or 0. */
static uint64_t follow_links(struct cache_search *search, struct free_list list, bool are_mixed)
{
    uint64_t address = 0;
    for (uint32_t object = list.first; object != NO_INDEX;) {
        mark_free(search, object);
        address = search->graph->addresses.items[object];
        uint64_t link = target_word(search->target, address) ^ (are_mixed ? address >> 12 : 0);
        if (!link)
            return 0;
        object = find_block(search, link + list.lead_bytes, list.usable_bytes);
    }
    return address;
}

/* Marks the blocks of a list, and returns whether it is whole. From glibc 2.32 on each link is
 * mixed with its own address. The wrong reading may lead to a block by chance, but hardly to an
 * end. */
static bool follow_list(struct cache_search *search, struct free_list list)
{
    size_t before = search->found.count;
    if (!follow_links(search, list, true))
        return true;
    size_t mixed_end = search->found.count;
    unmark_from(search, before);
    uint64_t broken = follow_links(search, list, false);
    if (broken && search->found.count < mixed_end) {
        unmark_from(search, before);
        broken = follow_links(search, list, true);
    }
    search->broken = broken ?: search->broken;
    return !broken;
}

static uint64_t usable_bytes_of_bin(unsigned bin)
{
    return bin < SMALL_BIN_COUNT ? CHUNK_LEAST_BYTES - 8 + 16 * bin : 0;
}

struct cache_reading {
    bool has_heads;   /* each list is empty or starts with a block that belongs there */
    bool agrees;      /* each list is whole, and as long as its count says */
    bool has_entries; /* some list is not empty */
};

static struct cache_reading follow_cache(struct cache_search *search, uint32_t cache,
                                         const struct cache_layout *layout)
{
    uint8_t bytes[LARGEST_CACHE_BYTES] = {0};
    target_read(search->target, search->graph->addresses.items[cache], bytes, layout->usable_bytes);
    struct cursor counts = cursor_over(bytes, sizeof bytes), heads = counts;
    cursor_bytes(&heads, (uint64_t)layout->bin_count * layout->count_bytes);
    struct cache_reading reading = {true, true, false};
    uint64_t room = 0;
    for (unsigned bin = 0; reading.has_heads && bin < layout->bin_count; bin++) {
        uint64_t head = cursor_fixed(&heads, 8), count = cursor_fixed(&counts, layout->count_bytes);
        size_t before = search->found.count;
        /* A thread that ends empties its lists in order, and leaves their counts as they were. */
        bool may_be_emptied = !reading.has_entries && count <= USUAL_LIST_LENGTH;
        if (head) {
            uint32_t first = find_block(search, head, usable_bytes_of_bin(bin));
            reading.has_entries = true;
            reading.has_heads = first != NO_INDEX;
            reading.agrees &=
                reading.has_heads &&
                follow_list(search, (struct free_list){first, usable_bytes_of_bin(bin), 0});
        }
        uint64_t length = search->found.count - before;
        room = bin ? room : count + length;
        reading.agrees &= layout->counts_room
                              ? count + length == room
                              : count == length || (may_be_emptied && length < count);
    }
    return reading;
}

/* A block that no thread claims is a cache only if all its counts are right: a child of fork has
 * the caches of threads that it lacks. */
static void try_cache(struct cache_search *search, uint32_t object, bool is_claimed)
{
    for (size_t i = 0; i < ARRAY_COUNT(layouts); i++) {
        if (search->graph->sizes.items[object] - layouts[i].usable_bytes > MOST_SLACK_BYTES ||
            search->is_free[object])
            continue;
        size_t before = search->found.count;
        uint64_t broken = search->broken;
        mark_free(search, object);
        struct cache_reading reading = follow_cache(search, object, &layouts[i]);
        if (is_claimed ? reading.has_heads : reading.agrees && reading.has_entries)
            return;
        unmark_from(search, before);
        search->broken = broken;
    }
}

static void follow_fastbins(struct cache_search *search, struct range heads)
{
    for (unsigned bin = 0; bin < range_size(heads) / 8; bin++) {
        uint64_t chunk = target_word(search->target, heads.start + bin * UINT64_C(8));
        uint64_t usable_bytes = usable_bytes_of_bin(bin);
        uint32_t first = find_block(search, chunk + CHUNK_HEADER_BYTES, usable_bytes);
        if (chunk && first == NO_INDEX)
            search->broken = chunk + CHUNK_HEADER_BYTES;
        follow_list(search, (struct free_list){first, usable_bytes, CHUNK_HEADER_BYTES});
    }
}

static void remove_free(struct heap_graph *graph, const uint8_t *is_free)
{
    size_t kept = 0;
    for (size_t object = 0; object < graph->addresses.count; object++) {
        graph->addresses.items[kept] = graph->addresses.items[object];
        graph->sizes.items[kept] = graph->sizes.items[object];
        kept += !is_free[object];
    }
    graph->addresses.count = graph->sizes.count = kept;
}

uint64_t glibc_caches_remove(const struct target *target, const struct glibc_arena_vector *arenas,
                             const struct range_vector *thread_locals, struct heap_graph *graph)
{
    if (!graph->addresses.count)
        return 0;
    AUTO(free) uint8_t *is_free = memory_sparse_array(graph->addresses.count, 1);
    struct cache_search search = {.target = target, .graph = graph, .is_free = is_free};
    VECTOR_EACH (arena, arenas)
        follow_fastbins(&search, arena->fastbins);
    VECTOR_EACH (block, thread_locals) {
        for (uint64_t address = align_up(block->start, 8); address < block->end; address += 8) {
            uint32_t object = find_block(&search, target_word(target, address), 0);
            if (object != NO_INDEX)
                try_cache(&search, object, true);
        }
    }
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        if (unlikely(graph->sizes.items[object] >= layouts[0].usable_bytes))
            try_cache(&search, object, false);
    remove_free(graph, is_free);
    u32_vector_deinit(&search.found);
    return search.broken;
}
