#include "base/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What @unit multiplies by; 0 if it is none. */
static uint64_t size_scale(const char *unit)
{
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    static const char prefixes[] = "kmgt";
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit++));
    if (!prefix || (*unit && strcasecmp(unit, "b") != 0 && strcasecmp(unit, "ib") != 0))
        return 0;
    return 1ULL << 10 * (prefix - prefixes + 1);
}

static bool read_exactly(const char *text, bool is_size, uint64_t *out)
{
    bool hexadecimal = strncasecmp(text, "0x", 2) == 0;
    text += hexadecimal ? 2 : 0;
    __uint128_t value = 0, divisor = 1;
    bool fraction = false, any = false;
    for (; value <= UINT64_MAX && divisor <= UINT64_MAX; text++) {
        int digit = tolower((unsigned char)*text);
        if (digit == '.' && any && !fraction && !hexadecimal) {
            fraction = true;
        } else if (hexadecimal ? isxdigit(digit) : isdigit(digit)) {
            value =
                value * (hexadecimal ? 16 : 10) + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
            divisor *= fraction ? 10 : 1;
            any = true;
        } else {
            uint64_t scale = is_size || !*text ? size_scale(text) : 0;
            *out = value * scale / divisor;
            return any && scale && value * scale / divisor <= UINT64_MAX &&
                   (scale > 1 || value % divisor == 0);
        }
    }
    return false;
}

bool units_read_count(const char *text, uint64_t *count)
{
    return read_exactly(text, false, count);
}

bool units_read_size(const char *text, uint64_t *bytes)
{
    return read_exactly(text, true, bytes);
}

bool units_read_duration(const char *text, uint64_t *microseconds)
{
    static const struct {
        const char *name;
        long double us;
    } units[] = {{"us", 1},  {"ms", 1e3},  {"s", 1e6},  {"", 1e6},
                 {"m", 6e7}, {"min", 6e7}, {"h", 3.6e9}};
    char *unit;
    long double number = strtold(text, &unit);
    for (size_t i = 0; unit != text && number >= 0 && i < ARRAY_COUNT(units); i++) {
        /* A decimal fraction may be stored a little short, which must not cost a microsecond. */
        long double us = number * units[i].us + 1e-4;
        if (strcasecmp(unit, units[i].name) == 0 && us <= UINT64_MAX) {
            *microseconds = (uint64_t)us;
            return true;
        }
    }
    return false;
}
