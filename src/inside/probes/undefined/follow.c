#include "probes/undefined/follow.h"

#include <Zydis/Mnemonic.h>

#include "engine/engine.h"
#include "engine/services/writes.h"
#include "engine/x86/access.h"
#include "probes/check/check_access.h"
#include "probes/check/shadow.h"
#include "probes/undefined/causes.h"
#include "probes/undefined/detours.h"
#include "probes/undefined/lessons.h"
#include "probes/undefined/undefined.h"

static bool is_state_area(const struct instruction *instruction)
{
    return instruction->access_count && instruction->accesses[0].bytes > RULE_OPERAND_BYTES;
}

bool follow_is_always_needed(const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->access_count; i++)
        if (instruction->accesses[i].shape != ACCESS_PLAIN)
            return true;
    return instruction->uses_gs || is_state_area(instruction);
}

static enum follow_kind kind_of(const struct instruction *instruction)
{
    if (instruction->flow == FLOW_BRANCH)
        return FOLLOW_BRANCH;
    if (instruction->flow == FLOW_LOOP)
        return FOLLOW_LOOP;
    if (instruction->flow != FLOW_NEXT)
        return FOLLOW_TARGET;
    if (is_state_area(instruction))
        return instruction->accesses[0].writes ? FOLLOW_SAVE : FOLLOW_RESTORE;
    return instruction->repeat ? FOLLOW_REPEATED : FOLLOW_RULE;
}

static uint16_t address_registers_of(const struct access *access)
{
    const struct operand_place *place = &access->place;
    uint16_t registers = place->base == NO_REGISTER ? 0 : 1 << place->base;
    if (place->index != NO_REGISTER && access->shape != ACCESS_GATHERED)
        registers |= 1 << place->index;
    if (access->shape >= ACCESS_REPEATED && access->shape <= ACCESS_UNTIL_SAME)
        registers |= 1 << RCX;
    return registers & ~(1 << RSP);
}

void follow_prepare(struct follow_step *out, const struct instruction *instruction)
{
    const struct engine_module *module = modules_find(instruction->address);
    bool has_register = instruction->flow >= FLOW_INDIRECT_JUMP &&
                        instruction->flow != FLOW_RETURN && instruction->operand.is_register;
    out->kind = kind_of(instruction);
    out->access_count = instruction->access_count;
    out->target_register = (int8_t)(has_register ? instruction->operand.base : NO_REGISTER);
    out->is_in_loader = module && module->is_loader;
    out->address_registers = 0;
    out->conditions = out->kind == FOLLOW_BRANCH ? rule_conditions_read(instruction) : 0;
    out->keeps_conditions = true;
    for (unsigned i = 0; i < instruction->access_count; i++) {
        out->accesses[i] = instruction->accesses[i];
        out->address_registers |= address_registers_of(&instruction->accesses[i]);
    }
    if (out->kind <= FOLLOW_REPEATED)
        rule_make(&out->rule, instruction);
}

static void report_here(struct engine_thread *thread, struct mistake mistake,
                        struct byte_origin origin)
{
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    undefined_report(thread, frame, mistake, origin);
}

static void check_addresses(struct engine_thread *thread, const struct follow_step *step)
{
    struct mistake mistake = {.use = USE_ADDRESS,
                              .size_bytes = step->accesses[0].place.is_narrow ? 4 : 8};
    for (unsigned left = step->address_registers; left; left &= left - 1)
        undefined_check_register(thread, __builtin_ctz(left), NULL, mistake);
}

static void check_indexes(struct engine_thread *thread, const struct access *access)
{
    struct undefined_state *now = &undefined_thread(thread)->now;
    unsigned number = (uint8_t)access->place.index;
    if (!(now->registers.tainted & SET_BIT(SET_VECTORS + number)))
        return;
    uint64_t undefined = undefined_bytes(&now->registers.vectors[number], RULE_OPERAND_BYTES);
    for (uint64_t lanes = access_active_lanes(access); lanes; lanes &= lanes - 1) {
        unsigned start = __builtin_ctzll(lanes) * access->index_bytes;
        unsigned bytes = undefined >> start & ((1U << access->index_bytes) - 1);
        if (!bytes)
            continue;
        now->registers.tainted &= ~SET_BIT(SET_VECTORS + number);
        report_here(thread, (struct mistake){.use = USE_ADDRESS, .size_bytes = access->index_bytes},
                    origin_of_byte(now->origins.vectors[number], start + __builtin_ctz(bytes)));
        return;
    }
}

static void clear_bits(union operand_bits *bits, unsigned bytes)
{
    for (unsigned word = 0; word == 0 || 8 * word < bytes; word++)
        bits->words[word] = 0;
}

/* What is read by mistake counts as defined, so that one mistake is one report. But what a vector
 * load takes along from beyond a block is undefined, and must not be used. */
static uint64_t load(struct engine_thread *thread, const struct follow_step *step,
                     const struct access *access, uint64_t address, union operand_bits *bits,
                     struct byte_origin *lanes)
{
    struct range bytes = range_at(address, access->bytes);
    uint64_t undefined = contents_load(undefined_thread(thread), bytes, bits, lanes);
    if (!undefined || !access->reads)
        return undefined;
    bool is_wrong = !shadow_allows_at_a_glance(address, access->bytes) &&
                    access->shape == ACCESS_PLAIN && check_access_bytes(thread, access, bytes);
    /* The loader's own string routines look past the ends of strings in ways of their own. */
    if (likely(!is_wrong) && !(step->is_in_loader && access->bytes >= 16))
        return undefined;
    clear_bits(bits, access->bytes);
    return 0;
}

static void load_lanes(struct engine_thread *thread, const struct access *access,
                       union operand_bits *bits, struct byte_origin *lanes)
{
    check_indexes(thread, access);
    clear_bits(bits, RULE_OPERAND_BYTES);
    for (uint64_t left = access_active_lanes(access); left; left &= left - 1) {
        unsigned lane = __builtin_ctzll(left), start = lane * access->lane_bytes;
        union operand_bits part;
        contents_load(undefined_thread(thread),
                      range_at(access_lane_address(thread, access, lane), access->lane_bytes),
                      &part, lanes + start / LANE_BYTES);
        for (unsigned i = 0; i < access->lane_bytes; i++)
            bits->bytes[start + i] = part.bytes[i];
    }
}

static void store_lanes(struct engine_thread *thread, const struct access *access,
                        const union operand_bits *bits, const struct byte_origin *lanes)
{
    for (uint64_t left = access_active_lanes(access); left; left &= left - 1) {
        unsigned lane = __builtin_ctzll(left), start = lane * access->lane_bytes;
        union operand_bits part = {0};
        for (unsigned i = 0; i < access->lane_bytes; i++)
            part.bytes[i] = bits->bytes[start + i];
        contents_store(undefined_thread(thread), access_lane_address(thread, access, lane),
                       (1U << access->lane_bytes) - 1, &part, lanes + start / LANE_BYTES);
    }
}

static void load_sources(struct engine_thread *thread, const struct follow_step *step,
                         struct rule_run *run)
{
    const struct rule *rule = &step->rule;
    for (unsigned i = 0; step->access_count && i < rule->operand_count; i++) {
        if (rule->operands[i].file != OPERAND_MEMORY)
            continue;
        unsigned number = rule->operands[i].number;
        const struct access *access = &step->accesses[number];
        union operand_bits *bits = &run->sources.operands[i];
        if (unlikely(access->shape == ACCESS_GATHERED)) {
            run->values.addresses[number] = 0;
            load_lanes(thread, access, bits, run->loaded[number]);
            continue;
        }
        uint64_t address = access->shape == ACCESS_PLAIN ? access_address(thread, access->place)
                                                         : access_start(thread, access);
        run->values.addresses[number] = address;
        if (access->reads || access->shape != ACCESS_PLAIN)
            load(thread, step, access, address, bits, run->loaded[number]);
        else
            clear_bits(bits, access->bytes);
    }
}

/* The bytes that a masked store leaves alone may be another thread's. */
static uint64_t stored_bytes(const struct access *access)
{
    uint64_t all = UINT64_MAX >> (64 - access->bytes), bytes = 0;
    if (likely(access->shape != ACCESS_MASKED && access->shape != ACCESS_PACKED))
        return all;
    uint64_t lanes = access_active_lanes(access), lane = UINT64_MAX >> (64 - access->lane_bytes);
    for (unsigned count = 0; lanes; lanes &= lanes - 1, count++)
        bytes |= lane << access->lane_bytes *
                             (access->shape == ACCESS_PACKED ? count : __builtin_ctzll(lanes) + 0U);
    return bytes & all;
}

static void keep_origins(struct undefined_thread *own, const struct operand_use *use,
                         const union operand_bits *bits, const struct byte_origin *lanes)
{
    struct byte_origin *kept = causes_of_register(&own->now.origins, use);
    for (uint64_t left = undefined_bytes(bits, use->bytes); left;) {
        unsigned lane = __builtin_ctzll(left) / LANE_BYTES;
        kept[lane] = origin_plus(lanes[lane], -use->offset);
        left &= ~(UINT64_C(15) << lane * LANE_BYTES);
    }
}

static void store_result(struct engine_thread *thread, const struct follow_step *step,
                         const struct rule_run *run, unsigned operand,
                         const struct byte_origin *lanes)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct operand_use *use = &step->rule.operands[operand];
    const union operand_bits *bits = &run->results.operands[operand];
    const struct access *access = &step->accesses[use->number % 2];
    if (use->file != OPERAND_MEMORY) {
        keep_origins(own, use, bits, lanes);
    } else if (unlikely(access->shape == ACCESS_GATHERED)) {
        store_lanes(thread, access, bits, lanes);
    } else {
        uint64_t address = run->values.addresses[use->number];
        contents_store(own, address, stored_bytes(access), bits, lanes);
        if (unlikely(!shadow_allows_at_a_glance(address, access->bytes)))
            contents_keep_forbidden(range_at(address, access->bytes));
    }
}

static void copy(struct engine_thread *thread, const struct follow_step *step, struct rule_run *run)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct operand_use *source = &step->rule.operands[1];
    for (unsigned word = 0; word == 0 || 8 * word < source->bytes; word++)
        run->results.operands[0].words[word] = run->sources.operands[1].words[word];
    store_result(thread, step, run, 0,
                 source->file == OPERAND_MEMORY ? run->loaded[source->number]
                                                : causes_of_register(&own->now.origins, source));
}

/* False if the translation was too hopeful, and then nothing has changed. */
static bool compute(struct engine_thread *thread, const struct follow_step *step,
                    struct rule_run *run)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct rule *rule = &step->rule;
    rule_apply(rule, &run->values, &run->sources, &run->results);
    if (!step->keeps_conditions) {
        if (unlikely(run->results.conditions & step->conditions))
            return false;
        run->results.conditions = 0;
    }
    causes_find(run, &own->now.origins);
    own->now.origins.conditions = run->of_conditions;
    for (unsigned i = 0; i < rule->operand_count; i++)
        if (rule->operands[i].writes)
            store_result(thread, step, run, i, run->made[i]);
    return true;
}

static void follow_rule(struct engine_thread *thread, const struct follow_step *step)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct rule *rule = &step->rule;
    struct rule_run run;
    run.rule = rule;
    run.values.general = thread->registers;
    run.values.rflags = thread->rflags;
    rule_gather(rule, &own->now.registers, &run.sources);
    load_sources(thread, step, &run);
    if (rule->is_copy && !rule->operands[1].offset && rule->operands[1].file != OPERAND_IMMEDIATE) {
        copy(thread, step, &run);
    } else if (!compute(thread, step, &run)) {
        engine_lock();
        lessons_add_for_instruction(thread->rip, LESSON_CONDITIONS);
        engine_unlock();
        thread->leaves_block = true;
        return;
    }
    rule_commit(rule, &run.results, &own->now.registers);
    own->unresolved |= rule->writes;
}

static void check_compared(struct engine_thread *thread, const struct access *access,
                           struct range bytes)
{
    (void)access;
    undefined_check_memory(thread, bytes, NULL, (struct mistake){.use = USE_BRANCH});
}

static struct range repeated_bytes(const struct engine_thread *thread, const struct access *access)
{
    uint64_t count = thread->registers[RCX], start = access_address(thread, access->place);
    uint64_t bytes = access->bytes * (access->place.is_narrow ? (uint32_t)count
                                                              : min_u64(count, UINT64_C(1) << 47));
    return range_at(thread->rflags & FLAG_DIRECTION ? start + access->bytes - bytes : start, bytes);
}

/* A copy that goes the wrong way over its own source repeats the part that it starts with. */
static void follow_repeated_copy(struct engine_thread *thread, struct range to, struct range from)
{
    struct undefined_thread *own = undefined_thread(thread);
    bool is_downward = thread->rflags & FLAG_DIRECTION;
    uint64_t lead = is_downward ? from.start - to.start : to.start - from.start;
    uint64_t total = range_size(from), step = lead && lead < total ? lead : total;
    for (uint64_t done = 0; done < total; done += step) {
        uint64_t bytes = min_u64(step, total - done),
                 at = is_downward ? total - done - bytes : done;
        if (!program_read(&(char){0}, from.start + at, 1) && step < total)
            return; /* The instruction will fault there. */
        contents_copy(own, to.start + at, range_at(from.start + at, bytes));
    }
}

static void follow_repeated(struct engine_thread *thread, const struct follow_step *step)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct access *first = &step->accesses[0];
    if (first->shape != ACCESS_REPEATED) {
        if (first->is_scan)
            undefined_check_register(
                thread, RAX, NULL, (struct mistake){.use = USE_BRANCH, .size_bytes = first->bytes});
        for (unsigned i = 0; i < step->access_count; i++)
            access_each_range(thread, &step->accesses[i], check_compared);
        own->now.registers.tainted &= ~SET_BIT(SET_FLAGS);
    } else if (step->access_count == 2) {
        follow_repeated_copy(thread, repeated_bytes(thread, &step->accesses[first->writes ? 0 : 1]),
                             repeated_bytes(thread, &step->accesses[first->writes ? 1 : 0]));
    } else if (first->writes) {
        uint64_t bits = undefined_in_register(own, RAX) & UINT64_MAX >> (64 - 8 * first->bytes);
        contents_repeat(
            own, repeated_bytes(thread, first), first->bytes, bits,
            origin_of_byte(own->now.origins.general[RAX], bits ? __builtin_ctzll(bits) / 8 : 0));
    } else {
        own->now.registers.tainted &= ~SET_BIT(RAX);
    }
}

static void follow_branch(struct engine_thread *thread, const struct follow_step *step)
{
    struct undefined_state *now = &undefined_thread(thread)->now;
    if (!(now->registers.tainted & SET_BIT(SET_FLAGS)) ||
        !(now->registers.conditions & step->conditions) ||
        (!check_options.reports_detours && detours_meet(thread, &now->registers)))
        return;
    now->registers.tainted &= ~SET_BIT(SET_FLAGS);
    report_here(thread, (struct mistake){.use = USE_BRANCH}, now->origins.conditions);
}

static void follow_target(struct engine_thread *thread, const struct follow_step *step)
{
    const struct mistake mistake = {.use = USE_JUMP, .size_bytes = 8};
    if (step->target_register != NO_REGISTER)
        undefined_check_register(thread, (uint8_t)step->target_register, NULL, mistake);
    for (const struct access *access = step->accesses; access < step->accesses + step->access_count;
         access++) {
        union operand_bits bits;
        struct byte_origin lanes[LANES_MAX];
        uint64_t undefined =
            access->reads
                ? load(thread, step, access, access_address(thread, access->place), &bits, lanes)
                : 0;
        if (undefined)
            report_here(thread, mistake, origin_of_byte(lanes, __builtin_ctzll(undefined)));
    }
}

/* The area itself counts as defined. The vector registers' bits wait aside for its restoring. */
static void follow_state(struct engine_thread *thread, const struct follow_step *step)
{
    struct undefined_thread *own = undefined_thread(thread);
    const struct access *access = &step->accesses[0];
    struct range area = range_at(access_address(thread, access->place), access->bytes);
    bool has_vectors = access->bytes >= sizeof(struct _libc_fpstate);
    if (step->kind == FOLLOW_SAVE) {
        contents_define(area);
        if (has_vectors)
            undefined_save(own, area.start);
    } else {
        check_access_bytes(thread, access, area);
        undefined_restore(own, has_vectors ? area.start : 0,
                          ~(SET_BIT(has_vectors ? SET_VECTORS : SET_X87) - 1));
    }
}

void follow_run(struct engine_thread *thread, const void *data)
{
    const struct follow_step *step = data;
    if (unlikely(!mirror_is_on)) {
        thread->leaves_block = true;
        return;
    }
    if (step->access_count)
        writes_catch_up(thread);
    struct undefined_thread *own = undefined_enter(thread);
    if (unlikely(own->now.registers.tainted & step->address_registers))
        check_addresses(thread, step);
    switch (step->kind) {
    case FOLLOW_RULE:
        follow_rule(thread, step);
        break;
    case FOLLOW_REPEATED:
        follow_repeated(thread, step);
        break;
    case FOLLOW_BRANCH:
        follow_branch(thread, step);
        break;
    case FOLLOW_LOOP:
        undefined_check_register(thread, RCX, NULL,
                                 (struct mistake){.use = USE_BRANCH, .size_bytes = 4});
        break;
    case FOLLOW_TARGET:
        follow_target(thread, step);
        break;
    default:
        follow_state(thread, step);
    }
}
