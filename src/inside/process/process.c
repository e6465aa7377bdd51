#include "process/process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/invariant.h"
#include "base/message.h"
#include "base/text.h"
#include "ledger/layout/heap_total.h"
#include "ledger/writer/private_memory.h"
#include "process/mappings.h"
#include "process/pools.h"

struct watched_process process;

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

void process_give_up(int error_number)
{
    process.has_ledger = false;
    letters_send(&process.ledger, LETTER_UNWATCHED, error_number, NULL);
}

static bool take_result(long result)
{
    process.has_ledger = true;
    if (result < 0)
        process_give_up((int)-result);
    return process.has_ledger;
}

bool process_open(const char *setting, enum ledger_probe probe, char *const *arguments)
{
    if (!ledger_writer_join(&process.ledger, setting))
        return false;
    const struct ledger_control *control = process.ledger.control;
    if (control->skips_execs && control->file_count) {
        process.ledger.control = NULL;
        return false;
    }
    if (!take_result(ledger_writer_open(&process.ledger, probe)))
        return false;
    struct ledger_header *header = process.ledger.header;
    while (*arguments && append(header->arguments, &header->arguments_bytes,
                                sizeof header->arguments, *arguments))
        arguments++;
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

/* Never 0. */
static uint32_t hash_name(const char *name)
{
    uint64_t hash = 0;
    for (size_t i = 0; name[i] && i < sizeof((struct message *)0)->text - 1; i++)
        hash = hash_u64(hash + (uint8_t)name[i]);
    return hash | 1;
}

void process_publish(const char *executed_as)
{
    admit_dowse();
    ledger_writer_publish(&process.ledger);
    process.pid = (pid_t)process.ledger.header->pid;
    letters_send(&process.ledger, LETTER_STARTED, executed_as ? hash_name(executed_as) : 0, NULL);
}

void process_expect_child(void)
{
    struct ledger_control *control = process.ledger.control;
    control->expected_us = control->clock_us;
    control->expected_count++;
}

void process_stop_expecting(void)
{
    process.ledger.control->expected_count--;
    letters_ring(&process.ledger);
}

static block_counter *count_block;

static void inherit(const struct live_block *block)
{
    if (block->site >= process.ledger.claimed[LEDGER_SITES])
        return; /* it was allocated after the recording had stopped */
    INVARIANT(process.ledger.sites[block->site].node);
    count_block(block);
    process.ledger.header->inherited_blocks++;
}

bool process_reopen(block_counter *count)
{
    process.has_ledger = process.has_ledger && ledger_is_served(process.ledger.control);
    if (!process.has_ledger || !take_result(ledger_writer_reopen(&process.ledger)))
        return false;
    struct ledger_header *header = process.ledger.header;
    process_threads_after_fork();
    header->inherited_blocks = 0;
    count_block = count;
    block_table_each(&process.blocks, inherit);
    header->inherited_bytes = heap_total_live_bytes(header);
    process_mappings_after_fork();
    process_pools_after_fork();
    return true;
}

void process_announce_exec(int folder, const char *path)
{
    if (!path) {
        letters_send(&process.ledger, LETTER_EXEC_FAILED, 0, NULL);
        return;
    }
    /* What the kernel will tell the program that it was run as. */
    struct message name = {0};
    if (folder != AT_FDCWD && path[0] != '/') {
        message_add(&name, "/dev/fd/");
        message_add_number(&name, folder, 10);
        message_add(&name, path[0] ? "/" : "");
    }
    message_add(&name, path);
    /* dowse has another working folder and other descriptors. */
    char whole[sizeof((struct letter *)0)->text] = "";
    if (path[0] != '/' || starts_with(path, "/proc/")) {
        long fd = RAW_SYSCALL(open, (long)name.text, O_PATH | O_CLOEXEC);
        raw_path_of(fd, whole, sizeof whole);
        RAW_SYSCALL(close, fd);
    }
    letters_send(&process.ledger, LETTER_EXECUTING, hash_name(name.text),
                 whole[0] ? whole : name.text);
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

void process_warn(const char *sentence)
{
    struct ledger_header *header = process.ledger.header;
    if (process.has_ledger)
        append(header->engine_warnings, &header->engine_warning_bytes,
               sizeof header->engine_warnings, sentence);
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
        ending->thread_pointer = how.thread_pointer;
        ending->interrupted = how.frame->interrupted && how.vector_words;
        memcpy(ending->registers, how.frame->registers, sizeof ending->registers);
        if (ending->interrupted)
            memcpy(ending->vector_words, how.vector_words, sizeof ending->vector_words);
        admit_dowse();
        header->has_ended = true;
    } else if (header->has_ended && header->ending.tid == tid) {
        return; /* exit has gone on to _exit */
    }
    while (!header->has_ended)
        RAW_SYSCALL(sched_yield, 0);
    letters_ask(&process.ledger, LETTER_ENDING, 0, NULL);
}
