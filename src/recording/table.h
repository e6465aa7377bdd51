/* An array of records as the payload of a chunk: columns of variable-length numbers.
 *
 * A reader skips columns after those that it knows, so a layout may grow at its end. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum column_coding {
    CODING_PLAIN,
    CODING_FLAG,  /* a bool */
    CODING_DELTA, /* the difference from the row before */
    CODING_INDEX, /* 32 bits, and often NO_INDEX */
    CODING_BACK   /* 32 bits: an earlier row, or one of the three highest values */
};

struct column {
    uint32_t offset;
    uint8_t width_bytes; /* 4 or 8; 1 for a flag */
    uint8_t coding;
};

#define COLUMN(type, member, coding)                                \
    {                                                               \
        offsetof(type, member), sizeof(((type *)0)->member), coding \
    }

struct table_layout {
    size_t row_bytes;
    const struct column *columns;
    size_t column_count; /* at least one */
};

#define TABLE_LAYOUT(type, columns)                 \
    {                                               \
        sizeof(type), columns, ARRAY_COUNT(columns) \
    }

/** Appends the table to @out. */
void table_encode(struct buffer *out, const struct table_layout *layout, const void *rows,
                  size_t row_count);

/** Reads one table. Returns its rows, to be released with free(), with members that are no column
 *  zeroed; or NULL if the bytes are not such a table. There are fewer rows than bytes in @in, and
 *  few enough for 32-bit indexes. */
void *table_decode(struct cursor *in, const struct table_layout *layout, size_t *row_count);
