#include "survey.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "processor.h"
#include "unit.h"

enum {
    EFFORT = 12, /* for each kind: three examples that run, or twelve that fault */
    EFFORT_OF_A_RUN = 4,
    RANDOM_BYTES = 24,
};

struct survey {
    survey_check *check;
    ZydisDecoder decoder;
    uint64_t seed;
    struct map kinds; /* from a kind to its place in `efforts` */
    uint8_t efforts[1 << 16];
    bool has_kind_run[1 << 16];
    bool has_run[ZYDIS_MNEMONIC_MAX_VALUE + 1], is_wrong[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    unsigned wrong_count;
};

/* The others would call the kernel or a hypervisor, sleep, or take %fs or memory from this test. */
static bool may_run(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    switch (in->meta.category) {
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_PKU:
    case ZYDIS_CATEGORY_SEGOP:
    case ZYDIS_CATEGORY_SGX:
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_UINTR:
    case ZYDIS_CATEGORY_VTX:
    case ZYDIS_CATEGORY_WAITPKG:
        return false;
    case ZYDIS_CATEGORY_SYSTEM:
        return in->mnemonic == ZYDIS_MNEMONIC_RDTSC || in->mnemonic == ZYDIS_MNEMONIC_RDTSCP ||
               in->mnemonic == ZYDIS_MNEMONIC_LAR || in->mnemonic == ZYDIS_MNEMONIC_LSL;
    default:
        break;
    }
    bool loads_segment = in->operand_count && operands->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                         ZydisRegisterGetClass(operands->reg.value) == ZYDIS_REGCLASS_SEGMENT &&
                         (operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    /* Intel and AMD disagree on the length and the meaning of a 16-bit branch. */
    bool is_short_branch = (in->meta.branch_type || in->raw.imm[0].is_relative) &&
                           (in->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE);
    ZydisInstructionAttributes unwanted =
        ZYDIS_ATTRIB_IS_PRIVILEGED | ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS;
    return !loads_segment && !is_short_branch && !(in->attributes & unwanted) &&
           in->mnemonic != ZYDIS_MNEMONIC_WRFSBASE && in->mnemonic != ZYDIS_MNEMONIC_WRGSBASE &&
           in->mnemonic != ZYDIS_MNEMONIC_MWAITX;
}

/* Instructions of one kind differ in little but the numbers of their registers. */
static uint64_t kind_of(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    uint64_t kind = hash_u64(in->mnemonic << 16 | in->opcode << 8 | in->encoding);
    kind = hash_u64(kind + (in->avx.mask.mode << 8 | in->avx.broadcast.mode));
    kind = hash_u64(kind + (in->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
                                              ZYDIS_ATTRIB_HAS_REPNE)));
    for (unsigned i = 0; i < in->operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
        bool is_repeated = i > 0 && is_register && operand[-1].type == operand->type &&
                           operand[-1].reg.value == operand->reg.value;
        bool is_rsp = is_register && operand->reg.value == ZYDIS_REGISTER_RSP;
        kind = hash_u64(kind + (operand->size << 8 | operand->type << 2 | (is_repeated ? 2 : 0) |
                                (is_rsp ? 1 : 0)));
    }
    return kind;
}

/* Leads branches to the landing and addresses to the data, and makes many counts small. */
static void choose_numbers(struct survey *survey, uint8_t *bytes, const ZydisDecodedInstruction *in,
                           const ZydisDecodedOperand *operands)
{
    uint64_t next = PROCESSOR_CODE + in->length, displacement = 64;
    for (unsigned i = 0; i < in->operand_count_visible; i++) {
        ZydisRegister base = operands[i].mem.base;
        if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        if (base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_EIP)
            displacement = PROCESSOR_DATA + 1024 - next;
        else if (!base)
            displacement = PROCESSOR_DATA + 1024;
    }
    if (in->raw.disp.size > 8)
        memcpy(bytes + in->raw.disp.offset, &displacement, in->raw.disp.size / 8);
    uint64_t immediate = unit_random(&survey->seed) % 3;
    if (in->raw.imm[0].is_relative)
        immediate = PROCESSOR_LANDING - next;
    if (in->raw.imm[0].is_relative || survey->seed >> 63)
        memcpy(bytes + in->raw.imm[0].offset, &immediate, in->raw.imm[0].size / 8);
}

static void report(const struct claims *claims, const char *wrong)
{
    const struct instruction *instruction = &claims->instruction;
    ZydisDisassembledInstruction whole;
    ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, PROCESSOR_CODE, instruction->bytes,
                          instruction->length, &whole);
    for (unsigned i = 0; i < instruction->length; i++)
        printf("%02x", instruction->bytes[i]);
    printf(" (%s) %s\n", whole.text, wrong);
}

/* Returns whether the bytes are an instruction. */
static bool try_bytes(struct survey *survey, uint8_t bytes[RANDOM_BYTES])
{
    ZydisDecodedInstruction in;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&survey->decoder, bytes, RANDOM_BYTES, &in, operands)))
        return false;
    uint32_t kind = map_intern(&survey->kinds, kind_of(&in, operands), 0, survey->kinds.count);
    assert_true(kind < ARRAY_COUNT(survey->efforts));
    if (survey->efforts[kind] >= EFFORT || survey->is_wrong[in.mnemonic] || !may_run(&in, operands))
        return true;
    choose_numbers(survey, bytes, &in, operands);
    struct claims claims;
    if (!claims_make(&claims, bytes, in.length))
        return true;
    /* No value would aim this, and a locked access across two cache lines can end a process. */
    const struct operand_place *place = &claims.instruction.accesses->place;
    if (claims.instruction.access_count && place->base != NO_REGISTER &&
        place->base == place->index)
        return true;
    struct finding finding = survey->check(&claims, &survey->seed);
    survey->efforts[kind] += finding.fault ? 1 : EFFORT_OF_A_RUN;
    survey->has_run[in.mnemonic] |= !finding.fault;
    survey->has_kind_run[kind] |= !finding.fault;
    if (*finding.wrong) {
        report(&claims, finding.wrong);
        survey->is_wrong[in.mnemonic] = true;
        survey->wrong_count++;
    }
    return true;
}

static void fill(struct survey *survey, uint8_t bytes[RANDOM_BYTES])
{
    for (unsigned i = 0; i < RANDOM_BYTES; i += 8) {
        uint64_t word = unit_random(&survey->seed);
        memcpy(bytes + i, &word, sizeof word);
    }
}

/* Each of the 64 ModRM bytes for registers may be another opcode, and so may 8 for memory. */
static void try_legacy(struct survey *survey, const char *prefix, bool is_wide, const char *escape,
                       uint8_t opcode)
{
    for (unsigned form = 0; form < 72; form++) {
        uint8_t bytes[RANDOM_BYTES];
        fill(survey, bytes);
        uint8_t chance = bytes[RANDOM_BYTES - 1];
        uint8_t *next = mempcpy(bytes, prefix, strlen(prefix));
        if (is_wide || chance >> 7)
            *next++ = (is_wide ? 0x48 : 0x40) | (chance & 0x40 ? chance & 7 : 0);
        next = mempcpy(next, escape, strlen(escape));
        *next++ = opcode;
        *next = form < 64 ? 0xc0 | form : *next % 3 << 6 | form % 8 << 3 | *next / 3 % 8;
        if (!try_bytes(survey, bytes) && form < 64 && strlen(escape) == 2)
            form = 63;
    }
}

struct vector_opcode {
    unsigned map, prefix, width, length, opcode;
};

/* Its fields are random at first. Most instructions refuse some, so they then get plainer. */
static void try_vector(struct survey *survey, struct vector_opcode code, bool is_evex)
{
    for (unsigned form = 0; form < 16; form++) {
        uint8_t bytes[RANDOM_BYTES];
        fill(survey, bytes);
        uint8_t *modrm = &bytes[is_evex ? 5 : 4];
        bool is_same = bytes[RANDOM_BYTES - 1] < 64; /* register for both sources */
        unsigned rm = *modrm / 3 % 8;
        bytes[0] = is_evex ? 0x62 : 0xc4;
        bytes[1] = (is_same ? 0xf0 : bytes[1]) & (is_evex ? 0xf0 : 0xe0);
        bytes[1] |= code.map;
        bytes[2] = code.width << 7 | ((is_same ? ~rm << 3 : bytes[2]) & 0x78) | code.prefix;
        bytes[2] |= is_evex ? 4 : code.length << 2;
        bytes[3] = (bytes[3] & 0x9f) | code.length << 5 | (is_same ? 8 : 0);
        modrm[-1] = code.opcode;
        *modrm = (form < 8 ? 3 : *modrm % 3) << 6 | form % 8 << 3 | rm;
        if (try_bytes(survey, bytes))
            continue;
        if (is_evex) {
            bytes[3] &= bytes[RANDOM_BYTES - 2] & 1 ? 0x6f : 0x68; /* no zeroing or broadcast */
            if (try_bytes(survey, bytes))
                continue;
            bytes[3] |= 8;
        }
        bytes[1] |= is_evex ? 0xf0 : 0xe0;
        bytes[2] |= 0x40; /* registers below 8, as for masks */
        if (try_bytes(survey, bytes))
            continue;
        bytes[2] |= 0x78;                                               /* no second source */
        *modrm = form < 8 ? *modrm : (*modrm & ~7) | (rm % 2 ? 4 : rm); /* a gather's SIB byte */
        try_bytes(survey, bytes);
    }
}

static void try_opcode(struct survey *survey, uint8_t opcode)
{
    static const char *const prefixes[] = {"", "\x66", "\xf3", "\xf2", "\x67"};
    static const char *const escapes[] = {"", "\x0f", "\x0f\x38", "\x0f\x3a"};
    static const uint8_t maps[] = {1, 2, 3, 5, 6};
    for (unsigned i = 0; i < ARRAY_COUNT(prefixes) * ARRAY_COUNT(escapes) * 2; i++)
        try_legacy(survey, prefixes[i / 8], i & 4, escapes[i % 4], opcode);
    for (unsigned i = 0; i < ARRAY_COUNT(maps) * 8 * 3; i++) {
        struct vector_opcode code = {maps[i / 24], i % 4, i / 4 % 2, i / 8 % 3, opcode};
        if (code.map <= 3 && code.length < 2)
            try_vector(survey, code, false);
        if (processor_bits.masks[0])
            try_vector(survey, code, true);
    }
}

unsigned survey_every_opcode(survey_check *check)
{
    static struct survey survey;
    survey = (struct survey){.check = check, .seed = 1};
    processor_init();
    ZydisDecoderInit(&survey.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (unsigned rounds = getenv("DOWSE_LONG_TESTS") ? 20 : 1; rounds--;) {
        memset(survey.efforts, 0, sizeof survey.efforts);
        for (unsigned opcode = 0; opcode < 256; opcode++)
            try_opcode(&survey, opcode);
    }
    unsigned run_count = 0, form_count = 0;
    for (size_t i = 0; i < ARRAY_COUNT(survey.has_run); i++)
        run_count += survey.has_run[i] ? 1 : 0;
    for (size_t i = 0; i < survey.kinds.count; i++)
        form_count += survey.has_kind_run[i] ? 1 : 0;
    printf("%u mnemonics ran to their end, in %u of %zu kinds of instructions\n", run_count,
           form_count, survey.kinds.count);
    assert_true(run_count > (__builtin_cpu_supports("avx2") ? 900 : 500));
    map_deinit(&survey.kinds);
    return survey.wrong_count;
}
