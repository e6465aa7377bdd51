/* The client requests that set, test and read definedness. Unlike the rest of this folder, these
 * may be called without a mirror, and then take all to be defined. */
#pragma once

#include "probes/check/check_errors.h"

/** VALGRIND_MAKE_MEM_UNDEFINED, and a new block of a pool's, for which @kind is ORIGIN_HEAP. */
void requests_undefine(struct engine_thread *thread, struct range bytes, enum origin_kind kind);

/** It leaves forbidden bytes as they are. */
void requests_define(struct range bytes);

/** Reports the first undefined byte, and returns its address or 0. The caller must hold no lock. */
uint64_t requests_check(struct engine_thread *thread, struct range bytes);

/** VALGRIND_GET_VBITS and VALGRIND_SET_VBITS, with their results. @bits is the program's array. */
uint64_t requests_get_bits(struct engine_thread *thread, struct range bytes, uint64_t bits);
uint64_t requests_set_bits(struct engine_thread *thread, struct range bytes, uint64_t bits);
