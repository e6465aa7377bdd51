#include "names/demangle/ghc_symbol.h"

#include <ctype.h>
#include <string.h>

enum {
    LARGEST_TUPLE = 64
};

static const struct {
    const char *text, *role;
    bool common_in_c;
} suffixes[] = {
    {"_con_info", "the info table and code of the constructor", false},
    {"_con_entry", "the code of the constructor", false},
    {"_closure_tbl", "the table of the constructors of the type", false},
    {"_info", "the code", false},
    {"_closure", "the static closure", false},
    {"_entry", "the code", true},
    {"_slow", "the entry code that takes its arguments from the stack", true},
    {"_bytes", "the bytes of the string literal", true},
    {"_srt", "the table of the static references", true},
    {"_ret", "the return point", true},
};

static void append_utf8(struct buffer *out, uint32_t code)
{
    unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    buffer_push(out, (char)((more ? 0xff80 >> more : 0) | code >> 6 * more));
    while (more--)
        buffer_push(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* Decodes the number after a 'z' or 'Z' and the letter that ends it. NULL if it is malformed. */
static const char *decode_number(char escape, const char *next, const char *end, struct buffer *out)
{
    static const char digits[] = "0123456789abcdef";
    uint32_t base = escape == 'z' ? 16 : 10, number = 0;
    for (const char *digit; next < end && (digit = memchr(digits, *next, base)); next++)
        if ((number = number * base + (digit - digits)) > 0x10ffff)
            return NULL;
    if (next == end)
        return NULL;
    if (escape == 'z') {
        append_utf8(out, number);
        return *next == 'U' && number >= ' ' ? next + 1 : NULL;
    }
    if ((*next != 'T' && *next != 'H') || number > LARGEST_TUPLE)
        return NULL;
    const char *mark = *next == 'H' ? "#" : "";
    buffer_format(out, "(%s%s", mark, *next == 'H' && number == 1 ? " " : "");
    for (; number > 1; number--)
        buffer_push(out, ',');
    buffer_format(out, "%s)", mark);
    return next + 1;
}

bool ghc_decode(struct text_span encoded, struct buffer *out)
{
    for (const char *next = encoded.start, *end = next + encoded.length; next < end;) {
        char letter = *next++;
        if (!isalnum((unsigned char)letter))
            return false;
        if (letter != 'z' && letter != 'Z') {
            buffer_push(out, letter);
        } else if (next == end) {
            return false;
        } else if (isdigit((unsigned char)*next)) {
            if (!(next = decode_number(letter, next, end, out)))
                return false;
        } else {
            const char *codes = letter == 'z' ? "zabcdeghilmnpqrstuv" : "ZLRMNC";
            const char *meanings = letter == 'z' ? "z&|^$=>#.<-!+'\\/*_%" : "Z()[]:";
            const char *code = *next ? strchr(codes, *next++) : NULL;
            if (!code)
                return false;
            buffer_push(out, meanings[code - codes]);
        }
    }
    return true;
}

static const char *decode_into(struct buffer *scratch, struct text_span encoded)
{
    scratch->count = 0;
    return encoded.length && ghc_decode(encoded, scratch) ? buffer_text(scratch) : NULL;
}

static bool is_word_letter(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_' || letter == '\'' || (letter & 0x80);
}

static bool is_module(const char *text)
{
    for (text += text[0] == ':';; text++) { /* :Main wraps the program's main */
        if (!isupper((unsigned char)*text) && !(*text & 0x80))
            return false;
        while (is_word_letter(*text))
            text++;
        if (*text != '.')
            return !*text;
    }
}

/* A package has a version, unless the compiler knows it by name. */
static bool is_unit(const char *text)
{
    static const char *const wired_in[] = {"base", "ghc", "main", "rts", "interactive"};
    for (size_t i = 0; i < ARRAY_COUNT(wired_in); i++)
        if (strcmp(text, wired_in[i]) == 0)
            return true;
    return strchr(text, '-');
}

/* Judges a symbol with no unit. What C libraries put first is mostly in capitals (SSL, XML), and an
 * English word with a z decodes to letters with an operator among them ("size" to "si="). */
static bool looks_like_haskell(const char *module, const char *name, bool suffix_is_common_in_c)
{
    if (name[0] == '$' || strchr(module, '.') || strcmp(module + (module[0] == ':'), "Main") == 0)
        return true;
    if (starts_with(module, "Paths_"))
        return true; /* Cabal makes one for each package */
    bool is_word = is_word_letter(name[0]), has_lower_case = !module[1];
    for (; *name; name++)
        if (*name == '$' || *name == ':' || *name == '#')
            break;
        else if (is_word && !is_word_letter(*name))
            return false;
    for (; *module; module++)
        has_lower_case |= islower((unsigned char)*module) != 0;
    return has_lower_case && !suffix_is_common_in_c;
}

static bool parse_parts(struct text_span text, bool in_haskell, bool suffix_is_common_in_c,
                        struct ghc_symbol *out)
{
    struct text_span parts[5];
    size_t count = 0;
    for (const char *next = text.start, *end = next + text.length; next <= end; count++) {
        if (count == ARRAY_COUNT(parts))
            return false;
        const char *separator = memchr(next, '_', end - next);
        parts[count] = (struct text_span){next, (separator ? separator : end) - next};
        next += parts[count].length + 1;
    }
    /* With -fdistinct-constructor-tables the module that uses it and a number come last. */
    if (count >= 4 && isdigit((unsigned char)parts[count - 1].start[0]))
        count -= 2;
    if (count < 2 || count > 3)
        return false;
    out->unit = count == 3 ? parts[0] : (struct text_span){"", 0};
    out->module = parts[count - 2];
    out->name = parts[count - 1];
    SCOPED(buffer_deinit) struct buffer module_text = {0}, name_text = {0}, unit_text = {0};
    const char *module = decode_into(&module_text, out->module);
    const char *name = decode_into(&name_text, out->name);
    if (!module || !name || !is_module(module) || isdigit((unsigned char)name[0]))
        return false;
    if (count == 2)
        return in_haskell || looks_like_haskell(module, name, suffix_is_common_in_c);
    const char *unit = decode_into(&unit_text, out->unit);
    return unit && (is_unit(unit) || strchr(module, '.'));
}

bool ghc_symbol_parse(struct text_span text, bool in_haskell, struct ghc_symbol *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++) {
        size_t length = strlen(suffixes[i].text);
        if (text.length <= length ||
            memcmp(text.start + text.length - length, suffixes[i].text, length) != 0)
            continue;
        out->role = suffixes[i].role;
        if (parse_parts((struct text_span){text.start, text.length - length}, in_haskell,
                        suffixes[i].common_in_c, out))
            return true;
    }
    return false;
}

void ghc_symbol_format(const struct ghc_symbol *symbol, struct buffer *out)
{
    ghc_decode(symbol->module, out);
    buffer_push(out, '.');
    ghc_decode(symbol->name, out);
}
