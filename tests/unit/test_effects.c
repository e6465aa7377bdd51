/* Every opcode that this processor runs does no more than the decoder says of it.
 * DOWSE_LONG_TESTS=1 tries more operands and more states. */
#include <string.h>

#include "engine_memory.h"
#include "processor.h"
#include "survey.h"
#include "unit.h"

enum {
    TRIALS = 8,
};

static struct finding check_claims(const struct claims *claims, uint64_t *seed)
{
    return claims_check(claims, TRIALS, seed);
}

UNIT_TEST(every_opcode)
{
    assert_int_equal(survey_every_opcode(check_claims), 0);
}

/* The claims for the instruction hold, and no longer do after @lie. */
#define ASSERT_CAUGHT(bytes, lie, finding)                                         \
    do {                                                                           \
        struct claims claims;                                                      \
        assert_true(claims_make(&claims, bytes, sizeof(bytes) - 1));               \
        assert_string_equal(claims_check(&claims, 100, &seed).wrong, "");          \
        claims.lie;                                                                \
        assert_non_null(strstr(claims_check(&claims, 100, &seed).wrong, finding)); \
    } while (0)

UNIT_TEST(each_kind_of_lie_is_caught)
{
    static const char add[] = "\x48\x01\xd8", adc[] = "\x48\x11\xd8", inc[] = "\xff\xc0";
    static const char store[] = "\x48\x89\x03", load[] = "\x48\x8b\x03", push[] = "\x50";
    static const char paddw[] = "\x66\x0f\xfd\xc1", faddp[] = "\xde\xc1";
    uint64_t seed = 1;
    processor_init();
    ASSERT_CAUGHT(add, instruction.effects.general_read = 1 << RAX, "reads more");
    ASSERT_CAUGHT(add, instruction.effects.general_written = 0, "changes: register 0");
    ASSERT_CAUGHT(add, instruction.effects.general_replaced = 1 << RCX, "not replace: register 1");
    ASSERT_CAUGHT(adc, instruction.effects.flags_read = 0, "reads more");
    ASSERT_CAUGHT(inc, instruction.effects.flags_written &= ~EFFECT_ZERO, "changes: flag 3");
    ASSERT_CAUGHT(inc, instruction.effects.flags_replaced |= EFFECT_CARRY, "not replace: flag 0");
    ASSERT_CAUGHT(push, instruction.effects.stack_step = 8, "moves rsp");
    ASSERT_CAUGHT(store, instruction.accesses[0].bytes = 7, "changes: memory");
    ASSERT_CAUGHT(load, instruction.accesses[0].bytes = 7, "reads more");
    ASSERT_CAUGHT(add, computation.class = COMPUTES_BITWISE, "not of its class");
    ASSERT_CAUGHT(paddw, computation.class = COMPUTES_SHUFFLE, "no shuffle");
    ASSERT_CAUGHT(paddw, computation.lane_bytes = 1, "not of its class");
    ASSERT_CAUGHT(paddw, computation.operands[1].bytes = 8, "reads more");
    ASSERT_CAUGHT(paddw, computation.operands[0].bytes = 8, "changes: vector 0");
    ASSERT_CAUGHT(faddp, computation.operands[1].reads = false, "reads more");
    ASSERT_CAUGHT(faddp, computation.x87_pops = 0, "x87 stack");
}

int main(void)
{
    decode_init();
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_lie_is_caught),
                                       cmocka_unit_test(every_opcode)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
