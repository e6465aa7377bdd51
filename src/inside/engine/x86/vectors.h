/* The calling thread's floating-point and vector state, in the forms that the kernel uses. */
#pragma once

#include "engine/thread.h"

enum {
    VECTOR_BYTES = 64,
    VECTOR_AREA_ALIGNMENT = 64,
};

void vectors_init(void);

/** At least the first @bytes of one of the program's registers. Parts that the processor lacks read
 *  as zero. It is quick only for up to 16 bytes of xmm0 to xmm15. */
void vectors_read_part(unsigned number, uint8_t out[VECTOR_BYTES], unsigned bytes);

static inline void vectors_read(unsigned number, uint8_t out[VECTOR_BYTES])
{
    vectors_read_part(number, out, VECTOR_BYTES);
}

void vectors_read_mmx(unsigned number, uint8_t out[VECTOR_BYTES]);
uint64_t vectors_read_opmask(unsigned number);

/** The physical number of st0. */
unsigned vectors_x87_top(void);

/** Learns the form of the area in this process's signal frames from one that the kernel made. */
void vectors_learn(const struct _libc_fpstate *area);

/** Saves the state in a signal frame, just below @top. Returns the area's address, or 0. */
uint64_t vectors_save_in_frame(uint64_t top);

/** Loads the state from a signal frame. False if the area is not valid. */
bool vectors_load_from_frame(uint64_t area);

/** The state that a signal handler and a new program begin with. */
void vectors_reset(void);
