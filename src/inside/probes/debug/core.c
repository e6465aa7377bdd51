#include "probes/debug/core.h"

#include <sys/prctl.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/signal_frame.h"
#include "engine/load/loader.h"
#include "engine/services/stops.h"
#include "probes/debug/registers.h"
#include "probes/heap/heap.h"

struct core_wish {
    int signal;
    bool dies;
};

/* A core does not name dowse's routines, so a thread that is in one is shown in the call of it. */
static void describe_thread(struct engine_thread *thread, struct core_thread *out)
{
    out->tid = thread->tid;
    registers_save(thread, &out->registers);
    if (!heap_is_own_code(thread->rip))
        return;
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    dwarf_registers_to_machine(frame.registers, out->registers.general);
    out->registers.rip = unwind_frame_pc(&frame);
}

static struct dump_request *make_request(struct engine_thread *thread, int signal)
{
    size_t count = 1;
    THREADS_EACH (other)
        count++;
    struct dump_request *request =
        engine_allocate(sizeof *request + count * sizeof *request->threads);
    struct rlimit limit = {0};
    RAW_SYSCALL(getrlimit, RLIMIT_CORE, (long)&limit);
    request->signal = signal;
    request->is_dumpable = RAW_SYSCALL(prctl, PR_GET_DUMPABLE) == 1;
    request->limit_bytes = limit.rlim_max;
    request->auxiliary_vector = loader_auxiliary_vector();
    describe_thread(thread, &request->threads[request->thread_count++]);
    THREADS_EACH (other)
        if (!thread->is_guest && other != thread && stops_includes(other) &&
            request->thread_count < count)
            describe_thread(other, &request->threads[request->thread_count++]);
    return request;
}

static void ask(struct engine_thread *thread, const void *data)
{
    static atomic_bool was_asked;
    const struct core_wish *wish = data;
    if (thread->is_guest || !atomic_exchange(&was_asked, true))
        letters_ask(&process.ledger, LETTER_CORE, 0,
                    MESSAGE("%lu", (uintptr_t)make_request(thread, wish->signal))->text);
    /* A limit of one byte is the only one that also keeps the kernel from piping a core. */
    struct rlimit limit = {0};
    RAW_SYSCALL(getrlimit, RLIMIT_CORE, (long)&limit);
    limit.rlim_cur = min_u64(limit.rlim_max, 1);
    RAW_SYSCALL(setrlimit, RLIMIT_CORE, (long)&limit);
    if (!wish->dies)
        return;
    heap_thread(thread)->is_exiting = false;
    heap_ending(thread, &(struct engine_ending){.signal = wish->signal});
    signal_frame_die(thread, &(siginfo_t){.si_signo = wish->signal, .si_code = SI_TKILL});
}

void core_ask(struct engine_thread *thread, int signal, bool dies)
{
    const struct core_wish wish = {signal, dies};
    /* The other threads may need the lock on their way to a rest. */
    while (dies && engine.lock_owner == (uintptr_t)thread)
        engine_unlock();
    if (thread->is_guest)
        ask(thread, &wish);
    else
        stops_run(thread, ask, &wish);
}
