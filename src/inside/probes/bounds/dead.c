#include "probes/bounds/dead.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/bounds/walk.h"
#include "probes/common.h"
#include "probes/heap/redirect.h"
#include "probes/undefined/contents.h"

enum {
    /* To mark a frame at every return would double the cost of calls. */
    MARKED_RETURNS = 32,
    RETURN_SLOTS = 1 << 16,
    SMALLEST_FRAME_BYTES = 24,
    ROUTINE_FRAME_BYTES = 256, /* None of probes/heap/routines.h has more. */
    LARGEST_MARKED_BYTES = 1 << 20,
    FIRST_FRAME_BYTES = 512, /* between a thread's first rsp and that of its outermost function */
};

static uint8_t return_counts[RETURN_SLOTS];
static struct map suspects; /* 1 for an instruction that is one */

/* A coroutine or a signal handler may have its stack in a frame, with live frames below it. */
static bool is_on_first_stack(struct engine_thread *thread)
{
    struct frame_walk walk;
    frame_walk_begin(&walk, thread);
    while (frame_walk_next(&walk))
        continue;
    return walk.is_complete &&
           walk.bytes.start + FIRST_FRAME_BYTES > heap_thread(thread)->stack_top;
}

static const struct frame_escape *escape_around(struct engine_thread *thread, uint64_t address)
{
    const struct frame_escape *escapes = bounds_thread(thread)->escapes;
    for (unsigned i = 0; i < ESCAPES_MAX; i++)
        if (range_contains(escapes[i].bytes, address))
            return &escapes[i];
    return NULL;
}

bool dead_check(struct engine_thread *thread, struct range bytes, uint64_t live_start,
                struct mistake mistake)
{
    uint64_t routine;
    if (!dead_may_be(thread, bytes.start, live_start) || !is_on_first_stack(thread))
        return false;
    if (mirror_is_on)
        contents_define((struct range){bytes.start, min_u64(bytes.end, live_start)});
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    mistake.kind = MEMORY_USE_AFTER_RETURN;
    mistake.address = bytes.start;
    mistake.size_bytes = range_size(bytes);
    mistake.routine = routine ? redirect_name(routine) : mistake.routine;
    mistake.storage = (struct ledger_storage){frame.registers[CFI_RSP], .kind = STORAGE_DEAD};
    const struct frame_escape *escape = escape_around(thread, bytes.start);
    if (escape && modules_find(escape->pc)) {
        mistake.storage.frame = probe_frame(modules_find(escape->pc), escape->pc);
        mistake.storage.label = escape->bytes.end - bytes.start;
    }
    check_errors_report(thread, frame, mistake);
    return true;
}

void bounds_check_alive(struct engine_thread *thread, struct range bytes, enum memory_access access)
{
    struct bounds_thread *own = bounds_thread(thread);
    uint64_t told_dead = own->told_dead;
    own->told_dead = 0;
    if (!check_options.checks_bounds || bytes.start >= bytes.end || bytes.start == told_dead)
        return;
    /* The library's own frames have taken the place by now, and are not what is uninitialised. */
    if (unlikely(range_contains(own->claimed_dead, bytes.start))) {
        if (mirror_is_on)
            contents_define(bytes);
    } else if (bytes.start >= own->used_stack.start &&
               bytes.start < thread->registers[RSP] + ROUTINE_FRAME_BYTES &&
               !range_contains(own->claimed, bytes.start)) {
        uint64_t sp = heap_program_frame(thread, &(uint64_t){0}).registers[CFI_RSP];
        if (dead_check(thread, bytes, sp, (struct mistake){.access = access}))
            own->told_dead = bytes.start;
    }
}

/* Compilers use the red zone only in a function that calls no other. */
static uint64_t live_start_at(struct engine_thread *thread, uint64_t pc, uint64_t address,
                              uint64_t sp)
{
    const struct frame_escape *escape = escape_around(thread, address);
    const struct engine_module *module = escape ? modules_find(pc) : NULL;
    struct range code;
    return module && cfi_find_function(&module->tables, pc, &code) &&
                   range_contains(code, escape->return_address)
               ? sp
               : sp - RED_ZONE_BYTES;
}

static void set_suspect(uint64_t pc, bool is_suspect)
{
    engine_map_set(&suspects, pc, 0, is_suspect);
    cache_invalidate(range_at(pc, 1));
}

void bounds_suspect(uint64_t pc, uint64_t address, uint64_t sp)
{
    struct engine_thread *thread = thread_current();
    if (check_options.checks_bounds &&
        dead_may_be(thread, address, live_start_at(thread, pc, address, sp)) &&
        map_find(&suspects, pc, 0) == NO_INDEX)
        set_suspect(pc, true);
}

static void on_suspect(struct engine_thread *thread, const void *data)
{
    const struct access *access = data;
    struct range bytes = range_at(access_address(thread, access->place), access->bytes);
    if (dead_check(thread, bytes,
                   live_start_at(thread, thread->rip, bytes.start, thread->registers[RSP]),
                   (struct mistake){.access = access->writes ? MEMORY_WRITE : MEMORY_READ}))
        return;
    engine_lock();
    set_suspect(thread->rip, false);
    engine_unlock();
}

static uint8_t *return_count_of(uint64_t pc)
{
    return &return_counts[hash_u64(pc) % RETURN_SLOTS];
}

static void mark_returned(struct engine_thread *thread, struct range frame)
{
    struct bounds_thread *own = bounds_thread(thread);
    if (frame.start < own->used_stack.start && own_stack_reach(&own->stack, frame.start) &&
        is_on_first_stack(thread))
        own->used_stack.start = align_down(frame.start, PAGE_BYTES);
    if (mirror_is_on && range_size(frame) <= LARGEST_MARKED_BYTES &&
        range_contains(own->used_stack, frame.start))
        mirror_freshen(frame);
}

/* The data is how far below rsp the frame reached. */
static void on_escape(struct engine_thread *thread, const void *data)
{
    uint64_t sp = thread->registers[RSP];
    struct frame_escape *escapes = bounds_thread(thread)->escapes;
    memmove(escapes + 1, escapes, (ESCAPES_MAX - 1) * sizeof *escapes);
    *escapes = (struct frame_escape){{sp - *(const uint32_t *)data, sp + 8}, .pc = thread->rip};
    program_read(&escapes->return_address, sp, sizeof escapes->return_address);
    mark_returned(thread, (struct range){escapes->bytes.start, sp});
}

void dead_add_escape_test(struct ops *ops, const struct known_fact *known)
{
    uint32_t bytes = min_u64(-known->objects->start - 8, INT32_MAX);
    struct op_value height = ops_register(ops);
    struct op_label escapes = ops_label(ops), done = ops_label(ops);
    ops_put(ops, OPS_ADDRESS, height, op_at(op_program_register(RAX), bytes));
    ops_put(ops, OPS_SUBTRACT, height, op_program_register(RSP));
    ops_branch(ops, height, IS_BELOW, op_constant(bytes), escapes);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, escapes);
    ops_call(ops, on_escape, &bytes, sizeof bytes);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

/* The data is the place that rsp is about to go to. */
static void on_return(struct engine_thread *thread, const void *data)
{
    mark_returned(thread,
                  (struct range){thread->registers[RSP] - RED_ZONE_BYTES,
                                 access_address(thread, *(const struct operand_place *)data)});
    uint8_t *count = return_count_of(thread->rip);
    if (*count < MARKED_RETURNS && ++*count < MARKED_RETURNS)
        return;
    engine_lock();
    cache_invalidate(range_at(thread->rip, 1));
    engine_unlock();
}

/* Whether instruction @index gives up the frame, and nothing but pops follow until the return. */
static bool ends_frame(const struct block_plan *plan, unsigned index, struct operand_place *top)
{
    const struct instruction *instruction = &plan->instructions[index];
    *top = (struct operand_place){0, RBP, NO_REGISTER, .scale_shift = 0};
    if (instruction->mnemonic == ZYDIS_MNEMONIC_ADD &&
        instruction->effects.stack_step >= SMALLEST_FRAME_BYTES)
        *top = (struct operand_place){instruction->effects.stack_step, RSP, NO_REGISTER,
                                      .scale_shift = 0};
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_LEA && instruction->operand.base == RBP &&
             instruction->effects.general_written == 1 << RSP)
        *top = instruction->operand;
    else if (instruction->mnemonic != ZYDIS_MNEMONIC_LEAVE &&
             (instruction->mnemonic != ZYDIS_MNEMONIC_POP || index + 2 != plan->count ||
              instruction->effects.general_written != (1 << RSP | 1 << RBP) || !index ||
              instruction[-1].effects.general_written & 1 << RSP))
        return false;
    /* A frame that only `pop rbp` ends lies in the red zone. */
    if (instruction->mnemonic == ZYDIS_MNEMONIC_POP)
        top->base = RSP;
    for (instruction++; instruction < plan->instructions + plan->count; instruction++)
        if (instruction->flow != FLOW_NEXT ||
            (instruction->access_count && instruction->mnemonic != ZYDIS_MNEMONIC_POP))
            return instruction->flow == FLOW_RETURN;
    return false;
}

void dead_add_code(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    struct operand_place top;
    if (instruction->effects.general_written & 1 << RSP && ends_frame(plan, index, &top) &&
        *return_count_of(instruction->address) < MARKED_RETURNS)
        ops_call(ops, on_return, &top, sizeof top);
    else if (instruction->access_count == 1 && instruction->accesses->shape == ACCESS_PLAIN &&
             map_find(&suspects, instruction->address, 0) == 1)
        ops_call(ops, on_suspect, instruction->accesses, sizeof *instruction->accesses);
    ops_finish(ops);
}
