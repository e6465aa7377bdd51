/* The listener of dowse.h. */
#include "process/pools.h"

#include "tracker/exports.h"
#include "tracker/record.h"

/* Its frame holds the block's address, and so must be one that can be wiped. */
__attribute__((noinline)) static void serve(struct process_thread *thread,
                                            enum dowse_request request, const void *address,
                                            size_t bytes, uint32_t site)
{
    process_pools_serve(thread, request, (struct live_block){(uintptr_t)address, bytes, site, 0});
}

EXPORTED dowse_listener dowse_listen;
void dowse_listen(enum dowse_request request, const void *address, size_t bytes)
{
    struct process_thread *thread = thread_enter();
    if (!thread)
        return;
    uint32_t site = request == DOWSE_POOL_ALLOCATED
                        ? site_cache_find(&thread->sites, CALLER(), ALLOCATOR_POOL)
                        : 0;
    serve(thread, request, address, bytes, site);
    record_wipe_dead_frames();
    thread_leave(thread);
}
