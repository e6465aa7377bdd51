#include "capture/snapshot/unread.h"

#include <inttypes.h>
#include <string.h>

#include "heaps/roots.h"

void unread_list(const struct heap *heap, struct unread_memory_vector *out)
{
    VECTOR_EACH (mapping, &heap->target->mappings) {
        const char *why = roots_why_unread(heap, mapping);
        if (!why)
            continue;
        struct unread_memory *like =
            VECTOR_FIND(other, out, other->why == why && strcmp(other->path, mapping->path) == 0);
        uint64_t bytes = range_size(mapping->range);
        if (like)
            like->bytes += bytes;
        else
            unread_memory_vector_push(
                out, (struct unread_memory){memory_string(mapping->path), why, bytes});
    }
}

void unread_deinit(struct unread_memory_vector *list)
{
    VECTOR_EACH (memory, list)
        free(memory->path);
    unread_memory_vector_deinit(list);
}

void unread_add_to(struct recording *recording, const struct unread_memory_vector *list)
{
    VECTOR_EACH (memory, list) {
        AUTO(free)
        char *what = memory_format("the pointers in %" PRIu64 " bytes of %s", memory->bytes,
                                   memory->path[0] ? memory->path : "anonymous memory");
        recording_add_unchecked_leaks(
            recording, what, "%s. A block that is called lost may be held from there", memory->why);
    }
}
