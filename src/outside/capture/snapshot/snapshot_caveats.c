/* Says what a snapshot lacks or may have wrong, and what can be trusted all the same. */
#include "capture/snapshot/stages.h"

#include <inttypes.h>
#include <string.h>

#include "ledger/layout/command.h"
#include "names/elf/elf_file.h"
#include "target/core.h"

#define GAP(job, ...) recording_add_unchecked((job)->recording, "all of the heap", __VA_ARGS__)

static uint64_t missing_bytes(const struct snapshot_source *source)
{
    return source->is_core ? target_core_missing_bytes(source->target) : 0;
}

void snapshot_caveats_of_source(const struct snapshot_job *job)
{
    const struct snapshot_source *source = job->source;
    if (missing_bytes(source))
        GAP(job,
            "the core is truncated: it is cut short, and its last %" PRIu64
            " bytes are missing (see 'ulimit -c', and "
            "the room on its disk). The paths that are shown are real, but blocks and roots are "
            "missing, and a block that is called lost may not be.",
            missing_bytes(source));
    if (!source->target->threads.count)
        recording_warn(
            job->recording,
            "The missing part has the core's lists of threads and files, so no root has a name.");
    VECTOR_EACH (file, &job->files)
        if ((*file)->failure)
            recording_warn(job->recording, "%s: %s Blocks and pointers are not affected.%s",
                           basename((*file)->path), (*file)->failure,
                           source->is_core
                               ? " --sysroot names a folder with the files that were loaded."
                               : "");
    if (source->is_unsettled && source->counters)
        recording_warn(
            job->recording,
            "A thread was inside the allocator. Its block may be missing, and what that points "
            "to may be called lost.");
    if (source->counters && source->counters->header.era_count == LEDGER_ERAS_MAX)
        recording_warn(job->recording,
                       "The process has had %d snapshots, and later ones start no new era.",
                       LEDGER_ERAS_MAX);
}

/* The name of an allocator that the program uses besides or in place of glibc's, or NULL. */
static const char *find_other_allocator(const struct snapshot_job *job)
{
    for (size_t i = 0; i < job->files.count; i++) {
        struct known_module *file = job->files.items[i];
        const char *name = basename(file->path);
        if (known_module_trait(file, HOLDS_ALLOCATOR))
            return known_module_trait(file, HOLDS_ALLOCATOR);
        /* Older loaders have a malloc for their own start, and the tracker passes each call on. */
        if (file->symbolizer && !untracked_is_libc(&job->modules.items[i]) &&
            !starts_with(name, "ld-") && !strstr(name, "dowse-tracker") &&
            elf_segments_export(symbolizer_file(file->symbolizer), "malloc"))
            return name;
    }
    return NULL;
}

static struct error *note_allocator(const struct snapshot_job *job, size_t block_count,
                                    bool has_mappings)
{
    const char *other = find_other_allocator(job);
    bool has_libc = VECTOR_ANY(module, &job->modules, untracked_is_libc(module));
    if (block_count && other)
        GAP(job,
            "the program has another allocator too (%s), whose memory counts among its own "
            "mappings. Only glibc's blocks are checked for leaks.",
            other);
    if (block_count)
        return NULL;
    if (job->source->is_core &&
        VECTOR_ANY(module, &job->modules, strcmp(path_base(module->path), ENGINE_FILE_NAME) == 0))
        return error_new("the program ran under dowse's engine, whose heap can be read only from "
                         "a core that 'dowse check --stop-on-error' has written");
    if (has_mappings && (other || !has_libc)) {
        GAP(job,
            "the program's allocator is %s, and only glibc's can be read from outside. Its "
            "memory counts among the program's own mappings, so sizes include what is free, and "
            "no leak is found. If it is a shared library, start the program with 'dowse run' to "
            "see its blocks.",
            other ?: "unknown");
        return NULL;
    }
    if (other && !has_libc)
        return error_new(
            "the program's C library is not glibc, and the allocator in %s is unknown: only "
            "glibc's can be read",
            other);
    if (other)
        return error_new(
            "the program's allocator is %s, and only glibc's can be read from outside; "
            "if it is a shared library, start the program with 'dowse run' and take "
            "the snapshot then",
            other);
    if (missing_bytes(job->source))
        return error_new("the core is cut short before any of the heap: its last %" PRIu64
                         " bytes are missing; see 'ulimit -c', and the room on its disk",
                         missing_bytes(job->source));
    if (!has_libc)
        return error_new("the program's allocator is unknown: it has no heap of glibc's malloc, "
                         "which is the only one that can be read from outside");
    if (!has_mappings)
        recording_warn(job->recording, "The program holds nothing from malloc.");
    return NULL;
}

static void note_damage(const struct snapshot_job *job, const struct untracked_findings *findings)
{
    const struct chunk_damage *first = &findings->first_damage;
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text,
                  "some of it was overwritten. The heap is damaged: malloc's header at 0x%" PRIx64,
                  first->address);
    if (first->preceding.end)
        buffer_format(&text, ", right after the block of %" PRIu64 " bytes at 0x%" PRIx64 ",",
                      range_size(first->preceding), first->preceding.start);
    buffer_format(&text, " was overwritten");
    if (findings->damage_count > 1)
        buffer_format(&text, ", and %" PRIu64 " more", findings->damage_count - 1);
    GAP(job,
        "%s. %" PRIu64 " bytes could not be split into blocks and count as roots; the blocks "
        "around them may be wrong, and the rest can be trusted. %s",
        buffer_text(&text), findings->skipped_bytes,
        job->source->is_unsettled ? "A thread may only have been inside malloc: try again."
                                  : "'dowse check' finds the write.");
}

static bool has_missed_some(const struct untracked_findings *findings)
{
    return findings->seen_bytes + PAGE_BYTES < findings->owned_bytes || findings->missing_bytes;
}

bool snapshot_knows_other_memory(const struct snapshot_job *job,
                                 const struct untracked_findings *findings)
{
    if (!job->source->tracker_memory.count &&
        VECTOR_ANY(module, &job->modules,
                   strstr(module->path, "dowse-tracker") ||
                       strcmp(path_base(module->path), ENGINE_FILE_NAME) == 0))
        return false;
    return !findings->damage_count && !has_missed_some(findings) && !missing_bytes(job->source);
}

struct error *snapshot_caveats_of_walk(const struct snapshot_job *job,
                                       const struct untracked_findings *findings,
                                       size_t block_count, bool has_mappings)
{
    bool is_cut = missing_bytes(job->source);
    if (findings->damage_count)
        note_damage(job, findings);
    if (findings->broken_free_block && !findings->damage_count && !is_cut)
        GAP(job,
            "some of it was overwritten. The heap is damaged: the block at 0x%" PRIx64
            " was written to after it was freed, "
            "or was freed twice. Other freed blocks of its size may be called lost; the rest "
            "can be trusted. 'dowse check' finds the cause.",
            findings->broken_free_block);
    if (block_count && !findings->has_main_arena)
        recording_warn(
            job->recording,
            "malloc's own state is %s, so some small blocks that were freed may be counted.",
            is_cut ? "in the missing part" : "damaged");
    else if (has_missed_some(findings))
        GAP(job,
            "%" PRIu64 " of malloc's %" PRIu64 " bytes could not be found or read. The blocks "
            "in them are missing.",
            findings->owned_bytes - min_u64(findings->seen_bytes, findings->owned_bytes) +
                findings->missing_bytes,
            findings->owned_bytes);
    return note_allocator(job, block_count, has_mappings);
}
