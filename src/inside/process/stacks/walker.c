#include "process/stacks/walker.h"

#include <string.h>

#include "ledger/writer/private_memory.h"
#include "process/stacks/generated.h"

enum {
    /* Signal frames could lead in a circle without adding to the stack. */
    MOST_SKIPPED_STEPS = 32,
    /* The place of rbp while it is still in the register. */
    BP_IN_REGISTER = 1,
    BP_LOADED = 0,
};

void walker_forget(struct walker *walker)
{
    private_map_clear(&walker->known_by_pc);
    memset(&walker->haskell, 0, sizeof walker->haskell);
    walker->recalled[0][0] = walker->recalled[1][0] = (struct recalled_frame){0};
}

/* Sets *@frame as in struct known_pc. False if @pc has no unwind table. */
static bool describe(uint64_t pc, uint64_t *frame, struct cfi_row *row)
{
    struct cfi_module tables;
    *frame = ledger_frame(0, pc);
    return (stack_host_find(pc, frame, &tables) && cfi_find_row(&tables, pc, row)) ||
           generated_tables_find_row(pc, row) || stack_host_infer_row(pc, row);
}

static void remember(struct walker *walker, uint64_t return_address, struct known_pc known)
{
    size_t index = walker->known_by_pc.count;
    if (index == walker->known_capacity) {
        size_t capacity = max_u64(index * 2, PAGE_BYTES / sizeof known);
        struct known_pc *grown = private_allocate(capacity * sizeof known);
        if (!grown)
            return;
        if (index)
            memcpy(grown, walker->known, index * sizeof known);
        private_discard(walker->known, index * sizeof known);
        walker->known = grown;
        walker->known_capacity = capacity;
    }
    walker->known[index] = known;
    private_map_add(&walker->known_by_pc, return_address, 0, index);
}

/* A module may be loaded later where code outside every module is now. */
static bool is_lasting(struct known_pc known)
{
    return ledger_frame_module(known.frame) || !known.frame;
}

__attribute__((noinline)) static struct known_pc learn(struct walker *walker,
                                                       uint64_t return_address)
{
    struct known_pc known = {.rule.kind = SHORT_UNKNOWN};
    struct cfi_row row;
    if (describe(return_address - 1, &known.frame, &row))
        known.rule = short_rule_from_row(&row);
    if (is_lasting(known))
        remember(walker, return_address, known);
    else
        walker->trail.repeatable = false;
    return known;
}

/* The return address itself, since the byte before it belongs to an info table. */
static uint64_t name_haskell_frame(uint64_t code)
{
    struct cfi_module tables;
    uint64_t frame = 0;
    stack_host_find(code, &frame, &tables);
    return frame;
}

/* The stack ends in code that has no unwind table. If that is Haskell, @bp leads to its callers. */
__attribute__((noinline)) static void add_haskell_frames(struct walker *walker, uint64_t bp,
                                                         struct ledger_stack *stack)
{
    if (!stack->count || !ledger_frame_module(walker->frames[stack->count - 1]) ||
        !ghc_walker_finds_heap(&walker->haskell, bp))
        return;
    walker->trail.repeatable = false;
    struct ghc_walk walk = {name_haskell_frame, walker->frames, stack->count, process.depth_limit};
    enum ghc_walk_end end = ghc_walker_walk(&walker->haskell, bp, &walk);
    stack->count = walk.count;
    if (end != GHC_WALK_BROKEN)
        stack->end = end == GHC_WALK_CUT ? LEDGER_CUT : LEDGER_COMPLETE;
}

struct ledger_stack walker_walk_in_full(struct walker *walker, struct unwind_frame frame)
{
    struct ledger_stack stack = {walker->frames, 0, LEDGER_BROKEN};
    walker->trail.repeatable = false;
    frame.readable = walker->stack.reached;
    for (uint32_t steps = 0; steps < process.depth_limit + MOST_SKIPPED_STEPS; steps++) {
        uint64_t place;
        struct cfi_row row;
        bool has_row = describe(unwind_frame_pc(&frame), &place, &row);
        if (place && stack.count == process.depth_limit) {
            stack.end = LEDGER_CUT;
            break;
        }
        /* The return address of a handler is the first instruction of the signal trampoline. */
        if (place)
            walker->frames[stack.count++] = place + (has_row && row.is_signal_frame);
        enum unwind_result result = has_row ? unwind_step(&frame, &row) : UNWIND_BROKEN;
        if (result == UNWIND_OUTERMOST)
            stack.end = LEDGER_COMPLETE;
        if (!has_row)
            add_haskell_frames(walker, frame.registers[CFI_RBP], &stack);
        if (result != UNWIND_STEPPED)
            break;
    }
    return stack;
}

struct short_walk {
    struct trail *trail;
    struct range readable;
    uint64_t first_sp, sp, pc, bp;
    /* Most code keeps any value in rbp, so a saved one is read only when a rule needs it. */
    uint64_t bp_place;
    const struct recalled_frame *before;
    struct recalled_frame *now, *now_end;
};

static inline struct known_pc look_up(struct walker *walker, struct short_walk *walk)
{
    while (walk->before->sp - 1 < walk->sp - 1)
        walk->before++;
    struct known_pc known = walk->before->known;
    if (walk->before->pc != walk->pc) {
        uint32_t index = map_find(&walker->known_by_pc, walk->pc, 0);
        known = index != NO_INDEX ? walker->known[index] : learn(walker, walk->pc);
    }
    if (walk->now < walk->now_end && is_lasting(known))
        *walk->now++ = (struct recalled_frame){walk->sp, walk->pc, known};
    return known;
}

static inline bool follow(struct short_walk *walk, uint64_t address, uint64_t *out)
{
    struct trail *trail = walk->trail;
    uint64_t offset = address - walk->first_sp + 8;
    if (likely(trail->count < TRAIL_WORDS_MAX && !(offset & ~(UINT16_MAX * UINT64_C(8)))))
        trail->offsets[trail->count++] = offset / 8;
    else
        trail->repeatable = false;
    return stack_memory_read(&walk->readable, address, out);
}

static inline bool load_bp(struct short_walk *walk)
{
    uint64_t place = walk->bp_place;
    walk->bp_place = BP_LOADED;
    walk->trail->absolute = true;
    walk->trail->used_bp |= place == BP_IN_REGISTER;
    return place <= BP_IN_REGISTER || follow(walk, place, &walk->bp);
}

/* Without making the walk depend on it. */
static uint64_t peek_bp(const struct short_walk *walk)
{
    struct range readable = walk->readable;
    uint64_t bp = walk->bp;
    return walk->bp_place <= BP_IN_REGISTER || stack_memory_read(&readable, walk->bp_place, &bp)
               ? bp
               : 0;
}

static inline bool step_short(struct short_walk *walk, struct short_rule rule)
{
    uint64_t base = walk->sp + rule.base_offset;
    if (rule.kind != SHORT_FROM_SP) {
        if (!load_bp(walk))
            return false;
        base = walk->bp + rule.base_offset;
        if (rule.kind == SHORT_REALIGNED) {
            walk->bp_place = walk->bp;
            if (!follow(walk, base, &base))
                return false;
        }
    }
    walk->bp_place = rule.bp_offset ? base + rule.bp_offset : walk->bp_place;
    if (base <= walk->sp)
        return false;
    walk->sp = base;
    return follow(walk, base - 8, &walk->pc);
}

struct ledger_stack walker_walk(struct walker *walker, struct caller caller, uint64_t pc)
{
    struct trail *trail = &walker->trail;
    trail->repeatable = own_stack_reach(&walker->stack, caller.sp);
    trail->used_bp = trail->absolute = false;
    trail->count = 0;
    unsigned turn = walker->walk_count++ % 2;
    struct short_walk walk = {
        .trail = trail,
        .readable = walker->stack.reached,
        .first_sp = caller.sp,
        .sp = caller.sp,
        .pc = pc,
        .bp = caller.bp,
        .bp_place = BP_IN_REGISTER,
        .before = walker->recalled[!turn],
        .now = walker->recalled[turn],
        .now_end = walker->recalled[turn] + RECALLED_FRAMES,
    };
    if (!trail->repeatable)
        walk.readable = own_stack_at(caller.sp).reached;

    struct ledger_stack stack = {walker->frames, 0, LEDGER_COMPLETE};
    while (walk.pc) {
        if (stack.count == process.depth_limit) {
            stack.end = LEDGER_CUT;
            break;
        }
        struct known_pc known = look_up(walker, &walk);
        walker->frames[stack.count] = known.frame;
        stack.count += known.frame != 0;
        if (known.rule.kind == SHORT_NEEDS_STEP) {
            stack = stack_host_walk_in_full(walker);
            break;
        }
        if (known.rule.kind == SHORT_OUTERMOST)
            break;
        if (known.rule.kind == SHORT_UNKNOWN || !step_short(&walk, known.rule)) {
            stack.end = LEDGER_BROKEN;
            if (known.rule.kind == SHORT_UNKNOWN)
                add_haskell_frames(walker, peek_bp(&walk), &stack);
            break;
        }
    }
    *walk.now = (struct recalled_frame){0};
    walker->outermost_sp = walk.sp;
    /* A probe moves the readable range, and means that a word lay outside the thread's stack. */
    if (walk.readable.start != walker->stack.reached.start ||
        walk.readable.end != walker->stack.reached.end ||
        (trail->count &&
         !range_contains(walk.readable,
                         (uintptr_t)&caller_words(caller)[trail->offsets[trail->count - 1]])))
        trail->repeatable = false;
    if (!stack.count)
        walker->frames[stack.count++] = ledger_frame(0, pc - 1);
    return stack;
}
