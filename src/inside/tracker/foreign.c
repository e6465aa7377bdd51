#include "tracker/foreign.h"

#include "tracker/record.h"

static void *make_call(const struct foreign_call *call)
{
    const size_t *words = call->arguments;
    return call->function(words[0], words[1], words[2], words[3]);
}

/* One of the allocator's functions is built on another, and the outer call is recorded. */
static bool is_inner_call(struct caller caller)
{
    if (!tracker_ready())
        return true;
    const struct ledger_layout *layout = &tracker.ledger.header->layout;
    return range_contains(layout->allocator, caller_pc(caller)) ||
           range_contains(layout->tracker, caller_pc(caller));
}

/* The thread is not marked busy during the call, since an exception would leave it so. */
void *foreign_allocate(const struct foreign_call *call, size_t size, struct caller caller,
                       enum allocator allocator)
{
    if (is_inner_call(caller))
        return make_call(call);
    uint64_t unmarked_bytes = sampler_unmarked_bytes;
    if (thread_self)
        thread_self->newest_block = 0;
    void *block = make_call(call);
    bool came_through_us = unmarked_bytes != sampler_unmarked_bytes ||
                           (thread_self && thread_self->newest_block == (uintptr_t)block);
    struct thread_state *thread = came_through_us || sampler_passes(size) ? NULL : thread_enter();
    if (thread) {
        record_allocation(thread, record_site(thread, size, caller, allocator), block, size);
        thread_leave(thread);
    }
    return block;
}

void *foreign_resize(const struct foreign_call *call, size_t size, struct caller caller)
{
    struct thread_state *thread = thread_enter();
    if (!thread)
        return make_call(call);
    struct resize resize =
        record_resize_begin(thread, (void *)call->arguments[0], size, caller, ALLOCATOR_REALLOC);
    void *block = make_call(call);
    record_resize_end(thread, &resize, block, size);
    thread_leave(thread);
    return block;
}

void foreign_note_resize(void *block, size_t size, struct caller caller)
{
    struct thread_state *thread = thread_enter();
    if (!thread)
        return;
    struct resize resize = record_resize_begin(thread, block, size, caller, ALLOCATOR_REALLOC);
    record_resize_end(thread, &resize, block, size);
    thread_leave(thread);
}

void foreign_note_free(void *block)
{
    struct thread_state *thread = block && !sampler_has_passed(block) ? thread_enter() : NULL;
    if (thread) {
        record_free(thread, block);
        thread_leave(thread);
    }
}
