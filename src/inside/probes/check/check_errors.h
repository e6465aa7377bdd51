/* For `check`: finds the block that a mistake is about, and keeps each distinct one in the ledger.
 */
#pragma once

#include "engine/thread.h"
#include "ledger/layout/error_layout.h"
#include "unwind/step.h"

struct mistake {
    /* MEMORY_WILD for any access, and MEMORY_INVALID_FREE for any release that frees nothing: the
     * block that is found decides which it really is. */
    enum memory_error_kind kind;
    enum memory_access access;
    uint64_t address, size_bytes;
    uint64_t good_bytes; /* before the first forbidden one */
    uint64_t source_address;
    uint64_t earlier_bytes; /* that a routine or a system call needs before the address */
    const char *routine, *system_call, *parameter; /* or NULL */
    const struct unwind_frame *frame;              /* set by check_errors_report */
    int signal;
    bool is_fatal; /* the signal is about to end the program */
    enum error_detail detail;
    uint64_t argument, block_alignment;
    struct ledger_storage storage; /* With a kind, this settles the mistake's own. */
    uint32_t site; /* from when the mistake began, if the stack may have been damaged since */
    /* For MEMORY_UNINITIALISED, as in `struct ledger_error`. */
    enum undefined_use use;
    enum origin_kind origin_kind;
    uint32_t origin_site, origin_frame_bytes;
    uint64_t origin_frame;
    int64_t origin_offset;
};

/** Counts the mistake that the program makes at @frame. If it is new, waits until dowse has shown
 *  it. With --stop-on-error it does not return, and with a debugger it may not either: a callout
 *  then begins again, so it must report before it changes anything. See debug_after_error. */
void check_errors_report(struct engine_thread *thread, struct unwind_frame frame,
                         struct mistake mistake);

/** Fills in the block in or beside which @address lies, as for an access to it. */
void check_errors_locate(uint64_t address, struct ledger_error *out);

/** How often the program has made mistakes that are not suppressed. */
uint64_t check_errors_count(void);

/** In the child of a fork. */
void check_errors_forget(void);
