#include "probes/bounds/areas.h"

#include <string.h>

#include "base/search.h"
#include "probes/bounds/bounds.h"
#include "probes/bounds/walk.h"

enum {
    BELOW_BLOCK_BYTES = 64, /* A pointer this far before a block from alloca may be meant for it. */
    LARGEST_BLOCK_BYTES = 1 << 30,
};

static const struct known_fact *fact_in(const void *data)
{
    return *(const struct known_fact *const *)data;
}

static void drop_up_to(struct bounds_thread *own, uint64_t address)
{
    while (own->record_count && own->records[own->record_count - 1].bytes.end <= address)
        own->record_count--;
}

static void add_record(struct bounds_thread *own, struct frame_record record)
{
    if (own->record_count == FRAME_RECORDS_MAX) {
        own->record_count /= 2;
        memmove(own->records, own->records + own->record_count, sizeof own->records / 2);
    }
    own->records[own->record_count++] = record;
}

static struct range frame_extent(const struct known_fact *known, uint64_t frame_base)
{
    return (struct range){frame_base - known->fact.frame_bytes - RED_ZONE_BYTES, frame_base};
}

void areas_on_entry(struct engine_thread *thread, const void *data)
{
    struct bounds_thread *own = bounds_thread(thread);
    uint64_t frame_base = thread->registers[RSP] + 8;
    drop_up_to(own, frame_base);
    add_record(own, (struct frame_record){frame_extent(fact_in(data), frame_base), frame_base,
                                          fact_in(data)});
}

void areas_on_trim(struct engine_thread *thread, const void *data)
{
    (void)data;
    drop_up_to(bounds_thread(thread), thread->registers[RSP]);
}

void areas_on_size(struct engine_thread *thread, const void *data)
{
    const struct outline_fact *fact = &fact_in(data)->fact;
    bounds_thread(thread)->alloca_bytes = thread->registers[fact->operand] - fact->number;
}

/* The prologue may make a block of constant size in one step with the frame, below its variables.
 */
uint64_t areas_add_block(struct engine_thread *thread, const struct known_fact *known)
{
    struct bounds_thread *own = bounds_thread(thread);
    const struct outline_fact *fact = &known->fact;
    uint64_t top = thread->registers[fact->base],
             room_bytes = fact->operand < 0 ? fact->number : thread->registers[fact->operand];
    uint64_t frame_base = outlines_frame_base(known, thread->registers);
    struct range bytes = {top - room_bytes, top};
    if (fact->operand < 0)
        bytes.start = align_up(bytes.start, 16);
    if (fact->is_flagged && own->alloca_bytes <= room_bytes && bytes.start % 16 == 0)
        bytes.end = bytes.start + own->alloca_bytes;
    if (fact->object_count)
        bytes.end = min_u64(bytes.end, frame_base + known->objects->start);
    drop_up_to(own, top);
    if (range_size(bytes) - 1 >= LARGEST_BLOCK_BYTES)
        return 0;
    add_record(own, (struct frame_record){bytes, frame_base, known});
    return bytes.start;
}

static struct object_area frame_at(const struct known_fact *known, uint64_t frame_base)
{
    return (struct object_area){STORAGE_LOCAL,
                                known->objects,
                                known->fact.object_count,
                                .base = frame_base,
                                .extent = frame_extent(known, frame_base),
                                .place = outlines_runtime(known, known->fact.address)};
}

struct object_area areas_of_frame(const struct engine_thread *thread,
                                  const struct known_fact *known)
{
    return frame_at(known, outlines_frame_base(known, thread->registers));
}

static struct object_area area_of_record(const struct frame_record *record)
{
    struct object_area area = frame_at(record->fact, record->frame_base);
    area.doubt = *record;
    if (record->fact->fact.kind == FACT_ENTER)
        return area;
    uint32_t bytes = range_size(record->bytes);
    area.kind = STORAGE_ALLOCA;
    area.count = 1;
    area.block = (struct outline_object){0, bytes, record->fact->fact.label,
                                         .clear_after = align_up(bytes, 16) - bytes,
                                         .traits = OBJECT_IS_ARRAY | OBJECT_IS_ALONE};
    area.base = record->bytes.start;
    area.extent = (struct range){area.base - BELOW_BLOCK_BYTES, record->bytes.end};
    return area;
}

bool areas_find(struct engine_thread *thread, uint64_t address, struct object_area *out)
{
    const struct bounds_thread *own = bounds_thread(thread);
    size_t above = LOWER_BOUND(i, own->record_count, own->records[i].bytes.end > address);
    /* A pointer into a frame's saved registers can only be meant for what lies above them. */
    for (; above && address + RED_ZONE_BYTES >= thread->registers[RSP]; above--) {
        *out = area_of_record(&own->records[above - 1]);
        if (!range_contains(out->extent, address))
            break;
        if (out->kind == STORAGE_ALLOCA || !out->count ||
            address < out->base + out->objects[out->count - 1].start)
            return true;
    }
    const struct object_area *globals = outlines_globals_around(address);
    if (globals)
        *out = *globals;
    return globals;
}

static bool walk_to(struct engine_thread *thread, uint64_t frame_base, struct frame_walk *walk)
{
    frame_walk_begin(walk, thread);
    while (frame_walk_next(walk) && walk->bytes.end <= frame_base)
        if (walk->bytes.end == frame_base)
            return true;
    return false;
}

static bool is_alive(struct engine_thread *thread, struct object_area *area)
{
    const struct frame_record *record = &area->doubt;
    struct frame_walk walk;
    if (!walk_to(thread, record->frame_base, &walk) ||
        !range_contains(record->fact->fact.function, walk.pc - walk.module->bias) ||
        walk.module->bias != record->fact->page->module->bias ||
        (record->fact->fact.kind != FACT_ENTER && walk.bytes.start > record->bytes.start))
        return false;
    area->place = walk.pc;
    return true;
}

void areas_update_place(struct engine_thread *thread, struct object_area *area)
{
    struct frame_walk walk;
    if (area->kind == STORAGE_LOCAL && walk_to(thread, area->base, &walk))
        area->place = walk.pc;
}

bool areas_confirm(struct engine_thread *thread, struct object_area *area)
{
    if (!area->doubt.fact || is_alive(thread, area)) {
        area->doubt.fact = NULL;
        return true;
    }
    struct bounds_thread *own = bounds_thread(thread);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < own->record_count; i++)
        if (own->records[i].bytes.end != area->doubt.bytes.end)
            own->records[kept++] = own->records[i];
    own->record_count = kept;
    return false;
}
