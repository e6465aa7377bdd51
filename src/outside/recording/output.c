#include "recording/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    MOST_LINKS = 40
};

struct output {
    const char *path;
    char *target;    /* the path with its links followed */
    char *temporary; /* beside the target; NULL when writing in place, and once committed */
    int fd;
    FILE *stream;               /* or NULL */
    struct error *stream_error; /* its first */
};

static struct error *cannot_write(const char *path)
{
    return error_errno("cannot write %s", path);
}

static char *path_beside(const char *path, const char *name)
{
    return memory_format("%.*s%s", (int)(path_base(path) - path), path, name);
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
    char *target = memory_string(path);
    for (int i = 0; i < MOST_LINKS; i++) {
        char link[PATH_MAX];
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0)
            break;
        link[length] = '\0';
        AUTO(free) char *previous = target;
        target = path_beside(link[0] == '/' ? "" : previous, link);
    }
    return target;
}

static struct error *inspect(const char *path, bool *in_place)
{
    struct stat status;
    *in_place = false;
    if (stat(path, &status) != 0)
        return errno == ENOENT && *path ? NULL : cannot_write(path);
    if (S_ISDIR(status.st_mode) || S_ISSOCK(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENXIO;
        return cannot_write(path);
    }
    *in_place = !S_ISREG(status.st_mode);
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 ? NULL : cannot_write(path);
}

struct error *output_check(const char *path)
{
    bool in_place;
    struct error *error = inspect(path, &in_place);
    if (error || in_place)
        return error;
    AUTO(output_destroy) struct output *output = NULL;
    return output_open(path, &output);
}

struct error *output_open(const char *path, struct output **out)
{
    bool in_place;
    struct error *error = inspect(path, &in_place);
    if (error)
        return error;
    AUTO(output_destroy) struct output *output = NEW(struct output);
    output->path = path;
    if (in_place) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    } else {
        output->target = follow_links(path);
        output->temporary = path_beside(output->target, ".dowse-XXXXXX");
        output->fd = mkostemp(output->temporary, O_CLOEXEC);
    }
    if (output->fd < 0) {
        error = cannot_write(path);
        free(TAKE(output->temporary));
        return error;
    }
    *out = TAKE(output);
    return NULL;
}

static struct error *write_all(struct output *output, const char *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = write(output->fd, bytes + done, count - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            return cannot_write(output->path);
    }
    return NULL;
}

struct error *output_write(struct output *output, const void *bytes, size_t count)
{
    /* The kernel sends these to the writing thread, so other threads need not know. */
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGXFSZ);
    sigaddset(&fatal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    struct error *error = write_all(output, bytes, count);
    while (error && sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static ssize_t write_for_stream(void *cookie, const char *bytes, size_t count)
{
    struct output *output = cookie;
    if (!output->stream_error)
        output->stream_error = output_write(output, bytes, count);
    return (ssize_t)count;
}

FILE *output_stream(struct output *output)
{
    if (!output->stream)
        output->stream =
            fopencookie(output, "w", (cookie_io_functions_t){.write = write_for_stream});
    return output->stream;
}

struct error *output_commit(struct output *output)
{
    if (output->stream)
        fflush(output->stream);
    if (output->stream_error)
        return TAKE(output->stream_error);
    int closed = close(output->fd);
    output->fd = -1;
    if (closed != 0 || (output->temporary && rename(output->temporary, output->target) != 0))
        return cannot_write(output->path);
    free(TAKE(output->temporary));
    return NULL;
}

void output_destroy(struct output *output)
{
    if (output->stream)
        fclose(output->stream);
    error_destroy_cleanup(&output->stream_error);
    close_cleanup(&output->fd);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->target);
    free(output);
}
