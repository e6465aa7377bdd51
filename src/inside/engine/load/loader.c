#include "engine/load/loader.h"

#include <linux/prctl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/cache/regions.h"
#include "engine/load/modules.h"
#include "engine/message.h"
#include "ledger/writer/writer.h"

enum {
    STACK_BYTES_MAX = 1 << 30
};

static struct range stack, auxiliary_vector;

/** What the auxiliary vector and /proc say of a mapped file. */
struct loaded {
    uint64_t bias, entry, headers;
    struct range span;
    bool wants_executable_stack;
};

static uint64_t map_or_die(uint64_t address, uint64_t bytes, int protection, int flags, int fd,
                           uint64_t offset)
{
    long result = RAW_SYSCALL(mmap, address, bytes, protection, MAP_PRIVATE | flags, fd, offset);
    if (result < 0)
        message_fatal("the program's segments cannot be mapped");
    return result;
}

static void reserve(const struct image *image, struct loaded *loaded)
{
    struct range span = {UINT64_MAX, 0};
    uint64_t alignment = PAGE_BYTES;
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->header.e_phnum; s++) {
        if (s->p_type != PT_LOAD)
            continue;
        span.start = min_u64(span.start, align_down(s->p_vaddr, PAGE_BYTES));
        span.end = max_u64(span.end, align_up(s->p_vaddr + s->p_memsz, PAGE_BYTES));
        if (__builtin_popcountll(s->p_align) == 1)
            alignment = max_u64(alignment, s->p_align);
    }
    uint64_t bytes = range_size(span);
    if (image->header.e_type == ET_EXEC) {
        map_or_die(span.start, bytes, PROT_NONE, MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    } else {
        bytes += alignment - PAGE_BYTES;
        loaded->bias = map_or_die(0, bytes, PROT_NONE, MAP_ANONYMOUS, -1, 0) - span.start;
    }
    /* Nothing else maps memory meanwhile, and the gaps between segments are to stay free. */
    RAW_SYSCALL(munmap, loaded->bias + span.start, bytes);
    loaded->bias = align_up(loaded->bias, alignment);
    loaded->span = (struct range){loaded->bias + span.start, loaded->bias + span.end};
}

static struct range map_segment(int fd, const Elf64_Phdr *segment, uint64_t bias, int protection)
{
    uint64_t address = bias + segment->p_vaddr, file_end = address + segment->p_filesz;
    struct range pages = {align_down(address, PAGE_BYTES),
                          align_up(address + segment->p_memsz, PAGE_BYTES)};
    uint64_t zeros = segment->p_filesz ? align_up(file_end, PAGE_BYTES) : pages.start;
    if (segment->p_filesz)
        map_or_die(pages.start, zeros - pages.start, protection, MAP_FIXED, fd,
                   align_down(segment->p_offset, PAGE_BYTES));
    if (segment->p_memsz > segment->p_filesz && zeros > file_end && (protection & PROT_WRITE))
        memset((void *)file_end, 0, zeros - file_end);
    if (zeros < pages.end)
        map_or_die(zeros, pages.end - zeros, protection, MAP_FIXED | MAP_ANONYMOUS, -1, 0);
    return pages;
}

static struct loaded map_image(const struct image *image, bool is_loader)
{
    struct loaded loaded = {0};
    reserve(image, &loaded);
    loaded.entry = loaded.bias + image->header.e_entry;
    const Elf64_Phdr *code = NULL;
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->header.e_phnum; s++) {
        if (s->p_type == PT_GNU_STACK)
            loaded.wants_executable_stack = s->p_flags & PF_X;
        if (s->p_type != PT_LOAD)
            continue;
        int protection = (s->p_flags & (PF_R | PF_X) ? PROT_READ : 0) |
                         (s->p_flags & PF_W ? PROT_WRITE : 0) | (s->p_flags & PF_X ? PROT_EXEC : 0);
        regions_map(map_segment(image->fd, s, loaded.bias, protection), protection, false);
        if (image->header.e_phoff - s->p_offset < s->p_filesz)
            loaded.headers = loaded.bias + s->p_vaddr + (image->header.e_phoff - s->p_offset);
        if (!code && (s->p_flags & PF_X))
            code = s;
    }
    if (code)
        modules_add_mapping(align_down(loaded.bias + code->p_vaddr, PAGE_BYTES), image->fd,
                            align_down(code->p_offset, PAGE_BYTES), is_loader);
    return loaded;
}

uint64_t loader_stack_floor(uint64_t address)
{
    return range_contains(stack, address) ? stack.start : address;
}

struct range loader_auxiliary_vector(void)
{
    return auxiliary_vector;
}

static void prepare_stack(uint64_t top, bool is_executable)
{
    stack.end = align_up(top, PAGE_BYTES);
    stack.start =
        stack.end -
        align_down(min_u64(ledger_writer_limit(RLIMIT_STACK), STACK_BYTES_MAX), PAGE_BYTES);
    if (!is_executable)
        return;
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    RAW_SYSCALL(mprotect, stack.end - PAGE_BYTES, PAGE_BYTES, protection | PROT_GROWSDOWN);
    regions_protect(stack, protection);
}

/** The stack is laid out twice: once to measure it, with `words` NULL, and then in earnest. */
struct layout {
    uint64_t *words;
    char *text;
    size_t word_count, text_bytes;
};

static void put_word(struct layout *layout, uint64_t word)
{
    if (layout->words)
        layout->words[layout->word_count] = word;
    layout->word_count++;
}

static uint64_t text_end(const struct layout *layout)
{
    return (uintptr_t)layout->text + layout->text_bytes;
}

static void put_text(struct layout *layout, const char *text)
{
    size_t bytes = strlen(text) + 1;
    put_word(layout, text_end(layout));
    if (layout->words)
        memcpy(layout->text + layout->text_bytes, text, bytes);
    layout->text_bytes += bytes;
}

static void put_list(struct layout *layout, char **list)
{
    while (*list)
        put_text(layout, *list++);
    put_word(layout, 0);
}

static void put_arguments(struct layout *layout, const struct program_launch *launch,
                          const struct start_values *values)
{
    put_word(layout, 0);
    for (unsigned i = launch->prefix_count; i--;)
        put_text(layout, launch->prefix[i]);
    if (launch->prefix_count)
        put_text(layout, values->path);
    put_list(layout, values->arguments + (launch->prefix_count > 0));
    if (layout->words)
        layout->words[0] = layout->word_count - 2;
}

struct mapped {
    const struct program_launch *launch;
    const struct start_values *values;
    struct loaded program, interpreter;
};

static uint64_t auxiliary_value(const struct mapped *mapped, const Elf64_auxv_t *own)
{
    switch (own->a_type) {
    case AT_PHDR:
        return mapped->program.headers;
    case AT_PHNUM:
        return mapped->launch->program.header.e_phnum;
    case AT_BASE:
        return mapped->interpreter.bias;
    case AT_ENTRY:
        return mapped->program.entry;
    default:
        return own->a_un.a_val;
    }
}

static void lay_out(struct layout *layout, const struct mapped *mapped, struct prctl_mm_map *map)
{
    map->arg_start = text_end(layout);
    put_arguments(layout, mapped->launch, mapped->values);
    map->arg_end = map->env_start = text_end(layout);
    put_list(layout, mapped->values->environment);
    map->env_end = text_end(layout);
    size_t first = layout->word_count;
    const Elf64_auxv_t *own = mapped->values->auxiliary;
    do {
        put_word(layout, own->a_type);
        if (own->a_type == AT_EXECFN)
            put_text(layout, mapped->values->path);
        else
            put_word(layout, auxiliary_value(mapped, own));
    } while (own++->a_type != AT_NULL);
    map->auxv = (__u64 *)((uintptr_t)layout->words + 8 * first);
    map->auxv_size = 8 * (layout->word_count - first);
}

/* So that ps and /proc show the program. The engine never uses brk, so the real one is its too. */
static void describe_process(struct prctl_mm_map *map, const struct mapped *mapped)
{
    map->start_code = map->start_data = mapped->program.span.start;
    map->end_code = map->end_data = mapped->program.span.end;
    map->start_brk = map->brk = RAW_SYSCALL(brk, 0);
    map->exe_fd = -1;
    RAW_SYSCALL(prctl, PR_SET_MM, PR_SET_MM_MAP, (long)map, sizeof *map);
    RAW_SYSCALL(prctl, PR_SET_NAME, (long)path_base(mapped->values->path));
}

void loader_load(const struct program_launch *launch, const struct start_values *values,
                 struct engine_thread *thread)
{
    struct mapped mapped = {launch, values, .program = map_image(&launch->program, false)};
    if (launch->interpreter.fd >= 0)
        mapped.interpreter = map_image(&launch->interpreter, true);
    for (const Elf64_auxv_t *own = values->auxiliary; own->a_type != AT_NULL; own++)
        if (own->a_type == AT_SYSINFO_EHDR)
            modules_add_vdso(own->a_un.a_val);
    prepare_stack(values->stack_top, mapped.program.wants_executable_stack);

    struct prctl_mm_map map;
    struct layout sizes = {0};
    lay_out(&sizes, &mapped, &map);
    uint64_t text = values->stack_top - sizes.text_bytes;
    map.start_stack = align_down(text - 8 * sizes.word_count, 16);
    lay_out(&(struct layout){.words = (uint64_t *)map.start_stack, .text = (char *)text}, &mapped,
            &map);
    describe_process(&map, &mapped);
    auxiliary_vector = range_at((uintptr_t)map.auxv, map.auxv_size);
    thread->registers[RSP] = map.start_stack;
    thread->rip = launch->interpreter.fd >= 0 ? mapped.interpreter.entry : mapped.program.entry;
}
