#include "analysis/filter/filter.h"

#include <ctype.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "base/buffer.h"
#include "base/pattern.h"
#include "base/units.h"

enum {
    CONTEXT_BYTES = 60 /* of the filter, shown on each side of a fault */
};

enum value_type {
    VALUE_COUNT,
    VALUE_SIZE,
    VALUE_TIME,
    VALUE_TEXT,
    VALUE_TEXT_OR_COUNT
};

static const char *const biography_names[] = {"used", "unused", NULL};
static const char snapshot[] = "a heap snapshot, which lists single objects";
static const char timed_snapshot[] = "a heap snapshot of a tracked process";
static const char closures[] = "a heap snapshot of a Haskell program";
static const char stacks[] = "allocation stacks, which 'dowse run' records";
static const char site_totals[] = "the totals of a site, as in 'dowse top' and 'dowse leaks'";

static const struct field_info {
    const char *name;
    enum value_type type;
    const char *needs;
    const char *const *choices; /* all the values that there are, or NULL */
} fields[FIELD_COUNT] = {
    [FIELD_SIZE] = {"size", VALUE_SIZE, snapshot, NULL},
    [FIELD_ADDRESS] = {"address", VALUE_COUNT, snapshot, NULL},
    [FIELD_RETAINED] = {"retained", VALUE_SIZE, snapshot, NULL},
    [FIELD_HOLDER] = {"holder", VALUE_TEXT, snapshot, NULL},
    [FIELD_OWNER] = {"owner", VALUE_TEXT, snapshot, NULL},
    [FIELD_BYTES] = {"bytes", VALUE_SIZE, site_totals, NULL},
    [FIELD_BLOCKS] = {"blocks", VALUE_COUNT, site_totals, NULL},
    [FIELD_LEAK] = {"leak", VALUE_TEXT, "the verdicts of a leak check, as in 'dowse leaks'",
                    leak_kind_names},
    [FIELD_SITE] = {"site", VALUE_TEXT, stacks, NULL},
    [FIELD_MODULE] = {"module", VALUE_TEXT, stacks, NULL},
    [FIELD_THREAD] = {"thread", VALUE_TEXT_OR_COUNT, stacks, NULL},
    [FIELD_TYPE] = {"type", VALUE_TEXT, "a heap snapshot of a program with debug information",
                    NULL},
    [FIELD_ERA] = {"era", VALUE_COUNT, timed_snapshot, NULL},
    [FIELD_AGE] = {"age", VALUE_TIME, timed_snapshot, NULL},
    [FIELD_CONSTRUCTOR] = {"constructor", VALUE_TEXT, closures, NULL},
    [FIELD_CLOSURE] = {"closure", VALUE_TEXT, closures, NULL},
    [FIELD_INFO] = {"info", VALUE_TEXT_OR_COUNT, closures, NULL},
    [FIELD_SRC] = {"src", VALUE_TEXT, closures, NULL},
    [FIELD_CC] = {"cc", VALUE_TEXT, "a heap snapshot of a Haskell program built for profiling",
                  NULL},
    [FIELD_BIOGRAPHY] = {"biography", VALUE_TEXT, "a heap snapshot that records use",
                         biography_names},
    [FIELD_IDLE] = {"idle", VALUE_TEXT,
                    "'dowse watch' of a Haskell program that runs with +RTS -hb", NULL},
    [FIELD_TEXT] = {"text", VALUE_TEXT, "a heap snapshot that was taken with --contents", NULL},
};

const char *field_name(enum field field)
{
    return fields[field].name;
}

const char *field_needs(enum field field)
{
    return fields[field].needs;
}

enum filter_relation {
    COMPARE_UNEQUAL,
    COMPARE_AT_MOST,
    COMPARE_AT_LEAST,
    COMPARE_EQUAL,
    COMPARE_LESS,
    COMPARE_MORE,
    COMPARE_PATTERN,
    COMPARE_COUNT
};

/* The longer come first, so that the first to match is the right one. */
static const char *const operators[COMPARE_COUNT] = {"!=", "<=", ">=", "=", "<", ">", "~"};

struct filter_parser {
    const char *text, *next;
    unsigned nesting;
    struct filter *filter;
};

static void append_list(struct buffer *out, const char *word, size_t index, bool last)
{
    buffer_format(out, "%s%s", index == 0 ? "" : last ? " or " : index % 10 ? ", " : ",\n  ", word);
}

static PRINTF_LIKE(3, 4) struct error *fault(const struct filter_parser *parser, const char *at,
                                             const char *format, ...)
{
    SCOPED(buffer_deinit) struct buffer message = {0};
    AUTO(free) char *what = FORMAT_ARGUMENTS(format);
    const char *from = at - min_u64(at - parser->text, CONTEXT_BYTES);
    int column = from > parser->text ? 3 : 0;
    buffer_format(&message, "%s\n  %.*s", what, column, "...");
    for (; *from && from - at < CONTEXT_BYTES; from++) {
        buffer_push(&message, iscntrl((unsigned char)*from) ? ' ' : *from);
        column += from < at && (*from & 0xc0) != 0x80;
    }
    buffer_format(&message, "%s\n  %*s^\nA field is ", *from ? "..." : "", column, "");
    for (size_t i = 0; i < FIELD_COUNT; i++)
        append_list(&message, fields[i].name, i, i + 1 == FIELD_COUNT);
    return error_new("bad filter: %s", buffer_text(&message));
}

static const char *skip_spaces(struct filter_parser *parser)
{
    while (isspace((unsigned char)*parser->next))
        parser->next++;
    return parser->next;
}

static size_t word_length(const char *text)
{
    return strcspn(text, " \t\n\v\f\r()=!<>~'\"");
}

static bool accept_word(struct filter_parser *parser, const char *word)
{
    size_t length = word_length(skip_spaces(parser));
    if (length != strlen(word) || strncasecmp(parser->next, word, length) != 0)
        return false;
    parser->next += length;
    return true;
}

static bool accept_symbol(struct filter_parser *parser, const char *symbol)
{
    if (!starts_with(skip_spaces(parser), symbol))
        return false;
    parser->next += strlen(symbol);
    return true;
}

static size_t emit(struct filter_parser *parser, struct filter_step step)
{
    return filter_step_vector_push(&parser->filter->steps, step);
}

static bool read_number(const char *text, enum value_type type, uint64_t *out)
{
    return type == VALUE_TIME   ? units_read_duration(text, out)
           : type == VALUE_SIZE ? units_read_size(text, out)
                                : units_read_count(text, out);
}

/* `5`, `2..5`, `2..` or `..5`. */
static bool read_range(const char *text, enum value_type type, struct filter_test *test)
{
    const char *dots = strstr(text, "..");
    if (!dots)
        return read_number(text, type, &test->least) && read_number(text, type, &test->most);
    AUTO(free) char *low = memory_format("%.*s", (int)(dots - text), text);
    const char *high = dots + 2;
    test->most = UINT64_MAX;
    return (*low || *high) && (!*low || read_number(low, type, &test->least)) &&
           (!*high || read_number(high, type, &test->most));
}

static struct error *finish_numbers(const struct filter_parser *parser, const char *at,
                                    enum filter_relation comparison, struct filter_test *test)
{
    const struct field_info *field = &fields[test->field];
    if (comparison == COMPARE_PATTERN)
        return fault(parser, at, "'%s' is a number, and ~ matches text", field->name);
    if (!read_range(test->text, field->type, test))
        return fault(parser, at, "'%s' takes %s", field->name,
                     field->type == VALUE_SIZE   ? "a size, such as 48, 4k or 1m..2m"
                     : field->type == VALUE_TIME ? "a time, such as 250ms, 10s or 1min..2h"
                                                 : "a whole number, such as 2, 0x4010 or 2..5");
    if (test->least > test->most)
        return fault(parser, at, "the range runs backwards");
    bool ordering = comparison != COMPARE_EQUAL && comparison != COMPARE_UNEQUAL;
    if (ordering && strstr(test->text, ".."))
        return fault(parser, at, "a range goes with = or !=");
    test->text = NULL;
    uint64_t value = test->least;
    if ((comparison == COMPARE_LESS && value == 0) ||
        (comparison == COMPARE_MORE && value == UINT64_MAX)) {
        test->least = 1;
        test->most = 0;
    } else if (comparison == COMPARE_AT_MOST || comparison == COMPARE_LESS) {
        test->least = 0;
        test->most = value - (comparison == COMPARE_LESS);
    } else if (ordering) {
        test->least = value + (comparison == COMPARE_MORE);
        test->most = UINT64_MAX;
    }
    return NULL;
}

static struct error *finish_text(const struct filter_parser *parser, const char *at,
                                 enum filter_relation comparison, struct filter_test *test)
{
    const struct field_info *field = &fields[test->field];
    if (comparison == COMPARE_PATTERN) {
        regex_t *pattern = arena_allocate(&parser->filter->arena, sizeof *pattern);
        AUTO(error_destroy) struct error *error = pattern_compile(pattern, test->text);
        if (error)
            return fault(parser, at, "not a regular expression: %s", error->message);
        test->pattern = pattern;
        return NULL;
    }
    if (comparison != COMPARE_EQUAL && comparison != COMPARE_UNEQUAL)
        return fault(parser, at, "text is compared with =, != or ~");
    if (!field->choices)
        return NULL;
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (size_t i = 0; field->choices[i]; i++) {
        if (strcasecmp(test->text, field->choices[i]) == 0) {
            test->text = field->choices[i];
            return NULL;
        }
        append_list(&list, field->choices[i], i, !field->choices[i + 1]);
    }
    return fault(parser, at, "'%s' is %s", field->name, buffer_text(&list));
}

/* In quotes, a backslash is special only before the quote, so patterns need no doubling. */
static struct error *parse_value(struct filter_parser *parser, const char **out)
{
    const char *start = skip_spaces(parser);
    SCOPED(buffer_deinit) struct buffer value = {0};
    if (*start == '"' || *start == '\'') {
        for (parser->next++; *parser->next != *start; parser->next++) {
            if (!*parser->next)
                return fault(parser, start, "this quote is never closed");
            if (parser->next[0] == '\\' && parser->next[1] == '\\')
                buffer_push(&value, *parser->next++);
            else if (parser->next[0] == '\\' && parser->next[1] == *start)
                parser->next++;
            buffer_push(&value, *parser->next);
        }
        parser->next++;
    } else {
        parser->next += word_length(start);
        if (parser->next == start)
            return fault(parser, start, "expected a value");
        if (*parser->next && strchr("(=!<>~'\"", *parser->next))
            return fault(parser, parser->next, "a value with '%c' in it must be quoted",
                         *parser->next);
        buffer_append(&value, start, parser->next - start);
    }
    *out = arena_string(&parser->filter->arena, buffer_text(&value), value.count);
    return NULL;
}

static struct error *parse_comparison(struct filter_parser *parser)
{
    const char *start = skip_spaces(parser);
    struct filter_test test = {0};
    while (test.field < FIELD_COUNT && !accept_word(parser, fields[test.field].name))
        test.field++;
    if (test.field == FIELD_COUNT && word_length(start))
        return fault(parser, start, "'%.*s' is not a field",
                     (int)min_u64(word_length(start), CONTEXT_BYTES), start);
    if (test.field == FIELD_COUNT)
        return fault(parser, start, "expected a field");
    enum filter_relation comparison = 0;
    while (comparison < COMPARE_COUNT && !accept_symbol(parser, operators[comparison]))
        comparison++;
    if (comparison == COMPARE_COUNT)
        return fault(parser, parser->next, "expected =, !=, <, <=, >, >= or ~");

    const char *at = skip_spaces(parser);
    struct error *error = parse_value(parser, &test.text);
    if (error)
        return error;
    enum value_type type = fields[test.field].type;
    bool numeric = type == VALUE_TEXT_OR_COUNT ? comparison != COMPARE_PATTERN &&
                                                     (isdigit((unsigned char)*at) || *at == '.')
                                               : type != VALUE_TEXT;
    error = numeric ? finish_numbers(parser, at, comparison, &test)
                    : finish_text(parser, at, comparison, &test);
    if (error)
        return error;
    parser->filter->fields |= FIELD_BIT(test.field);
    emit(parser,
         (struct filter_step){STEP_TEST, filter_test_vector_push(&parser->filter->tests, test)});
    if (comparison == COMPARE_UNEQUAL)
        emit(parser, (struct filter_step){STEP_NOT, 0});
    return NULL;
}

static struct error *parse_chain(struct filter_parser *parser, bool of_alternatives);

static struct error *parse_term(struct filter_parser *parser)
{
    const char *start = skip_spaces(parser);
    bool truth = accept_word(parser, "true");
    if (truth || accept_word(parser, "false")) {
        emit(parser, (struct filter_step){STEP_SET, truth});
        return NULL;
    }
    bool negated = accept_word(parser, "not");
    if (!negated && !accept_symbol(parser, "("))
        return parse_comparison(parser);
    if (++parser->nesting > FILTER_MOST_NESTING)
        return fault(parser, start, "parentheses and 'not' nest at most %d deep",
                     FILTER_MOST_NESTING);
    struct error *error = negated ? parse_term(parser) : parse_chain(parser, true);
    parser->nesting--;
    if (error)
        return error;
    if (negated)
        emit(parser, (struct filter_step){STEP_NOT, 0});
    else if (!accept_symbol(parser, ")"))
        return fault(parser, parser->next, "expected 'and', 'or' or ')'");
    return NULL;
}

/* Alternatives joined by `or`, or terms joined by `and`. The first that decides jumps to the end.
 */
static struct error *parse_chain(struct filter_parser *parser, bool of_alternatives)
{
    SCOPED(u32_vector_deinit) struct u32_vector jumps = {0};
    struct filter_step jump = {of_alternatives ? STEP_JUMP_IF_TRUE : STEP_JUMP_IF_FALSE, 0};
    for (;;) {
        struct error *error = of_alternatives ? parse_chain(parser, false) : parse_term(parser);
        if (error)
            return error;
        if (!accept_word(parser, of_alternatives ? "or" : "and"))
            break;
        u32_vector_push(&jumps, emit(parser, jump));
    }
    VECTOR_EACH (step, &jumps)
        parser->filter->steps.items[*step].operand = parser->filter->steps.count;
    return NULL;
}

struct error *filter_parse(const char *text, struct filter **out)
{
    AUTO(filter_destroy) struct filter *filter = NEW(struct filter);
    struct filter_parser parser = {.text = text, .next = text, .filter = filter};
    struct error *error = parse_chain(&parser, true);
    if (error)
        return error;
    if (*skip_spaces(&parser))
        return fault(&parser, parser.next, "expected 'and', 'or' or the end");
    *out = TAKE(filter);
    return NULL;
}

void filter_destroy(struct filter *filter)
{
    VECTOR_EACH (test, &filter->tests)
        if (test->pattern)
            regfree(test->pattern);
    filter_test_vector_deinit(&filter->tests);
    filter_step_vector_deinit(&filter->steps);
    arena_deinit(&filter->arena);
    free(filter);
}
