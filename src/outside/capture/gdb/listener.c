#include "capture/gdb/listener.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    NAP_MS = 20
};

/* On Linux the file gets the mode of the socket, so there is no moment when others can connect. */
struct error *listener_open(const char *path, int *out)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof address.sun_path, path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) != 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 1) != 0) {
        struct error *error = error_errno("cannot make gdb's socket %s", path);
        close_cleanup(&fd);
        return error;
    }
    *out = fd;
    return NULL;
}

/* A script may take the socket's appearing for a sign to connect, so this makes none. */
struct error *listener_check_path(const char *given, char **out)
{
    AUTO(free) char *here = *given == '/' ? NULL : getcwd(NULL, 0);
    AUTO(free) char *path = here ? memory_format("%s/%s", here, given) : memory_string(given);
    const size_t most = sizeof((struct sockaddr_un *)0)->sun_path - 1;
    if (strlen(path) > most && strlen(given) + 2 <= most) {
        free(path);
        path = memory_format("./%s", given);
    }
    if (strlen(path) > most)
        return error_new("the path of gdb's socket, %s, has more than %zu bytes", path, most);
    for (const char *letter = path; *letter; letter++)
        if (*letter == ':' || (unsigned char)*letter < ' ' || (*letter == ' ' && !letter[1]))
            return error_new("gdb cannot connect to a path with a colon, a control character or a "
                             "space at its end");
    struct stat status;
    if (lstat(path, &status) == 0)
        return error_new("cannot make gdb's socket: %s exists already", path);
    AUTO(free) char *folder = memory_format("%.*s.", (int)(path_base(path) - path), path);
    if (access(folder, W_OK | X_OK) != 0)
        return error_errno("cannot make gdb's socket %s", path);
    *out = TAKE(path);
    return NULL;
}

int listener_accept(int listener)
{
    if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, NAP_MS) <= 0)
        return -1;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.uid == geteuid())
        return fd;
    close_cleanup(&fd);
    return -1;
}
