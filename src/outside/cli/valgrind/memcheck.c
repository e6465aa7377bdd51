/* --tool=memcheck */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "cli/valgrind/tool.h"
#include "heaps/heap.h"

enum {
    OLD_GCC_REACH_BYTES = 1024 /* how far below the stack pointer gcc 2.96 may go */
};

static const char *const harmless[] = {"--expensive-definedness-checks", "--freelist-big-blocks",
                                       "--xtree-leak=no", "--xtree-leak-file", NULL};

static const struct valgrind_refusal refusals[] = {
    {"--xtree-leak", "Use 'dowse check', and then 'dowse leaks' or 'dowse export'"}, {0}};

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

static void take_resolution(void *calls, struct cli_value value)
{
    static const unsigned counts[] = {2, 4, 0};
    *(unsigned *)calls =
        counts[options_choice(value, (const char *[]){"low", "med", "high", NULL})];
}

static void take_heuristics(void *ignored, struct cli_value value)
{
    static const char *const names[] = {"stdstring", "length64", "newarray", "multipleinheritance",
                                        "all",       "none",     NULL};
    static const uint32_t sets[] = {CONVENTION_OLD_STRING,
                                    CONVENTION_LENGTH,
                                    CONVENTION_ARRAY_COOKIE,
                                    CONVENTION_BASE_CLASS,
                                    ~0U,
                                    0};
    uint32_t wanted = 0;
    for (char *rest = value.text; rest;) {
        value.text = strsep(&rest, ",");
        wanted |= sets[options_choice(value, names)];
    }
    *(uint32_t *)ignored = ~wanted;
}

/* Steps over a number, and returns whether there was one. */
static bool take_number(char **text, int base, uint64_t *out)
{
    const char *start = *text;
    errno = 0;
    *out = strtoull(start, text, base);
    return isxdigit((unsigned char)*start) && *text > start && !errno;
}

static bool take_pair(char **text, int base, uint64_t *first, uint64_t *second)
{
    return take_number(text, base, first) && *(*text)++ == '-' && take_number(text, base, second);
}

static void take_fill(void *fill, struct cli_value value)
{
    char *rest = value.text;
    uint64_t byte;
    if (!take_number(&rest, 16, &byte) || *rest || byte > UINT8_MAX)
        cli_usage_error(value.command, "%s takes a byte in hexadecimal, such as 0xAB, not '%s'",
                        value.option, value.text);
    *(uint16_t *)fill = byte + 1;
}

static void take_ranges(void *into, struct cli_value value)
{
    struct check_options *check = into;
    struct range *next = check->ignored, *end = next + ARRAY_COUNT(check->ignored);
    while (next < end && next->end)
        next++;
    char *rest = value.text;
    do {
        uint64_t first, last;
        if (!take_pair(&rest, 16, &first, &last) || first > last || (*rest && *rest != ','))
            cli_usage_error(value.command, "%s takes ranges such as 0x1000-0x1fff, not '%s'",
                            value.option, value.text);
        if (next == end)
            cli_usage_error(value.command, "%s takes at most %zu ranges. Join those that are near",
                            value.option, ARRAY_COUNT(check->ignored));
        *next++ = (struct range){first, last + 1 ?: last};
    } while (*rest++);
}

static void take_below_sp(void *offsets, struct cli_value value)
{
    char *rest = value.text;
    uint64_t farthest, nearest;
    if (!take_pair(&rest, 10, &farthest, &nearest) || *rest || farthest <= nearest ||
        farthest > UINT32_MAX)
        cli_usage_error(value.command,
                        "%s takes two offsets, the larger first, such as 8192-8189, not '%s'",
                        value.option, value.text);
    *(struct range *)offsets = (struct range){nearest, farthest + 1};
}

static void take_old_gcc(void *offsets, struct cli_value value)
{
    if (options_yes(value))
        *(struct range *)offsets = (struct range){1, RED_ZONE_BYTES + OLD_GCC_REACH_BYTES + 1};
}

static const struct cli_option *memcheck_flags(struct valgrind_options *options)
{
    static const char *const leak_checks[] = {"no", "summary", "full", "yes", NULL};
    static const char *const keepings[] = {"alloc-and-free",  "alloc", "free",
                                           "alloc-then-free", "none",  NULL};
    struct run_options *run = &options->recorder.options;
    struct valgrind_style *style = &options->style;
    style->leak_check = LEAK_CHECK_SUMMARY;
    style->shown_kinds = style->failing_kinds = 1U << LEAK_DEFINITE | 1U << LEAK_POSSIBLE;
    run->check.allows_partial_loads = true;
    run->check.finds_uninitialised = run->check.reports_zero_resize = true;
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
        {"--leak-resolution=HOW", "Tell leaks apart by 2 frames (low), by 4 (med) or by all (high)",
         .take = take_resolution, .into = &style->told_calls},
        {"--leak-check-heuristics=LIST", "Which interior pointers keep a block reachable",
         .take = take_heuristics, .into = &run->ignored_conventions},
        {"--keep-stacktraces=WHICH", "Show only those stacks of a block",
         .choice = &style->kept_stacks, .choices = keepings},
        {"--malloc-fill=BYTE", "Fill new blocks with it", .take = take_fill,
         .into = &run->check.fresh_fill},
        {"--free-fill=BYTE", "Fill freed blocks with it", .take = take_fill,
         .into = &run->check.freed_fill},
        {"--show-mismatched-frees=no", "Let free, delete and delete[] release any block",
         .take = valgrind_take_opposite, .into = &run->check.allows_mismatches},
        {"--show-realloc-size-zero=no", "Do not report realloc to a size of 0",
         .yes_or_no = &run->check.reports_zero_resize},
        {"--ignore-ranges=FIRST-LAST", "Report no access at these addresses", .take = take_ranges,
         .into = &run->check},
        {"--ignore-range-below-sp=FAR-NEAR", "Nor so far below the stack pointer",
         .take = take_below_sp, .into = &run->check.ignored_below_sp},
        {"--workaround-gcc296-bugs=yes", "Nor up to 1,024 bytes below its red zone",
         .take = take_old_gcc, .into = &run->check.ignored_below_sp},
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
    .refusals = refusals,
    .settle = memcheck_settle,
};
