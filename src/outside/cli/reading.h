/* What the commands that read a recording share: their options, the file, the filter and the
 * answer. */
#pragma once

#include "analysis/census/census.h"
#include "analysis/costs/cost_rows.h"
#include "cli/options.h"
#include "report/json.h"
#include "report/page.h"

/** The values of --alloc-fn and --mine, which lie in the command line. */
struct code_choices {
    struct text_vector allocators, mine;
};

/** Fill in the first two members and leave the rest zeroed. */
struct reading {
    const struct command *command;
    bool takes_ghc_profiles; /* a .hp file, an eventlog or any other series will do */
    bool takes_processes;    /* so will the ID of a process under `dowse run` */
    bool json, has_limit;
    struct live *live; /* if it does; the caller then reads the recording from it */
    struct report_style style;
    struct code_choices choices;
    struct grouping grouping; /* a depth of 0 until one is chosen */
    size_t limit;
    struct filter *filter;   /* or NULL */
    struct matcher *matcher; /* once the filter is bound */
    struct recording *recording;
    char *file, *operand;             /* without and with the choice of a snapshot */
    const char *snapshot_option;      /* or NULL */
    struct text_vector ignored_edges; /* from --ignore-edge */
    bool may_lack_edges;              /* it is no error if they name nothing in the snapshot */
    bool chose_snapshot;
    size_t snapshot; /* an index, if the recording has snapshots or censuses; by default the last */
    struct inspection inspection; /* of that snapshot, once it is open */
    struct selection selection;   /* its objects that the filter accepts, once they are selected */
    struct page page;             /* this or the next is the answer, once it is begun */
    struct json document;
};

/** Serves the command's @own options, and --process, --alloc-fn, --mine, --all-frames and --json.
 */
void reading_parse(struct reading *reading, int argc, char **argv, const struct cli_option *own);

/** Rows for the tables of the commands that take them. A NULL @help is the usual sentence. */
struct cli_option reading_by_option(struct reading *reading, const char *help);
struct cli_option reading_depth_option(struct reading *reading, const char *help);
struct cli_option reading_where_option(struct reading *reading, const char *help);
struct cli_option reading_limit_option(struct reading *reading, const char *help);
struct cli_option reading_snapshot_option(struct reading *reading);
struct cli_option reading_process_option(struct reading *reading);
struct cli_option reading_ignore_option(struct text_vector *ignored_edges);
struct cli_option reading_allocator_option(struct reading *reading);
struct cli_option reading_mine_option(struct reading *reading);

/** A reading with the same options, for another file. It borrows the filter and the edges. */
struct reading reading_copy_options(const struct reading *reading);

/** Applies --alloc-fn and --mine to a recording that reading_load has not loaded. */
void reading_apply_choices(struct reading *reading);

/** Loads FILE, or FILE@N where no file has that whole name. */
struct error *reading_load(struct reading *reading, const char *operand);

/** Fails if @path cannot be written, or is the file that was loaded. */
struct error *reading_check_output(const struct reading *reading, const char *path);

/** Loads the recording that is the only operand. */
struct error *reading_open(struct reading *reading, int argc, char **argv);

/** If the operand is a live process, makes the recording of what it has done so far. */
struct error *reading_catch_up(struct reading *reading);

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

/** Counts the chosen census of a series into @census, through the filter. A key or a field that its
 *  bands lack is a usage error. */
void reading_count_series(const struct reading *reading, struct census *census);

/** Fails unless the recording is one of costs, and has @event. */
struct error *reading_require_event(const struct reading *reading, enum cost_event event);

/** A query's `selected` for the filter and @function, either of which may be NULL. The caller frees
 *  it. */
bool *reading_select_costs(const struct reading *reading, const char *function, enum grain grain);

/** The rows of costs that the filter accepts, and that are of @function unless it is NULL. */
void reading_cost_rows(const struct reading *reading, const char *function, struct cost_query query,
                       struct cost_row_vector *rows);

/** Each begins the answer: an empty page, or an object as recording_json_begin leaves it. */
struct page *reading_page(struct reading *reading);
struct json *reading_json(struct reading *reading);

/** Ends the progress line, and completes the answer on standard output, if one was begun. */
void reading_write(struct reading *reading);

/** Does that, and then cli_finish. */
int reading_finish(struct reading *reading, struct error *error);

void reading_deinit(struct reading *reading);

/** Prints the comparison. It is an error if the total of @event has grown by more than
 * @most_percent, unless that is negative. */
struct error *diff_costs(const struct reading *old, const struct reading *new,
                         enum cost_event event, double most_percent);
