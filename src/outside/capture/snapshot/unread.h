/* The memory that may hold pointers, and that a leak check could not read. */
#pragma once

#include "heaps/heap.h"
#include "recording/recording.h"

/** Mappings of one name that were not read for one reason. */
struct unread_memory {
    char *path; /* "" if anonymous */
    const char *why;
    uint64_t bytes;
};

DEFINE_VECTOR(unread_memory_vector, struct unread_memory)

/** @heap has been scanned. */
void unread_list(const struct heap *heap, struct unread_memory_vector *out);
void unread_deinit(struct unread_memory_vector *list);

/** Such memory can make a block seem lost, but cannot hide a leak. So it limits only a verdict in
 *  which something is lost, and should be added only to such a one. */
void unread_add_to(struct recording *recording, const struct unread_memory_vector *list);
