#include "probes/bounds/walk.h"

#include "probes/bounds/bounds.h"

void frame_walk_begin(struct frame_walk *walk, struct engine_thread *thread)
{
    struct own_stack *stack = &bounds_thread(thread)->stack;
    walk->caller = heap_program_frame(thread, &(uint64_t){0});
    if (own_stack_reach(stack, thread->registers[RSP]))
        walk->caller.readable = stack->reached;
    walk->depth = 0;
    walk->is_complete = false;
}

bool frame_walk_next(struct frame_walk *walk)
{
    walk->pc = unwind_frame_pc(&walk->caller);
    walk->bytes.start = walk->caller.registers[CFI_RSP];
    walk->module = modules_find(walk->pc);
    if (!walk->module || !cfi_find_row(&walk->module->tables, walk->pc, &walk->row) ||
        walk->row.is_signal_frame)
        return false;
    enum unwind_result result = unwind_step(&walk->caller, &walk->row);
    walk->is_complete = result == UNWIND_OUTERMOST;
    walk->bytes.end = walk->caller.registers[CFI_RSP];
    walk->depth++;
    return result == UNWIND_STEPPED && walk->bytes.end > walk->bytes.start;
}
