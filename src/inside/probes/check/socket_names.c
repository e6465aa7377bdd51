#include "probes/check/socket_names.h"

#include <netinet/in.h>
#include <sys/un.h>

#include "base/syscall.h"

union socket_address {
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
    char terminated[sizeof(struct sockaddr_un) + 1];
};

static union socket_address address_by(long number, int fd)
{
    union socket_address address = {.terminated = ""};
    socklen_t bytes = sizeof address.local;
    raw_syscall6(number, (const long[6]){fd, (long)&address, (long)&bytes});
    return address;
}

/* The first run of zeros is left out. */
static void add_six(struct message *out, const uint8_t *bytes)
{
    bool has_gap = false;
    message_add(out, "[");
    for (size_t i = 0; i < 16;) {
        size_t end = i;
        while (!has_gap && end < 16 && !bytes[end] && !bytes[end + 1])
            end += 2;
        if (end > i) {
            message_add(out, i ? ":" : "::");
            has_gap = true;
            i = end;
        } else {
            message_format(out, "%x%s", bytes[i] << 8 | bytes[i + 1], i < 14 ? ":" : "");
            i += 2;
        }
    }
    message_add(out, "]");
}

static void add_end(struct message *out, union socket_address address)
{
    const uint8_t *four = (const uint8_t *)&address.four.sin_addr;
    if (!address.four.sin_port) {
        message_add(out, "<unbound>");
        return;
    }
    if (address.four.sin_family == AF_INET)
        message_format(out, "%u.%u.%u.%u", four[0], four[1], four[2], four[3]);
    else
        add_six(out, address.six.sin6_addr.s6_addr);
    message_format(out, ":%u", __builtin_bswap16(address.four.sin_port));
}

bool socket_names_describe(struct message *out, int fd)
{
    union socket_address own = address_by(SYS_getsockname, fd);
    unsigned family = own.local.sun_family;
    if (family == AF_UNIX) {
        message_format(out, "AF_UNIX socket %d: %s", fd,
                       own.local.sun_path[0] ? own.local.sun_path : "<unknown>");
    } else if (family == AF_INET || family == AF_INET6) {
        message_format(out, "AF_INET%s socket %d: ", family == AF_INET ? "" : "6", fd);
        add_end(out, own);
        message_add(out, " <-> ");
        add_end(out, address_by(SYS_getpeername, fd));
    } else if (family) {
        message_format(out, "pf-%u socket %d:", family, fd);
    }
    return family;
}
