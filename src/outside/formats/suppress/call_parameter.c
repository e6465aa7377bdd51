#include "formats/suppress/call_parameter.h"

#include <stdio.h>
#include <string.h>

#include "base/glob.h"
#include "base/text.h"

enum {
    DETAIL_BYTES = 128
};

/* The length of the argument's own name, which a field's name starts with. */
static int argument_length(const char *name)
{
    return strcspn(name, ".[-");
}

const char *call_parameter_memcheck_call(const char *call, const char *name)
{
    static const struct {
        const char *call, *memcheck_call;
        const char *arguments; /* each between spaces; NULL for all */
    } spellings[] = {
        {"accept", "socketcall.accept", " addr addrlen_in "},
        {"accept4", "socketcall.accept", " addr addrlen_in "},
        {"bind", "socketcall.bind", " my_addr "},
        {"connect", "socketcall.connect", " serv_addr "},
        {"getpeername", "socketcall.getpeername", " name namelen_in "},
        {"getsockname", "socketcall.getsockname", " name namelen_in "},
        {"getsockopt", "socketcall.getsockopt", " optval optlen "},
        {"recvfrom", "socketcall.recvfrom", " buf from fromlen_in "},
        {"sendto", "socketcall.sendto", " msg to "},
        {"setsockopt", "socketcall.setsockopt", " optval "},
        {"socketpair", "socketcall.socketpair", " sv "},
        {"recvmmsg", "recvmsg", " mmsg "},
        {"sendmmsg", "sendmsg", " mmsg "},
        {"signalfd4", "signalfd", " sigmask "},
        {"newfstatat", "fstatat", NULL},
    };
    char argument[DETAIL_BYTES];
    snprintf(argument, sizeof argument, " %.*s ", argument_length(name), name);
    for (size_t i = 0; i < ARRAY_COUNT(spellings); i++)
        if (strcmp(call, spellings[i].call) == 0 &&
            (!spellings[i].arguments || strstr(spellings[i].arguments, argument)))
            return spellings[i].memcheck_call;
    return call;
}

static bool matches_form(const char *pattern, const char *call, const char *name, int length,
                         const char *ending)
{
    char detail[DETAIL_BYTES];
    snprintf(detail, sizeof detail, "%s(%.*s%s)", call, length, name, ending);
    return glob_matches(pattern, detail);
}

/* Memcheck names a field even where its bytes are forbidden, and for ioctl the request. */
static bool names_field(const char *pattern, const char *call, const char *name)
{
    char start[DETAIL_BYTES];
    snprintf(start, sizeof start, "%s(%s", call, strcmp(call, "ioctl") == 0 ? "" : name);
    const char *rest = after_prefix(pattern, start);
    return rest && *rest && (ends_with(start, "(") || strchr(".[-_", *rest));
}

static bool matches_as(const struct call_parameter *parameter, const char *call,
                       const char *pattern)
{
    const char *name = parameter->name;
    const char *index = ends_with(name, "]") ? strrchr(name, '[') : NULL;
    return matches_form(pattern, call, name, strlen(name), "") ||
           (index && matches_form(pattern, call, name, index - name, "[...]")) ||
           (parameter->is_whole ? names_field(pattern, call, name)
                                : matches_form(pattern, call, name, argument_length(name), ""));
}

bool call_parameter_matches(const struct call_parameter *parameter, const char *pattern)
{
    return parameter->call &&
           (matches_as(parameter, parameter->call, pattern) ||
            matches_as(parameter, call_parameter_memcheck_call(parameter->call, parameter->name),
                       pattern));
}

const char *call_parameter_memcheck_routine(const char *routine)
{
    static const char *const names[][2] = {{"new", "__builtin_new"},
                                           {"new[]", "__builtin_vec_new"},
                                           {"aligned_alloc", "memalign"},
                                           {"posix_memalign", "memalign"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(routine, names[i][0]) == 0)
            return names[i][1];
    return routine;
}
