/* What attaching will change in a process, worked out while it still runs. */
#pragma once

#include "capture/import/module_cache.h"
#include "ledger/layout/agent_layout.h"

struct planned_hook {
    struct planned_detour detour; /* with the address that it has in the process */
    uint32_t module;
    uint32_t attempt; /* the hook of a form of the function that never throws; mostly this one */
};

DEFINE_VECTOR(planned_hook_vector, struct planned_hook)

struct attach_plan {
    struct target *target; /* the running process */
    struct target_module_vector modules;
    struct planned_hook_vector hooks; /* those of a module are together */
    uint32_t program;                 /* among the modules, as are the next three; or NO_INDEX */
    uint32_t glibc, loader, other_allocator;
    uint64_t find_object; /* as in the manifest */
    struct range program_eh_frame;
    struct ledger_texts gaps; /* as the ledger's `unchecked` */
};

/** @tid is a live thread of the process. Call attach_plan_deinit after a failure too. */
struct error *attach_plan_init(struct attach_plan *plan, pid_t tid, struct module_cache *cache);
void attach_plan_deinit(struct attach_plan *plan);

/** The path of a module with an allocator that @later has and @plan does not, or NULL. */
const char *attach_plan_find_newcomer(const struct attach_plan *plan,
                                      const struct attach_plan *later);

/** Empty for NO_INDEX. */
static inline struct range attach_plan_range(const struct attach_plan *plan, uint32_t module)
{
    return module == NO_INDEX ? (struct range){0} : plan->modules.items[module].range;
}
