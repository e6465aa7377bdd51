#include "probes/simulation/simulation.h"

#include "engine/code/liveness.h"
#include "engine/message.h"
#include "engine/services/stops.h"
#include "probes/calls/calls.h"
#include "probes/calls/calls_code.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_file.h"
#include "probes/common.h"
#include "probes/simulation/block_misses.h"
#include "probes/simulation/branches.h"
#include "probes/simulation/caches.h"
#include "probes/simulation/data_code.h"
#include "probes/simulation/fetch_code.h"
#include "probes/simulation/irregular.h"
#include "probes/simulation/timing.h"
#include "probes/simulation/translation.h"

static bool has_caches(void)
{
    return model.options.simulation.parts & SIMULATES_CACHES;
}

static bool has_branches(void)
{
    return model.options.simulation.parts & SIMULATES_BRANCHES;
}

static bool is_indirect(const struct instruction *instruction)
{
    return instruction->flow == FLOW_INDIRECT_JUMP || instruction->flow == FLOW_INDIRECT_CALL;
}

unsigned simulation_uses(const struct instruction *instruction)
{
    unsigned uses = 0;
    if (has_caches() && data_code_covers(instruction))
        for (unsigned i = 0; i < instruction->access_count; i++)
            uses |= translation_event_of(&instruction->accesses[i]) == EVENT_DR ? USES_READ
                                                                                : USES_WRITE;
    if (has_branches() && instruction->flow == FLOW_BRANCH)
        uses |= USES_CONDITION;
    if (has_branches() && is_indirect(instruction))
        uses |= USES_TARGET;
    return uses;
}

/* The predictor hears of a block's branches as the block is left, and of a rep's at once. So no rep
 * may follow a branch. */
static unsigned usable_count(const struct block_plan *plan)
{
    unsigned branches = 0, after_branch = 0;
    for (unsigned i = 0; i < plan->count; i++) {
        if (branches == BLOCK_BRANCHES_MAX || (branches && plan->instructions[i].repeat))
            return after_branch;
        if (i == COST_SIMULATED_INSTRUCTIONS)
            return after_branch > i / 2 ? after_branch : liveness_place_for_flags(plan, i / 2, i);
        if (plan->instructions[i].flow == FLOW_BRANCH) {
            branches++;
            after_branch = i + 1;
        }
    }
    return plan->count;
}

static void begin_block(struct ops *ops, struct block_plan *plan)
{
    block_plan_cut(plan, usable_count(plan));
    plan->tells_branch = has_branches();
    calls_probe.begin_block(ops, plan);
    simulated_block = (struct simulated_block){
        plan, probe_frame(modules_find(plan->address), plan->address), false};
    if (has_caches()) {
        fetch_code_plan();
        data_code_plan();
    }
}

/* A block in .plt has no count of its own to multiply. */
static void count_uses(struct ops *ops, const struct instruction *instruction, unsigned index)
{
    struct simulated_counts counts = {0};
    cost_uses_add(&counts, simulation_uses(instruction), 1);
    struct op_label skip = calls_skip_unless_collecting(ops);
    for (enum cost_event event = EVENT_DR; event < EVENT_COUNT; event++)
        if (SIMULATED(counts, event))
            ops_put(ops, OPS_ADD, op_own(translation_tally(index, event)), op_constant(1));
    ops_land(ops, skip);
    timing_add_references(ops, &counts);
}

static void before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (has_caches()) {
        fetch_code_add(ops, index);
        data_code_add(ops, index);
    }
    if (!calls_record_of_note(plan->note) && simulation_uses(instruction))
        count_uses(ops, instruction, index);
    if (has_branches() && is_indirect(instruction))
        branches_add_indirect(ops, index);
    irregular_add_before(ops, index);
    calls_probe.before_instruction(ops, plan, index);
}

static void after_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    irregular_add_after(ops, index);
    calls_probe.after_instruction(ops, plan, index);
}

static struct simulated_counts uses_of_start(const struct cost_record *block, unsigned count)
{
    struct simulated_counts sum = {0};
    for (unsigned i = 0; i < count; i++)
        cost_uses_add(&sum, cost_record_uses(block, i), 1);
    return sum;
}

static void passed(struct ops *ops, uint64_t note, unsigned count, bool is_taken)
{
    simulated_block.is_counted = true;
    const struct cost_record *block = calls_record_of_note(note);
    struct simulated_counts uses =
        block ? uses_of_start(block, count) : (struct simulated_counts){0};
    if (SIMULATED(uses, EVENT_BC))
        branches_add_conditional(ops, block, count, is_taken);
    if (calls_are_limited)
        ops_put(ops, OPS_ADD, OP_CORE(extra_time), op_constant(count));
    if (block)
        timing_add_references(ops, &uses);
}

static void abandoned(struct engine_thread *thread, struct abandonment how)
{
    calls_probe.abandoned(thread, how);
    const struct cost_record *block = calls_record_of_note(how.note);
    if (!block || !core_is_collecting(thread))
        return;
    struct simulated_counts done = uses_of_start(block, how.done);
    struct simulated_counts counted = uses_of_start(block, how.counted);
    simulated_counts_subtract(&done, &counted);
    for (enum cost_event event = EVENT_DR; event < EVENT_COUNT; event++)
        timing_count(thread, event, (int64_t)SIMULATED(done, event));
}

/* Valgrind simulates nothing while it is stopped, so a start finds the processor cold. */
static void restart(void)
{
    if (!calls_are_started)
        return;
    THREADS_EACH (thread) {
        if (!stops_includes(thread))
            continue;
        caches_reset(thread);
        branches_reset(thread);
    }
    caches_empty_last_level();
}

static bool start(const struct probe_start *how)
{
    if (!probe_open(PROBE_CALLS, how))
        return false;
    model.options = process.ledger.control->calls;
    /* The program that has executed this one could write to the control file. */
    if (!simulation_is_possible(&model.options.simulation))
        message_fatal("the run's settings have been overwritten");
    calls_simulation = model.options.simulation;
    model.follows_blocks = has_caches() && (calls_simulation.parts & SIMULATES_BY_SITE);
    if (has_caches())
        caches_init();
    calls_on_restart = restart;
    return calls_start_counting(how);
}

/* The times in the caches are those of the area's clock, so each new area starts them afresh. */
static void reset_caches(struct engine_thread *thread)
{
    caches_reset(thread);
    block_misses_reset(thread);
}

static void thread_created(struct engine_thread *thread, struct engine_thread *parent)
{
    calls_probe.thread_created(thread, parent);
    reset_caches(thread);
    branches_reset(thread);
}

static void after_fork(struct engine_thread *thread, long result)
{
    calls_probe.after_fork(thread, result);
    if (result == 0)
        reset_caches(thread);
}

/* The probe of `calls` comes last, since it has other uses for the module's words. */
static void module_loaded(struct engine_module *module)
{
    if (model.follows_blocks)
        block_misses_hook(module);
    calls_probe.module_loaded(module);
}

const struct probe *simulation_probe(void)
{
    static struct probe probe;
    probe = calls_probe;
    probe.thread_bytes = COST_SIMULATED_AREA_BYTES + sizeof(struct simulated_core);
    probe.start = start;
    probe.begin_block = begin_block;
    probe.before_instruction = before_instruction;
    probe.after_instruction = after_instruction;
    probe.passed = passed;
    probe.abandoned = abandoned;
    probe.thread_created = thread_created;
    probe.after_fork = after_fork;
    probe.module_loaded = module_loaded;
    return &probe;
}
