/* An array of records as the payload of a chunk: columns of variable-length numbers.
 *
 * A reader skips columns after those that it knows, and takes those that an older file
 * lacks as zeros, so a layout may grow at its end. */
#pragma once

#include "recording/container.h"

enum column_coding {
    CODING_PLAIN,
    CODING_DELTA, /* the difference from the row before */
    CODING_INDEX, /* 32 bits, and often NO_INDEX */
    CODING_BACK   /* 32 bits: an earlier row, or one of the three highest values */
};

/** What the 32-bit numbers of a column stand for. With CODING_INDEX they may also be NO_INDEX. */
enum reference {
    TO_NOTHING,
    TO_STRING, /* or NO_STRING */
    TO_TEXT,   /* a string that must be there */
    TO_MODULE,
    TO_STACK,
    TO_STACK_PLUS_ONE,
    TO_THREAD,
    TO_SITE
};

struct column {
    uint32_t offset;
    uint8_t width_bytes; /* 4 or 8; 1 for a bool */
    uint8_t reference, coding;
    uint8_t value_count; /* of a 32-bit column that holds an enumeration; else 0 */
};

/** The column's other fields may follow the @member, from `reference` on. */
#define COLUMN(type, member, ...)                                                       \
    {                                                                                   \
        offsetof(type, member), .width_bytes = sizeof(((type *)0)->member), __VA_ARGS__ \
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

static inline struct table_rows table_rows_at(const void *owner, size_t offset)
{
    struct table_rows rows;
    __builtin_memcpy(&rows, (const char *)owner + offset, sizeof rows);
    return rows;
}

/** A vector in a struct, and the chunk that holds it. A list of them ends with a null tag. */
struct table {
    const char *tag;
    size_t offset;
    struct table_layout layout;
    unsigned flags;
    const char *noun; /* of a row, for a complaint; NULL only if its columns allow anything */
};

#define TABLE(owner, tag, member, columns, flags, noun)                                          \
    {                                                                                            \
        tag, offsetof(owner, member), TABLE_LAYOUT(*((owner *)0)->member.items, columns), flags, \
            noun                                                                                 \
    }

static inline uint32_t *table_cell(const struct table *table, struct table_rows rows, size_t row,
                                   const struct column *column)
{
    return (uint32_t *)((char *)rows.items + row * table->layout.row_bytes + column->offset);
}

struct error *table_write(struct container_writer *writer, struct chunk_name name,
                          const struct table_layout *layout, struct table_rows rows);

/** The items are released with free(), and their members that are no column are zero. There are
 *  fewer rows than bytes in the payload, and few enough for 32-bit indexes. */
struct error *table_read(const struct container *file, struct chunk_name name,
                         const struct table_layout *layout, struct table_rows *rows);
