#include "report/profile/recording_json.h"

#include "analysis/sites/totals.h"
#include "recording/verdict.h"
#include "report/findings/crash_report.h"
#include "report/findings/suppressions_report.h"
#include "report/findings/usage_report.h"
#include "report/profile/resident_report.h"
#include "report/profile/summary.h"
#include "report/snapshot/snapshot_page.h"
#include "report/stack_json.h"

void json_amount_members(struct json *json, struct amount amount)
{
    json_number(json, "bytes", amount.bytes);
    json_number(json, "blocks", amount.blocks);
}

void json_amount(struct json *json, const char *key, struct amount amount)
{
    json_begin_object(json, key);
    json_amount_members(json, amount);
    json_end_object(json);
}

void json_amount_if(struct json *json, const char *key, bool is_known, struct amount amount)
{
    if (is_known)
        json_amount(json, key, amount);
    else
        json_null(json, key);
}

static void write_strings(struct json *json, const char *key, const struct recording *recording,
                          const struct u32_vector *strings)
{
    json_begin_array(json, key);
    VECTOR_EACH (string, strings)
        json_string(json, NULL, recording_text(recording, *string));
    json_end_array(json);
}

void recording_json_ending(struct json *json, enum ending ending, uint32_t code)
{
    static const char *const endings[ENDING_COUNT] = {"unknown", "exit", "signal", "exec",
                                                      "running"};
    json_string(json, "ending", endings[ending]);
    json_number_if(json, "exit_status", ending == ENDING_EXIT, code);
    json_number_if(json, "signal", ending == ENDING_SIGNAL, code);
}

void recording_json_placement(struct json *json, const struct recording *recording,
                              struct placement placement)
{
    const char *rank = recording_text(recording, placement.rank);
    json_number_if(json, "rank", rank, rank ? strtoull(rank, NULL, 10) : 0);
    json_string(json, "host", recording_text(recording, placement.host));
}

static void write_warnings(struct json *json, const struct recording *recording)
{
    SCOPED(strings_deinit) struct strings warnings = verdict_all_warnings(recording);
    json_strings(json, "warnings", &warnings.texts);
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    JSON_EACH (json, "unchecked", entry, &gaps.entries) {
        json_string(json, "what", gaps_text(&gaps, entry->what));
        json_string(json, "why", gaps_text(&gaps, entry->why));
    }
}

void recording_json_begin(struct json *json, const char *key, const struct recording *recording)
{
    json_begin_object(json, key);
    const struct process_info *process = &recording->process;
    json_begin_object(json, "process");
    json_number(json, "pid", process->pid);
    json_number(json, "parent_pid", process->parent_pid);
    json_string(json, "executable", recording_text(recording, process->executable));
    write_strings(json, "arguments", recording, &process->arguments);
    json_number(json, "start_unix_us", process->start_unix_us);
    json_number(json, "duration_us", process->duration_us);
    recording_json_ending(json, process->ending, process->ending_code);
    recording_json_placement(json, recording, process->placement);
    json_number(json, "depth_limit", process->depth_limit);
    json_end_object(json);
    json_number_if(json, "sample_bytes", recording->sample_bytes, recording->sample_bytes);
    write_warnings(json, recording);
}

static void write_heap_totals(struct json *json, const struct recording *recording,
                              const struct totals *totals)
{
    json_amount(json, "total", totals->total);
    json_amount(json, "peak", recording->peak);
    json_amount(json, "end", totals->end);
    json_amount(json, "inherited", recording->inherited);
    json_number(json, "short_lived", totals->short_lived);
    json_number(json, "peak_time_us", recording->peak_time_us);
    json_bool(json, "peak_shares_approximate", recording->peak_shares_approximate);
    json_number_if(json, "instructions", recording->usage.is_counted,
                   recording->usage.instructions);
}

void recording_json_leak_totals(struct json *json, const char *key,
                                const struct recording *recording)
{
    struct totals totals = totals_of(recording);
    if (recording->leaks_checked) {
        json_begin_object(json, key);
        for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
            json_amount(json, leak_kind_names[kind], totals.leaks[kind]);
        json_end_object(json);
    } else {
        json_null(json, key);
    }
    json_string(json, "why_unchecked",
                recording->leaks_checked ? NULL
                                         : recording_text(recording, recording->why_unchecked));
    suppressions_write_json(json, recording);
}

void recording_json_report(struct json *json, const struct recording *recording)
{
    struct totals totals = totals_of(recording);
    write_strings(json, "remarks", recording, &recording->remarks);
    write_heap_totals(json, recording, &totals);
    recording_json_leak_totals(json, "leaks", recording);
    json_number_if(json, "error_count", recording->errors_checked, recording->errors.count);
    crashes_write_json(json, recording);
    bool followed_bits = recording->uninitialised_checked;
    json_bool(json, "uninitialised_checked", followed_bits);
    json_number_if(json, "translated_blocks", followed_bits, recording->translated_blocks);
    json_number_if(json, "full_blocks", followed_bits, recording->full_blocks);
    usage_json_heap(json, recording, &totals.usage);
    resident_report_json(json, recording);
    JSON_EACH (json, "threads", thread, &recording->threads) {
        json_number(json, "number", thread->number);
        json_number_if(json, "tid", thread->tid, thread->tid);
        json_string(json, "name", recording_text(recording, thread->name));
    }
    JSON_EACH (json, "modules", module, &recording->modules) {
        json_string(json, "path", recording_text(recording, module->path));
        json_string(json, "build_id", recording_text(recording, module->build_id));
        json_string(json, "advice", recording_text(recording, module->advice));
    }
    JSON_EACH (json, "timeline", sample, &recording->timeline) {
        json_number(json, "time_us", sample->time_us);
        json_number(json, "heap_bytes", sample->heap_bytes);
        json_number(json, "resident_bytes", sample->resident_bytes);
    }
    snapshot_json_list(json, recording);
    shares_write_json(json, recording);
}

static void write_origin(struct json *json, const struct recording *recording,
                         const struct site *sum)
{
    json_string(json, "allocator",
                sum->allocator == NO_INDEX ? NULL : allocator_names[sum->allocator]);
    bool one_thread = sum->thread != NO_INDEX;
    json_number_if(json, "thread", one_thread,
                   one_thread ? recording->threads.items[sum->thread].number : 0);
}

static void write_figures(struct json *json, const struct recording *recording,
                          const struct group *group)
{
    json_amount(json, "total", group->sum.total);
    json_amount(json, "peak", group->sum.peak);
    json_amount(json, "end", group->sum.end);
    json_amount(json, "maximum", group->sum.maximum);
    json_bool(json, "maximum_is_upper_bound", group->site_count > 1);
    json_number(json, "lifetime_us", group->sum.lifetime_us);
    json_number(json, "short_lived", group->sum.short_lived);
    if (recording->usage.is_counted)
        usage_json_figures(json, &group->sum.usage);
}

static void write_tree(struct json *json, struct stack_json *stacks,
                       const struct tree_node_vector *tree)
{
    json_begin_array(json, "tree");
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_node *node = &tree->items[i];
        json_begin_object(json, NULL);
        write_figures(json, stacks->recording, &node->group);
        if (node->left_out) {
            json_null(json, "frame");
            json_number(json, "left_out", node->left_out);
        } else {
            stack_json_frame(stacks, json, "frame", node->group.place);
        }
        json_begin_array(json, "callers");
        uint32_t next_depth = i + 1 < tree->count ? node[1].depth : 0;
        for (uint32_t open = node->depth + 1; open > next_depth; open--) {
            json_end_array(json);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

void recording_json_top(struct json *json, const struct recording *recording,
                        const struct listing *listing)
{
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = listing->grouping};
    struct totals totals = totals_of(recording);
    write_heap_totals(json, recording, &totals);
    json_begin_object(json, "selected");
    write_figures(json, recording, &listing->matched);
    json_end_object(json);
    JSON_EACH (json, "sites", group, VECTOR_FIRST(listing->groups, listing->shown)) {
        write_figures(json, recording, group);
        if (recording->usage.is_counted)
            usage_json_details(json, recording, group, listing->grouping);
        write_origin(json, recording, &group->sum);
        stack_json_members(&stacks, json, group->place);
    }
    if (listing->tree)
        write_tree(json, &stacks, listing->tree);
}

void recording_json_leaks(struct json *json, const struct recording *recording,
                          const struct listing *listing)
{
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = listing->grouping};
    recording_json_leak_totals(json, "totals", recording);
    json_amount_if(json, "selected", recording->leaks_checked, listing->matched.sum.end);
    JSON_EACH (json, "records", group, VECTOR_FIRST(listing->groups, listing->shown)) {
        json_string(json, "kind", leak_kind_names[group->kind]);
        json_amount_members(json, group->sum.end);
        write_origin(json, recording, &group->sum);
        stack_json_members(&stacks, json, group->place);
    }
}
