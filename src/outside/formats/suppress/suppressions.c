#include "formats/suppress/suppressions.h"

#include <string.h>

#include "analysis/sites/totals.h"
#include "base/buffer.h"
#include "formats/text_lines.h"

enum {
    ALL_LEAK_KINDS = (1 << LEAK_KIND_COUNT) - 1,
    MOST_LINE_DIGITS = 9
};

struct suppression_parser {
    struct suppressions *out;
    const char *path;
    struct text_lines lines;
    struct span line;
    struct suppression_entry entry;
};

static const char *keep(struct suppression_parser *parser, struct span text)
{
    return strings_keep(&parser->out->strings, text.start, text.length);
}

static bool next_line(struct suppression_parser *parser)
{
    while (text_lines_next(&parser->lines, &parser->line))
        if (parser->line.start[0] != '#')
            return true;
    return false;
}

static struct error *expected(const struct suppression_parser *parser, const char *what)
{
    return error_new("%s:%zu: expected %s, not '%.*s'", parser->path, parser->lines.number, what,
                     SPAN_QUOTED(parser->line));
}

static struct error *next_line_of_entry(struct suppression_parser *parser)
{
    if (next_line(parser) && !span_is(parser->line, "{"))
        return NULL;
    return error_new("%s:%u: this entry has no closing '}'", parser->path, parser->entry.line);
}

/* Steps over "KEY:" and the space around the colon. */
static bool take_key(struct span *line, const char *key)
{
    struct span rest = *line;
    if (!span_take(&rest, key))
        return false;
    rest = span_trim(rest);
    if (!span_take(&rest, ":"))
        return false;
    *line = span_trim(rest);
    return true;
}

static void add_frame(struct suppression_parser *parser, enum pattern_kind kind, struct span glob,
                      uint32_t line)
{
    struct suppressions *out = parser->out;
    const char *text = keep(parser, glob);
    uint32_t index =
        map_intern(&out->patterns_by_text, (uintptr_t)text * 8 + kind, line, out->patterns.count);
    if (index == out->patterns.count)
        frame_pattern_vector_push(&out->patterns, (struct frame_pattern){kind, text, line});
    u32_vector_push(&out->frames, index);
    parser->entry.frame_count++;
}

static void add_gap(struct suppression_parser *parser)
{
    add_frame(parser, PATTERN_GAP, (struct span){"", 0}, 0);
}

/* "FILE" or "FILE:LINE" */
static bool add_source(struct suppression_parser *parser, struct span text)
{
    struct span file = span_split(&text, ':');
    uint64_t line;
    span_take_digits(&text, MOST_LINE_DIGITS, &line);
    if (text.length)
        return false;
    add_frame(parser, PATTERN_SOURCE, file, line);
    return true;
}

/* A symbol's version, as in pthread_create@@GLIBC_2.34, is no part of its name here. */
static struct error *read_frame(struct suppression_parser *parser)
{
    struct span rest = parser->line;
    if (span_is(rest, "..."))
        add_gap(parser);
    else if (take_key(&rest, "fun") && rest.length)
        add_frame(parser, PATTERN_FUNCTION, span_split(&rest, '@'), 0);
    else if (take_key(&rest, "obj") && rest.length)
        add_frame(parser, PATTERN_OBJECT, rest, 0);
    else if (!take_key(&rest, "src") || !rest.length || !add_source(parser, rest))
        return expected(parser, "fun:NAME, obj:PATH, src:FILE[:LINE], '...' or '}'");
    return NULL;
}

static const char *find_word(struct span word, const char *const *words)
{
    while (*words && !span_is(word, *words))
        words++;
    return *words;
}

/* "TOOL,TOOL:KIND" */
static struct error *read_kind(struct suppression_parser *parser)
{
    static const char *const kinds[] = {
        "Leak",        "Addr1",   "Addr2",        "Addr4",         "Addr8",      "Addr16",
        "Addr32",      "Value0",  "Value1",       "Value2",        "Value4",     "Value8",
        "Value16",     "Value32", "Cond",         "Jump",          "Param",      "Free",
        "Overlap",     "Mempool", "User",         "CoreMem",       "FishyValue", "ReallocZero",
        "BadAlign",    "BadSize", "SizeMismatch", "AlignMismatch", "FdBadClose", "FdBadUse",
        "FdNotClosed", NULL};
    struct span kind = parser->line, tools = span_split(&kind, ':');
    if (!tools.length || !kind.length ||
        find_word(tools, (const char *[]){"fun", "obj", "src", NULL}))
        return expected(parser, "a tool and a kind, such as Memcheck:Leak, after the entry's name");
    bool is_ours = false;
    while (tools.length)
        is_ours |= find_word(span_trim(span_split(&tools, ',')),
                             (const char *[]){"Memcheck", "CoreError", NULL}) != NULL;
    /* A later Valgrind has kinds that dowse never reports. */
    if (is_ours && !(parser->entry.kind = find_word(span_trim(kind), kinds))) {
        struct strings *strings = &parser->out->strings;
        uint32_t warning = strings_format(
            strings, "%s:%zu: skipped an entry of the kind '%.*s', which dowse does not know",
            parser->path, parser->lines.number, SPAN_QUOTED(parser->line));
        text_vector_push(&parser->out->warnings, strings_get(strings, warning));
        return NULL;
    }
    if (is_ours && strcmp(parser->entry.kind, "Value0") == 0)
        parser->entry.kind = "Cond"; /* under its old name */
    return NULL;
}

static struct error *read_leak_kinds(struct suppression_parser *parser, struct span list)
{
    parser->entry.leak_kinds = span_is(list, "all") ? ALL_LEAK_KINDS : 0;
    if (span_is(list, "all") || span_is(list, "none"))
        return NULL;
    do {
        struct span word = span_trim(span_split(&list, ','));
        unsigned kind = 0;
        while (kind < LEAK_KIND_COUNT && !span_is(word, leak_kind_names[kind]))
            kind++;
        if (kind == LEAK_KIND_COUNT)
            return expected(parser, "all, none, or a list of definite, indirect, possible and "
                                    "reachable");
        parser->entry.leak_kinds |= 1U << kind;
    } while (list.length);
    return NULL;
}

/* Between the kind and the frames. Ends at the first line that is not for it. */
static struct error *read_detail(struct suppression_parser *parser)
{
    const char *kind = parser->entry.kind;
    struct span rest = parser->line;
    struct error *error = NULL;
    if (strcmp(kind, "Leak") == 0 && take_key(&rest, "match-leak-kinds"))
        error = read_leak_kinds(parser, rest);
    else if (strcmp(kind, "Param") != 0 && strcmp(kind, "FishyValue") != 0)
        return NULL;
    else if (span_is(rest, "}") || take_key(&rest, "fun") || take_key(&rest, "obj"))
        return expected(parser, "the call and its parameter, such as write(buf)");
    else
        parser->entry.detail = keep(parser, rest);
    return error ? error : next_line_of_entry(parser);
}

static struct error *read_braces(struct suppression_parser *parser)
{
    struct error *error = next_line_of_entry(parser);
    if (error)
        return error;
    if (span_is(parser->line, "}"))
        return expected(parser, "the entry's name");
    parser->entry.name = keep(parser, parser->line);
    if ((error = next_line_of_entry(parser)) || (error = read_kind(parser)) ||
        (error = next_line_of_entry(parser)) ||
        (parser->entry.kind && (error = read_detail(parser))))
        return error;
    if (parser->entry.kind && span_is(parser->line, "}"))
        return expected(parser, "at least one frame");
    while (!span_is(parser->line, "}"))
        if ((parser->entry.kind && (error = read_frame(parser))) ||
            (error = next_line_of_entry(parser)))
            return error;
    return NULL;
}

/* The pattern matches anywhere in the text, unless ^ or $ ties it to an end. */
static void add_sanitizer_pattern(struct suppression_parser *parser, struct span pattern)
{
    bool at_start = span_take(&pattern, "^");
    bool at_end = pattern.length && pattern.start[pattern.length - 1] == '$';
    AUTO(free)
    char *glob = memory_format("%s%.*s%s", at_start ? "" : "*", (int)pattern.length - at_end,
                               pattern.start, at_end ? "" : "*");
    add_gap(parser);
    add_frame(parser, PATTERN_ANYTHING, (struct span){glob, strlen(glob)}, 0);
}

static struct error *read_sanitizer_line(struct suppression_parser *parser)
{
    static const char *const other_sanitizers[] = {"interceptor_name",
                                                   "interceptor_via_fun",
                                                   "interceptor_via_lib",
                                                   "odr_violation",
                                                   "race",
                                                   "race_top",
                                                   "thread",
                                                   "mutex",
                                                   "signal",
                                                   "deadlock",
                                                   "called_from_lib",
                                                   "vptr",
                                                   NULL};
    struct span rest = parser->line;
    parser->entry.name = keep(parser, parser->line);
    if (take_key(&rest, "leak") && rest.length) {
        parser->entry.kind = "Leak";
        add_sanitizer_pattern(parser, rest);
    } else if (!find_word(span_split(&rest, ':'), other_sanitizers)) {
        return expected(parser, "'{', leak:PATTERN or a comment that starts with #");
    }
    return NULL;
}

struct error *suppressions_read(struct suppressions *suppressions, const char *path)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct error *error = buffer_read_file(&text, path);
    if (error)
        return error;
    if (text.count && memchr(text.items, '\0', text.count))
        return error_new("%s is not text in UTF-8: it has zero bytes, as UTF-16 does", path);
    struct suppression_parser parser = {
        suppressions, path,
        .lines = text_lines_over((struct bytes){(uint8_t *)text.items, text.count})};
    const char *file = keep(&parser, (struct span){path, strlen(path)});
    while (next_line(&parser)) {
        parser.entry = (struct suppression_entry){.file = file,
                                                  .line = parser.lines.number,
                                                  .leak_kinds = ALL_LEAK_KINDS,
                                                  .first_frame = suppressions->frames.count};
        error = span_is(parser.line, "{") ? read_braces(&parser) : read_sanitizer_line(&parser);
        if (error)
            return error;
        suppression_entry_vector_push(&suppressions->entries, parser.entry);
    }
    return NULL;
}

void suppressions_deinit(struct suppressions *suppressions)
{
    suppression_entry_vector_deinit(&suppressions->entries);
    u32_vector_deinit(&suppressions->frames);
    frame_pattern_vector_deinit(&suppressions->patterns);
    map_deinit(&suppressions->patterns_by_text);
    strings_deinit(&suppressions->strings);
    text_vector_deinit(&suppressions->warnings);
}
