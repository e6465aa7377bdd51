#include "capture/attach/insertion.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/ranges.h"
#include "capture/attach/removal.h"
#include "capture/attach/vetting.h"
#include "capture/import/caveats.h"
#include "ledger/reader/mail.h"
#include "target/identity.h"

enum {
    /* A hook's share of a doorway has the way to the agent, and then its trampoline. */
    WAY_BYTES = 16,
    SHARE_BYTES = WAY_BYTES + DETOUR_CODE_BYTES_MAX,
    REACH_BYTES = 1 << 30,
    LOWEST_ADDRESS = 1 << 20,
    CONTROL_BLOCK_BYTES = 1024, /* of a thread: as far as its ID may lie from its pointer */
    FIELD_OF_STACK = 28,        /* in /proc/PID/stat */
    FIELD_OF_BREAK = 47,
    PIDFD_OF_THREAD = O_EXCL, /* PIDFD_THREAD, since Linux 6.9 */
    OPCODE_JUMP = 0xe9,
};

_Static_assert((int)AGENT_JUMP_BYTES == (int)DETOUR_JUMP_BYTES, "a hook is a detour");

struct inserter {
    const struct insertion_wish *wish;
    struct target *target;
    int memory, files[2]; /* the control file and the ledger */
    struct errand errand;
    struct agent_manifest *manifest; /* dowse's copy, of which it writes the parts that it fills */
    size_t text_bytes;
    struct range_vector taken; /* the addresses that the process has mapped */
    char *ledger_path;
};

static void inserter_deinit(struct inserter *inserter)
{
    errand_end(&inserter->errand);
    target_destroy_cleanup(&inserter->target);
    close_cleanup(&inserter->memory);
    close_cleanup(&inserter->files[0]);
    close_cleanup(&inserter->files[1]);
    bytes_unmap(&(struct bytes){(uint8_t *)inserter->manifest, sizeof *inserter->manifest});
    range_vector_deinit(&inserter->taken);
    free(inserter->ledger_path);
}

static struct error *wrong_moment(const char *why)
{
    struct error *error = error_new("%s", why);
    error->code = EAGAIN;
    return error;
}

/* The fields follow the command's name, which may hold any character. */
static uint64_t read_stat_field(pid_t tid, unsigned number)
{
    SCOPED(buffer_deinit) struct buffer text = files_text("/proc/%d/stat", tid);
    const char *field = strrchr(text.items, ')');
    for (unsigned at = 2; field && at < number; at++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

/* The first text is empty, and stands for any that does not fit. */
static uint32_t add_text(struct inserter *inserter, const char *text)
{
    size_t start = inserter->text_bytes, bytes = strlen(text) + 1;
    if (start + bytes > sizeof inserter->manifest->texts)
        return 0;
    memcpy(inserter->manifest->texts + start, text, bytes);
    inserter->text_bytes += bytes;
    return start;
}

static void describe_process(struct inserter *inserter)
{
    const struct attach_plan *plan = inserter->wish->plan;
    struct agent_manifest *manifest = inserter->manifest;
    manifest->magic = AGENT_MAGIC;
    manifest->is_glibc = plan->other_allocator == NO_INDEX;
    manifest->main_stack_top = read_stat_field(plan->target->pid, FIELD_OF_STACK);
    manifest->find_object = plan->find_object;
    manifest->loader = attach_plan_range(plan, plan->loader);
    manifest->program_eh_frame = plan->program_eh_frame;
    AUTO(free) char *link = memory_format("/proc/%d/cwd", plan->target->pid);
    char folder[PAGE_BYTES] = "";
    (void)!readlink(link, folder, sizeof folder - 1);
    inserter->text_bytes = 1;
    manifest->folder = add_text(inserter, folder);
    for (uint32_t i = 0; i < plan->modules.count; i++) {
        const struct target_module *module = &plan->modules.items[i];
        if (i == plan->program)
            manifest->program = manifest->module_count;
        if (i == plan->program || manifest->module_count < AGENT_MODULES_MAX - 1)
            manifest->modules[manifest->module_count++] =
                (struct agent_module){module->range, add_text(inserter, module->path)};
    }
}

static struct error *prepare(struct inserter *inserter)
{
    const char *folder = inserter->wish->folder->path;
    AUTO(free) char *control = memory_format("%s/" LEDGER_CONTROL_NAME, folder);
    inserter->ledger_path = memory_format("%s/" LEDGER_PREFIX "1", folder);
    inserter->manifest =
        (struct agent_manifest *)bytes_map_memory(sizeof *inserter->manifest).start;
    if (!inserter->manifest || (inserter->files[0] = open(control, O_RDWR | O_CLOEXEC)) < 0 ||
        (inserter->files[1] = open(inserter->ledger_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_errno("%s", folder);
    describe_process(inserter);
    return NULL;
}

/* A thread may have just begun, and not have its ID there yet. glibc's place is tried first, since
 * an ID as small as a container's may be anywhere by chance. */
static bool find_tid_offset(const struct target *target, uint32_t *out)
{
    static const uint32_t places[] = {0x2d0, 0x30, 0x38};
    VECTOR_EACH (thread, &target->threads) {
        uint32_t words[CONTROL_BLOCK_BYTES / 4] = {0}, tid = identity_own_pid(thread->tid);
        target_read(target, thread->registers.fs_base, words, sizeof words);
        for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
            *out = places[i];
            if (words[places[i] / 4] == tid)
                return true;
        }
    }
    return false;
}

/* The process has run on since the plan was made. */
static struct error *check_code(const struct inserter *inserter)
{
    VECTOR_EACH (hook, &inserter->wish->plan->hooks) {
        const struct planned_detour *detour = &hook->detour;
        const struct target_mapping *mapping =
            target_find_mapping(inserter->target, detour->address);
        uint8_t present[DETOUR_MOVED_BYTES_MAX];
        if (!mapping || !mapping->executable || mapping->shared ||
            pread(inserter->memory, present, detour->moved_bytes, (off_t)detour->address) !=
                detour->moved_bytes ||
            memcmp(present, detour->moved, detour->moved_bytes) != 0) {
            AUTO(free)
            char *why = memory_format("the code of its %s is not as in the file. Another tool may "
                                      "have a probe there",
                                      detour->name);
            return wrong_moment(why);
        }
        if (detour->address % PAGE_BYTES > PAGE_BYTES - AGENT_JUMP_BYTES)
            return error_new("its %s cannot be changed in one step", detour->name);
    }
    return NULL;
}

static struct error *stop_and_vet(struct inserter *inserter)
{
    const struct insertion_wish *wish = inserter->wish;
    SCOPED(range_vector_deinit) struct range_vector within_jumps = {0};
    VECTOR_EACH (hook, &wish->plan->hooks)
        range_vector_push(&within_jumps, range_at(hook->detour.address + 1, AGENT_JUMP_BYTES - 1));
    ranges_normalise(&within_jumps);
    struct filter_findings filters = {0};
    struct error *error = vetting_stop_outside(wish->pid, &within_jumps, &inserter->target);
    const struct target *target = inserter->target;
    if (error || (error = vetting_of_filters(target, wish->trusts_filters, &filters)) ||
        (error = removal_refuse_if_tracked(target)))
        return error;
    if (VECTOR_ANY(thread, &target->threads, thread->is_suspended))
        return error_new("it is suspended. 'kill -CONT' lets it go on");
    if ((inserter->memory = errand_open_memory(target)) < 0)
        return error_errno("its memory cannot be opened for writing");
    if ((error = check_code(inserter)))
        return error;
    if (vetting_finds_thread_in(target, &within_jumps))
        return wrong_moment("a thread stays in the first instructions of the allocator");
    if (!find_tid_offset(target, &inserter->manifest->tid_offset))
        return wrong_moment("its threads are neither glibc's nor musl's");
    const struct ledger_control *control = wish->folder->control;
    inserter->manifest->clears_leftovers =
        filters.allows_mincore && !control->keep_leftovers && !control->sample_bytes;
    VECTOR_EACH (mapping, &target->mappings)
        ranges_append(&inserter->taken, mapping->range);
    return NULL;
}

static struct error *map_zeros(struct inserter *inserter, struct range range, int access, int how)
{
    long result = ERRAND(&inserter->errand, mmap, range.start, range_size(range), access,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | how, -1);
    errno = (int)-result;
    return result < 0 ? error_errno("it cannot map memory for the tracker") : NULL;
}

static struct error *put(const struct inserter *inserter, uint64_t address, const void *bytes,
                         size_t count)
{
    return errand_write(inserter->memory, address, bytes, count)
               ? NULL
               : error_errno("its memory cannot be written");
}

/* Writes the part of the manifest from @start to @end. */
static struct error *publish(const struct inserter *inserter, const void *start, const void *end)
{
    const char *base = (const char *)inserter->manifest;
    return put(inserter, inserter->manifest->place.start + ((const char *)start - base), start,
               (const char *)end - (const char *)start);
}

static struct error *take_place(struct inserter *inserter)
{
    struct agent_manifest *manifest = inserter->manifest;
    const struct agent_image *image = inserter->wish->image;
    uint64_t head_bytes = align_up(sizeof *manifest, PAGE_BYTES);
    for (uint64_t i = 0; i < AGENT_PLACES; i++) {
        struct range place = range_at(AGENT_FIRST_PLACE + i * AGENT_PLACE_BYTES, AGENT_PLACE_BYTES);
        if (ranges_meet(&inserter->taken, place))
            continue;
        place.end = place.start + head_bytes + image->bytes;
        struct error *error =
            map_zeros(inserter, place, PROT_READ | PROT_WRITE, MAP_FIXED_NOREPLACE);
        if (error)
            return error;
        manifest->place = place;
        manifest->code = range_at(place.start + head_bytes, image->code_bytes);
        return publish(inserter, manifest, manifest->hooks);
    }
    return error_new("the addresses that the tracker needs are taken");
}

/* Code is mapped as such from the start, since a service may be forbidden to make any later. */
static struct error *load_agent(struct inserter *inserter)
{
    struct agent_manifest *manifest = inserter->manifest;
    const struct agent_image *image = inserter->wish->image;
    AUTO(free) uint8_t *bytes = agent_image_relocate(image, manifest->code.start);
    struct error *error = map_zeros(inserter, manifest->code, PROT_READ | PROT_EXEC, MAP_FIXED)
                              ?: put(inserter, manifest->code.start, bytes, image->stored_bytes);
    if (error)
        return error;
    manifest->entry_point = manifest->code.start + image->entry_point;
    return publish(inserter, manifest, manifest->hooks)
               ?: publish(inserter, manifest->modules, manifest->modules + manifest->module_count)
               ?: publish(inserter, manifest->texts, manifest->texts + inserter->text_bytes);
}

/* The break grows up into a gap, and the stack down, so each keeps its end of it. Empty if there is
 * no room. */
static struct range find_doorway(const struct inserter *inserter, uint64_t near, uint64_t bytes)
{
    const struct range_vector *taken = &inserter->taken;
    struct range best = {0};
    uint64_t least_distance = REACH_BYTES;
    for (size_t i = 0; i < taken->count; i++) {
        struct range gap = {i ? taken->items[i - 1].end : LOWEST_ADDRESS, taken->items[i].start};
        const struct target_mapping *above = target_find_mapping(inserter->target, gap.end);
        uint64_t start = above && strcmp(above->path, "[stack]") == 0 ? gap.start : gap.end - bytes;
        uint64_t distance = max_u64(start, near) - min_u64(start, near);
        if (gap.start + bytes <= gap.end && distance < least_distance) {
            least_distance = distance;
            best = range_at(start, bytes);
        }
    }
    return best;
}

static void add_to_distance(uint8_t *bytes, uint64_t change)
{
    uint32_t distance;
    memcpy(&distance, bytes, sizeof distance);
    distance += (uint32_t)change;
    memcpy(bytes, &distance, sizeof distance);
}

/* Fills @share, which will be at @address, and the manifest's hook. */
static void make_hook(struct inserter *inserter, uint32_t index, uint64_t address, uint8_t *share)
{
    const struct planned_detour *detour = &inserter->wish->plan->hooks.items[index].detour;
    struct agent_hook *hook = &inserter->manifest->hooks[index];
    *hook = (struct agent_hook){
        .entry = detour->address, .original = address + WAY_BYTES, .jump = {OPCODE_JUMP}};
    add_to_distance(hook->jump + 1, address - (hook->entry + AGENT_JUMP_BYTES));
    memcpy(hook->before, detour->moved, sizeof hook->before);
    text_copy(hook->name, sizeof hook->name, detour->name);

    const struct __attribute__((packed)) {
        uint8_t move_to_r9[2];
        uint64_t hook;
        uint8_t jump_through_r9[3];
    } way = {{0x49, 0xb9},
             inserter->manifest->place.start + offsetof(struct agent_manifest, hooks) +
                 index * sizeof *hook,
             {0x41, 0xff, 0x21}};
    memcpy(share, &way, sizeof way);
    memcpy(share + WAY_BYTES, detour->code, detour->code_bytes);
    for (unsigned at = 0; at < detour->code_bytes; at++)
        if (detour->distances >> at & 1)
            add_to_distance(share + WAY_BYTES + at, hook->entry - hook->original);
}

/* For the hooks from @first up to @end, which are those of one module. */
static struct error *make_doorway(struct inserter *inserter, struct range *doorway, uint32_t first,
                                  uint32_t end)
{
    const struct attach_plan *plan = inserter->wish->plan;
    const struct planned_hook *hooks = plan->hooks.items;
    size_t bytes = (size_t)(end - first) * SHARE_BYTES;
    struct range room =
        find_doorway(inserter, hooks[first].detour.address, align_up(bytes, PAGE_BYTES));
    if (!room.end || doorway == inserter->manifest->doorways + AGENT_DOORWAYS_MAX)
        return error_new("there is no room for code near %s",
                         plan->modules.items[hooks[first].module].path);
    struct error *error = map_zeros(inserter, room, PROT_READ | PROT_EXEC, MAP_FIXED_NOREPLACE);
    if (error)
        return error;
    *doorway = room;
    range_vector_push(&inserter->taken, room);
    ranges_normalise(&inserter->taken);
    AUTO(free) uint8_t *code = NEW_ARRAY(uint8_t, bytes);
    for (size_t i = 0; i < end - first; i++)
        make_hook(inserter, first + i, room.start + i * SHARE_BYTES, code + i * SHARE_BYTES);
    return publish(inserter, doorway, doorway + 1) ?: put(inserter, room.start, code, bytes);
}

static struct error *make_doorways(struct inserter *inserter)
{
    const struct planned_hook_vector *planned = &inserter->wish->plan->hooks;
    struct agent_manifest *manifest = inserter->manifest;
    struct range *doorway = manifest->doorways;
    for (uint32_t first = 0, end = 0; first < planned->count; first = end) {
        while (end < planned->count && planned->items[end].module == planned->items[first].module)
            end++;
        struct error *error = make_doorway(inserter, doorway++, first, end);
        if (error)
            return error;
    }
    for (uint32_t i = 0; i < planned->count; i++)
        manifest->hooks[i].attempt = manifest->hooks[planned->items[i].attempt].original;
    manifest->hook_count = planned->count;
    return publish(inserter, manifest->hooks, manifest->hooks + manifest->hook_count)
               ?: publish(inserter, &manifest->hook_count, &manifest->hook_count + 1);
}

/* A socket that the process has made itself serves across every kind of namespace, and any user. */
static void hand_over_files(void *context, const struct errand *errand,
                            const struct user_regs_struct *registers)
{
    const struct inserter *inserter = context;
    int ends[2];
    if (registers->orig_rax != SYS_socketpair || registers->rax != 0 ||
        target_read(errand->target, registers->r10, ends, sizeof ends) != sizeof ends)
        return;
    AUTO(close) int process = pidfd_open(errand->tid, PIDFD_OF_THREAD);
    if (process < 0)
        process = pidfd_open(inserter->wish->pid, 0);
    AUTO(close) int sender = pidfd_getfd(process, ends[1], 0);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof inserter->files)];
    } rights = {{.cmsg_len = CMSG_LEN(sizeof inserter->files),
                 .cmsg_level = SOL_SOCKET,
                 .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), inserter->files, sizeof inserter->files);
    const struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &rights,
                                   .msg_controllen = sizeof rights};
    sendmsg(sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static struct error *start_agent(struct inserter *inserter)
{
    const struct agent_manifest *manifest = inserter->manifest;
    errno = (int)-errand_call(&inserter->errand, manifest->entry_point, (long)manifest->place.start,
                              AGENT_START, &(struct errand_observer){hand_over_files, inserter});
    if (errno == EAGAIN)
        return error_new("the system does not let dowse hand it a file, by pidfd_getfd");
    struct mail letters[MAILBOX_PLACES];
    if (!errno || !mail_collect(&inserter->wish->folder->control->mailbox, letters))
        return errno ? error_errno("the tracker could not start in it") : NULL;
    AUTO(free) char *why = caveats_explain_no_room((uint16_t)letters[0].letter.value);
    return error_new("%s", why);
}

/* What the agent knows is in terms of the process's own namespaces, and of a later moment. */
static void complete_header(const struct inserter *inserter, struct ledger_header *header)
{
    const struct attach_plan *plan = inserter->wish->plan;
    pid_t tid = plan->target->pid;
    header->pid = inserter->wish->pid;
    header->parent_pid = identity_status_number(tid, "PPid", 0);
    SCOPED(buffer_deinit) struct buffer arguments = files_text("/proc/%d/cmdline", tid);
    header->arguments_bytes = min_u64(arguments.count, sizeof header->arguments - 1);
    memcpy(header->arguments, arguments.items, header->arguments_bytes);
    memcpy(&header->unchecked, &plan->gaps, sizeof plan->gaps);
    header->arrays[LEDGER_SITES].count = LEDGER_EARLIER_SITE + 1;

    struct ledger_layout *layout = &header->layout;
    uint32_t allocator = plan->other_allocator == NO_INDEX ? plan->glibc : plan->other_allocator;
    layout->tracker = inserter->manifest->place;
    layout->libc = attach_plan_range(plan, plan->glibc);
    layout->allocator = attach_plan_range(plan, allocator);
    text_copy(layout->allocator_path, sizeof layout->allocator_path,
              plan->modules.items[allocator].path);
    layout->break_start = read_stat_field(tid, FIELD_OF_BREAK);
    /* There is no telling whether the program has asked, and keeps pointers in the slack. */
    layout->asked_usable_size = inserter->manifest->clears_leftovers;
    layout->phase_address = target_word(
        inserter->target, layout->tracker.start + offsetof(struct agent_manifest, phase_address));
}

static struct error *switch_on(const struct inserter *inserter, uint64_t phase_address)
{
    const struct agent_manifest *manifest = inserter->manifest;
    struct error *error = NULL;
    for (const struct agent_hook *hook = manifest->hooks;
         !error && hook < manifest->hooks + manifest->hook_count; hook++)
        error = put(inserter, hook->entry, hook->jump, sizeof hook->jump);
    return error
               ?: put(inserter, phase_address, &(uint32_t){LEDGER_AGENT_RECORDS}, sizeof(uint32_t));
}

struct error *insertion_run(const struct insertion_wish *wish, struct insertion *out)
{
    SCOPED(inserter_deinit) struct inserter inserter = {wish, .memory = -1, .files = {-1, -1}};
    struct error *error = prepare(&inserter) ?: stop_and_vet(&inserter);
    if (error || (error = errand_begin(&inserter.errand, inserter.target, inserter.memory)))
        return error;
    error = take_place(&inserter)
                ?: load_agent(&inserter)
                ?: make_doorways(&inserter) ?: start_agent(&inserter);
    struct ledger *ledger = error ? NULL : ledger_open(inserter.ledger_path);
    if (!ledger && inserter.manifest->place.start)
        removal_unmap(&inserter.errand, inserter.manifest->place.start);
    errand_end(&inserter.errand);
    if (!ledger)
        return error ?: error_new("the tracker's ledger cannot be read");
    complete_header(&inserter, ledger->header);
    uint64_t phase_address = ledger->header->layout.phase_address;
    if ((error = switch_on(&inserter, phase_address))) {
        ledger_close(ledger);
        return error;
    }
    uint64_t stopped_us = inserter.target->stopped_us;
    target_destroy(TAKE(inserter.target));
    *out = (struct insertion){ledger, inserter.memory, phase_address,
                              clock_us(CLOCK_MONOTONIC) - stopped_us};
    inserter.memory = -1;
    return NULL;
}
