#include "capture/run/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/syscall.h"
#include "base/text.h"

enum {
    LONGEST_PARENT_BYTES = 200 /* the tracker keeps the path in a small array */
};

const char *run_folder_parent(void)
{
    const char *parent = getenv(RUN_FOLDER_VARIABLE);
    return parent && *parent ? parent : "/dev/shm";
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
    DIR *entries = opendir(path);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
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
