#include "target/copy.h"

#include <string.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/parallel.h"
#include "base/ranges.h"
#include "target/modules.h"

enum {
    SLICE_BYTES = 4 << 20, /* one job's share of the room */
    ZERO_BYTES = 1 << 20,
};

/* A run of pages that the program has written. */
struct copied_run {
    struct range range;
    uint64_t offset; /* in the room */
};

DEFINE_VECTOR(copied_run_vector, struct copied_run)

struct copy {
    struct target target;
    const struct target *stopped; /* only while the copy is made */
    struct bytes room;
    uint64_t used_bytes;
    struct copied_run_vector pieces; /* by address */
    struct range_vector incomplete;  /* the mappings that could not be read in full */
    struct bytes *in_files;          /* for each mapping, its part of a module's file, or none */
    struct bytes_vector files;
};

/* The number after @label in a file of the kernel's, or @otherwise. */
static uint64_t read_figure(const char *path, const char *label, uint64_t otherwise)
{
    SCOPED(buffer_deinit) struct buffer text = files_text("%s", path);
    const char *found = strstr(text.items, label);
    char *end = NULL;
    uint64_t figure = found ? strtoull(found + strlen(label), &end, 10) : 0;
    return found && end != found + strlen(label) ? figure : otherwise;
}

/* In a container, the root of the control groups is the container's own. */
static uint64_t spare_bytes(void)
{
    uint64_t limit = read_figure("/sys/fs/cgroup/memory.max", "", UINT64_MAX);
    uint64_t taken = read_figure("/sys/fs/cgroup/memory.stat", "anon ", 0);
    return min_u64(read_figure("/proc/meminfo", "MemAvailable:", 0) << 10,
                   limit - min_u64(taken, limit));
}

static void populate_slice(void *context, size_t slice)
{
    const struct bytes *room = context;
    madvise((void *)(room->start + slice * SLICE_BYTES),
            min_u64(SLICE_BYTES, room->count - slice * SLICE_BYTES), MADV_POPULATE_WRITE);
}

struct bytes target_copy_make_room(pid_t pid, uint64_t shared_bytes, uint64_t unwanted_bytes)
{
    AUTO(free) char *status = memory_format("/proc/%d/status", pid);
    uint64_t kilobytes = read_figure(status, "\nRssAnon:", 0) + read_figure(status, "\nVmSwap:", 0);
    kilobytes -= min_u64(kilobytes, unwanted_bytes >> 10);
    uint64_t bytes = align_up((kilobytes << 10) + shared_bytes + (64 << 10), PAGE_BYTES);
    /* The graph needs about as much again. */
    struct bytes room = bytes < spare_bytes() / 2 ? bytes_map_memory(bytes) : (struct bytes){0};
    parallel_for(align_up(room.count, SLICE_BYTES) / SLICE_BYTES, populate_slice, &room);
    return room;
}

/* The first piece that ends after @address. */
static const struct copied_run *find_piece(const struct copy *copy, uint64_t address)
{
    const struct copied_run *pieces = copy->pieces.items;
    return &pieces[LOWER_BOUND(i, copy->pieces.count, pieces[i].range.end <= address)];
}

static struct bytes copy_view(const struct target *target, uint64_t address)
{
    static uint64_t zeros[ZERO_BYTES / 8];
    const struct copy *copy = (const struct copy *)target;
    const struct copied_run *piece = find_piece(copy, address);
    bool has_piece = piece < copy->pieces.items + copy->pieces.count;
    if (has_piece && piece->range.start <= address)
        return bytes_slice(copy->room, piece->offset + (address - piece->range.start),
                           piece->range.end - address);
    const struct target_mapping *mapping = target_find_mapping(target, address);
    if (!mapping || !mapping->readable)
        return (struct bytes){0};
    uint64_t count =
        min_u64(mapping->range.end, has_piece ? piece->range.start : UINT64_MAX) - address;
    if (!mapping->inode)
        return (struct bytes){(const uint8_t *)zeros, min_u64(count, ZERO_BYTES)};
    struct bytes file = copy->in_files[mapping - target->mappings.items];
    uint64_t offset = address - mapping->range.start;
    return bytes_slice(file, offset, min_u64(count, file.count - offset));
}

static bool copy_used_ranges(const struct target *target, struct range range,
                             struct range_vector *out)
{
    const struct copy *copy = (const struct copy *)target;
    for (const struct copied_run *piece = find_piece(copy, range.start);
         piece < copy->pieces.items + copy->pieces.count && piece->range.start < range.end; piece++)
        range_vector_push(out, range_common(piece->range, range));
    return !ranges_meet(&copy->incomplete, range);
}

static void copy_destroy(struct target *target)
{
    struct copy *copy = (struct copy *)target;
    VECTOR_EACH (file, &copy->files)
        bytes_unmap(file);
    bytes_vector_deinit(&copy->files);
    free(copy->in_files);
    range_vector_deinit(&copy->incomplete);
    copied_run_vector_deinit(&copy->pieces);
    bytes_unmap(&copy->room);
    free(copy);
}

static void plan_mapping(struct copy *copy, const struct target_mapping *mapping,
                         const struct range_vector *unwanted)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    bool is_of_module = copy->in_files[mapping - copy->target.mappings.items].count;
    const struct range *refused = ranges_find(unwanted, mapping->range.start);
    if (refused && refused->end >= mapping->range.end)
        return;
    if (strcmp(mapping->path, "[vdso]") == 0)
        range_vector_push(&used, mapping->range);
    else if ((target_mapping_is_data(mapping) || (mapping->readable && is_of_module)) &&
             !target_used_ranges(copy->stopped, mapping->range, &used))
        ranges_append(&copy->incomplete, mapping->range);
    if (unwanted->count)
        ranges_subtract(&used, unwanted);
    VECTOR_EACH (range, &used) {
        copied_run_vector_push(&copy->pieces, (struct copied_run){*range, copy->used_bytes});
        copy->used_bytes += range_size(*range);
    }
}

static void map_module_files(struct copy *copy, struct target *stopped)
{
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_modules(stopped, &modules);
    const struct target_mapping_vector *mappings = &stopped->mappings;
    VECTOR_EACH (module, &modules) {
        struct bytes file = {0};
        AUTO(error_destroy)
        struct error *error = module->live_path ? bytes_map_file(module->live_path, &file) : NULL;
        bytes_vector_push(&copy->files, file);
        for (size_t i = target_find_mapping(stopped, module->range.start) - mappings->items;
             i < mappings->count && mappings->items[i].range.start < module->range.end; i++) {
            uint64_t offset = mappings->items[i].file_offset;
            if (strcmp(mappings->items[i].path, module->path) == 0)
                copy->in_files[i] = bytes_slice(file, offset, file.count - offset);
        }
    }
}

/* A page that cannot be read, such as a guard, stays zeros. */
static void copy_slice(void *context, size_t slice)
{
    const struct copy *copy = context;
    uint64_t offset = slice * SLICE_BYTES, end = min_u64(offset + SLICE_BYTES, copy->used_bytes);
    const struct copied_run *piece = copy->pieces.items;
    for (piece += LOWER_BOUND(i, copy->pieces.count, piece[i].offset <= offset) - 1; offset < end;
         piece++) {
        uint64_t stop = min_u64(end, piece->offset + range_size(piece->range));
        for (; offset < stop; offset += offset < stop ? PAGE_BYTES : 0)
            offset += target_read(copy->stopped, piece->range.start + (offset - piece->offset),
                                  (void *)(copy->room.start + offset), stop - offset);
    }
}

static bool grow_room(struct bytes *room, uint64_t bytes)
{
    if (bytes <= room->count)
        return true;
    void *start = mremap((void *)room->start, room->count, bytes, MREMAP_MAYMOVE);
    if (start != MAP_FAILED)
        *room = (struct bytes){start, bytes};
    return start != MAP_FAILED;
}

struct error *target_copy(struct target *stopped, const struct range_vector *unwanted,
                          struct bytes *room, struct target **out)
{
    static const struct target_operations operations = {target_read_views, copy_used_ranges,
                                                        copy_destroy, copy_view};
    struct copy *copy = NEW(struct copy);
    AUTO(target_destroy) struct target *target = &copy->target;
    *copy = (struct copy){.target = {.operations = &operations,
                                     .pid = stopped->pid,
                                     .engine_address = stopped->engine_address},
                          .stopped = stopped,
                          .room = *room,
                          .in_files = NEW_ARRAY(struct bytes, stopped->mappings.count)};
    *room = (struct bytes){0};
    target_thread_vector_push_all(&target->threads, &stopped->threads);
    VECTOR_EACH (original, &stopped->mappings) {
        struct target_mapping mapping = *original;
        mapping.path = arena_string(&target->text, mapping.path, strlen(mapping.path));
        target_mapping_vector_push(&target->mappings, mapping);
    }
    map_module_files(copy, stopped);
    VECTOR_EACH (mapping, &target->mappings)
        plan_mapping(copy, mapping, unwanted);
    if (!grow_room(&copy->room, copy->used_bytes))
        return error_errno("cannot copy the memory of process %d", target->pid);
    parallel_for(align_up(copy->used_bytes, SLICE_BYTES) / SLICE_BYTES, copy_slice, copy);
    uint8_t byte;
    if (!copy->pieces.count || !target_read(stopped, copy->pieces.items[0].range.start, &byte, 1))
        return error_new("process %d was killed while dowse read its memory", target->pid);
    copy->stopped = NULL;
    *out = TAKE(target);
    return NULL;
}
