#include "process/process.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/private_memory.h"
#include "process/exec.h"
#include "process/inheritance.h"
#include "process/mappings.h"
#include "process/pools.h"
#include "process/stacks/generated.h"

enum {
    LEAST_OFFERED_TABLE_PAGES = 1024
};

struct watched_process process;

/* At the ending, the table of live blocks is gone below this address. */
static uint64_t table_discarded_to;

void process_give_up(enum obstacle obstacle, int error_number)
{
    process.has_ledger = false;
    letters_send(&process.ledger, LETTER_OBSTACLE, letter_obstacle(obstacle, error_number),
                 process.executable);
    const struct ledger_control *control = process.ledger.control;
    if (control && control->unwatched_status && RAW_SYSCALL(getpid, 0) == control->own_pid)
        RAW_SYSCALL(exit_group, control->unwatched_status);
}

static bool take_result(long result)
{
    process.has_ledger = true;
    if (result < 0)
        process_give_up(OBSTACLE_LEDGER, (int)-result);
    return process.has_ledger;
}

bool process_open(const char *setting, enum ledger_probe probe, const char *executable,
                  char *const *arguments)
{
    process.executable = executable;
    if (!ledger_writer_join(&process.ledger, setting))
        return false;
    const struct ledger_control *control = process.ledger.control;
    if (control->skips_execs && control->file_count && probe == PROBE_TRACKER) {
        process.ledger.control = NULL;
        return false;
    }
    if (!take_result(ledger_writer_open(&process.ledger, probe)))
        return false;
    struct ledger_header *header = process.ledger.header;
    text_copy(header->executable, sizeof header->executable, executable);
    for (; *arguments; arguments++) {
        size_t bytes = strlen(*arguments) + 1;
        if (bytes > sizeof header->arguments - header->arguments_bytes)
            break;
        memcpy(header->arguments + header->arguments_bytes, *arguments, bytes);
        header->arguments_bytes += bytes;
    }
    header->layout.leaves_address = (uintptr_t)&process.blocks.newest;
    header->layout.areas_address = (uintptr_t)&private_areas;
    header->layout.mappings_address = (uintptr_t)&process_mappings;
    header->layout.break_start = RAW_SYSCALL(brk, 0);
    process.depth_limit = min_u64(control->depth_limit, LEDGER_DEPTH_MAX);
    site_cache_start();
    return true;
}

/* Where Yama restricts ptrace to ancestors, this lets dowse in though the process is a daemon. */
static void admit_dowse(void)
{
    RAW_SYSCALL(prctl, PR_SET_PTRACER, process.ledger.control->dowse_pid);
}

/* It grows with each child that is waited for. An exec keeps it, and a fork starts from 0. */
static long faults_of_children(void)
{
    struct rusage usage = {0};
    RAW_SYSCALL(getrusage, RUSAGE_CHILDREN, (long)&usage);
    return usage.ru_minflt;
}

static long first_faults_of_children;

void process_publish(const char *executed_as)
{
    admit_dowse();
    first_faults_of_children = faults_of_children();
    process.ledger.header->has_other_pids =
        RAW_SYSCALL(getpgid, process.ledger.control->dowse_pid) == -ESRCH;
    ledger_writer_publish(&process.ledger);
    process.pid = (pid_t)process.ledger.header->pid;
    letters_send(&process.ledger, LETTER_STARTED, executed_as ? process_exec_hash(executed_as) : 0,
                 process.executable);
}

void process_note_child(void)
{
    if (process.has_ledger)
        process.ledger.header->has_known_child = true;
}

void process_expect_child(void)
{
    process_note_child();
    struct ledger_control *control = process.ledger.control;
    control->expected_us = control->clock_us;
    control->expected_count++;
}

void process_stop_expecting(void)
{
    process.ledger.control->expected_count--;
    letters_ring(&process.ledger);
}

bool process_reopen(block_counter *count)
{
    process.has_ledger = process.has_ledger && ledger_is_served(process.ledger.control);
    if (!process.has_ledger || !take_result(ledger_writer_reopen(&process.ledger)))
        return false;
    if (table_discarded_to)
        ledger_writer_stop(&process.ledger, ESRCH);
    process_threads_after_fork();
    inheritance_count(count);
    process_mappings_after_fork();
    process_pools_after_fork();
    generated_tables_after_fork();
    return true;
}

/* A plugin that is loaded again and again keeps one record, and so one set of sites. */
static uint32_t find_module(const char *path, struct bytes build_id)
{
    const struct ledger_writer *ledger = &process.ledger;
    uint32_t count =
        min_u64(ledger->header->arrays[LEDGER_MODULES].count, ledger->capacities[LEDGER_MODULES]);
    for (uint32_t i = 1; build_id.count && i < count; i++) {
        const struct ledger_module *record = &ledger->modules[i];
        if (record->ready && record->build_id_bytes == build_id.count &&
            memcmp(record->build_id, build_id.start, build_id.count) == 0 &&
            strcmp(record->path, path) == 0)
            return i;
    }
    return 0;
}

uint32_t process_add_module(const char *path, struct bytes build_id, bool is_loader)
{
    if (build_id.count > sizeof process.ledger.modules->build_id)
        build_id.count = 0;
    uint32_t number = find_module(path, build_id);
    if (number)
        return number;
    /* Two threads may each add the same module. dowse joins them. */
    number = ledger_writer_claim(&process.ledger, LEDGER_MODULES, 1);
    if (!number)
        return 0;
    struct ledger_module *record = &process.ledger.modules[number];
    record->is_loader = is_loader;
    record->build_id_bytes = build_id.count;
    if (build_id.count)
        memcpy(record->build_id, build_id.start, build_id.count);
    text_copy(record->path, sizeof record->path, path);
    record->ready = true;
    letters_ring(&process.ledger);
    return number;
}

static void add_texts(struct ledger_texts *texts, const char *first, const char *second)
{
    uint32_t first_bytes = strlen(first) + 1,
             bytes = first_bytes + (second ? strlen(second) + 1 : 0);
    uint32_t start = texts->bytes;
    do {
        if (start + bytes > sizeof texts->items)
            return;
    } while (!atomic_compare_exchange_weak(&texts->bytes, &start, start + bytes));
    memcpy(texts->items + start, first, first_bytes);
    if (second)
        memcpy(texts->items + start + first_bytes, second, bytes - first_bytes);
}

void process_warn(const char *sentence)
{
    if (process.has_ledger)
        add_texts(&process.ledger.header->warnings, sentence, NULL);
}

void process_note_unchecked(const char *what, const char *why)
{
    if (!process.has_ledger)
        return;
    struct ledger_texts *texts = &process.ledger.header->unchecked;
    size_t end = min_u64(texts->bytes, sizeof texts->items);
    for (size_t at = 0; at < end; at += strlen(texts->items + at) + 1)
        if (strcmp(texts->items + at, what) == 0)
            return;
    add_texts(texts, what, why);
}

static bool discard_read_leaves(void)
{
    struct range bases = {table_discarded_to, process.ledger.header->ending.table_read_to};
    if (bases.end > bases.start) {
        table_discarded_to = bases.end;
        block_table_discard(&process.blocks, bases);
    }
    return bases.end != UINT64_MAX;
}

struct ledger_signal process_describe_signal(const siginfo_t *info)
{
    bool is_sent =
        info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE;
    return (struct ledger_signal){.number = info->si_signo,
                                  .code = info->si_code,
                                  .sender_pid = is_sent ? info->si_pid : 0,
                                  .address = is_sent ? 0 : (uintptr_t)info->si_addr};
}

/* Only the first thread to end the process describes the ending. Any other waits with it. */
void process_end(struct process_ending how)
{
    static _Atomic pid_t ended_pid;
    struct ledger_header *header = process.ledger.header;
    uint32_t tid = RAW_SYSCALL(gettid, 0);
    if (!process.has_ledger)
        return;
    if (atomic_exchange(&ended_pid, process.pid) != process.pid) {
        struct ledger_ending *ending = &header->ending;
        ending->tid = tid;
        ending->by_signal = how.by_signal;
        ending->code = how.code;
        ending->signal = how.signal ? *how.signal : (struct ledger_signal){0};
        ending->forced_status = ending->was_refused = 0;
        ending->has_reaped = faults_of_children() != first_faults_of_children;
        ending->thread_pointer = how.thread_pointer;
        ending->interrupted = how.frame->interrupted && how.vector_words;
        memcpy(ending->registers, how.frame->registers, sizeof ending->registers);
        if (ending->interrupted)
            memcpy(ending->vector_words, how.vector_words, sizeof ending->vector_words);
        /* The heap of a probe needs the table for as long as any thread runs. */
        ending->offers_table = header->probe == PROBE_TRACKER && !header->sample_bytes &&
                               process.blocks.touched_pages >= LEAST_OFFERED_TABLE_PAGES;
        ending->table_read_to = 0;
        admit_dowse();
        header->has_ended = true;
    } else if (header->has_ended && header->ending.tid == tid) {
        return; /* exit has gone on to _exit */
    }
    while (!header->has_ended)
        RAW_SYSCALL(sched_yield, 0);
    bool offers_table = header->ending.offers_table && header->ending.tid == tid;
    letters_ask_and_work(&process.ledger, LETTER_ENDING, 0, NULL,
                         offers_table ? discard_read_leaves : NULL);
}
