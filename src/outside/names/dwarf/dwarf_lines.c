#include "names/dwarf/dwarf_lines.h"

#include <assert.h>
#include <string.h>

#include "base/buffer.h"

struct line_file {
    const char *directory, *name;
    const char *path; /* joined at first use */
};

/* It holds up to the address of the next row. */
struct line_row {
    uint32_t offset; /* from the start of its sequence */
    uint32_t line, file;
};

DEFINE_VECTOR(line_file_vector, struct line_file)
DEFINE_VECTOR(line_row_vector, struct line_row)

struct line_table {
    struct dwarf_format format;
    uint8_t instruction_bytes, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    const char *compile_directory;
    struct line_file *files;
    size_t file_count;
    struct cursor program; /* not yet run, if it has bytes left */
    struct line_row *rows;
    uint32_t *first_rows; /* of each sequence, and one more for the end */
    struct range_index sequences;
};

/* Reads up to the fields that describe the program, and ends the cursor with them. */
static struct cursor open_header(const struct dwarf_unit *unit, struct line_table *table)
{
    struct cursor in = bytes_cursor(unit->file->sections[DWARF_LINE], unit->line_offset);
    table->format = unit->format;
    table->format.offset_bytes = dwarf_read_length(&in);
    table->format.version = cursor_fixed(&in, 2);
    if (table->format.version >= 5)
        cursor_bytes(&in, 2); /* the sizes of an address and of a segment selector */
    uint64_t header_bytes = cursor_fixed(&in, table->format.offset_bytes);
    table->program = in;
    if (cursor_bytes(&table->program, header_bytes))
        in.end = table->program.next;
    else
        in.failed = true;
    return in;
}

static void read_old_files(struct cursor *in, struct line_file_vector *files)
{
    SCOPED(text_vector_deinit) struct text_vector directories = {0};
    text_vector_push(&directories, "");
    for (const char *name; (name = cursor_string(in)) && *name;)
        text_vector_push(&directories, name);
    line_file_vector_push(files, (struct line_file){0}); /* they count from 1 */
    for (const char *name; (name = cursor_string(in)) && *name;) {
        uint64_t directory = cursor_varint(in);
        cursor_varint(in); /* its time and size */
        cursor_varint(in);
        line_file_vector_push(
            files, (struct line_file){
                       directory < directories.count ? directories.items[directory] : "", name, 0});
    }
}

/* One of the two lists of DWARF 5. For the list of directories, @directories is empty. */
static void read_path_list(const struct dwarf_unit *unit, struct dwarf_format format,
                           struct cursor *in, const struct line_file_vector *directories,
                           struct line_file_vector *out)
{
    uint64_t kinds[UINT8_MAX], forms[UINT8_MAX], column_count = cursor_fixed(in, 1);
    for (size_t i = 0; i < column_count; i++) {
        kinds[i] = cursor_varint(in);
        forms[i] = cursor_varint(in);
    }
    uint64_t count = cursor_varint(in);
    in->failed |= count > cursor_remaining(in);
    for (; count && !in->failed; count--) {
        struct line_file file = {.directory = ""};
        for (size_t i = 0; i < column_count; i++) {
            struct dwarf_value value = dwarf_read_value(in, forms[i], format);
            if (kinds[i] == DW_LNCT_path && !in->failed)
                file.name = value.form == DW_FORM_string ? (const char *)in->start + value.number
                                                         : dwarf_unit_string(unit, value);
            /* Directory 0 is the compile directory, which every path starts from anyway. */
            if (kinds[i] == DW_LNCT_directory_index && value.number &&
                value.number < directories->count)
                file.directory = directories->items[value.number].name;
        }
        line_file_vector_push(out, file);
    }
}

static struct line_table *find_table(struct dwarf_unit *unit)
{
    if (unit->lines)
        return unit->lines;
    struct line_table *table = unit->lines = arena_allocate(&unit->file->arena, sizeof *table);
    if (unit->line_offset == UINT64_MAX)
        return table;
    struct cursor in = open_header(unit, table);
    table->instruction_bytes = cursor_fixed(&in, 1);
    cursor_bytes(&in, table->format.version >= 4 ? 2 : 1); /* VLIW and is_stmt defaults */
    table->line_base = (int8_t)cursor_fixed(&in, 1);
    table->line_range = cursor_fixed(&in, 1);
    table->opcode_base = cursor_fixed(&in, 1);
    table->operand_counts = cursor_bytes(&in, (uint64_t)table->opcode_base - 1);
    table->compile_directory = dwarf_unit_string(unit, unit->comp_dir);
    SCOPED(line_file_vector_deinit) struct line_file_vector files = {0};
    if (table->format.version >= 5) {
        SCOPED(line_file_vector_deinit) struct line_file_vector directories = {0};
        read_path_list(unit, table->format, &in, &files, &directories);
        read_path_list(unit, table->format, &in, &directories, &files);
        if (directories.count && directories.items[0].name &&
            (directories.items[0].name[0] == '/' || !table->compile_directory))
            table->compile_directory = directories.items[0].name;
    } else {
        read_old_files(&in, &files);
    }
    if (in.failed || !table->line_range) {
        unit->file->damaged = true;
        *table = (struct line_table){0};
        return table;
    }
    table->files = arena_copy(&unit->file->arena, files.items, files.count * sizeof *files.items);
    table->file_count = files.count;
    return table;
}

/* Joins as a change of directory would, and drops "." steps. ".." stays, since links may be
 * involved. */
static void append_path(struct buffer *path, const char *part)
{
    if (part[0] == '/') {
        path->count = 0;
        buffer_push(path, '/');
    }
    for (size_t length; *part; part += length + (part[length] == '/')) {
        length = strcspn(part, "/");
        if (length == 0 || (length == 1 && part[0] == '.' && path->count))
            continue;
        if (path->count && path->items[path->count - 1] != '/')
            buffer_push(path, '/');
        buffer_append(path, part, length);
    }
}

const char *dwarf_lines_file(struct line_context *context, struct dwarf_unit *unit, uint64_t number)
{
    struct line_table *table = find_table(unit->skeleton ?: unit);
    if (number >= table->file_count)
        return NULL;
    struct line_file *file = &table->files[number];
    if (file->path || !file->name)
        return file->path;
    SCOPED(buffer_deinit) struct buffer path = {0};
    append_path(&path, table->compile_directory ?: "");
    append_path(&path, file->directory ?: "");
    append_path(&path, file->name);
    file->path = strings_get(&context->paths, strings_intern(&context->paths, buffer_text(&path)));
    return file->path;
}

struct line_machine {
    const struct elf_file *module;
    uint64_t address, sequence_start;
    uint32_t line, file;
    struct line_row_vector rows;
    struct u32_vector first_rows; /* the last is that of the open sequence */
    struct range_index sequences;
};

static inline size_t open_row(const struct line_machine *machine)
{
    return machine->first_rows.items[machine->first_rows.count - 1];
}

/* Of several rows at one address the last describes the instruction. */
static inline void emit_row(struct line_machine *machine)
{
    struct line_row_vector *rows = &machine->rows;
    size_t first = open_row(machine);
    if (rows->count == first)
        machine->sequence_start = machine->address;
    struct line_row row = {machine->address - machine->sequence_start, machine->line,
                           machine->file};
    if (rows->count > first && rows->items[rows->count - 1].offset == row.offset)
        rows->count--;
    if (rows->count == first || rows->items[rows->count - 1].line != row.line ||
        rows->items[rows->count - 1].file != row.file)
        line_row_vector_push(rows, row);
}

static void end_sequence(struct line_machine *machine)
{
    if (machine->rows.count > open_row(machine) &&
        elf_file_is_code(machine->module, machine->sequence_start)) {
        range_index_add(&machine->sequences,
                        (struct range){machine->sequence_start, machine->address},
                        machine->first_rows.count - 1);
        u32_vector_push(&machine->first_rows, machine->rows.count);
    }
    machine->rows.count = open_row(machine);
    machine->address = 0;
    machine->line = machine->file = 1;
}

static void run_extended(struct line_machine *machine, struct cursor *in)
{
    uint64_t length = cursor_varint(in);
    const uint8_t *operation = cursor_bytes(in, length);
    if (!operation || !length)
        return;
    struct cursor operands = cursor_over(operation + 1, length - 1);
    if (operation[0] == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (operation[0] == DW_LNE_set_address)
        machine->address = cursor_fixed(&operands, min_u64(length - 1, 8));
}

static void run_standard(const struct line_table *table, struct line_machine *machine,
                         struct cursor *in, unsigned opcode)
{
    switch (opcode) {
    case 0:
        return run_extended(machine, in);
    case DW_LNS_copy:
        return emit_row(machine);
    case DW_LNS_advance_pc:
        machine->address += cursor_varint(in) * table->instruction_bytes;
        return;
    case DW_LNS_advance_line:
        machine->line += cursor_signed_varint(in);
        return;
    case DW_LNS_set_file:
        machine->file = cursor_varint(in);
        return;
    case DW_LNS_const_add_pc:
        machine->address +=
            (UINT8_MAX - table->opcode_base) / table->line_range * table->instruction_bytes;
        return;
    case DW_LNS_fixed_advance_pc:
        machine->address += cursor_fixed(in, 2);
        return;
    default:
        for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
            cursor_varint(in);
    }
}

static const struct line_table *run_program(const struct line_context *context,
                                            struct dwarf_unit *unit)
{
    struct line_table *table = find_table(unit);
    struct cursor in = table->program;
    if (!cursor_remaining(&in))
        return table;
    table->program = (struct cursor){0};
    struct line_machine machine = {.module = context->module, .line = 1, .file = 1};
    u32_vector_push(&machine.first_rows, 0);
    while (cursor_remaining(&in) && !in.failed) {
        unsigned opcode = cursor_fixed(&in, 1);
        if (opcode < table->opcode_base) {
            run_standard(table, &machine, &in, opcode);
            continue;
        }
        opcode -= table->opcode_base;
        machine.address += opcode / table->line_range * table->instruction_bytes;
        machine.line += table->line_base + opcode % table->line_range;
        emit_row(&machine);
    }
    unit->file->damaged |= in.failed;
    range_index_sort(&machine.sequences);
    struct arena *arena = &unit->file->arena;
    table->rows = arena_copy(arena, machine.rows.items, machine.rows.count * sizeof *table->rows);
    table->first_rows =
        arena_copy(arena, machine.first_rows.items, machine.first_rows.count * sizeof(uint32_t));
    table->sequences.count = machine.sequences.count;
    table->sequences.items = arena_copy(arena, machine.sequences.items,
                                        machine.sequences.count * sizeof(struct indexed_range));
    line_row_vector_deinit(&machine.rows);
    u32_vector_deinit(&machine.first_rows);
    range_index_deinit(&machine.sequences);
    return table;
}

struct source_line dwarf_lines_find(struct line_context *context, struct dwarf_unit *unit,
                                    uint64_t address)
{
    const struct line_table *table = run_program(context, unit);
    const struct indexed_range *sequence = range_index_find(&table->sequences, address);
    if (!sequence)
        return (struct source_line){0};
    assert(table->first_rows && table->rows);
    const struct line_row *first = &table->rows[table->first_rows[sequence->value]];
    const struct line_row *end = &table->rows[table->first_rows[sequence->value + 1]];
    uint64_t offset = address - sequence->range.start;
    /* The first row starts the sequence, so only the later ones are searched. */
    const struct line_row *row =
        first + LOWER_BOUND(i, end - first - 1, first[i + 1].offset <= offset);
    const struct line_row *next = row + 1;
    return (struct source_line){dwarf_lines_file(context, unit, row->file), row->line,
                                next < end ? sequence->range.start + next->offset
                                           : sequence->range.end};
}

bool dwarf_lines_are_empty(const struct dwarf_unit *unit)
{
    struct line_table table;
    return !open_header(unit, &table).failed && !cursor_remaining(&table.program);
}

const struct range_index *dwarf_lines_ranges(struct line_context *context, struct dwarf_unit *unit)
{
    return &run_program(context, unit)->sequences;
}
