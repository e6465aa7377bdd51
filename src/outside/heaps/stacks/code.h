/* What a target's machine code and unwind tables say about the words on its stacks. It needs no
 * symbols and no debug information. Answers are cached, so this is not thread-safe. */
#pragma once

#include "base/map.h"
#include "target/frames.h"

/** One operand with which a function names a part of its own frame. */
struct frame_use {
    int64_t offset;  /* from the frame's base, or from its stack pointer */
    uint32_t bytes;  /* 0 if it only takes the address, of an object whose size is unknown */
    bool is_from_sp; /* in a frame whose size the unwind tables do not give */
};

DEFINE_VECTOR(frame_use_vector, struct frame_use)

struct frame_layout {
    bool is_known;        /* all of the function's code was understood */
    uint64_t fixed_bytes; /* from its stack pointer after the prologue to its base */
    struct frame_use_vector uses;
};

DEFINE_VECTOR(frame_layout_vector, struct frame_layout *)

struct target_code {
    const struct target *target;
    struct target_module_vector modules;
    struct target_unwinder *unwinder;

    /* Private. */
    bool *has_code; /* by a hash of the address */
    struct map answers, layout_by_start;
    struct frame_layout_vector layouts;
};

void code_init(struct target_code *code, struct target *target);
void code_deinit(struct target_code *code);

bool code_contains(const struct target_code *code, uint64_t address);

/** Whether @word is the address of the instruction after a call. */
bool code_is_return_address(struct target_code *code, uint64_t word);

/** Given the return address @word at @slot, where the frame that made the call has its own return
 *  address. 0 if that is unknown, or if there is none. */
uint64_t code_next_return_slot(struct target_code *code, uint64_t slot, uint64_t word);

/** The same, but 0 unless there is a return address in both places, so that what lies between them
 *  is a frame, or once was. */
uint64_t code_frame_above(struct target_code *code, uint64_t slot, uint64_t word);

/** How the function around @pc uses its frame. Valid as long as @code. */
const struct frame_layout *code_frame_layout(struct target_code *code, uint64_t pc);

enum coroutine_mark {
    COROUTINE_UNMARKED,
    COROUTINE_BEGUN,   /* where makecontext makes a coroutine's function return to */
    COROUTINE_FINISHED /* what takes that word's place once the function has returned */
};

enum coroutine_mark code_coroutine_mark(struct target_code *code, uint64_t word);
