/* The processes of a run that have no ledger: those that could not make one, and those that have
 * called exec and not been heard of since. A zeroed list is empty. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/mailbox.h"

struct stray {
    struct letter letter; /* its LETTER_EXECUTING or its LETTER_UNWATCHED */
    uint64_t time_us;
    bool is_settled; /* no later letter can be about it */
};

DEFINE_VECTOR(stray_vector, struct stray)

/** For each letter of a kind whose sender does not wait. */
void strays_hear(struct stray_vector *strays, const struct letter *letter, uint64_t now_us);

/** Takes out what @pid has last become, if that is a stray. */
bool strays_take(struct stray_vector *strays, uint32_t pid, struct stray *out);

/** Whether one of them is a program that may just be slow to start. */
bool strays_may_report(struct stray_vector *strays, uint64_t now_us);
