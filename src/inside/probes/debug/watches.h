/* Watchpoints. While there are any, each access of the program's is compared with them. */
#pragma once

#include "probes/debug/state.h"

/** For the leader. False if there is no room, or no such watch. Neither has any effect before
 *  watches_commit, since gdb removes and adds all of them at every stop. */
bool watches_add(struct range bytes, unsigned access);
bool watches_remove(struct range bytes, unsigned access);
void watches_commit(void);

void watches_clear(void);

/** Notes a hit for the calling thread if @bytes are watched for this @access, and it has none yet.
 *  Returns whether they are. */
bool watches_note(struct debug_thread *own, struct range bytes, unsigned access);

/** Whether the watch that was hit is still there. */
bool watches_want(const struct watch_hit *hit);

void watches_before_instruction(struct ops *ops, const struct instruction *instruction);
