#include "engine/cache/translate.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "base/invariant.h"
#include "engine/cache/copy.h"
#include "engine/cache/fetch.h"
#include "engine/cache/hooks.h"
#include "engine/cache/links.h"
#include "engine/code/liveness.h"
#include "engine/code/loans.h"
#include "engine/code/snippet.h"
#include "engine/engine.h"
#include "engine/services/client_requests.h"
#include "engine/services/returns.h"
#include "engine/services/stack_moves.h"
#include "engine/services/steering.h"
#include "engine/services/wrappers.h"
#include "engine/x86/cpuid.h"

struct translation {
    struct emitter code;
    struct block *block;
    uint32_t number;
    struct block_plan plan;
    struct ops ops;
    bool leads_to_tail; /* the exit that is being added */
};

/* Sets all but the plan's instructions. */
static void begin(struct translation *t, uint64_t address, enum block_kind kind,
                  bool flags_are_saved)
{
    t->block = cache_add_block(address, kind);
    t->number = t->block - cache.blocks;
    t->code = (struct emitter){cache.hot, cache.cold, loans_at_start(flags_are_saved), &t->plan, 0};
    t->leads_to_tail = false;
    t->plan.count = 0;
    t->plan.address = t->plan.end = address;
    t->plan.may_change = t->plan.is_entry = t->plan.is_repeat = t->plan.jump_is_call = false;
    t->plan.tells_branch = false;
    t->plan.note = 0;
    snippet_begin(&t->ops, &t->code);
}

static struct block *finish(const struct translation *t)
{
    INVARIANT(max_u64(t->code.next - cache.hot, t->code.other - cache.cold) <= BLOCK_BYTES_MAX);
    cache.hot = t->code.next;
    cache.cold = t->code.other;
    return t->block;
}

/* Pads until the @bytes that come after another @lead can be patched. */
static void align_patch(struct translation *t, unsigned lead, unsigned bytes)
{
    static const uint8_t nops[][4] = {{0x90}, {0x66, 0x90}, {0x0f, 0x1f, 0}, {0x0f, 0x1f, 0x40, 0}};
    unsigned room = PATCH_ALIGNMENT - ((uintptr_t)t->code.next + lead) % PATCH_ALIGNMENT;
    if (room < bytes)
        emit_bytes(&t->code, nops[room - 1], room);
}

static struct exit *list_exit(struct translation *t, enum exit_form form, enum arrival arrival)
{
    unsigned lead = form == EXIT_BRANCH ? 2 : 0;
    loans_settle(&t->code);
    if (!t->leads_to_tail)
        loans_hold_counter(&t->code);
    align_patch(t, lead, form == EXIT_BRANCH ? 4 : JUMP_BYTES);
    t->block->exit_count++;
    cache.exits[cache.exit_count] = (struct exit){
        .patch = cache_offset(t->code.next) + lead,
        .block = t->number,
        .form = form,
        .arrival = arrival,
        .uncounted = t->leads_to_tail ? t->code.index + 1 : 0,
        .flags_are_saved = !t->code.loans.flags_in_register,
        .holds_counter = t->code.loans.holds_counter,
    };
    return &cache.exits[cache.exit_count++];
}

static void add_exit(struct translation *t, enum condition condition, uint64_t target,
                     enum arrival arrival)
{
    struct exit *exit = list_exit(t, condition == ALWAYS ? EXIT_JUMP : EXIT_BRANCH, arrival);
    exit->target = target;
    exit->stub = cache_offset(t->code.other);
    emit_aim(emit_jump(&t->code, condition), t->code.other);
    emit_switch_area(&t->code);
    emit_departure(&t->code, departure_of(DEPARTURE_EXIT, exit - cache.exits));
    emit_switch_area(&t->code);
}

/* The table is so aligned that the low 16 bits of the target can be moved into its address. */
static void add_lookup(struct translation *t, enum arrival arrival)
{
    struct exit *exit = list_exit(t, EXIT_LOOKUP, arrival);
    exit->stub = cache_offset(cache.miss_code[arrival]);
    uint64_t table = (uintptr_t)cache.tables[arrival] / 8;
    emit_short(&t->code, OP_SET_REGISTER | WIDE, LOOKUP_REGISTER);
    emit_bytes(&t->code, &table, sizeof table);
    emit(&t->code, OP_LOAD | WORD, LOOKUP_REGISTER, in_register(TARGET_REGISTER));
    emit_unary(&t->code, OP_JUMP_TO, at_indexed(NO_REGISTER, LOOKUP_REGISTER, 3, 0));
    INVARIANT(exit->flags_are_saved && cache_offset(t->code.next) - exit->patch == LOOKUP_BYTES);
}

/* Leaves the cache with the flags in place. */
static void depart(struct translation *t, enum departure kind)
{
    loans_recall_flags(&t->code);
    loans_settle(&t->code);
    loans_hold_counter(&t->code);
    emit_departure(&t->code, departure_of(kind, t->number));
}

struct block *translate_gate(uint64_t address, enum arrival arrival, const uint8_t *next)
{
    struct translation t;
    begin(&t, address, BLOCK_GATE, true);
    if (address <= INT32_MAX) {
        emit_immediate(&t.code, OP_CMP_VALUE | WIDE, in_register(TARGET_REGISTER),
                       (int32_t)address);
    } else {
        emit_constant(&t.code, LOOKUP_REGISTER, address);
        emit(&t.code, OP_CMP | WIDE, TARGET_REGISTER, in_register(LOOKUP_REGISTER));
    }
    emit_jump_back(&t.code, IF_NOT_EQUAL, next);
    add_exit(&t, ALWAYS, address, arrival);
    return finish(&t);
}

static void add_counting(struct translation *t, uint64_t note, unsigned count, bool is_taken)
{
    PROBE_TELL(passed, &t->ops, note, count, is_taken);
    ops_finish(&t->ops);
    engine.probe->ran(&t->ops, note, count);
    ops_finish(&t->ops);
}

struct block *translate_tail(const struct exit *exit)
{
    const struct block *owner = &cache.blocks[exit->block];
    struct translation t;
    begin(&t, owner->address, BLOCK_TAIL, exit->flags_are_saved);
    t.plan.end = exit->target;
    t.code.loans.holds_counter = exit->holds_counter;
    loans_hold_counter(&t.code);
    add_counting(&t, owner->note, exit->uncounted, true);
    add_exit(&t, ALWAYS, exit->target, exit->arrival);
    return finish(&t);
}

/* Each piece is aligned, since the program may have turned on the alignment check. */
static void compare_source(struct translation *t, const uint8_t *changed)
{
    uint8_t source[BLOCK_INSTRUCTIONS_MAX * INSTRUCTION_BYTES_MAX + 3], *end = source;
    for (unsigned i = 0; i < t->plan.count; end += t->plan.instructions[i++].length)
        memcpy(end, client_requests_source(&t->plan.instructions[i]),
               t->plan.instructions[i].length);
    emit_constant(&t->code, LOOKUP_REGISTER, t->block->address);
    for (unsigned done = 0, step; done < t->block->source_bytes; done += step) {
        step = 1 << __builtin_ctzll((t->block->address + done) | 4);
        while (done + step > t->block->source_bytes)
            step /= 2;
        int32_t expected = 0;
        memcpy(&expected, source + done, step);
        emit_immediate(&t->code, opcode_sized(OP_CMP_VALUE, step), at(LOOKUP_REGISTER, done),
                       expected);
        emit_jump_back(&t->code, IF_NOT_EQUAL, changed);
    }
}

/* Code that the program can write to is compared with its source each time that it is entered. The
 * flags are saved even if they are dead, since new code may read them. */
static void verify_source(struct translation *t)
{
    loans_save_flags(&t->code);
    struct loans loans = t->code.loans;
    emit_switch_area(&t->code);
    const uint8_t *changed = t->code.next;
    depart(t, DEPARTURE_CHANGED);
    emit_switch_area(&t->code);
    t->code.loans = loans;
    compare_source(t, changed);
}

/* The short form hops over the way on, to the way out. */
static void translate_loop(struct translation *t, const struct instruction *instruction,
                           enum arrival arrival)
{
    loans_settle(&t->code);
    loans_hold_counter(&t->code);
    /* On AMD's processors, a rep prefix changes the condition. */
    for (const uint8_t *byte = instruction->bytes; *byte != instruction->opcode; byte++)
        if (*byte == PREFIX_NARROW || *byte == PREFIX_REPEAT || *byte == PREFIX_REPEAT_UNTIL_SAME)
            emit_plain(&t->code, *byte);
    emit_plain(&t->code, instruction->opcode);
    uint8_t *distance = t->code.next++;
    loans_update(&t->code, &instruction->effects);
    add_exit(t, ALWAYS, t->plan.end, ARRIVAL_PLAIN);
    *distance = t->code.next - (distance + 1);
    add_exit(t, ALWAYS, instruction->target, arrival);
}

static void add_probe_code(struct translation *t, instruction_probe *add, unsigned index)
{
    add(&t->ops, &t->plan, index);
    ops_finish(&t->ops);
}

static void keep_old_rsp(struct translation *t, const struct instruction *instruction)
{
    if (engine.probe->stack_moved && instruction->effects.stack_step_is_unknown) {
        ops_put(&t->ops, OPS_MOVE, stack_moves_old_rsp(), op_program_register(RSP));
        ops_finish(&t->ops);
    }
}

static void tell_stack_move(struct translation *t, unsigned index)
{
    const struct instruction *instruction = &t->plan.instructions[index];
    if (!engine.probe->stack_moved ||
        (!instruction->effects.stack_step && !instruction->effects.stack_step_is_unknown))
        return;
    t->ops.kept_registers = instruction->flow >= FLOW_INDIRECT_JUMP ? 1 << TARGET_REGISTER : 0;
    add_probe_code(t, engine.probe->stack_moved, index);
    t->ops.kept_registers = 0;
}

/* The last instruction of a block. */
static void translate_flow(struct translation *t, const struct copying *c)
{
    const struct instruction *instruction = c->instruction;
    enum arrival arrival = t->plan.jump_is_call ? ARRIVAL_CALL : ARRIVAL_PLAIN;
    switch (instruction->flow) {
    case FLOW_SYSTEM_CALL:
        depart(t, DEPARTURE_SYSTEM_CALL);
        break;
    case FLOW_JUMP:
        add_exit(t, ALWAYS, instruction->target, arrival);
        break;
    case FLOW_BRANCH:
        add_exit(t, instruction->opcode & 15, instruction->target, arrival);
        add_exit(t, ALWAYS, t->plan.end, ARRIVAL_PLAIN);
        break;
    case FLOW_LOOP:
        translate_loop(t, instruction, arrival);
        break;
    case FLOW_CALL:
        copy_call(c);
        tell_stack_move(t, t->code.index);
        /* A call of the next instruction only fetches its address. */
        add_exit(t, ALWAYS, instruction->target,
                 instruction->target == t->plan.end ? ARRIVAL_PLAIN : ARRIVAL_CALL);
        break;
    case FLOW_RETURN:
        copy_indirect(c);
        tell_stack_move(t, t->code.index);
        add_lookup(t, ARRIVAL_PLAIN);
        break;
    default:
        copy_indirect(c);
        tell_stack_move(t, t->code.index);
        add_lookup(t, instruction->flow == FLOW_INDIRECT_CALL || t->plan.jump_is_call
                          ? ARRIVAL_CALL
                          : ARRIVAL_JUMP);
    }
}

static void translate_instruction(struct translation *t)
{
    const struct probe *probe = engine.probe;
    unsigned index = t->code.index;
    const struct instruction *instruction = &t->plan.instructions[index];
    struct copying c = {&t->code, instruction, t->block, &cache.marks[cache.mark_count++]};
    *c.mark = (struct mark){.source_bytes = instruction->length};
    if (instruction->flow >= FLOW_INDIRECT_JUMP)
        loans_save_flags(&t->code);
    if (probe->ran && index == t->block->counted_at)
        add_counting(t, t->plan.note, t->plan.count, false);
    client_requests_emit(&t->ops, instruction);
    if (probe->before_instruction)
        add_probe_code(t, probe->before_instruction, index);
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL)
        returns_emit(&t->code, instruction->address + instruction->length, false);
    keep_old_rsp(t, instruction);
    if (instruction->flow != FLOW_SYSTEM_CALL)
        loans_prepare(&t->code, &instruction->effects);
    bool is_last = index + 1 == t->plan.count;
    if (instruction->flow == FLOW_BRANCH && (!is_last || t->plan.tells_branch)) {
        t->leads_to_tail = probe->ran;
        add_exit(t, instruction->opcode & 15, instruction->target,
                 is_last && t->plan.jump_is_call ? ARRIVAL_CALL : ARRIVAL_PLAIN);
        t->leads_to_tail = false;
    } else if (instruction->flow > FLOW_TRAP) {
        translate_flow(t, &c);
    } else {
        if (instruction->mnemonic == ZYDIS_MNEMONIC_CPUID) {
            /* A callout's answer for a borrowed register would go to its slot. */
            loans_recall(&t->code, instruction->effects.general_written);
            loans_call_to_change(&t->code, cpuid_answer, NULL, 0);
        } else {
            copy_instruction(&c);
        }
        loans_update(&t->code, &instruction->effects);
    }
    t->code.index++;
    if (instruction->flow == FLOW_NEXT)
        tell_stack_move(t, index);
    if (probe->after_instruction && instruction->flow == FLOW_NEXT)
        add_probe_code(t, probe->after_instruction, index);
}

static unsigned choose_counting_place(const struct block_plan *plan)
{
    unsigned last = plan->count - 1, earliest = last;
    if (plan->tells_branch && plan->instructions[last].flow == FLOW_BRANCH)
        return plan->count;
    while (earliest && plan->instructions[earliest - 1].flow == FLOW_NEXT)
        earliest--;
    return liveness_place_for_flags(plan, earliest, last);
}

static void translate_instructions(struct translation *t)
{
    if (engine.probe->begin_block) {
        engine.probe->begin_block(&t->ops, &t->plan);
        ops_finish(&t->ops);
    }
    t->block->count = t->plan.count;
    t->block->note = t->plan.note;
    t->block->counted_at = engine.probe->ran ? choose_counting_place(&t->plan) : 0;
    while (t->code.index < t->plan.count)
        translate_instruction(t);
    bool counts_last = t->block->counted_at == t->plan.count;
    if (counts_last)
        add_counting(t, t->plan.note, t->plan.count, false);
    if (counts_last || t->plan.instructions[t->plan.count - 1].flow <= FLOW_TRAP)
        add_exit(t, ALWAYS, t->plan.end, ARRIVAL_PLAIN);
}

struct block *translate_block(uint64_t address, unsigned version, bool is_repeat)
{
    struct translation t;
    begin(&t, address, BLOCK_CODE, version & VERSION_FLAGS_SAVED);
    t.plan.is_entry = version & VERSION_ENTRY;
    t.plan.is_repeat = is_repeat;
    fetch_block(&t.plan);
    bool is_trap = unlikely(engine.probe->steer) && steering_cut(&t.plan, version & VERSION_ALONE);
    t.block->version = version;
    t.block->source_bytes = max_u64(t.plan.end - address, 1);
    if (is_trap) {
        /* The engine takes the block to be out of date, and so asks the probe how to go on. */
        depart(&t, DEPARTURE_CHANGED);
        return finish(&t);
    }
    if (!t.plan.count) {
        depart(&t, DEPARTURE_UNRUNNABLE);
        return finish(&t);
    }
    t.block->ignores_flags = liveness_ignores_flags(&t.plan);
    if (t.block->ignores_flags)
        t.code.loans = loans_at_start(false);
    returns_emit(&t.code, address, version & VERSION_RETURNED);
    if (t.plan.may_change)
        verify_source(&t);
    wrappers_emit(&t.code, address);
    uint64_t replacement = hooks_emit(&t.code, address);
    if (replacement)
        add_exit(&t, ALWAYS, replacement, ARRIVAL_PLAIN);
    else
        translate_instructions(&t);
    t.block->source_bytes = t.plan.end - address;
    return finish(&t);
}
