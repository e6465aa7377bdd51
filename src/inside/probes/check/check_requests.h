/* For `check`: Valgrind's client requests, which valgrind.h and memcheck.h make. */
#pragma once

#include "engine/services/client_requests.h"

/** The probe's `client_request`. */
void check_requests_serve(struct engine_thread *thread, struct client_request *request);

/** Forbids or allows bytes at the program's wish. Needs the engine's lock. */
void check_requests_mark(struct engine_thread *thread, struct range bytes, bool is_forbidden);

/** Whether the program has asked to hear nothing about accesses to @address. */
bool check_requests_mute(uint64_t address);
