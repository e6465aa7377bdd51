#include "probes/process.h"

#include <string.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"

struct ledger_writer process_ledger;
bool process_has_ledger;

/* A notice that stays tells dowse of a program that could not be followed. */
static void set_notice(const char *program)
{
    char path[LEDGER_PATH_BYTES];
    ledger_writer_path(&process_ledger, LEDGER_EXEC_PREFIX, RAW_SYSCALL(getpid, 0), path);
    RAW_SYSCALL(unlink, (long)path);
    if (program)
        RAW_SYSCALL(symlink, (long)program, (long)path);
}

/* Adds @text and its NUL to a list of texts, if it fits. */
static bool append(char *list, uint32_t *used_bytes, size_t capacity, const char *text)
{
    size_t bytes = strlen(text) + 1;
    if (*used_bytes + bytes > capacity)
        return false;
    memcpy(list + *used_bytes, text, bytes);
    *used_bytes += bytes;
    return true;
}

bool process_open(const char *settings, const char *executable, char *const *arguments)
{
    if (!(process_has_ledger = ledger_writer_open(&process_ledger, settings)))
        return false;
    struct ledger_header *header = process_ledger.header;
    append(header->executable, &(uint32_t){0}, sizeof header->executable, executable);
    while (*arguments && append(header->arguments, &header->arguments_bytes,
                                sizeof header->arguments, *arguments))
        arguments++;
    header->layout.areas_address = (uintptr_t)&private_areas;
    header->layout.break_start = RAW_SYSCALL(brk, 0);
    set_notice(NULL);
    return true;
}

bool process_reopen(void)
{
    process_has_ledger = process_has_ledger && ledger_writer_reopen(&process_ledger);
    if (process_has_ledger)
        process_ledger.header->engine_warning_bytes = 0;
    return process_has_ledger;
}

void process_publish(void)
{
    ledger_writer_admit_dowse(&process_ledger);
    ledger_writer_publish(&process_ledger);
}

/* A plugin that is loaded again and again keeps one record. */
static uint32_t find_record(const struct engine_module *module)
{
    uint32_t count =
        min_u64(process_ledger.claimed[LEDGER_MODULES], process_ledger.capacities[LEDGER_MODULES]);
    for (uint32_t i = 1; module->build_id_bytes && i < count; i++) {
        const struct ledger_module *record = &process_ledger.modules[i];
        if (record->build_id_bytes == module->build_id_bytes &&
            memcmp(record->build_id, module->build_id, module->build_id_bytes) == 0 &&
            strcmp(record->path, module->path) == 0)
            return i;
    }
    return 0;
}

void process_module_loaded(struct engine_module *module)
{
    if (!process_has_ledger || (module->probe_words[PROCESS_MODULE_WORD] = find_record(module)))
        return;
    uint32_t number = ledger_writer_claim(&process_ledger, LEDGER_MODULES, 1);
    if (!number)
        return;
    struct ledger_module *record = &process_ledger.modules[number];
    record->is_loader = module->is_loader;
    record->build_id_bytes = module->build_id_bytes;
    memcpy(record->build_id, module->build_id, module->build_id_bytes);
    memcpy(record->path, module->path, strlen(module->path));
    record->ready = true;
    module->probe_words[PROCESS_MODULE_WORD] = number;
    ledger_writer_ring(&process_ledger);
}

void process_before_fork(void)
{
    ledger_writer_expect(&process_ledger, true);
}

void process_exec(const char *path)
{
    ledger_writer_expect(&process_ledger, path != NULL);
    set_notice(path);
}

void process_warn(const char *sentence)
{
    struct ledger_header *header = process_ledger.header;
    if (process_has_ledger)
        append(header->engine_warnings, &header->engine_warning_bytes,
               sizeof header->engine_warnings, sentence);
}

/* Only the first thread to end the process reports. Any other waits for the same answer. */
void process_ending(struct engine_thread *thread, const struct engine_ending *ending,
                    const struct unwind_frame *frame)
{
    static _Atomic uint32_t reported_pid;
    if (!process_has_ledger)
        return;
    struct ledger_header *header = process_ledger.header;
    if (atomic_exchange(&reported_pid, header->pid) != header->pid) {
        header->ending = (struct ledger_ending){.tid = thread->tid,
                                                .by_signal = ending->signal != 0,
                                                .code = ending->signal ?: ending->status,
                                                .interrupted = ending->signal && frame->interrupted,
                                                .thread_pointer = thread_fs_base()};
        memcpy(header->ending.registers, frame->registers, sizeof frame->registers);
        if (header->ending.interrupted)
            memcpy(header->ending.vector_words, thread->xmm, sizeof thread->xmm);
        ledger_writer_admit_dowse(&process_ledger);
        header->request = LEDGER_ENDING;
        ledger_writer_ring(&process_ledger);
    }
    while (header->request == LEDGER_NO_REQUEST)
        RAW_SYSCALL(sched_yield, 0);
    ledger_writer_wait(&process_ledger, &header->request, LEDGER_ENDING);
}
