/* The flags that go with every tool. */
#include <string.h>
#include <unistd.h>

#include "cli/valgrind/tool.h"

enum {
    VGDB_NEVER = 999999999, /* the default of --vgdb-error */
    DEFAULT_CALLS = 12
};

/* They tune Valgrind's own workings or wording. */
// clang-format off
static const char *const harmless[] = {
    "-d", "-s", "--show-error-list", "--error-limit", "--read-var-info", "--read-inline-info",
    "--fair-sched", "--max-stackframe", "--main-stacksize", "--max-threads", "--valgrind-stacksize",
    "--smc-check", "--keep-debuginfo", "--default-suppressions", "--sigill-diagnostics",
    "--fullpath-after", "--num-transtab-sectors", "--sim-hints",
    "--allow-mismatched-debuginfo", "--show-below-main", "--show-emwarns", "--enable-debuginfod",
    "--vex-iropt-register-updates", "--px-default", "--px-file-backed", "--dsymutil", "--time-stamp",
    "--soname-synonyms", "--command-line-only", "--xml-user-comment", "--demangle=yes",
    "--track-fds=no", "--alignment=16", "--alignment=8", NULL,
};
// clang-format on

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

static void take_red_zone(void *bytes, struct cli_value value)
{
    *(uint32_t *)bytes = align_up(options_count(value, 0, 4096) + 16, 16);
}

static const struct cli_option *core_flags(struct valgrind_options *options)
{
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
         .count = &recorder->error_exitcode, .most = INT32_MAX},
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
        {"--log-file=FILE", "Write the report there", .take = take_file, .into = &options->log},
        {"--log-socket=ADDRESS:PORT", "Or to that socket", .take = take_socket,
         .into = &options->log},
        {"--log-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->log},
        {"--xml=yes", "Report in XML", .yes_or_no = &options->writes_xml},
        {"--xml-file=FILE", "Write the XML there", .take = take_file, .into = &options->xml},
        {"--xml-socket=ADDRESS:PORT", "Or to that socket", .take = take_socket,
         .into = &options->xml},
        {"--xml-fd=N", "Or to that descriptor", .take = take_descriptor, .into = &options->xml},
        {"--num-callers=N", "Show N frames", .count = &style->most_calls, .least = 1, .most = 500},
        {"--trace-children=yes", "Follow each exec", .yes_or_no = &options->follows_execs},
        {"--child-silent-after-fork=yes", "Say nothing of forks",
         .yes_or_no = &options->silences_forks},
        {"--redzone-size=N", "The room on each side of a block", .take = take_red_zone,
         .into = &run->check.red_zone_bytes},
        {"--run-libc-freeres=no", "Do not have the C and C++ libraries free what they keep",
         .yes_or_no = &run->check.frees_runtime},
        {"--run-cxx-freeres=no", "The same", .yes_or_no = &run->check.frees_runtime},
        {"--extra-debuginfo-path=DIR", "Look here for debug files", .list = &run->debug_folders},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void core_settle(struct valgrind_options *options)
{
    struct recorder *recorder = &options->recorder;
    struct run_options *run = &recorder->options;
    /* A status has eight bits, and a multiple of 256 must not turn a failure into success. */
    if (recorder->error_exitcode)
        recorder->error_exitcode = (recorder->error_exitcode & 0xff) ?: 1;
    run->skips_execs = !options->follows_execs;
    run->probe = options->tool->probe;
    run->valgrind_tool = options->tool->name;
    if (options->tool == &memcheck_tool)
        run->depth_limit = max_u64(run->depth_limit, options->style.most_calls);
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
    .settle = core_settle,
};
