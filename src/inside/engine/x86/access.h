/* The bytes that an access really touches, worked out from a thread's registers. */
#pragma once

#include "engine/x86/decode.h"

typedef void access_visitor(struct engine_thread *thread, const struct access *access,
                            struct range bytes);

/** The address of @place with the thread's registers. */
uint64_t access_address(const struct engine_thread *thread, struct operand_place place);

/** Where an access starts, whatever its mask. It is not for one that is gathered or repeated. */
uint64_t access_start(const struct engine_thread *thread, const struct access *access);

/** A bit for each lane that the mask selects, of a masked, packed, broadcast or gathered access. */
uint64_t access_active_lanes(const struct access *access);

/** The address of one lane of a gather or a scatter. */
uint64_t access_lane_address(const struct engine_thread *thread, const struct access *access,
                             unsigned lane);

/** For a callout before the instruction: visits each run of bytes, for an access of any shape. */
void access_each_range(struct engine_thread *thread, const struct access *access,
                       access_visitor *visit);
