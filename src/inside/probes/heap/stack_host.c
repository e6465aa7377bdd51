/* The engine's side of process/stacks/host.h. */
#include "probes/common.h"

#include "probes/heap/heap.h"
#include "probes/heap/musl.h"
#include <string.h>

bool stack_host_find(uint64_t pc, uint64_t *frame, struct cfi_module *tables)
{
    const struct engine_module *module = modules_find(pc);
    if (!module)
        return false;
    *frame = module->is_engine ? 0 : probe_frame(module, pc);
    *tables = module->tables;
    return true;
}

bool stack_host_infer_row(uint64_t pc, struct cfi_row *out)
{
    return musl_infer_row(pc, out);
}

struct ledger_stack stack_host_walk_in_full(struct walker *walker)
{
    const struct heap_thread *own = heap_thread(thread_current());
    return walker_walk_in_full(walker, own->known_caller ? *own->known_caller
                                                         : heap_caller_frame(thread_current()));
}

void stack_host_wipe(uint64_t sp)
{
    uint64_t return_address = sp - sizeof(uint64_t);
    memset((void *)(return_address - WIPED_STACK_BYTES), 0, WIPED_STACK_BYTES);
}
