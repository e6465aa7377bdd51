/* The three compressions that ELF files use: zlib and zstd sections, and xz for MiniDebugInfo. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

struct compressed {
    uint32_t method; /* as in ch_type */
    struct bytes bytes;
    uint64_t inflated_bytes;
};

/** A mapping that starts with the section's contents, from the cache if they are there. None if
 *  the data is damaged or the method unknown. */
struct bytes inflate_section(const struct compressed *data);

/** Appends the contents of an xz stream. False if it is damaged or holds more than a gigabyte. */
bool inflate_xz(struct bytes stream, struct buffer *out);
