/* Suppression files: Valgrind's entries in braces, and LeakSanitizer's `leak:` lines.
 * formats/suppress/suppressor.h applies them. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

enum pattern_kind {
    PATTERN_GAP,      /* "...": any number of frames */
    PATTERN_FUNCTION, /* "fun:" */
    PATTERN_OBJECT,   /* "obj:" */
    PATTERN_SOURCE,   /* "src:" */
    PATTERN_ANYTHING  /* LeakSanitizer's: the function, the file or the module */
};

/** What one frame must be like. Entries share equal patterns. */
struct frame_pattern {
    enum pattern_kind kind;
    const char *glob; /* for the whole text, with * and ? */
    uint32_t line;    /* of a source, or 0 for any */
};

struct suppression_entry {
    const char *name, *file;
    uint32_t line;
    const char *kind;    /* "Leak", "Addr4"; NULL if the entry is for another tool */
    const char *detail;  /* a glob for the line that follows Param or FishyValue, or NULL */
    unsigned leak_kinds; /* a bit for each */
    uint32_t first_frame, frame_count; /* innermost first */
};

DEFINE_VECTOR(frame_pattern_vector, struct frame_pattern)
DEFINE_VECTOR(suppression_entry_vector, struct suppression_entry)

/** Zeroed, it is empty. */
struct suppressions {
    struct suppression_entry_vector entries;
    struct u32_vector frames; /* indexes of patterns */
    struct frame_pattern_vector patterns;
    struct map patterns_by_text;
    struct strings strings;
    struct text_vector warnings; /* of entries that were skipped; the texts are among the strings */
};

/** Adds the entries of a file, which may be a pipe. The error names the file and the line. */
struct error *suppressions_read(struct suppressions *suppressions, const char *path);
void suppressions_deinit(struct suppressions *suppressions);
