/* The processes of a run that have no ledger: those that could not make one, and those that have
 * called exec and not been heard of since. A zeroed list is empty. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/mailbox.h"

struct stray {
    uint32_t pid;
    char program[sizeof((struct letter *)0)->text];
    uint32_t exec_hash; /* from its LETTER_EXECUTING, or 0 if it sent none */
    uint32_t obstacle;  /* a letter_obstacle, or 0 if it has named none */
    uint64_t time_us;
    bool is_settled; /* no later letter can be about it */
};

DEFINE_VECTOR(stray_vector, struct stray)

/** Whether it runs a program that the user does not want watched. */
static inline bool stray_is_left_out(const struct stray *stray)
{
    return stray->obstacle >> OBSTACLE_SHIFT == OBSTACLE_LEFT_OUT;
}

/** For each letter of a kind whose sender does not wait. */
void strays_hear(struct stray_vector *strays, const struct letter *letter, uint64_t now_us);

/** Adds a process whose ledger dowse could not read. */
void strays_add_unread(struct stray_vector *strays, uint32_t pid, const char *program,
                       int error_number);

/** What @pid has last become, if that is a stray; else NULL. */
struct stray *strays_find(const struct stray_vector *strays, uint32_t pid);
void strays_remove(struct stray_vector *strays, struct stray *stray);

/** Whether one of them is a program that may just be slow to start. */
bool strays_may_report(const struct stray_vector *strays, uint64_t now_us);
