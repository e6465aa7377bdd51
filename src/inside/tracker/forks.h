/* Gives the child of a fork its ledger at once, however the program asks libc for one. The child of
 * a system call of the program's own gets it when it first enters the tracker. */
#pragma once

void forks_find_next(void);
void forks_start(void);
