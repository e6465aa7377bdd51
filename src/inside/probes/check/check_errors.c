#include "probes/check/check_errors.h"

#include <sys/prctl.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "ledger/writer/private_memory.h"
#include "probes/check/check.h"
#include "probes/check/check_flags.h"
#include "probes/check/check_pools.h"
#include "probes/check/marks.h"
#include "probes/check/shadow.h"
#include "probes/debug/core.h"
#include "probes/debug/debug.h"
#include "probes/heap/allocator.h"

enum {
    ORIGINS_APART = 4,
    FARTHEST_BYTES = 4096
};

static struct map errors_by_key;

/* The block that is nearest to an address. One that is live has no releaser. */
struct search {
    uint64_t address, distance;
    struct freed_block block;
    bool is_in_pool;
};

static void consider(void *context, const struct freed_block *block)
{
    struct search *search = context;
    uint64_t end = block->address + block->size_bytes;
    uint64_t distance = search->address >= end             ? search->address - end + 1
                        : search->address < block->address ? block->address - search->address
                                                           : 0;
    if (distance < search->distance)
        *search = (struct search){search->address, distance, *block, false};
}

static void consider_live_blocks(struct search *search, uint64_t reach_bytes)
{
    uint64_t address = align_down(search->address - reach_bytes, 16);
    while (address <= search->address + reach_bytes) {
        struct range slot = slots_find(address);
        struct live_block live;
        if (slot.end && allocator_find(slot, &live))
            consider(search,
                     &(struct freed_block){live.address, live.size_bytes, .site = live.site});
        address = max_u64(slot.end, address + 16);
    }
}

/* Once slots are used again, an empty one may be what the program is after, and not a neighbour. */
static struct search find_block(uint64_t address)
{
    uint64_t reach = quarantine_has_released ? 2 * check_options.red_zone_bytes : FARTHEST_BYTES;
    struct search search = {address, reach + 1, .block = {0}};
    if (slots_contain(address)) {
        struct range slot = slots_find(address);
        struct live_block live;
        if (slot.end && allocator_find(slot, &live))
            search.distance = UINT64_MAX;
        consider_live_blocks(&search, reach);
        if (search.distance)
            quarantine_each(consider, &search);
    }
    if (search.block.address && (search.distance || search.block.releaser))
        return search;
    struct nearby_piece piece = check_pools_find(address, 2 * check_options.red_zone_bytes);
    return piece.block.address
               ? (struct search){address, piece.distance, piece.block, piece.is_in_pool}
               : search;
}

/* The program's own name for the memory says more than the block that it lies in. */
static void use_name(struct ledger_error *error, uint64_t bad_address)
{
    const struct named_block *named = marks_find_name(bad_address);
    if (!named || !named->site)
        return;
    error->block_address = named->bytes.start;
    error->block_bytes = range_size(named->bytes);
    error->allocated_site = named->site;
    error->is_described = true;
    text_copy(error->block_name, sizeof error->block_name, named->name);
}

static void classify(struct ledger_error *error, uint64_t bad_address)
{
    struct search found = find_block(bad_address);
    bool is_freed = found.block.releaser, is_access = error->kind == MEMORY_WILD;
    if (found.block.site && (is_access || !found.distance || found.block.address == bad_address)) {
        error->block_address = found.block.address;
        error->block_bytes = found.block.size_bytes;
        error->allocated_site = found.block.site;
        error->freed_site = found.block.freed_site;
        error->is_described = found.is_in_pool;
        if (is_freed)
            text_copy(error->releaser, sizeof error->releaser, found.block.releaser);
    }
    if (error->kind == MEMORY_INVALID_FREE && is_freed && found.block.address == bad_address)
        error->kind = MEMORY_DOUBLE_FREE;
    else if (is_access && is_freed)
        error->kind = MEMORY_USE_AFTER_FREE;
    else if (is_access && found.block.address && found.distance)
        error->kind = bad_address < found.block.address ? MEMORY_UNDERFLOW : MEMORY_OVERFLOW;
    else if (is_access && !error->signal && (found.block.address || !slots_contain(bad_address)) &&
             shadow_find(range_at(bad_address, 1)) == bad_address)
        error->kind = MEMORY_NO_ACCESS;
    if (error->kind != MEMORY_MISMATCH)
        use_name(error, bad_address);
}

static uint64_t key_of(uint32_t site, const struct mistake *mistake)
{
    uint64_t key = hash_u64(mistake->detail << 24 | mistake->use << 16 | mistake->kind << 8 |
                            mistake->access) +
                   (uintptr_t)mistake->parameter;
    uint32_t node = process.ledger.sites[site].node;
    unsigned count = error_key_frames(mistake->system_call);
    for (unsigned i = 0; i < count && !ledger_is_end(node); i++) {
        key = hash_u64(key ^ process.ledger.nodes[node].frame);
        node = process.ledger.nodes[node].caller;
    }
    return key;
}

/* One place may both overflow a block and use a freed one. This is cheap, unlike find_block. */
static uint32_t circumstance_of(uint64_t address)
{
    struct range slot = slots_find(address);
    struct live_block live;
    return slot.end && allocator_find(slot, &live) ? 1 + (address < live.address) : 0;
}

#define SET_NAME(out, name) text_copy(out, sizeof(out), (name) ?: "")

static struct ledger_error *error_at(uint32_t number)
{
    return ledger_writer_item(&process.ledger, LEDGER_ERRORS, number);
}

/* Returns whether dowse has reported it. */
static bool add_error(uint32_t number, uint32_t site, const struct mistake *mistake)
{
    struct ledger_header *header = process.ledger.header;
    struct ledger_error *error = error_at(number);
    *error = (struct ledger_error){.time_us = header->clock_us,
                                   .address = mistake->address,
                                   .size_bytes = mistake->size_bytes,
                                   .source_address = mistake->source_address,
                                   .earlier_bytes = mistake->earlier_bytes,
                                   .site = site,
                                   .kind = mistake->kind,
                                   .access = mistake->access,
                                   .signal = mistake->signal,
                                   .detail = mistake->detail,
                                   .argument = mistake->argument,
                                   .block_alignment = mistake->block_alignment,
                                   .storage = mistake->storage,
                                   .use = mistake->use,
                                   .origin_kind = mistake->origin_kind,
                                   .origin_site = mistake->origin_site,
                                   .origin_frame = mistake->origin_frame,
                                   .origin_frame_bytes = mistake->origin_frame_bytes,
                                   .origin_offset = mistake->origin_offset};
    SET_NAME(error->routine, mistake->routine);
    SET_NAME(error->system_call, mistake->system_call);
    SET_NAME(error->parameter, mistake->parameter);
    RAW_SYSCALL(prctl, PR_GET_NAME, (long)error->thread_name);
    /* Memcheck also says where an uninitialised buffer lies. */
    bool wants_holder = process.ledger.control->valgrind_tool[0] && mistake->address;
    if ((mistake->kind != MEMORY_UNINITIALISED || mistake->use == USE_REQUEST || wants_holder) &&
        !mistake->storage.kind)
        classify(error, mistake->address + mistake->good_bytes);
    if (wants_holder)
        check_flags_find_holder(error, *mistake->frame);
    error->count = 1;
    header->check.is_suppressed = false;
    header->check.shown_number = 0;
    letters_ask(&process.ledger, LETTER_ERROR, number, NULL);
    probe_exit_if_told();
    error->is_suppressed = header->check.is_suppressed;
    debug_note_error(thread_current(), number, header->check.shown_number);
    return !error->is_suppressed;
}

/* Values from different places are different mistakes. But a conservative collector meets those
 * of the whole program at one place, so only the first few are told apart. */
static uint32_t number_among_origins(uint64_t key, const struct mistake *mistake)
{
    for (uint32_t i = 0; i < ORIGINS_APART - 1; i++) {
        uint32_t number = map_find(&errors_by_key, key, i);
        if (number == NO_INDEX || (error_at(number)->origin_site == mistake->origin_site &&
                                   error_at(number)->origin_frame == mistake->origin_frame))
            return i;
    }
    return ORIGINS_APART - 1;
}

static bool count_error(uint32_t site, const struct mistake *mistake)
{
    uint64_t key = key_of(site, mistake);
    uint32_t circumstance = mistake->use ? number_among_origins(key, mistake)
                                         : circumstance_of(mistake->address + mistake->good_bytes);
    uint32_t number = map_find(&errors_by_key, key, circumstance);
    if (number != NO_INDEX) {
        error_at(number)->count += !debug_is_repeating(thread_current());
    } else if (process.ledger.claimed[LEDGER_ERRORS] >= process.ledger.capacities[LEDGER_ERRORS]) {
        process.ledger.header->check.dropped_errors++;
    } else if ((number = ledger_writer_claim(&process.ledger, LEDGER_ERRORS, 1))) {
        engine_map_set(&errors_by_key, key, circumstance, number);
        return add_error(number, site, mistake);
    }
    return false;
}

void check_errors_report(struct engine_thread *thread, struct unwind_frame frame,
                         struct mistake mistake)
{
    struct heap_thread *own = heap_thread(thread);
    uint64_t bad_address = mistake.address + mistake.good_bytes;
    if (check_thread(thread)->muted || client_requests_are_suspended(thread) ||
        (mistake.access &&
         (marks_expire(thread, bad_address) ||
          (mistake.detail != DETAIL_CLIENT_CHECK && marks_are_muted(bad_address)))))
        return;
    if (check_flags_excuse(&mistake, &frame))
        return;
    const struct unwind_frame place = frame;
    mistake.frame = &place;
    bool was_busy = own->record->busy, is_new = false;
    uint32_t site =
        heap_enter(own) ? mistake.site ?: heap_site_of_frame(own, &frame, ALLOCATOR_PLACE) : 0;
    heap_leave(own);
    if (site) {
        engine_lock();
        is_new = count_error(site, &mistake);
        engine_unlock();
    }
    if (is_new && check_options.stops_on_error)
        core_ask(thread, mistake.is_fatal ? mistake.signal : SIGABRT, !mistake.is_fatal);
    own->record->busy = was_busy;
    if (is_new)
        debug_after_error(thread);
}

void check_errors_locate(uint64_t address, struct ledger_error *out)
{
    *out = (struct ledger_error){.kind = MEMORY_WILD, .address = address};
    engine_lock();
    classify(out, address);
    engine_unlock();
}

uint64_t check_errors_count(void)
{
    uint64_t count = 0;
    for (uint32_t i = 1; process.has_ledger && i < process.ledger.claimed[LEDGER_ERRORS]; i++)
        count += error_at(i)->is_suppressed ? 0 : error_at(i)->count;
    return count;
}

void check_errors_forget(void)
{
    private_map_clear(&errors_by_key);
    if (process.has_ledger)
        process.ledger.header->request.leak_errors = 0;
}
