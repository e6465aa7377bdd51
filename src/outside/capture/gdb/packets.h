/* The framing of gdb's remote protocol, and the forms of its numbers and bytes. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

enum {
    PACKET_BYTES_MAX = 0x4000 /* of what gdb may send between the frame's marks */
};

enum packet_kind {
    PACKET_INCOMPLETE, /* more must be read first */
    PACKET_WHOLE,
    PACKET_DAMAGED,   /* its checksum is wrong, or it is too long */
    PACKET_INTERRUPT, /* Ctrl-C */
    PACKET_REFUSAL,   /* the last reply is to be sent again */
};

/** Takes the next thing off the front of @input. @out becomes a whole packet's contents. */
enum packet_kind packet_take(struct buffer *input, struct buffer *out);

/** Appends @contents with their frame, and escapes what would break it. */
void packet_frame(struct buffer *out, struct bytes contents);

/** Steps over @text if it comes next. Otherwise the cursor stays as it is. */
bool packet_skip(struct cursor *in, const char *text);

static inline bool packet_starts_with(struct cursor in, const char *text)
{
    return packet_skip(&in, text);
}

/* These make the cursor fail if what they want does not come next. */

void packet_expect(struct cursor *in, const char *text);
uint64_t packet_number(struct cursor *in);

/** Both append all the rest: from pairs of hexadecimal digits, or from bytes with escapes. */
void packet_read_hex(struct cursor *in, struct buffer *out);
void packet_read_binary(struct cursor *in, struct buffer *out);

void packet_append_hex(struct buffer *out, const void *bytes, size_t count);

/** Appends the program's @text for the value of an attribute. */
void packet_append_xml(struct buffer *out, const char *text);

/** gdb has numbers of its own for signals. Both give 0 for one that the other side lacks. */
unsigned packet_signal_from_linux(unsigned number);
unsigned packet_signal_to_linux(uint64_t number);
