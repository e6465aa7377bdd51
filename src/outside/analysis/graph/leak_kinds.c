#include "analysis/graph/leak_kinds.h"

#include <string.h>

#include "base/bits.h"

enum {
    /* Marking is bound by cache misses. A queue, unlike a stack, says what will be needed next. */
    PREFETCH_STEP = 12,
    LEAST_DROPPED = 1 << 14,
};

struct marking {
    const struct heap_graph *graph;
    uint64_t *seen;
    uint32_t *queue;
    size_t next, end;
    size_t dropped; /* from the start of the queue */
};

/* Without a branch, which would be a guess. The queue has one spare place. */
static inline void visit(struct marking *marking, uint32_t object)
{
    marking->queue[marking->end] = object;
    marking->end += !bits_has(marking->seen, object);
    bits_add(marking->seen, object);
}

/* So that the queue touches only as much memory as the search is wide. */
static void drop_finished(struct marking *marking)
{
    marking->end -= marking->next;
    memmove(marking->queue, marking->queue + marking->next, marking->end * sizeof *marking->queue);
    marking->dropped += marking->next;
    marking->next = 0;
}

/* Visits all that the queue leads to. With @put_off, doubtful edges are only noted there, and what
 * is visited is reachable, so it need not stay in the queue for a label. */
static void spread(struct marking *shared, struct u32_vector *put_off)
{
    struct marking marking = *shared;
    const uint32_t *first = marking.graph->first_edges, *edges = marking.graph->edges.items;
    for (; marking.next < marking.end; marking.next++) {
        if (unlikely(put_off && marking.next > LEAST_DROPPED + marking.end / 4))
            drop_finished(&marking);
        const uint32_t *waiting = &marking.queue[marking.next];
        if (marking.next + 2 * PREFETCH_STEP < marking.end) {
            prefetch(&first[waiting[2 * PREFETCH_STEP]]);
            prefetch(edges + first[waiting[PREFETCH_STEP]]);
        }
        for (uint32_t i = first[*waiting], end = first[*waiting + 1]; i < end; i++) {
            if (likely(!(edges[i] & EDGE_DOUBTFUL)) || !put_off)
                visit(&marking, edge_object(edges[i]));
            else if (!bits_has(marking.seen, edge_object(edges[i])))
                u32_vector_push(put_off, edge_object(edges[i]));
        }
    }
    *shared = marking;
}

static void label(const struct marking *marking, size_t from, uint8_t *kinds, enum leak_kind kind)
{
    for (size_t i = from; i < marking->end; i++)
        kinds[marking->queue[i]] = kind;
}

/* Of objects that each reach what no earlier one does, the last has nothing lost above it. Nor,
 * going back, has any other that the later ones do not reach. */
static void mark_lost(struct marking *marking, uint8_t *kinds)
{
    uint32_t count = heap_graph_count(marking->graph);
    size_t first_lost = marking->end;
    SCOPED(u32_vector_deinit) struct u32_vector heads = {0};
    for (uint32_t object = 0; object < count && marking->dropped + marking->end < count; object++) {
        if (!bits_has(marking->seen, object)) {
            u32_vector_push(&heads, object);
            visit(marking, object);
            spread(marking, NULL);
        }
    }
    label(marking, first_lost, kinds, LEAK_INDIRECT);
    for (size_t i = first_lost; i < marking->end; i++)
        bits_remove(marking->seen, marking->queue[i]);
    marking->next = marking->end = first_lost;
    while (heads.count) {
        uint32_t head = heads.items[--heads.count];
        if (!bits_has(marking->seen, head)) {
            kinds[head] = LEAK_DEFINITE;
            visit(marking, head);
            spread(marking, NULL);
        }
    }
}

uint8_t *leak_kinds_find(const struct heap_graph *graph, root_grade_function *grade, void *context)
{
    uint32_t count = heap_graph_count(graph);
    uint8_t *kinds = memset(NEW_ARRAY(uint8_t, count), LEAK_REACHABLE, count);
    AUTO(free) uint64_t *seen = bits_create(count);
    AUTO(free) uint32_t *queue = NEW_ARRAY(uint32_t, (size_t)count + 1);
    struct marking marking = {.graph = graph, .seen = seen, .queue = queue};

    SCOPED(u32_vector_deinit) struct u32_vector put_off = {0};
    VECTOR_EACH (root, &graph->roots) {
        if (grade && root->kind == ROOT_STACK)
            continue;
        if (root->edge & EDGE_DOUBTFUL)
            u32_vector_push(&put_off, edge_object(root->edge));
        else
            visit(&marking, root->edge);
    }
    spread(&marking, &put_off);
    VECTOR_EACH (root, &graph->roots) {
        if (!grade || root->kind != ROOT_STACK || bits_has(seen, edge_object(root->edge)))
            continue;
        enum word_evidence evidence = grade(context, root);
        if (evidence == EVIDENCE_PLAIN && !(root->edge & EDGE_DOUBTFUL)) {
            visit(&marking, root->edge);
            spread(&marking, &put_off);
        } else if (evidence != EVIDENCE_NONE) {
            u32_vector_push(&put_off, edge_object(root->edge));
        }
    }

    size_t reachable = marking.end;
    VECTOR_EACH (object, &put_off)
        visit(&marking, *object);
    spread(&marking, NULL);
    label(&marking, reachable, kinds, LEAK_POSSIBLE);

    mark_lost(&marking, kinds);
    return kinds;
}

uint8_t *leak_kinds_of_unreached(const struct heap_graph *graph, uint64_t *reached)
{
    uint32_t count = heap_graph_count(graph);
    uint8_t *kinds = memset(NEW_ARRAY(uint8_t, count), LEAK_REACHABLE, count);
    AUTO(free) uint32_t *queue = NEW_ARRAY(uint32_t, (size_t)count + 1);
    mark_lost(&(struct marking){.graph = graph, .seen = reached, .queue = queue}, kinds);
    return kinds;
}

void leak_kinds_charge_indirect(const struct heap_graph *graph, const uint8_t *kinds,
                                uint64_t *bytes_by_site)
{
    uint32_t count = heap_graph_count(graph);
    if (!count || !memchr(kinds, LEAK_INDIRECT, count))
        return;
    AUTO(free) uint64_t *seen = bits_create(count);
    AUTO(free) uint32_t *queue = memory_sparse_array((size_t)count + 1, sizeof *queue);
    for (uint32_t object = 0; object < count; object++)
        if (kinds[object] != LEAK_INDIRECT)
            bits_add(seen, object);
    const uint32_t *sites = graph->sites.items;
    for (uint32_t head = 0; head < graph->sites.count; head++) {
        if (kinds[head] != LEAK_DEFINITE || sites[head] == NO_INDEX)
            continue;
        queue[0] = head;
        struct marking marking = {.graph = graph, .seen = seen, .queue = queue, .end = 1};
        spread(&marking, NULL);
        for (size_t i = 1; i < marking.end; i++)
            if (queue[i] < graph->sites.count && sites[queue[i]] != NO_INDEX)
                bytes_by_site[sites[head]] += graph->sizes.items[queue[i]];
    }
}
