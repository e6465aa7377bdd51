#include "probes/bounds/accesses.h"

#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/bounds/areas.h"
#include "probes/bounds/bounds.h"
#include "probes/bounds/judge.h"

enum {
    /* Most pointers always lead to the heap, so a root that leads to no area is soon given up. */
    MISS_COST = 64,
    BELOW_AREA_BYTES = 64,
};

struct fact_access {
    struct known_fact *known;
    struct access access;
};

static unsigned slot_of(const struct known_fact *known, const struct outline_anchor *anchor)
{
    return hash_u64(anchor->at + known->page->module->number) % ROOT_BINDINGS;
}

static void bind(struct engine_thread *thread, const struct known_fact *root, uint64_t anchor,
                 bool is_confirmed)
{
    bounds_thread(thread)->roots[slot_of(root, root->fact.anchors)] =
        (struct root_binding){anchor ? (struct allowance){0} : allowance_of_all, root,
                              outlines_frame_base(root, thread->registers), anchor, is_confirmed};
}

/* A write from there on may destroy a return address before it shows itself to be wrong. */
static bool is_just_below(const struct object_area *area, uint64_t address)
{
    return area->doubt.fact && area->count &&
           area->base + area_objects(area)->start - address - 1 < BELOW_AREA_BYTES;
}

static void on_root(struct engine_thread *thread, const void *data)
{
    const struct fact_access *root = data;
    const struct outline_fact *fact = &root->known->fact;
    uint64_t value = fact->operand < 0 ? 0 : thread->registers[fact->operand];
    if (fact->operand < 0)
        program_read(&value, access_address(thread, root->access.place), sizeof value);
    struct object_area area;
    bool has_area = !slots_contain(value) && areas_find(thread, value, &area);
    bool is_checked = has_area && is_just_below(&area, value);
    has_area = is_checked ? areas_confirm(thread, &area) : has_area;
    bind(thread, root->known, has_area ? value : 0, is_checked);
    outlines_spend(root->known, has_area && !is_checked ? 1 : MISS_COST);
}

static void on_alloca(struct engine_thread *thread, const void *data)
{
    const struct known_fact *known = ((const struct fact_access *)data)->known;
    bind(thread, known, areas_add_block(thread, known), true);
}

/* Another root, or a deeper call of the same function, may have taken the slot meanwhile. */
static const struct root_binding *binding_of(struct engine_thread *thread,
                                             const struct known_fact *known,
                                             const struct outline_anchor *anchor)
{
    const struct root_binding *binding = &bounds_thread(thread)->roots[slot_of(known, anchor)];
    const struct known_fact *root = binding->root;
    bool is_ours = root && root->fact.anchors->at == anchor->at &&
                   root->page->module == known->page->module && !outlines_is_retired(root) &&
                   binding->frame_base == outlines_frame_base(known, thread->registers);
    return is_ours ? binding : NULL;
}

bool accesses_locate(struct engine_thread *thread, const struct known_fact *known,
                     const struct outline_anchor *anchor, struct located_pointer *pointer)
{
    pointer->is_exact_above = anchor->is_exact_above;
    pointer->is_exact_below = anchor->is_exact_below;
    if (anchor->kind == ANCHOR_FRAME) {
        pointer->area = areas_of_frame(thread, known);
        pointer->anchor = pointer->area.base + anchor->at;
        return true;
    }
    const struct root_binding *binding =
        anchor->kind == ANCHOR_ROOT ? binding_of(thread, known, anchor) : NULL;
    pointer->anchor = anchor->kind == ANCHOR_GLOBAL ? outlines_runtime(known, anchor->at)
                      : binding                     ? binding->anchor
                                                    : 0;
    uint64_t origin = pointer->anchor ?: pointer->address;
    if (slots_contain(origin) || !areas_find(thread, origin, &pointer->area))
        return false;
    /* A block's record may have been pushed out, and then the frame above it is found. */
    bool is_other = anchor->kind == ANCHOR_ROOT && anchor->is_exact_above &&
                    (pointer->area.kind != STORAGE_ALLOCA || pointer->area.base != pointer->anchor);
    if (binding && binding->anchor && binding->is_confirmed && !is_other)
        pointer->area.doubt.fact = NULL;
    return !is_other;
}

static struct allowance judge_with(struct engine_thread *thread, const struct fact_access *use,
                                   struct allowance allowed)
{
    const struct outline_fact *fact = &use->known->fact;
    struct located_pointer pointer = {.address = access_address(thread, use->access.place)};
    if (!accesses_locate(thread, use->known, fact->anchors, &pointer) || !pointer.anchor)
        return allowance_of_all;
    struct judged_access access = {use->access.bytes, use->access.writes, !fact->is_constant,
                                   fact->anchors->kind == ANCHOR_ROOT, .known = {0}};
    if (allowed.bytes && allowed.bytes != UINT64_MAX)
        access.known = range_at(allowed.start, allowed.bytes);
    return judge_access(thread, &pointer, &access);
}

static void on_root_alarm(struct engine_thread *thread, const void *data)
{
    const struct fact_access *use = data;
    struct root_binding *binding =
        &bounds_thread(thread)->roots[slot_of(use->known, use->known->fact.anchors)];
    binding->allowed = judge_with(thread, use, binding->allowed);
}

/* Threads share the allowance, and an inline test may see half of a change. It then comes here. */
static void on_fixed_alarm(struct engine_thread *thread, const void *data)
{
    const struct fact_access *use = data;
    struct known_fact *known = use->known;
    uint64_t base = known->fact.anchors->kind == ANCHOR_FRAME
                        ? thread->registers[known->fact.frame_register]
                        : 0;
    engine_lock();
    struct allowance allowed = {known->allowed.start + base, known->allowed.bytes};
    engine_unlock();
    allowed = judge_with(thread, use, allowed);
    engine_lock();
    if (allowed.bytes == UINT64_MAX)
        outlines_spend(known, FACT_BUDGET);
    /* With all allowed, the start is such that no address gives the largest distance. */
    known->allowed = (struct allowance){
        allowed.bytes == UINT64_MAX ? UINT64_C(1) << 63 : allowed.start - base, allowed.bytes};
    engine_unlock();
}

static void on_repeated(struct engine_thread *thread, const void *data)
{
    const struct fact_access *use = data;
    struct located_pointer pointer = {.address = access_address(thread, use->access.place)};
    if (thread->rflags & FLAG_DIRECTION ||
        !accesses_locate(thread, use->known, use->known->fact.anchors, &pointer))
        return;
    uint64_t bytes = min_u64(thread->registers[RCX], UINT64_C(1) << 47) * use->access.bytes;
    judge_run(thread, &pointer, bytes, RUN_OF_BYTES,
              (struct mistake){.access = use->access.writes ? MEMORY_WRITE : MEMORY_READ});
}

void accesses_test(struct ops *ops, struct op_value address, unsigned bytes,
                   struct op_value allowed, struct op_label alarm)
{
    ops_put(ops, OPS_SUBTRACT, address, allowed);
    allowed.number += offsetof(struct allowance, bytes);
    ops_branch(ops, address, IS_NOT_BELOW, allowed, alarm);
    if (bytes > 1) {
        ops_put(ops, OPS_ADD, address, op_constant(bytes));
        ops_branch(ops, address, IS_ABOVE, allowed, alarm);
    }
}

static void add_test(struct ops *ops, const struct fact_access *use)
{
    const struct outline_fact *fact = &use->known->fact;
    bool has_root = fact->anchors->kind == ANCHOR_ROOT;
    struct op_value address = ops_register(ops), allowed;
    struct op_label alarm = ops_label(ops), done = ops_label(ops);
    ops_put(ops, OPS_ADDRESS, address, op_place(use->access.place));
    if (has_root) {
        allowed = op_own(offsetof(struct check_thread, bounds.roots) +
                         slot_of(use->known, fact->anchors) * sizeof(struct root_binding));
    } else {
        struct op_value pointer = ops_register(ops);
        ops_put(ops, OPS_MOVE, pointer, op_constant((intptr_t)&use->known->allowed));
        allowed = op_at(pointer, 0);
    }
    if (fact->anchors->kind == ANCHOR_FRAME)
        ops_put(ops, OPS_SUBTRACT, address, op_program_register((uint8_t)fact->frame_register));
    accesses_test(ops, address, use->access.bytes, allowed, alarm);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, alarm);
    ops_call(ops, has_root ? on_root_alarm : on_fixed_alarm, use, sizeof *use);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

static const struct access *access_of(const struct instruction *instruction, bool writes)
{
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (!access->is_stack && access->writes == writes && !access->place.segment)
            return access;
    }
    return NULL;
}

void accesses_add_fact(struct ops *ops, const struct instruction *instruction,
                       struct known_fact *known)
{
    const struct outline_fact *fact = &known->fact;
    const struct access *access =
        access_of(instruction, fact->kind == FACT_ACCESS && fact->is_flagged);
    struct fact_access use = {.known = known};
    if (access)
        use.access = *access;
    if (fact->kind == FACT_ALLOCA)
        ops_call(ops, on_alloca, &use, sizeof use);
    else if (fact->kind == FACT_ROOT)
        ops_call(ops, on_root, &use, sizeof use);
    else if (access && access->shape == ACCESS_REPEATED)
        ops_call(ops, on_repeated, &use, sizeof use);
    else if (access && access->shape == ACCESS_PLAIN && access->bytes)
        add_test(ops, &use);
}
