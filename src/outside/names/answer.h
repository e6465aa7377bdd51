/* All that can be said of one address: its module, its names, and why any are missing. */
#pragma once

#include "names/address_space.h"

/** A zeroed answer is ready for use. Each lookup replaces its contents, which are valid until the
 *  next lookup in the same space. Unknown text is NULL. */
struct answer {
    uint64_t address;            /* as it was asked */
    struct space_module *module; /* or NULL */
    uint64_t offset;             /* the address as the module's file has it */
    bool biased;                 /* the offset is the address less the module's bias */
    const char *origin;          /* the module's path, or the perf map's */
    struct code_place code;      /* has a frame even if nothing is known */
    struct variable variable;    /* if the address is data; its size is 0 if unknown */
    const char *section;
    const char *object; /* the object file that a link map puts there */
    bool uncertain;     /* the name is only likely; the note says why */
    bool misplaced;     /* the address lies outside the module, for want of the right base */
    struct buffer note; /* why the name or the line is missing; empty if neither is */
    struct source_frame only_frame;
};

/** @address is a runtime address. If no module has a bias, it is one of the first module's own. */
void answer_address(struct answer *answer, struct address_space *space, uint64_t address);

/** @offset is one of the module's own addresses. */
void answer_offset(struct answer *answer, struct space_module *module, uint64_t offset);

/** What would bring back the names or lines that answers from @module lacked, or NULL. */
const char *answer_advice(struct space_module *module);

void answer_deinit(struct answer *answer);

static inline const struct source_frame *answer_outermost(const struct answer *answer)
{
    return &answer->code.frames[answer->code.frame_count - 1];
}
