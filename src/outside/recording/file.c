/* Which chunk holds which part of the model. Layouts are frozen: add columns only at the end. */
#include "recording/file.h"

#include <string.h>

#include "base/cursor.h"
#include "recording/verdict.h"

static const struct column process_columns[] = {
    COLUMN(struct recording, process.pid),
    COLUMN(struct recording, process.parent_pid),
    COLUMN(struct recording, process.executable),
    COLUMN(struct recording, process.start_unix_us),
    COLUMN(struct recording, process.duration_us),
    COLUMN(struct recording, process.ending),
    COLUMN(struct recording, process.ending_code),
    COLUMN(struct recording, process.depth_limit),
    COLUMN(struct recording, inherited.bytes),
    COLUMN(struct recording, inherited.blocks),
    COLUMN(struct recording, peak.bytes),
    COLUMN(struct recording, peak.blocks),
    COLUMN(struct recording, peak_time_us),
    COLUMN(struct recording, peak_shares_approximate),
    COLUMN(struct recording, leaks_checked),
    COLUMN(struct recording, why_unchecked),
    COLUMN(struct recording, sample_bytes),
    COLUMN(struct recording, resident.kernel_bytes),
    COLUMN(struct recording, resident.trapped_bytes),
    COLUMN(struct recording, resident.trapping_site),
    COLUMN(struct recording, resident.parts[RESIDENT_LIVE]),
    COLUMN(struct recording, resident.parts[RESIDENT_OVERHEAD]),
    COLUMN(struct recording, resident.parts[RESIDENT_FREE]),
    COLUMN(struct recording, resident.parts[RESIDENT_MAPPINGS]),
    COLUMN(struct recording, resident.parts[RESIDENT_GHC]),
    COLUMN(struct recording, resident.parts[RESIDENT_STACKS]),
    COLUMN(struct recording, resident.parts[RESIDENT_FILES]),
    COLUMN(struct recording, resident.parts[RESIDENT_DOWSE]),
    COLUMN(struct recording, resident.parts[RESIDENT_OTHER]),
    COLUMN(struct recording, costs.are_counted),
    COLUMN(struct recording, errors_checked),
    COLUMN(struct recording, usage.is_counted),
    COLUMN(struct recording, usage.instructions),
    COLUMN(struct recording, usage.peak_time),
    COLUMN(struct recording, uninitialised_checked),
    COLUMN(struct recording, translated_blocks),
    COLUMN(struct recording, full_blocks),
    COLUMN(struct recording, costs.simulation.parts),
    COLUMN(struct recording, costs.simulation.caches[CACHE_I1].bytes),
    COLUMN(struct recording, costs.simulation.caches[CACHE_I1].ways),
    COLUMN(struct recording, costs.simulation.caches[CACHE_I1].line_bytes),
    COLUMN(struct recording, costs.simulation.caches[CACHE_D1].bytes),
    COLUMN(struct recording, costs.simulation.caches[CACHE_D1].ways),
    COLUMN(struct recording, costs.simulation.caches[CACHE_D1].line_bytes),
    COLUMN(struct recording, costs.simulation.caches[CACHE_LL].bytes),
    COLUMN(struct recording, costs.simulation.caches[CACHE_LL].ways),
    COLUMN(struct recording, costs.simulation.caches[CACHE_LL].line_bytes),
};

static const struct column text_columns[] = {{.width_bytes = 4, .reference = TO_TEXT}};

static const struct column size_columns[] = {{.width_bytes = 8}};

static const struct column module_columns[] = {
    COLUMN(struct module, path, TO_STRING),
    COLUMN(struct module, build_id, TO_STRING),
    COLUMN(struct module, advice, TO_STRING),
};

static const struct column function_columns[] = {
    COLUMN(struct function, name, TO_STRING, CODING_DELTA),
    COLUMN(struct function, symbol, TO_STRING, CODING_DELTA),
    COLUMN(struct function, module, TO_MODULE, CODING_INDEX),
    COLUMN(struct function, start),
    COLUMN(struct function, file, TO_STRING),
    COLUMN(struct function, line),
    COLUMN(struct function, generic_name, TO_STRING),
};

static const struct column frame_columns[] = {
    COLUMN(struct frame, function, .coding = CODING_DELTA),
    COLUMN(struct frame, file, TO_STRING),
    COLUMN(struct frame, line),
    COLUMN(struct frame, wrapping, .value_count = WRAPPING_COUNT),
};

static const struct column location_columns[] = {
    COLUMN(struct location, module, TO_MODULE, CODING_INDEX),
    COLUMN(struct location, offset),
    COLUMN(struct location, first_frame, .coding = CODING_DELTA),
    COLUMN(struct location, frame_count),
};

static const struct column stack_columns[] = {
    COLUMN(struct stack_node, location),
    COLUMN(struct stack_node, caller, .coding = CODING_BACK),
};

static const struct column thread_columns[] = {
    COLUMN(struct thread, number),
    COLUMN(struct thread, tid),
    COLUMN(struct thread, name, TO_STRING),
};

static const struct column site_columns[] = {
    COLUMN(struct site, stack, TO_STACK, CODING_DELTA),
    COLUMN(struct site, thread, TO_THREAD),
    COLUMN(struct site, allocator, .value_count = ALLOCATOR_COUNT),
    COLUMN(struct site, total.bytes),
    COLUMN(struct site, total.blocks),
    COLUMN(struct site, peak.bytes),
    COLUMN(struct site, peak.blocks),
    COLUMN(struct site, end.bytes),
    COLUMN(struct site, end.blocks),
    COLUMN(struct site, maximum.bytes),
    COLUMN(struct site, maximum.blocks),
    COLUMN(struct site, lifetime_us),
    COLUMN(struct site, short_lived),
    COLUMN(struct site, usage.read_bytes),
    COLUMN(struct site, usage.written_bytes),
    COLUMN(struct site, usage.moved_bytes),
    COLUMN(struct site, usage.small_growths),
    COLUMN(struct site, usage.lifetime),
    COLUMN(struct site, usage.phases[PHASE_LAG]),
    COLUMN(struct site, usage.phases[PHASE_USE]),
    COLUMN(struct site, usage.phases[PHASE_DRAG]),
    COLUMN(struct site, usage.phases[PHASE_VOID]),
    COLUMN(struct site, usage.unused_tail),
    COLUMN(struct site, usage.worst_drag),
    COLUMN(struct site, usage.last_use_plus_one, TO_STACK_PLUS_ONE),
    COLUMN(struct site, usage.freed_plus_one, TO_STACK_PLUS_ONE),
};

static const struct column offset_columns[] = {
    COLUMN(struct offset_use, stack, TO_STACK, CODING_DELTA),
    COLUMN(struct offset_use, offset),
    COLUMN(struct offset_use, bytes),
    COLUMN(struct offset_use, reads),
    COLUMN(struct offset_use, writes),
    COLUMN(struct offset_use, type, TO_STRING),
    COLUMN(struct offset_use, field, TO_STRING),
};

static const struct column course_columns[] = {
    COLUMN(struct usage_moment, time, .coding = CODING_DELTA),
    COLUMN(struct usage_moment, bytes[PHASE_LAG]),
    COLUMN(struct usage_moment, bytes[PHASE_USE]),
    COLUMN(struct usage_moment, bytes[PHASE_DRAG]),
    COLUMN(struct usage_moment, bytes[PHASE_VOID]),
};

static const struct column sample_columns[] = {
    COLUMN(struct sample, time_us, .coding = CODING_DELTA),
    COLUMN(struct sample, heap_bytes, .coding = CODING_DELTA),
    COLUMN(struct sample, resident_bytes, .coding = CODING_DELTA),
};

static const struct column history_columns[] = {
    COLUMN(struct site_share, time_us, .coding = CODING_DELTA),
    COLUMN(struct site_share, site, TO_SITE, CODING_INDEX),
    COLUMN(struct site_share, bytes),
};

static const struct column leak_columns[] = {
    COLUMN(struct leak, site, TO_SITE, CODING_DELTA),
    COLUMN(struct leak, kind, .value_count = LEAK_KIND_COUNT),
    COLUMN(struct leak, amount.bytes),
    COLUMN(struct leak, amount.blocks),
};

static const struct column suppression_columns[] = {
    COLUMN(struct suppression, name, TO_STRING, CODING_DELTA),
    COLUMN(struct suppression, file, TO_STRING),
    COLUMN(struct suppression, line),
    COLUMN(struct suppression, leaks.bytes),
    COLUMN(struct suppression, leaks.blocks),
    COLUMN(struct suppression, errors),
};

static const struct column error_columns[] = {
    COLUMN(struct memory_error, kind, .value_count = MEMORY_ERROR_KIND_COUNT),
    COLUMN(struct memory_error, access, .value_count = MEMORY_ACCESS_COUNT),
    COLUMN(struct memory_error, count),
    COLUMN(struct memory_error, time_us),
    COLUMN(struct memory_error, thread, TO_THREAD),
    COLUMN(struct memory_error, stack, TO_STACK),
    COLUMN(struct memory_error, address),
    COLUMN(struct memory_error, size_bytes),
    COLUMN(struct memory_error, source_address),
    COLUMN(struct memory_error, routine, TO_STRING),
    COLUMN(struct memory_error, system_call, TO_STRING),
    COLUMN(struct memory_error, parameter, TO_STRING),
    COLUMN(struct memory_error, signal),
    COLUMN(struct memory_error, has_block),
    COLUMN(struct memory_error, is_freed),
    COLUMN(struct memory_error, block_address),
    COLUMN(struct memory_error, block_bytes),
    COLUMN(struct memory_error, allocator, .value_count = ALLOCATOR_COUNT),
    COLUMN(struct memory_error, allocated_stack, TO_STACK),
    COLUMN(struct memory_error, releaser, TO_STRING),
    COLUMN(struct memory_error, freed_stack, TO_STACK),
    COLUMN(struct memory_error, use, .value_count = USE_COUNT),
    COLUMN(struct memory_error, origin.kind, .value_count = ORIGIN_KIND_COUNT),
    COLUMN(struct memory_error, origin.stack, TO_STACK),
    COLUMN(struct memory_error, origin.allocator, .value_count = ALLOCATOR_COUNT),
    COLUMN(struct memory_error, origin.offset),
    COLUMN(struct memory_error, origin.name, TO_STRING),
    COLUMN(struct memory_error, origin.object, TO_STRING),
    COLUMN(struct memory_error, origin.path, TO_STRING),
    COLUMN(struct memory_error, origin.object_offset),
    COLUMN(struct memory_error, origin.element_plus_one),
    COLUMN(struct memory_error, origin.is_padding),
    COLUMN(struct memory_error, origin.line),
    COLUMN(struct memory_error, origin.depth),
    COLUMN(struct memory_error, detail, .value_count = DETAIL_COUNT),
    COLUMN(struct memory_error, argument),
    COLUMN(struct memory_error, block_alignment),
    COLUMN(struct memory_error, thread_name, TO_STRING),
    COLUMN(struct memory_error, allocated_by.number),
    COLUMN(struct memory_error, allocated_by.name, TO_STRING),
    COLUMN(struct memory_error, freed_by.number),
    COLUMN(struct memory_error, freed_by.name, TO_STRING),
    COLUMN(struct memory_error, field, TO_STRING),
    COLUMN(struct memory_error, field_type, TO_STRING),
    COLUMN(struct memory_error, field_path, TO_STRING),
    COLUMN(struct memory_error, field_element_plus_one),
    COLUMN(struct memory_error, storage.kind, .value_count = STORAGE_KIND_COUNT),
    COLUMN(struct memory_error, storage.address),
    COLUMN(struct memory_error, storage.bytes),
    COLUMN(struct memory_error, storage.name, TO_STRING),
    COLUMN(struct memory_error, storage.function, TO_STRING),
    COLUMN(struct memory_error, storage.file, TO_STRING),
    COLUMN(struct memory_error, storage.line),
    COLUMN(struct memory_error, is_described),
    COLUMN(struct memory_error, block_name, TO_STRING),
    COLUMN(struct memory_error, storage.sharers, TO_STRING),
    COLUMN(struct memory_error, earlier_bytes),
};

static const struct column crash_columns[] = {
    COLUMN(struct crash, pid),
    COLUMN(struct crash, tid),
    COLUMN(struct crash, thread_number),
    COLUMN(struct crash, thread_name, TO_STRING),
    COLUMN(struct crash, signal),
    COLUMN(struct crash, code),
    COLUMN(struct crash, sender_pid),
    COLUMN(struct crash, ending_stack, TO_STACK),
    COLUMN(struct crash, cause, .value_count = CRASH_CAUSE_COUNT),
    COLUMN(struct crash, stack, TO_STACK),
    COLUMN(struct crash, access, .value_count = MEMORY_ACCESS_COUNT),
    COLUMN(struct crash, has_address),
    COLUMN(struct crash, address),
    COLUMN(struct crash, routine, TO_STRING),
    COLUMN(struct crash, explanation, TO_TEXT),
    COLUMN(struct crash, message, TO_STRING),
    COLUMN(struct crash, recursion_calls),
    COLUMN(struct crash, recursion_depth),
    COLUMN(struct crash, round_depth),
    COLUMN(struct crash, entry_plus_one, TO_STACK_PLUS_ONE),
};

static const struct column unchecked_columns[] = {
    COLUMN(struct unchecked, what, TO_TEXT, CODING_DELTA),
    COLUMN(struct unchecked, why, TO_TEXT),
    COLUMN(struct unchecked, is_leaks_only),
};

static const struct column placement_columns[] = {
    COLUMN(struct placement, rank),
    COLUMN(struct placement, host),
};

static const struct column share_columns[] = {
    COLUMN(struct share, file, TO_TEXT, CODING_DELTA),
    COLUMN(struct share, executable, TO_STRING),
    COLUMN(struct share, placement.rank, TO_STRING),
    COLUMN(struct share, placement.host, TO_STRING),
    COLUMN(struct share, pid),
    COLUMN(struct share, ending, .value_count = ENDING_COUNT),
    COLUMN(struct share, ending_code),
    COLUMN(struct share, leaks_checked),
    COLUMN(struct share, figures[SHARE_OWN_LOST]),
    COLUMN(struct share, figures[SHARE_LOST]),
    COLUMN(struct share, figures[SHARE_PEAK]),
    COLUMN(struct share, figures[SHARE_END]),
    COLUMN(struct share, figures[SHARE_TOTAL]),
    COLUMN(struct share, figures[SHARE_INSTRUCTIONS]),
};

static const struct column outlier_columns[] = {
    COLUMN(struct outlier, share),
    COLUMN(struct outlier, measure, .value_count = SHARE_MEASURE_COUNT),
    COLUMN(struct outlier, stack, TO_STACK, CODING_INDEX),
    COLUMN(struct outlier, own_there),
    COLUMN(struct outlier, others_there),
};

static const struct column instruction_cost_columns[] = {
    COLUMN(struct instruction_cost, stack, TO_STACK, CODING_DELTA),
    COLUMN(struct instruction_cost, thread, TO_THREAD, CODING_DELTA),
    COLUMN(struct instruction_cost, count, .coding = CODING_DELTA),
};

static const struct column call_cost_columns[] = {
    COLUMN(struct call_cost, site, TO_STACK, CODING_INDEX),
    COLUMN(struct call_cost, callee, TO_STACK),
    COLUMN(struct call_cost, thread, TO_THREAD, CODING_DELTA),
    COLUMN(struct call_cost, calls),
    COLUMN(struct call_cost, recursive_calls),
    COLUMN(struct call_cost, inclusive),
};

#define EVENT_COLUMN(event) COLUMN(struct simulated_counts, of[(event)-EVENT_FIRST_SIMULATED])

static const struct column event_columns[SIMULATED_EVENT_COUNT] = {
    EVENT_COLUMN(EVENT_I1MR), EVENT_COLUMN(EVENT_ILMR), EVENT_COLUMN(EVENT_DR),
    EVENT_COLUMN(EVENT_D1MR), EVENT_COLUMN(EVENT_DLMR), EVENT_COLUMN(EVENT_DW),
    EVENT_COLUMN(EVENT_D1MW), EVENT_COLUMN(EVENT_DLMW), EVENT_COLUMN(EVENT_BC),
    EVENT_COLUMN(EVENT_BCM),  EVENT_COLUMN(EVENT_BI),   EVENT_COLUMN(EVENT_BIM),
};

static const struct column data_miss_columns[] = {
    COLUMN(struct data_miss, stack, TO_STACK),   COLUMN(struct data_miss, type, TO_STRING),
    COLUMN(struct data_miss, field, TO_STRING),  COLUMN(struct data_miss, offset_plus_one),
    COLUMN(struct data_miss, counts[DATA_D1MR]), COLUMN(struct data_miss, counts[DATA_DLMR]),
    COLUMN(struct data_miss, counts[DATA_D1MW]), COLUMN(struct data_miss, counts[DATA_DLMW]),
};

#define BAND_COLUMN(key) COLUMN(struct band, keys[key], TO_STRING)

static const struct column band_columns[BAND_KEY_COUNT] = {
    BAND_COLUMN(BAND_TYPE),   BAND_COLUMN(BAND_CLOSURE),  BAND_COLUMN(BAND_CONSTRUCTOR),
    BAND_COLUMN(BAND_INFO),   BAND_COLUMN(BAND_SRC),      BAND_COLUMN(BAND_CC),
    BAND_COLUMN(BAND_MODULE), BAND_COLUMN(BAND_ERA),      BAND_COLUMN(BAND_BIOGRAPHY),
    BAND_COLUMN(BAND_IDLE),   BAND_COLUMN(BAND_RETAINER), BAND_COLUMN(BAND_SITE),
    BAND_COLUMN(BAND_SIZE),   BAND_COLUMN(BAND_OWNER),
};

static const struct column census_columns[] = {
    COLUMN(struct series_census, time_us, .coding = CODING_DELTA),
    COLUMN(struct series_census, first_row, .coding = CODING_DELTA),
};

static const struct column census_row_columns[] = {
    COLUMN(struct series_row, band, .coding = CODING_DELTA),
    COLUMN(struct series_row, bytes),
    COLUMN(struct series_row, objects),
    COLUMN(struct series_row, retained_bytes),
};

static const struct table_layout process_layout = TABLE_LAYOUT(struct recording, process_columns);

static const struct table_layout placement_layout =
    TABLE_LAYOUT(struct placement, placement_columns);

enum {
    OPTIONAL = 1, /* left out when it has no rows */
    LATER = 2,    /* always written, but the first release did not know it */
};

const struct table recording_tables[] = {
    TABLE(struct recording, "ARGS", process.arguments, text_columns, 0, "the process"),
    TABLE(struct recording, "WARN", warnings, text_columns, 0, "a message"),
    TABLE(struct recording, "RMRK", remarks, text_columns, 0, "a message"),
    TABLE(struct recording, "MODS", modules, module_columns, TABLE_IS_COMMON, "a module"),
    TABLE(struct recording, "FUNC", functions, function_columns, TABLE_IS_COMMON, "a function"),
    TABLE(struct recording, "FRAM", frames, frame_columns, TABLE_IS_COMMON, "a frame"),
    TABLE(struct recording, "LOCS", locations, location_columns, TABLE_IS_COMMON, "a location"),
    TABLE(struct recording, "STAK", stacks, stack_columns, TABLE_IS_COMMON, NULL),
    TABLE(struct recording, "THRD", threads, thread_columns, TABLE_IS_COMMON, "a thread"),
    TABLE(struct recording, "SITE", sites, site_columns, 0, "a site"),
    TABLE(struct recording, "TIME", timeline, sample_columns, 0, NULL),
    TABLE(struct recording, "LEAK", leaks, leak_columns, 0, "a leak"),
    TABLE(struct recording, "UNCK", unchecked, unchecked_columns, LATER, "a gap in the check"),
    TABLE(struct recording, "HIDN", suppressed_leaks, leak_columns, OPTIONAL, "a leak"),
    TABLE(struct recording, "SUPP", suppressions, suppression_columns, OPTIONAL, "a suppression"),
    TABLE(struct recording, "ERRS", errors, error_columns, OPTIONAL, "an error"),
    TABLE(struct recording, "CRSH", crashes, crash_columns, OPTIONAL, "a crash"),
    TABLE(struct recording, "SHAR", shares, share_columns, OPTIONAL, "a process"),
    TABLE(struct recording, "OUTL", outliers, outlier_columns, OPTIONAL, "a process"),
    TABLE(struct recording, "HIST", history, history_columns, OPTIONAL, "the history"),
    TABLE(struct recording, "MAPS", mapping_sites, site_columns, OPTIONAL, "a site"),
    TABLE(struct recording, "MRES", mapping_resident_bytes, size_columns, OPTIONAL, NULL),
    TABLE(struct recording, "POOL", pool_sites, site_columns, OPTIONAL, "a site"),
    TABLE(struct recording, "COPY", copy_sites, site_columns, OPTIONAL, "a site"),
    TABLE(struct recording, "OFFS", usage.offsets, offset_columns, OPTIONAL, "a site"),
    TABLE(struct recording, "BIOG", usage.course, course_columns, OPTIONAL, NULL),
    TABLE(struct recording, "INST", costs.instructions, instruction_cost_columns, OPTIONAL,
          "a cost"),
    TABLE(struct recording, "CALL", costs.calls, call_cost_columns, OPTIONAL, "a cost"),
    TABLE(struct recording, "IEVT", costs.instruction_events, event_columns, OPTIONAL, NULL),
    TABLE(struct recording, "CEVT", costs.call_events, event_columns, OPTIONAL, NULL),
    TABLE(struct recording, "DMIS", costs.data_misses, data_miss_columns, OPTIONAL, "a cost"),
    TABLE(struct recording, "BAND", series.bands, band_columns, OPTIONAL, "a census"),
    TABLE(struct recording, "CENS", series.censuses, census_columns, OPTIONAL, NULL),
    TABLE(struct recording, "CROW", series.rows, census_row_columns, OPTIONAL, NULL),
    {0},
};

/* Instance 0 is the recording itself, and instance N its share N - 1. */
static struct error *write_tables(struct container_writer *writer,
                                  const struct recording *recording, uint32_t instance)
{
    struct table_rows rows = {.items = (char *)recording, .count = 1};
    struct error *error = table_write(writer, chunk_name("PROC", instance), &process_layout, rows);
    const struct placement *placement = &recording->process.placement;
    rows.items = (char *)placement;
    if (!error && (placement->rank || placement->host))
        error = table_write(writer, chunk_name("PLAC", instance), &placement_layout, rows);
    for (const struct table *table = recording_tables; !error && table->tag; table++) {
        rows = table_rows_at(recording, table->offset);
        if ((rows.count || !(table->flags & OPTIONAL)) &&
            !(instance && (table->flags & TABLE_IS_COMMON)))
            error = table_write(writer, chunk_name(table->tag, instance), &table->layout, rows);
    }
    return error;
}

struct error *recording_write_share(struct container_writer *writer, size_t index,
                                    const struct recording *share)
{
    return write_tables(writer, share, index + 1);
}

struct error *recording_write(struct container_writer *writer, const struct recording *recording)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    VECTOR_EACH (text, &recording->strings.texts)
        buffer_append(&payload, *text, strlen(*text) + 1);
    struct error *error =
        container_write(writer, chunk_name("STRS", 0), payload.items, payload.count);
    if (error || (error = write_tables(writer, recording, 0)) ||
        (error = snapshot_file_write(writer, recording)))
        return error;
    return container_writer_commit(writer);
}

static enum container_version version_for(const struct recording *recording)
{
    if (VECTOR_ANY(error, &recording->errors, error->kind >= MEMORY_UNINITIALISED || error->detail))
        return CONTAINER_WITH_UNINITIALISED;
    return verdict_is_complete(recording) ? CONTAINER_FIRST_VERSION : CONTAINER_WITH_UNCHECKED;
}

struct error *recording_save(const struct recording *recording, const char *path)
{
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    struct error *error = container_writer_create(path, version_for(recording), &writer);
    return error ?: recording_write(writer, recording);
}

struct error *recording_export(const struct recording *recording, const char *path,
                               void (*write)(FILE *out, const struct recording *recording))
{
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error = output_open(path, &output);
    if (error)
        return error;
    write(output_stream(output), recording);
    return output_commit(output);
}

static struct error *read_strings(const struct container *file, struct strings *strings)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    struct error *error = container_read(file, chunk_name("STRS", 0), &payload);
    if (error)
        return error;
    struct cursor in = cursor_over(payload.items, payload.count);
    for (uint32_t number = 1; cursor_remaining(&in); number++)
        if (strings_intern(strings, cursor_string(&in)) != number)
            return container_damaged(file, "string %u is unfinished or repeated", number);
    return NULL;
}

/* @row is the struct that @layout describes. */
static struct error *read_one_row(const struct container *file, struct chunk_name name,
                                  const struct table_layout *layout, void *row)
{
    struct table_rows rows = {0};
    struct error *error = table_read(file, name, layout, &rows);
    AUTO(free) void *items = rows.items;
    if (error || rows.count != 1)
        return error ?: container_damaged(file, "it describes %zu processes", rows.count);
    memcpy(row, items, layout->row_bytes);
    return NULL;
}

static struct error *read_tables(const struct container *file, uint32_t instance,
                                 struct recording *recording)
{
    struct table_rows rows;
    struct error *error;
    struct chunk_name name = chunk_name("PLAC", instance);
    if (container_find(file, name) &&
        (error = read_one_row(file, name, &placement_layout, &recording->process.placement)))
        return error;
    for (const struct table *table = recording_tables; table->tag; table++) {
        name = chunk_name(table->tag, table->flags & TABLE_IS_COMMON ? 0 : instance);
        if ((table->flags & (OPTIONAL | LATER)) && !container_find(file, name))
            continue;
        if ((error = table_read(file, name, &table->layout, &rows)))
            return error;
        memcpy((char *)recording + table->offset, &rows, sizeof rows);
    }
    return NULL;
}

static struct error *load_instance(const char *path, uint32_t instance, struct recording **out)
{
    AUTO(container_destroy) struct container *file = NULL;
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct error *error = container_open(path, &file);
    if (error ||
        (error = read_one_row(file, chunk_name("PROC", instance), &process_layout, recording)) ||
        (error = read_strings(file, &recording->strings)) ||
        (error = read_tables(file, instance, recording)))
        return error;
    recording->file = TAKE(file);
    if ((error = snapshot_file_list(recording)))
        return error;
    const char *invalid = recording_find_invalid(recording);
    if (invalid)
        return container_damaged(recording->file, "%s refers to something that is not there",
                                 invalid);
    if (!container_find(recording->file, chunk_name("UNCK", instance)))
        unchecked_derive(recording);
    *out = TAKE(recording);
    return NULL;
}

struct error *recording_load(const char *path, struct recording **out)
{
    return load_instance(path, 0, out);
}

struct error *recording_load_share(const char *path, size_t index, struct recording **out)
{
    return load_instance(path, index + 1, out);
}
