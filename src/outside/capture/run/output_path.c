#include "capture/run/output_path.h"

#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "recording/file.h"

/* *@next is just after "%q". */
static struct error *expand_variable(const char **next, struct buffer *path)
{
    const char *end = **next == '{' ? strchr(*next, '}') : NULL;
    if (!end)
        return error_new("%%q takes the name of a variable in braces");
    AUTO(free) char *variable = memory_format("%.*s", (int)(end - *next - 1), *next + 1);
    const char *value = getenv(variable);
    if (!value)
        return error_new("the environment has no variable %s", variable);
    buffer_format(path, "%s", value);
    *next = end + 1;
    return NULL;
}

static struct error *expand(const struct output_name *name, struct buffer *path, bool *has_pid)
{
    for (const char *next = name->pattern; *next;) {
        if (*next++ != '%') {
            buffer_push(path, next[-1]);
            continue;
        }
        char letter = *next++;
        struct error *error = NULL;
        if (letter == '%')
            buffer_push(path, '%');
        else if (letter == 'p')
            buffer_format(path, "%u", name->pid);
        else if (letter == 'n' && name->sequence)
            buffer_format(path, "%u", ++*name->sequence);
        else if (letter == 'q')
            error = expand_variable(&next, path);
        else
            error = error_new("only %%p, %s%%q{VARIABLE} and %%%% have a meaning",
                              name->sequence ? "%n, " : "");
        if (error)
            return error_context(error, "cannot name the %s '%s'",
                                 name->sequence ? "file" : "recording", name->pattern);
        *has_pid |= letter == 'p';
    }
    return NULL;
}

struct error *output_path_expand(const struct output_name *name, char **out)
{
    if (!name->pattern) {
        *out = memory_format("%.200s.%u.dowse", basename(name->program), name->pid);
        return NULL;
    }
    SCOPED(buffer_deinit) struct buffer path = {0};
    bool has_pid = false;
    struct error *error = expand(name, &path, &has_pid);
    if (error)
        return error;
    const char *text = buffer_text(&path);
    struct stat status;
    if (name->is_first || has_pid)
        *out = memory_string(text);
    else if (stat(text, &status) == 0 && !S_ISREG(status.st_mode))
        *out = NULL;
    else
        *out = memory_format("%s.%u", text, name->pid);
    return NULL;
}

struct error *output_path_of(const char *pattern, bool is_first, const struct recording *recording,
                             char **out)
{
    struct output_name name = {pattern, recording_program(recording), recording->process.pid,
                               is_first, NULL};
    return output_path_expand(&name, out);
}

struct error *output_path_save(const char *pattern, bool is_first,
                               const struct recording *recording, char **out)
{
    AUTO(free) char *path = NULL;
    struct error *error = output_path_of(pattern, is_first, recording, &path);
    if (!error && path && !(error = recording_save(recording, path)))
        *out = TAKE(path);
    return error;
}
