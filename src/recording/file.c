/* Which chunk holds which part of the model. Layouts are frozen: add columns only at the end. */
#include "recording/file.h"

#include <string.h>

#include "base/cursor.h"
#include "recording/snapshot_file.h"
#include "recording/table.h"
#include "recording/validate.h"

static const struct column process_columns[] = {
    COLUMN(struct recording, process.pid, CODING_PLAIN),
    COLUMN(struct recording, process.parent_pid, CODING_PLAIN),
    COLUMN(struct recording, process.executable, CODING_PLAIN),
    COLUMN(struct recording, process.start_unix_us, CODING_PLAIN),
    COLUMN(struct recording, process.duration_us, CODING_PLAIN),
    COLUMN(struct recording, process.ending, CODING_PLAIN),
    COLUMN(struct recording, process.ending_code, CODING_PLAIN),
    COLUMN(struct recording, process.depth_limit, CODING_PLAIN),
    COLUMN(struct recording, inherited.bytes, CODING_PLAIN),
    COLUMN(struct recording, inherited.blocks, CODING_PLAIN),
    COLUMN(struct recording, peak.bytes, CODING_PLAIN),
    COLUMN(struct recording, peak.blocks, CODING_PLAIN),
    COLUMN(struct recording, peak_time_us, CODING_PLAIN),
    COLUMN(struct recording, peak_shares_approximate, CODING_FLAG),
    COLUMN(struct recording, leaks_checked, CODING_FLAG),
    COLUMN(struct recording, why_unchecked, CODING_PLAIN),
};

static const struct column text_columns[] = {{0, sizeof(uint32_t), CODING_PLAIN}};

static const struct column module_columns[] = {
    COLUMN(struct module, path, CODING_PLAIN),
    COLUMN(struct module, build_id, CODING_PLAIN),
    COLUMN(struct module, advice, CODING_PLAIN),
};

static const struct column function_columns[] = {
    COLUMN(struct function, name, CODING_DELTA),   COLUMN(struct function, symbol, CODING_DELTA),
    COLUMN(struct function, module, CODING_INDEX), COLUMN(struct function, start, CODING_PLAIN),
    COLUMN(struct function, file, CODING_PLAIN),   COLUMN(struct function, line, CODING_PLAIN),
};

static const struct column frame_columns[] = {
    COLUMN(struct frame, function, CODING_DELTA),
    COLUMN(struct frame, file, CODING_PLAIN),
    COLUMN(struct frame, line, CODING_PLAIN),
};

static const struct column location_columns[] = {
    COLUMN(struct location, module, CODING_INDEX),
    COLUMN(struct location, offset, CODING_PLAIN),
    COLUMN(struct location, first_frame, CODING_DELTA),
    COLUMN(struct location, frame_count, CODING_PLAIN),
};

static const struct column stack_columns[] = {
    COLUMN(struct stack_node, location, CODING_PLAIN),
    COLUMN(struct stack_node, caller, CODING_BACK),
};

static const struct column thread_columns[] = {
    COLUMN(struct thread, number, CODING_PLAIN),
    COLUMN(struct thread, tid, CODING_PLAIN),
    COLUMN(struct thread, name, CODING_PLAIN),
};

static const struct column site_columns[] = {
    COLUMN(struct site, stack, CODING_DELTA),
    COLUMN(struct site, thread, CODING_PLAIN),
    COLUMN(struct site, allocator, CODING_PLAIN),
    COLUMN(struct site, total.bytes, CODING_PLAIN),
    COLUMN(struct site, total.blocks, CODING_PLAIN),
    COLUMN(struct site, peak.bytes, CODING_PLAIN),
    COLUMN(struct site, peak.blocks, CODING_PLAIN),
    COLUMN(struct site, end.bytes, CODING_PLAIN),
    COLUMN(struct site, end.blocks, CODING_PLAIN),
    COLUMN(struct site, maximum.bytes, CODING_PLAIN),
    COLUMN(struct site, maximum.blocks, CODING_PLAIN),
    COLUMN(struct site, lifetime_us, CODING_PLAIN),
    COLUMN(struct site, short_lived, CODING_PLAIN),
};

static const struct column sample_columns[] = {
    COLUMN(struct sample, time_us, CODING_DELTA),
    COLUMN(struct sample, heap_bytes, CODING_DELTA),
    COLUMN(struct sample, resident_bytes, CODING_DELTA),
};

static const struct column leak_columns[] = {
    COLUMN(struct leak, site, CODING_DELTA),
    COLUMN(struct leak, kind, CODING_PLAIN),
    COLUMN(struct leak, amount.bytes, CODING_PLAIN),
    COLUMN(struct leak, amount.blocks, CODING_PLAIN),
};

#define BAND_COLUMN(key) COLUMN(struct band, keys[key], CODING_PLAIN)

static const struct column band_columns[BAND_KEY_COUNT] = {
    BAND_COLUMN(BAND_TYPE),   BAND_COLUMN(BAND_CLOSURE),  BAND_COLUMN(BAND_CONSTRUCTOR),
    BAND_COLUMN(BAND_INFO),   BAND_COLUMN(BAND_SRC),      BAND_COLUMN(BAND_CC),
    BAND_COLUMN(BAND_MODULE), BAND_COLUMN(BAND_ERA),      BAND_COLUMN(BAND_BIOGRAPHY),
    BAND_COLUMN(BAND_IDLE),   BAND_COLUMN(BAND_RETAINER), BAND_COLUMN(BAND_SITE),
    BAND_COLUMN(BAND_SIZE),
};

static const struct column census_columns[] = {
    COLUMN(struct series_census, time_us, CODING_DELTA),
    COLUMN(struct series_census, first_row, CODING_DELTA),
};

static const struct column census_row_columns[] = {
    COLUMN(struct series_row, band, CODING_DELTA),
    COLUMN(struct series_row, bytes, CODING_PLAIN),
    COLUMN(struct series_row, objects, CODING_PLAIN),
};

static const struct chunk_name strings_chunk = {"STRS", 0}, process_chunk = {"PROC", 0};
static const struct table_layout process_layout = TABLE_LAYOUT(struct recording, process_columns);

#define VECTOR_CHUNK(tag, member, columns)                                \
    {                                                                     \
        {tag, 0}, offsetof(struct recording, member),                     \
            TABLE_LAYOUT(*((struct recording *)0)->member.items, columns) \
    }

static const struct vector_chunk {
    struct chunk_name name;
    size_t vector_offset;
    struct table_layout layout;
} vector_chunks[] = {
    VECTOR_CHUNK("ARGS", process.arguments, text_columns),
    VECTOR_CHUNK("WARN", warnings, text_columns),
    VECTOR_CHUNK("RMRK", remarks, text_columns),
    VECTOR_CHUNK("MODS", modules, module_columns),
    VECTOR_CHUNK("FUNC", functions, function_columns),
    VECTOR_CHUNK("FRAM", frames, frame_columns),
    VECTOR_CHUNK("LOCS", locations, location_columns),
    VECTOR_CHUNK("STAK", stacks, stack_columns),
    VECTOR_CHUNK("THRD", threads, thread_columns),
    VECTOR_CHUNK("SITE", sites, site_columns),
    VECTOR_CHUNK("TIME", timeline, sample_columns),
    VECTOR_CHUNK("LEAK", leaks, leak_columns),
    VECTOR_CHUNK("BAND", series.bands, band_columns),
    VECTOR_CHUNK("CENS", series.censuses, census_columns),
    VECTOR_CHUNK("CROW", series.rows, census_row_columns),
};

/* Only a recording with a series has its chunks. */
static bool is_of_series(const struct vector_chunk *chunk)
{
    return chunk->vector_offset - offsetof(struct recording, series) < sizeof(struct series);
}

struct error *recording_check_path(const char *path)
{
    return output_check(path);
}

struct error *recording_save(const struct recording *recording, const char *path)
{
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    struct error *error = container_writer_create(path, &writer);
    if (error)
        return error;
    struct table_rows rows = {.items = (char *)recording, .count = 1};
    if ((error = table_write(writer, process_chunk, &process_layout, rows)))
        return error;

    SCOPED(buffer_deinit) struct buffer payload = {0};
    VECTOR_EACH (text, &recording->strings.texts)
        buffer_append(&payload, *text, strlen(*text) + 1);
    error = container_write(writer, strings_chunk, payload.items, payload.count);

    for (size_t i = 0; !error && i < ARRAY_COUNT(vector_chunks); i++) {
        const struct vector_chunk *chunk = &vector_chunks[i];
        memcpy(&rows, (const char *)recording + chunk->vector_offset, sizeof rows);
        if (!is_of_series(chunk) || recording->series.censuses.count)
            error = table_write(writer, chunk->name, &chunk->layout, rows);
    }
    if (!error)
        error = snapshot_file_write(writer, recording);
    return error ? error : container_writer_commit(writer);
}

static struct error *read_strings(const struct container *file, struct strings *strings)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    struct error *error = container_read(file, strings_chunk, &payload);
    if (error)
        return error;
    struct cursor in = cursor_over(payload.items, payload.count);
    for (uint32_t number = 1; cursor_remaining(&in); number++)
        if (strings_intern(strings, cursor_string(&in)) != number)
            return container_damaged(file, "string %u is unfinished or repeated", number);
    return NULL;
}

struct error *recording_load(const char *path, struct recording **out)
{
    AUTO(container_destroy) struct container *file = NULL;
    struct table_rows rows = {0};
    struct error *error = container_open(path, &file);
    if (error || (error = table_read(file, process_chunk, &process_layout, &rows)))
        return error;
    if (rows.count != 1) {
        free(rows.items);
        return container_damaged(file, "it describes %zu processes", rows.count);
    }
    AUTO(recording_destroy) struct recording *recording = rows.items;
    if ((error = read_strings(file, &recording->strings)))
        return error;
    for (size_t i = 0; i < ARRAY_COUNT(vector_chunks); i++) {
        const struct vector_chunk *chunk = &vector_chunks[i];
        if (is_of_series(chunk) && !container_has(file, chunk->name))
            continue;
        if ((error = table_read(file, chunk->name, &chunk->layout, &rows)))
            return error;
        memcpy((char *)recording + chunk->vector_offset, &rows, sizeof rows);
    }
    recording->file = TAKE(file);
    if ((error = snapshot_file_list(recording)))
        return error;
    const char *invalid = recording_find_invalid(recording);
    if (invalid)
        return container_damaged(recording->file, "%s refers to something that is not there",
                                 invalid);
    *out = TAKE(recording);
    return NULL;
}
