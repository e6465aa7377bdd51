/* Code that has often reached the heap counts inline, as usage_counts_touch would. That is called
 * for all other code, for the first use of a block, for a use beyond all earlier ones, and for a
 * site new to the thread.
 *
 * The accesses of a group mostly go to one block of the heap, and are all counted at once. */
#include "probes/usage/usage_code.h"

#include "engine/cache/cache.h"
#include "engine/cache/fetch.h"
#include "engine/code/groups.h"
#include "engine/code/ops.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/usage/usage.h"
#include "probes/usage/usage_counts.h"

#define OWN(member) OP_OWN_MEMBER(struct usage_thread, member)
#define SLOT(reg, member) OP_MEMBER(reg, struct usage_slot, member)
#define CHUNK(reg, member) OP_MEMBER(reg, struct usage_chunk, member)

#define MEMO(number, member) OWN(memos[number].member)

enum {
    TRIAL_RUNS = 192,
    MISSES_PER_REVIEW = 1024,
    HITS_PER_MISS_LEAST = 4,
    NOTE_ADDRESS_SHIFT = 8, /* a block's note is its address, above its number of instructions */
    HEAP_AREA_SHIFT = 43,   /* above so many bits, all addresses in the heap are alike */
};

/** How a group finds its slot. */
enum slot_search {
    SEARCH_BY_CALLOUT, /* which notes which of the others would be best */
    SEARCH_MEMO,       /* tries the slot that it went to last */
    SEARCH_TABLE,      /* works it out from the address */
};

static struct map searches_by_instruction;
static struct access_groups groups; /* of the block that is being translated */

/** A group, for the callout that counts it. */
struct counting {
    uint64_t pc;   /* of its last member */
    uint32_t memo; /* or NO_INDEX */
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

static struct usage_trial *trial_of(struct engine_thread *thread, uint64_t pc)
{
    return &usage_thread(thread)->trials[pc / 4 % USAGE_TRIALS];
}

static enum slot_search best_search(uint64_t hits, uint64_t misses)
{
    return hits < HITS_PER_MISS_LEAST * misses ? SEARCH_TABLE : SEARCH_MEMO;
}

static void change_search(uint64_t pc, enum slot_search search)
{
    engine_lock();
    engine_map_set(&searches_by_instruction, pc, 0, search);
    cache_invalidate((struct range){pc, pc + 1});
    engine_unlock();
}

static void touch_members(struct engine_thread *thread, const struct counting *counting,
                          uint64_t start)
{
    const struct access_group *group = &counting->group;
    for (const struct group_member *m = group->members; m < group->members + group->count; m++) {
        struct range bytes = {start + m->start, start + m->start + m->bytes};
        if (m->reads)
            usage_counts_touch(thread, bytes, false, counting->pc);
        if (m->writes)
            usage_counts_touch(thread, bytes, true, counting->pc);
    }
}

static void on_trial(struct engine_thread *thread, const void *data)
{
    const struct counting *counting = data;
    uint64_t start = access_address(thread, counting->group.place);
    uint32_t slot = slots_find(start).start;
    touch_members(thread, counting, start);
    struct usage_trial *trial = trial_of(thread, counting->pc);
    if (trial->slot == slot)
        trial->hits++;
    else
        trial->misses++;
    trial->slot = slot;
    if (trial->hits + trial->misses >= TRIAL_RUNS) {
        change_search(counting->pc, best_search(trial->hits, trial->misses));
        *trial = (struct usage_trial){0};
    }
}

static void on_new_use(struct engine_thread *thread, const void *data)
{
    const struct counting *counting = data;
    touch_members(thread, counting, access_address(thread, counting->group.place));
    struct usage_memo *memo = &usage_thread(thread)->memos[counting->memo % USAGE_MEMOS];
    if (counting->memo == NO_INDEX || likely(memo->misses < MISSES_PER_REVIEW))
        return;
    if (best_search(memo->hits, memo->misses) == SEARCH_TABLE)
        change_search(counting->pc, SEARCH_TABLE);
    memo->hits = memo->misses = 0;
}

_Static_assert(sizeof(struct usage_chunk) == 1 << 4 && sizeof(struct usage_slot) == 1 << 6,
               "find_slot shifts by these");

/* Sets `offset` to the group's address and `work` to its chunk, or goes on at @outside. */
static void find_chunk(struct ops *ops, const struct counting_registers *r,
                       const struct access_group *group, struct op_label outside)
{
    ops_put(ops, OPS_ADDRESS, r->offset, op_place(group->place));
    ops_put(ops, OPS_MOVE, r->work, r->offset);
    ops_put(ops, OPS_SHIFT_RIGHT, r->work, op_constant(SLOTS_CHUNK_SHIFT));
    ops_put(ops, OPS_SUBTRACT, r->work, op_constant(SLOTS_START >> SLOTS_CHUNK_SHIFT));
    ops_branch(ops, r->work, IS_NOT_BELOW, op_constant(SLOTS_CHUNK_COUNT), outside);
}

/* After find_chunk, sets `slot` to the slot's offset. */
static void find_slot(struct ops *ops, const struct counting_registers *r)
{
    ops_put(ops, OPS_SHIFT_LEFT, op_sized(r->work, 4), op_constant(4));
    ops_put(ops, OPS_ADD, r->work, OWN(chunks));
    ops_put(ops, OPS_MOVE, r->slot, CHUNK(r->work, factor));
    ops_put(ops, OPS_MULTIPLY, r->slot, r->offset);
    ops_put(ops, OPS_ADD, r->slot, CHUNK(r->work, addend));
    ops_put(ops, OPS_SHIFT_RIGHT, r->slot, op_constant(SLOTS_RECIPROCAL_SHIFT));
    ops_put(ops, OPS_SHIFT_LEFT, r->slot, op_constant(6));
}

/* Turns the slot's offset into its address, and the group's address into an offset in the block.
 * Goes on at @label unless the group's last byte is among those that have been used. */
static void enter_slot(struct ops *ops, const struct counting_registers *r,
                       const struct access_group *group, struct op_label label)
{
    ops_put(ops, OPS_ADD, r->slot, OWN(slots));
    ops_put(ops, OPS_SUBTRACT, r->offset, SLOT(r->slot, start));
    ops_put(ops, OPS_ADDRESS, r->work, op_at(r->offset, group->reach_bytes - 1));
    ops_branch(ops, r->work, IS_NOT_BELOW, SLOT(r->slot, used_bytes), label);
}

static bool has_side(const struct group_member *member, unsigned side)
{
    return side ? member->writes : member->reads;
}

/* Adds all the members' steps at @offset, unless one before @member has one there too. Where one
 * member ends and the next begins, that is nothing. */
static void add_step(struct ops *ops, const struct counting_registers *r,
                     const struct access_group *group, const struct group_member *member,
                     unsigned offset, unsigned side)
{
    int step = 0;
    for (const struct group_member *m = group->members; m < group->members + group->count; m++) {
        if (!has_side(m, side) || (m->start != offset && m->start + m->bytes != offset))
            continue;
        if (m < member)
            return;
        step += m->start == offset ? 1 : -1;
    }
    struct op_value steps = OP_MEMBER(r->work, struct usage_tally, steps[offset][side]);
    if (step)
        ops_put(ops, OPS_ADD, op_indexed(steps, r->offset, 3), op_constant(step));
}

/* With the tally in `work`. */
static void add_to_tally(struct ops *ops, const struct counting_registers *r,
                         const struct access_group *group, struct op_label done)
{
    const struct group_member *end = group->members + group->count;
    for (unsigned side = 0; side < 2; side++) {
        int64_t bytes = 0;
        for (const struct group_member *m = group->members; m < end; m++)
            bytes += has_side(m, side) ? m->bytes : 0;
        if (bytes)
            ops_put(ops, OPS_ADD, OP_MEMBER(r->work, struct usage_tally, bytes[side]),
                    op_constant(bytes));
    }
    ops_branch(ops, r->offset, IS_NOT_BELOW, SLOT(r->slot, counted_bytes), done);
    for (const struct group_member *m = group->members; m < end; m++) {
        for (unsigned side = m->reads ? 0 : 1; side < (m->writes ? 2 : 1); side++) {
            add_step(ops, r, group, m, m->start, side);
            add_step(ops, r, group, m, m->start + m->bytes, side);
        }
    }
}

/* After enter_slot. */
static void note_last_use(struct ops *ops, const struct counting_registers *r, uint64_t pc)
{
    ops_put(ops, OPS_MOVE, SLOT(r->slot, last_time), op_counter());
    ops_put(ops, OPS_MOVE, r->work, op_constant((int64_t)probe_frame(modules_find(pc), pc)));
    ops_put(ops, OPS_MOVE, SLOT(r->slot, last_frame), r->work);
}

/* With the site in `work`, puts its tally there. */
static void find_tally(struct ops *ops, const struct counting_registers *r, struct op_label is_new)
{
    ops_put(ops, OPS_MOVE, r->work, op_indexed(OWN(tallies[0]), r->work, 3));
    ops_branch(ops, r->work, IS_EQUAL, op_constant(0), is_new);
}

/* Each of these ends in the cold area, where the callout for @is_new comes next. */

static void count_by_callout(struct ops *ops, const struct access_group *group,
                             struct op_label is_new, struct op_label done)
{
    _Static_assert(SLOTS_START >> HEAP_AREA_SHIFT == (SLOTS_START + SLOTS_BYTES) >> HEAP_AREA_SHIFT,
                   "the heap lies in one area");
    struct op_value area = ops_register(ops);
    ops_put(ops, OPS_ADDRESS, area, op_place(group->place));
    ops_put(ops, OPS_SHIFT_RIGHT, area, op_constant(HEAP_AREA_SHIFT));
    ops_branch(ops, area, IS_EQUAL, op_constant(SLOTS_START >> HEAP_AREA_SHIFT), is_new);
    ops_land(ops, done);
    ops_begin_cold(ops);
}

static void count_by_memo(struct ops *ops, const struct counting_registers *r,
                          struct counting *counting, struct op_label is_new, struct op_label done)
{
    static uint32_t next_memo;
    uint32_t memo = counting->memo = next_memo++ % USAGE_MEMOS;
    const struct access_group *group = &counting->group;
    struct op_label miss = ops_label(ops), found = ops_label(ops);
    ops_put(ops, OPS_MOVE, r->slot, MEMO(memo, slot_offset));
    ops_put(ops, OPS_ADDRESS, r->offset, op_place(group->place));
    enter_slot(ops, r, group, miss);
    ops_put(ops, OPS_MOVE, r->work, SLOT(r->slot, site));
    ops_branch(ops, r->work, IS_UNEQUAL, MEMO(memo, site), miss);
    ops_put(ops, OPS_ADD, MEMO(memo, hits), op_constant(1));
    ops_land(ops, found);
    note_last_use(ops, r, counting->pc);
    ops_put(ops, OPS_MOVE, r->work, MEMO(memo, tally));
    add_to_tally(ops, r, group, done);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, miss);
    ops_put(ops, OPS_ADD, MEMO(memo, misses), op_constant(1));
    ops_branch(ops, MEMO(memo, misses), IS_NOT_BELOW, op_constant(MISSES_PER_REVIEW), is_new);
    find_chunk(ops, r, group, done);
    find_slot(ops, r);
    ops_put(ops, OPS_MOVE, MEMO(memo, slot_offset), r->slot);
    enter_slot(ops, r, group, is_new);
    ops_put(ops, OPS_MOVE, r->work, SLOT(r->slot, site));
    find_tally(ops, r, is_new);
    ops_put(ops, OPS_MOVE, MEMO(memo, tally), r->work);
    ops_put(ops, OPS_MOVE, r->work, SLOT(r->slot, site));
    ops_put(ops, OPS_MOVE, MEMO(memo, site), r->work);
    ops_jump(ops, found);
}

static void count_by_table(struct ops *ops, const struct counting_registers *r,
                           struct counting *counting, struct op_label is_new, struct op_label done)
{
    find_chunk(ops, r, &counting->group, done);
    find_slot(ops, r);
    enter_slot(ops, r, &counting->group, is_new);
    note_last_use(ops, r, counting->pc);
    ops_put(ops, OPS_MOVE, r->work, SLOT(r->slot, site));
    find_tally(ops, r, is_new);
    add_to_tally(ops, r, &counting->group, done);
    ops_land(ops, done);
    ops_begin_cold(ops);
}

/* A block is translated anew when one of its groups ends its trial, and then the others that are
 * well into theirs come along. */
static enum slot_search search_for(uint64_t pc)
{
    uint32_t search = map_find(&searches_by_instruction, pc, 0);
    if (search != NO_INDEX)
        return search;
    const struct usage_trial *trial = trial_of(thread_current(), pc);
    if (trial->hits + trial->misses < TRIAL_RUNS / 8)
        return SEARCH_BY_CALLOUT;
    engine_map_set(&searches_by_instruction, pc, 0, best_search(trial->hits, trial->misses));
    return best_search(trial->hits, trial->misses);
}

static void count_group(struct ops *ops, const struct block_plan *plan,
                        const struct access_group *group)
{
    uint64_t pc = plan->instructions[group->members[group->count - 1].index].address;
    struct counting counting = {pc, NO_INDEX, *group};
    enum slot_search search = search_for(pc);
    struct op_label is_new = ops_label(ops), done = ops_label(ops);
    if (search == SEARCH_BY_CALLOUT) {
        count_by_callout(ops, group, is_new, done);
    } else {
        struct counting_registers r;
        r.offset = ops_register(ops);
        r.slot = ops_register(ops);
        r.work = ops_register(ops);
        (search == SEARCH_MEMO ? count_by_memo : count_by_table)(ops, &r, &counting, is_new, done);
    }
    ops_land(ops, is_new);
    ops_call(ops, search == SEARCH_BY_CALLOUT ? on_trial : on_new_use, &counting,
             offsetof(struct counting, group.members[group->count]));
    ops_jump(ops, done);
    ops_end_cold(ops);
    ops_finish(ops);
}

static bool may_reach_heap(const struct access *access)
{
    const struct operand_place *place = &access->place;
    return usage_options.subject == USAGE_OF_BLOCKS && !access->is_stack && place->base != RSP &&
           !place->segment && !place->is_narrow &&
           (place->base != NO_REGISTER || place->index != NO_REGISTER) &&
           (access->reads || access->writes);
}

static unsigned kind_of(const struct instruction *instruction, const struct access *access)
{
    (void)instruction;
    return may_reach_heap(access) ? GROUP_FIRST_KIND : GROUP_LEFT_OUT;
}

static void find_groups(const struct block_plan *plan)
{
    static const struct group_rules rules = {kind_of, INT16_MAX, .crosses_exits = false};
    groups.count = 0;
    if (!heap_is_own_code(plan->address))
        groups_find(&groups, plan, &rules);
}

void usage_code_begin_block(struct ops *ops, struct block_plan *plan)
{
    (void)ops;
    plan->note = plan->address << NOTE_ADDRESS_SHIFT | plan->count;
    find_groups(plan);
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
    ops_put(ops, OPS_ADD, op_counter(), op_constant(count));
}

/* False if the code has gone. */
static bool find_groups_again(uint64_t note)
{
    struct block_plan plan = {.address = note >> NOTE_ADDRESS_SHIFT};
    for (plan.end = plan.address; plan.count < (uint8_t)note; block_plan_cut(&plan, plan.count + 1))
        if (fetch_instruction(plan.end, &plan.instructions[plan.count]) != DECODED)
            return false;
    find_groups(&plan);
    return true;
}

/* A group is counted ahead of its members, and a fault stops those from instruction @first on. The
 * registers of its address keep their values until the last has run. */
static void retract_members(struct engine_thread *thread, const struct access_group *group,
                            unsigned first)
{
    uint64_t start = access_address(thread, group->place);
    for (const struct group_member *m = group->members; m < group->members + group->count; m++)
        for (unsigned side = 0; side < 2; side++)
            if (m->index >= first && has_side(m, side))
                usage_counts_retract(
                    thread, (struct range){start + m->start, start + m->start + m->bytes}, side);
}

void usage_code_abandoned(struct engine_thread *thread, struct abandonment how)
{
    usage_thread(thread)->clock += how.done - how.counted;
    if (!how.is_fault)
        return;
    engine_lock();
    if (find_groups_again(how.note))
        for (unsigned i = 0; i < groups.count; i++)
            if (groups.items[i].index <= how.done)
                retract_members(thread, &groups.items[i], how.done);
    engine_unlock();
}
