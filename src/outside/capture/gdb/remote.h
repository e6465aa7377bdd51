/* gdb's remote protocol for one process, all of whose threads stop together. It reads and writes no
 * descriptor: bytes come in `input`, and leave in `output`. */
#pragma once

#include "capture/gdb/monitor.h"
#include "capture/gdb/proc_files.h"

/** What the caller is to do, after it has sent the output. */
enum remote_wish {
    REMOTE_READS, /* more input */
    REMOTE_RESUMES,
    REMOTE_INTERRUPTS,
    REMOTE_DETACHES,
    REMOTE_KILLS,
};

/** The caller sets the debuggee and the monitor's first members, and zeroes the rest. */
struct remote {
    struct debuggee *debuggee;
    struct monitor monitor;
    struct buffer input, output;
    bool is_running;

    struct buffer reply, last_sent, document;
    struct proc_files files;
    bool skips_acks, names_processes, hears_of_execs;
    uint32_t chosen_tid, stepping_tid; /* by the packets Hg and Hc, or 0 */
    struct debug_plan plans[64];
    size_t plan_count;
    struct map breakpoints;             /* by address */
    struct u32_vector breakpoint_kinds; /* a bit each for software and hardware */
};

void remote_deinit(struct remote *remote);

/** Answers the packets in `input`, up to the first that needs more than an answer. */
enum remote_wish remote_serve(struct remote *remote);

/** After REMOTE_RESUMES: lets the process go on as gdb has asked. */
void remote_resume(struct remote *remote);

/* These are for a process that was running. */

/** Has gdb print @text. */
void remote_print(struct remote *remote, struct bytes text);

/** Tells of the debuggee's new stop. */
void remote_tell_stop(struct remote *remote);

/** Tells that the process was ended by @signal or, for 0, has exited with @status. */
void remote_tell_ending(struct remote *remote, unsigned signal, unsigned status);
