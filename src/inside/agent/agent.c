/* How the agent starts and stops. dowse calls both while every other thread is stopped, wherever
 * that is. If dowse is killed meanwhile, they run to their end all the same. */
#include "agent/agent.h"

#include <sys/socket.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"

#define OWN_STACK_BYTES "65536"

_Static_assert((int)TRACKER_RECORDING == (int)LEDGER_AGENT_RECORDS, "dowse sets the phase");

struct agent_manifest *agent_manifest;
struct tracker tracker;
struct tracker_page tracker_page;

static long ledger_fd = -1;

/* The linker puts this in the place of folder_open. The process may have no path to the folder. */
long agent_folder_open(const struct ledger_writer *writer, const char *name,
                       uint32_t number) __asm__("__wrap_folder_open");
long agent_folder_open(const struct ledger_writer *writer, const char *name, uint32_t number)
{
    (void)writer, (void)name;
    long fd = number ? ledger_fd : -1;
    ledger_fd = number ? -1 : ledger_fd;
    return fd < 0 ? -EBADF : fd;
}

/* The same for footprint_has_own_limit. The agent leaves the process's limits alone. */
bool agent_has_own_limit(void) __asm__("__wrap_footprint_has_own_limit");
bool agent_has_own_limit(void)
{
    return false;
}

/* Returns the control file's descriptor. */
static long receive_files(void)
{
    int ends[2];
    long result = RAW_SYSCALL(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, (long)ends);
    if (result < 0)
        return result;
    struct {
        uint64_t header[sizeof(struct cmsghdr) / sizeof(uint64_t)];
        int fds[2];
    } rights = {.fds = {-1, -1}};
    const int *fds = rights.fds;
    char byte;
    struct iovec part = {&byte, 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    result = RAW_SYSCALL(recvmsg, ends[0], (long)&message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    RAW_SYSCALL(close, ends[0]);
    RAW_SYSCALL(close, ends[1]);
    ledger_fd = fds[1];
    if (ledger_fd >= 0)
        return fds[0];
    RAW_SYSCALL(close, fds[0]);
    return result < 0 ? result : -EMFILE;
}

static long start(void)
{
    agent_manifest->phase_address = (uintptr_t)&tracker_page.phase;
    long result = RAW_SYSCALL(madvise, (long)&tracker_page, sizeof tracker_page, MADV_WIPEONFORK);
    if (result < 0)
        return result;
    long control_fd = receive_files();
    if (control_fd < 0)
        return control_fd;
    const char *path =
        agent_manifest->texts + agent_manifest->modules[agent_manifest->program].path;
    bool has_ledger =
        process_open(MESSAGE("%ld:", control_fd)->text, PROBE_TRACKER, path, (char *const[]){NULL});
    if (ledger_fd >= 0)
        RAW_SYSCALL(close, ledger_fd);
    agent_manifest->control_address = (uintptr_t)process.ledger.control;
    if (!has_ledger)
        return -ENOSPC;
    tracker.is_glibc = agent_manifest->is_glibc;
    tracker.clears_leftovers = agent_manifest->clears_leftovers;
    tracker.loader = agent_manifest->loader;
    tracker.sample_bytes = process.ledger.control->sample_bytes;
    process.ledger.header->sample_bytes = tracker.sample_bytes;
    if (!block_table_init(&process.blocks, tracker.is_glibc ? 32 : 0))
        return -ENOMEM;
    if (!doors_start())
        return -EINVAL;
    agent_modules_start();
    ledger_writer_publish(&process.ledger);
    process.pid = (pid_t)process.ledger.header->pid;
    return 0;
}

static void unmap(uint64_t address, uint64_t bytes)
{
    if (address)
        RAW_SYSCALL(munmap, address, bytes);
}

/* It forgets what it unmaps, since the next dowse calls it again if this one is killed. */
static long stop(void)
{
    for (struct private_area *area; (area = private_areas);) {
        private_areas = area->older;
        unmap((uintptr_t)area, area->bytes);
    }
    agent_manifest->control_address = 0;
    agent_manifest->hook_count = 0;
    unmap((uintptr_t)TAKE(process.ledger.header), process.ledger.file_bytes);
    unmap((uintptr_t)TAKE(process.ledger.control), sizeof *process.ledger.control);
    for (size_t i = 0; i < AGENT_DOORWAYS_MAX; i++) {
        unmap(agent_manifest->doorways[i].start, range_size(agent_manifest->doorways[i]));
        agent_manifest->doorways[i] = (struct range){0};
    }
    return 0;
}

long agent_obey(struct agent_manifest *manifest, enum agent_order order);
__attribute__((used)) long agent_obey(struct agent_manifest *manifest, enum agent_order order)
{
    agent_manifest = manifest;
    return order == AGENT_START ? start() : stop();
}

/* The thread may be anywhere, with little stack to spare. The agent uses nothing beyond SSE2, which
 * leaves the upper parts of the vector registers as they are. */
__asm__(".local own_stack; .comm own_stack, " OWN_STACK_BYTES ", 64\n"
        ".text; .globl agent_enter; .hidden agent_enter\n"
        "agent_enter:\n"
        "    mov %rsp, %rax; lea own_stack + " OWN_STACK_BYTES " - 528(%rip), %rsp\n"
        "    mov %rax, 512(%rsp); fxsave64 (%rsp)\n"
        "    cld; call agent_obey\n"
        "    fxrstor64 (%rsp); mov 512(%rsp), %rsp; ret");
