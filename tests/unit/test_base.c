#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/strings.h"
#include "unit.h"

UNIT_TEST(map_agrees_with_an_array)
{
    SCOPED(map_deinit) struct map map = {0};
    uint32_t expected[64][64];
    memset(expected, 0xff, sizeof expected);
    uint64_t seed = 1;
    for (uint32_t i = 0; i < 6000; i++) {
        uint64_t key = unit_random(&seed) % 64, subkey = unit_random(&seed) % 64;
        assert_int_equal(map_find(&map, key << 40, subkey), expected[key][subkey]);
        if (expected[key][subkey] == NO_INDEX)
            expected[key][subkey] = i;
        assert_int_equal(map_intern(&map, key << 40, subkey, i), expected[key][subkey]);
    }
}

UNIT_TEST(strings_are_numbered_once)
{
    SCOPED(strings_deinit) struct strings strings = {0};
    assert_int_equal(strings_intern(&strings, NULL), NO_STRING);
    assert_int_equal(strings_intern(&strings, "ab"), 1);
    assert_int_equal(strings_intern(&strings, ""), 2);
    assert_int_equal(strings_intern_bytes(&strings, "abc", 2), 1);
    assert_string_equal(strings_get(&strings, 1), "ab");
}

UNIT_TEST(varints_come_back_and_a_cut_one_fails)
{
    uint64_t seed = 2;
    for (unsigned i = 0; i < 1000; i++) {
        uint64_t value = unit_random(&seed) >> (i % 64);
        SCOPED(buffer_deinit) struct buffer bytes = {0};
        buffer_varint(&bytes, value);
        struct cursor whole = cursor_over(bytes.items, bytes.count);
        assert_int_equal(cursor_varint(&whole), value);
        assert_false(whole.failed);
        struct cursor cut = cursor_over(bytes.items, bytes.count - 1);
        assert_int_equal(cursor_varint(&cut), 0);
        assert_true(cut.failed);
    }
    struct cursor negative = cursor_over("\x80\x7f", 2);
    assert_int_equal(cursor_signed_varint(&negative), -128);
}

UNIT_TEST(errors_gather_context)
{
    errno = ENOENT;
    AUTO(error_destroy) struct error *error = error_context(error_errno("a %d", 1), "b");
    assert_string_equal(error->message, "b: a 1: No such file or directory");
    assert_int_equal(error->code, ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(strings_are_numbered_once),
        cmocka_unit_test(varints_come_back_and_a_cut_one_fails),
        cmocka_unit_test(errors_gather_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
