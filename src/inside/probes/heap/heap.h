/* What the probes that record blocks share: each thread's place in the ledger, sites, the table of
 * live blocks and the ending. The functions that have the signature of a member of `struct probe`
 * can serve as that member. */
#pragma once

#include "probes/common.h"
#include "probes/heap/slots.h"
#include "process/threads.h"

/** An instruction of probes/heap/routines.h. */
struct routine_place {
    uint64_t pc, routine;
    struct cfi_row row;
};

/** The start of a thread's probe area. */
struct heap_thread {
    struct process_thread *record; /* one whose index is 0 stands in until the thread has its own */
    uint64_t stack_top;
    uint64_t usual_heap;          /* see private_heaps.h */
    _Atomic uint64_t taken_block; /* out of the table, and not yet with the client; or 0 */
    uint32_t mapping_site;        /* of the call of mmap or its kin that is under way, plus one */
    const struct unwind_frame *known_caller; /* during heap_site_of_frame */
    bool is_exiting, has_flushed; /* the second if it called exit, which flushes the streams */
    struct unwind_frame exit_caller;
    struct slot_cache slots;
    struct routine_place places[8]; /* that heap_program_frame has met */
};

static inline struct heap_thread *heap_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

/** probe_open, and the table of live blocks. If there is no room for that, it says so. */
bool heap_start_table(enum ledger_probe probe, const struct probe_start *how);

/** The same, and the heap. */
bool heap_start(enum ledger_probe probe, const struct probe_start *how, struct slots_client client);

/** The part of the next that leaves the allocator alone: the ledger's record, the ways to end, and
 *  the unwinder. */
void heap_follow_module(struct engine_module *module);

void heap_module_loaded(struct engine_module *module);
void heap_module_unloaded(struct engine_module *module);
void heap_thread_started(struct engine_thread *thread);
/** In a thread that is about to exit: keeps the name that it has by now. */
void heap_thread_ending(struct engine_thread *thread);

void heap_ending(struct engine_thread *thread, const struct engine_ending *ending);

/** Whether no other thread can still run. */
bool heap_thread_is_alone(const struct engine_thread *thread);

void heap_before_fork(void);

/** In the child, makes its ledger and counts what it has inherited. The probe completes the ledger
 *  and calls probe_finish_fork. */
void heap_after_fork(struct engine_thread *thread, long result);

bool heap_enter_slow(struct heap_thread *own);

/** Keeps dowse from reading the table until heap_leave, which is to be called in any case. Returns
 *  whether the ledger may be written. */
static inline bool heap_enter(struct heap_thread *own)
{
    bool is_open =
        likely(own->record->index && process.has_ledger && !process.ledger.header->attention) ||
        heap_enter_slow(own);
    own->record->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return is_open;
}

static inline void heap_leave(struct heap_thread *own)
{
    process_thread_leave(own->record);
}

/** At a function's first instruction: the frame of its caller. */
struct unwind_frame heap_caller_frame(const struct engine_thread *thread);

/** The thread's frame; within one of probes/heap/routines.h, that of its caller. Then *@routine is
 * the routine's address, and otherwise 0. */
struct unwind_frame heap_program_frame(struct engine_thread *thread, uint64_t *routine);

/* These need a heap_enter that returned true. They give 0 if there is no room. */

/** At a function's first instruction: the site of the call. */
static inline uint32_t heap_site(struct engine_thread *thread, enum allocator allocator)
{
    struct caller caller = {thread->registers[RSP] + 8, thread->registers[RBP]};
    return site_cache_find(&heap_thread(thread)->record->sites, caller, allocator);
}

uint32_t heap_site_of_frame(struct heap_thread *own, const struct unwind_frame *frame,
                            enum allocator allocator);

/** The site of the instruction that the thread is at, or 0. It does its own heap_enter. */
uint32_t heap_site_here(struct engine_thread *thread, enum allocator allocator);

extern const char __ehdr_start[], __etext[]; /* from the linker */

/** Whether @address is in the engine's executable, as probes/heap/routines.h is. */
static inline bool heap_is_own_code(uint64_t address)
{
    return range_contains((struct range){(uintptr_t)__ehdr_start, (uintptr_t)__etext}, address);
}
