/* An array of records as the payload of a chunk: columns of variable-length numbers.
 *
 * A reader skips columns after those that it knows, and takes those that an older file
 * lacks as zeros, so a layout may grow at its end. */
#pragma once

#include "recording/container.h"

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

/** What any vector looks like, whatever its items. */
struct table_rows {
    void *items;
    size_t count, capacity;
};

struct error *table_write(struct container_writer *writer, struct chunk_name name,
                          const struct table_layout *layout, struct table_rows rows);

/** The items are released with free(), and their members that are no column are zero. There are
 *  fewer rows than bytes in the payload, and few enough for 32-bit indexes. */
struct error *table_read(const struct container *file, struct chunk_name name,
                         const struct table_layout *layout, struct table_rows *rows);
