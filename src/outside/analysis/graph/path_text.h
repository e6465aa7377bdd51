/* Steps and shapes in writing: `g_cache->store->newest(->older)*->body` with types, `[+8]` for the
 * word at an offset without them, and `IORef -> (Bin)* -> Main.Session` through closures. */
#pragma once

#include "analysis/graph/shapes.h"

/** Appends the name or the offset of a step's pointer. */
void step_append_pointer(const struct recording *recording, struct buffer *out, uint32_t step);

/** Appends a step that leads to @object. With @is_first it is a root's, or a path's start. */
void step_append(const struct inspection *inspection, struct buffer *out, uint32_t step,
                 uint32_t object, bool is_first);

/** Appends the object's type, or else the function that allocated it, or else "block". */
void object_append_name(const struct inspection *inspection, struct buffer *out, uint32_t object);

/** Writes shapes, and remembers what each one's loops read like. Fill in the first member. */
struct path_writer {
    const struct shapes *shapes;
    struct strings texts;
    struct map loop_lists; /* from a shape to its place in `loops` */
    struct buffer loops;
    struct buffer latest; /* from path_text */
};

/** Appends the steps and loops of @shape and of those above it, from the one at @depth down. */
void path_append(struct path_writer *writer, struct buffer *out, uint32_t shape, uint32_t depth);

/** The same text alone, valid until the next call. */
const char *path_text(struct path_writer *writer, uint32_t shape, uint32_t depth);

/** Whether all the paths of @shape that are equally long must be the same. */
bool path_is_linear(struct path_writer *writer, uint32_t shape);

void path_writer_deinit(struct path_writer *writer);

/** An IORef, an MVar or a TVar is a constructor around a cell of the same name. A path names the
 *  two once. */
bool object_is_in_own_box(const struct inspection *inspection, uint32_t box, uint32_t object);
