/* The tracker of `dowse attach`. It is linked with no library and has no thread-local storage, so
 * it needs nothing of the program's loader, and it takes no lock. It counts with the functions of
 * tracker/record.h, and so defines the variables that those read. */
#pragma once

#include "ledger/layout/agent_layout.h"
#include "tracker/tracker.h"

extern __attribute__((visibility("hidden"))) struct agent_manifest *agent_manifest;

/** Gives each hook its door. False if one has a name that is unknown. */
bool doors_start(void);

/** For AGENT_START. */
void agent_modules_start(void);

/** To be called for each block that the loader frees, since that may be a module's link map. */
void agent_modules_loader_freed(const void *block);

/** Makes @frame that of the first caller that is outside the agent. */
void agent_modules_leave_agent(struct unwind_frame *frame);

/** The calling thread's entry, which is made if it has none. NULL if there is no room. */
struct agent_thread *agent_thread_find(void);

/** Makes sure that the entry has a record, and that this belongs to the calling thread. */
bool agent_thread_prepare(struct agent_thread *self);

static inline uint64_t agent_thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

/** A new thread mostly has the thread pointer of one that has ended, so this tells them apart. */
static inline pid_t agent_thread_id(uint64_t thread_pointer)
{
    return *(const pid_t *)(thread_pointer + agent_manifest->tid_offset);
}
