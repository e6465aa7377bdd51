/* The subtrees under node 0 are the regions: one for each holder's node, and one for each shared
 * object. An edge can enter a region only at its top, so holders are spread over the small graph of
 * the regions, one after another. A region with many sharers stops them, as all that it leads to
 * has as many. */
#include "analysis/graph/sharing.h"

#include "base/bits.h"

enum {
    PREFETCH_STEP = 8
};

struct regions {
    struct dominators *dominators;
    const struct sharing *sharing;
    uint32_t count;
    uint32_t *by_position;
    uint64_t *is_shared; /* by object: it is the top of a region */
    uint32_t *first_links;
    struct u32_vector links; /* the regions that each leads to */
    uint32_t *holders;       /* by region, so far; or NO_INDEX */
    struct map joined;
};

static void number_regions(struct regions *regions)
{
    const struct object_tree *tree = &regions->dominators->tree;
    for (uint32_t node = 1; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        regions->by_position[node] = parent ? regions->by_position[parent] : regions->count++;
        if (!parent && tree->objects[node] != NO_INDEX)
            bits_add(regions->is_shared, tree->objects[node]);
    }
}

/* Counts the link, or once there is room, stores it before the others of its region. */
static inline void add_link(struct regions *regions, uint32_t from, uint32_t edge)
{
    if (likely(!bits_has(regions->is_shared, edge_object(edge))))
        return;
    uint32_t to = regions->dominators->positions[edge_object(edge)];
    if (!same_rank(regions->sharing->rank_starts, from, to))
        return;
    uint32_t *first = &regions->first_links[regions->by_position[from]];
    if (regions->links.items)
        regions->links.items[--*first] = regions->by_position[to];
    else
        ++*first;
}

static void add_links(struct regions *regions)
{
    const struct heap_graph *graph = regions->sharing->graph;
    VECTOR_EACH (holding, regions->sharing->holdings)
        add_link(regions, holding->position, graph->roots.items[holding->root].edge);
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++)
            add_link(regions, regions->dominators->positions[object], graph->edges.items[i]);
}

static void link_regions(struct regions *regions)
{
    add_links(regions);
    for (uint32_t region = 0; region < regions->count; region++)
        regions->first_links[region + 1] += regions->first_links[region];
    u32_vector_reserve(&regions->links, regions->first_links[regions->count] + 1);
    add_links(regions);
}

/* The holder that stands for @known and @more. It is @known if that needs no change. */
static uint32_t join(struct regions *regions, uint32_t known, uint32_t more)
{
    struct holder_vector *holders = &regions->dominators->holders;
    if (known == NO_INDEX || known == more)
        return more;
    struct holder joint = holders->items[known];
    if (!joint.sharer_count)
        joint = (struct holder){.rank = joint.rank, .sharer_count = 1, .sharers = {known}};
    if (joint.sharer_count > MOST_SHARERS || joint.sharers[joint.sharer_count - 1] == more)
        return known;
    uint32_t index =
        map_intern(&regions->joined, known, joint.sharer_count < MOST_SHARERS ? more : NO_INDEX,
                   holders->count);
    if (index < holders->count)
        return index;
    if (joint.sharer_count < MOST_SHARERS)
        joint.sharers[joint.sharer_count] = more;
    joint.sharer_count++;
    joint.rank = min_u64(joint.rank, holders->items[more].rank);
    return holder_vector_push(holders, joint);
}

static void spread(struct regions *regions, uint32_t start, uint32_t holder, uint32_t *queue)
{
    const uint32_t *first = regions->first_links, *links = regions->links.items;
    queue[0] = start;
    for (size_t next = 0, end = 1; next < end; next++) {
        if (next + 2 * PREFETCH_STEP < end) {
            prefetch(&first[queue[next + 2 * PREFETCH_STEP]]);
            prefetch(&links[first[queue[next + PREFETCH_STEP]]]);
        }
        for (uint32_t i = first[queue[next]]; i < first[queue[next] + 1]; i++) {
            uint32_t *known = &regions->holders[links[i]], joint = join(regions, *known, holder);
            if (joint != *known)
                queue[end++] = links[i];
            *known = joint;
        }
    }
}

static void name_holder(struct dominators *dominators, struct strings *strings, uint32_t index)
{
    struct holder *holder = &dominators->holders.items[index];
    if (holder->name || !holder->sharer_count)
        return;
    SCOPED(buffer_deinit) struct buffer name = {0};
    for (uint32_t i = 0; i < holder->sharer_count; i++) {
        const char *sharer =
            i == MOST_SHARERS
                ? "others"
                : strings_get(strings, dominators->holders.items[holder->sharers[i]].name);
        buffer_format(&name, "%s%s", i ? " + " : "", sharer ? sharer : "?");
    }
    holder->name = strings_intern(strings, buffer_text(&name));
}

static void hang_shared(struct dominators *dominators, const struct sharing *sharing)
{
    struct object_tree *tree = &dominators->tree;
    AUTO(free) uint32_t *by_position = NEW_ARRAY(uint32_t, tree->count);
    AUTO(free) uint64_t *is_shared = bits_create(heap_graph_count(sharing->graph));
    struct regions regions = {dominators, sharing, .by_position = by_position,
                              .is_shared = is_shared};
    number_regions(&regions);
    AUTO(free) uint32_t *first_links = regions.first_links = NEW_ARRAY(uint32_t, regions.count + 1);
    AUTO(free) uint32_t *holders = regions.holders = NEW_ARRAY(uint32_t, regions.count);
    AUTO(free) uint32_t *queue = NEW_ARRAY(uint32_t, regions.count);
    for (uint32_t region = 0; region < regions.count; region++)
        holders[region] = NO_INDEX;
    link_regions(&regions);
    VECTOR_EACH (holding, sharing->holdings)
        if (holding == sharing->holdings->items || holding[-1].position != holding->position)
            spread(&regions, by_position[holding->position], holding->holder, queue);
    for (uint32_t node = 1; node < tree->count; node++) {
        if (tree->parents[node] || tree->objects[node] == NO_INDEX)
            continue;
        name_holder(dominators, sharing->strings, holders[by_position[node]]);
        tree->parents[node] = TREE_TOP | holders[by_position[node]];
    }
    u32_vector_deinit(&regions.links);
    map_deinit(&regions.joined);
}

void sharing_hang_tops(struct dominators *dominators, const struct sharing *sharing)
{
    struct object_tree *tree = &dominators->tree;
    for (uint32_t node = 1; node < tree->count; node++)
        if (!tree->parents[node] && tree->objects[node] != NO_INDEX)
            hang_shared(dominators, sharing); /* which hangs them all */
    for (uint32_t node = 0; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        if (tree->objects[node] == NO_INDEX)
            tree->parents[node] = TREE_TOP;
        else if (!(parent & TREE_TOP) && tree->objects[parent] == NO_INDEX)
            tree->parents[node] = TREE_TOP | tree->edges[parent];
    }
}
