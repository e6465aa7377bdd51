/* Writes the program's own instructions into the cache. */
#pragma once

#include "engine/cache/cache.h"
#include "engine/x86/emit.h"

/** The instruction that is being translated. */
struct copying {
    struct emitter *code;
    const struct instruction *instruction;
    const struct block *block;
    struct mark *mark;
};

/** Any instruction but a branch. */
void copy_instruction(const struct copying *c);

/** A direct call, but for its jump. */
void copy_call(const struct copying *c);

/** An indirect branch, but for its jump. It leaves the target in TARGET_REGISTER. */
void copy_indirect(const struct copying *c);
