#include "engine/linux/mappings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/syscall.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "engine/load/loader.h"
#include "engine/load/modules.h"
#include "engine/message.h"
#include "ledger/writer/footprint.h"

/* Where the kernel looks for room with that flag. */
#define MAP_32BIT_RANGE ((struct range){UINT64_C(1) << 30, UINT64_C(2) << 30})

enum {
    CLASHES_NAMED = 8
};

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

static struct range pages_of_segment(const long *arguments, uint64_t address)
{
    struct shmid_ds segment = {0};
    RAW_SYSCALL(shmctl, arguments[0], IPC_STAT, (long)&segment);
    return pages_at(align_down(address, PAGE_BYTES), segment.shm_segsz);
}

static void note(const struct system_call *call)
{
    /* madvise acts on what is mapped, and only then complains about the rest. */
    if (call->result < 0 && (call->number != SYS_madvise || call->result != -ENOMEM))
        return;
    engine_lock();
    switch (call->number) {
    case SYS_mmap:
        note_mmap(call->arguments, call->result);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        note_mprotect(call->arguments);
        break;
    case SYS_shmat:
        regions_map(pages_of_segment(call->arguments, call->result),
                    call->arguments[2] & SHM_EXEC ? PROT_EXEC : 0, true);
        break;
    case SYS_madvise:
        if (call->arguments[2] == MADV_DONTNEED)
            regions_invalidate(pages_at(call->arguments[0], call->arguments[1]));
        break;
    default:
        break;
    }
    engine_unlock();
}

static long refuse(struct range wanted, struct range own, int error_number)
{
    static _Atomic unsigned count;
    const char *part = range_contains(space_plan.heap, own.start)    ? "heap"
                       : range_contains(space_plan.zeros, own.start) ? "shadow"
                                                                     : "own memory";
    if (count++ < CLASHES_NAMED)
        message_warn(MESSAGE("The program cannot map 0x%lx to 0x%lx: dowse's %s is at 0x%lx.",
                             wanted.start, wanted.end, part, own.start));
    return -error_number;
}

/* Under the lock of the address space, for a call that the program's limits may refuse. */
static long call_within_limits(const struct system_call *call)
{
    bool is_charged = space_plan.heap_bytes && footprint_has_own_limit();
    if (is_charged)
        footprint_charge(space_plan.heap_bytes());
    long result = raw_syscall6(call->number, call->arguments);
    if (is_charged)
        footprint_charge(0);
    return result;
}

/* For a call that maps @wanted, which is empty if the kernel chooses. It fails with @error_number
 * if dowse is there. With an @error_number of 0 the address is a hint, and is dropped. */
static long map_at(struct system_call call, struct range wanted, int error_number)
{
    if (wanted.start >= wanted.end && !footprint_has_own_limit())
        return raw_syscall6(call.number, call.arguments);
    space_lock();
    struct range own = space_make_way(wanted);
    bool is_clash = own.start < own.end;
    if (is_clash && !error_number)
        call.arguments[0] = 0;
    long result = is_clash && error_number ? 0 : call_within_limits(&call);
    space_unlock();
    return is_clash && error_number ? refuse(wanted, own, error_number) : result;
}

static long map(struct system_call call)
{
    long flags = call.arguments[3];
    struct range wanted =
        call.arguments[0] ? pages_at(align_down(call.arguments[0], PAGE_BYTES), call.arguments[1])
                          : pages_at(0, flags & MAP_FIXED ? call.arguments[1] : 0);
    if ((flags & MAP_32BIT) && !call.arguments[0] && !(flags & MAP_FIXED))
        wanted = MAP_32BIT_RANGE;
    return map_at(call, wanted,
                  flags & MAP_FIXED_NOREPLACE ? EEXIST
                  : flags & MAP_FIXED         ? ENOMEM
                                              : 0);
}

static struct range own_part_of(struct range range)
{
    space_lock();
    struct range own = space_make_way(range);
    space_unlock();
    return own;
}

static long remap(struct system_call call)
{
    const long *arguments = call.arguments;
    struct range old = pages_at(arguments[0], arguments[1]);
    struct range own = own_part_of(pages_at(arguments[0], max_u64(arguments[1], 1)));
    if (own.start < own.end)
        return -EFAULT;
    bool is_fixed = arguments[3] & MREMAP_FIXED;
    if (!is_fixed) /* it may grow where it is */
        own_part_of(pages_at(arguments[0], arguments[2]));
    engine_lock();
    int protection = regions_protection(old.start);
    bool is_shared = regions_is_shared(old.start);
    long address = map_at(call, pages_at(arguments[4], is_fixed ? arguments[2] : 0), ENOMEM);
    if (address >= 0 && (arguments[3] & MREMAP_DONTUNMAP))
        regions_invalidate(old);
    else if (address >= 0)
        regions_unmap(old);
    if (address >= 0)
        regions_map(pages_at(address, arguments[2]), protection, is_shared);
    engine_unlock();
    return address;
}

/* Makes @call for its pages up to the first that are dowse's, and returns those. The lock keeps
 * dowse from mapping anything in a gap meanwhile. Calls that change no mapping may take long, and
 * do without. */
static struct range call_on_first_part(struct system_call *call, struct range pages)
{
    bool changes = call->number == SYS_munmap || call->number == SYS_mprotect ||
                   call->number == SYS_pkey_mprotect || call->number == SYSTEM_CALL_MSEAL;
    space_lock();
    struct range own = space_make_way(pages);
    if (!changes)
        space_unlock();
    call->arguments[0] = pages.start;
    call->arguments[1] = own.start - pages.start;
    if (call->number == SYS_munmap)
        call->result = own.start > pages.start ? raw_syscall6(call->number, call->arguments) : 0;
    else if (call->number == SYSTEM_CALL_MSEAL && own.start < own.end)
        call->result = -ENOMEM; /* it seals all or nothing */
    else
        call->result =
            changes ? call_within_limits(call) : raw_syscall6(call->number, call->arguments);
    if (changes)
        space_unlock();
    return own;
}

/* Code is forgotten only once it is gone. Until then the lock holds back any thread that has
 * mapped something new there. */
static long unmap(struct system_call call, struct range pages)
{
    engine_lock();
    bool has_code = regions_overlap(pages);
    if (!has_code)
        engine_unlock();
    for (call.result = 0; pages.start < pages.end && call.result == 0;) {
        struct range own = call_on_first_part(&call, pages);
        if (has_code && call.result == 0)
            regions_unmap((struct range){pages.start, own.start});
        pages.start = own.end;
    }
    if (has_code)
        engine_unlock();
    return call.result;
}

/* For the program, dowse's memory is a gap. madvise goes on past one, and the others stop there. */
static long call_on_pages(struct system_call call)
{
    struct range pages = pages_at(call.arguments[0], call.arguments[1]);
    if (call.number == SYS_mlock || call.number == SYS_mlock2 || call.number == SYS_munlock)
        pages = (struct range){align_down(pages.start, PAGE_BYTES),
                               align_up(pages.start + call.arguments[1], PAGE_BYTES)};
    if (pages.start % PAGE_BYTES || pages.start >= pages.end ||
        (call.number == SYS_munmap && pages.end > USER_ADDRESSES_END))
        return raw_syscall6(call.number, call.arguments);
    if (call.number == SYS_munmap)
        return unmap(call, pages);
    long result = 0;
    do {
        struct range own = call_on_first_part(&call, pages);
        note(&call);
        if (call.result < 0 && call.result != -ENOMEM)
            return call.result;
        result = own.start < own.end ? -ENOMEM : result ?: call.result;
        pages.start = own.end;
    } while (call.number == SYS_madvise && pages.start < pages.end);
    return result;
}

long mappings_call(struct system_call call)
{
    long *arguments = call.arguments;
    if (call.number == SYS_mmap || call.number == SYS_mprotect || call.number == SYS_pkey_mprotect)
        arguments[2] |= arguments[2] & PROT_EXEC ? PROT_READ : 0; /* the engine reads code */
    switch (call.number) {
    case SYS_mmap:
        call.result = map(call);
        break;
    case SYS_shmat:
        call.result = map_at(
            call, arguments[1] ? pages_of_segment(arguments, arguments[1]) : (struct range){0},
            EINVAL);
        break;
    case SYS_brk:
        return map_at(call, (struct range){0}, 0);
    case SYS_mremap:
        return remap(call);
    case SYS_mlockall: /* or it would fill all of the engine's tables */
        arguments[0] |= arguments[0] ? MCL_ONFAULT : 0;
        return raw_syscall6(call.number, arguments);
    default:
        return call_on_pages(call);
    }
    note(&call);
    return call.result;
}
