/* Each of Valgrind's tools is a file that defines one `struct valgrind_tool`. So is the core, whose
 * flags go with every tool. */
#pragma once

#include "cli/valgrind/options.h"

/** A flag that is known and cannot be served. */
struct valgrind_refusal {
    const char *flag;    /* "--name" for any value, "--name=value", or "--start*" */
    const char *instead; /* a sentence that says what to use */
};

struct valgrind_tool {
    const char *name;  /* as --tool has it */
    const char *probe; /* the engine's, or NULL for the tracker */
    size_t own_bytes;
    /** Sets the tool's defaults in @options, and returns its table of flags through
     *  valgrind_keep_flags. */
    const struct cli_option *(*flags)(struct valgrind_options *options);
    /* Flags that change no result, spelled as a refusal's are. Both lists end with a zero, may be
     * NULL, and are looked at before the table. */
    const char *const *harmless;
    const struct valgrind_refusal *refusals;
    /** Completes @options once all flags are read, or ends with a usage error. May be NULL. */
    void (*settle)(struct valgrind_options *options);
    /** Writes the files and the closing text of a process that has ended. @log has no `out` if the
     *  process is to be silent. NULL for Memcheck and `none`, whose findings are the core's to
     * write. */
    struct error *(*report)(const struct valgrind_options *options, const struct valgrind_log *log);
};

extern const struct valgrind_tool valgrind_core, memcheck_tool, callgrind_tool, cachegrind_tool,
    massif_tool, dhat_tool, none_tool;

/** Ends with a usage error that says what to do @instead of the flag @word. For some it only warns.
 */
void valgrind_refuse(const char *word, const char *instead);

/** A `take` into a bool, which "no" sets. */
void valgrind_take_opposite(void *into, struct cli_value value);

/** A copy of the @bytes of @table that lasts as long as @options. */
const struct cli_option *valgrind_keep_flags(struct valgrind_options *options,
                                             const struct cli_option *table, size_t bytes);

/** The file that @pattern names for the process of @recording. The caller frees *@out. */
struct error *valgrind_name_file(const char *pattern, const struct recording *recording,
                                 char **out);

/** Has @write fill that file. */
struct error *valgrind_export(const char *pattern, const struct recording *recording,
                              void (*write)(FILE *out, const struct recording *recording));
