/* The pprof files that `dowse run --export-every` writes while the program runs. */
#include "capture/run/watched.h"

#include <string.h>

#include "base/clock.h"
#include "capture/run/output_path.h"
#include "formats/export/export.h"
#include "recording/file.h"

static struct error *write_beside(const struct recording *recording, const char *pattern,
                                  bool is_first, uint32_t number)
{
    AUTO(free) char *base = NULL;
    struct error *error = output_path_of(pattern, is_first, recording, &base);
    if (error || !base)
        return error;
    char *suffix = strrchr(base, '.');
    if (suffix && strcmp(suffix, ".dowse") == 0)
        *suffix = '\0';
    AUTO(free) char *path = memory_format("%s.%06u.pprof", base, number);
    return recording_export(recording, path, pprof_write);
}

struct error *exporter_write(struct watched *watched, const char *pattern, bool is_first,
                             uint32_t number)
{
    AUTO(recording_destroy) struct recording *recording = NULL;
    struct error *error =
        watched_record_so_far(watched, "the process is still running", false, &recording);
    if (error)
        return error;
    recording->process.ending = ENDING_RUNNING;
    recording->process.start_unix_us = clock_us(CLOCK_REALTIME) - recording->process.duration_us;
    error = write_beside(recording, pattern, is_first, number);
    snapshotter_take_back(watched->snapshotter, recording);
    return error;
}
