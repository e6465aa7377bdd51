#include "engine/linux/limits.h"

#include <errno.h>

#include "base/syscall.h"
#include "engine/linux/signal_mask.h"
#include "engine/linux/space.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

uint64_t limits_stack_bytes, limits_stack_bytes_shown;

static long show_stack_limit(const struct system_call *call, uint64_t to)
{
    long result = signal_mask_system_call(call);
    uint64_t soft;
    if (result == 0 && program_read(&soft, to, sizeof soft) && soft == limits_stack_bytes)
        program_write(to, &limits_stack_bytes_shown, sizeof soft);
    return result;
}

long limits_call(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    int pid = 0, resource = (int)arguments[0];
    uint64_t from = call->number == SYS_setrlimit ? arguments[1] : 0;
    uint64_t to = call->number == SYS_getrlimit ? arguments[1] : 0;
    if (call->number == SYS_prlimit64) {
        pid = (int)arguments[0];
        resource = (int)arguments[1];
        from = arguments[2];
        to = arguments[3];
    }
    if (limits_stack_bytes && resource == RLIMIT_STACK && !pid && to)
        return show_stack_limit(call, to);
    if (!footprint_manages(pid, resource) || (call->number != SYS_prlimit64 && !arguments[1]))
        return signal_mask_system_call(call);
    struct rlimit wanted, old;
    if (from && !program_read(&wanted, from, sizeof wanted))
        return -EFAULT;
    space_lock();
    if (from && wanted.rlim_cur != RLIM_INFINITY)
        private_reserve();
    long result = footprint_prlimit(resource, from ? &wanted : NULL, &old, thread->is_guest);
    space_unlock();
    return result == 0 && to && !program_write(to, &old, sizeof old) ? -EFAULT : result;
}
