/* What `usage` counts besides accesses: copies, and the requests of dhat.h. */
#pragma once

#include "engine/services/client_requests.h"

/** From within one of probes/heap/routines.h. */
void usage_events_count_copy(struct engine_thread *thread, uint64_t bytes);

/** The probe's `client_request`. */
void usage_events_serve(struct engine_thread *thread, struct client_request *request);
