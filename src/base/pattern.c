#include "base/pattern.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_NESTING = 64,
    MOST_COPIES = 500 /* the characters that repeats add */
};

/* Returns the last character of the bracket expression at @open. */
static const char *skip_brackets(const char *open)
{
    const char *next = open + 1 + (open[1] == '^');
    for (next += *next == ']'; *next && *next != ']'; next++) {
        if (*next != '[' || !next[1] || !strchr(":.=", next[1]))
            continue;
        const char closing[] = {next[1], ']', '\0'};
        const char *end = strstr(next + 2, closing);
        next = end ? end + 1 : next;
    }
    return next - !*next;
}

/* The larger bound of "{3,8}". Moves *@next to the last of them. */
static uint64_t read_interval(const char **next)
{
    char *end;
    uint64_t most = strtoul(*next + 1, &end, 10);
    if (*end == ',')
        most = max_u64(most, strtoul(end + 1, &end, 10));
    *next = end - (*end != '}');
    return min_u64(most, MOST_COPIES + 1);
}

static struct error *check_size(const char *text)
{
    uint64_t starts[MOST_NESTING], depth = 0, size = 0, last = 0, copies = 0, anchor_end = 0;
    for (const char *next = text; *next; next++) {
        if (*next == '(') {
            if (depth == MOST_NESTING)
                return error_new("its parentheses nest more than %d deep", MOST_NESTING);
            starts[depth++] = size;
        } else if (*next == ')' && depth) {
            last = ++size - starts[--depth];
        } else if (strchr("+*?{", *next)) {
            if (*next != '?' && anchor_end > size - last)
                return error_new("it repeats an anchor, such as ^ or \\b");
            uint64_t more = 1 + last * (*next == '{' ? read_interval(&next) : *next == '+');
            size += more;
            last += more;
            if ((copies += more) > MOST_COPIES)
                return error_new("its repeats come to more than %d characters", MOST_COPIES);
        } else {
            if (strchr("^$", *next) || (*next == '\\' && strchr("bB<>`'", next[1])))
                anchor_end = size + 1;
            next = *next == '[' ? skip_brackets(next) : next + (*next == '\\' && next[1]);
            size += last = 1;
        }
    }
    return NULL;
}

struct error *pattern_compile(regex_t *out, const char *text)
{
    struct error *error = check_size(text);
    int problem = error ? 0 : regcomp(out, text, REG_EXTENDED | REG_NOSUB);
    if (!problem)
        return error;
    char why[128];
    regerror(problem, out, why, sizeof why);
    return error_new("%s", why);
}
