/* An access first gets a quick test, which passes only if it is aligned and all of its 8-byte
 * granules are allowed. If that raises a false alarm, the instruction is translated again with a
 * longer and exact test. */
#include "probes/check/check_code.h"

#include "engine/cache/cache.h"
#include "engine/cache/fetch.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "engine/x86/emit.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/check/check_requests.h"
#include "probes/check/shadow.h"
#include "probes/heap/allocator.h"
#include "probes/heap/redirect.h"

enum {
    INLINE_BYTES_MAX = 64,
    /* The loader's own string routines read this far past the end of a string, and near the end of
     * a page this far before its start. */
    LOADER_OVERREAD_BYTES = 63,
    LONGEST_TEST_BYTES = 8,
    LARGEST_FRAME_BYTES = 2 << 20,
};

static struct map needs_exact_test;

static bool is_checked(const struct access *access)
{
    const struct operand_place *place = &access->place;
    if (access->is_stack || place->base == RSP || place->segment)
        return false;
    return place->base != NO_REGISTER || place->index != NO_REGISTER || shadow_covers_all;
}

static bool is_excused(const struct engine_thread *thread, const struct access *access,
                       struct range bytes, uint64_t bad_address)
{
    if (access->writes || access->shape != ACCESS_PLAIN)
        return false;
    const struct engine_module *module = modules_find(thread->rip);
    for (unsigned away = 1; module && module->is_loader && away <= LOADER_OVERREAD_BYTES; away++)
        if (shadow_allows(bad_address - away, 1) || shadow_allows(bad_address + away, 1))
            return true;
    /* A vector load that cannot cross a page is how fast code looks for the end of a string. */
    if (access->bytes < (check_options.allows_partial_loads ? 8 : 16) ||
        bytes.start % access->bytes)
        return false;
    for (uint64_t address = bytes.start; address < bytes.end; address++)
        if (shadow_allows(address, 1))
            return true;
    return false;
}

static void check_range(struct engine_thread *thread, const struct access *access,
                        struct range bytes)
{
    uint64_t bad_address = shadow_find(bytes);
    if (likely(bad_address == bytes.end) || is_excused(thread, access, bytes, bad_address))
        return;
    if (access->shape >= ACCESS_REPEATED && access->shape <= ACCESS_UNTIL_SAME)
        bytes.start = bad_address;
    if (!access->writes && access->bytes >= 16)
        redirect_doubt_vector_read(thread->rip);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    check_errors_report(thread, frame,
                        (struct mistake){MEMORY_WILD, access->writes ? MEMORY_WRITE : MEMORY_READ,
                                         bytes.start, bytes.end - bytes.start,
                                         .good_bytes = bad_address - bytes.start});
}

static void on_unusual_access(struct engine_thread *thread, const void *access)
{
    access_each_range(thread, access, check_range);
}

static bool is_inline(const struct access *access)
{
    return access->shape == ACCESS_PLAIN && access->bytes && access->bytes <= INLINE_BYTES_MAX;
}

/* It decodes the instruction again, so that the many that never come here need no room for that. */
static void on_alarm(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct instruction instruction;
    engine_lock();
    bool is_decoded = fetch_instruction(thread->rip, &instruction) == DECODED;
    if (map_find(&needs_exact_test, thread->rip, 0) == NO_INDEX) {
        engine_map_set(&needs_exact_test, thread->rip, 0, true);
        cache_invalidate((struct range){thread->rip, thread->rip + 1});
    }
    engine_unlock();
    for (unsigned i = 0; is_decoded && i < instruction.access_count; i++)
        if (is_inline(&instruction.accesses[i]))
            access_each_range(thread, &instruction.accesses[i], check_range);
}

static void on_exact_alarm(struct engine_thread *thread, const void *data)
{
    const struct access *accesses = data;
    for (unsigned i = 0; i < 2; i++)
        if (is_inline(&accesses[i]))
            access_each_range(thread, &accesses[i], check_range);
}

struct tests {
    struct emitter *code;
    enum reg address, shadow;
    struct code_point alarms[4];
    unsigned alarm_count;
};

static void add_alarm(struct tests *tests)
{
    tests->alarms[tests->alarm_count++] = emit_jump(tests->code, IF_NOT_EQUAL);
}

static void emit_shadow_address(struct emitter *code, enum reg reg)
{
    emit_immediate(code, OP_SHIFT_RIGHT | WIDE, in_register(reg), 3);
    emit_immediate(code, OP_ADD_VALUE | WIDE, in_register(reg), SHADOW_OFFSET);
}

static void add_quick_test(struct tests *tests, const struct access *access)
{
    struct emitter *code = tests->code;
    unsigned compare = access->bytes <= 8    ? OP_CMP_BYTE
                       : access->bytes <= 16 ? OP_CMP_VALUE | WORD
                       : access->bytes <= 32 ? OP_CMP_VALUE
                                             : OP_CMP_VALUE | WIDE;
    emit_address(code, tests->address, access->place);
    if (access->bytes > 1) {
        int low_bits = access->bytes == 2 ? 1 : access->bytes <= 4 ? 3 : 7;
        emit_immediate(code, OP_TEST_BYTE, in_register(tests->address), low_bits);
        add_alarm(tests);
    }
    emit_shadow_address(code, tests->address);
    emit_immediate(code, compare, at(tests->address, 0), 0);
    add_alarm(tests);
}

static void add_exact_test(struct tests *tests, const struct access *access)
{
    struct emitter *code = tests->code;
    for (unsigned done = 0; done < access->bytes; done += CHECK_MASKED_BYTES_MAX) {
        size_t bytes = min_u64(access->bytes - done, CHECK_MASKED_BYTES_MAX);
        int32_t masks = (int32_t)offsetof(struct check_thread, masks[bytes]);
        emit_address(code, tests->address, access->place);
        emit(code, OP_LOAD | WIDE, tests->shadow, in_register(tests->address));
        emit_shadow_address(code, tests->shadow);
        emit_immediate(code, OP_AND_VALUE, in_register(tests->address), 7);
        emit(code, OP_LOAD | WIDE, tests->address,
             in_thread(at_indexed(NO_REGISTER, tests->address, 3, THREAD_PROBE_OFFSET + masks)));
        emit(code, OP_TEST | WIDE, tests->address, at(tests->shadow, (int32_t)done / 8));
        add_alarm(tests);
    }
}

/* A test faults if its address has no shadow, and then the program's own access is about to fault
 * too. So the test counts as passed: the code goes on after the branch to the alarm, which comes
 * right after the instruction that reads the shadow. */
uint64_t check_code_skip_fault(uint64_t host_address)
{
    const uint8_t *test = (const uint8_t *)host_address;
    for (const uint8_t *branch = test; branch <= test + LONGEST_TEST_BYTES; branch++)
        if (emit_is_branch(branch, IF_NOT_EQUAL))
            return (uintptr_t)branch + BRANCH_BYTES;
    return 0;
}

void check_code_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    check_requests_before_instruction(code, instruction);
    struct tests tests = {code, NO_REGISTER, NO_REGISTER, .alarm_count = 0};
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (!is_checked(access) || heap_is_own_code(instruction->address))
            continue;
        if (!is_inline(access)) {
            emit_callout(code, on_unusual_access, access, sizeof *access);
            continue;
        }
        if (!tests.alarm_count) {
            emit_borrow_flags(code);
            tests.address = emit_scratch(code);
            if (map_find(&needs_exact_test, instruction->address, 0) != NO_INDEX)
                tests.shadow = emit_scratch(code);
        }
        (tests.shadow == NO_REGISTER ? add_quick_test : add_exact_test)(&tests, access);
    }
    if (!tests.alarm_count)
        return;
    struct code_point back = emit_here(code);
    emit_switch_area(code);
    while (tests.alarm_count)
        emit_land(code, tests.alarms[--tests.alarm_count]);
    struct access accesses[2] = {instruction->accesses[0]};
    if (instruction->access_count > 1)
        accesses[1] = instruction->accesses[1];
    if (tests.shadow == NO_REGISTER)
        emit_callout(code, on_alarm, NULL, 0);
    else
        emit_callout(code, on_exact_alarm, accesses, sizeof accesses);
    emit_jump_back(code, ALWAYS, back);
    emit_switch_area(code);
}

static struct {
    uint64_t address; /* or 0, where the processor gives none */
    struct mistake mistake;
    bool is_reported;
} fault;

static void blame(struct engine_thread *thread, const struct access *access, struct range bytes)
{
    (void)thread;
    bool is_outside = (bytes.end - 1) >> SHADOW_ADDRESS_BITS;
    if (!range_contains(bytes, fault.address) && (fault.address || !is_outside))
        return;
    fault.is_reported = shadow_find(bytes) < bytes.end;
    if (access->shape != ACCESS_PLAIN && fault.address)
        bytes.start = fault.address;
    fault.mistake.access = access->writes ? MEMORY_WRITE : MEMORY_READ;
    fault.mistake.address = bytes.start;
    fault.mistake.size_bytes = bytes.end - bytes.start;
}

/* After a wild call, the return address shows who made it. */
static struct unwind_frame frame_before_jump(const struct engine_thread *thread,
                                             struct unwind_frame frame)
{
    uint64_t top;
    return program_read(&top, thread->registers[RSP], sizeof top) && modules_find(top)
               ? heap_caller_frame(thread)
               : frame;
}

static bool is_in_live_block(uint64_t address)
{
    struct range slot = slots_find(address);
    struct live_block live;
    return slot.end && allocator_find(slot, &live) && address - live.address < live.size_bytes;
}

/* A program that handles faults may protect its own memory, map a file beyond its end, or run out
 * of stack. What it has not mapped at all, or what is no block of the heap, is never its own. */
static bool is_on_own_memory(struct engine_thread *thread, const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr, sp = thread->registers[RSP];
    if (info->si_code == SI_KERNEL)
        return false;
    if (slots_find(address).end)
        return is_in_live_block(address);
    if (info->si_signo == SIGBUS || info->si_code != SEGV_MAPERR)
        return true;
    uint64_t top = heap_thread(thread)->stack_top;
    return address < top && address - (sp - RED_ZONE_BYTES) < LARGEST_FRAME_BYTES;
}

void check_code_report_fault(struct engine_thread *thread, const siginfo_t *info, bool is_fatal)
{
    if (info->si_signo != SIGSEGV && info->si_signo != SIGBUS)
        return;
    /* A crash handler often restores the default action, and lets the same fault happen again. */
    struct fault_place *handled = &check_thread(thread)->handled_fault;
    if (is_fatal ? handled->rip == thread->rip && handled->sp == thread->registers[RSP]
                 : is_on_own_memory(thread, info))
        return;
    *handled = (struct fault_place){thread->rip, thread->registers[RSP]};
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    struct instruction instruction;
    engine_lock();
    fault.address = (uintptr_t)info->si_addr;
    fault.is_reported = false;
    fault.mistake = (struct mistake){MEMORY_WILD, .routine = redirect_name(routine),
                                     .signal = info->si_signo, .is_fatal = is_fatal};
    if (fetch_instruction(thread->rip, &instruction) != DECODED) {
        fault.mistake.access = MEMORY_EXECUTE;
        fault.mistake.address = thread->rip;
        frame = frame_before_jump(thread, frame);
        instruction.access_count = 0;
    }
    for (unsigned i = 0; i < instruction.access_count; i++)
        access_each_range(thread, &instruction.accesses[i], blame);
    if (routine)
        fault.mistake.size_bytes = 0; /* that of our instruction would mislead */
    struct mistake mistake = fault.mistake;
    bool is_new = mistake.access && !fault.is_reported;
    engine_unlock();
    if (is_new)
        check_errors_report(thread, frame, mistake);
}
