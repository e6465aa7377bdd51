/* dowse's side of the mailbox. */
#pragma once

#include "ledger/layout/mailbox.h"

/** A copy of a letter, whose sender may be waiting. */
struct mail {
    struct letter letter; /* its text is terminated; any of the rest may be junk */
    uint32_t ticket;
    _Atomic uint32_t *place; /* NULL once it is answered */
};

/** Copies the letters that are there into @out, oldest first. Returns how many. */
size_t mail_collect(struct mailbox *mailbox, struct mail out[MAILBOX_PLACES]);

/** Lets the sender go on. Each letter needs this, and a second time does nothing. */
void mail_answer(struct mail *mail);
