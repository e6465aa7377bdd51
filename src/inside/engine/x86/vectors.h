/* The calling thread's floating-point and vector state, in the forms that the kernel uses. */
#pragma once

#include "engine/thread.h"

enum {
    VECTOR_BYTES = 64,
    VECTOR_AREA_ALIGNMENT = 64,
};

void vectors_init(void);

/** One of the program's registers. Parts that the processor lacks read as zero. */
void vectors_read(unsigned number, uint8_t out[VECTOR_BYTES]);
void vectors_read_mmx(unsigned number, uint8_t out[VECTOR_BYTES]);
uint64_t vectors_read_opmask(unsigned number);

/** Learns the form of the area in this process's signal frames from one that the kernel made. */
void vectors_learn(const struct _libc_fpstate *area);

/** Saves the state in a signal frame, just below @top. Returns the area's address, or 0. */
uint64_t vectors_save_in_frame(uint64_t top);

/** Loads the state from a signal frame. False if the area is not valid. */
bool vectors_load_from_frame(uint64_t area);

/** The state that a signal handler and a new program begin with. */
void vectors_reset(void);
