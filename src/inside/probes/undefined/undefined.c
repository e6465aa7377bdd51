#include "probes/undefined/undefined.h"

#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/cache/cache.h"
#include "engine/linux/buffers.h"
#include "engine/load/loader.h"
#include "engine/services/stops.h"
#include "engine/services/writes.h"
#include "probes/check/shadow.h"

#define UNCHECKED "uses of uninitialised values"

enum {
    /* So much is taken to be written through a pointer that an unknown system call gets. */
    GUESSED_BYTES = 64 << 10
};

static atomic_bool has_mirror;

void undefined_report(struct engine_thread *thread, struct unwind_frame frame,
                      struct mistake mistake, struct byte_origin origin)
{
    mistake.kind = MEMORY_UNINITIALISED;
    origins_describe(undefined_thread(thread), origin, &mistake);
    check_errors_report(thread, frame, mistake);
}

static void report_at(struct engine_thread *thread, const struct unwind_frame *frame,
                      struct mistake mistake, struct byte_origin origin)
{
    struct unwind_frame here;
    thread_unwind_frame(thread, &here);
    undefined_report(thread, frame ? *frame : here, mistake, origin);
}

void undefined_check_register(struct engine_thread *thread, enum reg reg,
                              const struct unwind_frame *frame, struct mistake mistake)
{
    struct undefined_thread *own = undefined_thread(thread);
    uint64_t bits = undefined_in_register(own, reg) & UINT64_MAX >> (64 - 8 * mistake.size_bytes);
    if (!bits)
        return;
    own->now.registers.tainted &= ~SET_BIT(reg);
    report_at(thread, frame, mistake,
              origin_of_byte(own->now.origins.general[reg], __builtin_ctzll(bits) / 8));
}

uint64_t undefined_check_memory(struct engine_thread *thread, struct range bytes,
                                const struct unwind_frame *frame, struct mistake mistake)
{
    uint64_t address = contents_find(bytes);
    if (likely(address == bytes.end) || !shadow_allows(address, 1))
        return bytes.end;
    if (mistake.use != USE_BRANCH) {
        mistake.address = address;
        mistake.size_bytes = range_size(bytes);
    }
    report_at(thread, frame, mistake, contents_origin(undefined_thread(thread), address));
    return address;
}

void undefined_save(struct undefined_thread *own, uint64_t key)
{
    for (unsigned i = 0; i < SAVED_STATES; i++)
        own->keys[i] = own->keys[i] == key ? 0 : own->keys[i];
    if (!own->now.registers.tainted)
        return;
    origins_resolve_registers(own);
    unsigned i = own->next_saved++ % SAVED_STATES;
    own->keys[i] = key;
    memcpy(&own->saved[i], &own->now, sizeof own->now);
}

static void define_x87(struct undefined_registers *registers)
{
    memset(registers->x87, 0, sizeof registers->x87);
    registers->x87_status = 0;
}

void undefined_restore(struct undefined_thread *own, uint64_t key, uint64_t registers)
{
    struct undefined_state *now = &own->now;
    now->registers.tainted &= ~registers;
    define_x87(&now->registers);
    for (unsigned i = 0; i < SAVED_STATES; i++) {
        const struct undefined_state *saved = &own->saved[i];
        if (own->keys[i] != key || !key)
            continue;
        own->keys[i] = 0;
        uint64_t tainted = now->registers.tainted | (saved->registers.tainted & registers);
        if (registers == UINT64_MAX) {
            memcpy(now, saved, sizeof *now);
        } else {
            memcpy(now->registers.vectors, saved->registers.vectors, sizeof now->registers.vectors);
            memcpy(now->origins.vectors, saved->origins.vectors, sizeof now->origins.vectors);
            tainted &= SET_BIT(SET_MASKS) - 1;
        }
        now->registers.tainted = tainted;
    }
}

void undefined_attend(void)
{
    if (likely(!mirror_trouble) || !mirror_is_on)
        return;
    engine_lock();
    if (mirror_is_on) {
        mirror_is_on = false;
        cache_invalidate_all();
        process_note_unchecked(UNCHECKED, mirror_trouble);
    }
    engine_unlock();
}

/* One of dowse's routines may have an address in the mirror from one block to the next. */
static void try_to_destroy(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    THREADS_EACH (other)
        if (other != thread && stops_includes(other) && heap_is_own_code(other->rip))
            return;
    mirror_destroy();
    has_mirror = false;
}

static struct range pages_wanted_by(const struct system_call *call)
{
    const long *arguments = call->arguments;
    if (call->number == SYS_mmap && arguments[0])
        return pages_at(arguments[0], arguments[1]);
    if (call->number == SYS_mremap && (arguments[3] & MREMAP_FIXED))
        return pages_at(arguments[4], arguments[2]);
    return call->number == SYS_shmat ? pages_at(arguments[1], arguments[1] != 0)
                                     : (struct range){0};
}

void undefined_retire(struct engine_thread *thread)
{
    undefined_attend();
    if (!has_mirror || likely(mirror_is_on) || thread->is_guest)
        return;
    for (; has_mirror; RAW_SYSCALL(sched_yield, 0))
        stops_run(thread, try_to_destroy, NULL);
    if (process.has_ledger)
        process.ledger.header->layout.grains_address = 0;
}

void undefined_make_way(struct engine_thread *thread, const struct system_call *call)
{
    if (mirror_is_on && mirror_lies_in(pages_wanted_by(call)))
        mirror_trouble = "the program has mapped the addresses of their shadow";
    undefined_retire(thread);
}

static void check_argument(struct engine_thread *thread, const struct system_call_buffer *argument)
{
    undefined_check_register(thread, (const uint64_t *)argument->bytes.start - thread->registers,
                             NULL,
                             (struct mistake){.use = USE_ARGUMENT,
                                              .size_bytes = range_size(argument->bytes),
                                              .system_call = argument->call,
                                              .parameter = argument->parameter});
}

static void check_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    undefined_check_memory(thread, buffer->bytes, NULL,
                           (struct mistake){.use = USE_SYSTEM_CALL_BUFFER,
                                            .system_call = buffer->call,
                                            .parameter = buffer->parameter});
}

void undefined_before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if ((uint16_t)undefined_enter(thread)->now.registers.tainted) {
        undefined_check_register(thread, RAX, NULL,
                                 (struct mistake){.use = USE_ARGUMENT,
                                                  .size_bytes = sizeof(int),
                                                  .system_call = "syscall",
                                                  .parameter = "number"});
        buffers_each_argument(thread, call, check_argument);
    }
    buffers_each_used(thread, call, check_buffer);
}

/* Up to the end of the block or of the frame, since a miss is better than a false report. */
static void define_by_guess(uint64_t address)
{
    uint64_t end = shadow_find(range_at(address, GUESSED_BYTES));
    for (uint8_t *mirror; address < end; address++) {
        if (!(mirror = mirror_piece(address, &(uint64_t){1}, false)) || *mirror == MIRROR_RETURN)
            return;
        if (*mirror)
            *mirror = 0;
    }
}

void undefined_after_system_call(const struct system_call *call)
{
    for (unsigned left = call->result == -ENOSYS ? 0 : buffers_unknown_arguments(call); left;
         left &= left - 1)
        define_by_guess(call->arguments[__builtin_ctz(left)]);
    if (call->number == SYS_munmap && call->result == 0 && !slots_contain(call->arguments[0])) {
        /* A wide munmap leaves the heap as it is. */
        struct range pages = pages_at(call->arguments[0], call->arguments[1]);
        mirror_forget((struct range){pages.start, min_u64(pages.end, SLOTS_START)});
        mirror_forget((struct range){max_u64(pages.start, SLOTS_START + SLOTS_BYTES), pages.end});
    }
    undefined_attend();
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    (void)thread;
    if (!mirror_is_on)
        return;
    if (cause == WRITE_BY_START)
        mirror_expect_stack(
            (struct range){loader_stack_floor(bytes.start - PAGE_BYTES), bytes.end});
    if (cause != WRITE_BY_MAPPING) {
        contents_define(bytes);
        return;
    }
    mirror_forget(bytes);
    mirror_cover(bytes);
    if (slots_contain(bytes.start))
        contents_keep_forbidden(bytes);
}

static void registers_written(struct engine_thread *thread, const struct register_write *write)
{
    struct undefined_thread *own = undefined_thread(thread);
    struct undefined_registers *registers = &own->now.registers;
    registers->tainted &= ~(write->general & ~SET_BIT(RSP));
    if (likely(!write->has_vectors))
        return;
    registers->tainted &= UINT16_MAX & ~SET_BIT(SET_FLAGS);
    define_x87(registers);
    if (write->cause == WRITE_BY_START)
        own->stack_top = thread->registers[RSP];
    if (write->cause == WRITE_BY_SIGNAL && mirror_is_on)
        mirror_set_at_a_glance(thread->registers[RSP], 1, MIRROR_RETURN);
}

static uint64_t signal_entered(struct engine_thread *thread)
{
    /* The key of an xsave is its area's address, which is even. */
    uint64_t key = thread->registers[RSP] | 1;
    undefined_save(undefined_enter(thread), key);
    return key;
}

static void signal_returned(struct engine_thread *thread, uint64_t key)
{
    undefined_restore(undefined_thread(thread), key, UINT64_MAX);
}

/* Where a jump is a call, the plan of its block says so. */
static bool enters_function(uint64_t address)
{
    (void)address;
    return false;
}

void undefined_start(void)
{
    static struct probe probe;
    if (!mirror_init()) {
        process_note_unchecked(UNCHECKED, "there is no room for their shadow");
        return;
    }
    has_mirror = true;
    struct ledger_layout *layout = &process.ledger.header->layout;
    layout->grains_address = (uintptr_t)mirror_grains;
    layout->tainted_offset =
        THREAD_PROBE_OFFSET + offsetof(struct check_thread, undefined.now.registers.tainted);
    probe = *engine.probe;
    probe.enters_function = enters_function;
    probe.memory_written = memory_written;
    probe.registers_written = registers_written;
    probe.signal_entered = signal_entered;
    probe.signal_returned = signal_returned;
    engine.probe = &probe;
}
