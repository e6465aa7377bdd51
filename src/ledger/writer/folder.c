#include "ledger/writer/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/letters.h"

/* Any process may write to the socket, but only dowse has seen @password. */
static long receive(long socket, uint32_t password)
{
    for (;;) {
        uint32_t words[2] = {0};
        struct descriptor_message rights = {.fd = -1};
        struct iovec part = {words, sizeof words};
        struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = CMSG_LEN(sizeof rights.fd)};
        if (RAW_SYSCALL(recvmsg, socket, (long)&message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
            return -EACCES;
        if (words[0] == password)
            return rights.fd >= 0 ? rights.fd : -(long)(words[1] ? words[1] : EMFILE);
        RAW_SYSCALL(close, rights.fd);
    }
}

/* An abstract socket needs neither a path nor a permission. */
static long borrow(const struct ledger_writer *writer, const char *name)
{
    uint64_t secrets[2] = {0};
    RAW_SYSCALL(getrandom, (long)secrets, sizeof secrets);
    struct message text = {0};
    message_format(&text, LEDGER_FOLDER_PREFIX "%lx", secrets[0]);
    struct sockaddr_un address = {AF_UNIX, ""};
    memcpy(address.sun_path + 1, text.text, text.length);
    long socket = RAW_SYSCALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
    long result = socket < 0
                      ? socket
                      : RAW_SYSCALL(bind, socket, (long)&address,
                                    offsetof(struct sockaddr_un, sun_path) + 1 + text.length);
    if (result == 0) {
        message_format(&text, " %s", name);
        letters_ask(writer, LETTER_FILE, (uint32_t)secrets[1], text.text);
        result = receive(socket, (uint32_t)secrets[1]);
    }
    RAW_SYSCALL(close, socket);
    return result;
}

static long open_or_borrow(const struct ledger_writer *writer, const char *name, uint32_t number)
{
    struct message *path = MESSAGE("%s/%s", writer->folder, name);
    if (number)
        message_add_number(path, number, 10);
    long fd = RAW_SYSCALL(open, (long)path->text,
                          O_RDWR | O_CLOEXEC | (number ? O_CREAT | O_EXCL : 0), 0600);
    if (fd >= 0 && number)
        RAW_SYSCALL(fchmod, fd, 0600); /* whatever the program's umask */
    bool is_out_of_reach =
        fd == -EACCES || fd == -EPERM || fd == -ENOENT || fd == -ENOTDIR || fd == -EROFS;
    return is_out_of_reach && writer->control ? borrow(writer, path_base(path->text)) : fd;
}

long folder_open(const struct ledger_writer *writer, const char *name, uint32_t number)
{
    long fd = open_or_borrow(writer, name, number);
    if (fd != -EMFILE)
        return fd;
    struct rlimit limit = raw_lift_descriptor_limit();
    fd = open_or_borrow(writer, name, number);
    RAW_SYSCALL(setrlimit, RLIMIT_NOFILE, (long)&limit);
    return fd;
}

/* Like the exec, access does without the capabilities that a user other than root has kept. */
bool folder_is_reachable(const struct ledger_writer *writer)
{
    struct message *path = MESSAGE("%s/" LEDGER_CONTROL_NAME, writer->folder);
    return RAW_SYSCALL(access, (long)path->text, R_OK | W_OK) == 0 &&
           RAW_SYSCALL(getuid, 0) == RAW_SYSCALL(geteuid, 0);
}
