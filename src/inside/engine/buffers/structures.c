#include "engine/buffers/shapes.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/timex.h>
#include <sys/uio.h>

#include "base/syscall.h"

enum {
    POLLS_AT_ONCE = 64,
    DESCRIPTORS_MAX = 1 << 30,
    KERNEL_SIGINFO_BYTES = 48,
    SET_TIDS_MAX = 32,
    HANDLE_WITH_UNIQUE_MOUNT_ID = 1, /* AT_HANDLE_MNT_ID_UNIQUE */
};

void shape_descriptor_set(const struct buffer_walk *walk, uint64_t value)
{
    if (walk->count > DESCRIPTORS_MAX)
        return;
    walk_bytes(walk, value, align_up(walk->count, 8) / 8, COPIED | ROOM);
    /* Programs pass their limit as the count, and the kernel stops at their last descriptor. */
    walk_bytes(walk, value, min_u64(walk->count, FD_SETSIZE) / 8, USED);
    walk_bytes(walk, value, align_up(walk->count, 64) / 8, FILLED); /* it stores whole words */
}

static void use_polls(const struct buffer_walk *walk, uint64_t list)
{
    struct buffer_walk fd = walk_within(walk, ".fd", NO_INDEX);
    struct buffer_walk events = walk_within(walk, ".events", NO_INDEX);
    struct pollfd polls[POLLS_AT_ONCE];
    for (uint64_t i = 0; i < walk->count; i++) {
        uint64_t at = list + i * sizeof *polls;
        if (i % POLLS_AT_ONCE == 0 &&
            !program_read(polls, at, min_u64(walk->count - i, POLLS_AT_ONCE) * sizeof *polls))
            return;
        walk_bytes(&fd, MEMBER_AT(at, struct pollfd, fd), USED);
        if (polls[i % POLLS_AT_ONCE].fd >= 0)
            walk_bytes(&events, MEMBER_AT(at, struct pollfd, events), USED);
    }
}

void shape_polls(const struct buffer_walk *walk, uint64_t value)
{
    if (walk->count > DESCRIPTORS_MAX)
        return;
    walk_bytes(walk, value, walk->count * sizeof(struct pollfd), COPIED | ROOM);
    if (walk->pass == PASS_USED)
        use_polls(walk, value);
    for (uint64_t i = 0; walk->pass == PASS_WRITTEN && i < walk->count; i++)
        walk_bytes(walk, MEMBER_AT(value + i * sizeof(struct pollfd), struct pollfd, revents),
                   FILLED | EVEN_IF_INTERRUPTED);
}

void shape_mask_and_size(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t mask = walk_number(value, sizeof mask);
    struct buffer_walk inner = walk_within(walk, "->ss", NO_INDEX);
    walk_bytes(walk, value, 2 * sizeof mask, COPIED);
    walk_bytes(walk, value, (mask ? 2 : 1) * sizeof mask, USED);
    walk_bytes(&inner, mask, sizeof mask, IN);
}

void shape_signal_action(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct signal_action), COPIED);
    walk_field(walk, "->sa_handler", MEMBER_AT(value, struct signal_action, handler));
    walk_field(walk, "->sa_mask", MEMBER_AT(value, struct signal_action, mask));
    walk_field(walk, "->sa_flags", value + offsetof(struct signal_action, flags), sizeof(int));
    if (walk_number(MEMBER_AT(value, struct signal_action, flags)) & ACTION_RESTORER)
        walk_field(walk, "->sa_restorer", MEMBER_AT(value, struct signal_action, restorer));
}

void shape_signal_stack(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(stack_t), COPIED);
    walk_field(walk, "->ss_flags", MEMBER_AT(value, stack_t, ss_flags));
    if (walk_number(MEMBER_AT(value, stack_t, ss_flags)) & SS_DISABLE)
        return;
    walk_field(walk, "->ss_sp", MEMBER_AT(value, stack_t, ss_sp));
    walk_field(walk, "->ss_size", MEMBER_AT(value, stack_t, ss_size));
}

/* The kernel only hands the value back. */
void shape_signal_event(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t how = walk_number(MEMBER_AT(value, struct sigevent, sigev_notify));
    walk_bytes(walk, value, sizeof(struct sigevent), COPIED);
    walk_field(walk, ".sigev_notify", MEMBER_AT(value, struct sigevent, sigev_notify));
    if (how != SIGEV_NONE)
        walk_field(walk, ".sigev_signo", MEMBER_AT(value, struct sigevent, sigev_signo));
    if (how == SIGEV_THREAD_ID)
        walk_field(walk, ".sigev_notify_thread_id",
                   MEMBER_AT(value, struct sigevent, _sigev_un._tid));
}

void shape_sent_signal(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, KERNEL_SIGINFO_BYTES, COPIED);
    walk_bytes(walk, MEMBER_AT(value, siginfo_t, si_code), USED);
}

/* waitid stores six fields, which are zeros if it has found no child or has failed. */
void shape_child_state(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(siginfo_t), ROOM);
    walk_bytes(walk, value, 3 * sizeof(int), FILLED | EVEN_IF_FAILED);
    walk_bytes(walk, value + offsetof(siginfo_t, si_pid), 3 * sizeof(int), FILLED | EVEN_IF_FAILED);
}

void shape_clone_arguments(const struct buffer_walk *walk, uint64_t value)
{
    static const struct {
        const char *suffix;
        uint64_t offset;
        uint64_t flags; /* that make it matter; 0 if it always does */
        bool points_to_id;
    } fields[] = {
        {".flags", offsetof(struct clone_args, flags), 0, false},
        {".pidfd", offsetof(struct clone_args, pidfd), CLONE_PIDFD, true},
        {".child_tid", offsetof(struct clone_args, child_tid),
         CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID, true},
        {".parent_tid", offsetof(struct clone_args, parent_tid), CLONE_PARENT_SETTID, true},
        {".exit_signal", offsetof(struct clone_args, exit_signal), 0, false},
        {".stack", offsetof(struct clone_args, stack), 0, false},
        {".stack_size", offsetof(struct clone_args, stack_size), 0, false},
        {".tls", offsetof(struct clone_args, tls), CLONE_SETTLS, false},
        {".set_tid", offsetof(struct clone_args, set_tid), 0, false},
        {".set_tid_size", offsetof(struct clone_args, set_tid_size), 0, false},
        {".cgroup", offsetof(struct clone_args, cgroup), CLONE_INTO_CGROUP, false},
    };
    struct clone_args arguments = {0};
    if (walk->count < CLONE_ARGS_SIZE_VER0 || walk->count > PAGE_BYTES)
        return;
    walk_bytes(walk, value, walk->count, COPIED);
    if (!program_read(&arguments, value, min_u64(walk->count, sizeof arguments)))
        return;
    for (size_t i = 0; i < ARRAY_COUNT(fields) && fields[i].offset < walk->count; i++) {
        if (fields[i].flags && !(arguments.flags & fields[i].flags))
            continue;
        walk_field(walk, fields[i].suffix, value + fields[i].offset, sizeof(uint64_t));
        if (fields[i].points_to_id)
            walk_bytes(walk, walk_number(value + fields[i].offset, 8), sizeof(pid_t), ROOM);
    }
    if (arguments.set_tid_size <= SET_TIDS_MAX)
        walk_bytes(walk, arguments.set_tid, arguments.set_tid_size * sizeof(pid_t), IN);
}

void shape_futex_waiters(const struct buffer_walk *walk, uint64_t value)
{
    for (uint64_t i = 0; walk->count <= FUTEX_WAITV_MAX && i < walk->count; i++) {
        uint64_t at = value + i * sizeof(struct futex_waitv);
        walk_bytes(walk, at, sizeof(struct futex_waitv), IN);
        walk_bytes(walk, walk_number(MEMBER_AT(at, struct futex_waitv, uaddr)), sizeof(int), IN);
    }
}

void shape_file_times(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct timespec[2]), COPIED);
    for (uint32_t i = 0; walk->pass == PASS_USED && i < 2; i++) {
        struct buffer_walk item = walk_within(walk, "", i);
        uint64_t at = value + i * sizeof(struct timespec);
        uint64_t nanoseconds = walk_number(MEMBER_AT(at, struct timespec, tv_nsec));
        walk_field(&item, ".tv_nsec", MEMBER_AT(at, struct timespec, tv_nsec));
        if (nanoseconds != UTIME_NOW && nanoseconds != UTIME_OMIT)
            walk_field(&item, ".tv_sec", MEMBER_AT(at, struct timespec, tv_sec));
    }
}

void shape_file_lock(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct flock), walk->rule->use & ~USED);
    walk_field(walk, "->l_type", MEMBER_AT(value, struct flock, l_type));
    walk_field(walk, "->l_whence", MEMBER_AT(value, struct flock, l_whence));
    walk_field(walk, "->l_start", MEMBER_AT(value, struct flock, l_start));
    walk_field(walk, "->l_len", MEMBER_AT(value, struct flock, l_len));
    /* A lock of an open file description is refused unless this is 0. */
    if ((int)walk->call->arguments[1] >= F_OFD_GETLK)
        walk_field(walk, "->l_pid", MEMBER_AT(value, struct flock, l_pid));
}

/* With too little room, the kernel stores the head with the size that it needs. */
static unsigned filled_by_handle_call(const struct buffer_walk *walk)
{
    return walk->call->result == -EOVERFLOW ? FILLED | EVEN_IF_FAILED : FILLED;
}

void shape_file_handle(const struct buffer_walk *walk, uint64_t value)
{
    const uint64_t head_bytes = sizeof(struct file_handle);
    uint64_t bytes = walk_number(MEMBER_AT(value, struct file_handle, handle_bytes));
    bytes = bytes <= MAX_HANDLE_SZ ? bytes : 0;
    if (!(walk->rule->use & FILLED)) {
        walk_bytes(walk, value, head_bytes + bytes, IN);
        return;
    }
    walk_bytes(walk, MEMBER_AT(value, struct file_handle, handle_bytes), USED);
    walk_bytes(walk, value, head_bytes + bytes, ROOM);
    walk_bytes(walk, value, head_bytes, filled_by_handle_call(walk));
    walk_bytes(walk, value + head_bytes, bytes, FILLED);
}

void shape_mount_id(const struct buffer_walk *walk, uint64_t value)
{
    bool is_wide = walk->call->arguments[4] & HANDLE_WITH_UNIQUE_MOUNT_ID;
    walk_bytes(walk, value, is_wide ? sizeof(uint64_t) : sizeof(int),
               ROOM | filled_by_handle_call(walk));
}

/* statmount's answer starts with its length. */
void shape_mount_state(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, walk->count, ROOM);
    if (walk->pass == PASS_WRITTEN)
        walk_bytes(walk, value, min_u64(walk_number(value, sizeof(uint32_t)), walk->count), FILLED);
}

/* The kernel's struct xattr_args. */
void shape_attribute_value(const struct buffer_walk *walk, uint64_t value)
{
    struct {
        uint64_t address;
        uint32_t bytes, flags;
    } room;
    walk_bytes(walk, value, walk->count, IN);
    if (!program_read(&room, value, sizeof room))
        return;
    struct buffer_walk inner = walk_within(walk, "->value", NO_INDEX);
    if (walk->rule->use & FILLED)
        walk_data(&inner, room.address, room.bytes, 0, OUT);
    else
        walk_bytes(&inner, room.address, room.bytes, IN);
}

void shape_clock_tuning(const struct buffer_walk *walk, uint64_t value)
{
    static const struct {
        const char *suffix;
        unsigned mode;
        uint8_t offset, bytes;
    } fields[] = {
        {"->offset", ADJ_OFFSET, MEMBER_AT(0, struct timex, offset)},
        {"->freq", ADJ_FREQUENCY, MEMBER_AT(0, struct timex, freq)},
        {"->maxerror", ADJ_MAXERROR, MEMBER_AT(0, struct timex, maxerror)},
        {"->esterror", ADJ_ESTERROR, MEMBER_AT(0, struct timex, esterror)},
        {"->status", ADJ_STATUS, MEMBER_AT(0, struct timex, status)},
        {"->constant", ADJ_TIMECONST, MEMBER_AT(0, struct timex, constant)},
        {"->time", ADJ_SETOFFSET, MEMBER_AT(0, struct timex, time)},
        {"->tick", ADJ_TICK, MEMBER_AT(0, struct timex, tick)},
    };
    unsigned modes = walk_number(MEMBER_AT(value, struct timex, modes));
    walk_bytes(walk, value, sizeof(struct timex), COPIED | OUT | EVEN_IF_FAILED);
    walk_field(walk, "->modes", MEMBER_AT(value, struct timex, modes));
    for (size_t i = 0; modes != ADJ_OFFSET_SS_READ && i < ARRAY_COUNT(fields); i++)
        if (modes & fields[i].mode)
            walk_field(walk, fields[i].suffix, value + fields[i].offset, fields[i].bytes);
}

/* A program passes no data to ask for the kernel's version, which replaces one that is unknown. */
void shape_capability_header(const struct buffer_walk *walk, uint64_t value)
{
    bool has_data = walk->call->arguments[1];
    walk_bytes(walk, value, has_data ? sizeof(struct __user_cap_header_struct) : sizeof(uint32_t),
               IN);
    if (!has_data || walk->call->result == -EINVAL)
        walk_bytes(walk, value, sizeof(uint32_t), FILLED | EVEN_IF_FAILED);
}

void shape_capabilities(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t version = walk_number(walk->call->arguments[0], sizeof(uint32_t));
    bool is_wide = version == _LINUX_CAPABILITY_VERSION_2 || version == _LINUX_CAPABILITY_VERSION_3;
    if (is_wide || version == _LINUX_CAPABILITY_VERSION_1)
        walk_bytes(walk, value, (is_wide ? 2 : 1) * sizeof(struct __user_cap_data_struct),
                   walk->rule->use);
}

void shape_filter_program(const struct buffer_walk *walk, uint64_t value)
{
    struct sock_fprog program;
    walk_bytes(walk, value, sizeof program, COPIED);
    walk_bytes(walk, MEMBER_AT(value, struct sock_fprog, len), USED);
    walk_bytes(walk, value + offsetof(struct sock_fprog, filter), sizeof(void *), USED);
    if (program_read(&program, value, sizeof program) && program.len <= BPF_MAXINSNS)
        walk_bytes(walk, (uintptr_t)program.filter, program.len * sizeof *program.filter, IN);
}

/* mincore goes on until it meets a gap, and only then fails. */
void shape_page_states(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, align_up(walk->count, PAGE_BYTES) / PAGE_BYTES,
               walk->call->result == -ENOMEM ? OUT | EVEN_IF_FAILED : OUT);
}

/* The count is one more than the number of bits, which move in whole words. */
void shape_nodes(const struct buffer_walk *walk, uint64_t value)
{
    if (!walk->count || walk->count > 8 * PAGE_BYTES + 1)
        return;
    uint64_t bits = walk->count - 1;
    walk_bytes(walk, value, walk->pass == PASS_USED ? bits / 8 : align_up(bits, 64) / 8,
               walk->rule->use);
}

/* vmsplice reads from a pipe unless it can write to it. */
void shape_spliced_vectors(const struct buffer_walk *walk, uint64_t value)
{
    long flags = RAW_SYSCALL(fcntl, walk->call->arguments[0], F_GETFL);
    walk_vectors(walk, value, walk->count, (flags & O_ACCMODE) == O_RDONLY ? OUT : IN);
}

/* The addresses are another process's, unless the program names itself. */
void shape_remote_vectors(const struct buffer_walk *walk, uint64_t value)
{
    if (walk->count > KERNEL_VECTORS_MAX)
        return;
    walk_bytes(walk, value, walk->count * sizeof(struct iovec), IN);
    if (walk->pass == PASS_WRITTEN &&
        RAW_SYSCALL(tgkill, RAW_SYSCALL(getpid, 0), (int)walk->call->arguments[0], 0) == 0)
        walk_vectors(walk, value, walk->count, FILLED);
}
