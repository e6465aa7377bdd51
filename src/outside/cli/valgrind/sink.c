#include "cli/valgrind/sink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "capture/run/output_path.h"
#include "cli/options.h"
#include "recording/output.h"

enum {
    DEFAULT_PORT = 1500
};

static struct error *expand(const char *pattern, uint32_t pid, uint32_t *sequence, char **out)
{
    return output_path_expand(&(struct output_name){pattern, "", pid, true, sequence}, out);
}

static int connect_to(const char *text)
{
    AUTO(free) char *host = memory_string(text);
    char *port = strchr(host, ':');
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(DEFAULT_PORT)};
    if (port) {
        *port++ = '\0';
        address.sin_port = htons(options_count(
            (struct cli_value){&valgrind_command, "a socket's port", port}, 1, 65535));
    }
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
        cli_usage_error(&valgrind_command,
                        "a socket is an IPv4 address and a port, such as 127.0.0.1:1500, not '%s'",
                        text);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, &address, sizeof address) == 0)
        return fd;
    fprintf(stderr, "dowse-valgrind: cannot connect to %s: %s. The report goes here instead.\n",
            text, strerror(errno));
    close_cleanup(&fd);
    return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
}

/* Takes over @fd. If a standard stream is closed, it must stay free for the program. */
static FILE *stream_of(struct valgrind_sink *sink, int fd)
{
    int high = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    FILE *stream = high < 0 ? NULL : fdopen(high, "w");
    int code = errno;
    close_cleanup(&fd);
    if (stream)
        setvbuf(stream, sink->buffer, _IOFBF, sizeof sink->buffer);
    errno = code;
    return stream;
}

static struct error *open_file(struct valgrind_sink *sink, const char *pattern, uint32_t *sequence)
{
    AUTO(free) char *path = NULL, *other = NULL;
    sink->sequence = *sequence;
    struct error *error =
        expand(pattern, 2, &(uint32_t){*sequence}, &other) ?: expand(pattern, 1, sequence, &path);
    if (error)
        return error;
    if (strcmp(path, other) != 0) {
        /* The program is not to run if its report could go nowhere. */
        AUTO(free) char *own = NULL;
        sink->pattern = pattern;
        return expand(pattern, getpid(), &(uint32_t){sink->sequence}, &own) ?: output_check(own);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    sink->shared = fd < 0 ? NULL : stream_of(sink, fd);
    return sink->shared ? NULL : error_errno("cannot write to %s", path);
}

struct error *valgrind_sink_open(struct valgrind_sink *sink, const struct valgrind_output *output,
                                 uint32_t *sequence)
{
    if (output->pattern)
        return open_file(sink, output->pattern, sequence);
    if (!output->address && output->fd < 0)
        return NULL;
    sink->shared = stream_of(sink, output->address ? connect_to(output->address)
                                                   : fcntl(output->fd, F_DUPFD_CLOEXEC, 3));
    /* A daemon's starter may have closed standard error. */
    return sink->shared || output->address || output->fd == STDERR_FILENO
               ? NULL
               : error_errno("cannot write to descriptor %d", output->fd);
}

struct error *valgrind_sink_begin(struct valgrind_sink *sink, uint32_t pid, bool starts_anew,
                                  FILE **out)
{
    *out = sink->shared;
    if (!sink->pattern)
        return NULL;
    AUTO(free) char *path = NULL;
    struct error *error = expand(sink->pattern, pid, &(uint32_t){sink->sequence}, &path);
    if (error)
        return error;
    size_t count = sink->started_files.texts.count;
    bool is_new = strings_intern(&sink->started_files, path) > count;
    *out = fopen(path, is_new || starts_anew ? "we" : "ae");
    return *out ? NULL : error_errno("cannot write to %s", path);
}

struct error *valgrind_sink_end(const struct valgrind_sink *sink, FILE *out)
{
    /* Nobody need read a pipe or a socket to its end. */
    if (!out || (sink->pattern ? fclose(out) : fflush(out)) == 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return NULL;
    return error_errno("cannot write the report");
}

void valgrind_sink_close(struct valgrind_sink *sink)
{
    if (sink->shared)
        fclose(TAKE(sink->shared));
}
