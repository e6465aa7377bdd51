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

/** Where the @count bytes that @compressed stands for belong, released with free(). NULL if they
 *  are not to be cached. */
char *section_cache_path(struct bytes compressed, size_t count);

/** A mapping that starts with the @count bytes of the entry, or none. */
struct bytes section_cache_find(const char *path, size_t count);

/** Stores atomically, and drops the entries used least recently to stay within the size limit. */
void section_cache_store(char *path, struct bytes contents);
