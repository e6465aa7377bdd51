/* What the commands that read a recording share: their options, the file and the filter. */
#pragma once

#include "analysis/filter/matcher.h"
#include "analysis/sites/groups.h"
#include "cli/cli.h"
#include "report/style.h"

enum {
    OPTION_JSON = 256,
    OPTION_ALL_FRAMES,
    OPTION_BY,
    OPTION_DEPTH,
    OPTION_WHERE,
    OPTION_LIMIT,
    OPTION_SNAPSHOT,
    OPTION_PROCESS,
    OPTION_FIRST_FREE /* for a command's own */
};

/* clang-format off */
#define READING_OPTIONS                                     \
    {"json", no_argument, NULL, OPTION_JSON},               \
    {"process", required_argument, NULL, OPTION_PROCESS},   \
    {"all-frames", no_argument, NULL, OPTION_ALL_FRAMES}

#define LISTING_OPTIONS                                     \
    {"by", required_argument, NULL, OPTION_BY},             \
    {"depth", required_argument, NULL, OPTION_DEPTH},       \
    {"where", required_argument, NULL, OPTION_WHERE},       \
    {"limit", required_argument, NULL, OPTION_LIMIT}

#define SNAPSHOT_OPTION {"snapshot", required_argument, NULL, OPTION_SNAPSHOT}
/* clang-format on */

#define SNAPSHOT_HELP \
    "  --snapshot N     Which of several: a number, first, last, peak or exit; also FILE@N\n"

#define READING_HELP                                                                    \
    "  --process WHICH  In a merged recording, one process: its rank, file or ID\n"     \
    "  --all-frames     Show runtime and allocator frames, and whole names and paths\n" \
    "  --json           Print JSON\n"

#define LISTING_HELP                                                                    \
    "  --by KEY         Group by stack (the default), function, line or module\n"       \
    "  --depth N        Group by N frames, from the first that is not the runtime's\n"  \
    "  --where FILTER   Only what matches, such as 'site ~ parse and not thread = 1'\n" \
    "  --limit N|all    Show the N largest; JSON is complete without it\n"

/** Fill in the first two members and leave the rest zeroed. */
struct reading {
    const struct command *command;
    bool takes_ghc_profiles; /* a .hp file, an eventlog or any other series will do */
    bool takes_processes;    /* so will the ID of a process under `dowse run` */
    bool json, has_limit;
    struct live *live; /* if it does; the caller then reads the recording from it */
    struct report_style style;
    struct grouping grouping; /* a depth of 0 until one is chosen */
    size_t limit;
    struct filter *filter;   /* or NULL */
    struct matcher *matcher; /* once the filter is bound */
    struct recording *recording;
    char *file, *operand;        /* without and with the choice of a snapshot */
    const char *snapshot_option; /* or NULL */
    bool chose_snapshot;
    size_t snapshot; /* an index, if the recording has snapshots or censuses; by default the last */
};

/** Serves the options above, and returns the next of the command's own, or -1 at the end. */
int reading_next_option(struct reading *reading, int argc, char **argv,
                        const struct option *options);

/** An @error, which may be NULL, is a usage error. */
void reading_check_usage(const struct reading *reading, struct error *error);

/** As --where does. */
void reading_parse_filter(struct reading *reading, const char *text);

/** Loads FILE, or FILE@N where no file has that whole name. */
struct error *reading_load(struct reading *reading, const char *operand);

/** Fails if @path cannot be written, or is the file that was loaded. */
struct error *reading_check_output(const struct reading *reading, const char *path);

/** Loads the recording that is the only operand. */
struct error *reading_open(struct reading *reading, int argc, char **argv);

/** Binds the filter, if there is one. A field outside @answerable is a usage error. */
void reading_bind_filter(struct reading *reading, uint32_t answerable);

/** Whether the filter accepts @amount of a site, with the verdict @kind. */
bool reading_selects(const struct reading *reading, uint32_t site, struct amount amount,
                     uint64_t kind);

/** The fields that reading_selects fills in, apart from `leak`. */
#define SITE_FIELDS                                                             \
    (FIELD_BIT(FIELD_BYTES) | FIELD_BIT(FIELD_BLOCKS) | FIELD_BIT(FIELD_SITE) | \
     FIELD_BIT(FIELD_MODULE) | FIELD_BIT(FIELD_THREAD))

/** --by and --depth. Without --depth, whole stacks, or else one frame. */
struct grouping reading_grouping(const struct reading *reading);

/** --limit. Without it, everything for JSON and @for_text otherwise. */
size_t reading_limit(const struct reading *reading, size_t for_text);

void reading_deinit(struct reading *reading);
