/* An instruction that is put together from a remembered form is the one that Zydis describes. */
#include <link.h>
#include <string.h>

#include "engine/x86/forms.h"
#include "engine_memory.h"
#include "unit.h"

#define ASSERT_SAME_MEMBERS(a, b, first, last)    \
    assert_memory_equal(&(a)->first, &(b)->first, \
                        (const char *)(&(a)->last + 1) - (const char *)&(a)->first)

static unsigned decoded, remembered;

static void assert_same(const struct instruction *a, const struct instruction *b)
{
    assert_memory_equal(a, b, offsetof(struct instruction, effects));
    ASSERT_SAME_MEMBERS(a, b, effects.general_read, effects.stack_step_is_unknown);
    assert_int_equal(a->effects.stack_step, b->effects.stack_step);
    for (unsigned i = 0; i < a->access_count; i++) {
        ASSERT_SAME_MEMBERS(a, b, accesses[i].place.displacement, accesses[i].place.is_register);
        ASSERT_SAME_MEMBERS(a, b, accesses[i].bytes, accesses[i].mask_kind);
    }
    if (a->flow == FLOW_INDIRECT_JUMP || a->flow == FLOW_INDIRECT_CALL)
        ASSERT_SAME_MEMBERS(a, b, operand.displacement, operand.is_register);
}

/* Returns the instruction's length, or 0. */
static unsigned compare(const uint8_t *bytes, size_t available, uint64_t address)
{
    struct instruction slow, fast;
    memset(&slow, 0, sizeof slow);
    slow.address = address;
    memcpy(slow.bytes, bytes, sizeof slow.bytes);
    memcpy(&fast, &slow, sizeof fast);
    remembered += forms_find(&fast, available) ? 1 : 0;
    enum decoding result = decode_anew(&slow, available);
    assert_int_equal(decode(&fast, available), result);
    if (result != DECODED)
        return 0;
    decoded++;
    assert_same(&slow, &fast);
    return slow.length;
}

static int compare_libc(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (unsigned i = 0; strstr(module->dlpi_name, "/libc.so") && i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t at = module->dlpi_addr + segment->p_vaddr, end = at + segment->p_filesz;
        while (at + INSTRUCTION_BYTES_MAX <= end)
            at += max_u64(compare((const uint8_t *)at, INSTRUCTION_BYTES_MAX, at), 1);
    }
    return 0;
}

UNIT_TEST(all_of_libc)
{
    decoded = remembered = 0;
    dl_iterate_phdr(compare_libc, NULL);
    assert_true(decoded > 100000 && remembered > decoded * 0.9);
}

/* Each instruction comes back with other bytes from each point on, elsewhere, and cut short. The
 * memory for forms fills up on the way. */
UNIT_TEST(random_bytes)
{
    static const char *const starts[] = {"",         "\x48", "\x0f",     "\x66\x0f",        "\x67",
                                         "\x64",     "\xff", "\x48\x81", "\x48\x8d",        "\xc5",
                                         "\xc4\xe2", "\xc1", "\x62\xf1", "\x62\xf1\x7c\x48"};
    uint64_t seed = 1;
    decoded = remembered = 0;
    for (unsigned round = 0; round < 40000; round++) {
        uint64_t words[2] = {unit_random(&seed), unit_random(&seed)};
        uint8_t *bytes = (uint8_t *)words;
        const char *start = starts[round % ARRAY_COUNT(starts)];
        for (unsigned i = 0; start[i]; i++)
            bytes[i] = start[i];
        unsigned length = compare(bytes, INSTRUCTION_BYTES_MAX, seed >> 17);
        if (length)
            assert_int_equal(compare(bytes, length - 1, 0), 0);
        for (unsigned i = length; i-- > max_u64(length, 5) - 5;) {
            bytes[i] = unit_random(&seed);
            compare(bytes, INSTRUCTION_BYTES_MAX, seed >> 17);
        }
    }
    assert_true(remembered > 10000 && decoded - remembered > 10000);
}

int main(void)
{
    decode_init();
    const struct CMUnitTest tests[] = {cmocka_unit_test(all_of_libc),
                                       cmocka_unit_test(random_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
