#include "target/frames.h"

#include <string.h>

#include "unwind/step.h"

enum {
    /* Only signal frames can lead in a circle. */
    MOST_SIGNAL_FRAMES = 256,
    LARGEST_TABLES_BYTES = 1 << 30,
};

/* A module's unwind tables in dowse's memory. They hold only relative addresses. */
struct tables {
    bool was_read;
    void *bytes;
    uint64_t shift; /* an address here less the target's */
    struct cfi_module module;
};

struct target_unwinder {
    const struct target *target;
    const struct target_module_vector *modules;
    struct tables *tables; /* for each module */
};

/* .eh_frame lies in the segment of its header, which has its relative address at offset 4. */
static void read_tables(const struct target *target, const struct target_module *module,
                        struct tables *tables)
{
    const Elf64_Phdr *header = target_module_segment(module, PT_GNU_EH_FRAME);
    for (size_t i = 0; header && !tables->bytes && i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        if (segment->p_type != PT_LOAD || header->p_vaddr - segment->p_vaddr >= segment->p_filesz)
            continue;
        uint64_t address = module->bias + header->p_vaddr;
        uint64_t start = min_u64(address, address + 4 + (int32_t)target_word(target, address + 4));
        size_t count = min_u64(module->bias + segment->p_vaddr + segment->p_filesz - start,
                               LARGEST_TABLES_BYTES);
        tables->bytes = memory_sparse_array(count, 1);
        count = target_read(target, start, tables->bytes, count);
        tables->shift = (uintptr_t)tables->bytes - start;
        tables->module = (struct cfi_module){{start + tables->shift, start + tables->shift + count},
                                             .eh_frame_hdr = address + tables->shift};
    }
}

struct target_unwinder *target_unwinder_create(const struct target *target,
                                               const struct target_module_vector *modules)
{
    struct target_unwinder *unwinder = NEW(struct target_unwinder);
    *unwinder = (struct target_unwinder){target, modules, NEW_ARRAY(struct tables, modules->count)};
    return unwinder;
}

void target_unwinder_destroy(struct target_unwinder *unwinder)
{
    for (size_t i = 0; i < unwinder->modules->count; i++)
        free(unwinder->tables[i].bytes);
    free(unwinder->tables);
    free(unwinder);
}

/* Only its file says where a static program has its tables, since it has no .eh_frame_hdr. */
static void read_unindexed_tables(const struct target *target, const struct target_module *module,
                                  struct tables *tables)
{
    struct range eh_frame = target_module_find_section(target, module, ".eh_frame");
    size_t count = min_u64(range_size(eh_frame), LARGEST_TABLES_BYTES);
    if (!count)
        return;
    /* The index lies after the copy, and needs as much room. */
    tables->bytes = memory_sparse_array(count, 2);
    tables->shift = (uintptr_t)tables->bytes - eh_frame.start;
    tables->module.memory = range_at((uintptr_t)tables->bytes,
                                     target_read(target, eh_frame.start, tables->bytes, count));
    cfi_make_index(&tables->module, tables->module.memory,
                   (struct cfi_pair *)((char *)tables->bytes + count));
}

static const struct tables *tables_at(struct target_unwinder *unwinder, uint64_t pc)
{
    uint32_t module = target_module_find(unwinder->modules, pc);
    if (module == NO_INDEX)
        return NULL;
    struct tables *tables = &unwinder->tables[module];
    const struct target_module *loaded = &unwinder->modules->items[module];
    if (!tables->was_read)
        (target_module_segment(loaded, PT_GNU_EH_FRAME) ? read_tables : read_unindexed_tables)(
            unwinder->target, loaded, tables);
    tables->was_read = true;
    return tables;
}

bool target_unwinder_row(struct target_unwinder *unwinder, uint64_t pc, struct cfi_row *out)
{
    const struct tables *tables = tables_at(unwinder, pc);
    return tables && cfi_find_row(&tables->module, pc + tables->shift, out);
}

struct range target_unwinder_function(struct target_unwinder *unwinder, uint64_t pc)
{
    const struct tables *tables = tables_at(unwinder, pc);
    struct range code;
    if (!tables || !cfi_find_function(&tables->module, pc + tables->shift, &code))
        return (struct range){0};
    return (struct range){code.start - tables->shift, code.end - tables->shift};
}

static bool read_word(const void *target, uint64_t address, uint64_t *out)
{
    return target_read(target, address, out, sizeof *out) == sizeof *out;
}

/* Takes the step with rules that give each saved register's address in place of its value. */
static void note_saves(struct unwind_frame state, struct cfi_row row, uint64_t *saved_at)
{
    bool is_saved[CFI_RIP];
    for (unsigned i = 0; i < CFI_RIP; i++) {
        uint8_t *how = &row.registers[i].how;
        is_saved[i] = *how == CFI_AT_OFFSET || *how == CFI_AT_EXPRESSION;
        if (is_saved[i])
            *how = *how == CFI_AT_OFFSET ? CFI_IS_OFFSET : CFI_IS_EXPRESSION;
    }
    unwind_step(&state, &row);
    for (unsigned i = 0; i < CFI_RIP; i++)
        saved_at[i] = is_saved[i] ? state.registers[i] : saved_at[i];
}

bool target_unwind(struct target_unwinder *unwinder, uint32_t thread, const uint64_t *registers,
                   bool is_interrupted, struct target_frame_vector *out)
{
    const struct other_memory memory = {read_word, unwinder->target};
    struct unwind_frame state = {.interrupted = is_interrupted, .other = &memory};
    memcpy(state.registers, registers, sizeof state.registers);
    uint64_t saved_at[CFI_REGISTER_COUNT] = {0};
    for (unsigned signal_frames = 0; signal_frames < MOST_SIGNAL_FRAMES;) {
        uint64_t pc = unwind_frame_pc(&state), sp = state.registers[CFI_RSP];
        struct target_frame frame = {thread,
                                     target_module_find(unwinder->modules, pc),
                                     pc,
                                     {sp, sp},
                                     .is_interrupted = state.interrupted};
        memcpy(frame.registers, state.registers, sizeof frame.registers);
        memcpy(frame.saved_at, saved_at, sizeof saved_at);
        struct cfi_row row;
        bool has_row = target_unwinder_row(unwinder, pc, &row);
        if (has_row)
            note_saves(state, row, saved_at);
        bool has_caller = has_row && unwind_step(&state, &row) == UNWIND_STEPPED &&
                          target_find_mapping(unwinder->target, state.registers[CFI_RSP]);
        uint64_t base = state.registers[CFI_RSP];
        if (has_caller && base > sp &&
            target_find_mapping(unwinder->target, sp) ==
                target_find_mapping(unwinder->target, base))
            frame.stack.end = base;
        target_frame_vector_push(out, frame);
        if (!has_caller)
            return has_row && row.registers[CFI_RIP].how == CFI_UNDEFINED;
        signal_frames += row.is_signal_frame;
    }
    return false;
}

void target_list_frames(const struct target *target, const struct target_module_vector *modules,
                        struct target_frame_vector *out)
{
    AUTO(target_unwinder_destroy)
    struct target_unwinder *unwinder = target_unwinder_create(target, modules);
    for (uint32_t thread = 0; thread < target->threads.count; thread++) {
        uint64_t registers[CFI_REGISTER_COUNT];
        dwarf_registers_from_ptrace(registers, target->threads.items[thread].registers);
        target_unwind(unwinder, thread, registers, true, out);
    }
}
