/* From the engine's own `main` to the program's first instruction. */
#include <asm/hwcap2.h>
#include <fcntl.h>
#include <string.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/cache/dispatch.h"
#include "engine/cache/regions.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/linux/filters.h"
#include "engine/linux/own_link.h"
#include "engine/linux/signals.h"
#include "engine/linux/space.h"
#include "engine/load/loader.h"
#include "engine/message.h"
#include "engine/services/writes.h"
#include "engine/x86/switch.h"
#include "engine/x86/vectors.h"
#include "ledger/layout/command.h"
#include "ledger/writer/footprint.h"

#define STRESS_VARIABLE "DOWSE_ENGINE_STRESS="

enum {
    EXIT_CANNOT_RUN = 126,
    INITIAL_RFLAGS = 0x202,
};

static struct program_launch launch;
static struct start_values values;

static uint64_t parse_number(const char *text)
{
    return text_take_number(&text);
}

static void read_stress(void)
{
    for (char **variable = values.environment; *variable; variable++)
        if (starts_with(*variable, STRESS_VARIABLE))
            engine.stress = (struct stress){
                text_contains(*variable, "single"), text_contains(*variable, "tiny"),
                text_contains(*variable, "spills"), text_contains(*variable, "verify")};
}

/* The texts are read from where the kernel put them, one after another from @text on. The list
 * cannot be trusted: if the real and effective IDs differ, the loader takes entries out of it and
 * leaves as many more NULLs at its end. */
static void read_environment(char **list, char *text)
{
    char **end = list;
    while (*end)
        end++;
    while (!end[1])
        end++;
    values.auxiliary = (const Elf64_auxv_t *)(end + 1);
    values.environment = list;
    for (size_t left = end - list; left; left--) {
        if (engine_cut_variable(text)) {
            text[1] = text[0];
            text++;
            left--;
        }
        *list++ = text;
        text += strlen(text) + 1;
    }
    *list = NULL;
}

static void read_command(int argc, char **argv)
{
    if (argc <= ENGINE_ARGUMENT_PROGRAM)
        message_exit(ENGINE_FILE_NAME " is a part of dowse, and is not run by hand", 2);
    text_copy(engine.own_path, sizeof engine.own_path, argv[0]);
    engine.probe_name = argv[ENGINE_ARGUMENT_PROBE];
    engine.settings = argv[ENGINE_ARGUMENT_SETTINGS];
    values.path = argv[ENGINE_ARGUMENT_PATH];
    values.arguments = argv + ENGINE_ARGUMENT_PROGRAM;
    values.stack_top = (uintptr_t)(argv - 1);
    read_environment(argv + argc + 1, argv[argc - 1] + strlen(argv[argc - 1]) + 1);
}

static uint64_t own_auxiliary_value(uint64_t type)
{
    for (const Elf64_auxv_t *entry = values.auxiliary; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

static _Noreturn void run_alone(int fd)
{
    footprint_give_up();
    filters_hand_over(thread_current());
    if (!own_link_is_at((uintptr_t)values.path)) /* which leads to the engine by now */
        RAW_SYSCALL(execve, (long)values.path, (long)values.arguments, (long)values.environment);
    RAW_SYSCALL(execveat, fd, (long)"", (long)values.arguments, (long)values.environment,
                AT_EMPTY_PATH);
    const char *why =
        launch.is_busy ? "Text file busy"
                       : "it, or the interpreter that it names, is not a program that you can run";
    message_exit(MESSAGE("cannot run %s: %s", values.path, why)->text, EXIT_CANNOT_RUN);
}

static void open_program(const char *descriptor)
{
    int fd = *descriptor == '-' ? (int)RAW_SYSCALL(open, (long)values.path, O_RDONLY | O_NONBLOCK)
                                : (int)parse_number(descriptor);
    RAW_SYSCALL(fcntl, fd, F_SETFD, FD_CLOEXEC);
    if (!launch_open(&launch, fd))
        run_alone(fd);
    raw_path_of(launch.program.fd, engine.executable, sizeof engine.executable);
    if (!engine.executable[0])
        text_copy(engine.executable, sizeof engine.executable,
                  launch.prefix_count ? launch.prefix[launch.prefix_count - 1] : values.path);
    const struct probe *probe = engine.probe;
    const struct probe_start how = {engine.settings, engine.executable, values.path,
                                    values.arguments};
    if (probe->start && !probe->start(&how))
        run_alone(fd);
    own_link_init(launch.program.fd);
    RAW_SYSCALL(close, fd);
}

/* The program's stack lies below the engine's, and points into it. The name is the last thing
 * there. */
static void tell_of_start(struct engine_thread *thread)
{
    const char *name = (const char *)own_auxiliary_value(AT_EXECFN);
    uint64_t sp = thread->registers[RSP];
    writes_tell_memory(sp, (uintptr_t)name + strlen(name) + 1 - sp, WRITE_BY_START);
    writes_tell_registers(thread, writes_of_all_registers(WRITE_BY_START, 0));
}

static void begin(struct engine_thread *thread)
{
    signals_init(thread);
    engine_lock();
    cache_init();
    regions_init();
    PROBE_TELL(thread_created, thread, NULL);
    loader_load(&launch, &values, thread);
    engine_unlock();
    launch_close(&launch);
    thread->rflags = INITIAL_RFLAGS;
    thread_set_fs_base(0);
    vectors_reset();
    PROBE_TELL(thread_started, thread);
    tell_of_start(thread);
    dispatch_resume(thread, ARRIVAL_CALL);
}

void engine_run(const struct probe *probe, int argc, char **argv)
{
    engine.probe = probe;
    read_command(argc, argv);
    read_stress();
    loans_init();
    if (!(own_auxiliary_value(AT_HWCAP2) & HWCAP2_FSGSBASE))
        message_exit("the engine needs Linux 5.9 and a processor with FSGSBASE", EXIT_CANNOT_RUN);
    space_init();
    thread_adopt(thread_create(NULL));
    for (uint64_t left = parse_number(argv[ENGINE_ARGUMENT_FILTERS]); left; left--)
        filters_inherit(thread_current(), *values.environment++);
    open_program(argv[ENGINE_ARGUMENT_DESCRIPTOR]);
    decode_init();
    vectors_init();
    switch_start(begin);
}
