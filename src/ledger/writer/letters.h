/* The sender's side of the mailbox. Safe in a signal handler and in the child of a vfork. */
#pragma once

#include "ledger/writer/writer.h"

/** Sends a letter, unless dowse is gone. @text may be NULL. */
void letters_send(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                  const char *text);

/** Sends a letter, and waits until dowse has done what it asks or is gone. */
void letters_ask(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                 const char *text);

/** Returns whether there is more to do later. */
typedef bool letters_chore(void);

/** As letters_ask, and meanwhile calls @chore every millisecond, unless that is NULL. */
void letters_ask_and_work(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                          const char *text, letters_chore *chore);

/** Has dowse look at the ledgers now, and not at its next tick. */
void letters_ring(const struct ledger_writer *writer);

/** Waits while the futex @word is @value, unless dowse is gone. */
void letters_wait(const struct ledger_writer *writer, _Atomic uint32_t *word, uint32_t value);
