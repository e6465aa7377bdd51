/* The words in which the tables of calls and of requests are written. Include it last.
 *
 * A rule's first word is its argument's name. Further words, such as IF, may follow its own. */
#pragma once

#include <time.h>

#include "engine/buffers/shapes.h"

/** The arguments that follow a call's own, for one value of the argument that selects. */
struct request_rule {
    uint32_t request;
    const struct argument_rule *arguments;
};

struct request_table {
    unsigned selector;
    uint32_t ignored_bits;
    const struct request_rule *rows;
    size_t count;
    const struct argument_rule *otherwise;
};

extern const struct request_table ioctl_requests, fcntl_requests, futex_requests, prctl_requests,
    arch_prctl_requests, ptrace_requests, keyctl_requests, bpf_requests, seccomp_requests,
    epoll_ctl_requests, syslog_requests, modify_ldt_requests, quotactl_requests,
    quotactl_fd_requests, fsconfig_requests, landlock_requests, semctl_requests, shmctl_requests,
    msgctl_requests, ring_register_requests;

/* clang-format off */
#define ARGUMENTS(...) (const struct argument_rule[]){__VA_ARGS__, {0}}
#define REQUEST(code, ...) {(code), ARGUMENTS(__VA_ARGS__)}
/* The last words are the rules for a request that has no row. */
#define REQUEST_TABLE(selector, ignored_bits, rows, ...) \
    {(selector), (ignored_bits), (rows), ARRAY_COUNT(rows), ARGUMENTS(__VA_ARGS__)}

#define NONE {0}
#define IGNORED {.name = ""}
#define UNKNOWN {.name = "", .use = UNDESCRIBED}
#define INT(n, ...) {.name = #n, .width = 4, __VA_ARGS__}
#define LONG(n, ...) {.name = #n, .width = 8, __VA_ARGS__}
#define SHAPED(n, u, f, ...) {.name = #n, .width = 8, .use = (u), .shape = shape_##f, __VA_ARGS__}

#define ONE(n, u, type, ...) SHAPED(n, u, one, .bytes = sizeof(type), __VA_ARGS__)
#define MANY(n, u, type, ...) SHAPED(n, u, many, .bytes = sizeof(type), __VA_ARGS__)
#define SOME(n, type, ...) SHAPED(n, OUT, some, .bytes = sizeof(type), __VA_ARGS__)
#define DATA(n, u, ...) SHAPED(n, (u) | MOVED | NEEDED, data, __VA_ARGS__)
#define VECTORS(n, u) SHAPED(n, (u) | INDIRECT | MOVED | NEEDED, vectors)
#define TEXT(n, ...) SHAPED(n, IN | NEEDED, text, __VA_ARGS__)
#define OPTIONAL_TEXT(n, ...) SHAPED(n, IN, text, __VA_ARGS__)
#define MASK(n, u, ...) ONE(n, u, uint64_t, __VA_ARGS__)
#define TIME(n, u, ...) ONE(n, u, struct timespec, __VA_ARGS__)

/* Arguments are numbered from 0. */
#define IF(argument, bits) .condition = (argument), .mask = (bits)
#define IF_GIVEN(argument) IF(argument, -1)
#define UNLESS(argument, bits) IF(argument, bits), .is_inverted = true
#define COUNTED_BY(argument) .counter_plus_one = ((argument) + 1)
#define CALLED(text) .content = (text)
#define USES_FIRST(count) .used_bytes = (count)
/* clang-format on */
