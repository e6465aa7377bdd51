#include "sym/pasted_address.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char openers[] = " \t\r\n([<\"'`";
static const char closers[] = " \t\r\n)]>\"'`:,;.";

const char *pasted_address_number(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 16);
    return isxdigit((unsigned char)*text) && !errno ? end : NULL;
}

static bool parse_last_number(const char *text, uint64_t *out)
{
    const char *end = pasted_address_number(text + strspn(text, " \t"), out);
    return end && !end[strspn(end, closers)];
}

bool pasted_address_parse(char *text, struct pasted_address *out)
{
    text += strspn(text, openers);
    out->name = NULL;
    char *plus = strrchr(text, '+');
    if (!parse_last_number(plus ? plus + 1 : text, &out->number))
        return false;
    while (plus && plus > text && strchr(" \t(", plus[-1]))
        plus--;
    if (plus > text) {
        *plus = '\0';
        out->name = text;
    }
    return true;
}
