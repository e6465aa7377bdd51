/* dowse check */
#include "cli/recorder.h"

static int check_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&check_command);
    recorder.options.probe = "check";
    struct check_options *check = &recorder.options.check;
    struct gdb_wish *gdb = &recorder.options.gdb;
    uint64_t red_zone_bytes = check->red_zone_bytes;
    bool skips_uninitialised = false, skips_bounds = false;
    const struct cli_option options[] = {
        {"--no-uninitialised", "Do not look for uses of uninitialised values, which is faster",
         .flag = &skips_uninitialised},
        {"--every-branch", "Report a branch on an unset value even if both ways do the same",
         .flag = &check->reports_detours},
        {"--no-bounds", "Do not look for overflows of locals and globals, nor for dead frames",
         .flag = &skips_bounds},
        {"--gdb", "At an error or a crash, stop the program and start gdb",
         .flag = &gdb->starts_gdb},
        {"--gdb-socket PATH", "Or wait there for 'target remote PATH' from a gdb of your own",
         .text = &gdb->socket},
        {"--stop-on-error", "End the program at its first error, with a core file",
         .flag = &check->stops_on_error},
        {"--red-zone BYTES", "The room on each side of a block (default 32)",
         .bytes = &red_zone_bytes, .least = 1, .most = 4096},
        {"--quarantine BYTES", "Reuse a block only after so much more is freed (default 20 MB)",
         .bytes = &check->quarantine_bytes, .most = UINT64_C(1) << 40},
        {"--partial-loads-ok", "Allow an aligned 8-byte read that is partly inside a block",
         .flag = &check->allows_partial_loads},
        {0}};
    recorder_parse_for_heap(&recorder, argc, argv, options);
    if (gdb->starts_gdb + (gdb->socket != NULL) + check->stops_on_error > 1)
        cli_usage_error(&check_command, "give only one of --gdb, --gdb-socket and --stop-on-error");
    gdb->is_wanted = gdb->starts_gdb || gdb->socket;
    gdb->first_error = 1;
    check->red_zone_bytes = align_up(red_zone_bytes, 16);
    check->finds_uninitialised = !skips_uninitialised;
    check->checks_bounds = !skips_bounds;
    return recorder_run(&recorder, argc, argv);
}

const struct command check_command = {
    .name = "check",
    .summary = "Find invalid accesses and frees, uninitialised values, and leaks",
    .help = "Usage: dowse check [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Does what 'dowse run' does, and checks every access, every release, and every use\n"
            "of a value that was never set. Each mistake is printed when it is first made, and\n"
            "the program goes on.\n",
    .examples = "  dowse check -- ./parser input.txt\n"
                "  dowse check --gdb -- ./parser input.txt\n"
                "  dowse check -q --error-exitcode 1 --suppressions known.supp -- ./tests\n",
    .runs_program = true,
    .main = check_main,
};
