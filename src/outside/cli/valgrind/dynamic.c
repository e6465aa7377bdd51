#include "cli/valgrind/dynamic.h"

#include <errno.h>
#include <string.h>

#include "cli/valgrind/tool.h"

// clang-format off
static const char *const core_flags[] = {
    "-v", "--verbose", "-q", "--quiet", "-s", "--show-error-list", "--error-markers",
    "--show-below-main", "--time-stamp", "--trace-children", "--child-silent-after-fork",
    "--suppressions", "--gen-suppressions", NULL,
};

static const char *const memcheck_flags[] = {
    "--leak-check", "--show-leak-kinds", "--errors-for-leak-kinds", "--show-reachable",
    "--show-possibly-lost", "--leak-check-heuristics", "--freelist-vol", "--ignore-ranges",
    "--ignore-range-below-sp", "--show-mismatched-frees", "--show-realloc-size-zero", NULL,
};

/* They trace or tune Valgrind's own workings. */
static const char *const idle_flags[] = {
    "-d", "--stats", "--vgdb-poll", "--scheduling-quantum", "--trace-sched", "--trace-signals",
    "--trace-symtab", "--trace-cfi", "--debug-dump", "--trace-redir", "--trace-syscalls",
    "--sym-offsets", "--progress-interval", "--vex-iropt-verbosity", "--vex-iropt-fold-expr",
    "--trace-flags", "--trace-notbelow", "--trace-notabove", "--profile-flags",
    "--freelist-big-blocks", NULL,
};

/* Valgrind can change these too, but dowse settles them at the start. */
static const char *const fixed_flags[] = {
    "--vgdb", "--vgdb-error", "--vgdb-stop-at", "--merge-recursive-frames", NULL,
};
// clang-format on

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* A tool gives its table only together with its defaults, which must not come back. */
static const struct cli_option *table_of(struct valgrind_options *options,
                                         const struct valgrind_tool *tool)
{
    struct valgrind_options before = *options;
    const struct cli_option *table = tool->flags(options);
    before.words = options->words;
    *options = before;
    return table;
}

struct flag_change {
    const struct cli_option *table;
    struct cli_value value;
    bool is_taken;
};

static void take(void *context)
{
    struct flag_change *change = context;
    change->is_taken = options_take(change->table, change->value);
}

struct error *valgrind_change_flag(struct valgrind_options *options, const char *word)
{
    word = strcmp(word, "-s") == 0 ? "--show-error-list=yes" : word;
    char *value = arena_string(&options->words.arena, word, strlen(word));
    char *name = strsep(&value, "=");
    const struct valgrind_tool *tool =
        is_among(name, core_flags)                                          ? &valgrind_core
        : is_among(name, memcheck_flags) && options->tool == &memcheck_tool ? &memcheck_tool
                                                                            : NULL;
    if (is_among(name, idle_flags))
        return NULL;
    if (!tool && !is_among(name, fixed_flags))
        return error_new("Ignoring dynamic change to %s: no such option can be changed", word);
    struct flag_change change = {tool ? table_of(options, tool) : NULL,
                                 {&valgrind_command, name, value ?: strchr(name, '\0')},
                                 false};
    struct error *error = tool ? cli_try(take, &change) : NULL;
    if (error)
        return error_context(error, "Ignoring dynamic change");
    if (!change.is_taken) {
        errno = ENOTSUP;
        return error_errno("Ignoring dynamic change to %s", word);
    }
    options->recorder.options.skips_execs = !options->follows_execs;
    options->style.leak_check = min_u64(options->style.leak_check, LEAK_CHECK_FULL);
    return NULL;
}
