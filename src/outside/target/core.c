#include "target/core.h"

#include <gelf.h>
#include <sys/procfs.h>

#include "base/elf_note.h"
#include "base/map.h"

/* Where the bytes of one mapping are. */
struct backing {
    struct target_mapping mapping;
    struct bytes dumped;  /* its start, as far as the core has it */
    uint64_t dump_bytes;  /* how much of it a whole core would have */
    struct bytes in_file; /* its start, as far as its file has it */
};

DEFINE_VECTOR(backing_vector, struct backing)
DEFINE_CLEANUP(elf_end, Elf)

struct core {
    struct target target;
    struct bytes image;
    struct backing_vector backings; /* one for each of the target's mappings */
    struct bytes_vector files;      /* mapped */
    struct bytes notes;             /* the last segment of them */
    uint64_t missing_bytes;
};

/* What the notes say, besides the threads. */
struct core_notes {
    struct bytes files, auxiliary;
    char name[16];
};

static const struct backing *find_backing(const struct target *target, uint64_t address)
{
    const struct target_mapping *mapping = target_find_mapping(target, address);
    const struct core *core = (const struct core *)target;
    return mapping ? &core->backings.items[mapping - target->mappings.items] : NULL;
}

static struct bytes core_view(const struct target *target, uint64_t address)
{
    const struct backing *backing = find_backing(target, address);
    if (!backing)
        return (struct bytes){0};
    uint64_t offset = address - backing->mapping.range.start;
    struct bytes source = offset < backing->dump_bytes ? backing->dumped : backing->in_file;
    return bytes_slice(source, offset, source.count - offset);
}

static bool core_used_ranges(const struct target *target, struct range range,
                             struct range_vector *out)
{
    for (const struct backing *backing = find_backing(target, range.start);
         backing && range.start < range.end; backing = find_backing(target, range.start)) {
        uint64_t end = min_u64(range.end, backing->mapping.range.start + backing->dumped.count);
        if (range.start < end)
            range_vector_push(out, (struct range){range.start, end});
        range.start = backing->mapping.range.end;
    }
    return true;
}

static void core_destroy(struct target *target)
{
    struct core *core = (struct core *)target;
    VECTOR_EACH (file, &core->files)
        bytes_unmap(file);
    bytes_vector_deinit(&core->files);
    backing_vector_deinit(&core->backings);
    bytes_unmap(&core->image);
    free(core);
}

/* As much as @image has of the part at @offset. */
static struct bytes part_of(struct bytes image, uint64_t offset, uint64_t count)
{
    return bytes_slice(image, offset, min_u64(count, image.count - min_u64(offset, image.count)));
}

static bool copy_note(const struct elf_note *note, uint32_t type, void *out, size_t bytes)
{
    return note->type == type && note->contents.count >= bytes &&
           memcpy(out, note->contents.start, bytes);
}

static void read_notes(struct target *target, struct bytes segment, struct core_notes *out)
{
    struct cursor in = bytes_cursor(segment, 0);
    for (struct elf_note note; elf_note_next(&in, &note);) {
        struct elf_prstatus status;
        struct elf_prpsinfo process;
        struct user_fpregs_struct vectors;
        if (strcmp(note.owner, "CORE") != 0)
            continue;
        if (copy_note(&note, NT_PRSTATUS, &status, sizeof status)) {
            struct target_thread thread = {.tid = status.pr_pid};
            memcpy(&thread.registers, status.pr_reg, sizeof thread.registers);
            target_thread_vector_push(&target->threads, thread);
        } else if (copy_note(&note, NT_FPREGSET, &vectors, sizeof vectors)) {
            if (target->threads.count)
                memcpy(target->threads.items[target->threads.count - 1].vector_words,
                       vectors.xmm_space, sizeof vectors.xmm_space);
        } else if (copy_note(&note, NT_PRPSINFO, &process, sizeof process)) {
            target->pid = process.pr_pid;
            memcpy(out->name, process.pr_fname, sizeof out->name - 1);
        } else if (note.type == NT_FILE) {
            out->files = note.contents;
        } else if (note.type == NT_AUXV) {
            out->auxiliary = note.contents;
        }
    }
}

static void add_segment(struct core *core, const GElf_Phdr *segment)
{
    struct backing backing = {
        .mapping = {.range = {segment->p_vaddr, segment->p_vaddr + segment->p_memsz},
                    .path = "",
                    .readable = segment->p_flags & PF_R,
                    .writable = segment->p_flags & PF_W,
                    .executable = segment->p_flags & PF_X},
        .dump_bytes = min_u64(segment->p_filesz, segment->p_memsz),
    };
    backing.dumped = part_of(core->image, segment->p_offset, backing.dump_bytes);
    core->missing_bytes += backing.dump_bytes - backing.dumped.count;
    if (backing.mapping.range.start < backing.mapping.range.end)
        backing_vector_push(&core->backings, backing);
}

/* The kernel lists every mapping as a segment too. gcore lists only those that it dumps. */
static void add_files(struct core *core, struct bytes note)
{
    struct map by_start = {0};
    for (size_t i = 0; i < core->backings.count; i++)
        map_intern(&by_start, core->backings.items[i].mapping.range.start, 0, i);
    struct cursor in = bytes_cursor(note, 0);
    uint64_t count = min_u64(cursor_fixed(&in, 8), note.count), page_bytes = cursor_fixed(&in, 8);
    struct cursor paths = bytes_cursor(note, 16 + 24 * count);
    for (const char *path; count-- && (path = cursor_string(&paths));) {
        struct range range;
        range.start = cursor_fixed(&in, 8);
        range.end = cursor_fixed(&in, 8);
        uint64_t file_offset = cursor_fixed(&in, 8) * page_bytes;
        if (range.start >= range.end)
            continue;
        struct backing undumped = {.mapping = {.range = range, .readable = true}};
        struct target_mapping *mapping =
            &backing_vector_intern(&core->backings, &by_start, range.start, 0, undumped)->mapping;
        mapping->file_offset = file_offset;
        target_set_path(&core->target, mapping, path);
    }
    map_deinit(&by_start);
}

DEFINE_ORDER(compare_backings, struct backing, mapping.range.start)

/* None unless the file starts as the first mapping of it does in the core. */
static struct bytes map_same_file(struct core *core, const struct backing *first,
                                  const char *sysroot)
{
    struct bytes page = part_of(first->dumped, 0, PAGE_BYTES), file = {0};
    if (page.count < SELFMAG || memcmp(page.start, ELFMAG, SELFMAG) != 0)
        return file;
    AUTO(free) char *path = memory_format("%s%s", sysroot ?: "", first->mapping.path);
    error_destroy(bytes_map_file(path, &file));
    struct bytes start = part_of(file, 0, page.count);
    if (start.count && bytes_equal(start, part_of(page, 0, start.count)))
        bytes_vector_push(&core->files, file);
    else
        bytes_unmap(&file);
    return file;
}

/* For the mappings that gcore leaves out, whose permissions it does not record. */
static bool is_code_in(struct bytes file, uint64_t file_offset)
{
    AUTO(elf_end) Elf *elf = elf_memory((char *)file.start, file.count);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            align_down(segment.p_offset, PAGE_BYTES) == file_offset)
            return true;
    return false;
}

static void list_mappings(struct core *core, const char *sysroot)
{
    VECTOR_SORT(&core->backings, compare_backings);
    struct bytes file = {0};
    const char *file_path = "";
    VECTOR_EACH (backing, &core->backings) {
        struct target_mapping *mapping = &backing->mapping;
        if (mapping->path[0] && !mapping->file_offset && backing->dumped.count) {
            file = map_same_file(core, backing, sysroot);
            file_path = mapping->path;
        }
        if (file.count && strcmp(mapping->path, file_path) == 0) {
            backing->in_file = part_of(file, mapping->file_offset, range_size(mapping->range));
            if (!backing->dump_bytes && mapping->readable)
                mapping->executable |= is_code_in(file, mapping->file_offset);
        }
        target_mapping_vector_push(&core->target.mappings, *mapping);
    }
}

static void label_kernel_mappings(struct target *target, struct bytes auxiliary)
{
    struct cursor in = bytes_cursor(auxiliary, 0);
    for (uint64_t key; (key = cursor_fixed(&in, 8)) != AT_NULL;) {
        const struct target_mapping *mapping = target_find_mapping(target, cursor_fixed(&in, 8));
        if (mapping && (key == AT_SYSINFO_EHDR || key == AT_RANDOM))
            target->mappings.items[mapping - target->mappings.items].path =
                key == AT_RANDOM ? "[stack]" : "[vdso]";
    }
}

static struct error *open_core(const char *path, const char *sysroot, bool needs_notes,
                               struct target **out)
{
    static const struct target_operations operations = {target_read_views, core_used_ranges,
                                                        core_destroy, core_view};
    struct core *core = NEW(struct core);
    AUTO(target_destroy) struct target *target = &core->target;
    target->operations = &operations;
    struct error *error = bytes_map_file(path, &core->image);
    if (error)
        return error;
    elf_version(EV_CURRENT);
    AUTO(elf_end) Elf *elf = elf_memory((char *)core->image.start, core->image.count);
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || header.e_type != ET_CORE)
        return error_new("%s is not a core file; if it is compressed, unpack it first", path);
    if (header.e_machine != EM_X86_64 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return error_new("%s is not the core of an x86-64 process", path);
    struct core_notes notes = {0};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            add_segment(core, &segment);
        if (segment.p_type != PT_NOTE)
            continue;
        core->notes = part_of(core->image, segment.p_offset, segment.p_filesz);
        read_notes(target, core->notes, &notes);
    }
    if ((!target->threads.count || !notes.files.count) && (needs_notes || !core->missing_bytes))
        return error_new("%s is cut short or damaged: its list of threads or of files is missing",
                         path);
    add_files(core, notes.files);
    list_mappings(core, sysroot);
    label_kernel_mappings(target, notes.auxiliary);
    /* A core starts with the thread that took the signal, and names only the process. */
    if (target_put_main_thread_first(target))
        memcpy(target->threads.items->name, notes.name, sizeof notes.name);
    *out = TAKE(target);
    return NULL;
}

struct error *target_open_core(const char *path, const char *sysroot, struct target **out)
{
    return open_core(path, sysroot, true, out);
}

struct error *target_salvage_core(const char *path, const char *sysroot, struct target **out)
{
    return open_core(path, sysroot, false, out);
}

uint64_t target_core_missing_bytes(const struct target *target)
{
    return ((const struct core *)target)->missing_bytes;
}

struct bytes target_core_note(const struct target *target, const char *owner)
{
    struct cursor in = bytes_cursor(((const struct core *)target)->notes, 0);
    for (struct elf_note note; elf_note_next(&in, &note);)
        if (strcmp(note.owner, owner) == 0)
            return note.contents;
    return (struct bytes){0};
}
