#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "analysis/filter/filter.h"
#include "base/buffer.h"
#include "report/text.h"

void cli_usage_error(const struct command *command, const char *format, ...)
{
    fprintf(stderr, "dowse %s: ", command->name);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nSee 'dowse %s --help'.\n", command->name);
    exit(EXIT_USAGE);
}

void cli_check_usage(const struct command *command, struct error *error)
{
    if (error)
        cli_usage_error(command, "%s.", error->message);
}

int cli_next_option(const struct command *command, int argc, char **argv, const char *letters,
                    const struct option *options)
{
    /* The ':' makes getopt silent, and tells a missing value from an unknown option. */
    bool in_order = letters[0] == '+';
    char quiet_letters[64];
    snprintf(quiet_letters, sizeof quiet_letters, "%s:%s", in_order ? "+" : "", letters + in_order);
    int option = getopt_long(argc, argv, quiet_letters, options, NULL);
    const char *word = argv[optind - 1];
    if (option == ':')
        cli_usage_error(command, "%s needs a value", word);
    if (option != '?')
        return option;
    bool is_long = strncmp(word, "--", 2) == 0;
    if (is_long ? strcmp(word, "--help") == 0 : optopt == 'h') {
        fputs(command->help, stdout);
        exit(0);
    }
    if (is_long)
        cli_usage_error(command, "unknown option %s", word);
    cli_usage_error(command, "unknown option -%c", optopt);
}

bool cli_is_number(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")];
}

uint64_t cli_number(const struct command *command, const char *option, const char *text,
                    uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || value < least || value > most)
        cli_usage_error(command, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                        option, least, most, text);
    return value;
}

uint64_t cli_size(const struct command *command, const char *option, const char *text,
                  uint64_t least, uint64_t most)
{
    uint64_t bytes;
    if (!filter_read_size(text, &bytes) || bytes < least || bytes > most)
        cli_usage_error(command, "%s takes a size from %s to %s, such as 4k, not '%s'", option,
                        text_size(least).text, text_size(most).text, text);
    return bytes;
}

uint64_t cli_duration(const struct command *command, const char *option, const char *text,
                      const char *takes)
{
    static const struct {
        const char *name;
        double us;
    } units[] = {{"", 1e6}, {"ms", 1e3}, {"s", 1e6}, {"m", 6e7}, {"h", 3.6e9}};
    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; i < ARRAY_COUNT(units); i++)
        if (strcmp(unit, units[i].name) == 0 && number * units[i].us >= 1e3 &&
            number * units[i].us < 1e15)
            return (uint64_t)(number * units[i].us);
    cli_usage_error(command, "%s takes %s, such as 30, 0.5 or 10m, not '%s'", option, takes, text);
}

unsigned cli_choice(const struct command *command, const char *option, const char *text,
                    const char *const *choices)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (unsigned i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
        buffer_format(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    cli_usage_error(command, "%s takes %s, not '%s'", option, buffer_text(&list), text);
}

int cli_finish(struct error *error)
{
    if (!error)
        return 0;
    fprintf(stderr, "dowse: %s\n", error->message);
    error_destroy(error);
    return 1;
}

bool cli_wants_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(fileno(stream)) && !(no_colour && *no_colour);
}
