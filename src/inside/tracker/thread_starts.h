/* Gives each new thread a signal stack before it runs, so that dowse hears of an overflow of its
 * stack even if it never allocates. */
#pragma once

void thread_starts_find_next(void);
