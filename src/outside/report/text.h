/* Figures and foreign text, as a person reads them. */
#pragma once

#include "base/buffer.h"
#include "recording/recording.h"

/** Short text returned by value: `text_size(n).text` lives to the end of its full expression. */
struct phrase {
    char text[80];
};

/** What does not fit is cut off. */
struct phrase text_phrase(const char *format, ...) PRINTF_LIKE(1, 2);
/** "1,234,567" */
struct phrase text_count(uint64_t count);
/** "1 block", "1,200 blocks" */
struct phrase text_counted(uint64_t count, const char *noun);
/** "4,600 B" below 10,000 bytes, and from there three digits: "12.3 MiB". */
struct phrase text_size(uint64_t bytes);
/** "412 B in 5 blocks" */
struct phrase text_amount(struct amount amount);
/** "12,400 bytes in 5 blocks" */
struct phrase text_exact_amount(struct amount amount);

/** "250 ms", "1.20 s", "3.5 min" */
struct phrase text_duration(uint64_t time_us);
/** "45%". Only nothing is "0%" and only everything is "100%". */
struct phrase text_percent(uint64_t part, uint64_t whole);
/** "+1,024", "-3" or "0" */
struct phrase text_change(int64_t change);
/** "exited with status 1", "was killed by SIGSEGV" */
struct phrase text_ending(enum ending ending, uint32_t code);
/** "32768 B, 64 B, 8-way associative", as Cachegrind's files have it. */
struct phrase text_cache_shape(struct cache_shape shape);

/** One column of a chart, from "▁" to "█". @whole is not 0. */
const char *text_bar(uint64_t part, uint64_t whole);

/** The length of the well-formed UTF-8 character at @text, whose value goes to @code; else 0. */
size_t text_decode(const char *text, uint32_t *code);

/** Whether a terminal would act on the character, or reorder its neighbours. */
bool text_is_control(uint32_t code);

/** Appends @text with control characters and bytes that are not UTF-8 written as \xNN. */
void text_append_safe(struct buffer *out, const char *text);

/** The same, for all the formatted text. */
void text_format_safe(struct buffer *out, const char *format, ...) PRINTF_LIKE(2, 3);

/** As text_append_safe, but ends in "..." after @most_characters. */
void text_append_clipped(struct buffer *out, const char *text, size_t most_characters);

/** Appends @word so that a shell reads it back unchanged, and a terminal shows it safely. */
void text_append_quoted(struct buffer *out, const char *word);

/** Appends the program and its arguments, each quoted so. */
void text_append_command(struct buffer *out, const struct recording *recording);
