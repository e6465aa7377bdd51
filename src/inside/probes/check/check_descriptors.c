#include "probes/check/check_descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <sys/socket.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "probes/check/check.h"
#include "probes/check/socket_names.h"

enum {
    MOST_DESCRIPTORS = 1 << 16,
    NAME_BYTES = sizeof((struct letter *)0)->text
};

/* It stays when the descriptor is closed, and is used again for the next with its number. */
struct descriptor_record {
    int fd;
    uint32_t opened_site, closed_site;
    bool is_open, is_inherited;
    char name[NAME_BYTES]; /* of a file, or empty */
};

/* Under the engine's lock. The records are in the order in which their numbers were first seen. */
static struct descriptor_record *records;
static struct map records_by_fd;

static bool is_open(int fd)
{
    return RAW_SYSCALL(fcntl, fd, F_GETFD) >= 0;
}

static struct descriptor_record *find(int fd)
{
    uint32_t index = map_find(&records_by_fd, (uint32_t)fd, 0);
    return index == NO_INDEX ? NULL : &records[index];
}

/* @path is what the program has opened it by, or 0. Returns NULL if there is no room. */
static struct descriptor_record *note_open(int fd, uint32_t site, uint64_t path)
{
    struct descriptor_record *record = find(fd);
    if (!record && records_by_fd.count == MOST_DESCRIPTORS) {
        process_note_unchecked("some of its file descriptors", "it has had more than 65,536");
        return NULL;
    }
    if (!record) {
        record = &records[records_by_fd.count];
        engine_map_set(&records_by_fd, (uint32_t)fd, 0, record - records);
    }
    *record = (struct descriptor_record){fd, site, .is_open = true};
    if (path && program_read_text(record->name, path, sizeof record->name))
        return record;
    raw_path_of(fd, record->name, sizeof record->name);
    if (record->name[0] != '/' || starts_with(record->name, "/memfd:"))
        record->name[0] = '\0';
    return record;
}

/* Gives a record to each open descriptor that lacks one. */
static void find_the_rest(bool are_inherited)
{
    struct folder_entry {
        uint64_t inode, offset;
        uint16_t bytes;
        uint8_t type;
        char name[];
    };
    struct rlimit limit = raw_lift_descriptor_limit();
    long folder = RAW_SYSCALL(open, (long)"/proc/thread-self/fd", O_RDONLY | O_CLOEXEC);
    RAW_SYSCALL(setrlimit, RLIMIT_NOFILE, (long)&limit);
    uint64_t room[256];
    for (long filled; (filled = RAW_SYSCALL(getdents64, folder, (long)room, sizeof room)) > 0;) {
        const struct folder_entry *entry;
        for (long at = 0; at < filled; at += entry->bytes) {
            entry = (const struct folder_entry *)((const char *)room + at);
            const char *digits = entry->name;
            int fd = (int)text_take_number(&digits);
            struct descriptor_record *record = find(fd);
            if (*digits || fd == folder || (record && record->is_open))
                continue;
            record = note_open(fd, 0, 0);
            if (record)
                record->is_inherited = are_inherited;
        }
    }
    RAW_SYSCALL(close, folder);
}

/* By the program's first system call, the engine has closed the files that it has loaded. */
static bool begin(const struct engine_thread *thread)
{
    if (thread->is_guest || !process.has_ledger)
        return false;
    engine_lock();
    if (!records) {
        records = engine_allocate(MOST_DESCRIPTORS * sizeof *records);
        find_the_rest(true);
    }
    return true;
}

static void tell(struct descriptor_section news, const char *name)
{
    process.ledger.header->descriptor = news;
    letters_ask(&process.ledger, LETTER_DESCRIPTOR, 0, name);
    probe_exit_if_told();
}

static void report(struct engine_thread *thread, enum descriptor_event event, int fd)
{
    if (check_thread(thread)->muted)
        return;
    uint32_t site = heap_site_here(thread, ALLOCATOR_PLACE);
    if (!begin(thread))
        return;
    const struct descriptor_record *record = find(fd);
    if (record)
        tell((struct descriptor_section){event, fd, site, record->closed_site, record->opened_site,
                                         .was_closed = true},
             record->name);
    else if (event == DESCRIPTOR_MISUSED)
        tell((struct descriptor_section){event, fd, .site = site}, NULL);
    engine_unlock();
}

/* This comes before the call, since another thread may get the number at once. */
static void note_closed(struct engine_thread *thread, uint32_t first, uint32_t last)
{
    uint32_t site = heap_site_here(thread, ALLOCATOR_PLACE);
    if (!begin(thread))
        return;
    struct descriptor_record *record = first == last ? find((int)first) : records;
    const struct descriptor_record *end = first != last ? records + records_by_fd.count
                                          : record      ? record + 1
                                                        : NULL;
    for (; record != end; record++) {
        if (record->is_open && (uint32_t)record->fd >= first && (uint32_t)record->fd <= last) {
            record->is_open = false;
            record->closed_site = site;
        }
    }
    engine_unlock();
}

void check_descriptors_before(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    int fd = (int)arguments[0];
    if (!records && begin(thread))
        engine_unlock();
    if (call->number == SYS_close_range && !(arguments[2] & CLOSE_RANGE_CLOEXEC))
        note_closed(thread, arguments[0], arguments[1]);
    else if (call->number == SYS_close && is_open(fd))
        note_closed(thread, fd, fd);
    else if (call->number == SYS_close)
        report(thread, fd < 0 ? DESCRIPTOR_MISUSED : DESCRIPTOR_CLOSED_AGAIN, fd);
}

static void opened(struct engine_thread *thread, int fd, uint64_t path)
{
    uint32_t site = heap_site_here(thread, ALLOCATOR_PLACE);
    if (!begin(thread))
        return;
    note_open(fd, site, path);
    engine_unlock();
}

static void opened_at(struct engine_thread *thread, uint64_t address, uint64_t count)
{
    for (int fd; count-- && program_read(&fd, address, sizeof fd); address += sizeof fd)
        opened(thread, fd, 0);
}

static void received(struct engine_thread *thread, uint64_t address)
{
    struct msghdr message;
    struct cmsghdr part;
    if (!program_read(&message, address, sizeof message))
        return;
    uint64_t start = (uintptr_t)message.msg_control, end = start + message.msg_controllen;
    for (uint64_t at = start; at + sizeof part <= end && program_read(&part, at, sizeof part) &&
                              part.cmsg_len >= sizeof part && part.cmsg_len <= end - at;
         at += CMSG_ALIGN(part.cmsg_len))
        if (part.cmsg_level == SOL_SOCKET && part.cmsg_type == SCM_RIGHTS)
            opened_at(thread, at + sizeof part, (part.cmsg_len - sizeof part) / sizeof(int));
}

static bool is_among(long number, const uint16_t *numbers, size_t count)
{
    while (count && numbers[count - 1] != number)
        count--;
    return count;
}

static bool returns_descriptor(const struct system_call *call)
{
    // clang-format off
    static const uint16_t numbers[] = {
        SYS_dup, SYS_dup3, SYS_socket, SYS_accept, SYS_accept4, SYS_epoll_create, SYS_epoll_create1,
        SYS_eventfd, SYS_eventfd2, SYS_timerfd_create, SYS_inotify_init, SYS_inotify_init1,
        SYS_fanotify_init, SYS_memfd_create, SYS_memfd_secret, SYS_perf_event_open, SYS_pidfd_open,
        SYS_pidfd_getfd, SYS_userfaultfd, SYS_io_uring_setup, SYS_mq_open, SYS_open_by_handle_at,
        SYS_open_tree, SYS_fsopen, SYS_fsmount, SYS_fspick,
    };
    // clang-format on
    const long *arguments = call->arguments;
    switch (call->number) {
    case SYS_dup2:
        return (int)arguments[0] != (int)arguments[1];
    case SYS_fcntl:
        return (int)arguments[1] == F_DUPFD || (int)arguments[1] == F_DUPFD_CLOEXEC;
    case SYS_signalfd:
    case SYS_signalfd4:
        return (int)arguments[0] == -1;
    case SYS_landlock_create_ruleset:
        return !arguments[2];
    default:
        return is_among(call->number, numbers, ARRAY_COUNT(numbers));
    }
}

/* The calls whose first argument Valgrind checks. Programs ask whether a descriptor is open with
 * others, such as ioctl, dup and F_GETFD. */
static bool needs_descriptor(const struct system_call *call)
{
    // clang-format off
    static const uint16_t numbers[] = {
        SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev, SYS_preadv2,
        SYS_pwritev2, SYS_fstat, SYS_fstatfs, SYS_flock, SYS_fsync, SYS_fdatasync, SYS_ftruncate,
        SYS_fallocate, SYS_fchdir, SYS_fchmod, SYS_fchown, SYS_dup2, SYS_openat, SYS_openat2,
        SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat,
        SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_fchmodat, SYS_fchownat,
        SYS_readlinkat, SYS_utimensat, SYS_readahead, SYS_fgetxattr, SYS_fsetxattr, SYS_flistxattr,
        SYS_fremovexattr, SYS_splice, SYS_tee, SYS_vmsplice, SYS_timerfd_settime,
        SYS_timerfd_gettime, SYS_sync_file_range,
    };
    // clang-format on
    if (call->number == SYS_fcntl)
        return (int)call->arguments[1] != F_GETFD;
    return is_among(call->number, numbers, ARRAY_COUNT(numbers));
}

void check_descriptors_after(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    int first = (int)arguments[0];
    if (call->result == -EBADF && needs_descriptor(call) && first != AT_FDCWD && !is_open(first))
        report(thread, DESCRIPTOR_MISUSED, first);
    if (call->result < 0)
        return;
    switch (call->number) {
    case SYS_open:
    case SYS_creat:
        opened(thread, (int)call->result, arguments[0]);
        break;
    case SYS_openat:
    case SYS_openat2:
        opened(thread, (int)call->result, arguments[1]);
        break;
    case SYS_pipe:
    case SYS_pipe2:
        opened_at(thread, arguments[0], 2);
        break;
    case SYS_socketpair:
        opened_at(thread, arguments[3], 2);
        break;
    case SYS_recvmsg:
        received(thread, arguments[1]);
        break;
    case SYS_recvmmsg:
        for (long i = 0; i < call->result; i++)
            received(thread, arguments[1] + i * sizeof(struct mmsghdr));
        break;
    case SYS_clone:
        if (call->result && arguments[0] & CLONE_PIDFD)
            opened_at(thread, arguments[2], 1);
        break;
    default:
        if (returns_descriptor(call))
            opened(thread, (int)call->result, 0);
    }
}

void check_descriptors_end(struct engine_thread *thread)
{
    if (check_options.descriptors == DESCRIPTORS_MISUSED || !begin(thread))
        return;
    find_the_rest(false);
    struct descriptor_section census = {.event = DESCRIPTOR_CENSUS};
    for (struct descriptor_record *record = records; record < records + records_by_fd.count;
         record++) {
        record->is_open = record->is_open && is_open(record->fd);
        census.open_count += record->is_open;
        census.inherited_count += record->is_open && record->is_inherited;
    }
    tell(census, NULL);
    for (size_t i = records_by_fd.count; i-- > 0;) {
        const struct descriptor_record *record = &records[i];
        if (!record->is_open ||
            (record->is_inherited && check_options.descriptors != DESCRIPTORS_ALL))
            continue;
        struct message socket = {0};
        bool is_socket = socket_names_describe(&socket, record->fd);
        tell((struct descriptor_section){DESCRIPTOR_LEFT_OPEN, record->fd, record->opened_site,
                                         .is_inherited = record->is_inherited,
                                         .is_socket = is_socket},
             is_socket ? socket.text : record->name);
    }
    engine_unlock();
}
