/* Makes the code of blocks, gates and tails. Needs the engine's lock, and room in the cache. */
#pragma once

#include "engine/cache/cache.h"

struct block *translate_block(uint64_t address, unsigned version, bool is_repeat);

/** A gate that passes every other address on to @next. */
struct block *translate_gate(uint64_t address, enum arrival arrival, const uint8_t *next);

/** What a side exit with `uncounted` instructions leads to. */
struct block *translate_tail(const struct exit *exit);
