/* The rules that recording.h states, as a test. */
#include "recording/file.h"

static bool is_string(const struct recording *recording, uint32_t string)
{
    return string <= recording->strings.texts.count;
}

/* The values that the column may hold. */
static struct range values_of(const struct recording *recording, const struct column *column)
{
    const struct range values[] = {
        [TO_NOTHING] = {0, column->value_count},
        [TO_STRING] = {NO_STRING, recording->strings.texts.count + 1},
        [TO_TEXT] = {NO_STRING + 1, recording->strings.texts.count + 1},
        [TO_MODULE] = {0, recording->modules.count},
        [TO_STACK] = {0, recording->stacks.count},
        [TO_STACK_PLUS_ONE] = {0, recording->stacks.count + 1},
        [TO_THREAD] = {0, recording->threads.count},
        [TO_SITE] = {0, recording->sites.count},
    };
    return values[column->reference];
}

static bool fits_columns(const struct recording *recording, const void *owner,
                         const struct table *table)
{
    struct table_rows rows = table_rows_at(owner, table->offset);
    for (size_t i = 0; i < table->layout.column_count; i++) {
        const struct column *column = &table->layout.columns[i];
        struct range values = values_of(recording, column);
        size_t count = column->reference || column->value_count ? rows.count : 0;
        for (size_t row = 0; row < count; row++) {
            uint32_t value = *table_cell(table, rows, row, column);
            if (!range_contains(values, value) &&
                (value != NO_INDEX || column->coding != CODING_INDEX))
                return false;
        }
    }
    return true;
}

/* The noun of the first of the @owner's @tables that holds what its columns do not allow. */
static const char *find_misfit(const struct recording *recording, const void *owner,
                               const struct table *tables)
{
    while (tables->tag && fits_columns(recording, owner, tables))
        tables++;
    return tables->noun;
}

static const char *find_invalid_code(const struct recording *recording)
{
    if (VECTOR_ANY(frame, &recording->frames, frame->function >= recording->functions.count))
        return "a frame";
    VECTOR_EACH (location, &recording->locations)
        if (location->frame_count == 0 ||
            (uint64_t)location->first_frame + location->frame_count > recording->frames.count)
            return "a location";
    VECTOR_EACH (node, &recording->stacks)
        if (node->location >= recording->locations.count ||
            (!stack_is_end(node->caller) && node->caller >= node - recording->stacks.items))
            return "a stack";
    return NULL;
}

static bool is_sound_usage(const struct usage *usage)
{
    const double limit = 0x1p128;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        if (!(usage->phases[phase] >= 0 && usage->phases[phase] < limit))
            return false;
    return usage->unused_tail >= 0 && usage->unused_tail < limit && usage->worst_drag >= 0;
}

static bool are_sites(const struct site_vector *sites)
{
    return !VECTOR_ANY(site, sites, !is_sound_usage(&site->usage));
}

static bool is_sound_series(const struct series *series)
{
    for (size_t census = 0; census < series->censuses.count; census++)
        if (series_rows(series, census).start > series_rows(series, census).end)
            return false;
    return !VECTOR_ANY(row, &series->rows, row->band >= series->bands.count);
}

static bool has_every_event(const struct costs *costs)
{
    bool is_simulated = costs->simulation.parts;
    return costs->instruction_events.count == (is_simulated ? costs->instructions.count : 0) &&
           costs->call_events.count == (is_simulated ? costs->calls.count : 0);
}

static bool is_sound_resident(const struct recording *recording, const struct resident *resident)
{
    return !resident->trapped_bytes || resident->trapping_site == NO_INDEX ||
           resident->trapping_site < recording->sites.count;
}

const char *recording_find_invalid(const struct recording *recording)
{
    const struct process_info *process = &recording->process;
    const char *misfit = find_misfit(recording, recording, recording_tables);
    if (misfit)
        return misfit;
    if (!is_string(recording, process->executable) || process->ending >= ENDING_COUNT)
        return "the process";
    if (!is_string(recording, recording->why_unchecked))
        return "a message";
    if (!is_string(recording, process->placement.rank) ||
        !is_string(recording, process->placement.host) ||
        VECTOR_ANY(outlier, &recording->outliers, outlier->share >= recording->shares.count))
        return "a process";
    const struct site_share_vector *history = &recording->history;
    if (VECTOR_ANY(share, history,
                   share->site != NO_INDEX &&
                       (share == history->items || share->time_us != share[-1].time_us)))
        return "the history";
    if (!are_sites(&recording->sites) || !are_sites(&recording->pool_sites) ||
        !are_sites(&recording->mapping_sites) || !are_sites(&recording->copy_sites) ||
        VECTOR_ANY(row, &recording->usage.offsets, (uint64_t)row->offset + row->bytes > UINT16_MAX))
        return "a site";
    if (!has_every_event(&recording->costs))
        return "a cost";
    if (recording->mapping_resident_bytes.count > recording->mapping_sites.count ||
        !is_sound_resident(recording, &recording->resident) ||
        VECTOR_ANY(snapshot, &recording->snapshots,
                   !is_sound_resident(recording, &snapshot->resident)))
        return "the resident memory";
    VECTOR_EACH (snapshot, &recording->snapshots)
        if (snapshot->cause >= SNAPSHOT_CAUSE_COUNT || !is_string(recording, snapshot->runtime))
            return "a snapshot";
    return is_sound_series(&recording->series) ? find_invalid_code(recording) : "a census";
}

static bool has_sound_values(const struct snapshot *snapshot)
{
    size_t types = snapshot->data_types.count;
    const struct data_part_vector *parts = &snapshot->data_parts;
    return !VECTOR_ANY(type, &snapshot->data_types,
                       (type->target != NO_INDEX && type->target >= types) ||
                           (uint64_t)type->first_field + type->field_count >
                               snapshot->data_fields.count) &&
           !VECTOR_ANY(field, &snapshot->data_fields,
                       field->type != NO_INDEX && field->type >= types) &&
           !VECTOR_ANY(part, parts,
                       part->type >= types ||
                           (part > parts->items && part->address < part[-1].address));
}

const char *snapshot_find_invalid(const struct recording *recording,
                                  const struct snapshot *snapshot)
{
    const struct heap_graph *graph = &snapshot->graph;
    VECTOR_EACH (root, &graph->roots)
        if (edge_object(root->edge) >= heap_graph_count(graph) || root->kind > ROOT_MEMORY)
            return "a root";
    if (snapshot->root_names.count != graph->roots.count)
        return "a root";
    const struct cost_centre_vector *centres = &snapshot->cost_centres;
    if (VECTOR_ANY(centre, centres,
                   centre->caller != NO_INDEX && centre->caller >= centre - centres->items))
        return "a cost centre";
    if (VECTOR_ANY(content, &snapshot->contents, content->object >= heap_graph_count(graph)))
        return "a content hash";
    if (!has_sound_values(snapshot))
        return "a value";
    return find_misfit(recording, snapshot, snapshot_tables);
}
