/* The translated code, which all threads share, and the way from an address to its translation.
 *
 * A direct branch is linked to its target's block. An indirect one, with the target in
 * TARGET_REGISTER and the flags saved, jumps through a table to a chain of gates. A gate is a block
 * that compares the target with one address, so it stays valid when the code there changes.
 *
 * All of this needs the engine's lock, except where it says otherwise. */
#pragma once

#include "base/map.h"
#include "engine/thread.h"

/** How an address is reached. Each way has a table of its own. */
enum arrival {
    ARRIVAL_PLAIN,
    ARRIVAL_JUMP, /* indirect, so perhaps a tail call */
    ARRIVAL_CALL,
    ARRIVAL_COUNT
};

/** An address has a translation for each set of these that it is reached with. */
enum version {
    VERSION_ENTRY = 1,       /* see the probe's `enters_function` */
    VERSION_FLAGS_SAVED = 2, /* they are in the thread's `saved_flags` */
    VERSION_RETURNED = 4,    /* from a call that may be wrapped: see services/returns.h */
    VERSION_ALONE = 8,       /* of one instruction, to which no exit is linked */
};

/** The low bits of a thread's `departure`. The rest is a number, or for a callout its offset. */
enum departure {
    DEPARTURE_CALLOUT,
    DEPARTURE_EXIT,        /* by an exit that is not linked */
    DEPARTURE_MISS,        /* no gate has the address; the number is the arrival */
    DEPARTURE_SYSTEM_CALL, /* at the end of a block */
    DEPARTURE_CHANGED,     /* the program has overwritten the source of a block */
    DEPARTURE_UNRUNNABLE,  /* a block's first instruction cannot be fetched or translated */
    DEPARTURE_FAULT,
    DEPARTURE_BITS = 3
};

static inline uint32_t departure_of(enum departure kind, uint32_t number)
{
    return number << DEPARTURE_BITS | kind;
}

enum exit_form {
    EXIT_BRANCH, /* the displacement of a conditional jump */
    EXIT_JUMP,   /* a whole jump, which becomes a nop if its target comes right after it */
    EXIT_LOOKUP, /* the start of a jump through a table */
};

/** Offsets count from the cache's start. */
struct exit {
    uint64_t target;
    uint32_t patch, stub;
    uint32_t block;  /* that it belongs to */
    uint32_t linked; /* the block that it leads to, or 0 */
    uint32_t next_incoming;
    uint8_t form, arrival;
    bool flags_are_saved, holds_counter;
    bool is_step;      /* it is in no block, and asks for VERSION_ALONE */
    uint8_t uncounted; /* instructions, for which it leads to a tail; or 0 */
};

/** Where the copy of an instruction lies in its block, and what is borrowed there. */
struct mark {
    uint16_t start;
    uint8_t bytes, source_bytes;
    struct borrowed borrowed;
};

/** Instructions of a probe's that may fault, and where the code then goes on. */
struct fault_site {
    uint32_t offset, end, resume;
};

enum block_kind {
    BLOCK_CODE,
    BLOCK_GATE,
    BLOCK_TAIL /* between a side exit and its target, with the code from the probe's `ran` */
};

struct block {
    uint64_t address, note;
    uint32_t hot, cold, first_mark, first_exit;
    uint32_t next_in_bucket, next_on_page, first_incoming;
    uint16_t source_bytes;
    uint16_t pins; /* threads that must come out of it, for which its exits are not linked */
    uint8_t count, exit_count;
    uint8_t counted_at; /* the instruction that the code from `ran` comes before */
    uint8_t kind, version;
    bool ignores_flags; /* and so serves with or without VERSION_FLAGS_SAVED */
    bool is_dead;
};

enum {
    TABLE_ENTRIES = 1 << 16,
    LOOKUP_BYTES = 22, /* of the jump through a table */
};

struct cache {
    uint8_t *start;
    uint8_t *hot, *cold;  /* the next free bytes */
    struct block *blocks; /* in the order of their code; number 0 is unused */
    struct exit *exits;   /* and so is this one's */
    struct mark *marks;
    struct fault_site *fault_sites; /* in order */
    uint32_t block_count, exit_count, mark_count, fault_site_count;
    uint32_t *buckets; /* of blocks and gates, by address */
    struct map by_page;
    uint8_t *_Atomic (*tables)[TABLE_ENTRIES];
    uint8_t *departure_code, *miss_code[ARRIVAL_COUNT];
    _Atomic bool is_full;
    _Atomic uint32_t closings;
    bool is_flushing, was_flushed;
};

extern struct cache cache;

static inline uint32_t cache_offset(const uint8_t *code)
{
    return code - cache.start;
}

void cache_init(void);

/** Needs no lock. */
bool cache_contains(uint64_t host_address);

/** The block whose code holds @host_address, or NULL for the code that blocks share. */
struct block *cache_block_at(uint64_t host_address);

/** Whether another gate or tail and another block fit. If not, the next cache_enter makes room. */
bool cache_has_room(void);

/** A new block, at the next free bytes. */
struct block *cache_add_block(uint64_t address, enum block_kind kind);

/** For the instruction that is about to be written at @code, in the hot area. */
struct fault_site *cache_add_fault_site(const uint8_t *code);

/** Where to go on after a fault at @host_address, or 0 if that is no fault site. */
uint64_t cache_resume_after_fault(uint64_t host_address);

/** Code in the cache that jumps to @address, which is too far for a direct call. There is room for
 *  a few. An indirect call from each place would often be mispredicted. */
const uint8_t *cache_find_stepping_stone(uint64_t address);

/** Whether some version of @address has been translated. */
bool cache_has_block(uint64_t address);

/** The translation that @exit should lead to, which is made if there is none. There must be room.
 */
struct block *cache_find_block(const struct exit *exit);
struct block *cache_find_gate(uint64_t address, enum arrival arrival);

/** Forgets the translations of the code in @range. A thread that is inside one finishes it. */
void cache_invalidate(struct range range);

/** The same for all code. */
void cache_invalidate_all(void);

/** Gives back its memory, in a process that will run no more of the program's code. */
void cache_discard(void);

/** From the one to the other, every exit leads to the engine, and cache_enter waits. They nest. */
void cache_close(void);
void cache_reopen(void);

/** Without the lock: a thread may use the cache's code and blocks only between these two. */
void cache_enter(struct engine_thread *thread);
void cache_leave(struct engine_thread *thread);
