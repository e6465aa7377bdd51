#include "engine/cache/translate.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "base/invariant.h"
#include "engine/cache/fetch.h"
#include "engine/cache/hooks.h"
#include "engine/cache/links.h"
#include "engine/engine.h"
#include "engine/x86/cpuid.h"
#include "engine/x86/emit.h"

#define LOOKUP_REGISTERS (1 << RAX | 1 << RCX)

struct translation {
    struct emitter code;
    struct block *block;
    uint32_t number;
    struct block_plan *plan;
    /* Of the current instruction. */
    struct mark *mark;
    size_t probe_hot_bytes, probe_cold_bytes;
};

static struct translation begin(uint64_t address, struct block_plan *plan)
{
    struct block *block = cache_add_block(address);
    return (struct translation){.code = {.next = cache.hot, .other = cache.cold, .plan = plan},
                                .block = block,
                                .number = block - cache.blocks,
                                .plan = plan};
}

static struct block *finish(const struct translation *t)
{
    cache.hot = t->code.next;
    cache.cold = t->code.other;
    return t->block;
}

static void put_byte(struct translation *t, uint8_t byte)
{
    *t->code.next++ = byte;
}

static void put_32(struct translation *t, uint32_t value)
{
    __builtin_memcpy(t->code.next, &value, 4);
    t->code.next += 4;
}

/* Always ten bytes. */
static void load_rcx(struct translation *t, uint64_t value)
{
    put_byte(t, 0x48);
    put_byte(t, 0xb9);
    put_32(t, value);
    put_32(t, value >> 32);
}

/* Pads until the @bytes that come after another @lead can be patched. */
static void align_patch(struct translation *t, unsigned lead, unsigned bytes)
{
    static const uint8_t nops[][4] = {{0x90}, {0x66, 0x90}, {0x0f, 0x1f, 0}, {0x0f, 0x1f, 0x40, 0}};
    unsigned room = PATCH_ALIGNMENT - ((uintptr_t)t->code.next + lead) % PATCH_ALIGNMENT;
    if (room < bytes)
        emit_bytes(&t->code, nops[room - 1], room);
}

static bool has_borrowed_only(const struct emitter *code, uint16_t registers)
{
    return code->borrowed == registers && !code->flags_saved;
}

static void add_exit(struct translation *t, enum condition condition, uint64_t target,
                     enum arrival arrival)
{
    INVARIANT(has_borrowed_only(&t->code, 0));
    unsigned place = t->block->exits[0].form != EXIT_UNUSED;
    unsigned lead = condition == ALWAYS ? 0 : 2, bytes = condition == ALWAYS ? JUMP_BYTES : 4;
    align_patch(t, lead, bytes);
    t->block->exits[place] = (struct exit){
        .target = target,
        .patch = cache_offset(t->code.next) + lead,
        .stub = cache_offset(t->code.other),
        .form = condition == ALWAYS ? EXIT_JUMP : EXIT_BRANCH,
        .arrival = arrival,
    };
    struct code_point jump = emit_jump(&t->code, condition);
    emit_switch_area(&t->code);
    emit_land(&t->code, jump);
    emit_departure(&t->code, departure_of(DEPARTURE_EXIT, 2 * t->number + place));
    emit_switch_area(&t->code);
}

/* The table is so aligned that the low 16 bits of the target can be moved into its address. */
static void add_lookup(struct translation *t, enum arrival arrival)
{
    INVARIANT(has_borrowed_only(&t->code, LOOKUP_REGISTERS));
    align_patch(t, 0, JUMP_BYTES);
    t->block->exits[0] = (struct exit){
        .patch = cache_offset(t->code.next),
        .stub = cache_offset(cache.miss_code[arrival]),
        .form = EXIT_LOOKUP,
        .arrival = arrival,
    };
    load_rcx(t, (uintptr_t)cache.tables[arrival] / 8);
    emit(&t->code, OP_LOAD | WORD, RCX, in_register(RAX));
    emit_unary(&t->code, OP_JUMP_TO, at_indexed(NO_REGISTER, RCX, 3, 0));
}

/* It compares without touching the flags. */
struct block *translate_gate(uint64_t address, enum arrival arrival, const uint8_t *next)
{
    struct translation t = begin(address, NULL);
    t.block->is_gate = true;
    t.code.borrowed = LOOKUP_REGISTERS;
    load_rcx(&t, -address);
    emit(&t.code, OP_LEA | WIDE, RCX, at_indexed(RCX, RAX, 0, 0));
    put_byte(&t, 0xe3); /* jrcxz */
    put_byte(&t, JUMP_BYTES);
    put_byte(&t, 0xe9);
    put_32(&t, next - (t.code.next + 4));
    emit_restore(&t.code, LOOKUP_REGISTERS);
    add_exit(&t, ALWAYS, address, arrival);
    return finish(&t);
}

/* Each piece is aligned, since the program may have turned on the alignment check. */
static void compare_source(struct translation *t, struct code_point changed)
{
    static const unsigned compares[] = {[1] = OP_CMP_BYTE, OP_CMP_VALUE | WORD, 0, OP_CMP_VALUE};
    uint8_t source[BLOCK_INSTRUCTIONS_MAX * INSTRUCTION_BYTES_MAX + 3], *end = source;
    for (unsigned i = 0; i < t->plan->count; end += t->plan->instructions[i++].length)
        memcpy(end, t->plan->instructions[i].bytes, t->plan->instructions[i].length);
    emit_constant(&t->code, RAX, t->block->address);
    for (unsigned done = 0, step; done < t->block->source_bytes; done += step) {
        step = 1 << __builtin_ctzll((t->block->address + done) | 4);
        while (done + step > t->block->source_bytes)
            step /= 2;
        int32_t expected = 0;
        memcpy(&expected, source + done, step);
        emit_immediate(&t->code, compares[step], at(RAX, done), expected);
        emit_jump_back(&t->code, IF_NOT_EQUAL, changed);
    }
}

/* Code that the program can write to is compared with its source each time that it is entered. */
static void verify_source(struct translation *t)
{
    t->plan->instructions[0].flags_are_dead = false; /* new code may read them */
    emit_borrow(&t->code, RAX);
    emit_borrow_flags(&t->code);
    struct emitter cold = t->code;
    emit_switch_area(&cold);
    struct code_point changed = emit_here(&cold);
    emit_restore_flags(&cold);
    emit_restore(&cold, UINT16_MAX);
    emit_departure(&cold, departure_of(DEPARTURE_CHANGED, t->number));
    t->code.other = cold.next;
    compare_source(t, changed);
}

/* What comes between these two may fault, and leaves the program's state as it was if it does. */
static void open_mark(struct translation *t)
{
    t->mark->start = cache_offset(t->code.next) - t->block->hot;
    t->mark->borrowed = t->code.borrowed;
    t->mark->flags_saved = t->code.flags_saved;
}

static void close_mark(struct translation *t)
{
    t->mark->bytes = cache_offset(t->code.next) - t->block->hot - t->mark->start;
}

static uint8_t *copy(struct translation *t, const struct instruction *instruction)
{
    uint8_t *start = t->code.next;
    open_mark(t);
    __builtin_memcpy(start, instruction->bytes, INSTRUCTION_BYTES_MAX);
    t->code.next += instruction->length;
    close_mark(t);
    return start;
}

static void copy_absolute(struct translation *t, const struct instruction *instruction)
{
    unsigned modrm = instruction->modrm_offset, rest = modrm + 5;
    open_mark(t);
    emit_bytes(&t->code, instruction->bytes, modrm);
    put_byte(t, (instruction->bytes[modrm] & MODRM_REGISTER_FIELD) | MODRM_HAS_SIB);
    put_byte(t, 0x25); /* no base and no index */
    put_32(t, instruction->target);
    emit_bytes(&t->code, instruction->bytes + rest, instruction->length - rest);
    close_mark(t);
}

/* The copy keeps its prefixes, which decide whether its base is among the first eight registers or
 * the last. Of each eight, these four need no SIB byte and are seldom implied by an instruction. */
static enum reg choose_base(const struct instruction *instruction)
{
    unsigned choices = instruction->extends_base ? 1 << R11 | 1 << R13 | 1 << R14 | 1 << R15
                                                 : 1 << RBX | 1 << RBP | 1 << RSI | 1 << RDI;
    unsigned unmentioned = choices & ~effects_mentions(&instruction->effects);
    return __builtin_ctz(unmentioned ? unmentioned : choices);
}

/* The operand is too far from the cache for a 32-bit distance, so a borrowed register holds its
 * address. "That register plus a 32-bit zero" is as long as "rip plus a distance", so it fits. */
static void copy_through_register(struct translation *t, const struct instruction *instruction)
{
    enum reg base = choose_base(instruction);
    emit_borrow(&t->code, base);
    emit_constant(&t->code, base, instruction->target);
    uint8_t *modrm = copy(t, instruction) + instruction->modrm_offset;
    *modrm = MODRM_BASE_PLUS_32_BITS | (*modrm & MODRM_REGISTER_FIELD) | base % 8;
    memset(modrm + 1, 0, sizeof(int32_t));
}

static void copy_relative(struct translation *t, const struct instruction *instruction)
{
    int64_t distance = instruction->target - ((uintptr_t)t->code.next + instruction->length);
    bool may_shorten = !instruction->is_narrow && !engine.stress.spills;
    if (may_shorten && distance == (int32_t)distance)
        __builtin_memcpy(copy(t, instruction) + instruction->modrm_offset + 1, &distance, 4);
    else if (may_shorten && instruction->target <= INT32_MAX && !instruction->extends_index &&
             instruction->length < INSTRUCTION_BYTES_MAX)
        copy_absolute(t, instruction);
    else
        copy_through_register(t, instruction);
}

/* The program's stack holds its own addresses, so that whatever walks it works. */
static void push_return_address(struct translation *t, uint64_t address)
{
    if (address <= INT32_MAX) {
        put_byte(t, 0x68);
        put_32(t, address);
        return;
    }
    *cache.literal = address;
    put_byte(t, 0xff);
    put_byte(t, 0x35);
    put_32(t, (uint8_t *)cache.literal++ - (t->code.next + 4));
}

static void load_target(struct translation *t, const struct instruction *instruction)
{
    struct operand_place operand = instruction->operand;
    if (instruction->flow == FLOW_RETURN) {
        put_byte(t, 0x58); /* pop rax */
        if (instruction->target)
            emit(&t->code, OP_LEA | WIDE, RSP, at(RSP, instruction->target));
        return;
    }
    if (operand.displacement != (int32_t)operand.displacement) {
        emit_constant(&t->code, RAX, operand.displacement);
        operand.base = RAX;
        operand.displacement = 0;
    }
    emit(&t->code, OP_LOAD | WIDE, RAX, operand);
}

static void translate_indirect(struct translation *t, const struct instruction *instruction)
{
    bool is_call = instruction->flow == FLOW_INDIRECT_CALL;
    emit_borrow(&t->code, RAX);
    emit_borrow(&t->code, RCX);
    open_mark(t);
    load_target(t, instruction);
    if (is_call)
        push_return_address(t, instruction->address + instruction->length);
    close_mark(t);
    add_lookup(t, instruction->flow == FLOW_RETURN   ? ARRIVAL_PLAIN
                  : is_call || t->plan->jump_is_call ? ARRIVAL_CALL
                                                     : ARRIVAL_JUMP);
}

/* The short form hops over the way on, to the way out. */
static void translate_loop(struct translation *t, const struct instruction *instruction,
                           enum arrival arrival)
{
    /* On AMD's processors, a rep prefix changes the condition. */
    for (const uint8_t *byte = instruction->bytes; *byte != instruction->opcode; byte++)
        if (*byte == 0x67 || *byte == 0xf2 || *byte == 0xf3)
            put_byte(t, *byte);
    put_byte(t, instruction->opcode);
    uint8_t *distance = t->code.next++;
    add_exit(t, ALWAYS, instruction->address + instruction->length, ARRIVAL_PLAIN);
    *distance = t->code.next - (distance + 1);
    add_exit(t, ALWAYS, instruction->target, arrival);
}

static void translate_flow(struct translation *t, const struct instruction *instruction)
{
    uint64_t next = instruction->address + instruction->length;
    enum arrival arrival = t->plan->jump_is_call ? ARRIVAL_CALL : ARRIVAL_PLAIN;
    switch (instruction->flow) {
    case FLOW_TRAP:
        copy(t, instruction);
        add_exit(t, ALWAYS, next, ARRIVAL_PLAIN);
        break;
    case FLOW_SYSTEM_CALL:
        INVARIANT(has_borrowed_only(&t->code, 0));
        emit_departure(&t->code, departure_of(DEPARTURE_SYSTEM_CALL, t->number));
        break;
    case FLOW_JUMP:
        add_exit(t, ALWAYS, instruction->target, arrival);
        break;
    case FLOW_BRANCH:
        add_exit(t, instruction->opcode & 15, instruction->target, arrival);
        add_exit(t, ALWAYS, next, ARRIVAL_PLAIN);
        break;
    case FLOW_LOOP:
        translate_loop(t, instruction, arrival);
        break;
    case FLOW_CALL:
        open_mark(t);
        push_return_address(t, next);
        close_mark(t);
        /* A call of the next instruction only fetches its address. */
        add_exit(t, ALWAYS, instruction->target,
                 instruction->target == next ? ARRIVAL_PLAIN : ARRIVAL_CALL);
        break;
    default:
        translate_indirect(t, instruction);
    }
}

static bool touches_flags(const struct instruction *instruction)
{
    return instruction->effects.flags_read || instruction->effects.flags_written ||
           instruction->flow != FLOW_NEXT;
}

static void give_back_for(struct translation *t, const struct instruction *instruction)
{
    if (t->code.flags_saved && touches_flags(instruction) &&
        instruction->effects.flags_replaced != EFFECT_FLAGS_ALL)
        emit_restore_flags(&t->code);
    uint16_t needed = effects_mentions(&instruction->effects);
    if (instruction->flow != FLOW_NEXT)
        needed |= instruction->flow >= FLOW_INDIRECT_JUMP ? ~LOOKUP_REGISTERS : UINT16_MAX;
    emit_restore(&t->code, needed);
}

static void add_probe_code(struct translation *t, instruction_probe *add, unsigned index)
{
    const uint8_t *hot = t->code.next, *cold = t->code.other;
    t->code.in_use = 0;
    add(&t->code, t->plan, index);
    if (CHECKS_INVARIANTS) {
        t->probe_hot_bytes += t->code.next - hot;
        t->probe_cold_bytes += t->code.other - cold;
    }
    INVARIANT(max_u64(t->probe_hot_bytes, t->probe_cold_bytes) <= PROBE_CODE_BYTES_MAX);
}

static void translate_instruction(struct translation *t, unsigned index)
{
    const struct probe *probe = engine.probe;
    const struct instruction *instruction = &t->plan->instructions[index];
    t->mark = &cache.marks[cache.mark_count++];
    *t->mark = (struct mark){.source_bytes = instruction->length};
    t->probe_hot_bytes = t->probe_cold_bytes = 0;
    if (probe->before_instruction) {
        emit_restore(&t->code, effects_mentions(&instruction->effects));
        add_probe_code(t, probe->before_instruction, index);
    }
    give_back_for(t, instruction);
    if (instruction->flow != FLOW_NEXT) {
        translate_flow(t, instruction);
        return;
    }
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CPUID)
        emit_callout(&t->code, cpuid_answer, NULL, 0);
    else if (instruction->modrm_offset)
        copy_relative(t, instruction);
    else
        copy(t, instruction);
    if (touches_flags(instruction))
        t->code.flags_saved = false;
    t->code.index++;
    if (probe->after_instruction)
        add_probe_code(t, probe->after_instruction, index);
}

static void fall_through(struct translation *t, uint64_t target)
{
    if (t->code.flags_saved)
        emit_restore_flags(&t->code);
    emit_restore(&t->code, UINT16_MAX);
    add_exit(t, ALWAYS, target, ARRIVAL_PLAIN);
}

struct block *translate_block(uint64_t address, bool is_entry, bool is_repeat)
{
    struct block_plan plan;
    plan.is_entry = is_entry;
    plan.is_repeat = is_repeat;
    plan.jump_is_call = false;
    plan.note = 0;
    bool may_change = fetch_block(address, &plan);
    struct translation t = begin(address, &plan);
    t.block->is_entry = is_entry;
    t.block->source_bytes = 1;
    if (!plan.count) {
        emit_departure(&t.code, departure_of(DEPARTURE_UNRUNNABLE, t.number));
        return finish(&t);
    }
    const struct instruction *last = &plan.instructions[plan.count - 1];
    t.block->source_bytes = last->address + last->length - address;
    if (may_change)
        verify_source(&t);
    uint64_t replacement = hooks_emit(&t.code, address);
    if (replacement) {
        fall_through(&t, replacement);
        return finish(&t);
    }
    for (unsigned i = 0; i < plan.count; i++)
        translate_instruction(&t, i);
    if (last->flow == FLOW_NEXT)
        fall_through(&t, last->address + last->length);
    t.block->count = plan.count;
    t.block->note = plan.note;
    return finish(&t);
}
