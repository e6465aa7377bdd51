#include "engine/linux/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/filters.h"
#include "engine/linux/own_link.h"
#include "engine/linux/signal_mask.h"
#include "engine/load/image.h"
#include "ledger/layout/command.h"
#include "ledger/writer/footprint.h"

enum {
    PATH_BYTES = 4096,
    NOT_FOLLOWED = 1,
};

struct exec_request {
    int folder, flags;
    uint64_t path, arguments, environment;
    bool is_relative;           /* to `folder`, which is a real descriptor */
    char given[PATH_BYTES];     /* what to open */
    char name[PATH_BYTES + 32]; /* what the program is told that it was run as */
};

/* Minus one if the list cannot be read. */
static long count_list(uint64_t list)
{
    long count = 0;
    for (uint64_t item; list; count++) {
        if (!program_read(&item, list + 8 * count, sizeof item))
            return -1;
        if (!item)
            break;
    }
    return count;
}

static bool read_names(struct exec_request *request)
{
    if (!program_read_text(request->given, request->path, sizeof request->given))
        return false;
    request->is_relative = request->folder != AT_FDCWD && request->given[0] != '/';
    struct message prefix = {0};
    if (request->is_relative)
        message_format(&prefix, "/dev/fd/%d%s", request->folder, request->given[0] ? "/" : "");
    memcpy(request->name, prefix.text, prefix.length);
    memcpy(request->name + prefix.length, request->given, strlen(request->given) + 1);
    return true;
}

/* The descriptor is to survive the exec. */
static int open_request(const struct exec_request *request)
{
    const char *path = request->given;
    struct message room = {0};
    if (own_link_is_at(request->path))
        path = own_link_target(&room);
    else if (!*path && (request->flags & AT_EMPTY_PATH))
        path = request->name;
    int follow = request->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0;
    return (int)RAW_SYSCALL(openat, request->folder, (long)path, O_RDONLY | O_NONBLOCK | follow);
}

/* Returns 0, or minus an error number. */
static int try_launch(const struct exec_request *request, int fd)
{
    struct program_launch launch;
    if (request->flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;
    bool is_open = launch_open(&launch, fd);
    if (launch.is_busy)
        return -ETXTBSY;
    if (!is_open)
        return launch.program.fd == -EMFILE || launch.interpreter.fd == -EMFILE ? -EMFILE
                                                                                : -ENOEXEC;
    launch_close(&launch);
    /* The kernel refuses a script that its interpreter would not be able to open. */
    bool is_hidden = launch.prefix_count && request->is_relative &&
                     RAW_SYSCALL(fcntl, request->folder, F_GETFD) & FD_CLOEXEC;
    return is_hidden ? -ENOEXEC : 0;
}

/* Returns a descriptor, or minus the error number. */
static int open_if_followable(const struct exec_request *request)
{
    int fd = open_request(request);
    int result = fd < 0 ? 0 : try_launch(request, fd);
    if (result == 0)
        return fd;
    RAW_SYSCALL(close, fd);
    return result;
}

void exec_release(struct engine_thread *thread)
{
    struct range memory = thread->exec_memory;
    if (memory.start)
        RAW_SYSCALL(munmap, memory.start, range_size(memory));
    thread->exec_memory = (struct range){0};
}

/* Fills @out, which has room for twice @count entries. What cannot be read is for the kernel to
 * refuse. */
static void list_variables(const char **out, uint64_t list, long count)
{
    for (long i = 0; i < count; i++) {
        uint64_t variable = 0;
        char start[ENGINE_CUT_DECIDING_BYTES + 1] = "";
        program_read(&variable, list + 8 * i, sizeof variable);
        program_read_text(start, variable, ENGINE_CUT_DECIDING_BYTES);
        const char *letter = engine_cut_variable(start);
        if (letter)
            *out++ = letter;
        *out++ = (const char *)(letter ? variable + 1 : variable);
    }
}

static long execute_engine(struct engine_thread *thread, const struct exec_request *request, int fd,
                           const struct probe_exec *next)
{
    const char *const loading[] = {next->loader, "--library-path", next->libraries};
    size_t lead = next->loader ? ARRAY_COUNT(loading) : 0;
    long count = count_list(request->arguments), variables = count_list(request->environment);
    const struct call_filter *filters = thread->filters;
    size_t filter_count = filters_list(filters, NULL);
    uint64_t bytes =
        8 * (lead + ENGINE_ARGUMENT_PROGRAM + count + filter_count + 2 * variables + 3);
    if (count < 0 || variables < 0)
        return NOT_FOLLOWED;
    long address = footprint_call(SYS_mmap, (const long[6]){0, bytes, PROT_READ | PROT_WRITE,
                                                            MAP_PRIVATE | MAP_ANONYMOUS, -1});
    if (address < 0)
        return address;
    thread->exec_memory = range_at(address, bytes);
    const char **words = memcpy((void *)address, loading, lead * sizeof *loading),
               **argv = words + lead;
    argv[0] = next->engine;
    argv[ENGINE_ARGUMENT_PROBE] = engine.probe_name;
    argv[ENGINE_ARGUMENT_SETTINGS] = next->settings;
    argv[ENGINE_ARGUMENT_DESCRIPTOR] = MESSAGE("%d", fd)->text;
    argv[ENGINE_ARGUMENT_PATH] = request->name;
    argv[ENGINE_ARGUMENT_FILTERS] = MESSAGE("%lu", filter_count)->text;
    argv[ENGINE_ARGUMENT_PROGRAM] = ""; /* what the kernel gives a program that has no arguments */
    program_read(argv + ENGINE_ARGUMENT_PROGRAM, request->arguments, 8 * count);
    const char **environment = argv + ENGINE_ARGUMENT_PROGRAM + (count ? count : 1) + 1;
    filters_list(filters, environment);
    list_variables(environment + filter_count, request->environment, variables);
    footprint_hand_on(HEIR_ENGINE, 0, NULL);
    long result = signal_mask_system_call(&(struct system_call){
        SYS_execve, .arguments = {(long)words[0], address, (long)environment}});
    exec_release(thread);
    return result;
}

/* A filter cannot be taken back, so the kernel gets none for an exec that is bound to fail. */
static long execute_alone(struct engine_thread *thread, struct system_call call,
                          const struct exec_request *request)
{
    footprint_hand_on(HEIR_UNWATCHED, request->folder, request->given);
    if (thread->filters && RAW_SYSCALL(faccessat2, request->folder, (long)request->given, X_OK,
                                       AT_EACCESS | (request->flags & AT_EMPTY_PATH)) != -EACCES)
        filters_hand_over(thread);
    own_link_catch_up();
    if (own_link_is_at(request->path))
        call.arguments[call.number == SYS_execveat] = (long)engine.executable;
    return signal_mask_system_call(&call);
}

long exec_call(struct engine_thread *thread, const struct system_call *call)
{
    bool is_at = call->number == SYS_execveat;
    const long *arguments = call->arguments + is_at;
    struct exec_request request = {.folder = is_at ? (int)call->arguments[0] : AT_FDCWD,
                                   .flags = is_at ? (int)arguments[3] : 0,
                                   .path = arguments[0],
                                   .arguments = arguments[1],
                                   .environment = arguments[2]};
    if (!read_names(&request))
        return signal_mask_system_call(call);
    int fd = open_if_followable(&request);
    if (fd == -ENOENT && *request.given) /* a search along the PATH tries many such files */
        return signal_mask_system_call(call);
    if (fd == -ETXTBSY)
        return fd;
    if (fd == -EMFILE) {
        struct rlimit limit = raw_lift_descriptor_limit();
        fd = open_if_followable(&request);
        RAW_SYSCALL(setrlimit, RLIMIT_NOFILE, (long)&limit);
    }
    struct probe_exec next = {.arguments = request.arguments,
                              .settings = engine.settings,
                              .engine = engine.own_path,
                              .lacks_descriptors = fd == -EMFILE};
    const struct probe *probe = engine.probe;
    bool is_wanted =
        !probe->before_exec || probe->before_exec(request.folder, request.given, &next);
    bool asks_kernel = thread->asks_kernel;
    long result = is_wanted && fd >= 0 ? execute_engine(thread, &request, fd, &next) : NOT_FOLLOWED;
    bool is_refused = asks_kernel && !thread->asks_kernel; /* by a supervisor, most likely */
    RAW_SYSCALL(close, fd);
    if (result != SYSTEM_CALL_RESTART && !is_refused)
        result = execute_alone(thread, *call, &request);
    footprint_resume();
    PROBE_TELL(exec_failed, &next);
    return result;
}
