/* Tells process/process.h what the engine sees. The functions that have the signature of a member
 * of `struct probe` can serve as that member. */
#pragma once

#include "engine/load/modules.h"
#include "engine/probe.h"
#include "process/process.h"

/** Of a module's `probe_words`, this one holds its number in the ledger. */
enum {
    PROBE_MODULE_WORD
};

/** The name of the tool of Valgrind's that the program is told it runs under; or empty. */
extern char probe_valgrind_tool[16];

/** Makes the ledger. The probe completes its header and calls process_publish. */
bool probe_open(enum ledger_probe probe, const struct probe_start *start);

void probe_module_loaded(struct engine_module *module);
bool probe_before_exec(int folder, const char *path, struct probe_exec *out);
void probe_exec_failed(const struct probe_exec *exec);

/** The last step of `after_fork`: publishes the child's ledger, if it has one. */
void probe_finish_fork(long result);

/** The leak check takes the thread to be at @frame. @routine names the function of the probe's that
 *  it runs in place of the program's, or is NULL. */
void probe_end_within(struct engine_thread *thread, const struct engine_ending *ending,
                      const struct unwind_frame *frame, const char *routine);

static inline void probe_end(struct engine_thread *thread, const struct engine_ending *ending,
                             const struct unwind_frame *frame)
{
    probe_end_within(thread, ending, frame, NULL);
}

/** The ledger_frame of a runtime address. @module, which may be NULL, is where it lies. */
static inline uint64_t probe_frame(const struct engine_module *module, uint64_t address)
{
    uint32_t number = module ? module->probe_words[PROBE_MODULE_WORD] : 0;
    return ledger_frame(number, number ? address - module->bias : address);
}

/** After a letter that has shown an error: dowse may want the process to end there. */
void probe_exit_if_told(void);
