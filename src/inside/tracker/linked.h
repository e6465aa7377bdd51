/* The allocators that are linked into the program or one of its libraries, and the unwinder that
 * generated code registers with. Their callers do not go through the loader, so each of their
 * functions gets a detour. What cannot be followed becomes an entry of `unchecked`.
 *
 * In a process that is already running, this takes two steps. linked_survey may run beside the
 * other threads. Then, with all of them stopped where linked_is_in_way allows, comes linked_switch.
 */
#pragma once

#include <link.h>

#include "base/macros.h"

/** Prepares the detours of the modules that are new, and switches those on if the others are. It
 *  needs a published ledger, takes the lock of dl_iterate_phdr, and may wait for dowse. */
void linked_survey(void);

/** Whether a thread that is stopped at @pc, or that a signal has interrupted there, has to go on
 * for a moment before the detours can be switched on. To switch them off is safe anywhere. */
bool linked_is_in_way(uint64_t pc);

/** They start off. Every other thread must be stopped. It takes no lock, and does not wait. */
void linked_switch(bool is_on);

/** The loader is about to allocate. It does so between mapping new modules and running them. */
void linked_notice_loading(void);

/** The loader has unloaded @module. */
void linked_forget(const struct link_map *module);

/** Whether memory that the thread maps from @pc is an allocator's. */
bool linked_is_mapping(uint64_t pc);
