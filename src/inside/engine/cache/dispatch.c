#include "engine/cache/dispatch.h"

#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/cache/fetch.h"
#include "engine/cache/links.h"
#include "engine/cache/regions.h"
#include "engine/cache/translate.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/linux/signal_frame.h"
#include "engine/linux/signals.h"
#include "engine/linux/system_calls.h"
#include "engine/message.h"
#include "engine/services/returns.h"

static void swap_borrowed(struct engine_thread *thread, unsigned borrowed)
{
    for (; borrowed; borrowed &= borrowed - 1) {
        unsigned reg = __builtin_ctz(borrowed);
        uint64_t value = thread->registers[reg];
        thread->registers[reg] = thread->spills[reg];
        thread->spills[reg] = value;
    }
}

/* Gives the thread's record the program's own registers and flags. */
static inline void end_loans(struct engine_thread *thread, struct borrowed borrowed)
{
    if (borrowed.holds_counter)
        *loans_counter_word(thread) = thread->registers[engine.counter_register];
    swap_borrowed(thread, borrowed.registers);
    if (borrowed.flags)
        thread->rflags = thread_merge_flags(thread, thread->rflags);
}

static void end_loans_between_blocks(struct engine_thread *thread, bool flags_are_saved)
{
    end_loans(thread, (struct borrowed){engine.reserved, flags_are_saved,
                                        engine.counter_register != NO_REGISTER});
}

/* Afterwards the thread can enter any version of a block. */
static void begin_loans(struct engine_thread *thread)
{
    for (unsigned left = engine.reserved; left; left &= left - 1)
        thread->spills[__builtin_ctz(left)] = thread->registers[__builtin_ctz(left)];
    if (engine.counter_register != NO_REGISTER)
        thread->registers[engine.counter_register] = *loans_counter_word(thread);
    thread->saved_flags = thread_flags_to_save(thread->rflags);
}

/* Returns whether the thread goes on in its block. */
static bool run_callout(struct engine_thread *thread)
{
    const struct callout *callout = (const struct callout *)(cache.start + thread->departure);
    end_loans(thread, callout->borrowed);
    thread->rip = callout->rip;
    callout->function(thread, callout->data);
    if (thread->rip != callout->rip || callout->leaves || thread->leaves_block) {
        thread->leaves_block = false;
        return false;
    }
    swap_borrowed(thread, callout->borrowed.registers);
    if (callout->borrowed.holds_counter)
        thread->registers[engine.counter_register] = *loans_counter_word(thread);
    thread->resume = (uintptr_t)callout->data + callout->data_bytes;
    return true;
}

/* Links @exit, and returns the block that it leads to. */
static struct block *link_exit(struct exit *exit)
{
    if (!exit->linked && exit->uncounted) {
        struct block *tail = translate_tail(exit);
        link_exit(&cache.exits[tail->first_exit]);
        links_join(exit, tail);
    } else if (!exit->linked) {
        links_join(exit, cache_find_block(exit));
    }
    return &cache.blocks[exit->linked];
}

/* Goes on at rip, by way of @exit or, for NULL, of a gate. False if it must take the long way. */
static bool follow(struct engine_thread *thread, struct exit *exit, enum arrival arrival)
{
    if (thread->has_signal || thread->pinned || cache.closings)
        return false;
    engine_lock();
    bool has_room = cache_has_room();
    if (has_room) {
        exit = exit ?: &cache.exits[cache_find_gate(thread->rip, arrival)->first_exit];
        thread->resume = (uintptr_t)cache.start + link_exit(exit)->hot;
        begin_loans(thread);
    }
    engine_unlock();
    return has_room;
}

/* Returns whether the thread goes on in the cache. */
static bool take_exit(struct engine_thread *thread, struct exit *exit)
{
    end_loans(thread,
              (struct borrowed){engine.reserved, exit->flags_are_saved, exit->holds_counter});
    thread->rip = exit->target;
    if (follow(thread, exit, exit->arrival))
        return true;
    thread->abandoned.how =
        (struct abandonment){cache.blocks[exit->block].note, exit->uncounted, .counted = 0};
    thread->abandoned.is_set = exit->uncounted;
    /* The thread will come back through a gate, and so look as if it had returned. */
    if (cache.blocks[exit->block].kind != BLOCK_GATE)
        returns_forget(thread->registers[RSP] - 8);
    return false;
}

static void warn_of_instruction(const struct instruction *instruction, enum decoding decoding)
{
    unsigned shown = decoding == DECODING_UNSUPPORTED
                         ? instruction->length
                         : min_u64(INSTRUCTION_BYTES_MAX, -instruction->address % PAGE_BYTES ?: 15);
    struct message message = {0};
    message_add(&message, decoding == DECODING_UNSUPPORTED
                              ? "The engine cannot run the instruction at "
                              : "The engine does not know the instruction at ");
    message_add_place(&message, instruction->address);
    message_add(&message, " (bytes");
    for (unsigned i = 0; i < shown; i++) {
        message_add(&message, instruction->bytes[i] < 16 ? " 0" : " ");
        message_add_number(&message, instruction->bytes[i], 16);
    }
    message_add(&message, "), so the program gets SIGILL.");
    message_warn(&message);
}

static void raise_fetch_fault(struct engine_thread *thread)
{
    engine_lock();
    uint64_t address = thread->rip;
    if (regions_is_executable(address))
        address = align_up(address, PAGE_BYTES);
    engine_unlock();
    bool is_mapped = RAW_SYSCALL(msync, align_down(address, PAGE_BYTES), 1, MS_ASYNC) == 0;
    signals_raise_fault(thread, SIGSEGV, is_mapped ? SEGV_ACCERR : SEGV_MAPERR, address);
}

/* The code may have become runnable since, and then the thread just tries again. */
static void refuse_instruction(struct engine_thread *thread)
{
    struct instruction instruction;
    engine_lock();
    enum decoding decoding = fetch_instruction(thread->rip, &instruction);
    engine_unlock();
    if (decoding == DECODED || thread->has_signal)
        return;
    if (decoding == DECODING_CUT_SHORT) {
        raise_fetch_fault(thread);
        return;
    }
    warn_of_instruction(&instruction, decoding);
    signals_raise_fault(thread, SIGILL, ILL_ILLOPN, thread->rip);
}

static enum arrival discard_block(struct engine_thread *thread, struct block *block)
{
    engine_lock();
    links_kill(block);
    engine_unlock();
    end_loans_between_blocks(thread, false);
    thread->rip = block->address;
    return block->version & VERSION_ENTRY ? ARRIVAL_CALL : ARRIVAL_PLAIN;
}

static void note_system_call(struct engine_thread *thread, const struct block *block)
{
    end_loans_between_blocks(thread, false);
    thread->rip = block->address + block->source_bytes;
    thread->abandoned.how =
        (struct abandonment){block->note, block->count - 1, .counted = block->count};
}

/* Goes on at rip as an indirect branch does. */
static void aim(struct engine_thread *thread, enum arrival arrival)
{
    begin_loans(thread);
    thread->registers[TARGET_REGISTER] = thread->rip;
    thread->resume = (uintptr_t)cache.tables[arrival][thread->rip % TABLE_ENTRIES];
}

__attribute__((noinline)) static void dispatch_slow(struct engine_thread *thread)
{
    enum departure kind = thread->departure & ((1 << DEPARTURE_BITS) - 1);
    uint32_t number = thread->departure >> DEPARTURE_BITS;
    enum arrival arrival = ARRIVAL_PLAIN;
    switch (kind) {
    case DEPARTURE_EXIT:
        arrival = cache.exits[number].arrival;
        if (take_exit(thread, &cache.exits[number]))
            return;
        break;
    case DEPARTURE_MISS:
        thread->rip = thread->registers[TARGET_REGISTER];
        end_loans_between_blocks(thread, true);
        arrival = number;
        if (follow(thread, NULL, arrival))
            return;
        break;
    case DEPARTURE_SYSTEM_CALL:
        note_system_call(thread, &cache.blocks[number]);
        break;
    case DEPARTURE_CHANGED:
    case DEPARTURE_UNRUNNABLE:
        arrival = discard_block(thread, &cache.blocks[number]);
        break;
    default:
        break;
    }
    cache_leave(thread);
    if (kind == DEPARTURE_SYSTEM_CALL)
        arrival = system_calls_run(thread);
    else if (kind == DEPARTURE_UNRUNNABLE)
        refuse_instruction(thread);
    dispatch_resume(thread, arrival);
}

/* Once the program's code is translated, nearly every departure is a callout. To leave the cache
 * after one would cost a fence, and so a wait for all that the callout has stored. */
void dispatch(struct engine_thread *thread)
{
    bool is_callout = thread->departure % (1 << DEPARTURE_BITS) == DEPARTURE_CALLOUT;
    if (likely(is_callout) && run_callout(thread))
        return;
    if (likely(is_callout && !thread->has_signal && !thread->pinned))
        aim(thread, ARRIVAL_PLAIN);
    else
        dispatch_slow(thread);
}

void dispatch_resume(struct engine_thread *thread, enum arrival arrival)
{
    if (thread->abandoned.is_set) {
        thread->abandoned.is_set = false;
        if (engine.probe->abandoned)
            engine.probe->abandoned(thread, thread->abandoned.how);
    }
    if (unlikely(engine.probe->steer)) {
        engine.probe->steer(thread, arrival);
        return;
    }
    while (thread->has_signal)
        arrival = signal_frame_deliver(thread, arrival);
    cache_enter(thread);
    aim(thread, arrival);
}

void dispatch_aim(struct engine_thread *thread, enum arrival arrival)
{
    aim(thread, arrival);
}

/* The block is pinned, so each of its exits leads back to the engine. */
bool dispatch_aim_alone(struct engine_thread *thread, enum arrival arrival)
{
    engine_lock();
    bool has_room = cache_has_room();
    if (has_room) {
        struct exit exit = cache.exits[cache_find_gate(thread->rip, arrival)->first_exit];
        exit.is_step = true;
        struct block *block = cache_find_block(&exit);
        thread->pinned = block - cache.blocks;
        links_pin(block);
        thread->resume = (uintptr_t)cache.start + block->hot;
        begin_loans(thread);
    }
    engine_unlock();
    return has_room;
}

uint64_t dispatch_interrupt(struct engine_thread *thread, uint64_t host_address)
{
    engine_lock();
    struct block *block = cache_block_at(host_address);
    if (block) {
        const struct exit *exit = &cache.exits[block->first_exit + block->exit_count - 1];
        uint32_t offset = cache_offset((const uint8_t *)host_address);
        if (block->kind == BLOCK_GATE
                ? offset < exit->patch
                : exit->form == EXIT_LOOKUP && offset - exit->patch < LOOKUP_BYTES) {
            host_address = (uintptr_t)cache.miss_code[exit->arrival];
        } else if (!thread->pinned) {
            thread->pinned = block - cache.blocks;
            links_pin(block);
        }
    }
    engine_unlock();
    return host_address;
}

void dispatch_rearm(struct engine_thread *thread)
{
    thread->is_unarmed = false;
    if (thread->has_signal)
        thread->resume = dispatch_interrupt(thread, thread->resume);
}
