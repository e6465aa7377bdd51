#include "capture/snapshot/standstill.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_US = 100,
    LAST_PAUSE_US = 100000,
};

/* The number may be another's by now, or belong to another PID namespace. */
static bool has_ledger(const struct target *target, const struct ledger *ledger)
{
    return VECTOR_ANY(mapping, &target->mappings,
                      mapping->shared && mapping->inode == ledger->inode);
}

static bool is_forbidden(const struct target *target)
{
    uint8_t byte;
    errno = 0;
    return !target_read(target, target->mappings.items[0].range.start, &byte, 1) &&
           (errno == EPERM || errno == ENOSYS);
}

/* The folder has a link for each thread, besides its own two. */
static bool has_one_thread(pid_t pid)
{
    AUTO(free) char *path = memory_format("/proc/%d/task", pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_nlink == 3;
}

bool standstill_has_busy_thread(const struct target *target, const struct ledger_copy *copy,
                                uint32_t tid, bool is_that_one)
{
    for (uint32_t i = 1; i < copy->counts[LEDGER_THREADS]; i++) {
        uint8_t busy = false;
        if (copy->threads[i].busy_address && (copy->threads[i].tid == tid) == is_that_one)
            target_read(target, copy->threads[i].busy_address, &busy, 1);
        if (busy)
            return true;
    }
    return false;
}

bool standstill_is_in_agent(const struct target *target, const struct ledger_copy *copy,
                            const struct target_thread *thread)
{
    for (uint32_t i = 1; i < copy->counts[LEDGER_THREADS]; i++) {
        uint8_t busy = false;
        if (copy->threads[i].thread_pointer == thread->registers.fs_base)
            target_read(target, copy->threads[i].busy_address, &busy, 1);
        if (busy)
            return true;
    }
    return range_contains(copy->header.layout.tracker, thread->registers.rip) &&
           (int64_t)thread->registers.orig_rax < 0;
}

static void release(struct standstill *standstill)
{
    if (standstill->target)
        target_destroy(TAKE(standstill->target));
    if (standstill->copy)
        ledger_copy_destroy(TAKE(standstill->copy));
}

struct error *standstill_begin(struct standstill *standstill, struct ledger *ledger, pid_t pid,
                               pid_t waiting_tid)
{
    *standstill = (struct standstill){.ledger = ledger};
    /* A main thread that has ended has no memory to show. */
    struct error *error = target_open_process(waiting_tid ? waiting_tid : pid, &standstill->target);
    if (error)
        return error;
    if (!has_ledger(standstill->target, ledger))
        return error_new("process %d is gone, or is in another PID namespace", pid);
    if (is_forbidden(standstill->target))
        return error_new("dowse may not read the memory of process %d: run dowse as root, set "
                         "kernel.yama.ptrace_scope to 0, or give the container CAP_SYS_PTRACE",
                         pid);
    if (waiting_tid && has_one_thread(pid))
        return ledger_copy_create(ledger, &standstill->copy);

    ledger_hold(ledger, true);
    for (unsigned pause_us = FIRST_PAUSE_US;; pause_us *= 2) {
        release(standstill);
        if (standstill->is_unsettled)
            usleep(pause_us);
        error = target_stop_process(pid, &(struct stop_rule){0}, &standstill->target);
        if (error || (error = ledger_copy_create(ledger, &standstill->copy)))
            return error;
        engine_threads_restore(standstill->target, &standstill->copy->header.layout);
        standstill->is_unsettled =
            standstill_has_busy_thread(standstill->target, standstill->copy, waiting_tid, false);
        if (!standstill->is_unsettled || pause_us > LAST_PAUSE_US)
            return NULL;
    }
}

void standstill_end(struct standstill *standstill)
{
    release(standstill);
    if (standstill->ledger)
        ledger_hold(TAKE(standstill->ledger), false);
}
