/* The .dowse file. docs/recording-format.md gives every field. */
#pragma once

#include "recording/recording.h"

/** Fails now if recording_save could not create @path later. Leaves nothing behind, and does not
 *  touch a file that is there. */
struct error *recording_check_path(const char *path);

/** Writes the file atomically, readable by its owner alone. On failure, a file that was at @path
 *  is unchanged. */
struct error *recording_save(const struct recording *recording, const char *path);

/** Reads and checks a whole file. The error names @path and says whether the file is no
 *  recording, cut short, damaged or too new. */
struct error *recording_load(const char *path, struct recording **out);
