#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/buffer.h"

static PRINTF_LIKE(1, 0) char *describe(const char *format, va_list arguments, const char *cause)
{
    struct buffer text = {0};
    buffer_vformat(&text, format, arguments);
    if (cause)
        buffer_format(&text, ": %s", cause);
    return buffer_text(&text);
}

struct error *error_new(const char *format, ...)
{
    struct error *error = NEW(struct error);
    va_list arguments;
    va_start(arguments, format);
    error->message = describe(format, arguments, NULL);
    va_end(arguments);
    return error;
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    struct error *error = NEW(struct error);
    va_list arguments;
    va_start(arguments, format);
    error->message = describe(format, arguments, strerror(code));
    va_end(arguments);
    error->code = code;
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    AUTO(free) char *cause = error->message;
    va_list arguments;
    va_start(arguments, format);
    error->message = describe(format, arguments, cause);
    va_end(arguments);
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
