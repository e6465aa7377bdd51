/* Patches the exits of blocks while other threads run through them. Needs the engine's lock. */
#pragma once

#include "engine/cache/cache.h"

enum {
    JUMP_BYTES = 5,
    /* What is patched never crosses a multiple of this, so that it is fetched in one piece. */
    PATCH_ALIGNMENT = 32,
};

/** Makes @exit lead straight to @target. */
void links_join(struct exit *exit, struct block *target);

/** Nothing leads to @block any more. */
void links_kill(struct block *block);

/** After the cache has been closed or opened. */
void links_write_all(void);

/** While a block is pinned, every way out of it leads to the engine. */
void links_pin(struct block *block);
void links_unpin(struct block *block);
