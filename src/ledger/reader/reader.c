#include "ledger/reader/reader.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/invariant.h"
#include "base/syscall.h"
#include "ledger/layout/counters.h"

struct ledger *ledger_open(const char *path)
{
    AUTO(close) int fd = open(path, O_RDWR | O_CLOEXEC);
    struct stat status;
    uint64_t magic;
    if (fd < 0 || pread(fd, &magic, sizeof magic, 0) != sizeof magic || magic != LEDGER_MAGIC ||
        fstat(fd, &status) != 0 || (size_t)status.st_size < sizeof(struct ledger_header))
        return NULL;
    void *header =
        mmap(NULL, sizeof(struct ledger_header), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return NULL;
    struct ledger *ledger = NEW(struct ledger);
    *ledger = (struct ledger){memory_string(path), status.st_ino, header};
    return ledger;
}

void ledger_close(struct ledger *ledger)
{
    munmap(ledger->header, sizeof *ledger->header);
    free(ledger->path);
    free(ledger);
}

void ledger_set_clock(struct ledger *ledger, uint64_t time_us)
{
    ledger->header->clock_us = time_us;
    /* Never backwards: a new era moves the stamp ahead of the clock. */
    uint32_t stamp = ledger_stamp_at(time_us);
    for (uint32_t known = ledger->header->stamp; known < stamp;)
        if (atomic_compare_exchange_weak(&ledger->header->stamp, &known, stamp))
            break;
}

void ledger_set_mark(struct ledger *ledger, uint64_t bytes)
{
    ledger->header->mark_bytes = bytes;
    ledger->header->attention &= ~LEDGER_RISEN;
}

void ledger_hold(struct ledger *ledger, bool hold)
{
    if (hold) {
        ledger->header->attention |= LEDGER_HOLD;
    } else {
        ledger->header->attention &= ~LEDGER_HOLD;
        RAW_SYSCALL(futex, (long)&ledger->header->attention, FUTEX_WAKE, INT_MAX);
    }
}

void ledger_rename_thread(struct ledger *ledger, uint32_t index, const char name[static 16])
{
    AUTO(close) int fd = open(ledger->path, O_WRONLY | O_CLOEXEC);
    struct stat status;
    uint64_t offset = ledger->header->arrays[LEDGER_THREADS].offset +
                      index * sizeof(struct ledger_thread) + offsetof(struct ledger_thread, name);
    if (fstat(fd, &status) == 0 && offset < (uint64_t)status.st_size)
        (void)!pwrite(fd, name, sizeof((struct ledger_thread *)0)->name, (off_t)offset);
}

/* A count of bytes that stays negative, whatever changes are still waiting. */
#define OUTSIDE_THE_HEAP (UINT64_C(3) << 62)

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static bool check_module(struct ledger_module *module)
{
    TERMINATE(module->path);
    return module->ready && module->build_id_bytes <= sizeof module->build_id;
}

bool ledger_read_module(const struct ledger *ledger, uint32_t index, struct ledger_module *out)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    off_t offset = (off_t)(ledger->header->arrays[LEDGER_MODULES].offset + index * sizeof *out);
    /* Twice, since `ready` must be read before the rest. */
    return fd >= 0 && pread(fd, out, sizeof *out, offset) == sizeof *out && out->ready &&
           pread(fd, out, sizeof *out, offset) == sizeof *out && check_module(out);
}

static uint32_t count_items(const struct ledger *ledger, int fd, enum ledger_array array)
{
    struct stat status = {0};
    fstat(fd, &status);
    return min_u64(min_u64(ledger->header->arrays[array].count, ledger_most_items(array)),
                   (uint64_t)status.st_blocks * 512 / ledger_item_bytes(array));
}

/* What cannot be read stays zero, which is an item that is not in use. */
static void *read_array(const struct ledger *ledger, int fd, enum ledger_array array,
                        uint32_t *count)
{
    *count = count_items(ledger, fd, array);
    return files_read_items(fd, ledger->header->arrays[array].offset, *count,
                            ledger_item_bytes(array));
}

void *ledger_read_array(const struct ledger *ledger, enum ledger_array array, uint32_t *count)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    return read_array(ledger, fd, array, count);
}

static void add_waiting_bytes(const struct ledger *ledger, int fd, struct u64_vector *live)
{
    uint32_t count;
    AUTO(free) struct ledger_thread *threads = read_array(ledger, fd, LEDGER_THREADS, &count);
    for (const struct ledger_thread *thread = threads; thread < threads + count; thread++) {
        for (uint32_t i = 0; i < min_u64(thread->change_count, LEDGER_CHANGES); i++) {
            const struct ledger_change *change = &thread->changes[i];
            if (!change->site || change->site >= live->count)
                continue;
            uint64_t *bytes = &live->items[change->site];
            *bytes += change->kind == LEDGER_ALLOCATED ? change->size_bytes
                                                       : -min_u64(change->size_bytes, *bytes);
        }
    }
}

void ledger_read_live_bytes(const struct ledger *ledger, struct u64_vector *out)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    uint64_t offset = ledger->header->arrays[LEDGER_SITES].offset;
    size_t count = count_items(ledger, fd, LEDGER_SITES);
    struct ledger_site piece[256];
    for (ssize_t got = 1; got > 0 && out->count < count;) {
        got = pread(fd, piece, sizeof piece, (off_t)(offset + out->count * sizeof *piece)) /
              (ssize_t)sizeof *piece;
        for (ssize_t i = 0; i < got && out->count < count; i++)
            u64_vector_push(out,
                            piece[i].allocator >= ALLOCATOR_MMAP
                                ? OUTSIDE_THE_HEAP
                                : min_u64(ledger_site_live_bytes(&piece[i]), piece[i].total_bytes));
    }
    add_waiting_bytes(ledger, fd, out);
    VECTOR_EACH (bytes, out)
        *bytes = (int64_t)*bytes > 0 ? *bytes : 0;
}

/* Its caller must have been checked. */
static void check_node(struct ledger_copy *copy, uint32_t number)
{
    struct ledger_node *node = &copy->nodes[number];
    uint32_t module = ledger_frame_module(node->frame);
    bool has_module =
        !module || (module < copy->counts[LEDGER_MODULES] && copy->modules[module].ready);
    bool has_caller =
        ledger_is_end(node->caller) || (node->caller < number && copy->nodes[node->caller].caller);
    if (!has_module || !has_caller)
        node->caller = 0;
}

static void apply_waiting_changes(struct ledger_copy *copy)
{
    for (uint32_t i = 0; i < copy->counts[LEDGER_THREADS]; i++) {
        const struct ledger_thread *thread = &copy->threads[i];
        for (uint32_t k = 0; k < min_u64(thread->change_count, LEDGER_CHANGES); k++) {
            const struct ledger_change *change = &thread->changes[k];
            if (change->site && change->site < copy->counts[LEDGER_SITES])
                ledger_site_apply(&copy->sites[change->site], change, i);
        }
    }
}

/* A process that runs on, or was killed between two stores, has counters that are a little apart.
 */
static void settle_counters(struct ledger_site *site)
{
    site->kept_bytes =
        site->remote_bytes + min_u64(ledger_site_live_bytes(site), site->total_bytes);
    site->kept_blocks =
        site->remote_blocks + min_u64(ledger_site_live_blocks(site), site->total_blocks);
}

bool ledger_site_is_sound(const struct ledger_copy *copy, uint32_t site)
{
    if (site >= copy->counts[LEDGER_SITES])
        return false;
    const struct ledger_site *raw = &copy->sites[site];
    return raw->node < copy->counts[LEDGER_NODES] && copy->nodes[raw->node].caller &&
           raw->thread < copy->counts[LEDGER_THREADS] && raw->allocator <= ALLOCATOR_PLACE;
}

static bool frame_is_sound(const struct ledger_copy *copy, uint64_t frame)
{
    uint32_t module = ledger_frame_module(frame);
    return frame &&
           (!module || (module < copy->counts[LEDGER_MODULES] && copy->modules[module].ready));
}

static bool origin_is_sound(const struct ledger_copy *copy, const struct ledger_error *error)
{
    if (error->origin_kind == ORIGIN_STACK)
        return frame_is_sound(copy, error->origin_frame);
    return ledger_site_is_sound(copy, error->origin_site) &&
           (error->origin_kind == ORIGIN_REQUEST ||
            (error->origin_kind == ORIGIN_HEAP &&
             copy->sites[error->origin_site].allocator != ALLOCATOR_PLACE));
}

static void check_error(const struct ledger_copy *copy, struct ledger_error *error)
{
    TERMINATE(error->routine);
    TERMINATE(error->releaser);
    TERMINATE(error->system_call);
    TERMINATE(error->parameter);
    TERMINATE(error->block_name);
    TERMINATE(error->thread_name);
    if (error->detail >= DETAIL_COUNT)
        error->detail = DETAIL_NONE;
    if (!ledger_site_is_sound(copy, error->site) || error->kind >= MEMORY_ERROR_KIND_COUNT ||
        error->access >= MEMORY_ACCESS_COUNT)
        error->count = 0;
    if (!ledger_site_is_sound(copy, error->allocated_site) ||
        copy->sites[error->allocated_site].allocator == ALLOCATOR_PLACE)
        error->allocated_site = 0;
    if (!error->allocated_site || !ledger_site_is_sound(copy, error->freed_site))
        error->freed_site = 0;
    if (error->storage.kind >= STORAGE_KIND_COUNT)
        error->storage.kind = STORAGE_NONE;
    if (!frame_is_sound(copy, error->storage.frame))
        error->storage.frame = 0;
    if (error->kind != MEMORY_UNINITIALISED || error->use >= USE_COUNT)
        error->use = USE_NONE;
    if (error->kind != MEMORY_UNINITIALISED || !origin_is_sound(copy, error))
        error->origin_kind = ORIGIN_UNKNOWN;
}

static void check_sites(struct ledger_copy *copy)
{
    for (uint32_t i = 0; i < copy->counts[LEDGER_SITES]; i++) {
        struct ledger_site *site = &copy->sites[i];
        if (!site->total_blocks)
            continue;
        if (ledger_site_is_sound(copy, i) && site->allocator != ALLOCATOR_PLACE) {
            settle_counters(site);
        } else {
            site->total_blocks = 0;
            copy->damaged_sites++;
        }
    }
}

/* What reader.h promises of a copy, whatever the program has done to the ledger. */
static bool copy_is_valid(const struct ledger_copy *copy)
{
    for (uint32_t i = 0; i < copy->counts[LEDGER_SITES]; i++) {
        const struct ledger_site *site = &copy->sites[i];
        if (!site->total_blocks)
            continue;
        if (!ledger_site_is_sound(copy, i) || ledger_site_live_bytes(site) > site->total_bytes ||
            ledger_site_live_blocks(site) > site->total_blocks)
            return false;
        for (uint32_t node = site->node; !ledger_is_end(node); node = copy->nodes[node].caller) {
            uint32_t caller = copy->nodes[node].caller;
            uint32_t module = ledger_frame_module(copy->nodes[node].frame);
            if (!caller || (caller >= node && !ledger_is_end(caller)) ||
                (module && !copy->modules[module].ready))
                return false;
        }
    }
    return true;
}

/* Reads what nodes and sites refer to, and checks that and the header. */
static void complete_copy(const struct ledger *ledger, int fd, struct ledger_copy *copy)
{
    copy->threads = read_array(ledger, fd, LEDGER_THREADS, &copy->counts[LEDGER_THREADS]);
    copy->modules = read_array(ledger, fd, LEDGER_MODULES, &copy->counts[LEDGER_MODULES]);

    struct ledger_header *header = &copy->header;
    TERMINATE(header->executable);
    TERMINATE(header->arguments);
    TERMINATE(header->warnings.items);
    TERMINATE(header->unchecked.items);
    TERMINATE(header->layout.allocator_path);
    header->probe = header->probe < PROBE_COUNT ? header->probe : PROBE_TRACKER;
    header->arguments_bytes = min_u64(header->arguments_bytes, sizeof header->arguments);
    header->era_count = min_u64(header->era_count, LEDGER_ERAS_MAX);
    for (uint32_t i = 1; i < header->era_count; i++)
        header->era_stamps[i] = max_u64(header->era_stamps[i], header->era_stamps[i - 1]);
    for (uint32_t i = 0; i < copy->counts[LEDGER_THREADS]; i++)
        TERMINATE(copy->threads[i].name);
    for (uint32_t i = 0; i < copy->counts[LEDGER_MODULES]; i++)
        copy->modules[i].ready = i && check_module(&copy->modules[i]);
}

struct error *ledger_copy_create(const struct ledger *ledger, struct ledger_copy **out)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", ledger->path);
    struct ledger_copy *copy = NEW(struct ledger_copy);
    /* In this order, all that an item refers to was written before it was read. */
    copy->errors = read_array(ledger, fd, LEDGER_ERRORS, &copy->counts[LEDGER_ERRORS]);
    copy->sites = read_array(ledger, fd, LEDGER_SITES, &copy->counts[LEDGER_SITES]);
    memcpy(&copy->header, ledger->header, sizeof copy->header);
    copy->nodes = read_array(ledger, fd, LEDGER_NODES, &copy->counts[LEDGER_NODES]);
    complete_copy(ledger, fd, copy);
    apply_waiting_changes(copy);
    for (uint32_t i = 0; i < copy->counts[LEDGER_NODES]; i++)
        check_node(copy, i);
    check_sites(copy);
    for (uint32_t i = 0; i < copy->counts[LEDGER_ERRORS]; i++)
        check_error(copy, &copy->errors[i]);
    INVARIANT(copy_is_valid(copy));
    *out = copy;
    return NULL;
}

/** A copy whose items are read one by one. Until then they take no memory, and are not in use. */
struct sparse_copy {
    const struct ledger *ledger;
    int fd;
    struct ledger_copy *copy;
};

static void *make_sparse(const struct sparse_copy *sparse, enum ledger_array array)
{
    sparse->copy->counts[array] = count_items(sparse->ledger, sparse->fd, array);
    return memory_sparse_array(sparse->copy->counts[array], ledger_item_bytes(array));
}

static bool read_item(const struct sparse_copy *sparse, enum ledger_array array, void *items,
                      uint32_t number)
{
    size_t bytes = ledger_item_bytes(array);
    off_t offset = (off_t)(sparse->copy->header.arrays[array].offset + number * bytes);
    return number < sparse->copy->counts[array] &&
           pread(sparse->fd, (char *)items + number * bytes, bytes, offset) > 0;
}

static void read_site(const struct sparse_copy *sparse, uint32_t site)
{
    struct ledger_copy *copy = sparse->copy;
    if (!site || !read_item(sparse, LEDGER_SITES, copy->sites, site))
        return;
    SCOPED(u32_vector_deinit) struct u32_vector stack = {0};
    for (uint32_t node = copy->sites[site].node, callee = UINT32_MAX;
         node < callee && read_item(sparse, LEDGER_NODES, copy->nodes, node);
         callee = node, node = copy->nodes[node].caller)
        u32_vector_push(&stack, node);
    while (stack.count)
        check_node(copy, stack.items[--stack.count]);
}

static struct sparse_copy begin_sparse(const struct ledger *ledger, int fd)
{
    struct ledger_copy *copy = NEW(struct ledger_copy);
    const struct sparse_copy sparse = {ledger, fd, copy};
    memcpy(&copy->header, ledger->header, sizeof copy->header);
    copy->errors = make_sparse(&sparse, LEDGER_ERRORS);
    copy->sites = make_sparse(&sparse, LEDGER_SITES);
    copy->nodes = make_sparse(&sparse, LEDGER_NODES);
    complete_copy(ledger, fd, copy);
    return sparse;
}

struct error *ledger_copy_sites(const struct ledger *ledger, const uint32_t *sites, size_t count,
                                struct ledger_copy **out)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", ledger->path);
    const struct sparse_copy sparse = begin_sparse(ledger, fd);
    for (size_t i = 0; i < count; i++)
        read_site(&sparse, sites[i]);
    *out = sparse.copy;
    return NULL;
}

struct error *ledger_copy_error(const struct ledger *ledger, uint32_t number,
                                struct ledger_copy **out)
{
    AUTO(close) int fd = open(ledger->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", ledger->path);
    const struct sparse_copy sparse = begin_sparse(ledger, fd);
    struct ledger_copy *copy = *out = sparse.copy;
    if (!read_item(&sparse, LEDGER_ERRORS, copy->errors, number))
        return NULL;
    struct ledger_error *error = &copy->errors[number];
    read_site(&sparse, error->site);
    read_site(&sparse, error->allocated_site);
    read_site(&sparse, error->freed_site);
    read_site(&sparse, error->origin_site);
    apply_waiting_changes(copy);
    check_error(copy, error);
    return NULL;
}

void ledger_copy_destroy(struct ledger_copy *copy)
{
    free(copy->modules);
    free(copy->threads);
    free(copy->nodes);
    free(copy->sites);
    free(copy->errors);
    free(copy);
}
