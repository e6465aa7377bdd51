#include "base/strings.h"

#include <string.h>
#include <xxhash.h>

#include "base/buffer.h"

uint32_t strings_intern_bytes(struct strings *strings, const char *text, size_t length)
{
    length = strnlen(text, length);
    uint64_t hash = XXH3_64bits(text, length);
    uint32_t fresh = strings->texts.count + 1;
    for (uint32_t collisions = 0;; collisions++) {
        uint32_t number = map_intern(&strings->by_hash, hash, collisions, fresh);
        if (number == fresh) {
            text_vector_push(&strings->texts, arena_string(&strings->arena, text, length));
            return number;
        }
        const char *known = strings_get(strings, number);
        if (strncmp(known, text, length) == 0 && known[length] == '\0')
            return number;
    }
}

uint32_t strings_intern(struct strings *strings, const char *text)
{
    return text ? strings_intern_bytes(strings, text, strlen(text)) : NO_STRING;
}

uint32_t strings_format(struct strings *strings, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    return strings_intern(strings, text);
}

void strings_deinit(struct strings *strings)
{
    text_vector_deinit(&strings->texts);
    map_deinit(&strings->by_hash);
    arena_deinit(&strings->arena);
}
