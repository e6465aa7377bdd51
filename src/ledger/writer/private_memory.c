#include "ledger/writer/private_memory.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "ledger/writer/footprint.h"

/* Just below the lowest address of a position-independent executable. A program that unmaps
 * something, to map there again later, thus does not find dowse in the gap. */
#define WINDOW ((struct range){UINT64_C(0x55031a000000), UINT64_C(0x555500000000)})
#define RESERVE_BYTES (UINT64_C(64) << 30)

enum {
    AREA_BYTES = 8 << 20,
    TIGHT_AREA_BYTES = 1 << 20,
    LEAST_SPARSE_BYTES = 4 << 20,
    FIRST_MAP_CAPACITY = 256,
};

struct private_area *_Atomic private_areas;
bool private_serves_faults;
static struct private_area *_Atomic open_area;
static _Atomic uint64_t taken_bytes;
static _Atomic uint64_t reserve_start, reserve_used_bytes;

struct range private_taken_addresses(void)
{
    return (struct range){WINDOW.start, min_u64(WINDOW.start + taken_bytes, WINDOW.end)};
}

uint64_t private_take_addresses(uint64_t bytes)
{
    uint64_t start = WINDOW.start + atomic_fetch_add(&taken_bytes, bytes);
    return start + bytes <= WINDOW.end ? start : 0;
}

static long map_zeros(uint64_t address, size_t bytes, int flags)
{
    long result = footprint_map(address, bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    /* Most of an area is never touched, which huge pages would undo. */
    if (result >= 0)
        RAW_SYSCALL(madvise, result, bytes, MADV_NOHUGEPAGE);
    return result;
}

/* The kernel does not count what grows down as data. Nothing here does grow, since the lowest page
 * stays inaccessible and the parts that are opened have no gaps between them. */
void private_reserve(void)
{
    static atomic_bool is_tried;
    if (footprint_is_tight() || atomic_exchange(&is_tried, true))
        return;
    long address =
        footprint_map(private_take_addresses(RESERVE_BYTES), RESERVE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_GROWSDOWN, -1, 0);
    if (address < 0)
        return;
    RAW_SYSCALL(madvise, address, RESERVE_BYTES, MADV_NOHUGEPAGE);
    reserve_start = address;
}

struct range private_reserved_addresses(void)
{
    uint64_t start = reserve_start;
    return range_at(start, start ? RESERVE_BYTES : 0);
}

uint64_t private_take_reserved(size_t bytes)
{
    if (footprint_has_own_limit())
        private_reserve();
    if (!reserve_start)
        return 0;
    uint64_t offset = PAGE_BYTES + atomic_fetch_add(&reserve_used_bytes, bytes);
    if (offset + bytes > RESERVE_BYTES ||
        RAW_SYSCALL(mprotect, reserve_start + offset, bytes, PROT_READ | PROT_WRITE) != 0)
        return 0;
    return reserve_start + offset;
}

/* @address is the result of mmap. Returns what follows the area's first page. */
static void *add_area(long address, size_t bytes, size_t used_bytes)
{
    if (address < 0)
        return NULL;
    struct private_area *area = (struct private_area *)address;
    area->bytes = bytes;
    area->used_bytes = used_bytes;
    area->older = private_areas;
    while (!atomic_compare_exchange_weak(&private_areas, &area->older, area))
        ;
    return (char *)area + PAGE_BYTES;
}

static void *allocate_whole(size_t bytes)
{
    size_t usual_bytes = footprint_is_tight() ? TIGHT_AREA_BYTES : AREA_BYTES;
    bool is_small = bytes <= usual_bytes / 4;
    struct private_area *area = open_area;
    if (area && is_small) {
        uint64_t offset = atomic_fetch_add(&area->used_bytes, bytes);
        if (offset + bytes <= area->bytes)
            return (char *)area + offset;
    }
    size_t area_bytes = is_small ? usual_bytes : PAGE_BYTES + bytes;
    long address = private_take_reserved(area_bytes);
    if (!address)
        address = map_zeros(private_take_addresses(area_bytes), area_bytes, 0);
    void *memory = add_area(address, area_bytes, PAGE_BYTES + bytes);
    if (memory && is_small)
        open_area = (struct private_area *)address;
    return memory;
}

void *private_allocate(size_t bytes)
{
    return private_serves_faults ? private_allocate_sparse(bytes)
                                 : allocate_whole(align_up(bytes, PAGE_BYTES));
}

void *private_allocate_near(size_t bytes, size_t alignment)
{
    bytes = PAGE_BYTES + align_up(bytes, PAGE_BYTES);
    long address = map_zeros(0, bytes + alignment, 0);
    if (address < 0)
        return NULL;
    uint64_t start = align_up(address + PAGE_BYTES, alignment) - PAGE_BYTES;
    footprint_unmap((struct range){address, start}, true);
    footprint_unmap((struct range){start + bytes, address + bytes + alignment}, true);
    return add_area(start, bytes, bytes);
}

/* The area has room at its end for a fill that starts on the last page. */
void *private_allocate_sparse(size_t bytes)
{
    bytes = align_up(bytes, PAGE_BYTES);
    if (!footprint_is_tight() || bytes < LEAST_SPARSE_BYTES)
        return allocate_whole(bytes);
    size_t area_bytes = PAGE_BYTES + bytes + PRIVATE_FILL_BYTES;
    uint64_t start = private_take_addresses(area_bytes);
    long address =
        start ? map_zeros(start, PAGE_BYTES + PRIVATE_FILL_BYTES, MAP_FIXED_NOREPLACE) : -ENOMEM;
    return add_area(address, area_bytes, area_bytes) ?: allocate_whole(bytes);
}

bool private_fill(void *memory, size_t bytes)
{
    uint64_t page = align_down((uintptr_t)memory, PAGE_BYTES), end = (uintptr_t)memory + bytes;
    while (footprint_is_tight() && page < end) {
        if (map_zeros(page, PRIVATE_FILL_BYTES, MAP_FIXED_NOREPLACE) >= 0) {
            page += PRIVATE_FILL_BYTES;
            continue;
        }
        long result = map_zeros(page, PAGE_BYTES, MAP_FIXED_NOREPLACE);
        if (result < 0 && result != -EEXIST)
            return false;
        page += PAGE_BYTES;
    }
    return true;
}

bool private_contains(uint64_t address)
{
    for (const struct private_area *area = private_areas; area; area = area->older)
        if (address - (uintptr_t)area < area->bytes)
            return true;
    return false;
}

void private_discard(void *memory, size_t bytes)
{
    long result = bytes ? RAW_SYSCALL(madvise, (long)memory, bytes, MADV_DONTNEED) : 0;
    /* The kernel refuses if the program has locked its memory. It only remarks on gaps. */
    if (result != 0 && result != -ENOMEM)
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
