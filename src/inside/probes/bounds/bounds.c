#include "probes/bounds/bounds.h"

#include <string.h>

#include "probes/bounds/accesses.h"
#include "probes/bounds/areas.h"
#include "probes/bounds/calls.h"
#include "probes/bounds/dead.h"
#include "probes/bounds/judge.h"
#include "probes/bounds/smashes.h"

void bounds_thread_started(struct engine_thread *thread)
{
    struct bounds_thread *own = bounds_thread(thread);
    own->record_count = 0;
    own->stack = own_stack_at(heap_thread(thread)->stack_top);
    own->used_stack = range_at(heap_thread(thread)->stack_top, 0);
    own->claimed = own->claimed_dead = (struct range){0};
    memset(own->escapes, 0, sizeof own->escapes);
    own->awaited.call = NULL;
}

static void add_fact(struct ops *ops, const struct instruction *instruction,
                     struct known_fact *known)
{
    static callout_function *const callouts[FACT_KIND_COUNT] = {
        [FACT_ENTER] = areas_on_entry,
        [FACT_TRIM] = areas_on_trim,
        [FACT_RETURNED] = calls_on_return,
        [FACT_SIZE] = areas_on_size,
    };
    if (callouts[known->fact.kind])
        ops_call(ops, callouts[known->fact.kind], &known, sizeof(struct known_fact *));
    else if (known->fact.kind == FACT_CALL)
        calls_add_fact(ops, known);
    else if (known->fact.kind == FACT_LEAVE)
        dead_add_escape_test(ops, known);
    else
        accesses_add_fact(ops, instruction, known);
    ops_finish(ops);
}

void bounds_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (!check_options.checks_bounds || heap_is_own_code(plan->address))
        return;
    struct fact_span facts = outlines_at(instruction->address);
    for (struct known_fact *known = facts.first; known < facts.end; known++)
        if (known->fact.kind == FACT_CALL || !outlines_is_retired(known))
            add_fact(ops, instruction, known);
    smashes_add_guard(ops, plan, index);
    dead_add_code(ops, plan, index);
}

void bounds_check_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    struct range bytes = buffer->bytes;
    if (!check_options.checks_bounds || slots_contain(bytes.start) ||
        range_contains(bounds_thread(thread)->claimed, bytes.start) ||
        range_contains(bounds_thread(thread)->claimed_dead, bytes.start))
        return;
    struct mistake mistake = {.access = buffer->is_written ? MEMORY_WRITE : MEMORY_READ,
                              .system_call = buffer->call,
                              .parameter = buffer->parameter};
    struct located_pointer pointer = {.address = bytes.start};
    if (dead_check(thread, bytes, thread->registers[RSP] - RED_ZONE_BYTES, mistake) ||
        (areas_find(thread, bytes.start, &pointer.area) &&
         judge_run(thread, &pointer, range_size(bytes), RUN_OF_BYTES, mistake)))
        return;
    if (buffer->is_written)
        smashes_check_buffer(thread, bytes, mistake);
}
