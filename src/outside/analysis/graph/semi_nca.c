#include "analysis/graph/semi_nca.h"

#include <string.h>

enum {
    /* Edges are sorted by target in two passes: into blocks, and then each block in the cache. */
    BLOCK_BITS = 13,
    BLOCK_NODES = 1 << BLOCK_BITS,
    BATCH_EDGES = 128,
    MOST_FETCHED_STEPS = 64
};

/* A node of the link-eval forest: the least semidominator from it up to its ancestor, exclusive. */
struct link {
    uint32_t ancestor, least;
};

struct forest {
    struct link *links;
    uint32_t *semis;
    struct u32_vector path;
};

/* The nodes after @current are linked, and @node is one of them. */
static inline uint32_t evaluate(struct forest *forest, uint32_t node, uint32_t current)
{
    struct link *links = forest->links;
    for (; links[node].ancestor > current; node = links[node].ancestor)
        u32_vector_push(&forest->path, node);
    struct link above = links[node];
    while (forest->path.count) {
        struct link *link = &links[forest->path.items[--forest->path.count]];
        *link = above = (struct link){above.ancestor, min_u64(above.least, link->least)};
    }
    return above.least;
}

/* Sorts by the @key_count values of (to >> @shift) & @mask, highest first. Leaves in @ends where
 * the edges of each key end. */
static void sort_edges(const struct other_edge_vector *edges, struct other_edge *sorted,
                       unsigned shift, uint32_t mask, struct u32_vector ends)
{
    memset(ends.items, 0, ends.count * sizeof *ends.items);
    for (size_t i = 0; i < edges->count; i++)
        ends.items[edges->items[i].to >> shift & mask]++;
    for (uint32_t key = ends.count, start = 0; key--;) {
        uint32_t count = ends.items[key];
        ends.items[key] = start;
        start += count;
    }
    for (size_t i = 0; i < edges->count; i++)
        sorted[ends.items[edges->items[i].to >> shift & mask]++] = edges->items[i];
}

/* One path is a chain of cache misses, so those of many edges are fetched side by side. */
static void fetch_paths(const struct link *links, const struct other_edge *edges, size_t count)
{
    struct other_edge open[BATCH_EDGES];
    size_t open_count = 0;
    for (size_t i = 0; i < count; i++) {
        open[open_count] = edges[i];
        open_count += edges[i].from > edges[i].to;
        prefetch(&links[edges[i].from > edges[i].to ? edges[i].from : 0]);
    }
    for (unsigned step = 0; open_count && step < MOST_FETCHED_STEPS; step++) {
        size_t kept = 0;
        for (size_t i = 0; i < open_count; i++) {
            struct other_edge next = {links[open[i].from].ancestor, open[i].to};
            prefetch(&links[next.from]);
            open[kept] = next;
            kept += next.from > next.to;
        }
        open_count = kept;
    }
}

static void settle_block(struct forest *forest, const uint32_t *parents, struct range nodes,
                         const struct other_edge *edges, size_t count)
{
    struct link *links = forest->links;
    size_t next = 0;
    for (uint32_t node = nodes.end; node-- > nodes.start;) {
        uint32_t semi = parents[node];
        for (; next < count && edges[next].to == node; next++) {
            if (next % BATCH_EDGES == 0)
                fetch_paths(links, &edges[next], min_u64(BATCH_EDGES, count - next));
            uint32_t from = edges[next].from;
            semi = min_u64(semi, from <= node ? from : evaluate(forest, from, node));
        }
        forest->semis[node] = semi;
        links[node] = (struct link){parents[node], semi};
    }
}

static uint32_t *find_semidominators(const uint32_t *parents, uint32_t count,
                                     struct other_edge_vector *others)
{
    uint32_t block_count = count / BLOCK_NODES + 1;
    AUTO(free) uint32_t *block_ends = NEW_ARRAY(uint32_t, block_count + 1);
    AUTO(free) struct other_edge *by_block = NEW_ARRAY(struct other_edge, others->count);
    sort_edges(others, by_block, BLOCK_BITS, UINT32_MAX,
               (struct u32_vector){.items = block_ends, .count = block_count});
    other_edge_vector_deinit(others);

    AUTO(free) struct link *links = NEW_ARRAY(struct link, count);
    AUTO(free) uint32_t *node_ends = NEW_ARRAY(uint32_t, BLOCK_NODES);
    SCOPED(other_edge_vector_deinit) struct other_edge_vector sorted = {0};
    struct forest forest = {.links = links, .semis = NEW_ARRAY(uint32_t, count)};
    for (uint64_t block = block_count; block--;) {
        struct other_edge_vector edges = {.items = by_block + block_ends[block + 1],
                                          .count = block_ends[block] - block_ends[block + 1]};
        other_edge_vector_reserve(&sorted, edges.count + 1);
        sort_edges(&edges, sorted.items, 0, BLOCK_NODES - 1,
                   (struct u32_vector){.items = node_ends, .count = BLOCK_NODES});
        struct range nodes = {block * BLOCK_NODES, min_u64((block + 1) * BLOCK_NODES, count)};
        settle_block(&forest, parents, nodes, sorted.items, edges.count);
    }
    u32_vector_deinit(&forest.path);
    return forest.semis;
}

/* A node on the search's path: its depth among the dominators, and whom it displaced there. */
struct open_node {
    uint32_t node, depth, displaced;
};

DEFINE_VECTOR(open_node_vector, struct open_node)

/* A node's immediate dominator is the last dominator of its parent that is not after its
 * semidominator. Climbing to it would be quadratic on a list whose items an array also holds, so
 * the parent's dominators are kept in an array and searched by halves. */
uint32_t *semi_nca(const uint32_t *parents, uint32_t count, struct other_edge_vector *others)
{
    uint32_t *dominators = find_semidominators(parents, count, others);
    AUTO(free) uint32_t *chain = memory_sparse_array(count, sizeof *chain);
    SCOPED(open_node_vector_deinit) struct open_node_vector open = {0};
    open_node_vector_push(&open, (struct open_node){0});
    for (uint32_t node = 1; node < count; node++) {
        const struct open_node *top = &open.items[open.count - 1];
        for (; top->node != parents[node]; top--, open.count--)
            chain[top->depth] = top->displaced;
        uint32_t semi = dominators[node], low = semi == top->node ? top->depth : 0;
        for (uint32_t span = top->depth - low + 1; span > 1; span -= span / 2)
            low += chain[low + span / 2] <= semi ? span / 2 : 0;
        dominators[node] = chain[low];
        open_node_vector_push(&open, (struct open_node){node, low + 1, chain[low + 1]});
        chain[low + 1] = node;
    }
    return dominators;
}
