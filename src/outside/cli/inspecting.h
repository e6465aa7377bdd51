/* What the commands that read a snapshot share, beyond reading.h. */
#pragma once

#include "analysis/census/census.h"
#include "cli/reading.h"
#include "report/snapshot/snapshot_page.h"

/* clang-format off */
#define INSPECTING_OPTIONS                                  \
    READING_OPTIONS,                                        \
    SNAPSHOT_OPTION,                                        \
    {"limit", required_argument, NULL, OPTION_LIMIT}

#define WHERE_OPTION {"where", required_argument, NULL, OPTION_WHERE}
/* clang-format on */

#define INSPECTING_HELP                                                                  \
    "  --limit N|all    Show the N largest; JSON is complete without it\n" SNAPSHOT_HELP \
        READING_HELP

#define OBJECT_FIELDS_HELP                                                           \
    "  size address retained holder leak type      of any object\n"                  \
    "  site module thread src era age              of a process under 'dowse run'\n" \
    "  constructor closure info src                of a Haskell closure\n"           \
    "  cc era biography                            of one in a profiled program\n"

/** A run may have snapshots, but a summary of it is of the run unless the user chose one. */
bool inspecting_is_about_snapshot(const struct reading *reading);

/** Opens the snapshot that the user chose, or else the last, with its @parts. */
struct error *inspecting_open(const struct reading *reading, struct inspection *inspection,
                              unsigned parts);

/** Prepares the @fields. One that the snapshot cannot answer is a usage error, which begins
 *  "cannot @verb". */
struct error *inspecting_require(const struct reading *reading, struct inspection *inspection,
                                 uint32_t fields, const char *verb);

/** The objects that @filter accepts. For NULL, the selection has no bit set and means all. */
struct error *inspecting_select(const struct reading *reading, struct inspection *inspection,
                                const struct filter *filter, struct selection *out);

/** A page that begins with the snapshot's title. */
struct page inspecting_page(const struct reading *reading, const struct inspection *inspection);

/** Ends the progress line, and prints the page. */
void inspecting_write(const struct page *page);

/** Ends the progress line, and does snapshot_json_begin on standard output. */
struct json inspecting_json(const struct inspection *inspection);

/** Adds the keys of a --by, which are fields, with commas between. */
struct error *inspecting_parse_keys(char *text, struct census *census);

/** Ends the progress line, and then does as cli_finish. */
int inspecting_finish(struct error *error);

/** All of a command that takes one recording and has no option of its own. */
int inspecting_main(const struct command *command, int argc, char **argv,
                    const struct option *options, struct error *(*answer)(const struct reading *));
