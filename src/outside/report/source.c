#include "report/source.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "report/text.h"

enum {
    MOST_FILE_BYTES = 64 << 20,
    MOST_CHARACTERS = 88
};

DEFINE_CLEANUP(fclose, FILE)

static bool is_source(const char *path, uint64_t *changed_unix_us)
{
    /* A relative path was relative to the build, and here it could name another file. Files in
     * /proc claim to be regular and empty, and reading some of them waits. */
    struct stat status;
    if (!path || path[0] != '/' || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0 || status.st_size > MOST_FILE_BYTES)
        return false;
    *changed_unix_us = (uint64_t)status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000;
    return true;
}

bool source_read(struct buffer *out, const char *path, uint64_t *changed_unix_us)
{
    if (!is_source(path, changed_unix_us))
        return false;
    AUTO(error_destroy) struct error *error = buffer_read_file(out, path);
    return !error;
}

bool source_append_line(struct buffer *out, const char *path, uint32_t line,
                        uint64_t *changed_unix_us)
{
    AUTO(fclose) FILE *file = line && is_source(path, changed_unix_us) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    AUTO(free) char *text = NULL;
    size_t capacity = 0;
    while (line--)
        if (getline(&text, &capacity, file) < 0)
            return false;
    char *start = text + strspn(text, " \t\r\n"), *end = start + strlen(start);
    while (end > start && strchr(" \t\r\n", end[-1]))
        *--end = '\0';
    for (char *tab = start; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    text_append_clipped(out, start, MOST_CHARACTERS);
    return *start;
}
