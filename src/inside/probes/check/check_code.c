/* A group of accesses first gets a quick test. If that raises an alarm, true or false, the block is
 * left before any of them has run, and is translated again with a more careful test for those that
 * need one. Only the exact test reports errors. */
#include "probes/check/check_code.h"

#include "engine/cache/cache.h"
#include "engine/cache/fetch.h"
#include "engine/code/groups.h"
#include "engine/code/ops.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/bounds/bounds.h"
#include "probes/check/check.h"
#include "probes/check/check_access.h"
#include "probes/check/shadow.h"
#include "probes/undefined/code.h"
#include "probes/undefined/lessons.h"
#include "probes/undefined/mirror.h"

enum {
    INLINE_BYTES_MAX = 64,
    GROUP_BYTES_MAX = 256,
};

/** The kinds of group. */
enum test_form {
    TEST_EXACT = GROUP_ALONE,
    TEST_LOOSE = GROUP_FIRST_KIND, /* every granule that the accesses may touch is wholly allowed */
    TEST_ALIGNED, /* their very bytes are, and they lie in the granules as guessed */
};

/** What a quick test was about. */
struct quick_test {
    uint32_t members; /* a bit for each instruction, from the one that the test comes before */
    uint8_t form;
    uint8_t first_lead; /* the guess at the first member's address modulo 8 */
};

static struct map forms_by_instruction; /* for those that have raised an alarm */
static struct access_groups groups;     /* of the block that is being translated */

/* With a mirror, a plain read needs no other test. */
static bool is_checked(const struct access *access)
{
    return check_access_is_wanted(access) &&
           !(mirror_is_on && access->reads && access->shape == ACCESS_PLAIN);
}

static bool is_inline(const struct access *access)
{
    return access->shape == ACCESS_PLAIN && access->bytes && access->bytes <= INLINE_BYTES_MAX;
}

/* An instruction with a quick test has only one. */
static struct range checked_bytes(const struct engine_thread *thread,
                                  const struct instruction *instruction)
{
    const struct access *access = &instruction->accesses[is_checked(instruction->accesses) ? 0 : 1];
    uint64_t start = access_address(thread, access->place);
    return (struct range){start, start + access->bytes};
}

static void on_alarm(struct engine_thread *thread, const void *data)
{
    const struct quick_test *test = data;
    uint64_t members[GROUP_MEMBERS_MAX], address = thread->rip;
    unsigned count = 0, forbidden = 0;
    bool is_as_guessed = true;
    struct instruction instruction;
    engine_lock();
    for (uint32_t left = test->members; left && fetch_instruction(address, &instruction) == DECODED;
         left >>= 1, address += instruction.length) {
        if (!(left & 1))
            continue;
        struct range bytes = checked_bytes(thread, &instruction);
        if (!count)
            is_as_guessed = test->form == TEST_ALIGNED && bytes.start % 8 == test->first_lead;
        if (shadow_find(bytes) < bytes.end)
            forbidden |= 1 << count;
        members[count++] = address;
    }
    enum test_form next = test->form == TEST_ALIGNED && !is_as_guessed ? TEST_LOOSE : TEST_EXACT;
    for (unsigned i = 0; i < count; i++) {
        if (is_as_guessed && forbidden && !(forbidden >> i & 1))
            continue;
        if (map_find(&forms_by_instruction, members[i], 0) != TEST_EXACT)
            engine_map_set(&forms_by_instruction, members[i], 0, next);
        cache_invalidate((struct range){members[i], members[i] + 1});
        /* What follows a write that may be forbidden must not take its bytes to be defined. */
        if (mirror_is_on && next == TEST_EXACT)
            lessons_add_for_instruction(members[i], LESSON_MEMORY);
    }
    engine_unlock();
}

static unsigned form_of(const struct instruction *instruction, const struct access *access)
{
    if (!is_checked(access) || !is_inline(access) ||
        (mirror_is_on && undefined_code_tests_write(instruction)))
        return GROUP_LEFT_OUT;
    if (instruction->access_count > 1 && is_checked(&instruction->accesses[0]) &&
        is_checked(&instruction->accesses[1]))
        return TEST_EXACT;
    uint32_t form = map_find(&forms_by_instruction, instruction->address, 0);
    return form == NO_INDEX ? TEST_ALIGNED : form;
}

/* The likely lowest address of @group modulo 8; or -1 for what looks like the small elements of an
 * array. A word is mostly aligned, and so is a pointer to a struct. */
static int guess_lead(const struct access_group *group)
{
    const struct operand_place *place = &group->place;
    for (unsigned i = 0; i < group->count; i++)
        if (group->members[i].bytes >= 8)
            return -group->members[i].start & 7;
    bool is_array = place->index != NO_REGISTER
                        ? place->scale_shift < 3
                        : place->displacement + group->reach_bytes <= 4 && place->displacement > -8;
    return is_array ? -1 : (int)(place->displacement & 7);
}

/* Sets the bits of the shadow that must be clear, from the granule of the lowest address. */
static void find_bits(uint8_t *bits, const struct access_group *group, int lead)
{
    for (const struct group_member *m = group->members; m < group->members + group->count; m++) {
        unsigned start = lead < 0 ? align_down(m->start, 8) : m->start + (unsigned)lead;
        unsigned end = lead < 0 ? align_up(m->start + m->bytes + 7, 8) : start + m->bytes;
        for (unsigned at = start; at < end; at = align_down(at, 8) + 8)
            bits[at / 8] |= ((1 << min_u64(end - at, 8)) - 1) << at % 8;
    }
}

/* An address that is rotated has its low bits at the top, and so faults unless they are zero. */
static void add_quick_test(struct ops *ops, const struct access_group *group)
{
    int lead = group->kind == TEST_ALIGNED ? guess_lead(group) : -1;
    struct quick_test test = {0, lead < 0 ? TEST_LOOSE : TEST_ALIGNED,
                              (lead + group->members[0].start) & 7};
    for (unsigned i = 0; i < group->count; i++)
        test.members |= UINT32_C(1) << (group->members[i].index - group->index);
    uint8_t bits[GROUP_BYTES_MAX / 8 + 8] = {0};
    find_bits(bits, group, lead);

    /* Whole granules of the displacement are added afterwards, which mostly leaves none before. */
    struct op_value address = op_place(group->place), granule = ops_register(ops);
    address.number -= lead < 0 ? 0 : lead;
    int64_t granules =
        address.is_narrow || address.number != (int16_t)address.number ? 0 : address.number >> 3;
    address.number -= 8 * granules;
    ops_put(ops, OPS_ADDRESS, granule, address);
    ops_put(ops, lead < 0 ? OPS_SHIFT_RIGHT : OPS_ROTATE_RIGHT, granule, op_constant(3));
    struct op_label alarm = ops_label(ops);
    for (unsigned at = 0; at <= (group->reach_bytes + 6U) / 8; at++) {
        int32_t mask;
        __builtin_memcpy(&mask, bits + at, sizeof mask);
        if (!bits[at])
            continue;
        struct op_value shadow = op_at(granule, SHADOW_OFFSET + granules + at);
        ops_catch(ops, alarm);
        if (mask == UINT16_MAX)
            ops_branch(ops, op_sized(shadow, 2), IS_UNEQUAL, op_constant(0), alarm);
        else
            ops_branch(ops, op_sized(shadow, mask == bits[at] ? 1 : 4), SHARES_BITS,
                       op_constant(mask), alarm);
        at += sizeof mask - 1;
    }
    ops_begin_cold(ops);
    ops_land(ops, alarm);
    ops_leave(ops, on_alarm, &test, sizeof test);
    ops_end_cold(ops);
}

/* It faults where an address has no shadow, and then the program's own access is about to. */
static void add_exact_test(struct ops *ops, const struct access *access)
{
    struct op_value mask = ops_register(ops), granule = ops_register(ops);
    struct op_label alarm = ops_label(ops), done = ops_label(ops);
    for (unsigned at = 0; at < access->bytes; at += CHECK_MASKED_BYTES_MAX) {
        size_t bytes = min_u64(access->bytes - at, CHECK_MASKED_BYTES_MAX);
        ops_put(ops, OPS_ADDRESS, mask, op_place(access->place));
        ops_put(ops, OPS_MOVE, granule, mask);
        ops_put(ops, OPS_SHIFT_RIGHT, granule, op_constant(3));
        ops_put(ops, OPS_AND, op_sized(mask, 4), op_constant(7));
        ops_put(ops, OPS_MOVE, mask,
                op_indexed(op_own(offsetof(struct check_thread, masks[bytes])), mask, 3));
        ops_catch(ops, alarm);
        ops_branch(ops, op_at(granule, SHADOW_OFFSET + at / 8), SHARES_BITS, mask, alarm);
    }
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, alarm);
    ops_call(ops, check_access_callout, access, sizeof *access);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void check_code_begin_block(struct ops *ops, struct block_plan *plan)
{
    static const struct group_rules rules = {form_of, GROUP_BYTES_MAX, .crosses_exits = true};
    groups.count = 0;
    if (mirror_is_on)
        undefined_code_begin_block(ops, plan);
    if (!heap_is_own_code(plan->address))
        groups_find(&groups, plan, &rules);
}

void check_code_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    bounds_before_instruction(ops, plan, index);
    unsigned exact_count = 0;
    for (const struct access_group *group = groups.items; group < groups.items + groups.count;
         group++) {
        if (group->kind == TEST_EXACT && group->members[0].index == index) {
            exact_count++;
        } else if (group->kind != TEST_EXACT && group->index == index) {
            add_quick_test(ops, group);
            ops_finish(ops);
        }
    }
    if (mirror_is_on)
        undefined_code_before_instruction(ops, plan, index);
    for (unsigned i = 0; i < instruction->access_count && !heap_is_own_code(plan->address); i++) {
        const struct access *access = &instruction->accesses[i];
        if (is_checked(access) && !is_inline(access))
            ops_call(ops, check_access_callout, access, sizeof *access);
        else if (is_checked(access) && exact_count)
            add_exact_test(ops, access);
        ops_finish(ops);
    }
}
