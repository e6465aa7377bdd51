/* Names the place that an uninitialised value came from: a field of a block, or a local variable.
 * It needs only the program's files, and gives no name unless their evidence agrees. */
#pragma once

#include "base/buffer.h"
#include "names/symbolizer.h"

/** The types, machine code and unwind tables of one file. Each part is read when it is needed. */
struct described_file;

/** All three must outlive the result. @search may be NULL. */
struct described_file *described_file_create(struct symbolizer *symbolizer, const char *path,
                                             const struct debug_search *search);
void described_file_destroy(struct described_file *file);

/** A byte of an object. Zeroed, it has no name. */
struct named_byte {
    struct buffer object; /* a variable, or the type in a block as in "struct entry" */
    struct buffer path;   /* from there, as in ".items[2].x"; empty if no one field has the byte */
    uint64_t offset;      /* within the object */
    bool is_padding;

    uint64_t element_plus_one; /* in a block that is an array of the type; otherwise 0 */

    uint32_t line;  /* that declares the variable, or 0 */
    uint32_t depth; /* how many inlined calls lie between its function and the frame's */
    uint64_t pc;    /* an address within its function */
};

void named_byte_deinit(struct named_byte *byte);

/** A return address less one. @file is NULL if it could not be opened. */
struct allocation_call {
    struct described_file *file;
    uint64_t pc;
};

enum allocation_way {
    WAY_RETURNED,  /* the allocator returns the block, as malloc does */
    WAY_NEW,       /* and it is one object */
    WAY_NEW_ARRAY, /* and it is an array */
    WAY_STORED,    /* it gives the block in some other way, as posix_memalign does */
};

/** What is known of the blocks from one stack. */
struct allocation_facts {
    const struct allocation_call *calls; /* innermost first */
    size_t call_count;
    enum allocation_way way;
    uint64_t total_bytes, total_blocks;
};

/** The byte at @offset in such a block. */
bool origin_name_in_block(const struct allocation_facts *facts, uint64_t offset,
                          struct named_byte *out);

/** The byte at @offset from the base of a frame whose function is at @pc. @frame_bytes is how far
 * rsp was below the frame base, or 0. */
bool origin_name_in_frame(struct described_file *file, uint64_t pc, int64_t offset,
                          uint32_t frame_bytes, struct named_byte *out);
