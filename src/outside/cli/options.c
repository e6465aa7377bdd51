#include "cli/options.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/text.h"

enum {
    FIRST_ROW_CODE = 256, /* what getopt returns for a long name is this plus its row */
    HELP_COLUMNS = 92,
    WIDEST_SPELLING = 23 /* a longer one has a line to itself */
};

DEFINE_VECTOR(cli_option_vector, struct cli_option)

uint64_t options_count(struct cli_value value, uint64_t least, uint64_t most)
{
    errno = 0;
    uint64_t count = strtoull(value.text, NULL, 10);
    if (!cli_is_number(value.text) || errno || count < least || count > most)
        cli_usage_error(value.command,
                        "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", value.option,
                        least, most, value.text);
    return count;
}

uint64_t options_duration(struct cli_value value, const char *takes)
{
    uint64_t us;
    if (!units_read_duration(value.text, &us) || us < 1000 || us >= UINT64_C(1000000000000000))
        cli_usage_error(value.command, "%s takes %s, such as 30, 0.5 or 10m, not '%s'",
                        value.option, takes, value.text);
    return us;
}

static double read_percent(const struct cli_option *row, struct cli_value value)
{
    char *end;
    double percent = strtod(value.text, &end), most = row->most ? (double)row->most : DBL_MAX;
    if (end == value.text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= most))
        cli_usage_error(value.command, "%s takes a percentage, such as %s, not '%s'", value.option,
                        row->example, value.text);
    return percent;
}

unsigned options_choice(struct cli_value value, const char *const *choices)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (unsigned i = 0; choices[i]; i++) {
        if (strcasecmp(value.text, choices[i]) == 0)
            return i;
        buffer_format(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    cli_usage_error(value.command, "%s takes %s, not '%s'", value.option, buffer_text(&list),
                    value.text);
}

bool options_yes(struct cli_value value)
{
    return options_choice(value, (const char *[]){"no", "yes", NULL}) == 1;
}

static void store(const struct cli_option *row, struct cli_value value)
{
    if (row->flag)
        *row->flag = true;
    if (row->yes_or_no)
        *row->yes_or_no = options_yes(value);
    if (row->text)
        *row->text = value.text;
    if (row->list)
        text_vector_push(row->list, value.text);
    if (row->count)
        *row->count = options_count(value, row->least, row->most);
    if (row->long_count)
        *row->long_count = options_count(value, row->least, row->most);
    if (row->bytes && (!units_read_size(value.text, row->bytes) || *row->bytes < row->least ||
                       *row->bytes > row->most))
        cli_usage_error(value.command, "%s takes a size from %s to %s, such as 4k, not '%s'",
                        value.option, text_size(row->least).text, text_size(row->most).text,
                        value.text);
    if (row->duration_us)
        *row->duration_us = options_duration(value, "seconds");
    if (row->percent)
        *row->percent = read_percent(row, value);
    if (row->choice)
        *row->choice = row->choices ? options_choice(value, row->choices) : row->chosen;
    if (row->take)
        row->take(row->into, value);
}

static void list_rows(const struct cli_option *table, struct cli_option_vector *rows)
{
    for (; table && (table->spelling || table->group); table++) {
        if (table->group)
            list_rows(table->group, rows);
        else
            cli_option_vector_push(rows, *table);
    }
}

/* A row's spelling, taken apart. */
struct option_names {
    char brief[3]; /* "-o", or empty */
    char full[32]; /* "--output" */
    int has_value; /* as getopt says it */
};

static struct option_names names_of(const struct cli_option *row)
{
    struct option_names names = {0};
    const char *full = strstr(row->spelling, "--");
    int length = strcspn(full, " =[");
    if (full != row->spelling)
        memcpy(names.brief, row->spelling, 2);
    snprintf(names.full, sizeof names.full, "%.*s", length, full);
    if (full[length])
        names.has_value = full[length] == '[' ? optional_argument : required_argument;
    return names;
}

/* Prints the words of @text from @column on, in lines that start at @indent. */
static void print_wrapped(const char *text, int column, int indent)
{
    for (int length; *text; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        if (column + 1 + length > HELP_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < indent ? indent - column : 1, "", length, text);
    }
    putchar('\n');
}

void options_help(const struct command *command, const struct cli_option *table)
{
    struct cli_option_vector rows = {0};
    list_rows(table, &rows);
    int widest = 0;
    VECTOR_EACH (row, &rows)
        if (strlen(row->spelling) <= WIDEST_SPELLING)
            widest = max_u64(widest, strlen(row->spelling));
    printf("%s\nOptions:\n", command->help);
    VECTOR_EACH (row, &rows) {
        int column = printf("  %s", row->spelling);
        print_wrapped(row->help, column > widest + 2 ? HELP_COLUMNS : column, widest + 4);
    }
    if (command->notes)
        printf("\n%s", command->notes);
    printf("\nExamples:\n%s", command->examples);
    cli_option_vector_deinit(&rows);
    exit(0);
}

bool options_take(const struct cli_option *table, struct cli_value value)
{
    SCOPED(cli_option_vector_deinit) struct cli_option_vector rows = {0};
    list_rows(table, &rows);
    VECTOR_EACH (row, &rows) {
        struct option_names names = names_of(row);
        if (strcmp(value.option, names.full) == 0 ||
            (*names.brief && strcmp(value.option, names.brief) == 0)) {
            value.option = names.full;
            store(row, value);
            return true;
        }
    }
    return false;
}

/* @code is what getopt returned at @word, which it could not take. */
static _Noreturn void refuse(const struct command *command, const struct cli_option *table,
                             int code, const char *word)
{
    if (code == ':')
        cli_usage_error(command, "%s needs a value", word);
    bool is_long = starts_with(word, "--");
    if (is_long ? strcmp(word, "--help") == 0 : optopt == 'h')
        options_help(command, table);
    if (is_long)
        cli_usage_error(command, "unknown option %s", word);
    cli_usage_error(command, "unknown option -%c", optopt);
}

void options_parse(const struct command *command, int argc, char **argv,
                   const struct cli_option *table)
{
    SCOPED(cli_option_vector_deinit) struct cli_option_vector rows = {0};
    list_rows(table, &rows);
    AUTO(free) struct option_names *names = NEW_ARRAY(struct option_names, rows.count);
    AUTO(free) struct option *longs = NEW_ARRAY(struct option, rows.count + 1);
    /* The ':' makes getopt silent, and tells a missing value from an unknown option. */
    SCOPED(buffer_deinit) struct buffer letters = {0};
    buffer_format(&letters, "%s:", command->runs_program ? "+" : "");
    for (size_t i = 0; i < rows.count; i++) {
        names[i] = names_of(&rows.items[i]);
        longs[i] = (struct option){names[i].full + 2, names[i].has_value, NULL, FIRST_ROW_CODE + i};
        if (names[i].brief[0])
            buffer_format(&letters, "%c%s", names[i].brief[1], names[i].has_value ? ":" : "");
    }
    for (;;) {
        int code = getopt_long(argc, argv, buffer_text(&letters), longs, NULL);
        if (code == -1)
            return;
        const char brief[] = {'-', (char)code, '\0'};
        const char *name = code < FIRST_ROW_CODE ? brief : names[code - FIRST_ROW_CODE].full;
        if (!options_take(table, (struct cli_value){command, name, optarg}))
            refuse(command, table, code, argv[optind - 1]);
    }
}
