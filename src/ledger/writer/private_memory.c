#include "ledger/writer/private_memory.h"

#include <sys/mman.h>

#include "base/syscall.h"

enum {
    AREA_BYTES = 8 << 20,
    FIRST_MAP_CAPACITY = 256,
};

struct private_area *_Atomic private_areas;
static struct private_area *_Atomic open_area;

static struct private_area *area_create(size_t bytes, size_t used_bytes)
{
    long address = RAW_SYSCALL(mmap, 0, bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return NULL;
    /* Most of an area is never touched, which huge pages would undo. */
    RAW_SYSCALL(madvise, address, bytes, MADV_NOHUGEPAGE);
    struct private_area *area = (struct private_area *)address;
    area->bytes = bytes;
    area->used_bytes = used_bytes;
    area->older = private_areas;
    while (!atomic_compare_exchange_weak(&private_areas, &area->older, area))
        ;
    return area;
}

void *private_allocate(size_t bytes)
{
    bytes = align_up(bytes, PAGE_BYTES);
    bool is_small = bytes <= AREA_BYTES / 4;
    struct private_area *area = open_area;
    if (area && is_small) {
        uint64_t offset = atomic_fetch_add(&area->used_bytes, bytes);
        if (offset + bytes <= area->bytes)
            return (char *)area + offset;
    }
    area = area_create(is_small ? AREA_BYTES : PAGE_BYTES + bytes, PAGE_BYTES + bytes);
    if (!area)
        return NULL;
    if (is_small)
        open_area = area;
    return (char *)area + PAGE_BYTES;
}

void private_discard(void *memory, size_t bytes)
{
    /* The kernel refuses if the program has locked its memory. */
    if (bytes && RAW_SYSCALL(madvise, (long)memory, bytes, MADV_DONTNEED) != 0)
        __builtin_memset(memory, 0, bytes);
}

bool private_map_add(struct map *map, uint64_t key, uint32_t subkey, uint32_t value)
{
    if (map->count * 2 >= map->capacity) {
        struct map grown = {.capacity = max_u64(map->capacity * 2, FIRST_MAP_CAPACITY)};
        size_t bytes = grown.capacity * sizeof *grown.entries;
        grown.entries = private_allocate(bytes);
        if (!grown.entries)
            return false;
        RAW_SYSCALL(madvise, (long)grown.entries, bytes, MADV_POPULATE_WRITE);
        map_rehash(map, &grown);
        private_map_clear(map);
        *map = grown;
    }
    *map_probe(map, key, subkey) = (struct map_entry){key, subkey, value + 1};
    map->count++;
    return true;
}

void private_map_clear(struct map *map)
{
    private_discard(map->entries, map->capacity * sizeof *map->entries);
    map->count = 0;
}
