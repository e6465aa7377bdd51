#include "report/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct phrase text_phrase(const char *format, ...)
{
    struct phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct phrase text_count(uint64_t count)
{
    struct phrase digits = text_phrase("%" PRIu64, count), result = {0};
    char *next = result.text;
    for (const char *digit = digits.text; *digit; digit++) {
        if (digit > digits.text && strlen(digit) % 3 == 0)
            *next++ = ',';
        *next++ = *digit;
    }
    return result;
}

struct phrase text_counted(uint64_t count, const char *noun)
{
    return text_phrase("%s %s%s", text_count(count).text, noun, count == 1 ? "" : "s");
}

static struct phrase three_digits(double value, const char *unit)
{
    return text_phrase("%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

struct phrase text_size(uint64_t bytes)
{
    if (bytes < 10000)
        return text_phrase("%s B", text_count(bytes).text);
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1023.5; unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct phrase text_amount(struct amount amount)
{
    return text_phrase("%s in %s", text_size(amount.bytes).text,
                       text_counted(amount.blocks, "block").text);
}

struct phrase text_exact_amount(struct amount amount)
{
    return text_phrase("%s in %s", text_counted(amount.bytes, "byte").text,
                       text_counted(amount.blocks, "block").text);
}

struct phrase text_duration(uint64_t time_us)
{
    double seconds = (double)time_us / 1e6;
    if (time_us < 1000)
        return text_phrase("<1 ms");
    if (seconds < 1)
        return text_phrase("%" PRIu64 " ms", time_us / 1000);
    if (seconds < 120)
        return three_digits(seconds, "s");
    return seconds < 7200 ? three_digits(seconds / 60, "min") : three_digits(seconds / 3600, "h");
}

struct phrase text_percent(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    if (percent > 0 && percent < 1)
        return text_phrase("<1%%");
    return part < whole && percent > 99 ? text_phrase(">99%%") : text_phrase("%.0f%%", percent);
}

struct phrase text_change(int64_t change)
{
    if (change < 0)
        return text_phrase("-%s", text_count(-(uint64_t)change).text);
    return text_phrase("%s%s", change ? "+" : "", text_count(change).text);
}

struct phrase text_ending(enum ending ending, uint32_t code)
{
    if (ending == ENDING_EXIT)
        return text_phrase("exited with status %u", code);
    if (ending == ENDING_SIGNAL && sigabbrev_np((int)code))
        return text_phrase("was killed by SIG%s", sigabbrev_np((int)code));
    if (ending == ENDING_SIGNAL)
        return text_phrase("was killed by signal %u", code);
    if (ending == ENDING_EXEC)
        return text_phrase("became a program that dowse could not follow");
    return text_phrase(ending == ENDING_RUNNING ? "was still running"
                                                : "ended, dowse did not see how,");
}

struct phrase text_cache_shape(struct cache_shape shape)
{
    return text_phrase("%u B, %u B, %s", shape.bytes, shape.line_bytes,
                       shape.ways == 1 ? "direct-mapped"
                                       : text_phrase("%u-way associative", shape.ways).text);
}

const char *text_bar(uint64_t part, uint64_t whole)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    return bars[min_u64((__uint128_t)part * ARRAY_COUNT(bars) / whole, ARRAY_COUNT(bars) - 1)];
}

size_t text_decode(const char *text, uint32_t *code)
{
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[length] && *code <= 0x10ffff && !surrogate ? length : 0;
}

bool text_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* The length of the character at @text if it may be shown as it is, or 0. */
static size_t safe_length(const char *text)
{
    uint32_t code;
    size_t length = text_decode(text, &code);
    return text_is_control(code) ? 0 : length;
}

/* Returns the next character. */
static const char *append_character(struct buffer *out, const char *text)
{
    size_t length = safe_length(text);
    if (length)
        buffer_append(out, text, length);
    else
        buffer_format(out, "\\x%02x", (unsigned char)*text);
    return text + (length ? length : 1);
}

void text_append_clipped(struct buffer *out, const char *text, size_t most_characters)
{
    size_t plain = 0;
    while (plain < most_characters && text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    buffer_append(out, text, plain);
    text += plain;
    most_characters -= plain;
    while (*text && most_characters--)
        text = append_character(out, text);
    if (*text)
        buffer_append(out, "...", 3);
}

void text_append_safe(struct buffer *out, const char *text)
{
    text_append_clipped(out, text, SIZE_MAX);
}

void text_format_safe(struct buffer *out, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    text_append_safe(out, text);
}

void text_append_quoted(struct buffer *out, const char *word)
{
    bool plain = *word, needs_escapes = false;
    for (const char *at = word; *at; at += max_u64(safe_length(at), 1)) {
        plain &= isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at);
        needs_escapes |= !safe_length(at);
    }
    if (plain) {
        buffer_format(out, "%s", word);
        return;
    }
    buffer_format(out, needs_escapes ? "$'" : "'");
    while (*word) {
        if (needs_escapes && strchr("'\\", *word))
            buffer_push(out, '\\');
        else if (*word == '\'')
            buffer_format(out, "'\\'");
        word = append_character(out, word);
    }
    buffer_push(out, '\'');
}

void text_append_command(struct buffer *out, const struct recording *recording)
{
    const struct process_info *process = &recording->process;
    VECTOR_EACH (argument, &process->arguments) {
        if (argument != process->arguments.items)
            buffer_push(out, ' ');
        text_append_quoted(out, recording_text(recording, *argument));
    }
    if (!process->arguments.count && process->executable)
        text_append_quoted(out, recording_text(recording, process->executable));
}
