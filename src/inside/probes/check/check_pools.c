#include "probes/check/check_pools.h"

#include <string.h>

#include "engine/engine.h"
#include "engine/message.h"
#include "ledger/writer/count.h"
#include "probes/check/check_errors.h"
#include "probes/check/marks.h"
#include "probes/check/pieces.h"
#include "probes/requests/core.h"
#include "probes/undefined/requests.h"

#define RELEASER "its pool"

enum {
    POOLS_MAX = 1 << 24,
    LOOSE_POOL = 1, /* stands for the blocks of VALGRIND_MALLOCLIKE_BLOCK */
    FREED_PIECES = 1 << 17,
    /* The flags of VALGRIND_CREATE_MEMPOOL_EXT. */
    POOL_FREES_CONTENTS = 1,
    POOL_HAS_SUPERBLOCKS = 2,
};

struct pool {
    uint32_t newest_piece;
    uint32_t red_zone_bytes;
    uint8_t flags;
    bool exists, zeroes;
};

/* One request, as it is served. */
struct pool_call {
    struct engine_thread *thread;
    struct pool *pool;
    uint64_t red_zone_bytes;
    bool is_recorded;
    uint32_t release_site;  /* once it is needed */
    struct mistake mistake; /* only if the next is set */
    bool is_mistaken;
};

static struct pool *pools; /* one for each name that a pool has ever had */
static uint32_t last_pool = LOOSE_POOL;
static struct map pools_by_name;

static struct freed_block *freed; /* a ring */
static uint64_t freed_count;

static struct pool *pool_named(uint64_t name)
{
    if (map_find(&pools_by_name, name, 0) == NO_INDEX) {
        if (++last_pool == POOLS_MAX)
            message_fatal("the program has too many pools");
        engine_map_set(&pools_by_name, name, 0, last_pool);
    }
    return &pools[map_find(&pools_by_name, name, 0)];
}

/* NULL if there is none. */
static struct pool *find_pool(uint64_t name)
{
    uint32_t number = map_find(&pools_by_name, name, 0);
    return number != NO_INDEX && pools[number].exists ? &pools[number] : NULL;
}

static void blame(struct pool_call *call, struct mistake mistake)
{
    call->mistake = mistake;
    call->is_mistaken = true;
}

static void blame_pool(struct pool_call *call, uint64_t name, enum error_detail detail)
{
    blame(call, (struct mistake){MEMORY_BAD_ARGUMENT, .address = name, .detail = detail});
}

static uint32_t site_here(const struct pool_call *call, enum allocator allocator)
{
    struct unwind_frame frame;
    thread_unwind_frame(call->thread, &frame);
    return call->is_recorded ? heap_site_of_frame(heap_thread(call->thread), &frame, allocator) : 0;
}

static void count(const struct pool_call *call, const struct pool_piece *piece,
                  enum ledger_change_kind kind)
{
    if (call->is_recorded && piece->site)
        ledger_count_apart(&process.ledger, heap_thread(call->thread)->record->index, piece->site,
                           kind, piece->size_bytes, 1);
}

static struct range with_red_zones(struct range bytes, uint64_t red_zone_bytes)
{
    return (struct range){bytes.start - red_zone_bytes, bytes.end + red_zone_bytes};
}

static void forget(struct pool_call *call, struct pool_piece *piece)
{
    count(call, piece, LEDGER_FREED);
    pieces_remove(piece, &pools[piece->pool].newest_piece);
}

static void release_as(struct pool_call *call, struct pool_piece *piece, const char *releaser)
{
    call->release_site = call->release_site ?: site_here(call, ALLOCATOR_PLACE);
    freed = freed ?: engine_allocate(FREED_PIECES * sizeof *freed);
    freed[freed_count++ % FREED_PIECES] = (struct freed_block){
        piece->address, piece->size_bytes, piece->site, call->release_site, releaser};
    marks_set(call->thread, with_red_zones(piece_bytes(piece), call->red_zone_bytes), true);
    forget(call, piece);
}

static void release(void *call, struct pool_piece *piece)
{
    release_as(call, piece, RELEASER);
}

static bool is_possible(struct range bytes)
{
    if (bytes.start <= bytes.end && !(bytes.end >> BLOCK_ADDRESS_BITS) &&
        !(range_size(bytes) >> PIECE_SIZE_BITS))
        return true;
    process_note_unchecked("a block that a client request describes",
                           "no block can have its address and its size");
    return false;
}

/* A piece may start where another does that holds it. One that is just the same takes its place. */
static void allocate(struct pool_call *call, struct range bytes, bool is_zeroed)
{
    if (!bytes.start || !is_possible(bytes))
        return;
    struct pool *pool = call->pool;
    struct pool_piece *piece = pieces_find(pool - pools, bytes.start);
    if (piece && piece->size_bytes == range_size(bytes))
        forget(call, piece);
    piece = pieces_add((struct pool_piece){bytes.start, range_size(bytes),
                                           site_here(call, ALLOCATOR_POOL),
                                           call->is_recorded ? process.ledger.header->stamp : 0,
                                           .is_superblock = pool->flags != 0, .pool = pool - pools},
                       &pool->newest_piece);
    count(call, piece, LEDGER_ALLOCATED);
    struct range whole = with_red_zones(bytes, call->red_zone_bytes);
    marks_set(call->thread, (struct range){whole.start, bytes.start}, true);
    marks_set(call->thread, (struct range){bytes.end, whole.end}, true);
    marks_set(call->thread, bytes, false);
    if (is_zeroed)
        requests_define(bytes);
    else if (piece->size_bytes <= PIECES_SMALL_BYTES)
        requests_freshen(call->thread, bytes);
    else
        requests_undefine_block(call->thread, bytes, piece->site);
}

/* It keeps its site, if this thread may count there. */
static void move(struct pool_call *call, struct pool_piece *piece, struct range bytes)
{
    if (!is_possible(bytes))
        return;
    count(call, piece, LEDGER_FREED);
    if (call->is_recorded && piece->site &&
        process.ledger.sites[piece->site].thread != heap_thread(call->thread)->record->index)
        piece->site = site_here(call, ALLOCATOR_POOL);
    pieces_move(piece, bytes);
    count(call, piece, LEDGER_ALLOCATED);
}

/* NULL after a mistake. */
static struct pool_piece *expect_piece(struct pool_call *call, uint64_t address)
{
    struct pool_piece *piece = pieces_find(call->pool - pools, address);
    if (!piece)
        blame(call, (struct mistake){MEMORY_INVALID_FREE, .address = address, .routine = RELEASER});
    return piece;
}

static bool find_heap_block(uint64_t address, struct live_block *out)
{
    struct range slot = slots_find(address);
    return slot.end && allocator_find(slot, out) && out->address == address;
}

static void free_loose(struct pool_call *call, uint64_t address)
{
    struct pool_piece *piece = address ? expect_piece(call, address) : NULL;
    if (piece)
        release(call, piece);
    else if (address && find_heap_block(address, &(struct live_block){0}))
        call->mistake.kind = MEMORY_MISMATCH;
}

/* The block may be one of malloc's. */
static void resize(struct pool_call *call, struct range old, uint64_t size_bytes)
{
    struct range bytes = range_at(old.start, size_bytes);
    struct pool_piece *piece = pieces_find(LOOSE_POOL, old.start);
    struct live_block block = {.size_bytes = piece ? piece->size_bytes : 0};
    if ((!piece && !find_heap_block(old.start, &block)) || block.size_bytes != range_size(old) ||
        !size_bytes) {
        blame(call,
              (struct mistake){MEMORY_INVALID_FREE, .address = old.start, .routine = RELEASER});
        return;
    }
    uint32_t site = site_here(call, ALLOCATOR_POOL);
    if (piece) {
        move(call, piece, bytes);
    } else if (!allocator_resize_in_place(call->thread, call->is_recorded, bytes)) {
        process_note_unchecked("a block of malloc's that a client request has enlarged",
                               "there is no room for it to grow in place");
        return;
    }
    if (bytes.end > old.end) {
        marks_set(call->thread, (struct range){old.end, bytes.end}, false);
        requests_undefine_block(call->thread, (struct range){old.end, bytes.end}, site);
    }
    marks_set(call->thread,
              (struct range){bytes.end, max_u64(old.end, bytes.end) + call->red_zone_bytes}, true);
}

static void free_piece(struct pool_call *call, uint64_t address)
{
    struct pool_piece *piece = expect_piece(call, address);
    if (!piece)
        return;
    struct range bytes = piece_bytes(piece);
    release(call, piece);
    if (call->pool->flags & POOL_FREES_CONTENTS)
        pieces_each_within(LOOSE_POOL, bytes, release, call);
}

static void trim(struct pool_call *call, struct range kept)
{
    for (uint32_t i = call->pool->newest_piece, older; i; i = older) {
        struct pool_piece *piece = &pieces.items[i];
        struct range old = piece_bytes(piece), bytes = range_common(old, kept);
        older = piece->older;
        if (bytes.start >= bytes.end && !range_contains(kept, old.start)) {
            release(call, piece);
        } else if (range_size(bytes) != range_size(old)) {
            marks_set(call->thread, (struct range){old.start, bytes.start}, true);
            marks_set(call->thread, (struct range){bytes.end, old.end}, true);
            move(call, piece, bytes);
        }
    }
}

static void rename_pool(struct pool_call *call, uint64_t name, uint64_t new_name)
{
    struct pool *other = pool_named(new_name);
    if (other->exists && other != call->pool) {
        blame_pool(call, new_name, DETAIL_POOL_EXISTS);
        return;
    }
    engine_map_set(&pools_by_name, name, 0, other - pools);
    engine_map_set(&pools_by_name, new_name, 0, call->pool - pools);
}

/* For a request whose first word names a pool that must exist. */
static void serve_pool(struct pool_call *call, enum core_request number, const uint64_t *words)
{
    if (!(call->pool = find_pool(words[0]))) {
        blame_pool(call, words[0], DETAIL_NO_POOL);
        return;
    }
    call->red_zone_bytes = call->pool->red_zone_bytes;
    if (number == REQUEST_MEMPOOL_ALLOC) {
        allocate(call, range_at(words[1], words[2]), call->pool->zeroes);
    } else if (number == REQUEST_MEMPOOL_FREE) {
        free_piece(call, words[1]);
    } else if (number == REQUEST_MEMPOOL_CHANGE) {
        struct pool_piece *piece = expect_piece(call, words[1]);
        if (piece)
            move(call, piece, range_at(words[2], words[3]));
    } else if (number == REQUEST_MEMPOOL_TRIM) {
        trim(call, range_at(words[1], min_u64(words[2], UINT64_MAX - words[1])));
    } else if (number == REQUEST_MOVE_MEMPOOL) {
        rename_pool(call, words[0], words[1]);
    } else {
        trim(call, (struct range){0});
        call->pool->exists = false;
    }
}

static void serve(struct pool_call *call, struct client_request *request)
{
    const uint64_t *words = request->arguments;
    switch (request->number) {
    case REQUEST_MALLOCLIKE_BLOCK:
        call->red_zone_bytes = (uint32_t)words[2];
        allocate(call, range_at(words[0], words[1]), (uint8_t)words[3]);
        break;
    case REQUEST_FREELIKE_BLOCK:
        call->red_zone_bytes = (uint32_t)words[1];
        free_loose(call, words[0]);
        break;
    case REQUEST_RESIZEINPLACE_BLOCK:
        call->red_zone_bytes = (uint32_t)words[3];
        if (words[0])
            resize(call, range_at(words[0], words[1]), words[2]);
        break;
    case REQUEST_CREATE_MEMPOOL:
        if (find_pool(words[0]))
            blame_pool(call, words[0], DETAIL_POOL_EXISTS);
        else
            *pool_named(words[0]) =
                (struct pool){0, words[1], words[3] & (POOL_FREES_CONTENTS | POOL_HAS_SUPERBLOCKS),
                              .exists = true, .zeroes = (uint8_t)words[2]};
        break;
    case REQUEST_MEMPOOL_EXISTS:
        request->answer = find_pool(words[0]) != NULL;
        break;
    default:
        serve_pool(call, request->number, words);
    }
}

static void begin(struct pool_call *call, struct engine_thread *thread)
{
    engine_lock();
    pools = pools ?: engine_allocate(POOLS_MAX * sizeof *pools);
    call->thread = thread;
    call->pool = &pools[LOOSE_POOL];
    call->red_zone_bytes = call->release_site = 0;
    call->is_mistaken = false;
    call->is_recorded = heap_enter(heap_thread(thread));
}

static void end(const struct pool_call *call)
{
    heap_leave(heap_thread(call->thread));
    engine_unlock();
}

void check_pools_serve(struct engine_thread *thread, struct client_request *request)
{
    struct pool_call call;
    begin(&call, thread);
    serve(&call, request);
    end(&call);
    if (likely(!call.is_mistaken))
        return;
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    check_errors_report(thread, frame, call.mistake);
    if (call.mistake.kind != MEMORY_MISMATCH)
        return;
    uint64_t address = call.mistake.address;
    begin(&call, thread);
    allocator_release_block(thread, call.is_recorded, address, site_here(&call, ALLOCATOR_PLACE),
                            RELEASER);
    end(&call);
}

bool check_pools_release(struct engine_thread *thread, uint64_t address, const char *releaser)
{
    if (!pieces.count || strcmp(releaser, "realloc") == 0)
        return false;
    engine_lock();
    bool is_piece = pieces_find(LOOSE_POOL, address);
    engine_unlock();
    if (!is_piece)
        return false;
    check_errors_report(thread, heap_caller_frame(thread),
                        (struct mistake){MEMORY_MISMATCH, .address = address, .routine = releaser});
    struct pool_call call;
    begin(&call, thread);
    call.release_site = call.is_recorded ? heap_site(thread, ALLOCATOR_PLACE) : 0;
    struct pool_piece *piece = pieces_find(LOOSE_POOL, address);
    if (piece)
        release_as(&call, piece, releaser);
    end(&call);
    return true;
}

/* Of the blocks that an address may be about, the one with the lowest rank is chosen, and then the
 * nearest or the smallest. */
enum piece_rank {
    RANK_OWN_START, /* it is live, and starts there */
    RANK_INSIDE,
    RANK_RED_ZONE, /* it is live, and the address is in its pool's red zone */
    RANK_FREED,
    RANK_BESIDE,
    RANK_SUPERBLOCK,
    RANK_NONE,
};

struct piece_search {
    uint64_t address, reach_bytes;
    enum piece_rank rank;
    struct nearby_piece best;
};

static uint64_t distance_to(const struct piece_search *search, struct range bytes)
{
    return search->address >= bytes.end    ? search->address - bytes.end + 1
           : search->address < bytes.start ? bytes.start - search->address
                                           : 0;
}

static void consider(struct piece_search *search, enum piece_rank rank, struct nearby_piece piece)
{
    bool is_better = piece.distance ? piece.distance < search->best.distance
                                    : !piece.block.releaser &&
                                          piece.block.size_bytes < search->best.block.size_bytes;
    if (rank < search->rank || (rank == search->rank && is_better)) {
        search->rank = rank;
        search->best = piece;
    }
}

static void consider_live(struct piece_search *search, const struct pool_piece *piece)
{
    uint64_t distance = distance_to(search, piece_bytes(piece));
    bool is_in_red_zone = distance <= pools[piece->pool].red_zone_bytes;
    if (!piece->pool || (distance > search->reach_bytes && !is_in_red_zone))
        return;
    enum piece_rank rank = piece->is_superblock                ? RANK_SUPERBLOCK
                           : piece->address == search->address ? RANK_OWN_START
                           : !distance                         ? RANK_INSIDE
                           : is_in_red_zone                    ? RANK_RED_ZONE
                                                               : RANK_BESIDE;
    consider(search, rank,
             (struct nearby_piece){{piece->address, piece->size_bytes, .site = piece->site},
                                   distance,
                                   piece->pool != LOOSE_POOL});
}

struct nearby_piece check_pools_find(uint64_t address, uint64_t reach_bytes)
{
    struct piece_search search = {address, reach_bytes, .rank = RANK_NONE};
    for (uint32_t i = 1; i < pieces.count; i++)
        consider_live(&search, &pieces.items[i]);
    for (uint64_t age = 1; age <= min_u64(freed_count, FREED_PIECES); age++) {
        const struct freed_block *block = &freed[(freed_count - age) % FREED_PIECES];
        uint64_t away = distance_to(&search, range_at(block->address, block->size_bytes));
        if (away <= reach_bytes)
            consider(&search, away && block->address != address ? RANK_BESIDE : RANK_FREED,
                     (struct nearby_piece){*block, away, false});
    }
    return search.best;
}

void check_pools_after_fork(void)
{
    if (!process.has_ledger || !pieces.count)
        return;
    for (const struct pool_piece *piece = pieces.items; piece < pieces.items + pieces.count;
         piece++)
        if (piece->site)
            ledger_count_apart(&process.ledger, process.ledger.sites[piece->site].thread,
                               piece->site, LEDGER_ALLOCATED, piece->size_bytes, 1);
}
