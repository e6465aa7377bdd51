#include "engine/code/liveness.h"

#include "engine/cache/fetch.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/load/modules.h"

enum {
    INSTRUCTIONS_AHEAD_MAX = 16
};

/** A search along the paths from one point, for a read of the flags. */
struct flag_search {
    const struct block_plan *plan;
    int instructions_left; /* beyond the block */
};

static bool are_dead_at(struct flag_search *search, uint64_t address, unsigned flags);

/* Takes the flags that @instruction replaces out of *@flags. False if it reads one, or if a path
 * that branches off here may. */
static bool pass(struct flag_search *search, const struct instruction *instruction, unsigned *flags)
{
    if (instruction->effects.flags_read & *flags)
        return false;
    *flags &= ~instruction->effects.flags_replaced;
    switch (instruction->flow) {
    case FLOW_NEXT:
        return true;
    case FLOW_BRANCH:
        return are_dead_at(search, instruction->target, *flags);
    case FLOW_JUMP:
    case FLOW_CALL: {
        unsigned wanted = *flags;
        *flags = 0; /* The next instruction is not on this path. */
        return are_dead_at(search, instruction->target, wanted);
    }
    default:
        return false;
    }
}

/* The translations of a module's code are all forgotten if any of it changes. */
static bool are_dead_at(struct flag_search *search, uint64_t address, unsigned flags)
{
    if (search->instructions_left <= 0 || search->plan->may_change)
        return false;
    const struct engine_module *module = modules_find(search->plan->address);
    for (struct instruction next; flags; address += next.length)
        if (search->instructions_left-- <= 0 || !module || !range_contains(module->code, address) ||
            regions_may_change(address) || fetch_instruction(address, &next) != DECODED ||
            !pass(search, &next, &flags))
            return false;
    return true;
}

static bool are_dead(struct flag_search search, unsigned index)
{
    unsigned flags = EFFECT_FLAGS_ALL;
    /* A debugger may look at the flags anywhere. */
    if (engine.stress.spills || engine.probe->steer)
        return false;
    for (; flags && index < search.plan->count; index++)
        if (!pass(&search, &search.plan->instructions[index], &flags))
            return false;
    return !flags || are_dead_at(&search, search.plan->end, flags);
}

bool liveness_flags_are_dead(const struct block_plan *plan, unsigned index)
{
    return are_dead((struct flag_search){plan, INSTRUCTIONS_AHEAD_MAX}, index);
}

bool liveness_ignores_flags(const struct block_plan *plan)
{
    return !plan->may_change && are_dead((struct flag_search){plan, 0}, 0);
}

/* A place that the block itself shows to be good saves the decoding of other code. */
unsigned liveness_place_for_flags(const struct block_plan *plan, unsigned earliest, unsigned latest)
{
    for (unsigned index = latest + 1; index-- > earliest;)
        if (are_dead((struct flag_search){plan, 0}, index))
            return index;
    return latest;
}

uint16_t liveness_registers(const struct block_plan *plan, unsigned index, uint16_t at_exits)
{
    uint16_t live = at_exits;
    for (unsigned i = plan->count; i-- > index;) {
        const struct instruction *instruction = &plan->instructions[i];
        if (instruction->flow != FLOW_NEXT)
            live |= at_exits;
        live = (live & ~instruction->effects.general_replaced) | instruction->effects.general_read;
    }
    return live;
}

uint16_t liveness_spared_longest(const struct block_plan *plan, unsigned index, uint16_t choices)
{
    for (; index < plan->count; index++) {
        uint16_t spared = choices & ~effects_mentions(&plan->instructions[index].effects);
        if (!spared)
            break;
        choices = spared;
    }
    return choices;
}
