/* Where a variable is, by its DWARF location. Only the forms that name storage are understood: a
 * value that the debugger would have to compute holds nothing alive. */
#pragma once

#include "target/frames.h"
#include "types/dwarf/die.h"

enum {
    MOST_PIECES = 16
};

enum piece_kind {
    PIECE_MEMORY,
    PIECE_REGISTER,
    PIECE_CONSTANT,
};

struct location_piece {
    enum piece_kind kind;
    uint64_t offset, bytes; /* within the variable; all the rest of it if UINT32_MAX */
    uint64_t where;         /* an address, a register's DWARF number, or the constant */
};

struct variable_location {
    struct location_piece pieces[MOST_PIECES];
    unsigned count;
    bool is_thread_local;
};

/** Zeroed, it gives the addresses of static variables as the file has them. */
struct location_context {
    const struct target *target;
    uint64_t bias, thread_block;

    /* For a frame only. */
    const uint64_t *registers;
    uint32_t known_registers; /* a bit for each */
    uint64_t file_pc, cfa, frame_base;
};

/** False if no part of the variable is anywhere. */
bool location_evaluate(Dwarf_Attribute *attribute, const struct location_context *context,
                       struct variable_location *out);

/** Sets up @context, which has its target and bias, for the variables of @frame: first by its
 *  registers, and then by the @function that it runs. */
void location_enter_frame(struct location_context *context, const struct target_frame *frame);
void location_enter_function(struct location_context *context, Dwarf_Die *function);
