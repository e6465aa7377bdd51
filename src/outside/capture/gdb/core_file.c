#include "capture/gdb/core_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/ranges.h"
#include "capture/gdb/register_set.h"
#include "heaps/mirror.h"
#include "heaps/tracked.h"
#include "ledger/reader/ledger_image.h"
#include "report/text.h"

enum {
    THREADS_MAX = 1 << 16,
    /* Zeros that would fill more than this get no place in the file, not even a hole. */
    LONGEST_GAP_BYTES = 4 << 20,
    GAP_LEAD_BYTES = 256 << 10, /* but for these, in which a table may end */
    COPY_BYTES = 1 << 20,
    INITIAL_MXCSR = 0x1f80,
};

DEFINE_VECTOR(core_segment_vector, Elf64_Phdr)

struct core_writer {
    const struct watched *watched;
    struct target *target;
    bool is_traced;
    uint64_t request_address;
    struct dump_request request;
    struct buffer notes;
    struct core_segment_vector segments; /* their offsets count from the end of the notes */
    struct range_vector written;         /* the rest of a segment is a hole */
    uint64_t data_bytes;
};

static void core_writer_deinit(struct core_writer *writer)
{
    if (writer->target)
        target_destroy(writer->target);
    buffer_deinit(&writer->notes);
    core_segment_vector_deinit(&writer->segments);
    range_vector_deinit(&writer->written);
}

static void append_padded(struct buffer *out, const void *bytes, size_t count)
{
    buffer_append(out, bytes, count);
    while (out->count % 4)
        buffer_push(out, 0);
}

static void add_note(struct core_writer *writer, const char *owner, uint32_t type,
                     const void *contents, size_t bytes)
{
    Elf64_Nhdr header = {strlen(owner) + 1, bytes, type};
    buffer_append(&writer->notes, &header, sizeof header);
    append_padded(&writer->notes, owner, header.n_namesz);
    append_padded(&writer->notes, contents, bytes);
}

/* The engine uses xmm0 to xmm15, and leaves all other vector state in the processor. */
static void fetch_other_vectors(const struct core_writer *writer, struct core_thread *thread)
{
    uint8_t *own = thread->registers.vectors, area[DEBUG_VECTOR_BYTES] = {0};
    const uint32_t mxcsr = INITIAL_MXCSR;
    memcpy(own + offsetof(struct user_fpregs_struct, mxcsr), &mxcsr, sizeof mxcsr);
    if (!writer->is_traced || ptrace(PTRACE_GETREGSET, thread->tid, NT_X86_XSTATE,
                                     &(struct iovec){area, sizeof area}) != 0)
        return;
    memcpy(area + DEBUG_XMM_OFFSET, own + DEBUG_XMM_OFFSET,
           sizeof((struct user_fpregs_struct *)0)->xmm_space);
    area[DEBUG_PRESENT_OFFSET] |= own[DEBUG_PRESENT_OFFSET];
    memcpy(own, area, sizeof area);
}

static void add_thread(struct core_writer *writer, uint32_t index)
{
    struct core_thread thread;
    uint64_t address =
        writer->request_address + offsetof(struct dump_request, threads) + index * sizeof thread;
    if (target_read(writer->target, address, &thread, sizeof thread) != sizeof thread)
        return;
    struct elf_prstatus status = {.pr_info.si_signo = (int)writer->request.signal,
                                  .pr_cursig = (short)writer->request.signal,
                                  .pr_pid = (pid_t)thread.tid,
                                  .pr_fpvalid = true};
    struct target_thread shown = debuggee_target_thread(thread.tid, &thread.registers);
    memcpy(status.pr_reg, &shown.registers, sizeof shown.registers);
    add_note(writer, "CORE", NT_PRSTATUS, &status, sizeof status);
    if (index > 0)
        fetch_other_vectors(writer, &thread);
    uint8_t area[DEBUG_VECTOR_BYTES];
    size_t bytes = register_set_for_core(&thread.registers, area);
    add_note(writer, "CORE", NT_FPREGSET, area, sizeof(struct user_fpregs_struct));
    add_note(writer, "LINUX", NT_X86_XSTATE, area, bytes);
}

static void add_process(struct core_writer *writer)
{
    pid_t pid = writer->watched->pid;
    struct elf_prpsinfo process = {.pr_sname = 'R', .pr_pid = pid};
    text_copy(process.pr_fname, sizeof process.pr_fname,
              path_base(writer->watched->executable->path));
    const struct ledger_header *header = writer->watched->ledger->header;
    size_t length = min_u64(header->arguments_bytes, sizeof process.pr_psargs);
    for (size_t i = 0; i + 1 < length; i++)
        process.pr_psargs[i] = (char)(header->arguments[i] ?: ' ');
    add_note(writer, "CORE", NT_PRPSINFO, &process, sizeof process);
    uint8_t auxiliary[PAGE_BYTES];
    struct range place = writer->request.auxiliary_vector;
    add_note(writer, "CORE", NT_AUXV, auxiliary,
             target_read(writer->target, place.start, auxiliary,
                         min_u64(range_size(place), sizeof auxiliary)));
}

static bool is_file(const struct target_mapping *mapping)
{
    return mapping->path[0] == '/';
}

static void add_files(struct core_writer *writer)
{
    const struct target_mapping_vector *mappings = &writer->target->mappings;
    SCOPED(buffer_deinit) struct buffer note = {0}, paths = {0};
    const uint64_t start[] = {VECTOR_SUM(mapping, mappings, is_file(mapping)), PAGE_BYTES};
    buffer_append(&note, start, sizeof start);
    VECTOR_EACH (mapping, mappings) {
        const uint64_t words[] = {mapping->range.start, mapping->range.end,
                                  mapping->file_offset / PAGE_BYTES};
        if (!is_file(mapping))
            continue;
        buffer_append(&note, words, sizeof words);
        buffer_format(&paths, "%s%s%c", mapping->path, mapping->deleted ? " (deleted)" : "", 0);
    }
    buffer_append(&note, paths.items, paths.count);
    add_note(writer, "CORE", NT_FILE, note.items, note.count);
}

static void add_notes(struct core_writer *writer)
{
    add_process(writer);
    add_files(writer);
    for (uint32_t i = 0; i < min_u64(writer->request.thread_count, THREADS_MAX); i++)
        add_thread(writer, i);
    SCOPED(buffer_deinit) struct buffer image = {0};
    ledger_image_make(writer->watched->ledger, &image);
    add_note(writer, LEDGER_NOTE_OWNER, LEDGER_NOTE_TYPE, image.items, image.count);
}

/* What the program has kept out of cores with MADV_DONTDUMP, and the engine's cache. */
static struct range_vector list_undumped(pid_t tid)
{
    SCOPED(buffer_deinit) struct buffer text = files_text("/proc/%d/smaps", tid);
    struct range_vector ranges = {0};
    struct range last = {0}, next;
    for (char *rest = text.items, *line; (line = strsep(&rest, "\n"));) {
        if (sscanf(line, "%" SCNx64 "-%" SCNx64, &next.start, &next.end) == 2)
            last = next;
        else if (starts_with(line, "VmFlags:") && strstr(line, " dd"))
            ranges_append(&ranges, last);
    }
    return ranges;
}

static void add_segment(struct core_writer *writer, const struct target_mapping *mapping,
                        struct range range, uint64_t dumped_end)
{
    if (range.start == range.end)
        return;
    Elf64_Phdr segment = {.p_type = PT_LOAD,
                          .p_flags = (mapping->readable ? PF_R : 0) |
                                     (mapping->writable ? PF_W : 0) |
                                     (mapping->executable ? PF_X : 0),
                          .p_offset = writer->data_bytes,
                          .p_vaddr = range.start,
                          .p_filesz = dumped_end - range.start,
                          .p_memsz = range_size(range),
                          .p_align = PAGE_BYTES};
    core_segment_vector_push(&writer->segments, segment);
    writer->data_bytes += segment.p_filesz;
}

/* A long gap ends a segment, whose size in memory then covers it. */
static void add_sparse(struct core_writer *writer, const struct target_mapping *mapping,
                       struct range_vector *used)
{
    uint64_t start = mapping->range.start, dumped_end = start;
    VECTOR_EACH (part, used) {
        if (part->start - dumped_end > LONGEST_GAP_BYTES) {
            add_segment(writer, mapping, (struct range){start, part->start},
                        dumped_end + (dumped_end > start ? GAP_LEAD_BYTES : 0));
            start = part->start;
        }
        dumped_end = part->end;
        range_vector_push(&writer->written, *part);
    }
    if (mapping->readable && mapping->range.end - dumped_end <= LONGEST_GAP_BYTES)
        dumped_end = mapping->range.end;
    else if (mapping->readable && dumped_end > start)
        dumped_end += GAP_LEAD_BYTES;
    add_segment(writer, mapping, (struct range){start, mapping->range.end}, dumped_end);
}

/* As with the kernel, of a file that is unchanged only an ELF header goes in. */
static void add_mapping(struct core_writer *writer, const struct target_mapping *mapping,
                        bool is_undumped)
{
    struct range range = mapping->range, dumped = {range.start, range.start};
    bool has_own_pages = !is_file(mapping) || (mapping->shared && mapping->deleted);
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    char magic[SELFMAG] = "";
    if (!is_undumped && !target_mapping_is_device(mapping) && (has_own_pages || !mapping->shared))
        target_used_ranges(writer->target, range, &used);
    if (!is_undumped && has_own_pages && target_mapping_is_data(mapping)) {
        add_sparse(writer, mapping, &used);
        return;
    }
    if (strcmp(mapping->path, "[vdso]") == 0 || (used.count && is_file(mapping)))
        dumped = range;
    else if (is_file(mapping) && !mapping->shared && !mapping->file_offset &&
             !target_mapping_is_device(mapping) &&
             target_read(writer->target, range.start, magic, SELFMAG) &&
             memcmp(magic, ELFMAG, SELFMAG) == 0)
        dumped.end += PAGE_BYTES;
    add_segment(writer, mapping, range, dumped.end);
    if (range_size(dumped))
        range_vector_push(&writer->written, dumped);
}

static void plan(struct core_writer *writer)
{
    struct target *target = writer->target;
    const struct ledger_layout layout = writer->watched->ledger->header->layout;
    SCOPED(range_vector_deinit) struct range_vector grains = {0};
    SCOPED(range_vector_deinit) struct range_vector undumped = list_undumped(target->pid);
    mirror_hide(target, &layout, &grains);
    VECTOR_KEEP(mapping, &target->mappings,
                !tracked_is_ledger(mapping) &&
                    !range_contains(layout.own_table, mapping->range.start));
    VECTOR_EACH (mapping, &target->mappings)
        add_mapping(writer, mapping, ranges_find(&undumped, mapping->range.start));
}

struct buffer core_file_smaps(struct debuggee *debuggee)
{
    SCOPED(core_writer_deinit) struct core_writer writer = {0};
    AUTO(error_destroy) struct error *error = debuggee_open_target(debuggee, &writer.target);
    struct buffer text = {0};
    if (error)
        return text;
    writer.watched = debuggee->live->watched;
    plan(&writer);
    VECTOR_EACH (segment, &writer.segments)
        if (segment->p_filesz)
            buffer_format(&text, "%" PRIx64 "-%" PRIx64 " r%c%cp 0 00:00 0\nAnonymous: 4 kB\n",
                          segment->p_vaddr, segment->p_vaddr + segment->p_filesz,
                          segment->p_flags & PF_W ? 'w' : '-', segment->p_flags & PF_X ? 'x' : '-');
    return text;
}

static bool write_at(int fd, const void *bytes, size_t count, uint64_t offset)
{
    for (size_t done = 0; done < count;) {
        ssize_t step = pwrite(fd, (const char *)bytes + done, count - done, (off_t)(offset + done));
        if (step <= 0)
            return false;
        done += step;
    }
    return true;
}

/* A page that cannot be read stays a hole. */
static bool write_memory(const struct core_writer *writer, int fd, uint64_t data_offset)
{
    AUTO(free) char *piece = NEW_ARRAY(char, COPY_BYTES);
    const Elf64_Phdr *segment = writer->segments.items;
    VECTOR_EACH (part, &writer->written) {
        while (segment->p_vaddr + segment->p_memsz <= part->start)
            segment++;
        for (uint64_t address = part->start, count; address < part->end;
             address += count ?: PAGE_BYTES) {
            count = target_read(writer->target, address, piece,
                                min_u64(part->end - address, COPY_BYTES));
            if (!write_at(fd, piece, count,
                          data_offset + segment->p_offset + (address - segment->p_vaddr)))
                return false;
        }
    }
    return true;
}

/* All that comes before the memory. */
static struct buffer make_head(const struct core_writer *writer)
{
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = writer->segments.count + 1};
    Elf64_Phdr notes = {.p_type = PT_NOTE,
                        .p_offset = sizeof header + header.e_phnum * sizeof notes,
                        .p_filesz = writer->notes.count,
                        .p_align = 4};
    uint64_t data_offset = align_up(notes.p_offset + notes.p_filesz, PAGE_BYTES);
    struct buffer head = {0};
    buffer_append(&head, &header, sizeof header);
    buffer_append(&head, &notes, sizeof notes);
    VECTOR_EACH (each, &writer->segments) {
        Elf64_Phdr segment = *each;
        segment.p_offset += data_offset;
        buffer_append(&head, &segment, sizeof segment);
    }
    buffer_append(&head, writer->notes.items, writer->notes.count);
    while (head.count < data_offset)
        buffer_push(&head, 0);
    return head;
}

static struct error *write_file(const struct core_writer *writer, const char *path)
{
    if (writer->segments.count + 1 >= PN_XNUM)
        return error_new("the process has too many mappings");
    SCOPED(buffer_deinit) struct buffer head = make_head(writer);
    uint64_t bytes = head.count + writer->data_bytes;
    if (bytes > writer->request.limit_bytes)
        return error_new("it would have %s, and the hard limit of 'ulimit -c' is %s",
                         text_size(bytes).text, text_size(writer->request.limit_bytes).text);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return error_new("it would have %s, which is more than 'ulimit -f' allows",
                         text_size(bytes).text);
    AUTO(free) char *scratch = memory_format("%s.XXXXXX", path);
    AUTO(close) int fd = mkostemp(scratch, O_CLOEXEC);
    if (fd >= 0 && write_at(fd, head.items, head.count, 0) &&
        write_memory(writer, fd, head.count) && ftruncate(fd, (off_t)bytes) == 0 &&
        rename(scratch, path) == 0)
        return NULL;
    struct error *error = error_errno("cannot write %s", path);
    if (fd >= 0)
        unlink(scratch);
    return error;
}

/* ptrace serves only for the upper halves of the other threads' vector registers, and their x87. */
static struct error *open_process(struct core_writer *writer)
{
    const struct watched *watched = writer->watched;
    if (watched->ledger->header->has_other_pids)
        return error_new("the process is in another PID namespace");
    error_destroy(target_stop_process(watched->pid, &(struct stop_rule){0}, &writer->target));
    writer->is_traced = writer->target;
    struct error *error =
        writer->is_traced ? NULL : target_open_process(watched->pid, &writer->target);
    if (error)
        return error;
    if (target_read(writer->target, writer->request_address, &writer->request,
                    sizeof writer->request) != sizeof writer->request)
        return error_new("dowse may not read the memory of process %d", watched->pid);
    if (!writer->request.limit_bytes)
        return error_new("the hard limit of 'ulimit -c' is 0");
    if (!writer->request.is_dumpable)
        return error_new("the program has forbidden that, or has changed its user");
    return NULL;
}

char *core_file_write(const struct watched *watched, uint64_t request_address)
{
    SCOPED(core_writer_deinit)
    struct core_writer writer = {watched, .request_address = request_address};
    AUTO(error_destroy) struct error *error = open_process(&writer);
    AUTO(free) char *path = NULL;
    if (!error) {
        uint32_t tid =
            target_word(writer.target, request_address + offsetof(struct dump_request, threads));
        path = core_file_choose_path(watched, tid, writer.request.signal);
        plan(&writer);
        add_notes(&writer);
        error = write_file(&writer, path);
    }
    struct buffer text = {0};
    if (error) {
        text_format_safe(&text, "There is no core file: %s.", error->message);
        return buffer_text(&text);
    }
    text_format_safe(&text, "The core file is %s. To look at it, or to save its heap:", path);
    buffer_format(&text, "\n  gdb ");
    text_append_quoted(&text, watched->executable->path);
    buffer_push(&text, ' ');
    text_append_quoted(&text, path);
    buffer_format(&text, "\n  dowse snapshot ");
    text_append_quoted(&text, path);
    return buffer_text(&text);
}
