#include "probes/check/marks.h"

#include "arch/x86_64/sizes.h"
#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "engine/range_set.h"
#include "engine/services/returns.h"
#include "probes/check/shadow.h"
#include "probes/heap/heap.h"
#include "probes/requests/core.h"
#include "probes/undefined/mirror.h"
#include "probes/undefined/requests.h"

/* Forbidding memory costs an eighth of its size. A larger range is a mere reservation. */
#define LARGEST_FORBIDDEN_BYTES (UINT64_C(4) << 30)

enum {
    MUTED_RANGES_MAX = 1 << 22,
    NAMED_BLOCKS_MAX = 1 << 24,
    MARKED_FRAMES_MAX = 1 << 20,
    /* A thread whose stack pointer is farther than this from its start is on another stack. */
    OWN_STACK_BYTES = 64 << 20,
    UNKNOWN_STACK_BYTES = 1 << 20,
};

/* A call, by where its return address lies. */
struct call_place {
    uint64_t slot, return_address;
};

struct marked_frame {
    struct call_place call;
    struct range bytes; /* all that it has had forbidden lies within this */
    const struct engine_thread *thread;
};

bool marks_cover_frames;

static struct marked_frame *frames;
static uint32_t frame_count;
static struct range_set muted;
static struct named_block *names;
static uint32_t name_count, first_unsure_name; /* no earlier handle is free */

static bool is_on_own_stack(struct engine_thread *thread)
{
    return heap_thread(thread)->stack_top - thread->registers[RSP] < OWN_STACK_BYTES &&
           !slots_contain(thread->registers[RSP]);
}

/* No frame of the thread's lies beyond this. */
static uint64_t find_stack_end(struct engine_thread *thread)
{
    uint64_t sp = thread->registers[RSP];
    if (is_on_own_stack(thread))
        return heap_thread(thread)->stack_top;
    return slots_find(sp).end ?: core_requests_find_stack(sp).end ?: sp + UNKNOWN_STACK_BYTES;
}

enum frame_search {
    FRAME_FOUND,
    FRAME_NONE,
    FRAME_UNKNOWN, /* the callers could not be found */
};

static enum frame_search find_frame(struct engine_thread *thread, uint64_t address,
                                    struct call_place *out)
{
    uint64_t sp = thread->registers[RSP];
    if (address < sp - RED_ZONE_BYTES || address - sp + RED_ZONE_BYTES > OWN_STACK_BYTES ||
        address >= find_stack_end(thread))
        return FRAME_NONE;
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    for (;; sp = frame.registers[CFI_RSP]) {
        const struct engine_module *module = modules_find(unwind_frame_pc(&frame));
        struct cfi_row row;
        enum unwind_result result =
            module && cfi_find_row(&module->tables, unwind_frame_pc(&frame), &row)
                ? unwind_step(&frame, &row)
                : UNWIND_BROKEN;
        if (result != UNWIND_STEPPED || frame.registers[CFI_RSP] <= sp)
            return result != UNWIND_OUTERMOST && is_on_own_stack(thread) ? FRAME_UNKNOWN
                                                                         : FRAME_NONE;
        *out = (struct call_place){frame.registers[CFI_RSP] - 8, frame.registers[CFI_RIP]};
        if (address < out->slot)
            return frame.interrupted ? FRAME_NONE : FRAME_FOUND;
    }
}

/* What the next function finds there is its own affair, so it starts out defined. */
static void drop_frame(struct marked_frame *frame)
{
    shadow_mark(frame->bytes, false);
    requests_define(frame->bytes);
    *frame = frames[--frame_count];
}

static struct marked_frame *marked_frame_at(uint64_t slot)
{
    for (uint32_t i = frame_count; i--;)
        if (frames[i].call.slot == slot)
            return &frames[i];
    return NULL;
}

static void on_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    engine_lock();
    struct marked_frame *frame = marked_frame_at(thread->registers[RSP] - 8);
    if (frame)
        drop_frame(frame);
    engine_unlock();
}

/* returns_wrap expects to be at the function's first instruction. */
static void await_return(struct engine_thread *thread, struct call_place call)
{
    uint64_t sp = thread->registers[RSP];
    thread->registers[RSP] = call.slot;
    returns_wrap(thread, on_return, NULL, 0);
    thread->registers[RSP] = sp;
}

static void note_frame(struct engine_thread *thread, struct call_place call, struct range bytes)
{
    struct marked_frame *frame = marked_frame_at(call.slot);
    if (frame && frame->call.return_address == call.return_address) {
        frame->bytes = (struct range){min_u64(frame->bytes.start, bytes.start),
                                      max_u64(frame->bytes.end, bytes.end)};
        return;
    }
    if (frame)
        drop_frame(frame);
    if (frame_count == MARKED_FRAMES_MAX)
        message_fatal("the program has forbidden parts of too many frames");
    frames = frames ?: engine_allocate(MARKED_FRAMES_MAX * sizeof *frames);
    frames[frame_count++] = (struct marked_frame){call, bytes, thread};
    await_return(thread, call);
}

/* Returns whether @bytes are to be forbidden, and may cut them to one frame. */
static bool prepare_to_forbid(struct engine_thread *thread, struct range *bytes)
{
    uint64_t live_start = thread->registers[RSP] - RED_ZONE_BYTES;
    if (bytes->start < live_start && live_start - bytes->start < PAGE_BYTES &&
        is_on_own_stack(thread))
        bytes->start = min_u64(live_start, bytes->end);
    struct call_place call;
    enum frame_search search = find_frame(thread, bytes->start, &call);
    if (search == FRAME_UNKNOWN || range_size(*bytes) >= LARGEST_FORBIDDEN_BYTES) {
        process_note_unchecked("some memory that a client request forbids",
                               "it is larger than 4 GiB, or lies in a frame that has no unwind "
                               "table");
        return false;
    }
    if (search == FRAME_FOUND) {
        bytes->end = min_u64(bytes->end, call.slot);
        note_frame(thread, call, *bytes);
    }
    if ((!slots_contain(bytes->start) && !shadow_covers_all) ||
        (search == FRAME_FOUND && !marks_cover_frames)) {
        shadow_covers_all |= !slots_contain(bytes->start);
        marks_cover_frames |= search == FRAME_FOUND;
        cache_invalidate_all();
    }
    if (process.has_ledger && !process.ledger.header->layout.shadow_offset)
        process.ledger.header->layout.shadow_offset = SHADOW_OFFSET;
    return true;
}

void marks_set(struct engine_thread *thread, struct range bytes, bool is_forbidden)
{
    if (bytes.start >= bytes.end || (is_forbidden && !prepare_to_forbid(thread, &bytes)))
        return;
    if (shadow_covers_all || slots_contain(bytes.start))
        shadow_mark(bytes, is_forbidden);
    if (is_forbidden && mirror_is_on)
        mirror_freshen(bytes);
}

static bool is_alive(struct engine_thread *thread, const struct marked_frame *frame)
{
    struct call_place call = {frame->call.slot, 0};
    if (!program_read(&call.return_address, call.slot, sizeof call.return_address) ||
        call.return_address != frame->call.return_address)
        return false;
    if (frame->thread != thread)
        return !frame->thread->is_free;
    uint64_t sp = thread->registers[RSP];
    if (find_frame(thread, frame->bytes.start, &call) == FRAME_FOUND)
        return call.slot == frame->call.slot;
    return sp <= frame->call.slot || sp - frame->call.slot > PAGE_BYTES;
}

bool marks_expire(struct engine_thread *thread, uint64_t address)
{
    if (likely(!frame_count))
        return false;
    engine_lock();
    uint32_t count = frame_count;
    for (uint32_t i = count; i--;)
        if (range_contains(frames[i].bytes, address) && !is_alive(thread, &frames[i]))
            drop_frame(&frames[i]);
    bool has_expired = frame_count < count;
    engine_unlock();
    return has_expired;
}

static uint64_t find_unreadable(struct range bytes)
{
    for (char byte; bytes.start < bytes.end && program_read(&byte, bytes.start, 1);)
        bytes.start = align_down(bytes.start, PAGE_BYTES) + PAGE_BYTES;
    return min_u64(bytes.start, bytes.end);
}

/* A thread's stack ends at a page that cannot be read. */
static bool is_dead_stack(struct engine_thread *thread, uint64_t address)
{
    uint64_t sp = thread->registers[RSP];
    if (address >= sp - RED_ZONE_BYTES || sp - address > UNKNOWN_STACK_BYTES)
        return false;
    engine_lock();
    struct range stack = core_requests_find_stack(sp);
    engine_unlock();
    if (stack.end)
        return range_contains(stack, address);
    uint64_t top = heap_thread(thread)->stack_top;
    return is_on_own_stack(thread) && find_unreadable((struct range){address, top}) == top;
}

uint64_t marks_find_unaddressable(struct engine_thread *thread, struct range bytes)
{
    if (bytes.start < bytes.end && is_dead_stack(thread, bytes.start))
        return bytes.start;
    uint64_t forbidden;
    do
        forbidden = shadow_find(bytes);
    while (forbidden < bytes.end && marks_expire(thread, forbidden));
    return find_unreadable((struct range){bytes.start, forbidden});
}

void marks_mute(struct range bytes, bool is_muted)
{
    if (!muted.capacity)
        range_set_init(&muted, MUTED_RANGES_MAX);
    range_set_assign(&muted, bytes, is_muted);
}

bool marks_are_muted(uint64_t address)
{
    if (likely(!muted.count))
        return false;
    engine_lock();
    bool is_muted = range_set_contains(&muted, address);
    engine_unlock();
    return is_muted;
}

uint64_t marks_name(struct range bytes, uint64_t name, uint32_t site)
{
    names = names ?: engine_allocate(NAMED_BLOCKS_MAX * sizeof *names);
    while (first_unsure_name < name_count && names[first_unsure_name].bytes.end)
        first_unsure_name++;
    if (first_unsure_name == NAMED_BLOCKS_MAX)
        message_fatal("the program has described too many blocks");
    name_count = max_u64(name_count, first_unsure_name + 1);
    struct named_block *block = &names[first_unsure_name];
    *block = (struct named_block){bytes, .site = site};
    for (size_t i = 0; i < sizeof block->name - 1; i++)
        if (!program_read(&block->name[i], name + i, 1) || !block->name[i])
            break;
    return first_unsure_name;
}

bool marks_discard_name(uint64_t handle)
{
    if (handle >= name_count || !names[handle].bytes.end)
        return false;
    names[handle].bytes = (struct range){0};
    first_unsure_name = min_u64(first_unsure_name, handle);
    return true;
}

const struct named_block *marks_find_name(uint64_t address)
{
    for (uint32_t i = 0; i < name_count; i++)
        if (range_contains(names[i].bytes, address))
            return &names[i];
    return NULL;
}
