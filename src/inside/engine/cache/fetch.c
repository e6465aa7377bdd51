#include "engine/cache/fetch.h"

#include <string.h>

#include "engine/cache/cache.h"
#include "engine/cache/hooks.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/services/client_requests.h"
#include "engine/services/wrappers.h"

/* The next page is not touched unless the instruction goes on there: it may lie past its file. */
static enum decoding fetch_as_it_is(uint64_t address, struct instruction *out)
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

static enum decoding fetch(uint64_t address, struct instruction *out)
{
    enum decoding result = fetch_as_it_is(address, out);
    if (result == DECODED)
        client_requests_decode(out);
    return result;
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

/* A branch backwards is mostly taken. Code that has a translation is not copied into another. */
static bool is_side_exit(const struct block_plan *plan, const struct instruction *instruction)
{
    return instruction->flow == FLOW_BRANCH && instruction->target > instruction->address &&
           !plan->may_change && !cache_has_block(plan->end);
}

static bool goes_on_after(const struct block_plan *plan, const struct instruction *instruction)
{
    if (instruction->flow != FLOW_NEXT && !is_side_exit(plan, instruction))
        return false;
    /* A store may change the very next instruction, which must then be checked anew. */
    if ((plan->may_change && may_write_code(instruction)) || hooks_exist_at(plan->end) ||
        wrappers_exist_at(plan->end))
        return false;
    return plan->end / PAGE_BYTES == plan->address / PAGE_BYTES ||
           (regions_is_executable(plan->end) &&
            (plan->may_change || !regions_may_change(plan->end)));
}

void fetch_block(struct block_plan *plan)
{
    plan->count = 0;
    plan->end = plan->address;
    plan->may_change = engine.stress.verify || regions_may_change(plan->address);
    if (!regions_is_executable(plan->address))
        return;
    unsigned most = engine.stress.single ? 1 : BLOCK_INSTRUCTIONS_MAX;
    while (plan->count < most && fetch(plan->end, &plan->instructions[plan->count]) == DECODED) {
        bool stands_alone = client_requests_stand_alone(&plan->instructions[plan->count]);
        if (stands_alone && plan->count)
            break;
        block_plan_cut(plan, plan->count + 1);
        if (stands_alone || !goes_on_after(plan, &plan->instructions[plan->count - 1]))
            break;
    }
    /* The last instruction may reach into a page that can change. */
    if ((plan->end - 1) / PAGE_BYTES > plan->address / PAGE_BYTES)
        plan->may_change |= regions_may_change(plan->end - 1);
}
