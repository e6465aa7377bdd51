/* Names roots without types: by symbol, by the frame or register of a thread, or by mapping. */
#include "capture/snapshot/stages.h"

#include <inttypes.h>
#include <string.h>

#include "capture/snapshot/data_starts.h"
#include "heaps/glibc/glibc_threads.h"
#include "names/elf/elf_file.h"
#include "target/frames.h"
#include "target/thread_locals.h"

enum {
    /* So many pointers so close together are taken for an array, and share a name. */
    LEAST_ARRAY_ROOTS = 32,
    LONGEST_ARRAY_GAP_BYTES = 1024,
    FIRST_VECTOR_REGISTER = 17,
};

/* The variable, frame or mapping that a root lies in. */
struct root_place {
    struct range range; /* all roots in here share it */
    uint32_t holder;
    uint32_t stem;   /* the text of its first word; other words add their offset from `origin` */
    uint64_t origin; /* or 0 if they do not */
    uint64_t variable_end; /* for data without a symbol, where its code shows that; else 0 */
    bool is_weak;
    bool is_in_libc;
};

struct root_namer {
    const struct snapshot_job *job;
    const struct target *target;
    struct strings *strings;
    struct target_frame_vector frames; /* those with some stack, by address */
    struct thread_locals_vector locals;
    struct map threads_by_tid;
    struct u64_vector *data_starts; /* by module, once they are needed */
};

static const struct target_thread *thread_of(const struct root_namer *namer, uint32_t tid)
{
    uint32_t index = map_find(&namer->threads_by_tid, tid, 0);
    return index == NO_INDEX ? NULL : &namer->target->threads.items[index];
}

/* "<WHAT DETAIL, thread worker>". A thread that was never named has the name of the process. */
static uint32_t name_in_thread(struct root_namer *namer, const char *what, const char *detail,
                               uint32_t tid)
{
    const struct target_thread *thread = thread_of(namer, tid);
    if (tid == (uint32_t)namer->target->pid)
        return strings_format(namer->strings, "<%s%s, main thread>", what, detail);
    const struct target_thread *first = thread_of(namer, namer->target->pid);
    if (thread && thread->name[0] && (!first || strcmp(thread->name, first->name) != 0))
        return strings_format(namer->strings, "<%s%s, thread %s>", what, detail, thread->name);
    return strings_format(namer->strings, "<%s%s, thread %" PRIu32 ">", what, detail, tid);
}

static struct root_name name_register(struct root_namer *namer, const struct heap_root *root)
{
    AUTO(free)
    char *name = root->address < FIRST_VECTOR_REGISTER
                     ? memory_string(dwarf_register_names[root->address])
                     : memory_format("xmm%" PRIu64, root->address - FIRST_VECTOR_REGISTER);
    uint32_t text = name_in_thread(namer, "register ", name, root->tid);
    return (struct root_name){.holder = text, .text = text};
}

static struct root_place plain_place(struct range range, uint32_t name)
{
    return (struct root_place){.range = range, .holder = name, .stem = name};
}

static struct range word_at(uint64_t address)
{
    return range_at(address, 8);
}

static bool is_in_tracker(const struct root_namer *namer, const struct target_frame *frame)
{
    const struct ledger_copy *counters = namer->job->source->counters;
    return counters && range_contains(counters->header.layout.tracker, frame->pc);
}

static bool find_frame(struct root_namer *namer, uint64_t address, struct root_place *out)
{
    const struct target_frame *frame = VECTOR_FIND_RANGE(&namer->frames, stack, address);
    if (!frame)
        return false;
    /* The frames in which a thread waits lie over dead ones, and leave much of those unwritten. */
    struct range range = frame->stack;
    bool is_weak =
        is_in_tracker(namer, frame) || untracked_is_libc(&namer->job->modules.items[frame->module]);
    while (is_in_tracker(namer, frame) && frame + 1 < namer->frames.items + namer->frames.count &&
           frame[1].stack.start == frame->stack.end)
        frame++;
    const struct target_module *module = &namer->job->modules.items[frame->module];
    struct symbolizer *symbolizer = namer->job->files.items[frame->module]->symbolizer;
    uint64_t offset = frame->pc - module->bias;
    struct code_place code =
        symbolizer ? symbolizer_lookup(symbolizer, offset) : (struct code_place){0};
    const char *function = code.frame_count ? code.frames[code.frame_count - 1].function : NULL;
    AUTO(free)
    char *unnamed =
        memory_format("%s+0x%" PRIx64, basename(module->path), code.function_start ?: offset);
    *out = plain_place(range, name_in_thread(namer, "frame of ", function ?: unnamed,
                                             namer->target->threads.items[frame->thread].tid));
    out->is_weak = is_weak;
    return true;
}

static bool find_tls_symbol(const struct elf_file *file, uint32_t table, uint64_t offset,
                            struct elf_symbol *out)
{
    struct elf_symbols symbols = file ? elf_file_symbols(file, table) : (struct elf_symbols){0};
    for (size_t i = 0; i < symbols.count; i++) {
        *out = elf_symbols_get(&symbols, i);
        if (out->type == STT_TLS && out->section != SHN_UNDEF &&
            offset - out->address < out->size_bytes)
            return true;
    }
    return false;
}

static bool find_thread_local(struct root_namer *namer, uint64_t address, struct root_place *out)
{
    const struct thread_locals *block = VECTOR_FIND_RANGE(&namer->locals, range, address);
    if (!block)
        return false;
    const struct known_module *file = namer->job->files.items[block->module];
    struct module_files files =
        file->symbolizer ? symbolizer_files(file->symbolizer) : (struct module_files){0};
    uint64_t offset = address - block->range.start;
    struct elf_symbol symbol;
    if (!find_tls_symbol(files.module, SHT_SYMTAB, offset, &symbol) &&
        !find_tls_symbol(files.debug, SHT_SYMTAB, offset, &symbol) &&
        !find_tls_symbol(files.module, SHT_DYNSYM, offset, &symbol)) {
        *out = plain_place(block->range, strings_format(namer->strings, "<thread-locals of %s>",
                                                        basename(file->path)));
    } else {
        uint64_t start = block->range.start + symbol.address;
        *out = plain_place(
            range_at(start, symbol.size_bytes),
            strings_intern(namer->strings, symbolizer_decode(file->symbolizer, symbol.name)));
    }
    out->origin = out->range.start;
    return true;
}

/* A path begins at the word itself, but the owner is the variable that seems to hold it. */
static struct root_place place_without_symbol(struct root_namer *namer, uint32_t index,
                                              uint64_t address)
{
    const struct target_module *module = &namer->job->modules.items[index];
    struct symbolizer *symbolizer = namer->job->files.items[index]->symbolizer;
    const char *file_name = basename(module->path);
    uint64_t offset = address - module->bias;
    struct root_place place = plain_place(
        word_at(address), strings_format(namer->strings, "%s+0x%" PRIx64, file_name, offset));
    if (!symbolizer)
        return place;
    struct u64_vector *starts = &namer->data_starts[index];
    if (!starts->count) {
        u64_vector_push(starts, 0); /* so that code without references is searched only once */
        data_starts_find(symbolizer_file(symbolizer), starts);
    }
    struct range around = data_starts_around(symbolizer_file(symbolizer), starts, offset);
    struct variable other;
    if (starts->count == 1 || symbolizer_variable(symbolizer, around.start, &other))
        return place;
    place.holder = strings_format(namer->strings, "%s+0x%" PRIx64, file_name, around.start);
    place.variable_end = module->bias + around.end;
    return place;
}

static bool find_global(struct root_namer *namer, uint64_t address, struct root_place *out)
{
    uint32_t index = target_module_find(&namer->job->modules, address);
    if (index == NO_INDEX)
        return false;
    const struct target_module *module = &namer->job->modules.items[index];
    struct symbolizer *symbolizer = namer->job->files.items[index]->symbolizer;
    struct variable variable;
    if (symbolizer && symbolizer_variable(symbolizer, address - module->bias, &variable) &&
        variable.size_bytes) {
        uint64_t start = module->bias + variable.start;
        *out = plain_place(range_at(start, variable.size_bytes),
                           strings_intern(namer->strings, variable.name));
        out->origin = start;
    } else {
        *out = place_without_symbol(namer, index, address);
    }
    out->is_in_libc = untracked_is_libc(module) && strstr(module->path, ".so");
    return true;
}

static bool find_control_block(struct root_namer *namer, uint64_t address, struct root_place *out)
{
    VECTOR_EACH (thread, &namer->target->threads) {
        struct range block = range_at(thread->registers.fs_base, GLIBC_THREAD_BYTES);
        if (range_contains(block, address)) {
            *out = plain_place(block, name_in_thread(namer, "control block", "", thread->tid));
            return true;
        }
    }
    return false;
}

static struct root_place find_place(struct root_namer *namer, const struct heap_root *root)
{
    uint64_t address = root->address;
    struct root_place place;
    if (find_thread_local(namer, address, &place) || find_frame(namer, address, &place) ||
        find_global(namer, address, &place) || find_control_block(namer, address, &place))
        return place;
    if (root->kind == ROOT_STACK) {
        /* Below the stack pointer there are mostly leftovers of calls that have returned. */
        const struct target_thread *thread = thread_of(namer, root->tid);
        place = plain_place(word_at(address), name_in_thread(namer, "stack", "", root->tid));
        place.is_weak = thread && address < thread->registers.rsp;
        return place;
    }
    const struct target_mapping *mapping = target_find_mapping(namer->target, address);
    if (strcmp(mapping->path, "[stack]") == 0) {
        place = plain_place(mapping->range, name_in_thread(namer, "stack", "", namer->target->pid));
        place.is_weak = !thread_of(namer, namer->target->pid); /* it has ended */
        return place;
    }
    uint64_t end = min_u64(align_up(address + 1, PAGE_BYTES), mapping->range.end);
    /* The main thread's blocks share a mapping with others, so each word near one is looked up. */
    bool has_threads = VECTOR_ANY(thread, &namer->target->threads,
                                  range_contains(mapping->range, thread->registers.fs_base));
    struct range range = has_threads ? word_at(address) : (struct range){address, end};
    if (mapping->path[0] && mapping->path[0] != '[')
        return plain_place(range, strings_format(namer->strings, "<mapping of %s>", mapping->path));
    /* They merge and move as a program grows, so they are one holder. */
    return (struct root_place){.range = range,
                               .holder = strings_intern(namer->strings, ANONYMOUS_MAPPINGS),
                               .stem = strings_format(namer->strings,
                                                      "<anonymous mapping at 0x%" PRIx64 ">",
                                                      mapping->range.start)};
}

/* Without a symbol, only the spacing of the roots shows where an array in a module's data ends. */
static size_t count_array(struct root_namer *namer, const struct heap_root *first,
                          const struct heap_root *end, const struct root_place *place)
{
    uint32_t module = target_module_find(&namer->job->modules, first->address);
    if (!place->origin && module == NO_INDEX)
        return 0;
    const struct heap_root *root = first + 1;
    for (; root < end && root->kind != ROOT_REGISTER &&
           root->address - root[-1].address <= LONGEST_ARRAY_GAP_BYTES;
         root++) {
        const struct target_module *home = &namer->job->modules.items[place->origin ? 0 : module];
        struct symbolizer *symbolizer =
            place->origin ? NULL : namer->job->files.items[module]->symbolizer;
        struct variable variable;
        if (!range_contains(place->origin ? place->range : home->range, root->address) ||
            (place->variable_end && root->address >= place->variable_end) ||
            (symbolizer && symbolizer_variable(symbolizer, root->address - home->bias, &variable)))
            break;
    }
    return root - first >= LEAST_ARRAY_ROOTS ? (size_t)(root - first) : 0;
}

DEFINE_ORDER(compare_frames, struct target_frame, stack.start)

static void survey_threads(struct root_namer *namer)
{
    VECTOR_EACH (thread, &namer->target->threads)
        map_intern(&namer->threads_by_tid, thread->tid, 0, thread - namer->target->threads.items);
    target_list_thread_locals(namer->target, &namer->job->modules, &namer->locals);
    target_list_frames(namer->target, &namer->job->modules, &namer->frames);
    VECTOR_KEEP(frame, &namer->frames, frame->stack.start < frame->stack.end);
    VECTOR_SORT(&namer->frames, compare_frames);
}

void snapshot_roots_name(const struct snapshot_job *job, struct snapshot *snapshot)
{
    struct root_namer namer = {job, job->source->target, .strings = &job->recording->strings};
    survey_threads(&namer);
    namer.data_starts = NEW_ARRAY(struct u64_vector, job->modules.count);
    const struct heap_root_vector *roots = &snapshot->graph.roots;
    root_name_vector_reserve(&snapshot->root_names, roots->count);
    struct root_place place = {0};
    for (size_t i = 0; i < roots->count; i = snapshot->root_names.count) {
        const struct heap_root *root = &roots->items[i];
        if (root->kind == ROOT_REGISTER) {
            root_name_vector_push(&snapshot->root_names, name_register(&namer, root));
            continue;
        }
        if (!range_contains(place.range, root->address))
            place = find_place(&namer, root);
        size_t count = count_array(&namer, root, roots->items + roots->count, &place);
        const char *stem =
            recording_text(job->recording, count && place.variable_end ? place.holder : place.stem);
        struct root_name name = {
            .holder = place.holder, .text = place.stem, .is_weak = place.is_weak};
        /* What the C library has of the program's memory is lent to it, or is left over. */
        name.frame = place.is_in_libc;
        if (count)
            name.text = strings_format(namer.strings, "%s[i]", stem);
        else if (place.origin && place.origin != root->address)
            name.text =
                strings_format(namer.strings, "%s+%" PRIu64, stem, root->address - place.origin);
        for (count = max_u64(count, 1); count > 0; count--)
            root_name_vector_push(&snapshot->root_names, name);
    }
    target_frame_vector_deinit(&namer.frames);
    thread_locals_vector_deinit(&namer.locals);
    map_deinit(&namer.threads_by_tid);
    for (size_t i = 0; i < job->modules.count; i++)
        u64_vector_deinit(&namer.data_starts[i]);
    free(namer.data_starts);
}
