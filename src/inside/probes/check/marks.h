/* For `check`: the memory that the program itself forbids, allows, names or asks about. */
#pragma once

#include "engine/thread.h"

/** Set once the program has forbidden a part of a frame. */
extern bool marks_cover_frames;

/* These need the engine's lock. */

/** A part of one of the thread's frames stays forbidden only until that function is left. */
void marks_set(struct engine_thread *thread, struct range bytes, bool is_forbidden);

/** Stops or resumes the reports of accesses to @bytes. */
void marks_mute(struct range bytes, bool is_muted);

/** VALGRIND_CREATE_BLOCK. @name is in the program's memory. Returns the handle. */
uint64_t marks_name(struct range bytes, uint64_t name, uint32_t site);

/** False if there is no such handle. */
bool marks_discard_name(uint64_t handle);

struct named_block {
    struct range bytes; /* empty if its handle is free */
    uint32_t site;
    char name[64];
};

/** The block in which @address lies, or NULL. */
const struct named_block *marks_find_name(uint64_t address);

/* These take it. */

bool marks_are_muted(uint64_t address);

/** If @address was forbidden in a frame that longjmp or an exception has left, allows all that was,
 *  and returns true. */
bool marks_expire(struct engine_thread *thread, uint64_t address);

/** The first byte that is forbidden, unmapped or in a dead part of the thread's stack; or else
 *  @bytes.end. */
uint64_t marks_find_unaddressable(struct engine_thread *thread, struct range bytes);
