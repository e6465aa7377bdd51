/* The moments at which a GHC heap can be read: every Haskell stack is saved, and no collection is
 * under way. They are when nothing runs, and when a collection is just about to begin. */
#pragma once

#include "heaps/ghc/runtime.h"

/** Whether a stopped target is at such a moment. */
bool ghc_is_at_safe_point(const struct ghc_runtime *runtime, const struct target *target);

/** Whether the capability's registers are the processor's, so that its saved ones are stale. */
bool ghc_is_in_haskell(const struct ghc_runtime *runtime, const struct target *target,
                       uint64_t capability);

/** What a `struct stop_rule` needs to stop a process at one. */
struct ghc_meeting {
    struct ghc_runtime runtime; /* which the caller releases */
    uint64_t patience_us;
    struct meeting meeting;
};

/** NULL unless @running is a Haskell program. It will be waited for during @patience_us, or longer
 *  if a collection is all that it does. */
struct meeting *ghc_meeting_init(struct ghc_meeting *storage, struct target *running,
                                 uint64_t patience_us);
