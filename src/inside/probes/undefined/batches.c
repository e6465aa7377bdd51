#include "probes/undefined/batches.h"

#include "engine/cache/fetch.h"
#include "engine/code/liveness.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/bounds/bounds.h"
#include "probes/undefined/lessons.h"
#include "probes/undefined/undefined.h"

enum {
    PIECES_MAX = 64,
    REACH_BYTES = 1 << 15,
    WORTH_A_REGISTER = 3, /* stores of zeros */
    ROUND_BYTES = 128,    /* that a loop freshens at a time */
};

void batches_begin(struct mirror_batches *batches, const struct block_plan *plan)
{
    batches->plan = plan;
    batches->count = batches->first_open = batches->last_test = 0;
    batches->earliest = batches->earliest_write = batches->earliest_fresh = 0;
    batches->rsp_steps[0] = 0;
}

/* A step of rsp that is known only changes the displacement. */
static bool moves(const struct instruction *instruction, const struct operand_place *place)
{
    unsigned changed = instruction->effects.general_written;
    if (!instruction->effects.stack_step_is_unknown)
        changed &= ~(1U << RSP);
    return (place->base != NO_REGISTER && changed >> place->base & 1) ||
           (place->index != NO_REGISTER && changed >> place->index & 1) ||
           (place->segment && !instruction->access_count);
}

static unsigned pieces_of(unsigned bytes)
{
    return bytes / 8 + __builtin_popcount(bytes % 8);
}

static int64_t displacement_at(const struct mirror_batches *batches, unsigned earlier,
                               unsigned index, const struct operand_place *place)
{
    return place->displacement +
           (place->base == RSP ? batches->rsp_steps[index] - batches->rsp_steps[earlier] : 0);
}

enum overlap {
    OVERLAP_NONE,
    OVERLAP_KNOWN, /* the batch has already found the bytes defined, or made them so */
    OVERLAP_OTHER,
};

static enum overlap overlap_of_test(const struct mirror_batch *batch, struct batch_item test)
{
    for (const struct batch_item *item = batch->items + batch->count; item-- > batch->items;) {
        if (item->offset >= test.offset + test.bytes || test.offset >= item->offset + item->bytes)
            continue;
        if (item->action <= MIRROR_CLEAR && item->offset <= test.offset &&
            test.offset + test.bytes <= item->offset + item->bytes)
            return OVERLAP_KNOWN;
        if (item->action != MIRROR_TEST)
            return OVERLAP_OTHER;
    }
    return OVERLAP_NONE;
}

/* A write must not come before the test of an earlier read, which may be of the same bytes. */
static bool may_come_at(const struct mirror_batches *batches, const struct mirror_batch *batch,
                        enum mirror_action action)
{
    if (action == MIRROR_TEST)
        return true;
    if (action == MIRROR_FRESHEN && batch->index < batches->earliest_fresh)
        return false;
    return batch->index > batches->earliest_write || (batch->index == batches->earliest_write &&
                                                      batch >= batches->items + batches->last_test);
}

static bool join(struct mirror_batches *batches, struct mirror_batch *batch, unsigned index,
                 const struct operand_place *place, struct batch_item item)
{
    const struct operand_place *own = &batch->place;
    int64_t offset = displacement_at(batches, batch->index, index, place) - own->displacement;
    if (!batch->is_open || own->base != place->base || own->index != place->index ||
        own->scale_shift != place->scale_shift || own->segment != place->segment ||
        own->is_narrow || place->is_narrow || offset < -REACH_BYTES || offset > REACH_BYTES)
        return false;
    item.offset = (int32_t)offset;
    enum overlap overlap = item.action == MIRROR_TEST ? overlap_of_test(batch, item) : OVERLAP_NONE;
    if (overlap == OVERLAP_KNOWN)
        return true;
    if (overlap == OVERLAP_OTHER || batch->count == BATCH_ITEMS_MAX ||
        batch->piece_count + pieces_of(item.bytes) > PIECES_MAX ||
        !may_come_at(batches, batch, item.action)) {
        batch->is_open = false;
        batches->earliest = index;
        return false;
    }
    batch->items[batch->count++] = item;
    batch->piece_count += pieces_of(item.bytes);
    return true;
}

static struct mirror_batch *open_batch(struct mirror_batches *batches, unsigned index,
                                       const struct operand_place *place, struct batch_item item)
{
    unsigned limit = max_u64(batches->earliest, item.action ? batches->earliest_write : 0);
    if (item.action == MIRROR_FRESHEN)
        limit = max_u64(limit, batches->earliest_fresh);
    unsigned earliest = index;
    while (earliest > limit && !moves(&batches->plan->instructions[earliest - 1], place))
        earliest--;
    struct mirror_batch *batch = &batches->items[batches->count++];
    batch->index = liveness_place_for_flags(batches->plan, earliest, index);
    batch->place = *place;
    batch->place.displacement = displacement_at(batches, batch->index, index, place);
    batch->items[0] = item;
    batch->count = 1;
    batch->piece_count = pieces_of(item.bytes);
    batch->is_open = true;
    return batch;
}

void batches_add(struct mirror_batches *batches, unsigned index, struct operand_place place,
                 unsigned bytes, enum mirror_action action)
{
    struct batch_item item = {0, bytes, action};
    struct mirror_batch *batch = batches->items + batches->first_open,
                        *end = batches->items + batches->count;
    while (batch < end && !join(batches, batch, index, &place, item))
        batch++;
    if (batch == end)
        batch = open_batch(batches, index, &place, item);
    unsigned number = batch - batches->items;
    if (action == MIRROR_TEST &&
        (batch->index > batches->earliest_write ||
         (batch->index == batches->earliest_write && number > batches->last_test))) {
        batches->earliest_write = batch->index;
        batches->last_test = number;
    }
    if (action != MIRROR_FRESHEN)
        return;
    /* Another register may point at the new bytes. Their batch may not have come early enough. */
    for (struct mirror_batch *other = batches->items + batches->first_open; other < end; other++)
        other->is_open &= other == batch;
    batches->earliest = index;
}

void batches_pass(struct mirror_batches *batches, unsigned index, bool is_barrier)
{
    const struct instruction *instruction = &batches->plan->instructions[index];
    batches->rsp_steps[index + 1] = batches->rsp_steps[index] + instruction->effects.stack_step;
    /* After an alarm, what was read from there would be tested again, and found to be fresh. */
    if (instruction->effects.stack_step > 0)
        batches->earliest_fresh = index + 1;
    if (is_barrier || instruction->flow != FLOW_NEXT) {
        batches->first_open = batches->count;
        batches->earliest = index + 1;
    }
    for (unsigned i = batches->first_open; i < batches->count; i++)
        batches->items[i].is_open &= !moves(instruction, &batches->items[i].place);
}

static bool has_clean_mirror(uint64_t address, unsigned bytes)
{
    for (uint64_t count; (count = bytes); bytes -= count, address += count) {
        const uint8_t *mirror = mirror_piece(address, &count, true);
        for (uint64_t i = 0; i < count; i++)
            if (!mirror || mirror[i])
                return false;
    }
    return true;
}

/** The instructions from an alarm on, as far as their addresses are already known. */
struct alarm_walk {
    const struct engine_thread *thread;
    bool suspects_all, has_learnt;
    uint16_t changed; /* registers */
    int64_t rsp_step;
    unsigned written_count;
    struct range written[BLOCK_INSTRUCTIONS_MAX];
};

static void examine(struct alarm_walk *walk, uint64_t address, const struct access *access)
{
    const struct operand_place *place = &access->place;
    if (access->shape != ACCESS_PLAIN ||
        (place->base != NO_REGISTER && walk->changed >> place->base & 1) ||
        (place->index != NO_REGISTER && walk->changed >> place->index & 1))
        return;
    struct range bytes =
        range_at(access_address(walk->thread, *place) + (place->base == RSP ? walk->rsp_step : 0),
                 access->bytes);
    enum lesson lesson = access->reads ? LESSON_MEMORY : LESSON_FIRST_WRITE;
    bool is_innocent = has_clean_mirror(bytes.start, access->bytes);
    for (unsigned i = 0; i < walk->written_count; i++)
        is_innocent |= walk->written[i].start <= bytes.start && bytes.end <= walk->written[i].end;
    if (!is_innocent && place->base != RSP)
        bounds_suspect(address, bytes.start, walk->thread->registers[RSP] + walk->rsp_step);
    if (!access->reads)
        walk->written[walk->written_count++] = bytes;
    if ((is_innocent && !walk->suspects_all) || (lessons_of_instruction(address) & lesson) ||
        (!access->reads && !batches_may_test_write(access)))
        return;
    lessons_add_for_instruction(address, lesson);
    walk->has_learnt = true;
}

/* A batch does not say which of its tests failed. Returns whether anything has been learnt. */
static bool learn(const struct engine_thread *thread, bool suspects_all)
{
    struct alarm_walk walk = {thread, .suspects_all = suspects_all};
    struct instruction instruction = {.flow = FLOW_NEXT};
    uint64_t address = thread->rip;
    for (unsigned count = 0; count < BLOCK_INSTRUCTIONS_MAX && instruction.flow == FLOW_NEXT &&
                             fetch_instruction(address, &instruction) == DECODED;
         count++, address += instruction.length) {
        for (unsigned i = 0; i < instruction.access_count && instruction.flow != FLOW_RETURN; i++)
            examine(&walk, address, &instruction.accesses[i]);
        const struct effects *effects = &instruction.effects;
        if (walk.has_learnt && effects->stack_step < 0 && !instruction.access_count)
            break;
        walk.rsp_step += effects->stack_step;
        walk.changed |= effects->general_written & ~(!effects->stack_step_is_unknown << RSP);
    }
    return walk.has_learnt;
}

/* With nothing to be found, a test has come before a write of the same bytes through another
 * register, or another thread has written them meanwhile. */
static void on_alarm(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    undefined_attend();
    engine_lock();
    if (mirror_is_on && !learn(thread, false))
        learn(thread, true);
    engine_unlock();
}

/* Sets @registers[0] to the mirror of @place. */
static void emit_address(struct ops *ops, const struct op_value registers[2],
                         struct operand_place place)
{
    int64_t skewed = place.displacement + MIRROR_SKEW;
    bool is_absolute = place.base == NO_REGISTER && place.index == NO_REGISTER;
    if (is_absolute && !place.segment) {
        ops_put(ops, OPS_MOVE, registers[0], op_constant(mirror_address(place.displacement)));
        return;
    }
    bool fits = is_absolute || (skewed == (int32_t)skewed && !place.is_narrow);
    place.displacement = fits ? skewed : (int32_t)place.displacement;
    ops_put(ops, OPS_ADDRESS, registers[0], op_place(place));
    if (!fits)
        ops_put(ops, OPS_ADD, registers[0], op_constant(MIRROR_SKEW));
    if (place.segment) {
        ops_read_fs_base(ops, registers[1]);
        ops_put(ops, OPS_ADD, registers[0], registers[1]);
    }
    ops_put(ops, OPS_FLIP_BIT, registers[0], op_constant(MIRROR_BIT));
}

static unsigned piece_bytes(unsigned left)
{
    return left >= 8 ? 8 : 1U << (31 - __builtin_clz(left));
}

/* Whole words are gathered in a register, and need only one branch. */
static void emit_tests(struct ops *ops, const struct op_value registers[2],
                       const struct batch_item *items, unsigned count, struct op_label alarm)
{
    unsigned word_count = 0, words_done = 0;
    for (const struct batch_item *item = items; item < items + count; item++)
        word_count += item->action == MIRROR_TEST ? item->bytes / 8 : 0;
    for (const struct batch_item *item = items; item < items + count; item++) {
        for (unsigned at = 0, bytes; item->action == MIRROR_TEST && at < item->bytes; at += bytes) {
            bytes = piece_bytes(item->bytes - at);
            struct op_value mirror = op_sized(op_at(registers[0], item->offset + (int)at), bytes);
            if (bytes == 8 && word_count > 1)
                ops_put(ops, words_done++ ? OPS_OR : OPS_MOVE, registers[1], mirror);
            else
                ops_branch(ops, mirror, IS_UNEQUAL, op_constant(0), alarm);
        }
    }
    if (words_done)
        ops_branch(ops, registers[1], SHARES_BITS, registers[1], alarm);
}

static bool is_written_later(const struct batch_item *later, const struct batch_item *end,
                             int32_t offset, unsigned bytes)
{
    for (; later < end; later++)
        if (later->action != MIRROR_TEST && later->offset <= offset &&
            offset + (int)bytes <= later->offset + later->bytes)
            return true;
    return false;
}

static void emit_writes(struct ops *ops, const struct op_value registers[2],
                        const struct batch_item *items, unsigned count)
{
    const struct batch_item *end = items + count;
    unsigned clear_count = 0, held = MIRROR_TEST;
    for (const struct batch_item *item = items; item < end; item++)
        clear_count += item->action == MIRROR_CLEAR ? pieces_of(item->bytes) : 0;
    for (const struct batch_item *item = items; item < end; item++) {
        for (unsigned at = 0, bytes; item->action != MIRROR_TEST && at < item->bytes; at += bytes) {
            bytes = piece_bytes(item->bytes - at);
            if (is_written_later(item + 1, end, item->offset + (int)at, bytes))
                continue;
            bool is_fresh = item->action == MIRROR_FRESHEN;
            struct op_value value = op_constant(is_fresh ? MIRROR_FRESH * (UINT64_MAX / 255)
                                                : item->action == MIRROR_MARK ? MIRROR_RETURN
                                                                              : 0);
            if (is_fresh || (item->action == MIRROR_CLEAR && clear_count >= WORTH_A_REGISTER)) {
                if (held != item->action)
                    ops_put(ops, OPS_MOVE, registers[1], value);
                held = item->action;
                value = registers[1];
            }
            ops_put(ops, OPS_MOVE, op_sized(op_at(registers[0], item->offset + (int)at), bytes),
                    value);
        }
    }
}

void batches_emit_one(struct ops *ops, const struct op_value registers[2],
                      struct operand_place place, struct batch_item item, struct op_label label)
{
    emit_address(ops, registers, place);
    emit_tests(ops, registers, &item, 1, label);
    emit_writes(ops, registers, &item, 1);
}

void batches_emit_fresh(struct ops *ops, struct operand_place place, unsigned bytes)
{
    const struct op_value registers[] = {ops_register(ops), ops_register(ops)};
    struct op_label done = ops_label(ops);
    emit_address(ops, registers, place);
    ops_catch_all(ops, done);
    if (bytes > 2 * BATCH_FRESH_BYTES_MAX) {
        struct op_value end = ops_register(ops);
        struct op_label round = ops_label(ops);
        ops_put(ops, OPS_ADDRESS, end, op_at(registers[0], align_down(bytes, ROUND_BYTES)));
        ops_land(ops, round);
        emit_writes(ops, registers, &(struct batch_item){0, ROUND_BYTES, MIRROR_FRESHEN}, 1);
        ops_put(ops, OPS_ADD, registers[0], op_constant(ROUND_BYTES));
        ops_branch(ops, registers[0], IS_BELOW, end, round);
        bytes %= ROUND_BYTES;
    }
    emit_writes(ops, registers, &(struct batch_item){0, bytes, MIRROR_FRESHEN}, 1);
    ops_land(ops, done);
}

static void emit_batch(struct ops *ops, const struct mirror_batch *batch)
{
    struct batch_item items[BATCH_ITEMS_MAX];
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    bool has_tests = false;
    for (const struct batch_item *item = batch->items; item < batch->items + batch->count; item++) {
        lowest = item->offset < lowest ? item->offset : lowest;
        highest = item->offset + item->bytes > highest ? item->offset + item->bytes : highest;
        has_tests |= item->action == MIRROR_TEST;
    }
    /* That makes most displacements fit in a byte. */
    int32_t anchor = highest - lowest > INT8_MAX ? lowest - INT8_MIN : lowest;
    for (unsigned i = 0; i < batch->count; i++) {
        items[i] = batch->items[i];
        items[i].offset -= anchor;
    }
    struct operand_place place = batch->place;
    place.displacement += anchor;

    struct op_value registers[2] = {ops_register(ops)};
    registers[1] = batch->piece_count > 1 || place.segment || items[0].action == MIRROR_FRESHEN
                       ? ops_register(ops)
                       : registers[0];
    struct op_label label = ops_label(ops);
    emit_address(ops, registers, place);
    ops_catch_all(ops, label);
    emit_tests(ops, registers, items, batch->count, label);
    /* A mirror that cannot be written is that of a wild pointer, and nothing is to be learnt. */
    struct op_label done = has_tests ? ops_label(ops) : label;
    if (has_tests) {
        ops_begin_cold(ops);
        ops_land(ops, label);
        ops_leave(ops, on_alarm, NULL, 0);
        ops_end_cold(ops);
        ops_catch_all(ops, done);
    }
    emit_writes(ops, registers, items, batch->count);
    ops_land(ops, done);
    ops_finish(ops);
}

void batches_emit(struct ops *ops, const struct mirror_batches *batches, unsigned index)
{
    for (unsigned i = 0; i < batches->count; i++)
        if (batches->items[i].index == index)
            emit_batch(ops, &batches->items[i]);
}
