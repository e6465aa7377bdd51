#include "cli/valgrind_options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "formats/text_lines.h"

#define BLANKS " \t\r\n"

static const char *const tools[] = {"memcheck", "callgrind", "dhat", "massif", NULL};

/* They tune Valgrind's own workings or wording. One with a value is harmless only with that. */
// clang-format off
static const char *const harmless[] = {
    "-d", "-s", "--show-error-list", "--error-limit", "--read-var-info", "--read-inline-info",
    "--fair-sched", "--max-stackframe", "--main-stacksize", "--max-threads", "--valgrind-stacksize",
    "--smc-check", "--vgdb", "--leak-resolution", "--keep-debuginfo", "--default-suppressions",
    "--expensive-definedness-checks", "--keep-stacktraces", "--sigill-diagnostics", "--fullpath-after",
    "--num-transtab-sectors", "--freelist-big-blocks", "--leak-check-heuristics", "--sim-hints",
    "--allow-mismatched-debuginfo", "--show-below-main", "--show-emwarns", "--enable-debuginfod",
    "--vex-iropt-register-updates", "--px-default", "--px-file-backed", "--dsymutil", "--time-stamp",
    "--soname-synonyms", "--command-line-only", "--xml-user-comment", "--demangle=yes",
    "--track-fds=no", "--show-mismatched-frees=yes", "--alignment=16", "--alignment=8",
    "--dump-instr", "--dump-line", "--compress-strings", "--compress-pos", "--skip-plt",
    "--cache-sim=no", "--simulate-cache=no", "--branch-sim=no", "--collect-jumps=no",
    "--instr-atstart=yes", "--collect-atstart=yes", "--separate-threads=no", "--mode=heap",
    "--heap=yes", "--stacks=no", "--pages-as-heap=no", "--time-unit=ms", "--heap-admin",
    "--threshold", "--peak-inaccuracy", "--detailed-freq", "--max-snapshots",
};
// clang-format on

static void take_quiet(void *verbosity, struct cli_value value)
{
    (void)value;
    --*(int *)verbosity;
}

static void take_verbose(void *verbosity, struct cli_value value)
{
    (void)value;
    ++*(int *)verbosity;
}

static void take_descriptor(void *output, struct cli_value value)
{
    *(struct valgrind_output *)output =
        (struct valgrind_output){.fd = (int)options_count(value, 0, INT32_MAX)};
}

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

static void take_red_zone(void *bytes, struct cli_value value)
{
    *(uint32_t *)bytes = align_up(options_count(value, 0, 4096) + 16, 16);
}

static bool is_harmless(const struct valgrind_options *options, const char *word)
{
    for (size_t i = 0; i < ARRAY_COUNT(harmless); i++) {
        const char *rest = after_prefix(word, harmless[i]);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    return strcmp(word, "--collect-atstart=no") == 0 && options->has_toggle;
}

/* "--memcheck:leak-check=full" is for that tool alone. */
static void read_word(struct valgrind_options *options, const struct cli_option *table,
                      const char *word)
{
    size_t tool_bytes = strcspn(word, ":=");
    bool names_tool = word[tool_bytes] == ':' && tool_bytes > 2;
    if (names_tool && !span_is((struct span){word + 2, tool_bytes - 2}, tools[options->tool]))
        return;
    char *text =
        memory_format("%s%s", names_tool ? "--" : "", word + (names_tool ? tool_bytes + 1 : 0));
    char *value = arena_string(&options->words.arena, text, strlen(text));
    bool is_ignored = is_harmless(options, text);
    free(text);
    char *name = strsep(&value, "=");
    if (strcmp(name, "--version") == 0) {
        puts("valgrind-3.19.0 (dowse-valgrind " DOWSE_VERSION ")");
        exit(0);
    }
    if (strcmp(name, "-h") == 0 || strcmp(name, "--help") == 0)
        options_help(&valgrind_command, table);
    struct cli_value given = {&valgrind_command, name, value ?: strchr(name, '\0')};
    if (!is_ignored && !options_take(table, given))
        cli_usage_error(&valgrind_command, "%s is not supported: dowse cannot do what it asks",
                        word);
}

static void add_words(struct valgrind_options *options, struct text_vector *out, char *text)
{
    for (const char *word; text && (word = strsep(&text, BLANKS));)
        if (*word)
            text_vector_push(out, strings_keep(&options->words, word, strlen(word)));
}

/* Valgrind passes over a file in the current folder that another user could have written. */
static void add_file(struct valgrind_options *options, struct text_vector *out, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || status.st_uid != geteuid() || status.st_mode & S_IWOTH)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    cli_check_usage(&valgrind_command, buffer_read_file(&text, path));
    if (memchr(buffer_text(&text), 0, text.count))
        cli_usage_error(&valgrind_command, "%s is not plain text: save it as UTF-8", path);
    struct text_lines lines = text_lines_over((struct bytes){(uint8_t *)text.items, text.count});
    for (struct span line; text_lines_next(&lines, &line);) {
        AUTO(free) char *copy = memory_format("%.*s", (int)line.length, line.start);
        if (*copy != '#' && *copy != '-')
            cli_usage_error(&valgrind_command, "%s:%zu: '%.*s' is not an option", path,
                            lines.number, SPAN_QUOTED(line));
        if (*copy != '#')
            add_words(options, out, copy);
    }
}

static void add_settings(struct valgrind_options *options, struct text_vector *out)
{
    AUTO(free) char *home = memory_format("%s/.valgrindrc", getenv("HOME") ?: "");
    AUTO(free) char *variable = memory_string(getenv("VALGRIND_OPTS") ?: "");
    AUTO(free) char *real_home = realpath(home, NULL), *here = realpath(".valgrindrc", NULL);
    add_file(options, out, home);
    add_words(options, out, variable);
    if (here && strcmp(here, real_home ?: "") != 0)
        add_file(options, out, ".valgrindrc");
}

/* Returns the place of the program in @argv. */
static int read_words(struct valgrind_options *options, const struct cli_option *table, int argc,
                      char **argv)
{
    SCOPED(text_vector_deinit) struct text_vector words = {0};
    int first = 1;
    bool has_settings = true;
    for (; first < argc && argv[first][0] == '-' && strcmp(argv[first], "--") != 0; first++)
        has_settings &= strcmp(argv[first], "--command-line-only=yes") != 0;
    if (has_settings)
        add_settings(options, &words);
    for (int i = 1; i < first; i++)
        text_vector_push(&words, argv[i]);
    VECTOR_EACH (word, &words) {
        if (starts_with(*word, "--tool="))
            read_word(options, table, *word);
        options->has_toggle |= strstr(*word, "toggle-collect=") != NULL;
    }
    VECTOR_EACH (word, &words)
        read_word(options, table, *word);
    return first < argc && strcmp(argv[first], "--") == 0 ? first + 1 : first;
}

void valgrind_options_read(struct valgrind_options *options, int argc, char **argv)
{
    static const char *const leak_checks[] = {"no", "summary", "full", "yes", NULL};
    struct recorder *recorder = &options->recorder;
    struct run_options *run = &recorder->options;
    struct valgrind_style *style = &options->style;
    bool follows_execs = false;
    const struct cli_option table[] = {
        {"--tool=NAME", "memcheck (the default), callgrind, dhat or massif",
         .choice = &options->tool, .choices = tools},
        {"-q, --quiet", "Say less", .take = take_quiet, .into = &style->verbosity},
        {"-v, --verbose", "Say more", .take = take_verbose, .into = &style->verbosity},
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
        {"--error-exitcode=N", "Exit with N after an error, or if something could not be checked",
         .count = &recorder->error_exitcode, .most = INT32_MAX},
        {"--allow-unchecked", "With that, do not fail just because something could not be checked",
         .flag = &recorder->allows_unchecked},
        {"--wait", "Wait for processes that outlive the first, so that they count for the status",
         .flag = &run->waits_for_all},
        {"--exit-on-first-error=yes", "Do so at once", .yes_or_no = &options->exits_at_once},
        {"--suppressions=FILE", "Hide what its entries match", .take = recorder_take_suppressions,
         .into = &run->suppressions},
        {"--gen-suppressions=all", "Print an entry for each report",
         .take = recorder_take_generation, .into = &recorder->generates_suppressions},
        {"--log-file=FILE", "Write the report there", .text = &options->log.pattern},
        {"--log-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->log},
        {"--xml=yes", "Report in XML", .yes_or_no = &options->writes_xml},
        {"--xml-file=FILE", "Write the XML there", .text = &options->xml.pattern},
        {"--xml-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->xml},
        {"--num-callers=N", "Show N frames", .count = &style->most_calls, .least = 1, .most = 500},
        {"--depth=N", "The same", .count = &style->most_calls, .least = 1, .most = 500},
        {"--trace-children=yes", "Follow each exec", .yes_or_no = &follows_execs},
        {"--child-silent-after-fork=yes", "Say nothing of forks",
         .yes_or_no = &options->silences_forks},
        {"--redzone-size=N", "The room on each side of a block", .take = take_red_zone,
         .into = &run->check.red_zone_bytes},
        {"--freelist-vol=N", "Reuse a block only after N more bytes are freed",
         .long_count = &run->check.quarantine_bytes, .most = UINT64_C(1) << 40},
        {"--partial-loads-ok=no", "Report an aligned read that is partly inside a block",
         .yes_or_no = &run->check.allows_partial_loads},
        {"--run-libc-freeres=no", "Do not have the C and C++ libraries free what they keep",
         .yes_or_no = &run->check.frees_runtime},
        {"--run-cxx-freeres=no", "The same", .yes_or_no = &run->check.frees_runtime},
        {"--undef-value-errors=no", "Do not look for uses of uninitialised values",
         .yes_or_no = &run->check.finds_uninitialised},
        {"--track-origins=yes", "Say where each such value came from",
         .yes_or_no = &style->shows_origins},
        {"--extra-debuginfo-path=DIR", "Look here for debug files", .list = &run->debug_folders},
        {"--toggle-collect=NAME", "Count only in this function", .list = &run->collected_functions},
        {"--callgrind-out-file=FILE", "Where the profile goes", .text = &options->profile_pattern},
        {"--dhat-out-file=FILE", "The same", .text = &options->profile_pattern},
        {"--massif-out-file=FILE", "The same", .text = &options->profile_pattern},
        {0}};
    int first = read_words(options, table, argc, argv);
    style->leak_check = min_u64(style->leak_check, LEAK_CHECK_FULL); /* "yes" means that too */
    /* A status has eight bits, and a multiple of 256 must not turn a failure into success. */
    if (recorder->error_exitcode)
        recorder->error_exitcode = (recorder->error_exitcode & 0xff) ?: 1;
    run->skips_execs = !follows_execs;
    if (first == argc)
        cli_usage_error(&valgrind_command, "which program should run?");
    if (options->writes_xml && !options->xml.pattern && options->xml.fd < 0)
        cli_usage_error(&valgrind_command, "--xml=yes needs --xml-file or --xml-fd");
    if (options->exits_at_once && !recorder->error_exitcode)
        cli_usage_error(&valgrind_command, "--exit-on-first-error needs --error-exitcode");
    run->command = argv + first;
}
