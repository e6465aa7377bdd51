/* Decides exactly whether an instruction's access is to forbidden bytes, and reports it if so. */
#pragma once

#include "engine/x86/decode.h"

/** False for an access that cannot be to anything that is forbidden. */
bool check_access_is_wanted(const struct access *access);

/** For one run of the bytes of an access that the thread is about to make. Returns whether that is
 *  an error. */
bool check_access_bytes(struct engine_thread *thread, const struct access *access,
                        struct range bytes);

/** The same for all of them, with a `struct access` as its data. */
void check_access_callout(struct engine_thread *thread, const void *access);
