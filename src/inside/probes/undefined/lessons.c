#include "probes/undefined/lessons.h"

#include "engine/cache/cache.h"
#include "engine/engine.h"

enum {
    /* A set of registers is kept in two parts, since no value of a map has all of its 32 bits. */
    KEY_INSTRUCTION,
    KEY_LOW_REGISTERS,
    KEY_HIGH_REGISTERS,
    LOW_REGISTERS = 30,
    SIEVE_BITS = 1 << 20,
};

static struct map lessons;

/* Nearly every question is about code of which nothing is known. Here it is answered by a byte that
 * the questions about its neighbours have brought into the cache. */
static uint8_t sieve[SIEVE_BITS / 8];

static uint32_t find(uint64_t address, uint32_t key)
{
    if (likely(!(sieve[address % SIEVE_BITS / 8] >> address % 8 & 1)))
        return 0;
    uint32_t value = map_find(&lessons, address, key);
    return value == NO_INDEX ? 0 : value;
}

static void add(uint64_t address, uint32_t key, uint32_t bits)
{
    if (!bits)
        return;
    engine_map_set(&lessons, address, key, find(address, key) | bits);
    sieve[address % SIEVE_BITS / 8] |= 1U << address % 8;
}

unsigned lessons_of_instruction(uint64_t address)
{
    return find(address, KEY_INSTRUCTION);
}

uint64_t lessons_of_entry(uint64_t address)
{
    return (uint64_t)find(address, KEY_HIGH_REGISTERS) << LOW_REGISTERS |
           find(address, KEY_LOW_REGISTERS);
}

void lessons_add_for_instruction(uint64_t address, enum lesson lesson)
{
    add(address, KEY_INSTRUCTION, lesson);
    cache_invalidate(range_at(address, 1));
}

void lessons_add_for_entry(uint64_t address, uint64_t registers)
{
    add(address, KEY_LOW_REGISTERS, registers % (1U << LOW_REGISTERS));
    add(address, KEY_HIGH_REGISTERS, registers >> LOW_REGISTERS);
    cache_invalidate(range_at(address, 1));
}
