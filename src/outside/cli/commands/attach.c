/* dowse attach */
#include <string.h>

#include "capture/attach/attach.h"
#include "cli/recorder.h"
#include "report/text.h"

static void announce(pid_t pid, const char *program, uint64_t pause_us)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    text_append_safe(&name, program);
    fprintf(stderr, "dowse: attached to %s (pid %d), which was paused for %s. Ctrl-C lets go.\n",
            buffer_text(&name), pid, text_duration(pause_us).text);
}

static int attach_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&attach_command);
    struct attach_wish wish = {.on_attached = announce};
    recorder.attach = &wish;
    const struct cli_option options[] = {
        {"--for SECONDS", "Let go after this long", .duration_us = &wish.duration_us},
        {"--trust-seccomp",
         "Go on though the process has a seccomp filter that dowse may not read. If that kills "
         "for a call of the tracker's, the process dies",
         .flag = &wish.trusts_filters},
        {0}};
    recorder_parse_for_tracker(&recorder, argc, argv, options);
    if (argc - optind != 1 || !cli_is_number(argv[optind]))
        cli_usage_error(&attach_command, "name one process ID");
    if (strlen(argv[optind]) > 9)
        return cli_finish(error_new("there is no process %s", argv[optind]));
    wish.pid = atoi(argv[optind]);
    return recorder_run(&recorder, argc, argv);
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Profile the heap of a process that is already running, and let go again",
    .help =
        "Usage: dowse attach [OPTIONS] PID\n\n"
        "Starts the tracker inside the process. From then on its blocks have stacks and ages, for\n"
        "'dowse top PID', 'leaks PID', 'snapshot' and 'watch'. At Ctrl-C, at the time limit or at\n"
        "the process's end, dowse checks for leaks, lets go and saves the recording. The process\n"
        "goes on unharmed if dowse is killed. Where that cannot be made sure, dowse refuses.\n",
    .examples = "  dowse attach --for 60 -o server.dowse $(pidof server)\n"
                "  dowse attach --sample 512k --export-every 60 -o server.dowse 4711\n",
    .main = attach_main,
};
