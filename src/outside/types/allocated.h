/* The type of the blocks that a call allocates, from the variables around the call. It is taken to
 * be known if exactly one struct of the block's size is pointed to there, or returned. */
#pragma once

#include "types/type.h"

struct allocated_types;

/** @input needs no target, and its modules no addresses. It must outlive the result. */
struct allocated_types *allocated_types_create(const struct types_input *input);
void allocated_types_destroy(struct allocated_types *types);
DEFINE_CLEANUP(allocated_types_destroy, struct allocated_types)

/** For the call at @file_pc in module number @module; or NULL. Valid as long as @types. */
struct type *allocated_type(struct allocated_types *types, uint32_t module, uint64_t file_pc,
                            uint64_t bytes);

/** Appends the path of the field at @offset, such as "header.length", or nothing for padding.
 *  Returns the offset at which that ends. */
uint64_t allocated_append_field(struct type *type, uint64_t offset, struct buffer *out);
