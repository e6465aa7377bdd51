#include "names/dwarf/debug_info.h"

#include "names/dwarf/dwarf_lines.h"
#include "names/dwarf/dwarf_signature.h"
#include "names/dwarf/dwarf_split.h"
#include "names/dwarf/dwarf_unit.h"

/* A function that has code, or a call that was inlined into one. */
struct code_scope {
    uint64_t offset; /* of its entry */
    uint32_t caller; /* the scope that it was inlined into, or NO_INDEX */
    uint32_t call_file, call_line;
    uint32_t names; /* among the named functions; NO_INDEX until asked for */
};

struct scope_range {
    uint64_t start;
    uint32_t size_bytes, scope;
};

/* Its ranges come first, then those of the calls inlined into it, each after its caller's. */
struct function_ranges {
    uint32_t first_range, end_range;
};

DEFINE_VECTOR(code_scope_vector, struct code_scope)
DEFINE_VECTOR(scope_range_vector, struct scope_range)
DEFINE_VECTOR(function_ranges_vector, struct function_ranges)

struct unit_index {
    struct dwarf_unit *entries; /* the unit itself or its split half; NULL until indexed */
    struct code_scope_vector scopes;
    struct scope_range_vector ranges;
    struct function_ranges_vector functions;
    struct range_index functions_by_address;
};

struct debug_info {
    struct elf_file *file;
    struct debug_finder *finder;
    struct dwarf_file dwarf, supplement;
    struct split_files split;
    struct line_context lines;
    struct unit_index *indexes; /* one for each unit */
    struct range_index units_by_address;
    struct u32_vector units_without_addresses; /* until they have been searched */
    struct source_frame_vector named;          /* with no file or line */
    struct map named_by_origin;
    struct strings names;
    struct range_vector scratch;
    /* Of the last lookup. A function may have thousands of scopes, and callers go in order. */
    const struct function_ranges *last_function;
    struct range same_scope;
    uint32_t last_scope;
};

static void open_dwarf(struct dwarf_file *dwarf, struct elf_file *file)
{
    dwarf_file_find_sections(dwarf, file, "");
    dwarf_file_list_units(dwarf);
}

struct debug_info *debug_info_create(struct elf_file *file, struct debug_finder *finder)
{
    struct debug_info *info = NEW(struct debug_info);
    info->file = file;
    info->finder = finder;
    info->lines.module = file;
    open_dwarf(&info->dwarf, file);
    if (debug_files_supplement_name(file) &&
        (info->supplement.owned = debug_files_find_supplement(finder, file))) {
        open_dwarf(&info->supplement, info->supplement.owned);
        info->dwarf.supplement = &info->supplement;
    }
    info->indexes = NEW_ARRAY(struct unit_index, info->dwarf.units.count);
    for (uint32_t i = 0; i < info->dwarf.units.count; i++) {
        struct dwarf_unit *unit = &info->dwarf.units.items[i];
        struct dwarf_entry root;
        if (!dwarf_unit_root(unit, &root) || root.tag == DW_TAG_partial_unit)
            continue;
        dwarf_ranges_read(unit, &root, file, &info->scratch);
        VECTOR_EACH (range, &info->scratch)
            range_index_add(&info->units_by_address, *range, i);
        if (!(root.present & ADDRESS_FIELDS) && !dwarf_lines_are_empty(unit))
            u32_vector_push(&info->units_without_addresses, i);
    }
    range_index_sort(&info->units_by_address);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->dwarf.units.count; i++) {
        code_scope_vector_deinit(&info->indexes[i].scopes);
        scope_range_vector_deinit(&info->indexes[i].ranges);
        function_ranges_vector_deinit(&info->indexes[i].functions);
        range_index_deinit(&info->indexes[i].functions_by_address);
    }
    free(info->indexes);
    split_files_deinit(&info->split);
    dwarf_file_deinit(&info->dwarf);
    dwarf_file_deinit(&info->supplement);
    strings_deinit(&info->lines.paths);
    range_index_deinit(&info->units_by_address);
    u32_vector_deinit(&info->units_without_addresses);
    source_frame_vector_deinit(&info->named);
    map_deinit(&info->named_by_origin);
    strings_deinit(&info->names);
    range_vector_deinit(&info->scratch);
    free(info);
}

/* An entry whose children are being read. */
struct open_entry {
    uint32_t scope;    /* the innermost around the children, or NO_INDEX */
    uint32_t function; /* if the entry is one, else NO_INDEX */
};

DEFINE_VECTOR(open_entry_vector, struct open_entry)

/* Lists @entry if it is a scope, and returns what its children are within. */
static struct open_entry add_scope(struct debug_info *info, struct unit_index *index,
                                   const struct dwarf_entry *entry, uint32_t outer_scope)
{
    bool is_function = entry->tag == DW_TAG_subprogram;
    if (!is_function && (entry->tag != DW_TAG_inlined_subroutine || outer_scope == NO_INDEX))
        return (struct open_entry){outer_scope, NO_INDEX};
    dwarf_ranges_read(index->entries, entry, info->file, &info->scratch);
    /* An inlined call with no code of its own can still be the caller of one that has some. */
    if (!info->scratch.count && (is_function || !entry->has_children))
        return (struct open_entry){NO_INDEX, NO_INDEX};
    struct code_scope scope = {
        .offset = entry->offset,
        .caller = is_function ? NO_INDEX : outer_scope,
        .call_file = dwarf_number(entry, FIELD_CALL_FILE, NO_INDEX),
        .call_line = dwarf_get(entry, FIELD_CALL_LINE).number,
        .names = NO_INDEX,
    };
    struct open_entry opened = {code_scope_vector_push(&index->scopes, scope), NO_INDEX};
    uint32_t first = index->ranges.count;
    if (is_function)
        opened.function = function_ranges_vector_push(
            &index->functions, (struct function_ranges){first, first + info->scratch.count});
    VECTOR_EACH (range, &info->scratch) {
        scope_range_vector_push(
            &index->ranges, (struct scope_range){range->start, range_size(*range), opened.scope});
        if (is_function)
            range_index_add(&index->functions_by_address, *range, opened.function);
    }
    return opened;
}

static void scan_entries(struct debug_info *info, struct unit_index *index)
{
    SCOPED(open_entry_vector_deinit) struct open_entry_vector open = {0};
    struct cursor in = dwarf_unit_cursor(index->entries, index->entries->root);
    const uint32_t wanted = ADDRESS_FIELDS | 1U << FIELD_CALL_LINE;
    for (struct dwarf_entry entry; dwarf_unit_next(index->entries, &in, wanted, &entry);) {
        if (entry.tag) {
            uint32_t outer = open.count ? open.items[open.count - 1].scope : NO_INDEX;
            struct open_entry opened = add_scope(info, index, &entry, outer);
            if (entry.has_children)
                open_entry_vector_push(&open, opened);
        } else if (open.count) {
            uint32_t function = open.items[--open.count].function;
            if (function != NO_INDEX)
                index->functions.items[function].end_range = index->ranges.count;
        }
    }
    range_index_sort(&index->functions_by_address);
}

static struct unit_index *index_unit(struct debug_info *info, uint32_t number)
{
    struct unit_index *index = &info->indexes[number];
    if (index->entries)
        return index;
    struct dwarf_unit *unit = &info->dwarf.units.items[number];
    struct dwarf_entry root;
    if (dwarf_unit_root(unit, &root) && dwarf_has(&root, FIELD_DWO_NAME))
        index->entries = split_files_find(&info->split, info->finder, unit, &root);
    if (!index->entries)
        index->entries = unit;
    scan_entries(info, index);
    return index;
}

/* A unit need not say where its code is. Then its functions and its lines do. */
static void search_units_without_addresses(struct debug_info *info)
{
    VECTOR_EACH (number, &info->units_without_addresses) {
        const struct unit_index *index = index_unit(info, *number);
        VECTOR_EACH (function, &index->functions_by_address)
            range_index_add(&info->units_by_address, function->range, *number);
        const struct range_index *lines =
            dwarf_lines_ranges(&info->lines, &info->dwarf.units.items[*number]);
        VECTOR_EACH (sequence, lines)
            range_index_add(&info->units_by_address, sequence->range, *number);
    }
    u32_vector_deinit(&info->units_without_addresses);
    range_index_sort(&info->units_by_address);
}

/* All the inlined copies of a function share the names of their origin. */
static struct source_frame name_scope(struct debug_info *info, struct dwarf_unit *unit,
                                      struct code_scope *scope)
{
    if (scope->names != NO_INDEX)
        return info->named.items[scope->names];
    struct dwarf_place place = {unit, scope->offset};
    struct dwarf_entry entry;
    if (scope->caller != NO_INDEX && dwarf_place_read(place, &entry)) {
        struct dwarf_place origin = dwarf_unit_follow(unit, dwarf_get(&entry, FIELD_ORIGIN));
        place = origin.unit ? origin : place;
    }
    scope->names = map_intern(&info->named_by_origin, (uintptr_t)place.unit,
                              place.offset - place.unit->start, info->named.count);
    if (scope->names == info->named.count)
        source_frame_vector_push(&info->named,
                                 dwarf_names_frame(&info->lines, place, &info->names));
    return info->named.items[scope->names];
}

static uint32_t innermost_scope(struct debug_info *info, const struct unit_index *index,
                                const struct function_ranges *function, uint64_t address)
{
    if (function == info->last_function && range_contains(info->same_scope, address))
        return info->last_scope;
    const struct scope_range *range = &index->ranges.items[function->end_range - 1];
    uint64_t to_next = UINT64_MAX;
    for (; range > &index->ranges.items[function->first_range] &&
           address - range->start >= range->size_bytes;
         range--)
        to_next = min_u64(to_next, range->start - address - 1);
    to_next = min_u64(to_next, range->start + range->size_bytes - address - 1);
    info->last_function = function;
    info->same_scope = range_at(address, 1 + (uint32_t)to_next);
    return info->last_scope = range->scope;
}

uint64_t debug_info_lookup(struct debug_info *info, uint64_t address,
                           struct source_frame_vector *out, uint64_t *same_until)
{
    const struct indexed_range *found = range_index_find(&info->units_by_address, address);
    if (!found && info->units_without_addresses.count) {
        search_units_without_addresses(info);
        found = range_index_find(&info->units_by_address, address);
    }
    *same_until = found ? 0 : range_index_next_start(&info->units_by_address, address);
    if (!found)
        return 0;
    struct unit_index *index = index_unit(info, found->value);
    struct source_line at =
        dwarf_lines_find(&info->lines, &info->dwarf.units.items[found->value], address);
    found = range_index_find(&index->functions_by_address, address);
    if (!found) {
        if (at.file)
            source_frame_vector_push(out, (struct source_frame){.file = at.file, .line = at.line});
        return 0;
    }
    const struct function_ranges *function = &index->functions.items[found->value];
    uint32_t innermost = innermost_scope(info, index, function, address);
    *same_until = min_u64(min_u64(at.end, found->range.end), info->same_scope.end);
    for (uint32_t next = innermost; next != NO_INDEX;) {
        struct code_scope *scope = &index->scopes.items[next];
        struct source_frame frame = name_scope(info, index->entries, scope);
        frame.file = at.file;
        frame.line = at.line;
        frame.inlined = scope->caller != NO_INDEX;
        source_frame_vector_push(out, frame);
        at.file = dwarf_lines_file(&info->lines, index->entries, scope->call_file);
        at.line = scope->call_line;
        next = scope->caller;
    }
    /* Compilers list the range with the entry first, and the cold part after it. */
    return index->ranges.items[function->first_range].start;
}

enum function_signature debug_info_signature(struct debug_info *info, uint64_t address,
                                             size_t position)
{
    const struct indexed_range *found = range_index_find(&info->units_by_address, address);
    const struct unit_index *index = found ? index_unit(info, found->value) : NULL;
    if (!index || !(found = range_index_find(&index->functions_by_address, address)))
        return SIGNATURE_UNKNOWN;
    uint32_t scope = innermost_scope(info, index, &index->functions.items[found->value], address);
    while (scope != NO_INDEX && position--)
        scope = index->scopes.items[scope].caller;
    return scope == NO_INDEX ? SIGNATURE_UNKNOWN
                             : dwarf_signature_of((struct dwarf_place){
                                   index->entries, index->scopes.items[scope].offset});
}

void debug_info_complain(const struct debug_info *info, struct buffer *out)
{
    const char *supplement = debug_files_supplement_name(info->file);
    if (supplement && !info->supplement.owned)
        buffer_format(out,
                      "; the names that dwz moved to %s are missing: give its folder with "
                      "--debug-dir",
                      supplement);
    if (info->split.missing)
        buffer_format(out,
                      "; inlined frames are missing, since no %s or .dwp package of this build "
                      "was found: give its folder with --debug-dir",
                      info->split.missing);
    bool damaged = info->dwarf.damaged || info->supplement.damaged;
    VECTOR_EACH (file, &info->split.opened)
        damaged |= (*file)->damaged;
    if (damaged)
        buffer_format(out, "; some of the DWARF of %s is damaged and was skipped",
                      info->file->path);
}
