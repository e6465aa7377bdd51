/* Decides whether a correct program could make an access, and reports it if not. */
#pragma once

#include "probes/bounds/state.h"
#include "probes/check/check_errors.h"

struct judged_access {
    uint64_t bytes;
    bool writes;
    bool has_index;     /* its distance from the anchor is not a constant */
    bool is_from_root;  /* so the anchor is a pointer that the program has really had */
    struct range known; /* where the same pointer has led before; or empty */
};

/** For an instruction. Returns the bytes within which the next access needs no judgement: @known
 *  after an error, and all if there is nothing more to be learnt. */
struct allowance judge_access(struct engine_thread *thread, struct located_pointer *pointer,
                              const struct judged_access *access);

enum run_kind {
    RUN_OF_BYTES, /* which a library of coroutines may copy out of a stack, frames and all */
    RUN_OF_TEXT,
};

/** For the @bytes that a routine, a system call or a `rep` needs. @mistake has the access and the
 *  names. Returns whether that is an error. */
bool judge_run(struct engine_thread *thread, struct located_pointer *pointer, uint64_t bytes,
               enum run_kind kind, struct mistake mistake);

/** Whether judge_run could object to a write of up to @bytes. */
bool judge_may_object(const struct located_pointer *pointer, uint64_t bytes);
