#include "process/private_heaps.h"

#include <errno.h>
#include <string.h>

#include "ledger/writer/private_memory.h"
#include "process/process.h"

/* One for each address at which a heap has ever had a block. Those of a heap form a ring, whose
 * first member stands for the heap itself. */
static struct heap_member {
    uint64_t address, heap;
    uint32_t previous, next;
} * members;
static size_t member_count, member_capacity;
static struct map members_by_address, rings_by_heap;

bool private_heaps_exist;

static bool grow(void)
{
    size_t capacity = max_u64(2 * member_capacity, PAGE_BYTES);
    struct heap_member *grown =
        capacity < NO_INDEX ? private_allocate(capacity * sizeof *grown) : NULL;
    if (!grown)
        return false;
    if (members)
        memcpy(grown, members, member_count * sizeof *grown);
    private_discard(members, member_capacity * sizeof *grown);
    members = grown;
    member_capacity = capacity;
    return true;
}

/* If there is no room it gives NO_INDEX, and the recording stops. */
static uint32_t intern(struct map *map, uint64_t address)
{
    uint32_t number = map_find(map, address, 0);
    if (number != NO_INDEX)
        return number;
    if ((member_count == member_capacity && !grow()) ||
        !private_map_add(map, address, 0, member_count)) {
        if (process.has_ledger)
            ledger_writer_stop(&process.ledger, ENOMEM);
        return NO_INDEX;
    }
    number = member_count++;
    members[number] = (struct heap_member){address, 0, number, number};
    return number;
}

static void move(uint32_t number, uint64_t heap)
{
    uint32_t ring = heap ? intern(&rings_by_heap, heap) : NO_INDEX;
    if (number == NO_INDEX)
        return;
    struct heap_member *member = &members[number];
    members[member->previous].next = member->next;
    members[member->next].previous = member->previous;
    member->heap = heap;
    member->previous = member->next = number;
    if (ring == NO_INDEX)
        return;
    member->previous = ring;
    member->next = members[member->previous].next;
    members[member->previous].next = members[member->next].previous = number;
}

void private_heaps_join(uint64_t heap, uint64_t address)
{
    private_heaps_lock();
    private_heaps_exist = true;
    if (heap || map_find(&members_by_address, address, 0) != NO_INDEX)
        move(intern(&members_by_address, address), heap);
    private_heaps_unlock();
}

bool private_heaps_may_have(uint64_t heap, uint64_t address)
{
    private_heaps_lock();
    uint32_t number = map_find(&members_by_address, address, 0);
    bool has = number == NO_INDEX || !members[number].heap || members[number].heap == heap;
    private_heaps_unlock();
    return has;
}

uint64_t private_heaps_take(uint64_t heap)
{
    private_heaps_lock();
    uint32_t ring = map_find(&rings_by_heap, heap, 0);
    uint32_t first = ring == NO_INDEX ? ring : members[ring].next;
    uint64_t address = first != ring ? members[first].address : 0;
    if (first != ring)
        move(first, 0);
    private_heaps_unlock();
    return address;
}
