#include "types/origins/described_file.h"

#include "names/elf/elf_file.h"

enum {
    STACK_ALIGNMENT = 16,
    LONGEST_FUNCTION_BYTES = 1 << 20, /* that is worth decoding from its start */
};

static const struct elf_file *elf_of(const struct described_file *file)
{
    return symbolizer_file(file->program.modules->symbolizer);
}

/* The tables hold only relative addresses, and their header lies in the same segment. */
static void find_tables(struct described_file *file)
{
    const struct elf_file *elf = elf_of(file);
    const struct elf_section *entries = elf_file_section(elf, ".eh_frame");
    const struct elf_section *header = elf_file_section(elf, ".eh_frame_hdr");
    if (!entries)
        return;
    struct range stored = range_at((uintptr_t)entries->stored.start, entries->stored.count);
    file->shift = stored.start - entries->addresses.start;
    file->tables.memory = range_at((uintptr_t)elf->image.start, elf->image.count);
    if (header) {
        file->tables.eh_frame_hdr = header->addresses.start + file->shift;
        return;
    }
    file->index = memory_sparse_array(entries->stored.count, 1);
    cfi_make_index(&file->tables, stored, file->index);
}

struct described_file *described_file_create(struct symbolizer *symbolizer, const char *path,
                                             const struct debug_search *search)
{
    struct described_file *file = NEW(struct described_file);
    target_module_vector_push(&file->modules, (struct target_module){.path = path});
    program_init(&file->program,
                 &(struct types_input){NULL, &file->modules, &symbolizer, search, NULL});
    find_tables(file);
    return file;
}

void described_file_destroy(struct described_file *file)
{
    program_deinit(&file->program);
    target_module_vector_deinit(&file->modules);
    free(file->index);
    free(file);
}

bool described_file_decode(const struct described_file *file, uint64_t pc,
                           struct file_instruction *out)
{
    const struct elf_section *section = elf_file_section_at(elf_of(file), pc);
    if (!section || pc - section->addresses.start >= section->stored.count)
        return false;
    uint64_t offset = pc - section->addresses.start;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, section->stored.start + offset,
                                               section->stored.count - offset, &out->form,
                                               out->operands));
}

struct range described_file_code_around(const struct described_file *file, uint64_t pc)
{
    struct range code;
    if (!cfi_find_function(&file->tables, pc + file->shift, &code))
        return (struct range){0};
    return (struct range){code.start - file->shift, code.end - file->shift};
}

bool described_file_row(const struct described_file *file, uint64_t pc, struct cfi_row *out)
{
    return cfi_find_row(&file->tables, pc + file->shift, out) &&
           out->frame_base.how == CFI_IS_REGISTER;
}

/* The arguments that lie on the stack at @pc, for a call that is being made. They are pushed within
 * its basic block, below the locals, and padded to keep the stack aligned. */
static uint64_t count_pushed_bytes(const struct described_file *file, uint64_t pc,
                                   const struct cfi_row *row)
{
    int64_t saved_bytes = 0;
    for (unsigned i = 0; i < CFI_REGISTER_COUNT; i++)
        if (row->registers[i].how == CFI_AT_OFFSET && -row->registers[i].offset > saved_bytes)
            saved_bytes = -row->registers[i].offset;
    uint64_t pushed = 0, at = described_file_code_around(file, pc).start;
    struct file_instruction next;
    for (; pc - at < LONGEST_FUNCTION_BYTES && described_file_decode(file, at, &next) &&
           at + next.form.length <= pc;
         at += next.form.length) {
        struct cfi_row before;
        if (next.form.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            pushed = 0;
        else if (next.form.mnemonic == ZYDIS_MNEMONIC_PUSH &&
                 described_file_row(file, at, &before) && before.frame_base.offset > saved_bytes)
            pushed += 8;
    }
    return align_up(pushed, STACK_ALIGNMENT);
}

bool described_file_has_pushed(const struct described_file *file, uint64_t pc)
{
    uint64_t at = described_file_code_around(file, pc).start;
    bool has_pushed = false;
    struct file_instruction next;
    for (; pc - at < LONGEST_FUNCTION_BYTES && described_file_decode(file, at, &next);
         at += next.form.length) {
        if (at + next.form.length > pc)
            return has_pushed;
        bool makes_frame = (next.form.mnemonic == ZYDIS_MNEMONIC_AND ||
                            next.form.mnemonic == ZYDIS_MNEMONIC_SUB) &&
                           next.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                           next.operands[0].reg.value == ZYDIS_REGISTER_RSP;
        if (makes_frame || next.form.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            has_pushed = false;
        has_pushed |= next.form.mnemonic == ZYDIS_MNEMONIC_PUSH;
    }
    return true;
}

struct location_context described_file_enter(const struct described_file *file, uint64_t pc,
                                             Dwarf_Die *function,
                                             uint64_t registers[CFI_REGISTER_COUNT])
{
    struct location_context context = {.bias = area_origin(AREA_STATIC),
                                       .registers = registers,
                                       .known_registers = (1U << REGISTER_COUNT) - 1,
                                       .file_pc = pc,
                                       .cfa = area_origin(AREA_FRAME)};
    struct cfi_row row;
    bool has_row = described_file_row(file, pc, &row);
    registers[CFI_RSP] = area_origin(AREA_LOWER_FRAME);
    if (has_row && row.frame_base.base < REGISTER_COUNT)
        registers[row.frame_base.base] = context.cfa - row.frame_base.offset;
    if (function)
        location_enter_function(&context, function);
    /* LLVM's frame base is the stack pointer as the prologue leaves it. */
    if (has_row && row.frame_base.base == CFI_RSP && context.frame_base == registers[CFI_RSP] &&
        context.frame_base != context.cfa)
        context.frame_base += count_pushed_bytes(file, pc, &row);
    return context;
}
