#include "report/json.h"

#include <inttypes.h>
#include <math.h>

#include "report/text.h"

static void write_quoted(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' && text[plain] != '\\')
        plain++;
    fwrite_unlocked(text, 1, plain, out);
    for (text += plain; *text;) {
        uint32_t code;
        size_t length = text_decode(text, &code);
        if (!length) {
            fputs_unlocked("\\ufffd", out);
            text++;
        } else if (text_is_control(code)) {
            fprintf(out, "\\u%04x", code);
            text += length;
        } else {
            if (code == '"' || code == '\\')
                putc_unlocked('\\', out);
            while (length--)
                putc_unlocked(*text++, out);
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

bool json_next_object(struct json *json, const char *key, size_t index, size_t count)
{
    if (index)
        json_end_object(json);
    else
        json_begin_array(json, key);
    if (index < count)
        json_begin_object(json, NULL);
    else
        json_end_array(json);
    return index < count;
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

void json_numbers(struct json *json, const char *key, const uint64_t *values, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_number(json, NULL, values[i]);
    json_end_array(json);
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

void json_strings(struct json *json, const char *key, const struct text_vector *texts)
{
    json_begin_array(json, key);
    VECTOR_EACH (text, texts)
        json_string(json, NULL, *text);
    json_end_array(json);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}
