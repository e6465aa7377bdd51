/* Follows rsp by its moves alone, and compares the registers across each system call, signal and
 * cpuid. It also marks the bytes that it is told of, in a map that tests/programs/engine/written.c
 * hands to `mark_written`. */
#include "engine/services/writes.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "engine/services/stack_moves.h"
#include "probes.h"

struct followed_thread {
    uint64_t rsp, before[REGISTER_COUNT];
    uint16_t told;
};

static struct range arena, first_stack;
static uint8_t *marks;

static struct followed_thread *own(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

static void check_rsp(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    EXPECT(own(thread)->rsp == thread->registers[RSP]);
}

static void stack_moved(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    struct op_value sum = OP_OWN_MEMBER(struct followed_thread, rsp), step = ops_register(ops);
    if (instruction->effects.stack_step_is_unknown) {
        ops_put(ops, OPS_MOVE, step, op_program_register(RSP));
        ops_put(ops, OPS_SUBTRACT, step, stack_moves_old_rsp());
    } else {
        ops_put(ops, OPS_MOVE, step, op_constant(instruction->effects.stack_step));
    }
    ops_put(ops, OPS_ADD, sum, step);
    /* The target of a return must outlast a second snippet, and a callout. */
    ops_finish(ops);
    for (unsigned i = 0; i < 3; i++)
        ops_put(ops, OPS_MOVE, ops_register(ops), op_constant(0));
    if (instruction->address % 4 == 0)
        ops_call(ops, check_rsp, NULL, 0);
}

static void remember(struct engine_thread *thread, const void *unused)
{
    check_rsp(thread, unused);
    memcpy(own(thread)->before, thread->registers, sizeof thread->registers);
    own(thread)->told = 0;
}

static void compare(struct engine_thread *thread, const void *unused)
{
    check_rsp(thread, unused);
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        EXPECT(own(thread)->before[reg] == thread->registers[reg] || own(thread)->told & 1 << reg);
}

static void before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    if (plan->instructions[index].mnemonic == ZYDIS_MNEMONIC_CPUID ||
        plan->instructions[index].flow == FLOW_SYSTEM_CALL)
        ops_call(ops, remember, NULL, 0);
}

static void after_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    if (plan->instructions[index].mnemonic == ZYDIS_MNEMONIC_CPUID)
        ops_call(ops, compare, NULL, 0);
}

static void after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    (void)call;
    compare(thread, NULL);
}

static uint64_t signal_entered(struct engine_thread *thread)
{
    remember(thread, NULL);
    return 0;
}

static void registers_written(struct engine_thread *thread, const struct register_write *write)
{
    if (write->cause == WRITE_BY_START)
        own(thread)->rsp = 0;
    if (write->general & 1 << RSP)
        own(thread)->rsp += thread->registers[RSP] - write->old_rsp;
    own(thread)->told |= write->general;
    if (write->cause == WRITE_BY_SIGNAL)
        compare(thread, NULL);
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    (void)thread;
    if (cause == WRITE_BY_START)
        first_stack = bytes;
    for (uint64_t at = max_u64(bytes.start, arena.start); at < min_u64(bytes.end, arena.end); at++)
        marks[at - arena.start] = true;
}

/* Answers whether the first stack held what the fourth argument points at. */
static void mark_written(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const uint64_t *r = thread->registers;
    marks = (uint8_t *)r[RDX];
    arena = (struct range){r[RDI], r[RDI] + r[RSI]};
    remember(thread, NULL);
    thread_return(thread, range_contains(first_stack, r[RCX]));
    compare(thread, NULL);
}

static void hook(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    test_hook(symbol, "mark_written", mark_written);
}

static void module_loaded(struct engine_module *module)
{
    module_each_symbol(module, hook);
}

const struct probe writes_probe = {
    .thread_bytes = sizeof(struct followed_thread),
    .before_instruction = before_instruction,
    .after_instruction = after_instruction,
    .stack_moved = stack_moved,
    .module_loaded = module_loaded,
    .after_system_call = after_system_call,
    .memory_written = memory_written,
    .registers_written = registers_written,
    .signal_entered = signal_entered,
    .ending = test_print_count,
};
