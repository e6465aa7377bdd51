#include "engine/x86/access.h"

#include <string.h>

#include "engine/x86/vectors.h"

static uint64_t address_with(const struct engine_thread *thread, struct operand_place place,
                             uint64_t index)
{
    uint64_t address = place.displacement + (index << place.scale_shift) +
                       (place.base == NO_REGISTER ? 0 : thread->registers[place.base]);
    uint64_t segment_base = place.segment == SEGMENT_GS   ? thread->gs_base
                            : place.segment == SEGMENT_FS ? thread_fs_base()
                                                          : 0;
    return (place.is_narrow ? (uint32_t)address : address) + segment_base;
}

uint64_t access_address(const struct engine_thread *thread, struct operand_place place)
{
    return address_with(thread, place,
                        place.index == NO_REGISTER ? 0 : thread->registers[place.index]);
}

static int64_t sign_extend(uint64_t value, unsigned bytes)
{
    return (int64_t)(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

/* The comparison is made here, ahead of the instruction, to see where it will stop. */
static uint64_t compared_count(const struct engine_thread *thread, const struct access *access,
                               uint64_t most, int64_t step)
{
    for (uint64_t i = 0; i < most; i++) {
        uint64_t left = thread->registers[RAX], right = 0;
        if (!program_read(&right, thread->registers[RDI] + i * step, access->bytes) ||
            (!access->is_scan &&
             !program_read(&left, thread->registers[RSI] + i * step, access->bytes)) ||
            (memcmp(&left, &right, access->bytes) == 0) != (access->shape == ACCESS_WHILE_SAME))
            return i + 1;
    }
    return most;
}

static struct range repeated_range(const struct engine_thread *thread, const struct access *access)
{
    bool is_downward = thread->rflags & FLAG_DIRECTION;
    uint64_t count = thread->registers[RCX], first = access_address(thread, access->place);
    count = access->place.is_narrow ? (uint32_t)count : min_u64(count, UINT64_C(1) << 47);
    if (access->shape != ACCESS_REPEATED)
        count = compared_count(thread, access, count, is_downward ? -access->bytes : access->bytes);
    uint64_t bytes = count * access->bytes;
    uint64_t start = is_downward ? first + access->bytes - bytes : first;
    return range_at(start, bytes);
}

uint64_t access_active_lanes(const struct access *access)
{
    uint64_t all = access->lane_count >= 64 ? UINT64_MAX : (UINT64_C(1) << access->lane_count) - 1;
    if (access->mask_kind == MASK_OPMASK)
        return vectors_read_opmask(access->mask) & all;
    uint8_t bytes[VECTOR_BYTES];
    if (access->mask_kind == MASK_MMX)
        vectors_read_mmx(access->mask, bytes);
    else
        vectors_read_part(access->mask, bytes, access->lane_count * access->lane_bytes);
    uint64_t lanes = 0;
    for (unsigned i = 0; i < access->lane_count; i++)
        lanes |= (uint64_t)(bytes[(i + 1) * access->lane_bytes - 1] >> 7) << i;
    return lanes;
}

static void visit_masked(struct engine_thread *thread, const struct access *access,
                         access_visitor *visit)
{
    uint64_t address = access_address(thread, access->place);
    for (uint64_t lanes = access_active_lanes(access); lanes;) {
        unsigned first = __builtin_ctzll(lanes);
        uint64_t rest = lanes & (lanes + (UINT64_C(1) << first));
        unsigned end = first + __builtin_popcountll(lanes ^ rest);
        visit(thread, access,
              (struct range){address + first * access->lane_bytes,
                             address + end * access->lane_bytes});
        lanes = rest;
    }
}

static uint64_t lane_address(const struct engine_thread *thread, const struct access *access,
                             const uint8_t indexes[VECTOR_BYTES], unsigned lane)
{
    uint64_t index = 0;
    memcpy(&index, indexes + lane * access->index_bytes, access->index_bytes);
    return address_with(thread, access->place, sign_extend(index, access->index_bytes));
}

uint64_t access_lane_address(const struct engine_thread *thread, const struct access *access,
                             unsigned lane)
{
    uint8_t indexes[VECTOR_BYTES];
    vectors_read_part(access->place.index, indexes, (lane + 1) * access->index_bytes);
    return lane_address(thread, access, indexes, lane);
}

static void visit_gathered(struct engine_thread *thread, const struct access *access,
                           access_visitor *visit)
{
    uint8_t indexes[VECTOR_BYTES];
    vectors_read_part(access->place.index, indexes, access->lane_count * access->index_bytes);
    for (uint64_t lanes = access_active_lanes(access); lanes; lanes &= lanes - 1) {
        uint64_t address = lane_address(thread, access, indexes, __builtin_ctzll(lanes));
        visit(thread, access, range_at(address, access->lane_bytes));
    }
}

uint64_t access_start(const struct engine_thread *thread, const struct access *access)
{
    uint64_t start = access_address(thread, access->place), bytes = access->bytes;
    switch (access->shape) {
    case ACCESS_BIT_STRING:
        return start + align_down(sign_extend(thread->registers[access->mask], bytes) >> 3, bytes);
    case ACCESS_TRANSLATION:
        return start + (thread->registers[RAX] & 0xff);
    case ACCESS_LINE:
        return align_down(start, bytes);
    default:
        return start;
    }
}

static struct range single_range(const struct engine_thread *thread, const struct access *access)
{
    uint64_t bytes = access->bytes;
    if (access->shape == ACCESS_PACKED)
        bytes = __builtin_popcountll(access_active_lanes(access)) * access->lane_bytes;
    else if (access->shape == ACCESS_BROADCAST && !access_active_lanes(access))
        bytes = 0;
    return range_at(access_start(thread, access), bytes);
}

void access_each_range(struct engine_thread *thread, const struct access *access,
                       access_visitor *visit)
{
    struct range range;
    switch (access->shape) {
    case ACCESS_MASKED:
        visit_masked(thread, access, visit);
        return;
    case ACCESS_GATHERED:
        visit_gathered(thread, access, visit);
        return;
    case ACCESS_REPEATED:
    case ACCESS_WHILE_SAME:
    case ACCESS_UNTIL_SAME:
        range = repeated_range(thread, access);
        break;
    default:
        range = single_range(thread, access);
    }
    if (range.start != range.end)
        visit(thread, access, range);
}
