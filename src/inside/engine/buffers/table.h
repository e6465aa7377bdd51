/* The arguments of every system call. */
#pragma once

#include "engine/buffers/walk.h"

struct call_rules {
    const char *name; /* NULL for a call that is not in the table, which then has no arguments */
    const struct argument_rule *arguments[6];
    unsigned count;
};

/** For `ioctl` and its kin, the rules are those of the request that @call makes. */
void table_find(const struct system_call *call, struct call_rules *out);
