/* Serves LETTER_REQUEST: what a client request asks of dowse while its thread waits. */
#pragma once

#include "capture/run/run.h"
#include "capture/run/watched.h"

/** Nothing is shown if @is_silent, but the answers are the same. */
void questions_serve(const struct run_options *options, struct watched *watched,
                     enum client_question question, bool is_silent);
