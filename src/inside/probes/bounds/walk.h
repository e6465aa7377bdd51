/* Goes up through a thread's frames, for as long as they lie one above the other. */
#pragma once

#include "engine/load/modules.h"
#include "engine/thread.h"
#include "unwind/step.h"

struct frame_walk {
    /* Of the frame that frame_walk_next has come to. */
    struct range bytes; /* from its rsp to its frame base */
    uint64_t pc;
    const struct engine_module *module;
    struct cfi_row row;
    unsigned depth; /* 1 for the innermost */

    struct unwind_frame caller;
    bool is_complete; /* it has ended where the unwind tables say that there is no caller */
};

/** Within a routine of probes/heap/routines.h, it begins with that one's caller. */
void frame_walk_begin(struct frame_walk *walk, struct engine_thread *thread);

/** False at the end, which a signal's frame is too. */
bool frame_walk_next(struct frame_walk *walk);
