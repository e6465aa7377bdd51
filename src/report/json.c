#include "report/json.h"

#include <inttypes.h>
#include <math.h>

/* The length of the well-formed UTF-8 sequence of two or more bytes at @text, or 0. */
static size_t sequence_length(const unsigned char *text)
{
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t code = text[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

static void write_quoted(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        size_t length;
        if (*next == '"' || *next == '\\') {
            putc_unlocked('\\', out);
            putc_unlocked(*next, out);
        } else if (*next < 0x20) {
            fprintf(out, "\\u%04x", *next);
        } else if (*next < 0x80) {
            putc_unlocked(*next, out);
        } else if ((length = sequence_length(next))) {
            fwrite_unlocked(next, 1, length, out);
            next += length - 1;
        } else {
            fputs_unlocked("\\ufffd", out);
        }
    }
    putc_unlocked('"', out);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        putc_unlocked(',', json->out);
    json->needs_comma = true;
    if (key) {
        write_quoted(json->out, key);
        putc_unlocked(':', json->out);
    }
}

static void open_bracket(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc_unlocked(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

static void close_bracket(struct json *json, char bracket)
{
    putc_unlocked(bracket, json->out);
    json->needs_comma = --json->depth > 0;
    if (json->depth == 0)
        putc_unlocked('\n', json->out);
}

void json_begin_object(struct json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void json_end_object(struct json *json)
{
    close_bracket(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void json_end_array(struct json *json)
{
    close_bracket(json, ']');
}

void json_raw(struct json *json, const char *key, const char *value)
{
    begin_value(json, key);
    fputs_unlocked(value, json->out);
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        write_quoted(json->out, text);
    else
        fputs_unlocked("null", json->out);
}

void json_number(struct json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void json_real(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.12g", value);
    else
        fputs_unlocked("null", json->out);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
    begin_value(json, key);
    fprintf(json->out, "\"0x%" PRIx64 "\"", address);
}

void json_bool(struct json *json, const char *key, bool value)
{
    json_raw(json, key, value ? "true" : "false");
}
