#include "capture/run/strays.h"

#include <errno.h>
#include <signal.h>

#include "base/text.h"

enum {
    /* A program that has no ledger by then will never have one. */
    START_WAIT_US = 2000000
};

struct stray *strays_find(const struct stray_vector *strays, uint32_t pid)
{
    for (size_t i = strays->count; i-- > 0;)
        if (strays->items[i].pid == pid && !strays->items[i].is_settled)
            return &strays->items[i];
    return NULL;
}

void strays_remove(struct stray_vector *strays, struct stray *stray)
{
    *stray = strays->items[--strays->count];
}

static struct stray *add(struct stray_vector *strays, uint32_t pid, const char *program)
{
    size_t index = stray_vector_push(strays, (struct stray){.pid = pid});
    text_copy(strays->items[index].program, sizeof strays->items->program, program);
    return &strays->items[index];
}

void strays_hear(struct stray_vector *strays, const struct letter *letter, uint64_t now_us)
{
    struct stray *earlier = strays_find(strays, letter->pid);
    bool was_executing = earlier && earlier->exec_hash;
    if (was_executing && letter->kind == LETTER_OBSTACLE && !earlier->obstacle) {
        earlier->obstacle = letter->value;
        return;
    }
    /* With another name, a program that went unwatched has gone on to run this one. */
    bool has_arrived = letter->kind == LETTER_STARTED && was_executing &&
                       (!letter->value || letter->value == earlier->exec_hash);
    if (has_arrived || (was_executing && letter->kind == LETTER_EXEC_FAILED))
        strays_remove(strays, earlier);
    else if (earlier)
        earlier->is_settled = true;
    if (letter->kind == LETTER_OBSTACLE) {
        add(strays, letter->pid, letter->text)->obstacle = letter->value;
    } else if (letter->kind == LETTER_EXECUTING) {
        struct stray *fresh = add(strays, letter->pid, letter->text);
        fresh->exec_hash = letter->value;
        fresh->time_us = now_us;
    }
}

void strays_add_unread(struct stray_vector *strays, uint32_t pid, const char *program,
                       int error_number)
{
    struct stray *stray = add(strays, pid, program);
    stray->obstacle = letter_obstacle(OBSTACLE_LEDGER, error_number);
    stray->is_settled = true;
}

bool strays_may_report(const struct stray_vector *strays, uint64_t now_us)
{
    VECTOR_EACH (stray, strays)
        if (stray->exec_hash && !stray->obstacle && !stray->is_settled &&
            now_us - stray->time_us < START_WAIT_US &&
            (kill((pid_t)stray->pid, 0) == 0 || errno != ESRCH))
            return true;
    return false;
}
