#include "analysis/values/values.h"

#include <string.h>

/* libc++ marks a long string in its lowest bit. A short one has its length in the other seven. */
enum {
    LLVM_LENGTH_AT = 8,
    LLVM_ADDRESS_AT = 16,
};

/* The words of an iterator of libstdc++'s deque. */
enum {
    DEQUE_CURRENT = 0,
    DEQUE_FIRST = 8,
    DEQUE_LAST = 16,
    DEQUE_ENTRY = 24,
    DEQUE_ITERATOR_BYTES = 32
};

void values_init(struct values *values, const struct recording *recording,
                 const struct snapshot *snapshot)
{
    *values = (struct values){.recording = recording, .snapshot = snapshot};
    if (!snapshot->data.count)
        return;
    const struct u64_vector *sizes = &snapshot->graph.sizes;
    values->starts = NEW_ARRAY(uint64_t, sizes->count + 1);
    for (size_t i = 0; i < sizes->count; i++)
        values->starts[i + 1] = values->starts[i] + sizes->items[i];
    VECTOR_EACH (content, &snapshot->contents)
        if (content->text)
            map_intern(&values->list_texts, content->object, 0, content->text);
}

void values_deinit(struct values *values)
{
    free(TAKE(values->starts));
    map_deinit(&values->list_texts);
}

struct bytes values_of_object(const struct values *values, uint32_t object)
{
    return (struct bytes){(const uint8_t *)values->snapshot->data.items + values->starts[object],
                          values->snapshot->graph.sizes.items[object]};
}

uint32_t values_object_at(const struct values *values, uint64_t address)
{
    const struct heap_graph *graph = &values->snapshot->graph;
    uint32_t after = heap_graph_first_from(graph, address + 1);
    while (after && !graph->sizes.items[after - 1])
        after--;
    return after && address - graph->addresses.items[after - 1] < graph->sizes.items[after - 1]
               ? after - 1
               : NO_INDEX;
}

/* As much as there is of @count bytes from @offset on. */
static struct bytes clip(struct bytes bytes, uint64_t offset, uint64_t count)
{
    if (!bytes.start)
        return bytes;
    offset = min_u64(offset, bytes.count);
    return (struct bytes){bytes.start + offset, min_u64(count, bytes.count - offset)};
}

static struct bytes read_heap(const struct values *values, uint64_t address, uint64_t count)
{
    uint32_t object = values_object_at(values, address);
    if (object == NO_INDEX)
        return (struct bytes){0};
    return clip(values_of_object(values, object),
                address - values->snapshot->graph.addresses.items[object], count);
}

struct bytes values_before_nul(struct bytes bytes)
{
    const uint8_t *end = bytes.count ? memchr(bytes.start, 0, bytes.count) : NULL;
    return (struct bytes){bytes.start, end ? (size_t)(end - bytes.start) : bytes.count};
}

struct bytes values_read_string(const struct values *values, struct string_place place)
{
    if (!place.length)
        return (struct bytes){(const uint8_t *)"", 0};
    struct bytes found = read_heap(values, place.address, place.length);
    if (found.start)
        return place.length == LENGTH_UNKNOWN ? values_before_nul(found) : found;
    const struct outside_text_vector *texts = &values->snapshot->outside_texts;
    size_t at = LOWER_BOUND(i, texts->count, texts->items[i].address < place.address);
    if (at == texts->count || texts->items[at].address != place.address)
        return found;
    const char *text = recording_text(values->recording, texts->items[at].text);
    return (struct bytes){(const uint8_t *)text, min_u64(strlen(text), place.length)};
}

struct range values_parts(const struct values *values, uint32_t object)
{
    const struct data_part_vector *parts = &values->snapshot->data_parts;
    const struct heap_graph *graph = &values->snapshot->graph;
    struct range extent = range_at(graph->addresses.items[object], graph->sizes.items[object]);
    size_t end = LOWER_BOUND(i, parts->count, parts->items[i].address < extent.start), start = end;
    while (end < parts->count && parts->items[end].address < extent.end)
        end++;
    return (struct range){start, end};
}

static const struct data_type *type_at(const struct values *values, uint32_t index)
{
    return index == NO_INDEX ? NULL : &values->snapshot->data_types.items[index];
}

struct datum values_part(const struct values *values, size_t index)
{
    const struct data_part *part = &values->snapshot->data_parts.items[index];
    return (struct datum){.type = type_at(values, part->type),
                          .name = recording_text(values->recording, part->name),
                          .address = part->address,
                          .bytes = read_heap(values, part->address, part->bytes)};
}

uint64_t datum_number(struct datum datum)
{
    unsigned __int128 bits = 0;
    unsigned count = datum.bit_count ?: 8 * min_u64(datum.type->bytes, 8);
    if (!count || !datum.bytes.count)
        return 0;
    memcpy(&bits, datum.bytes.start, min_u64(datum.bytes.count, sizeof bits));
    uint64_t high = (uint64_t)(bits >> datum.bit_offset) << (64 - count);
    return datum.type->form == DATA_SIGNED ? (uint64_t)((int64_t)high >> (64 - count))
                                           : high >> (64 - count);
}

static uint64_t word_at(struct datum datum, uint64_t offset)
{
    return bytes_number(datum.bytes, offset, 8);
}

uint64_t datum_address(struct datum datum)
{
    return word_at(datum, datum.type->address_at);
}

bool datum_string(struct datum datum, struct string_place *out)
{
    const struct data_type *type = datum.type;
    uint64_t first = bytes_number(datum.bytes, 0, 1);
    if (type->form == DATA_C_STRING)
        *out = (struct string_place){datum_address(datum), LENGTH_UNKNOWN};
    else if (type->form == DATA_STRING)
        *out = (struct string_place){datum_address(datum) + type->count,
                                     word_at(datum, type->length_at)};
    else if (type->form == DATA_TEXT)
        *out = (struct string_place){datum.address, datum.bytes.count};
    else if (type->form != DATA_LLVM_STRING)
        return false;
    else if (first & 1)
        *out =
            (struct string_place){word_at(datum, LLVM_ADDRESS_AT), word_at(datum, LLVM_LENGTH_AT)};
    else
        *out = (struct string_place){datum.address + 1, first >> 1};
    return true;
}

static const struct data_field *variant_in_use(const struct values *values, struct datum datum)
{
    const struct data_type *type = datum.type;
    const struct data_field *chosen = NULL;
    if (type->count > 8 || datum.bytes.count < type->length_at + type->count)
        return NULL;
    uint64_t tag = type->count ? bytes_number(datum.bytes, type->length_at, type->count) : 0;
    for (uint32_t i = 0; i < type->field_count; i++) {
        const struct data_field *field =
            &values->snapshot->data_fields.items[type->first_field + i];
        if (field->has_value ? field->value == tag : !chosen)
            chosen = field;
    }
    return chosen;
}

static uint64_t deque_bytes(struct datum datum)
{
    uint64_t begin = datum.type->length_at, end = begin + DEQUE_ITERATOR_BYTES;
    uint64_t chunks = (word_at(datum, end + DEQUE_ENTRY) - word_at(datum, begin + DEQUE_ENTRY)) / 8;
    return chunks * (word_at(datum, begin + DEQUE_LAST) - word_at(datum, begin + DEQUE_FIRST)) +
           (word_at(datum, end + DEQUE_CURRENT) - word_at(datum, end + DEQUE_FIRST)) -
           (word_at(datum, begin + DEQUE_CURRENT) - word_at(datum, begin + DEQUE_FIRST));
}

uint64_t datum_count(const struct values *values, struct datum datum)
{
    const struct data_type *type = datum.type, *item = type_at(values, type->target);
    uint64_t stride = item ? item->bytes : 0;
    switch (type->form) {
    case DATA_STRUCT:
    case DATA_UNION:
        return type->field_count;
    case DATA_VARIANTS:
        return variant_in_use(values, datum) != NULL;
    case DATA_ARRAY:
        return stride ? min_u64(type->count ?: UINT64_MAX, datum.bytes.count / stride) : 0;
    case DATA_COUNTED:
        return word_at(datum, type->length_at);
    case DATA_SPAN:
        return stride ? (word_at(datum, type->length_at) - datum_address(datum)) / stride : 0;
    case DATA_DEQUE:
        return stride ? deque_bytes(datum) / stride : 0;
    default:
        return 0;
    }
}

struct datum datum_child(const struct values *values, struct datum datum, uint64_t index)
{
    const struct data_type *type = datum.type;
    if (type->form == DATA_ARRAY) {
        const struct data_type *item = type_at(values, type->target);
        return (struct datum){.type = item,
                              .address = datum.address + index * item->bytes,
                              .bytes = clip(datum.bytes, index * item->bytes, item->bytes)};
    }
    const struct data_field *field =
        type->form == DATA_VARIANTS
            ? variant_in_use(values, datum)
            : &values->snapshot->data_fields.items[type->first_field + index];
    const struct data_type *own = type_at(values, field->type);
    bool may_run_on = field->bit_count || (index + 1 == type->field_count && own &&
                                           (own->form == DATA_ARRAY || own->form == DATA_STRUCT));
    return (struct datum){
        own,
        recording_text(values->recording, field->name),
        datum.address + field->offset,
        clip(datum.bytes, field->offset, may_run_on || !own ? UINT64_MAX : own->bytes),
        field->bit_offset,
        field->bit_count};
}

bool datum_items(const struct values *values, struct datum datum, struct data_type *array,
                 struct datum *out)
{
    const struct data_type *item = type_at(values, datum.type->target);
    uint64_t bytes;
    if (!item || datum.type->address_at == NO_INDEX ||
        __builtin_mul_overflow(datum_count(values, datum), item->bytes, &bytes))
        return false;
    *array = (struct data_type){.form = DATA_ARRAY, .target = datum.type->target};
    *out = (struct datum){.type = array,
                          .address = datum_address(datum),
                          .bytes = read_heap(values, datum_address(datum), bytes)};
    return bytes && out->bytes.count == bytes;
}

bool datum_is_byte_array(const struct values *values, struct datum datum)
{
    const struct data_type *item = type_at(values, datum.type->target);
    return datum.type->form == DATA_ARRAY && item && item->bytes == 1 &&
           (item->form == DATA_CHARACTER || item->form == DATA_UNSIGNED);
}
