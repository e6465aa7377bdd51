#include "capture/snapshot/mapped_parts.h"

#include <ctype.h>
#include <string.h>

#include "base/bits.h"

enum {
    PREFETCH_STEP = 12
};

/* The numbers of the parts of @run. */
static struct range parts_of(const struct heap_graph *graph, struct range run)
{
    return (struct range){heap_graph_first_from(graph, run.start),
                          heap_graph_first_from(graph, run.end)};
}

/* A bit set, which the caller frees. */
static uint64_t *list_parts(const struct snapshot *snapshot)
{
    uint64_t *is_part = bits_create(heap_graph_count(&snapshot->graph));
    VECTOR_EACH (run, &snapshot->mappings) {
        struct range parts = parts_of(&snapshot->graph, *run);
        for (uint32_t part = parts.start; part < parts.end; part++)
            bits_add(is_part, part);
    }
    return is_part;
}

/* A search along the edges. It takes a doubtful one only to an object that is not in `strict`. */
struct part_search {
    const struct heap_graph *graph;
    const uint64_t *strict; /* NULL stands for all objects */
    uint64_t *seen;
    /* It ends early once it has seen all of these, as it soon does if they are few. */
    const uint64_t *wanted;
    size_t missing_count;
    struct u32_vector queue;
};

static struct part_search part_search_init(const struct heap_graph *graph, const uint64_t *strict,
                                           const uint64_t *wanted)
{
    struct part_search search = {graph, strict, bits_create(heap_graph_count(graph)),
                                 .wanted = wanted};
    for (size_t cell = 0; cell <= heap_graph_count(graph) / 64; cell++)
        search.missing_count += __builtin_popcountll(wanted[cell]);
    return search;
}

static void part_search_deinit(struct part_search *search)
{
    free(search->seen);
    u32_vector_deinit(&search->queue);
}

static inline void reach(struct part_search *search, uint32_t edge)
{
    uint32_t object = edge_object(edge);
    if (bits_has(search->seen, object) ||
        (edge & EDGE_DOUBTFUL && (!search->strict || bits_has(search->strict, object))))
        return;
    bits_add(search->seen, object);
    search->missing_count -= bits_has(search->wanted, object);
    u32_vector_push(&search->queue, object);
}

static void spread(struct part_search *search)
{
    const uint32_t *first = search->graph->first_edges, *edges = search->graph->edges.items;
    struct u32_vector *queue = &search->queue;
    for (size_t next = 0; next < queue->count && search->missing_count; next++) {
        if (next + 2 * PREFETCH_STEP < queue->count) {
            prefetch(&first[queue->items[next + 2 * PREFETCH_STEP]]);
            prefetch(edges + first[queue->items[next + PREFETCH_STEP]]);
        }
        for (uint32_t i = first[queue->items[next]], end = first[queue->items[next] + 1]; i < end;
             i++)
            reach(search, edges[i]);
    }
    queue->count = 0;
}

/* What becomes of the edges to each object, as the parts in @merged join those before them. */
static uint32_t *number_anew(const struct heap_graph *graph, const uint64_t *merged, uint32_t grade)
{
    uint32_t *edges = NEW_ARRAY(uint32_t, heap_graph_count(graph)), count = 0;
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        edges[object] = bits_has(merged, object) ? (count - 1) | grade : count++;
    return edges;
}

static inline uint32_t renumbered(const uint32_t *numbers, uint32_t edge)
{
    return numbers[edge_object(edge)] | (edge & EDGE_INTERIOR);
}

static inline void move_item(struct u32_vector *array, uint32_t to, uint32_t from)
{
    if (array->count)
        array->items[to] = array->items[from];
}

static void cut_to(struct u32_vector *array, size_t count)
{
    array->count = min_u64(array->count, count);
}

/* Joins each part in @merged to the one before it, in place. The edges to it gain @grade. */
static void merge(struct snapshot *snapshot, const uint64_t *merged, uint32_t grade)
{
    struct heap_graph *graph = &snapshot->graph;
    AUTO(free) uint32_t *numbers = number_anew(graph, merged, grade);
    uint32_t count = 0, edge_count = 0, edge = 0;
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        bool is_merged = bits_has(merged, object);
        uint32_t to = is_merged ? count - 1 : count++, end = graph->first_edges[object + 1];
        uint64_t address = graph->addresses.items[object], size = graph->sizes.items[object];
        if (is_merged) {
            graph->sizes.items[to] += size;
        } else {
            graph->addresses.items[to] = address;
            graph->sizes.items[to] = size;
            move_item(&graph->sites, to, object);
            move_item(&graph->stamps, to, object);
            move_item(&snapshot->object_types, to, object);
        }
        uint32_t shift = (address - graph->addresses.items[to]) / 8;
        for (; edge < end; edge++) {
            uint32_t target = renumbered(numbers, graph->edges.items[edge]);
            uint32_t word = graph->edge_words.items[edge];
            if (edge_object(target) == to)
                continue;
            if (snapshot->edge_labels.count)
                snapshot->edge_labels.items[edge_count] =
                    is_merged ? NO_STRING : snapshot->edge_labels.items[edge];
            graph->edge_words.items[edge_count] = word == EDGE_WITHOUT_WORD ? word : word + shift;
            graph->edges.items[edge_count++] = target;
        }
        graph->first_edges[to + 1] = edge_count;
    }
    VECTOR_EACH (root, &graph->roots)
        root->edge = renumbered(numbers, root->edge);
    graph->addresses.count = graph->sizes.count = count;
    cut_to(&graph->sites, count);
    cut_to(&graph->stamps, count);
    cut_to(&snapshot->object_types, count);
    graph->edges.count = graph->edge_words.count = edge_count;
    cut_to(&snapshot->edge_labels, edge_count);
    graph->owned_inside.count = 0;
}

/* Types have found these to lie within a value, and have left them empty. */
static void merge_members(struct snapshot *snapshot)
{
    const struct heap_graph *graph = &snapshot->graph;
    AUTO(free) uint64_t *empty = bits_create(heap_graph_count(graph));
    bool has_any = false;
    VECTOR_EACH (run, &snapshot->mappings) {
        struct range parts = parts_of(graph, *run);
        for (uint32_t part = parts.start; part < parts.end; part++) {
            if (!graph->sizes.items[part]) {
                bits_add(empty, part);
                has_any = true;
            }
        }
    }
    if (has_any)
        merge(snapshot, empty, 0);
}

/* Whether the text of a pointer ends in a name such as `end`, `heap_limit` or `pEnd`. */
static bool names_limit(const char *text)
{
    static const char *const names[] = {"end", "limit"};
    size_t length = strlen(text);
    while (length && text[length - 1] == '_')
        length--;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        size_t count = strlen(names[i]);
        const char *last = text + length - min_u64(count, length);
        if (length >= count && strncasecmp(last, names[i], count) == 0 &&
            (last == text || !isalpha((unsigned char)last[-1]) || isupper((unsigned char)*last)))
            return true;
    }
    return false;
}

/* Mappings touch, so the pointer to the end of one has the address of the next, which it does not
 * hold. Only its name tells. An edge that leads back to its source holds nothing. */
static void drop_limits(struct snapshot *snapshot, const struct strings *strings)
{
    struct heap_graph *graph = &snapshot->graph;
    AUTO(free) uint64_t *starts_page = bits_create(heap_graph_count(graph));
    VECTOR_EACH (run, &snapshot->mappings) {
        struct range parts = parts_of(graph, *run);
        for (uint32_t part = parts.start; part < parts.end; part++)
            if (graph->addresses.items[part] % PAGE_BYTES == 0)
                bits_add(starts_page, part);
    }
    uint32_t *labels = snapshot->edge_labels.items;
    for (uint32_t object = 0; snapshot->edge_labels.count && object < heap_graph_count(graph);
         object++) {
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++) {
            if (labels[i] && bits_has(starts_page, edge_object(graph->edges.items[i])) &&
                names_limit(strings_get(strings, labels[i]))) {
                graph->edges.items[i] = object;
                labels[i] = NO_STRING;
            }
        }
    }
    struct root_name *names = snapshot->root_names.items;
    size_t kept = 0;
    for (size_t i = 0; i < graph->roots.count; i++) {
        if (bits_has(starts_page, edge_object(graph->roots.items[i].edge)) &&
            names_limit(strings_get(strings, names[i].text) ?: ""))
            continue;
        names[kept] = names[i];
        graph->roots.items[kept++] = graph->roots.items[i];
    }
    graph->roots.count = snapshot->root_names.count = kept;
}

/* A word of no known type in a frame or a register is mostly a cursor, or left over. It should not
 * take the rest of a buffer from its owner. What mmap itself returns starts a page. */
static bool may_hold_part(const struct snapshot *snapshot, size_t index)
{
    const struct heap_root *root = &snapshot->graph.roots.items[index];
    const struct root_name *name = &snapshot->root_names.items[index];
    return !name->is_weak &&
           (name->is_typed || root->kind == ROOT_MEMORY ||
            snapshot->graph.addresses.items[edge_object(root->edge)] % PAGE_BYTES == 0);
}

/* Returns whether it has added to @merged. Until @is_last, it leaves what follows nothing held. */
static bool list_unheld(const struct snapshot *snapshot, struct part_search *search,
                        uint64_t *merged, bool is_last)
{
    bool has_merged = false;
    VECTOR_EACH (run, &snapshot->mappings) {
        struct range parts = parts_of(&snapshot->graph, *run);
        for (uint32_t part = parts.start; part < parts.end; part++) {
            if (bits_has(search->seen, part))
                continue;
            bool follows_held = part > parts.start && bits_has(search->seen, part - 1);
            if (follows_held) {
                bits_add(merged, part);
                has_merged = true;
            }
            if (follows_held || is_last) {
                reach(search, part);
                spread(search);
            }
        }
    }
    return has_merged;
}

/* A block that is only possibly held still shows where the parts are that it points to. */
static void merge_unheld(struct snapshot *snapshot)
{
    const struct heap_graph *graph = &snapshot->graph;
    AUTO(free) uint64_t *is_part = list_parts(snapshot);
    SCOPED(part_search_deinit)
    struct part_search search = part_search_init(graph, is_part, is_part);
    for (size_t i = 0; i < graph->roots.count; i++) {
        uint32_t edge = graph->roots.items[i].edge;
        if (!bits_has(is_part, edge_object(edge)) || may_hold_part(snapshot, i))
            reach(&search, edge);
    }
    spread(&search);
    AUTO(free) uint64_t *merged = bits_create(heap_graph_count(graph));
    bool has_merged = list_unheld(snapshot, &search, merged, false);
    has_merged |= list_unheld(snapshot, &search, merged, true);
    if (has_merged)
        merge(snapshot, merged, EDGE_INTERIOR);
}

void mapped_parts_settle(struct snapshot *snapshot, const struct strings *strings)
{
    if (!snapshot->mappings.count)
        return;
    merge_members(snapshot);
    drop_limits(snapshot, strings);
    merge_unheld(snapshot);
    snapshot->mapped_bytes = ranges_size(&snapshot->mappings);
    snapshot->mapped_objects =
        VECTOR_SUM(run, &snapshot->mappings, range_size(parts_of(&snapshot->graph, *run)));
}

/* The bit set of the blocks that some part points to. */
static uint64_t *list_blocks_pointed_at(const struct snapshot *snapshot, const uint64_t *is_part)
{
    const struct heap_graph *graph = &snapshot->graph;
    uint64_t *blocks = bits_create(heap_graph_count(graph));
    VECTOR_EACH (run, &snapshot->mappings) {
        struct range parts = parts_of(graph, *run);
        for (uint32_t i = graph->first_edges[parts.start]; i < graph->first_edges[parts.end]; i++)
            if (!bits_has(is_part, edge_object(graph->edges.items[i])))
                bits_add(blocks, edge_object(graph->edges.items[i]));
    }
    return blocks;
}

static void spread_from_roots(struct part_search *search)
{
    VECTOR_EACH (root, &search->graph->roots)
        reach(search, root->edge);
    spread(search);
}

void mapped_parts_list_trusted(const struct snapshot *snapshot, struct range_vector *out)
{
    const struct heap_graph *graph = &snapshot->graph;
    range_vector_push_all(out, &snapshot->mappings);
    if (!snapshot->mappings.count)
        return;
    AUTO(free) uint64_t *is_part = list_parts(snapshot);
    AUTO(free) uint64_t *pointed_at = list_blocks_pointed_at(snapshot, is_part);
    SCOPED(part_search_deinit)
    struct part_search search = part_search_init(graph, NULL, pointed_at);
    free(search.seen);
    search.seen = TAKE(is_part);
    spread_from_roots(&search);
    for (uint32_t block = 0; search.missing_count && block < heap_graph_count(graph); block++)
        if (!bits_has(search.seen, block) &&
            graph->first_edges[block] < graph->first_edges[block + 1])
            range_vector_push(out,
                              range_at(graph->addresses.items[block], graph->sizes.items[block]));
}

static void add_root(struct snapshot *snapshot, uint64_t address, uint32_t edge,
                     struct root_name name)
{
    heap_root_vector_push(&snapshot->graph.roots,
                          (struct heap_root){address, edge, .kind = ROOT_MEMORY});
    root_name_vector_push(&snapshot->root_names, name);
}

/* A word in a mapping holds its block, however the mapping is held. */
static void hold_blocks(struct snapshot *snapshot, const uint64_t *is_part,
                        struct part_search *search, struct root_name name)
{
    const struct heap_graph *graph = &snapshot->graph;
    for (uint32_t part = 0; part < heap_graph_count(graph); part++) {
        if (!bits_has(is_part, part) || bits_has(search->seen, part))
            continue;
        for (uint32_t i = graph->first_edges[part]; i < graph->first_edges[part + 1]; i++) {
            uint32_t edge = graph->edges.items[i];
            if (edge & EDGE_DOUBTFUL || bits_has(is_part, edge) || bits_has(search->seen, edge))
                continue;
            bits_add(search->seen, edge);
            add_root(snapshot,
                     graph->addresses.items[part] + graph->edge_words.items[i] * UINT64_C(8), edge,
                     name);
        }
    }
}

/* A part that hangs from a block which is possibly lost keeps that as its reason. */
void mapped_parts_keep_alive(struct snapshot *snapshot, struct strings *strings)
{
    const struct heap_graph *graph = &snapshot->graph;
    uint32_t count = heap_graph_count(graph);
    if (!snapshot->mappings.count)
        return;
    AUTO(free) uint64_t *is_part = list_parts(snapshot);
    SCOPED(part_search_deinit) struct part_search firm = part_search_init(graph, NULL, is_part);
    spread_from_roots(&firm);
    if (!firm.missing_count)
        return;

    SCOPED(part_search_deinit)
    struct part_search loose = part_search_init(graph, is_part, is_part);
    spread_from_roots(&loose);
    uint32_t holder = strings_intern(strings, ANONYMOUS_MAPPINGS);
    hold_blocks(snapshot, is_part, &firm,
                (struct root_name){holder, strings_intern(strings, ANONYMOUS_MAPPINGS "[i]"),
                                   .is_weak = true});
    for (uint32_t part = 0; part < count; part++) {
        if (!bits_has(is_part, part) || bits_has(loose.seen, part))
            continue;
        add_root(snapshot, graph->addresses.items[part], part,
                 (struct root_name){holder, holder, .is_weak = true});
        reach(&loose, part);
        spread(&loose);
    }
}
