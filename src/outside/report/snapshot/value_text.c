#include "report/snapshot/value_text.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/values/texts.h"

enum {
    SHORT_BYTES = 60,
    LINE_BYTES = 96,
    LONG_BYTES = 400,
    MOST_ELEMENTS = 20,
    MOST_LINES = 200,
    MOST_LINES_OF_ALL = 1000000,
    DEEPEST_VALUE = 32,
    INDENT = 4,
    SHORTEST_TEXT = 3,
    LEAST_CHARACTERS = 8, /* that are shown of a string, however little room is left */
};

/* Writes a value on one line. Every step adds to the text, so the limit bounds the work too. */
struct value_writer {
    const struct values *values;
    struct buffer *out;
    size_t limit; /* the length of `out` at which it starts to leave things out */
    bool is_short, is_cut;
};

static void put(struct value_writer *writer, const char *text)
{
    text_append_safe(writer->out, text);
}

static bool is_full(const struct value_writer *writer)
{
    return writer->out->count >= writer->limit;
}

/* The length of the character at the start of @text if it may be shown as it is, or 0. */
static size_t plain_length(struct bytes text)
{
    char copy[5] = {0};
    uint32_t code;
    memcpy(copy, text.start, min_u64(text.count, 4));
    size_t length = text_decode(copy, &code);
    return text_is_control(code) ? 0 : length;
}

/* Returns how many bytes of @text it has written. */
static size_t append_character(struct buffer *out, struct bytes text, uint8_t quote)
{
    static const char controls[] = "\n\r\t", letters[] = "nrt";
    uint8_t first = text.start[0];
    const char *control = first ? strchr(controls, first) : NULL;
    size_t length = plain_length(text);
    if (control)
        buffer_format(out, "\\%c", letters[control - controls]);
    else if (first == '\\' || first == quote)
        buffer_format(out, "\\%c", first);
    else if (length)
        buffer_append(out, text.start, length);
    else
        buffer_format(out, "\\x%02x", first);
    return length ?: 1;
}

/* The string has @length bytes, of which the snapshot may have only the first. */
static void write_string(struct value_writer *writer, struct bytes text, uint64_t length)
{
    size_t at = 0;
    buffer_push(writer->out, '"');
    while (at < text.count && (at < LEAST_CHARACTERS || !is_full(writer)))
        at += append_character(writer->out, (struct bytes){text.start + at, text.count - at}, '"');
    buffer_push(writer->out, '"');
    writer->is_cut |= at < text.count;
    if (at < length)
        buffer_format(writer->out, "... (%s)", text_counted(length, "byte").text);
}

/* Whether the bytes begin with a string that ends with a NUL or with them. */
static bool starts_with_text(struct bytes bytes)
{
    struct bytes text = values_before_nul(bytes);
    for (size_t at = 0, length; at < min_u64(text.count, LONG_BYTES); at += length) {
        length = strchr("\n\r\t\033", text.start[at])
                     ? 1
                     : plain_length((struct bytes){text.start + at, text.count - at});
        if (!length)
            return false;
    }
    return text.count && text.count >= min_u64(bytes.count, SHORTEST_TEXT);
}

static void write_c_string(struct value_writer *writer, struct bytes bytes)
{
    struct bytes text = values_before_nul(bytes);
    write_string(writer, text, text.count);
}

static void write_address(struct value_writer *writer, uint64_t address)
{
    if (address)
        buffer_format(writer->out, "%#" PRIx64, address);
    else
        put(writer, "null");
}

static void write_float(struct value_writer *writer, struct datum datum)
{
    union {
        float single;
        double twice;
        long double extended;
    } number = {0};
    memcpy(&number, datum.bytes.start, min_u64(datum.type->bytes, sizeof number));
    if (datum.type->bytes == sizeof(float))
        buffer_format(writer->out, "%.7g", number.single);
    else if (datum.type->bytes == sizeof(double))
        buffer_format(writer->out, "%.15g", number.twice);
    else if (datum.type->bytes == sizeof(long double))
        buffer_format(writer->out, "%.15Lg", number.extended);
    else
        put(writer, "?");
}

static void write_integer(struct value_writer *writer, struct datum datum)
{
    uint64_t low = datum_number(datum);
    bool is_signed = datum.type->form == DATA_SIGNED, is_negative = is_signed && (int64_t)low < 0;
    uint64_t high = bytes_number(datum.bytes, 8, 8);
    if (datum.type->bytes == 16 && !datum.bit_count && high != (is_negative ? UINT64_MAX : 0))
        buffer_format(writer->out, "0x%" PRIx64 "%016" PRIx64, high, low);
    else
        buffer_format(writer->out, is_signed ? "%" PRId64 : "%" PRIu64, low);
}

static void write_enum(struct value_writer *writer, struct datum datum)
{
    const struct data_type *type = datum.type;
    uint64_t number = datum_number(datum), bits = datum.bit_count ?: 8 * type->bytes;
    uint64_t mask = bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
    for (uint32_t i = 0; i < type->field_count; i++) {
        const struct data_field *field =
            &writer->values->snapshot->data_fields.items[type->first_field + i];
        bool fits = !datum.bit_count || field->value <= mask;
        if (field->name && fits && (field->value & mask) == number)
            return put(writer, recording_text(writer->values->recording, field->name));
    }
    write_integer(writer, datum);
}

static void write_character(struct value_writer *writer, struct datum datum)
{
    uint64_t code = datum_number(datum);
    if (code >= 0x80 && datum.type->bytes > 1) {
        buffer_format(writer->out, "'\\u{%" PRIx64 "}'", code);
        return;
    }
    uint8_t byte = code;
    buffer_push(writer->out, '\'');
    append_character(writer->out, (struct bytes){&byte, 1}, '\'');
    buffer_push(writer->out, '\'');
}

static void write_bytes(struct value_writer *writer, struct bytes bytes)
{
    if (starts_with_text(bytes))
        write_c_string(writer, bytes);
    else
        buffer_format(writer->out, "(%s)", text_counted(bytes.count, "byte").text);
}

/* Characters are a string. So are bytes that read as one, if nothing follows it in a fixed array.
 */
static bool is_written_as_text(const struct values *values, struct datum datum)
{
    if (!datum_is_byte_array(values, datum))
        return false;
    struct bytes bytes = {datum.bytes.start, datum_count(values, datum)};
    if (values->snapshot->data_types.items[datum.type->target].form == DATA_CHARACTER)
        return true;
    for (size_t at = values_before_nul(bytes).count; datum.type->count && at < bytes.count; at++)
        if (bytes.start[at])
            return false;
    return starts_with_text(bytes);
}

/* Looks through wrappers, and through variants that have no name. The name stays. */
static struct datum unwrap(const struct values *values, struct datum datum)
{
    const char *name = datum.name;
    for (unsigned depth = 0; depth < DEEPEST_VALUE && datum.type; depth++) {
        if ((datum.type->form != DATA_STRUCT && datum.type->form != DATA_VARIANTS) ||
            datum_count(values, datum) != 1 || datum_child(values, datum, 0).name)
            break;
        datum = datum_child(values, datum, 0);
    }
    datum.name = name;
    return datum;
}

static bool is_pointer(const struct values *values, struct datum datum)
{
    datum = unwrap(values, datum);
    return datum.type && datum.type->form == DATA_POINTER;
}

static void write_datum(struct value_writer *writer, struct datum datum, unsigned depth);

/* A tuple's fields have no names. */
static const char *brackets_of(const struct values *values, struct datum datum)
{
    if (datum.type->form == DATA_ARRAY)
        return "[]";
    uint64_t count = datum_count(values, datum);
    for (uint64_t i = 0; i < count; i++)
        if (datum_child(values, datum, i).name)
            return "{}";
    return count && datum.type->form == DATA_STRUCT ? "()" : "{}";
}

static bool is_string(const struct values *values, struct datum datum)
{
    struct string_place place;
    datum = unwrap(values, datum);
    return datum.type && (datum_string(datum, &place)
                              ? place.address != 0
                              : is_written_as_text(values, datum) && starts_with_text(datum.bytes));
}

/* A short value has a struct's strings first, since they say most, and leaves out its pointers. */
static void write_children(struct value_writer *writer, struct datum datum, unsigned depth)
{
    const struct values *values = writer->values;
    const char *brackets = brackets_of(values, datum);
    uint64_t count = datum_count(values, datum), written = 0;
    bool chooses = writer->is_short && *brackets == '{';
    buffer_push(writer->out, brackets[0]);
    for (uint64_t step = chooses ? 0 : count; step < 2 * count && written < count; step++) {
        struct datum child = datum_child(values, datum, step % count);
        if (is_full(writer)) {
            writer->is_cut = true;
            break;
        }
        if (chooses && (is_pointer(values, child) || is_string(values, child) != (step < count)))
            continue;
        if (written++)
            put(writer, datum.type->form == DATA_UNION ? " or " : ", ");
        if (child.name)
            text_format_safe(writer->out, "%s = ", child.name);
        write_datum(writer, child, depth + 1);
    }
    if (written < count)
        buffer_format(writer->out, "%s...", written ? ", " : "");
    buffer_push(writer->out, brackets[1]);
}

static void write_variant(struct value_writer *writer, struct datum datum, unsigned depth)
{
    if (!datum_count(writer->values, datum))
        return put(writer, "(no variant)");
    struct datum variant = datum_child(writer->values, datum, 0);
    put(writer, variant.name ?: "");
    if (!variant.type || (variant.type->form == DATA_STRUCT && !variant.type->field_count))
        return;
    bool is_wrapper = unwrap(writer->values, variant).type != variant.type;
    bool is_tuple =
        variant.type->form == DATA_STRUCT && *brackets_of(writer->values, variant) == '(';
    put(writer, is_wrapper ? "(" : is_tuple ? "" : " ");
    write_datum(writer, variant, depth + 1);
    put(writer, is_wrapper ? ")" : "");
}

static void write_container(struct value_writer *writer, struct datum datum, unsigned depth)
{
    struct data_type array;
    struct datum items;
    put(writer, text_counted(datum_count(writer->values, datum), "item").text);
    if (writer->is_short || !datum_items(writer->values, datum, &array, &items))
        return;
    /* They are another object's, so it is no loss to leave some out. */
    bool was_cut = writer->is_cut;
    put(writer, " ");
    write_datum(writer, items, depth + 1);
    writer->is_cut = was_cut;
}

static void write_pointed_string(struct value_writer *writer, struct string_place place)
{
    struct bytes text = values_read_string(writer->values, place);
    if (text.start)
        write_string(writer, text, place.length == LENGTH_UNKNOWN ? text.count : place.length);
    else
        write_address(writer, place.address);
}

static void write_datum(struct value_writer *writer, struct datum datum, unsigned depth)
{
    struct string_place place;
    datum = unwrap(writer->values, datum);
    const struct data_type *type = datum.type;
    bool has_parts = type && type->form >= DATA_ARRAY && type->form <= DATA_UNION;
    if (!type || depth >= DEEPEST_VALUE ||
        (!has_parts && !datum.bit_count && datum.bytes.count < type->bytes))
        return put(writer, "?");
    if (datum_string(datum, &place))
        return write_pointed_string(writer, place);
    if (is_written_as_text(writer->values, datum))
        return write_c_string(
            writer, (struct bytes){datum.bytes.start, datum_count(writer->values, datum)});
    if (has_parts)
        return write_children(writer, datum, depth);
    switch (type->form) {
    case DATA_SIGNED:
    case DATA_UNSIGNED:
        return write_integer(writer, datum);
    case DATA_FLOAT:
        return datum.bytes.count < type->bytes ? put(writer, "?") : write_float(writer, datum);
    case DATA_BOOL:
        if (datum_number(datum) > 1)
            return write_integer(writer, datum);
        return put(writer, datum_number(datum) ? "true" : "false");
    case DATA_CHARACTER:
        return write_character(writer, datum);
    case DATA_ENUM:
        return write_enum(writer, datum);
    case DATA_POINTER:
        return write_address(writer, datum_address(datum));
    case DATA_VARIANTS:
        return write_variant(writer, datum, depth);
    case DATA_COUNTED:
    case DATA_SPAN:
    case DATA_DEQUE:
        return write_container(writer, datum, depth);
    default:
        return write_bytes(writer, datum.bytes);
    }
}

/* For an object with no parts. A pointer's bytes may happen to read as text. */
static bool write_untyped(struct value_writer *writer, uint32_t object)
{
    const struct values *values = writer->values;
    const struct object_type *type = snapshot_type(values->snapshot, object);
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (texts_of_closure(values, object, &text)) {
        write_string(writer, (struct bytes){(const uint8_t *)text.items, text.count}, text.count);
        return true;
    }
    struct bytes bytes = values_of_object(values, object);
    if ((type && type->closure) || !starts_with_text(bytes) ||
        values_object_at(values, bytes_number(bytes, 0, 8)) != NO_INDEX)
        return false;
    write_c_string(writer, bytes);
    return true;
}

static void write_short_part(struct value_writer *writer, struct datum part)
{
    const struct values *values = writer->values;
    if (part.name)
        text_format_safe(writer->out, "%s = ", part.name);
    if (part.type->form != DATA_ARRAY || is_written_as_text(values, part))
        return write_datum(writer, part, 0);
    uint64_t count = datum_count(values, part);
    put(writer, text_counted(count, "item").text);
    if (count && !is_pointer(values, datum_child(values, part, 0))) {
        put(writer, " ");
        write_datum(writer, part, 0);
    }
}

bool value_text_append_short(struct buffer *out, const struct values *values, uint32_t object)
{
    if (!values->starts)
        return false;
    size_t start = out->count;
    struct value_writer writer = {values, out, start + SHORT_BYTES, .is_short = true};
    struct range parts = values_parts(values, object);
    if (!range_size(parts))
        return write_untyped(&writer, object);
    /* What follows a struct is its text, as in a Python string, or of no interest. */
    struct datum last = values_part(values, parts.end - 1);
    if (range_size(parts) > 1 && last.type->form == DATA_BYTES) {
        parts.end--;
        if (starts_with_text(last.bytes)) {
            write_c_string(&writer, last.bytes);
            put(&writer, " after ");
        }
    }
    for (size_t i = parts.start; i < parts.end; i++) {
        put(&writer, i > parts.start ? ", " : "");
        if (i > parts.start && is_full(&writer)) {
            put(&writer, "...");
            break;
        }
        write_short_part(&writer, values_part(values, i));
    }
    if (strcmp(buffer_text(out) + start, "{...}") == 0)
        out->count = start;
    return out->count > start;
}

void value_text_print_short(struct page *page, const struct values *values, uint32_t object)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (value_text_append_short(&text, values, object))
        page_plain(page, " = %s", buffer_text(&text));
}

struct value_printer {
    struct page *page;
    const struct values *values;
    size_t lines_left;
};

static struct value_writer line_writer(struct value_printer *printer, size_t bytes)
{
    struct buffer *out = &printer->page->text;
    return (struct value_writer){
        .values = printer->values, .out = out, .limit = out->count + bytes};
}

static size_t longest_line(const struct value_printer *printer)
{
    return printer->page->style->all_frames ? INT32_MAX : LONG_BYTES;
}

static bool has_lines(const struct values *values, struct datum datum)
{
    if (!datum.type || datum.type->form < DATA_ARRAY || datum.type->form > DATA_VARIANTS)
        return false;
    if (datum.type->form == DATA_ARRAY && datum.type->target != NO_INDEX &&
        values->snapshot->data_types.items[datum.type->target].form < DATA_C_STRING)
        return false;
    return datum_count(values, datum) > 0;
}

static void print_datum(struct value_printer *printer, struct datum datum, const char *label,
                        unsigned depth);

static void print_children(struct value_printer *printer, struct datum datum, unsigned depth)
{
    bool is_array = datum.type->form == DATA_ARRAY;
    uint64_t count = datum_count(printer->values, datum), i = 0;
    uint64_t most = is_array && !printer->page->style->all_frames ? MOST_ELEMENTS : count;
    for (; i < min_u64(count, most) && printer->lines_left; i++) {
        struct datum child = datum_child(printer->values, datum, i);
        struct phrase index = text_phrase(is_array ? "[%" PRIu64 "]" : "%" PRIu64, i);
        bool is_variant = datum.type->form == DATA_VARIANTS;
        print_datum(printer, child,
                    child.name
                        ?: is_array || is_variant ? index.text
                                                  : NULL,
                    depth);
    }
    if (i < count)
        page_format(printer->page, INK_FAINT, "%*s... and %s\n", (int)depth * INDENT, "",
                    text_counted(count - i, is_array ? "more item" : "more field").text);
}

/* A value that does not fit on its line has a line for each of its fields or elements. */
static void print_datum(struct value_printer *printer, struct datum datum, const char *label,
                        unsigned depth)
{
    struct buffer *out = &printer->page->text;
    size_t line_start = out->count;
    datum = unwrap(printer->values, datum);
    printer->lines_left -= printer->lines_left > 0;
    buffer_format(out, "%*s", (int)depth * INDENT, "");
    if (label)
        text_format_safe(out, "%s = ", label);
    size_t value_start = out->count;
    bool may_break = has_lines(printer->values, datum) && depth < DEEPEST_VALUE;
    bool is_container = datum.type && datum.type->form >= DATA_COUNTED;
    struct value_writer writer =
        line_writer(printer, may_break || is_container
                                 ? LINE_BYTES - min_u64(value_start - line_start, LINE_BYTES / 2)
                                 : longest_line(printer));
    write_datum(&writer, datum, 0);
    if (!may_break || !writer.is_cut) {
        buffer_push(out, '\n');
        return;
    }
    out->count = value_start;
    if (datum.type->form == DATA_VARIANTS) {
        struct datum variant = datum_child(printer->values, datum, 0);
        text_format_safe(out, "%s ", variant.name ?: "");
        datum = variant.type && variant.type->form == DATA_STRUCT ? variant : datum;
    }
    const char *brackets = brackets_of(printer->values, datum);
    buffer_format(out, "%s%c\n", datum.type->form == DATA_UNION ? "one of " : "", brackets[0]);
    print_children(printer, datum, depth + 1);
    buffer_format(out, "%*s%c\n", (int)depth * INDENT, "", brackets[1]);
}

bool value_text_print(struct page *page, const struct values *values, uint32_t object)
{
    struct value_printer printer = {page, values,
                                    page->style->all_frames ? MOST_LINES_OF_ALL : MOST_LINES};
    struct range parts = values_parts(values, object);
    if (!range_size(parts)) {
        size_t start = page->text.count;
        page_plain(page, "%*s", INDENT, "");
        struct value_writer writer = line_writer(&printer, longest_line(&printer));
        bool is_text = write_untyped(&writer, object);
        buffer_push(&page->text, '\n');
        page->text.count = is_text ? page->text.count : start;
        return is_text;
    }
    size_t i = parts.start;
    for (; i < parts.end && printer.lines_left; i++) {
        struct datum part = unwrap(values, values_part(values, i));
        if (!part.name && has_lines(values, part) && part.type->form == DATA_STRUCT)
            print_children(&printer, part, 1);
        else
            print_datum(&printer, part, part.name, 1);
    }
    if (i < parts.end)
        page_format(page, INK_FAINT, "%*s... and %s\n", INDENT, "",
                    text_counted(parts.end - i, "more value").text);
    return true;
}
