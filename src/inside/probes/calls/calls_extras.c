#include "probes/calls/calls_extras.h"

#include <Zydis/Mnemonic.h>
#include <time.h>

#include "base/syscall.h"
#include "probes/calls/calls_code.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_file.h"
#include "probes/common.h"

#define STATE(member) OP_OWN_MEMBER(struct calls_thread, member)

enum {
    SYSTEM_CALL_BYTES = 2,
    LOCK_PREFIX = 0xf0,
    BLOCKS_PER_TELLING = 1 << 16,
};

static bool is_wanted(enum cost_extra extra)
{
    return calls_collection.extras >> extra & 1;
}

/* Needs the engine's lock. @description is what the record has in place of lengths. */
static uint32_t site_at(uint64_t address, uint8_t description)
{
    struct cost_record record = {
        probe_frame(modules_find(address), address), 0, COST_SITE, 1, {description}};
    return calls_file_slot(calls_file_intern(&record));
}

static void add_to_edge(struct engine_thread *thread, uint32_t site, uint32_t callee,
                        uint64_t count)
{
    ((struct cost_edge *)calls_slot(thread, calls_find_edge(thread, site, callee)))->calls += count;
}

/* These events are rare enough to be added to each call that is under way. */
static void add_event(struct engine_thread *thread, uint32_t site, enum cost_extra extra,
                      uint64_t count)
{
    if (!calls_thread(thread)->is_collecting || !count || site == COST_NO_EDGE)
        return;
    add_to_edge(thread, site, COST_NO_EDGE + extra, count);
    for (const struct call_frame *frame = thread->top_frame; frame > call_stack_bottom(thread);
         frame = call_stack_step(frame, -1)) {
        uint32_t slot = ((const struct calls_frame *)frame)->edge;
        const struct cost_edge *edge = calls_slot(thread, slot);
        if (slot != COST_NO_EDGE)
            add_to_edge(thread, edge->site, edge->callee + extra, count);
    }
}

void calls_extras_cut_block(struct block_plan *plan)
{
    for (unsigned i = 0; (is_wanted(EXTRA_JUMPS) || calls_collection.dump_every) && i < plan->count;
         i++)
        if (plan->instructions[i].flow == FLOW_BRANCH)
            block_plan_cut(plan, i + 1);
}

static void tell_of_blocks(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    static _Atomic uint64_t total;
    struct calls_thread *own = calls_thread(thread);
    uint64_t every = calls_collection.dump_every, run = calls_are_started ? own->blocks_given : 0;
    uint64_t before = atomic_fetch_add(&total, run), now = before + run;
    own->blocks_left = own->blocks_given = min_u64(every - now % every, BLOCKS_PER_TELLING);
    if (before / every != now / every)
        calls_collection_cut(thread, CUT_PERIODIC, NULL);
}

static void count_block(struct ops *ops)
{
    struct op_label is_due = ops_label(ops), counts = ops_label(ops);
    ops_branch(ops, STATE(blocks_left), IS_EQUAL, op_constant(0), is_due);
    ops_land(ops, counts);
    ops_put(ops, OPS_SUBTRACT, STATE(blocks_left), op_constant(1));
    ops_begin_cold(ops);
    ops_land(ops, is_due);
    ops_call(ops, tell_of_blocks, NULL, 0);
    ops_jump(ops, counts);
    ops_end_cold(ops);
}

/* A branch that is not taken counts too, as a jump to the next instruction. dowse drops those. */
static void count_jump(struct ops *ops, uint32_t block)
{
    struct op_label done = ops_label(ops);
    struct op_value edge = ops_register(ops), work = ops_register(ops);
    ops_branch(ops, STATE(has_jumped), IS_EQUAL, op_constant(false), done);
    ops_branch(ops, STATE(is_collecting), IS_EQUAL, op_constant(false), done);
    calls_look_up_edge(ops, edge, work, block);
    ops_put(ops, OPS_ADD, op_in_thread(OP_MEMBER(edge, struct cost_edge, calls)), op_constant(1));
    ops_land(ops, done);
}

void calls_extras_begin_block(struct ops *ops, const struct block_plan *plan, uint32_t block)
{
    if (calls_collection.dump_every)
        count_block(ops);
    if (is_wanted(EXTRA_JUMPS) && !plan->is_entry && block != COST_NO_EDGE)
        count_jump(ops, block);
    if (is_wanted(EXTRA_JUMPS))
        ops_put(ops, OPS_MOVE, STATE(has_jumped), op_constant(false));
    if (calls_collection.dump_every || is_wanted(EXTRA_JUMPS))
        ops_finish(ops);
}

/* Those of segments, sizes and repeats may come before that of the lock. */
static bool is_other_prefix(uint8_t byte)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
        if (byte == prefixes[i])
            return true;
    return false;
}

static bool is_atomic(const struct instruction *instruction)
{
    if (instruction->mnemonic == ZYDIS_MNEMONIC_XCHG)
        return instruction->access_count;
    const uint8_t *byte = instruction->bytes;
    while (is_other_prefix(*byte))
        byte++;
    return *byte == LOCK_PREFIX;
}

static void on_atomic(struct engine_thread *thread, const void *site)
{
    add_event(thread, *(const uint32_t *)site, EXTRA_ATOMICS, 1);
}

void calls_extras_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    enum flow flow = instruction->flow;
    bool is_conditional = flow == FLOW_BRANCH || flow == FLOW_LOOP;
    if (is_wanted(EXTRA_JUMPS) && !plan->jump_is_call &&
        (is_conditional || flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP)) {
        uint8_t description = instruction->length | (is_conditional ? JUMP_IS_CONDITIONAL << 4 : 0);
        ops_put(ops, OPS_MOVE, STATE(site),
                op_constant(site_at(instruction->address, description)));
        ops_put(ops, OPS_MOVE, STATE(has_jumped), op_constant(true));
    }
    if (is_wanted(EXTRA_ATOMICS) && is_atomic(instruction)) {
        uint32_t site = site_at(instruction->address, 0);
        ops_call(ops, on_atomic, &site, sizeof site);
    }
}

static uint64_t ticks_of(clockid_t clock)
{
    struct timespec now = {0};
    RAW_SYSCALL(clock_gettime, clock, (long)&now);
    return (now.tv_sec * UINT64_C(1000000000) + now.tv_nsec) / max_u64(calls_collection.tick_ns, 1);
}

void calls_extras_before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    (void)call;
    struct calls_thread *own = calls_thread(thread);
    if (likely(!is_wanted(EXTRA_SYSTEM_CALLS)) || !own->is_collecting)
        return;
    engine_lock();
    own->system_call_site = site_at(thread->rip - SYSTEM_CALL_BYTES, 0);
    engine_unlock();
    own->start_ticks = ticks_of(CLOCK_MONOTONIC);
    if (is_wanted(EXTRA_SYSTEM_PROCESSOR_TIME))
        own->start_processor_ticks = ticks_of(CLOCK_THREAD_CPUTIME_ID);
}

/* The child of a fork has a new clock of processor time. */
void calls_extras_after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    (void)call;
    struct calls_thread *own = calls_thread(thread);
    uint32_t site = own->system_call_site;
    if (likely(!site))
        return;
    own->system_call_site = 0;
    uint64_t used = is_wanted(EXTRA_SYSTEM_PROCESSOR_TIME) ? ticks_of(CLOCK_THREAD_CPUTIME_ID) : 0;
    add_event(thread, site, EXTRA_SYSTEM_TIME, ticks_of(CLOCK_MONOTONIC) - own->start_ticks);
    add_event(thread, site, EXTRA_SYSTEM_PROCESSOR_TIME,
              used - min_u64(own->start_processor_ticks, used));
    add_event(thread, site, EXTRA_SYSTEM_CALLS, 1);
}
