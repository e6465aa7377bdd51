#include "cli/valgrind_options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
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

struct flag {
    const char *name;
    char *value; /* "" without one */
};

static bool is(struct flag flag, const char *name)
{
    return strcmp(flag.name, name) == 0;
}

static bool yes(struct flag flag)
{
    return cli_choice(&valgrind_command, flag.name, flag.value,
                      (const char *[]){"no", "yes", NULL});
}

static uint64_t number(struct flag flag, uint64_t least, uint64_t most)
{
    return cli_number(&valgrind_command, flag.name, flag.value, least, most);
}

static void show_kinds(struct valgrind_style *style, unsigned kinds, bool are_shown)
{
    style->shown_kinds = are_shown ? style->shown_kinds | kinds : style->shown_kinds & ~kinds;
}

static bool read_output_flag(struct valgrind_options *options, struct flag flag)
{
    if (is(flag, "-q") || is(flag, "--quiet"))
        options->style.verbosity--;
    else if (is(flag, "-v") || is(flag, "--verbose"))
        options->style.verbosity++;
    else if (is(flag, "--log-file"))
        options->log.pattern = flag.value;
    else if (is(flag, "--log-fd"))
        options->log = (struct valgrind_output){.fd = (int)number(flag, 0, INT32_MAX)};
    else if (is(flag, "--xml"))
        options->writes_xml = yes(flag);
    else if (is(flag, "--xml-file"))
        options->xml.pattern = flag.value;
    else if (is(flag, "--xml-fd"))
        options->xml = (struct valgrind_output){.fd = (int)number(flag, 0, INT32_MAX)};
    else if (is(flag, "--callgrind-out-file") || is(flag, "--dhat-out-file") ||
             is(flag, "--massif-out-file"))
        options->profile_pattern = flag.value;
    else if (is(flag, "--child-silent-after-fork"))
        options->silences_forks = yes(flag);
    else if (is(flag, "--num-callers") || is(flag, "--depth"))
        options->style.most_calls = number(flag, 1, 500);
    else if (is(flag, "--gen-suppressions"))
        options->recorder.generates_suppressions = cli_choice(
            &valgrind_command, flag.name, flag.value, (const char *[]){"no", "yes", "all", NULL});
    else
        return false;
    return true;
}

static bool read_leak_flag(struct valgrind_options *options, struct flag flag)
{
    struct valgrind_style *style = &options->style;
    if (is(flag, "--leak-check"))
        style->leak_check =
            min_u64(cli_choice(&valgrind_command, flag.name, flag.value,
                               (const char *[]){"no", "summary", "full", "yes", NULL}),
                    LEAK_CHECK_FULL);
    else if (is(flag, "--show-leak-kinds"))
        style->shown_kinds = recorder_leak_kinds(&valgrind_command, flag.name, flag.value);
    else if (is(flag, "--errors-for-leak-kinds"))
        style->failing_kinds = recorder_leak_kinds(&valgrind_command, flag.name, flag.value);
    else if (is(flag, "--show-reachable"))
        show_kinds(style, yes(flag) ? ~0U : 1U << LEAK_REACHABLE, yes(flag));
    else if (is(flag, "--show-possibly-lost"))
        show_kinds(style, 1U << LEAK_POSSIBLE, yes(flag));
    else
        return false;
    return true;
}

static bool read_run_flag(struct valgrind_options *options, struct flag flag)
{
    struct run_options *run = &options->recorder.options;
    if (is(flag, "--tool"))
        options->tool = cli_choice(&valgrind_command, flag.name, flag.value, tools);
    else if (is(flag, "--error-exitcode"))
        options->recorder.error_exitcode = (int)(number(flag, 0, INT32_MAX) & 0xff);
    else if (is(flag, "--exit-on-first-error"))
        options->exits_at_once = yes(flag);
    else if (is(flag, "--suppressions"))
        cli_check_usage(&valgrind_command, suppressions_read(&run->suppressions, flag.value));
    else if (is(flag, "--trace-children"))
        run->skips_execs = !yes(flag);
    else if (is(flag, "--partial-loads-ok"))
        run->check.allows_partial_loads = yes(flag);
    else if (is(flag, "--redzone-size"))
        run->check.red_zone_bytes = align_up(number(flag, 0, 4096) + 16, 16);
    else if (is(flag, "--freelist-vol"))
        run->check.quarantine_bytes = number(flag, 0, UINT64_C(1) << 40);
    else if (is(flag, "--run-libc-freeres") || is(flag, "--run-cxx-freeres"))
        run->check.frees_runtime = yes(flag);
    else if (is(flag, "--toggle-collect"))
        text_vector_push(&run->collected_functions, flag.value);
    else if (is(flag, "--extra-debuginfo-path"))
        text_vector_push(&run->debug_folders, flag.value);
    else if (is(flag, "--undef-value-errors") || is(flag, "--track-origins"))
        options->asks_for_undefined =
            yes(flag) || (is(flag, "--track-origins") && options->asks_for_undefined);
    else
        return false;
    return true;
}

static bool is_harmless(const struct valgrind_options *options, const char *word)
{
    for (size_t i = 0; i < ARRAY_COUNT(harmless); i++) {
        size_t length = strlen(harmless[i]);
        if (strncmp(word, harmless[i], length) == 0 && (!word[length] || word[length] == '='))
            return true;
    }
    return strcmp(word, "--collect-atstart=no") == 0 && options->has_toggle;
}

/* "--memcheck:leak-check=full" is for that tool alone. */
static void read_word(struct valgrind_options *options, const char *word)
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
    struct flag flag = {.name = strsep(&value, "=")};
    flag.value = value ?: strchr(flag.name, '\0');
    if (is(flag, "--version")) {
        puts("valgrind-3.19.0 (dowse-valgrind " DOWSE_VERSION ")");
        exit(0);
    }
    if (is(flag, "-h") || is(flag, "--help")) {
        fputs(valgrind_command.help, stdout);
        exit(0);
    }
    if (!is_ignored && !read_output_flag(options, flag) && !read_leak_flag(options, flag) &&
        !read_run_flag(options, flag))
        cli_usage_error(&valgrind_command, "%s is not supported: dowse cannot do what it asks",
                        word);
}

static void add_words(struct valgrind_options *options, struct text_vector *out, char *text)
{
    for (const char *word; text && (word = strsep(&text, BLANKS));)
        if (*word)
            text_vector_push(out,
                             strings_get(&options->words, strings_intern(&options->words, word)));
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

void valgrind_options_read(struct valgrind_options *options, int argc, char **argv)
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
        if (strncmp(*word, "--tool=", strlen("--tool=")) == 0)
            read_word(options, *word);
        options->has_toggle |= strstr(*word, "toggle-collect=") != NULL;
    }
    VECTOR_EACH (word, &words)
        read_word(options, *word);
    first += first < argc && strcmp(argv[first], "--") == 0;
    if (first == argc)
        cli_usage_error(&valgrind_command, "which program should run?");
    if (options->writes_xml && !options->xml.pattern && options->xml.fd < 0)
        cli_usage_error(&valgrind_command, "--xml=yes needs --xml-file or --xml-fd");
    if (options->exits_at_once && !options->recorder.error_exitcode)
        cli_usage_error(&valgrind_command, "--exit-on-first-error needs --error-exitcode");
    options->recorder.options.command = argv + first;
}
