#include "engine/linux/space.h"

#include <link.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/range_set.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

/* A pointer that has lost its upper half must still fault, so few zeros are mapped below this. */
#define LOW_ADDRESSES_END (UINT64_C(1) << 36)

enum {
    OWN_RANGES_MAX = 1 << 16,
    ZERO_RANGES_MAX = 1 << 12,
    /* How many zeros a fault brings. */
    FEW_ZEROS_BYTES = 256 << 10,
    MANY_ZEROS_BYTES = 1 << 30,
    ZERO_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
};

struct space_plan space_plan;

static struct range_set own, zeros;
static _Atomic uint32_t lock_word;

void space_lock(void)
{
    engine_take_word(&lock_word);
}

void space_unlock(void)
{
    engine_release_word(&lock_word);
}

static void claim_segments(uint64_t base)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)base;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + header->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++) {
        if (s->p_type != PT_LOAD)
            continue;
        struct range pages = {align_down(base + s->p_vaddr, PAGE_BYTES),
                              align_up(base + s->p_vaddr + s->p_memsz, PAGE_BYTES)};
        range_set_assign(&own, pages, true);
        footprint_add(range_size(pages), s->p_flags & PF_W);
    }
}

/* The engine's own loader lists it and its libraries. The vDSO has no path, and is the program's.
 */
static void claim_engine(void)
{
    const struct r_debug *debug = NULL;
    for (const Elf64_Dyn *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_DEBUG)
            debug = (const struct r_debug *)entry->d_un.d_ptr;
    for (const struct link_map *module = debug ? debug->r_map : NULL; module;
         module = module->l_next)
        if (module->l_addr && (!module->l_name[0] || module->l_name[0] == '/'))
            claim_segments(module->l_addr);
    uint64_t canary = align_down(thread_fs_base(), PAGE_BYTES);
    range_set_assign(&own, range_at(canary, PAGE_BYTES), true);
}

void space_init(void)
{
    footprint_start();
    private_serves_faults = true;
    range_set_init(&own, OWN_RANGES_MAX);
    range_set_init(&zeros, ZERO_RANGES_MAX);
    claim_engine();
}

static void claim_new_areas(void)
{
    static const struct private_area *last_seen;
    const struct private_area *newest = private_areas;
    for (const struct private_area *area = newest; area != last_seen; area = area->older)
        range_set_assign(&own, range_at((uintptr_t)area, area->bytes), true);
    last_seen = newest;
    static bool has_reserve;
    struct range reserve = private_reserved_addresses();
    if (!has_reserve && reserve.end) {
        range_set_assign(&own, reserve, true);
        has_reserve = true;
    }
}

void space_claim(struct range range, bool is_own)
{
    space_lock();
    range_set_assign(&own, range, is_own);
    space_unlock();
}

static void unmap_members(struct range_set *set, struct range range)
{
    for (struct range part = range_set_first(set, range); part.start < range.end;
         part = range_set_first(set, range)) {
        footprint_unmap(part, set == &own);
        range_set_assign(set, part, false);
    }
}

/* Taking zeros from the middle of a range needs room for one more. */
static void drop_zeros(struct range range)
{
    unmap_members(&zeros, zeros.count + 2 >= ZERO_RANGES_MAX ? space_plan.zeros : range);
}

/* The heap is for the program, so it leaves alone what a tight limit keeps for dowse. */
long space_map(struct range range, int flags)
{
    uint64_t bytes = range_size(range);
    const long arguments[6] = {range.start, bytes, PROT_READ | PROT_WRITE, ZERO_FLAGS | flags, -1};
    space_lock();
    drop_zeros(range);
    footprint_add(bytes, true);
    long result = range_contains(space_plan.heap, range.start) && footprint_is_tight()
                      ? raw_own_syscall(SYS_mmap, arguments)
                      : footprint_call(SYS_mmap, arguments);
    if (result >= 0)
        range_set_assign(&own, range, true);
    else
        footprint_add(-bytes, true);
    space_unlock();
    return result < 0 ? result : 0;
}

void space_unmap(struct range range)
{
    space_lock();
    unmap_members(&own, range);
    space_unlock();
}

/* It fails if the program has split the mapping, and may have unmapped the destination by then. */
bool space_move(struct range from, struct range to)
{
    space_lock();
    bool has_moved =
        footprint_call(SYS_mremap, (const long[6]){from.start, range_size(from), range_size(to),
                                                   MREMAP_MAYMOVE | MREMAP_FIXED, to.start}) >= 0;
    unmap_members(&own, has_moved ? from : to);
    space_unlock();
    if (!has_moved && space_map(to, 0) < 0)
        engine_run_out();
    return has_moved;
}

static bool holds(struct range range)
{
    struct range first = range_set_first(&own, range);
    return first.start == range.start && first.end == range.end;
}

bool space_holds(struct range range)
{
    space_lock();
    bool is_held = holds(range);
    space_unlock();
    return is_held;
}

bool space_heap_may_grow(uint64_t bytes)
{
    if (likely(!footprint_has_own_limit()))
        return true;
    space_lock();
    bool is_allowed = footprint_allows(space_plan.heap_bytes() + bytes);
    space_unlock();
    return is_allowed;
}

static bool map_zeros(uint64_t address)
{
    bool is_sparing = footprint_is_tight() || address < LOW_ADDRESSES_END;
    for (uint64_t bytes = is_sparing ? FEW_ZEROS_BYTES : MANY_ZEROS_BYTES; bytes >= PAGE_BYTES;
         bytes /= 2) {
        uint64_t start = align_down(address, bytes);
        if (footprint_map(start, bytes, PROT_READ, ZERO_FLAGS | MAP_NORESERVE, -1, 0) >= 0) {
            RAW_SYSCALL(madvise, start, bytes, MADV_DONTDUMP);
            range_set_assign(&zeros, range_at(start, bytes), true);
            return true;
        }
    }
    return false;
}

bool space_fill(uint64_t address, bool is_in_added_code)
{
    if (!range_contains(is_in_added_code ? space_plan.zeros : space_plan.near_zeros, address))
        return !is_in_added_code && engine_fill(address);
    space_lock();
    drop_zeros((struct range){0});
    bool is_mapped = range_set_contains(&zeros, address) || range_set_contains(&own, address) ||
                     map_zeros(address);
    space_unlock();
    return is_mapped;
}

struct range space_make_way(struct range range)
{
    claim_new_areas();
    drop_zeros(range);
    if (range_contains(space_plan.heap, range.start) && holds(range))
        return (struct range){range.end, range.end};
    return range_set_first(&own, range);
}
