#include "analysis/graph/path_order.h"

#include <string.h>

/* A path from a frame starts out longer than any from a global can get. Each frame further in adds
 * more than most paths have, up to a limit that leaves room for the path itself. */
#define FRAME_DEPTH (UINT32_C(1) << 31)

enum {
    TIER_BITS = 22,
    MOST_TIERS = 127
};

/* A variable comes before a library's nameless data, and that before a mapping or a frame. */
static unsigned standing_of(const char *name)
{
    return name[0] == '<' ? 2 : strstr(name, ".so") && strstr(name, "+0x");
}

static int compare_names(const void *left, const void *right, void *strings)
{
    const char *a = strings_get(strings, *(const uint32_t *)left) ?: "<";
    const char *b = strings_get(strings, *(const uint32_t *)right) ?: "<";
    return compare_u64(standing_of(a), standing_of(b))
               ?: compare_u64(strstr(a, "+0x") ? strlen(a) : 0, strstr(b, "+0x") ? strlen(b) : 0)
               ?: strcmp(a, b);
}

static void number_owners(struct path_order *order, const struct strings *strings)
{
    const struct root_name_vector *roots = &order->snapshot->root_names;
    AUTO(free) uint32_t *by_string = NEW_ARRAY(uint32_t, strings->texts.count + 1);
    VECTOR_EACH (name, roots) {
        if (!by_string[name->holder])
            u32_vector_push(&order->names, name->holder);
        by_string[name->holder] = 1;
    }
    if (order->names.count > 1)
        qsort_r(order->names.items, order->names.count, sizeof *order->names.items, compare_names,
                (void *)strings);
    for (uint32_t owner = 0; owner < order->names.count; owner++)
        by_string[order->names.items[owner]] = owner;
    for (size_t root = 0; root < roots->count; root++)
        order->root_owners[root] = by_string[roots->items[root].holder];
}

/* A root that belongs to a call. Variables and unexplained words are ordered separately. */
struct framed_root {
    uint64_t group; /* the thread, and which of the two it is */
    uint64_t height;
    uint64_t frame; /* the same for the roots of one frame */
    uint32_t root;
};

DEFINE_VECTOR(framed_root_vector, struct framed_root)

static int compare_framed(const void *left, const void *right)
{
    const struct framed_root *a = left, *b = right;
    return compare_u64(a->group, b->group) ?: compare_u64(b->height, a->height);
}

static void find_depths(struct path_order *order)
{
    const struct snapshot *snapshot = order->snapshot;
    const uint32_t unexplained = FRAME_DEPTH + ((MOST_TIERS + 1) << TIER_BITS);
    SCOPED(framed_root_vector_deinit) struct framed_root_vector framed = {0};
    for (uint32_t i = 0; i < snapshot->graph.roots.count; i++) {
        const struct heap_root *root = &snapshot->graph.roots.items[i];
        const struct root_name *name = &snapshot->root_names.items[i];
        if (root->kind == ROOT_MEMORY && !name->frame)
            continue;
        order->root_depths[i] = name->is_typed ? FRAME_DEPTH : unexplained;
        uint64_t group = (uint64_t)root->tid << 1 | name->is_typed;
        if (name->frame)
            framed_root_vector_push(&framed,
                                    (struct framed_root){group, name->frame, name->frame, i});
        else if (!name->is_typed && root->kind == ROOT_REGISTER)
            order->root_depths[i] += MOST_TIERS << TIER_BITS;
        else if (!name->is_typed && !name->is_weak)
            framed_root_vector_push(&framed,
                                    (struct framed_root){group, root->address, name->holder, i});
    }
    VECTOR_SORT(&framed, compare_framed);
    uint32_t tier = 0;
    VECTOR_EACH (entry, &framed) {
        if (entry == framed.items || entry[-1].group != entry->group)
            tier = 0;
        else if (entry[-1].frame != entry->frame && tier + 1 < MOST_TIERS)
            tier++;
        order->root_depths[entry->root] += tier << TIER_BITS;
    }
}

void path_order_init(struct path_order *order, const struct snapshot *snapshot,
                     const struct strings *strings)
{
    size_t root_count = snapshot->graph.roots.count;
    *order = (struct path_order){.snapshot = snapshot,
                                 .root_owners = NEW_ARRAY(uint32_t, root_count),
                                 .root_depths = NEW_ARRAY(uint32_t, root_count),
                                 .void_labels = bits_create(strings->texts.count + 1)};
    number_owners(order, strings);
    find_depths(order);
    VECTOR_EACH (pointer, &snapshot->void_pointers) {
        bits_add(order->void_labels, pointer->label);
        map_add(&order->void_pointers, pointer->type, pointer->label);
    }
}

void path_order_deinit(struct path_order *order)
{
    u32_vector_deinit(&order->names);
    free(order->root_owners);
    free(order->root_depths);
    free(order->void_labels);
    map_deinit(&order->void_pointers);
    *order = (struct path_order){0};
}

enum path_grade path_order_root_grade(const struct path_order *order, uint32_t index)
{
    const struct heap_root *root = &order->snapshot->graph.roots.items[index];
    const struct root_name *name = &order->snapshot->root_names.items[index];
    bool is_typed = name->is_typed && !path_order_is_void(order, NO_INDEX, name->text);
    if (name->is_weak)
        return PATH_WEAK;
    if (root->edge & EDGE_DOUBTFUL)
        return is_typed ? PATH_UNSURE : PATH_INTERIOR;
    if (is_typed)
        return PATH_TYPED;
    return name->is_typed || root->kind == ROOT_MEMORY ? PATH_CONSERVATIVE : PATH_UNSURE;
}
