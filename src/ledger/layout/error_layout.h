/* What `check` keeps in the ledger: one record for each distinct mistake. Freestanding. */
#pragma once

#include <stdatomic.h>

#include "ledger/layout/kinds.h"

enum {
    LEDGER_ERRORS_MAX = 10000
};

struct check_options {
    uint32_t red_zone_bytes; /* on each side of a block; a multiple of 16 */
    uint64_t quarantine_bytes;
    bool stops_on_error;
    bool allows_partial_loads;
    bool frees_runtime; /* at exit, the C and C++ libraries release what they keep */
};

struct check_section {
    _Atomic uint64_t dropped_errors; /* those after LEDGER_ERRORS_MAX distinct ones */
    uint8_t is_suppressed;           /* dowse's answer to LETTER_ERROR */
    uint8_t has_pool_blocks;         /* from client requests, and no part of the leak check */
};

/** As `struct memory_error`, with sites for its stacks. */
struct ledger_error {
    _Atomic uint64_t count; /* 0 until the rest is written */
    uint64_t time_us;
    uint64_t address, size_bytes, source_address;
    uint64_t block_address, block_bytes;
    uint32_t site, allocated_site, freed_site; /* or 0 */
    uint8_t kind, access, signal;
    bool is_suppressed;
    char routine[24], releaser[24], system_call[24], parameter[24];
};
