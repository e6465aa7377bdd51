/* What a kind of heap tells the scanner, besides the objects that it puts in the graph. */
#pragma once

#include "arch/x86_64/registers.h"
#include "recording/heap_graph.h"
#include "target/target.h"

enum {
    /* From here on it pays to ask which pages of a block were ever written. */
    LARGE_OBJECT_BYTES = 256 << 10,
};

/** Who allocated an object, where that changes which pointers own it. */
enum origin {
    ORIGIN_ANY,
    ORIGIN_RUST,
    ORIGIN_LOADER,
    ORIGIN_POOL,
};

/** A thread, with only the registers that may hold a live pointer. */
struct root_thread {
    uint32_t tid;
    uint64_t sp, thread_pointer;
    bool has_red_zone;
    uint64_t registers[CFI_REGISTER_COUNT]; /* by DWARF number */
    uint64_t vector_words[32];              /* xmm0 to xmm15 */
    uint64_t doubtful_registers;            /* as in `struct target_thread` */
};

DEFINE_VECTOR(root_thread_vector, struct root_thread)

/** The conventions by which an interior pointer owns a block that Memcheck knows too, as bits. */
enum convention {
    CONVENTION_OLD_STRING = 1,
    CONVENTION_LENGTH = 2,
    CONVENTION_ARRAY_COOKIE = 4,
    CONVENTION_BASE_CLASS = 8,
};

struct heap {
    struct target *target;
    struct heap_graph *graph;
    struct root_thread_vector threads;
    struct range_vector
        not_roots; /* the allocator's memory, and dowse's; a set once the scan begins */
    /* Blocks of malloc's that have given way to those of a pool. The rest of each is a root for
     * every object but a pool's. */
    struct range_vector pool_memory;
    struct range_vector own_mappings; /* in a tracked process, one for each call, in order */
    uint64_t spare_pool_bytes;        /* of all blocks that have given way, and in no object */
    struct range_vector cut_objects;  /* whole, where the graph has only the start of a block */
    uint64_t shadow_offset; /* as in the ledger, if `undefined` does not cover that; or 0 */
    struct stacks *stacks;  /* which the scan finds */
    const struct undefined_words *undefined; /* these are no roots and no edges; or NULL */
    const uint8_t *site_origins;             /* an `enum origin` for each site, or NULL */
    enum origin origin;                      /* of every object, if that is NULL */
    _Atomic uint64_t *table_read_to;         /* see struct ledger_ending; or NULL */
    uint32_t part_objects; /* how many objects a thread takes at a time; 0 for the default */
    unsigned ignored_conventions;
    bool has_closures;     /* the leak check has found a GHC heap too */
    bool has_usable_sizes; /* an object may be a little larger than the program asked for */
    bool scans_slack; /* the program may keep pointers in all that glibc's chunk has room for */
    bool detailed;    /* keep what only a snapshot needs */
};

static inline struct range heap_block_range(const struct heap *heap, uint32_t object)
{
    uint64_t start = heap->graph->addresses.items[object];
    return range_at(start, heap->graph->sizes.items[object]);
}

static inline enum origin heap_origin_of(const struct heap *heap, uint32_t object)
{
    return heap->site_origins ? heap->site_origins[heap->graph->sites.items[object]] : heap->origin;
}

/** The object that holds @address, or NO_INDEX. */
uint32_t heap_block_at(const struct heap *heap, uint64_t address);

/** Lists the target's threads as roots. */
void heap_add_threads(struct heap *heap);

/** Finds the graph's roots and edges, on all cores if the heap is large. The result is the same on
 *  any number of them. */
struct error *heap_scan(struct heap *heap);

/** Gives those of @roots that lie in a thread's stack to that thread. They are in order of address.
 */
void heap_assign_roots(const struct heap *heap, struct heap_root_vector *roots);

/** Releases what the heap owns, which is neither the target nor the graph. */
void heap_deinit(struct heap *heap);
