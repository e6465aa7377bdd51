/* What the commands that read a snapshot share, beyond reading.h. */
#pragma once

#include "cli/reading.h"
#include "report/snapshot/snapshot_page.h"

#define OBJECT_FIELDS_HELP                                                           \
    "  size address owner holder retained leak     of any object\n"                  \
    "  type                                        of one with debug information\n"  \
    "  text                                        in a snapshot with --contents\n"  \
    "  site module thread src era age              of a process under 'dowse run'\n" \
    "  constructor closure info src                of a Haskell closure\n"           \
    "  cc era biography                            of one in a profiled program\n"

/** A run may have snapshots, but a summary of it is of the run unless the user chose one. */
bool inspecting_is_about_snapshot(const struct reading *reading);

/** Opens the snapshot that the user chose, or else the last, with its @parts. */
struct error *inspecting_open(struct reading *reading, unsigned parts);

/** Does that, and makes the reading's selection. */
struct error *inspecting_open_selected(struct reading *reading, unsigned parts);

/** Releases all that was read of the snapshot, if it is open, to make room for another. */
void inspecting_close(struct reading *reading);

/** Prepares the @fields. One that the snapshot cannot answer is a usage error, which begins
 *  "cannot @verb". */
struct error *inspecting_require(struct reading *reading, uint32_t fields, const char *verb);

/** The objects that @filter accepts. For NULL, the selection has no bit set and means all. */
struct error *inspecting_select(struct reading *reading, const struct filter *filter,
                                struct selection *out);

/** As reading_page and reading_json, but the answer begins by saying which snapshot it is of. */
struct page *inspecting_page(struct reading *reading);
struct json *inspecting_json(struct reading *reading);

/** Adds the keys of a --by, which are fields, with commas between. */
struct error *inspecting_parse_keys(char *text, struct census *census);

/** A `take` for --by, which does that to a census. */
void inspecting_take_keys(void *census, struct cli_value value);

/** As reading_parse, with --limit, --snapshot and --ignore-edge too. @own may be NULL. */
void inspecting_parse(struct reading *reading, int argc, char **argv, const struct cli_option *own);

/** Does that, opens the only operand's snapshot with its @parts, and asks for the @answer about the
 *  reading's selection. Returns the exit status. */
int inspecting_answer(struct reading *reading, int argc, char **argv, const struct cli_option *own,
                      unsigned parts, struct error *(*answer)(struct reading *));
