/* A watched process, from its start to its end: what the tracker and every probe do with its
 * ledger. None of this uses libc's state. */
#pragma once

#include <signal.h>

#include "base/bytes.h"
#include "ledger/writer/block_table.h"
#include "ledger/writer/letters.h"
#include "unwind/step.h"

extern __attribute__((visibility("hidden"))) struct watched_process {
    struct ledger_writer ledger;
    bool has_ledger; /* without one, the ledger's memory must not be touched */
    pid_t pid;
    const char *executable;
    uint32_t depth_limit;
    _Atomic uint32_t unload_count; /* whatever was learnt about an address before one is void */
    struct block_table blocks;
} process;

/** Joins the run that @setting, the value of DOWSE_RUN, names, and makes a ledger. The caller
 *  completes its header and calls process_publish. */
bool process_open(const char *setting, enum ledger_probe probe, const char *executable,
                  char *const *arguments);

/** @executed_as is the name that was given to exec; NULL if that is unknown, and after a fork. */
void process_publish(const char *executed_as);

/** In place of process_publish: tells dowse that this process goes unwatched. */
void process_give_up(enum obstacle obstacle, int error_number);

/** Just before a fork, so that dowse waits for the child. */
void process_expect_child(void);

/** Once for each of those: in the child when it has published or given up, or in the parent if the
 *  fork has failed. */
void process_stop_expecting(void);

/** Counts a live block for the thread whose site it has. */
typedef void block_counter(const struct live_block *block);

/** In the child of a fork: makes its ledger, and counts what it has inherited, as inheritance.h
 *  describes. The caller then calls process_publish. */
bool process_reopen(block_counter *count);

/** Notes that dowse has seen a child of this process begin. Safe in the child of a vfork. */
void process_note_child(void);

/** The ledger's number for a module, or 0 if there is no room. Safe in a signal handler. */
uint32_t process_add_module(const char *path, struct bytes build_id, bool is_loader);

/** Keeps a sentence for the report. */
void process_warn(const char *sentence);

/** Keeps an entry for the recording's `unchecked`, unless it is there. */
void process_note_unchecked(const char *what, const char *why);

struct process_ending {
    const struct unwind_frame *frame; /* where the leak check takes the thread to be */
    const void *vector_words;         /* if they, and the scratch registers, count; else NULL */
    uint64_t thread_pointer;
    bool by_signal;
    int code;
    const struct ledger_signal *signal; /* or NULL */
};

/** Has all but the registers and the processor's own words. */
struct ledger_signal process_describe_signal(const siginfo_t *info);

/** Tells dowse how the process ends, and waits while it looks for leaks. */
void process_end(struct process_ending how);
