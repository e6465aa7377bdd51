/* Runs one instruction on the real processor, from a given state to the next. */
#pragma once

#include "engine/x86/vectors.h"

enum {
    /* Both are low, so that 32-bit addresses reach them. */
    PROCESSOR_CODE = 0x10000000,
    PROCESSOR_DATA = 0x10010000,
    PROCESSOR_DATA_BYTES = 4096,
    PROCESSOR_LANDING = PROCESSOR_CODE + 64, /* for branches */
    PROCESSOR_COMPONENTS = 0xe7,             /* of xsave: x87, SSE, AVX and AVX-512 */
    X87_BYTES = 10,
};

struct machine {
    uint64_t general[REGISTER_COUNT];
    uint8_t flags[8]; /* each 0 or 1: those of struct effects in its order, and the direction */
    uint8_t vectors[32][VECTOR_BYTES];
    uint64_t masks[8];
    uint8_t x87[8][16]; /* by their fixed numbers */
    struct {
        uint64_t rip; /* if it has branched */
        uint32_t mxcsr;
        uint16_t x87_status, x87_tags;
    } outcome;
    uint8_t memory[PROCESSOR_DATA_BYTES];
};

/** The bits that exist on this processor, and that a state may choose freely. */
extern struct machine processor_bits;

/** Takes over the signals of faults. */
void processor_init(void);

void processor_set_code(const uint8_t *bytes, size_t length);

static inline unsigned processor_x87_top(const struct machine *machine)
{
    return machine->outcome.x87_status >> 11 & 7;
}

/** Of `outcome`, only the tags and the top are taken from @before. Returns the signal of a fault,
 *  or 0. */
int processor_run(const struct machine *before, struct machine *after);
