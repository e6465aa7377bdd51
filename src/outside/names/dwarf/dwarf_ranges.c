/* The addresses that a DWARF entry covers. */
#include "names/dwarf/dwarf_unit.h"

struct range_reader {
    const struct dwarf_unit *unit;
    const struct elf_file *module;
    struct range_vector *out;
    uint64_t base;
    bool base_is_discarded;
};

static void add_range(struct range_reader *reader, uint64_t start, uint64_t end)
{
    if (start < end && elf_file_is_code(reader->module, start))
        range_vector_push(reader->out, (struct range){start, end});
}

static void add_offsets(struct range_reader *reader, uint64_t start, uint64_t end)
{
    if (!reader->base_is_discarded)
        add_range(reader, reader->base + start, reader->base + end);
}

/* A linker points discarded code at 0, from where large offsets would reach real code. */
static void set_base(struct range_reader *reader, uint64_t base)
{
    reader->base = base;
    reader->base_is_discarded = !elf_file_is_code(reader->module, base);
}

static uint64_t read_address(const struct range_reader *reader, struct cursor *in, bool is_indexed)
{
    if (!is_indexed)
        return cursor_fixed(in, reader->unit->format.address_bytes);
    return dwarf_unit_address(reader->unit, (struct dwarf_value){cursor_varint(in), DW_FORM_addrx});
}

/* .debug_ranges, up to DWARF 4. */
static void read_pairs(struct range_reader *reader, struct cursor *in)
{
    unsigned width = reader->unit->format.address_bytes;
    for (;;) {
        uint64_t start = cursor_fixed(in, width), end = cursor_fixed(in, width);
        if (in->failed || (!start && !end))
            return;
        if (start != (width == 4 ? UINT32_MAX : UINT64_MAX))
            add_offsets(reader, start, end);
        else if (end)
            set_base(reader, end);
        else /* LLVM returns to absolute addresses this way */
            reader->base = reader->base_is_discarded = 0;
    }
}

/* .debug_rnglists, from DWARF 5. */
static void read_list(struct range_reader *reader, struct cursor *in)
{
    for (uint64_t kind, start; (kind = cursor_fixed(in, 1)) != DW_RLE_end_of_list;) {
        switch (kind) {
        case DW_RLE_base_address:
        case DW_RLE_base_addressx:
            set_base(reader, read_address(reader, in, kind == DW_RLE_base_addressx));
            break;
        case DW_RLE_offset_pair:
            start = cursor_varint(in);
            add_offsets(reader, start, cursor_varint(in));
            break;
        case DW_RLE_start_end:
        case DW_RLE_startx_endx:
            start = read_address(reader, in, kind == DW_RLE_startx_endx);
            add_range(reader, start, read_address(reader, in, kind == DW_RLE_startx_endx));
            break;
        case DW_RLE_start_length:
        case DW_RLE_startx_length:
            start = read_address(reader, in, kind == DW_RLE_startx_length);
            add_range(reader, start, start + cursor_varint(in));
            break;
        default:
            in->failed = true;
        }
    }
}

static struct cursor find_list(const struct dwarf_unit *unit, struct dwarf_value value)
{
    if (unit->format.version < 5 && unit->skeleton)
        return bytes_cursor(unit->skeleton->file->sections[DWARF_RANGES],
                            unit->skeleton->ranges_base + value.number);
    if (unit->format.version < 5)
        return bytes_cursor(unit->file->sections[DWARF_RANGES], value.number);
    struct bytes lists = unit->file->sections[DWARF_RNGLISTS];
    if (value.form != DW_FORM_rnglistx)
        return bytes_cursor(lists, value.number);
    unsigned width = unit->format.offset_bytes;
    struct cursor in = bytes_cursor(lists, unit->rnglists_base + value.number * width);
    uint64_t offset = cursor_fixed(&in, width);
    return in.failed ? in : bytes_cursor(lists, unit->rnglists_base + offset);
}

static bool is_address(uint32_t form)
{
    return form == DW_FORM_addr || form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

void dwarf_ranges_read(const struct dwarf_unit *unit, const struct dwarf_entry *entry,
                       const struct elf_file *module, struct range_vector *out)
{
    struct range_reader reader = {unit, module, out, (unit->skeleton ?: unit)->base_address, false};
    out->count = 0;
    if (dwarf_has(entry, FIELD_RANGES)) {
        struct cursor in = find_list(unit, entry->values[FIELD_RANGES]);
        (unit->format.version < 5 ? read_pairs : read_list)(&reader, &in);
        unit->file->damaged |= in.failed;
    } else if (dwarf_has(entry, FIELD_LOW_PC) && dwarf_has(entry, FIELD_HIGH_PC)) {
        uint64_t start = dwarf_unit_address(unit, entry->values[FIELD_LOW_PC]);
        struct dwarf_value end = entry->values[FIELD_HIGH_PC];
        add_range(&reader, start,
                  is_address(end.form) ? dwarf_unit_address(unit, end) : start + end.number);
    }
}
