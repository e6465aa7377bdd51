#include "engine/cache/fetch.h"

#include <string.h>

#include "engine/cache/hooks.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"

/* The next page is not touched unless the instruction goes on there: it may lie past its file. */
static enum decoding fetch(uint64_t address, struct instruction *out)
{
    out->address = address;
    size_t on_page = PAGE_BYTES - address % PAGE_BYTES;
    if (likely(on_page >= INSTRUCTION_BYTES_MAX)) {
        __builtin_memcpy(out->bytes, (const void *)address, INSTRUCTION_BYTES_MAX);
        return decode(out, INSTRUCTION_BYTES_MAX);
    }
    memcpy(out->bytes, (const void *)address, on_page);
    enum decoding result = decode(out, on_page);
    if (result != DECODING_CUT_SHORT || !regions_is_executable(address + on_page))
        return result;
    memcpy(out->bytes, (const void *)address, INSTRUCTION_BYTES_MAX);
    return decode(out, INSTRUCTION_BYTES_MAX);
}

enum decoding fetch_instruction(uint64_t address, struct instruction *out)
{
    if (!regions_is_executable(address))
        return DECODING_CUT_SHORT;
    return fetch(address, out);
}

static bool may_write_code(const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (access->writes && access->place.base != RSP)
            return true;
    }
    return false;
}

static void find_dead_flags(struct block_plan *plan)
{
    bool dead = false;
    for (unsigned i = plan->count; i--;) {
        struct instruction *instruction = &plan->instructions[i];
        const struct effects *effects = &instruction->effects;
        dead = effects->flags_replaced == EFFECT_FLAGS_ALL || (dead && !effects->flags_read);
        instruction->flags_are_dead = dead && !engine.stress.spills;
    }
}

static void fetch_instructions(uint64_t address, bool may_change, struct block_plan *plan)
{
    unsigned most = engine.stress.single ? 1 : BLOCK_INSTRUCTIONS_MAX;
    uint64_t page = address / PAGE_BYTES;
    while (plan->count < most) {
        struct instruction *instruction = &plan->instructions[plan->count];
        if (fetch(address, instruction) != DECODED)
            return;
        plan->count++;
        address += instruction->length;
        /* A store may change the very next instruction, which must then be checked anew. */
        if (instruction->flow != FLOW_NEXT || (may_change && may_write_code(instruction)) ||
            hooks_exist_at(address))
            return;
        if (address / PAGE_BYTES != page &&
            (!regions_is_executable(address) || regions_may_change(address) > may_change))
            return;
    }
}

bool fetch_block(uint64_t address, struct block_plan *plan)
{
    plan->count = 0;
    if (!regions_is_executable(address))
        return false;
    bool may_change = engine.stress.verify || regions_may_change(address);
    fetch_instructions(address, may_change, plan);
    if (!plan->count)
        return false;
    find_dead_flags(plan);
    const struct instruction *last = &plan->instructions[plan->count - 1];
    uint64_t last_byte = last->address + last->length - 1;
    return may_change ||
           (last_byte / PAGE_BYTES != address / PAGE_BYTES && regions_may_change(last_byte));
}
