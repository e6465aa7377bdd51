#include "capture/run/strays.h"

#include <errno.h>
#include <signal.h>

enum {
    /* A program that has no ledger by then will never have one. */
    START_WAIT_US = 2000000
};

static struct stray *find_unsettled(const struct stray_vector *strays, uint32_t pid)
{
    for (size_t i = strays->count; i-- > 0;)
        if (strays->items[i].letter.pid == pid && !strays->items[i].is_settled)
            return &strays->items[i];
    return NULL;
}

static void drop(struct stray_vector *strays, struct stray *stray)
{
    *stray = strays->items[--strays->count];
}

void strays_hear(struct stray_vector *strays, const struct letter *letter, uint64_t now_us)
{
    struct stray *earlier = find_unsettled(strays, letter->pid);
    bool was_executing = earlier && earlier->letter.kind == LETTER_EXECUTING;
    /* With another name, a program that went unwatched has gone on to run this one. */
    bool has_arrived = letter->kind == LETTER_STARTED && was_executing &&
                       (!letter->value || letter->value == earlier->letter.value);
    bool has_turned_back = letter->kind == LETTER_EXEC_FAILED || letter->kind == LETTER_UNWATCHED;
    if (has_arrived || (was_executing && has_turned_back))
        drop(strays, earlier);
    else if (earlier)
        earlier->is_settled = true;
    if (letter->kind == LETTER_EXECUTING || letter->kind == LETTER_UNWATCHED)
        stray_vector_push(strays, (struct stray){*letter, now_us, false});
}

bool strays_take(struct stray_vector *strays, uint32_t pid, struct stray *out)
{
    struct stray *stray = find_unsettled(strays, pid);
    if (stray) {
        *out = *stray;
        drop(strays, stray);
    }
    return stray != NULL;
}

bool strays_may_report(struct stray_vector *strays, uint64_t now_us)
{
    VECTOR_EACH (stray, strays)
        if (stray->letter.kind == LETTER_EXECUTING && !stray->is_settled &&
            now_us - stray->time_us < START_WAIT_US &&
            (kill((pid_t)stray->letter.pid, 0) == 0 || errno != ESRCH))
            return true;
    return false;
}
