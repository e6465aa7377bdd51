/* The tracker's side of process/stacks/host.h. */
#include "process/stacks/walker.h"

#include "tracker/exports.h"
#include "tracker/modules.h"
#include <string.h>

bool stack_host_find(uint64_t pc, uint64_t *frame, struct cfi_module *tables)
{
    struct code_module module;
    if (!modules_find(pc, &module))
        return false;
    *frame = module.link_map == exports_own_module()
                 ? 0
                 : ledger_frame(modules_index(&module), pc - module.bias);
    *tables = module.tables;
    return true;
}

bool stack_host_infer_row(uint64_t pc, struct cfi_row *out)
{
    (void)pc, (void)out;
    return false;
}

/* Starts from here, not from the caller, to know every register. */
struct ledger_stack stack_host_walk_in_full(struct walker *walker)
{
    struct unwind_frame frame;
    unwind_frame_here(&frame);
    struct ledger_stack stack = walker_walk_in_full(walker, frame);
    __asm__ volatile("" : : : "memory"); /* no tail call: the walk reads this frame */
    return stack;
}

/* The tracker's own frames lie below @sp, and the dead ones below those. */
void stack_host_wipe(uint64_t sp)
{
    (void)sp;
    char dead[WIPED_STACK_BYTES];
    explicit_bzero(dead, sizeof dead);
}
