#include "capture/gdb/proc_files.h"

#include <string.h>

#include "base/files.h"
#include "capture/gdb/core_file.h"
#include "capture/gdb/packets.h"

#define NO_SUCH_FILE "F-1,2"

/* NULL unless @path is one of those that are served. */
static const char *name_of(const char *path, int pid)
{
    static const char *const names[] = {"maps", "smaps",   "status",
                                        "stat", "cmdline", "coredump_filter"};
    AUTO(free) char *folder = memory_format("/proc/%d/", pid);
    for (size_t i = 0; i < ARRAY_COUNT(names) && starts_with(path, folder); i++)
        if (strcmp(path_base(path), names[i]) == 0)
            return names[i];
    return NULL;
}

static struct buffer contents_of(struct debuggee *debuggee, const char *name)
{
    if (strcmp(name, "smaps") == 0) {
        struct buffer text = core_file_smaps(debuggee);
        /* Without this file, gdb would go by `maps`. */
        buffer_format(&text, "%s", text.count ? "" : "0-0 ---p 0 00:00 0\n");
        return text;
    }
    /* A main thread that has ended has no mappings to show. */
    uint32_t task = strcmp(name, "maps") == 0 ? debuggee->stop.tid : (uint32_t)debuggee->pid;
    return files_text("/proc/%u/%s", task, name);
}

/* A gdb that has no root of its own asks for a made-up name, to see whether it should fetch the
 * program and its libraries too. An empty reply says no. */
static void open_file(struct proc_files *files, struct debuggee *debuggee, struct cursor *in,
                      struct buffer *reply)
{
    const uint8_t *comma = memchr(in->next, ',', cursor_remaining(in));
    size_t count = comma ? (size_t)(comma - in->next) : 0;
    struct cursor digits = cursor_over(cursor_bytes(in, count), count);
    SCOPED(buffer_deinit) struct buffer path = {0};
    packet_read_hex(&digits, &path);
    const char *name = name_of(buffer_text(&path), debuggee->pid);
    files->is_served |= *buffer_text(&path) == '/';
    files->is_declined = !files->is_served;
    buffer_deinit(&files->contents);
    if (name)
        files->contents = contents_of(debuggee, name);
    if (files->is_served)
        buffer_format(reply, "%s", files->contents.count ? "F1" : NO_SUCH_FILE);
}

static void read_file(const struct proc_files *files, struct cursor *in, struct buffer *reply)
{
    packet_number(in);
    packet_expect(in, ",");
    uint64_t count = min_u64(packet_number(in), PACKET_BYTES_MAX / 4);
    packet_expect(in, ",");
    uint64_t offset = min_u64(packet_number(in), files->contents.count);
    count = min_u64(count, files->contents.count - offset);
    buffer_format(reply, "F%zx;", (size_t)count);
    if (count)
        buffer_append(reply, files->contents.items + offset, count);
}

void proc_files_answer(struct proc_files *files, struct debuggee *debuggee, struct cursor *in,
                       struct buffer *reply)
{
    if (packet_skip(in, "open:"))
        open_file(files, debuggee, in, reply);
    else if (packet_skip(in, "pread:"))
        read_file(files, in, reply);
    else if (packet_skip(in, "close:"))
        buffer_format(reply, "F0");
}
