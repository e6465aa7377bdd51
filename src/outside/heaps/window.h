/* Reads a target's memory a piece at a time, for work that goes up through the addresses. */
#pragma once

#include "target/target.h"

enum {
    WINDOW_BYTES = 128 << 10 /* stays in the second-level cache */
};

struct window {
    const struct target *target;
    struct range held;
    uint64_t words[WINDOW_BYTES / 8];
};

static inline struct window *window_create(const struct target *target)
{
    struct window *window = memory_resize(NULL, 1, sizeof *window);
    window->target = target;
    window->held = (struct range){0};
    return window;
}

/** Reads from @address, a multiple of 8, as far towards @end as it can. False if it got nothing. */
static inline bool window_fill(struct window *window, uint64_t address, uint64_t end)
{
    size_t bytes = min_u64(end - address, WINDOW_BYTES);
    bytes = align_down(target_read(window->target, address, window->words, bytes), 8);
    window->held = range_at(address, bytes);
    return bytes > 0;
}

/** @address is held. */
static inline const uint64_t *window_at(const struct window *window, uint64_t address)
{
    return &window->words[(address - window->held.start) / 8];
}

/** The word at @address, a multiple of 8, or 0 if it cannot be read. */
static inline uint64_t window_word(struct window *window, uint64_t address)
{
    if (!range_contains(window->held, address))
        window_fill(window, align_down(address, PAGE_BYTES), align_up(address + 1, PAGE_BYTES));
    return range_contains(window->held, address) ? *window_at(window, address) : 0;
}
