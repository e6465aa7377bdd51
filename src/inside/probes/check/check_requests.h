/* For `check`: the client requests of memcheck.h, and those of valgrind.h that are about errors and
 * blocks. docs/client-requests.md says what each does. */
#pragma once

#include "engine/services/client_requests.h"

/** The probe's `client_request`. */
void check_requests_serve(struct engine_thread *thread, struct client_request *request);
