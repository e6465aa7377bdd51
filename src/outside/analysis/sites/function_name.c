#include "analysis/sites/function_name.h"

#include <fnmatch.h>
#include <string.h>

/* The length of the token at @text, which holds brackets that pair with nothing if it is over 1. */
static size_t token_length(const char *text)
{
    static const char *const words[] = {"operator()", "operator[]", "(anonymous namespace)", "->"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (starts_with(text, words[i]))
            return strlen(words[i]);
    if (starts_with(text, "operator"))
        return strlen("operator") + strspn(text + strlen("operator"), "<>=-");
    return 1;
}

/* Rust's `<Type as Trait>::method` and `path::<impl Type>::method` are paths, not arguments. */
static bool opens_path(const char *name, const char *at)
{
    return *at == '<' && (at == name || at[-1] == '<' || starts_with(at, "<impl "));
}

/* Appends @name with the contents of brackets that are nested over @kept deep left out. */
static void collapse(struct buffer *out, const char *name, size_t kept)
{
    size_t depth = 0;
    for (const char *at = name; *at;) {
        size_t length = token_length(at);
        bool opens = length == 1 && strchr("<(", *at) && (depth || !opens_path(name, at));
        if (length == 1 && depth && strchr(">)", *at))
            depth--;
        if (depth <= kept)
            buffer_append(out, at, length);
        if (opens && depth++ == kept && at[1] != ')')
            buffer_append(out, "...", 3);
        at += length;
    }
}

static void append_without_noise(struct buffer *out, const char *name)
{
    static const char *const spellings[][2] = {
        {"__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >", "string"},
        {"__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
         "string"},
        {"__cxx11::", ""},
        {"__1::", ""},
        {"[abi:cxx11]", ""},
    };
    for (const char *at = name; *at;) {
        size_t i = at > name && (at[-1] == ':' || *at == '[') ? 0 : ARRAY_COUNT(spellings);
        while (i < ARRAY_COUNT(spellings) && !starts_with(at, spellings[i][0]))
            i++;
        if (i == ARRAY_COUNT(spellings)) {
            buffer_push(out, *at++);
            continue;
        }
        buffer_append(out, spellings[i][1], strlen(spellings[i][1]));
        at += strlen(spellings[i][0]);
    }
}

static const char *character_start(const char *at, const char *text)
{
    while (at > text && (*at & 0xc0) == 0x80)
        at--;
    return at;
}

/* Replaces the scopes that come first by "...", until the name fits. */
static bool append_without_scopes(struct buffer *out, const char *name, size_t most_bytes)
{
    size_t depth = 0;
    for (const char *at = name; *at; at += token_length(at)) {
        if (token_length(at) == 1)
            depth += strchr("<(", *at) ? 1 : depth && strchr(">)", *at) ? -1 : 0;
        if (!depth && starts_with(at, "::") && at[2] != '<' && strlen(at) + 3 <= most_bytes) {
            buffer_format(out, "...%s", at);
            return true;
        }
    }
    return false;
}

void name_shorten(struct buffer *out, const char *name, size_t most_bytes)
{
    SCOPED(buffer_deinit) struct buffer plain = {0}, shorter = {0};
    append_without_noise(&plain, name);
    buffer_append(&shorter, plain.items, plain.count);
    for (size_t kept = 3; shorter.count > most_bytes && kept--;) {
        shorter.count = 0;
        collapse(&shorter, buffer_text(&plain), kept);
    }
    const char *text = buffer_text(&shorter);
    if (shorter.count <= most_bytes) {
        buffer_append(out, text, shorter.count);
        return;
    }
    if (append_without_scopes(out, text, most_bytes))
        return;
    const char *head_end = character_start(text + most_bytes / 3 - 3, text);
    const char *tail = text + shorter.count - (most_bytes - most_bytes / 3);
    while ((*tail & 0xc0) == 0x80)
        tail++;
    buffer_format(out, "%.*s...%s", (int)(head_end - text), text, tail);
}

void name_append_path(struct buffer *out, const char *name)
{
    size_t depth = 0;
    for (const char *at = name; *at;) {
        size_t length = token_length(at);
        if (starts_with(at, "::<") && !opens_path(name, at + 2)) {
            length = 2;
        } else if (length == 1 && strchr("<([", *at)) {
            depth += depth || !opens_path(name, at);
        } else if (length == 1 && strchr(">)]", *at)) {
            depth -= depth > 0;
        } else if (!depth && starts_with(at, " as ")) {
            depth++;
        } else if (!depth && at > name && at[-1] == ')' && *at == ' ') {
            length = strcspn(at, ":");
        } else if (!depth) {
            buffer_append(out, at, length);
        }
        at += length;
    }
    while (out->count && out->items[out->count - 1] == ' ')
        out->count--;
}

static bool ends_with_components(const char *name, const char *wanted)
{
    if (!ends_with(name, wanted))
        return false;
    size_t before = strlen(name) - strlen(wanted);
    return before == 0 || strchr(":. ", name[before - 1]);
}

bool name_matches(const char *name, const char *wanted)
{
    if (ends_with_components(name, wanted))
        return true;
    if (!strpbrk(name, "<(["))
        return false;
    SCOPED(buffer_deinit) struct buffer path = {0};
    name_append_path(&path, name);
    return ends_with_components(buffer_text(&path), wanted);
}

bool name_is_chosen(const char *name, const char *wanted)
{
    return name_matches(name, wanted) || (strpbrk(wanted, "*?") && fnmatch(wanted, name, 0) == 0);
}

bool name_is_offset_in(const char *wanted, const char *path, uint64_t *offset)
{
    const char *plus = strrchr(wanted, '+'), *file = path ? basename(path) : "";
    if (!plus || strlen(file) != (size_t)(plus - wanted) || !starts_with(wanted, file) ||
        !starts_with(plus, "+0x"))
        return false;
    char *end;
    *offset = strtoull(plus + 1, &end, 16);
    return !*end;
}
