#include "capture/run/kits.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "ledger/layout/control.h"

enum {
    FOR_EVERYONE = 0755
};

/* Whatever is in the root may be another user's, so no link is followed and no file reused. */

static bool copy_file(const char *path, int folder, const char *name)
{
    AUTO(close) int from = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(close)
    int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FOR_EVERYONE);
    ssize_t sent = 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, INT32_MAX);
    return sent == 0 && fchmod(to, FOR_EVERYONE) == 0;
}

/* The loader lists them as it does for ldd: "NAME => PATH (ADDRESS)", and itself without a name. */
static bool copy_libraries(const char *program, int folder)
{
    AUTO(close) int fd = open(program, O_RDONLY);
    AUTO(free)
    char *command = memory_format("env -i LD_TRACE_LOADED_OBJECTS=1 /proc/self/fd/%d", fd);
    FILE *list = popen(command, "re");
    bool is_whole = list != NULL;
    for (char line[4096], name[256], path[4096]; list && fgets(line, sizeof line, list);) {
        if (sscanf(line, "%255s => %4095s", name, path) == 2)
            is_whole &= copy_file(path, folder, name);
        else if (sscanf(line, "%4095s", path) == 1 && path[0] == '/')
            is_whole &= copy_file(path, folder, KIT_LOADER_NAME);
    }
    return list && pclose(list) == 0 && is_whole;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* In a folder that others may write to, one of them could have put another in its place. */
static int open_own_folder(int parent, const char *name)
{
    int fd = open_folder(parent, name);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid())
        return fd;
    close_cleanup(&fd);
    return -1;
}

static void remove_kit(int parent, const char *name)
{
    int folder = open_own_folder(parent, name);
    if (folder < 0)
        return;
    files_empty_folder(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* The file that a process looks for comes last, so a kit that has it is whole. */
static bool make_kit(const struct kits *kits, int parent)
{
    struct statvfs status;
    if (fstatvfs(parent, &status) != 0 || status.f_flag & ST_NOEXEC ||
        mkdirat(parent, kits->name, FOR_EVERYONE) != 0)
        return false;
    AUTO(close) int folder = open_own_folder(parent, kits->name);
    if (fchmod(folder, FOR_EVERYONE) == 0 &&
        (!kits->needs_libraries || copy_libraries(kits->own_file, folder)) &&
        copy_file(kits->own_file, folder, path_base(kits->own_file)))
        return true;
    remove_kit(parent, kits->name);
    return false;
}

void kits_provide(struct kits *kits, pid_t pid)
{
    AUTO(free) char *path = memory_format("/proc/%d/root", pid);
    AUTO(close) int root = open(path, O_PATH | O_CLOEXEC);
    /* A process that has given up root hides that link, and mostly has the same root as dowse. */
    if (root < 0)
        root = open("/", O_PATH | O_CLOEXEC);
    struct stat status = {0};
    fstat(root, &status);
    VECTOR_EACH (kit, &kits->made) {
        if (kit->device == status.st_dev && kit->inode == status.st_ino) {
            u32_vector_push(&kit->users, pid);
            return;
        }
    }
    for (size_t i = 0; i < ARRAY_COUNT(kit_parents); i++) {
        struct kit kit = {status.st_dev, status.st_ino, open_folder(root, kit_parents[i] + 1), {0}};
        if (make_kit(kits, kit.parent_fd)) {
            u32_vector_push(&kit.users, pid);
            kit_vector_push(&kits->made, kit);
            return;
        }
        close_cleanup(&kit.parent_fd);
    }
}

static void drop(struct kits *kits, struct kit *kit)
{
    remove_kit(kit->parent_fd, kits->name);
    close(kit->parent_fd);
    u32_vector_deinit(&kit->users);
    *kit = kits->made.items[--kits->made.count];
}

void kits_release(struct kits *kits, pid_t pid)
{
    for (size_t i = kits->made.count; i-- > 0;) {
        struct u32_vector *users = &kits->made.items[i].users;
        VECTOR_KEEP(user, users, *user != (uint32_t)pid);
        if (!users->count)
            drop(kits, &kits->made.items[i]);
    }
}

void kits_deinit(struct kits *kits)
{
    while (kits->made.count)
        drop(kits, kits->made.items);
    kit_vector_deinit(&kits->made);
}
