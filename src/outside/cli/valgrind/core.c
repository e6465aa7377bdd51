/* The flags that go with every tool. */
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/valgrind/tool.h"
#include "report/text.h"

enum {
    VGDB_NEVER = 999999999, /* the default of --vgdb-error */
    DEFAULT_CALLS = 12,
    LEAST_STACK_BYTES = 1 << 20,
    MERGED_DEPTH = 1024, /* of a stack, before its recursions are merged */
};

/* They tune Valgrind's own workings or its remarks, or ask for what dowse always does. */
// clang-format off
static const char *const harmless[] = {
    "-d", "--allow-mismatched-debuginfo=no", "--aspace-minaddr", "--avg-transtab-entry-size",
    "--command-line-only", "--default-suppressions", "--dsymutil", "--error-limit", "--fair-sched",
    "--keep-debuginfo", "--kernel-variant", "--max-guard-pages", "--max-stackframe",
    "--max-threads", "--modify-fds=no", "--num-transtab-sectors", "--px-default",
    "--px-file-backed", "--read-var-info", "--resync-filter", "--scheduling-quantum",
    "--show-emwarns", "--sigill-diagnostics", "--sim-hints", "--smc-check", "--soname-synonyms",
    "--unw-stack-scan-frames", "--unw-stack-scan-thresh", "--valgrind-stacksize",
    "--vex-guest-chase", "--vex-guest-max-insns", "--vex-iropt-level",
    "--vex-iropt-register-updates", "--vgdb-poll", "--vgdb-shadow-registers=no",
    "--vgdb-stop-at=none", "--xtree-memory=none", "--xtree-memory-file", NULL,
};
// clang-format on

#define FOR_RACES "ThreadSanitizer finds data races: build with -fsanitize=thread"

static const struct valgrind_refusal refusals[] = {
    {"--tool=helgrind", FOR_RACES},
    {"--tool=drd", FOR_RACES},
    {"--tool=lackey", "Use --tool=cachegrind to count instructions, accesses and branches"},
    {"--tool=exp-bbv", "Use --tool=callgrind --dump-instr=yes for the count of each instruction"},
    {"--allow-mismatched-debuginfo", "Use a debug file of the same build"},
    {"--debuginfo-server", "Use DEBUGINFOD_URLS or --extra-debuginfo-path"},
    {"--modify-fds", "Use --track-fds=bad, which reports a descriptor that is used while closed"},
    {"--require-text-symbol", "Use 'nm -D' in the script to look for the symbol"},
    {"--show-error-list=all", "Use -s in a run without the suppressions"},
    {"--vgdb-prefix", "Use --vgdb-error, which prints the command that connects gdb"},
    {"--vgdb-shadow-registers", "Use 'monitor' in gdb to ask what is undefined"},
    {"--vgdb-stop-at", "Use --vgdb-error=0 to stop at the start, and a breakpoint on exit"},
    {"--xtree-memory", "Use 'dowse run', and then 'dowse top --tree' or 'dowse export'"},
    {0},
};

static const char *const no_yes_all[] = {"no", "yes", "all", NULL};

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
    int fd = strcmp(value.text, "-1") == 0 ? -1 : (int)options_count(value, 0, INT32_MAX);
    *(struct valgrind_output *)output = (struct valgrind_output){.fd = fd};
}

static void take_file(void *output, struct cli_value value)
{
    *(struct valgrind_output *)output = (struct valgrind_output){.pattern = value.text};
}

static void take_socket(void *output, struct cli_value value)
{
    *(struct valgrind_output *)output = (struct valgrind_output){.address = value.text};
}

static void take_vgdb(void *refuses, struct cli_value value)
{
    static const char *const answers[] = {"no", "yes", "full", NULL};
    *(bool *)refuses = options_choice(value, answers) == 0;
}

/* A status has eight bits, and a multiple of 256 must not turn a failure into success. */
static void take_status(void *status, struct cli_value value)
{
    uint32_t number = options_count(value, 0, INT32_MAX);
    *(uint32_t *)status = number ? (uint8_t)number ?: 1 : 0;
}

static void take_patterns(void *patterns, struct cli_value value)
{
    if (strlen(value.text) + 2 > sizeof((struct ledger_control *)0)->skipped_paths)
        cli_usage_error(value.command, "%s has too many patterns. Use wildcards", value.option);
    *(const char **)patterns = value.text;
}

static void take_markers(void *into, struct cli_value value)
{
    struct valgrind_options *options = into;
    for (size_t i = 0; i < ARRAY_COUNT(options->style.markers); i++) {
        SCOPED(buffer_deinit) struct buffer safe = {0};
        text_append_safe(&safe, i ? value.text ?: "" : strsep(&value.text, ","));
        options->style.markers[i] = strings_keep(&options->words, buffer_text(&safe), safe.count);
    }
}

static void take_stamps(void *start_us, struct cli_value value)
{
    *(uint64_t *)start_us = options_yes(value) ? clock_us(CLOCK_MONOTONIC) : 0;
}

static void take_stack_size(void *bytes, struct cli_value value)
{
    uint64_t size = options_count(value, 0, UINT64_C(1) << 40);
    size = size ? align_up(max_u64(size, LEAST_STACK_BYTES), PAGE_BYTES) : 0;
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && size > limit.rlim_max)
        cli_usage_error(value.command, "%s is above the hard limit of %s. Raise 'ulimit -Hs'",
                        value.option, text_size(limit.rlim_max).text);
    *(uint64_t *)bytes = size;
}

static void take_alignment(void *alignment, struct cli_value value)
{
    uint32_t bytes = options_count(value, 8, 16 << 20);
    if (bytes & (bytes - 1))
        cli_usage_error(value.command, "%s takes a power of two, not '%s'", value.option,
                        value.text);
    *(uint32_t *)alignment = bytes;
}

static void take_red_zone(void *bytes, struct cli_value value)
{
    *(uint32_t *)bytes = align_up(options_count(value, 0, 4096) + 16, 16);
}

static const struct cli_option *core_flags(struct valgrind_options *options)
{
    static const char *const trackings[] = {"no", "yes", "all", "bad", NULL};
    struct recorder *recorder = &options->recorder;
    struct run_options *run = &recorder->options;
    struct valgrind_style *style = &options->style;
    style->verbosity = 1;
    style->most_calls = DEFAULT_CALLS;
    run->check.frees_runtime = true;
    options->log.fd = STDERR_FILENO;
    options->xml.fd = -1;
    const struct cli_option table[] = {
        {"-q, --quiet", "Say less", .take = take_quiet, .into = &style->verbosity},
        {"-v, --verbose", "Say more", .take = take_verbose, .into = &style->verbosity},
        {"--error-exitcode=N", "Exit with N after an error, or if something could not be checked",
         .take = take_status, .into = &recorder->error_exitcode},
        {"--allow-unchecked", "With that, do not fail just because something could not be checked",
         .flag = &recorder->allows_unchecked},
        {"--wait", "Wait for processes that outlive the first, so that they count for the status",
         .flag = &run->waits_for_all},
        {"--exit-on-first-error=yes", "Do so at once", .yes_or_no = &options->exits_at_once},
        {"--vgdb-error=N", "Wait for gdb from error N on; with 0, before the first instruction",
         .flag = &run->gdb.is_wanted, .count = &run->gdb.first_error, .most = INT32_MAX},
        {"--vgdb=no", "Do not, after all", .take = take_vgdb, .into = &options->refuses_gdb},
        {"--suppressions=FILE", "Hide what its entries match", .take = recorder_take_suppressions,
         .into = &run->suppressions},
        {"--gen-suppressions=all", "Print an entry for each report", .choice = &options->entries,
         .choices = no_yes_all},
        {"--input-fd=N", "With --gen-suppressions=yes, read the answers from there",
         .count = &options->input_fd, .most = INT32_MAX},
        {"--show-error-list=yes",
         "Or -s: list the errors again at the end, and the suppressions that were used",
         .yes_or_no = &options->lists_errors},
        {"--error-markers=BEGIN,END", "Print these lines around each error", .take = take_markers,
         .into = options},
        {"--time-stamp=yes", "Start each line with the time", .take = take_stamps,
         .into = &style->stamp_start_us},
        {"--log-file=FILE",
         "Write the report there. %p is the process ID, %n a number and %q{VAR} a variable",
         .take = take_file, .into = &options->log},
        {"--log-socket=ADDRESS:PORT", "Or to that socket", .take = take_socket,
         .into = &options->log},
        {"--log-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->log},
        {"--xml=yes", "Report in XML", .yes_or_no = &options->writes_xml},
        {"--xml-file=FILE", "Write the XML there", .take = take_file, .into = &options->xml},
        {"--xml-socket=ADDRESS:PORT", "Or to that socket", .take = take_socket,
         .into = &options->xml},
        {"--xml-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->xml},
        {"--xml-summaries=yes", "Write version 6 of the XML, which sums up heap, leaks and errors",
         .yes_or_no = &options->xml_has_summaries},
        {"--xml-user-comment=XML", "Copy this into the document", .text = &options->xml_comment},
        {"--demangle=no", "Show symbols as the compiler wrote them", .take = valgrind_take_opposite,
         .into = &style->shows_symbols},
        {"--read-inline-info=no", "Give inlined calls no frames", .take = valgrind_take_opposite,
         .into = &style->hides_inlined},
        {"--show-below-main=yes", "Show the callers of main",
         .yes_or_no = &style->shows_below_main},
        {"--fullpath-after=TEXT", "Show the path of each source file, from after that text on",
         .list = &style->path_starts},
        {"--merge-recursive-frames=N", "Show a recursion of up to N functions once",
         .count = &run->merged_frames, .most = 500},
        {"--num-callers=N", "Show N frames", .count = &style->most_calls, .least = 1, .most = 500},
        {"--trace-children=yes", "Follow each exec", .yes_or_no = &options->follows_execs},
        {"--trace-children-skip=PATTERNS", "Except to a path that matches one of these",
         .take = take_patterns, .into = &run->skipped_paths},
        {"--trace-children-skip-by-arg=PATTERNS", "Or with such an argument", .take = take_patterns,
         .into = &run->skipped_arguments},
        {"--child-silent-after-fork=yes", "Say nothing of forks",
         .yes_or_no = &options->silences_forks},
        {"--track-fds=yes",
         "Report descriptors that are misused or left open. 'all' adds the inherited, and 'bad' "
         "has only misuse",
         .choice = &run->check.descriptors, .choices = trackings},
        {"--main-stacksize=N", "Give the main thread a stack of N bytes", .take = take_stack_size,
         .into = &run->stack_bytes},
        {"--alignment=N", "Align every block so", .take = take_alignment,
         .into = &run->check.alignment},
        {"--realloc-zero-bytes-frees=no", "Have realloc to a size of 0 return a block",
         .take = valgrind_take_opposite, .into = &run->check.keeps_zero_resized},
        {"--redzone-size=N", "The room on each side of a block", .take = take_red_zone,
         .into = &run->check.red_zone_bytes},
        {"--run-libc-freeres=no", "Do not have the C library free what it keeps",
         .take = valgrind_take_opposite, .into = &run->check.keeps_c_runtime},
        {"--run-cxx-freeres=no", "The same for the C++ library", .take = valgrind_take_opposite,
         .into = &run->check.keeps_cxx_runtime},
        {"--enable-debuginfod=no", "Do not ask the servers of DEBUGINFOD_URLS",
         .take = valgrind_take_opposite, .into = &run->avoids_debuginfod},
        {"--extra-debuginfo-path=DIR", "Look here for debug files", .list = &run->debug_folders},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void core_settle(struct valgrind_options *options)
{
    struct recorder *recorder = &options->recorder;
    struct run_options *run = &recorder->options;
    run->skips_execs = !options->follows_execs;
    run->valgrind_tool = options->tool->name;
    if (options->tool == &memcheck_tool)
        run->depth_limit = max_u64(run->depth_limit, options->style.most_calls);
    if (run->merged_frames)
        run->depth_limit = max_u64(run->depth_limit, MERGED_DEPTH);
    if (options->tool->report && (options->writes_xml || run->check.descriptors))
        cli_usage_error(&valgrind_command, "%s is not for %s. Give it with --tool=memcheck or none",
                        options->writes_xml ? "--xml=yes" : "--track-fds", options->tool->name);
    VECTOR_EACH (flag, &options->flags)
        if (starts_with(*flag, "--soname-synonyms") && strstr(*flag, "nouserintercepts"))
            valgrind_refuse(*flag, "Leave it out: dowse stands in for every malloc");
    /* Answers would be taken from the program's own input. */
    if (options->entries == ENTRIES_ASKED && options->input_fd == STDIN_FILENO &&
        !isatty(STDIN_FILENO))
        options->entries = ENTRIES_ALL;
    if (options->writes_xml && !options->xml.pattern && !options->xml.address &&
        options->xml.fd < 0)
        cli_usage_error(&valgrind_command, "--xml=yes needs --xml-file, --xml-fd or --xml-socket");
    run->gdb.is_wanted &= !options->refuses_gdb && run->gdb.first_error < VGDB_NEVER;
    if (run->gdb.is_wanted && options->tool != &memcheck_tool)
        cli_usage_error(&valgrind_command,
                        "--vgdb-error works only with --tool=memcheck; use that, or gdb alone");
    if (options->exits_at_once && !recorder->error_exitcode)
        cli_usage_error(&valgrind_command, "--exit-on-first-error needs --error-exitcode");
}

const struct valgrind_tool valgrind_core = {
    .flags = core_flags,
    .harmless = harmless,
    .refusals = refusals,
    .settle = core_settle,
};
