/* dowse sym */
#include <limits.h>
#include <unistd.h>

#include "cli/options.h"
#include "sym/sym.h"

static void check_options(const struct sym *sym, bool has_operands)
{
    const struct sym_sources *sources = &sym->sources;
    bool has_target = sources->pid || sources->core;
    bool has_file = sources->files.count || sources->map;
    if (sources->pid && sources->core)
        cli_usage_error(&sym_command, "give --pid or --core, not both");
    if (sources->base && (has_target || !has_file))
        cli_usage_error(&sym_command, "--base goes with -e or --map; a process or core needs none");
    if (sym->annotate && (sym->name || sym->json || has_operands))
        cli_usage_error(&sym_command, "--annotate reads standard input and writes text; it takes "
                                      "no address, --name or --json");
    if (sym->name && (has_operands || !(has_target || has_file)))
        cli_usage_error(&sym_command, "--name takes -e, --pid, --core or --map, and no address");
    if (!has_target && !has_file && !sources->perf_map && !sym->annotate && !has_operands &&
        isatty(STDIN_FILENO))
        cli_usage_error(&sym_command, "say where to look: -e, --pid, --core or --map");
}

static int sym_main(int argc, char **argv)
{
    SCOPED(sym_deinit) struct sym sym = {0};
    struct sym_sources *sources = &sym.sources;
    uint32_t pid = 0;
    const struct cli_option options[] = {
        {"-e, --exe FILE", "A program, library or debug file; may be repeated",
         .list = &sources->files},
        {"-p, --pid PID", "A running process, which is not stopped", .count = &pid, .least = 1,
         .most = INT_MAX},
        {"--core FILE", "A core file", .text = &sources->core},
        {"--map FILE", "A link map of GNU ld, gold or lld", .text = &sources->map},
        {"--base ADDRESS",
         "Where the first byte of the first -e, or of --map, was loaded; NAME=ADDRESS gives the "
         "runtime address of any symbol instead",
         .text = &sources->base},
        {"--perf-map FILE", "Names of JIT code; --pid reads /tmp/perf-PID.map by itself",
         .text = &sources->perf_map},
        {"--debug-dir DIR", "Look here too for debug files; may be repeated",
         .list = &sources->debug_directories},
        {"--sysroot DIR", "A copy of the file system that the program ran in",
         .text = &sources->sysroot},
        {"--name NAME", "List every definition of NAME, and why there are several",
         .text = &sym.name},
        {"--annotate",
         "Copy a Valgrind, sanitizer or glibc backtrace from standard input, with its names, lines "
         "and inlined frames restored",
         .flag = &sym.annotate},
        {"--json", "One line of JSON for each address", .flag = &sym.json},
        {0}};
    options_parse(&sym_command, argc, argv, options);
    sources->pid = (pid_t)pid;
    check_options(&sym, optind < argc);
    return cli_finish(sym_serve(&sym, argv + optind)) || (optind < argc && sym.refused);
}

const struct command sym_command = {
    .name = "sym",
    .summary = "Name addresses, find a name's definitions, or annotate a backtrace",
    .help =
        "Usage: dowse sym [OPTIONS] [ADDRESS...]\n\n"
        "Gives the function, source line and inlined frames, or the variable, at each address.\n"
        "With no ADDRESS it reads standard input. An address is hexadecimal, with or without\n"
        "0x, or MODULE+OFFSET, or SYMBOL+OFFSET.\n",
    .examples = "  dowse sym -e server 0x11a3 main+0x1c\n"
                "  dowse sym --pid 4242 0x7f8cfce3424a\n"
                "  dowse sym --map server.map --base 0x55d015930000 0x55d0159311a3\n"
                "  dowse sym --pid 4242 --name PMPI_Recv\n"
                "  dowse sym --annotate -e server.debug < valgrind.log\n",
    .main = sym_main,
};
