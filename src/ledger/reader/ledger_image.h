/* A ledger without its unused room, as a note of a core file holds it. The layout is no stored
 * format, so only the version of dowse that made an image can read it. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "ledger/reader/reader.h"

#define LEDGER_NOTE_OWNER "DOWSE"

enum {
    LEDGER_NOTE_TYPE =
        0x4c454447 /* gdb takes the low numbers for the kernel's, whoever owns them */
};

/** Appends the image of a ledger whose process is at rest. */
void ledger_image_make(const struct ledger *ledger, struct buffer *out);

/** Checks it as ledger_copy_create does. */
struct error *ledger_image_read(struct bytes image, struct ledger_copy **out);
