#include "cli/valgrind/tool.h"

#include "capture/run/output_path.h"
#include "recording/file.h"

const struct cli_option *valgrind_keep_flags(struct valgrind_options *options,
                                             const struct cli_option *table, size_t bytes)
{
    return arena_copy(&options->words.arena, table, bytes);
}

void valgrind_take_opposite(void *into, struct cli_value value)
{
    *(bool *)into = !options_yes(value);
}

struct error *valgrind_name_file(const char *pattern, const struct recording *recording, char **out)
{
    return output_path_expand(
        &(struct output_name){pattern, "", recording->process.pid, true, &(uint32_t){0}}, out);
}

struct error *valgrind_export(const char *pattern, const struct recording *recording,
                              void (*write)(FILE *out, const struct recording *recording))
{
    AUTO(free) char *path = NULL;
    return valgrind_name_file(pattern, recording, &path)
               ?: recording_export(recording, path, write);
}
