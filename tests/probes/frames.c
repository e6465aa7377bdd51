/* Keeps each call's return address and first argument in a shadow stack, and gives them to
 * tests/programs/engine/shadowed.cpp when that calls `read_shadow`. */
#include "engine/services/call_stack.h"
#include "probes.h"

struct noted_frame {
    struct call_frame common;
    uint64_t return_address, argument;
};

#define FRAME(reg, member) OP_MEMBER(reg, struct noted_frame, member)

static bool enters_function(uint64_t address)
{
    (void)address;
    return false;
}

static void begin_block(struct ops *ops, struct block_plan *plan)
{
    if (!plan->is_entry)
        return;
    struct op_value frame = ops_register(ops), word = ops_register(ops);
    struct op_label again = ops_label(ops), has_room = ops_label(ops);
    ops_land(ops, again);
    call_stack_load_next(ops, frame);
    call_stack_check_room(ops, frame, has_room);
    ops_jump(ops, again);
    ops_land(ops, has_room);
    ops_put(ops, OPS_MOVE, word, op_at(op_program_register(RSP), 0));
    ops_put(ops, OPS_MOVE, FRAME(frame, return_address), word);
    ops_put(ops, OPS_MOVE, FRAME(frame, argument), op_program_register(RDI));
    call_stack_push(ops, frame);
}

static void before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    if (index == plan->count - 1)
        call_stack_leave_block(ops, plan);
}

/* A hook comes before the entry's own code, so the top frame is the caller's. */
static void read_shadow(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t *out = (uint64_t *)thread->registers[RDI], count = 0;
    const struct noted_frame *frame = (const struct noted_frame *)thread->top_frame;
    for (; &frame->common > call_stack_bottom(thread) && count < thread->registers[RSI]; frame--) {
        EXPECT(frame->common.sp > thread->registers[RSP]);
        *out++ = frame->return_address;
        *out++ = frame->argument;
        count++;
    }
    thread_return(thread, count);
}

static void hook(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    test_hook(symbol, "read_shadow", read_shadow);
}

static void module_loaded(struct engine_module *module)
{
    module_each_symbol(module, hook);
}

static const struct call_stack_client client = {.frame_bytes = sizeof(struct noted_frame)};

const struct probe frames_probe = {
    .call_stack = &client,
    .begin_block = begin_block,
    .before_instruction = before_instruction,
    .enters_function = enters_function,
    .module_loaded = module_loaded,
    .ending = test_print_count,
};
