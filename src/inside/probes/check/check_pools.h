/* For `check`: the client requests by which the program describes its own allocators. */
#pragma once

#include "engine/services/client_requests.h"
#include "probes/check/quarantine.h"

/** Serves one from REQUEST_MALLOCLIKE_BLOCK to REQUEST_RESIZEINPLACE_BLOCK, and reports its misuse.
 */
void check_pools_serve(struct engine_thread *thread, struct client_request *request);

/** At the start of @releaser, which is free or its kin. If @address is a block that
 *  VALGRIND_MALLOCLIKE_BLOCK has described, reports the mismatch, ends the block and returns true.
 */
bool check_pools_release(struct engine_thread *thread, uint64_t address, const char *releaser);

struct nearby_piece {
    struct freed_block block; /* has no address if there is none, and no releaser if it is live */
    uint64_t distance;        /* 0 from inside it */
    bool is_in_pool;          /* it is live, and not from VALGRIND_MALLOCLIKE_BLOCK */
};

/** The live or lately freed block that best explains an error at @address, within @reach_bytes of
 *  it or in its red zone. Needs the engine's lock. */
struct nearby_piece check_pools_find(uint64_t address, uint64_t reach_bytes);

/** In the child of a fork, once it has its ledger: counts the blocks that it has inherited. */
void check_pools_after_fork(void);
