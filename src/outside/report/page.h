/* A text report being written. Frames get their labels last, when all of them are known. */
#pragma once

#include <stdio.h>

#include "base/macros.h"
#include "recording/verdict.h"
#include "report/labels.h"
#include "report/text.h"

enum ink {
    INK_PLAIN,
    INK_STRONG,
    INK_FAINT,
    INK_BAD,
    INK_DOUBTFUL,
    INK_GOOD
};

struct page_frame {
    size_t text_offset;
    struct stack_place place;
    enum grain grain;
    enum ink ink;
};

DEFINE_VECTOR(page_frame_vector, struct page_frame)

struct page {
    const struct recording *recording;
    const struct report_style *style;
    struct roles roles;
    struct buffer text; /* foreign text goes in through page_safe or text_append_safe */
    struct arena safe_texts;
    struct page_frame_vector frames;
    bool *lacks_names; /* by module: a frame on the page has no name or no line */
};

struct page page_init(const struct recording *recording, const struct report_style *style);
void page_deinit(struct page *page);

/** For dowse's own words and figures, and for text that has been made safe. */
void page_format(struct page *page, enum ink ink, const char *format, ...) PRINTF_LIKE(3, 4);

#define page_plain(page, ...) page_format(page, INK_PLAIN, __VA_ARGS__)

/** As page_format, and then ends the line. */
void page_line(struct page *page, enum ink ink, const char *format, ...) PRINTF_LIKE(3, 4);

/** @text, or a string of the recording, made safe. It is valid as long as the page. */
const char *page_safe(struct page *page, const char *text);
const char *page_string(struct page *page, uint32_t string);

/** The same, and at most so long unless the style has all_frames. The first shortens a name by its
 *  parts, and the second cuts off the end. */
const char *page_name(struct page *page, const char *name, size_t most_bytes);
const char *page_clipped(struct page *page, const char *text, size_t most_characters);

/** A frame's name and place. INK_STRONG also gives its file a full path. */
void page_frame(struct page *page, struct stack_place place, enum grain grain, enum ink ink);

/** An indented line with the frame's source text, if its file is there. */
void page_source_line(struct page *page, struct stack_place place, unsigned indent);

/** Lines for the recording's gaps, and one for each of its warnings. */
void page_warnings(struct page *page);

/** The same lines for @gaps, which may be those of several processes. */
void page_print_gaps(FILE *out, const struct gaps *gaps, bool colour);

/** Whether the page may say that all is well. */
bool page_may_clear(const struct page *page);

/** The line for a check that found nothing. It is @sentence if the page may say so, and else says
 *  how far no @finding, such as "leak", was seen. */
void page_all_clear(struct page *page, const char *sentence, const char *finding);

/** Advice on the modules whose frames so far lack names or lines. Those that merely have no debug
 *  information share one line. */
void page_advice(struct page *page);

/** "dowse COMMAND FILE OPTIONS", quoted for a shell. The style must have a path. */
void page_command(struct page *page, const char *command, const char *options);

/** The closing line, which offers that command. Nothing if the recording has no file. */
void page_next(struct page *page, const char *purpose, const char *command, const char *options);

void page_write(const struct page *page, FILE *out);

struct report_style {
    bool colour;
    bool all_frames;     /* leave runtime and allocator frames unfolded */
    const char *path;    /* of the recording, for the next command; NULL if it could not be saved */
    const char *process; /* the share of a merged recording that is shown, or NULL */

    /* NULL, unless the reader also judges other recordings, which are not clean. Then it says what
     * this one's verdict is limited to, as "in this process" does. */
    const char *verdict_limit;
    bool omits_gaps; /* the caller lists them, with those of other processes */
};
