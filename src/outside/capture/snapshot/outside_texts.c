#include "capture/snapshot/outside_texts.h"

#include <string.h>

#include "analysis/values/texts.h"

enum {
    LONGEST_TEXT = 1024
};

DEFINE_VECTOR(string_place_vector, struct string_place)
DEFINE_ORDER(compare_places, struct string_place, address)

struct wanted_texts {
    struct string_place_vector places;
    struct map by_address;
};

static void want(void *context, struct string_place place)
{
    struct wanted_texts *wanted = context;
    struct string_place *known =
        string_place_vector_intern(&wanted->places, &wanted->by_address, place.address, 0, place);
    known->length = max_u64(known->length, place.length);
}

void outside_texts_keep(const struct target *target, struct recording *recording,
                        struct snapshot *snapshot)
{
    if (!snapshot->data_parts.count)
        return;
    SCOPED(values_deinit) struct values values;
    values_init(&values, recording, snapshot);
    struct wanted_texts wanted = {0};
    const struct text_visitor visitor = {.take_outside = want, .context = &wanted};
    for (uint32_t object = 0; values.starts && object < heap_graph_count(&snapshot->graph);
         object++)
        texts_visit(&values, object, &visitor);
    VECTOR_SORT(&wanted.places, compare_places);
    VECTOR_EACH (place, &wanted.places) {
        /* A pointer into malloc's own memory leads to a block that has been freed. */
        const struct target_mapping *mapping = target_find_mapping(target, place->address);
        if (!mapping || target_mapping_is_device(mapping) || strcmp(mapping->path, "[heap]") == 0 ||
            !*mapping->path)
            continue;
        char text[LONGEST_TEXT];
        size_t count =
            target_read(target, place->address, text, min_u64(place->length, sizeof text));
        if (count)
            outside_text_vector_push(
                &snapshot->outside_texts,
                (struct outside_text){
                    place->address,
                    strings_intern_bytes(&recording->strings, text, strnlen(text, count))});
    }
    string_place_vector_deinit(&wanted.places);
    map_deinit(&wanted.by_address);
}
