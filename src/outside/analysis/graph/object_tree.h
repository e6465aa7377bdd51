/* Objects of a snapshot arranged in a forest: by shortest paths, or by dominators. */
#pragma once

#include "recording/recording.h"

/** In `parents`, marks a node with no object above it. The other bits say what it hangs from. */
#define TREE_TOP (UINT32_C(1) << 31)

/** A node is a position in these arrays, and comes after its parent. */
struct object_tree {
    uint32_t count;
    uint32_t *objects; /* NO_INDEX at a position that is not in use */
    uint32_t *parents;
    /* The edge from the parent's object, or at a top the root. NO_INDEX if there is none. */
    uint32_t *edges;
};

static inline void object_tree_init(struct object_tree *tree, size_t capacity)
{
    *tree = (struct object_tree){0, NEW_ARRAY(uint32_t, capacity), NEW_ARRAY(uint32_t, capacity),
                                 NEW_ARRAY(uint32_t, capacity)};
}

static inline void object_tree_deinit(struct object_tree *tree)
{
    free(tree->objects);
    free(tree->parents);
    free(tree->edges);
    *tree = (struct object_tree){0};
}

static inline uint32_t object_tree_add(struct object_tree *tree, uint32_t object, uint32_t parent,
                                       uint32_t edge)
{
    tree->objects[tree->count] = object;
    tree->parents[tree->count] = parent;
    tree->edges[tree->count] = edge;
    return tree->count++;
}

static inline bool snapshot_is_closure(const struct snapshot *snapshot, uint32_t object)
{
    const struct object_type *type = snapshot->runtime ? snapshot_type(snapshot, object) : NULL;
    return type && type->closure;
}

/** Whether the object comes from malloc or a pool, and so can leak. */
static inline bool snapshot_is_block(const struct snapshot *snapshot, uint32_t object)
{
    return !snapshot_is_closure(snapshot, object) && !snapshot_is_mapped(snapshot, object);
}

/** What to call an object that has no type. */
static inline const char *snapshot_untyped_name(const struct snapshot *snapshot, uint32_t object)
{
    return snapshot_is_mapped(snapshot, object) ? "mapped memory" : "block";
}

/** NO_STRING if the edge has none. */
static inline uint32_t snapshot_label(const struct snapshot *snapshot, uint32_t edge)
{
    return snapshot->edge_labels.count ? snapshot->edge_labels.items[edge] : NO_STRING;
}
