/* Decides between two instructions whether a thread stops, and else how it goes on. */
#pragma once

#include "probes/debug/state.h"

/** The probe's `steer`. */
void steer_thread(struct engine_thread *thread, unsigned arrival);
