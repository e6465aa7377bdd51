/* To find a frame means to unwind, which is slow. So a loop remembers the locals that it is in, and
 * the place that calls a routine remembers the longest write that it has made. */
#include "probes/bounds/smashes.h"

#include "engine/cache/cache.h"
#include "engine/cache/fetch.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/bounds/accesses.h"
#include "probes/bounds/bounds.h"
#include "probes/bounds/walk.h"
#include "probes/heap/redirect.h"
#include "probes/heap/routines.h"

enum {
    MOST_FRAMES = 24,
    LOOP_INSTRUCTIONS = 20, /* from a store to the branch back */
    LOOP_BYTES = 256,
    UNROLLED_BYTES = 128,
    VECTOR_LOOP_BYTES = 64,
    PROLOGUE_INSTRUCTIONS = 48,
    CANARY_OFFSET = 0x28, /* from %fs */
    CANARY_WORDS = 3,     /* It is among so many below the saved registers. */
    MOST_REBINDINGS = 512,
    FULL_CHECKS = 32, /* of the writes from one place, whatever their lengths */
};

static struct map rebindings_by_pc;
static uint8_t check_counts[ROUTINE_CALLER_SLOTS];

struct saved_area {
    struct frame_walk walk;
    uint64_t start, registers_start; /* the first is lower if there is a canary */
};

static bool loads_canary(const struct frame_walk *walk)
{
    struct range code;
    struct instruction next;
    bool is_found = false;
    if (!cfi_find_function(&walk->module->tables, walk->pc, &code))
        return false;
    engine_lock();
    for (unsigned i = 0; i < PROLOGUE_INSTRUCTIONS && !is_found && code.start < code.end &&
                         fetch_instruction(code.start, &next) == DECODED;
         i++, code.start += next.length)
        is_found = next.access_count && next.accesses->place.segment == SEGMENT_FS &&
                   next.accesses->place.displacement == CANARY_OFFSET;
    engine_unlock();
    return is_found;
}

/* An old canary may also lie in a frame that has none. */
static uint64_t find_canary(const struct saved_area *area)
{
    uint64_t canary = 0, words[CANARY_WORDS], start = area->registers_start - sizeof words;
    if (!program_read(&canary, thread_fs_base() + CANARY_OFFSET, sizeof canary) || !canary ||
        !program_read(words, start, sizeof words))
        return 0;
    for (unsigned i = CANARY_WORDS; i--;)
        if (words[i] == canary)
            return loads_canary(&area->walk) ? start + 8 * i : 0;
    return 0;
}

static bool saves_at(const struct cfi_row *row, int64_t offset)
{
    for (unsigned i = 0; i < CFI_REGISTER_COUNT; i++)
        if (row->registers[i].how == CFI_AT_OFFSET && row->registers[i].offset == offset)
            return true;
    return false;
}

/* Of the frame that holds @address. Tables that lead to no code cannot be trusted. */
static bool find_saved(struct engine_thread *thread, uint64_t address, struct saved_area *out)
{
    struct frame_walk *walk = &out->walk;
    frame_walk_begin(walk, thread);
    do {
        if (walk->depth == MOST_FRAMES || !frame_walk_next(walk))
            return false;
    } while (walk->bytes.end <= address);
    if (!saves_at(&walk->row, -8) || !modules_find(walk->caller.registers[CFI_RIP]))
        return false;
    int64_t offset = -8;
    while (saves_at(&walk->row, offset - 8))
        offset -= 8;
    out->registers_start = walk->bytes.end + offset;
    out->start = find_canary(out) ?: out->registers_start;
    return true;
}

static void report(struct engine_thread *thread, const struct saved_area *area,
                   struct mistake mistake)
{
    uint64_t return_slot = area->walk.bytes.end - 8, end = mistake.address + mistake.size_bytes;
    enum storage_kind kind = end > return_slot             ? STORAGE_RETURN_ADDRESS
                             : end > area->registers_start ? STORAGE_SAVED_REGISTER
                                                           : STORAGE_CANARY;
    mistake.kind = MEMORY_OVERFLOW;
    mistake.storage =
        (struct ledger_storage){kind == STORAGE_RETURN_ADDRESS   ? return_slot
                                : kind == STORAGE_SAVED_REGISTER ? area->registers_start
                                                                 : area->start,
                                8, probe_frame(area->walk.module, area->walk.pc), .kind = kind};
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    mistake.routine = routine ? redirect_name(routine) : NULL;
    check_errors_report(thread, frame, mistake);
}

/* An unwinder writes to saved registers too, but starts there. A library of coroutines may put a
 * whole stack back, but that has a return address in the right place. */
static void check_run(struct engine_thread *thread, struct range bytes, uint64_t source,
                      struct mistake mistake)
{
    struct saved_area area;
    if (range_contains(bounds_thread(thread)->claimed, bytes.start) ||
        !find_saved(thread, bytes.start, &area) || bytes.start >= area.start ||
        bytes.end <= area.start)
        return;
    uint64_t word;
    if (source && bytes.end >= area.walk.bytes.end &&
        program_read(&word, source + (area.walk.bytes.end - 8 - bytes.start), sizeof word) &&
        modules_find(word))
        return;
    mistake.address = area.start;
    mistake.earlier_bytes = area.start - bytes.start;
    mistake.size_bytes = bytes.end - area.start;
    report(thread, &area, mistake);
}

static void note_write(unsigned slot, struct range bytes)
{
    if (check_counts[slot] < FULL_CHECKS)
        check_counts[slot]++;
    else
        routine_settings.longest_writes[slot] = min_u64(range_size(bytes), UINT32_MAX);
}

void bounds_check_stack_write(struct engine_thread *thread, struct range bytes, uint64_t source)
{
    note_write(routine_caller_slot(thread->registers[R8]), bytes);
    check_run(thread, bytes, source, (struct mistake){.access = MEMORY_WRITE});
}

void smashes_check_buffer(struct engine_thread *thread, struct range bytes, struct mistake mistake)
{
    unsigned slot = routine_caller_slot(thread->rip + bytes.start);
    if (bytes.start - thread->registers[RSP] >= ROUTINE_STACK_BYTES ||
        range_size(bytes) <= routine_settings.longest_writes[slot])
        return;
    note_write(slot, bytes);
    check_run(thread, bytes, 0, mistake);
}

static unsigned slot_of(uint64_t pc)
{
    return hash_u64(pc) % LOOP_BINDINGS;
}

static void count_rebinding(uint64_t pc)
{
    engine_lock();
    uint32_t count = map_find(&rebindings_by_pc, pc, 0) + 1;
    engine_map_set(&rebindings_by_pc, pc, 0, count);
    if (count == MOST_REBINDINGS)
        cache_invalidate(range_at(pc, 1));
    engine_unlock();
}

static bool is_by_frame_register(const struct saved_area *area, const struct operand_place *place)
{
    return area->walk.depth == 1 && place->index != NO_REGISTER &&
           (place->base == RSP ||
            (place->base == RBP && area->walk.row.frame_base.base == CFI_RBP));
}

/* The other stores of an unrolled loop follow, and are the same mistake. */
static void report_store(struct engine_thread *thread, const struct saved_area *area,
                         struct range bytes)
{
    struct bounds_thread *own = bounds_thread(thread);
    if (own->smashed_frame_base == area->walk.bytes.end && own->smashing_pc != thread->rip &&
        thread->rip - own->smashing_pc + UNROLLED_BYTES < 2 * UNROLLED_BYTES &&
        bytes.start > own->smashed_address)
        return;
    own->smashing_pc = thread->rip;
    own->smashed_frame_base = area->walk.bytes.end;
    own->smashed_address = bytes.start;
    report(thread, area,
           (struct mistake){.access = MEMORY_WRITE, bytes.start, .size_bytes = range_size(bytes)});
}

static void on_alarm(struct engine_thread *thread, const void *data)
{
    const struct access *access = data;
    struct loop_binding *binding = &bounds_thread(thread)->loops[slot_of(thread->rip)];
    struct range bytes = range_at(access_address(thread, access->place), access->bytes);
    uint64_t old_end =
        binding->pc == thread->rip ? binding->allowed.start + binding->allowed.bytes : 0;
    *binding = (struct loop_binding){{bytes.start, ROUTINE_STACK_BYTES}, thread->rip};
    count_rebinding(thread->rip);
    struct saved_area area;
    if (!find_saved(thread, bytes.start, &area))
        return;
    uint64_t lowest = area.walk.bytes.start - (area.walk.depth == 1 ? RED_ZONE_BYTES : 0);
    if (bytes.end <= area.start)
        binding->allowed = (struct allowance){lowest, area.start - lowest};
    else if (!range_contains(bounds_thread(thread)->claimed, bytes.start) &&
             (bytes.start < area.start || old_end == area.start ||
              is_by_frame_register(&area, &access->place)))
        report_store(thread, &area, bytes);
}

static bool is_in_loop(const struct block_plan *plan, unsigned index)
{
    uint64_t store = plan->instructions[index].address;
    const struct instruction *at = &plan->instructions[index];
    struct instruction fetched;
    for (unsigned i = index + 1; i <= index + LOOP_INSTRUCTIONS; i++) {
        if (i >= plan->count && fetch_instruction(at->address + at->length, &fetched) != DECODED)
            return false;
        at = i < plan->count ? &plan->instructions[i] : &fetched;
        if ((at->flow == FLOW_BRANCH || at->flow == FLOW_JUMP) && store - at->target < LOOP_BYTES)
            return true;
        if (at->flow == FLOW_JUMP || at->flow == FLOW_INDIRECT_JUMP || at->flow == FLOW_RETURN)
            return false;
    }
    return false;
}

/* A store with a displacement of its own is to a field or to a variable. */
static bool is_guarded(const struct block_plan *plan, unsigned index, const struct access *access)
{
    const struct operand_place *place = &access->place;
    bool has_index = place->index != NO_REGISTER;
    if (!access->writes || access->is_stack || access->shape != ACCESS_PLAIN || place->segment ||
        place->base == NO_REGISTER)
        return false;
    bool is_by_frame = place->base == RSP || (place->base == RBP && place->displacement < 0);
    int64_t most = access->bytes >= 16 ? VECTOR_LOOP_BYTES : 0;
    if (!has_index &&
        (is_by_frame || place->displacement > most || place->displacement < -most - access->bytes))
        return false;
    return (is_by_frame || is_in_loop(plan, index)) &&
           map_find(&rebindings_by_pc, plan->instructions[index].address, 0) + 1 <= MOST_REBINDINGS;
}

void smashes_add_guard(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    const struct access *access = instruction->accesses;
    if (instruction->access_count != 1 || !is_guarded(plan, index, access))
        return;
    struct op_value address = ops_register(ops);
    struct op_label on_stack = ops_label(ops), alarm = ops_label(ops), done = ops_label(ops);
    struct op_value above_red_zone = op_place(access->place);
    above_red_zone.number = (int32_t)(above_red_zone.number + RED_ZONE_BYTES);
    ops_put(ops, OPS_ADDRESS, address, above_red_zone);
    ops_put(ops, OPS_SUBTRACT, address, op_program_register(RSP));
    ops_branch(ops, address, IS_BELOW, op_constant(ROUTINE_STACK_BYTES), on_stack);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, on_stack);
    /* Another loop may have had the slot, and what that was allowed says nothing of this one. */
    size_t binding = offsetof(struct check_thread, bounds.loops) +
                     slot_of(instruction->address) * sizeof(struct loop_binding);
    ops_put(ops, OPS_MOVE, address, op_constant((int64_t)instruction->address));
    ops_branch(ops, op_own(binding + offsetof(struct loop_binding, pc)), IS_UNEQUAL, address,
               alarm);
    ops_put(ops, OPS_ADDRESS, address, op_place(access->place));
    accesses_test(ops, address, access->bytes, op_own(binding), alarm);
    ops_jump(ops, done);
    ops_land(ops, alarm);
    ops_call(ops, on_alarm, access, sizeof *access);
    ops_jump(ops, done);
    ops_end_cold(ops);
    ops_finish(ops);
}
