#include "engine/buffers/shapes.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/filter.h>
#include <linux/netlink.h>

/* The fields that the kernel always heeds, in the families that have them at fixed places. */
static const struct {
    const char *suffix;
    sa_family_t family;
    uint8_t offset, bytes;
} address_fields[] = {
    {".sin_port", AF_INET, MEMBER_AT(0, struct sockaddr_in, sin_port)},
    {".sin_addr", AF_INET, MEMBER_AT(0, struct sockaddr_in, sin_addr)},
    {".sin6_port", AF_INET6, MEMBER_AT(0, struct sockaddr_in6, sin6_port)},
    {".sin6_addr", AF_INET6, MEMBER_AT(0, struct sockaddr_in6, sin6_addr)},
    {".nl_pid", AF_NETLINK, MEMBER_AT(0, struct sockaddr_nl, nl_pid)},
    {".nl_groups", AF_NETLINK, MEMBER_AT(0, struct sockaddr_nl, nl_groups)},
};

/* A name that starts with a NUL is abstract, and then all its bytes count. */
static void use_unix_path(const struct buffer_walk *walk, uint64_t path, uint64_t room)
{
    uint64_t bytes = walk_text_bytes(path, room);
    walk_field(walk, ".sun_path", path, bytes == 1 ? room : bytes);
}

void walk_socket_address(const struct buffer_walk *walk, uint64_t address, uint64_t bytes)
{
    if (walk->pass != PASS_USED || !address || bytes < sizeof(sa_family_t) ||
        bytes > sizeof(struct sockaddr_storage))
        return;
    uint64_t family = walk_number(address, sizeof(sa_family_t));
    walk_field(walk, ".sa_family", address, sizeof(sa_family_t));
    for (size_t i = 0; i < ARRAY_COUNT(address_fields); i++)
        if (address_fields[i].family == family &&
            address_fields[i].offset + address_fields[i].bytes <= bytes)
            walk_field(walk, address_fields[i].suffix, address + address_fields[i].offset,
                       address_fields[i].bytes);
    if (family == AF_UNIX)
        use_unix_path(walk, address + sizeof(sa_family_t), bytes - sizeof(sa_family_t));
    struct sockaddr_in6 wide;
    if (family == AF_INET6 && bytes >= sizeof wide && program_read(&wide, address, sizeof wide) &&
        IN6_IS_ADDR_LINKLOCAL(&wide.sin6_addr))
        walk_field(walk, ".sin6_scope_id", MEMBER_AT(address, struct sockaddr_in6, sin6_scope_id));
}

void shape_socket_address(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, walk->count, COPIED);
    walk_socket_address(walk, value, walk->count);
}

/* With MSG_TRUNC a stream's bytes are thrown away, so there need be no room for them. */
void shape_received_data(const struct buffer_walk *walk, uint64_t value)
{
    walk_data(walk, value, walk->count, 0,
              walk->call->arguments[3] & MSG_TRUNC ? OUT : OUT | NEEDED);
}

/* Data of other levels may be a structure of which only a part matters, such as in_pktinfo. */
static void use_controls(const struct buffer_walk *walk, struct range controls)
{
    struct cmsghdr head;
    for (uint64_t at = controls.start; at + sizeof head <= controls.end;
         at += CMSG_ALIGN(head.cmsg_len)) {
        walk_bytes(walk, at, sizeof head, USED);
        if (!program_read(&head, at, sizeof head) || head.cmsg_len < sizeof head ||
            head.cmsg_len > controls.end - at)
            return;
        uint64_t bytes = head.cmsg_len - sizeof head;
        if (head.cmsg_level == SOL_SOCKET || bytes <= sizeof(int))
            walk_bytes(walk, at + sizeof head, bytes, USED);
    }
}

static void use_header(const struct buffer_walk *walk, uint64_t at, const struct msghdr *message)
{
    walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_name), USED);
    if (message->msg_name)
        walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_namelen), USED);
    if (message->msg_iovlen)
        walk_bytes(walk, at + offsetof(struct msghdr, msg_iov), sizeof(void *), USED);
    walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_iovlen), USED);
    if (message->msg_controllen)
        walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_control), USED);
    if (message->msg_control)
        walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_controllen), USED);
}

static void walk_sent_extras(const struct buffer_walk *walk, const struct msghdr *message)
{
    uint64_t name = (uintptr_t)message->msg_name, controls = (uintptr_t)message->msg_control;
    walk_bytes(walk, name, message->msg_namelen, COPIED);
    walk_bytes(walk, controls, message->msg_controllen, COPIED);
    if (walk->pass != PASS_USED)
        return;
    struct buffer_walk inner = walk_within(walk, ".msg_name", NO_INDEX);
    walk_socket_address(&inner, name,
                        min_u64(message->msg_namelen, sizeof(struct sockaddr_storage)));
    inner = walk_within(walk, ".msg_control", NO_INDEX);
    if (controls && message->msg_controllen <= INT32_MAX)
        use_controls(&inner, range_at(controls, message->msg_controllen));
}

static void walk_received_extras(const struct buffer_walk *walk, uint64_t at,
                                 const struct msghdr *message, uint8_t *name_room_bytes)
{
    uint64_t name_bytes = message->msg_namelen;
    if (walk->pass == PASS_NOTED)
        *name_room_bytes = min_u64(name_bytes, sizeof(struct sockaddr_storage));
    if (walk->pass == PASS_WRITTEN && !walk->is_ahead)
        name_bytes = min_u64(name_bytes, *name_room_bytes);
    if (message->msg_name)
        walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_namelen), FILLED);
    walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_controllen), FILLED);
    walk_bytes(walk, MEMBER_AT(at, struct msghdr, msg_flags), FILLED);
    walk_bytes(walk, (uintptr_t)message->msg_name, name_bytes, OUT);
    walk_bytes(walk, (uintptr_t)message->msg_control, message->msg_controllen, OUT);
}

/* @index is the message's among those of the call. */
static void walk_message(const struct buffer_walk *walk, uint64_t at, size_t index)
{
    struct msghdr message;
    bool is_received = walk->rule->use & ROOM;
    walk_bytes(walk, at, sizeof message, COPIED | NEEDED);
    if (!at || !program_read(&message, at, sizeof message))
        return;
    if (walk->pass == PASS_USED)
        use_header(walk, at, &message);
    if (is_received)
        walk_received_extras(walk, at, &message,
                             &walk->thread->buffer_notes.name_room_bytes[index]);
    else
        walk_sent_extras(walk, &message);
    struct buffer_walk parts = walk_within(walk, ".msg_iov", NO_INDEX);
    walk_vectors(&parts, (uintptr_t)message.msg_iov, message.msg_iovlen, is_received ? OUT : IN);
}

void shape_message(const struct buffer_walk *walk, uint64_t value)
{
    walk_message(walk, value, 0);
}

/* The result counts messages, and each has its own count of bytes. */
void shape_messages(const struct buffer_walk *walk, uint64_t value)
{
    bool is_after = walk->pass == PASS_READ || walk->pass == PASS_WRITTEN;
    uint64_t count = min_u64(min_u64(walk->count, KERNEL_VECTORS_MAX), walk->window.end);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t at = value + i * sizeof(struct mmsghdr);
        struct buffer_walk item = walk_within(walk, "", i);
        item = walk_within(&item, ".msg_hdr", NO_INDEX);
        if (is_after)
            item.window.end = walk_number(MEMBER_AT(at, struct mmsghdr, msg_len));
        walk_message(&item, at, i);
        walk_bytes(walk, MEMBER_AT(at, struct mmsghdr, msg_len), OUT);
    }
}

static bool is_option(const struct buffer_walk *walk, int level, int name)
{
    return (int)walk->call->arguments[1] == level && (int)walk->call->arguments[2] == name;
}

/* Most options are an int. Of the longer ones, many have padding or fields that may be unset. */
static uint64_t used_option_bytes(const struct buffer_walk *walk, uint64_t value)
{
    if (is_option(walk, SOL_SOCKET, SO_BINDTODEVICE) || is_option(walk, SOL_TCP, TCP_CONGESTION) ||
        is_option(walk, SOL_TCP, TCP_ULP))
        return walk_text_bytes(value, walk->count);
    if (is_option(walk, SOL_SOCKET, SO_LINGER))
        return walk_number(value, sizeof(int)) ? sizeof(struct linger) : sizeof(int);
    if (is_option(walk, SOL_SOCKET, SO_RCVTIMEO) || is_option(walk, SOL_SOCKET, SO_SNDTIMEO))
        return sizeof(struct timeval);
    if (is_option(walk, SOL_IP, IP_ADD_MEMBERSHIP) || is_option(walk, SOL_IP, IP_DROP_MEMBERSHIP))
        return sizeof(struct in_addr);
    if (is_option(walk, SOL_IPV6, IPV6_JOIN_GROUP) || is_option(walk, SOL_IPV6, IPV6_LEAVE_GROUP))
        return sizeof(struct ipv6_mreq);
    if (is_option(walk, SOL_SOCKET, SO_DETACH_FILTER) ||
        is_option(walk, SOL_SOCKET, SO_DETACH_REUSEPORT_BPF))
        return 0;
    return walk->count <= sizeof(int) ? walk->count : 0;
}

void shape_new_option(const struct buffer_walk *walk, uint64_t value)
{
    if (is_option(walk, SOL_SOCKET, SO_ATTACH_FILTER) ||
        is_option(walk, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF))
        shape_filter_program(walk, value);
    else if (walk->pass == PASS_USED)
        walk_bytes(walk, value, min_u64(used_option_bytes(walk, value), walk->count), USED);
    else
        walk_bytes(walk, value, walk->count, COPIED);
}

void shape_option(const struct buffer_walk *walk, uint64_t value)
{
    /* This one's length counts instructions. */
    if (is_option(walk, SOL_SOCKET, SO_GET_FILTER) && walk->count)
        walk_bytes(walk, value,
                   walk_room(walk, walk_number(walk->count, sizeof(int))) *
                       sizeof(struct sock_filter),
                   OUT);
    else
        shape_sized(walk, value);
}
