#include "base/error.h"

#include <errno.h>
#include <string.h>

#include "base/buffer.h"

struct error *error_new(const char *format, ...)
{
    struct error *error = NEW(struct error);
    error->message = FORMAT_ARGUMENTS(format);
    return error;
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    AUTO(free) char *subject = FORMAT_ARGUMENTS(format);
    struct error *error = error_new("%s: %s", subject, strerror(code));
    error->code = code;
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    AUTO(free) char *cause = error->message;
    AUTO(free) char *context = FORMAT_ARGUMENTS(format);
    error->message = memory_format("%s: %s", context, cause);
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
