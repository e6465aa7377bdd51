/* Asks dowse for the outlines of ledger/layout/outline_layout.h, a page of code at a time, and
 * keeps them for as long as the process lives. */
#pragma once

#include "engine/load/modules.h"
#include "probes/bounds/state.h"

struct known_page;

struct known_fact {
    struct outline_fact fact;
    const struct outline_object *objects; /* of its frame */
    struct known_page *page;
    /* For an access whose anchor is no root. In a frame it counts from the frame register. */
    struct allowance allowed;
    uint32_t spent; /* see outlines_spend */
};

struct known_page {
    struct outlined_module *module;
    struct known_fact *facts;
    uint32_t count;
};

struct outlined_module {
    uint64_t bias;
    uint32_t number; /* in the ledger */
    bool was_asked, has_outline;
    struct known_page **pages; /* from the first of its code */
    uint64_t first_page;
    struct object_area globals;
    struct outlined_module *older;
};

struct fact_span {
    struct known_fact *first, *end;
};

/** The facts of the instruction at @address. Needs the engine's lock, and may wait for dowse. */
struct fact_span outlines_at(uint64_t address);

/** The globals among which @address lies, or NULL. */
const struct object_area *outlines_globals_around(uint64_t address);

static inline uint64_t outlines_runtime(const struct known_fact *known, uint64_t address)
{
    return address + known->page->module->bias;
}

static inline uint64_t outlines_frame_base(const struct known_fact *known,
                                           const uint64_t registers[])
{
    return registers[known->fact.frame_register] + known->fact.frame_offset;
}

enum {
    FACT_BUDGET = 1 << 14
};

/** A fact whose checks cost a callout each has a budget, so that they cannot slow a long run. One
 * that has used it up is retired: its code is translated again without it, as is that of a root's
 * uses. */
void outlines_spend(struct known_fact *known, uint32_t cost);

static inline bool outlines_is_retired(const struct known_fact *known)
{
    return known->spent >= FACT_BUDGET;
}
