#include "ledger/writer/letters.h"

#include "base/syscall.h"
#include "base/text.h"

enum {
    NAP_MS = 100,
    CHORE_NAP_MS = 1,
};

static void nap(_Atomic uint32_t *word, uint32_t value, long time_ms)
{
    const struct timespec pause = {.tv_nsec = time_ms * 1000 * 1000};
    RAW_SYSCALL(futex, (long)word, FUTEX_WAIT, value, (long)&pause);
}

void letters_wait(const struct ledger_writer *writer, _Atomic uint32_t *word, uint32_t value)
{
    while (*word == value && ledger_is_served(writer->control))
        nap(word, value, NAP_MS);
}

void letters_ring(const struct ledger_writer *writer)
{
    writer->control->mailbox.doorbell++;
    RAW_SYSCALL(futex, (long)&writer->control->mailbox.doorbell, FUTEX_WAKE, 1);
}

/* NO_INDEX if dowse is gone. */
static uint32_t take_place(struct ledger_control *control)
{
    while (control && ledger_is_served(control)) {
        uint32_t place = 0, ticket = TICKET_NONE;
        for (; place < MAILBOX_PLACES; place++) {
            ticket = TICKET_NONE;
            if (atomic_compare_exchange_strong(&control->mailbox.tickets[place], &ticket,
                                               TICKET_WRITING))
                return place;
        }
        nap(&control->mailbox.tickets[place - 1], ticket, NAP_MS);
    }
    return NO_INDEX;
}

/* The letter is unanswered while its place has its ticket. */
struct receipt {
    _Atomic uint32_t *place; /* NULL if dowse is gone */
    uint32_t ticket;
};

static struct receipt post(const struct ledger_writer *writer, enum letter_kind kind,
                           uint32_t value, const char *text)
{
    uint32_t place = take_place(writer->control);
    if (place == NO_INDEX)
        return (struct receipt){0};
    struct mailbox *mailbox = &writer->control->mailbox;
    struct letter *letter = &mailbox->letters[place];
    letter->kind = kind;
    letter->pid = RAW_SYSCALL(getpid, 0);
    letter->ledger = writer->number;
    letter->value = value;
    text_copy(letter->text, sizeof letter->text, text ? text : "");
    uint32_t ticket = atomic_fetch_add(&mailbox->drawn, 2) + 1;
    mailbox->tickets[place] = ticket;
    letters_ring(writer);
    return (struct receipt){&mailbox->tickets[place], ticket};
}

void letters_send(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                  const char *text)
{
    post(writer, kind, value, text);
}

void letters_ask_and_work(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                          const char *text, letters_chore *chore)
{
    struct ledger_header *header = writer->number ? writer->header : NULL;
    if (header)
        header->waiting_count++;
    struct receipt receipt = post(writer, kind, value, text);
    while (receipt.place && *receipt.place == receipt.ticket && ledger_is_served(writer->control)) {
        chore = chore && chore() ? chore : NULL;
        nap(receipt.place, receipt.ticket, chore ? CHORE_NAP_MS : NAP_MS);
    }
    if (header)
        header->waiting_count--;
}

void letters_ask(const struct ledger_writer *writer, enum letter_kind kind, uint32_t value,
                 const char *text)
{
    letters_ask_and_work(writer, kind, value, text, NULL);
}
