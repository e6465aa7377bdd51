/* The engine as a whole: how it starts, and the state that all its parts share. */
#pragma once

#include "base/map.h"
#include "engine/probe.h"

/** Ways to make rare paths common, named in the program's DOWSE_ENGINE_STRESS. */
struct stress {
    bool single; /* one instruction to a block */
    bool tiny;   /* a cache that is always about to fill */
    bool spills; /* flags are never dead, and nothing is within reach of rip */
    bool verify; /* all code may change */
};

struct engine {
    const struct probe *probe;
    struct stress stress;
    enum reg counter_register; /* one of the next; or NO_REGISTER */
    uint16_t reserved;         /* the registers that added code has for itself: see code/loans.h */
    const char *probe_name, *settings; /* handed on at exec */
    char own_path[4096], executable[4096];
    struct {
        uint64_t device, inode;
    } executable_file;
    /** A probe's `start` may set this. It waits until dowse has caught up with which executables
     *  run, and returns the ID of a process that has this one as its own; or else no positive
     *  number. @fd is the executable at the first call, and -1 at the others. */
    int (*ask_for_keeper)(int fd);
    _Atomic uint64_t lock_owner;
    _Atomic uint32_t lock_word;
    uint32_t lock_depth;
};

extern struct engine engine;

/** Calls a member of the probe, if it has that one. */
#define PROBE_TELL(member, ...) (engine.probe->member ? engine.probe->member(__VA_ARGS__) : (void)0)

/** Runs the program under @probe. @argv is the engine's own: see ledger/layout/command.h. */
_Noreturn void engine_run(const struct probe *probe, int argc, char **argv);

/** The one lock, over the cache, modules, hooks, threads and signal actions. It nests. */
void engine_lock(void);
void engine_unlock(void);

/** A plain lock, for which a zeroed word is free. */
void engine_take_word(_Atomic uint32_t *word);
void engine_release_word(_Atomic uint32_t *word);

/** Ends the process for want of memory. */
_Noreturn void engine_run_out(void);

/** Zeroed pages that are never roots. Ends the process if there are none. Under a tight limit a
 *  table of megabytes is mapped as it is touched, so the kernel must not be the first to touch it,
 *  nor may code that runs before signals_init or with all signals blocked. */
void *engine_allocate(size_t bytes);

/** For a table that fills from its start. It is mapped at once, beside the program's libraries, and
 *  what is used comes in huge pages. */
void *engine_allocate_huge(size_t bytes);

/** After a fault at @address, where nothing is mapped: true if that was such a touch. */
bool engine_fill(uint64_t address);

/** Sets the value for a key. Ends the process if there is no memory. */
void engine_map_set(struct map *map, uint64_t key, uint32_t subkey, uint32_t value);
