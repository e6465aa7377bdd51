/* Reads the program's strings and formats, of narrow or wide characters. No address makes these
 * fault: what cannot be read ends a string. */
#pragma once

#include "base/macros.h"

struct text_reader {
    uint64_t address;
    uint32_t element_bytes;
    uint32_t next, count; /* in `ahead` */
    uint8_t ahead[128];
};

static inline void text_reader_begin(struct text_reader *reader, uint64_t address,
                                     uint32_t element_bytes)
{
    reader->address = address;
    reader->element_bytes = element_bytes;
    reader->next = reader->count = 0;
}

/** The next character, or -1. */
int64_t text_reader_next(struct text_reader *reader);

/** How many characters come before the first @a or @b; at most @most. */
uint64_t text_reader_find(struct text_reader *reader, uint32_t a, uint32_t b, uint64_t most);

/** A conversion of a format that takes a string, or gives one. */
struct text_conversion {
    uint32_t argument;      /* of those that are integers or pointers, counted from the format's */
    uint32_t earlier_items; /* that scanf assigns first */
    uint32_t element_bytes;
    int64_t precision;        /* or -1 */
    bool has_given_precision; /* in the argument before */
};

struct format_reader {
    struct text_reader text;
    bool scans; /* and does not print */
    uint32_t argument_count, float_count, item_count;
};

/** False at the end, and at anything that makes the places of the later arguments uncertain. */
bool format_reader_next(struct format_reader *reader, struct text_conversion *out);
