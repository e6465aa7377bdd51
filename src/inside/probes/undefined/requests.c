#include "probes/undefined/requests.h"

#include "probes/undefined/undefined.h"

static struct byte_origin origin_here(struct engine_thread *thread)
{
    struct heap_thread *own = heap_thread(thread);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    uint32_t site = heap_enter(own) ? heap_site_of_frame(own, &frame, ALLOCATOR_PLACE) : 0;
    heap_leave(own);
    return origin_of_site(ORIGIN_REQUEST, site);
}

void requests_undefine(struct engine_thread *thread, struct range bytes)
{
    if (mirror_is_on && bytes.start < bytes.end)
        contents_undefine(undefined_enter(thread), bytes, origin_here(thread));
}

void requests_undefine_block(struct engine_thread *thread, struct range bytes, uint32_t site)
{
    if (mirror_is_on && bytes.start < bytes.end)
        contents_undefine(undefined_enter(thread), bytes, origin_of_site(ORIGIN_HEAP, site));
}

void requests_freshen(struct engine_thread *thread, struct range bytes)
{
    if (mirror_is_on)
        contents_freshen(undefined_enter(thread), bytes);
}

void requests_define(struct range bytes)
{
    if (mirror_is_on)
        contents_define(bytes);
}

uint64_t requests_check(struct engine_thread *thread, struct range bytes)
{
    if (!mirror_is_on)
        return 0;
    undefined_enter(thread);
    uint64_t address =
        undefined_check_memory(thread, bytes, NULL, (struct mistake){.use = USE_REQUEST});
    return address < bytes.end ? address : 0;
}

uint64_t requests_get_bits(struct engine_thread *thread, struct range bytes, uint64_t bits)
{
    for (uint64_t count; (count = min_u64(range_size(bytes), RULE_OPERAND_BYTES));
         bytes.start += count, bits += count) {
        union operand_bits part = {0};
        struct byte_origin lanes[LANES_MAX];
        if (mirror_is_on)
            contents_load(undefined_enter(thread), range_at(bytes.start, count), &part, lanes);
        if (!program_write(bits, &part, count))
            return BITS_OUT_OF_REACH;
    }
    return BITS_COPIED;
}

uint64_t requests_set_bits(struct engine_thread *thread, struct range bytes, uint64_t bits)
{
    struct byte_origin origin = origin_here(thread), lanes[LANES_MAX];
    for (unsigned lane = 0; lane < LANES_MAX; lane++)
        lanes[lane] = origin_pinned(origin);
    for (uint64_t count; mirror_is_on && (count = min_u64(range_size(bytes), RULE_OPERAND_BYTES));
         bytes.start += count, bits += count) {
        union operand_bits part = {0};
        if (!program_read(&part, bits, count))
            return BITS_OUT_OF_REACH;
        contents_store(undefined_enter(thread), bytes.start, UINT64_MAX >> (64 - count), &part,
                       lanes);
    }
    return BITS_COPIED;
}
