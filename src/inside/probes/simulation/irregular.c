#include "probes/simulation/irregular.h"

#include "engine/x86/access.h"
#include "probes/simulation/branches.h"
#include "probes/simulation/caches.h"
#include "probes/simulation/data_code.h"
#include "probes/simulation/timing.h"
#include "probes/simulation/translation.h"

enum {
    OPCODE_LOOP_WHILE_UNEQUAL = 0xe0,
    OPCODE_LOOP_WHILE_EQUAL,
    OPCODE_LOOP,
    OPCODE_JUMP_IF_NO_COUNT,
};

struct irregular_access {
    struct access access;
    struct data_reference reference;
    uint32_t tally; /* of the references themselves */
};

/** What a callout is told of its instruction. Each part is empty unless it is simulated. */
struct irregular {
    uint64_t address;
    uint32_t branch_tally;
    uint8_t opcode, repeat, access_count;
    bool is_narrow;
    struct irregular_access accesses[2]; /* a read comes first; of the two of cmps, that by rdi */
};

static uint64_t time_of(struct engine_thread *thread, const struct irregular_access *access)
{
    return area_of_thread(thread)->clock + core_of_thread(thread)->extra_time +
           access->reference.tick;
}

/* Counts @event and the next one, for the record whose slot is @tally. */
static void count_events(struct engine_thread *thread, uint32_t tally, enum cost_event event,
                         uint64_t count, uint64_t next_count)
{
    const uint64_t counts[] = {count, next_count};
    for (unsigned i = 0; i < ARRAY_COUNT(counts) && core_is_collecting(thread); i++) {
        ((uint64_t *)calls_slot(thread, tally))[i] += counts[i];
        timing_count(thread, event + i, (int64_t)counts[i]);
    }
}

static void count_references(struct engine_thread *thread, const struct irregular_access *access,
                             uint64_t count, struct reference_outcome misses)
{
    const struct data_reference *reference = &access->reference;
    count_events(thread, access->tally, reference->miss_event - 1, count, 0);
    if (misses.first_level)
        count_events(thread, reference->tally, reference->miss_event, misses.first_level,
                     misses.last_level);
}

static void refer_once(struct engine_thread *thread, const struct irregular_access *access,
                       uint64_t address)
{
    struct reference_outcome outcome =
        caches_refer(thread, &access->reference, address, time_of(thread, access));
    count_references(thread, access, 1, outcome);
}

static void before_accesses(struct engine_thread *thread, const void *data)
{
    const struct irregular *own = data;
    for (const struct irregular_access *each = own->accesses;
         each < own->accesses + own->access_count; each++) {
        if (each->access.shape != ACCESS_GATHERED) {
            refer_once(thread, each, access_start(thread, &each->access));
            continue;
        }
        for (uint64_t lanes = access_active_lanes(&each->access); lanes; lanes &= lanes - 1)
            refer_once(thread, each,
                       access_lane_address(thread, &each->access, __builtin_ctzll(lanes)));
    }
}

static uint64_t narrowed(const struct irregular *own, uint64_t count)
{
    return own->is_narrow ? (uint32_t)count : count;
}

static void before_loop(struct engine_thread *thread, const void *data)
{
    const struct irregular *own = data;
    uint64_t count = narrowed(own, thread->registers[RCX]);
    bool is_equal = thread->rflags & FLAG_ZERO, is_taken = count != 1;
    if (own->opcode == OPCODE_JUMP_IF_NO_COUNT)
        is_taken = !count;
    else if (own->opcode != OPCODE_LOOP)
        is_taken &= is_equal == (own->opcode == OPCODE_LOOP_WHILE_EQUAL);
    count_events(thread, own->branch_tally, EVENT_BC, 1,
                 branches_predict(thread, own->address, is_taken, 1));
}

/* How many elements after the one at @address lie wholly in the last line that it uses. */
static uint64_t elements_left_in_line(uint64_t address, int64_t step)
{
    uint64_t line_bytes = UINT64_C(1) << model.caches[CACHE_D1].line_shift;
    uint64_t room = step > 0 ? -(address + step) % line_bytes : address % line_bytes;
    return room >> __builtin_ctzll(step);
}

/* Once an element has hit, so do the next ones until they reach another line. */
static void repeat_references(struct engine_thread *thread, const struct irregular *own,
                              uint64_t count)
{
    int64_t bytes = own->accesses[0].access.bytes;
    int64_t step = thread->rflags & FLAG_DIRECTION ? -bytes : bytes;
    uint64_t starts[ARRAY_COUNT(own->accesses)], time = time_of(thread, own->accesses);
    struct reference_outcome misses[ARRAY_COUNT(own->accesses)] = {0};
    for (unsigned i = 0; i < own->access_count; i++)
        starts[i] = access_address(thread, own->accesses[i].access.place) - count * step;
    /* With more than one way, the two lines of an element cannot have pushed each other out. */
    bool may_conflict = own->access_count > 1 && model.caches[CACHE_D1].ways == 1;
    for (uint64_t done = 0; done < count;) {
        uint64_t skipped = count;
        for (unsigned i = 0; i < own->access_count; i++) {
            uint64_t address = starts[i] + done * step;
            struct reference_outcome outcome =
                caches_refer(thread, &own->accesses[i].reference, address, time + done + i);
            misses[i].first_level += outcome.first_level;
            misses[i].last_level += outcome.last_level;
            skipped = outcome.first_level && may_conflict
                          ? 0
                          : min_u64(skipped, elements_left_in_line(address, step));
        }
        done += 1 + skipped;
    }
    for (unsigned i = 0; i < own->access_count; i++)
        count_references(thread, &own->accesses[i], count, misses[i]);
}

/* As in Cachegrind, a rep tests rcx before each element, and one that compares also tests the
 * result after it. Each test is a branch, which is taken if the rep goes on. */
static void repeat_branches(struct engine_thread *thread, const struct irregular *own,
                            uint64_t count)
{
    uint64_t taken = count;
    if (own->repeat != REPEAT_ALWAYS && count) {
        bool is_same = thread->rflags & FLAG_ZERO;
        bool has_found = is_same == (own->repeat == REPEAT_UNTIL_SAME);
        taken = has_found ? 2 * count - 1 : 2 * count;
    }
    uint64_t missed = branches_predict(thread, own->address, true, taken);
    missed += branches_predict(thread, own->address, false, 1);
    count_events(thread, own->branch_tally, EVENT_BC, taken + 1, missed);
}

static void after_repeat(struct engine_thread *thread, const void *data)
{
    const struct irregular *own = data;
    uint64_t count = narrowed(own, calls_thread(thread)->repeat_count - thread->registers[RCX]);
    if (own->access_count)
        repeat_references(thread, own, count);
    if (own->branch_tally)
        repeat_branches(thread, own, count);
    if (calls_are_limited)
        core_of_thread(thread)->extra_time += count;
}

static struct irregular_access describe_access(const struct access *access, unsigned index)
{
    enum cost_event event = translation_event_of(access);
    return (struct irregular_access){*access,
                                     {.tally = translation_tally(index, event + 1),
                                      .bytes = min_u64(access->bytes, model.widest_bytes),
                                      .tick = (int8_t)translation_tick(index),
                                      .miss_event = event + 1},
                                     translation_tally(index, event)};
}

static void add_callout(struct ops *ops, unsigned index, callout_function *function)
{
    const struct instruction *instruction = &simulated_block.plan->instructions[index];
    uint32_t parts = model.options.simulation.parts;
    struct irregular own = {instruction->address, .opcode = instruction->opcode,
                            .repeat = instruction->repeat, .is_narrow = instruction->is_narrow};
    if ((parts & SIMULATES_BRANCHES) && function != before_accesses)
        own.branch_tally = translation_tally(index, EVENT_BC);
    own.access_count = parts & SIMULATES_CACHES ? instruction->access_count : 0;
    bool is_swapped = own.access_count == 2 && instruction->accesses[1].reads;
    for (unsigned i = 0; i < own.access_count; i++)
        own.accesses[i] = describe_access(&instruction->accesses[is_swapped ? 1 - i : i], index);
    if (own.access_count || own.branch_tally)
        ops_call(ops, function, &own, sizeof own);
    ops_finish(ops);
}

void irregular_add_before(struct ops *ops, unsigned index)
{
    const struct instruction *instruction = &simulated_block.plan->instructions[index];
    if (instruction->flow == FLOW_LOOP)
        add_callout(ops, index, before_loop);
    else if (!instruction->repeat && !data_code_covers(instruction))
        add_callout(ops, index, before_accesses);
}

void irregular_add_after(struct ops *ops, unsigned index)
{
    if (simulated_block.plan->instructions[index].repeat)
        add_callout(ops, index, after_repeat);
}
