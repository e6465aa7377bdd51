/* Why a program ran without the tracker or the engine. */
#pragma once

#include "capture/run/strays.h"
#include "recording/recording.h"

enum trackability {
    TRACKABLE,           /* as far as its file shows */
    TRACKABLE_NOT,       /* but the programs that it starts may be */
    TRACKABLE_NEVER_TRY, /* it has a sanitizer, which would not run beside dowse */
};

enum trackability untrackable_judge(const char *program, bool under_engine);

/** Whether @program, or the interpreter of that script, is one that the engine can track and the
 *  tracker cannot be loaded into. */
bool untrackable_needs_engine(const char *program);

/** Adds the entry for @stray to the `unchecked` of @recording. */
void untrackable_note(struct recording *recording, const struct stray *stray, bool under_engine);
