/* A leak or a memory error as suppressions see it, and the entry that would hide it. */
#pragma once

#include <stdio.h>

#include "analysis/sites/frames.h"
#include "base/buffer.h"
#include "formats/suppress/call_parameter.h"

struct finding {
    const char *kind;       /* as Memcheck spells it: "Leak", "Addr4", "Free", "Overlap", "Param" */
    const char *other_kind; /* that Memcheck may call it instead, or NULL */
    uint32_t leak_kind;     /* of Leak */
    /* Valgrind's stack starts in the function that it replaces, such as "free" or "memcpy". This
     * names that frame where `stack` starts at its caller, and is otherwise NULL. '|' separates
     * the ways in which it may be written, and a space the frames of one way, innermost first. */
    const char *callee;
    uint32_t stack;    /* in the recording; may be an end */
    bool has_any_size; /* a routine's access, which Valgrind's own version may make in any steps */
    uint8_t other_sizes;   /* the sum of those steps, less the one that `kind` names */
    char detail[80];       /* of Param, "write(buf)"; otherwise empty */
    char older_detail[80]; /* "writev(vector[...])" beside "writev(vector[3])"; otherwise empty */
    uint32_t optional_frames;        /* how many at the start of `stack` an entry may leave out */
    struct call_parameter parameter; /* of Param */
};

struct finding finding_of_leak(const struct recording *recording, const struct leak *leak);

/** For lost blocks that @allocator gave to @stack. */
struct finding finding_of_blocks(enum allocator allocator, uint32_t stack, enum leak_kind kind);

/** It may point into @recording. */
struct finding finding_of_error(const struct recording *recording,
                                const struct memory_error *error);

/** The `optional_frames` of a system call that is made at @stack. */
uint32_t finding_count_cancel_frames(const struct recording *recording, uint32_t stack);

/** Appends what Valgrind calls an inlined function: its last name, without template arguments. */
void finding_append_inlined_name(struct buffer *out, const char *function);

/** Writes entries that both dowse and Valgrind read. Fill in `out` and leave the rest zeroed. */
struct entry_writer {
    FILE *out;
    struct strings written;
};

/** Writes the entry for @finding, unless an equal one has been written. */
void entry_writer_add(struct entry_writer *writer, const struct recording *recording,
                      struct finding finding);
void entry_writer_deinit(struct entry_writer *writer);
