#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "cli/valgrind/tool.h"
#include "formats/text_lines.h"
#include "report/text.h"

#define BLANKS " \t\r\n"

static const struct valgrind_tool *const tools[] = {
    &memcheck_tool, &callgrind_tool, &cachegrind_tool, &massif_tool, &dhat_tool, &none_tool};

enum {
    TOOL_COUNT = ARRAY_COUNT(tools)
};

/* Scripts may rely on the program running with these, so where one cannot be served, as under
 * another tool, it gets a warning in place of a refusal. */
// clang-format off
static const char *const tolerated[] = {
    "--allow-mismatched-debuginfo", "--show-error-list", "--soname-synonyms", "--callgrind-out-file",
    "--dhat-out-file", "--massif-out-file", "--toggle-collect", "--depth", "--dump-instr",
    "--dump-line", "--compress-strings", "--compress-pos", "--skip-plt", "--cache-sim=no",
    "--simulate-cache=no", "--branch-sim=no", "--collect-jumps=no", "--instr-atstart=yes",
    "--collect-atstart", "--separate-threads=no", "--mode=heap", "--heap=yes", "--stacks=no",
    "--pages-as-heap=no", "--time-unit=ms", "--heap-admin", "--threshold", "--peak-inaccuracy",
    "--detailed-freq", "--max-snapshots", NULL,
};
// clang-format on

struct flag_reader {
    struct valgrind_options *options;
    struct valgrind_options unused; /* takes the flags of the tools that were not chosen */
    const char *names[TOOL_COUNT + 1];
    unsigned chosen;
    /* --tool, the core's flags and those of each tool. */
    struct cli_option table[TOOL_COUNT + 3];
    const char *stray_word, *stray_tool; /* a flag of a tool that was not chosen */
};

static bool is_spelled(const char *word, const char *flag)
{
    if (ends_with(flag, "*"))
        return strncmp(word, flag, strlen(flag) - 1) == 0;
    const char *rest = after_prefix(word, flag);
    return rest && (!*rest || *rest == '=');
}

static bool is_among(const char *word, const char *const *flags)
{
    for (; flags && *flags; flags++)
        if (is_spelled(word, *flags))
            return true;
    return false;
}

void valgrind_refuse(const char *word, const char *instead)
{
    if (!is_among(word, tolerated))
        cli_usage_error(&valgrind_command, "%s is not supported. %s", word, instead);
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, word);
    fprintf(stderr, "dowse-valgrind: Warning: %s has no effect. %s\n", buffer_text(&safe), instead);
}

/* Whether @word is one of @tool's. */
static bool offer(struct valgrind_options *options, const struct valgrind_tool *tool,
                  const struct cli_option *table, const char *word)
{
    if (is_among(word, tool->harmless))
        return true;
    for (const struct valgrind_refusal *row = tool->refusals; row && row->flag; row++) {
        if (is_spelled(word, row->flag)) {
            valgrind_refuse(word, row->instead);
            return true;
        }
    }
    char *value = arena_string(&options->words.arena, word, strlen(word));
    char *name = strsep(&value, "=");
    return options_take(table,
                        (struct cli_value){&valgrind_command, name, value ?: strchr(name, '\0')});
}

static bool offer_to_tool(struct flag_reader *reader, unsigned tool, const char *word)
{
    return offer(reader->options, tools[tool], reader->table[tool + 2].group, word);
}

/* "--memcheck:leak-check=full" is for that tool alone. */
static void read_word(struct flag_reader *reader, const char *given)
{
    if (strcmp(given, "-s") == 0)
        given = "--show-error-list=yes";
    size_t tool_bytes = strcspn(given, ":=");
    bool names_tool = given[tool_bytes] == ':' && tool_bytes > 2;
    if (names_tool &&
        !span_is((struct span){given + 2, tool_bytes - 2}, reader->names[reader->chosen]))
        return;
    AUTO(free)
    char *word = names_tool ? memory_format("--%s", given + tool_bytes + 1) : memory_string(given);
    if (strcmp(word, "--version") == 0) {
        puts("valgrind-3.19.0 (dowse-valgrind " DOWSE_VERSION ")");
        exit(0);
    }
    if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0 || starts_with(word, "--help-"))
        options_help(&valgrind_command, reader->table);
    if (starts_with(word, "--tool=") ||
        offer(reader->options, &valgrind_core, reader->table[1].group, word) ||
        offer_to_tool(reader, reader->chosen, word))
        return;
    for (unsigned tool = 0; tool < TOOL_COUNT; tool++) {
        if (!offer_to_tool(reader, tool, word))
            continue;
        /* Files of settings hold Memcheck's flags, which change nothing in a profile. */
        if (tools[tool] != &memcheck_tool && (!reader->stray_word || !is_among(word, tolerated))) {
            reader->stray_word = given;
            reader->stray_tool = tools[tool]->name;
        }
        return;
    }
    cli_usage_error(&valgrind_command, "%s is not supported: dowse knows no such flag", given);
}

static void add_words(struct valgrind_options *options, struct text_vector *out, char *text)
{
    for (const char *word; text && (word = strsep(&text, BLANKS));)
        if (*word)
            text_vector_push(out, strings_keep(&options->words, word, strlen(word)));
}

/* Valgrind passes over a file in the current folder that another user could have written. */
static void add_file(struct valgrind_options *options, struct text_vector *out, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || status.st_uid != geteuid() || status.st_mode & S_IWOTH)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    cli_check_usage(&valgrind_command, buffer_read_file(&text, path));
    if (memchr(buffer_text(&text), 0, text.count))
        cli_usage_error(&valgrind_command, "%s is not plain text: save it as UTF-8", path);
    struct text_lines lines = text_lines_over((struct bytes){(uint8_t *)text.items, text.count});
    for (struct span line; text_lines_next(&lines, &line);) {
        AUTO(free) char *copy = memory_format("%.*s", (int)line.length, line.start);
        if (*copy != '#' && *copy != '-')
            cli_usage_error(&valgrind_command, "%s:%zu: '%.*s' is not an option", path,
                            lines.number, SPAN_QUOTED(line));
        if (*copy != '#')
            add_words(options, out, copy);
    }
}

static void add_settings(struct valgrind_options *options, struct text_vector *out)
{
    AUTO(free) char *home = memory_format("%s/.valgrindrc", getenv("HOME") ?: "");
    AUTO(free) char *variable = memory_string(getenv("VALGRIND_OPTS") ?: "");
    AUTO(free) char *real_home = realpath(home, NULL), *here = realpath(".valgrindrc", NULL);
    add_file(options, out, home);
    add_words(options, out, variable);
    if (here && strcmp(here, real_home ?: "") != 0)
        add_file(options, out, ".valgrindrc");
}

/* Returns the place of the program in @argv. */
static int list_words(struct valgrind_options *options, struct text_vector *out, int argc,
                      char **argv)
{
    int first = 1;
    bool has_settings = true;
    for (; first < argc && argv[first][0] == '-' && strcmp(argv[first], "--") != 0; first++)
        has_settings &= strcmp(argv[first], "--command-line-only=yes") != 0;
    if (has_settings)
        add_settings(options, out);
    for (int i = 1; i < first; i++)
        text_vector_push(out, argv[i]);
    return first < argc && strcmp(argv[first], "--") == 0 ? first + 1 : first;
}

static void choose_tool(struct flag_reader *reader, const struct text_vector *words)
{
    struct valgrind_options *options = reader->options;
    for (unsigned tool = 0; tool < TOOL_COUNT; tool++)
        reader->names[tool] = tools[tool]->name;
    reader->table[0] = (struct cli_option){
        "--tool=NAME", "memcheck (the default), callgrind, cachegrind, massif, dhat or none",
        .choice = &reader->chosen, .choices = reader->names};
    VECTOR_EACH (word, words)
        if (starts_with(*word, "--tool="))
            offer(options, &valgrind_core, reader->table, *word);
    options->tool = tools[reader->chosen];
    reader->table[1].group = valgrind_core.flags(options);
    for (unsigned tool = 0; tool < TOOL_COUNT; tool++) {
        struct valgrind_options *into = tool == reader->chosen ? options : &reader->unused;
        into->own = arena_allocate(&options->words.arena, tools[tool]->own_bytes);
        reader->table[tool + 2].group = tools[tool]->flags(into);
    }
}

void valgrind_options_read(struct valgrind_options *options, int argc, char **argv)
{
    int first = list_words(options, &options->flags, argc, argv);
    struct flag_reader reader = {.options = options};
    choose_tool(&reader, &options->flags);
    VECTOR_EACH (word, &options->flags)
        read_word(&reader, *word);
    strings_deinit(&reader.unused.words);
    if (reader.stray_word) {
        AUTO(free)
        char *instead = memory_format("It is not for %s. Give it with --tool=%s",
                                      options->tool->name, reader.stray_tool);
        valgrind_refuse(reader.stray_word, instead);
    }
    if (first == argc)
        cli_usage_error(&valgrind_command, "which program should run?");
    options->recorder.options.command = argv + first;
    options->recorder.options.probe = options->tool->probe;
    if (options->tool->settle)
        options->tool->settle(options);
    valgrind_core.settle(options);
}
