#include "engine/linux/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include "base/syscall.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/load/loader.h"
#include "engine/load/modules.h"

static struct range pages_at(uint64_t start, uint64_t bytes)
{
    return (struct range){start, start + align_up(bytes, PAGE_BYTES)};
}

static void note_mmap(const long *arguments, uint64_t address)
{
    int protection = (int)arguments[2], flags = (int)arguments[3];
    regions_map(pages_at(address, arguments[1]), protection, flags & MAP_SHARED);
    if ((protection & PROT_EXEC) && !(flags & MAP_ANONYMOUS))
        modules_add_mapping(address, (int)arguments[4], arguments[5], false);
}

static void note_mprotect(const long *arguments)
{
    struct range pages = pages_at(arguments[0], arguments[1]);
    if (arguments[2] & PROT_GROWSDOWN)
        pages.start = loader_stack_floor(pages.start);
    regions_protect(pages, (int)arguments[2]);
}

static void note_shmat(const long *arguments, uint64_t address)
{
    struct shmid_ds segment = {0};
    RAW_SYSCALL(shmctl, arguments[0], IPC_STAT, (long)&segment);
    regions_map(pages_at(address, segment.shm_segsz), arguments[2] & SHM_EXEC ? PROT_EXEC : 0,
                true);
}

static void note_success(const struct system_call *call)
{
    switch (call->number) {
    case SYS_mmap:
        note_mmap(call->arguments, call->result);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        note_mprotect(call->arguments);
        break;
    case SYS_shmat:
        note_shmat(call->arguments, call->result);
        break;
    case SYS_madvise:
        if (call->arguments[2] == MADV_DONTNEED)
            regions_invalidate(pages_at(call->arguments[0], call->arguments[1]));
        break;
    default:
        break;
    }
}

/* Pages are forgotten before they go, since another thread may map something there at once. */
static long unmap(const long *arguments)
{
    struct range pages = pages_at(arguments[0], arguments[1]);
    if (pages.start % PAGE_BYTES == 0 && pages.end >> 47 == 0) {
        engine_lock();
        regions_unmap(pages);
        engine_unlock();
    }
    return raw_syscall6(SYS_munmap, arguments);
}

static long remap(const long *arguments)
{
    engine_lock();
    int protection = regions_protection(arguments[0]);
    bool is_shared = regions_is_shared(arguments[0]);
    long address = raw_syscall6(SYS_mremap, arguments);
    if (address >= 0 && (arguments[3] & MREMAP_DONTUNMAP))
        regions_invalidate(pages_at(arguments[0], arguments[1]));
    else if (address >= 0)
        regions_unmap(pages_at(arguments[0], arguments[1]));
    if (address >= 0)
        regions_map(pages_at(address, arguments[2]), protection, is_shared);
    engine_unlock();
    return address;
}

long mappings_call(struct system_call call)
{
    switch (call.number) {
    case SYS_munmap:
        return unmap(call.arguments);
    case SYS_mremap:
        return remap(call.arguments);
    case SYS_mlockall: /* or it would fill all that the engine has reserved */
        call.arguments[0] |= call.arguments[0] ? MCL_ONFAULT : 0;
        break;
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect: /* the engine reads what the program executes */
        call.arguments[2] |= call.arguments[2] & PROT_EXEC ? PROT_READ : 0;
        break;
    default:
        break;
    }
    call.result = raw_syscall6(call.number, call.arguments);
    if (call.result >= 0) {
        engine_lock();
        note_success(&call);
        engine_unlock();
    }
    return call.result;
}
