/* dowse demangle */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/options.h"
#include "names/demangle/demangle.h"
#include "names/demangle/explain.h"
#include "report/text.h"
#include "sym/lines.h"

enum {
    /* A word this long that starts like a symbol is no accident, so its failure is reported. */
    REMARKABLE_BYTES = 1024,
    QUOTED_CHARACTERS = 40
};

struct demangler {
    bool explain, in_haskell;
    struct buffer symbol, decoded, out;
};

static bool starts_like_mangled(const char *text, size_t length)
{
    return length > 2 && text[0] == '_' && (text[1] == 'Z' || text[1] == 'R');
}

static void complain(const char *symbol, size_t length)
{
    SCOPED(buffer_deinit) struct buffer start = {0};
    text_append_clipped(&start, symbol, QUOTED_CHARACTERS);
    fprintf(stderr, "dowse: left %s as it is: ", buffer_text(&start));
    if (length > LONGEST_SYMBOL_BYTES)
        fprintf(stderr, "it has %s, and the limit is %s\n", text_counted(length, "byte").text,
                text_count(LONGEST_SYMBOL_BYTES).text);
    else
        fputs("it is damaged, nested too deeply, or stands for more than a megabyte\n", stderr);
}

/* Leaves the word in `symbol`, and what it stands for in `decoded`. */
static bool decode(struct demangler *demangler, const char *word, size_t length)
{
    demangler->symbol.count = demangler->decoded.count = 0;
    buffer_append(&demangler->symbol, word, length);
    const char *symbol = buffer_text(&demangler->symbol);
    if (!demangle_name(symbol, demangler->in_haskell, &demangler->decoded))
        return false;
    struct symbol_parts parts = demangle_split(symbol);
    for (struct text_span rest = parts.clones; rest.length;) {
        size_t step;
        demangle_clone_meaning(rest, &step);
        buffer_format(&demangler->decoded, " [clone %.*s]", (int)step, rest.start);
        rest = (struct text_span){rest.start + step, rest.length - step};
    }
    buffer_append(&demangler->decoded, parts.version, strlen(parts.version));
    return true;
}

/* Explains the word that decode was last given. False if there is nothing to say. */
static bool explain(struct demangler *demangler)
{
    SCOPED(buffer_deinit) struct buffer lines = {0};
    explain_symbol_name(buffer_text(&demangler->symbol), demangler->in_haskell, &lines);
    if (!lines.count)
        return false;
    struct buffer *out = &demangler->out;
    text_append_safe(out, demangler->symbol.items);
    if (demangler->decoded.count)
        text_format_safe(out, " is %s", buffer_text(&demangler->decoded));
    for (char *rest = buffer_text(&lines); rest && *rest;) {
        buffer_format(out, "\n    ");
        text_append_safe(out, strsep(&rest, "\n"));
    }
    buffer_push(out, '\n');
    return true;
}

static bool is_word_letter(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The length of the word at @text. A symbol may also hold dots and dollars, but ends in no dot. */
static size_t measure_word(const char *text, const char *end, bool as_symbol)
{
    const char *next = text;
    while (next < end && (is_word_letter(*next) || (as_symbol && (*next == '.' || *next == '$'))))
        next++;
    while (next > text && next[-1] == '.')
        next--;
    return next - text;
}

/* False if the word is not a symbol, and nothing was written. */
static bool serve_word(struct demangler *demangler, const char *word, size_t length)
{
    bool decoded = memchr(word, '_', length) && decode(demangler, word, length);
    if (!decoded && length > REMARKABLE_BYTES && starts_like_mangled(word, length))
        complain(demangler->symbol.items, length);
    if (demangler->explain)
        return (decoded || !decode(demangler, word, length)) && explain(demangler);
    if (decoded)
        buffer_append(&demangler->out, demangler->decoded.items, demangler->decoded.count);
    return decoded;
}

static void serve_text(struct demangler *demangler, const char *text, size_t length)
{
    const char *end = text + length;
    const char *failed_end = text; /* up to here, only the words between the dots are tried */
    for (size_t step; text < end; text += step) {
        step = 1;
        if (is_word_letter(*text)) {
            size_t whole = text < failed_end ? 0 : measure_word(text, end, true);
            step = measure_word(text, end, false);
            if (whole > step && serve_word(demangler, text, whole)) {
                step = whole;
                continue;
            }
            failed_end = whole ? text + whole : failed_end;
            if (serve_word(demangler, text, step))
                continue;
        }
        if (!demangler->explain)
            buffer_append(&demangler->out, text, step);
    }
}

static void serve_argument(struct demangler *demangler, const char *name)
{
    if (!demangler->explain) {
        serve_text(demangler, name, strlen(name));
        buffer_push(&demangler->out, '\n');
        return;
    }
    decode(demangler, name, strlen(name));
    if (explain(demangler))
        return;
    text_append_safe(&demangler->out, name);
    buffer_format(&demangler->out, "\n    %s\n",
                  starts_like_mangled(name, strlen(name))
                      ? "it starts like a mangled name, but is cut, damaged or past the limits"
                      : "not a name that a compiler made");
}

static void demangler_deinit(struct demangler *demangler)
{
    buffer_deinit(&demangler->symbol);
    buffer_deinit(&demangler->decoded);
    buffer_deinit(&demangler->out);
}

static int demangle_main(int argc, char **argv)
{
    SCOPED(demangler_deinit) struct demangler demangler = {0};
    const struct cli_option options[] = {
        {"--explain", "Say what each name that a compiler made stands for",
         .flag = &demangler.explain},
        {"--haskell", "Also decode Haskell names that could be C's, such as DB_open_info",
         .flag = &demangler.in_haskell},
        {0}};
    options_parse(&demangle_command, argc, argv, options);
    for (int i = optind; i < argc; i++) {
        serve_argument(&demangler, argv[i]);
        lines_write(&demangler.out);
    }
    SCOPED(lines_deinit) struct lines lines = {0};
    size_t length;
    for (const char *line; optind == argc && (line = lines_next(&lines, &length));) {
        serve_text(&demangler, line, length);
        lines_write(&demangler.out);
    }
    return cli_finish(lines.error);
}

const struct command demangle_command = {
    .name = "demangle",
    .summary = "Decode the symbols of C++, Rust and Haskell",
    .help = "Usage: dowse demangle [OPTIONS] [NAME...]\n\n"
            "Decodes each NAME. With none, copies standard input with its symbols decoded and\n"
            "all other text as it was.\n",
    .examples = "  nm server | dowse demangle\n"
                "  dowse demangle --explain GHCziBase_zdszddmmin_info parse.isra.0.cold\n",
    .main = demangle_main,
};
