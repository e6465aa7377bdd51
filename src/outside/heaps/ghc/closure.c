#include "heaps/ghc/closure.h"

enum {
    /* Past these, an indirection or a selector counts as a closure like any other. */
    MOST_SHORT_CUTS = 256,
    DEEPEST_SELECTOR = 16,

    BCO_POINTERS = 3,
    BCO_SIZE = 3, /* the payload word whose upper half is its size */
    BCO_BITMAP = 4,
};

void ghc_reader_deinit(struct ghc_reader *reader)
{
    u64_vector_deinit(&reader->pointers);
    u64_vector_deinit(&reader->data);
    u64_vector_deinit(&reader->whole);
}

/* During a collection, a closure that has moved has its new address, plus one, as its header. */
static uint64_t follow_move(struct ghc_memory *memory, uint64_t address)
{
    uint64_t header = ghc_word(memory, address);
    return !memory->is_settled && header % 8 == 1 && range_contains(memory->span, header)
               ? header - 1
               : address;
}

static uint64_t resolve(struct ghc_memory *memory, uint64_t pointer, unsigned depth,
                        unsigned *steps);

/* What the closure at @address stands for, or 0 if only itself. */
static uint64_t short_cut(struct ghc_memory *memory, uint64_t address, unsigned depth,
                          unsigned *steps)
{
    const struct ghc_info *info = ghc_info_of(memory, address);
    if (!info)
        return 0;
    if (info->type == GHC_IND || info->type == GHC_BLACKHOLE) {
        uint64_t value = ghc_payload(memory, address, 0);
        uint32_t type = value % 8 ? GHC_CONSTR : ghc_type_of(memory, value);
        bool is_being_evaluated =
            type == GHC_TSO || type == GHC_BLOCKING_QUEUE || type == GHC_WHITEHOLE;
        return info->type == GHC_BLACKHOLE && is_being_evaluated ? 0 : value;
    }
    if (info->type != GHC_THUNK_SELECTOR || depth == DEEPEST_SELECTOR)
        return 0;
    uint64_t record = resolve(memory, ghc_payload(memory, address, 1), depth + 1, steps);
    const struct ghc_info *shape = ghc_info_of(memory, record);
    bool has_field = shape && ghc_is_constructor(shape->type) &&
                     info->layout < shape->pointers_end - shape->header_end;
    return has_field ? ghc_payload(memory, record, info->layout) : 0;
}

static uint64_t resolve(struct ghc_memory *memory, uint64_t pointer, unsigned depth,
                        unsigned *steps)
{
    while (range_contains(memory->span, pointer) && ++*steps < MOST_SHORT_CUTS) {
        pointer = follow_move(memory, ghc_untag(pointer));
        uint64_t next = short_cut(memory, pointer, depth, steps);
        if (!next)
            break;
        pointer = next;
    }
    return ghc_untag(pointer);
}

uint64_t ghc_resolve_slow(struct ghc_memory *memory, uint64_t pointer)
{
    unsigned steps = 0;
    uint64_t address = resolve(memory, pointer, 0, &steps);
    return memory->blocks.compact.count ? ghc_blocks_owner(&memory->blocks, address) : address;
}

/* Takes @count words from @area. Their bits are in @bitmap, or else at @bitmap_address. */
static bool take_words(struct ghc_reader *reader, struct range *area, uint64_t count,
                       const uint64_t *bitmap, uint64_t bitmap_address)
{
    if (area->start > area->end || count > range_size(*area) / 8)
        return false;
    for (uint64_t i = 0; i < count; i++, area->start += 8) {
        uint64_t bits =
            bitmap ? bitmap[i / 64] : ghc_word(reader->memory, bitmap_address + i / 64 * 8);
        u64_vector_push(bits >> (i % 64) & 1 ? &reader->data : &reader->pointers,
                        ghc_word(reader->memory, area->start));
    }
    return true;
}

/* Takes a function and @count words of its arguments, or with UINT64_MAX all of them. */
static bool take_call(struct ghc_reader *reader, struct range *area, uint64_t count)
{
    struct ghc_memory *memory = reader->memory;
    uint64_t function = ghc_word(memory, area->start);
    area->start += 8;
    u64_vector_push(&reader->pointers, function);
    function = ghc_resolve_slow(memory, function);
    const struct ghc_info *info = ghc_info_of(memory, function);
    if (!info || (!info->bitmap && info->type != GHC_BCO))
        return false;
    uint64_t most = info->bitmap ? info->bitmap_words : ghc_payload(memory, function, BCO_BITMAP);
    uint64_t bco_bits = function + memory->layout->header_bytes + (BCO_BITMAP + 1) * 8;
    return (count == UINT64_MAX || count <= most) &&
           take_words(reader, area, min_u64(count, most), info->bitmap, bco_bits);
}

const struct ghc_info *ghc_read_frame(struct ghc_reader *reader, struct range *stack)
{
    const struct ghc_info *info = ghc_info_of(reader->memory, stack->start);
    if (!info)
        return NULL;
    if (info->srt)
        u64_vector_push(&reader->pointers, info->srt);
    stack->start += info->type == GHC_RET_FUN ? 16 : 8;
    if (info->type == GHC_RET_FUN || info->type == GHC_RET_BCO)
        return take_call(reader, stack, UINT64_MAX) ? info : NULL;
    bool is_frame = info->type == GHC_RET_BIG || ghc_is_small_frame(info->type);
    return is_frame && take_words(reader, stack, info->bitmap_words, info->bitmap, 0) ? info : NULL;
}

static bool take_frames(struct ghc_reader *reader, struct range stack)
{
    while (stack.start < stack.end)
        if (!ghc_read_frame(reader, &stack))
            return false;
    return true;
}

struct range ghc_stack_room(struct ghc_memory *memory, uint64_t stack, uint64_t *sp)
{
    uint64_t start = stack + memory->layout->header_bytes + 16;
    *sp = ghc_payload(memory, stack, 1);
    uint64_t end = start + (uint32_t)ghc_payload(memory, stack, 0) * UINT64_C(8);
    return (struct range){start, min_u64(end, memory->span.end)};
}

static void take_field(struct ghc_reader *reader, uint64_t address)
{
    uint64_t pointer = ghc_word(reader->memory, address);
    if (pointer)
        u64_vector_push(&reader->pointers, pointer);
}

static void take_thread(struct ghc_reader *reader, uint64_t address)
{
    const struct ghc_layout *layout = reader->memory->layout;
    const uint16_t fields[] = {layout->thread.stack,  layout->thread.link,
                               layout->thread.trec,   layout->thread.exceptions,
                               layout->thread.queues, layout->thread.label};
    for (size_t i = 0; i < ARRAY_COUNT(fields) && fields[i]; i++)
        take_field(reader, address + fields[i]);
    /* Not blocked, or blocked on an MVar, a black hole, a throwTo or a read of an MVar. */
    const uint32_t reasons_with_closure = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 12 | 1 << 14;
    uint64_t place = address + layout->thread.why_blocked;
    uint16_t reason = ghc_word(reader->memory, align_down(place, 8)) >> (place % 8 * 8);
    if (reason < 32 && reasons_with_closure >> reason & 1)
        take_field(reader, address + layout->thread.block_info);
}

static bool take_transaction(struct ghc_reader *reader, uint64_t address)
{
    const struct ghc_layout *layout = reader->memory->layout;
    uint64_t count = ghc_payload(reader->memory, address, 1);
    uint64_t entry = address + layout->header_bytes + 16;
    if (count > (address + layout->trec_chunk_bytes - entry) / layout->trec_entry_bytes)
        return false;
    take_field(reader, address + layout->header_bytes);
    for (; count--; entry += layout->trec_entry_bytes)
        for (unsigned field = 0; field < 3; field++) /* the TVar, its old value and its new one */
            take_field(reader, entry + field * 8);
    return true;
}

/* Its end is 0 if it would leave the heap. */
static struct range words_from(const struct ghc_memory *memory, uint64_t start, uint64_t words)
{
    bool fits = start <= memory->span.end && words <= (memory->span.end - start) / 8;
    return (struct range){start, fits ? start + words * 8 : 0};
}

/* For closures whose pointers lie among other words. Returns the closure's end, or 0. */
static uint64_t take_scattered(struct ghc_reader *reader, uint64_t address, uint32_t type)
{
    struct ghc_memory *memory = reader->memory;
    uint64_t payload = address + memory->layout->header_bytes, sp;
    payload += type == GHC_AP || type == GHC_AP_STACK ? 8 : 0;
    uint64_t first = ghc_word(memory, payload);
    struct range area;
    switch (type) {
    case GHC_AP:
    case GHC_PAP:
        area = words_from(memory, payload + 8, (first >> 32) + 1);
        return take_call(reader, &area, first >> 32) ? area.end : 0;
    case GHC_AP_STACK:
        take_field(reader, payload + 8);
        area = words_from(memory, payload + 16, first);
        return take_frames(reader, area) ? area.end : 0;
    case GHC_CONTINUATION:
        area = words_from(memory, payload + 24, ghc_word(memory, payload + 16));
        return take_frames(reader, area) ? area.end : 0;
    case GHC_STACK:
        area = ghc_stack_room(memory, address, &sp);
        return sp >= area.start && take_frames(reader, (struct range){sp, area.end}) ? area.end : 0;
    case GHC_TSO:
        take_thread(reader, address);
        return address + memory->layout->thread.bytes;
    case GHC_TREC_CHUNK:
        return take_transaction(reader, address) ? address + memory->layout->trec_chunk_bytes : 0;
    case GHC_BCO:
        for (unsigned i = 0; i < BCO_POINTERS; i++)
            take_field(reader, payload + i * 8);
        return words_from(memory, address, ghc_payload(memory, address, BCO_SIZE) >> 32).end;
    case GHC_COMPACT_NFDATA: /* it counts for its whole region, which points nowhere else */
        return first <= range_size(memory->span) / 8 ? address + first * 8 : 0;
    default:
        return 0;
    }
}

/* Sets @out to the words of @area in one piece. */
static bool span_of(struct ghc_reader *reader, struct range area, struct word_span *out)
{
    if (area.end <= area.start)
        return area.end;
    uint64_t bytes = range_size(area);
    out->count = bytes / 8;
    if (area.start % GHC_MEGABLOCK_BYTES + bytes <= GHC_MEGABLOCK_BYTES) {
        out->words = ghc_words(reader->memory, area.start);
        return true;
    }
    struct bytes view = target_view(reader->memory->target, area.start);
    out->words = (const uint64_t *)view.start;
    if (view.count >= bytes && (uintptr_t)view.start % 8 == 0)
        return true;
    u64_vector_reserve(&reader->whole, out->count);
    out->words = reader->whole.items;
    return target_read(reader->memory->target, area.start, reader->whole.items, bytes) == bytes;
}

static bool read_array(struct ghc_reader *reader, uint64_t address, struct ghc_closure *out)
{
    struct ghc_memory *memory = reader->memory;
    uint64_t payload = address + memory->layout->header_bytes, count = ghc_word(memory, payload);
    if (out->info->type == GHC_ARR_WORDS) {
        struct range words = words_from(memory, payload + 8, count / 8 + (count % 8 != 0));
        out->bytes = words.end - address;
        return span_of(reader, words, &out->data);
    }
    /* Only the large kind has a table of marks after its elements. */
    bool is_small = out->info->type >= GHC_SMALL_MUT_ARR_PTRS_CLEAN;
    uint64_t first = payload + (is_small ? 8 : 16);
    struct range all = words_from(memory, first, is_small ? count : ghc_word(memory, payload + 8));
    out->bytes = all.end - address;
    return all.end && span_of(reader, words_from(memory, first, count), &out->pointers);
}

bool ghc_read_irregular(struct ghc_reader *reader, uint64_t address, struct ghc_closure *out)
{
    uint32_t type = out->info->type;
    out->pointers = out->data = (struct word_span){0};
    if ((type >= GHC_ARR_WORDS && type <= GHC_MUT_ARR_PTRS_FROZEN_CLEAN) ||
        (type >= GHC_SMALL_MUT_ARR_PTRS_CLEAN && type <= GHC_SMALL_MUT_ARR_PTRS_FROZEN_CLEAN))
        return read_array(reader, address, out);
    reader->pointers.count = reader->data.count = 0;
    uint64_t end = take_scattered(reader, address, type);
    out->bytes = end - address;
    out->pointers = (struct word_span){reader->pointers.items, reader->pointers.count};
    out->data = (struct word_span){reader->data.items, reader->data.count};
    return end >= address + reader->memory->layout->header_bytes;
}
