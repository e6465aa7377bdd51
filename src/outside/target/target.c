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
    for (size_t wanted = 0, count = 0; count == wanted && range.end - range.start >= 8;) {
        wanted = min_u64((range.end - range.start) / 8, 1 << 17);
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

bool target_mapping_is_data(const struct target_mapping *mapping)
{
    const char *path = mapping->path;
    if (!mapping->readable)
        return false;
    if (!path[0] || starts_with(path, "[anon") || strcmp(path, "[heap]") == 0 ||
        strcmp(path, "[stack]") == 0)
        return true;
    /* Shared anonymous memory goes by /dev/zero. */
    bool is_device = starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/") &&
                     strcmp(path, "/dev/zero") != 0;
    bool is_large = mapping->range.end - mapping->range.start > LARGEST_SHARED_BYTES;
    if (path[0] != '/' || is_device)
        return false;
    /* A static C library write-protects some of its variables once it has set them. */
    if (!mapping->writable)
        return !mapping->shared && !mapping->executable && mapping->file_offset && !is_large;
    return !mapping->shared || !is_large || mapping->deleted;
}
