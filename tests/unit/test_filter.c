#include "analysis/filter/matcher.h"
#include "analysis/sites/frames.h"
#include "analysis/sites/function_name.h"
#include "recordings.h"

static bool accepts(const struct recording *recording, const char *text, struct subject subject)
{
    AUTO(filter_destroy) struct filter *filter = NULL;
    AUTO(matcher_destroy) struct matcher *matcher = NULL;
    struct error *error = filter_parse(text, &filter);
    if (error)
        fail_msg("%s", error->message);
    assert_null(matcher_create(filter, recording, UINT32_MAX, &matcher));
    return matcher_accepts(matcher, &subject);
}

static struct error *parse_error(const char *text)
{
    AUTO(filter_destroy) struct filter *filter = NULL;
    return filter_parse(text, &filter);
}

UNIT_TEST(every_field_and_operator_is_understood)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct strings *strings = &recording->strings;
    struct subject subject = {
        .site = NO_INDEX,
        .info_name = strings_intern(strings, "Main_go_info"),
        .values = {[FIELD_SIZE] = 4096,
                   [FIELD_ADDRESS] = 0x7f00ab,
                   [FIELD_RETAINED] = 1536 << 10,
                   [FIELD_LEAK] = LEAK_POSSIBLE,
                   [FIELD_ERA] = SUBJECT_UNKNOWN,
                   [FIELD_AGE] = 90000000,
                   [FIELD_TYPE] = strings_intern(strings, "std::map<int, \"it's\">"),
                   [FIELD_CONSTRUCTOR] = strings_intern(strings, "Main.Session"),
                   [FIELD_CLOSURE] = strings_intern(strings, "ARR_WORDS"),
                   [FIELD_INFO] = 0x400,
                   [FIELD_SRC] = strings_intern(strings, "src/Main.hs:20"),
                   [FIELD_CC] = SUBJECT_UNKNOWN,
                   [FIELD_BIOGRAPHY] = USE_UNUSED}};
    static const char *const passing[] = {
        "size=4k",
        "SIZE = 4KiB AND Not false",
        "size = 4096b",
        "size = 1k..4k",
        "size = 4k..",
        "size = ..4k",
        "size != 2..5",
        "size <= 4k and size >= 4k",
        "size < 4097 and size > 4095",
        "address = 0x7F00ab",
        "retained = 1.5m",
        "age = 90",
        "age = 1.5min",
        "age > 250ms",
        "age = 10s..1h",
        "leak = Possible",
        "leak ~ ^poss",
        "era != 0",
        "not era >= 0",
        "type = map",
        "type = 'std::map<int, \"it\\'s\">'",
        "type ~ '^std::(map|set)\\b'",
        "constructor = Session",
        "constructor = Main.Session",
        "closure = ARR_WORDS",
        "info = 0x400",
        "info = Main_go_info",
        "src = Main.hs:20",
        "cc != main",
        "biography = unused",
        "site != main",
        "true or false and false",
        "not(size<0)",
        "blocks = 0",
    };
    for (size_t i = 0; i < ARRAY_COUNT(passing); i++) {
        AUTO(free) char *opposite = memory_format("not (%s)", passing[i]);
        if (!accepts(recording, passing[i], subject) || accepts(recording, opposite, subject))
            fail_msg("wrong for: %s", passing[i]);
    }
    assert_false(accepts(recording, "size < 4k or size > 4k or constructor = ession", subject));
}

/* Writes a random filter with no needless parentheses, and returns its truth where size is 5. */
static bool random_filter(struct buffer *text, uint64_t *seed, int binding, int depth)
{
    unsigned choice = depth ? random_below(seed, 4) : 3;
    if (choice == 3) {
        unsigned bound = random_below(seed, 10);
        buffer_format(text, "size < %u", bound);
        return 5 < bound;
    }
    if (choice == 2) {
        buffer_format(text, "not ");
        return !random_filter(text, seed, 2, depth - 1);
    }
    bool enclosed = (int)choice < binding;
    buffer_format(text, "%s", enclosed ? "(" : "");
    bool left = random_filter(text, seed, choice, depth - 1);
    buffer_format(text, choice ? " and " : " or ");
    bool right = random_filter(text, seed, choice, depth - 1);
    buffer_format(text, "%s", enclosed ? ")" : "");
    return choice ? left && right : left || right;
}

UNIT_TEST(random_logic_agrees_with_direct_evaluation)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    uint64_t seed = 11;
    for (int i = 0; i < 2000; i++) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        bool truth = random_filter(&text, &seed, 0, 6);
        assert_int_equal(
            accepts(recording, buffer_text(&text), (struct subject){.values[FIELD_SIZE] = 5}),
            truth);
    }
}

UNIT_TEST(a_site_matches_anywhere_in_its_stack)
{
    AUTO(recording_destroy) struct recording *recording = random_recording(4, 200);
    unsigned matches = 0;
    for (uint32_t i = 0; i < recording->sites.count; i++) {
        bool expected = false;
        for (struct stack_place place = {recording->sites.items[i].stack, 0};
             !stack_is_end(place.stack); place = place_caller(recording, place)) {
            const char *name = place_name(recording, place);
            expected |= name && strstr(name, "a:");
        }
        assert_int_equal(accepts(recording, "site ~ a:", (struct subject){.site = i}), expected);
        matches += expected;
    }
    assert_in_range(matches, 1, recording->sites.count - 1);
}

UNIT_TEST(faults_are_named)
{
    static const char *const cases[][2] = {
        {"", "expected a field"},
        {"sise > 4", "'sise' is not a field\n  sise > 4\n  ^\n"},
        {"size 4", "expected =, !="},
        {"size >", "expected a value\n  size >\n        ^\n"},
        {"size > 4s", "takes a size"},
        {"size > -1", "takes a size"},
        {"size > 99999999999999999999", "takes a size"},
        {"size > 20000000t", "takes a size"},
        {"age > 4k", "takes a time"},
        {"era = 1.5", "takes a whole number"},
        {"era = 5..2", "backwards"},
        {"era < 2..5", "a range goes with"},
        {"era ~ 2", "is a number"},
        {"site < main", "text is compared"},
        {"site ~ '('", "not a regular expression"},
        {"site = 'main", "never closed"},
        {"type = a<b>", "must be quoted"},
        {"leak = lost", "definite, indirect, possible or reachable"},
        {"(true", "expected 'and', 'or' or ')'"},
        {"true true", "expected 'and', 'or' or the end"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_error(parse_error(cases[i][0]), cases[i][1]);
}

UNIT_TEST(nesting_is_limited_and_length_is_not)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (int i = 0; i < 100000; i++)
        buffer_format(&text, "(era = %d) or ", i);
    for (int i = 0; i < FILTER_MOST_NESTING; i++)
        buffer_format(&text, "not ");
    AUTO(free) char *deepest = memory_format("%s true", buffer_text(&text));
    assert_null(parse_error(deepest));
    buffer_format(&text, "(true)");
    assert_error(parse_error(buffer_text(&text)), "at most 64 deep");
}

UNIT_TEST(any_text_parses_or_is_a_bad_filter)
{
    static const char *const pieces[] = {"size", "site", " ", "=",  "~",    "<",
                                         "(",    ")",    "'", "\\", "not ", " or ",
                                         "..",   "4",    "k", "0x", "true", "\xff"};
    uint64_t seed = 5;
    for (int i = 0; i < 20000; i++) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        buffer_format(&text, "%s", i % 2 ? "size=" : "site~");
        for (unsigned count = random_below(&seed, 8); count--;)
            buffer_format(&text, "%s", pieces[random_below(&seed, ARRAY_COUNT(pieces))]);
        AUTO(free) char *exact = memory_string(buffer_text(&text));
        struct error *error = parse_error(exact);
        if (error)
            assert_error(error, "^\nA field is size");
    }
}

UNIT_TEST(a_function_is_named_by_its_last_components)
{
    assert_true(
        name_matches("db::Table<int>::grow(unsigned long) const [clone .cold]", "Table::grow"));
    assert_true(name_matches("void make<std::pair<a, b> >(int)", "make"));
    assert_true(name_matches("(anonymous namespace)::load(int)", "load"));
    assert_true(
        name_matches("<app::Forest<u64> as core::clone::Clone>::clone::<u8>", "Forest::clone"));
    assert_true(name_matches("Key::operator<(Key const&)", "Key::operator<"));
    assert_true(name_matches("Key::operator[](int)", "operator[]"));
    assert_false(name_matches("regrow(int)", "grow"));
    assert_false(name_matches("run(db::grow)", "grow"));
    assert_false(name_matches("grow::helper()", "grow"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_and_operator_is_understood),
        cmocka_unit_test(random_logic_agrees_with_direct_evaluation),
        cmocka_unit_test(a_site_matches_anywhere_in_its_stack),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(nesting_is_limited_and_length_is_not),
        cmocka_unit_test(any_text_parses_or_is_a_bad_filter),
        cmocka_unit_test(a_function_is_named_by_its_last_components),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
