/* The usual access is counted inline, as usage_counts_touch would count it. That is called for the
 * first use of a block, for a use beyond all earlier ones, and for a site new to the thread. */
#include "probes/usage/usage_code.h"

#include <string.h>

#include "engine/x86/access.h"
#include "engine/x86/emit.h"
#include "probes/usage/usage.h"
#include "probes/usage/usage_counts.h"

#define OWN(field) in_probe_area(NO_REGISTER, offsetof(struct usage_thread, field))
#define SLOT(reg, field) at(reg, offsetof(struct usage_slot, field))

enum {
    GROUP_MAX = 8,
    GROUP_BYTES_MAX = INT16_MAX,
};

/** Accesses of one block of code that differ only in their displacements, and so mostly go to one
 *  block of the heap. They are all counted before the first. */
struct counting {
    int8_t offset, slot, work; /* the registers that the inline code uses */
    uint8_t count;
    struct grouped_access {
        uint16_t start; /* from the lowest address of all */
        uint16_t bytes : 14;
        bool reads : 1, writes : 1;
    } parts[GROUP_MAX];
};

/* For each access of the block that is being translated: whether a group has taken it. */
static bool is_grouped[BLOCK_INSTRUCTIONS_MAX][2];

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
    const struct usage_slot *slot = (const struct usage_slot *)thread->spills[counting->slot];
    uint64_t start = slot->start + thread->spills[counting->offset];
    for (const struct grouped_access *part = counting->parts;
         part < counting->parts + counting->count; part++)
        count_range(thread, &(struct access){.reads = part->reads, .writes = part->writes},
                    (struct range){start + part->start, start + part->start + part->bytes});
}

/* With the address in `offset`. Returns the jump that is taken outside the heap. */
static struct code_point emit_find_slot(struct emitter *code, const struct counting *c)
{
    emit(code, OP_LOAD | WIDE, c->work, in_register(c->offset));
    emit_immediate(code, OP_SHIFT_RIGHT | WIDE, in_register(c->work), SLOTS_CHUNK_SHIFT);
    emit_immediate(code, OP_ADD_VALUE | WIDE, in_register(c->work),
                   -(int32_t)(SLOTS_START >> SLOTS_CHUNK_SHIFT));
    emit_immediate(code, OP_CMP_VALUE | WIDE, in_register(c->work), SLOTS_CHUNK_COUNT);
    struct code_point outside = emit_jump(code, IF_NOT_BELOW);
    emit_immediate(code, OP_SHIFT_LEFT, in_register(c->work), 4);
    emit(code, OP_ADD | WIDE, c->work, OWN(chunks));
    emit(code, OP_LOAD | WIDE, c->slot, at(c->work, offsetof(struct usage_chunk, factor)));
    emit(code, OP_MULTIPLY | WIDE, c->slot, in_register(c->offset));
    emit(code, OP_ADD | WIDE, c->slot, at(c->work, offsetof(struct usage_chunk, addend)));
    emit_immediate(code, OP_SHIFT_RIGHT | WIDE, in_register(c->slot), SLOTS_RECIPROCAL_SHIFT);
    emit_immediate(code, OP_SHIFT_LEFT | WIDE, in_register(c->slot), 6);
    emit(code, OP_ADD | WIDE, c->slot, OWN(slots));
    emit(code, OP_SUB | WIDE, c->offset, SLOT(c->slot, start));
    return outside;
}

_Static_assert(sizeof(struct usage_chunk) == 1 << 4 && sizeof(struct usage_slot) == 1 << 6,
               "emit_find_slot shifts by these");

/* With the tally in `work`. Returns the jump that is taken if offsets are not counted. */
static struct code_point emit_tally(struct emitter *code, const struct counting *c)
{
    int32_t bytes[2] = {0};
    for (const struct grouped_access *part = c->parts; part < c->parts + c->count; part++)
        for (int side = !part->reads; side <= part->writes; side++)
            bytes[side] += part->bytes;
    for (int side = 0; side < 2; side++)
        if (bytes[side])
            emit_immediate(code, OP_ADD_VALUE | WIDE, at(c->work, 8 * side), bytes[side]);
    emit(code, OP_CMP, c->offset, SLOT(c->slot, counted_bytes));
    struct code_point uncounted = emit_jump(code, IF_NOT_BELOW);
    for (const struct grouped_access *part = c->parts; part < c->parts + c->count; part++) {
        for (int side = !part->reads; side <= part->writes; side++) {
            int32_t steps = (int32_t)offsetof(struct usage_tally, steps[part->start][side]);
            emit_unary(code, OP_INC, at_indexed(c->work, c->offset, 3, steps));
            emit_unary(code, OP_DEC, at_indexed(c->work, c->offset, 3, steps + 8 * part->bytes));
        }
    }
    return uncounted;
}

static bool may_reach_heap(const struct access *access)
{
    const struct operand_place *place = &access->place;
    return !access->is_stack && place->base != RSP && !place->segment && !place->is_narrow &&
           (place->base != NO_REGISTER || place->index != NO_REGISTER) &&
           (access->reads || access->writes);
}

static uint16_t registers_of(struct operand_place place)
{
    return (place.base == NO_REGISTER ? 0 : 1 << place.base) |
           (place.index == NO_REGISTER ? 0 : 1 << place.index);
}

static bool is_near(const struct access *first, const struct access *other)
{
    const struct operand_place *a = &first->place, *b = &other->place;
    return other->shape == ACCESS_PLAIN && may_reach_heap(other) && a->base == b->base &&
           a->index == b->index && a->scale_shift == b->scale_shift &&
           (uint64_t)(b->displacement - a->displacement + GROUP_BYTES_MAX) < 2 * GROUP_BYTES_MAX;
}

/* Returns the group that starts at an access. Sets the place of its lowest address, how far it
 * reaches from there, and its last instruction. */
static struct counting gather(const struct block_plan *plan, unsigned index,
                              struct operand_place *place, int32_t *reach_bytes,
                              uint64_t *last_address)
{
    const struct access *members[GROUP_MAX], first = {.place = *place};
    struct counting c = {0};
    for (unsigned i = index; i < plan->count; i++) {
        const struct instruction *instruction = &plan->instructions[i];
        for (unsigned k = 0; k < instruction->access_count && c.count < GROUP_MAX; k++) {
            if (is_grouped[i][k] || !is_near(&first, &instruction->accesses[k]))
                continue;
            is_grouped[i][k] = true;
            members[c.count++] = &instruction->accesses[k];
            *last_address = instruction->address;
            if (instruction->accesses[k].place.displacement < place->displacement)
                place->displacement = instruction->accesses[k].place.displacement;
        }
        if (instruction->effects.general_written & registers_of(*place))
            break;
    }
    for (unsigned i = 0; i < c.count; i++) {
        c.parts[i] =
            (struct grouped_access){members[i]->place.displacement - place->displacement,
                                    members[i]->bytes, members[i]->reads, members[i]->writes};
        *reach_bytes = (int32_t)max_u64(*reach_bytes, c.parts[i].start + c.parts[i].bytes);
    }
    return c;
}

static void emit_count(struct emitter *code, struct operand_place place)
{
    int32_t reach_bytes = 0;
    uint64_t address = 0;
    struct counting c = gather(code->plan, code->index, &place, &reach_bytes, &address);
    uint64_t frame = probe_frame(modules_find(address), address);
    emit_borrow_flags(code);
    code->in_use = 0;
    c.offset = emit_scratch(code);
    c.slot = emit_scratch(code);
    c.work = emit_scratch(code);
    emit_address(code, c.offset, place);
    struct code_point outside = emit_find_slot(code, &c);
    struct code_point is_before = c.count > 1 ? emit_jump(code, IF_BELOW) : (struct code_point){0};
    emit(code, OP_LEA | WIDE, c.work, at(c.offset, reach_bytes));
    emit(code, OP_CMP | WIDE, c.work, SLOT(c.slot, used_bytes));
    struct code_point is_new = emit_jump(code, IF_ABOVE);
    emit(code, OP_LOAD | WIDE, c.work, OWN(clock));
    emit(code, OP_STORE | WIDE, c.work, SLOT(c.slot, last_time));
    emit_constant(code, c.work, frame);
    emit(code, OP_STORE | WIDE, c.work, SLOT(c.slot, last_frame));
    emit(code, OP_LOAD, c.work, SLOT(c.slot, site));
    emit(code, OP_LOAD | WIDE, c.work,
         in_thread(at_indexed(NO_REGISTER, c.work, 3,
                              THREAD_PROBE_OFFSET + offsetof(struct usage_thread, tallies))));
    emit(code, OP_TEST | WIDE, c.work, in_register(c.work));
    struct code_point has_no_tally = emit_jump(code, IF_EQUAL);
    emit_land(code, emit_tally(code, &c));
    emit_land(code, outside);

    struct code_point back = emit_here(code);
    emit_switch_area(code);
    emit_land(code, is_new);
    if (is_before.address)
        emit_land(code, is_before);
    emit_land(code, has_no_tally);
    emit_callout(code, on_new_use, &c, offsetof(struct counting, parts[c.count]));
    emit_jump_back(code, ALWAYS, back);
    emit_switch_area(code);
}

/* The whole block is counted at one instruction: where the flags are dead, if there is such a one.
 */
static void emit_clock(struct emitter *code, const struct block_plan *plan, unsigned index)
{
    unsigned best = 0;
    while (best < plan->count && !plan->instructions[best].flags_are_dead)
        best++;
    if (index == best) {
        emit_immediate(code, OP_ADD_VALUE | WIDE, OWN(clock), (int32_t)plan->count);
    } else if (index == 0 && best == plan->count) {
        enum reg clock = emit_scratch(code);
        emit(code, OP_LOAD | WIDE, clock, OWN(clock));
        emit(code, OP_LEA | WIDE, clock, at(clock, (int32_t)plan->count));
        emit(code, OP_STORE | WIDE, clock, OWN(clock));
    }
}

void usage_code_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (!index)
        memset(is_grouped, 0, sizeof is_grouped);
    emit_clock(code, plan, index);
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (is_grouped[index][i] || !may_reach_heap(access) ||
            heap_is_own_code(instruction->address))
            continue;
        if (access->shape == ACCESS_PLAIN)
            emit_count(code, access->place);
        else
            emit_callout(code, on_unusual_access, access, sizeof *access);
    }
}
