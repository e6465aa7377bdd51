/* The ways in which an entry may name the parameter of a system call. */
#pragma once

#include "base/macros.h"

struct call_parameter {
    const char *call, *name; /* as an error has them: "sendmsg" and "msg.msg_iov[0]"; or NULL */
    bool is_whole;           /* it stands for every field that its argument leads to */
};

/** What Memcheck calls @call when it speaks of the memory that @name stands for:
 *  "socketcall.sendto" for "sendto" and "msg". The result is @call or a constant. */
const char *call_parameter_memcheck_call(const char *call, const char *name);

/** Whether @pattern, the glob of an entry such as "write(buf)", names @parameter. */
bool call_parameter_matches(const struct call_parameter *parameter, const char *pattern);

/** What Memcheck calls a function of the allocator's when it names one of its arguments. */
const char *call_parameter_memcheck_routine(const char *routine);
