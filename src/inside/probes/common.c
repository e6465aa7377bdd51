#include "probes/common.h"

#include <errno.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/linux/limits.h"
#include "engine/linux/space.h"
#include "engine/message.h"
#include "engine/services/wrappers.h"
#include "process/exec.h"

char probe_valgrind_tool[16];

static int ask_for_keeper(int fd)
{
    if (!process.has_ledger)
        return 0;
    struct ledger_header *header = process.ledger.header;
    header->executable_file =
        (struct ledger_file){engine.executable_file.device, engine.executable_file.inode};
    letters_ask(&process.ledger, LETTER_KEEP, fd < 0 ? NO_INDEX : (uint32_t)fd, NULL);
    return header->keeper_pid;
}

bool probe_open(enum ledger_probe probe, const struct probe_start *start)
{
    engine.ask_for_keeper = ask_for_keeper;
    if (!process_open(start->settings, probe, start->executable, start->arguments))
        return false;
    text_copy(probe_valgrind_tool, sizeof probe_valgrind_tool,
              probe == PROBE_CHECK ? "memcheck" : process.ledger.control->valgrind_tool);
    wrappers_are_wanted = probe_valgrind_tool[0];
    limits_stack_bytes = process.ledger.control->stack_bytes;
    limits_stack_bytes_shown = process.ledger.control->stack_bytes_alone;
    space_claim(pages_at((uintptr_t)process.ledger.header, process.ledger.file_bytes), true);
    space_claim(pages_at((uintptr_t)process.ledger.control, sizeof(struct ledger_control)), true);
    return true;
}

/* Under a root folder that has no /proc, only dowse can tell which file is mapped. */
static void ask_for_path(struct engine_module *module)
{
    process.ledger.header->path_answer[0] = '\0';
    letters_ask(&process.ledger, LETTER_PATH, 0, MESSAGE("%lu", module->code.start)->text);
    text_copy(module->path, sizeof module->path, process.ledger.header->path_answer);
}

void probe_module_loaded(struct engine_module *module)
{
    if (!process.has_ledger)
        return;
    if (!module->path[0])
        ask_for_path(module);
    module->probe_words[PROBE_MODULE_WORD] = process_add_module(
        module->path, (struct bytes){module->build_id, module->build_id_bytes}, module->is_loader);
    if (module->probe_words[PROBE_MODULE_WORD])
        process.ledger.modules[module->probe_words[PROBE_MODULE_WORD]].bias = module->bias;
    /* dowse can reach a file that has no name only while the program has it open. */
    if (ends_with(module->path, " (deleted)"))
        ask_for_keeper(-1);
}

struct exec_words {
    struct process_exec process;
    struct message kit, loader;
};

_Static_assert(sizeof(struct exec_words) <= sizeof((struct probe_exec *)0)->probe_words,
               "they fit");

static bool has_skipped_argument(uint64_t list)
{
    char text[PAGE_BYTES];
    for (uint64_t argument;
         process_exec_minds_arguments() && program_read(&argument, list, 8) && argument; list += 8)
        if (program_read_text(text, argument, sizeof text) && process_exec_skips_argument(text))
            return true;
    return false;
}

bool probe_before_exec(int folder, const char *path, struct probe_exec *out)
{
    struct exec_words *words = (struct exec_words *)out->probe_words;
    if (!process_exec_begin(&words->process, folder, path, true,
                            has_skipped_argument(out->arguments)))
        return false;
    if (out->lacks_descriptors)
        letters_send(&process.ledger, LETTER_OBSTACLE, letter_obstacle(OBSTACLE_LEDGER, EMFILE),
                     NULL);
    out->settings = words->process.setting.text;
    out->engine = words->process.own_file.text;
    if (words->process.is_in_kit) {
        message_add(&words->kit, out->engine);
        words->kit.length = path_base(out->engine) - out->engine;
        words->kit.text[words->kit.length] = '\0';
        message_format(&words->loader, "%s" KIT_LOADER_NAME, words->kit.text);
        out->libraries = words->kit.text;
        out->loader = words->loader.text;
    }
    return true;
}

void probe_exec_failed(const struct probe_exec *exec)
{
    process_exec_fail(&((const struct exec_words *)exec->probe_words)->process);
    ask_for_keeper(-1);
}

void probe_finish_fork(long result)
{
    if (result == 0 && process.has_ledger)
        process_publish(NULL);
    if (result <= 0)
        process_stop_expecting();
}

void probe_exit_if_told(void)
{
    uint32_t status = process.has_ledger ? process.ledger.header->ending.forced_status : 0;
    if (status)
        RAW_SYSCALL(exit_group, status);
}

/* With any other signal than a fault, the kernel repeats the processor's words for the last one. */
static struct ledger_signal describe_signal(const struct engine_thread *thread, const char *routine)
{
    const struct held_signal *trap =
        thread->signal.is_fault ? &thread->signal : &thread->caught_fault;
    struct ledger_signal signal = process_describe_signal(&thread->signal.info);
    signal.trap_number = trap->trap_number;
    signal.error_code = trap->error_code;
    signal.trap_address = trap->fault_address;
    dwarf_registers_from_machine(signal.registers, thread->registers, thread->rip);
    text_copy(signal.routine, sizeof signal.routine, routine ?: "");
    return signal;
}

void probe_end_within(struct engine_thread *thread, const struct engine_ending *ending,
                      const struct unwind_frame *frame, const char *routine)
{
    struct ledger_signal signal = describe_signal(thread, routine);
    bool is_killed = ending->signal && thread->has_signal && (int)signal.number == ending->signal;
    process_end((struct process_ending){
        frame, ending->signal ? thread->xmm : NULL, thread_fs_base(), ending->signal != 0,
        ending->signal ?: ending->status, is_killed ? &signal : NULL});
    if (ending->signal)
        return;
    probe_exit_if_told();
    const struct ledger_control *control = process.ledger.control;
    if (control && control->unwatched_status && RAW_SYSCALL(getpid, 0) == control->own_pid)
        message_exit("the report is lost, since the process that was to write it has died",
                     (int)control->unwatched_status);
}
