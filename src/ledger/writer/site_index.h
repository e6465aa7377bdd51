/* Finds one thread's site for a stack, and adds it to the ledger if it is new. Each thread has an
 * index of its own, so that nothing is locked or contended. A zeroed index is empty. */
#pragma once

#include "base/map.h"
#include "ledger/writer/writer.h"

struct ledger_stack {
    const uint64_t *frames; /* from ledger_frame, innermost first */
    uint32_t count;         /* at least 1 */
    uint32_t end;           /* LEDGER_COMPLETE, LEDGER_CUT or LEDGER_BROKEN */
};

/** Items that a thread has claimed and not yet used. */
struct ledger_supply {
    uint32_t next, end, last_claim;
};

struct site_index {
    uint32_t thread, site_count;
    struct map nodes, sites; /* those that the ledger's nodes do not lead to by themselves */
    struct ledger_supply node_supply, site_supply;
    /* The previous stack, outermost first: the next one mostly shares its outer part. */
    uint32_t previous_count, previous_end;
    struct {
        uint64_t frame;
        uint32_t node;
    } previous[LEDGER_DEPTH_MAX];
};

/** 0 if there is no room, which also stops the recording. */
uint32_t site_index_intern(struct site_index *index, struct ledger_writer *writer,
                           const struct ledger_stack *stack, enum allocator allocator);

/** In the child of a fork, for each index that is not in use. The parent has gone on adding to its
 *  ledger while the child copied it, so this empties the items that the index has yet to use. */
void site_index_after_fork(const struct site_index *index, struct ledger_writer *writer);

/** After that: makes the nodes forget the sites that only the parent has. */
void site_index_unlink_strays(struct ledger_writer *writer);
