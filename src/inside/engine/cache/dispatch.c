#include "engine/cache/dispatch.h"

#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/cache/fetch.h"
#include "engine/cache/links.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/linux/signal_frame.h"
#include "engine/linux/signals.h"
#include "engine/linux/system_calls.h"
#include "engine/message.h"
#include "engine/x86/emit.h"

static void swap_borrowed(struct engine_thread *thread, unsigned borrowed)
{
    for (; borrowed; borrowed &= borrowed - 1) {
        unsigned reg = __builtin_ctz(borrowed);
        uint64_t value = thread->registers[reg];
        thread->registers[reg] = thread->spills[reg];
        thread->spills[reg] = value;
    }
}

/* Returns whether the thread goes on in its block. */
static bool run_callout(struct engine_thread *thread)
{
    const struct callout *callout = (const struct callout *)(cache.start + thread->departure);
    swap_borrowed(thread, callout->borrowed);
    if (callout->flags_saved)
        thread->rflags = thread_merge_flags(thread, thread->rflags);
    thread->rip = callout->rip;
    callout->function(thread, callout->data);
    if (thread->rip != callout->rip)
        return false;
    swap_borrowed(thread, callout->borrowed);
    thread->resume = (uintptr_t)callout->data + callout->data_bytes;
    return true;
}

/* Goes on at rip, by way of exit @number or, for 0, of a gate. False if it must take the long way.
 */
static bool follow(struct engine_thread *thread, uint32_t number, enum arrival arrival)
{
    if (thread->has_signal)
        return false;
    engine_lock();
    bool has_room = cache_has_room();
    if (has_room) {
        if (!number)
            number = 2 * (cache_find_gate(thread->rip, arrival) - cache.blocks);
        struct block *target = cache_find_block(thread->rip, arrival);
        links_join(number, target);
        thread->resume = (uintptr_t)cache.start + target->hot;
    }
    engine_unlock();
    return has_room;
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
    thread->rip = block->address;
    return block->is_entry ? ARRIVAL_CALL : ARRIVAL_PLAIN;
}

static void note_system_call(struct engine_thread *thread, const struct block *block)
{
    thread->rip = block->address + block->source_bytes;
    thread->abandoned.note = block->note;
    thread->abandoned.done = block->count - 1;
}

/* Goes on at rip as an indirect branch does. */
static void aim(struct engine_thread *thread, enum arrival arrival)
{
    thread->spills[RAX] = thread->registers[RAX];
    thread->spills[RCX] = thread->registers[RCX];
    thread->registers[RAX] = thread->rip;
    thread->resume = (uintptr_t)cache.tables[arrival][thread->rip % TABLE_ENTRIES];
}

void dispatch(struct engine_thread *thread)
{
    enum departure kind = thread->departure & ((1 << DEPARTURE_BITS) - 1);
    uint32_t number = thread->departure >> DEPARTURE_BITS;
    enum arrival arrival = ARRIVAL_PLAIN;
    switch (kind) {
    case DEPARTURE_CALLOUT:
        if (likely(run_callout(thread)))
            return;
        /* Leaving the cache would cost a fence, and so a wait for all that the callout has stored.
         */
        if (likely(!thread->has_signal && !thread->pinned)) {
            aim(thread, arrival);
            return;
        }
        break;
    case DEPARTURE_EXIT:
        thread->rip = cache_exit(number)->target;
        arrival = cache_exit(number)->arrival;
        if (follow(thread, number, arrival))
            return;
        break;
    case DEPARTURE_MISS:
        thread->rip = thread->registers[RAX];
        thread->registers[RAX] = thread->spills[RAX];
        thread->registers[RCX] = thread->spills[RCX];
        arrival = number;
        if (follow(thread, 0, arrival))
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

void dispatch_resume(struct engine_thread *thread, enum arrival arrival)
{
    if (thread->abandoned.is_set) {
        thread->abandoned.is_set = false;
        if (engine.probe->abandoned)
            engine.probe->abandoned(thread, thread->abandoned.note, thread->abandoned.done);
    }
    while (thread->has_signal)
        arrival = signal_frame_deliver(thread, arrival);
    cache_enter(thread);
    aim(thread, arrival);
}

uint64_t dispatch_interrupt(struct engine_thread *thread, uint64_t host_address)
{
    engine_lock();
    struct block *block = cache_block_at(host_address);
    if (block) {
        const struct exit *exit = &block->exits[0];
        uint32_t offset = cache_offset((const uint8_t *)host_address);
        if (block->is_gate ? offset - block->hot < GATE_CHECK_BYTES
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
