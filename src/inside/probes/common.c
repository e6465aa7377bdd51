#include "probes/common.h"

#include "base/text.h"

bool probe_open(enum ledger_probe probe, const struct probe_start *start)
{
    if (!process_open(start->settings, probe, start->arguments))
        return false;
    struct ledger_header *header = process.ledger.header;
    text_copy(header->executable, sizeof header->executable, start->executable);
    return true;
}

void probe_module_loaded(struct engine_module *module)
{
    if (process.has_ledger)
        module->probe_words[PROBE_MODULE_WORD] = process_add_module(
            module->path, (struct bytes){module->build_id, module->build_id_bytes},
            module->is_loader);
}

void probe_finish_fork(long result)
{
    if (result == 0 && process.has_ledger)
        process_publish(NULL);
    if (result <= 0)
        process_stop_expecting();
}

void probe_end(struct engine_thread *thread, const struct engine_ending *ending,
               const struct unwind_frame *frame)
{
    process_end((struct process_ending){frame, ending->signal ? thread->xmm : NULL,
                                        thread_fs_base(), ending->signal != 0,
                                        ending->signal ?: ending->status});
}
