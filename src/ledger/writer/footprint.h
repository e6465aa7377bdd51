/* The memory that dowse maps in a watched process, kept off the program's RLIMIT_AS and
 * RLIMIT_DATA.
 *
 * The kernel's soft limit is the program's plus dowse's footprint, so the kernel still refuses what
 * it would refuse to the program alone. A hard limit cannot be raised again, so the kernel gets a
 * huge one that encodes the program's. Only a hard limit that the process started with binds dowse
 * too. Safe in a signal handler and after a fork. */
#pragma once

#include <sys/resource.h>

#include "base/macros.h"

/** Takes over the limits that the process started with. */
void footprint_start(void);

/** In a process that is not watched after all: leaves the limits to the kernel again. */
void footprint_give_up(void);

/** What the kernel leaves to dowse and the program together, or UINT64_MAX. */
uint64_t footprint_room(void);

/** Whether addresses count, so that nothing may be mapped before it is needed. */
static inline bool footprint_is_tight(void)
{
    return footprint_room() != UINT64_MAX;
}

/** Counts @bytes more, or fewer, as dowse's. Private writable memory is data. Count what is
 *  mapped before mapping it, or the program's other threads may be refused in between. */
void footprint_add(int64_t bytes, bool is_data);

/** A system call that maps memory for dowse, which the program's limits do not stop. */
long footprint_call(long number, const long arguments[6]);

/** footprint_add, and footprint_call for mmap. */
long footprint_map(uint64_t address, uint64_t bytes, int protection, int flags, long fd,
                   uint64_t offset);
void footprint_unmap(struct range range, bool is_data);

/** Lengthens the shared mapping of a file, which ends at @end, to @wanted_end. Threads may race to
 *  do so. Returns 0, or minus the error number. */
long footprint_extend(uint64_t end, uint64_t wanted_end);

/** Whether prlimit with these arguments is for footprint_prlimit. */
bool footprint_manages(int pid, int resource);

/** prlimit, as the program sees it. A guest is another process in this one's memory, such as the
 *  child of a vfork. Returns 0, or minus the error number. */
long footprint_prlimit(int resource, const struct rlimit *wanted, struct rlimit *old,
                       bool is_guest);

/** Whether the program has a limit below the one that it shares with dowse. */
bool footprint_has_own_limit(void);

/** Until the next call, counts @bytes of dowse's memory as the program's after all. */
void footprint_charge(uint64_t bytes);

/** Whether the program would be within its own limits if it had @bytes more. */
bool footprint_allows(uint64_t bytes);

enum footprint_heir {
    HEIR_UNWATCHED,
    HEIR_TRACKER,
    HEIR_ENGINE
};

/** Just before an exec of @path, as execveat takes it; NULL for the engine. If that fails,
 *  footprint_resume takes the limits back. */
void footprint_hand_on(enum footprint_heir heir, int folder, const char *path);
void footprint_resume(void);
