/* The listener of dowse.h. */
#include "process/pools.h"

#include "tracker/exports.h"
#include "tracker/threads.h"

EXPORTED dowse_listener dowse_listen;
void dowse_listen(enum dowse_request request, const void *address, size_t bytes)
{
    struct process_thread *thread = thread_enter();
    if (!thread)
        return;
    uint32_t site = request == DOWSE_POOL_ALLOCATED
                        ? site_cache_find(&thread->sites, CALLER(), ALLOCATOR_POOL)
                        : 0;
    process_pools_serve(thread, request, (struct live_block){(uintptr_t)address, bytes, site, 0});
    thread_leave(thread);
}
