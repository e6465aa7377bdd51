#include "analysis/values/texts.h"

#include <string.h>

enum {
    DEEPEST_VALUE = 64,
    /* A damaged file may describe a small object by endless fields. */
    LEAST_STEPS = 4096,
    STEPS_PER_BYTE = 16,
    /* What follows a string this close to the end of its block is malloc's rounding. */
    SLACK_BYTES = 24,
    SHORTEST_UNTYPED_TEXT = 3,
};

struct text_search {
    const struct values *values;
    const struct text_visitor *visitor;
    uint32_t object;
    uint64_t steps_left;
    struct buffer copy;
};

static bool offer(struct text_search *search, struct bytes text)
{
    if (!search->visitor->take)
        return false;
    search->copy.count = 0;
    buffer_append(&search->copy, text.start, text.count);
    return search->visitor->take(search->visitor->context, buffer_text(&search->copy));
}

/* Each of the strings that the NULs divide @bytes into. */
static bool offer_pieces(struct text_search *search, struct bytes bytes, size_t shortest)
{
    for (size_t at = 0; search->visitor->take && at < bytes.count; at++) {
        if (!bytes.start[at])
            continue;
        struct bytes piece = values_before_nul((struct bytes){bytes.start + at, bytes.count - at});
        if (piece.count >= shortest && offer(search, piece))
            return true;
        at += piece.count;
    }
    return false;
}

static bool offer_buffer(struct text_search *search, struct bytes bytes, size_t shortest)
{
    struct bytes first = values_before_nul(bytes);
    bool is_one = first.count >= SHORTEST_UNTYPED_TEXT && bytes.count - first.count <= SLACK_BYTES;
    return offer_pieces(search, is_one ? first : bytes, shortest);
}

/* A string in another block belongs to that block. */
static bool visit_string(struct text_search *search, struct string_place place)
{
    const struct text_visitor *visitor = search->visitor;
    if (!place.address || !place.length)
        return false;
    uint32_t home = values_object_at(search->values, place.address);
    if (home == NO_INDEX && visitor->take_outside)
        visitor->take_outside(visitor->context, place);
    return (home == NO_INDEX || home == search->object) && visitor->take &&
           offer_pieces(search, values_read_string(search->values, place), 1);
}

static bool visit_datum(struct text_search *search, struct datum datum, unsigned depth)
{
    struct string_place place;
    if (!search->steps_left || depth == DEEPEST_VALUE)
        return false;
    search->steps_left--;
    const struct data_type *type = datum.type;
    if (!type || !type->has_text)
        return false;
    if (datum_string(datum, &place))
        return visit_string(search, place);
    if (type->form == DATA_BYTES)
        return offer_buffer(search, datum.bytes, SHORTEST_UNTYPED_TEXT);
    if (datum_is_byte_array(search->values, datum)) {
        datum.bytes.count = datum_count(search->values, datum);
        bool is_one =
            type->count &&
            search->values->snapshot->data_types.items[type->target].form == DATA_CHARACTER;
        return offer_buffer(search, is_one ? values_before_nul(datum.bytes) : datum.bytes, 1);
    }
    if (type->form < DATA_ARRAY || type->form > DATA_VARIANTS)
        return false;
    for (uint64_t i = 0, count = datum_count(search->values, datum); i < count; i++)
        if (visit_datum(search, datum_child(search->values, datum, i), depth + 1))
            return true;
    return false;
}

/* `Text` before version 2 is UTF-16. Nothing in the array says so, but its spaces, digits and Latin
 * letters leave many of the odd bytes zero. */
static bool is_utf16(struct bytes data)
{
    size_t narrow = 0, used = 0;
    for (size_t i = 0; i + 1 < data.count; i += 2) {
        used += data.start[i] || data.start[i + 1];
        narrow += data.start[i] && !data.start[i + 1];
    }
    return data.count % 2 == 0 && narrow >= 2 && 2 * narrow >= used;
}

static void append_utf8(struct buffer *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_push(out, (char)(leads[more] | code >> 6 * more));
    while (more--)
        buffer_push(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static void append_utf16(struct buffer *out, struct bytes data)
{
    for (size_t at = 0; at < data.count; at += 2) {
        uint32_t code = bytes_number(data, at, 2), next = bytes_number(data, at + 2, 2);
        if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        append_utf8(out, code);
    }
}

/* An array's length follows the closure's header, which is of three words when profiled. */
bool texts_of_closure(const struct values *values, uint32_t object, struct buffer *out)
{
    const struct object_type *type = snapshot_type(values->snapshot, object);
    if (!type || !type->closure)
        return false;
    if (strcmp(recording_text(values->recording, type->closure), "ARR_WORDS") != 0) {
        uint32_t text = map_find(&values->list_texts, object, 0);
        if (text != NO_INDEX)
            buffer_format(out, "%s", recording_text(values->recording, text));
        return text != NO_INDEX;
    }
    struct bytes all = values_of_object(values, object);
    uint64_t header = align_up(bytes_number(all, 8, 8), 8) + 16 == all.count ? 8 : 24;
    struct bytes data = bytes_slice(all, header + 8, bytes_number(all, header, 8));
    if (is_utf16(data))
        append_utf16(out, data);
    else if (data.count)
        buffer_append(out, data.start, data.count);
    return true;
}

static bool visit_object(struct text_search *search)
{
    const struct values *values = search->values;
    const struct object_type *type = snapshot_type(values->snapshot, search->object);
    if (type && type->closure) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        return search->visitor->take && texts_of_closure(values, search->object, &text) &&
               offer_pieces(search, (struct bytes){(const uint8_t *)text.items, text.count}, 1);
    }
    struct range parts = values_parts(values, search->object);
    if (!range_size(parts))
        return offer_buffer(search, values_of_object(values, search->object),
                            SHORTEST_UNTYPED_TEXT);
    for (size_t i = parts.start; i < parts.end; i++)
        if (visit_datum(search, values_part(values, i), 0))
            return true;
    return false;
}

bool texts_visit(const struct values *values, uint32_t object, const struct text_visitor *visitor)
{
    uint64_t steps = LEAST_STEPS + STEPS_PER_BYTE * values_of_object(values, object).count;
    struct text_search search = {values, visitor, object, steps, {0}};
    bool has_ended = visit_object(&search);
    buffer_deinit(&search.copy);
    return has_ended;
}
