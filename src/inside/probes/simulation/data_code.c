#include "probes/simulation/data_code.h"

#include "engine/code/liveness.h"
#include "probes/simulation/caches.h"
#include "probes/simulation/translation.h"

enum {
    MEMBERS_MAX = 8,
    /* Bytes that reach further than this straddle too often for one test to pay. A single access
     * is more often aligned than a group is. */
    ONE_TEST_BYTES_MAX = 16,
    ONE_TEST_GROUP_BYTES_MAX = 8,
    /* Sums of displacements and steps below this fit an instruction. */
    DISTANCE_MAX = 1 << 24,
    ENTRY_SHIFT = 4,
};

_Static_assert(sizeof(struct cached_line) == 1 << ENTRY_SHIFT, "added code finds entries so");

/** Accesses that differ only in their displacements. Those from rsp count from what it was at the
 *  block's start, which is what sets these apart from the groups of code/groups.h. */
struct data_group {
    struct operand_place place; /* the lowest address */
    unsigned reach_bytes, count;
    unsigned index;     /* of the instruction that the test comes before */
    unsigned strangers; /* the accesses of other groups since its first */
    bool is_open;
    struct data_member {
        int64_t displacement;
        uint16_t bytes;
        uint8_t index, event;
    } members[MEMBERS_MAX];
};

static struct data_group groups[2 * COST_SIMULATED_INSTRUCTIONS];
static unsigned group_count;
static int64_t stack_moved[COST_SIMULATED_INSTRUCTIONS]; /* before each instruction */

/* A processor fetches the lines of a masked access whatever the mask. */
static bool is_regular(const struct access *access)
{
    return access->shape == ACCESS_PLAIN || access->shape == ACCESS_MASKED ||
           access->shape == ACCESS_PACKED || access->shape == ACCESS_BROADCAST;
}

bool data_code_covers(const struct instruction *instruction)
{
    const struct access *accesses = instruction->accesses;
    if (instruction->access_count < 2)
        return !instruction->access_count || is_regular(accesses);
    return is_regular(&accesses[0]) && is_regular(&accesses[1]) &&
           translation_event_of(&accesses[0]) != translation_event_of(&accesses[1]);
}

static bool is_absolute(const struct operand_place *place)
{
    return place->base == NO_REGISTER && place->index == NO_REGISTER && !place->segment;
}

static bool is_near(int64_t distance)
{
    return distance > -DISTANCE_MAX && distance < DISTANCE_MAX;
}

static bool can_move(const struct operand_place *place)
{
    return is_absolute(place) ||
           (!place->segment && !place->is_narrow && place->displacement > INT32_MIN / 2 &&
            place->displacement < INT32_MAX / 2);
}

static bool has_known_step(const struct instruction *instruction)
{
    return !instruction->effects.stack_step_is_unknown && is_near(instruction->effects.stack_step);
}

/* Whether the test of @place must stay on its own side of @instruction. */
static bool separates(const struct instruction *instruction, const struct operand_place *place)
{
    unsigned written = instruction->effects.general_written;
    if (has_known_step(instruction))
        written &= ~(1U << RSP);
    return instruction->flow != FLOW_NEXT || !data_code_covers(instruction) || !can_move(place) ||
           (place->base != NO_REGISTER && (written >> place->base & 1)) ||
           (place->index != NO_REGISTER && (written >> place->index & 1));
}

/* A line has the time of a group's last access from its first one on. That changes nothing unless
 * enough other lines come in between to have pushed it out. */
static bool take_in(struct data_group *group, const struct operand_place *place,
                    struct data_member member)
{
    const struct operand_place *own = &group->place;
    int64_t start =
        member.displacement < own->displacement ? member.displacement : own->displacement;
    int64_t end = own->displacement + group->reach_bytes;
    if (end < member.displacement + member.bytes)
        end = member.displacement + member.bytes;
    if (!group->is_open || !can_move(place) || own->base != place->base ||
        own->index != place->index || own->scale_shift != place->scale_shift ||
        group->count == MEMBERS_MAX || (uint64_t)(end - start) > model.widest_bytes ||
        2 * group->strangers >= model.caches[CACHE_D1].ways)
        return false;
    group->place.displacement = start;
    group->reach_bytes = end - start;
    group->members[group->count++] = member;
    return true;
}

/* Tests keep the order of their first accesses. */
static void open_group(const struct operand_place *place, struct data_member member)
{
    const struct block_plan *plan = simulated_block.plan;
    unsigned least = group_count ? groups[group_count - 1].index : 0, earliest = member.index;
    while (earliest > least && !separates(&plan->instructions[earliest - 1], place))
        earliest--;
    struct data_group *group = &groups[group_count++];
    group->place = *place;
    group->place.displacement = member.displacement;
    group->reach_bytes = member.bytes;
    group->index = liveness_place_for_flags(plan, earliest, member.index);
    group->strangers = 0;
    group->is_open = can_move(place);
    group->count = 1;
    group->members[0] = member;
}

static void plan_access(const struct access *access, unsigned index)
{
    const struct operand_place *place = &access->place;
    struct data_member member = {
        place->displacement + (place->base == RSP ? stack_moved[index] : 0),
        min_u64(access->bytes, model.widest_bytes), index, translation_event_of(access)};
    bool is_placed = false;
    for (struct data_group *group = groups; group < groups + group_count; group++) {
        if (!is_placed && take_in(group, place, member))
            is_placed = true;
        else
            group->strangers++;
    }
    if (!is_placed)
        open_group(place, member);
}

void data_code_plan(void)
{
    const struct block_plan *plan = simulated_block.plan;
    int64_t moved = 0;
    group_count = 0;
    for (unsigned i = 0; i < plan->count; i++) {
        const struct instruction *instruction = &plan->instructions[i];
        stack_moved[i] = moved;
        /* An instruction reads before it writes. */
        bool is_swapped = instruction->access_count == 2 && !instruction->accesses[0].reads;
        for (unsigned k = 0; k < instruction->access_count && data_code_covers(instruction); k++)
            plan_access(&instruction->accesses[is_swapped ? 1 - k : k], i);
        for (struct data_group *group = groups; group < groups + group_count; group++)
            group->is_open = group->is_open && !separates(instruction, &group->place);
        moved += has_known_step(instruction) ? instruction->effects.stack_step : 0;
    }
}

/** What the tests of one group share. */
struct data_snippet {
    struct ops *ops;
    struct op_value address, entry;
    struct op_label missing;
    int tick;
};

static void test_known_line(const struct data_snippet *snippet, uint64_t address)
{
    unsigned shift = model.caches[CACHE_D1].line_shift;
    struct op_value line = OP_CORE(data_lines[0].address), time = OP_CORE(data_lines[0].time);
    line.number += caches_table_entry(address) * sizeof(struct cached_line);
    time.number += caches_table_entry(address) * sizeof(struct cached_line);
    struct op_value wanted = op_constant((int64_t)(address >> shift << shift));
    if (address > INT32_MAX) {
        ops_put(snippet->ops, OPS_MOVE, snippet->address, wanted);
        wanted = snippet->address;
    }
    ops_branch(snippet->ops, line, IS_UNEQUAL, wanted, snippet->missing);
    translation_put_time(snippet->ops, time, snippet->tick, snippet->address);
}

/* The distance from the line that the table has shows both that it is the right one, and that the
 * @bytes end within it. */
static void test_line(const struct data_snippet *snippet, struct operand_place place,
                      unsigned bytes)
{
    struct ops *ops = snippet->ops;
    unsigned shift = model.caches[CACHE_D1].line_shift;
    struct op_value entry = op_sized(snippet->entry, 4);
    struct op_value line = OP_CORE(data_lines[1].address), time = OP_CORE(data_lines[1].time);
    line.base = time.base = entry.base;
    translation_put_address(ops, snippet->address, place, snippet->entry);
    ops_put_rotated(ops, entry, snippet->address, shift - ENTRY_SHIFT);
    ops_put(ops, OPS_AND, entry, op_constant(model.table_mask << ENTRY_SHIFT));
    ops_put(ops, OPS_SUBTRACT, snippet->address, line);
    ops_branch(ops, snippet->address, IS_ABOVE, op_constant((1 << shift) - bytes),
               snippet->missing);
    translation_put_time(ops, time, snippet->tick, snippet->address);
}

static void test_lines(const struct data_snippet *snippet, struct operand_place place,
                       const struct data_group *group)
{
    unsigned reach_bytes = group->reach_bytes;
    unsigned most_bytes =
        reach_bytes > group->members[0].bytes ? ONE_TEST_GROUP_BYTES_MAX : ONE_TEST_BYTES_MAX;
    struct operand_place last = place;
    last.displacement += reach_bytes - 1;
    if (is_absolute(&place)) {
        test_known_line(snippet, place.displacement);
        if (caches_table_entry(last.displacement) != caches_table_entry(place.displacement))
            test_known_line(snippet, last.displacement);
    } else if (reach_bytes > most_bytes && can_move(&place)) {
        test_line(snippet, place, 1);
        test_line(snippet, last, 1);
    } else {
        test_line(snippet, place, reach_bytes);
    }
}

/* Only the order of times matters, and the clock's own is the quickest to store. So the group that
 * ends first has that, and not the time of its instruction. */
static int tick_of(unsigned index)
{
    const struct block_plan *plan = simulated_block.plan;
    for (unsigned i = 0; i < index; i++)
        if (!data_code_covers(&plan->instructions[i]))
            return translation_tick(index);
    for (const struct data_group *group = groups; group < groups + group_count; group++)
        if (group->members[group->count - 1].index < index)
            return translation_tick(index);
    return translation_tick(0);
}

static void add_group(struct ops *ops, const struct data_group *group)
{
    struct data_reference references[MEMBERS_MAX];
    for (unsigned i = 0; i < group->count; i++) {
        const struct data_member *member = &group->members[i];
        references[i] = (struct data_reference){translation_tally(member->index, member->event + 1),
                                                member->displacement - group->place.displacement,
                                                member->bytes,
                                                (int8_t)tick_of(member->index),
                                                member->event + 1,
                                                i + 1 == group->count};
    }
    struct operand_place place = group->place;
    place.displacement -= place.base == RSP ? stack_moved[group->index] : 0;
    struct data_snippet snippet = {ops, .missing = ops_label(ops),
                                   .tick = tick_of(group->members[group->count - 1].index)};
    snippet.address = ops_register(ops);
    snippet.entry = ops_register(ops);
    struct op_label done = ops_label(ops);
    test_lines(&snippet, place, group);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, snippet.missing);
    translation_put_address(ops, snippet.address, place, snippet.entry);
    ops_call_lean(ops, caches_data_routine(group->count), snippet.address, snippet.entry);
    ops_jump_after_lean(ops, done, references, group->count * sizeof *references);
    ops_end_cold(ops);
    ops_finish(ops);
}

void data_code_add(struct ops *ops, unsigned index)
{
    for (const struct data_group *group = groups; group < groups + group_count; group++)
        if (group->index == index)
            add_group(ops, group);
}
