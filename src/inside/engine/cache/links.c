#include "engine/cache/links.h"

/* One store replaces the low @bytes of @value. It rewrites some neighbours, with what they hold. */
static void patch(uint32_t offset, uint64_t value, unsigned bytes)
{
    uint32_t start = min_u64(offset, align_down(offset, PATCH_ALIGNMENT) + PATCH_ALIGNMENT - 8);
    unsigned shift = 8 * (offset - start);
    uint64_t word, mask = ((UINT64_C(1) << 8 * bytes) - 1) << shift;
    __builtin_memcpy(&word, cache.start + start, 8);
    word = (word & ~mask) | (value << shift & mask);
    __asm__ volatile("mov %1, (%0)" : : "r"(cache.start + start), "r"(word) : "memory");
}

static void write_exit(const struct exit *exit)
{
    const uint64_t jump = 0xe9, nop = 0x0000441f0f, load_lookup_register = 0xbb49;
    bool is_open = !cache.blocks[exit->block].pins && !cache.closings;
    uint32_t to = is_open && exit->linked ? cache.blocks[exit->linked].hot : exit->stub;
    uint32_t distance = to - (exit->patch + JUMP_BYTES);
    if (exit->form == EXIT_BRANCH)
        patch(exit->patch, distance + 1, 4);
    else if (exit->form == EXIT_LOOKUP && is_open)
        patch(exit->patch, load_lookup_register | (uintptr_t)cache.tables[exit->arrival] / 8 << 16,
              JUMP_BYTES);
    else
        patch(exit->patch, distance ? jump | (uint64_t)distance << 8 : nop, JUMP_BYTES);
}

void links_join(struct exit *exit, struct block *target)
{
    if (exit->linked)
        return;
    exit->linked = target - cache.blocks;
    exit->next_incoming = target->first_incoming;
    target->first_incoming = exit - cache.exits;
    write_exit(exit);
}

void links_kill(struct block *block)
{
    block->is_dead = true;
    for (uint32_t number = block->first_incoming; number;) {
        struct exit *exit = &cache.exits[number];
        exit->linked = 0;
        write_exit(exit);
        number = exit->next_incoming;
    }
    block->first_incoming = 0;
}

void links_write_all(void)
{
    for (uint32_t number = 1; number < cache.exit_count; number++)
        write_exit(&cache.exits[number]);
}

static void write_exits(const struct block *block)
{
    for (unsigned i = 0; i < block->exit_count; i++)
        write_exit(&cache.exits[block->first_exit + i]);
}

void links_pin(struct block *block)
{
    if (!block->pins++)
        write_exits(block);
}

void links_unpin(struct block *block)
{
    if (!--block->pins)
        write_exits(block);
}
