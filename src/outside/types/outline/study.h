/* What the parts of this folder share while they study one function. They run in this order:
 * listing, variables, allocas, flow, objects, facts. */
#pragma once

#include "ledger/layout/outline_layout.h"
#include "names/elf/plt.h"
#include "types/origins/described_file.h"
#include "types/outline/outline.h"

DEFINE_VECTOR(outline_object_vector, struct outline_object)
DEFINE_VECTOR(outline_fact_vector, struct outline_fact)

/** The `first_object` of its facts counts from its own first. A fact that knows more of a shared
 * slot has a copy of the frame's objects, after those. */
struct function_outline {
    struct outline_object_vector objects;
    struct outline_fact_vector facts;
};

DEFINE_VECTOR(function_outline_vector, struct function_outline)

struct module_outline {
    struct described_file *file;
    const struct elf_file *elf;
    struct plt_entry_vector stubs; /* in order */
    struct outline_object_vector globals;
    struct range data; /* that those span */
    struct function_outline_vector functions;
    struct map function_by_die;
    struct buffer answer;
    uint32_t answered_page;
    bool has_answer;
};

enum listed_type {
    LISTED_OTHER,
    LISTED_REGISTER, /* a general one */
    LISTED_MEMORY,   /* also what lea takes the address of */
    LISTED_NUMBER,
};

struct listed_operand {
    int64_t number; /* or the displacement; what is relative to rip is made absolute */
    uint16_t bytes;
    uint8_t type, scale;
    int8_t reg, index; /* for memory, the first is the base */
    bool reads, writes;
    bool is_relative; /* to rip */
    bool is_odd;      /* it has a segment, a mask, a vector of indexes or a narrow address */
};

enum listed_flow {
    LISTED_NEXT,
    LISTED_CALL,
    LISTED_BRANCH,
    LISTED_JUMP,
    LISTED_STOP
};

struct listed_instruction {
    uint64_t pc;
    struct listed_operand operands[3];
    uint32_t target; /* the index of the instruction that it may go to, or NO_INDEX */
    uint32_t block;  /* the number of the block that it begins, or NO_INDEX */
    uint16_t mnemonic, written_registers;
    uint8_t length, flow;
    bool is_repeated;
    bool is_case;   /* a table may lead to it */
    bool is_alloca; /* what it writes is the address of a new block */
};

DEFINE_VECTOR(code_listing, struct listed_instruction)

struct frame_variable {
    Dwarf_Die die, function, scope;
    int64_t start; /* from the frame base */
    uint32_t bytes;
    uint8_t traits;
    bool is_scalar, is_pointer, is_artificial;
    bool is_certain; /* and not only a place where its value can be found */
    bool is_nested;  /* in an inner scope */
    uint64_t pc;     /* for one that is unnamed */
};

DEFINE_VECTOR(frame_variable_vector, struct frame_variable)

enum traced_kind {
    TRACED_UNSET,
    TRACED_ZERO,
    TRACED_NUMBER,
    TRACED_OPAQUE, /* a number, or a pointer from who knows where */
    TRACED_ROOT,   /* the same, from one place */
    /* These three are certainly pointers. */
    TRACED_FRAME,
    TRACED_GLOBAL,
    TRACED_ALLOCA,
    TRACED_LOST, /* it may be the distance between two objects, so no sum with it says anything */
};

struct traced_value {
    int64_t anchor; /* as `at` in struct outline_anchor; for a number, its limit or 0 */
    int32_t offset; /* from the anchor, unless it varies; for a number, what was last added */
    uint8_t kind;
    bool varies : 1;
    bool is_base : 1;     /* the stack or frame pointer, which means no object in particular */
    bool is_taken : 1;    /* the anchor is what one lea has given */
    bool is_adjusted : 1; /* and the very next instruction has added a constant */
};

enum {
    TRACED_SLOTS_MAX = 48,
    RESULT_ROOT = ROOTS_AT_ONCE - 2, /* those of the arguments come before */
    LOADED_ROOT,
};

/** The general registers, and then the pointer variables whose addresses are never taken. */
struct traced_state {
    struct traced_value values[REGISTER_COUNT + TRACED_SLOTS_MAX];
};

struct function_study {
    struct module_outline *module;
    Dwarf_Die die;
    struct range code; /* the part that it begins with */
    bool is_cxx, is_by_gcc, is_optimised, has_frame_pointer;

    struct code_listing listing; /* in order */
    uint32_t entry, block_count;

    struct frame_variable_vector variables; /* in order */
    struct u32_vector homeless_sizes;       /* of the aggregates that have no known place */
    uint8_t number_arguments;               /* a bit for each register that holds no pointer */
    uint8_t array_arguments;                /* and for each that points to scalars, or to void */
    int64_t slots[TRACED_SLOTS_MAX];
    unsigned slot_count;

    struct traced_value *states; /* at the start of each block, and as long as the slots need */

    int64_t floor; /* the lowest offset that the frame is known to use */
    struct function_outline result;
};

static inline bool listed_is_register(const struct listed_operand *operand, int reg)
{
    return operand->type == LISTED_REGISTER && operand->reg == reg && operand->bytes == 8;
}

/** Whether it is @mnemonic, with a whole register and a constant. */
static inline bool listed_has_constant(const struct listed_instruction *instruction,
                                       ZydisMnemonic mnemonic, int reg)
{
    return instruction->mnemonic == mnemonic && listed_is_register(instruction->operands, reg) &&
           instruction->operands[1].type == LISTED_NUMBER;
}

static inline bool traced_is_pointer(struct traced_value value)
{
    return value.kind >= TRACED_FRAME && value.kind <= TRACED_ALLOCA;
}

/** Lists the code and finds the variables of the function that @study was begun with. False if it
 *  cannot be studied. */
bool study_begin(struct function_study *study);
void study_deinit(struct function_study *study);

/** Decodes the function and finds its blocks. False if some way through it would stay unknown. */
bool listing_make(struct function_study *study);

/** The name of what a call or a jump reaches through a stub, or NULL. */
const char *listing_import(const struct function_study *study,
                           const struct listed_instruction *instruction);

/** The instruction that comes @steps after, or before, @instruction in its block; or NULL. */
const struct listed_instruction *listing_near(const struct function_study *study,
                                              const struct listed_instruction *instruction,
                                              int steps);

/** Finds the variables and the slots, and whether the function is optimised. */
void variables_find(struct function_study *study);

/** The last variable that has the byte at @offset from the frame base, or NULL. */
const struct frame_variable *variables_at(const struct function_study *study, int64_t offset);

/** The variable that an instruction stores a whole register in, by the frame pointer; or NULL. */
const struct frame_variable *variables_stored_by(const struct function_study *study,
                                                 const struct listed_instruction *instruction);

/** Marks the instructions that make blocks, and adds their facts but for the frame. */
void allocas_find(struct function_study *study);

void flow_solve(struct function_study *study);

/** Sees an instruction, and the state before it. */
typedef void flow_visitor(struct function_study *study,
                          const struct listed_instruction *instruction,
                          const struct traced_state *state, void *context);

void flow_each(struct function_study *study, flow_visitor *visit, void *context);

/** The address of an operand in memory. */
struct traced_value flow_address(const struct function_study *study,
                                 const struct traced_state *state,
                                 const struct listed_operand *operand);

void objects_of_frame(struct function_study *study);
void objects_of_module(struct module_outline *module);

/** The last of @objects that starts at or before @at, or NULL. */
const struct outline_object *objects_before(const struct outline_object_vector *objects,
                                            int64_t at);

/** Whether the variable has any of @bytes from @start on. */
static inline bool variable_meets(const struct frame_variable *variable, int64_t start,
                                  uint64_t bytes)
{
    return variable->start < start + (int64_t)bytes && start < variable->start + variable->bytes;
}

static inline bool variable_is_in_scope(const struct frame_variable *variable, uint64_t pc)
{
    Dwarf_Die scope = variable->scope;
    return scope.addr && dwarf_haspc(&scope, pc) == 1;
}

/** Of the certain variables that meet those bytes, the one whose turn it is at @pc. NULL if that is
 *  in doubt. */
const struct frame_variable *turns_find(const struct function_study *study, int64_t start,
                                        uint64_t bytes, uint64_t pc);

/** Gives the calls that can mean only a smaller variable of a shared slot its own edges. */
void turns_narrow_calls(struct function_study *study);

void facts_find(struct function_study *study);
