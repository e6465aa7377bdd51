#include "capture/gdb/debuggee.h"

#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/files.h"
#include "base/syscall.h"

enum {
    NAP_NS = 10 * 1000 * 1000,
    THREADS_MAX = 1 << 20,
    USER_CODE_SEGMENT = 0x33,
    USER_STACK_SEGMENT = 0x2b,
};

bool debuggee_is_gone(const struct debuggee *debuggee)
{
    struct pollfd state = {.fd = debuggee->pidfd, .events = POLLIN};
    return state.fd < 0 || poll(&state, 1, 0) > 0;
}

static bool await_turn(struct debug_desk *desk)
{
    uint32_t turn = desk->turn;
    if (turn != TURN_DOWSE)
        RAW_SYSCALL(futex, (long)&desk->turn, FUTEX_WAIT, turn,
                    (long)&(struct timespec){.tv_nsec = NAP_NS});
    return desk->turn == TURN_DOWSE;
}

static int64_t carry_out_at_desk(struct debuggee *debuggee, struct debug_order order)
{
    struct debug_desk *desk = debuggee->desk;
    desk->order = order;
    memcpy(&desk->data, &debuggee->data, sizeof desk->data);
    desk->turn = TURN_ORDER;
    RAW_SYSCALL(futex, (long)&desk->turn, FUTEX_WAKE, 1);
    if (order.verb == ORDER_RESUME)
        return 0;
    while (order.verb == ORDER_DETACH ? desk->turn == TURN_ORDER && !await_turn(desk)
                                      : !await_turn(desk))
        if (debuggee_is_gone(debuggee) || desk->owner != (uint32_t)debuggee->pid)
            return -ESRCH;
    memcpy(&debuggee->data, &desk->data, sizeof desk->data);
    return desk->answer;
}

void debuggee_init(struct debuggee *debuggee, pid_t pid)
{
    debuggee->carry_out = carry_out_at_desk;
    debuggee->pid = pid;
    debuggee->pidfd = pidfd_open(pid, 0);
}

void debuggee_deinit(struct debuggee *debuggee)
{
    if (debuggee->live)
        live_destroy(TAKE(debuggee->live));
    close_cleanup(&debuggee->pidfd);
}

/* An exec brings a new ledger. */
static void open_ledger(struct debuggee *debuggee)
{
    if (debuggee->live && debuggee->live->watched->number == debuggee->stop.ledger)
        return;
    if (debuggee->live)
        live_destroy(TAKE(debuggee->live));
    AUTO(free)
    char *path = memory_format("%s/" LEDGER_PREFIX "%u", debuggee->folder, debuggee->stop.ledger);
    struct ledger *ledger = ledger_open(path);
    if (!ledger)
        return;
    debuggee->live = live_create(ledger);
    debuggee->live->cache.search = debuggee->search;
    debuggee->live->watched->number = debuggee->stop.ledger;
}

bool debuggee_await_stop(struct debuggee *debuggee)
{
    if (!await_turn(debuggee->desk))
        return false;
    debuggee->stop = debuggee->desk->stop;
    open_ledger(debuggee);
    return true;
}

void debuggee_interrupt(const struct debuggee *debuggee)
{
    siginfo_t call = {.si_signo = CALL_SIGNAL, .si_code = CALL_CODE};
    debuggee->desk->wants_stop = true;
    if (!debuggee->desk->is_executing)
        pidfd_send_signal(debuggee->pidfd, CALL_SIGNAL, &call, 0);
}

void debuggee_kill(const struct debuggee *debuggee)
{
    pidfd_send_signal(debuggee->pidfd, SIGKILL, NULL, 0);
}

char *debuggee_executable(const struct debuggee *debuggee)
{
    return memory_string(debuggee->live ? debuggee->live->watched->executable->path : "");
}

size_t debuggee_read(struct debuggee *debuggee, uint64_t address, void *out, size_t bytes)
{
    size_t done = 0;
    for (uint64_t wanted = 0, count = 0; count == wanted && done < bytes; done += count) {
        wanted = min_u64(bytes - done, DESK_DATA_BYTES);
        count =
            debuggee_order(debuggee, (struct debug_order){ORDER_READ, 0, address + done, wanted});
        if (count > wanted)
            break;
        memcpy((char *)out + done, debuggee->data.bytes, count);
    }
    return done;
}

uint64_t debuggee_word(struct debuggee *debuggee, uint64_t address)
{
    uint64_t word;
    return debuggee_read(debuggee, address, &word, sizeof word) == sizeof word ? word : 0;
}

bool debuggee_write(struct debuggee *debuggee, uint64_t address, struct bytes bytes)
{
    for (size_t done = 0, count; done < bytes.count; done += count) {
        count = min_u64(bytes.count - done, DESK_DATA_BYTES);
        memcpy(debuggee->data.bytes, bytes.start + done, count);
        if (debuggee_order(debuggee, (struct debug_order){ORDER_WRITE, 0, address + done, count}))
            return false;
    }
    return true;
}

struct u32_vector debuggee_threads(struct debuggee *debuggee)
{
    const int64_t most = ARRAY_COUNT(debuggee->data.tids);
    struct u32_vector tids = {0};
    for (int64_t count = most; count == most && tids.count < THREADS_MAX;) {
        count =
            debuggee_order(debuggee, (struct debug_order){ORDER_THREADS, .address = tids.count});
        for (int64_t i = 0; i < count && i < most; i++)
            u32_vector_push(&tids, debuggee->data.tids[i]);
    }
    return tids;
}

bool debuggee_get_registers(struct debuggee *debuggee, uint32_t tid, struct debug_registers *out)
{
    if (debuggee_order(debuggee, (struct debug_order){ORDER_GET_REGISTERS, .value = tid}))
        return false;
    *out = debuggee->data.registers;
    return true;
}

void debuggee_name_thread(const struct debuggee *debuggee, uint32_t tid, char out[16])
{
    SCOPED(buffer_deinit)
    struct buffer text = files_text("/proc/%d/task/%u/comm", debuggee->pid, tid);
    if (text.count)
        text.items[text.count - 1] = '\0';
    text_copy(out, 16, text.items);
}

struct target_thread debuggee_target_thread(uint32_t tid, const struct debug_registers *registers)
{
    struct target_thread thread = {.tid = (pid_t)tid,
                                   .registers = {.orig_rax = UINT64_MAX,
                                                 .rip = registers->rip,
                                                 .cs = USER_CODE_SEGMENT,
                                                 .eflags = registers->rflags,
                                                 .ss = USER_STACK_SEGMENT,
                                                 .fs_base = registers->fs_base,
                                                 .gs_base = registers->gs_base}};
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        *ptrace_register(&thread.registers, reg) = registers->general[reg];
    memcpy(thread.vector_words, registers->vectors + DEBUG_XMM_OFFSET, sizeof thread.vector_words);
    return thread;
}

struct error *debuggee_open_target(struct debuggee *debuggee, struct target **out)
{
    if (!debuggee->live)
        return error_new("dowse cannot open the ledger of process %d", debuggee->pid);
    /* A main thread that has ended has no memory to show. */
    struct error *error = target_open_process((pid_t)debuggee->stop.tid, out);
    if (error)
        return error;
    (*out)->engine_address = debuggee->live->watched->ledger->header->layout.tracker.start;
    SCOPED(u32_vector_deinit) struct u32_vector tids = debuggee_threads(debuggee);
    VECTOR_EACH (tid, &tids) {
        struct debug_registers registers;
        if (!debuggee_get_registers(debuggee, *tid, &registers))
            continue;
        struct target_thread thread = debuggee_target_thread(*tid, &registers);
        thread.is_released = true; /* ptrace does not hold it. */
        debuggee_name_thread(debuggee, *tid, thread.name);
        target_thread_vector_push(&(*out)->threads, thread);
    }
    return NULL;
}
