/* The part of `check` that finds uses of uninitialised values. docs/uninitialised.md says how.
 *
 * Only undefined_start may be called unless `mirror_is_on`. */
#pragma once

#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/undefined/contents.h"

/** Maps the mirror, and adds what it needs to the engine's probe. Without room it says so. */
void undefined_start(void);

/** With no lock held: if the mirror is in trouble, goes on without it and says so. */
void undefined_attend(void);

void undefined_before_system_call(struct engine_thread *thread, const struct system_call *call);
void undefined_after_system_call(const struct system_call *call);

/* Unlike the rest, these two are for a mirror that has gone off too. */

/** If it is in trouble, stops all threads to unmap it. */
void undefined_retire(struct engine_thread *thread);

/** Retires it if the call is to map something in its place. */
void undefined_make_way(struct engine_thread *thread, const struct system_call *call);

static inline struct undefined_thread *undefined_thread(struct engine_thread *thread)
{
    return &check_thread(thread)->undefined;
}

/** Before origins are looked for: tells them where the program is. */
static inline struct undefined_thread *undefined_enter(struct engine_thread *thread)
{
    struct undefined_thread *own = undefined_thread(thread);
    own->pc = thread->rip;
    own->sp = thread->registers[RSP];
    own->block.end = own->block.start;
    return own;
}

/** The undefined bits of a general register. */
static inline uint64_t undefined_in_register(const struct undefined_thread *own, enum reg reg)
{
    const struct undefined_registers *registers = &own->now.registers;
    return reg != RSP && registers->tainted >> reg & 1 ? registers->general[reg] : 0;
}

/** Reports a use of an undefined value at @frame. @mistake needs neither a kind nor an origin. */
void undefined_report(struct engine_thread *thread, struct unwind_frame frame,
                      struct mistake mistake, struct byte_origin origin);

/** Reports @mistake if one of the low `size_bytes` of @reg is undefined, and then defines it. It is
 *  made at @frame or, for NULL, where the thread is. */
void undefined_check_register(struct engine_thread *thread, enum reg reg,
                              const struct unwind_frame *frame, struct mistake mistake);

/** The same for the first undefined byte of @bytes, which it returns; else @bytes.end. A forbidden
 *  byte is another kind of error, and ends the search. Nothing becomes defined. */
uint64_t undefined_check_memory(struct engine_thread *thread, struct range bytes,
                                const struct unwind_frame *frame, struct mistake mistake);

/** Puts the undefined bits of all registers aside under @key, which is not 0. */
void undefined_save(struct undefined_thread *own, uint64_t key);

/** Takes back those of @registers. They are defined if nothing is known under @key. */
void undefined_restore(struct undefined_thread *own, uint64_t key, uint64_t registers);
