#include "analysis/census/duplicates.h"

#include <xxhash.h>

#include "base/bits.h"

enum {
    PREVIEW_BYTES = 60
};

/* Returns the duplicate if this is its second copy. */
static struct duplicate *add_copy(struct map *known, struct duplicate_vector *all,
                                  struct content content)
{
    struct duplicate fresh = {content.object, content.text, content.bytes, 0};
    struct duplicate *duplicate =
        duplicate_vector_intern(all, known, content.hash, content.bytes, fresh);
    return ++duplicate->copies == 2 ? duplicate : NULL;
}

static void add_blocks(const struct inspection *inspection, const uint64_t *counted,
                       struct duplicate_vector *all)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    SCOPED(map_deinit) struct map known = {0};
    for (uint64_t object = 0, offset = 0; object < heap_graph_count(graph);
         offset += graph->sizes.items[object++]) {
        uint64_t size = graph->sizes.items[object];
        if (!size || !snapshot_is_block(snapshot, object) ||
            graph->first_edges[object] != graph->first_edges[object + 1] ||
            (counted && !bits_has(counted, object)))
            continue;
        const char *bytes = snapshot->data.items + offset;
        struct duplicate *duplicate = add_copy(
            &known, all, (struct content){object, NO_STRING, XXH3_64bits(bytes, size), size});
        if (duplicate && bytes[0])
            duplicate->text = strings_intern_bytes(&inspection->recording->strings, bytes,
                                                   min_u64(size, PREVIEW_BYTES));
    }
}

static int compare_duplicates(const void *left, const void *right)
{
    const struct duplicate *a = left, *b = right;
    return compare_u64(duplicate_waste(b), duplicate_waste(a)) ?: compare_u64(a->object, b->object);
}

void duplicates_find(const struct inspection *inspection, const uint64_t *counted,
                     struct duplicate_vector *out)
{
    inspection_announce(inspection, "Comparing the data");
    SCOPED(map_deinit) struct map known = {0};
    VECTOR_EACH (content, &inspection->snapshot->contents)
        if (!counted || bits_has(counted, content->object))
            add_copy(&known, out, *content);
    if (inspection->snapshot->data.count)
        add_blocks(inspection, counted, out);
    VECTOR_KEEP(duplicate, out, duplicate->copies > 1);
    VECTOR_SORT(out, compare_duplicates);
}
