/* The call frames of a target's threads, from the unwind tables in its memory. */
#pragma once

#include "target/modules.h"
#include "unwind/cfi.h"

struct target_frame {
    uint32_t thread; /* an index into the target's */
    uint32_t module; /* or NO_INDEX */
    uint64_t pc;     /* within the instruction that it is executing */
    /** From its stack pointer to its frame base (DWARF's CFA). It is empty if the caller cannot be
     *  found, or if a signal led here from another stack. */
    struct range stack;
    uint64_t registers[CFI_REGISTER_COUNT]; /* by DWARF number */
    /** Where a callee has saved each of them, or 0 if it is still in the thread's register. */
    uint64_t saved_at[CFI_REGISTER_COUNT];
    bool is_interrupted; /* else it made a call, and only the callee-saved registers are right */
};

DEFINE_VECTOR(target_frame_vector, struct target_frame)

/** Appends the frames thread by thread, innermost first. */
void target_list_frames(const struct target *target, const struct target_module_vector *modules,
                        struct target_frame_vector *out);

/** The unwind tables of a target's @modules, each read when it is first needed. Not thread-safe. */
struct target_unwinder *target_unwinder_create(const struct target *target,
                                               const struct target_module_vector *modules);
void target_unwinder_destroy(struct target_unwinder *unwinder);
DEFINE_CLEANUP(target_unwinder_destroy, struct target_unwinder)

/** Appends at least one frame, from @registers, which are by DWARF number. Returns whether the
 * tables call the last one the outermost. */
bool target_unwind(struct target_unwinder *unwinder, uint32_t thread, const uint64_t *registers,
                   bool is_interrupted, struct target_frame_vector *out);

/** As cfi_find_row, at a runtime address. */
bool target_unwinder_row(struct target_unwinder *unwinder, uint64_t pc, struct cfi_row *out);

/** As cfi_find_function. The range is empty if no entry covers @pc. */
struct range target_unwinder_function(struct target_unwinder *unwinder, uint64_t pc);
