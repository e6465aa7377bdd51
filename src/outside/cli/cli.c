#include "cli/cli.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

/* Of the cli_try that is under way. */
static jmp_buf *way_back;
static struct error *trapped_error;

struct error *cli_try(void (*action)(void *), void *context)
{
    jmp_buf here;
    way_back = &here;
    if (!setjmp(here))
        action(context);
    way_back = NULL;
    return TAKE(trapped_error);
}

void cli_usage_error(const struct command *command, const char *format, ...)
{
    progress_end();
    AUTO(free) char *complaint = FORMAT_ARGUMENTS(format);
    if (way_back) {
        trapped_error = error_new("%s", complaint);
        free(complaint);
        longjmp(*way_back, 1);
    }
    fprintf(stderr, "dowse %s: %s\nSee 'dowse %s --help'.\n", command->name, complaint,
            command->name);
    exit(EXIT_USAGE);
}

void cli_check_usage(const struct command *command, struct error *error)
{
    if (error)
        cli_usage_error(command, "%s.", error->message);
}

bool cli_is_number(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")];
}

int cli_finish(struct error *error)
{
    progress_end();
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
