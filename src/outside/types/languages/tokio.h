/* The types of tokio and of its crate `bytes` that hide what they hold: tasks, the queues of
 * channels, and shared buffers. */
#pragma once

#include "types/shape.h"

/** Adds the slots of a channel's queue or of a buffer. False if it is to be read as any other. */
bool tokio_add(struct value_place place);

/** Whether a pointer to @type is a pointer to a task. */
bool tokio_is_task(struct type *type);

/** Follows such a pointer. The block is named after its async function and await point. */
void tokio_follow_task(struct walk *walk, const struct pointer *pointer);

/** Once a task has been seen, finds those that no typed pointer leads to. */
void tokio_find_other_tasks(struct walk *walk);
