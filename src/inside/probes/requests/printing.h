/* VALGRIND_PRINTF and VALGRIND_PRINTF_BACKTRACE. */
#pragma once

#include "engine/services/client_requests.h"

/** Formats the text, has dowse show it, and answers with its length. What cannot be read ends the
 *  text, or a string in it. */
void printing_serve(struct engine_thread *thread, struct client_request *request);
