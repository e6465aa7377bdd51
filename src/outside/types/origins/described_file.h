/* A file's code as it would run, with no process. Addresses of code are the file's own. */
#pragma once

#include <Zydis/Zydis.h>

#include "types/dwarf/location.h"
#include "types/origins/origins.h"
#include "types/type.h"
#include "unwind/cfi.h"

struct described_file {
    struct program program; /* of this one module */

    /* Private. */
    struct target_module_vector modules;
    struct cfi_module tables;
    uint64_t shift; /* an address in those tables less the file's */
    struct cfi_pair *index;
};

struct file_instruction {
    ZydisDecodedInstruction form;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool described_file_decode(const struct described_file *file, uint64_t pc,
                           struct file_instruction *out);

/** As cfi_find_function. The range is empty if no entry covers @pc. */
struct range described_file_code_around(const struct described_file *file, uint64_t pc);

/** False unless the frame base at @pc is a register plus a number. */
bool described_file_row(const struct described_file *file, uint64_t pc, struct cfi_row *out);

static inline bool described_file_function(struct described_file *file, uint64_t pc, Dwarf_Die *out)
{
    return module_function(file->program.modules, pc, out);
}

static inline struct type *described_file_type_of(struct described_file *file, Dwarf_Die *die)
{
    return program_type_of(&file->program, file->program.modules, die);
}

/** Data has made-up addresses, in areas so far apart that no offset leads from one to another. */
enum model_area {
    AREA_NONE,
    AREA_FRAME,       /* around the frame base */
    AREA_LOWER_FRAME, /* around a stack pointer whose distance from that is unknown */
    AREA_STATIC,      /* the file's own addresses */
    AREA_BLOCK,
    AREA_FIRST_FREE,
    AREA_COUNT = 128
};

static inline uint64_t area_origin(unsigned area)
{
    return (uint64_t)area << 56;
}

static inline unsigned area_of(uint64_t address)
{
    return (address + (UINT64_C(1) << 55)) >> 56;
}

/** Gives the zeroed @registers the stack pointer and any frame pointer that the code has at @pc,
 *  and makes the context for the variables of its @function, which may be NULL. */
struct location_context described_file_enter(const struct described_file *file, uint64_t pc,
                                             Dwarf_Die *function,
                                             uint64_t registers[CFI_REGISTER_COUNT]);

/** In a function that realigns rsp: whether arguments may have been pushed at @pc. */
bool described_file_has_pushed(const struct described_file *file, uint64_t pc);
