/* The framing of a .dowse file: a header, then checksummed and compressed chunks. It knows nothing
 * of what they hold. Every error names the file. */
#pragma once

#include "base/buffer.h"
#include "recording/output.h"

/** Raised only by a change that older readers would misread. New chunks and columns are not.
 *  A file states the oldest version whose readers understand it. */
enum container_version {
    CONTAINER_FIRST_VERSION = 1,
    CONTAINER_WITH_UNCHECKED = 2,     /* an older reader would call the recording clean */
    CONTAINER_WITH_UNINITIALISED = 3, /* it would call one with such an error damaged */
    CONTAINER_VERSION = CONTAINER_WITH_UNINITIALISED
};

struct chunk_name {
    char tag[4] UNTERMINATED; /* what it holds */
    uint32_t instance;        /* which one of several, such as the snapshots of one run */
};

static inline struct chunk_name chunk_name(const char *tag, uint32_t instance)
{
    return (struct chunk_name){{tag[0], tag[1], tag[2], tag[3]}, instance};
}

struct chunk {
    struct chunk_name name;
    uint64_t plain_bytes, stored_bytes;
    uint64_t checksum; /* of the stored bytes */
    uint64_t file_offset;
};

DEFINE_VECTOR(chunk_vector, struct chunk)

struct container_writer;

/** Starts a file, as output_open does, that readers of @version understand. */
struct error *container_writer_create(const char *path, enum container_version version,
                                      struct container_writer **out);

/** Compresses the next part of a payload, so that a large one never has to be in memory whole. */
struct error *container_append(struct container_writer *writer, const void *bytes, size_t count);

/** Writes a chunk: what was appended since the last one, and then @bytes. */
struct error *container_write(struct container_writer *writer, struct chunk_name name,
                              const void *bytes, size_t count);

/** A payload, compressed. Its owner releases `stored`. */
struct sealed_chunk {
    uint64_t plain_bytes, checksum;
    struct buffer stored;
};

/** container_write in two steps, of which any thread may take the first. */
struct error *container_seal(const void *bytes, size_t count, struct sealed_chunk *out);
struct error *container_write_sealed(struct container_writer *writer, struct chunk_name name,
                                     const struct sealed_chunk *chunk);

/** Ends the file and puts it in its place. A writer destroyed before this leaves nothing. */
struct error *container_writer_commit(struct container_writer *writer);
void container_writer_destroy(struct container_writer *writer);
DEFINE_CLEANUP(container_writer_destroy, struct container_writer)

/** An open file. Threads may read its chunks at the same time. */
struct container {
    const char *path;
    int fd;
    enum container_version version;
    struct chunk_vector chunks; /* in file order, without the end mark */
};

/** Checks the framing of the whole file, and reads no payload. @path must outlive the result. */
struct error *container_open(const char *path, struct container **out);
void container_destroy(struct container *container);
DEFINE_CLEANUP(container_destroy, struct container)

/** The first chunk called @name, or NULL. */
const struct chunk *container_find(const struct container *container, struct chunk_name name);

/** Replaces the contents of @payload with that of the first chunk called @name, which is at most
 *  128 times its size in the file. If there is no such chunk, the file is damaged. */
struct error *container_read(const struct container *container, struct chunk_name name,
                             struct buffer *payload);

/** Says that the file is damaged, and how. */
struct error *container_damaged(const struct container *container, const char *format, ...)
    PRINTF_LIKE(2, 3);
