#include "capture/import/costs.h"

#include <string.h>

#include "capture/import/data_misses.h"

/* Where nothing says where functions begin, a stretch of code ends at a gap of this much that did
 * not run: the larger, if it began at the target of a call. */
enum {
    GAP_IN_STRETCH_BYTES = 256,
    GAP_IN_FUNCTION_BYTES = 4096,
};

struct used_record {
    uint64_t frame;
    uint32_t record;
};

DEFINE_VECTOR(used_record_vector, struct used_record)

struct cost_import {
    struct recording *recording;
    struct cost_copy copy;
    struct used_record_vector used; /* by address */
    struct u64_vector frames;       /* of every instruction, by address; a stack is its index */
    uint32_t *first_stacks;         /* for each record that is used */
};

DEFINE_ORDER(compare_used, struct used_record, frame)

/* Where calls were omitted, the entries that were noted still tell functions apart. */
static bool is_bare_entry(const struct cost_copy *copy, uint32_t record)
{
    return !copy->calls.count && copy->counts.count && copy->records[record].kind == COST_FUNCTION;
}

static void find_used_records(struct cost_import *import)
{
    const struct cost_copy *copy = &import->copy;
    AUTO(free) bool *is_used = NEW_ARRAY(bool, copy->record_count);
    VECTOR_EACH (count, &copy->counts)
        is_used[count->record] = true;
    VECTOR_EACH (tally, &copy->tallies)
        is_used[tally->record] = true;
    VECTOR_EACH (call, &copy->calls) {
        is_used[call->callee] = true;
        if (call->site != NO_INDEX)
            is_used[call->site] = true;
    }
    VECTOR_EACH (extra, &copy->extras) {
        is_used[extra->site] = true;
        if (extra->other != NO_INDEX)
            is_used[extra->other] = true;
    }
    for (uint32_t i = 0; i < copy->record_count; i++)
        if (is_used[i] || is_bare_entry(copy, i))
            used_record_vector_push(&import->used, (struct used_record){copy->records[i].frame, i});
    VECTOR_SORT(&import->used, compare_used);
}

/* Blocks come in order and overlap a little, so the place is near the end. */
static uint32_t insert_frame(struct u64_vector *frames, uint64_t frame)
{
    size_t place = frames->count;
    while (place && frames->items[place - 1] >= frame)
        place--;
    if (place < frames->count && frames->items[place] == frame)
        return place;
    u64_vector_push(frames, frame);
    for (size_t i = frames->count - 1; i > place; i--)
        frames->items[i] = frames->items[i - 1];
    frames->items[place] = frame;
    return place;
}

/* Nothing later goes before the first instruction of a record, so its place is final. */
static void list_instructions(struct cost_import *import)
{
    VECTOR_EACH (used, &import->used) {
        const struct cost_record *record = &import->copy.records[used->record];
        uint64_t frame = record->frame;
        import->first_stacks[used->record] = insert_frame(&import->frames, frame);
        for (unsigned i = 1; i < record->count; i++)
            insert_frame(&import->frames, frame += cost_record_length(record, i - 1));
    }
}

/* Whether the instruction has a symbol that covers nothing after it. */
static bool is_label(const struct namer *namer, const struct location *location)
{
    const struct known_module *module = namer_module(namer, location->module);
    return module && module->symbolizer &&
           symbolizer_lookup(module->symbolizer, location->offset).function_start ==
               location->offset &&
           !symbolizer_lookup(module->symbolizer, location->offset + 1).function_start;
}

/* Assembly code, such as the loader's `_start`, may have neither a size nor an unwind table. Then
 * all that follows its label is one function, further labels too, up to the target of a call or a
 * function's symbol. */
static void extend_labels(struct cost_import *import, const struct namer *namer,
                          const bool *is_entry, const bool *has_function)
{
    struct recording *recording = import->recording;
    const struct u64_vector *frames = &import->frames;
    uint32_t host = NO_INDEX;
    for (size_t i = 0; i < frames->count; i++) {
        const struct location *location =
            &recording->locations.items[recording->stacks.items[i].location];
        struct frame *frame =
            &recording->frames.items[location->first_frame + location->frame_count - 1];
        bool starts_code = has_function[i] && i + 1 < frames->count && !has_function[i + 1] &&
                           is_label(namer, location);
        bool is_inner =
            starts_code ? !symbolizer_is_function(namer_module(namer, location->module)->symbolizer,
                                                  location->offset)
                        : !has_function[i];
        if (host != NO_INDEX && !is_entry[i] && is_inner &&
            frames->items[i] - frames->items[i - 1] <= GAP_IN_STRETCH_BYTES)
            frame->function = host;
        else
            host = starts_code ? frame->function : NO_INDEX;
    }
}

static void name_instructions(struct cost_import *import, struct namer *namer)
{
    const struct u64_vector *frames = &import->frames;
    AUTO(free) bool *is_entry = NEW_ARRAY(bool, frames->count);
    AUTO(free) bool *has_function = NEW_ARRAY(bool, frames->count);
    VECTOR_EACH (call, &import->copy.calls)
        is_entry[import->first_stacks[call->callee]] = true;
    VECTOR_EACH (used, &import->used)
        if (is_bare_entry(&import->copy, used->record))
            is_entry[import->first_stacks[used->record]] = true;
    location_vector_reserve(&import->recording->locations, frames->count);
    stack_node_vector_reserve(&import->recording->stacks, frames->count);
    size_t stretch = 0;
    for (size_t i = 0; i < frames->count; i++) {
        uint64_t most_gap = is_entry[stretch] ? GAP_IN_FUNCTION_BYTES : GAP_IN_STRETCH_BYTES;
        if (is_entry[i] || (i && frames->items[i] - frames->items[i - 1] > most_gap))
            stretch = i;
        uint32_t location =
            namer_add_instruction(namer, frames->items[i],
                                  ledger_frame_address(frames->items[stretch]), &has_function[i]);
        stack_node_vector_push(&import->recording->stacks,
                               (struct stack_node){location, STACK_COMPLETE});
        if (has_function[i] && i + 1 < frames->count)
            stretch = i + 1;
    }
    extend_labels(import, namer, is_entry, has_function);
}

/** One thread's costs, by stack. There are no events without a simulation. */
struct thread_sums {
    uint64_t *counts;
    struct simulated_counts *events;
};

static void spread(const struct cost_import *import, const struct cost_count *count,
                   struct thread_sums sums)
{
    const struct cost_record *record = &import->copy.records[count->record];
    uint32_t stack = import->first_stacks[count->record];
    uint64_t frame = record->frame;
    for (unsigned i = 0; i < record->count; frame += cost_record_length(record, i++)) {
        while (import->frames.items[stack] != frame)
            stack++;
        sums.counts[stack] += count->count;
        if (sums.events && record->kind == COST_BLOCK)
            cost_uses_add(&sums.events[stack], cost_record_uses(record, i), count->count);
    }
}

/* Leaves the sums zeroed. An instruction in .plt has events, though its count is its caller's. */
static void take_sums(struct cost_import *import, uint32_t thread, struct thread_sums sums)
{
    static const struct simulated_counts none;
    struct costs *costs = &import->recording->costs;
    for (uint32_t stack = 0; stack < import->frames.count; stack++) {
        if (!sums.counts[stack] &&
            (!sums.events || memcmp(&sums.events[stack], &none, sizeof none) == 0))
            continue;
        instruction_cost_vector_push(&costs->instructions,
                                     (struct instruction_cost){stack, thread, sums.counts[stack]});
        sums.counts[stack] = 0;
        if (sums.events) {
            simulated_counts_vector_push(&costs->instruction_events, sums.events[stack]);
            sums.events[stack] = none;
        }
    }
}

static void add_instruction_costs(struct cost_import *import)
{
    const struct cost_copy *copy = &import->copy;
    size_t stack_count = import->frames.count;
    instruction_cost_vector_reserve(&import->recording->costs.instructions, stack_count);
    AUTO(free) uint64_t *counts = NEW_ARRAY(uint64_t, stack_count);
    AUTO(free)
    struct simulated_counts *events =
        copy->simulation.parts ? NEW_ARRAY(struct simulated_counts, stack_count) : NULL;
    size_t next_count = 0, next_tally = 0;
    for (uint32_t thread = 0; thread < copy->threads.count; thread++) {
        while (next_count < copy->counts.count && copy->counts.items[next_count].thread == thread)
            spread(import, &copy->counts.items[next_count++], (struct thread_sums){counts, events});
        while (events && next_tally < copy->tallies.count &&
               copy->tallies.items[next_tally].thread == thread) {
            const struct cost_tally *tally = &copy->tallies.items[next_tally++];
            SIMULATED(events[import->first_stacks[tally->record]], tally->event) += tally->count;
        }
        take_sums(import, thread, (struct thread_sums){counts, events});
    }
}

static void add_calls_and_threads(struct cost_import *import)
{
    struct recording *recording = import->recording;
    VECTOR_EACH (call, &import->copy.calls) {
        if (import->copy.simulation.parts)
            simulated_counts_vector_push(&recording->costs.call_events, call->events);
        call_cost_vector_push(
            &recording->costs.calls,
            (struct call_cost){call->site == NO_INDEX ? NO_INDEX : import->first_stacks[call->site],
                               import->first_stacks[call->callee], call->thread, call->calls,
                               call->recursive_calls, call->inclusive});
    }
    VECTOR_EACH (thread, &import->copy.threads)
        thread_vector_push(&recording->threads,
                           (struct thread){recording->threads.count + 1, thread->tid,
                                           strings_intern(&recording->strings,
                                                          *thread->name ? thread->name : NULL)});
}

static void add_extras(struct cost_import *import)
{
    VECTOR_EACH (extra, &import->copy.extras) {
        bool is_conditional =
            cost_record_length(&import->copy.records[extra->site], 1) == JUMP_IS_CONDITIONAL;
        uint32_t other = extra->other == NO_INDEX ? NO_INDEX : import->first_stacks[extra->other];
        extra_cost_vector_push(&import->recording->costs.extras,
                               (struct extra_cost){import->first_stacks[extra->site], other,
                                                   extra->thread, extra->kind, is_conditional,
                                                   extra->count});
    }
}

static void import_deinit(struct cost_import *import)
{
    cost_copy_deinit(&import->copy);
    used_record_vector_deinit(&import->used);
    u64_vector_deinit(&import->frames);
    free(import->first_stacks);
}

void costs_import(struct recording *recording, const struct ledger *ledger, struct namer *namer,
                  struct cost_cuts *cuts)
{
    SCOPED(import_deinit) struct cost_import import = {.recording = recording};
    recording->costs.are_counted = true;
    AUTO(error_destroy) struct error *error = cost_copy_init(&import.copy, ledger);
    if (error) {
        recording_warn(recording, "Nothing was counted: %s.", error->message);
        return;
    }
    if (cuts) {
        cost_cuts_apply(cuts, &import.copy);
        recording->costs.part = cuts->next;
    }
    recording->costs.simulation = import.copy.simulation;
    import.first_stacks = NEW_ARRAY(uint32_t, import.copy.record_count);
    find_used_records(&import);
    list_instructions(&import);
    name_instructions(&import, namer);
    add_instruction_costs(&import);
    add_calls_and_threads(&import);
    add_extras(&import);
    data_misses_import(recording, &import.copy, namer);
}

void costs_read_ahead(const struct ledger *ledger, const struct known_module_vector *modules,
                      uint32_t *next)
{
    SCOPED(u64_vector_deinit) struct u64_vector frames = {0};
    cost_file_new_functions(ledger, next, &frames);
    VECTOR_EACH (frame, &frames) {
        uint32_t number = ledger_frame_module(*frame);
        const struct known_module *module = number < modules->count ? modules->items[number] : NULL;
        if (module && module->symbolizer)
            symbolizer_lookup(module->symbolizer, ledger_frame_address(*frame));
    }
}
