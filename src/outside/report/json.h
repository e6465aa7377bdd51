/* Writes compact JSON to a stream, placing the commas.
 *
 * Each call takes the member's @key, or NULL for an element of an array or the outermost value.
 * The stream must not be shared between threads; the caller checks it for errors. */
#pragma once

#include <stdio.h>

#include "base/strings.h"

struct json {
    FILE *out;
    unsigned depth;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
/** Closing the outermost value also ends the line. */
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/** Writes the array @key with an object for each @index below @count. The loop's body writes its
 *  members, and must not leave the loop. */
#define JSON_OBJECTS(json, key, index, count) \
    for (size_t index = 0; json_next_object(json, key, index, count); (index)++)
/** The same with an object for each @item of @vector. */
#define JSON_EACH(json, key, item, vector)                                             \
    JSON_OBJECTS (json, key, item##_at, (vector)->count)                               \
        for (__typeof__(*(vector)->items) *(item) = (vector)->items + item##_at; item; \
             (item) = NULL)
bool json_next_object(struct json *json, const char *key, size_t index, size_t count);

/** null for NULL. Bytes that are not UTF-8 become U+FFFD. */
void json_string(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t value);
/** Each writes an array. */
void json_numbers(struct json *json, const char *key, const uint64_t *values, size_t count);
void json_strings(struct json *json, const char *key, const struct text_vector *texts);
void json_signed(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value);
/** A hexadecimal string. */
void json_address(struct json *json, const char *key, uint64_t address);
void json_bool(struct json *json, const char *key, bool value);
/** A value that is JSON already. */
void json_raw(struct json *json, const char *key, const char *value);

static inline void json_null(struct json *json, const char *key)
{
    json_raw(json, key, "null");
}

static inline void json_number_if(struct json *json, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_number(json, key, value);
    else
        json_null(json, key);
}
