/* Usage: holders PLACE. Loses one block, and keeps another from a place that is easy to overlook.
 */
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "evidence.h"

#define HUGE_BYTES ((size_t)64 << 30)

enum {
    PAGE = 4096,
    GUARD_INSTALL = 102, /* from Linux 6.13 on */
    MEMFD_SECRET = 447
};

static _Alignas(PAGE) void *global_page[PAGE / 8];
static void **volatile holder;

static void **share(const char *place, size_t bytes)
{
    if (strstr(place, "anonymous"))
        return map(bytes, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (strstr(place, "sysv")) {
        int segment = shmget(IPC_PRIVATE, bytes, SHM_NORESERVE | 0600);
        void *start = shmat(segment, NULL, 0);
        shmctl(segment, IPC_RMID, NULL);
        require(start != (void *)-1, "shmat");
        return start;
    }
    int file = strstr(place, "memfd")    ? memfd_create("holder", 0)
               : strstr(place, "secret") ? (int)syscall(MEMFD_SECRET, 0)
                                         : open("holder.data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    require(file >= 0 && ftruncate(file, (off_t)bytes) == 0, place);
    return map(bytes, MAP_SHARED, file);
}

/* With `forked` the child is the one to look at, and it has never touched the page. With `clean`
 * the block is held from elsewhere too, and none is lost. */
static void hold_shared(const char *place)
{
    size_t bytes = strstr(place, "huge") ? HUGE_BYTES : 4 * PAGE;
    holder = share(place, bytes);
    keep(&holder[bytes / 8 / 4 * 3]);
    if (strstr(place, "clean"))
        sink = holder[bytes / 8 / 4 * 3];
    if (strstr(place, "readonly"))
        mprotect(holder, bytes, PROT_READ);
    if (strstr(place, "dropped"))
        madvise(holder, bytes, MADV_DONTNEED);
    if (strstr(place, "forked") && fork() != 0) {
        wait(NULL);
        exit(0);
    }
}

static void hold_protected(const char *place)
{
    size_t bytes = strstr(place, "large") ? 1 << 20 : 3 * PAGE;
    if (strstr(place, "block"))
        holder = memset(aligned_alloc(PAGE, bytes), 0, bytes);
    else if (strstr(place, "global"))
        holder = global_page;
    else
        holder = map(bytes = strstr(place, "huge") ? HUGE_BYTES : bytes,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (strstr(place, "guard")) {
        keep(&holder[2 * PAGE / 8]);
        require(madvise(&holder[PAGE / 8], PAGE, GUARD_INSTALL) == 0, "MADV_GUARD_INSTALL");
        return;
    }
    keep(&holder[1]);
    require(mprotect(holder, strstr(place, "huge") ? bytes : PAGE, PROT_NONE) == 0, "mprotect");
}

APART static void tag(void *volatile *place, uint64_t bits)
{
    *place = (void *)((uintptr_t)*place | bits);
}

int main(int count, char **words)
{
    require(count == 2, "usage");
    const char *place = words[1];
    if (strstr(place, "shared")) {
        hold_shared(place);
    } else if (strstr(place, "tagged")) {
        holder = strstr(place, "block") ? calloc(1, 8) : global_page;
        keep(holder);
        tag(holder, strstr(place, "nan") ? UINT64_C(0xfff98) << 44 : UINT64_C(0x1234) << 48);
    } else {
        hold_protected(place);
    }
    if (!strstr(place, "clean"))
        lose();
    finish();
}
