#include "heaps/stacks/stacks.h"

#include <string.h>

#include "base/ranges.h"
#include "heaps/glibc/glibc_threads.h"
#include "heaps/roots.h"
#include "heaps/window.h"

/* The frames of one thread, and why there are no more. */
struct unwound {
    const struct target_frame *first, *last;
    bool is_outermost;
};

/* Of the frames that start within @starts and have their own return address within @ends, where the
 * first has it. 0 if there is none. */
static uint64_t find_frame_end(struct stacks *stacks, struct range starts, struct range ends)
{
    const struct target *target = stacks->code.target;
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    AUTO(free) struct window *window = window_create(target);
    if (starts.start < starts.end)
        target_used_ranges(target, starts, &used);
    VECTOR_EACH (part, &used)
        for (uint64_t slot = align_up(part->start, 8); slot < part->end; slot += 8) {
            uint64_t word = window_word(window, slot);
            uint64_t end = code_next_return_slot(&stacks->code, slot, word);
            if (range_contains(ends, end) && code_frame_above(&stacks->code, slot, word))
                return end;
        }
    return 0;
}

/* A coroutine's stack may be an array in one of its thread's frames. The frames of the coroutine
 * then end short of the thread's own outermost ones, and the thread's inner ones lie below. Code
 * without unwind tables ends the frames too, so there it takes the frame around them to prove it.
 */
static bool runs_in_array(struct stacks *stacks, struct range stack, struct unwound unwound)
{
    const struct target_frame *last = unwound.last;
    uint64_t pc = last->registers[CFI_RIP];
    const struct range above = {last->stack.start, stack.end};
    for (const struct target_frame *frame = unwound.first; frame <= last; frame++)
        if (last - frame < 2 &&
            code_coroutine_mark(&stacks->code, frame->registers[CFI_RIP]) == COROUTINE_BEGUN)
            return true;
    if (unwound.is_outermost)
        return find_frame_end(stacks, above, above) != 0;
    if (!last->is_interrupted && !code_is_return_address(&stacks->code, pc))
        return true;
    uint64_t sp = unwound.first->stack.start;
    uint64_t end = find_frame_end(stacks, (struct range){stack.start, sp}, above);
    /* If a nearer frame ends at the same place, the one around it has returned. */
    return end && !find_frame_end(stacks, (struct range){sp, end}, range_at(end, 1));
}

static void add_running(struct stacks *stacks, struct range stack, struct unwound unwound)
{
    uint64_t floor = UINT64_MAX;
    for (const struct target_frame *frame = unwound.first; frame <= unwound.last; frame++)
        if (range_contains(stack, frame->stack.start))
            floor = min_u64(floor, stacks_floor_of(frame));
    bool is_left =
        !range_contains(stack, unwound.last->stack.start) || runs_in_array(stacks, stack, unwound);
    thread_stack_vector_push(&stacks->threads,
                             (struct thread_stack){stack, unwound.first->thread, is_left});
    if (is_left)
        return;
    range_vector_push(&stacks->dead, (struct range){stack.start, max_u64(floor, stack.start)});
}

static void add_ended(struct stacks *stacks, const struct glibc_thread *thread)
{
    map_intern(&stacks->owners, glibc_thread_table(stacks->code.target, thread->self), 0, 0);
    range_vector_push(&stacks->ended, thread->stack);
    struct range remains = glibc_thread_remains(thread);
    range_vector_push(&stacks->dead, (struct range){thread->stack.start, remains.start});
    range_vector_push(&stacks->dead, (struct range){remains.end, thread->stack.end});
}

static struct range main_stack(const struct target *target)
{
    VECTOR_EACH (mapping, &target->mappings)
        if (strcmp(mapping->path, "[stack]") == 0)
            return mapping->range;
    return (struct range){0};
}

/* For a thread of which glibc has no record. Other C libraries put a guard mapping below a stack,
 * and the control block on top. */
static struct range guess_stack(const struct target *target, const struct root_thread *thread)
{
    struct range main = main_stack(target);
    if (range_contains(main, thread->sp))
        return main;
    const struct target_mapping *home = target_find_mapping(target, thread->thread_pointer);
    if (home && roots_has_guard(target, home) &&
        range_contains((struct range){home->range.start, thread->thread_pointer}, thread->sp))
        return home->range;
    return thread->tid == (uint32_t)target->pid ? main : (struct range){0};
}

/* Before glibc 2.34 the lists do not lead to each other, so the top of each mapping with a guard is
 * tried too. */
static void list_glibc_threads(const struct heap *heap, struct glibc_thread_vector *out)
{
    SCOPED(u64_vector_deinit) struct u64_vector starts = {0};
    VECTOR_EACH (thread, &heap->threads)
        u64_vector_push(&starts, thread->thread_pointer);
    VECTOR_EACH (mapping, &heap->target->mappings) {
        struct glibc_thread thread;
        if (roots_has_guard(heap->target, mapping) &&
            glibc_thread_below(heap->target, mapping->range.end, &thread) &&
            thread.stack.start < mapping->range.start)
            u64_vector_push(&starts, thread.self);
    }
    glibc_threads_list(heap->target, &starts, out);
}

/* The outermost function of a coroutine was not called. What the unwind tables make of the word in
 * place of its return address is chance. Nor was the code called that returns from a signal
 * handler, but there the tables are right. Returns whether it dropped any frames. */
static bool drop_false_frames(struct stacks *stacks, size_t first)
{
    struct target_frame_vector *frames = &stacks->frames;
    for (size_t i = first + 1; i + 1 < frames->count; i++) {
        struct target_frame *frame = &frames->items[i];
        if (frame->is_interrupted || frame[1].is_interrupted ||
            code_is_return_address(&stacks->code, frame->registers[CFI_RIP]))
            continue;
        frame->stack.end = frame->stack.start;
        frames->count = i + 1;
        return true;
    }
    return false;
}

static void add_thread(struct stacks *stacks, const struct heap *heap, uint32_t index,
                       const struct glibc_thread *record)
{
    const struct root_thread *thread = &heap->threads.items[index];
    size_t first = stacks->frames.count;
    bool is_outermost = target_unwind(stacks->code.unwinder, index, thread->registers,
                                      thread->has_red_zone, &stacks->frames);
    if (drop_false_frames(stacks, first))
        is_outermost = false;
    map_intern(&stacks->owners, glibc_thread_table(heap->target, thread->thread_pointer), 0, 0);
    struct range stack = record ? record->stack : guess_stack(heap->target, thread);
    const struct target_frame *frames = stacks->frames.items;
    if (stack.end)
        add_running(
            stacks, stack,
            (struct unwound){&frames[first], &frames[stacks->frames.count - 1], is_outermost});
    bool is_supplied = heap_block_at(heap, thread->sp) != NO_INDEX ||
                       target_module_find(&stacks->code.modules, thread->sp) != NO_INDEX;
    if (is_supplied && range_contains(stack, thread->sp))
        range_vector_push(&stacks->borrowed, (struct range){thread->sp, stack.end});
}

DEFINE_ORDER(compare_stacks, struct thread_stack, range.start)

/* A thread that clone made without a stack of glibc's may run in an array of another's. */
static void spare_running_threads(struct stacks *stacks, const struct heap *heap)
{
    ranges_normalise(&stacks->dead);
    SCOPED(range_vector_deinit) struct range_vector running = {0};
    VECTOR_EACH (thread, &heap->threads) {
        const struct range *dead = ranges_find(&stacks->dead, thread->sp);
        if (dead)
            range_vector_push(&running, (struct range){thread->sp - RED_ZONE_BYTES, dead->end});
    }
    ranges_normalise(&running);
    ranges_subtract(&stacks->dead, &running);
}

struct stacks *stacks_create(const struct heap *heap)
{
    struct stacks *stacks = NEW(struct stacks);
    code_init(&stacks->code, heap->target);
    SCOPED(glibc_thread_vector_deinit) struct glibc_thread_vector records = {0};
    list_glibc_threads(heap, &records);
    SCOPED(map_deinit) struct map record_by_self = {0};
    VECTOR_EACH (record, &records)
        map_intern(&record_by_self, record->self, 0, record - records.items);
    AUTO(free) bool *is_running = NEW_ARRAY(bool, records.count);
    for (uint32_t i = 0; i < heap->threads.count; i++) {
        uint32_t record = map_find(&record_by_self, heap->threads.items[i].thread_pointer, 0);
        if (record != NO_INDEX)
            is_running[record] = true;
        add_thread(stacks, heap, i, record == NO_INDEX ? NULL : &records.items[record]);
    }
    for (size_t i = 0; i < records.count; i++)
        if (!is_running[i])
            add_ended(stacks, &records.items[i]);
    VECTOR_SORT(&stacks->threads, compare_stacks);
    spare_running_threads(stacks, heap);
    ranges_normalise(&stacks->borrowed);
    return stacks;
}

void stacks_destroy(struct stacks *stacks)
{
    code_deinit(&stacks->code);
    target_frame_vector_deinit(&stacks->frames);
    thread_stack_vector_deinit(&stacks->threads);
    range_vector_deinit(&stacks->ended);
    range_vector_deinit(&stacks->dead);
    range_vector_deinit(&stacks->doubtful);
    range_vector_deinit(&stacks->borrowed);
    map_deinit(&stacks->owners);
    disguised_pointer_vector_deinit(&stacks->disguised);
    free(stacks);
}
