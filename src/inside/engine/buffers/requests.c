/* The calls other than ioctl and System V's whose arguments depend on a request. */
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/quota.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/syscall.h"
#include "engine/buffers/rules.h"

/* Numbers that the oldest supported headers lack, or that are in no header. */
enum {
    FCNTL_GET_OWNER_UIDS = 17,
    FCNTL_IS_DUPLICATE = 1027,
    FCNTL_WAS_CREATED = 1028,
    PRCTL_SET_MDWE = 65,
    PRCTL_GET_MDWE = 66,
    PRCTL_GET_AUXV = 0x41555856,
    ARCH_PRCTL_UNTAG_MASK = 0x4001,
    ARCH_PRCTL_TAG_BITS = 0x4003,
    ARCH_PRCTL_SHADOW_STACK_STATUS = 0x5005,
    THREAD_NAME_BYTES = 16,
};

/* Items of which there are as many as the result says, in room that the call does not measure. */
static void shape_as_returned(const struct buffer_walk *walk, uint64_t value)
{
    if (walk->pass == PASS_WRITTEN)
        walk_bytes(walk, value, walk->window.end * walk->rule->bytes, FILLED);
}

/* An iovec whose length the kernel cuts to that of the set of registers. */
static void shape_register_set(const struct buffer_walk *walk, uint64_t value)
{
    struct iovec set;
    walk_bytes(walk, value, sizeof set, IN);
    walk_bytes(walk, MEMBER_AT(value, struct iovec, iov_len), FILLED);
    if (program_read(&set, value, sizeof set))
        walk_bytes(walk, (uintptr_t)set.iov_base, set.iov_len,
                   walk->rule->use & ROOM ? OUT : COPIED);
}

/* Where each processor has a value of its own, this allows for as many as a mask of them holds. */
static uint64_t bpf_map_bytes(uint32_t fd, bool is_of_key)
{
    struct bpf_map_info map = {0};
    union bpf_attr ask = {.info = {fd, sizeof map, (uintptr_t)&map}};
    if (RAW_SYSCALL(bpf, BPF_OBJ_GET_INFO_BY_FD, (long)&ask, sizeof ask.info) < 0)
        return 0;
    if (is_of_key)
        return map.key_size;
    if (map.type != BPF_MAP_TYPE_PERCPU_HASH && map.type != BPF_MAP_TYPE_PERCPU_ARRAY &&
        map.type != BPF_MAP_TYPE_LRU_PERCPU_HASH && map.type != BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE)
        return map.value_size;
    char mask[1024];
    long mask_bytes = RAW_SYSCALL(sched_getaffinity, 0, sizeof mask, (long)mask);
    return align_up(map.value_size, 8) * 8 * (mask_bytes < 0 ? 0 : mask_bytes);
}

static void fill_text(const struct buffer_walk *walk, uint64_t address, uint64_t room)
{
    if (address)
        walk_bytes(walk, address, walk_text_bytes(address, room), FILLED | EVEN_IF_FAILED);
}

/* Programs clear the whole union, since the kernel insists on zeros after a command's fields. */
static void shape_bpf_attributes(const struct buffer_walk *walk, uint64_t value)
{
    union bpf_attr given = {0};
    int command = walk->call->arguments[0];
    walk_bytes(walk, value, walk->count, COPIED);
    if (walk->pass != PASS_WRITTEN ||
        !program_read(&given, value, min_u64(walk->count, sizeof given)))
        return;
    if (command == BPF_PROG_LOAD)
        fill_text(walk, given.log_buf, given.log_size);
    else if (command == BPF_BTF_LOAD)
        fill_text(walk, given.btf_log_buf, given.btf_log_size);
    else if (command == BPF_OBJ_GET_INFO_BY_FD)
        walk_bytes(walk, given.info.info, given.info.info_len, FILLED);
    else if (command == BPF_PROG_TEST_RUN)
        walk_bytes(walk, given.test.data_out, given.test.data_size_out, FILLED);
    else if (command == BPF_MAP_GET_NEXT_KEY && walk->call->result == 0)
        walk_bytes(walk, given.next_key, bpf_map_bytes(given.map_fd, true), FILLED);
    else if ((command == BPF_MAP_LOOKUP_ELEM || command == BPF_MAP_LOOKUP_AND_DELETE_ELEM) &&
             walk->call->result == 0)
        walk_bytes(walk, given.value, bpf_map_bytes(given.map_fd, false), FILLED);
}

/* clang-format off */
#define PLAIN(code) REQUEST(code, NONE)
#define NUMBER(code, n) REQUEST(code, INT(n))
#define LOCK(code, u) REQUEST(code, SHAPED(lock, u, file_lock))

static const struct request_rule fcntl_rows[] = {
    PLAIN(F_GETFL), NUMBER(F_SETFL, arg), PLAIN(F_GETFD), NUMBER(F_SETFD, arg),
    NUMBER(F_DUPFD, arg), NUMBER(F_DUPFD_CLOEXEC, arg), NUMBER(FCNTL_IS_DUPLICATE, arg),
    LOCK(F_SETLK, IN), LOCK(F_SETLKW, IN), LOCK(F_GETLK, BOTH),
    LOCK(F_OFD_SETLK, IN), LOCK(F_OFD_SETLKW, IN), LOCK(F_OFD_GETLK, BOTH),
    PLAIN(F_GETOWN), NUMBER(F_SETOWN, arg), PLAIN(F_GETSIG), NUMBER(F_SETSIG, arg),
    REQUEST(F_GETOWN_EX, ONE(arg, OUT, struct f_owner_ex)),
    REQUEST(F_SETOWN_EX, ONE(arg, IN, struct f_owner_ex, CALLED("F_SETOWN_EX"))),
    REQUEST(FCNTL_GET_OWNER_UIDS, ONE(arg, OUT, uid_t[2])),
    PLAIN(F_GETLEASE), NUMBER(F_SETLEASE, arg), NUMBER(F_NOTIFY, arg), PLAIN(FCNTL_WAS_CREATED),
    PLAIN(F_GETPIPE_SZ), NUMBER(F_SETPIPE_SZ, arg), PLAIN(F_GET_SEALS), NUMBER(F_ADD_SEALS, arg),
    REQUEST(F_GET_RW_HINT, ONE(arg, OUT, uint64_t)), REQUEST(F_SET_RW_HINT, ONE(arg, IN, uint64_t)),
};
const struct request_table fcntl_requests = REQUEST_TABLE(1, 0, fcntl_rows, UNKNOWN);

/* Waking needs only the address, and a mutex may be freed between its release and that call. */
#define WORD(u) ONE(futex, u, int), INT(op)
#define ADDRESS LONG(futex), INT(op)
#define DEADLINE TIME(utime, IN, CALLED("timeout"))
#define SECOND_WORD ONE(uaddr2, BOTH | EVEN_IF_FAILED, int, CALLED("futex2"))

static const struct request_rule futex_rows[] = {
    REQUEST(FUTEX_WAKE, ADDRESS, INT(val)),
    REQUEST(FUTEX_WAIT_BITSET, WORD(IN), INT(val), DEADLINE, IGNORED, INT(val3)),
    REQUEST(FUTEX_WAIT, WORD(IN), INT(val), DEADLINE),
    REQUEST(FUTEX_WAKE_BITSET, ADDRESS, INT(val), IGNORED, IGNORED, INT(val3)),
    REQUEST(FUTEX_REQUEUE, ADDRESS, INT(val), INT(val2), LONG(uaddr2)),
    REQUEST(FUTEX_CMP_REQUEUE, WORD(IN), INT(val), INT(val2), LONG(uaddr2), INT(val3)),
    REQUEST(FUTEX_WAKE_OP, ADDRESS, INT(val), INT(val2), ONE(uaddr2, COPIED | OUT, int), INT(val3)),
    REQUEST(FUTEX_LOCK_PI, WORD(BOTH | EVEN_IF_FAILED), IGNORED, DEADLINE),
    REQUEST(FUTEX_LOCK_PI2, WORD(BOTH | EVEN_IF_FAILED), IGNORED, DEADLINE),
    REQUEST(FUTEX_TRYLOCK_PI, WORD(BOTH | EVEN_IF_FAILED)),
    /* Another thread may have freed the word by the time that this returns. */
    REQUEST(FUTEX_UNLOCK_PI, WORD(IN | ROOM)),
    REQUEST(FUTEX_WAIT_REQUEUE_PI, WORD(IN), INT(val), DEADLINE, SECOND_WORD),
    REQUEST(FUTEX_CMP_REQUEUE_PI, WORD(IN), INT(val), INT(val2), SECOND_WORD, INT(val3)),
};
const struct request_table futex_requests = REQUEST_TABLE(
    1, FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME, futex_rows, ADDRESS, IGNORED, IGNORED, UNKNOWN);

/* The kernel only hands an event's data back. */
static const struct request_rule epoll_ctl_rows[] = {PLAIN(EPOLL_CTL_DEL)};
const struct request_table epoll_ctl_requests = REQUEST_TABLE(
    1, 0, epoll_ctl_rows, ONE(event, IN, struct epoll_event, USES_FIRST(sizeof(uint32_t))));

#define GETS(code, type) REQUEST(code, ONE(arg2, OUT, type))
/* The kernel refuses these requests unless their further arguments are 0. */
#define ZEROS LONG(arg3), LONG(arg4), LONG(arg5)

static const struct request_rule prctl_rows[] = {
    REQUEST(PR_SET_NAME, TEXT(name, .bytes = THREAD_NAME_BYTES - 1, CALLED("set-name"))),
    REQUEST(PR_GET_NAME, ONE(name, OUT, char[THREAD_NAME_BYTES])),
    REQUEST(PR_SET_VMA, INT(arg2), LONG(arg3), LONG(arg4), OPTIONAL_TEXT(arg5)),
    NUMBER(PR_SET_PDEATHSIG, signal), GETS(PR_GET_PDEATHSIG, int),
    NUMBER(PR_SET_DUMPABLE, dump), PLAIN(PR_GET_DUMPABLE),
    NUMBER(PR_SET_KEEPCAPS, keepcaps), PLAIN(PR_GET_KEEPCAPS),
    NUMBER(PR_SET_TIMING, timing), PLAIN(PR_GET_TIMING),
    REQUEST(PR_SET_SECCOMP, INT(mode), SHAPED(filter, IN, filter_program, IF(1, SECCOMP_MODE_FILTER))),
    PLAIN(PR_GET_SECCOMP),
    NUMBER(PR_CAPBSET_READ, capability), NUMBER(PR_CAPBSET_DROP, capability),
    REQUEST(PR_CAP_AMBIENT, INT(arg2), ZEROS),
    NUMBER(PR_SET_TSC, arg2), GETS(PR_GET_TSC, int),
    NUMBER(PR_SET_SECUREBITS, arg2), PLAIN(PR_GET_SECUREBITS),
    NUMBER(PR_SET_TIMERSLACK, arg2), PLAIN(PR_GET_TIMERSLACK),
    PLAIN(PR_TASK_PERF_EVENTS_DISABLE), PLAIN(PR_TASK_PERF_EVENTS_ENABLE),
    NUMBER(PR_MCE_KILL, arg2), PLAIN(PR_MCE_KILL_GET),
    NUMBER(PR_SET_PTRACER, ptracer_process_ID),
    NUMBER(PR_SET_CHILD_SUBREAPER, arg2), GETS(PR_GET_CHILD_SUBREAPER, int),
    REQUEST(PR_SET_NO_NEW_PRIVS, INT(arg2), ZEROS), REQUEST(PR_GET_NO_NEW_PRIVS, LONG(arg2), ZEROS),
    GETS(PR_GET_TID_ADDRESS, void *),
    NUMBER(PR_SET_THP_DISABLE, arg2), PLAIN(PR_GET_THP_DISABLE),
    REQUEST(PR_SET_SPECULATION_CTRL, INT(arg2), INT(arg3)), NUMBER(PR_GET_SPECULATION_CTRL, arg2),
    NUMBER(PR_SET_IO_FLUSHER, arg2), PLAIN(PR_GET_IO_FLUSHER),
    NUMBER(PR_SET_SYSCALL_USER_DISPATCH, arg2),
    NUMBER(PRCTL_SET_MDWE, arg2), PLAIN(PRCTL_GET_MDWE),
    REQUEST(PRCTL_GET_AUXV, SOME(arg2, char), LONG(arg3)),
};
const struct request_table prctl_requests =
    REQUEST_TABLE(0, 0, prctl_rows, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN);

#define GETS_WORD(code) REQUEST(code, ONE(addr, OUT, uint64_t))

static const struct request_rule arch_prctl_rows[] = {
    REQUEST(ARCH_SET_FS, LONG(arg2)), REQUEST(ARCH_SET_GS, LONG(arg2)),
    GETS_WORD(ARCH_GET_FS), GETS_WORD(ARCH_GET_GS),
    PLAIN(ARCH_GET_CPUID), NUMBER(ARCH_SET_CPUID, arg2),
    GETS_WORD(ARCH_GET_XCOMP_SUPP), GETS_WORD(ARCH_GET_XCOMP_PERM),
    GETS_WORD(ARCH_GET_XCOMP_GUEST_PERM),
    NUMBER(ARCH_REQ_XCOMP_PERM, arg2), NUMBER(ARCH_REQ_XCOMP_GUEST_PERM, arg2),
    GETS_WORD(ARCH_PRCTL_UNTAG_MASK), GETS_WORD(ARCH_PRCTL_TAG_BITS),
    GETS_WORD(ARCH_PRCTL_SHADOW_STACK_STATUS),
};
const struct request_table arch_prctl_requests = REQUEST_TABLE(0, 0, arch_prctl_rows, UNKNOWN);

/* A descriptor has unused bits, so its values are not asked for. */
static const struct request_rule modify_ldt_rows[] = {
    REQUEST(0, SOME(ptr, char), LONG(bytecount)),
    REQUEST(2, SOME(ptr, char), LONG(bytecount)),
};
const struct request_table modify_ldt_requests =
    REQUEST_TABLE(0, 0, modify_ldt_rows, MANY(ptr, COPIED, char), LONG(bytecount));

#define OF_TRACEE(code, ...) REQUEST(code, INT(pid), __VA_ARGS__)
#define PEEKS(code) OF_TRACEE(code, LONG(addr), ONE(data, OUT, long))
#define POKES(code) OF_TRACEE(code, LONG(addr), LONG(data))
#define WITH_NUMBER(code) OF_TRACEE(code, IGNORED, INT(data))
#define WITH_DATA(code, u, type, ...) OF_TRACEE(code, IGNORED, ONE(data, u, type, __VA_ARGS__))
#define WITH_SIZE(code) OF_TRACEE(code, LONG(addr), SOME(data, char, COUNTED_BY(2)))

static const struct request_rule ptrace_rows[] = {
    PLAIN(PTRACE_TRACEME), NUMBER(PTRACE_ATTACH, pid), NUMBER(PTRACE_KILL, pid),
    NUMBER(PTRACE_INTERRUPT, pid), NUMBER(PTRACE_LISTEN, pid), POKES(PTRACE_SEIZE),
    PEEKS(PTRACE_PEEKTEXT), PEEKS(PTRACE_PEEKDATA), PEEKS(PTRACE_PEEKUSER),
    POKES(PTRACE_POKETEXT), POKES(PTRACE_POKEDATA), POKES(PTRACE_POKEUSER),
    WITH_NUMBER(PTRACE_CONT), WITH_NUMBER(PTRACE_SYSCALL), WITH_NUMBER(PTRACE_SINGLESTEP),
    WITH_NUMBER(PTRACE_SYSEMU), WITH_NUMBER(PTRACE_DETACH), WITH_NUMBER(PTRACE_SETOPTIONS),
    WITH_DATA(PTRACE_GETREGS, OUT, struct user_regs_struct),
    WITH_DATA(PTRACE_SETREGS, IN, struct user_regs_struct, CALLED("setregs")),
    WITH_DATA(PTRACE_GETFPREGS, OUT, struct user_fpregs_struct),
    WITH_DATA(PTRACE_SETFPREGS, COPIED, struct user_fpregs_struct),
    WITH_DATA(PTRACE_GETEVENTMSG, OUT, long),
    WITH_DATA(PTRACE_GETSIGINFO, OUT, siginfo_t),
    OF_TRACEE(PTRACE_SETSIGINFO, IGNORED, SHAPED(data, IN, sent_signal, CALLED("setsiginfo"))),
    OF_TRACEE(PTRACE_PEEKSIGINFO, ONE(addr, IN, struct __ptrace_peeksiginfo_args),
              SHAPED(data, FILLED, as_returned, .bytes = sizeof(siginfo_t))),
    OF_TRACEE(PTRACE_GETREGSET, INT(addr), SHAPED(data, BOTH, register_set)),
    OF_TRACEE(PTRACE_SETREGSET, INT(addr), SHAPED(data, IN | FILLED, register_set)),
    OF_TRACEE(PTRACE_GETSIGMASK, LONG(addr), MASK(data, OUT)),
    OF_TRACEE(PTRACE_SETSIGMASK, LONG(addr), MASK(data, IN)),
    OF_TRACEE(PTRACE_SECCOMP_GET_FILTER, LONG(addr), SHAPED(data, FILLED, as_returned, .bytes = 8)),
    WITH_SIZE(PTRACE_GET_SYSCALL_INFO), WITH_SIZE(PTRACE_GET_RSEQ_CONFIGURATION),
    OF_TRACEE(PTRACE_ARCH_PRCTL, UNKNOWN, INT(data)),
};
const struct request_table ptrace_requests =
    REQUEST_TABLE(0, 0, ptrace_rows, INT(pid), UNKNOWN, UNKNOWN);

#define ABOUT_KEY(code) REQUEST(code, INT(key), SOME(buffer, char), LONG(buflen))

static const struct request_rule keyctl_rows[] = {
    ABOUT_KEY(KEYCTL_READ), ABOUT_KEY(KEYCTL_DESCRIBE), ABOUT_KEY(KEYCTL_GET_SECURITY),
    REQUEST(KEYCTL_CAPABILITIES, MANY(buffer, OUT, char), LONG(buflen)),
    REQUEST(KEYCTL_GET_KEYRING_ID, INT(id), INT(create)),
    REQUEST(KEYCTL_JOIN_SESSION_KEYRING, OPTIONAL_TEXT(name)),
    REQUEST(KEYCTL_UPDATE, INT(key), MANY(payload, IN, char), LONG(plen)),
    REQUEST(KEYCTL_INSTANTIATE, INT(key), MANY(payload, IN, char), LONG(plen), INT(keyring)),
    REQUEST(KEYCTL_SEARCH, INT(keyring), TEXT(type), TEXT(description), INT(destring)),
    REQUEST(KEYCTL_LINK, INT(key), INT(keyring)), REQUEST(KEYCTL_UNLINK, INT(key), INT(keyring)),
    REQUEST(KEYCTL_CHOWN, INT(id), INT(uid), INT(gid)), REQUEST(KEYCTL_SETPERM, INT(id), INT(perm)),
    REQUEST(KEYCTL_SET_TIMEOUT, INT(key), INT(timeout)),
    NUMBER(KEYCTL_REVOKE, id), NUMBER(KEYCTL_INVALIDATE, key), NUMBER(KEYCTL_CLEAR, keyring),
};
const struct request_table keyctl_requests =
    REQUEST_TABLE(0, 0, keyctl_rows, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN);

#define BPF_ARGUMENTS(u) SHAPED(attr, COPIED | FILLED | (u), bpf_attributes), INT(size)

static const struct request_rule bpf_rows[] = {
    REQUEST(BPF_MAP_LOOKUP_ELEM, BPF_ARGUMENTS(0)), REQUEST(BPF_MAP_UPDATE_ELEM, BPF_ARGUMENTS(0)),
    REQUEST(BPF_MAP_DELETE_ELEM, BPF_ARGUMENTS(0)), REQUEST(BPF_MAP_GET_NEXT_KEY, BPF_ARGUMENTS(0)),
};
const struct request_table bpf_requests = REQUEST_TABLE(0, 0, bpf_rows, BPF_ARGUMENTS(UNDESCRIBED));

static const struct request_rule seccomp_rows[] = {
    PLAIN(SECCOMP_SET_MODE_STRICT),
    REQUEST(SECCOMP_SET_MODE_FILTER, SHAPED(args, IN, filter_program)),
    REQUEST(SECCOMP_GET_ACTION_AVAIL, ONE(args, IN, uint32_t)),
    REQUEST(SECCOMP_GET_NOTIF_SIZES, ONE(args, OUT, struct seccomp_notif_sizes)),
};
const struct request_table seccomp_requests = REQUEST_TABLE(0, 0, seccomp_rows, UNKNOWN);

/* A rule for what lies beneath a path, and one for a port. */
static const struct request_rule landlock_rows[] = {
    REQUEST(1, ONE(rule_attr, IN, uint32_t[3]), INT(flags)),
    REQUEST(2, ONE(rule_attr, IN, uint64_t[2]), INT(flags)),
};
const struct request_table landlock_requests =
    REQUEST_TABLE(1, 0, landlock_rows, LONG(rule_attr), INT(flags));

/* The three that read the log. */
#define READS_LOG(code) REQUEST(code, SOME(bufp, char), INT(len))

static const struct request_rule syslog_rows[] = {READS_LOG(2), READS_LOG(3), READS_LOG(4)};
const struct request_table syslog_requests = REQUEST_TABLE(0, 0, syslog_rows, NONE);

#define QUOTA(code, ...) REQUEST((uint32_t)(code) << SUBCMDSHIFT, __VA_ARGS__)

static const struct request_rule quotactl_rows[] = {
    QUOTA(Q_GETFMT, IGNORED, ONE(addr, OUT, uint32_t)),
    QUOTA(Q_GETINFO, IGNORED, ONE(addr, OUT, struct if_dqinfo)),
    QUOTA(Q_SETINFO, IGNORED, ONE(addr, COPIED, struct if_dqinfo)),
    QUOTA(Q_GETQUOTA, INT(id), ONE(addr, OUT, struct if_dqblk)),
    QUOTA(Q_SETQUOTA, INT(id), ONE(addr, COPIED, struct if_dqblk)),
    QUOTA(Q_GETNEXTQUOTA, INT(id), ONE(addr, OUT, struct if_nextdqblk)),
};
const struct request_table quotactl_requests =
    REQUEST_TABLE(0, SUBCMDMASK, quotactl_rows, IGNORED, UNKNOWN);
const struct request_table quotactl_fd_requests =
    REQUEST_TABLE(1, SUBCMDMASK, quotactl_rows, IGNORED, UNKNOWN);

/* These set a text, bytes, a path and a path that may be empty. */
static const struct request_rule fsconfig_rows[] = {
    REQUEST(1, OPTIONAL_TEXT(key), OPTIONAL_TEXT(value), INT(aux)),
    REQUEST(2, OPTIONAL_TEXT(key), MANY(value, IN, char), INT(aux)),
    REQUEST(3, OPTIONAL_TEXT(key), OPTIONAL_TEXT(value), INT(aux)),
    REQUEST(4, OPTIONAL_TEXT(key), OPTIONAL_TEXT(value), INT(aux)),
};
const struct request_table fsconfig_requests =
    REQUEST_TABLE(1, 0, fsconfig_rows, OPTIONAL_TEXT(key), LONG(value), INT(aux));
/* clang-format on */
