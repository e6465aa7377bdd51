#include "capture/attach/removal.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/ranges.h"
#include "capture/attach/vetting.h"
#include "ledger/layout/agent_layout.h"
#include "target/identity.h"

enum {
    FIRST_PAUSE_US = 1000,
    LAST_PAUSE_US = 500000,
};

#define MANIFEST_WORD(target, place, member) \
    target_word(target, (place) + offsetof(struct agent_manifest, member))

static bool is_recording(const struct target *target, uint64_t place)
{
    uint64_t control = MANIFEST_WORD(target, place, control_address);
    uint32_t phase = target_word(target, MANIFEST_WORD(target, place, phase_address));
    uint32_t lock = target_word(target, control + offsetof(struct ledger_control, serving));
    return control && phase == LEDGER_AGENT_RECORDS && lock & FUTEX_TID_MASK &&
           !(lock & FUTEX_OWNER_DIED);
}

static struct u64_vector list_agents(const struct target *target, bool are_recording)
{
    struct u64_vector places = {0};
    for (uint64_t i = 0; i < AGENT_PLACES; i++) {
        uint64_t place = AGENT_FIRST_PLACE + i * AGENT_PLACE_BYTES;
        if (target_find_mapping(target, place) && target_word(target, place) == AGENT_MAGIC &&
            MANIFEST_WORD(target, place, place.start) == place &&
            is_recording(target, place) == are_recording)
            u64_vector_push(&places, place);
    }
    return places;
}

struct error *removal_refuse_if_tracked(const struct target *target)
{
    SCOPED(u64_vector_deinit) struct u64_vector places = list_agents(target, true);
    if (!places.count)
        return NULL;
    uint64_t control = MANIFEST_WORD(target, places.items[0], control_address);
    return error_new(
        "it is already tracked, by the dowse with the ID %d",
        (pid_t)target_word(target, control + offsetof(struct ledger_control, dowse_pid)));
}

static void list_code(const struct target *target, uint64_t place, struct range_vector *code)
{
    struct range parts[1 + AGENT_DOORWAYS_MAX] = {0};
    target_read(target, place + offsetof(struct agent_manifest, code), parts, sizeof *parts);
    target_read(target, place + offsetof(struct agent_manifest, doorways), parts + 1,
                sizeof parts - sizeof *parts);
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (parts[i].start < parts[i].end)
            range_vector_push(code, parts[i]);
    ranges_normalise(code);
}

/* A module may have been unloaded, and another be there now. Returns whether no hook is left. */
static bool remove_hooks(const struct target *target, int memory, uint64_t place)
{
    uint32_t count = min_u64((uint32_t)MANIFEST_WORD(target, place, hook_count), AGENT_HOOKS_MAX);
    AUTO(free) struct agent_hook *hooks = NEW_ARRAY(struct agent_hook, count);
    target_read(target, place + offsetof(struct agent_manifest, hooks), hooks,
                count * sizeof *hooks);
    bool are_gone = true;
    for (const struct agent_hook *hook = hooks; hook < hooks + count; hook++) {
        uint8_t present[AGENT_JUMP_BYTES];
        if (pread(memory, present, sizeof present, (off_t)hook->entry) == sizeof present &&
            memcmp(present, hook->jump, sizeof present) == 0)
            are_gone &= errand_write(memory, hook->entry, hook->before, sizeof hook->before);
    }
    return are_gone;
}

static bool is_inside(const struct target *target, uint64_t place, uint64_t thread_pointer)
{
    uint64_t first = agent_thread_place(thread_pointer);
    struct agent_thread entry = {.thread_pointer = 1};
    for (uint64_t i = first; i < first + AGENT_THREAD_PROBES && entry.thread_pointer; i++) {
        uint64_t address = place + offsetof(struct agent_manifest, threads) + i * sizeof entry;
        if (target_read(target, address, &entry, sizeof entry) != sizeof entry)
            return true;
        if (entry.thread_pointer == thread_pointer)
            return entry.is_inside;
    }
    return false;
}

static bool is_deserted(const struct target *target, uint64_t place)
{
    SCOPED(range_vector_deinit) struct range_vector code = {0};
    list_code(target, place, &code);
    return !vetting_finds_thread_in(target, &code) &&
           !VECTOR_ANY(thread, &target->threads,
                       is_inside(target, place, thread->registers.fs_base));
}

void removal_unmap(struct errand *errand, uint64_t place)
{
    uint64_t entry_point = MANIFEST_WORD(errand->target, place, entry_point);
    uint64_t bytes = MANIFEST_WORD(errand->target, place, place.end) - place;
    if (entry_point)
        errand_call(errand, entry_point, (long)place, AGENT_STOP, NULL);
    ERRAND(errand, munmap, place, min_u64(bytes, AGENT_PLACE_BYTES));
}

enum removal_result {
    REMOVED,
    STILL_IN_USE,
    MUST_STAY
};

static enum removal_result remove_agent(struct target *target, uint64_t place, bool may_call)
{
    AUTO(close) int memory = errand_open_memory(target);
    uint64_t phase_address = MANIFEST_WORD(target, place, phase_address);
    errand_write(memory, phase_address, &(uint32_t){0}, sizeof(uint32_t));
    if (!remove_hooks(target, memory, place) || !may_call ||
        VECTOR_ANY(thread, &target->threads, thread->is_suspended))
        return MUST_STAY;
    if (!is_deserted(target, place))
        return STILL_IN_USE;
    SCOPED(errand_end) struct errand errand;
    AUTO(error_destroy) struct error *error = errand_begin(&errand, target, memory);
    if (error)
        return STILL_IN_USE;
    removal_unmap(&errand, place);
    return REMOVED;
}

static struct error *try_removal(pid_t pid, bool is_trusted, enum removal_result *result)
{
    *result = REMOVED;
    AUTO(target_destroy) struct target *running = NULL, *stopped = NULL;
    struct error *error = target_open_process(identity_live_thread(pid) ?: pid, &running);
    if (error)
        return error;
    SCOPED(u64_vector_deinit) struct u64_vector seen = list_agents(running, false);
    SCOPED(range_vector_deinit) struct range_vector code = {0};
    VECTOR_EACH (place, &seen)
        list_code(running, *place, &code);
    if (!seen.count || (error = vetting_stop_outside(pid, &code, &stopped)))
        return error;
    AUTO(error_destroy)
    struct error *danger = vetting_of_filters(stopped, is_trusted, &(struct filter_findings){0});
    /* Another dowse may have been at work until now. */
    SCOPED(u64_vector_deinit) struct u64_vector places = list_agents(stopped, false);
    VECTOR_EACH (place, &places)
        *result = max_u64(*result, remove_agent(stopped, *place, !danger));
    return NULL;
}

struct error *removal_run(pid_t pid, bool is_trusted, bool *is_left)
{
    for (unsigned pause_us = FIRST_PAUSE_US;; pause_us *= 4) {
        enum removal_result result;
        struct error *error = try_removal(pid, is_trusted, &result);
        *is_left = result != REMOVED;
        if (error || result != STILL_IN_USE || pause_us > LAST_PAUSE_US)
            return error;
        usleep(pause_us);
    }
}
