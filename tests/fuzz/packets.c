/* gdb's packets, against a process that answers every order with junk. */
#include <string.h>

#include "capture/gdb/packets.h"
#include "capture/gdb/remote.h"
#include "fuzz.h"

static uint64_t seed;

static uint64_t draw(void)
{
    return seed = hash_u64(seed + 1);
}

/* Most answers are plausible, or nothing would get past the first check. */
static int64_t answer_with_junk(struct debuggee *debuggee, struct debug_order order)
{
    for (size_t at = 0; at < sizeof debuggee->data; at += sizeof(uint64_t)) {
        uint64_t word = draw() % 4 ? draw() % 40 : draw();
        memcpy((char *)&debuggee->data + at, &word, sizeof word);
    }
    if (draw() % 8 == 0)
        return (int64_t)draw() >> draw() % 64;
    if (order.verb == ORDER_READ)
        return (int64_t)order.bytes;
    return order.verb == ORDER_THREADS || order.verb == ORDER_AUXILIARY ? (int64_t)(draw() % 200)
                                                                        : 0;
}

static void serve(struct remote *remote)
{
    for (enum remote_wish wish; (wish = remote_serve(remote)) != REMOTE_READS;) {
        if (wish != REMOTE_RESUMES)
            continue;
        remote_resume(remote);
        remote->debuggee->stop =
            (struct debug_stop){draw() % 10, draw(), .info.si_signo = draw() % 80};
        remote_tell_stop(remote);
    }
    remote->output.count = 0;
}

/* A line that begins with "monitor " becomes that command. */
static void add_line(struct buffer *input, struct cursor line)
{
    SCOPED(buffer_deinit) struct buffer packet = {0};
    bool is_command = packet_skip(&line, "monitor ");
    size_t count = cursor_remaining(&line);
    buffer_format(&packet, "%s", is_command ? "qRcmd," : "");
    (is_command ? packet_append_hex : buffer_append)(&packet, line.next, count);
    packet_frame(input, (struct bytes){(uint8_t *)packet.items, packet.count});
}

/* The input is served as it is, and then each of its lines as a packet with the right checksum. */
void fuzz_packets(struct bytes input)
{
    static struct debug_desk desk;
    static const struct suppressions suppressions;
    struct debuggee debuggee = {answer_with_junk, .desk = &desk, .pidfd = -1, .folder = "."};
    SCOPED(remote_deinit)
    struct remote remote = {&debuggee, .monitor = {&debuggee, .suppressions = &suppressions}};
    seed = input.count;
    buffer_append(&remote.input, input.start, input.count);
    serve(&remote);
    remote.input.count = 0;
    for (size_t start = 0, end = 0; start < input.count; start = ++end) {
        while (end < input.count && input.start[end] != '\n')
            end++;
        add_line(&remote.input, cursor_over(input.start + start, end - start));
        serve(&remote);
    }
}
