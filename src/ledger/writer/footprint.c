#include "ledger/writer/footprint.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"

/* No process can reach a limit of this size. */
#define BEYOND_REACH (UINT64_C(1) << 47)
/* The kernel's limit is this much above the program's, where it only carries that along. */
#define ENCODING (UINT64_C(0x4d05) << 48)

enum {
    SHARE_ADDRESSES,
    SHARE_DATA,
    SHARE_COUNT
};

enum {
    /* What the program must leave to dowse of a limit that binds both. */
    RESERVE_SHARE = 16,
    RESERVE_BYTES_MAX = 32 << 20,
    /* Another thread may lower the limit again just after this one has lifted it. */
    LIFTS_MAX = 16,
};

static const int resources[SHARE_COUNT] = {RLIMIT_AS, RLIMIT_DATA};

static struct program_limits {
    long pid; /* of the guest */
    struct rlimit limits[SHARE_COUNT];
    bool is_managed[SHARE_COUNT]; /* the kernel has other values */
} of_process, of_guest;

static _Atomic uint64_t own_bytes[SHARE_COUNT], charged_bytes;
static _Atomic long turn_pid;
static uint64_t room = UINT64_MAX;

static uint64_t encode(uint64_t limit)
{
    return limit < BEYOND_REACH ? limit + ENCODING : limit;
}

static uint64_t decode(uint64_t limit)
{
    return limit - ENCODING < BEYOND_REACH ? limit - ENCODING : limit;
}

static struct program_limits *current(void)
{
    return of_guest.pid && of_guest.pid == RAW_SYSCALL(getpid, 0) ? &of_guest : &of_process;
}

static struct rlimit kernel_limit(unsigned share)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    RAW_SYSCALL(prlimit64, 0, resources[share], 0, (long)&limit);
    return limit;
}

static long set_kernel_limit(unsigned share, uint64_t soft, uint64_t hard)
{
    const struct rlimit limit = {min_u64(soft, hard), hard};
    return RAW_SYSCALL(prlimit64, 0, resources[share], (long)&limit);
}

static uint64_t soft_limit_for(unsigned share)
{
    uint64_t soft = current()->limits[share].rlim_cur, charged = charged_bytes;
    if (soft >= BEYOND_REACH)
        return soft;
    return soft > charged ? soft - charged + own_bytes[share] : 1;
}

/* Without this, a thread could set a value that another has just outdated and already relies on. A
 * turn that another process has, as after a fork, does not count. Returns the signal mask. */
static uint64_t begin_turn(void)
{
    const uint64_t all = UINT64_MAX;
    uint64_t mask = 0;
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&mask, sizeof mask);
    long pid = RAW_SYSCALL(getpid, 0);
    while (atomic_exchange(&turn_pid, pid) == pid)
        RAW_SYSCALL(sched_yield, 0);
    return mask;
}

static void end_turn(uint64_t mask)
{
    turn_pid = 0;
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

static void apply(bool keeps_reserve)
{
    if (!current()->is_managed[SHARE_ADDRESSES] && !current()->is_managed[SHARE_DATA])
        return;
    uint64_t mask = begin_turn();
    for (unsigned share = 0; share < SHARE_COUNT; share++) {
        if (!current()->is_managed[share])
            continue;
        uint64_t hard = kernel_limit(share).rlim_max, most = hard, soft;
        if (keeps_reserve && hard < BEYOND_REACH)
            most -= min_u64(hard / RESERVE_SHARE, RESERVE_BYTES_MAX);
        do { /* Another thread may have set a newer value in between. */
            soft = soft_limit_for(share);
            set_kernel_limit(share, min_u64(soft, most), hard);
        } while (soft != soft_limit_for(share));
    }
    end_turn(mask);
}

void footprint_resume(void)
{
    apply(true);
}

static void take_over(struct program_limits *program, unsigned share)
{
    struct rlimit limit = kernel_limit(share);
    program->limits[share] = (struct rlimit){decode(limit.rlim_cur), decode(limit.rlim_max)};
    program->is_managed[share] = program->limits[share].rlim_cur < BEYOND_REACH;
}

void footprint_start(void)
{
    for (unsigned share = 0; share < SHARE_COUNT; share++) {
        take_over(&of_process, share);
        uint64_t hard = kernel_limit(share).rlim_max;
        if (hard < BEYOND_REACH)
            room = min_u64(room, hard);
    }
    footprint_resume();
}

uint64_t footprint_room(void)
{
    return room;
}

void footprint_add(int64_t bytes, bool is_data)
{
    own_bytes[SHARE_ADDRESSES] += bytes;
    if (is_data)
        own_bytes[SHARE_DATA] += bytes;
    footprint_resume();
}

static bool lift(void)
{
    bool is_lifted = false;
    for (unsigned share = 0; share < SHARE_COUNT; share++)
        if (current()->is_managed[share])
            is_lifted |= set_kernel_limit(share, RLIM_INFINITY, kernel_limit(share).rlim_max) == 0;
    return is_lifted;
}

long footprint_call(long number, const long arguments[6])
{
    long result = raw_own_syscall(number, arguments);
    unsigned lifts = 0;
    for (; result == -ENOMEM && lifts < LIFTS_MAX && lift(); lifts++)
        result = raw_own_syscall(number, arguments);
    if (lifts)
        footprint_resume();
    return result;
}

long footprint_map(uint64_t address, uint64_t bytes, int protection, int flags, long fd,
                   uint64_t offset)
{
    bool is_data = (protection & PROT_WRITE) && !(flags & MAP_SHARED);
    footprint_add(align_up(bytes, PAGE_BYTES), is_data);
    long result =
        footprint_call(SYS_mmap, (const long[6]){address, bytes, protection, flags, fd, offset});
    if (result < 0)
        footprint_add(-align_up(bytes, PAGE_BYTES), is_data);
    return result;
}

void footprint_unmap(struct range range, bool is_data)
{
    if (RAW_SYSCALL(munmap, range.start, range_size(range)) == 0)
        footprint_add(-align_up(range_size(range), PAGE_BYTES), is_data);
}

/* With an old size of 0, mremap maps the file again from that page on, and needs no descriptor. */
long footprint_extend(uint64_t end, uint64_t wanted_end)
{
    long last = end - PAGE_BYTES, bytes = wanted_end - last;
    footprint_add(bytes, false);
    long copy = footprint_call(SYS_mremap, (const long[6]){last, 0, bytes, MREMAP_MAYMOVE});
    long result =
        copy < 0 ? copy
                 : RAW_SYSCALL(mremap, copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, last);
    if (copy >= 0 && result < 0)
        RAW_SYSCALL(munmap, copy, bytes);
    footprint_add(result < 0 ? -bytes : -(long)PAGE_BYTES, false);
    return result < 0 ? result : 0;
}

/* The encoding keeps the order of limits, so mostly the kernel says who may raise one. */
static long set_hard_limit(unsigned share, uint64_t old, uint64_t wanted)
{
    struct rlimit limit = kernel_limit(share);
    if (limit.rlim_max >= encode(old))
        return set_kernel_limit(share, limit.rlim_cur, encode(wanted));
    if (wanted > limit.rlim_max)
        return set_kernel_limit(share, limit.rlim_cur, wanted);
    return wanted <= old || RAW_SYSCALL(geteuid, 0) == 0 ? 0 : -EPERM;
}

bool footprint_manages(int pid, int resource)
{
    return (resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
           (!pid || pid == RAW_SYSCALL(getpid, 0) || pid == RAW_SYSCALL(gettid, 0));
}

long footprint_prlimit(int resource, const struct rlimit *wanted, struct rlimit *old, bool is_guest)
{
    unsigned share = resource == RLIMIT_AS ? SHARE_ADDRESSES : SHARE_DATA;
    struct program_limits *program = current();
    if (is_guest && wanted && program != &of_guest) {
        of_guest = of_process;
        of_guest.pid = RAW_SYSCALL(getpid, 0);
        program = &of_guest;
    }
    if (!program->is_managed[share])
        take_over(program, share);
    *old = program->limits[share];
    if (!wanted)
        return 0;
    long result = wanted->rlim_cur > wanted->rlim_max
                      ? -EINVAL
                      : set_hard_limit(share, old->rlim_max, wanted->rlim_max);
    if (result == 0) {
        program->limits[share] = *wanted;
        program->is_managed[share] = true;
        footprint_resume();
    }
    return result;
}

bool footprint_has_own_limit(void)
{
    const struct program_limits *program = current();
    for (unsigned share = 0; share < SHARE_COUNT; share++)
        if (program->limits[share].rlim_cur < min_u64(room, BEYOND_REACH))
            return true;
    return false;
}

void footprint_charge(uint64_t bytes)
{
    charged_bytes = bytes;
    footprint_resume();
}

/* Only the kernel knows how much the program has mapped. */
bool footprint_allows(uint64_t bytes)
{
    charged_bytes = bytes;
    apply(false);
    long page = RAW_SYSCALL(mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page >= 0)
        RAW_SYSCALL(munmap, page, PAGE_BYTES);
    footprint_charge(0);
    return page >= 0;
}

static void hand_on(enum footprint_heir heir, bool may_lower)
{
    for (unsigned share = 0; share < SHARE_COUNT; share++) {
        struct rlimit limit = current()->limits[share];
        if (!current()->is_managed[share])
            continue;
        uint64_t hard = kernel_limit(share).rlim_max;
        bool is_encoded = heir != HEIR_UNWATCHED && hard >= encode(limit.rlim_max);
        /* The tracker may never start, so the soft limit that it gets is the real one. */
        set_kernel_limit(
            share, is_encoded && heir == HEIR_ENGINE ? encode(limit.rlim_cur) : limit.rlim_cur,
            is_encoded || !may_lower ? hard : limit.rlim_max);
    }
}

enum file_kind {
    FILE_UNRUNNABLE,
    FILE_STATIC,
    FILE_OTHER
};

static enum file_kind kind_of_file(int folder, const char *path)
{
    if (*path && RAW_SYSCALL(faccessat, folder, (long)path, X_OK) != 0)
        return FILE_UNRUNNABLE;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[8]; /* the interpreter comes before all that are loaded */
    } head = {0};
    long fd =
        *path ? RAW_SYSCALL(openat, folder, (long)path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : folder;
    if (fd < 0)
        return FILE_OTHER;
    RAW_SYSCALL(pread64, fd, (long)&head, sizeof head, 0);
    if (*path)
        RAW_SYSCALL(close, fd);
    if (memcmp(&head, ELFMAG, SELFMAG) != 0)
        return memcmp(&head, "#!", 2) == 0 ? FILE_OTHER : FILE_UNRUNNABLE;
    for (size_t i = 0; i < ARRAY_COUNT(head.segments); i++)
        if (head.segments[i].p_type == PT_INTERP)
            return FILE_OTHER;
    return head.header.e_phoff == sizeof head.header ? FILE_STATIC : FILE_OTHER;
}

/* A hard limit that is lowered stays so if the exec fails, and then binds dowse too. So that is not
 * done for a file that looks as if it will fail. */
void footprint_hand_on(enum footprint_heir heir, int folder, const char *path)
{
    if (!current()->is_managed[SHARE_ADDRESSES] && !current()->is_managed[SHARE_DATA])
        return;
    enum file_kind kind = path ? kind_of_file(folder, path) : FILE_OTHER;
    hand_on(kind == FILE_STATIC ? HEIR_UNWATCHED : heir, kind != FILE_UNRUNNABLE);
}

void footprint_give_up(void)
{
    hand_on(HEIR_UNWATCHED, true);
    of_process = (struct program_limits){0};
}
