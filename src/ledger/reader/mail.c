#include "ledger/reader/mail.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>

#include "base/syscall.h"

/* Tickets wrap around. */
static int compare_tickets(const void *left, const void *right)
{
    return (int32_t)(((const struct mail *)left)->ticket - ((const struct mail *)right)->ticket);
}

/* A letter that is posted meanwhile waits for the next round, or it could overtake an earlier one
 * of its sender's, in a place that has been passed. */
size_t mail_collect(struct mailbox *mailbox, struct mail out[MAILBOX_PLACES])
{
    uint32_t drawn = mailbox->drawn;
    size_t count = 0;
    for (size_t i = 0; i < MAILBOX_PLACES; i++) {
        uint32_t ticket = mailbox->tickets[i];
        if (ticket % 2 == 0 || (int32_t)(ticket - drawn) > 0)
            continue;
        struct mail *mail = &out[count++];
        *mail = (struct mail){mailbox->letters[i], ticket, &mailbox->tickets[i]};
        mail->letter.text[sizeof mail->letter.text - 1] = '\0';
    }
    qsort(out, count, sizeof *out, compare_tickets);
    return count;
}

void mail_answer(struct mail *mail)
{
    _Atomic uint32_t *place = TAKE(mail->place);
    if (!place)
        return;
    *place = TICKET_NONE;
    RAW_SYSCALL(futex, (long)place, FUTEX_WAKE, INT_MAX);
}
