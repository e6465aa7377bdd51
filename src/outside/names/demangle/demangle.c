#include "names/demangle/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

static const struct {
    const char *word, *meaning;
} clone_kinds[] = {
    {"cold", "the part of the function that rarely runs, moved away from the rest"},
    {"isra", "a copy that takes fields or values in place of structures or pointers"},
    {"constprop", "a copy specialised for constant arguments"},
    {"part", "the part of the function that was split off so that the rest could be inlined"},
    {"lto_priv", "a static function or variable, renamed by link-time optimisation"},
    {"llvm", "a local function or variable that LLVM made global for ThinLTO, with a hash to keep "
             "it unique"},
    {"localalias", "a local alias, through which calls cannot be interposed"},
    {"__uniq", "a static function, with a hash of its source path to keep it unique"},
    {"specialized", "a copy specialised for constant arguments"},
    {"__part", "one of the pieces into which the function's blocks were split"},
    {"", "a number that keeps local names apart"},
};

static size_t count_while(struct text_span text, size_t at, int (*test)(int))
{
    size_t end = at;
    while (end < text.length && test((unsigned char)text.start[end]))
        end++;
    return end - at;
}

const char *demangle_clone_meaning(struct text_span clones, size_t *length)
{
    for (size_t i = 0; i < ARRAY_COUNT(clone_kinds); i++) {
        size_t end = strlen(clone_kinds[i].word);
        if (end &&
            (clones.length <= end || memcmp(clones.start + 1, clone_kinds[i].word, end) != 0))
            continue;
        end += end > 0;
        bool hexadecimal = strcmp(clone_kinds[i].word, "llvm") == 0;
        size_t digits = count_while(clones, end + 1, hexadecimal ? isxdigit : isdigit);
        if (digits && clones.start[end] == '.')
            end += 1 + digits;
        if (end && (end == clones.length || clones.start[end] == '.')) {
            *length = end;
            return clone_kinds[i].meaning;
        }
    }
    return NULL;
}

struct symbol_parts demangle_split(const char *symbol)
{
    size_t length = strcspn(symbol, "@");
    const char *end = symbol + length, *clones = end;
    if (length > LONGEST_SYMBOL_BYTES)
        return (struct symbol_parts){{symbol, length}, {end, 0}, end};
    /* The suffixes are the longest run of known ones that reaches the end. */
    for (const char *dot = symbol; dot < end && (dot = memchr(dot + 1, '.', end - dot - 1));) {
        const char *next = dot;
        for (size_t step;
             next < end && demangle_clone_meaning((struct text_span){next, end - next}, &step);)
            next += step;
        if (next == end) {
            clones = dot;
            break;
        }
        dot = next;
    }
    return (struct symbol_parts){{symbol, clones - symbol}, {clones, end - clones}, end};
}

struct sink {
    struct buffer *out;
    size_t limit;
    jmp_buf too_long;
};

/* Back references let a short symbol stand for a name of any length, and libiberty has no other
 * way to be stopped. */
static void collect(const char *text, size_t length, void *opaque)
{
    struct sink *sink = opaque;
    if (sink->out->count + length > sink->limit)
        longjmp(sink->too_long, 1);
    /* libiberty copies the digits of a Rust constant of over 64 bits from one place too far on. */
    const struct buffer *out = sink->out;
    if (length > 16 && text[length - 1] == '_' && out->count > 2 &&
        memcmp(out->items + out->count - 2, "0x", 2) == 0)
        text--;
    buffer_append(sink->out, text, length);
}

typedef int demangle_function(const char *, int, demangle_callbackref, void *);

static bool run(demangle_function *decode, const char *stem, int options, struct buffer *out)
{
    size_t before = out->count;
    struct sink sink = {.out = out, .limit = before + LONGEST_NAME_BYTES};
    if (setjmp(sink.too_long) == 0)
        if (decode(stem, options, collect, &sink) && out->count > before)
            return true;
    out->count = before;
    return false;
}

enum language demangle_name(const char *symbol, bool in_haskell, struct buffer *out)
{
    struct text_span stem = demangle_split(symbol).stem;
    if (stem.length > LONGEST_SYMBOL_BYTES)
        return LANGUAGE_NONE;
    if (symbol[0] != '_') {
        struct ghc_symbol haskell;
        if (!ghc_symbol_parse(stem, in_haskell, &haskell))
            return LANGUAGE_NONE;
        ghc_symbol_format(&haskell, out);
        return LANGUAGE_HASKELL;
    }
    char text[LONGEST_SYMBOL_BYTES + 1];
    *(char *)mempcpy(text, stem.start, stem.length) = '\0';
    /* Rust comes first, since its legacy symbols are valid C++ ones too. */
    if (run(rust_demangle_callback, text, 0, out))
        return LANGUAGE_RUST;
    /* libiberty's own limit refuses every C++ symbol of over 1,024 bytes, and real ones are longer.
     */
    if (run(cplus_demangle_v3_callback, text, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, out))
        return LANGUAGE_CXX;
    return LANGUAGE_NONE;
}

void demangle_frame_name(const char *symbol, bool in_haskell, struct buffer *out)
{
    if (!demangle_name(symbol, in_haskell, out))
        buffer_append(out, symbol, demangle_split(symbol).stem.length);
}
