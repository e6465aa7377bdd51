/* What DWARF calls a function. */
#include "names/dwarf/dwarf_lines.h"

#include <string.h>

#include "names/demangle/demangle.h"

enum {
    LONGEST_CHAIN = 16, /* of origins; a real one has three links at most */
    DEEPEST_PATH = 64,
};

/* Unknown text is NULL. */
struct function_names {
    const char *name, *linkage_name;
    struct dwarf_place declaration; /* the entry whose parents give the name its path */
    struct source_line declared_at;
};

/* From @entry's chain of origins, through other units and files. */
static struct function_names gather_names(struct line_context *lines, struct dwarf_place entry)
{
    struct function_names names = {0};
    struct dwarf_entry fields;
    for (int link = 0; link < LONGEST_CHAIN && dwarf_place_read(entry, &fields); link++) {
        if (!names.name)
            names.name = dwarf_unit_string(entry.unit, dwarf_get(&fields, FIELD_NAME));
        if (!names.linkage_name)
            names.linkage_name =
                dwarf_unit_string(entry.unit, dwarf_get(&fields, FIELD_LINKAGE_NAME));
        if (!names.declared_at.file && dwarf_has(&fields, FIELD_DECL_FILE))
            names.declared_at.file =
                dwarf_lines_file(lines, entry.unit, fields.values[FIELD_DECL_FILE].number);
        if (!names.declared_at.line)
            names.declared_at.line = dwarf_get(&fields, FIELD_DECL_LINE).number;
        names.declaration = entry;
        entry = dwarf_unit_follow(entry.unit, dwarf_get(&fields, FIELD_ORIGIN));
    }
    return names;
}

static bool is_container(uint32_t tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram ||
           tag == DW_TAG_module;
}

/* The entries that lend their names to those within, by the offsets of their children. The value is
 * the distance back to the entry itself. Keeps only those that have a function somewhere within. */
static void list_containers(struct dwarf_unit *unit, struct range_index *spans)
{
    SCOPED(u32_vector_deinit) struct u32_vector open = {0};
    struct cursor in = dwarf_unit_cursor(unit, unit->root);
    uint64_t last_function = 0;
    for (struct dwarf_entry entry; dwarf_unit_next(unit, &in, 1U << FIELD_DWO_ID, &entry);) {
        uint64_t next = cursor_offset(&in);
        if (entry.tag == DW_TAG_subprogram)
            last_function = entry.offset;
        if (entry.has_children) {
            struct indexed_range span = {.range = {next, unit->end}, .value = next - entry.offset};
            u32_vector_push(&open,
                            is_container(entry.tag) ? range_index_push(spans, span) : NO_INDEX);
        } else if (!entry.tag && open.count) {
            uint32_t closed = open.items[--open.count];
            if (closed >= spans->count)
                continue;
            spans->items[closed].range.end = next;
            if (last_function < spans->items[closed].range.start)
                spans->count = closed;
        }
    }
    range_index_sort(spans);
}

static struct dwarf_place find_container(struct dwarf_place entry)
{
    struct dwarf_unit *unit = entry.unit;
    if (!unit)
        return entry;
    if (!unit->containers) {
        SCOPED(range_index_deinit) struct range_index spans = {0};
        list_containers(unit, &spans);
        struct range_index kept = {
            arena_copy(&unit->file->arena, spans.items, spans.count * sizeof *spans.items),
            spans.count, 0};
        unit->containers = arena_copy(&unit->file->arena, &kept, sizeof kept);
    }
    const struct indexed_range *span = range_index_find(unit->containers, entry.offset);
    return span ? (struct dwarf_place){unit, span->range.start - span->value}
                : (struct dwarf_place){0};
}

/* Appends the namespaces, types and functions around @inner, each followed by "::". It is for
 * functions that have no linkage name, such as gcc's inlined lambdas. */
static void append_path(struct line_context *lines, struct dwarf_place inner, unsigned depth,
                        struct buffer *out)
{
    struct dwarf_place container = find_container(inner);
    struct dwarf_entry entry;
    if (depth == DEEPEST_PATH || !dwarf_place_read(container, &entry))
        return;
    struct function_names names = gather_names(lines, container);
    bool is_function = entry.tag == DW_TAG_subprogram;
    if (!is_function || !names.linkage_name || !demangle_name(names.linkage_name, false, out)) {
        append_path(lines, names.declaration, depth + 1, out);
        if (names.name)
            buffer_append(out, names.name, strlen(names.name));
        else if (entry.tag == DW_TAG_namespace)
            buffer_format(out, "(anonymous namespace)");
        else
            buffer_format(out, "{unnamed type}");
    }
    buffer_append(out, "::", 2);
}

static bool has_paths(uint32_t language)
{
    const uint32_t c17 = 0x2c;
    return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != c17 && language != DW_LANG_Mips_Assembler &&
           language != DW_LANG_Haskell;
}

/* Rust's legacy mangling, which is its default, has a hash in place of the type arguments of all
 * but drop_in_place. NULL if @decoded lacks none. */
static const char *lost_type_arguments(const struct function_names *names, const char *decoded)
{
    if (!names->name || !names->linkage_name || !starts_with(names->linkage_name, "_ZN") ||
        names->declaration.unit->language != DW_LANG_Rust || ends_with(decoded, ">"))
        return NULL;
    return strchr(names->name, '<');
}

struct source_frame dwarf_names_frame(struct line_context *lines, struct dwarf_place entry,
                                      struct strings *texts)
{
    struct function_names names = gather_names(lines, entry);
    struct source_frame frame = {
        .function = names.name ?: names.linkage_name,
        .symbol = names.linkage_name ?: names.name,
        .declared_file = names.declared_at.file,
        .declared_line = names.declared_at.line,
    };
    SCOPED(buffer_deinit) struct buffer text = {0};
    bool is_haskell = entry.unit->language == DW_LANG_Haskell;
    if (frame.symbol && !demangle_name(frame.symbol, is_haskell, &text) && names.name &&
        has_paths(names.declaration.unit->language)) {
        append_path(lines, names.declaration, 0, &text);
        buffer_append(&text, names.name, strlen(names.name));
    }
    if (text.count)
        frame.function = strings_keep(texts, text.items, text.count);
    const char *arguments = lost_type_arguments(&names, frame.function);
    if (arguments) {
        frame.generic_function = frame.function;
        frame.function =
            strings_get(texts, strings_format(texts, "%s%s", frame.function, arguments));
    }
    return frame;
}
