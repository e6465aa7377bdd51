#include "recording/table.h"

#include "base/cursor.h"

enum {
    MOST_GROWTH = 32, /* from a payload to its rows, which may have columns that it lacks */
    /* Columns are cut into groups of rows that stay in the cache from one column to the next. */
    GROUP_ROWS = 4096,
    /* So much is compressed at a time. Fresh pages for a whole payload cost more than coding it. */
    PART_BYTES = 256 << 10,
    BACK_MARKS = 3,
    MOST_VARINT_BYTES = 10
};

static inline uint64_t load_cell(const char *cell, size_t width_bytes)
{
    if (width_bytes == 4)
        return *(const uint32_t *)cell;
    return width_bytes == 8 ? *(const uint64_t *)cell : *(const bool *)cell;
}

static inline bool store_cell(char *cell, size_t width_bytes, uint64_t value)
{
    if (width_bytes == 8) {
        *(uint64_t *)cell = value;
        return true;
    }
    if (width_bytes == 4) {
        *(uint32_t *)cell = value;
        return value <= UINT32_MAX;
    }
    *(bool *)cell = value;
    return value <= 1;
}

static inline uint64_t encode_value(unsigned coding, uint64_t value, uint64_t previous, size_t row)
{
    switch (coding) {
    case CODING_DELTA:
        return (value - previous) << 1 ^ -((value - previous) >> 63);
    case CODING_INDEX:
        return (uint32_t)(value + 1);
    case CODING_BACK:
        return value > NO_INDEX - BACK_MARKS ? NO_INDEX - value : row - value + BACK_MARKS - 1;
    default:
        return value;
    }
}

/* A code that stands for no value gives one that is too wide for its cell. */
static inline uint64_t decode_value(unsigned coding, uint64_t code, uint64_t previous, size_t row)
{
    switch (coding) {
    case CODING_DELTA:
        return previous + (code >> 1 ^ -(code & 1));
    case CODING_INDEX:
        return code ? code - 1 : NO_INDEX;
    case CODING_BACK:
        if (code < BACK_MARKS)
            return NO_INDEX - code;
        return code - BACK_MARKS < row ? row - 1 - (code - BACK_MARKS) : UINT64_MAX;
    default:
        return code;
    }
}

/* Codes of one and two bytes alternate at random, so a branch between them predicts badly. */
static inline char *put_varint(char *next, uint64_t code)
{
    for (; unlikely(code >= 1 << 14); code >>= 7)
        *next++ = (char)(code | 0x80);
    unsigned more = code >= 0x80;
    next[0] = (char)((code & 0x7f) | more << 7);
    next[1] = (char)(code >> 7);
    return next + 1 + more;
}

/* Inlined with a constant @coding, which keeps that choice out of the loop. */
__attribute__((always_inline)) static inline char *encode_cells(char *next, const char *cell,
                                                                size_t row_bytes, struct range rows,
                                                                size_t width_bytes, unsigned coding)
{
    uint64_t previous = 0;
    for (size_t row = rows.start; row < rows.end; row++, cell += row_bytes) {
        uint64_t value = load_cell(cell, width_bytes);
        next = put_varint(next, encode_value(coding, value, previous, row));
        previous = value;
    }
    return next;
}

static void encode_group(struct buffer *out, const struct table_layout *layout, const char *items,
                         struct range rows)
{
    size_t row_bytes = layout->row_bytes;
    buffer_reserve(out, layout->column_count * range_size(rows) * MOST_VARINT_BYTES + 1);
    char *next = out->items + out->count;
    for (size_t i = 0; i < layout->column_count; i++) {
        struct column column = layout->columns[i];
        const char *cell = items + rows.start * row_bytes + column.offset;
        if (column.coding == CODING_PLAIN && column.width_bytes == 8)
            next = encode_cells(next, cell, row_bytes, rows, 8, CODING_PLAIN);
        else if (column.coding == CODING_PLAIN && column.width_bytes == 4)
            next = encode_cells(next, cell, row_bytes, rows, 4, CODING_PLAIN);
        else if (column.coding == CODING_BACK)
            next = encode_cells(next, cell, row_bytes, rows, 4, CODING_BACK);
        else
            next = encode_cells(next, cell, row_bytes, rows, column.width_bytes, column.coding);
    }
    out->count = next - out->items;
}

struct error *table_write(struct container_writer *writer, struct chunk_name name,
                          const struct table_layout *layout, struct table_rows rows)
{
    SCOPED(buffer_deinit) struct buffer part = {0};
    buffer_varint(&part, rows.count);
    buffer_varint(&part, layout->column_count);
    for (size_t first = 0; first < rows.count; first += GROUP_ROWS) {
        if (part.count >= PART_BYTES) {
            struct error *error = container_append(writer, part.items, part.count);
            if (error)
                return error;
            part.count = 0;
        }
        encode_group(&part, layout, rows.items,
                     (struct range){first, min_u64(first + GROUP_ROWS, rows.count)});
    }
    return container_write(writer, name, part.items, part.count);
}

/* NULL if the bytes are no table of this layout. */
static void *decode_rows(struct cursor *in, const struct table_layout *layout, size_t *row_count)
{
    uint64_t count = cursor_varint(in);
    uint64_t column_count = cursor_varint(in);
    if (in->failed || !column_count || count > NO_INDEX - BACK_MARKS ||
        count > cursor_remaining(in) / column_count ||
        count > GROUP_ROWS + cursor_remaining(in) * MOST_GROWTH / layout->row_bytes)
        return NULL;
    size_t known_count = min_u64(column_count, layout->column_count);
    AUTO(free) char *rows = memory_array(count, layout->row_bytes);
    for (size_t first = 0; first < count; first += GROUP_ROWS) {
        size_t end = min_u64(first + GROUP_ROWS, count);
        for (size_t i = 0; i < known_count; i++) {
            struct column column = layout->columns[i];
            uint64_t value = 0;
            for (size_t row = first; row < end; row++) {
                value = decode_value(column.coding, cursor_varint(in), value, row);
                char *cell = rows + row * layout->row_bytes + column.offset;
                if (!store_cell(cell, column.width_bytes, value))
                    return NULL;
            }
        }
        for (size_t unknown = (column_count - known_count) * (end - first); unknown--;)
            cursor_varint(in);
        if (in->failed)
            return NULL;
    }
    *row_count = count;
    return TAKE(rows);
}

struct error *table_read(const struct container *file, struct chunk_name name,
                         const struct table_layout *layout, struct table_rows *rows)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    struct error *error = container_read(file, name, &payload);
    if (error)
        return error;
    struct cursor in = cursor_over(payload.items, payload.count);
    size_t count;
    AUTO(free) char *items = decode_rows(&in, layout, &count);
    if (!items || cursor_remaining(&in))
        return container_damaged(file, "its %.4s chunk is malformed at offset %zu", name.tag,
                                 cursor_offset(&in));
    *rows = (struct table_rows){TAKE(items), count, count};
    return NULL;
}
