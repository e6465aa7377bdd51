#include "probes/massif/massif_stacks.h"

#include "engine/services/stack_moves.h"
#include "engine/services/writes.h"
#include "probes/massif/massif_course.h"

#define OWN(member) OP_OWN_MEMBER(struct massif_thread, member)

/* As in Valgrind, a computed move that is longer than this leads to another stack, unless both of
 * its ends are on the thread's own. */
enum {
    LARGEST_FRAME_BYTES = 2000000
};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b);
}

static uint64_t time_of_move(uint64_t bytes)
{
    return massif_options.unit == MASSIF_BYTES ? bytes : 0;
}

/* The clock has counted the move already. */
static void tell(struct engine_thread *thread, uint64_t old_sp)
{
    struct massif_thread *own = massif_thread(thread);
    uint64_t sp = thread->registers[RSP];
    massif_course_lock();
    if (sp > old_sp) {
        massif_course_catch_up(own, own->clock - time_of_move(sp - old_sp), old_sp);
        massif_course_note_peak();
    }
    massif_course_catch_up(own, own->clock, sp);
    massif_course_note();
    massif_course_leave(thread);
}

/* What the thread had on its stack stays counted. Whatever has been added on the way to its own
 * stack again is forgotten there, since coroutines that lie close together look like frames. */
static void change_stack(struct engine_thread *thread, uint64_t old_sp)
{
    struct massif_thread *own = massif_thread(thread);
    uint64_t sp = thread->registers[RSP];
    if (own->stack_base == own->home_base)
        own->home_sp = old_sp;
    own->stack_base = distance(sp, own->home_sp) <= LARGEST_FRAME_BYTES
                          ? own->home_base
                          : own->stack_base + sp - old_sp;
    massif_course_enter(thread);
    massif_course_leave(thread);
}

static void follow_jump(struct engine_thread *thread, uint64_t old_sp)
{
    struct massif_thread *own = massif_thread(thread);
    uint64_t bytes = distance(thread->registers[RSP], old_sp);
    if (bytes > LARGEST_FRAME_BYTES && !(own_stack_reach(&own->home, old_sp) &&
                                         own_stack_reach(&own->home, thread->registers[RSP]))) {
        change_stack(thread, old_sp);
        return;
    }
    own->clock += time_of_move(bytes);
    if (bytes && (old_sp < own->peak_sp || own->clock >= own->due_clock))
        tell(thread, old_sp);
}

static void on_step(struct engine_thread *thread, const void *step)
{
    tell(thread, thread->registers[RSP] - *(const int32_t *)step);
}

static void on_jump(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    follow_jump(thread, thread->old_rsp);
}

void massif_stacks_moved(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (instruction->effects.stack_step_is_unknown) {
        ops_call(ops, on_jump, NULL, 0);
        return;
    }
    int32_t step = instruction->effects.stack_step;
    struct op_label matters = ops_label(ops), done = ops_label(ops);
    if (massif_options.unit == MASSIF_BYTES)
        ops_put(ops, OPS_ADD, op_counter(), op_constant(step < 0 ? -(int64_t)step : step));
    struct op_value work = ops_register(ops);
    if (step > 0) {
        ops_put(ops, OPS_ADDRESS, work, op_at(op_program_register(RSP), -step));
        ops_branch(ops, work, IS_BELOW, OWN(peak_sp), matters);
    }
    ops_put(ops, OPS_MOVE, work, op_counter());
    ops_branch(ops, work, IS_NOT_BELOW, OWN(due_clock), matters);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, matters);
    ops_call(ops, on_step, &step, sizeof step);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void massif_stacks_registers_written(struct engine_thread *thread,
                                     const struct register_write *write)
{
    if (write->cause == WRITE_BY_SIGNAL || write->cause == WRITE_BY_SIGNAL_RETURN)
        follow_jump(thread, write->old_rsp);
}
