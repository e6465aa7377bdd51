#include "engine/code/loans.h"

#include "base/invariant.h"
#include "engine/cache/cache.h"
#include "engine/code/liveness.h"
#include "engine/engine.h"

void loans_init(void)
{
    bool has_third = engine.probe->register_count > 2;
    engine.reserved = 1 << TARGET_REGISTER | 1 << LOOKUP_REGISTER | (has_third ? 1 << R9 : 0);
    engine.counter_register = NO_REGISTER;
    if (engine.probe->counter_offset) {
        engine.counter_register = has_third ? R8 : R9;
        engine.reserved |= 1 << engine.counter_register;
    }
}

struct loans loans_at_start(bool flags_are_saved)
{
    return (struct loans){~engine.reserved, engine.reserved, !flags_are_saved, flags_are_saved,
                          .holds_counter = engine.counter_register != NO_REGISTER};
}

static struct operand_place counter_word(void)
{
    return in_thread(
        at(NO_REGISTER, (int32_t)(THREAD_PROBE_OFFSET + engine.probe->counter_offset)));
}

struct operand_place loans_counter_place(const struct emitter *code)
{
    return code->loans.holds_counter ? in_register(engine.counter_register) : counter_word();
}

static uint16_t counter_bit(const struct emitter *code)
{
    return code->loans.holds_counter ? 1 << engine.counter_register : 0;
}

/* The registers that hold nothing. */
static uint16_t idle_registers(const struct emitter *code)
{
    return ~(code->loans.in_register | counter_bit(code));
}

/* Gets the counter out of @registers. */
static void clear_of_counter(struct emitter *code, uint16_t registers)
{
    if (!(registers & counter_bit(code)))
        return;
    emit(code, OP_STORE | WIDE, engine.counter_register, counter_word());
    code->loans.holds_counter = false;
}

static struct operand_place slot_of(enum reg reg)
{
    return in_thread(at(NO_REGISTER, offsetof(struct engine_thread, spills) + 8 * reg));
}

static void save(struct emitter *code, uint16_t registers)
{
    for (unsigned left = registers & ~code->loans.in_slot; left; left &= left - 1)
        emit(code, OP_STORE | WIDE, __builtin_ctz(left), slot_of(__builtin_ctz(left)));
    code->loans.in_slot |= registers;
}

void loans_recall(struct emitter *code, uint16_t registers)
{
    INVARIANT((code->loans.in_register | code->loans.in_slot) == UINT16_MAX);
    clear_of_counter(code, registers);
    for (unsigned left = registers & ~code->loans.in_register; left; left &= left - 1)
        emit(code, OP_LOAD | WIDE, __builtin_ctz(left), slot_of(__builtin_ctz(left)));
    code->loans.in_register |= registers;
}

void loans_take(struct emitter *code, enum reg reg)
{
    clear_of_counter(code, 1 << reg);
    save(code, 1 << reg);
    code->loans.in_register &= ~(1 << reg);
}

void loans_hold_counter(struct emitter *code)
{
    if (code->loans.holds_counter || engine.counter_register == NO_REGISTER)
        return;
    loans_take(code, engine.counter_register);
    emit(code, OP_LOAD | WIDE, engine.counter_register, counter_word());
    code->loans.holds_counter = true;
}

static uint16_t prefer(uint16_t choices, uint16_t better)
{
    return choices & better ?: choices;
}

/* One that is out already costs nothing. Any other must come back, unless the block has no more use
 * for its value, and a reserved one must go to its slot anyway. */
enum reg loans_take_any(struct emitter *code, uint16_t avoided)
{
    uint16_t choices = ~(avoided | 1 << RSP | counter_bit(code));
    if (choices & ~code->loans.in_register) {
        choices &= ~code->loans.in_register;
    } else {
        uint16_t live = liveness_registers(code->plan, code->index, ~engine.reserved);
        choices = prefer(prefer(choices, ~live), code->loans.in_slot);
        choices = liveness_spared_longest(code->plan, code->index, choices);
    }
    enum reg reg = 31 - __builtin_clz(choices);
    loans_take(code, reg);
    return reg;
}

/* Only rax reaches the flags quickly. Returns the register that holds its value meanwhile. */
static enum reg clear_rax(struct emitter *code)
{
    uint16_t out = idle_registers(code);
    if (!out || (out & 1 << RAX)) {
        loans_take(code, RAX);
        return RAX;
    }
    enum reg keeper = 31 - __builtin_clz(out);
    emit(code, OP_LOAD | WIDE, keeper, in_register(RAX));
    return keeper;
}

static void refill_rax(struct emitter *code, enum reg keeper)
{
    if (keeper != RAX)
        emit(code, OP_LOAD | WIDE, RAX, in_register(keeper));
}

void loans_save_flags(struct emitter *code)
{
    if (!code->loans.flags_in_slot) {
        enum reg keeper = clear_rax(code);
        emit_plain(code, OP_LAHF);
        emit_unary(code, OP_SET_IF + IF_OVERFLOW, in_register(RAX));
        emit(code, OP_STORE, RAX, THREAD_FIELD(saved_flags));
        refill_rax(code, keeper);
    }
    code->loans.flags_in_slot = true;
    code->loans.flags_in_register = false;
}

void loans_recall_flags(struct emitter *code)
{
    if (code->loans.flags_in_register)
        return;
    enum reg keeper = clear_rax(code);
    emit(code, OP_LOAD, RAX, THREAD_FIELD(saved_flags));
    /* This overflows if al is 1. */
    emit_immediate(code, opcode_sized(OP_ADD_VALUE, 1), in_register(RAX), INT8_MAX);
    emit_plain(code, OP_SAHF);
    refill_rax(code, keeper);
    code->loans.flags_in_register = true;
}

/* Whatever the processor's flags are from now on will do as the program's. */
static bool drop_flags_if_dead(struct emitter *code)
{
    if (!liveness_flags_are_dead(code->plan, code->index))
        return false;
    code->loans.flags_in_register = true;
    code->loans.flags_in_slot = false;
    return true;
}

bool loans_flags_are_free(struct emitter *code)
{
    return !code->loans.flags_in_register || liveness_flags_are_dead(code->plan, code->index);
}

void loans_take_flags(struct emitter *code)
{
    if (code->loans.flags_in_register && !drop_flags_if_dead(code))
        loans_save_flags(code);
}

void loans_prepare(struct emitter *code, const struct effects *effects)
{
    bool merges_flags = effects->flags_written && effects->flags_replaced != EFFECT_FLAGS_ALL;
    if (!code->loans.flags_in_register && (effects->flags_read || merges_flags) &&
        !drop_flags_if_dead(code))
        loans_recall_flags(code);
    clear_of_counter(code, effects->general_written);
    loans_recall(code, effects_mentions(effects) & ~effects->general_replaced);
}

void loans_update(struct emitter *code, const struct effects *effects)
{
    code->loans.in_register |= effects->general_written;
    code->loans.in_slot &= ~effects->general_written;
    if (effects->flags_written) {
        code->loans.flags_in_register = true;
        code->loans.flags_in_slot = false;
    }
}

void loans_settle(struct emitter *code)
{
    save(code, engine.reserved);
    loans_recall(code, ~engine.reserved);
}

struct callout *loans_call(struct emitter *code, callout_function *function, const void *data,
                           size_t bytes)
{
    const struct block_plan *plan = code->plan;
    struct callout *callout =
        (struct callout *)align_up((uintptr_t)code->next + DEPARTURE_BYTES, 1 << DEPARTURE_BITS);
    emit_departure(code, cache_offset((uint8_t *)callout) | DEPARTURE_CALLOUT);
    *callout = (struct callout){
        .function = function,
        .rip = code->index < plan->count ? plan->instructions[code->index].address : plan->end,
        .data_bytes = bytes,
        .borrowed = loans_borrowed(code),
    };
    code->next = (uint8_t *)callout->data;
    emit_bytes(code, data, bytes);
    return callout;
}

void loans_call_to_change(struct emitter *code, callout_function *function, const void *data,
                          size_t bytes)
{
    loans_call(code, function, data, bytes);
    code->loans.in_slot &= ~code->loans.in_register;
}
