/* Says where a signal has come from that was neither a fault nor an abort. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/crash/scene.h"

/* The kernel sends some of these in the name of the process itself. */
static const char *why_from_kernel(const struct crash_scene *scene)
{
    static const char *const reasons[NSIG] = {
        [SIGHUP] = "Its terminal was closed.",
        [SIGINT] = "Its terminal sent the signal, as it does for Ctrl-C.",
        [SIGQUIT] = "Its terminal sent the signal, as it does for Ctrl-\\.",
        [SIGALRM] = "A timer that it had set ran out.",
        [SIGVTALRM] = "A timer that it had set ran out.",
        [SIGPROF] = "A timer that it had set ran out.",
        [SIGXCPU] = "It used up the processor time that 'ulimit -t' allows.",
        [SIGKILL] = "It made a system call that strict seccomp forbids.",
        [SIGSYS] = "A seccomp filter refused one of its system calls.",
    };
    const struct ledger_signal *signal = &scene->signal;
    bool is_in_own_name = signal->code == SI_USER && scene_is_self_sent(scene);
    if (is_in_own_name && signal->number == SIGPIPE)
        return "It wrote to a pipe or a socket that nobody reads any more.";
    if (is_in_own_name && signal->number == SIGXFSZ)
        return "It made a file larger than 'ulimit -f' allows.";
    if (signal->code == SI_TIMER)
        return reasons[SIGALRM];
    if (signal->code == SI_USER || signal->code == SI_TKILL || signal->code == SI_QUEUE)
        return NULL;
    return reasons[signal->number] ?: "The kernel sent the signal.";
}

void diagnose_signal(const struct crash_scene *scene, struct diagnosis *out)
{
    uint32_t sender = scene->signal.sender_pid;
    const char *reason = why_from_kernel(scene);
    struct buffer *text = &out->explanation;
    out->cause = CRASH_SIGNAL;
    if (reason) {
        buffer_format(text, "%s", reason);
    } else if (scene_is_self_sent(scene)) {
        buffer_format(text, "It sent itself the signal.");
    } else if (sender == (uint32_t)getpid()) {
        buffer_format(text, "The signal was sent to dowse, which passed it on.");
    } else if (!sender) {
        buffer_format(text, "A process in another PID namespace sent the signal.");
    } else {
        SCOPED(buffer_deinit) struct buffer name = files_text("/proc/%u/comm", sender);
        int length = (int)strcspn(buffer_text(&name), "\n");
        if (length)
            buffer_format(text, "%.*s (pid %u) sent the signal.", length, buffer_text(&name),
                          sender);
        else
            buffer_format(text, "Process %u sent the signal, and has ended since.", sender);
    }
}
