/* The rules for undefined bits miss nothing that varies on this processor, and are as precise as
 * compiled code needs. DOWSE_LONG_TESTS=1 tries more operands and more states. */
#include <stdio.h>
#include <string.h>

#include "doubts.h"
#include "engine/x86/traits.h"
#include "engine_memory.h"
#include "probes/rules/partial.h"
#include "survey.h"
#include "unit.h"

enum {
    BUT_PARITY = CONDITIONS_ALL & ~CONDITION_PARITY,
    /* Where both terms have undefined bits, a sum may seem able to be zero and not be. */
    BUT_ZERO = BUT_PARITY & ~CONDITION_EQUAL,
    OF_RESULT = CONDITION_EQUAL | CONDITION_SIGN,
    LAST = 1,
    BEFORE_LAST = 2,
    THIRD_LAST = 4,
};

/* The first row that has a name is taken. That at the top asks for the most. */
static const struct precision precisions[] = {
    {"mov movzx movsx movsxd movnti movbe bswap push pop leave enter xchg xlat not cbw cwde cdqe "
     "cwd "
     "cdq cqo movs? stos? lods? set* cmov* lahf pushf* lea cmc clc stc",
     .conditions = CONDITIONS_ALL},
    {"sahf popf*",
     .conditions = BUT_PARITY & ~CONDITION_NOT_ABOVE & ~CONDITION_LESS & ~CONDITION_NOT_GREATER},
    {"and andn or xor test cmp sub neg inc dec scas? cmpsb cmpsw cmpsq", .conditions = BUT_PARITY},
    {"add adc sbb adcx adox xadd", .conditions = BUT_ZERO},
    {"shl shr sar shlx shrx sarx rol ror rorx rcl rcr shld shrd", .controls = LAST,
     .conditions = OF_RESULT},
    {"bt btc btr bts bextr bzhi pdep pext", .controls = LAST,
     .conditions = OF_RESULT | CONDITION_BELOW},
    {"blsi blsr blsmsk", .conditions = CONDITION_SIGN | CONDITION_BELOW},
    {"tzcnt lzcnt bsf bsr popcnt", .conditions = CONDITION_EQUAL | CONDITION_BELOW},
    {"k* ptest vtestp?", .conditions = CONDITIONS_ALL & ~CONDITION_NOT_ABOVE},

    {"pshufb vpermilp?", .controls = LAST},
    {"vpermt2* vperm? vpermp? vmaskmovp? vpmaskmov? maskmov*", .controls = BEFORE_LAST},
    {"vpermi2*", .controls = THIRD_LAST},
    {"vgather* vpgather* psll* psrl* psra* vprol* vpror* vpshld* vpshrd*", .controls = LAST},
    {"gf2p8affineqb", .controls = BEFORE_LAST},
    {"vpmovsw? vpmovsd? vpmovsq? vpmovus*", .lane_bits = 32},
    {"mov* lddqu pmov* pand* andp? andnp? por* orp? pxor* xorp? vpternlog? padd? psub? pcmpeq? "
     "pcmpgt? vpcmp? vpcmpu? vptestm? vptestnm? blend* pblend* punpck* unpck* pshufd pshufw "
     "pshuf?w shuf* vperm2* palignr valign? pinsr? pextr? insertps extractps vinsert?* vextract* "
     "broadcast* pbroadcast* compress* pcompress? expand* pexpand? vscatter* vpscatter* vzero*",
     .conditions = CONDITIONS_ALL},
    {"fxch fchs fabs", .conditions = CONDITIONS_ALL},

    {"pack* phadd* phsub* pmin* pmax* pabs? pavg? padd* psub* psign? pmulh* pmull? pmul?dq pmuldq "
     "pmadd* psadbw vpdp* vpopcnt? vplzcnt? gf2p8mulb cvt* add?? sub?? mul?? div?? min?? max?? "
     "sqrt?? rsqrt* rcp* round?? cmpp? cmpss vcmpsd addsubp? haddp? hsubp? vfm* vfnm* vrndscale* "
     "vget* vreduce* vrange* vscalef* vfixupimm* vfpclass*",
     .lane_bits = 64},
};

static const struct precision *precision_of(const struct claims *claims)
{
    const struct computation *computation = &claims->computation;
    const char *name = computation->name;
    /* The manuals give no result for these. */
    if (traits_is_among(name, "shld shrd bswap") && computation->operands->bytes == 2)
        return NULL;
    const struct operand_use *first = computation->operands;
    if (traits_is_among(name, "fld fst fstp")) { /* The register that is pushed into is empty. */
        bool is_empty = first->reads && first->file == OPERAND_X87 && first->number == 7;
        return first->bytes == first[1].bytes && !is_empty ? precisions : NULL;
    }
    /* Zydis 4.0 sees r13d in a 32-bit address that has a needless REX.B and no base. */
    if (traits_is_among(name, "lea") && claims->instruction.is_narrow && first[1].number == R13)
        return NULL;
    if (traits_is_among(name, "vpermq vpermpd") && first[2].file == OPERAND_IMMEDIATE)
        return precisions;
    for (size_t i = 0; i < ARRAY_COUNT(precisions); i++) {
        if (traits_is_among(name, precisions[i].names))
            return &precisions[i];
    }
    return NULL;
}

/* Some answer from a clock, from chance or by the core. The probe sees to the others itself. */
static bool has_testable_rule(const struct claims *claims)
{
    const struct instruction *instruction = &claims->instruction;
    return instruction->flow == FLOW_NEXT &&
           (!instruction->access_count || instruction->accesses->bytes <= RULE_OPERAND_BYTES) &&
           !traits_is_among(claims->computation.name, "rd* cpuid lsl fnstenv fldenv");
}

static unsigned exact_count;

/* An instruction has the fewer trials the more kinds it has. */
static struct finding check_rule(const struct claims *claims, uint64_t *seed)
{
    const struct computation *computation = &claims->computation;
    struct rule rule;
    if (claims->instruction.flow == FLOW_NEXT)
        rule_make(&rule, &claims->instruction);
    if (!has_testable_rule(claims))
        return (struct finding){.fault = SIGILL};
    unsigned trials = *computation->name == 'v' ? 4 : 24;
    return doubts_check(claims, &rule, precision_of(claims), trials, seed, &exact_count);
}

UNIT_TEST(every_opcode)
{
    assert_int_equal(survey_every_opcode(check_rule), 0);
    printf("%u trials asked for precision too\n", exact_count);
    assert_true(exact_count > 10000);
}

/* The instruction's rule passes, and no longer does after @change. */
#define ASSERT_CAUGHT(bytes, change, finding)                                                    \
    do {                                                                                         \
        struct claims claims;                                                                    \
        struct rule rule;                                                                        \
        assert_true(claims_make(&claims, bytes, sizeof(bytes) - 1));                             \
        rule_make(&rule, &claims.instruction);                                                   \
        const struct precision *wanted = precision_of(&claims);                                  \
        unsigned count = 0;                                                                      \
        assert_string_equal(doubts_check(&claims, &rule, wanted, 400, &seed, &count).wrong, ""); \
        rule.change;                                                                             \
        assert_non_null(                                                                         \
            strstr(doubts_check(&claims, &rule, wanted, 400, &seed, &count).wrong, finding));    \
    } while (0)

UNIT_TEST(each_kind_of_wrong_rule_is_caught)
{
    static const char add[] = "\x48\x01\xd8", adc[] = "\x48\x11\xd8", movsx[] = "\x0f\xbe\xc3";
    static const char paddw[] = "\x66\x0f\xfd\xc1", addps[] = "\x0f\x58\xc1", inc[] = "\xff\xc0";
    static const char pshufd[] = "\x66\x0f\x70\xc1\x1b", pand[] = "\x66\x0f\xdb\xc1";
    uint64_t seed = 1;
    processor_init();
    ASSERT_CAUGHT(adc, conditions_read = 0, "misses");
    ASSERT_CAUGHT(paddw, lane_count = 7, "misses");
    ASSERT_CAUGHT(addps, source_lane_bytes = 2, "misses");
    ASSERT_CAUGHT(pshufd, immediate = 0x1e, "varies");
    ASSERT_CAUGHT(pand, variant = 1, "varies");
    ASSERT_CAUGHT(inc, conditions_kept = 0, "misses");
    ASSERT_CAUGHT(movsx, operands[0].bytes = 8, "taints more");
    ASSERT_CAUGHT(add, reads = 1 << RAX, "reads more");
    ASSERT_CAUGHT(add, writes = 1 << SET_FLAGS, "writes more");
    ASSERT_CAUGHT(add, replaces = 0, "replaces others");
    ASSERT_CAUGHT(add, is_copy = true, "no copy");
}

UNIT_TEST(a_branch_reads_one_condition)
{
    for (unsigned code = 0; code < 16; code++) {
        struct claims claims;
        assert_true(claims_make(&claims, (uint8_t[]){0x70 + code, 0}, 2));
        assert_int_equal(rule_conditions_read(&claims.instruction), 1 << code / 2);
    }
}

UNIT_TEST(plain_moves_are_copies)
{
    /* mov both ways, push, pop, movups both ways, movq to rax, and rep movsb. */
    static const char *const moves[] = {
        "\x48\x8b\x03",         "\x88\x03", "\x53", "\x5b", "\x0f\x10\x03", "\x0f\x11\x03",
        "\x66\x48\x0f\x7e\xc0", "\xf3\xa4"};
    for (size_t i = 0; i < ARRAY_COUNT(moves); i++) {
        struct claims claims;
        struct rule rule;
        assert_true(claims_make(&claims, moves[i], strlen(moves[i])));
        rule_make(&rule, &claims.instruction);
        assert_true(rule.is_copy && rule.keeps_places && rule.operands[0].writes);
    }
}

/* Pieces of code that end at a ud2. They start with rdi and rsi at two equal strings, the length in
 * rcx, and every other register and all the bytes after the terminators undefined. */
#define PIECE(name, text)                                                               \
    extern const uint8_t name[];                                                        \
    __asm__(".pushsection .rodata\n.intel_syntax noprefix\n" #name ":\n" text "\nud2\n" \
            ".skip 16\n.att_syntax\n.popsection")

/* These give the length in rax. They go on past each branch, whichever way it would lead. */
PIECE(strlen_sse2, "pxor xmm0, xmm0; movdqu xmm4, [rdi]; pcmpeqb xmm4, xmm0; pmovmskb edx, xmm4;"
                   "test edx, edx; jz 1f; 1: bsf eax, edx");
PIECE(strlen_sse2_loop,
      "pxor xmm3, xmm3; movdqa xmm0, [rdi]; pminub xmm0, [rdi+16]; pminub xmm0, [rdi+32];"
      "pcmpeqb xmm0, xmm3; pmovmskb edx, xmm0; test edx, edx; jnz 1f; 1: pxor xmm1, xmm1;"
      "pcmpeqb xmm1, [rdi+16]; pcmpeqb xmm3, [rdi]; pmovmskb edx, xmm1; pmovmskb eax, xmm3;"
      "sal rdx, 16; or rdx, rax; bsf rax, rdx");
PIECE(strlen_avx2, "vpxor xmm0, xmm0, xmm0; vpcmpeqb ymm1, ymm0, [rdi]; vpmovmskb eax, ymm1;"
                   "test eax, eax; jz 1f; 1: tzcnt eax, eax; vzeroupper");
PIECE(strlen_evex, "vpxorq xmm16, xmm16, xmm16; vpcmpb k0, ymm16, [rdi], 0; kmovd eax, k0;"
                   "test eax, eax; jz 1f; 1: tzcnt eax, eax");
PIECE(strlen_evex_loop, "vmovdqa64 zmm17, [rdi]; vpminub zmm18, zmm17, [rdi+64];"
                        "vptestnmb k0, zmm18, zmm18; kortestq k0, k0; jz 1f;"
                        "1: vptestnmb k2, zmm17, zmm17; kmovq rax, k2; bsf rax, rax");
PIECE(strchr_sse2, "mov edx, 33; movd xmm1, edx; punpcklbw xmm1, xmm1; punpcklwd xmm1, xmm1;"
                   "pshufd xmm1, xmm1, 0; movdqu xmm0, [rdi]; pxor xmm3, xmm3; movdqa xmm4, xmm0;"
                   "pcmpeqb xmm0, xmm1; pcmpeqb xmm4, xmm3; por xmm0, xmm4; pmovmskb eax, xmm0;"
                   "test eax, eax; je 1f; 1: bsf eax, eax; cmp byte ptr [rdi+rax], dl; jne 1f; 1:");
PIECE(strchr_evex, "mov dl, 33; vpbroadcastb ymm16, edx; vmovdqu64 ymm17, [rdi];"
                   "vpxorq ymm18, ymm17, ymm16; vpminub ymm18, ymm18, ymm17;"
                   "vptestnmb k0, ymm18, ymm18; kmovd eax, k0; test eax, eax; jz 1f;"
                   "1: tzcnt eax, eax");
PIECE(strcmp_avx2, "vpxor xmm15, xmm15, xmm15; vmovdqu ymm0, [rdi]; vpcmpeqb ymm1, ymm0, [rsi];"
                   "vpcmpeqb ymm2, ymm15, ymm0; vpandn ymm1, ymm2, ymm1; vpmovmskb eax, ymm1;"
                   "inc eax; jz 1f; 1: tzcnt eax, eax");
PIECE(strcmp_sse2,
      "movlpd xmm1, [rdi]; movlpd xmm2, [rsi]; movhpd xmm1, [rdi+8];"
      "movhpd xmm2, [rsi+8]; pxor xmm0, xmm0; pcmpeqb xmm0, xmm1; pcmpeqb xmm1, xmm2;"
      "psubb xmm1, xmm0; pmovmskb edx, xmm1; sub edx, 0xffff; jnz 1f; 1: bsf rax, rdx");
PIECE(strcmp_evex, "vmovdqu64 ymm16, [rdi]; vptestmb k2, ymm16, ymm16;"
                   "vpcmpb k1{k2}, ymm16, [rsi], 0; kmovd eax, k1; inc eax; jz 1f;"
                   "1: tzcnt eax, eax");
PIECE(strcmp_sse42, "movdqu xmm1, [rdi]; pcmpistri xmm1, [rsi], 0x1a; jbe 1f;"
                    "1: pcmpistri xmm1, xmm1, 0x3a; mov eax, ecx");
PIECE(memchr_masked, "inc ecx; mov eax, -1; bzhi eax, eax, ecx; kmovd k1, eax;"
                     "vmovdqu8 ymm16{k1}{z}, [rdi]; vptestnmb k0{k1}, ymm16, ymm16; kmovd eax, k0;"
                     "cmp eax, 0; je 1f; 1: lzcnt eax, eax; xor eax, 31");
PIECE(memchr_rust, "vpxor xmm0, xmm0, xmm0; vpcmpeqb ymm1, ymm0, [rdi];"
                   "vpcmpeqb ymm2, ymm0, [rdi+32]; vpor ymm3, ymm2, ymm1; vptest ymm3, ymm3; jz 1f;"
                   "1: vpmovmskb edx, ymm1; test edx, edx; jne 1f; 1: rep bsf eax, edx");
PIECE(group_hashbrown,
      "movdqu xmm0, [rdi]; pxor xmm1, xmm1; pcmpeqb xmm1, xmm0; pmovmskb edx, xmm1;"
      "test dx, dx; je 1f; 1: movzx edx, dx;"
      "or edx, 0x10000; tzcnt eax, edx; add rax, rdi; and eax, 15");
PIECE(count_by_mask, "movdqu xmm0, [rdi]; pxor xmm1, xmm1; pcmpeqb xmm0, xmm1; pmovmskb edx, xmm0;"
                     "blsmsk edx, edx; popcnt eax, edx; dec eax");

/* These give a defined rax from undefined registers. */
PIECE(scalar_idioms,
      "xor eax, eax; sub rdx, rdx; or r8d, -1; and r9, 0; cmp r10, r10; sbb r11, r11;"
      "andn r12, r13, r13; add rax, rdx; add rax, r8; add rax, r9; add rax, r11;"
      "add rax, r12; imul r14, r14, 0; add rax, r14; shl r15, 8; add al, r15b;"
      "add rbx, rbx; test bl, 1; jz 1f; 1: lea rbp, [rbp+rbp]; bt ebp, 0; adc rax, 0");
PIECE(bit_fields, "and edx, -8; or edx, 5; mov eax, edx; and eax, 7; cmp dl, 4; je 1f;"
                  "1: movzx edx, dl; cmp edx, 256; jb 1f; 1: cmp edx, -1; jg 1f;"
                  "1: cmovg r8, rax; add rax, r8; mov r9b, 1; test r9, r9; setne al");
PIECE(scalar_floats, "cvtsi2sd xmm0, ecx; movapd xmm1, xmm0; sqrtsd xmm2, xmm1; addsd xmm2, xmm0;"
                     "cvtsd2ss xmm3, xmm2; ucomiss xmm3, xmm3; jp 1f; 1: cvttss2si eax, xmm3;"
                     "pcmpeqd xmm4, xmm4; psubb xmm5, xmm5; pxor xmm4, xmm5; movq rdx, xmm4;"
                     "add rax, rdx");
PIECE(evex_idioms, "vpternlogd zmm0, zmm1, zmm2, 0xff; kxnorw k1, k2, k2; vpcmpeqd k3, zmm4, zmm4;"
                   "vpternlogq zmm5, zmm0, zmm0, 0x11; vpaddd zmm6{k1}, zmm5, zmm0;"
                   "vpxord zmm7{k3}, zmm8, zmm8; vporq zmm6, zmm6, zmm7; vptestmd k4, zmm6, zmm6;"
                   "kmovw eax, k4");
PIECE(processor_query, "mov ecx, edx; xor eax, eax; cpuid");

PIECE(x87_status, "xor eax, eax; fninit; fld qword ptr [rdi+32]; ftst; fnstsw ax");

enum {
    LENGTHS = 16,
    FIRST_STRING = 1024,
    SECOND_STRING = 2048,
};

static void set_up_strings(struct machine *state, struct undefined_machine *undefined,
                           unsigned length)
{
    *undefined = (struct undefined_machine){processor_bits, CONDITIONS_ALL};
    for (unsigned at = FIRST_STRING; at <= SECOND_STRING; at += SECOND_STRING - FIRST_STRING) {
        memcpy(&state->memory[at], "abcdefghijklmnop", length);
        state->memory[at + length] = 0;
        memset(&undefined->bits.memory[at], 0, length + 1);
    }
    state->general[RDI] = PROCESSOR_DATA + FIRST_STRING;
    state->general[RSI] = PROCESSOR_DATA + SECOND_STRING;
    state->general[RCX] = length;
    undefined->bits.general[RDI] = undefined->bits.general[RSI] = undefined->bits.general[RCX] = 0;
}

/* Returns false if the processor lacks one of the instructions. */
static bool replay(const char *name, const uint8_t *code, unsigned length, struct partial *rax)
{
    static struct undefined_machine undefined;
    static struct machine after;
    uint64_t seed = length + 1;
    struct claims claims;
    assert_true(claims_make(&claims, "\x90", 1));
    struct machine *state = claims_choose_state(&claims, &seed);
    set_up_strings(state, &undefined, length);
    for (const uint8_t *next = code;; next += claims.instruction.length) {
        assert_true(claims_make(&claims, next, INSTRUCTION_BYTES_MAX));
        const struct instruction *instruction = &claims.instruction;
        if (instruction->flow == FLOW_TRAP)
            break;
        if (instruction->flow == FLOW_BRANCH) {
            if (undefined.conditions & rule_conditions_read(instruction))
                fail_msg("%s+%td branches on undefined bits at length %u", name, next - code,
                         length);
            continue;
        }
        struct rule rule;
        rule_make(&rule, instruction);
        assert_null(propagate(instruction, &rule, state, &undefined));
        processor_set_code(instruction->bytes, instruction->length);
        int fault = processor_run(state, &after);
        if (fault == SIGILL)
            return false;
        assert_int_equal(fault, 0);
        *state = after;
    }
    *rax = (struct partial){state->general[RAX], undefined.bits.general[RAX]};
    return true;
}

#define NAMED(piece)  \
    {                 \
#piece, piece \
    }

struct named_piece {
    const char *name;
    const uint8_t *code;
};

UNIT_TEST(searches_past_a_terminator_are_defined)
{
    static const struct named_piece searches[] = {
        NAMED(strlen_sse2), NAMED(strlen_sse2_loop), NAMED(strlen_avx2),
        NAMED(strlen_evex), NAMED(strlen_evex_loop), NAMED(strchr_sse2),
        NAMED(strchr_evex), NAMED(strcmp_sse2),      NAMED(strcmp_avx2),
        NAMED(strcmp_evex), NAMED(strcmp_sse42),     NAMED(memchr_masked),
        NAMED(memchr_rust), NAMED(group_hashbrown),  NAMED(count_by_mask),
    };
    processor_init();
    for (size_t i = 0; i < ARRAY_COUNT(searches); i++) {
        struct partial found;
        for (unsigned length = 0;
             length < LENGTHS && replay(searches[i].name, searches[i].code, length, &found);
             length++)
            if (found.value != length || found.undefined)
                fail_msg("%s finds %lu for %u, with %lx undefined", searches[i].name, found.value,
                         length, found.undefined);
    }
}

UNIT_TEST(idioms_are_defined)
{
    static const struct named_piece idioms[] = {NAMED(scalar_idioms), NAMED(bit_fields),
                                                NAMED(scalar_floats), NAMED(evex_idioms),
                                                NAMED(processor_query)};
    processor_init();
    unsigned count = 0;
    for (size_t i = 0; i < ARRAY_COUNT(idioms); i++) {
        struct partial result;
        if (!replay(idioms[i].name, idioms[i].code, 3, &result))
            continue;
        if (result.undefined)
            fail_msg("%s leaves %lx undefined", idioms[i].name, result.undefined);
        count++;
    }
    assert_true(count >= 3);
}

UNIT_TEST(the_x87_status_word_has_the_doubt_of_a_comparison)
{
    struct partial status;
    processor_init();
    assert_true(replay("x87_status", x87_status, 3, &status));
    assert_int_equal(status.undefined, 0x4700);
}

int main(void)
{
    decode_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branch_reads_one_condition),
        cmocka_unit_test(plain_moves_are_copies),
        cmocka_unit_test(searches_past_a_terminator_are_defined),
        cmocka_unit_test(idioms_are_defined),
        cmocka_unit_test(the_x87_status_word_has_the_doubt_of_a_comparison),
        cmocka_unit_test(each_kind_of_wrong_rule_is_caught),
        cmocka_unit_test(every_opcode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
