/* dowse explore */
#include <editline/readline.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/explorer.h"
#include "sym/lines.h"

/* libedit's callbacks take no argument of ours. */
static const struct explorer *completing;
static struct text_vector candidates;
static size_t next_candidate;

static char *next_match(const char *start, int state)
{
    (void)state;
    while (next_candidate < candidates.count) {
        const char *word = candidates.items[next_candidate++];
        if (starts_with(word, start) && !strpbrk(word, "\033\n\r"))
            return memory_string(word);
    }
    return NULL;
}

static int compare_words(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static char **complete(const char *word, int start, int end)
{
    (void)end;
    rl_attempted_completion_over = 1; /* no file names */
    candidates.count = next_candidate = 0;
    explorer_complete(completing, rl_line_buffer, start, &candidates);
    VECTOR_SORT(&candidates, compare_words);
    VECTOR_KEEP(each, &candidates, each == candidates.items || strcmp(each[-1], *each) != 0);
    return rl_completion_matches(word, next_match);
}

/* Returns 1 if the line failed. */
static int obey(struct explorer *explorer, const char *line)
{
    struct error *error = explorer_run(explorer, line);
    fflush(stdout);
    return cli_finish(error);
}

static void converse(struct explorer *explorer)
{
    setlocale(LC_CTYPE, "");
    completing = explorer;
    rl_readline_name = "dowse";
    rl_basic_word_break_characters = " \t()=!~,\"'";
    rl_attempted_completion_function = complete;
    obey(explorer, "roots");
    puts("\nType a number to go to that object, or 'help'. Tab completes.");
    while (!explorer->has_ended) {
        fflush(stdout);
        AUTO(free) char *line = readline("dowse> ");
        if (!line) {
            putchar('\n');
            break;
        }
        if (*line)
            add_history(line);
        obey(explorer, line);
    }
    text_vector_deinit(&candidates);
}

static int follow_script(struct explorer *explorer)
{
    int status = 0;
    AUTO(free) char *line = NULL;
    for (size_t capacity = 0; !explorer->has_ended && getline(&line, &capacity, stdin) > 0;)
        status |= obey(explorer, lines_skip_mark(line));
    return status;
}

static int explore_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &explore_command};
    const struct cli_option options[] = {
        reading_limit_option(&reading, "List N objects at a time"),
        reading_snapshot_option(&reading),
        reading_ignore_option(&reading.ignored_edges),
        reading_allocator_option(&reading),
        reading_mine_option(&reading),
        {"--all-frames", "Show whole names and paths", .flag = &reading.style.all_frames},
        {0}};
    options_parse(&explore_command, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv);
    if (error || (error = inspecting_open(&reading, SNAPSHOT_DETAILS | SNAPSHOT_DATA)) ||
        (error = inspection_prepare(&reading.inspection, 0,
                                    FIELD_BIT(FIELD_RETAINED) | FIELD_BIT(FIELD_HOLDER) |
                                        FIELD_BIT(FIELD_OWNER))))
        return cli_finish(error);
    inspecting_page(&reading);
    reading_write(&reading);
    SCOPED(explorer_deinit) struct explorer explorer = {&reading, &reading.inspection, .shown = 0};
    if (!isatty(STDIN_FILENO))
        return follow_script(&explorer);
    converse(&explorer);
    return 0;
}

const struct command explore_command = {
    .name = "explore",
    .summary = "Walk a snapshot at a prompt, from object to object",
    .help =
        "Usage: dowse explore FILE [OPTIONS]\n\n"
        "Lists objects with numbers; type one to go there. 'out' lists what the object points\n"
        "to, 'in' what points to it, 'why' its path from a root, and 'help' the other commands.\n"
        "Tab completes, and the arrow keys recall earlier lines. Commands may also come from a\n"
        "pipe; the exit status is then 1 if any failed.\n",
    .examples = "  dowse explore server.dowse\n"
                "  printf 'g_cache\\nretains type\\n' | dowse explore server.dowse\n",
    .main = explore_main,
};
