#include "probes/undefined/library.h"

#include <string.h>

#include "engine/services/writes.h"
#include "ledger/writer/footprint.h"
#include "probes/check/shadow.h"
#include "probes/heap/redirect.h"
#include "probes/undefined/undefined.h"

__attribute__((noinline)) static void check_call(struct engine_thread *thread,
                                                 const struct allocator_function *function)
{
    const struct {
        uint8_t number;
        const char *name;
    } arguments[] = {{function->pointer, "pointer"},
                     {function->size, "size"},
                     {function->count, "count"},
                     {function->alignment, "alignment"}};
    for (size_t i = 0; i < ARRAY_COUNT(arguments) && mirror_is_on; i++) {
        if (!arguments[i].number)
            continue;
        enum reg reg = function_argument_registers[arguments[i].number - 1];
        if (likely(!undefined_in_register(undefined_thread(thread), reg)))
            continue;
        struct unwind_frame frame = heap_caller_frame(thread);
        undefined_enter(thread);
        undefined_check_register(thread, reg, &frame,
                                 (struct mistake){.use = USE_ARGUMENT,
                                                  .size_bytes = 8,
                                                  .routine = allocator_name(function),
                                                  .parameter = arguments[i].name});
    }
}

bool library_makes_room(uint64_t bytes)
{
    if (!mirror_is_on || bytes >= footprint_room() || !footprint_is_tight())
        return false;
    mirror_trouble = "there is no room for their shadow";
    return true;
}

void library_called(struct engine_thread *thread, const struct allocator_function *function)
{
    if (unlikely(mirror_trouble))
        undefined_retire(thread);
    if (unlikely(undefined_thread(thread)->now.registers.tainted & ARGUMENT_REGISTERS))
        check_call(thread, function);
}

/* In a large block, what was never written stays so, and then has the new block as its origin. To
 * list the old one for each of those bytes would take twice their size. */
static void move_large(struct undefined_thread *own, uint64_t to, struct range from)
{
    const uint64_t step = RULE_OPERAND_BYTES;
    uint64_t distance = to - from.start, done = from.start;
    for (uint64_t start = align_up(done, step), end; start + step <= from.end; start = end + step) {
        for (end = start; end + step <= from.end && mirror_is_fresh(range_at(end, step));)
            end += step;
        if (end == start)
            continue;
        contents_move(own, done + distance, (struct range){done, start});
        mirror_freshen(range_at(start + distance, end - start));
        done = end;
    }
    contents_move(own, done + distance, (struct range){done, from.end});
}

/* The old block is out of the table by now, so its origins are told where to look. Of a block whose
 * pages have moved, the middle counts as defined: to copy its bits would undo the saving. */
void library_moved(struct engine_thread *thread, const struct heap_block *old,
                   const struct heap_block *block)
{
    if (!mirror_is_on)
        return;
    struct undefined_thread *own = undefined_enter(thread);
    own->block = range_at(old->live.address, old->live.size_bytes);
    own->block_site = old->live.site;
    uint64_t to = block->live.address, bytes = block->kept_bytes;
    struct range from = range_at(old->live.address, bytes);
    if (likely(slot_is_small(old->slot))) {
        contents_move(own, to, from);
    } else if (!old->has_lost_tail) {
        move_large(own, to, from);
    } else {
        mirror_forget(range_at(to + SLOTS_HEAD_BYTES, bytes - 2 * SLOTS_HEAD_BYTES));
        move_large(own, to, range_at(from.start, SLOTS_HEAD_BYTES));
        from.start = from.end - SLOTS_HEAD_BYTES;
        move_large(own, to + bytes - SLOTS_HEAD_BYTES, from);
    }
}

void library_allocated(const struct heap_block *block)
{
    struct range rest = {block->live.address + block->kept_bytes,
                         block->live.address + block->live.size_bytes};
    if (likely(slot_is_small(block->slot))) {
        if (block->is_defined && !mirror_set_at_a_glance(rest.start, range_size(rest), 0))
            mirror_define(rest);
    } else {
        mirror_freshen((struct range){block->slot.start, block->live.address});
        mirror_freshen((struct range){block->is_defined ? rest.end : rest.start,
                                      min_u64(block->slot.end, rest.end + SLOTS_CHUNK_BYTES)});
        /* The mirror of a block that was freed here is resident, and will be needed again. */
        const uint8_t *middle = mirror_at_hand(rest.start + range_size(rest) / 2, 1);
        if (block->is_defined && middle && *middle)
            mirror_define(rest);
        else if (block->is_defined)
            mirror_forget(rest);
    }
    if (unlikely(mirror_trouble))
        undefined_attend();
}

void library_released(struct engine_thread *thread, const struct heap_block *block,
                      struct range bytes)
{
    struct undefined_thread *own = undefined_thread(thread);
    if (unlikely(own->unresolved & own->now.registers.tainted)) {
        own->block = range_at(block->live.address, block->live.size_bytes);
        own->block_site = block->live.site;
        origins_resolve_registers(own);
    }
    if (unlikely(!slot_is_small(block->slot))) {
        mirror_forget((struct range){bytes.end, block->has_lost_tail ? block->slot.end : 0});
        origins_forget(block->slot);
    }
    if (!mirror_set_at_a_glance(bytes.start, range_size(bytes), MIRROR_FRESH))
        mirror_freshen(bytes);
}

const struct routine *library_routine_at(uint64_t address)
{
    for (const struct routine *routine = routines; routine->name; routine++)
        if ((uintptr_t)routine->function == address)
            return routine;
    return NULL;
}

uint64_t library_arguments_of(const struct routine *routine)
{
    uint64_t registers = 0;
    for (size_t i = 0; routine->arguments[i]; i++)
        registers |= SET_BIT(function_argument_registers[i]);
    return registers;
}

/* The routine would make the bytes defined, so a fill with an undefined value is done here. What is
 * wrong with its memory is left for the routine to find. */
static void fill_with_undefined(struct engine_thread *thread, unsigned element_bytes)
{
    struct undefined_thread *own = undefined_thread(thread);
    const uint64_t *r = thread->registers;
    uint64_t bits = undefined_in_register(own, RSI) & UINT64_MAX >> (64 - 8 * element_bytes);
    struct range bytes = range_at(r[RDI], r[RDX] * element_bytes);
    if (!bits || !shadow_allows(bytes.start, range_size(bytes)))
        return;
    for (uint64_t at = bytes.start; at < bytes.end; at += element_bytes)
        if (!program_write_untold(at, &r[RSI], element_bytes))
            return;
    contents_repeat(own, bytes, element_bytes, bits, own->now.origins.general[RSI][0]);
    thread_return(thread, bytes.start);
}

void library_check_arguments(struct engine_thread *thread, const void *data)
{
    const struct routine *routine = *(const struct routine *const *)data;
    if (!mirror_is_on)
        return;
    undefined_enter(thread);
    struct unwind_frame frame = heap_caller_frame(thread);
    unsigned letter_bytes = routine->name[routine->name[0] == '_' ? 2 : 0] == 'w' ? 4 : 1;
    for (size_t i = 0; routine->arguments[i]; i++) {
        char letter = routine->arguments[i];
        if (letter == 'v')
            continue;
        undefined_check_register(thread, function_argument_registers[i], &frame,
                                 (struct mistake){.use = USE_ARGUMENT,
                                                  .size_bytes = letter == 'c' ? letter_bytes : 8,
                                                  .routine = routine->name,
                                                  .parameter = letter == 'c'   ? "character"
                                                               : letter == 'n' ? "size"
                                                                               : "pointer"});
    }
    if (routine->arguments[1] == 'v')
        fill_with_undefined(thread, letter_bytes);
}

/* A routine's frame has no marks, so the search for origins starts from its caller's. */
static struct unwind_frame enter_from_routine(struct engine_thread *thread, uint64_t *routine)
{
    struct unwind_frame frame = heap_program_frame(thread, routine);
    undefined_enter(thread)->sp = frame.registers[CFI_RSP] - 8;
    return frame;
}

/* A routine has no code that follows undefined bits, so these stay until it has returned. */
static void undefine_result(struct undefined_thread *own, struct range used)
{
    uint64_t address = contents_find(used);
    if (address == used.end || !shadow_allows(address, 1))
        return;
    own->now.origins.general[RAX][0] =
        origin_pinned(origins_resolve(own, contents_origin(own, address)));
    own->now.registers.general[RAX] = UINT32_MAX;
    own->now.registers.tainted |= SET_BIT(RAX);
}

void library_told(struct engine_thread *thread, enum routine_event event, struct range bytes,
                  uint64_t source)
{
    uint64_t routine;
    struct range read = event == ROUTINE_COPY ? range_at(source, range_size(bytes)) : bytes;
    writes_catch_up(thread);
    /* With the grains mapped, the routine will manage without telling next time. */
    mirror_piece(bytes.start, &(uint64_t){1}, true);
    mirror_piece(read.start, &(uint64_t){1}, true);
    /* The copy of a text whose end has just been reported would only be reported again. */
    struct range *reported = &undefined_thread(thread)->reported_text;
    bool is_reported =
        event == ROUTINE_COPY && read.start == reported->start && read.end == reported->end;
    *reported = (struct range){0};
    if (event == ROUTINE_WRITE || is_reported || contents_find(read) == read.end) {
        if (event == ROUTINE_WRITE || event == ROUTINE_COPY)
            contents_define(bytes);
    } else if (event == ROUTINE_COPY) {
        if (slots_contain(source) && !slots_contain(thread->registers[RSP]))
            undefined_enter(thread);
        else
            enter_from_routine(thread, &routine);
        contents_copy(undefined_thread(thread), bytes.start, read);
    } else {
        struct unwind_frame frame = enter_from_routine(thread, &routine);
        bool has_result = event == ROUTINE_READ && source;
        uint64_t errors_before = has_result ? check_errors_count() : 0;
        *reported = bytes;
        undefined_check_memory(
            thread, bytes, &frame,
            (struct mistake){.use = USE_BRANCH, .routine = redirect_name(routine)});
        /* One report of a mistake is enough. */
        if (has_result && check_errors_count() == errors_before)
            undefine_result(undefined_thread(thread), (struct range){source, bytes.end});
    }
}
