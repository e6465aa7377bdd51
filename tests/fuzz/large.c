/* The targets whose input is a list of edits. */
#include <string.h>
#include <unistd.h>

#include "capture/run/watched.h"
#include "capture/snapshot/snapshot_recording.h"
#include "fuzz.h"
#include "ledger/reader/cost_reader.h"
#include "recording/container.h"
#include "recording/file.h"
#include "report/findings/errors_report.h"
#include "report/profile/summary.h"

static const struct {
    const char *file, *commands[12];
} readings[] = {
    {"check.dowse",
     {"report", "errors", "errors --json", "leaks", "top --tree", "html -o page",
      "export --format sarif", "export --format valgrind-xml", "export --format massif",
      "export --format pprof -o out", "merge -o out"}},
    {"usage.dowse",
     {"report", "advice", "top", "top --json", "export --format dhat", "html -o page"}},
    {"calls.dowse",
     {"costs --graph", "costs --instructions", "export --format callgrind", "html -o page",
      "diff calls.dowse"}},
    {"snapshot.dowse",
     {"report", "holders", "census", "why true", "html -o page", "export --format heapsnapshot",
      "diff snapshot.dowse"}},
    {"haskell.dowse", {"report", "holders", "why true", "thunks", "duplicates", "pinned"}},
    {"watch.dowse", {"report", "census", "export --format hp", "html -o page"}},
    {"merged.dowse", {"report", "report --json", "leaks"}},
};

static struct unpacked {
    struct container *file;
    struct buffer payloads;
    struct base base;
} unpacked[ARRAY_COUNT(readings)];

static void unpack(struct unpacked *out, const char *path)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    fuzz_require(container_open(path, &out->file));
    VECTOR_EACH (chunk, &out->file->chunks) {
        fuzz_require(container_read(out->file, chunk->name, &payload));
        buffer_append(&out->payloads, payload.items, payload.count);
    }
    out->base = base_over(out->payloads.items, out->payloads.count);
}

static void pack(const struct unpacked *from, const char *path)
{
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    const char *next = from->payloads.items;
    unlink(path);
    fuzz_require(container_writer_create(path, CONTAINER_VERSION, &writer));
    VECTOR_EACH (chunk, &from->file->chunks) {
        fuzz_require(container_write(writer, chunk->name, next, chunk->plain_bytes));
        next += chunk->plain_bytes;
    }
    fuzz_require(container_writer_commit(writer));
}

void fuzz_recording(struct bytes input)
{
    if (input.count < 2)
        return;
    size_t which = input.start[0] % ARRAY_COUNT(readings), count = 0;
    while (readings[which].commands[count])
        count++;
    struct unpacked *recording = &unpacked[which];
    if (!recording->file)
        unpack(recording, readings[which].file);
    base_edit(&recording->base, bytes_slice(input, 2, input.count - 2), false);
    pack(recording, "input");
    base_restore(&recording->base);
    const char *command = readings[which].commands[input.start[1] % count];
    AUTO(free) char *line = memory_format("%s input", command);
    fuzz_command(strcmp(command, "why true") == 0 ? "why input true" : line);
}

static struct module_cache cache;

static void require_valid(const struct recording *recording)
{
    const char *invalid = recording_find_invalid(recording);
    if (invalid)
        fuzz_require(error_new("dowse made a recording that it would refuse, for %s", invalid));
}

/* @base maps the ledger, or a file that is read with it. */
static void record_ledger(const char *path, struct base *base, struct bytes edits)
{
    base_edit(base, edits, false);
    struct ledger *ledger = ledger_open(path);
    if (ledger) {
        ledger->header->pid = getpid();
        AUTO(watched_destroy)
        struct watched *watched = watched_create(ledger, &cache, &(struct snapshot_plan){0}, 1000);
        AUTO(recording_destroy) struct recording *recording = NULL;
        fuzz_require(watched_record_so_far(watched, "it is fuzzed", false, &recording));
        require_valid(recording);
        summary_print(stdout, recording, &(struct report_style){0});
        SCOPED(page_deinit) struct page page = page_init(recording, &(struct report_style){0});
        errors_print(&page, SIZE_MAX);
        page_write(&page, stdout);
    }
    base_restore(base);
    if (cache.modules.count > 32) { /* each edit of a module's identity opens it anew */
        module_cache_deinit(&cache);
        cache = (struct module_cache){0};
    }
}

void fuzz_ledger(struct bytes input)
{
    static const char *const paths[] = {"./run.ledger", "./check.ledger", "./usage.ledger"};
    static struct base bases[ARRAY_COUNT(paths)];
    size_t which = input.count ? input.start[0] % ARRAY_COUNT(paths) : 0;
    if (!bases[which].start)
        bases[which] = base_map(paths[which]);
    record_ledger(paths[which], &bases[which], bytes_slice(input, 1, input.count - 1));
}

void fuzz_costs(struct bytes input)
{
    static struct base base;
    if (!base.start) {
        struct ledger *ledger = ledger_open("./calls.ledger");
        AUTO(free) char *path = cost_file_path(ledger);
        base = base_map(path);
        ledger_close(ledger);
    }
    record_ledger("./calls.ledger", &base, input);
}

static void snapshot_core(struct base *base, const char *path, struct bytes edits, bool near_ends)
{
    if (!base->start)
        *base = base_map(path);
    base_edit(base, edits, near_ends);
    SCOPED(snapshot_source_deinit) struct snapshot_source source;
    AUTO(recording_destroy) struct recording *recording = NULL;
    struct error *error = snapshot_source_open_core(&source, path, NULL);
    error_destroy(error
                      ?: snapshot_recording_create(&source, &(struct snapshot_options){0}, &cache,
                                                   &recording));
    if (recording)
        require_valid(recording);
    base_restore(base);
}

static struct base c_core, haskell_core;

/* Its headers and notes lie at its two ends. */
void fuzz_core(struct bytes input)
{
    snapshot_core(&c_core, "c.core", input, true);
}

void fuzz_glibc(struct bytes input)
{
    snapshot_core(&c_core, "c.core", input, false);
}

void fuzz_ghc(struct bytes input)
{
    snapshot_core(&haskell_core, "haskell.core", input, false);
}

void fuzz_elf(struct bytes input)
{
    static struct base base;
    if (!base.start)
        base = base_map("program");
    base_edit(&base, input, false);
    AUTO(symbolizer_destroy) struct symbolizer *symbolizer = NULL;
    error_destroy(
        symbolizer_open(&(struct module_identity){"program", .image = {base.start, base.count}},
                        NULL, &symbolizer));
    for (uint64_t address = 0x1000; symbolizer && address < 0x1800; address += 23)
        symbolizer_lookup(symbolizer, address);
    if (symbolizer)
        symbolizer_advice(symbolizer);
    base_restore(&base);
}
