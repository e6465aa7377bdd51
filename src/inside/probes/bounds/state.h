/* What one thread keeps for checking the bounds of locals and globals. */
#pragma once

#include "ledger/layout/kinds.h"
#include "ledger/layout/outline_layout.h"
#include "unwind/stack_memory.h"

enum {
    FRAME_RECORDS_MAX = 256,
    ROOT_BINDINGS = 256,
    LOOP_BINDINGS = 64,
    AWAITED_WRITES_MAX = 4,
    ESCAPES_MAX = 4,
};

struct known_fact;

/** A frame that has arrays, or a block from alloca. Nothing notes its end, so it may be long gone.
 */
struct frame_record {
    struct range bytes;
    uint64_t frame_base;
    const struct known_fact *fact; /* FACT_ENTER or FACT_ALLOCA */
};

/** The objects of one frame or one module, or one block from alloca. */
struct object_area {
    enum storage_kind kind;
    const struct outline_object *objects; /* unless it is `block` */
    uint32_t count;
    struct outline_object block;
    uint64_t base; /* that their starts count from */
    struct range extent;
    uint64_t place; /* in the code of the module; on the stack, where the function is or has been */
    struct frame_record doubt; /* that it rests on; zeroed if it is certainly there */
};

/** The bytes that an inline test lets an access have. It alarms for all if `bytes` is 0. */
struct allowance {
    uint64_t start, bytes;
};

static const struct allowance allowance_of_all = {0, UINT64_MAX};

struct root_binding {
    struct allowance allowed;
    const struct known_fact *root;
    uint64_t frame_base, anchor;
    bool is_confirmed; /* its area is known to be there */
};

struct loop_binding {
    struct allowance allowed;
    uint64_t pc;
};

/** Where a pointer leads, and what is known of where it came from. */
struct located_pointer {
    uint64_t address, anchor; /* the second may be 0 */
    bool is_exact_above, is_exact_below;
    struct object_area area;
};

/** A buffer of the call that is under way, whose result will tell how much it has written. */
struct awaited_write {
    struct located_pointer to;
    uint64_t count;
    uint32_t element_bytes;
    uint32_t earlier_items; /* that scanf assigns first */
};

struct awaited_call {
    const struct outline_call *call; /* or NULL */
    uint64_t pc, sp;
    uint32_t site, write_count;
    struct awaited_write writes[AWAITED_WRITES_MAX];
};

/** A frame whose function has returned a pointer into it. */
struct frame_escape {
    struct range bytes; /* up to its frame base */
    uint64_t pc, return_address;
};

struct bounds_thread {
    struct root_binding roots[ROOT_BINDINGS];
    struct loop_binding loops[LOOP_BINDINGS];

    struct own_stack stack;
    struct range used_stack; /* down to the lowest frame that has been seen to return */
    uint64_t smashing_pc, smashed_address,
        smashed_frame_base; /* of the last loop that was reported */
    uint64_t alloca_bytes;  /* from the last FACT_SIZE */
    /* What the routine that is being called gets wrong here is told at its call, and only there. */
    struct range claimed;
    struct range claimed_dead; /* the same, in a frame that has returned */
    uint64_t told_dead; /* by the last tell of a routine, which may tell of the same text again */
    struct frame_escape escapes[ESCAPES_MAX]; /* the newest comes first */
    struct awaited_call awaited;
    uint32_t record_count;
    struct frame_record records[FRAME_RECORDS_MAX]; /* the lowest comes last */
};
