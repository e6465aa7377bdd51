#include "probes/bounds/judge.h"

#include "base/search.h"
#include "probes/bounds/areas.h"
#include "probes/common.h"
#include "probes/undefined/contents.h"

enum {
    SMALL_BYTES = 16,
    NEAR_BYTES = 64,
    STRIDE_BYTES = 256,   /* the largest step with which a walk can leave an object */
    FAR_BYTES = 64 << 10, /* Beyond that, a pointer has been moved to another copy of its object. */
};

/** An object with all that may belong to it, or the gap between two. */
struct stretch {
    struct range bytes;
    const struct outline_object *object; /* NULL in a gap */
    const struct outline_object *next;   /* or NULL */
};

/** An object, or a gap, whose edge an access has crossed. */
struct accusation {
    enum memory_error_kind kind; /* MEMORY_WILD if there is none */
    struct stretch stretch;
};

static const struct accusation acquittal = {MEMORY_WILD, .stretch = {{0}}};

static uint64_t start_of(const struct located_pointer *pointer, const struct outline_object *object)
{
    return pointer->area.base + object->start;
}

static uint64_t origin_of(const struct located_pointer *pointer)
{
    return pointer->anchor ?: pointer->address;
}

static struct stretch stretch_at(const struct located_pointer *pointer, uint64_t address)
{
    const struct object_area *area = &pointer->area;
    const struct outline_object *objects = area_objects(area);
    size_t after = LOWER_BOUND(i, area->count, start_of(pointer, &objects[i]) <= address);
    struct stretch stretch = {area->extent, NULL, after < area->count ? &objects[after] : NULL};
    if (stretch.next)
        stretch.bytes.end = start_of(pointer, stretch.next);
    if (!after)
        return stretch;
    const struct outline_object *object = &objects[after - 1];
    struct range own = range_at(start_of(pointer, object), object->bytes);
    bool is_alone = object->traits & OBJECT_IS_ALONE ||
                    (object->traits & OBJECT_STARTS_ALONE && origin_of(pointer) == own.start);
    if (is_alone && address >= own.end)
        return (struct stretch){{own.end, stretch.bytes.end}, NULL, stretch.next};
    return (struct stretch){
        {own.start, is_alone ? own.end : stretch.bytes.end}, object, stretch.next};
}

static bool is_array(const struct outline_object *object)
{
    return object && object->traits & OBJECT_IS_ARRAY;
}

/* For an access that goes up out of @from. A pointer that starts just before an array was more
 * likely meant for that than for what it has landed in. */
static struct accusation accuse_crossing(const struct located_pointer *pointer, struct stretch from,
                                         uint64_t end)
{
    uint64_t origin = origin_of(pointer);
    uint64_t ahead = from.next ? start_of(pointer, from.next) - origin : UINT64_MAX;
    bool has_own_room = from.object ? origin - from.bytes.start <= ahead
                                    : pointer->area.kind == STORAGE_LOCAL && ahead > NEAR_BYTES / 2;
    bool is_for_next =
        is_array(from.next) && ahead - 1 < NEAR_BYTES && end > origin + ahead && !has_own_room;
    if (is_for_next && (from.object || !(from.next->traits & OBJECT_MAY_BE_TAIL)))
        return (struct accusation){MEMORY_UNDERFLOW, stretch_at(pointer, origin + ahead)};
    if (from.object || (from.next && pointer->area.kind == STORAGE_LOCAL))
        return (struct accusation){MEMORY_OVERFLOW, from};
    return acquittal;
}

static struct accusation accuse_by_anchor(const struct located_pointer *pointer, struct range bytes)
{
    struct stretch home = stretch_at(pointer, pointer->anchor);
    uint64_t most_bytes = is_array(home.object) ? FAR_BYTES : NEAR_BYTES;
    if (pointer->is_exact_above && bytes.end > home.bytes.end &&
        bytes.start < home.bytes.end + most_bytes && (home.object || home.next))
        return (struct accusation){MEMORY_OVERFLOW, home};
    if (pointer->is_exact_below && home.object && home.bytes.start - bytes.start - 1 < most_bytes)
        return (struct accusation){MEMORY_UNDERFLOW, home};
    return acquittal;
}

/* One pointer cannot lead into two objects. */
static struct accusation accuse_by_history(const struct located_pointer *pointer,
                                           struct range bytes, struct range known)
{
    struct stretch was = stretch_at(pointer, known.start);
    if (bytes.end > was.bytes.end && bytes.start < was.bytes.end + STRIDE_BYTES)
        return accuse_crossing(pointer, was, bytes.end);
    if (bytes.start < was.bytes.start && bytes.end + STRIDE_BYTES > was.bytes.start && was.object)
        return (struct accusation){MEMORY_UNDERFLOW, was};
    return acquittal;
}

/* An index leads from an array to bytes that nothing with an index could have. */
static struct accusation accuse_by_landing(const struct located_pointer *pointer,
                                           struct range bytes, bool is_from_root)
{
    struct stretch home = stretch_at(pointer, pointer->anchor);
    const struct outline_object *object = home.object;
    if (!is_array(object) || (!is_from_root && pointer->anchor != home.bytes.start))
        return acquittal;
    if (bytes.start >= home.bytes.end &&
        bytes.start - home.bytes.start - object->bytes < object->clear_after)
        return (struct accusation){MEMORY_OVERFLOW, home};
    /* A program may go down from the end of something small, as when it reverses a number's bytes.
     */
    bool may_be_end = object->traits & OBJECT_FOLLOWS_OTHER &&
                      (is_from_root || range_size(bytes) == 1) &&
                      home.bytes.start - bytes.start <= SMALL_BYTES;
    if (home.bytes.start - bytes.start - 1 < object->clear_before && !may_be_end)
        return (struct accusation){MEMORY_UNDERFLOW, home};
    return acquittal;
}

static struct accusation accuse(const struct located_pointer *pointer,
                                const struct judged_access *access)
{
    struct range bytes = range_at(pointer->address, access->bytes);
    bool has_anchor = range_contains(pointer->area.extent, pointer->anchor);
    struct accusation found = has_anchor ? accuse_by_anchor(pointer, bytes) : acquittal;
    if (found.kind == MEMORY_WILD && access->known.end)
        found = accuse_by_history(pointer, bytes, access->known);
    if (found.kind == MEMORY_WILD && has_anchor && (access->has_index || access->is_from_root))
        found = accuse_by_landing(pointer, bytes, access->is_from_root);
    if (found.kind == MEMORY_WILD && range_contains(pointer->area.extent, bytes.start)) {
        struct stretch here = stretch_at(pointer, bytes.start);
        if (bytes.end > here.bytes.end)
            found = accuse_crossing(pointer, here, bytes.end);
    }
    /* Unwinders and profilers start from a frame's address. */
    return found.stretch.object && found.stretch.object->traits & OBJECT_IS_SAVED ? acquittal
                                                                                  : found;
}

/* A collector or a library of coroutines reads the stack from any variable, or from the registers
 * that it has just saved. */
static bool may_start_a_scan(const struct located_pointer *pointer)
{
    const struct outline_object *object = stretch_at(pointer, origin_of(pointer)).object;
    return !is_array(object) || object->traits & OBJECT_HOLDS_REGISTERS;
}

/* Fast code reads whole aligned words or vectors, of which only a part may be wanted. */
static bool is_excused_read(const struct located_pointer *pointer, const struct accusation *found,
                            struct range bytes)
{
    uint64_t size = range_size(bytes);
    struct range common = range_common(bytes, found->stretch.bytes);
    return (size >= 4 && bytes.start % size == 0 && common.start < common.end &&
            range_size(common) < size) ||
           (size == 8 && may_start_a_scan(pointer));
}

/* A pointer to just before the caller's lowest array leads into the top of the callee's frame. */
static void prefer_caller(struct engine_thread *thread, struct located_pointer *pointer,
                          struct accusation *found)
{
    struct located_pointer above = *pointer;
    uint64_t origin = origin_of(pointer);
    if (found->kind != MEMORY_OVERFLOW || pointer->is_exact_above ||
        pointer->area.kind != STORAGE_LOCAL || pointer->area.base - origin > NEAR_BYTES ||
        !areas_find(thread, pointer->area.base, &above.area) || !above.area.count)
        return;
    const struct outline_object *lowest = area_objects(&above.area);
    uint64_t ahead = start_of(&above, lowest) - origin;
    if (is_array(lowest) && ahead <= NEAR_BYTES &&
        (!found->stretch.object || origin - found->stretch.bytes.start > ahead) &&
        areas_confirm(thread, &above.area)) {
        *pointer = above;
        *found = (struct accusation){MEMORY_UNDERFLOW, stretch_at(pointer, origin + ahead)};
    }
}

static void report(struct engine_thread *thread, struct located_pointer *pointer,
                   const struct accusation *found, struct mistake mistake)
{
    const struct outline_object *object = found->stretch.object;
    struct range own = found->stretch.bytes;
    if (object)
        own.end = own.start + object->bytes;
    else if (range_contains(own, origin_of(pointer)))
        own.start = origin_of(pointer);
    bool is_unnamed = !object || object->traits & OBJECT_IS_UNNAMED;
    bool is_global = pointer->area.kind == STORAGE_GLOBAL;
    /* With a site, the write is over and may have destroyed the frames. */
    if (!mistake.site)
        areas_update_place(thread, &pointer->area);
    mistake.kind = found->kind;
    mistake.storage = (struct ledger_storage){
        own.start, range_size(own),
        probe_frame(modules_find(pointer->area.place), is_global ? own.start : pointer->area.place),
        object ? object->label : 0, is_unnamed ? STORAGE_UNNAMED : pointer->area.kind};
    struct range bytes = range_at(mistake.address, mistake.size_bytes);
    if (found->kind == MEMORY_OVERFLOW && (mistake.routine || mistake.system_call)) {
        mistake.address = max_u64(bytes.start, own.end);
        mistake.size_bytes = bytes.end - mistake.address;
        mistake.earlier_bytes = mistake.address - bytes.start;
    }
    /* A walk that began too low shows itself only when it enters the array. */
    if (found->kind == MEMORY_UNDERFLOW && bytes.start >= own.start)
        mistake.address = own.start - mistake.size_bytes;
    /* What is read by mistake counts as defined, so that one mistake is one report. */
    if (mirror_is_on && mistake.access == MEMORY_READ)
        contents_define(range_common(bytes, found->kind == MEMORY_OVERFLOW
                                                ? range_at(own.end, FAR_BYTES)
                                                : (struct range){bytes.start, own.start}));
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    check_errors_report(thread, frame, mistake);
}

struct allowance judge_access(struct engine_thread *thread, struct located_pointer *pointer,
                              const struct judged_access *access)
{
    struct range bytes = range_at(pointer->address, access->bytes);
    struct allowance as_before = {access->known.start, range_size(access->known)};
    struct accusation found = accuse(pointer, access);
    if (found.kind != MEMORY_WILD) {
        if (!access->writes && is_excused_read(pointer, &found, bytes))
            return as_before;
        if (!areas_confirm(thread, &pointer->area))
            return allowance_of_all;
        prefer_caller(thread, pointer, &found);
        report(thread, pointer, &found,
               (struct mistake){.access = access->writes ? MEMORY_WRITE : MEMORY_READ,
                                .address = bytes.start,
                                .size_bytes = access->bytes});
        bool has_entered =
            found.kind == MEMORY_UNDERFLOW && bytes.start >= found.stretch.bytes.start;
        return has_entered
                   ? (struct allowance){found.stretch.bytes.start, range_size(found.stretch.bytes)}
                   : as_before;
    }
    if (!range_contains(pointer->area.extent, bytes.start))
        return allowance_of_all;
    struct range here = stretch_at(pointer, bytes.start).bytes;
    bool is_near = range_contains((struct range){here.start - NEAR_BYTES, here.end + NEAR_BYTES},
                                  pointer->anchor);
    return is_near && bytes.end <= here.end &&
                   (!access->known.end || access->known.start == here.start)
               ? (struct allowance){here.start, range_size(here)}
               : allowance_of_all;
}

static struct accusation accuse_run(const struct located_pointer *pointer, uint64_t bytes)
{
    return accuse(pointer,
                  &(struct judged_access){min_u64(bytes, UINT64_C(1) << 47),
                                          .has_index = pointer->address != pointer->anchor});
}

bool judge_may_object(const struct located_pointer *pointer, uint64_t bytes)
{
    return bytes && accuse_run(pointer, bytes).kind != MEMORY_WILD;
}

bool judge_run(struct engine_thread *thread, struct located_pointer *pointer, uint64_t bytes,
               enum run_kind kind, struct mistake mistake)
{
    struct accusation found = bytes ? accuse_run(pointer, bytes) : acquittal;
    if (found.kind == MEMORY_WILD)
        return false;
    mistake.address = pointer->address;
    mistake.size_bytes = min_u64(bytes, UINT64_MAX - pointer->address);
    bool leaves_frame = pointer->area.kind == STORAGE_LOCAL && bytes >= STRIDE_BYTES &&
                        mistake.address + mistake.size_bytes > pointer->area.extent.end;
    if ((kind == RUN_OF_BYTES && mistake.access == MEMORY_READ && leaves_frame &&
         may_start_a_scan(pointer)) ||
        !areas_confirm(thread, &pointer->area))
        return false;
    prefer_caller(thread, pointer, &found);
    report(thread, pointer, &found, mistake);
    return true;
}
