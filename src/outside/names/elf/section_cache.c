/* Decompressed debug sections, kept between runs in $XDG_CACHE_HOME/dowse/sections.
 *
 * An entry is named by a hash of the compressed bytes, since one build ID covers files with
 * different contents (before and after dwz, say). It holds the section and then its checksum.
 * Nothing here fails: a damaged entry is a miss, and an unwritable cache is left alone. */
#include "names/elf/inflate.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"

enum {
    SMALLEST_ENTRY_BYTES = 128 << 10, /* a smaller section inflates as fast as it is found */
    CACHE_LIMIT_BYTES = 1 << 30,
};

char *section_cache_path(struct bytes compressed, size_t count)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    bool has_cache = cache && cache[0] == '/';
    const char *root = has_cache ? cache : getenv("HOME");
    if (count < SMALLEST_ENTRY_BYTES || count > CACHE_LIMIT_BYTES / 2 || !root || root[0] != '/')
        return NULL;
    XXH128_hash_t hash = XXH3_128bits(compressed.start, compressed.count);
    return memory_format("%s%s/dowse/sections/%016" PRIx64 "%016" PRIx64, root,
                         has_cache ? "" : "/.cache", hash.high64, hash.low64);
}

/* Seeded with the name, so that the right contents under a wrong name fail too. */
static uint64_t checksum(const char *path, struct bytes contents)
{
    const char *name = basename(path);
    return XXH3_64bits_withSeed(contents.start, contents.count, XXH3_64bits(name, strlen(name)));
}

struct bytes section_cache_find(const char *path, size_t count)
{
    struct bytes entry;
    error_destroy(bytes_map_file(path, &entry));
    struct cursor in = bytes_cursor(entry, count);
    uint64_t stored = cursor_fixed(&in, sizeof stored);
    if (in.failed || stored != checksum(path, bytes_slice(entry, 0, count)))
        bytes_unmap(&entry);
    else
        utimensat(AT_FDCWD, path, NULL, 0);
    return entry;
}

static void make_directories(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static int compare_newest_first(const FTSENT **a, const FTSENT **b)
{
    return compare_u64((*b)->fts_statp->st_mtime, (*a)->fts_statp->st_mtime);
}

static void make_room(char *directory, uint64_t needed_bytes)
{
    FTS *listing = fts_open((char *[]){directory, NULL}, FTS_LOGICAL, compare_newest_first);
    if (!listing)
        return;
    for (FTSENT *entry; (entry = fts_read(listing));) {
        if (entry->fts_info == FTS_D && entry->fts_level > FTS_ROOTLEVEL)
            fts_set(listing, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F)
            continue;
        needed_bytes += entry->fts_statp->st_size;
        if (needed_bytes > CACHE_LIMIT_BYTES)
            unlink(entry->fts_path);
    }
    fts_close(listing);
}

void section_cache_store(char *path, struct bytes contents)
{
    AUTO(free) char *directory = memory_format("%.*s", (int)(basename(path) - path), path);
    AUTO(free) char *temporary = memory_format("%s.XXXXXX", path);
    make_directories(path);
    AUTO(close) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return;
    make_room(directory, contents.count);
    uint64_t sum = checksum(path, contents);
    struct iovec parts[] = {{(void *)contents.start, contents.count}, {&sum, sizeof sum}};
    if (writev(fd, parts, 2) != (ssize_t)(contents.count + sizeof sum) ||
        rename(temporary, path) != 0)
        unlink(temporary);
}
