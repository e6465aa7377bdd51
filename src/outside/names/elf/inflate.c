#include "names/elf/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

enum {
    METHOD_ZLIB = 1,
    METHOD_ZSTD = 2,
    XZ_LIMIT_BYTES = 1 << 30,
};

static bool decompress(const struct compressed *data, void *out)
{
    if (data->method == METHOD_ZSTD)
        return ZSTD_decompress(out, data->inflated_bytes, data->bytes.start, data->bytes.count) ==
               data->inflated_bytes;
    if (data->method != METHOD_ZLIB)
        return false;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool whole = decompressor &&
                 libdeflate_zlib_decompress(decompressor, data->bytes.start, data->bytes.count, out,
                                            data->inflated_bytes, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return whole;
}

struct bytes inflate_section(const struct compressed *data)
{
    AUTO(free) char *cached = section_cache_path(data->bytes, data->inflated_bytes);
    struct bytes contents =
        cached ? section_cache_find(cached, data->inflated_bytes) : (struct bytes){0};
    if (contents.count)
        return contents;
    contents = bytes_map_memory(data->inflated_bytes);
    if (!contents.count || !decompress(data, (void *)contents.start))
        bytes_unmap(&contents);
    else if (cached)
        section_cache_store(cached, contents);
    return contents;
}

bool inflate_xz(struct bytes stream, struct buffer *out)
{
    lzma_stream decoder = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&decoder, XZ_LIMIT_BYTES, 0);
    decoder.next_in = stream.start;
    decoder.avail_in = stream.count;
    while (status == LZMA_OK && out->count < XZ_LIMIT_BYTES) {
        buffer_reserve(out, 64 << 10);
        decoder.next_out = (uint8_t *)out->items + out->count;
        decoder.avail_out = out->capacity - out->count;
        status = lzma_code(&decoder, LZMA_FINISH);
        out->count = out->capacity - decoder.avail_out;
    }
    lzma_end(&decoder);
    return status == LZMA_STREAM_END;
}
