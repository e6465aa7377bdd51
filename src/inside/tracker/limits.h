/* Shows the program its own limits on memory. ledger/writer/footprint.h keeps them. */
#pragma once

/** Takes over the C library's functions for limits, and so its own uses of them too. */
void limits_start(void);

/** Serves getrlimit, setrlimit or prlimit64 for the program's `syscall`. */
long limits_call(long number, long first, long second, long third, long fourth);
