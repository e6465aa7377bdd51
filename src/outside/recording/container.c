#include "recording/container.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 1,
    /* Bounds what a small file can make its reader allocate. The writer pads to stay within it. */
    MOST_EXPANSION = 128
};

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t checksum;
};

struct chunk_header {
    struct chunk_name name;
    uint64_t plain_bytes, stored_bytes;
    uint64_t payload_checksum;
    uint64_t checksum;
};

static const char magic[8] UNTERMINATED = "\211DOWSE\r\n";
static const struct chunk_name end_mark = {"END.", 0};

static uint32_t file_header_checksum(const struct file_header *header)
{
    return XXH3_64bits(header, offsetof(struct file_header, checksum));
}

/* Seeded with its place, so that a chunk that was moved or removed is noticed. */
static uint64_t chunk_header_checksum(const struct chunk_header *header, uint64_t file_offset)
{
    return XXH3_64bits_withSeed(header, offsetof(struct chunk_header, checksum), file_offset);
}

static bool names_equal(struct chunk_name a, struct chunk_name b)
{
    return memcmp(a.tag, b.tag, sizeof a.tag) == 0 && a.instance == b.instance;
}

static uint64_t least_stored_bytes(uint64_t plain_bytes)
{
    return plain_bytes / MOST_EXPANSION + (plain_bytes % MOST_EXPANSION != 0);
}

struct container_writer {
    struct output *output;
    uint64_t file_offset;
    ZSTD_CCtx *compressor;
    struct sealed_chunk chunk; /* the one being written */
};

struct error *container_writer_create(const char *path, enum container_version version,
                                      struct container_writer **out)
{
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error = output_open(path, &output);
    if (error)
        return error;
    struct file_header header = {.version = version};
    memcpy(header.magic, magic, sizeof magic);
    header.checksum = file_header_checksum(&header);
    if ((error = output_write(output, &header, sizeof header)))
        return error;
    *out = NEW(struct container_writer);
    **out = (struct container_writer){
        .output = TAKE(output), .file_offset = sizeof header, .compressor = ZSTD_createCCtx()};
    return NULL;
}

static void append_skippable_frame(struct buffer *stored, uint32_t bytes)
{
    uint32_t header[] = {ZSTD_MAGIC_SKIPPABLE_START, bytes};
    buffer_append(stored, header, sizeof header);
    buffer_reserve(stored, bytes);
    memset(stored->items + stored->count, 0, bytes);
    stored->count += bytes;
}

static struct error *compress(ZSTD_CCtx *compressor, struct sealed_chunk *chunk, const void *bytes,
                              size_t count)
{
    struct buffer *stored = &chunk->stored;
    buffer_reserve(stored, ZSTD_compressBound(count));
    size_t result =
        ZSTD_compressCCtx(compressor, stored->items + stored->count,
                          stored->capacity - stored->count, bytes, count, COMPRESSION_LEVEL);
    if (ZSTD_isError(result))
        return error_new("cannot compress the recording: %s", ZSTD_getErrorName(result));
    stored->count += result;
    chunk->plain_bytes += count;
    return NULL;
}

static void seal(struct sealed_chunk *chunk)
{
    struct buffer *stored = &chunk->stored;
    for (uint64_t least = least_stored_bytes(chunk->plain_bytes); stored->count < least;)
        append_skippable_frame(stored, min_u64(least - stored->count, INT32_MAX));
    chunk->checksum = XXH3_64bits(stored->items, stored->count);
}

struct error *container_append(struct container_writer *writer, const void *bytes, size_t count)
{
    return compress(writer->compressor, &writer->chunk, bytes, count);
}

struct error *container_write(struct container_writer *writer, struct chunk_name name,
                              const void *bytes, size_t count)
{
    struct error *error = container_append(writer, bytes, count);
    if (error)
        return error;
    seal(&writer->chunk);
    error = container_write_sealed(writer, name, &writer->chunk);
    writer->chunk.plain_bytes = writer->chunk.stored.count = 0;
    return error;
}

struct error *container_seal(const void *bytes, size_t count, struct sealed_chunk *out)
{
    *out = (struct sealed_chunk){0};
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    struct error *error = compress(compressor, out, bytes, count);
    ZSTD_freeCCtx(compressor);
    seal(out);
    return error;
}

struct error *container_write_sealed(struct container_writer *writer, struct chunk_name name,
                                     const struct sealed_chunk *chunk)
{
    struct chunk_header header = {name, chunk->plain_bytes, chunk->stored.count, chunk->checksum,
                                  0};
    header.checksum = chunk_header_checksum(&header, writer->file_offset);
    writer->file_offset += sizeof header + header.stored_bytes;
    struct error *error = output_write(writer->output, &header, sizeof header);
    return error ?: output_write(writer->output, chunk->stored.items, header.stored_bytes);
}

struct error *container_writer_commit(struct container_writer *writer)
{
    struct error *error = container_write_sealed(writer, end_mark, &(struct sealed_chunk){0});
    return error ?: output_commit(writer->output);
}

void container_writer_destroy(struct container_writer *writer)
{
    output_destroy(writer->output);
    ZSTD_freeCCtx(writer->compressor);
    buffer_deinit(&writer->chunk.stored);
    free(writer);
}

struct error *container_damaged(const struct container *container, const char *format, ...)
{
    AUTO(free) char *how = FORMAT_ARGUMENTS(format);
    return error_new("%s: the recording is damaged: %s", container->path, how);
}

static struct error *cannot_read(const char *path)
{
    return error_errno("cannot read %s", path);
}

static struct error *cut_short(const struct container *container, uint64_t file_bytes)
{
    return error_new("%s: the recording is cut short at byte %" PRIu64
                     "; copy it again, or record again",
                     container->path, file_bytes);
}

static struct error *read_at(const struct container *container, uint64_t file_offset, void *bytes,
                             size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(container->fd, (char *)bytes + done, count - done, file_offset + done);
        if (got > 0)
            done += got;
        else if (got == 0)
            return cut_short(container, file_offset + done);
        else if (errno != EINTR)
            return cannot_read(container->path);
    }
    return NULL;
}

static struct error *check_file_header(struct container *container, uint64_t file_bytes)
{
    if (file_bytes == 0)
        return error_new("%s: the file is empty, not a dowse recording", container->path);
    struct file_header header;
    struct error *error = read_at(container, 0, &header, min_u64(file_bytes, sizeof header));
    if (error)
        return error;
    if (memcmp(header.magic, magic, min_u64(file_bytes, sizeof magic)) != 0)
        return error_new("%s: not a dowse recording; 'dowse run -- PROGRAM' makes one",
                         container->path);
    if (file_bytes < sizeof header)
        return cut_short(container, file_bytes);
    bool intact = header.checksum == file_header_checksum(&header);
    if (header.version > CONTAINER_VERSION)
        return error_new("%s: the recording is %stoo new: it has format %u, and this dowse reads "
                         "up to %u; upgrade dowse to read it",
                         container->path, intact ? "" : "damaged or ", header.version,
                         CONTAINER_VERSION);
    if (!intact && header.version > CONTAINER_FIRST_VERSION)
        return error_new("%s: the recording is damaged or too new: its header is wrong",
                         container->path);
    if (!intact || header.version == 0)
        return container_damaged(container, "its header is wrong");
    container->version = header.version;
    return NULL;
}

static struct error *list_chunks(struct container *container, uint64_t file_bytes)
{
    for (uint64_t offset = sizeof(struct file_header);;) {
        struct chunk_header header;
        struct error *error = read_at(container, offset, &header, sizeof header);
        if (error)
            return error;
        if (header.checksum != chunk_header_checksum(&header, offset) ||
            header.stored_bytes < least_stored_bytes(header.plain_bytes))
            return container_damaged(container, "the chunk header at byte %" PRIu64 " is wrong",
                                     offset);
        struct chunk chunk = {header.name, header.plain_bytes, header.stored_bytes,
                              header.payload_checksum, offset};
        offset += sizeof header;
        if (offset > file_bytes || header.stored_bytes > file_bytes - offset)
            return cut_short(container, file_bytes);
        offset += header.stored_bytes;
        if (!names_equal(header.name, end_mark))
            chunk_vector_push(&container->chunks, chunk);
        else if (offset < file_bytes)
            return container_damaged(container, "data follows its end at byte %" PRIu64, offset);
        else
            return NULL;
    }
}

struct error *container_open(const char *path, struct container **out)
{
    AUTO(container_destroy) struct container *container = NEW(struct container);
    container->path = path;
    container->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (container->fd < 0 || fstat(container->fd, &status) != 0)
        return cannot_read(path);
    if (S_ISDIR(status.st_mode))
        return error_new("%s: a directory, not a dowse recording", path);
    if (!S_ISREG(status.st_mode))
        return error_new("%s: not a regular file; save the recording in one to read it", path);
    struct error *error = check_file_header(container, status.st_size);
    if (error || (error = list_chunks(container, status.st_size)))
        return error;
    *out = TAKE(container);
    return NULL;
}

void container_destroy(struct container *container)
{
    close_cleanup(&container->fd);
    chunk_vector_deinit(&container->chunks);
    free(container);
}

const struct chunk *container_find(const struct container *container, struct chunk_name name)
{
    return VECTOR_FIND(chunk, &container->chunks, names_equal(chunk->name, name));
}

struct error *container_read(const struct container *container, struct chunk_name name,
                             struct buffer *payload)
{
    const struct chunk *chunk = container_find(container, name);
    if (!chunk)
        return container_damaged(container, "it has no %.4s chunk", name.tag);
    AUTO(free) char *stored = NEW_ARRAY(char, chunk->stored_bytes);
    struct error *error = read_at(container, chunk->file_offset + sizeof(struct chunk_header),
                                  stored, chunk->stored_bytes);
    if (error)
        return error;
    if (XXH3_64bits(stored, chunk->stored_bytes) != chunk->checksum)
        return container_damaged(container, "the chunk at byte %" PRIu64 " fails its checksum",
                                 chunk->file_offset);
    payload->count = 0;
    buffer_reserve(payload, chunk->plain_bytes + sizeof(uint64_t));
    if (ZSTD_decompress(payload->items, chunk->plain_bytes, stored, chunk->stored_bytes) !=
        chunk->plain_bytes)
        return container_damaged(container, "the chunk at byte %" PRIu64 " does not decompress",
                                 chunk->file_offset);
    payload->count = chunk->plain_bytes;
    return NULL;
}
