#include "capture/attach/vetting.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "base/ranges.h"
#include "ledger/layout/command.h"
#include "target/errand.h"
#include "target/filters.h"
#include "target/identity.h"
#include "target/restart.h"

enum {
    DEEPEST_HANDLER_BYTES = 256 << 10,
    CODE_SEGMENT_64_BIT = 0x33,
};

// clang-format off
#define EACH_CALL(X) \
    X(restart_syscall) X(mincore) X(rt_sigprocmask) X(getpid) X(gettid) X(mmap) X(munmap) \
    X(mprotect) X(madvise) X(close) X(futex) X(socketpair) X(recvmsg) X(pread64) X(ftruncate) \
    X(brk) X(getppid) X(getrlimit) X(getrusage) X(prctl) X(sched_yield) X(tkill)
// clang-format on
#define CALL_NUMBER(name) SYS_##name,
#define CALL_NAME(name) #name,

/* The agent can do without the first two. Only the start of the list must not even fail. */
static const long agent_calls[] = {EACH_CALL(CALL_NUMBER)};
static const char *const agent_call_names[] = {EACH_CALL(CALL_NAME)};

enum {
    PLACE_OF_RESTART,
    PLACE_OF_MINCORE,
    FIRST_NEEDED_PLACE,
    FIRST_FALLIBLE_PLACE = 5,
};

/* Another user's limits can be read only from this file. */
static bool has_limit(pid_t tid, const char *label)
{
    SCOPED(buffer_deinit) struct buffer limits = files_text("/proc/%d/limits", tid);
    const char *line = strstr(limits.items, label);
    line = line ? line + strlen(label) : "unlimited";
    return !starts_with(line + strspn(line, " "), "unlimited");
}

struct error *vetting_of_running(const struct target *target)
{
    if (VECTOR_ANY(mapping, &target->mappings,
                   starts_with_any(path_base(mapping->path),
                                   WORDS("libdowse-tracker.so", ENGINE_FILE_NAME))))
        return error_new("it is already tracked, since it was started under dowse. 'dowse top' and "
                         "'dowse snapshot' read it as it is");
    if (identity_status_number(target->pid, "Seccomp", 0) == SECCOMP_MODE_STRICT)
        return error_new("it is in seccomp's strict mode, which would kill it for any system call "
                         "of the tracker's");
    if (has_limit(target->pid, "Max address space") || has_limit(target->pid, "Max data size"))
        return error_new("it has a limit on its address space or its data, which the tracker's "
                         "tables could use up. 'prlimit --pid PID --as=unlimited --data=unlimited' "
                         "lifts it");
    return NULL;
}

static struct error *explain_fates(const enum call_fate *fates)
{
    for (size_t i = FIRST_NEEDED_PLACE; i < ARRAY_COUNT(agent_calls); i++) {
        if (fates[i] == FATE_DEADLY)
            return error_new("its seccomp filter could kill it for the system call %s, which the "
                             "tracker needs",
                             agent_call_names[i]);
        if (fates[i] == FATE_REFUSED && i < FIRST_FALLIBLE_PLACE)
            return error_new("its seccomp filter refuses the system call %s, which the tracker "
                             "needs",
                             agent_call_names[i]);
    }
    return NULL;
}

struct error *vetting_of_filters(const struct target *stopped, bool is_trusted,
                                 struct filter_findings *out)
{
    enum call_fate fates[ARRAY_COUNT(agent_calls)] = {0};
    bool are_known = true;
    VECTOR_EACH (thread, &stopped->threads) {
        if (!identity_status_number(thread->tid, "Seccomp", SECCOMP_MODE_DISABLED))
            continue;
        are_known &= filters_judge(thread->tid, agent_calls, ARRAY_COUNT(agent_calls), fates);
        if (!are_known || fates[PLACE_OF_RESTART] != FATE_ALLOWED)
            restart_from_beginning(thread->tid, &thread->registers);
    }
    out->allows_mincore = are_known && fates[PLACE_OF_MINCORE] != FATE_DEADLY;
    if (are_known || is_trusted)
        return explain_fates(fates);
    return error_new("it has a seccomp filter, which could kill it for a system call of the "
                     "tracker's. dowse can read the filter only with CAP_SYS_ADMIN, and from "
                     "outside any filter of its own. If this one only makes calls fail, as a "
                     "container's usual one does, give --trust-seccomp");
}

static bool is_at(const struct target *target, const struct target_thread *thread,
                  const struct range_vector *code)
{
    return ranges_find(code, thread->registers.rip) || errand_is_under_way(target, thread);
}

/* A thread that waits in the kernel would not move. */
static bool should_move_on(void *code, struct target *target, const struct target_thread *thread)
{
    return (int64_t)thread->registers.orig_rax < 0 && is_at(target, thread, code);
}

struct error *vetting_stop_outside(pid_t pid, const struct range_vector *code, struct target **out)
{
    return target_stop_process(pid, &(struct stop_rule){should_move_on, .context = (void *)code},
                               out);
}

/* A signal frame has the flags after rip, and then the code segment. */
static bool has_handler_over(const struct target *target, const struct target_thread *thread,
                             const struct range_vector *code)
{
    uint64_t sp = align_down(thread->registers.rsp, 8), own = thread->registers.fs_base;
    const struct target_mapping *stack = target_find_mapping(target, sp);
    uint64_t end = min_u64(stack ? stack->range.end : sp, sp + DEEPEST_HANDLER_BYTES);
    SCOPED(u64_vector_deinit)
    struct u64_vector words =
        target_read_words(target, (struct range){sp, own > sp ? min_u64(own, end) : end});
    for (size_t i = 2; i < words.count; i++)
        if ((uint16_t)words.items[i] == CODE_SEGMENT_64_BIT &&
            ranges_find(code, words.items[i - 2]))
            return true;
    return false;
}

bool vetting_finds_thread_in(const struct target *stopped, const struct range_vector *code)
{
    return VECTOR_ANY(thread, &stopped->threads,
                      is_at(stopped, thread, code) || has_handler_over(stopped, thread, code));
}
