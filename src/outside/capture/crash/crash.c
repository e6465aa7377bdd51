#include "capture/crash/crash.h"

#include <signal.h>

#include "capture/crash/scene.h"
#include "capture/import/thread_names.h"

enum {
    LEAST_RECURSIVE_CALLS = 16
};

DEFINE_VECTOR(loose_frame_vector, struct loose_frame)

struct kept_stack {
    struct loose_frame_vector frames; /* innermost first */
    uint32_t end;
};

struct crash_findings {
    struct crash crash; /* without its strings and its stacks */
    struct diagnosis diagnosis;
    struct ledger_signal signal;
    struct thread_name thread_name;
    struct kept_stack ending, cause, entry;
};

static struct kept_stack keep_stack(const struct crash_scene *scene, size_t first, uint32_t most)
{
    size_t end = min_u64(first + most, scene->pcs.count);
    struct kept_stack stack = {.end = end < scene->pcs.count ? STACK_CUT : scene->end};
    for (size_t i = first; i < end; i++) {
        struct loose_frame frame;
        frame.module = scene_module(scene, scene->pcs.items[i], &frame.offset);
        frame.bias = scene->pcs.items[i] - frame.offset;
        loose_frame_vector_push(&stack.frames, frame);
    }
    return stack;
}

/* The frames of one function, counted from that of the fault. */
struct function_calls {
    uint64_t count;
    size_t first, second, last;
};

DEFINE_VECTOR(function_calls_vector, struct function_calls)

/* A parser's recursion has no fixed cycle, but it has a function that comes most often. Of those in
 * one cycle, whose counts are about equal, this picks the innermost. */
static struct function_calls find_commonest(const struct crash_scene *scene)
{
    SCOPED(function_calls_vector_deinit) struct function_calls_vector functions = {0};
    SCOPED(map_deinit) struct map by_pc = {0}, by_start = {0};
    for (size_t i = 0; i < scene->pcs.count - scene->fault.frame; i++) {
        uint64_t pc = scene->pcs.items[scene->fault.frame + i];
        uint32_t index = map_find(&by_pc, pc, 0);
        if (index == NO_INDEX) {
            uint64_t start = target_unwinder_function(scene->code.unwinder, pc).start ?: pc;
            index = map_intern(&by_pc, pc, 0, map_intern(&by_start, start, 0, functions.count));
        }
        if (index == functions.count)
            function_calls_vector_push(&functions, (struct function_calls){.first = i});
        struct function_calls *calls = &functions.items[index];
        if (++calls->count == 2)
            calls->second = i;
        calls->last = i;
    }
    struct function_calls commonest = {0};
    VECTOR_EACH (calls, &functions)
        if (calls->count > commonest.count + 1)
            commonest = *calls;
    return commonest;
}

static void keep_recursion(const struct crash_scene *scene, uint32_t depth_limit,
                           struct crash_findings *findings)
{
    struct function_calls calls = find_commonest(scene);
    if (calls.count < LEAST_RECURSIVE_CALLS || calls.first >= depth_limit)
        return;
    findings->crash.recursion_calls = calls.count;
    findings->crash.recursion_depth = calls.first;
    findings->crash.round_depth = min_u64(calls.second, depth_limit);
    findings->entry = keep_stack(scene, scene->fault.frame + calls.last + 1, depth_limit);
}

struct crash_findings *crash_examine(const struct ledger *ledger, struct module_cache *cache,
                                     uint32_t depth_limit)
{
    SCOPED(scene_deinit) struct crash_scene scene;
    if (!scene_init(&scene, ledger, cache))
        return NULL;
    struct crash_findings *findings = NEW(struct crash_findings);
    struct diagnosis *diagnosis = &findings->diagnosis;
    if (scene.fault.signal)
        diagnose_fault(&scene, diagnosis);
    else if (scene.signal.number == SIGABRT && scene_is_self_sent(&scene))
        diagnose_abort(&scene, diagnosis);
    else
        diagnose_signal(&scene, diagnosis);
    findings->crash = (struct crash){.pid = scene.pid,
                                     .tid = scene.tid,
                                     .signal = scene.signal.number,
                                     .code = scene.signal.code,
                                     .sender_pid = scene.signal.sender_pid,
                                     .cause = diagnosis->cause,
                                     .access = diagnosis->access,
                                     .has_address = diagnosis->has_address,
                                     .address = diagnosis->address};
    findings->signal = scene.signal;
    findings->thread_name = thread_name_read(scene.pid, scene.tid);
    findings->ending = keep_stack(&scene, 0, depth_limit);
    findings->cause = keep_stack(&scene, scene.fault.frame, depth_limit);
    if (diagnosis->cause == CRASH_STACK_EXHAUSTED)
        keep_recursion(&scene, depth_limit, findings);
    return findings;
}

void crash_findings_destroy(struct crash_findings *findings)
{
    if (!findings)
        return;
    buffer_deinit(&findings->diagnosis.explanation);
    buffer_deinit(&findings->diagnosis.message);
    loose_frame_vector_deinit(&findings->ending.frames);
    loose_frame_vector_deinit(&findings->cause.frames);
    loose_frame_vector_deinit(&findings->entry.frames);
    free(findings);
}

static uint32_t name_stack(struct namer *namer, const struct kept_stack *kept)
{
    uint32_t stack = kept->end;
    for (size_t i = kept->frames.count; i--;)
        stack = namer_add_callee(namer, stack, &kept->frames.items[i]);
    return stack;
}

static uint32_t intern(struct recording *recording, const char *text, size_t length)
{
    return length ? strings_format(&recording->strings, "%.*s", (int)length, text) : NO_STRING;
}

/* 0 if the thread has no record. */
static uint32_t number_thread(const struct import *import, const struct crash *crash)
{
    const struct thread *known =
        VECTOR_FIND(thread, &import->recording->threads, thread->tid == crash->tid);
    if (known || crash->tid == crash->pid)
        return known ? known->number : 1;
    for (uint32_t i = 1; i < import->ledger->counts[LEDGER_THREADS]; i++)
        if (import->ledger->threads[i].tid == crash->tid)
            return import->thread_numbers[i];
    return 0;
}

/* The probe reports an overflow of the stack only if that kills at once, since a program may
 * recover from one. Rust's handler does not: it aborts. */
static void add_exhaustion(struct recording *recording, const struct crash *crash)
{
    if (!recording->errors_checked || !crash->thread_number ||
        VECTOR_ANY(error, &recording->errors, error->kind == MEMORY_STACK_EXHAUSTED))
        return;
    struct thread_vector *threads = &recording->threads;
    const struct thread *known =
        VECTOR_FIND(thread, threads, thread->number == crash->thread_number);
    struct thread fresh = {crash->thread_number, crash->tid, crash->thread_name};
    uint32_t thread =
        known ? (uint32_t)(known - threads->items) : thread_vector_push(threads, fresh);
    memory_error_vector_push(&recording->errors,
                             (struct memory_error){.kind = MEMORY_STACK_EXHAUSTED,
                                                   .access = crash->access,
                                                   .count = 1,
                                                   .time_us = recording->process.duration_us,
                                                   .thread = thread,
                                                   .stack = crash->stack,
                                                   .address = crash->address,
                                                   .signal = SIGSEGV,
                                                   .thread_name = crash->thread_name});
}

void crash_import(struct import *import, const struct crash_findings *findings)
{
    struct recording *recording = import->recording;
    const struct diagnosis *diagnosis = &findings->diagnosis;
    const char *routine = findings->signal.routine, *name = findings->thread_name.text;
    struct crash crash = findings->crash;
    crash.thread_number = number_thread(import, &crash);
    crash.thread_name = strings_intern(&recording->strings, *name ? name : NULL);
    crash.routine = strings_intern(&recording->strings, *routine ? routine : NULL);
    crash.explanation =
        intern(recording, diagnosis->explanation.items, diagnosis->explanation.count);
    crash.message = intern(recording, diagnosis->message.items, diagnosis->message.count);
    crash.ending_stack = name_stack(import->namer, &findings->ending);
    crash.stack = name_stack(import->namer, &findings->cause);
    if (findings->entry.frames.count)
        crash.entry_plus_one = name_stack(import->namer, &findings->entry) + 1;
    crash_vector_push(&recording->crashes, crash);
    if (crash.cause == CRASH_STACK_EXHAUSTED)
        add_exhaustion(recording, &crash);
}
