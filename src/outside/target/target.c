#include "target/target.h"

#include <string.h>

#include "base/text.h"

void target_destroy(struct target *target)
{
    struct target common = *target;
    target->operations->destroy(target);
    target_thread_vector_deinit(&common.threads);
    target_mapping_vector_deinit(&common.mappings);
    arena_deinit(&common.text);
}

uint64_t target_word(const struct target *target, uint64_t address)
{
    uint64_t word;
    return target_read(target, address, &word, sizeof word) == sizeof word ? word : 0;
}

const struct target_mapping *target_find_mapping(const struct target *target, uint64_t address)
{
    return VECTOR_FIND_RANGE(&target->mappings, range, address);
}

struct u64_vector target_read_words(const struct target *target, struct range range)
{
    struct u64_vector words = {0};
    for (size_t wanted = 0, count = 0; count == wanted && range_size(range) >= 8;) {
        wanted = min_u64(range_size(range) / 8, 1 << 17);
        u64_vector_reserve(&words, wanted);
        count = target_read(target, range.start, words.items + words.count, wanted * 8) / 8;
        words.count += count;
        range.start += count * 8;
    }
    return words;
}

void target_set_path(struct target *target, struct target_mapping *mapping, const char *text)
{
    static const char suffix[] = " (deleted)";
    size_t length = strlen(text), suffix_length = strlen(suffix);
    mapping->deleted = length > suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
    mapping->path =
        arena_string(&target->text, text, length - (mapping->deleted ? suffix_length : 0));
}

struct target_thread *target_put_main_thread_first(struct target *target)
{
    struct target_thread *found = VECTOR_FIND(thread, &target->threads, thread->tid == target->pid);
    if (!found)
        return NULL;
    struct target_thread main_thread = *found;
    *found = target->threads.items[0];
    target->threads.items[0] = main_thread;
    return target->threads.items;
}

size_t target_read_views(const struct target *target, uint64_t address, void *out, size_t bytes)
{
    size_t done = 0;
    for (struct bytes view; done < bytes && (view = target_view(target, address + done)).count;) {
        size_t count = min_u64(bytes - done, view.count);
        memcpy((char *)out + done, view.start, count);
        done += count;
    }
    return done;
}

/* Anonymous shared memory goes by /dev/zero. */
bool target_mapping_is_device(const struct target_mapping *mapping)
{
    const char *path = mapping->path;
    if (starts_with(path, "/dev/"))
        return !starts_with(path, "/dev/shm/") && !starts_with(path, "/dev/hugepages/") &&
               strcmp(path, "/dev/zero") != 0;
    return path[0] && path[0] != '/' && path[0] != '[';
}

bool target_mapping_is_data(const struct target_mapping *mapping)
{
    const char *path = mapping->path;
    if (!path[0] || starts_with(path, "[anon") || strcmp(path, "[heap]") == 0 ||
        strcmp(path, "[stack]") == 0)
        return true;
    if (path[0] != '/' || target_mapping_is_device(mapping))
        return false;
    if (mapping->writable)
        return true;
    if (mapping->executable)
        return false;
    /* Shared memory has a name that was never there, or one in /dev. Other files are only read. */
    if (mapping->shared)
        return mapping->deleted || starts_with(path, "/dev/");
    /* A static C library write-protects some of its variables once it has set them. */
    return mapping->file_offset && range_size(mapping->range) <= LARGEST_SHARED_BYTES;
}
