/* A thread that a signal is about to kill, as dowse finds it while the thread waits: its frames,
 * and the fault that began it all. */
#pragma once

#include "base/buffer.h"
#include "capture/import/module_cache.h"
#include "heaps/stacks/code.h"
#include "ledger/reader/reader.h"
#include "recording/recording.h"

/** What the processor has objected to. */
struct scene_fault {
    int signal, code; /* as in a siginfo_t; the signal is 0 if there was no fault */
    uint64_t address;
    uint64_t error_code; /* of a page fault */
    uint64_t registers[CFI_REGISTER_COUNT];
    size_t frame; /* the first of the scene's that is not of a handler for it */
    bool was_caught;
};

struct crash_scene {
    struct target *target;
    struct target_code code;
    struct module_cache *cache;
    struct ledger_layout layout;
    struct ledger_signal signal;
    pid_t pid, tid;
    uint64_t thread_pointer;

    /* An address within the instruction of each frame, innermost first, without dowse's own. There
     * is at least one. */
    struct u64_vector pcs;
    uint32_t end; /* STACK_COMPLETE, STACK_CUT or STACK_BROKEN */
    struct scene_fault fault;

    /* Of the frames from the fault outwards, as far as they are on one stack. */
    uint64_t outermost_sp;
    uint64_t largest_frame_bytes;
    size_t largest_frame;
};

/** What a crash is put down to. The text is the program's too, and so is not safe to print. */
struct diagnosis {
    enum crash_cause cause;
    enum memory_access access;
    bool has_address;
    uint64_t address;
    struct buffer explanation, message;
};

/** @ledger is that of a process that waits for the answer to LETTER_ENDING. False if it is not
 *  dying of a signal, or cannot be read. scene_deinit is to be called in any case. */
bool scene_init(struct crash_scene *scene, const struct ledger *ledger, struct module_cache *cache);
void scene_deinit(struct crash_scene *scene);

/** The file of the module that holds @address, or NULL. *@offset is the address as the file has it,
 *  and without a module @address itself. */
struct known_module *scene_module(const struct crash_scene *scene, uint64_t address,
                                  uint64_t *offset);

/** The name of the function that holds @pc, or NULL. */
const char *scene_function(const struct crash_scene *scene, uint64_t pc);

/** Whether the process itself has sent the signal. */
static inline bool scene_is_self_sent(const struct crash_scene *scene)
{
    return scene->signal.code <= 0 && scene->signal.sender_pid == (uint32_t)scene->pid;
}

/** Appends the string at @address, up to a few hundred characters. */
void scene_append_text(const struct crash_scene *scene, uint64_t address, struct buffer *out);

/** Whether a page table could have an entry for @address. */
static inline bool address_is_canonical(uint64_t address)
{
    return (uint64_t)((int64_t)(address << 16) >> 16) == address;
}

/** Bits of a page fault's error code. */
enum {
    PAGE_FAULT_WAS_WRITE = 2,
    PAGE_FAULT_WAS_FETCH = 16
};

/* Each fills in a zeroed diagnosis. The first needs a fault, the second a SIGABRT that the process
 * has sent itself, and the third serves for any other signal. */

void diagnose_fault(struct crash_scene *scene, struct diagnosis *out);
void diagnose_abort(struct crash_scene *scene, struct diagnosis *out);
void diagnose_signal(const struct crash_scene *scene, struct diagnosis *out);
