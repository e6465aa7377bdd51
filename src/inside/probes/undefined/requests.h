/* The client requests that set, test and read definedness. Unlike the rest of this folder, these
 * may be called without a mirror, and then take all to be defined. */
#pragma once

#include "probes/check/check_errors.h"

/** The results of VALGRIND_GET_VBITS and VALGRIND_SET_VBITS. */
enum {
    BITS_COPIED = 1,
    BITS_OUT_OF_REACH = 3,
};

/** VALGRIND_MAKE_MEM_UNDEFINED. */
void requests_undefine(struct engine_thread *thread, struct range bytes);

/** For a new block of a pool's, from @site. */
void requests_undefine_block(struct engine_thread *thread, struct range bytes, uint32_t site);

/** The same for one that pieces_find_small can find, whose origin then takes no memory. */
void requests_freshen(struct engine_thread *thread, struct range bytes);

/** It leaves forbidden bytes as they are. */
void requests_define(struct range bytes);

/** Reports the first undefined byte, and returns its address or 0. The caller must hold no lock. */
uint64_t requests_check(struct engine_thread *thread, struct range bytes);

/** VALGRIND_GET_VBITS and VALGRIND_SET_VBITS, with their results. @bits is the program's array,
 *  and both are addressable. */
uint64_t requests_get_bits(struct engine_thread *thread, struct range bytes, uint64_t bits);
uint64_t requests_set_bits(struct engine_thread *thread, struct range bytes, uint64_t bits);
