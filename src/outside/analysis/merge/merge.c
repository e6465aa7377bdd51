#include "analysis/merge/merge.h"

#include <stdio.h>
#include <string.h>

#include "analysis/merge/code_union.h"
#include "analysis/merge/outliers.h"
#include "analysis/sites/groups.h"
#include "recording/file.h"
#include "recording/verdict.h"

enum {
    MOST_NOTES = 10,
    NAMING_COUNT = 4 /* the ways to name a share: by rank, file, file name and process ID */
};

/* A warning or a remark, and the processes that have it. */
struct note {
    uint32_t text, first_share, share_count;
    bool is_warning;
};

DEFINE_VECTOR(note_vector, struct note)

struct merge {
    struct recording *sum;
    struct code_union code;
    struct map threads, sites, mapping_sites, pool_sites, copy_sites, errors, error_details;
    struct map leaks, suppressed_leaks, suppressions, notes_by_text;
    struct map instructions, calls;
    struct map processes; /* by start, ID and host, to notice one that is given twice */
    struct note_vector notes;
    size_t with_heap_graphs;
    /* Files of those that lack a check without a gap, as they were not meant to have it. */
    struct u32_vector without_errors, without_leaks;
};

struct merge *merge_create(void)
{
    struct merge *merge = NEW(struct merge);
    merge->code.sum = merge->sum = recording_create();
    return merge;
}

void merge_destroy(struct merge *merge)
{
    recording_destroy(merge->sum);
    code_union_deinit(&merge->code);
    map_deinit(&merge->threads);
    map_deinit(&merge->sites);
    map_deinit(&merge->mapping_sites);
    map_deinit(&merge->pool_sites);
    map_deinit(&merge->copy_sites);
    map_deinit(&merge->errors);
    map_deinit(&merge->error_details);
    map_deinit(&merge->leaks);
    map_deinit(&merge->suppressed_leaks);
    map_deinit(&merge->suppressions);
    map_deinit(&merge->notes_by_text);
    map_deinit(&merge->instructions);
    map_deinit(&merge->calls);
    map_deinit(&merge->processes);
    note_vector_deinit(&merge->notes);
    u32_vector_deinit(&merge->without_errors);
    u32_vector_deinit(&merge->without_leaks);
    free(merge);
}

/* From the numbers of one process to those of the sum. */
struct renumbering {
    struct recording *process, *sum;
    const uint32_t *stacks, *threads;
};

static void renumber(const struct renumbering *to, enum reference reference, uint32_t *number)
{
    if (reference == TO_STRING || reference == TO_TEXT)
        *number = strings_intern(&to->sum->strings, recording_text(to->process, *number));
    else if (reference == TO_THREAD)
        *number = to->threads[*number];
    else if (reference == TO_STACK && *number != NO_INDEX)
        *number = to->stacks[*number];
    else if (reference == TO_STACK_PLUS_ONE && *number)
        *number = to->stacks[*number - 1] + 1;
}

static void renumber_rows(const struct renumbering *to, const struct table *table)
{
    const struct column *columns = table->layout.columns;
    struct table_rows rows = table_rows_at(to->process, table->offset);
    for (size_t row = 0; row < rows.count; row++)
        for (size_t i = 0; i < table->layout.column_count; i++)
            if (columns[i].reference)
                renumber(to, columns[i].reference, table_cell(table, rows, row, &columns[i]));
}

/* The threads with one number in all processes are one, which keeps a name that they agree on. */
static uint32_t add_thread(struct merge *merge, struct thread thread)
{
    struct thread_vector *threads = &merge->sum->threads;
    thread.tid = 0;
    struct thread *known = thread_vector_intern(threads, &merge->threads, thread.number, 0, thread);
    if (known->name != thread.name)
        known->name = NO_STRING;
    return known - threads->items;
}

void merge_renumber(struct merge *merge, struct recording *process)
{
    AUTO(free) uint32_t *stacks = code_union_add(&merge->code, process);
    AUTO(free) uint32_t *threads = NEW_ARRAY(uint32_t, process->threads.count);
    struct renumbering to = {process, merge->sum, stacks, threads};
    renumber(&to, TO_STRING, &process->process.executable);
    renumber(&to, TO_STRING, &process->process.placement.rank);
    renumber(&to, TO_STRING, &process->process.placement.host);
    renumber(&to, TO_STRING, &process->why_unchecked);
    for (size_t i = 0; i < process->threads.count; i++) {
        renumber(&to, TO_STRING, &process->threads.items[i].name);
        threads[i] = add_thread(merge, process->threads.items[i]);
    }
    process->usage.offsets.count = 0;
    series_deinit(&process->series);
    for (const struct table *table = recording_tables; table->tag; table++)
        if (!(table->flags & TABLE_IS_COMMON))
            renumber_rows(&to, table);
}

static uint32_t add_site(struct site_vector *sites, struct map *indexes, const struct site *site)
{
    uint32_t index = map_intern(indexes, (uint64_t)site->thread << 32 | site->stack,
                                site->allocator, sites->count);
    if (index == sites->count)
        return site_vector_push(sites, *site);
    struct group sum = group_of_site(&sites->items[index]), more = group_of_site(site);
    group_add(&sum, &more);
    sites->items[index] = sum.sum;
    return index;
}

static void add_leaks(struct leak_vector *sum, struct map *indexes, const struct leak_vector *leaks,
                      const uint32_t *sites)
{
    VECTOR_EACH (leak, leaks) {
        struct leak none = {.site = sites[leak->site], .kind = leak->kind};
        amount_add(&leak_vector_intern(sum, indexes, none.site, none.kind, none)->amount,
                   leak->amount);
    }
}

/* The row at @place is the next new one, if it is not there yet. */
static void add_events(struct simulated_counts_vector *sums, size_t place,
                       const struct simulated_counts *events)
{
    if (place == sums->count)
        simulated_counts_vector_push(sums, *events);
    else
        simulated_counts_add(&sums->items[place], events);
}

static void add_costs(struct merge *merge, const struct costs *costs)
{
    struct costs *sum = &merge->sum->costs;
    sum->are_counted |= costs->are_counted;
    sum->simulation = costs->simulation;
    data_miss_vector_push_all(&sum->data_misses, &costs->data_misses);
    data_misses_join(&sum->data_misses);
    VECTOR_EACH (cost, &costs->instructions) {
        struct instruction_cost *known = instruction_cost_vector_intern(
            &sum->instructions, &merge->instructions, cost->stack, cost->thread,
            (struct instruction_cost){cost->stack, cost->thread, 0});
        known->count += cost->count;
        if (costs->simulation.parts)
            add_events(&sum->instruction_events, known - sum->instructions.items,
                       &costs->instruction_events.items[cost - costs->instructions.items]);
    }
    VECTOR_EACH (call, &costs->calls) {
        struct call_cost *known = call_cost_vector_intern(
            &sum->calls, &merge->calls, (uint64_t)call->site << 32 | call->callee, call->thread,
            (struct call_cost){call->site, call->callee, .thread = call->thread});
        known->calls += call->calls;
        known->recursive_calls += call->recursive_calls;
        known->inclusive += call->inclusive;
        if (costs->simulation.parts)
            add_events(&sum->call_events, known - sum->calls.items,
                       &costs->call_events.items[call - costs->calls.items]);
    }
}

static void add_errors(struct merge *merge, const struct memory_error_vector *errors)
{
    struct memory_error_vector *sum = &merge->sum->errors;
    VECTOR_EACH (error, errors) {
        uint32_t source = error->origin.kind ? error->origin.stack
                          : error->has_block ? error->allocated_stack
                                             : NO_INDEX;
        uint32_t kind = error->kind * DETAIL_COUNT + error->detail;
        uint32_t details =
            map_intern(&merge->error_details, (uint64_t)error->origin.name << 32 | error->parameter,
                       (kind * MEMORY_ACCESS_COUNT + error->access) * USE_COUNT + error->use,
                       merge->error_details.count);
        struct memory_error uncounted = *error;
        uncounted.count = 0;
        memory_error_vector_intern(sum, &merge->errors, (uint64_t)source << 32 | error->stack,
                                   details, uncounted)
            ->count += error->count;
    }
}

static void add_suppressions(struct merge *merge, const struct suppression_vector *entries)
{
    struct suppression_vector *sum = &merge->sum->suppressions;
    VECTOR_EACH (entry, entries) {
        struct suppression *known = suppression_vector_intern(
            sum, &merge->suppressions, (uint64_t)entry->name << 32 | entry->file, entry->line,
            (struct suppression){entry->name, entry->file, .line = entry->line});
        amount_add(&known->leaks, entry->leaks);
        known->errors += entry->errors;
    }
}

static void add_notes(struct merge *merge, const struct u32_vector *texts, bool is_warning)
{
    VECTOR_EACH (text, texts) {
        struct note fresh = {*text, merge->sum->shares.count, 0, is_warning};
        note_vector_intern(&merge->notes, &merge->notes_by_text, *text, is_warning, fresh)
            ->share_count++;
    }
}

static void add_process(struct merge *merge, const struct recording *process)
{
    struct recording *sum = merge->sum;
    const struct process_info *from = &process->process;
    if (!sum->shares.count) {
        u32_vector_push_all(&sum->process.arguments, &from->arguments);
        sum->process.executable = from->executable;
        sum->process.start_unix_us = from->start_unix_us;
        sum->why_unchecked = process->why_unchecked;
    }
    sum->process.start_unix_us = min_u64(sum->process.start_unix_us, from->start_unix_us);
    sum->process.duration_us = max_u64(sum->process.duration_us, from->duration_us);
    sum->process.depth_limit = max_u64(sum->process.depth_limit, from->depth_limit);
    amount_add(&sum->inherited, process->inherited);
    amount_add(&sum->peak, process->peak);
    sum->peak_shares_approximate |= process->peak_shares_approximate;
    sum->sample_bytes = max_u64(sum->sample_bytes, process->sample_bytes);
    if (process->errors_checked)
        sum->uninitialised_checked =
            process->uninitialised_checked && (sum->uninitialised_checked || !sum->errors_checked);
    sum->errors_checked |= process->errors_checked;
    sum->translated_blocks += process->translated_blocks;
    sum->full_blocks += process->full_blocks;
    sum->usage.is_counted |= process->usage.is_counted;
    sum->usage.instructions = max_u64(sum->usage.instructions, process->usage.instructions);
    sum->leaks_checked |= process->leaks_checked;
    map_intern(&merge->processes, from->start_unix_us ^ hash_u64(from->pid), from->placement.host,
               0);
}

/* @process still has its own strings. */
static void add_gaps(struct merge *merge, const struct recording *process, const char *file)
{
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(process);
    bool has_other_gap = false;
    VECTOR_EACH (entry, &gaps.entries) {
        (entry->is_leaks_only ? recording_add_unchecked_leaks : recording_add_unchecked)(
            merge->sum, gaps_text(&gaps, entry->what), "%s", gaps_text(&gaps, entry->why));
        has_other_gap |= !entry->is_leaks_only;
    }
    uint32_t name = strings_intern(&merge->sum->strings, file);
    if (!process->errors_checked && !has_other_gap)
        u32_vector_push(&merge->without_errors, name);
    if (!process->leaks_checked && !gaps.entries.count)
        u32_vector_push(&merge->without_leaks, name);
}

struct error *merge_add(struct merge *merge, struct recording *process, const char *file)
{
    struct recording *sum = merge->sum;
    if (sum->shares.count && sum->costs.are_counted != process->costs.are_counted)
        return error_new("of %s and %s, one counts instructions and the other memory; merge each "
                         "kind by itself",
                         recording_text(sum, sum->shares.items[0].file), file);
    if (sum->shares.count && memcmp(&sum->costs.simulation, &process->costs.simulation,
                                    sizeof sum->costs.simulation) != 0)
        return error_new("%s and %s differ in what they simulate, so their "
                         "counts cannot be added",
                         recording_text(sum, sum->shares.items[0].file), file);
    if (sum->shares.count && sum->usage.is_counted != process->usage.is_counted)
        return error_new("of %s and %s, only one is from 'dowse usage'; merge each kind by itself",
                         recording_text(sum, sum->shares.items[0].file), file);
    merge->with_heap_graphs += process->snapshots.count || process->series.censuses.count;
    add_gaps(merge, process, file);
    merge_renumber(merge, process);
    add_process(merge, process);
    AUTO(free) uint32_t *sites = NEW_ARRAY(uint32_t, process->sites.count);
    for (size_t i = 0; i < process->sites.count; i++)
        sites[i] = add_site(&sum->sites, &merge->sites, &process->sites.items[i]);
    VECTOR_EACH (site, &process->mapping_sites)
        add_site(&sum->mapping_sites, &merge->mapping_sites, site);
    VECTOR_EACH (site, &process->pool_sites)
        add_site(&sum->pool_sites, &merge->pool_sites, site);
    add_leaks(&sum->leaks, &merge->leaks, &process->leaks, sites);
    add_leaks(&sum->suppressed_leaks, &merge->suppressed_leaks, &process->suppressed_leaks, sites);
    VECTOR_EACH (site, &process->copy_sites)
        add_site(&sum->copy_sites, &merge->copy_sites, site);
    add_errors(merge, &process->errors);
    crash_vector_push_all(&sum->crashes, &process->crashes);
    add_costs(merge, &process->costs);
    add_suppressions(merge, &process->suppressions);
    add_notes(merge, &process->warnings, true);
    add_notes(merge, &process->remarks, false);

    const struct process_info *from = &process->process;
    struct share share = {strings_intern(&sum->strings, file),
                          from->executable,
                          from->placement,
                          from->pid,
                          from->ending,
                          from->ending_code,
                          .leaks_checked = process->leaks_checked};
    outliers_measure(sum, process, &share);
    share_vector_push(&sum->shares, share);
    return NULL;
}

static void write_notes(struct merge *merge, bool are_warnings)
{
    struct recording *sum = merge->sum;
    void (*say)(struct recording *, const char *, ...) =
        are_warnings ? recording_warn : recording_remark;
    size_t count = 0;
    VECTOR_EACH (note, &merge->notes) {
        if (note->is_warning != are_warnings || ++count > MOST_NOTES)
            continue;
        const char *text = recording_text(sum, note->text);
        const char *file = recording_text(sum, sum->shares.items[note->first_share].file);
        if (note->share_count == sum->shares.count)
            say(sum, "%s", text);
        else if (note->share_count == 1)
            say(sum, "%s: %s", file, text);
        else
            say(sum, "%s and %u more: %s", file, note->share_count - 1, text);
    }
    if (count > MOST_NOTES)
        say(sum, "There are %zu more like these; --process shows those of one process.",
            count - MOST_NOTES);
}

static void warn_of_unchecked(struct recording *sum)
{
    const struct share *first = VECTOR_FIND(share, &sum->shares, !share->leaks_checked);
    size_t count = VECTOR_SUM(share, &sum->shares, share->leaks_checked ? 0 : 1);
    if (first && sum->leaks_checked)
        recording_warn(
            sum, "%zu of the %zu processes had no leak check (%s%s), so the leaks are the others'.",
            count, sum->shares.count, recording_text(sum, first->file), count > 1 ? ", ..." : "");
}

/* A check that only some of the processes had gives no verdict on the others. */
static void note_uneven_checks(struct merge *merge)
{
    struct recording *sum = merge->sum;
    for (size_t i = 0; sum->errors_checked && i < merge->without_errors.count; i++) {
        const char *file = recording_text(sum, merge->without_errors.items[i]);
        AUTO(free) char *what = memory_format("the memory errors of %s", file);
        recording_add_unchecked(sum, what, "only 'dowse check' looks for them");
    }
    for (size_t i = 0; sum->leaks_checked && i < merge->without_leaks.count; i++) {
        const char *file = recording_text(sum, merge->without_leaks.items[i]);
        AUTO(free) char *what = memory_format("the leaks of %s", file);
        recording_add_unchecked_leaks(sum, what, "it does not reach the process's end");
    }
}

static void remark_on_builds(struct recording *sum)
{
    SCOPED(map_deinit) struct map firsts = {0};
    for (uint32_t i = 0; i < sum->modules.count; i++) {
        uint32_t path = sum->modules.items[i].path;
        if (path && map_intern(&firsts, path, 0, i) != i && map_intern(&firsts, path, 1, i) == i)
            recording_remark(
                sum, "The processes ran different builds of %s, whose sites are kept apart.",
                recording_text(sum, path));
    }
}

struct recording *merge_finish(struct merge *merge)
{
    struct recording *sum = merge->sum;
    size_t repeats = sum->shares.count - merge->processes.count;
    if (repeats)
        recording_warn(
            sum,
            "%zu of the %zu recordings repeat%s a process that is there already, and count%s "
            "again.",
            repeats, sum->shares.count, repeats == 1 ? "s" : "", repeats == 1 ? "s" : "");
    warn_of_unchecked(sum);
    note_uneven_checks(merge);
    write_notes(merge, true);
    write_notes(merge, false);
    remark_on_builds(sum);
    if (merge->with_heap_graphs)
        recording_remark(
            sum, "Snapshots and censuses are not merged: they stay in the processes' own files.");
    outliers_find(sum);
    return sum;
}

static bool is_named(const struct recording *sum, const struct share *share, unsigned naming,
                     const char *which)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%u", share->pid);
    const char *file = recording_text(sum, share->file);
    const char *names[NAMING_COUNT] = {recording_text(sum, share->placement.rank), file,
                                       path_base(file), pid};
    return names[naming] && strcmp(names[naming], which) == 0;
}

struct error *merge_find_share(const struct recording *sum, const char *which, uint32_t *out)
{
    if (!sum->shares.count)
        return error_new("--process is for a recording that 'dowse merge' made");
    for (unsigned naming = 0; naming < NAMING_COUNT; naming++) {
        size_t count = 0;
        VECTOR_EACH (share, &sum->shares)
            if (is_named(sum, share, naming, which) && count++ == 0)
                *out = share - sum->shares.items;
        if (count == 1)
            return NULL;
        if (count)
            return error_new("'%s' names %zu processes; give a file or an ID, as 'dowse report "
                             "--json' lists them",
                             which, count);
    }
    return error_new("no process has the rank, file or ID '%s'", which);
}
