#include "engine/linux/buffers.h"

#include <asm/ioctls.h>
#include <asm/termios.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/message.h"
#include "base/text.h"
#include "engine/linux/buffer_table.h"

enum {
    TEXT_BYTES_MAX = 128 << 10 /* the kernel's limit for one argument */
};

struct buffer_walk {
    struct engine_thread *thread;
    const struct system_call *call;
    buffer_visitor *visit;
    bool is_after;
    unsigned uses; /* that are visited */
    const char *name, *parameter;
};

static bool is_of_writes(const struct buffer_walk *walk)
{
    return walk->uses == KERNEL_WRITES;
}

static void report(const struct buffer_walk *walk, uint64_t address, uint64_t bytes, unsigned use)
{
    struct range range = {address, address + min_u64(bytes, UINT64_MAX - address)};
    for (unsigned one = KERNEL_READS; one <= KERNEL_WRITES && address && bytes; one++)
        if (use & walk->uses & one)
            walk->visit(walk->thread, &(struct system_call_buffer){walk->name, walk->parameter,
                                                                   range, one == KERNEL_WRITES});
}

/* With its NUL, or with the first byte that cannot be read. */
static void report_text(const struct buffer_walk *walk, uint64_t address)
{
    uint64_t bytes = 0;
    for (char c = 1; address && c && bytes < TEXT_BYTES_MAX;)
        if (!program_read(&c, address + bytes++, 1))
            break;
    report(walk, address, bytes, KERNEL_READS);
}

static void report_texts(const struct buffer_walk *walk, uint64_t list)
{
    uint64_t bytes = 0;
    for (uint64_t text = 1; list && text; bytes += 8) {
        if (!program_read(&text, list + bytes, 8))
            text = 0;
        report_text(walk, text);
    }
    report(walk, list, bytes, KERNEL_READS);
}

/* "vector[3]", as suppressions have it. Threads that race here write the same bytes. */
static const char *name_of_part(size_t index)
{
    static char names[IOV_MAX][sizeof "vector[1023]"];
    static atomic_bool is_written[IOV_MAX];
    if (!is_written[index]) {
        text_copy(names[index], sizeof names[index], MESSAGE("vector[%lu]", index)->text);
        is_written[index] = true;
    }
    return names[index];
}

static void report_vectors(const struct buffer_walk *walk, uint64_t list, uint64_t count,
                           unsigned use)
{
    if (count > IOV_MAX)
        return;
    report(walk, list, count * sizeof(struct iovec), KERNEL_READS);
    uint64_t left = walk->is_after ? (uint64_t)walk->call->result : UINT64_MAX;
    struct iovec part;
    struct buffer_walk parts = *walk;
    bool is_numbered = strcmp(walk->parameter, "vector") == 0;
    for (uint64_t i = 0; i < count && program_read(&part, list + i * sizeof part, sizeof part);
         i++) {
        if (is_numbered)
            parts.parameter = name_of_part(i);
        report(&parts, (uintptr_t)part.iov_base, min_u64(part.iov_len, left), use);
        left -= walk->is_after ? min_u64(part.iov_len, left) : 0;
    }
}

static void report_message(const struct buffer_walk *walk, uint64_t address, unsigned use)
{
    struct msghdr message;
    report(walk, address, sizeof message, KERNEL_READS);
    if (!program_read(&message, address, sizeof message))
        return;
    if (is_of_writes(walk)) {
        message.msg_namelen = min_u64(message.msg_namelen, walk->thread->offered_bytes);
        if (message.msg_name)
            report(walk, address + offsetof(struct msghdr, msg_namelen), sizeof(socklen_t), use);
        report(walk, address + offsetof(struct msghdr, msg_controllen),
               sizeof message.msg_controllen + sizeof message.msg_flags, use);
    }
    report(walk, (uintptr_t)message.msg_name, message.msg_namelen, use);
    report(walk, (uintptr_t)message.msg_control, message.msg_controllen, use);
    report_vectors(walk, (uintptr_t)message.msg_iov, message.msg_iovlen, use);
}

/* Many requests that claim to take a pointer take a number, so only common ones are trusted. */
static void report_ioctl(const struct buffer_walk *walk, uint64_t address)
{
    static const struct {
        uint32_t request;
        uint8_t bytes, use;
    } known[] = {
        {TCGETS, sizeof(struct termios), KERNEL_WRITES},
        {TCSETS, sizeof(struct termios), KERNEL_READS},
        {TCSETSW, sizeof(struct termios), KERNEL_READS},
        {TCSETSF, sizeof(struct termios), KERNEL_READS},
        {TIOCGWINSZ, sizeof(struct winsize), KERNEL_WRITES},
        {TIOCSWINSZ, sizeof(struct winsize), KERNEL_READS},
        {FIONREAD, sizeof(int), KERNEL_WRITES},
        {FIONBIO, sizeof(int), KERNEL_READS},
    };
    for (size_t i = 0; i < ARRAY_COUNT(known); i++)
        if (known[i].request == (uint32_t)walk->call->arguments[1])
            report(walk, address, known[i].bytes, known[i].use);
}

static uint64_t plain_bytes(const struct buffer_walk *walk, const struct buffer_rule *rule)
{
    const long *arguments = walk->call->arguments;
    /* A count may be an int, with anything in the upper half of its register. */
    uint64_t count = (uint32_t)arguments[rule->counter];
    uint32_t length = 0;
    switch (rule->extent) {
    case EXTENT_RETURNED:
        return (walk->is_after ? min_u64(count, walk->call->result) : count) * rule->bytes;
    case EXTENT_COUNTED:
    case EXTENT_POLLS:
        return count * rule->bytes;
    case EXTENT_POINTED:
        if (!program_read(&length, arguments[rule->counter], sizeof length))
            return 0;
        return is_of_writes(walk) ? min_u64(length, walk->thread->offered_bytes) : length;
    case EXTENT_BITS:
        /* The kernel stores whole words. */
        return align_up((uint32_t)arguments[0], is_of_writes(walk) ? 64 : 8) / 8;
    default:
        return rule->bytes;
    }
}

static void report_poll_results(const struct buffer_walk *walk, uint64_t list, uint32_t count)
{
    for (uint64_t i = 0; i < count; i++)
        report(walk, list + i * sizeof(struct pollfd) + offsetof(struct pollfd, revents),
               sizeof(short), KERNEL_WRITES);
}

static bool was_written(const struct system_call *call, unsigned use)
{
    if (call->number == SYS_clock_nanosleep && (call->arguments[1] & TIMER_ABSTIME))
        return false;
    if (call->result < 0)
        return call->result == -EINTR && (use & WRITES_IF_INTERRUPTED);
    return (use & KERNEL_WRITES) && (call->result || !(use & WRITES_UNLESS_ZERO));
}

static void walk_rules(struct buffer_walk walk)
{
    const struct call_rules *call = buffer_table_find(walk.call->number);
    for (size_t i = 0; call && i < ARRAY_COUNT(call->rules) && call->rules[i].extent; i++) {
        const struct buffer_rule *rule = &call->rules[i];
        uint64_t address = walk.call->arguments[rule->argument];
        walk.name = call->name;
        walk.parameter = rule->parameter;
        if (is_of_writes(&walk) && !was_written(walk.call, rule->use))
            continue;
        if (is_of_writes(&walk) && rule->extent == EXTENT_POLLS)
            report_poll_results(&walk, address, walk.call->arguments[rule->counter]);
        else if (rule->extent == EXTENT_TEXT)
            report_text(&walk, address);
        else if (rule->extent == EXTENT_TEXTS)
            report_texts(&walk, address);
        else if (rule->extent == EXTENT_VECTORS)
            report_vectors(&walk, address, (uint32_t)walk.call->arguments[rule->counter],
                           rule->use);
        else if (rule->extent == EXTENT_MESSAGE)
            report_message(&walk, address, rule->use);
        else if (rule->extent == EXTENT_IOCTL)
            report_ioctl(&walk, address);
        else
            report(&walk, address, plain_bytes(&walk, rule), rule->use);
    }
}

void buffers_each_offered(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit)
{
    walk_rules((struct buffer_walk){thread, call, visit, .uses = KERNEL_READS | KERNEL_WRITES});
}

void buffers_each_read(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit)
{
    if (call->result >= 0)
        walk_rules(
            (struct buffer_walk){thread, call, visit, .is_after = true, .uses = KERNEL_READS});
}

void buffers_note_room(struct engine_thread *thread, const struct system_call *call)
{
    const struct call_rules *rules = buffer_table_find(call->number);
    for (size_t i = 0; rules && i < ARRAY_COUNT(rules->rules); i++) {
        const struct buffer_rule *rule = &rules->rules[i];
        uint64_t address = call->arguments[rule->argument];
        if (address && rule->extent == EXTENT_POINTED)
            program_read(&thread->offered_bytes, call->arguments[rule->counter], sizeof(socklen_t));
        else if (address && rule->extent == EXTENT_MESSAGE)
            program_read(&thread->offered_bytes, address + offsetof(struct msghdr, msg_namelen),
                         sizeof(socklen_t));
    }
}

void buffers_each_written(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit)
{
    walk_rules((struct buffer_walk){thread, call, visit, .is_after = true, .uses = KERNEL_WRITES});
}
