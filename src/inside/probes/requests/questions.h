/* Passes a client request on to dowse, through the ledger's `request` section. */
#pragma once

#include "engine/thread.h"
#include "ledger/layout/request_layout.h"
#include "ledger/writer/letters.h"

/** Valgrind numbers threads from 1, and uses a number again as the engine does a record. */
uint32_t questions_thread_number(const struct engine_thread *thread);

/** Takes the engine's lock until questions_end, and describes @thread in the section, which it
 *  returns with no text and no frames. NULL if the process has no ledger. */
struct request_section *questions_begin(const struct engine_thread *thread);
void questions_end(void);

/** Puts the thread's stack in the section's `frames`. */
void questions_add_stack(const struct engine_thread *thread);

/** Waits for dowse, and returns whether it has done what was asked. */
bool questions_ask(enum client_question question);

/** Called about every millisecond while a thread waits for QUESTION_MONITOR, unless it is NULL. */
extern letters_chore *questions_monitor_chore;
