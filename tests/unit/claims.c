#include "claims.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <string.h>

#include "engine/x86/access.h"
#include "processor.h"
#include "unit.h"

enum {
    WORDS = sizeof(struct machine) / 8,
    TARGET = PROCESSOR_DATA + 1024, /* where accesses are aimed */
    X87_OUT_OF_RANGE = 0x400,
    DIRECTION = 6, /* among a machine's flags */
};

typedef uint64_t any_word __attribute__((may_alias));

/* The first state and its successor, and a variation with its own. */
static struct machine before, after, varied, varied_after;

/* All ones in each byte for which the claim is made. */
static struct machine is_read, is_written, is_replaced;

static char *wrong;
static uint64_t *seed;

#define WRONG(...) (void)snprintf(wrong, sizeof((struct finding *)0)->wrong, __VA_ARGS__)

/* What access.c and the rules ask about the state. */
void vectors_read_part(unsigned number, uint8_t out[VECTOR_BYTES], unsigned bytes)
{
    memcpy(out, before.vectors[number], max_u64(bytes, 16));
}

unsigned vectors_x87_top(void)
{
    return processor_x87_top(&before);
}

void vectors_read_mmx(unsigned number, uint8_t out[VECTOR_BYTES])
{
    memcpy(out, before.x87[number], 8);
}

uint64_t vectors_read_opmask(unsigned number)
{
    return before.masks[number];
}

bool program_read(void *to, uint64_t address, size_t bytes)
{
    if (address - PROCESSOR_DATA > PROCESSOR_DATA_BYTES - bytes)
        return false;
    memcpy(to, &before.memory[address - PROCESSOR_DATA], bytes);
    return true;
}

static unsigned random_below(unsigned limit)
{
    return (unit_random(seed) >> 16) % limit;
}

/* Zeros, small numbers and equal values take the rare paths of bsf, shifts, div and cmpxchg. */
static uint64_t random_value(void)
{
    static const uint64_t special[] = {0, 0, 0, 1, UINT64_MAX, TARGET};
    unsigned choice = random_below(16);
    if (choice < ARRAY_COUNT(special))
        return special[choice];
    return choice < 8 ? random_below(70) : unit_random(seed);
}

/* A piece of a pool that is filled once is much cheaper than so many new numbers. */
static void randomize(struct machine *machine)
{
    static uint64_t pool[32 * WORDS];
    static bool is_filled;
    for (size_t i = 0; !is_filled && i < ARRAY_COUNT(pool); i++)
        pool[i] = random_value();
    is_filled = true;
    const uint64_t *piece = &pool[random_below(ARRAY_COUNT(pool) - WORDS)];
    for (size_t i = 0; i < WORDS; i++)
        ((any_word *)machine)[i] = piece[i] & ((any_word *)&processor_bits)[i];
    for (unsigned i = 0; i <= DIRECTION; i++)
        machine->flags[i] = random_below(2);
    /* Most patterns of 80 bits are no number, and all of those would give the same result. */
    for (unsigned i = 0; i < 8 && random_below(8); i++) {
        long double number = (int32_t)unit_random(seed) / 1e9L;
        memcpy(machine->x87[i], &number, X87_BYTES);
    }
}

static bool has_name(const struct claims *claims, const char *start)
{
    return strncmp(ZydisMnemonicGetString(claims->instruction.mnemonic), start, strlen(start)) == 0;
}

static void aim_access(const struct access *access, uint64_t target)
{
    struct operand_place place = access->place;
    uint64_t index = random_below(3) * 16;
    if (access->shape == ACCESS_GATHERED) {
        for (unsigned i = 0; i < access->lane_count; i++) {
            int64_t lane = (int64_t)random_below(64) - 32;
            memcpy(&before.vectors[place.index][i * access->index_bytes], &lane,
                   access->index_bytes);
        }
        index = 0;
    } else if (place.index == NO_REGISTER) {
        index = 0;
    } else {
        before.general[place.index] = index * 4;
        index *= 4;
    }
    if (access->shape == ACCESS_BIT_STRING)
        before.general[access->mask] = (int64_t)random_below(2000) - 1000;
    if (place.base != NO_REGISTER)
        before.general[place.base] = target - place.displacement - (index << place.scale_shift);
}

/* Makes a state from which the instruction is likely to run to its end. */
static void choose_state(const struct claims *claims)
{
    const struct instruction *instruction = &claims->instruction;
    randomize(&before);
    before.outcome.x87_tags = claims->computation.x87_pops < 0 ? 0x7f : 0xff;
    if (instruction->repeat || has_name(claims, "xgetbv"))
        before.general[RCX] = random_below(4);
    for (unsigned i = 0; i < instruction->access_count; i++)
        aim_access(&instruction->accesses[i], TARGET + 256 * i);

    uint8_t *target = &before.memory[TARGET - PROCESSOR_DATA];
    if (has_name(claims, "xsave") || has_name(claims, "xrstor"))
        before.general[RAX] &= PROCESSOR_COMPONENTS, before.general[RDX] = 0;
    if (has_name(claims, "xrstor") || has_name(claims, "fxrstor")) {
        memset(target, 0, 32);
        memset(target + 512, 0, 64);
        target[512] = 3;
    }
    if (has_name(claims, "ldmxcsr") || has_name(claims, "vldmxcsr") || has_name(claims, "popf"))
        target[2] = target[3] = 0; /* reserved bits, and the check of alignment */
}

bool claims_make(struct claims *out, const void *bytes, size_t length)
{
    *out = (struct claims){.instruction.address = PROCESSOR_CODE};
    memcpy(out->instruction.bytes, bytes, length);
    if (decode(&out->instruction, length) != DECODED)
        return false;
    decode_computation(&out->instruction, &out->computation);
    return true;
}

struct machine *claims_choose_state(const struct claims *claims, uint64_t *own_seed)
{
    seed = own_seed;
    choose_state(claims);
    return &before;
}

/* The whole register, or the bytes of a plain access. */
static uint8_t *start_of(const struct claims *claims, struct machine *machine, unsigned file,
                         unsigned number)
{
    switch (file) {
    case OPERAND_GENERAL:
        return (uint8_t *)&machine->general[number];
    case OPERAND_VECTOR:
        return machine->vectors[number];
    case OPERAND_MASK:
        return (uint8_t *)&machine->masks[number];
    case OPERAND_MEMORY:
        break;
    default:
        return machine->x87[number];
    }
    struct operand_place place = claims->instruction.accesses[number].place;
    uint64_t address = place.displacement;
    address += place.base == NO_REGISTER ? 0 : before.general[place.base];
    address += place.index == NO_REGISTER ? 0 : before.general[place.index] << place.scale_shift;
    return &machine->memory[(uint32_t)address - PROCESSOR_DATA];
}

static const uint8_t file_bytes[] = {8, VECTOR_BYTES, 8, X87_BYTES, X87_BYTES};

static void mark_register(struct machine *marks, unsigned file, unsigned number, bool is_set)
{
    memset(start_of(NULL, marks, file, number), is_set ? 0xff : 0, file_bytes[file]);
}

static void mark_range(struct engine_thread *thread, const struct access *access,
                       struct range bytes)
{
    (void)thread;
    for (uint64_t at = max_u64(bytes.start, PROCESSOR_DATA);
         at < min_u64(bytes.end, PROCESSOR_DATA + PROCESSOR_DATA_BYTES); at++) {
        is_read.memory[at - PROCESSOR_DATA] |= access->reads ? 0xff : 0;
        is_written.memory[at - PROCESSOR_DATA] |= access->writes ? 0xff : 0;
    }
}

static void mark_memory(const struct claims *claims)
{
    static struct engine_thread thread;
    memcpy(thread.registers, before.general, sizeof before.general);
    thread.rflags = before.flags[DIRECTION] ? FLAG_DIRECTION : 0;
    for (unsigned i = 0; i < claims->instruction.access_count; i++) {
        struct access access = claims->instruction.accesses[i];
        /* These are stated to go on beyond their access. */
        if (has_name(claims, "xsave") || has_name(claims, "xrstor"))
            access.bytes = PROCESSOR_DATA_BYTES;
        access_each_range(&thread, &access, mark_range);
    }
}

static void mark_effects(const struct effects *effects)
{
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        mark_register(&is_read, OPERAND_GENERAL, i, effects->general_read >> i & 1);
        mark_register(&is_written, OPERAND_GENERAL, i, effects->general_written >> i & 1);
        mark_register(&is_replaced, OPERAND_GENERAL, i, effects->general_replaced >> i & 1);
    }
    for (unsigned i = 0; i < DIRECTION; i++) {
        is_read.flags[i] = effects->flags_read >> i & 1;
        is_written.flags[i] = effects->flags_written >> i & 1;
        is_replaced.flags[i] = effects->flags_replaced >> i & 1;
    }
    is_read.flags[DIRECTION] = is_written.flags[DIRECTION] = 1;
    memset(&is_read.outcome, 0xff, sizeof is_read.outcome);
    memset(&is_written.outcome, 0xff, sizeof is_written.outcome);
}

/* The registers that an instruction uses besides its operands. */
static uint32_t auxiliaries(const struct claims *claims, unsigned file)
{
    const struct instruction *instruction = &claims->instruction;
    uint32_t bits = file == OPERAND_GENERAL ? 1 << RSP : 0;
    if (file == OPERAND_MASK && claims->computation.opmask)
        bits |= 1 << claims->computation.opmask;
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (file == OPERAND_GENERAL && access->place.base != NO_REGISTER)
            bits |= 1U << access->place.base;
        if (file == (access->shape == ACCESS_GATHERED ? OPERAND_VECTOR : OPERAND_GENERAL) &&
            access->place.index != NO_REGISTER)
            bits |= 1U << access->place.index;
    }
    return bits;
}

static void mark_operand(const struct operand_use *use)
{
    unsigned end = use->clears_rest ? file_bytes[use->file] : use->offset + use->bytes;
    if (use->reads)
        memset(start_of(NULL, &is_read, use->file, use->number) + use->offset, 0xff, use->bytes);
    if (!use->writes)
        return;
    memset(start_of(NULL, &is_written, use->file, use->number) + use->offset, 0xff,
           end - use->offset);
    memset(start_of(NULL, &is_replaced, use->file, use->number) + use->offset, 0xff,
           end - use->offset);
}

/* From @first_file on, a register that is an operand is marked by the byte, and any other whole. */
static void mark_computation(const struct claims *claims, unsigned first_file)
{
    const struct computation *computation = &claims->computation;
    for (unsigned file = OPERAND_VECTOR; file < OPERAND_MEMORY; file++) {
        for (uint32_t left = computation->read[file]; left; left &= left - 1)
            mark_register(&is_read, file, __builtin_ctz(left), true);
        for (uint32_t left = computation->written[file]; left; left &= left - 1)
            mark_register(&is_written, file, __builtin_ctz(left), true);
    }
    for (unsigned pass = 0; pass < 2; pass++) {
        for (unsigned i = 0; i < computation->operand_count; i++) {
            const struct operand_use *use = &computation->operands[i];
            if (use->file < first_file || use->file >= OPERAND_MEMORY)
                continue;
            if (pass == 1) {
                mark_operand(use);
            } else if (!(auxiliaries(claims, use->file) >> use->number & 1)) {
                mark_register(&is_read, use->file, use->number, false);
                mark_register(&is_written, use->file, use->number, false);
                mark_register(&is_replaced, use->file, use->number, false);
            }
        }
    }
}

static void complain(const char *what, size_t at)
{
    static const struct {
        const char *name;
        size_t start, stride;
    } parts[] = {{"memory", offsetof(struct machine, memory), 1024},
                 {"outcome", offsetof(struct machine, outcome), 16},
                 {"x87 register", offsetof(struct machine, x87), 16},
                 {"mask", offsetof(struct machine, masks), 8},
                 {"vector", offsetof(struct machine, vectors), VECTOR_BYTES},
                 {"flag", offsetof(struct machine, flags), 1},
                 {"register", 0, 8}};
    size_t i = 0;
    while (at < parts[i].start)
        i++;
    at -= parts[i].start;
    WRONG("%s: %s %zu, byte %zu", what, parts[i].name, at / parts[i].stride, at % parts[i].stride);
}

static void check_writes(void)
{
    for (size_t i = 0; i < WORDS && !*wrong; i++) {
        uint64_t changed = ((any_word *)&before)[i] ^ ((any_word *)&after)[i];
        changed &= ~((any_word *)&is_written)[i];
        if (changed)
            complain("changes", 8 * i + __builtin_ctzll(changed) / 8);
    }
}

static void check_steps(const struct claims *claims)
{
    const struct effects *effects = &claims->instruction.effects;
    if (!effects->stack_step_is_unknown &&
        after.general[RSP] != before.general[RSP] + effects->stack_step)
        WRONG("moves rsp by another step");
    if (claims->computation.written[OPERAND_X87] != UINT8_MAX &&
        (after.outcome.x87_status >> 11 & 7) != (claims->computation.x87_pops & 7))
        WRONG("moves the x87 stack by another step");
}

static void check_byte(size_t at)
{
    uint8_t first = ((uint8_t *)&after)[at], second = ((uint8_t *)&varied_after)[at];
    bool is_kept = first == ((uint8_t *)&before)[at] && second == ((uint8_t *)&varied)[at];
    if (first != second && (!is_kept || ((uint8_t *)&is_replaced)[at]))
        complain(is_kept ? "does not replace" : "reads more, for", at);
}

/* Whatever is not read gets another value. Each byte must come out the same, or pass through. */
static void check_reads(void)
{
    randomize(&varied);
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t same = ((any_word *)&is_read)[i];
        ((any_word *)&varied)[i] &= ~same;
        ((any_word *)&varied)[i] |= ((any_word *)&before)[i] & same;
    }
    if (processor_run(&varied, &varied_after))
        WRONG("reads more, and so faults");
    for (size_t i = 0; i < WORDS && !*wrong; i++) {
        uint64_t claimed = ((any_word *)&is_written)[i] | ((any_word *)&is_replaced)[i];
        if (!claimed && ((any_word *)&varied)[i] == ((any_word *)&varied_after)[i])
            continue;
        for (size_t at = 8 * i; at < 8 * i + 8 && !*wrong; at++)
            check_byte(at);
    }
}

static uint8_t *bytes_of(const struct claims *claims, struct machine *machine,
                         const struct operand_use *use)
{
    return start_of(claims, machine, use->file, use->number) + use->offset;
}

static void check_shuffle(const struct claims *claims, const struct operand_use *result)
{
    const struct computation *computation = &claims->computation;
    bool is_source[256] = {[0] = true, [0xff] = true};
    for (const struct operand_use *use = computation->operands;
         use < computation->operands + computation->operand_count; use++)
        for (unsigned i = 0; use->reads && i < use->bytes; i++)
            is_source[bytes_of(claims, &before, use)[i]] = true;
    const uint8_t *old = bytes_of(claims, &before, result), *new = bytes_of(claims, &after, result);
    for (unsigned i = 0; i < result->bytes; i++)
        if (!is_source[new[i]] && (result->file != OPERAND_MEMORY || new[i] != old[i]))
            WRONG("is no shuffle");
}

/* May the result's bit @to depend on the bit @from of @source? */
static bool may_reach(const struct computation *computation, const struct operand_use *source,
                      unsigned from, const struct operand_use *result, unsigned to)
{
    unsigned lane_bits = 8 * computation->lane_bytes;
    switch (computation->class) {
    case COMPUTES_MOVE:
        return to == from || (to > from && from == 8U * source->bytes - 1);
    case COMPUTES_BITWISE:
        return to == from;
    case COMPUTES_ADD:
        return to >= from && to / lane_bits == from / lane_bits;
    case COMPUTES_SHIFT:
        return source == &computation->operands[computation->operand_count - 1] ||
               to / lane_bits == from / lane_bits;
    default:
        return from / lane_bits == (result->file == OPERAND_MASK ? to : to / lane_bits);
    }
}

/* Is another lane, another operand or an address made from the same bytes? */
static bool is_shared(const struct claims *claims, const struct operand_use *source)
{
    const struct computation *computation = &claims->computation;
    if (source->file == OPERAND_MEMORY)
        return source->is_broadcast;
    for (unsigned i = 0; i < computation->operand_count; i++) {
        const struct operand_use *use = &computation->operands[i];
        if (use != source && use->reads && use->file == source->file &&
            use->number == source->number)
            return true;
    }
    return auxiliaries(claims, source->file) >> source->number & 1;
}

/* One bit of a source is flipped, to see how far its influence goes. */
static void check_reach(const struct claims *claims, const struct operand_use *source,
                        const struct operand_use *result)
{
    unsigned from = random_below(8 * source->bytes);
    varied = before;
    bytes_of(claims, &varied, source)[from / 8] ^= 1 << from % 8;
    if (processor_run(&varied, &varied_after))
        return;
    const uint8_t *first = bytes_of(claims, &after, result);
    const uint8_t *second = bytes_of(claims, &varied_after, result);
    for (unsigned to = 0; to < 8U * result->bytes; to++)
        if (((first[to / 8] ^ second[to / 8]) >> to % 8 & 1) &&
            !may_reach(&claims->computation, source, from, result, to))
            WRONG("is not of its class: bit %u reaches bit %u", from, to);
}

static void check_class(const struct claims *claims)
{
    const struct computation *computation = &claims->computation;
    const struct operand_use *end = computation->operands + computation->operand_count;
    const struct operand_use *result = computation->operands;
    while (result < end && !result->writes)
        result++;
    if (computation->class == COMPUTES_OTHER || claims->instruction.repeat)
        return;
    if ((computation->class == COMPUTES_COMPARE) != (result == end)) {
        WRONG("is not of its class: only a comparison has no result");
    } else if (computation->class == COMPUTES_SHUFFLE) {
        check_shuffle(claims, result);
    } else if (result < end) {
        for (const struct operand_use *use = computation->operands; use < end; use++)
            if (use->reads && !is_shared(claims, use))
                check_reach(claims, use, result);
    }
}

struct finding claims_check(const struct claims *claims, unsigned trials, uint64_t *own_seed)
{
    struct finding finding = {0};
    bool has_ended = false;
    wrong = finding.wrong;
    seed = own_seed;
    processor_set_code(claims->instruction.bytes, claims->instruction.length);
    for (unsigned trial = 0; trial < trials && !*wrong && finding.fault != SIGILL; trial++) {
        choose_state(claims);
        finding.fault = processor_run(&before, &after);
        bool is_huge_angle = (has_name(claims, "fptan") || has_name(claims, "fsincos")) &&
                             (after.outcome.x87_status & X87_OUT_OF_RANGE);
        if (finding.fault || is_huge_angle)
            continue;
        has_ended = true;
        is_read = is_written = is_replaced = (struct machine){0};
        mark_effects(&claims->instruction.effects);
        mark_memory(claims);
        /* The general registers are described twice, and each description has its turn. */
        mark_computation(claims, trial % 2 ? OPERAND_GENERAL : OPERAND_VECTOR);
        check_writes();
        check_steps(claims);
        /* These answer from a clock, from chance, or by the core that they run on. */
        if (!has_name(claims, "rd") && !has_name(claims, "cpuid") && !has_name(claims, "lsl"))
            check_reads();
        if (!*wrong)
            check_class(claims);
    }
    finding.fault = has_ended ? 0 : finding.fault;
    return finding;
}
