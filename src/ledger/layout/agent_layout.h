/* The agent is the tracker as `dowse attach` puts it into a running process. dowse maps and
 * relocates it by itself, at one of a few fixed places, just after the manifest that is described
 * here. All that is needed to take it out again is in that, since its dowse may have been killed.
 */
#pragma once

#include "ledger/layout/layout.h"

#define AGENT_FILE_NAME "libdowse-agent.so"
/** A later dowse may have to remove the agent, so any change to this file needs another value. */
#define AGENT_MAGIC UINT64_C(0x31612d6573776f64)
/** Below the addresses of private_memory.c, where no program has a reason to map anything. */
#define AGENT_FIRST_PLACE UINT64_C(0x550200000000)

enum {
    AGENT_PLACE_BYTES = 16 << 20,
    AGENT_PLACES = 256,
    AGENT_HOOKS_MAX = 512,
    AGENT_DOORWAYS_MAX = 16,
    AGENT_MODULES_MAX = 2048,
    AGENT_THREAD_BITS = 16,
    AGENT_THREADS = 1 << AGENT_THREAD_BITS,
    AGENT_THREAD_PROBES = 256,
    AGENT_LOCAL_BYTES = 32,
    AGENT_JUMP_BYTES = 5,
};

/** The agent's entry point takes the manifest and one of these. It keeps every register but the
 *  general ones that a call may change, and returns 0 or minus an error number. */
enum agent_order {
    /* It makes a pair of sockets. When that call returns, dowse is to have sent it the control file
     * and the ledger's. It leaves no descriptor open, whether they have come or not. */
    AGENT_START,
    /* It unmaps all its memory but its place. No thread may be inside it, or able to enter. */
    AGENT_STOP,
};

/** A function whose first bytes have become a jump. That leads to code in a doorway, which puts the
 *  address of this in r9, and jumps to `door`. */
struct agent_hook {
    uint64_t door; /* set by the agent */
    uint64_t entry;
    uint64_t original; /* to call in place of the entry */
    uint64_t attempt;  /* the same, but of a form of the function that never throws */
    uint8_t before[AGENT_JUMP_BYTES], jump[AGENT_JUMP_BYTES];
    char name[46];
};

/** A module that was loaded when dowse attached. */
struct agent_module {
    struct range range; /* it starts with the ELF header */
    uint32_t path;      /* in `texts` */
};

/** In place of thread-local storage, which only the program's loader could give. */
struct agent_thread {
    _Alignas(64) _Atomic uint64_t thread_pointer;
    void *record;
    const struct agent_hook *hook; /* of the call that is being served */
    volatile bool is_inside;       /* it has a frame of the agent's on its stack */
    _Alignas(AGENT_LOCAL_BYTES) uint64_t locals[AGENT_LOCAL_BYTES / sizeof(uint64_t)];
};

/** A thread's entry is among the AGENT_THREAD_PROBES from here on, and before any unused one. */
static inline uint64_t agent_thread_place(uint64_t thread_pointer)
{
    return thread_pointer * 0x9e3779b97f4a7c15U >> (64 - AGENT_THREAD_BITS);
}

struct agent_manifest {
    uint64_t magic;
    uint64_t entry_point;
    struct range place, code;
    uint64_t control_address, phase_address; /* set by the agent */
    uint32_t hook_count, module_count;
    struct range doorways[AGENT_DOORWAYS_MAX]; /* mappings within reach of the hooks' jumps */

    uint32_t is_glibc; /* and there is no other allocator */
    uint32_t clears_leftovers;
    uint32_t tid_offset; /* from a thread pointer to where the C library keeps that thread's ID */
    uint32_t program;    /* among the modules */
    uint64_t main_stack_top;
    uint64_t find_object; /* glibc's _dl_find_object, which takes no lock; or 0 */
    struct range loader;
    struct range program_eh_frame; /* if the program has no index of it */
    uint32_t folder;               /* in `texts`: the working folder */

    struct agent_hook hooks[AGENT_HOOKS_MAX];
    struct agent_module modules[AGENT_MODULES_MAX];
    char texts[256 << 10];
    struct agent_thread threads[AGENT_THREADS + AGENT_THREAD_PROBES];
};
