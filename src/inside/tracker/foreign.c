#include "tracker/foreign.h"

#include "tracker/record.h"

foreign_function *foreign_heap_visitor;

/* mi_realpath has libc allocate a path, and frees that by itself, unseen. While the thread is busy,
 * such a block is not recorded. No function that makes a string throws. */
static void *make_text_call(const struct foreign_call *call)
{
    struct process_thread *thread = thread_enter();
    void *result = foreign_make_call(call);
    if (thread)
        thread_leave(thread);
    return result;
}

/* The thread is not marked busy during any other call, since an exception would leave it so. */
static void *allocate(const struct foreign_call *call)
{
    uint64_t unmarked_bytes = sampler_unmarked_bytes;
    if (thread_self)
        thread_self->newest_block = 0;
    void *result =
        call->function->traits & TRAIT_TEXT ? make_text_call(call) : foreign_make_call(call);
    void *block = foreign_block_of(call, result);
    size_t size = foreign_bytes_of(call, block);
    bool came_through_us = unmarked_bytes != sampler_unmarked_bytes ||
                           (thread_self && thread_self->newest_block == (uintptr_t)block);
    struct process_thread *thread = came_through_us || sampler_passes(size) ? NULL : thread_enter();
    if (thread) {
        uint32_t site = record_site(thread, size, call->caller, call->function->allocator);
        record_allocation(thread, site, block, size);
        thread_leave(thread);
    }
    return result;
}

static void *resize(const struct foreign_call *call, void *old)
{
    struct process_thread *thread = thread_enter();
    if (!thread)
        return foreign_make_call(call);
    const struct allocator_function *function = call->function;
    size_t size = foreign_bytes_of(call, NULL);
    struct resize resize =
        record_resize_begin(thread, old, size, call->caller, function->allocator);
    void *result = foreign_make_call(call), *block = foreign_block_of(call, result);
    if (function->action == ACTION_STRETCH) {
        block = (size_t)result >= size ? old : NULL;
        size = min_u64((size_t)result, size + foreign_argument(call, function->extra));
    }
    /* A size of 0 says that the old block is gone. */
    record_resize_end(thread, &resize, block,
                      !block && function->traits & TRAIT_FREES_FAILED ? 0 : size);
    thread_leave(thread);
    return result;
}

void foreign_note_free(void *block)
{
    struct process_thread *thread = block && !sampler_has_passed(block) ? thread_enter() : NULL;
    if (thread) {
        record_free(thread, block);
        thread_leave(thread);
    }
}

static void count_freed(void *thread, const struct live_block *block)
{
    record_count_free(thread, block);
}

/* mimalloc's description of an area starts with its address and its length. */
static bool free_area(const void *heap, const uint64_t *area, void *block, size_t bytes,
                      void *thread)
{
    (void)heap, (void)block, (void)bytes;
    block_table_take_all(&process.blocks, range_at(area[0], area[1]), count_freed, thread);
    return true;
}

void foreign_free_heap(foreign_function *visitor, size_t heap)
{
    struct process_thread *thread = heap && visitor ? thread_enter() : NULL;
    if (thread) {
        visitor(heap, false, (size_t)free_area, (size_t)thread, 0, 0);
        thread_leave(thread);
    }
}

/* One of the allocator's functions is built on another, and the outer call is recorded. */
static bool is_inner_call(struct caller caller)
{
    const struct ledger_layout *layout = &process.ledger.header->layout;
    return range_contains(layout->allocator, caller_pc(caller)) ||
           range_contains(layout->tracker, caller_pc(caller));
}

void *foreign_serve(const struct foreign_call *call)
{
    const struct allocator_function *function = call->function;
    void *old = (void *)foreign_argument(call, function->pointer);
    if (!tracker_ready() || foreign_argument(call, function->buffer))
        return foreign_make_call(call);
    switch (function->action) {
    case ACTION_ALLOCATE:
        if (!function->pointer)
            return is_inner_call(call->caller) ? foreign_make_call(call) : allocate(call);
        return resize(call, old && function->result ? *(void **)old : old);
    case ACTION_STRETCH:
    case ACTION_EXPAND:
        return resize(call, old);
    case ACTION_FREE:
        foreign_note_free(old);
        break;
    case ACTION_FREE_HEAP:
        foreign_free_heap(foreign_heap_visitor, foreign_argument(call, function->heap));
        break;
    default:
        break;
    }
    return foreign_make_call(call);
}
