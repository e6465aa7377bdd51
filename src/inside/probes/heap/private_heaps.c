#include "probes/heap/private_heaps.h"

#include "engine/engine.h"
#include "engine/message.h"

enum {
    MEMBERS_MAX = 1 << 28
};

/* One for each address at which a heap has ever had a block. Those of a heap form a ring, whose
 * first member stands for the heap itself. */
static struct heap_member {
    uint64_t address, heap;
    uint32_t previous, next;
} * members;
static uint32_t member_count;
static struct map members_by_address, rings_by_heap;

bool private_heaps_exist;

static uint32_t intern(struct map *map, uint64_t address)
{
    uint32_t number = map_find(map, address, 0);
    if (number != NO_INDEX)
        return number;
    if (!members)
        members = engine_allocate(MEMBERS_MAX * sizeof *members);
    if (member_count == MEMBERS_MAX)
        message_fatal("the program's heaps have too many blocks");
    number = member_count++;
    members[number] = (struct heap_member){address, 0, number, number};
    engine_map_set(map, address, 0, number);
    return number;
}

static void move(uint32_t number, uint64_t heap)
{
    struct heap_member *member = &members[number];
    members[member->previous].next = member->next;
    members[member->next].previous = member->previous;
    member->heap = heap;
    member->previous = member->next = number;
    if (!heap)
        return;
    member->previous = intern(&rings_by_heap, heap);
    member->next = members[member->previous].next;
    members[member->previous].next = members[member->next].previous = number;
}

void private_heaps_join(uint64_t heap, uint64_t address)
{
    engine_lock();
    private_heaps_exist = true;
    if (heap || map_find(&members_by_address, address, 0) != NO_INDEX)
        move(intern(&members_by_address, address), heap);
    engine_unlock();
}

bool private_heaps_may_have(uint64_t heap, uint64_t address)
{
    engine_lock();
    uint32_t number = map_find(&members_by_address, address, 0);
    bool has = number == NO_INDEX || !members[number].heap || members[number].heap == heap;
    engine_unlock();
    return has;
}

uint64_t private_heaps_take(uint64_t heap)
{
    engine_lock();
    uint32_t ring = intern(&rings_by_heap, heap), first = members[ring].next;
    if (first != ring)
        move(first, 0);
    engine_unlock();
    return first != ring ? members[first].address : 0;
}
