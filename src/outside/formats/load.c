#include "formats/load.h"

#include "formats/ghc/ghc_profile.h"
#include "recording/file.h"

struct error *load_recording_or_profile(const char *path, struct recording **out)
{
    /* A file that cannot be mapped is empty here, and recording_load says what is wrong with it. */
    SCOPED(bytes_unmap) struct bytes file = {0};
    AUTO(error_destroy) struct error *unmapped = bytes_map_file(path, &file);
    bool is_eventlog = eventlog_recognises(file);
    if (!is_eventlog && !hp_recognises(file))
        return recording_load(path, out);

    AUTO(recording_destroy) struct recording *recording = recording_create();
    SCOPED(ghc_profile_deinit) struct ghc_profile profile = {.recording = recording, .path = path};
    struct error *error = is_eventlog ? eventlog_read(&profile, file) : hp_read(&profile, file);
    if (error || (error = ghc_profile_finish(&profile)))
        return error;
    *out = TAKE(recording);
    return NULL;
}
