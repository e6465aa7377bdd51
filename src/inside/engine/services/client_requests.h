/* The sequences of instructions by which valgrind.h speaks to the tool that runs the program: four
 * rotations of rdi that add up to nothing, and an exchange of a register with itself. They mean
 * something only to a probe that has `client_request`.
 *
 * The exchange of a request is a block by itself. So a probe that counts has counted it, and all
 * that came before, when it hears of the request. */
#pragma once

#include "engine/probe.h"

struct client_request {
    uint64_t number, arguments[5];
    uint64_t answer; /* at first, the one that the program gets when it runs alone */
    /** If the probe sets this, the answer is what that function of the program's returns when it is
     *  called with the first four `arguments`. Meanwhile the thread's requests go unheard. */
    uint64_t callee;
};

/** Whether the thread is within the `callee` of a request. */
static inline bool client_requests_are_suspended(const struct engine_thread *thread)
{
    return thread->requests.callee_sp;
}

/* For the engine, under its lock. */

/** For an instruction that has just been decoded. Makes it `call *%rax` if it stands for that. */
void client_requests_decode(struct instruction *instruction);

/** The bytes that the program has in the place of @instruction. */
const uint8_t *client_requests_source(const struct instruction *instruction);

/** Whether @instruction must be a block by itself. */
bool client_requests_stand_alone(const struct instruction *instruction);

/** Adds the callout that comes before @instruction, if it needs one. */
void client_requests_emit(struct ops *ops, const struct instruction *instruction);
