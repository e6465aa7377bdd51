/* What to call the frames on one page, so that different functions never look the same. */
#pragma once

#include "analysis/sites/frames.h"
#include "base/buffer.h"

struct labels {
    const struct recording *recording;
    bool in_full;       /* whole names and paths */
    struct map entries; /* from a function and file to its place in `details` */
    struct u64_vector keys;
    uint8_t *details;
};

/** Announces a frame. All frames are announced, then labels_resolve runs, then they are written. */
void labels_add(struct labels *labels, struct stack_place place);
void labels_resolve(struct labels *labels);

/** Appends the function's name, or module+0xoffset. At GRAIN_MODULE, the module's path. */
void labels_append_name(const struct labels *labels, struct buffer *out, struct stack_place place,
                        enum grain grain);

/** Appends the file, line, module and offset, as far as they are known and needed, each after two
 *  spaces. With @with_path the file has a path that an editor can open. */
void labels_append_place(const struct labels *labels, struct buffer *out, struct stack_place place,
                         enum grain grain, bool with_path);

void labels_deinit(struct labels *labels);
