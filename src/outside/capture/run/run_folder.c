#include "capture/run/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/syscall.h"
#include "base/text.h"

enum {
    LONGEST_PARENT_BYTES = 200, /* the tracker keeps the path in a small array */
    AMPLE_BYTES = 1 << 30,      /* `usage` needs a quarter of this for one large compile */
};

const char *const *run_folder_parents(void)
{
    static const char *parents[] = {"/dev/shm", "/tmp", "/var/tmp", NULL, NULL};
    static const char *chosen[2];
    const char *temporary = getenv("TMPDIR");
    if (temporary && *temporary && strcmp(temporary, "/tmp") != 0)
        parents[3] = temporary;
    chosen[0] = getenv(RUN_FOLDER_VARIABLE);
    return chosen[0] && *chosen[0] ? chosen : parents;
}

static uint64_t room_in(const char *path)
{
    struct statvfs status;
    bool is_usable = access(path, W_OK | X_OK) == 0 && statvfs(path, &status) == 0;
    return is_usable ? min_u64(status.f_bavail * status.f_frsize, AMPLE_BYTES) : 0;
}

const char *run_folder_parent(void)
{
    static const char *best;
    if (best)
        return best;
    best = run_folder_parents()[0];
    for (const char *const *parent = run_folder_parents(); *parent && room_in(best) < AMPLE_BYTES;
         parent++)
        best = room_in(*parent) > room_in(best) ? *parent : best;
    return best;
}

static void start_serving(struct ledger_control *control, pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutex_lock(mutex);
    control->dowse_pid = getpid();
}

static bool create_control(struct run_folder *folder)
{
    AUTO(free) char *path = memory_format("%s/" LEDGER_CONTROL_NAME, folder->path);
    AUTO(close) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof *folder->control)) != 0)
        return false;
    void *page = mmap(NULL, sizeof *folder->control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    folder->control = page;
    start_serving(folder->control, &folder->control->serving[0]);
    struct stat root = {0};
    stat("/", &root);
    folder->control->root_device = root.st_dev;
    folder->control->root_inode = root.st_ino;
    folder->control->magic = LEDGER_MAGIC;
    return true;
}

static struct error *no_room(void)
{
    return error_errno("cannot keep the run's counters in %s (" RUN_FOLDER_VARIABLE
                       " names another folder)",
                       run_folder_parent());
}

struct error *run_folder_create(struct run_folder **out)
{
    AUTO(free) char *parent = realpath(run_folder_parent(), NULL);
    if (parent && strlen(parent) > LONGEST_PARENT_BYTES)
        errno = ENAMETOOLONG;
    if (!parent || strlen(parent) > LONGEST_PARENT_BYTES)
        return no_room();
    AUTO(free) char *path = memory_format("%s/" LEDGER_FOLDER_PREFIX "%d.XXXXXX", parent, getpid());
    if (!mkdtemp(path))
        return no_room();
    AUTO(run_folder_destroy) struct run_folder *folder = NEW(struct run_folder);
    folder->path = TAKE(path);
    if (!create_control(folder))
        return no_room();
    *out = TAKE(folder);
    return NULL;
}

void run_folder_remove(const char *path)
{
    files_empty_folder(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    rmdir(path);
}

static int is_ledger(const struct dirent *entry)
{
    return starts_with(entry->d_name, LEDGER_PREFIX);
}

int run_folder_list_ledgers(const char *path, struct dirent ***entries)
{
    return scandir(path, entries, is_ledger, versionsort);
}

void run_folder_destroy(struct run_folder *folder)
{
    /* The page stays mapped: the mutex is on this thread's robust list until it ends. */
    if (folder->control)
        folder->control->magic = 0;
    run_folder_remove(folder->path);
    free(folder->path);
    free(folder);
}

void run_folder_take_over(struct run_folder *folder)
{
    start_serving(folder->control, &folder->control->serving[1]);
}

/* The sender may have given up root, so it gets nothing but the control file or a new one. */
static int open_for_lending(const struct run_folder *folder, const char *name)
{
    AUTO(free) char *path = memory_format("%s/%s", folder->path, path_base(name));
    bool is_new =
        starts_with_any(path_base(name), (const char *[]){LEDGER_PREFIX, COSTS_PREFIX, NULL});
    errno = EINVAL;
    if (!is_new && strcmp(name, LEDGER_CONTROL_NAME) != 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (is_new ? O_CREAT | O_EXCL : 0), 0600);
}

void run_folder_lend(const struct run_folder *folder, const struct letter *letter)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    size_t length = strcspn(letter->text, " ");
    if (!starts_with(letter->text, LEDGER_FOLDER_PREFIX) || !letter->text[length] ||
        length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path + 1, letter->text, length);
    AUTO(close) int fd = open_for_lending(folder, letter->text + length + 1);
    uint32_t words[] = {letter->value, fd < 0 ? errno : 0};
    struct iovec part = {words, sizeof words};
    struct descriptor_message rights = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}, fd};
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = offsetof(struct sockaddr_un, sun_path) + 1 + length,
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = fd < 0 ? 0 : CMSG_LEN(sizeof fd)};
    AUTO(close) int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendmsg(sender, &message, MSG_DONTWAIT);
}

void run_folder_ring(struct run_folder *folder)
{
    folder->control->mailbox.doorbell++;
    RAW_SYSCALL(futex, (long)&folder->control->mailbox.doorbell, FUTEX_WAKE, 1);
}

void run_folder_wait(struct run_folder *folder, uint32_t heard, uint64_t most_us)
{
    const struct timespec pause = {(time_t)(most_us / 1000000), (long)(most_us % 1000000 * 1000)};
    RAW_SYSCALL(futex, (long)&folder->control->mailbox.doorbell, FUTEX_WAIT, heard, (long)&pause);
}
