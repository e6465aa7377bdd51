#include "tracker/detours.h"

#include <string.h>

#include "ledger/writer/footprint.h"
#include "tracker/patches.h"

enum {
    PREFIX_WIDE = 0x48,
    PREFIX_HIGH_REGISTER = 4,
    OPCODE_ADDRESS = 0x8d,
    OPERANDS_FROM_RIP = 5,
};

struct __attribute__((packed)) door_stub {
    uint8_t put_address_in_register[3];
    int32_t to_door;
    uint8_t jump_through_next_word[6];
    const void *code;
};

struct detour {
    _Alignas(32) struct door_stub stub;
    _Alignas(32) uint8_t trampoline[DETOUR_CODE_BYTES_MAX];
    struct door door;
    uint64_t address;
    uint8_t first_bytes[DETOUR_JUMP_BYTES];
};

static struct range memory_of(const struct detour_set *set)
{
    return pages_at((uintptr_t)set->items, set->capacity * sizeof *set->items);
}

bool detour_set_init(struct detour_set *set, uint64_t code, uint32_t capacity)
{
    *set = (struct detour_set){.capacity = capacity};
    set->items = patches_map_near(code, range_size(memory_of(set)));
    return set->items != NULL;
}

void detour_set_deinit(struct detour_set *set)
{
    if (set->items)
        footprint_unmap(memory_of(set), false);
    *set = (struct detour_set){0};
}

static struct door_stub make_stub(struct door_way way)
{
    return (struct door_stub){{PREFIX_WIDE | (way.reg >= R8 ? PREFIX_HIGH_REGISTER : 0),
                               OPCODE_ADDRESS, (way.reg & 7) << 3 | OPERANDS_FROM_RIP},
                              offsetof(struct detour, door) -
                                  offsetof(struct detour, stub.jump_through_next_word),
                              {0xff, 0x25},
                              way.code};
}

bool detour_set_add(struct detour_set *set, uint64_t address, const struct planned_detour *plan,
                    struct door door)
{
    if (set->count == set->capacity || memcmp((void *)address, plan->moved, plan->moved_bytes) != 0)
        return false;
    const struct detour *place = &set->items[set->count];
    door.original = (foreign_function *)(uintptr_t)place->trampoline;
    struct detour detour = {make_stub(doors_choose(&door)), .door = door, .address = address};
    memcpy(detour.first_bytes, plan->moved, sizeof detour.first_bytes);
    memcpy(detour.trampoline, plan->code, sizeof detour.trampoline);
    for (uint64_t left = plan->distances; left; left &= left - 1) {
        uint8_t *field = detour.trampoline + __builtin_ctzll(left);
        int32_t near;
        memcpy(&near, field, sizeof near);
        int64_t distance = near + (int64_t)(address - (uintptr_t)place->trampoline);
        if (distance != (int32_t)distance)
            return false;
        memcpy(field, &distance, sizeof near);
    }
    if (!patches_write((uintptr_t)place, &detour, sizeof detour))
        return false;
    set->count++;
    return true;
}

void *detour_set_original(const struct detour_set *set, uint64_t address)
{
    for (uint32_t i = 0; i < set->count; i++)
        if (set->items[i].address == address)
            return set->items[i].trampoline;
    return NULL;
}

bool detour_set_is_in_way(const struct detour_set *set, uint64_t pc)
{
    for (uint32_t i = 0; i < set->count; i++)
        if (pc > set->items[i].address && pc < set->items[i].address + DETOUR_JUMP_BYTES)
            return true;
    return false;
}

bool detour_set_switch(const struct detour_set *set, bool is_on)
{
    bool is_done = true;
    for (uint32_t i = 0; i < set->count; i++) {
        const struct detour *detour = &set->items[i];
        const struct jump_instruction away =
            patches_jump(detour->address, (uintptr_t)&detour->stub);
        is_done &= patches_write(detour->address, is_on ? (const void *)&away : detour->first_bytes,
                                 DETOUR_JUMP_BYTES);
    }
    return is_done;
}
