/* Tells a probe what is written without an instruction of the program's: its `memory_written` and
 * `registers_written`. Both run in the thread concerned, after the write and before the program can
 * see it. A system call's writes come before its `after_system_call`.
 *
 * Where the engine serves a system call itself, the bytes are also told as WRITE_BY_ENGINE. So are
 * the IDs that clone stores, and just before the call, since the new thread may read them at once.
 *
 * A read through io_uring is told in full before the call that submits it, and so is one through
 * io_submit that buffers/aio.c cannot remember. Nothing is told of what the kernel writes later by
 * itself: io_uring's rings, and a thread's ID and robust futexes when it ends. Nor of what
 * buffers_unknown_arguments stands for. */
#pragma once

#include "engine/engine.h"

struct register_write {
    enum write_cause cause;
    uint16_t general; /* a bit for each enum reg */
    bool has_flags;
    bool has_vectors; /* all vector, mask and x87 registers */
    uint64_t old_rsp; /* if rsp is among them; 0 for a new thread */
};

/** Tells of the reads that the program has handed to io_uring without a system call, through a
 *  polled ring or a ring of buffers. Returns whether there were any. The engine does this around
 *  every system call, and a probe may do it before it concludes that nothing has written some
 *  memory. The caller holds no lock. */
bool writes_catch_up(struct engine_thread *thread);

/* For the engine. */

static inline void writes_tell_memory(uint64_t address, uint64_t bytes, enum write_cause cause)
{
    if (engine.probe->memory_written && bytes)
        engine.probe->memory_written(thread_current(), (struct range){address, address + bytes},
                                     cause);
}

static inline void writes_tell_registers(struct engine_thread *thread, struct register_write write)
{
    if (unlikely(engine.probe->registers_written))
        engine.probe->registers_written(thread, &write);
}

static inline struct register_write writes_of_all_registers(enum write_cause cause,
                                                            uint64_t old_rsp)
{
    return (struct register_write){cause, UINT16_MAX, true, true, old_rsp};
}

/** Around a system call that is not to be restarted. The first notes what the call will overwrite
 *  and the second needs. */
void writes_before_system_call(struct engine_thread *thread, const struct system_call *call);
void writes_after_system_call(struct engine_thread *thread, const struct system_call *call);
