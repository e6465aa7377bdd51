#include "probes/simulation/fetch_code.h"

#include "engine/code/liveness.h"
#include "engine/engine.h"
#include "probes/calls/calls_file.h"
#include "probes/simulation/caches.h"
#include "probes/simulation/translation.h"

/** An instruction that enters a line. */
static struct line_test {
    uint8_t index, place; /* the test comes before the second */
    bool enters_first;    /* the line of its first byte, and not only that of its last */
} tests[COST_SIMULATED_INSTRUCTIONS];

static unsigned test_count;
static struct map numbers_by_line;

static uint64_t first_line(const struct instruction *instruction)
{
    return instruction->address >> model.caches[CACHE_I1].line_shift;
}

static uint64_t last_line(const struct instruction *instruction)
{
    return (instruction->address + instruction->length - 1) >> model.caches[CACHE_I1].line_shift;
}

/* 0 if there is no room. */
static uint32_t number_of_line(uint64_t line)
{
    uint32_t number = map_find(&numbers_by_line, line, 0);
    if (number != NO_INDEX)
        return number;
    number = numbers_by_line.count + 1;
    if (number == CODE_LINES_MAX) {
        calls_file_overflow();
        return 0;
    }
    engine_map_set(&numbers_by_line, line, 0, number);
    return number;
}

void fetch_code_plan(void)
{
    const struct block_plan *plan = simulated_block.plan;
    unsigned earliest = 0;
    test_count = 0;
    for (unsigned i = 0; i < plan->count; i++) {
        const struct instruction *instruction = &plan->instructions[i];
        bool enters_first = !i || first_line(instruction) != last_line(instruction - 1);
        if (enters_first || last_line(instruction) != first_line(instruction))
            tests[test_count++] =
                (struct line_test){i, liveness_place_for_flags(plan, earliest, i), enters_first};
        if (instruction->flow != FLOW_NEXT || instruction->repeat)
            earliest = i + 1;
    }
}

/* Times matter only within a set. Mostly each line of a block is in another, and then they can all
 * have the time that is quickest to store. */
static int tick_of(unsigned index)
{
    const struct block_plan *plan = simulated_block.plan;
    uint64_t span =
        last_line(&plan->instructions[plan->count - 1]) - first_line(plan->instructions);
    return translation_tick(span > model.caches[CACHE_I1].set_mask ? index : 0);
}

static void add_test(struct ops *ops, struct line_test test)
{
    const struct instruction *instruction = &simulated_block.plan->instructions[test.index];
    struct code_reference reference = {
        translation_tally(test.index, EVENT_I1MR),
        {number_of_line(first_line(instruction)), number_of_line(last_line(instruction))},
        instruction->length,
        (int8_t)tick_of(test.index)};
    if (!reference.lines[0] || !reference.lines[1])
        return;
    struct op_value address = ops_register(ops), spare = ops_register(ops);
    struct op_label missing = ops_label(ops), done = ops_label(ops);
    unsigned end = reference.lines[0] == reference.lines[1] ? 1 : 2;
    for (unsigned i = test.enters_first ? 0 : 1; i < end; i++) {
        struct op_value time = OP_CORE(code_times[0]);
        time.number += reference.lines[i] * sizeof(uint64_t);
        /* This is a byte shorter. If only the low half is 0, the routine finds the line. */
        ops_branch(ops, op_sized(time, 4), IS_EQUAL, op_constant(0), missing);
        translation_put_time(ops, time, reference.tick, spare);
    }
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, missing);
    ops_put(ops, OPS_MOVE, address, op_constant((int64_t)instruction->address));
    ops_call_lean(ops, caches_fetch_routine(&reference), address, spare);
    ops_jump_after_lean(ops, done, &reference, sizeof reference);
    ops_end_cold(ops);
    ops_finish(ops);
}

void fetch_code_add(struct ops *ops, unsigned index)
{
    for (unsigned i = 0; i < test_count; i++)
        if (tests[i].place == index)
            add_test(ops, tests[i]);
}
