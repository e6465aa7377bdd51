#include "capture/run/coverage.h"

#include "base/text.h"
#include "capture/import/caveats.h"
#include "capture/run/untrackable.h"

bool coverage_is_wanted(const struct run_options *options, const char *program)
{
    return !options->children || regexec(options->children, path_base(program), 0, NULL, 0) == 0;
}

void coverage_note_stray(struct recording *recording, const struct run_options *options,
                         const struct stray *stray, bool is_first)
{
    bool is_left_out =
        stray_is_left_out(stray) || (options->skips_execs && stray->exec_hash && !is_first);
    if (!is_left_out && (is_first || coverage_is_wanted(options, stray->program)))
        untrackable_note(recording, stray, options->probe);
}

void coverage_note_ending(struct recording *recording, const struct ledger_header *header)
{
    const struct process_info *process = &recording->process;
    AUTO(free)
    char *name = memory_format("process %u (%s)", process->pid,
                               path_base(recording_text(recording, process->executable)));
    const char *why_more = NULL;
    if (process->ending == ENDING_RUNNING)
        why_more =
            "it was still running when the first process ended. With --wait, dowse waits for it";
    else if (header->has_ended && header->ending.was_refused)
        why_more = "it went on after its seccomp filter had refused to let it exit";
    if (why_more)
        recording_add_unchecked(recording,
                                recording_format(recording, "the rest of the run of %s", name),
                                "%s", why_more);
    else if (recording->massif.is_followed && !recording->massif.moments.count &&
             process->ending != ENDING_EXEC)
        recording_add_unchecked(recording,
                                recording_format(recording, "all of the snapshots of %s", name),
                                "they are written as it ends, so those in the file are only of the "
                                "heap, and timed in milliseconds");
    else if (unchecked_lacks_leak_check(recording) && process->ending != ENDING_EXEC &&
             header->probe != PROBE_CALLS && !caveats_rule_out_leak_check(header))
        recording_add_unchecked_leaks(recording,
                                      recording_format(recording, "the leaks of %s", name), "%s",
                                      recording_text(recording, recording->why_unchecked));
    if (header->probe == PROBE_TRACKER && header->ending.has_reaped && !header->has_known_child)
        recording_add_unchecked(recording,
                                recording_format(recording, "the processes that %s started", name),
                                "it started them by system calls of its own, and the tracker never "
                                "reported from them. 'dowse check' follows such calls");
}
