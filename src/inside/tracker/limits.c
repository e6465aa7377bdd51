#include "tracker/limits.h"

#include <errno.h>

#include "base/syscall.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "tracker/exports.h"
#include "tracker/patches.h"
#include "tracker/tracker.h"

/* The call has no signature, so it meets the program's seccomp filters as the program made it. */
static long call_kernel(long number, pid_t pid, int resource, const struct rlimit *wanted,
                        struct rlimit *old)
{
    if (number == SYS_prlimit64)
        return raw_syscall6(number, (const long[6]){pid, resource, (long)wanted, (long)old});
    return raw_syscall6(
        number, (const long[6]){resource, number == SYS_getrlimit ? (long)old : (long)wanted});
}

/* The kernel is asked first, so that a bad pointer gets its error and no fault. With a process
 * that cannot exist, it reads the new limit and does no more. Then it is given the limit that it
 * has already. */
static long exchange(long number, pid_t pid, int resource, const struct rlimit *wanted,
                     struct rlimit *old)
{
    if (!footprint_manages(pid, resource))
        return call_kernel(number, pid, resource, wanted, old);
    if (wanted && RAW_SYSCALL(prlimit64, -1, resource, (long)wanted) == -EFAULT)
        return -EFAULT;
    struct rlimit copy = wanted ? *wanted : (struct rlimit){0}, before;
    if (wanted && copy.rlim_cur != RLIM_INFINITY)
        private_reserve();
    if (wanted)
        RAW_SYSCALL(prlimit64, 0, resource, 0, (long)&before);
    long result = call_kernel(number, pid, resource, wanted ? &before : NULL, old);
    if (result == 0)
        result = footprint_prlimit(resource, wanted ? &copy : NULL, &before,
                                   tracker_ready() && !tracker_owns_ledger());
    if (result == 0 && old)
        *old = before;
    return result;
}

static int exchange_limit(pid_t pid, int resource, const struct rlimit *wanted, struct rlimit *old)
{
    return (int)tracker_libc_result(exchange(SYS_prlimit64, pid, resource, wanted, old));
}

static int get_limit(int resource, struct rlimit *old)
{
    return exchange_limit(0, resource, NULL, old);
}

static int set_limit(int resource, const struct rlimit *wanted)
{
    return exchange_limit(0, resource, wanted, NULL);
}

void limits_start(void)
{
    patches_replace(exports_libc(), "getrlimit", get_limit);
    patches_replace(exports_libc(), "setrlimit", set_limit);
    patches_replace(exports_libc(), "prlimit", exchange_limit);
}

long limits_call(long number, long first, long second, long third, long fourth)
{
    if (number == SYS_prlimit64)
        return exchange_limit((pid_t)first, (int)second, (void *)third, (void *)fourth);
    return tracker_libc_result(number == SYS_getrlimit
                                   ? exchange(number, 0, (int)first, NULL, (void *)second)
                                   : exchange(number, 0, (int)first, (void *)second, NULL));
}
