/* The detours of one module, as ledger/layout/detour_layout.h describes them.
 *
 * To prepare them changes none of the program's code. To switch them on or off writes five bytes
 * for each, and takes no lock. A trampoline stays until its module is unloaded, so a call that is
 * under way ends well whatever is switched meanwhile. */
#pragma once

#include "ledger/layout/detour_layout.h"
#include "tracker/doors.h"

struct detour_set {
    struct detour *items; /* in memory of their own, which a jump from the module can reach */
    uint32_t count, capacity;
};

/** False if there is no room near @code. */
bool detour_set_init(struct detour_set *set, uint64_t code, uint32_t capacity);

/** Only once the module is gone, or if the detours have never been on. */
void detour_set_deinit(struct detour_set *set);

/** Prepares a detour of the function at @address to a copy of @door, whose `original` it sets.
 * False if the code there is not what the plan expects, or if the system forbids new code. */
bool detour_set_add(struct detour_set *set, uint64_t address, const struct planned_detour *plan,
                    struct door door);

/** What runs the function at @address without its detour; NULL if it has none. */
void *detour_set_original(const struct detour_set *set, uint64_t address);

/** Whether a thread that goes on at @pc would land in the middle of a jump. */
bool detour_set_is_in_way(const struct detour_set *set, uint64_t pc);

/** No other thread may be running the module's code. False if it could not be written. */
bool detour_set_switch(const struct detour_set *set, bool is_on);
