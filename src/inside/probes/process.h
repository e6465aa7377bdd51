/* What every probe does with the ledger of its process. The functions that have the signature of a
 * member of `struct probe` can serve as that member. */
#pragma once

#include "engine/load/modules.h"
#include "engine/probe.h"
#include "ledger/writer/writer.h"
#include "unwind/step.h"

/** Of a module's `probe_words`, this one holds its number in the ledger. */
enum {
    PROCESS_MODULE_WORD
};

extern struct ledger_writer process_ledger;

/** False in a forked child that could not make a ledger, which then must not be touched. */
extern bool process_has_ledger;

/** Makes the ledger. The probe completes its header and calls process_publish. */
bool process_open(const char *settings, const char *executable, char *const *arguments);

/** The same in the child of a fork: see ledger_writer_reopen. */
bool process_reopen(void);
void process_publish(void);

void process_module_loaded(struct engine_module *module);
void process_before_fork(void);
void process_exec(const char *path);
void process_warn(const char *sentence);

/** Tells dowse how the process ends, and waits for its answer. The leak check takes the thread to
 * be at @frame. */
void process_ending(struct engine_thread *thread, const struct engine_ending *ending,
                    const struct unwind_frame *frame);

/** The ledger_frame of a runtime address. @module, which may be NULL, is where it lies. */
static inline uint64_t process_frame(const struct engine_module *module, uint64_t address)
{
    uint32_t number = module ? module->probe_words[PROCESS_MODULE_WORD] : 0;
    return ledger_frame(number, number ? address - module->bias : address);
}
