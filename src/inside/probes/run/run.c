#include "probes/run/run.h"

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "ledger/layout/command.h"
#include "probes/heap/allocator_symbols.h"
#include "probes/heap/musl.h"
#include "probes/heap/own_memory.h"
#include "probes/run/forward.h"

/* Until the allocator has moved the break, what lies below that is not its own. A static program
 * keeps its first thread's variables there. */
static bool allocator_has_break;

static bool start(const struct probe_start *how)
{
    if (!heap_start_table(PROBE_RUN, how))
        return false;
    process_publish(how->executed_as);
    return true;
}

static void describe_allocator(const struct engine_module *module, bool is_musl)
{
    struct ledger_layout *layout = &process.ledger.header->layout;
    layout->has_allocator_hooks = true;
    /* dowse looks for glibc's arena there, and musl's record of a thread can look like one. */
    if (module->probe_words[LIBC_MODULE_WORD] && !is_musl && !layout->libc.end)
        layout->allocator = layout->libc = module->tables.memory;
    if (module->probe_words[FOREIGN_MODULE_WORD]) {
        layout->has_foreign_hooks = true;
        text_copy(layout->allocator_path, sizeof layout->allocator_path,
                  MESSAGE("the one in %s", path_base(module->path))->text);
    }
    layout->has_other_allocator |= is_musl || layout->has_foreign_hooks;
}

static void module_loaded(struct engine_module *module)
{
    if (module->is_engine)
        return;
    bool is_musl = musl_module_loaded(module);
    heap_follow_module(module);
    if (!module->is_loader && forward_module_loaded(module) && process.has_ledger)
        describe_allocator(module, is_musl);
    /* Here it is known which mappings are the allocator's, whichever module makes them. */
    module->probe_words[FOREIGN_MODULE_WORD] = false;
    own_memory_module_loaded(module);
}

static void module_unloaded(struct engine_module *module)
{
    forward_module_unloaded(module);
    heap_module_unloaded(module);
}

static void thread_started(struct engine_thread *thread)
{
    heap_thread_started(thread);
    forward_thread(thread)->call.function = NULL;
}

static void after_fork(struct engine_thread *thread, long result)
{
    heap_after_fork(thread, result);
    probe_finish_fork(result);
}

/* As a thread's `mapping_site`. */
static uint32_t site_of_mapping(struct engine_thread *thread, const struct system_call *call)
{
    bool moves_break = call->number == SYS_brk && call->arguments[0];
    uint32_t site = heap_thread(thread)->mapping_site;
    if (forward_is_inside(thread)) {
        allocator_has_break |= moves_break;
        return 1;
    }
    if (site || !moves_break || !process.has_ledger)
        return site;
    if (allocator_has_break)
        return 1 + heap_site_here(thread, ALLOCATOR_BRK);
    process.ledger.header->layout.break_start = call->result;
    return 0;
}

static void after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (call->number != SYS_mmap && call->number != SYS_mremap && call->number != SYS_brk)
        return;
    struct heap_thread *own = heap_thread(thread);
    uint32_t site = own->mapping_site;
    own->mapping_site = site_of_mapping(thread, call);
    own_memory_after_system_call(thread, call);
    own->mapping_site = site;
}

/* A run that began with the tracker has only that in its kits. */
static bool before_exec(int folder, const char *path, struct probe_exec *out)
{
    if (!probe_before_exec(folder, path, out))
        return false;
    if (ends_with(out->engine, ENGINE_FILE_NAME))
        return true;
    out->engine = engine.own_path;
    return !out->loader;
}

const struct probe run_probe = {
    .thread_bytes = sizeof(struct forward_thread),
    .start = start,
    .module_loaded = module_loaded,
    .module_unloaded = module_unloaded,
    .before_fork = heap_before_fork,
    .after_fork = after_fork,
    .thread_started = thread_started,
    .before_system_call = own_memory_before_system_call,
    .after_system_call = after_system_call,
    .before_exec = before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = heap_ending,
};
