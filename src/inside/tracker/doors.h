/* Where a detour leads: records a call of a function that is linked into a module, and passes it
 * on. An allocator builds its functions on each other, and only the outermost call is recorded. */
#pragma once

#include "functions/unwinders.h"
#include "tracker/foreign.h"
#include "tracker/tracker.h"

struct door {
    foreign_function *original;
    struct allocator_function function;
    enum table_action table_action; /* in place of that, for an unwinder's function */
    /* To know the blocks of one of mimalloc's heaps, dowse asks mimalloc or else keeps a list. */
    foreign_function *heap_visitor;
    bool lists_heaps;
};

/** The code to jump to with the program's arguments, and with the door's address in a register. */
struct door_way {
    const void *code;
    enum reg reg;
};

struct door_way doors_choose(const struct door *door);

enum door_state {
    DOOR_OUTSIDE,
    DOOR_INSIDE,
    DOOR_IN_OPERATOR, /* operator new, which may call the program's new-handler */
};

/** Whether the thread is within a call that has come through a door. */
extern THREAD_LOCAL enum door_state door_state;
