#include "probes/check/check_defences.h"

#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "engine/cache/hooks.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/heap/allocator_symbols.h"

/* Whether dowse has itself seen such an overflow, and so has said more than the defence can. */
static bool has_seen_overflow(enum error_detail detail)
{
    for (uint32_t i = 1; process.has_ledger && i < process.ledger.claimed[LEDGER_ERRORS]; i++) {
        const struct ledger_error *error = ledger_writer_item(&process.ledger, LEDGER_ERRORS, i);
        bool is_alike = detail == DETAIL_CANARY ? error->storage.kind > STORAGE_GLOBAL
                                                : ends_with(error->routine, "_chk");
        if (is_alike && error->kind == MEMORY_OVERFLOW && error->access == MEMORY_WRITE &&
            !error->is_suppressed)
            return true;
    }
    return false;
}

static void on_failure(struct engine_thread *thread, const void *data)
{
    enum error_detail detail = *(const enum error_detail *)data;
    if (!has_seen_overflow(detail))
        check_errors_report(thread, heap_caller_frame(thread),
                            (struct mistake){MEMORY_OVERFLOW, MEMORY_WRITE, .detail = detail});
}

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    static const enum error_detail canary = DETAIL_CANARY, fortify = DETAIL_FORTIFY;
    (void)module;
    if (symbol->type == STT_FUNC && strcmp(symbol->name, "__stack_chk_fail") == 0)
        hooks_add(symbol->address, on_failure, &canary);
    if (symbol->type == STT_FUNC && strcmp(symbol->name, "__chk_fail") == 0)
        hooks_add(symbol->address, on_failure, &fortify);
}

void check_defences_module_loaded(struct engine_module *module)
{
    if (module->probe_words[LIBC_MODULE_WORD])
        module_each_symbol(module, consider);
}
