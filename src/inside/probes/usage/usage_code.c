/* The usual access is counted inline, as usage_counts_touch would count it. That is called for the
 * first use of a block, for a use beyond all earlier ones, and for a site new to the thread.
 *
 * The accesses of a group mostly go to one block of the heap, and are all counted at once. */
#include "probes/usage/usage_code.h"

#include "engine/code/groups.h"
#include "engine/code/ops.h"
#include "engine/x86/access.h"
#include "probes/usage/usage.h"
#include "probes/usage/usage_counts.h"

#define OWN(member) OP_OWN_MEMBER(struct usage_thread, member)
#define SLOT(reg, member) OP_MEMBER(reg, struct usage_slot, member)
#define CHUNK(reg, member) OP_MEMBER(reg, struct usage_chunk, member)

static struct access_groups groups; /* of the block that is being translated */

/** A group, for the callout that counts it. */
struct counting {
    uint64_t pc; /* of its last member */
    struct access_group group;
};

/** The virtual registers that count a group. */
struct counting_registers {
    struct op_value offset, slot, work;
};

static void count_range(struct engine_thread *thread, const struct access *access,
                        struct range bytes)
{
    if (access->reads)
        usage_counts_touch(thread, bytes, false, thread->rip);
    if (access->writes)
        usage_counts_touch(thread, bytes, true, thread->rip);
}

static void on_unusual_access(struct engine_thread *thread, const void *access)
{
    access_each_range(thread, access, count_range);
}

static void on_new_use(struct engine_thread *thread, const void *data)
{
    const struct counting *counting = data;
    const struct access_group *group = &counting->group;
    uint64_t start = access_address(thread, group->place);
    for (const struct group_member *m = group->members; m < group->members + group->count; m++) {
        struct range bytes = {start + m->start, start + m->start + m->bytes};
        if (m->reads)
            usage_counts_touch(thread, bytes, false, counting->pc);
        if (m->writes)
            usage_counts_touch(thread, bytes, true, counting->pc);
    }
}

_Static_assert(sizeof(struct usage_chunk) == 1 << 4 && sizeof(struct usage_slot) == 1 << 6,
               "find_slot shifts by these");

/* With an address in `offset`, sets `slot`. */
static void find_slot(struct ops *ops, const struct counting_registers *r, struct op_label outside)
{
    ops_put(ops, OPS_MOVE, r->work, r->offset);
    ops_put(ops, OPS_SHIFT_RIGHT, r->work, op_constant(SLOTS_CHUNK_SHIFT));
    ops_put(ops, OPS_SUBTRACT, r->work, op_constant(SLOTS_START >> SLOTS_CHUNK_SHIFT));
    ops_branch(ops, r->work, IS_NOT_BELOW, op_constant(SLOTS_CHUNK_COUNT), outside);
    ops_put(ops, OPS_SHIFT_LEFT, op_sized(r->work, 4), op_constant(4));
    ops_put(ops, OPS_ADD, r->work, OWN(chunks));
    ops_put(ops, OPS_MOVE, r->slot, CHUNK(r->work, factor));
    ops_put(ops, OPS_MULTIPLY, r->slot, r->offset);
    ops_put(ops, OPS_ADD, r->slot, CHUNK(r->work, addend));
    ops_put(ops, OPS_SHIFT_RIGHT, r->slot, op_constant(SLOTS_RECIPROCAL_SHIFT));
    ops_put(ops, OPS_SHIFT_LEFT, r->slot, op_constant(6));
    ops_put(ops, OPS_ADD, r->slot, OWN(slots));
}

/* With the tally in `work`. */
static void add_to_tally(struct ops *ops, const struct counting_registers *r,
                         const struct access_group *group, struct op_label done)
{
    const struct group_member *end = group->members + group->count;
    for (unsigned side = 0; side < 2; side++) {
        int64_t bytes = 0;
        for (const struct group_member *m = group->members; m < end; m++)
            bytes += (side ? m->writes : m->reads) ? m->bytes : 0;
        if (bytes)
            ops_put(ops, OPS_ADD, OP_MEMBER(r->work, struct usage_tally, bytes[side]),
                    op_constant(bytes));
    }
    ops_branch(ops, r->offset, IS_NOT_BELOW, SLOT(r->slot, counted_bytes), done);
    for (const struct group_member *m = group->members; m < end; m++) {
        for (unsigned side = m->reads ? 0 : 1; side < (m->writes ? 2 : 1); side++) {
            struct op_value first = OP_MEMBER(r->work, struct usage_tally, steps[m->start][side]);
            struct op_value after =
                OP_MEMBER(r->work, struct usage_tally, steps[m->start + m->bytes][side]);
            ops_put(ops, OPS_ADD, op_indexed(first, r->offset, 3), op_constant(1));
            ops_put(ops, OPS_ADD, op_indexed(after, r->offset, 3), op_constant(-1));
        }
    }
}

static void count_group(struct ops *ops, const struct block_plan *plan,
                        const struct access_group *group)
{
    struct counting counting = {plan->instructions[group->members[group->count - 1].index].address,
                                *group};
    const struct counting_registers r = {ops_register(ops), ops_register(ops), ops_register(ops)};
    struct op_label is_new = ops_label(ops), done = ops_label(ops);
    ops_put(ops, OPS_ADDRESS, r.offset, op_place(group->place));
    find_slot(ops, &r, done);
    ops_put(ops, OPS_SUBTRACT, r.offset, SLOT(r.slot, start));
    ops_put(ops, OPS_ADDRESS, r.work, op_at(r.offset, group->reach_bytes));
    ops_branch(ops, r.work, IS_ABOVE, SLOT(r.slot, used_bytes), is_new);
    ops_put(ops, OPS_MOVE, r.work, OWN(clock));
    ops_put(ops, OPS_MOVE, SLOT(r.slot, last_time), r.work);
    ops_put(ops, OPS_MOVE, r.work,
            op_constant((int64_t)probe_frame(modules_find(counting.pc), counting.pc)));
    ops_put(ops, OPS_MOVE, SLOT(r.slot, last_frame), r.work);
    ops_put(ops, OPS_MOVE, r.work, SLOT(r.slot, site));
    ops_put(ops, OPS_MOVE, r.work, op_indexed(OWN(tallies[0]), r.work, 3));
    ops_branch(ops, r.work, IS_EQUAL, op_constant(0), is_new);
    add_to_tally(ops, &r, group, done);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, is_new);
    ops_call(ops, on_new_use, &counting, offsetof(struct counting, group.members[group->count]));
    ops_jump(ops, done);
    ops_end_cold(ops);
    ops_finish(ops);
}

static bool may_reach_heap(const struct access *access)
{
    const struct operand_place *place = &access->place;
    return !access->is_stack && place->base != RSP && !place->segment && !place->is_narrow &&
           (place->base != NO_REGISTER || place->index != NO_REGISTER) &&
           (access->reads || access->writes);
}

static unsigned kind_of(const struct instruction *instruction, const struct access *access)
{
    (void)instruction;
    return may_reach_heap(access) ? GROUP_FIRST_KIND : GROUP_LEFT_OUT;
}

void usage_code_begin_block(struct ops *ops, struct block_plan *plan)
{
    static const struct group_rules rules = {kind_of, INT16_MAX, .crosses_exits = false};
    (void)ops;
    groups.count = 0;
    if (!heap_is_own_code(plan->address))
        groups_find(&groups, plan, &rules);
}

void usage_code_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    for (unsigned i = 0; i < groups.count; i++)
        if (groups.items[i].index == index)
            count_group(ops, plan, &groups.items[i]);
    const struct instruction *instruction = &plan->instructions[index];
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (access->shape != ACCESS_PLAIN && may_reach_heap(access) &&
            !heap_is_own_code(plan->address))
            ops_call(ops, on_unusual_access, access, sizeof *access);
    }
}

void usage_code_ran(struct ops *ops, uint64_t note, unsigned count)
{
    (void)note;
    ops_put(ops, OPS_ADD, OWN(clock), op_constant(count));
}

void usage_code_abandoned(struct engine_thread *thread, struct abandonment how)
{
    usage_thread(thread)->clock += how.done - how.counted;
}
