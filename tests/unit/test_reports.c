#include "analysis/sites/function_name.h"
#include "recordings.h"
#include "report/findings/leaks_text.h"
#include "report/profile/summary.h"
#include "report/profile/top_text.h"

static void assert_shortened(const char *name, size_t most_bytes, const char *expected)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    name_shorten(&text, name, most_bytes);
    assert_string_equal(buffer_text(&text), expected);
}

UNIT_TEST(long_names_lose_their_innermost_arguments_first)
{
    const char *name = "Cache<std::pair<int, long>, Policy>::operator<<(std::vector<int> const&)";
    assert_shortened(name, 80, name);
    assert_shortened(name, 68,
                     "Cache<std::pair<...>, Policy>::operator<<(std::vector<...> const&)");
    assert_shortened(name, 40, "Cache<...>::operator<<(...)");
    assert_shortened("<app::Forest<alloc::string::String> as app::Grow>::grow", 50,
                     "<app::Forest<...> as app::Grow>::grow");
    assert_shortened("f[abi:cxx11](std::__cxx11::basic_string<char, std::char_traits<char>, "
                     "std::allocator<char> >)",
                     64, "f(std::string)");
    assert_shortened("bool pugi::impl::(anonymous namespace)::set_value_convert<char*>(char*&)", 40,
                     "...::set_value_convert<...>(...)");
    assert_shortened("a_very_long_name_with_no_brackets_at_all", 24, "a_ver..._brackets_at_all");
}

UNIT_TEST(figures_are_rounded_honestly)
{
    assert_string_equal(text_count(1234567).text, "1,234,567");
    assert_string_equal(text_size(9999).text, "9,999 B");
    assert_string_equal(text_size((1 << 20) - 1).text, "1.00 MiB");
    assert_string_equal(text_size(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(text_percent(1, 1000).text, "<1%");
    assert_string_equal(text_percent(999, 1000).text, ">99%");
    assert_string_equal(text_percent(0, 0).text, "0%");
}

static void group_sites(struct grouper *grouper)
{
    VECTOR_EACH (site, &grouper->roles->recording->sites)
        grouper_add(grouper, group_of_site(site));
}

UNIT_TEST(groups_lose_nothing_and_come_in_order)
{
    for (uint64_t seed = 0; seed < 48; seed++) {
        AUTO(recording_destroy) struct recording *recording = random_recording(seed, 300);
        SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
        SCOPED(grouper_deinit)
        struct grouper grouper = {
            .roles = &roles, .grouping = {seed % 4, .depth = seed % 3 ? seed % 3 : WHOLE_STACK}};
        group_sites(&grouper);
        struct listing listing = listing_rank(&grouper, MEASURE_TOTAL, 1 + seed);
        assert_int_equal(listing.matched.sum.total.bytes, totals_of(recording).total.bytes);
        assert_int_equal(listing.matched.site_count, recording->sites.count);
        const struct group *groups = grouper.groups.items;
        for (size_t i = 1; i < grouper.groups.count; i++)
            assert_true(groups[i].sum.total.bytes <=
                        groups[min_u64(i, listing.shown) - 1].sum.total.bytes);
    }
}

static void build_tree(struct roles *roles, enum grain grain, size_t most,
                       struct tree_node_vector *tree)
{
    SCOPED(u32_vector_deinit) struct u32_vector sites = {0};
    for (uint32_t i = 0; i < roles->recording->sites.count; i++)
        u32_vector_push(&sites, i);
    struct tree_options options = {{grain, WHOLE_STACK, false}, MEASURE_TOTAL, most, most, 0};
    site_tree_build(roles, &sites, &options, tree);
}

UNIT_TEST(the_callers_of_a_node_never_exceed_it)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        AUTO(recording_destroy) struct recording *recording = random_recording(seed, 300);
        SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
        SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
        build_tree(&roles, seed % 4, 1 + seed, &tree);
        /* By depth, what the open node above has yet to account for. */
        AUTO(free) uint64_t *left = NEW_ARRAY(uint64_t, tree.count + 1);
        left[0] = totals_of(recording).total.bytes;
        VECTOR_EACH (node, &tree) {
            assert_true(node->group.sum.total.bytes <= left[node->depth]);
            left[node->depth] -= node->group.sum.total.bytes;
            left[node->depth + 1] = node->group.sum.total.bytes;
        }
        assert_int_equal(left[0], 0);
    }
}

UNIT_TEST(no_text_of_a_recording_can_control_the_terminal)
{
    for (uint64_t seed = 0; seed < 96; seed++) {
        AUTO(recording_destroy) struct recording *recording = random_recording(seed, seed * 2);
        struct report_style style = {.all_frames = seed % 5 == 0, .path = "a\033b"};
        SCOPED(roles_deinit) struct roles roles = roles_init(recording, style.all_frames);
        SCOPED(grouper_deinit)
        struct grouper grouper = {
            .roles = &roles, .grouping = {seed % 4, .depth = seed % 3 ? seed % 3 : WHOLE_STACK}};
        group_sites(&grouper);
        struct listing listing = listing_rank(&grouper, seed % MEASURE_END_BLOCKS, 40);
        SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
        build_tree(&roles, seed % 4, 3, &tree);
        listing.tree = seed % 7 < 2 ? &tree : NULL;
        SCOPED(page_deinit) struct page page = page_init(recording, &style);
        top_text_print(&page, &listing);
        leaks_text_print(&page, &listing);
        AUTO(free)
        char *text = PRINTED(summary_print(out, recording, &style);
                             summary_print_line(out, recording, &style); page_write(&page, out));
        assert_null(strpbrk(text, "\033\r\xff"));
        assert_contains(text, "$'a\\x1bb'");
    }
}

struct named_code {
    const char *name, *symbol, *file, *module;
    uint64_t start;
};

/* Adds a function, and a node in it that @caller called. */
static uint32_t add_node(struct recording *recording, struct named_code code, uint32_t caller)
{
    struct strings *strings = &recording->strings;
    uint32_t file = strings_intern(strings, code.file);
    uint32_t module = module_vector_push(
        &recording->modules, (struct module){.path = strings_intern(strings, code.module)});
    struct function function = {strings_intern(strings, code.name),
                                strings_intern(strings, code.symbol),
                                module,
                                code.start,
                                file,
                                1,
                                .generic_name = NO_STRING};
    struct frame frame = {function_vector_push(&recording->functions, function), file, file ? 2 : 0,
                          WRAPPING_UNKNOWN};
    struct location location = {module, code.start + 4,
                                frame_vector_push(&recording->frames, frame), 1};
    return stack_node_vector_push(
        &recording->stacks,
        (struct stack_node){location_vector_push(&recording->locations, location), caller});
}

UNIT_TEST(code_is_told_from_the_runtime)
{
    const char *rust = "_RNv", *legacy = "_ZN4core1f17h0123456789abcdefE";
    const struct {
        struct named_code code;
        enum frame_role role;
    } cases[] = {
        {{"strdup", NULL, NULL, "/usr/lib/libc.so.6", 0}, ROLE_RUNTIME},
        {{"inflate", NULL, NULL, "/usr/lib/libz.so.1", 0}, ROLE_LIBRARY},
        {{"strdup", NULL, "/app/own.c", "/app/app", 0}, ROLE_OWN},
        {{"std::vector<int>::resize", "_ZNSt6vector", NULL, "/app/app", 0}, ROLE_RUNTIME},
        {{"std::hash<Key>::operator()", "_ZNKSt4hash", "/app/key.h", "/app/app", 0}, ROLE_OWN},
        {{"core::start()", "_ZN4core5startEv", NULL, "/app/app", 0}, ROLE_OWN},
        {{"core::f", legacy, NULL, "/app/app", 0}, ROLE_RUNTIME},
        {{"<T as alloc::string::ToString>::f", rust, NULL, "/app/app", 0}, ROLE_RUNTIME},
        {{"<app::Key as core::clone::Clone>::clone", rust, NULL, "/app/app", 0}, ROLE_OWN},
        {{"<alloc::vec::Vec<u8> as app::Fill>::fill", rust, NULL, "/app/app", 0}, ROLE_OWN},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        AUTO(recording_destroy) struct recording *recording = recording_create();
        struct stack_place place = {add_node(recording, cases[i].code, STACK_COMPLETE), 0};
        SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
        if (roles_get(&roles, place) != cases[i].role)
            fail_msg("wrong role for %s", cases[i].code.name);
    }
}

static void assert_labels(struct named_code a, struct named_code b, const char *expected)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    recording->process.executable = strings_intern(&recording->strings, "/app");
    uint32_t stacks[] = {add_node(recording, a, STACK_COMPLETE),
                         add_node(recording, b, STACK_COMPLETE)};
    struct report_style style = {0};
    SCOPED(page_deinit) struct page page = page_init(recording, &style);
    for (size_t i = 0; i < 2; i++) {
        page_frame(&page, (struct stack_place){stacks[i], 0}, GRAIN_LINE, INK_PLAIN);
        page_format(&page, INK_PLAIN, ";");
    }
    AUTO(free) char *text = PRINTED(page_write(&page, out));
    assert_string_equal(text, expected);
}

UNIT_TEST(functions_of_one_name_get_the_least_that_tells_them_apart)
{
    struct named_code f = {"f", NULL, "/a/util.c", "/app", 0x10};
    assert_labels(f, (struct named_code){"f", NULL, "/a/main.c", "/app", 0x20},
                  "f  util.c:2;f  main.c:2;");
    assert_labels(f, (struct named_code){"f", NULL, "/b/util.c", "/app", 0x20},
                  "f  /a/util.c:2;f  /b/util.c:2;");
    assert_labels(f, (struct named_code){"f", NULL, "/a/util.c", "/x.so", 0x10},
                  "f  util.c:2  (app);f  util.c:2  (x.so);");
    assert_labels(f, (struct named_code){"f", NULL, "/a/util.c", "/app", 0x20},
                  "f  util.c:2  (app+0x14);f  util.c:2  (app+0x24);");
    assert_labels((struct named_code){.module = "/a/x.so"},
                  (struct named_code){.module = "/b/x.so"}, "/a/x.so+0x4;/b/x.so+0x4;");
}

UNIT_TEST(a_broken_stack_is_marked_even_where_it_breaks_in_the_runtime)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    uint32_t stack = add_node(
        recording, (struct named_code){.name = "qsort", .module = "libc.so.6"}, STACK_BROKEN);
    stack = add_node(recording, (struct named_code){.name = "compare", .module = "/app"}, stack);
    site_vector_push(&recording->sites, (struct site){.stack = stack});
    leak_vector_push(&recording->leaks, (struct leak){0, LEAK_DEFINITE, {8, 1}, 0});
    recording->leaks_checked = true;
    AUTO(free) char *text = PRINTED(summary_print(out, recording, &(struct report_style){0}));
    assert_contains(text, "> compare  (app+0x4)\n    ... broken");
}

UNIT_TEST(many_reasons_for_gaps_are_cut_short_and_counted)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    recording->leaks_checked = true;
    for (unsigned i = 0; i < 60; i++)
        recording_add_unchecked(recording, "it", "cause %u.", i / 2);
    AUTO(free) char *text = PRINTED(summary_print(out, recording, &(struct report_style){0}));
    assert_contains(text, "check it: cause 10.\nWarning: dowse could not check 19 more.");
    assert_null(strstr(text, "Nothing was lost"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_names_lose_their_innermost_arguments_first),
        cmocka_unit_test(figures_are_rounded_honestly),
        cmocka_unit_test(groups_lose_nothing_and_come_in_order),
        cmocka_unit_test(the_callers_of_a_node_never_exceed_it),
        cmocka_unit_test(no_text_of_a_recording_can_control_the_terminal),
        cmocka_unit_test(code_is_told_from_the_runtime),
        cmocka_unit_test(functions_of_one_name_get_the_least_that_tells_them_apart),
        cmocka_unit_test(a_broken_stack_is_marked_even_where_it_breaks_in_the_runtime),
        cmocka_unit_test(many_reasons_for_gaps_are_cut_short_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
