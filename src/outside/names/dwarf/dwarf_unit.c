#include "names/dwarf/dwarf_unit.h"

#include <stdio.h>

enum {
    VARIABLE_WIDTH = 0xff,
    MOST_ATTRIBUTES = 256, /* of one entry; compilers stay under 30 */
};

struct attribute_layout {
    int64_t implicit_value;
    uint16_t form;
    uint8_t field; /* FIELD_COUNT if it is of no interest */
    uint8_t width;
};

struct entry_layout {
    uint32_t tag, present, count;
    uint32_t fixed_bytes; /* of all the attributes, or NO_INDEX if that varies */
    bool has_children;
    struct attribute_layout attributes[];
};

struct abbreviation {
    const uint8_t *declaration;
    const struct entry_layout *layout; /* parsed at first use */
};

DEFINE_VECTOR(abbreviation_vector, struct abbreviation)

/* One table, read only up to the highest code that was asked for. */
struct abbreviations {
    struct cursor unread;
    struct abbreviation_vector seen;
    struct map out_of_order; /* compilers number from 1, so this is nearly always empty */
};

void dwarf_file_find_sections(struct dwarf_file *file, struct elf_file *elf, const char *suffix)
{
    static const char *const names[DWARF_SECTION_COUNT] = {
        "info", "abbrev", "str", "str_offsets", "line", "line_str", "addr", "ranges", "rnglists"};
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, ".debug_%s%s", names[i], suffix);
        file->sections[i] = elf_file_contents(elf, elf_file_section(elf, name));
    }
}

unsigned dwarf_read_length(struct cursor *in)
{
    uint64_t length = cursor_fixed(in, 4);
    unsigned offset_bytes = length == UINT32_MAX ? 8 : 4;
    if (offset_bytes == 8)
        length = cursor_fixed(in, 8);
    if (length > cursor_remaining(in))
        in->failed = true;
    else if (!in->failed)
        in->end = in->next + length;
    return offset_bytes;
}

/* Returns the unit's type, or 0 if the header makes no sense. */
static unsigned read_unit_header(struct cursor *in, struct dwarf_unit *unit)
{
    uint64_t version = cursor_fixed(in, 2);
    unsigned type = DW_UT_compile;
    unit->format.version = version;
    if (version >= 5) {
        type = cursor_fixed(in, 1);
        unit->format.address_bytes = cursor_fixed(in, 1);
    }
    unit->abbrev_offset = cursor_fixed(in, unit->format.offset_bytes);
    if (version < 5)
        unit->format.address_bytes = cursor_fixed(in, 1);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->dwo_id = cursor_fixed(in, 8);
    unit->root = cursor_offset(in);
    bool sane = version >= 2 && version <= 5 &&
                (unit->format.address_bytes == 4 || unit->format.address_bytes == 8);
    return sane && !in->failed ? type : 0;
}

void dwarf_file_list_units(struct dwarf_file *file)
{
    for (uint64_t offset = 0; offset < file->sections[DWARF_INFO].count;) {
        struct cursor in = bytes_cursor(file->sections[DWARF_INFO], offset);
        struct dwarf_unit unit = {.file = file, .start = offset, .line_offset = UINT64_MAX};
        unit.format.offset_bytes = dwarf_read_length(&in);
        offset = unit.end = in.end - in.start;
        unsigned type = read_unit_header(&in, &unit);
        if (!type)
            file->damaged = true;
        else if (type != DW_UT_type && type != DW_UT_split_type)
            dwarf_unit_vector_push(&file->units, unit);
    }
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    VECTOR_EACH (table, &file->tables) {
        abbreviation_vector_deinit(&(*table)->seen);
        map_deinit(&(*table)->out_of_order);
    }
    abbreviations_vector_deinit(&file->tables);
    map_deinit(&file->table_by_offset);
    dwarf_unit_vector_deinit(&file->units);
    arena_deinit(&file->arena);
    elf_file_destroy(file->owned);
}

static unsigned form_width(uint32_t form, struct dwarf_format format)
{
    static const uint8_t fixed_widths[] = {
        [DW_FORM_data1] = 1,    [DW_FORM_ref1] = 1,     [DW_FORM_strx1] = 1,
        [DW_FORM_addrx1] = 1,   [DW_FORM_flag] = 1,     [DW_FORM_data2] = 2,
        [DW_FORM_ref2] = 2,     [DW_FORM_strx2] = 2,    [DW_FORM_addrx2] = 2,
        [DW_FORM_strx3] = 3,    [DW_FORM_addrx3] = 3,   [DW_FORM_data4] = 4,
        [DW_FORM_ref4] = 4,     [DW_FORM_ref_sup4] = 4, [DW_FORM_strx4] = 4,
        [DW_FORM_addrx4] = 4,   [DW_FORM_data8] = 8,    [DW_FORM_ref8] = 8,
        [DW_FORM_ref_sig8] = 8, [DW_FORM_ref_sup8] = 8,
    };
    if (form < ARRAY_COUNT(fixed_widths) && fixed_widths[form])
        return fixed_widths[form];
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_addr:
        return format.address_bytes;
    case DW_FORM_ref_addr:
        return format.version == 2 ? format.address_bytes : format.offset_bytes;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return format.offset_bytes;
    default:
        return VARIABLE_WIDTH;
    }
}

static uint64_t read_variable_width(struct cursor *in, uint32_t form)
{
    uint64_t offset = cursor_offset(in);
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_varint(in);
    case DW_FORM_sdata:
        return cursor_signed_varint(in);
    case DW_FORM_string:
        cursor_string(in);
        return offset;
    case DW_FORM_exprloc:
    case DW_FORM_block:
        cursor_bytes(in, cursor_varint(in));
        return 0;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_bytes(in, cursor_fixed(in, form == DW_FORM_block1   ? 1
                                          : form == DW_FORM_block2 ? 2
                                                                   : 4));
        return 0;
    case DW_FORM_data16:
        cursor_bytes(in, 16);
        return 0;
    default:
        in->failed = true;
        return 0;
    }
}

/* A copy of a size known only at run time is a call, so this loads a whole word where it can. */
static inline uint64_t read_fixed(struct cursor *in, unsigned width)
{
    if (unlikely(cursor_remaining(in) < 8 || width == 0))
        return cursor_fixed(in, width);
    uint64_t word;
    __builtin_memcpy(&word, in->next, 8);
    in->next += width;
    return word & UINT64_MAX >> (64 - 8 * width);
}

struct dwarf_value dwarf_read_value(struct cursor *in, uint32_t form, struct dwarf_format format)
{
    if (form == DW_FORM_indirect)
        form = cursor_varint(in);
    unsigned width = form_width(form, format);
    return (struct dwarf_value){
        width == VARIABLE_WIDTH ? read_variable_width(in, form) : read_fixed(in, width), form};
}

static enum dwarf_field field_of(uint64_t attribute)
{
    static const struct {
        uint16_t attribute, field;
    } fields[] = {
        {DW_AT_name, FIELD_NAME},
        {DW_AT_linkage_name, FIELD_LINKAGE_NAME},
        {DW_AT_MIPS_linkage_name, FIELD_LINKAGE_NAME},
        {DW_AT_abstract_origin, FIELD_ORIGIN},
        {DW_AT_specification, FIELD_ORIGIN},
        {DW_AT_low_pc, FIELD_LOW_PC},
        {DW_AT_high_pc, FIELD_HIGH_PC},
        {DW_AT_ranges, FIELD_RANGES},
        {DW_AT_call_file, FIELD_CALL_FILE},
        {DW_AT_call_line, FIELD_CALL_LINE},
        {DW_AT_decl_file, FIELD_DECL_FILE},
        {DW_AT_decl_line, FIELD_DECL_LINE},
        {DW_AT_language, FIELD_LANGUAGE},
        {DW_AT_stmt_list, FIELD_STMT_LIST},
        {DW_AT_comp_dir, FIELD_COMP_DIR},
        {DW_AT_str_offsets_base, FIELD_STR_OFFSETS_BASE},
        {DW_AT_addr_base, FIELD_ADDR_BASE},
        {DW_AT_GNU_addr_base, FIELD_ADDR_BASE},
        {DW_AT_rnglists_base, FIELD_RNGLISTS_BASE},
        {DW_AT_GNU_ranges_base, FIELD_RANGES_BASE},
        {DW_AT_dwo_name, FIELD_DWO_NAME},
        {DW_AT_GNU_dwo_name, FIELD_DWO_NAME},
        {DW_AT_GNU_dwo_id, FIELD_DWO_ID},
        {DW_AT_type, FIELD_TYPE_ENTRY},
    };
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        if (fields[i].attribute == attribute)
            return fields[i].field;
    return FIELD_COUNT;
}

/* Reads one attribute of a declaration and returns its name, which is 0 after the last. */
static inline uint64_t read_attribute(struct cursor *in, struct attribute_layout *out)
{
    uint64_t name = cursor_varint(in);
    out->form = cursor_varint(in);
    out->implicit_value = out->form == DW_FORM_implicit_const ? cursor_signed_varint(in) : 0;
    return name;
}

static const struct entry_layout *parse_layout(struct dwarf_unit *unit, const uint8_t *declaration)
{
    struct cursor in = cursor_over(declaration, unit->abbreviations->unread.end - declaration);
    struct entry_layout head = {.tag = cursor_varint(&in)};
    head.has_children = cursor_fixed(&in, 1);
    struct attribute_layout attributes[MOST_ATTRIBUTES];
    for (uint64_t name; (name = read_attribute(&in, &attributes[head.count]));) {
        struct attribute_layout *attribute = &attributes[head.count];
        if (++head.count == MOST_ATTRIBUTES)
            return NULL;
        attribute->field = field_of(name);
        attribute->width = form_width(attribute->form, unit->format);
        if (attribute->field != FIELD_COUNT)
            head.present |= 1U << attribute->field;
        bool varies = attribute->width == VARIABLE_WIDTH || head.fixed_bytes == NO_INDEX;
        head.fixed_bytes = varies ? NO_INDEX : head.fixed_bytes + attribute->width;
    }
    size_t bytes = head.count * sizeof attributes[0];
    struct entry_layout *layout = arena_allocate(&unit->file->arena, sizeof head + bytes);
    *layout = head;
    __builtin_memcpy(layout->attributes, attributes, bytes);
    return layout;
}

static const struct entry_layout *find_layout_slow(struct dwarf_unit *unit, uint64_t code)
{
    struct abbreviations *table = unit->abbreviations;
    uint32_t index = map_find(&table->out_of_order, code, 0);
    if (index == NO_INDEX && code <= table->seen.count)
        index = code - 1;
    while (index == NO_INDEX) {
        struct cursor in = table->unread;
        uint64_t next_code = cursor_varint(&in);
        if (!next_code)
            return NULL;
        size_t next = abbreviation_vector_push(&table->seen, (struct abbreviation){in.next, NULL});
        cursor_varint(&in);
        cursor_bytes(&in, 1);
        for (struct attribute_layout ignored; read_attribute(&in, &ignored);)
            ;
        table->unread = in;
        if (next_code != next + 1)
            map_intern(&table->out_of_order, next_code, 0, next);
        if (next_code == code)
            index = next;
    }
    struct abbreviation *abbreviation = &table->seen.items[index];
    if (!abbreviation->layout)
        abbreviation->layout = parse_layout(unit, abbreviation->declaration);
    return abbreviation->layout;
}

static inline const struct entry_layout *find_layout(struct dwarf_unit *unit, uint64_t code)
{
    const struct abbreviations *table = unit->abbreviations;
    if (likely(code <= table->seen.count && !table->out_of_order.count &&
               table->seen.items[code - 1].layout))
        return table->seen.items[code - 1].layout;
    return find_layout_slow(unit, code);
}

static void read_attributes(const struct dwarf_unit *unit, const struct entry_layout *layout,
                            struct cursor *in, struct dwarf_entry *entry)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct attribute_layout *attribute = &layout->attributes[i];
        struct dwarf_value value = {attribute->implicit_value, attribute->form};
        if (attribute->width == VARIABLE_WIDTH)
            value = dwarf_read_value(in, attribute->form, unit->format);
        else if (attribute->width)
            value.number = read_fixed(in, attribute->width);
        if (attribute->field != FIELD_COUNT)
            entry->values[attribute->field] = value;
    }
}

bool dwarf_unit_next(struct dwarf_unit *unit, struct cursor *in, uint32_t wanted_fields,
                     struct dwarf_entry *entry)
{
    if (in->failed || !cursor_remaining(in))
        return false;
    entry->offset = cursor_offset(in);
    entry->tag = entry->present = 0;
    entry->has_children = false;
    uint64_t code = cursor_varint(in);
    const struct entry_layout *layout = code ? find_layout(unit, code) : NULL;
    if (layout) {
        entry->tag = layout->tag;
        entry->has_children = layout->has_children;
        bool wanted = !wanted_fields || (layout->present & wanted_fields);
        entry->present = wanted ? layout->present : 0;
        if (wanted || layout->fixed_bytes == NO_INDEX)
            read_attributes(unit, layout, in, entry);
        else
            cursor_bytes(in, layout->fixed_bytes);
    } else if (code) {
        in->failed = true;
    }
    unit->file->damaged |= in->failed;
    return !in->failed;
}

struct cursor dwarf_unit_cursor(const struct dwarf_unit *unit, uint64_t offset)
{
    return bytes_cursor(bytes_slice(unit->file->sections[DWARF_INFO], 0, unit->end), offset);
}

/* Units may share a table, but its widths hold for one format only. */
static struct abbreviations *find_abbreviations(const struct dwarf_unit *unit)
{
    struct dwarf_file *file = unit->file;
    struct dwarf_format format = unit->format;
    uint32_t widths = format.offset_bytes << 16 | format.address_bytes << 8 | (format.version == 2);
    struct abbreviations **table = abbreviations_vector_intern(
        &file->tables, &file->table_by_offset, unit->abbrev_offset, widths, NULL);
    if (!*table) {
        *table = arena_allocate(&file->arena, sizeof **table);
        (*table)->unread = bytes_cursor(file->sections[DWARF_ABBREV], unit->abbrev_offset);
    }
    return *table;
}

bool dwarf_unit_root(struct dwarf_unit *unit, struct dwarf_entry *root)
{
    bool known = unit->abbreviations;
    if (!known)
        unit->abbreviations = find_abbreviations(unit);
    if (!dwarf_place_read((struct dwarf_place){unit, unit->root}, root))
        return false;
    if (known)
        return true;
    unit->language = dwarf_get(root, FIELD_LANGUAGE).number;
    unit->comp_dir = dwarf_get(root, FIELD_COMP_DIR);
    unit->addr_base = dwarf_get(root, FIELD_ADDR_BASE).number;
    unit->ranges_base = dwarf_get(root, FIELD_RANGES_BASE).number;
    /* A split unit names no bases: its tables start after their headers. */
    uint64_t length_bytes = unit->format.offset_bytes == 8 ? 12 : 4;
    bool has_headers = unit->format.version >= 5;
    unit->str_offsets_base =
        dwarf_number(root, FIELD_STR_OFFSETS_BASE, has_headers ? length_bytes + 4 : 0);
    unit->rnglists_base =
        dwarf_number(root, FIELD_RNGLISTS_BASE, has_headers ? length_bytes + 8 : 0);
    unit->line_offset = dwarf_number(root, FIELD_STMT_LIST, UINT64_MAX);
    unit->dwo_id = dwarf_number(root, FIELD_DWO_ID, unit->dwo_id);
    unit->base_address = dwarf_unit_address(unit, dwarf_get(root, FIELD_LOW_PC));
    return true;
}

uint64_t dwarf_unit_address(const struct dwarf_unit *unit, struct dwarf_value value)
{
    if (value.form == DW_FORM_addr || !value.form)
        return value.number;
    const struct dwarf_unit *owner = unit->skeleton ?: unit;
    unsigned width = unit->format.address_bytes;
    struct cursor in =
        bytes_cursor(owner->file->sections[DWARF_ADDR], owner->addr_base + value.number * width);
    return read_fixed(&in, in.failed ? 0 : width);
}

const char *dwarf_unit_string(const struct dwarf_unit *unit, struct dwarf_value value)
{
    const struct dwarf_file *file = unit->file;
    switch (value.form) {
    case DW_FORM_string: /* reading the entry found its end */
        return (const char *)file->sections[DWARF_INFO].start + value.number;
    case DW_FORM_strp:
        return bytes_string(file->sections[DWARF_STR], value.number);
    case DW_FORM_line_strp:
        return bytes_string(file->sections[DWARF_LINE_STR], value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return file->supplement ? bytes_string(file->supplement->sections[DWARF_STR], value.number)
                                : NULL;
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
        unsigned width = unit->format.offset_bytes;
        struct cursor in = bytes_cursor(file->sections[DWARF_STR_OFFSETS],
                                        unit->str_offsets_base + value.number * width);
        uint64_t offset = cursor_fixed(&in, width);
        return in.failed ? NULL : bytes_string(file->sections[DWARF_STR], offset);
    }
    default:
        return NULL;
    }
}

static struct dwarf_place place_in_file(struct dwarf_file *file, uint64_t offset)
{
    if (!file || !file->units.count)
        return (struct dwarf_place){0};
    struct dwarf_unit *units = file->units.items;
    size_t at = LOWER_BOUND(i, file->units.count, units[i].end <= offset);
    struct dwarf_unit *unit =
        at < file->units.count && units[at].start <= offset ? &units[at] : NULL;
    struct dwarf_entry root;
    if (unit && !unit->abbreviations)
        dwarf_unit_root(unit, &root);
    return (struct dwarf_place){unit, offset};
}

struct dwarf_place dwarf_unit_follow(struct dwarf_unit *unit, struct dwarf_value reference)
{
    switch (reference.form) {
    case DW_FORM_ref1 ... DW_FORM_ref_udata:
        return (struct dwarf_place){unit, unit->start + reference.number};
    case DW_FORM_ref_addr:
        return place_in_file(unit->file, reference.number);
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        return place_in_file(unit->file->supplement, reference.number);
    default:
        return (struct dwarf_place){0};
    }
}

bool dwarf_place_read(struct dwarf_place place, struct dwarf_entry *entry)
{
    if (!place.unit)
        return false;
    struct cursor in = dwarf_unit_cursor(place.unit, place.offset);
    return dwarf_unit_next(place.unit, &in, 0, entry) && entry->tag;
}
