/* A live process as a target: ptrace stops it, and /proc and process_vm_readv read it. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/map.h"
#include "base/ranges.h"
#include "target/identity.h"
#include "target/pagemap.h"
#include "target/read_plan.h"
#include "target/residency.h"
#include "target/restart.h"
#include "target/target.h"

enum {
    LARGE_RESERVATION_BYTES = 1 << 30,
    MOST_NUDGES = 200,
    PATIENT_LOOKS = 1000,
    EAGER_LOOKS = 100,
    TURN_PAUSE_US = 2000,
    /* A tracer may let go between its refusal of dowse and dowse's look at it. */
    MOST_DOUBTS = 3,
    /* How long a process runs towards a meeting before it is looked at again. */
    SHORTEST_RUN_US = 2000,
    LONGEST_RUN_US = 100000,
    /* No such signal exists, so none is delivered if dowse dies while a thread is at this stop. */
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
};

struct process {
    struct target target;
    pid_t reader; /* a thread that is alive: a main thread that has ended has no memory */
    int pagemap, memory;
    struct stop_rule rule;
    struct read_plan *plan; /* or NULL */
    /* Read once, by whichever thread first needs it, and only on an old kernel. */
    pthread_mutex_t residency_lock;
    struct residency residency;
};

DEFINE_CLEANUP(closedir, DIR)

/* process_vm_readv is the faster way, but it pins each page, which makes the process take its own
 * copy of one that it shares. Nor does it read a page that the program has protected. */
static size_t process_read(const struct target *target, uint64_t address, void *out, size_t bytes)
{
    const struct process *process = (const struct process *)target;
    if (process->plan && read_plan_serve(process->plan, range_at(address, bytes), out))
        return bytes;
    size_t done = 0;
    while (done < bytes) {
        size_t step = min_u64(bytes - done, PAGEMAP_LONGEST_LOOK_BYTES);
        struct iovec local = {(char *)out + done, step}, remote = {(void *)(address + done), step};
        struct range range = range_at(address + done, step);
        ssize_t got = step >= PAGE_BYTES && range.start < range.end &&
                              pagemap_has_inherited_pages(process->pagemap, range)
                          ? pread(process->memory, local.iov_base, step, (off_t)(address + done))
                          : process_vm_readv(process->reader, &local, 1, &remote, 1, 0);
        const struct target_mapping *home =
            got <= 0 ? target_find_mapping(target, range.start) : NULL;
        if (home && !home->readable && target_mapping_is_data(home))
            got = pread(process->memory, local.iov_base,
                        min_u64(step, home->range.end - range.start), (off_t)range.start);
        if (got <= 0)
            break;
        done += got;
    }
    return done;
}

void target_follow_plan(struct target *target, struct read_plan *plan)
{
    struct process *process = (struct process *)target;
    read_plan_fetch(plan, process->reader);
    process->plan = plan;
}

/* A runtime may reserve terabytes. Where the kernel would go through those page by page, its count
 * for each mapping tells the empty ones. */
static bool is_empty_reservation(struct process *process, const struct target_mapping *mapping)
{
    if (mapping->readable || range_size(mapping->range) < LARGE_RESERVATION_BYTES ||
        pagemap_can_skip(process->pagemap))
        return false;
    pthread_mutex_lock(&process->residency_lock);
    if (!process->residency.kernel_bytes)
        error_destroy(residency_read(process->reader, &process->residency));
    bool is_empty = !ranges_meet(&process->residency.pages, mapping->range);
    pthread_mutex_unlock(&process->residency_lock);
    return is_empty;
}

static bool process_used_ranges(const struct target *target, struct range range,
                                struct range_vector *out)
{
    struct process *process = (struct process *)target;
    const struct target_mapping *mapping = target_find_mapping(target, range.start);
    size_t first = out->count;
    bool is_complete = true;
    if (mapping && mapping->shared)
        is_complete = shared_pages_find(process->reader, mapping, range, out);
    else if (!mapping || !is_empty_reservation(process, mapping))
        pagemap_used_ranges(process->pagemap, range, false, out);
    if (!mapping || (mapping->readable && !mapping->shared) || out->count == first)
        return is_complete;
    /* The kernel may refuse all of such a mapping. A single page that fails is a guard, and empty.
     */
    for (size_t i = first; i < out->count; i++) {
        uint8_t byte;
        if (process_read(target, out->items[i].start, &byte, 1) ||
            process_read(target, out->items[i].end - 1, &byte, 1))
            return is_complete;
    }
    out->count = first;
    return false;
}

static void process_destroy(struct target *target)
{
    struct process *process = (struct process *)target;
    VECTOR_EACH (thread, &target->threads) {
        if (thread->is_released)
            continue;
        /* A thread that was killed meanwhile stays a zombie, and keeps its process from ending,
         * until its tracer collects it. The main thread is left for the real parent. */
        if (ptrace(PTRACE_DETACH, thread->tid, 0, (long)thread->stop_signal) != 0 &&
            thread->tid != target->pid)
            TEMP_FAILURE_RETRY(waitpid(thread->tid, NULL, __WALL));
    }
    close_cleanup(&process->pagemap);
    close_cleanup(&process->memory);
    residency_deinit(&process->residency);
    free(process);
}

static struct process *process_create(pid_t pid)
{
    static const struct target_operations operations = {process_read, process_used_ranges,
                                                        process_destroy, NULL};
    struct process *process = NEW(struct process);
    *process = (struct process){.target = {.operations = &operations, .pid = pid},
                                .reader = pid,
                                .pagemap = -1,
                                .memory = -1,
                                .residency_lock = PTHREAD_MUTEX_INITIALIZER};
    return process;
}

/* Such as "55d0-55e0 r-xp 00002000 fe:01 1234    /bin/sh". sscanf would take a good part of the
 * time of a small leak check. */
static void parse_mapping(struct target *target, char *line)
{
    const char *addresses = strsep(&line, " "), *access = strsep(&line, " ");
    const char *offset = strsep(&line, " ");
    strsep(&line, " ");
    if (!line || !strchr(addresses, '-') || strlen(access) != 4)
        return;
    struct target_mapping mapping = {
        {strtoull(addresses, NULL, 16), strtoull(strchr(addresses, '-') + 1, NULL, 16)},
        .file_offset = strtoull(offset, NULL, 16)};
    mapping.inode = strtoull(line, &line, 10);
    mapping.readable = access[0] == 'r';
    mapping.writable = access[1] == 'w';
    mapping.executable = access[2] == 'x';
    mapping.shared = access[3] == 's';
    target_set_path(target, &mapping, line + strspn(line, " "));
    target_mapping_vector_push(&target->mappings, mapping);
}

static struct error *read_mappings(struct process *process)
{
    struct target *target = &process->target;
    AUTO(free) char *maps = memory_format("/proc/%d/maps", process->reader);
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct error *error = buffer_read_file(&text, maps);
    if (error && error->code == ENOENT) {
        error_destroy(error);
        return error_new("there is no process %d", target->pid);
    }
    if (error)
        return error_context(
            error,
            "cannot read process %d (run dowse as its user or as root, or give it CAP_SYS_PTRACE)",
            target->pid);
    char *rest = buffer_text(&text);
    for (char *line; (line = strsep(&rest, "\n"));)
        parse_mapping(target, line);
    if (!target->mappings.count)
        return error_new("process %d has no memory: it has ended, or is a kernel thread",
                         target->pid);
    process->pagemap = files_open("/proc/%d/pagemap", process->reader);
    process->memory = files_open("/proc/%d/mem", process->reader);
    return NULL;
}

struct thread_status {
    char name[16];
    bool ended;
    pid_t tracer;
};

static struct thread_status read_status(pid_t pid, pid_t tid)
{
    struct thread_status status = {.ended = true};
    SCOPED(buffer_deinit) struct buffer text = files_text("/proc/%d/task/%d/status", pid, tid);
    char *rest = text.items, state;
    for (char *line; (line = strsep(&rest, "\n"));) {
        sscanf(line, "Name:\t%15[^\n]", status.name);
        sscanf(line, "TracerPid: %d", &status.tracer);
        if (sscanf(line, "State: %c", &state) == 1)
            status.ended = state == 'Z' || state == 'X';
    }
    return status;
}

/* NULL if the thread could not be seized only because it has ended. The error's code is EBUSY if
 * that will pass, and EPERM if it may have. */
static struct error *explain_refusal(pid_t pid, pid_t tid, int code)
{
    struct thread_status status = read_status(pid, tid);
    if (code == ESRCH || status.ended)
        return NULL;
    struct error *error =
        status.tracer
            ? error_new("process %d is being traced by process %d; detach that debugger first", pid,
                        status.tracer)
            : error_new("ptrace of process %d is not permitted: run dowse as root, set "
                        "kernel.yama.ptrace_scope to 0, or give the container CAP_SYS_PTRACE",
                        pid);
    error->code = status.tracer && identity_is_other_dowse(status.tracer) ? EBUSY : EPERM;
    return error;
}

/* A thread that calls exit or exec kills the others, and waits until dowse has collected them. */
static bool await_thread(const struct process *process, pid_t tid, siginfo_t *stop)
{
    for (unsigned looks = 0;; looks++) {
        /* WNOWAIT, since the exit status of dowse's own child must stay there for its launcher. */
        if (waitid(P_PID, tid, stop, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
            return false;
        if (stop->si_pid)
            return true;
        usleep(looks < PATIENT_LOOKS ? 1 : 1000);
        if (looks < PATIENT_LOOKS)
            continue;
        if (read_status(process->target.pid, tid).ended && tid == process->target.pid)
            return false; /* the main thread reports its end only after all the others */
        VECTOR_EACH (held, &process->target.threads)
            if (held->tid != process->target.pid)
                waitpid(held->tid, NULL, WNOHANG | __WALL);
    }
}

/* Waits for a seized thread to stop, and lists it unless it ended first. */
static void collect_thread(struct process *process, pid_t tid)
{
    siginfo_t stop = {0};
    for (;; stop.si_pid = 0) {
        if (!await_thread(process, tid, &stop))
            return;
        if (stop.si_code != CLD_TRAPPED || stop.si_status != SYSTEM_CALL_STOP)
            break;
        /* It finishes the call, or leaves it to be restarted, before it next stops. */
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        ptrace(PTRACE_CONT, tid, 0, 0);
    }
    if (stop.si_code != CLD_TRAPPED) {
        if (tid != process->target.pid)
            waitpid(tid, NULL, __WALL);
        return;
    }
    struct target_thread thread = {.tid = tid};
    struct user_fpregs_struct vectors = {0};
    ptrace(PTRACE_GETREGS, tid, 0, &thread.registers);
    ptrace(PTRACE_GETFPREGS, tid, 0, &vectors);
    memcpy(thread.vector_words, vectors.xmm_space, sizeof thread.vector_words);
    memcpy(thread.name, read_status(process->target.pid, tid).name, sizeof thread.name);
    bool is_signal = stop.si_status >> 8 == 0;
    bool is_interrupt = !is_signal && (stop.si_status & 0xff) == SIGTRAP;
    thread.stop_signal = is_signal ? stop.si_status : 0;
    thread.is_suspended = !is_signal && !is_interrupt;
    target_thread_vector_push(&process->target.threads, thread);
    /* A traced thread is woken even by a signal that it ignores. A handler still gives EINTR. */
    if (is_interrupt || is_signal)
        restart_interrupted_call(tid, &thread.registers, process->rule.period_us);
}

/* Stops the threads that are not yet in @seen. */
static struct error *stop_new_threads(struct process *process, struct map *seen)
{
    pid_t pid = process->target.pid;
    AUTO(free) char *path = memory_format("/proc/%d/task", pid);
    AUTO(closedir) DIR *tasks = opendir(path);
    if (!tasks)
        return errno == ENOENT ? error_new("there is no process %d", pid) : error_errno("%s", path);
    SCOPED(u32_vector_deinit) struct u32_vector seized = {0};
    struct error *error = NULL;
    for (struct dirent *entry; !error && (entry = readdir(tasks));) {
        pid_t tid = atoi(entry->d_name);
        if (tid <= 0 || !map_add(seen, tid, 0))
            continue;
        if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
            u32_vector_push(&seized, tid);
        else
            error = explain_refusal(pid, tid, errno);
    }
    /* Only now: a signal for a stopped thread wakes another, whose call dowse must then mend. */
    VECTOR_EACH (tid, &seized)
        ptrace(PTRACE_INTERRUPT, *tid, 0, 0);
    /* The main thread comes last: if the process is dying, it reports only after the others. */
    for (size_t i = seized.count; i-- > 0;)
        collect_thread(process, seized.items[i]);
    return error;
}

static struct error *stop_all_threads(struct process *process, struct map *seen)
{
    struct target *target = &process->target;
    for (size_t before = SIZE_MAX; before != seen->count;) {
        before = seen->count;
        struct error *error = stop_new_threads(process, seen);
        if (error)
            return error;
    }
    if (!target->threads.count)
        return error_new("process %d has ended", target->pid);
    target_put_main_thread_first(target);
    process->reader = target->threads.items[0].tid;
    target->mappings.count = 0;
    close_cleanup(&process->pagemap);
    close_cleanup(&process->memory);
    process->pagemap = process->memory = -1;
    return read_mappings(process);
}

static void stop_again(struct process *process, const struct u32_vector *running)
{
    VECTOR_EACH (tid, running)
        ptrace(PTRACE_INTERRUPT, *tid, 0, 0);
    for (size_t i = running->count; i-- > 0;)
        collect_thread(process, running->items[i]);
}

/* Lets the busy threads run for a moment. Nothing is armed in them, so dowse may die meanwhile.
 * Returns whether there were any. */
static bool nudge_busy_threads(struct process *process)
{
    struct target *target = &process->target;
    SCOPED(u32_vector_deinit) struct u32_vector running = {0};
    size_t kept = 0;
    for (size_t i = 0; i < target->threads.count; i++) {
        struct target_thread thread = target->threads.items[i];
        if (!thread.is_suspended && process->rule.is_busy(process->rule.context, target, &thread) &&
            ptrace(PTRACE_CONT, thread.tid, 0, (long)thread.stop_signal) == 0)
            u32_vector_push(&running, thread.tid);
        else
            target->threads.items[kept++] = thread;
    }
    target->threads.count = kept;
    if (running.count)
        usleep(1);
    stop_again(process, &running);
    return running.count;
}

enum progress {
    RUNS_ON,
    WAS_RESUMED,
    MUST_STOP
};

/* Passes a thread's stop on, unless it is the awaited one, a suspension or its end. */
static enum progress attend_thread(struct process *process, pid_t tid)
{
    siginfo_t stop = {0};
    if (waitid(P_PID, tid, &stop, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
        return MUST_STOP;
    if (!stop.si_pid)
        return RUNS_ON;
    bool is_call = stop.si_status == SYSTEM_CALL_STOP, is_event = stop.si_status >> 8;
    struct target_thread thread = {.tid = tid};
    const struct meeting *meeting = process->rule.meeting;
    if (stop.si_code != CLD_TRAPPED || (is_event && (stop.si_status & 0xff) != SIGTRAP) ||
        ptrace(PTRACE_GETREGS, tid, 0, &thread.registers) != 0 ||
        (is_call && meeting->is_awaited(meeting->context, &process->target, &thread)))
        return MUST_STOP;
    if (is_event)
        restart_interrupted_call(tid, &thread.registers, process->rule.period_us);
    ptrace(PTRACE_SYSCALL, tid, 0, is_call || is_event ? 0 : (long)stop.si_status);
    return WAS_RESUMED;
}

/* Lets every thread run, from one system call to the next, and then stops them all again. */
static void run_towards_meeting(struct process *process, uint64_t run_us)
{
    struct target *target = &process->target;
    SCOPED(u32_vector_deinit) struct u32_vector running = {0};
    VECTOR_EACH (thread, &target->threads) {
        u32_vector_push(&running, thread->tid);
        ptrace(PTRACE_SYSCALL, thread->tid, 0, (long)thread->stop_signal);
    }
    target->threads.count = 0;
    uint64_t start_us = clock_us(CLOCK_MONOTONIC);
    enum progress progress = RUNS_ON;
    for (unsigned idle_looks = 0;
         progress != MUST_STOP && clock_us(CLOCK_MONOTONIC) - start_us < run_us; idle_looks++) {
        for (size_t i = 0; i < running.count && progress != MUST_STOP; i++)
            if ((progress = attend_thread(process, running.items[i])) != RUNS_ON)
                idle_looks = 0;
        if (idle_looks < EAGER_LOOKS)
            sched_yield();
        else
            usleep(1);
    }
    process->rule.meeting->waited_us += clock_us(CLOCK_MONOTONIC) - start_us;
    stop_again(process, &running);
}

static bool must_go_on(const struct process *process)
{
    const struct meeting *meeting = process->rule.meeting;
    if (VECTOR_ANY(thread, &process->target.threads, thread->is_suspended))
        return false;
    return meeting->must_go_on(meeting->context, &process->target, meeting->waited_us);
}

static struct error *try_to_stop(pid_t pid, const struct stop_rule *rule, struct target **out)
{
    struct process *process = process_create(pid);
    process->rule = *rule;
    process->target.stopped_us = clock_us(CLOCK_MONOTONIC);
    AUTO(target_destroy) struct target *target = &process->target;
    SCOPED(map_deinit) struct map seen = {0};
    struct error *error = stop_all_threads(process, &seen);
    /* Threads that have run may have made other threads, and mappings. */
    for (unsigned nudges = 0; !error; error = stop_all_threads(process, &seen)) {
        if (rule->meeting && must_go_on(process)) {
            run_towards_meeting(
                process, min_u64(SHORTEST_RUN_US + rule->meeting->waited_us / 2, LONGEST_RUN_US));
            continue;
        }
        unsigned before = nudges;
        while (rule->is_busy && nudges < MOST_NUDGES && nudge_busy_threads(process))
            nudges++;
        if (nudges == before)
            break;
    }
    if (!error)
        *out = TAKE(target);
    return error;
}

/* Each try lets go of all that it has seized, so two that wait never hold each other up. */
struct error *target_stop_process(pid_t pid, const struct stop_rule *rule, struct target **out)
{
    for (unsigned doubts = 0;; usleep(TURN_PAUSE_US)) {
        struct error *error = try_to_stop(pid, rule, out);
        if (!error || (error->code != EBUSY && (error->code != EPERM || ++doubts == MOST_DOUBTS)))
            return error;
        doubts = error->code == EBUSY ? 0 : doubts;
        error_destroy(error);
    }
}

void target_release_thread(struct target *target, pid_t tid)
{
    VECTOR_EACH (thread, &target->threads)
        if (thread->tid == tid && !thread->is_released)
            thread->is_released = ptrace(PTRACE_DETACH, tid, 0, (long)thread->stop_signal) == 0;
}

struct error *target_open_process(pid_t pid, struct target **out)
{
    struct process *process = process_create(pid);
    AUTO(target_destroy) struct target *target = &process->target;
    struct error *error = read_mappings(process);
    if (!error)
        *out = TAKE(target);
    return error;
}
