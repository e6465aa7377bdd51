#include "probes/check/pieces.h"

#include <string.h>

#include "engine/engine.h"
#include "engine/message.h"
#include "process/process.h"

enum {
    /* Pieces that start within one granule share a bucket. The buckets of one stretch are
     * neighbours, so that a pool which fills in order seldom misses the cache. */
    GRANULE_BYTES = 16,
    STRETCH_BYTES = 4096,
    FIRST_BUCKETS = 1024,
};

struct piece_table pieces;

static uint32_t *buckets;
static uint32_t bucket_count, first_free;

static uint32_t *bucket_of(uint64_t address)
{
    return &buckets[(hash_u64(address / STRETCH_BYTES) + address / GRANULE_BYTES) &
                    (bucket_count - 1)];
}

static void link_by_address(struct pool_piece *piece)
{
    uint32_t *bucket = bucket_of(piece->address);
    piece->next = *bucket;
    *bucket = piece - pieces.items;
}

static void unlink_by_address(const struct pool_piece *piece)
{
    uint32_t *link = bucket_of(piece->address);
    while (&pieces.items[*link] != piece)
        link = &pieces.items[*link].next;
    *link = piece->next;
}

/* No record is free. */
static void grow(void)
{
    if (!pieces.items) {
        pieces = (struct piece_table){engine_allocate(PIECES_MAX * sizeof *pieces.items), 1};
        buckets = engine_allocate(PIECES_MAX * sizeof *buckets);
        bucket_count = FIRST_BUCKETS;
        if (process.has_ledger)
            process.ledger.header->layout.pieces_address = (uintptr_t)&pieces;
    }
    if (pieces.count == PIECES_MAX)
        message_fatal("the program's pools have too many blocks");
    if (pieces.count == bucket_count) {
        memset(buckets, 0, bucket_count * sizeof *buckets);
        bucket_count *= 2;
        for (uint32_t i = 1; i < pieces.count; i++)
            link_by_address(&pieces.items[i]);
    }
    first_free = pieces.count++;
}

struct pool_piece *pieces_add(struct pool_piece piece, uint32_t *newest)
{
    if (!first_free)
        grow();
    uint32_t number = first_free;
    first_free = pieces.items[number].next;
    piece.older = *newest;
    piece.newer = 0;
    pieces.items[*newest].newer = number;
    pieces.items[ *newest = number] = piece;
    link_by_address(&pieces.items[number]);
    return &pieces.items[number];
}

void pieces_remove(struct pool_piece *piece, uint32_t *newest)
{
    unlink_by_address(piece);
    *(piece->newer ? &pieces.items[piece->newer].older : newest) = piece->older;
    pieces.items[piece->older].newer = piece->newer;
    *piece = (struct pool_piece){.next = first_free};
    first_free = piece - pieces.items;
}

void pieces_move(struct pool_piece *piece, struct range bytes)
{
    unlink_by_address(piece);
    piece->address = bytes.start;
    piece->size_bytes = range_size(bytes);
    link_by_address(piece);
}

struct pool_piece *pieces_find(uint32_t pool, uint64_t address)
{
    struct pool_piece *found = NULL;
    for (uint32_t i = buckets ? *bucket_of(address) : 0; i; i = pieces.items[i].next) {
        struct pool_piece *piece = &pieces.items[i];
        if (piece->address == address && piece->pool == pool &&
            (!found || piece->size_bytes < found->size_bytes))
            found = piece;
    }
    return found;
}

struct live_block pieces_find_small(uint64_t address)
{
    struct live_block found = {.size_bytes = PIECES_SMALL_BYTES + 1};
    if (likely(!pieces.count))
        return found;
    engine_lock();
    for (uint64_t back = 0; back <= PIECES_SMALL_BYTES && !found.site; back += GRANULE_BYTES) {
        for (uint32_t i = *bucket_of(address - back); i; i = pieces.items[i].next) {
            const struct pool_piece *piece = &pieces.items[i];
            if (range_contains(piece_bytes(piece), address) && piece->size_bytes < found.size_bytes)
                found = (struct live_block){piece->address, piece->size_bytes, piece->site, 0};
        }
    }
    engine_unlock();
    return found;
}

static bool lies_within(const struct pool_piece *piece, uint32_t pool, struct range bytes)
{
    return piece->pool == pool && range_contains(bytes, piece->address) &&
           piece_bytes(piece).end <= bytes.end;
}

void pieces_each_within(uint32_t pool, struct range bytes,
                        void (*visit)(void *, struct pool_piece *), void *context)
{
    if (range_size(bytes) / GRANULE_BYTES >= pieces.count) {
        for (uint32_t i = 1; i < pieces.count; i++)
            if (lies_within(&pieces.items[i], pool, bytes))
                visit(context, &pieces.items[i]);
        return;
    }
    for (uint64_t at = align_down(bytes.start, GRANULE_BYTES); at < bytes.end;
         at += GRANULE_BYTES) {
        for (uint32_t i = *bucket_of(at), next; i; i = next) {
            next = pieces.items[i].next;
            if (pieces.items[i].address - at < GRANULE_BYTES &&
                lies_within(&pieces.items[i], pool, bytes))
                visit(context, &pieces.items[i]);
        }
    }
}
