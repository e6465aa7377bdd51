/* The C allocator's entry points. Each finds its site before it calls the allocator, so that the
 * new block's address is never spilled deep in the stack, where it could hide a leak. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "tracker/exports.h"
#include "tracker/fresh.h"
#include "tracker/linked.h"
#include "tracker/modules.h"
#include "tracker/namespaces.h"
#include "tracker/new.h"

/* Each entry point decides whether the sampler passes, and then jumps to the rest, so that the
 * usual case under --sample needs no stack frame. */

__attribute__((noinline)) static void *recorded_malloc(size_t size)
{
    struct process_thread *thread = thread_enter();
    if (unlikely(!thread))
        return tracker.next.malloc(size);
    struct new_request request = new_take_request(size, ALLOCATOR_MALLOC);
    uint32_t site = record_site(thread, request.asked_bytes, CALLER(), request.allocator);
    return finish_allocation(thread, site, tracker.next.malloc(size), request.asked_bytes);
}

EXPORTED void *malloc(size_t size)
{
    if (!sampler_passes(size))
        return recorded_malloc(size);
    new_request.padded_bytes = 0;
    return tracker.next.malloc(size);
}

__attribute__((noinline)) static void *recorded_calloc(size_t nmemb, size_t size)
{
    struct process_thread *thread = thread_enter();
    if (unlikely(!thread))
        return tracker.next.calloc(nmemb, size);
    if (unlikely(range_contains(tracker.loader, caller_pc(CALLER()))))
        namespaces_take_over();
    uint32_t site = record_site(thread, nmemb * size, CALLER(), ALLOCATOR_CALLOC);
    void *block = tracker.next.calloc(nmemb, size);
    record_allocation(thread, site, block, nmemb * size);
    thread_leave(thread);
    return block;
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    if (unlikely(range_contains(tracker.loader, (uintptr_t)__builtin_return_address(0))))
        linked_notice_loading();
    return sampler_passes(nmemb * size) ? tracker.next.calloc(nmemb, size)
                                        : recorded_calloc(nmemb, size);
}

__attribute__((noinline)) static void recorded_free(void *block, uint64_t return_address)
{
    if (!block)
        return;
    struct process_thread *thread = thread_enter();
    if (unlikely(!thread)) {
        tracker.next.free(block);
        return;
    }
    if (unlikely(range_contains(tracker.loader, return_address)))
        modules_loader_freed(block);
    record_free(thread, block);
    tracker.next.free(block);
    thread_leave(thread);
}

EXPORTED void free(void *ptr)
{
    if (sampler_has_passed(ptr))
        tracker.next.free(ptr);
    else
        recorded_free(ptr, (uintptr_t)__builtin_return_address(0));
}

__attribute__((noinline)) static void *reallocate(void *old, size_t size, enum allocator allocator)
{
    struct process_thread *thread = thread_enter();
    if (unlikely(!thread))
        return tracker.next.realloc(old, size);
    struct resize resize = record_resize_begin(thread, old, size, CALLER(), allocator);
    size_t defined_bytes = old ? usable_bytes(old, SIZE_MAX) : 0;
    void *block = tracker.next.realloc(old, size);
    clear_leftovers(block, defined_bytes, size);
    record_resize_end(thread, &resize, block, size);
    thread_leave(thread);
    return block;
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    return sampler_has_passed(ptr) && sampler_passes(size)
               ? tracker.next.realloc(ptr, size)
               : reallocate(ptr, size, ALLOCATOR_REALLOC);
}

EXPORTED void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    if (__builtin_mul_overflow(nmemb, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    /* libc's would call the realloc that the program defines, and so must this. */
    if (tracker_ready() && tracker.malloc_is_preempted)
        return realloc(ptr, size);
    return reallocate(ptr, size, ALLOCATOR_REALLOCARRAY);
}

static void *call_aligned(enum allocator allocator, size_t alignment, size_t size, int *result)
{
    void *block = NULL;
    switch (allocator) {
    case ALLOCATOR_POSIX_MEMALIGN:
        *result = tracker.next.posix_memalign(&block, alignment, size);
        return *result == 0 ? block : NULL;
    case ALLOCATOR_ALIGNED_ALLOC:
        return tracker.next.aligned_alloc(alignment, size);
    case ALLOCATOR_MEMALIGN:
        return tracker.next.memalign(alignment, size);
    case ALLOCATOR_VALLOC:
        return tracker.next.valloc(size);
    default:
        return tracker.next.pvalloc(size);
    }
}

static void *allocate_aligned(enum allocator allocator, size_t alignment, size_t size,
                              struct caller caller, int *result)
{
    struct process_thread *thread = thread_enter();
    if (unlikely(!thread))
        return call_aligned(allocator, alignment, size, result);
    struct new_request request = new_take_request(size, allocator);
    uint32_t site = record_site(thread, request.asked_bytes, caller, request.allocator);
    void *block = call_aligned(allocator, alignment, size, result);
    return finish_allocation(thread, site, block,
                             allocator == ALLOCATOR_PVALLOC ? align_up(size, PAGE_BYTES)
                                                            : request.asked_bytes);
}

EXPORTED int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    int result = 0;
    void *block = allocate_aligned(ALLOCATOR_POSIX_MEMALIGN, alignment, size, CALLER(), &result);
    if (result == 0)
        *memptr = block;
    return result;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return allocate_aligned(ALLOCATOR_ALIGNED_ALLOC, alignment, size, CALLER(), NULL);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    return allocate_aligned(ALLOCATOR_MEMALIGN, alignment, size, CALLER(), NULL);
}

EXPORTED void *valloc(size_t size)
{
    return allocate_aligned(ALLOCATOR_VALLOC, 0, size, CALLER(), NULL);
}

EXPORTED void *pvalloc(size_t size)
{
    return allocate_aligned(ALLOCATOR_PVALLOC, 0, size, CALLER(), NULL);
}

/* A program that asks may keep pointers past the size that it requested. */
EXPORTED size_t malloc_usable_size(void *ptr)
{
    if (tracker_ready() && !process.ledger.header->layout.asked_usable_size)
        process.ledger.header->layout.asked_usable_size = true;
    return tracker.next.malloc_usable_size(ptr);
}
