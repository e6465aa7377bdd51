#include "tracker/foreign.h"

#include <string.h>

#include "tracker/record.h"

foreign_function *foreign_heap_visitor;

static size_t argument(const struct foreign_call *call, unsigned position)
{
    return position ? call->arguments[position - 1] : 0;
}

static void *make_call(const struct foreign_call *call)
{
    const size_t *words = call->arguments;
    return call->target(words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* The block that a call has given, if any. */
static void *block_of(const struct foreign_call *call, void *result)
{
    if (!call->function->result)
        return result;
    return (int)(intptr_t)result == 0 ? *(void **)argument(call, call->function->result) : NULL;
}

static size_t bytes_of(const struct foreign_call *call, const void *block)
{
    const struct allocator_function *function = call->function;
    if (block && function->traits & TRAIT_TEXT) {
        size_t step = allocator_function_letter_bytes(function), bytes = 0;
        while (memcmp((const char *)block + bytes, "\0", step) != 0)
            bytes += step;
        return bytes + step;
    }
    return allocator_function_bytes(function, argument(call, function->size),
                                    argument(call, function->count));
}

/* mi_realpath has libc allocate a path, and frees that by itself, unseen. While the thread is busy,
 * such a block is not recorded. No function that makes a string throws. */
static void *make_text_call(const struct foreign_call *call)
{
    struct process_thread *thread = thread_enter();
    void *result = make_call(call);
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
    void *result = call->function->traits & TRAIT_TEXT ? make_text_call(call) : make_call(call);
    void *block = block_of(call, result);
    size_t size = bytes_of(call, block);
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
        return make_call(call);
    const struct allocator_function *function = call->function;
    size_t size = bytes_of(call, NULL);
    struct resize resize =
        record_resize_begin(thread, old, size, call->caller, function->allocator);
    void *result = make_call(call), *block = block_of(call, result);
    if (function->action == ACTION_STRETCH) {
        block = (size_t)result >= size ? old : NULL;
        size = min_u64((size_t)result, size + argument(call, function->extra));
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

static void free_heap(size_t heap)
{
    struct process_thread *thread = heap && foreign_heap_visitor ? thread_enter() : NULL;
    if (thread) {
        foreign_heap_visitor(heap, false, (size_t)free_area, (size_t)thread, 0, 0);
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
    void *old = (void *)argument(call, function->pointer);
    if (!tracker_ready() || argument(call, function->buffer))
        return make_call(call);
    switch (function->action) {
    case ACTION_ALLOCATE:
        if (!function->pointer)
            return is_inner_call(call->caller) ? make_call(call) : allocate(call);
        return resize(call, old && function->result ? *(void **)old : old);
    case ACTION_STRETCH:
    case ACTION_EXPAND:
        return resize(call, old);
    case ACTION_FREE:
        foreign_note_free(old);
        break;
    case ACTION_FREE_HEAP:
        free_heap(argument(call, function->heap));
        break;
    default:
        break;
    }
    return make_call(call);
}
