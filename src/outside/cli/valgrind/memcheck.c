/* --tool=memcheck */
#include "cli/valgrind/tool.h"

// clang-format off
static const char *const harmless[] = {
    "--leak-resolution", "--expensive-definedness-checks", "--keep-stacktraces",
    "--freelist-big-blocks", "--leak-check-heuristics", "--show-mismatched-frees=yes", NULL,
};
// clang-format on

/* To show the reachable is to show all, but to hide them leaves the others. */
static void take_reachable(void *into, struct cli_value value)
{
    unsigned *kinds = into;
    *kinds = options_yes(value) ? ~0U : *kinds & ~(1U << LEAK_REACHABLE);
}

static void take_possible(void *into, struct cli_value value)
{
    unsigned *kinds = into, possible = 1U << LEAK_POSSIBLE;
    *kinds = options_yes(value) ? *kinds | possible : *kinds & ~possible;
}

static const struct cli_option *memcheck_flags(struct valgrind_options *options)
{
    static const char *const leak_checks[] = {"no", "summary", "full", "yes", NULL};
    struct run_options *run = &options->recorder.options;
    struct valgrind_style *style = &options->style;
    style->leak_check = LEAK_CHECK_SUMMARY;
    style->shown_kinds = style->failing_kinds = 1U << LEAK_DEFINITE | 1U << LEAK_POSSIBLE;
    run->check.allows_partial_loads = true;
    run->check.finds_uninitialised = true;
    const struct cli_option table[] = {
        {"--leak-check=HOW", "no, summary (the default) or full", .choice = &style->leak_check,
         .choices = leak_checks},
        {"--show-leak-kinds=KINDS", "Which leaks to list", .take = recorder_take_leak_kinds,
         .into = &style->shown_kinds},
        {"--errors-for-leak-kinds=KINDS", "Which leaks count as errors",
         .take = recorder_take_leak_kinds, .into = &style->failing_kinds},
        {"--show-reachable=yes", "List every kind of leak", .take = take_reachable,
         .into = &style->shown_kinds},
        {"--show-possibly-lost=no", "Do not list possible leaks", .take = take_possible,
         .into = &style->shown_kinds},
        {"--freelist-vol=N", "Reuse a block only after N more bytes are freed",
         .long_count = &run->check.quarantine_bytes, .most = UINT64_C(1) << 40},
        {"--partial-loads-ok=no", "Report an aligned read that is partly inside a block",
         .yes_or_no = &run->check.allows_partial_loads},
        {"--undef-value-errors=no", "Do not look for uses of uninitialised values",
         .yes_or_no = &run->check.finds_uninitialised},
        {"--track-origins=yes", "Say where each such value came from",
         .yes_or_no = &style->shows_origins},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void memcheck_settle(struct valgrind_options *options)
{
    /* "yes" means that too, and the XML has no other way to tell of leaks. */
    if (options->style.leak_check > LEAK_CHECK_FULL || options->writes_xml)
        options->style.leak_check = LEAK_CHECK_FULL;
}

const struct valgrind_tool memcheck_tool = {
    .name = "memcheck",
    .probe = "check",
    .flags = memcheck_flags,
    .harmless = harmless,
    .settle = memcheck_settle,
};
