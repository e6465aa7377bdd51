/* Lends the program's registers and flags to the code that the engine adds.
 *
 * The program's value of a register is in the register, in its slot of the thread's `spills`, or in
 * both; and the same goes for the flags. A value moves only when it is needed in the other place.
 * It is never dropped because it is dead, since the handler of a fault may look at it.
 *
 * Between blocks, the registers of `engine.reserved` are in their slots and all others in place. So
 * most code is added without saving anything. One of them then holds the probe's counter, which
 * moves to its word only while the program needs that register. */
#pragma once

#include "engine/engine.h"
#include "engine/x86/emit.h"

/* Both are always reserved. An indirect branch has its target in the first. */
#define TARGET_REGISTER R10
#define LOOKUP_REGISTER R11

/** What follows the jump that loans_call makes. The code goes on after the data. */
struct callout {
    callout_function *function;
    uint64_t rip;
    uint16_t data_bytes;
    struct borrowed borrowed;
    bool leaves; /* the code does not go on */
    uint64_t data[];
};

/** Reserves the registers that compilers use least, as many as the probe wants. */
void loans_init(void);

/** As they are at the start of a block. */
struct loans loans_at_start(bool flags_are_saved);

static inline struct borrowed loans_borrowed(const struct emitter *code)
{
    return (struct borrowed){~code->loans.in_register, !code->loans.flags_in_register,
                             code->loans.holds_counter};
}

static inline uint64_t *loans_counter_word(struct engine_thread *thread)
{
    return (uint64_t *)((char *)thread_probe_area(thread) + engine.probe->counter_offset);
}

/** Where the probe's counter is at this point. */
struct operand_place loans_counter_place(const struct emitter *code);

/** Puts it into its register. */
void loans_hold_counter(struct emitter *code);

/** Puts the program's values back into @registers. */
void loans_recall(struct emitter *code, uint16_t registers);
void loans_recall_flags(struct emitter *code);

/** Lets the code that follows change that very register. */
void loans_take(struct emitter *code, enum reg reg);

/** The same for the register outside @avoided that costs least. */
enum reg loans_take_any(struct emitter *code, uint16_t avoided);

/** Whether loans_take_flags would cost nothing. */
bool loans_flags_are_free(struct emitter *code);

/** Lets the code that follows change the flags, which are saved unless they are dead. Like
 *  loans_recall_flags and loans_save_flags, it may change any register that was taken. */
void loans_take_flags(struct emitter *code);
void loans_save_flags(struct emitter *code);

/** Before an instruction of the program: puts in place what it reads. */
void loans_prepare(struct emitter *code, const struct effects *effects);

/** After it: notes what it has written. */
void loans_update(struct emitter *code, const struct effects *effects);

/** Puts the registers where they are between blocks, without touching the flags. The counter
 *  stays where it is. */
void loans_settle(struct emitter *code);

/** Calls @function with a copy of @data. What was taken keeps its value, but for the flags. */
struct callout *loans_call(struct emitter *code, callout_function *function, const void *data,
                           size_t bytes);

/** The same for a function that may change the program's registers and go on in the block. */
void loans_call_to_change(struct emitter *code, callout_function *function, const void *data,
                          size_t bytes);
