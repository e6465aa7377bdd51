#include "probes/undefined/origins.h"

#include <limits.h>
#include <string.h>

#include "engine/engine.h"
#include "probes/check/check_errors.h"
#include "probes/check/pieces.h"
#include "probes/heap/allocator.h"
#include "probes/heap/heap.h"
#include "probes/undefined/mirror.h"

#define OFFSET_BIAS (UINT64_C(1) << 31)
#define ADDRESS_MASK ((UINT64_C(1) << COVER_SHIFT) - 1)

enum {
    NUMBER_SHIFT = 32,
    COVER_SHIFT = 56, /* in the table, a bit for each byte of the lane that the origin is for */

    /* The table is a tree of three levels, whose leaves are lines. */
    LINE_SHIFT = 8,
    LINE_BYTES = (sizeof(struct byte_origin) << LINE_SHIFT) / LANE_BYTES,
    NODE_SHIFT = 13,
    NODE_ENTRIES = 1 << NODE_SHIFT,
    POOL_BYTES = 256 << 10,
    DISPLACED_COUNT = 1024,

    INSTRUCTIONS_MAX = 1 << 18,
    PROBES_MAX = 256,
    /* An instruction is listed with the number of words in its frame, which lies above its address.
     */
    FRAME_WORDS_SHIFT = 48,
    LARGEST_FRAME_BYTES = 64 << 20,
    /* How far a frame is looked for on a stack whose extent is not known. */
    FOREIGN_FRAME_BYTES = 1 << 20,
};

static void *_Atomic root[NODE_ENTRIES];
static void **spare_lines; /* each leads to the next by its first word */

/* Bytes whose lane has since been given another origin. It forgets some, if there are many. */
static struct {
    uint64_t address;
    struct byte_origin origin;
} displaced[DISPLACED_COUNT];

static _Atomic uint64_t instructions[INSTRUCTIONS_MAX];

static unsigned kind_of(struct byte_origin origin)
{
    return origin.word >> ORIGIN_KIND_SHIFT;
}

static struct byte_origin make(unsigned kind, uint32_t number, int64_t offset)
{
    /* What is too far from the start gets an offset that no variable has. */
    uint32_t biased = offset < INT32_MAX / 2 ? offset + OFFSET_BIAS : OFFSET_BIAS / 2;
    return (struct byte_origin){number ? (uint64_t)kind << ORIGIN_KIND_SHIFT |
                                             (uint64_t)number << NUMBER_SHIFT | biased
                                       : 0};
}

struct byte_origin origin_of_site(enum origin_kind kind, uint32_t site)
{
    return make(kind, site, 0);
}

/* 0 if there is no room. Neighbours get neighbouring numbers, so that few pages are touched. */
static uint32_t number_of_instruction(uint64_t pc)
{
    uint64_t start = hash_u64(pc >> 16) + pc / 8;
    for (unsigned i = 0; i < PROBES_MAX; i++) {
        uint32_t number = (start + i * i) % INSTRUCTIONS_MAX;
        uint64_t known = atomic_load_explicit(&instructions[number], memory_order_relaxed);
        if (!known && number && atomic_compare_exchange_strong(&instructions[number], &known, pc))
            return number;
        if (known == pc)
            return number;
    }
    return 0;
}

/* The nearest return address from @start on, below @end; or 0. */
static uint64_t find_return_above(uint64_t start, uint64_t end)
{
    for (uint64_t at = align_down(start, 16), bytes; at < end; at += bytes) {
        bytes = align_up(end - at, 16);
        const uint8_t *mirror = mirror_piece(at, &bytes, false);
        if (!mirror)
            return 0;
        for (uint64_t i = 0; i < bytes; i += 16) {
            unsigned found = mirror_bytes_equal(mirror + i, MIRROR_RETURN);
            found &= at + i < start ? UINT_MAX << start % 16 : UINT_MAX;
            if (found)
                return at + i + __builtin_ctz(found);
        }
    }
    return 0;
}

/* The nearest one below @end, from @floor on; or 0. */
static uint64_t find_return_below(uint64_t floor, uint64_t end)
{
    const uint8_t *mirror = NULL;
    for (uint64_t at = align_down(end, 16); at + 16 > floor; at -= 16) {
        uint64_t bytes = 16;
        bool is_in_grain = mirror && (uintptr_t)mirror % MIRROR_GRAIN_BYTES;
        if (!(mirror = is_in_grain ? mirror - 16 : mirror_piece(at, &bytes, false)))
            return 0;
        unsigned found = mirror_bytes_equal(mirror, MIRROR_RETURN);
        found &= at + 16 > end ? (1U << end % 16) - 1 : UINT_MAX;
        if (found)
            return at + 31 - __builtin_clz(found) >= floor ? at + 31 - __builtin_clz(found) : 0;
    }
    return 0;
}

static bool holds_return(uint64_t place, uint64_t return_address)
{
    const uint8_t *mirror = mirror_at_hand(place, 1);
    return mirror && *mirror == MIRROR_RETURN && *(const uint64_t *)place == return_address;
}

static bool is_in_known_frame(const struct undefined_thread *own, uint64_t address)
{
    const struct frame_memo *frame = &own->frame;
    if (!range_contains(frame->bytes, address) ||
        !holds_return(frame->bytes.end, frame->return_address))
        return false;
    if (!frame->is_innermost)
        return frame->bytes.start >= own->sp && holds_return(frame->bytes.start, frame->pc);
    /* The same call, made again through a pointer, may have led to another function. */
    return frame->bytes.start == own->sp - RED_ZONE_BYTES &&
           own->pc - frame->pc + PAGE_BYTES < 2 * PAGE_BYTES;
}

/* All of a live frame's mirror has been written since it was made, so the marks are exact. */
static bool find_frame(struct undefined_thread *own, uint64_t address)
{
    uint64_t height = address - (own->sp - RED_ZONE_BYTES);
    bool is_on_own_stack =
        height < FOREIGN_FRAME_BYTES || (height < LARGEST_FRAME_BYTES && address < own->stack_top);
    uint64_t bottom =
        find_return_below(is_on_own_stack ? own->sp : address - FOREIGN_FRAME_BYTES, address);
    if (!bottom && !is_on_own_stack)
        return false;
    uint64_t top = find_return_above(max_u64(address, is_on_own_stack ? own->sp : 0),
                                     address + LARGEST_FRAME_BYTES);
    struct frame_memo frame = {
        .bytes = {bottom ?: own->sp - RED_ZONE_BYTES, top}, .pc = own->pc, .is_innermost = !bottom};
    if (!top || !program_read(&frame.return_address, top, 8) ||
        (bottom && !program_read(&frame.pc, bottom, 8)))
        return false;
    own->frame = frame;
    return true;
}

static struct byte_origin origin_in_piece(uint64_t address)
{
    struct live_block piece = pieces_find_small(address);
    return piece.site ? make(ORIGIN_HEAP, piece.site, address - piece.address)
                      : (struct byte_origin){0};
}

struct byte_origin origins_of_fresh(struct undefined_thread *own, uint64_t address)
{
    if (slots_contain(address) &&
        !(unlikely(slots_contain(own->sp)) && range_contains(slots_find(own->sp), address)))
        return (struct byte_origin){(uint64_t)ORIGIN_UNRESOLVED << ORIGIN_KIND_SHIFT | address};
    if (!is_in_known_frame(own, address) && !find_frame(own, address))
        return origin_in_piece(address);
    uint64_t pc = own->frame.is_innermost ? own->pc : own->frame.pc - 1;
    uint64_t base = own->frame.bytes.end + 8;
    uint64_t words = (base - (own->frame.is_innermost ? own->sp : own->frame.bytes.start + 8)) / 8;
    pc |= words <= UINT16_MAX ? words << FRAME_WORDS_SHIFT : 0;
    return make(ORIGIN_STACK, number_of_instruction(pc), address - base);
}

struct byte_origin origins_resolve(struct undefined_thread *own, struct byte_origin origin)
{
    if (kind_of(origin) != ORIGIN_UNRESOLVED)
        return origin;
    /* A lane may start a little before its block. */
    uint64_t address = origin.word & ADDRESS_MASK;
    struct byte_origin found = origin_in_piece(address);
    if (!found.word && !range_contains(own->block, address)) {
        struct range slot = slots_find(address);
        struct live_block live;
        if (!slot.end || !allocator_find(slot, &live))
            return (struct byte_origin){0};
        own->block = range_at(live.address, live.size_bytes);
        own->block_site = live.site;
    }
    if (!found.word)
        found = make(ORIGIN_HEAP, own->block_site, address - own->block.start);
    return origin.word >> ORIGIN_PINNED_BIT & 1 ? origin_pinned(found) : found;
}

static void resolve_lanes(struct undefined_thread *own, struct byte_origin *lanes, const void *bits,
                          unsigned bytes)
{
    for (unsigned lane = 0; lane < bytes / LANE_BYTES; lane++) {
        uint32_t lane_bits;
        __builtin_memcpy(&lane_bits, (const uint8_t *)bits + lane * LANE_BYTES, LANE_BYTES);
        if (lane_bits)
            lanes[lane] = origins_resolve(own, lanes[lane]);
    }
}

void origins_resolve_registers(struct undefined_thread *own)
{
    const struct undefined_registers *bits = &own->now.registers;
    struct register_origins *origins = &own->now.origins;
    for (uint64_t left = own->unresolved & bits->tainted; left; left &= left - 1) {
        unsigned number = __builtin_ctzll(left);
        if (number == SET_FLAGS)
            origins->conditions = origins_resolve(own, origins->conditions);
        else if (number < SET_VECTORS)
            resolve_lanes(own, origins->general[number], &bits->general[number], 8);
        else if (number < SET_MASKS)
            resolve_lanes(own, origins->vectors[number - SET_VECTORS],
                          &bits->vectors[number - SET_VECTORS], RULE_OPERAND_BYTES);
        else if (number < SET_X87)
            resolve_lanes(own, origins->masks[number - SET_MASKS], &bits->masks[number - SET_MASKS],
                          8);
        else
            for (size_t lane = 0; lane < ARRAY_COUNT(origins->x87); lane++)
                origins->x87[lane] = origins_resolve(own, origins->x87[lane]);
    }
    own->unresolved = 0;
}

static void *add_node(void *_Atomic *place, size_t bytes)
{
    static char *next, *end;
    engine_lock();
    if (!*place && bytes == LINE_BYTES && spare_lines) {
        void **line = spare_lines;
        spare_lines = *line;
        *place = memset(line, 0, LINE_BYTES);
    } else if (!*place) {
        if ((size_t)(end - next) < bytes) {
            next = engine_allocate(POOL_BYTES);
            end = next + POOL_BYTES;
        }
        *place = next;
        next += bytes;
    }
    engine_unlock();
    return *place;
}

/* The entry for the lane at @address. NULL if its line has none, unless it @adds one. */
static inline struct byte_origin *entry_of(uint64_t address, bool adds)
{
    void *node = root;
    for (int shift = LINE_SHIFT + 2 * NODE_SHIFT; shift >= LINE_SHIFT; shift -= NODE_SHIFT) {
        void *_Atomic *place = (void *_Atomic *)node + (address >> shift) % NODE_ENTRIES;
        node = atomic_load_explicit(place, memory_order_acquire);
        if (!node && !adds)
            return NULL;
        if (unlikely(!node))
            node = add_node(place, shift > LINE_SHIFT ? sizeof root : LINE_BYTES);
    }
    return (struct byte_origin *)node + address % (1 << LINE_SHIFT) / LANE_BYTES;
}

void origins_forget(struct range bytes)
{
    engine_lock();
    for (uint64_t line = (bytes.start >> LINE_SHIFT) + 1; line < bytes.end >> LINE_SHIFT; line++) {
        void *_Atomic *middle = root[line >> 2 * NODE_SHIFT];
        void *_Atomic *lines = middle ? middle[(line >> NODE_SHIFT) % NODE_ENTRIES] : NULL;
        void **spare = lines ? lines[line % NODE_ENTRIES] : NULL;
        if (!lines)
            line |= NODE_ENTRIES - 1;
        if (!spare)
            continue;
        lines[line % NODE_ENTRIES] = NULL;
        *spare = spare_lines;
        spare_lines = spare;
    }
    engine_unlock();
}

static unsigned cover_of(struct byte_origin entry)
{
    return entry.word >> COVER_SHIFT & 15;
}

static struct byte_origin with_cover(struct byte_origin origin, unsigned bytes)
{
    return (struct byte_origin){(origin.word & ~(UINT64_C(15) << COVER_SHIFT)) |
                                (uint64_t)bytes << COVER_SHIFT};
}

struct byte_origin origins_of_stored(struct undefined_thread *own, uint64_t address)
{
    const struct byte_origin *entry = entry_of(address, false);
    if (entry && cover_of(*entry) >> address % LANE_BYTES & 1)
        return origin_plus(with_cover(*entry, 0), address % LANE_BYTES);
    if (entry && displaced[address % DISPLACED_COUNT].address == address)
        return displaced[address % DISPLACED_COUNT].origin;
    return origins_of_fresh(own, address);
}

/* Keeps the origins of those of @bytes that are still undefined. */
static void displace(uint64_t address, unsigned bytes, struct byte_origin origin)
{
    const uint8_t *mirror = mirror_at_hand(address, LANE_BYTES);
    for (; mirror && bytes; bytes &= bytes - 1) {
        unsigned byte = __builtin_ctz(bytes);
        if (mirror[byte] && mirror[byte] != MIRROR_FRESH) {
            displaced[(address + byte) % DISPLACED_COUNT].address = address + byte;
            displaced[(address + byte) % DISPLACED_COUNT].origin = origin_plus(origin, byte);
        }
    }
}

/* A bit field is read, changed and stored again. What is still undefined then needs no entry. */
static bool is_at_home(struct byte_origin origin, uint64_t address)
{
    uint64_t distance = (origin.word & ADDRESS_MASK) - address;
    return kind_of(origin) == ORIGIN_UNRESOLVED &&
           distance < (origin.word >> ORIGIN_PINNED_BIT & 1 ? LANE_BYTES : 1);
}

void origins_store(struct undefined_thread *own, uint64_t address, unsigned bytes,
                   struct byte_origin origin)
{
    bool stays_home = is_at_home(origin, address);
    struct byte_origin *entry = entry_of(address, !stays_home);
    if (!entry)
        return;
    struct byte_origin old = with_cover(*entry, 0);
    unsigned others = cover_of(*entry) & ~bytes;
    if (stays_home) {
        *entry = with_cover(old, others);
        for (; bytes; bytes &= bytes - 1)
            displaced[(address + __builtin_ctz(bytes)) % DISPLACED_COUNT].address = 0;
        return;
    }
    origin = origins_resolve(own, origin);
    if (others && old.word != origin.word)
        displace(address, others, old);
    *entry = with_cover(origin, old.word == origin.word ? bytes | others : bytes);
}

void origins_describe(struct undefined_thread *own, struct byte_origin origin, struct mistake *out)
{
    origin = origins_resolve(own, origin);
    uint32_t number = (origin.word & ADDRESS_MASK) >> NUMBER_SHIFT;
    out->origin_kind = kind_of(origin);
    out->origin_offset = (int64_t)(uint32_t)origin.word - (int64_t)OFFSET_BIAS;
    if (out->origin_kind != ORIGIN_STACK) {
        out->origin_site = number;
        return;
    }
    uint64_t pc = instructions[number] % (UINT64_C(1) << FRAME_WORDS_SHIFT);
    const struct engine_module *module = modules_find(pc);
    /* A routine of dowse's has no locals to blame, and a damaged return address names nothing. */
    if (!module || heap_is_own_code(pc)) {
        out->origin_kind = ORIGIN_UNKNOWN;
        return;
    }
    out->origin_frame = probe_frame(module, pc);
    out->origin_frame_bytes = 8 * (instructions[number] >> FRAME_WORDS_SHIFT);
}
