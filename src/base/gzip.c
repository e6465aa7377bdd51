#include "base/gzip.h"

#include <libdeflate.h>

enum {
    COMPRESSION_LEVEL = 4
};

void gzip_append(struct buffer *out, const void *bytes, size_t count)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    size_t room = libdeflate_gzip_compress_bound(compressor, count);
    buffer_reserve(out, room);
    out->count += libdeflate_gzip_compress(compressor, bytes, count, out->items + out->count, room);
    libdeflate_free_compressor(compressor);
}
