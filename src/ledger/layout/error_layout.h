/* What `check` keeps in the ledger: one record for each distinct mistake. Freestanding. */
#pragma once

#include <stdatomic.h>

#include "ledger/layout/descriptor_layout.h"
#include "ledger/layout/kinds.h"

enum {
    LEDGER_ERRORS_MAX = 10000,
    OUTLINE_PIECE_BYTES = 8192,
};

struct check_options {
    uint32_t red_zone_bytes; /* on each side of a block; a multiple of 16 */
    uint64_t quarantine_bytes;
    bool stops_on_error;
    bool stops_for_debugger; /* see debug_layout.h */
    bool allows_partial_loads;
    bool frees_runtime; /* at exit, the C and C++ libraries release what they keep */
    bool finds_uninitialised;
    bool reports_detours; /* branches on undefined bits whose two ways meet again */

    /* For the flags of dowse-valgrind. Zeros change nothing. */
    uint32_t alignment;              /* the least that a block has */
    uint16_t fresh_fill, freed_fill; /* a byte, plus one */
    bool keeps_c_runtime, keeps_cxx_runtime;
    bool allows_mismatches, reports_zero_resize, keeps_zero_resized;
    bool ignores_memory; /* only descriptors are checked */
    enum descriptor_tracking descriptors;
    struct range ignored_below_sp, ignored[16]; /* no access there is an error */
    bool checks_bounds;                         /* of locals and globals */
};

struct check_section {
    _Atomic uint64_t dropped_errors; /* those after LEDGER_ERRORS_MAX distinct ones */
    uint8_t is_suppressed;           /* dowse's answer to LETTER_ERROR */
    uint32_t shown_number;           /* and which of the shown errors that was, from 1; or 0 */
    struct check_options options;    /* after a client request has changed them */
    /* Of the blocks of code that have been translated, the second follow undefined bits. */
    uint32_t translated_blocks, full_blocks;
    /* dowse's answer to LETTER_OUTLINE: the size of the whole, and the piece that was asked for. */
    uint32_t outline_bytes;
    uint8_t outline_piece[OUTLINE_PIECE_BYTES];
};

/** As `struct error_storage`. */
struct ledger_storage {
    uint64_t address, bytes;
    uint64_t frame; /* from ledger_frame: a place in its function, or for a global in its module */
    /* As in outline_layout.h, or 0. In a dead frame it is that of the byte at the error's address.
     */
    uint32_t label;
    uint8_t kind;
};

/** As `struct memory_error`, with sites for its stacks. */
struct ledger_error {
    _Atomic uint64_t count; /* 0 until the rest is written */
    uint64_t time_us;
    uint64_t address, size_bytes, source_address;
    uint64_t earlier_bytes;
    uint64_t block_address, block_bytes;
    uint32_t site, allocated_site, freed_site; /* or 0 */
    uint8_t kind, access, signal;
    bool is_suppressed;
    char routine[24], releaser[24], system_call[24], parameter[48];
    bool is_described;
    char block_name[64];
    char thread_name[16];
    uint8_t detail;
    uint64_t argument, block_alignment;
    struct ledger_storage storage;
    /* Only for dowse-valgrind: the thread whose stack has the address, or NO_INDEX, and which frame
     * of the error's. */
    uint32_t holding_thread, holding_frame_plus_one;

    /* For MEMORY_UNINITIALISED. `size_bytes` is that of the value, or 0 for a condition. Only for a
     * buffer or a request is `address` set, to the first undefined byte. */
    uint8_t use, origin_kind;
    uint32_t origin_site;  /* of the allocation or the request */
    uint64_t origin_frame; /* on the stack: from ledger_frame, where its function was at the time */
    uint32_t origin_frame_bytes; /* from its rsp to its frame base, or 0 if that is unknown */
    /* Of the first undefined byte: from the start of the block, or from the frame base, which is
     * just above the return address. */
    int64_t origin_offset;
};

/** Errors are the same if they share this many frames. That is four, as in Memcheck, but from glibc
 *  2.41 on a system call that can be cancelled lies three frames deeper in libc. */
static inline unsigned error_key_frames(bool is_system_call)
{
    return is_system_call ? 7 : 4;
}
