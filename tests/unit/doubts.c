#include "doubts.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <string.h>

#include "engine/x86/traits.h"
#include "unit.h"

enum {
    WORDS = sizeof(struct machine) / 8,
    FLAG_COUNT = 6,
    FEW_BITS = 4,
    VARIATIONS = 6, /* where there are too many bits to try all their values */
    PLACES_MAX = 32,
    X87_CODES = 0x4500, /* C0, C2 and C3. C1 also tells how any result was rounded. */
};

typedef uint64_t machine_word __attribute__((may_alias));

/* Bytes of a machine that the instruction may read, and where bits can be undefined. */
struct source_place {
    size_t start;
    unsigned bytes;
    bool spoils_precision;
};

static struct {
    const struct claims *claims;
    const struct rule *rule;
    const struct precision *precision;
    uint64_t *seed;
    struct finding finding;
    unsigned loose_flags; /* which the manuals leave undefined */

    struct machine *state, first_after;
    struct source_place places[PLACES_MAX];
    unsigned place_count;
    struct undefined_machine given, expected, varying;
    unsigned few_bits[FEW_BITS], few_count; /* all the undefined ones, unless there are many */
    bool is_precise;
} trial;

#define WRONG(...) (void)snprintf(trial.finding.wrong, sizeof trial.finding.wrong, __VA_ARGS__)

static unsigned random_below(unsigned limit)
{
    return (unit_random(trial.seed) >> 16) % limit;
}

static bool is_named(const char *names)
{
    return traits_is_among(trial.claims->computation.name, names);
}

static uint8_t *byte_of(struct machine *machine, size_t at)
{
    return (uint8_t *)machine + at;
}

static unsigned conditions_of(const uint8_t flags[FLAG_COUNT])
{
    unsigned carry = flags[0], zero = flags[3], less = flags[4] ^ flags[5];
    return flags[5] | carry << 1 | zero << 2 | (carry | zero) << 3 | flags[4] << 4 | flags[1] << 5 |
           less << 6 | (less | zero) << 7 | flags[2] << 8;
}

/* The conditions that change with some of the flags in the set @changing. */
static unsigned conditions_changed(const uint8_t flags[FLAG_COUNT], unsigned changing)
{
    unsigned changed = 0;
    for (unsigned some = changing; some; some = (some - 1) & changing) {
        uint8_t others[FLAG_COUNT];
        for (unsigned i = 0; i < FLAG_COUNT; i++)
            others[i] = flags[i] ^ (some >> i & 1);
        changed |= conditions_of(flags) ^ conditions_of(others);
    }
    return changed;
}

static unsigned conditions_involving(unsigned flags)
{
    return conditions_changed((uint8_t[FLAG_COUNT]){0}, flags);
}

static unsigned find_loose_flags(const struct instruction *instruction)
{
    static const uint16_t bits[] = {ZYDIS_CPUFLAG_CF, ZYDIS_CPUFLAG_PF, ZYDIS_CPUFLAG_AF,
                                    ZYDIS_CPUFLAG_ZF, ZYDIS_CPUFLAG_SF, ZYDIS_CPUFLAG_OF};
    ZydisDecoder decoder;
    ZydisDecodedInstruction in;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, instruction->bytes,
                                                    instruction->length, &in)))
        return 0;
    unsigned flags = 0;
    for (unsigned i = 0; i < FLAG_COUNT; i++)
        flags |= in.cpu_flags->undefined & bits[i] ? 1U << i : 0;
    return flags;
}

/* The probe reports an undefined address, so the rules need not follow one. */
static bool forms_address(unsigned file, unsigned number)
{
    const struct instruction *instruction = &trial.claims->instruction;
    bool does =
        file == OPERAND_GENERAL && (number == RSP || (instruction->repeat && number == RCX));
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (file == (access->shape == ACCESS_GATHERED ? OPERAND_VECTOR : OPERAND_GENERAL))
            does |= (int)number == access->place.index;
        if (file == OPERAND_GENERAL)
            does |= (int)number == access->place.base ||
                    (access->shape == ACCESS_BIT_STRING && number == access->mask) ||
                    (access->shape == ACCESS_TRANSLATION && number == RAX);
    }
    return does;
}

static bool comes_twice(const struct operand_use *use)
{
    const struct computation *computation = &trial.claims->computation;
    for (unsigned i = 0; use->file < OPERAND_MEMORY && i < computation->operand_count; i++) {
        const struct operand_use *other = &computation->operands[i];
        if (other != use && other->reads && use->reads && other->file == use->file &&
            other->number == use->number)
            return true;
    }
    return false;
}

static void add_place(size_t start, unsigned bytes, bool spoils_precision)
{
    trial.places[trial.place_count++] = (struct source_place){start, bytes, spoils_precision};
}

/* These come from the decoder, and not from the rule. False if an access is not in the data. */
static bool find_places(void)
{
    const struct instruction *instruction = &trial.claims->instruction;
    const struct computation *computation = &trial.claims->computation;
    unsigned controls = trial.precision ? trial.precision->controls : 0;
    trial.place_count = 0;
    for (unsigned i = computation->operand_count; i--; controls >>= 1) {
        const struct operand_use *use = &computation->operands[i];
        if (use->file == OPERAND_IMMEDIATE || forms_address(use->file, use->number))
            continue;
        const struct access *access = &instruction->accesses[use->number % 2];
        bool is_memory = use->file == OPERAND_MEMORY;
        for (unsigned lane = is_memory && access->shape == ACCESS_GATHERED ? access->lane_count : 1;
             lane--;) {
            size_t start = machine_operand(instruction, use, trial.state, lane);
            if (is_memory && start - offsetof(struct machine, memory) >
                                 PROCESSOR_DATA_BYTES - (size_t)use->bytes)
                return false;
            add_place(start, use->bytes, (controls & 1) || comes_twice(use));
        }
    }
    /* Most instructions have at most 16 lanes, so the low bits of an opmask come twice. */
    for (unsigned bytes = 2; computation->opmask && bytes <= 8; bytes += 6)
        add_place(machine_register(SET_MASKS + computation->opmask).start, bytes,
                  !is_named("vblendmp? vpblendm? vmovap? vmovdq* vptest*") ||
                      instruction->access_count);
    if (instruction->effects.flags_read || instruction->effects.flags_written)
        add_place(offsetof(struct machine, flags), FLAG_COUNT, false);
    return true;
}

/* Equal and extreme values take the rare paths of comparisons, carries and saturation. */
static void vary_values(void)
{
    static const uint8_t extremes[] = {0, 0, 0xff, 0xff, 0x80, 0x7f, 1};
    if (!trial.place_count || is_named("popf* ldmxcsr fldcw xgetbv"))
        return;
    for (unsigned changes = random_below(4); changes--;) {
        const struct source_place *to = &trial.places[random_below(trial.place_count)];
        const struct source_place *from = &trial.places[random_below(trial.place_count)];
        uint8_t *bytes = byte_of(trial.state, to->start);
        unsigned choice = random_below(4);
        if (to->start == offsetof(struct machine, flags))
            continue;
        if (choice < 2)
            memmove(bytes, byte_of(trial.state, from->start), min_u64(to->bytes, from->bytes));
        for (unsigned i = 0; choice >= 2 && i < to->bytes; i++)
            bytes[i] = random_below(choice == 2 ? 8 : 2) ? extremes[random_below(sizeof extremes)]
                                                         : bytes[i];
    }
}

/* A second bit often has about the place of the first, in the same operand or another. */
static void choose_few_bits(void)
{
    unsigned near = random_below(512);
    for (unsigned wanted = 1 + random_below(FEW_BITS); trial.place_count && wanted--;) {
        const struct source_place *place = &trial.places[random_below(trial.place_count)];
        unsigned bit = (random_below(3) ? near + random_below(4) : random_below(512));
        bit = random_below(6) ? bit : bit | 7;
        bit = 8 * place->start + bit % (8 * place->bytes);
        bit &= place->start == offsetof(struct machine, flags) ? ~7U : ~0U;
        uint8_t *byte = byte_of(&trial.given.bits, bit / 8);
        if (*byte >> bit % 8 & 1)
            continue;
        *byte |= 1 << bit % 8;
        trial.few_bits[trial.few_count++] = bit;
        for (unsigned i = 0; i < trial.place_count; i++)
            trial.is_precise &= !trial.places[i].spoils_precision ||
                                bit / 8 - trial.places[i].start >= trial.places[i].bytes;
    }
}

static void choose_many_bits(size_t start, unsigned bytes)
{
    unsigned pattern = random_below(8), border = random_below(bytes + 1);
    for (unsigned i = 0; i < bytes; i++) {
        uint64_t chance = unit_random(trial.seed);
        const uint8_t choices[] = {0,
                                   0,
                                   0xff,
                                   chance >> 8,
                                   chance >> 8 & chance >> 16 & chance >> 24 & chance >> 32,
                                   chance >> 8 & 3 ? 0 : 0xff,
                                   i < border ? 0 : 0xff,
                                   i < border ? 0xff : 0};
        *byte_of(&trial.given.bits, start + i) |= choices[pattern];
    }
}

/* All of each register that is used gets some, for the bytes that stay or are cleared. */
static void choose_many(void)
{
    const struct computation *computation = &trial.claims->computation;
    for (unsigned i = 0; i < trial.place_count; i++)
        choose_many_bits(trial.places[i].start, trial.places[i].bytes);
    static const uint8_t firsts[] = {SET_GENERAL, SET_VECTORS, SET_MASKS};
    for (unsigned file = OPERAND_GENERAL; file <= OPERAND_MASK; file++) {
        uint32_t used = computation->read[file] | computation->written[file] | 1 << random_below(8);
        for (; used; used &= used - 1) {
            struct range at = machine_register(firsts[file] + __builtin_ctz(used));
            if (random_below(2) && !forms_address(file, __builtin_ctz(used)))
                choose_many_bits(at.start, range_size(at));
        }
    }
    choose_many_bits(offsetof(struct machine, x87) + 16 * random_below(8), X87_BYTES);
    choose_many_bits(offsetof(struct machine, flags), FLAG_COUNT);
}

static void choose_undefined(bool is_few)
{
    memset(&trial.given, 0, sizeof trial.given);
    trial.few_count = 0;
    trial.is_precise = is_few && trial.precision;
    if (is_few)
        choose_few_bits();
    else
        choose_many();

    struct machine *bits = &trial.given.bits;
    for (size_t i = 0; i < offsetof(struct machine, memory) / 8; i++)
        ((machine_word *)bits)[i] &= ((machine_word *)&processor_bits)[i];
    if (is_named("popf*")) { /* The other flags are not followed, and some would trap. */
        uint8_t *popped = byte_of(bits, trial.places[0].start);
        uint64_t word = (popped[0] | popped[1] << 8) & FLAGS_ARITHMETIC;
        memcpy(popped, &word, sizeof word);
    }
    /* No program may expect one of the loose flags to keep its value. */
    unsigned flags = 0;
    for (unsigned i = 0; i < FLAG_COUNT; i++) {
        bits->flags[i] &= ~(trial.loose_flags & ~trial.claims->instruction.effects.flags_read) >> i;
        flags |= bits->flags[i] << i;
    }
    trial.given.conditions = conditions_changed(trial.state->flags, flags);
}

/* False if it faults, or if fptan or fsincos has found its angle too large to push a result. */
static bool run(const struct machine *from, struct machine *after)
{
    trial.finding.fault = processor_run(from, after);
    return !trial.finding.fault && (trial.claims->computation.x87_pops >= 0 ||
                                    processor_x87_top(after) == (processor_x87_top(from) + 7) % 8);
}

static void find_what_varies(void)
{
    static struct machine varied, after;
    const machine_word *given = (const machine_word *)&trial.given.bits;
    memset(&trial.varying, 0, sizeof trial.varying);
    unsigned count = trial.few_count ? 1U << trial.few_count : VARIATIONS;
    for (unsigned variation = 1; variation < count; variation++) {
        varied = *trial.state;
        for (unsigned i = 0; i < trial.few_count; i++) {
            unsigned bit = trial.few_bits[i];
            *byte_of(&varied, bit / 8) ^=
                *byte_of(&trial.given.bits, bit / 8) & (variation >> i & 1) << bit % 8;
        }
        for (size_t i = 0; !trial.few_count && i < WORDS; i++) {
            machine_word *word = (machine_word *)&varied + i;
            if (given[i])
                *word ^= given[i] & (variation == 1   ? *word
                                     : variation == 2 ? ~*word
                                                      : unit_random(trial.seed));
        }
        if (!run(&varied, &after)) {
            trial.is_precise = false;
            continue;
        }
        for (size_t i = 0; i < WORDS; i++)
            ((machine_word *)&trial.varying.bits)[i] |=
                ((machine_word *)&after)[i] ^ ((machine_word *)&trial.first_after)[i];
        trial.varying.conditions |=
            conditions_of(after.flags) ^ conditions_of(trial.first_after.flags);
    }

    /* The rules leave out rsp, the modes and the exceptions, and what has been popped. */
    struct machine *bits = &trial.varying.bits;
    uint16_t status = bits->outcome.x87_status & X87_CODES;
    memset(&bits->outcome, 0, sizeof bits->outcome);
    memset(bits->flags, 0, sizeof bits->flags);
    bits->outcome.x87_status = status;
    bits->general[RSP] = 0;
    for (int i = 0; i < trial.claims->computation.x87_pops && !is_named("fincstp"); i++)
        memset(bits->x87[(processor_x87_top(trial.state) + i) % 8], 0, sizeof bits->x87[0]);
}

/* Complains of the first bit that @some has and @others lacks. */
static void require_among(const struct undefined_machine *some,
                          const struct undefined_machine *others, unsigned conditions,
                          const char *what)
{
    for (size_t i = 0; i < WORDS && !*trial.finding.wrong; i++) {
        uint64_t word = ((const machine_word *)&some->bits)[i];
        uint64_t other = ((const machine_word *)&others->bits)[i];
        if ((word & ~other) && 8 * i != offsetof(struct machine, flags))
            WRONG("%s: %lx against %lx, at byte %zu of the machine, which had %lx of %lx undefined",
                  what, word, other, 8 * i, ((machine_word *)&trial.given.bits)[i],
                  ((machine_word *)trial.state)[i]);
    }
    if (!*trial.finding.wrong && (some->conditions & ~others->conditions & conditions))
        WRONG("%s: conditions %x against %x", what, some->conditions, others->conditions);
}

static void follow(struct undefined_machine *undefined)
{
    const char *wrong = propagate(&trial.claims->instruction, trial.rule, trial.state, undefined);
    if (wrong)
        WRONG("%s", wrong);
}

static void check_precision(void)
{
    unsigned written = trial.claims->instruction.effects.flags_written;
    unsigned mixed = conditions_involving(written) & conditions_involving(~written & 63);
    if (!trial.precision->lane_bits) {
        require_among(&trial.expected, &trial.varying,
                      trial.precision->conditions & ~mixed &
                          ~conditions_involving(trial.loose_flags),
                      "taints more than varies");
        return;
    }
    unsigned gained = 0;
    for (size_t i = 0; i < WORDS; i++)
        gained += __builtin_popcountll(((machine_word *)&trial.expected.bits)[i] &
                                       ~((machine_word *)&trial.given.bits)[i]);
    bool has_broadcast = false;
    for (unsigned i = 0; i < trial.rule->operand_count; i++)
        has_broadcast |= trial.rule->operands[i].is_broadcast;
    /* The bit itself may be copied too, in the upper lanes of a scalar operation. */
    if (!has_broadcast && gained > trial.few_count * (trial.precision->lane_bits + 1))
        WRONG("taints more than lanes: %u bits from %u", gained, trial.few_count);
}

static void fill_register(struct undefined_machine *undefined, unsigned member, bool is_undefined)
{
    struct range at = machine_register(member);
    if (member == SET_FLAGS)
        undefined->conditions = is_undefined ? CONDITIONS_ALL : 0;
    else if (is_undefined)
        memcpy(byte_of(&undefined->bits, at.start), byte_of(&processor_bits, at.start),
               range_size(at));
    else
        memset(byte_of(&undefined->bits, at.start), 0, range_size(at));
}

/* Outside `writes`, nothing may gain an undefined bit. */
static void check_writes(void)
{
    static struct undefined_machine allowed;
    allowed = trial.given;
    memset(allowed.bits.memory, 0xff, sizeof allowed.bits.memory);
    for (uint64_t left = trial.rule->writes; left; left &= left - 1)
        fill_register(&allowed, __builtin_ctzll(left), true);
    allowed.bits.outcome.x87_status = trial.rule->writes >> SET_X87 ? UINT16_MAX : 0;
    require_among(&trial.expected, &allowed, CONDITIONS_ALL, "writes more");
}

/* If all that is in `reads` is defined, clearing `replaces` must do as well as the rule. */
static void check_shortcut(void)
{
    static struct undefined_machine by_rule, by_sets;
    memset(&by_rule, 0, sizeof by_rule);
    for (unsigned member = 0; member <= SET_X87; member++)
        fill_register(&by_rule, member, !(trial.rule->reads >> member & 1));
    by_sets = by_rule;
    for (uint64_t left = trial.rule->replaces; left; left &= left - 1)
        fill_register(&by_sets, __builtin_ctzll(left), false);
    follow(&by_rule);
    require_among(&by_rule, &by_sets, CONDITIONS_ALL, "reads more");
    require_among(&by_sets, &by_rule, CONDITIONS_ALL, "replaces others");
}

static void check_copy(void)
{
    const struct instruction *instruction = &trial.claims->instruction;
    const struct operand_use *uses = trial.rule->operands;
    size_t to = machine_operand(instruction, &uses[0], trial.state, 0);
    size_t from = machine_operand(instruction, &uses[1], trial.state, 0);
    if (trial.rule->operand_count != 2 || uses[0].bytes != uses[1].bytes ||
        instruction->effects.flags_written ||
        memcmp(byte_of(&trial.first_after, to), byte_of(trial.state, from), uses->bytes) != 0 ||
        memcmp(byte_of(&trial.expected.bits, to), byte_of(&trial.given.bits, from), uses->bytes) !=
            0)
        WRONG("is no copy");
}

static bool choose_state(void)
{
    trial.state = claims_choose_state(trial.claims, trial.seed);
    unsigned top = random_below(8), pushed = (top + 7) % 8;
    trial.state->outcome.x87_status = top << 11;
    trial.state->outcome.x87_tags =
        trial.claims->computation.x87_pops < 0 ? 0xff ^ 1 << pushed : 0xff;
    if (trial.claims->instruction.repeat)
        trial.state->general[RCX] = 1;
    if (!find_places())
        return false;
    vary_values();
    return run(trial.state, &trial.first_after);
}

struct finding doubts_check(const struct claims *claims, const struct rule *rule,
                            const struct precision *precision, unsigned trials, uint64_t *seed,
                            unsigned *exact_count)
{
    trial.claims = claims;
    trial.rule = rule;
    trial.precision = precision;
    trial.seed = seed;
    trial.finding = (struct finding){.fault = SIGSEGV};
    trial.loose_flags = find_loose_flags(&claims->instruction);
    processor_set_code(claims->instruction.bytes, claims->instruction.length);
    bool has_ended = false;
    for (unsigned i = 0; i < trials && !*trial.finding.wrong && trial.finding.fault != SIGILL;
         i++) {
        if (!choose_state())
            continue;
        choose_undefined(i % 2);
        trial.expected = trial.given;
        follow(&trial.expected);
        find_what_varies();
        require_among(&trial.varying, &trial.expected, CONDITIONS_ALL, "misses what varies");
        if (!*trial.finding.wrong && trial.is_precise) {
            check_precision();
            ++*exact_count;
        }
        if (!*trial.finding.wrong && rule->is_copy)
            check_copy();
        if (i % 2 == 0)
            check_writes();
        if (!has_ended)
            check_shortcut();
        has_ended = true;
    }
    trial.finding.fault = has_ended ? 0 : trial.finding.fault;
    return trial.finding;
}
