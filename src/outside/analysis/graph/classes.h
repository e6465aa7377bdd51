/* What sort of thing each object is, as far as the snapshot tells: its type, or else the line that
 * allocated it, or else its size. Objects of one class are alike, and so may form a list. */
#pragma once

#include "analysis/graph/object_tree.h"
#include "analysis/sites/distinct_names.h"

/** The frame that asked for a site's blocks, as roles_site gives it. */
struct origin_line {
    struct stack_place place;
    bool is_named;
    uint32_t src; /* "FILE:LINE", a string, or NO_STRING */
};

DEFINE_VECTOR(origin_line_vector, struct origin_line)

struct classes {
    struct origin_line_vector lines;
    uint32_t *site_lines; /* by site */
    uint32_t *by_type;    /* the first type that reads the same */
};

enum {
    CLASS_KIND_SHIFT = 30,
    CLASS_SIZE_BITS = 8
};

enum class_kind {
    CLASS_TYPE,
    CLASS_LINE,
    CLASS_SIZE /* and the line too, if there is one without a name */
};

/** @snapshot may be NULL. Adds strings to the recording. */
void classes_init(struct classes *classes, struct recording *recording,
                  const struct snapshot *snapshot);
void classes_deinit(struct classes *classes);

/** NULL for NO_INDEX. */
static inline const struct origin_line *classes_line(const struct classes *classes, uint32_t site)
{
    return site == NO_INDEX ? NULL : &classes->lines.items[classes->site_lines[site]];
}

/** The site's line as a place in its own stack. The line's `place` has some other site's callers.
 */
struct stack_place classes_site_place(const struct classes *classes,
                                      const struct recording *recording, uint32_t site);

static inline uint32_t class_of(const struct classes *classes, const struct snapshot *snapshot,
                                uint32_t object)
{
    const struct object_type *type = snapshot_type(snapshot, object);
    if (type)
        return classes->by_type[type - snapshot->types.items];
    uint32_t site = snapshot_site(snapshot, object);
    uint32_t line = site == NO_INDEX ? 0 : classes->site_lines[site];
    if (site != NO_INDEX && classes->lines.items[line].is_named)
        return (uint32_t)CLASS_LINE << CLASS_KIND_SHIFT | line;
    uint64_t size = snapshot->graph.sizes.items[object];
    uint32_t bucket = size <= 1024 ? (size + 7) / 8 : 192U - __builtin_clzll(size);
    return (uint32_t)CLASS_SIZE << CLASS_KIND_SHIFT |
           (line << CLASS_SIZE_BITS | bucket) % (1U << CLASS_KIND_SHIFT);
}

static inline enum class_kind class_kind(uint32_t class)
{
    return class >> CLASS_KIND_SHIFT;
}

/** What users call the type, or NULL. */
const char *object_type_name(const struct recording *recording, const struct object_type *type);
