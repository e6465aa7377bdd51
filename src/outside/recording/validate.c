#include "recording/validate.h"

static bool is_string(const struct recording *recording, uint32_t string)
{
    return string <= recording->strings.texts.count;
}

static bool are_texts(const struct recording *recording, const struct u32_vector *strings)
{
    return !VECTOR_ANY(string, strings, *string == NO_STRING || !is_string(recording, *string));
}

static bool is_module_or_none(const struct recording *recording, uint32_t module)
{
    return module == NO_INDEX || module < recording->modules.count;
}

static const char *find_invalid_code(const struct recording *recording)
{
    VECTOR_EACH (module, &recording->modules)
        if (!is_string(recording, module->path) || !is_string(recording, module->build_id) ||
            !is_string(recording, module->advice))
            return "a module";
    VECTOR_EACH (function, &recording->functions)
        if (!is_string(recording, function->name) || !is_string(recording, function->symbol) ||
            !is_string(recording, function->file) ||
            !is_module_or_none(recording, function->module))
            return "a function";
    VECTOR_EACH (frame, &recording->frames)
        if (frame->function >= recording->functions.count || !is_string(recording, frame->file))
            return "a frame";
    VECTOR_EACH (location, &recording->locations)
        if (!is_module_or_none(recording, location->module) || location->frame_count == 0 ||
            (uint64_t)location->first_frame + location->frame_count > recording->frames.count)
            return "a location";
    VECTOR_EACH (node, &recording->stacks)
        if (node->location >= recording->locations.count ||
            (!stack_is_end(node->caller) && node->caller >= node - recording->stacks.items))
            return "a stack";
    return NULL;
}

static bool is_sound_usage(const struct recording *recording, const struct usage *usage)
{
    const double limit = 0x1p128;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        if (!(usage->phases[phase] >= 0 && usage->phases[phase] < limit))
            return false;
    return usage->unused_tail >= 0 && usage->unused_tail < limit && usage->worst_drag >= 0 &&
           usage->last_use_plus_one <= recording->stacks.count &&
           usage->freed_plus_one <= recording->stacks.count;
}

static bool are_sound_offsets(const struct recording *recording)
{
    VECTOR_EACH (row, &recording->usage.offsets)
        if (row->stack >= recording->stacks.count || !is_string(recording, row->type) ||
            !is_string(recording, row->field) || (uint64_t)row->offset + row->bytes > UINT16_MAX)
            return false;
    return true;
}

static bool are_sites(const struct recording *recording, const struct site_vector *sites)
{
    VECTOR_EACH (site, sites)
        if (site->stack >= recording->stacks.count || site->thread >= recording->threads.count ||
            site->allocator >= ALLOCATOR_COUNT || !is_sound_usage(recording, &site->usage))
            return false;
    return true;
}

static bool is_sound_series(const struct recording *recording)
{
    const struct series *series = &recording->series;
    VECTOR_EACH (band, &series->bands)
        for (size_t key = 0; key < BAND_KEY_COUNT; key++)
            if (!is_string(recording, band->keys[key]))
                return false;
    for (size_t census = 0; census < series->censuses.count; census++)
        if (series_rows(series, census).start > series_rows(series, census).end)
            return false;
    return !VECTOR_ANY(row, &series->rows, row->band >= series->bands.count);
}

static bool is_placement(const struct recording *recording, struct placement placement)
{
    return is_string(recording, placement.rank) && is_string(recording, placement.host);
}

static bool are_sound_shares(const struct recording *recording)
{
    VECTOR_EACH (share, &recording->shares)
        if (!share->file || !is_string(recording, share->file) ||
            !is_string(recording, share->executable) ||
            !is_placement(recording, share->placement) || share->ending >= ENDING_COUNT)
            return false;
    VECTOR_EACH (outlier, &recording->outliers)
        if (outlier->share >= recording->shares.count || outlier->measure >= SHARE_MEASURE_COUNT ||
            (outlier->stack != NO_INDEX && outlier->stack >= recording->stacks.count))
            return false;
    return true;
}

static bool are_leaks(const struct recording *recording, const struct leak_vector *leaks)
{
    return !VECTOR_ANY(leak, leaks,
                       leak->site >= recording->sites.count || leak->kind >= LEAK_KIND_COUNT);
}

static bool are_sound_costs(const struct recording *recording)
{
    size_t stacks = recording->stacks.count, threads = recording->threads.count;
    VECTOR_EACH (cost, &recording->costs.instructions)
        if (cost->stack >= stacks || cost->thread >= threads)
            return false;
    VECTOR_EACH (call, &recording->costs.calls)
        if ((call->site != NO_INDEX && call->site >= stacks) || call->callee >= stacks ||
            call->thread >= threads)
            return false;
    return true;
}

static bool are_sound_errors(const struct recording *recording)
{
    size_t stacks = recording->stacks.count;
    VECTOR_EACH (error, &recording->errors)
        if (error->kind >= MEMORY_ERROR_KIND_COUNT || error->access >= MEMORY_ACCESS_COUNT ||
            error->thread >= recording->threads.count || error->allocator >= ALLOCATOR_COUNT ||
            error->stack >= stacks || error->allocated_stack >= stacks ||
            error->freed_stack >= stacks || !is_string(recording, error->routine) ||
            !is_string(recording, error->system_call) || !is_string(recording, error->parameter) ||
            !is_string(recording, error->releaser))
            return false;
    return true;
}

const char *recording_find_invalid(const struct recording *recording)
{
    const struct process_info *process = &recording->process;
    if (!is_string(recording, process->executable) || process->ending >= ENDING_COUNT ||
        !are_texts(recording, &process->arguments))
        return "the process";
    if (!are_sound_costs(recording))
        return "a cost";
    if (!is_string(recording, recording->why_unchecked) ||
        !are_texts(recording, &recording->warnings) || !are_texts(recording, &recording->remarks))
        return "a message";
    VECTOR_EACH (entry, &recording->unchecked)
        if (!entry->what || !entry->why || !is_string(recording, entry->what) ||
            !is_string(recording, entry->why))
            return "a gap in the check";
    VECTOR_EACH (thread, &recording->threads)
        if (!is_string(recording, thread->name))
            return "a thread";
    if (!are_leaks(recording, &recording->leaks) ||
        !are_leaks(recording, &recording->suppressed_leaks))
        return "a leak";
    if (!are_sound_errors(recording))
        return "an error";
    VECTOR_EACH (entry, &recording->suppressions)
        if (!is_string(recording, entry->name) || !is_string(recording, entry->file))
            return "a suppression";
    if (!is_placement(recording, process->placement) || !are_sound_shares(recording))
        return "a process";
    VECTOR_EACH (share, &recording->history)
        if (share->site != NO_INDEX &&
            (share->site >= recording->sites.count || share == recording->history.items ||
             share->time_us != share[-1].time_us))
            return "the history";
    if (!are_sites(recording, &recording->sites) || !are_sites(recording, &recording->pool_sites) ||
        !are_sites(recording, &recording->mapping_sites) ||
        !are_sites(recording, &recording->copy_sites) || !are_sound_offsets(recording))
        return "a site";
    if (recording->mapping_resident_bytes.count > recording->mapping_sites.count ||
        (recording->resident.trapped_bytes &&
         recording->resident.trapping_site >= recording->sites.count))
        return "the resident memory";
    VECTOR_EACH (snapshot, &recording->snapshots)
        if (snapshot->cause >= SNAPSHOT_CAUSE_COUNT || !is_string(recording, snapshot->runtime))
            return "a snapshot";
    return is_sound_series(recording) ? find_invalid_code(recording) : "a census";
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
    VECTOR_EACH (name, &snapshot->root_names)
        if (!is_string(recording, name->holder) || !is_string(recording, name->text))
            return "a root";
    VECTOR_EACH (type, &snapshot->types)
        if (!is_string(recording, type->name) || !is_string(recording, type->closure) ||
            !is_string(recording, type->constructor) || !is_string(recording, type->info_name) ||
            !is_string(recording, type->src))
            return "a type";
    VECTOR_EACH (centre, &snapshot->cost_centres)
        if (!is_string(recording, centre->name) || !is_string(recording, centre->src) ||
            (centre->caller != NO_INDEX && centre->caller >= centre - snapshot->cost_centres.items))
            return "a cost centre";
    VECTOR_EACH (content, &snapshot->contents)
        if (content->object >= heap_graph_count(graph) || !is_string(recording, content->text))
            return "a content hash";
    return NULL;
}
