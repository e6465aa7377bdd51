/* dowse recover */
#include "capture/run/recovery.h"
#include "cli/options.h"
#include "report/profile/summary.h"

static void print_result(void *context, const struct run_result *result)
{
    struct report_style style = {.colour = cli_wants_colour(stdout), .path = result->path};
    summary_print_line(stdout, result->recording, &style);
    if (result->failure)
        *(int *)context = cli_finish(error_new("%s", result->failure));
}

static int recover_main(int argc, char **argv)
{
    int status = 0;
    struct recovery_options recovery = {.on_result = print_result, .context = &status};
    const struct cli_option options[] = {{"-o, --output FILE",
                                          "As for 'dowse run' (default: PROG.PID.dowse)",
                                          .text = &recovery.output},
                                         {0}};
    options_parse(&recover_command, argc, argv, options);
    if (optind + 1 < argc)
        cli_usage_error(&recover_command, "takes at most one process ID");
    if (optind < argc)
        recovery.dowse_pid = (pid_t)options_count(
            (struct cli_value){&recover_command, "PID", argv[optind]}, 1, INT32_MAX);
    return cli_finish(recovery_run(&recovery)) || status;
}

const struct command recover_command = {
    .name = "recover",
    .summary = "Save the profiles of a run whose dowse was killed",
    .help =
        "Usage: dowse recover [-o FILE] [PID]\n\n"
        "If 'dowse run' is killed, the program runs on and keeps counting. This saves what it\n"
        "has counted, while it runs or after its end. PID is that of the killed dowse; without\n"
        "it, all such runs of yours are saved.\n",
    .examples = "  dowse recover\n"
                "  dowse recover -o server.dowse 4711\n",
    .main = recover_main,
};
