#include "probes/calls/calls_collection.h"

#include <string.h>

#include "base/message.h"
#include "engine/cache/cache.h"
#include "engine/services/stops.h"
#include "probes/calls/calls_modules.h"
#include "probes/common.h"
#include "probes/requests/core.h"

#define HAS(bits, trigger) ((bits) >> (trigger)&1)

enum cost_request {
    REQUEST_DUMP = TOOL_REQUESTS('C', 'T'),
    REQUEST_ZERO,
    REQUEST_TOGGLE,
    REQUEST_DUMP_AT,
    REQUEST_START,
    REQUEST_STOP,
    REQUEST_CACHEGRIND_START = TOOL_REQUESTS('C', 'G'),
    REQUEST_CACHEGRIND_STOP,
};

_Static_assert(offsetof(struct cost_edge, unused) % 2 == 0, "only a trigger's `active` is odd");

struct collection_options calls_collection;
bool calls_are_started;
void (*calls_on_restart)(void);

static void decide(struct engine_thread *thread)
{
    struct calls_thread *own = calls_thread(thread);
    own->is_collecting = calls_are_started && !own->is_paused &&
                         (own->within_count || !HAS(calls_collection.triggers, TRIGGER_WITHIN));
}

void calls_collection_start(void)
{
    calls_collection = process.ledger.control->calls.collection;
    calls_are_started = !calls_collection.starts_stopped;
    calls_are_limited = calls_collection.starts_stopped || calls_collection.starts_paused ||
                        HAS(calls_collection.triggers, TRIGGER_WITHIN) ||
                        HAS(calls_collection.triggers, TRIGGER_TOGGLE);
}

void calls_collection_thread_created(struct engine_thread *thread)
{
    calls_thread(thread)->is_paused = calls_collection.starts_paused;
    calls_thread(thread)->within_count = 0;
    decide(thread);
}

struct cut_request {
    enum cost_cut cut;
    const char *text;
};

static void ask_for_cut(struct engine_thread *thread, const void *data)
{
    const struct cut_request *request = data;
    if (process.has_ledger)
        letters_ask(&process.ledger, LETTER_COSTS,
                    calls_thread(thread)->area << CUT_AREA_SHIFT | request->cut, request->text);
}

/* The other threads rest, so that dowse finds all their counts of one moment. */
void calls_collection_cut(struct engine_thread *thread, enum cost_cut cut, const char *text)
{
    struct cut_request request = {cut, text};
    if (thread->is_leaving || thread->is_guest)
        ask_for_cut(thread, &request);
    else
        stops_run(thread, ask_for_cut, &request);
}

static uint32_t function_of(const struct calls_frame *open)
{
    return open->active - TRIGGER_IS_OPEN_BYTE;
}

static uint8_t *triggers_of(struct engine_thread *thread, uint32_t function)
{
    return calls_slot(thread, function + TRIGGER_BITS_BYTE);
}

static void pass(struct engine_thread *thread, unsigned triggers, int step)
{
    calls_thread(thread)->is_paused ^= HAS(triggers, TRIGGER_TOGGLE);
    calls_thread(thread)->within_count += HAS(triggers, TRIGGER_WITHIN) ? step : 0;
    decide(thread);
}

/* A coroutine may come back to a function that has been entered again since. */
void calls_collection_open(struct engine_thread *thread, struct calls_frame *frame)
{
    struct call call = frame->call;
    bool *is_open = calls_slot(thread, call.function + TRIGGER_IS_OPEN_BYTE);
    frame->edge = COST_NO_EDGE;
    frame->active = COST_NO_EDGE + offsetof(struct cost_edge, unused);
    if (*is_open)
        return;
    *is_open = true;
    *triggers_of(thread, call.function) = call.site;
    frame->active = call.function + TRIGGER_IS_OPEN_BYTE;
    pass(thread, call.site, 1);
}

void calls_collection_suspend(struct engine_thread *thread, struct calls_frame *frame)
{
    uint32_t function = function_of(frame);
    unsigned triggers = *triggers_of(thread, function) % (1 << TRIGGER_COUNT);
    *(bool *)calls_slot(thread, frame->active) = false;
    pass(thread, triggers, -1);
    frame->call = (struct call){triggers, triggers ? function : 0};
}

static void dump_after(struct engine_thread *thread, uint32_t function)
{
    if (HAS(*triggers_of(thread, function), TRIGGER_DUMP_AFTER))
        calls_collection_cut(thread, CUT_AFTER, MESSAGE("%lu", (uint64_t)function)->text);
}

void calls_collection_close(struct engine_thread *thread, struct calls_frame *frame)
{
    dump_after(thread, function_of(frame));
    calls_collection_suspend(thread, frame);
}

static void on_entry(struct engine_thread *thread, const void *data)
{
    struct calls_frame frame = {{thread->registers[RSP]}, .call = *(const struct call *)data};
    if (!calls_are_started)
        frame.call.site &= 1 << TRIGGER_WITHIN;
    if (HAS(frame.call.site, TRIGGER_DUMP_BEFORE))
        calls_collection_cut(thread, CUT_BEFORE,
                             MESSAGE("%lu", (uint64_t)frame.call.function)->text);
    else if (HAS(frame.call.site, TRIGGER_ZERO_BEFORE))
        calls_collection_cut(thread, CUT_ZERO, NULL);
    if (frame.call.site)
        call_stack_open(thread, &frame.common);
}

void calls_collection_entered(struct ops *ops, uint64_t frame, uint32_t function)
{
    struct call call = {calls_triggers_at(frame), function};
    if (!call.site)
        return;
    struct op_label done = ops_label(ops);
    ops_branch(ops, op_sized(op_own(function + TRIGGER_IS_OPEN_BYTE), 1), IS_UNEQUAL,
               op_constant(false), done);
    ops_call(ops, on_entry, &call, sizeof call);
    ops_land(ops, done);
}

/* The code that pops the frame still needs it as it is. */
static void on_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct calls_frame copy = *(const struct calls_frame *)thread->top_frame;
    calls_collection_close(thread, &copy);
}

void calls_collection_popped(struct ops *ops, struct op_value active)
{
    if (!calls_collection.triggers)
        return;
    struct op_label is_trigger = ops_label(ops), done = ops_label(ops);
    ops_branch(ops, active, SHARES_BITS, op_constant(TRIGGER_IS_OPEN_BYTE), is_trigger);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, is_trigger);
    ops_call(ops, on_return, NULL, 0);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

/* Callgrind forgets all calls at a stop and at the end, as if they had returned. */
static void spend_triggers(struct engine_thread *thread)
{
    for (const struct call_frame *frame = thread->top_frame;
         calls_collection.triggers && frame > call_stack_bottom(thread);
         frame = call_stack_step(frame, -1)) {
        const struct calls_frame *open = (const struct calls_frame *)frame;
        if (!calls_frame_is_trigger(open))
            continue;
        uint8_t *triggers = triggers_of(thread, function_of(open));
        if (HAS(*triggers, TRIGGER_DUMP_AFTER))
            ask_for_cut(thread, &(struct cut_request){
                                    CUT_AFTER, MESSAGE("%lu", (uint64_t)function_of(open))->text});
        *triggers &= ~(1 << TRIGGER_DUMP_AFTER | (calls_are_started ? 0 : 1 << TRIGGER_TOGGLE));
    }
}

void calls_collection_end(struct engine_thread *thread)
{
    if (!thread->is_guest)
        spend_triggers(thread);
}

/* Until something is first left out, translated code counts without asking whether it should. */
static void limit(struct engine_thread *thread, const void *unused)
{
    (void)thread, (void)unused;
    engine_lock();
    if (!calls_are_limited)
        cache_invalidate_all();
    calls_are_limited = true;
    engine_unlock();
}

/* As in Callgrind, each thread then collects as it did at its start. */
static void restart(struct engine_thread *thread, const void *is_started)
{
    if (calls_are_started == *(const bool *)is_started)
        return;
    limit(thread, NULL);
    engine_lock();
    calls_are_started = !calls_are_started;
    THREADS_EACH (each) {
        if (!stops_includes(each))
            continue;
        spend_triggers(each);
        calls_thread(each)->is_paused = calls_collection.starts_paused;
        decide(each);
    }
    if (calls_on_restart)
        calls_on_restart();
    engine_unlock();
}

static void dump_at(struct engine_thread *thread, uint64_t address)
{
    char text[sizeof((struct letter *)0)->text] = "";
    for (size_t i = 0; i + 1 < sizeof text && program_read(&text[i], address + i, 1) && text[i];
         i++)
        continue;
    calls_collection_cut(thread, CUT_NAMED_REQUEST, text);
}

/* Each of Valgrind's tools takes no notice of the other's requests. `dowse calls` serves both. */
static bool is_ours(uint64_t number)
{
    const char *tool = core_requests_tool();
    if (calls_collection.ignores_requests)
        return false;
    if (number >> 16 == REQUEST_DUMP >> 16)
        return !tool || strcmp(tool, "callgrind") == 0;
    return number >> 16 == REQUEST_CACHEGRIND_START >> 16 &&
           (!tool || strcmp(tool, "cachegrind") == 0);
}

void calls_collection_serve(struct engine_thread *thread, struct client_request *request)
{
    if (!is_ours(request->number)) {
        core_requests_serve(thread, request);
        return;
    }
    bool starts = request->number == REQUEST_START || request->number == REQUEST_CACHEGRIND_START;
    if (process.has_ledger)
        process.ledger.header->calls.has_had_requests = true;
    switch (request->number) {
    case REQUEST_DUMP:
    case REQUEST_ZERO:
        calls_collection_cut(thread, request->number == REQUEST_DUMP ? CUT_REQUEST : CUT_ZERO,
                             NULL);
        break;
    case REQUEST_DUMP_AT:
        dump_at(thread, request->arguments[0]);
        break;
    case REQUEST_TOGGLE:
        if (!calls_are_limited)
            stops_run(thread, limit, NULL);
        pass(thread, 1 << TRIGGER_TOGGLE, 0);
        break;
    case REQUEST_START:
    case REQUEST_STOP:
    case REQUEST_CACHEGRIND_START:
    case REQUEST_CACHEGRIND_STOP:
        if (starts != calls_are_started)
            stops_run(thread, restart, &starts);
        break;
    default:
        core_requests_note_unserved(request, NULL);
    }
}
