#include "engine/code/groups.h"

#include "engine/code/liveness.h"

static uint16_t registers_of(const struct operand_place *place)
{
    return (place->base == NO_REGISTER ? 0 : 1 << place->base) |
           (place->index == NO_REGISTER ? 0 : 1 << place->index);
}

/* Whether the address of @place means something else after @instruction, or may not be wanted. */
static bool separates(const struct instruction *instruction, const struct operand_place *place,
                      const struct group_rules *rules)
{
    return (instruction->effects.general_written & registers_of(place)) ||
           (instruction->flow != FLOW_NEXT && !rules->crosses_exits);
}

/* Widens the group to take @access, if it can. */
static bool make_room(struct access_group *group, const struct access *access, uint16_t most_bytes)
{
    const struct operand_place *own = &group->place, *other = &access->place;
    int64_t start = other->displacement - own->displacement, lead = start < 0 ? -start : 0;
    int64_t end =
        start + access->bytes > group->reach_bytes ? start + access->bytes : group->reach_bytes;
    if (own->base != other->base || own->index != other->index ||
        own->scale_shift != other->scale_shift || own->is_narrow || other->is_narrow ||
        group->count == GROUP_MEMBERS_MAX || lead + end > most_bytes)
        return false;
    for (unsigned i = 0; i < group->count; i++)
        group->members[i].start += lead;
    group->place.displacement -= lead;
    group->reach_bytes = lead + end;
    return true;
}

static struct access_group *open_group(struct access_groups *out, const struct block_plan *plan,
                                       unsigned index, const struct access *access,
                                       const struct group_rules *rules)
{
    unsigned earliest = index;
    while (earliest && !separates(&plan->instructions[earliest - 1], &access->place, rules))
        earliest--;
    struct access_group *group = &out->items[out->count++];
    group->place = access->place;
    group->reach_bytes = access->bytes;
    group->count = 0;
    group->index = liveness_place_for_flags(plan, earliest, index);
    return group;
}

void groups_find(struct access_groups *out, const struct block_plan *plan,
                 const struct group_rules *rules)
{
    uint64_t open = 0; /* a bit for each group that may still grow */
    out->count = 0;
    for (unsigned index = 0; index < plan->count; index++) {
        const struct instruction *instruction = &plan->instructions[index];
        for (unsigned i = 0; i < instruction->access_count; i++) {
            const struct access *access = &instruction->accesses[i];
            unsigned kind = access->shape == ACCESS_PLAIN ? rules->kind_of(instruction, access)
                                                          : GROUP_LEFT_OUT;
            if (kind == GROUP_LEFT_OUT)
                continue;
            struct access_group *group = NULL;
            for (uint64_t left = open; left && !group; left &= left - 1) {
                struct access_group *known = &out->items[__builtin_ctzll(left)];
                if (known->kind == kind && make_room(known, access, rules->reach_bytes_max))
                    group = known;
            }
            if (!group) {
                open |= kind == GROUP_ALONE ? 0 : UINT64_C(1) << out->count;
                group = open_group(out, plan, index, access, rules);
                group->kind = kind;
            }
            group->members[group->count++] =
                (struct group_member){access->place.displacement - group->place.displacement,
                                      access->bytes, index, access->reads, access->writes};
        }
        for (uint64_t left = open; left; left &= left - 1)
            if (separates(instruction, &out->items[__builtin_ctzll(left)].place, rules))
                open &= ~(left & -left);
    }
}
