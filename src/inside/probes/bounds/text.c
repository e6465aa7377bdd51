#include "probes/bounds/text.h"

#include "engine/thread.h"

enum {
    FLOAT_REGISTERS = 8
};

int64_t text_reader_next(struct text_reader *reader)
{
    uint32_t unit = reader->element_bytes;
    if (reader->next == reader->count) {
        uint32_t bytes = min_u64(sizeof reader->ahead, PAGE_BYTES - reader->address % PAGE_BYTES);
        bytes = max_u64(align_down(bytes, unit), unit);
        if (!program_read(reader->ahead, reader->address, bytes))
            return -1;
        reader->address += bytes;
        reader->next = 0;
        reader->count = bytes;
    }
    uint32_t character = reader->ahead[reader->next];
    if (unit > 1)
        __builtin_memcpy(&character, reader->ahead + reader->next, sizeof character);
    reader->next += unit;
    return character;
}

uint64_t text_reader_find(struct text_reader *reader, uint32_t a, uint32_t b, uint64_t most)
{
    uint64_t count = 0;
    for (int64_t next;
         count < most && (next = text_reader_next(reader)) >= 0 && next != a && next != b;)
        count++;
    return count;
}

static bool is_one_of(int64_t character, const char *set)
{
    while (*set && *set != character)
        set++;
    return *set;
}

/* Reads from after a % on, and returns the letter of the conversion. */
static int64_t read_conversion(struct format_reader *reader, struct text_conversion *out,
                               bool *is_skipped)
{
    *out = (struct text_conversion){.element_bytes = 1, .precision = -1};
    int64_t next;
    while (is_one_of(next = text_reader_next(&reader->text), "0123456789-+ #'.*hljztq")) {
        if (next == '.')
            out->precision = 0;
        else if (next == 'l')
            out->element_bytes = 4;
        else if (next == '*' && reader->scans)
            *is_skipped = true;
        else if (next == '*')
            reader->argument_count++;
        else if (next >= '0' && next <= '9' && out->precision >= 0 && out->precision < INT32_MAX)
            out->precision = 10 * out->precision + (next - '0');
        out->has_given_precision |= next == '*' && out->precision >= 0;
    }
    return next;
}

/* A ] that comes first belongs to the set. */
static void skip_set(struct text_reader *text)
{
    if (text_reader_next(text) == '^')
        text_reader_next(text);
    text_reader_find(text, ']', 0, UINT64_MAX);
}

bool format_reader_next(struct format_reader *reader, struct text_conversion *out)
{
    for (int64_t next; (next = text_reader_next(&reader->text)) > 0;) {
        bool is_skipped = false;
        if (next != '%' || (next = read_conversion(reader, out, &is_skipped)) == '%')
            continue;
        bool is_float = is_one_of(next, "aAeEfFgG");
        if (!is_float && !is_one_of(next, reader->scans ? "diouxXpncs[" : "diouxXpncs"))
            return false;
        if (next == '[')
            skip_set(&reader->text);
        if (is_skipped || (is_float && !reader->scans && reader->float_count++ < FLOAT_REGISTERS))
            continue;
        if (is_float && !reader->scans)
            return false;
        out->argument = ++reader->argument_count;
        out->earlier_items = reader->item_count;
        reader->item_count += next != 'n';
        if (next == 's' || next == '[')
            return true;
    }
    return false;
}
