#include "capture/gdb/packets.h"

#include <signal.h>
#include <string.h>

#include "report/text.h"

enum {
    CONTROL_C = 3,
    ESCAPE = '}',
    ESCAPE_FLIP = 0x20,
    CHECKSUM_BYTES = 2,
    LAST_LINUX_SIGNAL = 64,
};

static int digit_value(uint64_t letter)
{
    if (letter >= '0' && letter <= '9')
        return (int)(letter - '0');
    letter |= 'a' - 'A';
    return letter >= 'a' && letter <= 'f' ? (int)(letter - 'a' + 10) : -1;
}

static uint8_t read_hex_byte(struct cursor *in)
{
    int high = digit_value(cursor_fixed(in, 1)), low = digit_value(cursor_fixed(in, 1));
    in->failed |= high < 0 || low < 0;
    return in->failed ? 0 : high << 4 | low;
}

/* The cursor stands after the opening mark. */
static enum packet_kind read_framed(struct cursor *in, struct buffer *out)
{
    uint8_t sum = 0;
    out->count = 0;
    for (uint8_t byte; (byte = cursor_fixed(in, 1)) != '#'; sum += byte) {
        if (in->failed)
            return PACKET_INCOMPLETE;
        if (out->count == PACKET_BYTES_MAX)
            return PACKET_DAMAGED;
        buffer_push(out, (char)byte);
    }
    if (cursor_remaining(in) < CHECKSUM_BYTES)
        return PACKET_INCOMPLETE;
    return read_hex_byte(in) == sum && !in->failed ? PACKET_WHOLE : PACKET_DAMAGED;
}

enum packet_kind packet_take(struct buffer *input, struct buffer *out)
{
    struct cursor in = cursor_over(input->items, input->count);
    enum packet_kind kind = PACKET_INCOMPLETE;
    size_t used = 0;
    while (kind == PACKET_INCOMPLETE && cursor_remaining(&in)) {
        uint8_t byte = cursor_fixed(&in, 1);
        if (byte == '$' && (kind = read_framed(&in, out)) == PACKET_INCOMPLETE)
            break;
        if (byte == CONTROL_C || byte == '-')
            kind = byte == CONTROL_C ? PACKET_INTERRUPT : PACKET_REFUSAL;
        used = cursor_offset(&in);
    }
    input->count -= used;
    if (used)
        memmove(input->items, input->items + used, input->count);
    return kind;
}

void packet_frame(struct buffer *out, struct bytes contents)
{
    size_t start = buffer_push(out, '$') + 1;
    for (size_t i = 0; i < contents.count; i++) {
        char byte = (char)contents.start[i];
        if (byte == '$' || byte == '#' || byte == '*' || byte == ESCAPE) {
            buffer_push(out, ESCAPE);
            byte ^= ESCAPE_FLIP;
        }
        buffer_push(out, byte);
    }
    uint8_t sum = 0;
    for (size_t i = start; i < out->count; i++)
        sum += (uint8_t)out->items[i];
    buffer_format(out, "#%02x", sum);
}

bool packet_skip(struct cursor *in, const char *text)
{
    struct cursor ahead = *in;
    const void *next = cursor_bytes(&ahead, strlen(text));
    if (!next || memcmp(next, text, strlen(text)) != 0)
        return false;
    *in = ahead;
    return true;
}

void packet_expect(struct cursor *in, const char *text)
{
    if (!packet_skip(in, text))
        in->failed = true;
}

uint64_t packet_number(struct cursor *in)
{
    uint64_t value = 0;
    size_t start = cursor_offset(in);
    struct cursor ahead = *in;
    for (int digit; (digit = digit_value(cursor_fixed(&ahead, 1))) >= 0; *in = ahead) {
        ahead.failed |= value >> 60 != 0;
        value = value << 4 | digit;
    }
    in->failed |= cursor_offset(in) == start;
    return value;
}

void packet_read_hex(struct cursor *in, struct buffer *out)
{
    while (cursor_remaining(in) && !in->failed)
        buffer_push(out, (char)read_hex_byte(in));
}

void packet_read_binary(struct cursor *in, struct buffer *out)
{
    while (cursor_remaining(in) && !in->failed) {
        uint8_t byte = cursor_fixed(in, 1);
        buffer_push(out, (char)(byte == ESCAPE ? cursor_fixed(in, 1) ^ ESCAPE_FLIP : byte));
    }
}

void packet_append_hex(struct buffer *out, const void *bytes, size_t count)
{
    AUTO(free) char *digits = bytes_hex((struct bytes){bytes, count});
    buffer_append(out, digits, 2 * count);
}

void packet_append_xml(struct buffer *out, const char *text)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text);
    VECTOR_EACH (letter, &safe) {
        if (strchr("<>&\"", *letter))
            buffer_format(out, "&#%d;", *letter);
        else
            buffer_push(out, *letter);
    }
}

unsigned packet_signal_from_linux(unsigned number)
{
    enum {
        GDB_REALTIME_33 = 45,
        GDB_REALTIME_32 = 77,
        GDB_REALTIME_64 = 78,
        GDB_UNKNOWN = 143,
    };
    static const uint8_t usual[] = {
        [SIGHUP] = 1,
        [SIGINT] = 2,
        [SIGQUIT] = 3,
        [SIGILL] = 4,
        [SIGTRAP] = 5,
        [SIGABRT] = 6,
        [SIGFPE] = 8,
        [SIGKILL] = 9,
        [SIGBUS] = 10,
        [SIGSEGV] = 11,
        [SIGSYS] = 12,
        [SIGPIPE] = 13,
        [SIGALRM] = 14,
        [SIGTERM] = 15,
        [SIGURG] = 16,
        [SIGSTOP] = 17,
        [SIGTSTP] = 18,
        [SIGCONT] = 19,
        [SIGCHLD] = 20,
        [SIGTTIN] = 21,
        [SIGTTOU] = 22,
        [SIGIO] = 23,
        [SIGXCPU] = 24,
        [SIGXFSZ] = 25,
        [SIGVTALRM] = 26,
        [SIGPROF] = 27,
        [SIGWINCH] = 28,
        [SIGUSR1] = 30,
        [SIGUSR2] = 31,
        [SIGPWR] = 32,
        [SIGSTKFLT] = GDB_UNKNOWN,
        [32] = GDB_REALTIME_32,
    };
    if (number < ARRAY_COUNT(usual))
        return usual[number];
    if (number < LAST_LINUX_SIGNAL)
        return number - 33 + GDB_REALTIME_33;
    return number == LAST_LINUX_SIGNAL ? GDB_REALTIME_64 : 0;
}

unsigned packet_signal_to_linux(uint64_t number)
{
    for (unsigned own = 1; own <= LAST_LINUX_SIGNAL; own++)
        if (packet_signal_from_linux(own) == number)
            return own;
    return 0;
}
