#include "names/link_map.h"

#include <ctype.h>
#include <string.h>

#include "names/demangle/demangle.h"

enum {
    LLD_INDENT = 8 /* of each level: output section, input section, symbol */
};

struct map_reader {
    struct link_map *map;
    void (*read_line)(struct map_reader *reader, char *line); /* NULL until the heading */
    bool is_loaded;                                           /* the current output section */
    struct link_item part;
    size_t first_symbol;      /* of the part */
    const char *wrapped_name; /* a section's name that filled its line, with the indent */
};

/* Reads a hexadecimal word that starts with @prefix, and steps over it. */
static bool take_number(char **next, const char *prefix, uint64_t *out)
{
    char *start = *next + strspn(*next, " "), *end;
    if (!starts_with(start, prefix) || !isxdigit((unsigned char)*start))
        return false;
    *out = strtoull(start, &end, 16);
    if (*end && *end != ' ')
        return false;
    *next = end;
    return true;
}

bool link_map_is_code(const char *section)
{
    return starts_with(section, ".text") || starts_with(section, ".plt") ||
           strcmp(section, ".init") == 0 || strcmp(section, ".fini") == 0;
}

/* The symbol in a section's name, under -ffunction-sections or -fdata-sections; or NULL. */
static const char *symbol_in_name(const char *section)
{
    static const char *const prefixes[] = {
        ".text.startup",      ".text.unlikely", ".text.hot",       ".text.exit", ".text", ".bss",
        ".data.rel.ro.local", ".data.rel.ro",   ".data.rel.local", ".data.rel",  ".data"};
    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++) {
        const char *rest = after_prefix(section, prefixes[i]);
        if (rest && (!*rest || *rest == '.'))
            return *rest && rest[1] && rest[1] != '.' ? rest + 1 : NULL;
    }
    return NULL;
}

/* lld decodes names itself, and leaves on them what a frame's name does not have. */
static void drop_suffixes(struct buffer *name)
{
    const size_t hash_bytes = strlen("::h") + 16;
    const char *text = buffer_text(name), *clones = strstr(text, " (.");
    if (clones && isalnum((unsigned char)clones[3]))
        name->count = clones - text;
    if (name->count <= hash_bytes)
        return;
    const char *hash = text + name->count - hash_bytes;
    if (starts_with(hash, "::h") && strspn(hash + 3, "0123456789abcdef") == 16)
        name->count -= hash_bytes;
}

static void add_symbol(struct map_reader *reader, const char *name, struct range range)
{
    if (!reader->part.name || !range_contains(reader->part.range, range.start))
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    demangle_frame_name(name, false, &text);
    drop_suffixes(&text);
    if (starts_with(reader->part.name, ".plt"))
        buffer_format(&text, "@plt");
    struct link_item symbol = {range,
                               strings_keep(&reader->map->text, buffer_text(&text), text.count),
                               reader->part.object, range.end > range.start};
    link_item_vector_push(&reader->map->symbols.list, symbol);
}

static int compare_items(const void *a, const void *b)
{
    const struct link_item *one = a, *other = b;
    int order = compare_u64(one->range.start, other->range.start);
    order = order ?: other->exact - one->exact;
    /* Of aliases, the one that a programmer calls comes first. */
    order = order ?: compare_u64(strspn(one->name, "_"), strspn(other->name, "_"));
    return order ?: strcmp(one->name, other->name);
}

/* Lets each symbol of the part that has no size reach to the next. */
static void finish_part(struct map_reader *reader)
{
    struct link_item_vector *all = &reader->map->symbols.list;
    if (!reader->part.name)
        return;
    const char *own = symbol_in_name(reader->part.name);
    if (own && all->count == reader->first_symbol)
        add_symbol(reader, own, reader->part.range);
    size_t count = all->count - reader->first_symbol;
    if (count) {
        struct link_item *symbols = all->items + reader->first_symbol;
        qsort(symbols, count, sizeof *symbols, compare_items);
        bool whole_part = own && symbols[count - 1].range.start == reader->part.range.start;
        uint64_t sized_end = 0;
        for (size_t i = 0, next = 0; i < count; i++) {
            while (next < count && symbols[next].range.start <= symbols[i].range.start)
                next++;
            if (symbols[i].exact) {
                sized_end = max_u64(sized_end, symbols[i].range.end);
            } else if (symbols[i].range.start >= sized_end) {
                symbols[i].range.end =
                    next < count ? symbols[next].range.start : reader->part.range.end;
                symbols[i].exact = whole_part || starts_with(reader->part.name, ".plt");
            }
        }
    }
    reader->first_symbol = all->count;
    reader->part = (struct link_item){0};
}

static void add_section(struct map_reader *reader, const char *name, struct range range)
{
    finish_part(reader);
    struct link_map *map = reader->map;
    /* What is not loaded is listed at 0, and .tbss at the addresses of the section after it. */
    reader->is_loaded = range.start < range.end && (range.start || link_map_is_code(name)) &&
                        strcmp(name, ".tbss") != 0;
    if (!reader->is_loaded)
        return;
    struct link_item section = {range, .name = strings_keep(&map->text, name, strlen(name))};
    link_item_vector_push(&map->sections.list, section);
    map->extent.start = min_u64(map->extent.start, range.start);
    map->extent.end = max_u64(map->extent.end, range.end);
}

static void add_part(struct map_reader *reader, const char *name, const char *object,
                     struct range range)
{
    finish_part(reader);
    if (!reader->is_loaded || range.start >= range.end)
        return;
    reader->part =
        (struct link_item){.range = range,
                           .name = strings_keep(&reader->map->text, name, strlen(name)),
                           .object = strings_keep(&reader->map->text, object, strlen(object))};
    link_item_vector_push(&reader->map->parts.list, reader->part);
}

/* "VMA LMA Size Align", then a name whose indent says what it is. */
static void read_lld_line(struct map_reader *reader, char *line)
{
    uint64_t start, size, ignored;
    if (!take_number(&line, "", &start) || !take_number(&line, "", &ignored) ||
        !take_number(&line, "", &size) || !take_number(&line, "", &ignored))
        return;
    size_t indent = strspn(line, " ");
    char *name = line + indent, *section = strstr(name, ":(");
    struct range range = range_at(start, size);
    if (!*name || strstr(name, " = "))
        return; /* an assignment in a linker script */
    if (indent < LLD_INDENT) {
        add_section(reader, name, range);
    } else if (indent >= 2 * LLD_INDENT) {
        add_symbol(reader, name, range);
    } else if (section) {
        *section = name[strlen(name) - 1] = '\0';
        add_part(reader, section + 2, name, range);
    }
}

/* A section is "NAME ADDRESS SIZE", at the margin. A part of it is indented by one and adds its
 * object file. A long name has a line to itself. A symbol is "ADDRESS NAME". */
static void read_gnu_line(struct map_reader *reader, char *line)
{
    const char *name = TAKE(reader->wrapped_name);
    size_t indent = strspn(line, " ");
    if (starts_with(line, "OUTPUT(") && strrchr(line, ' ')) {
        line += strlen("OUTPUT(");
        reader->map->output = strings_keep(&reader->map->text, line, strrchr(line, ' ') - line);
        return;
    }
    if (indent < 2) {
        name = line;
        line += indent + strcspn(line + indent, " ");
        if (!*line) {
            reader->wrapped_name = name;
            return;
        }
        *line++ = '\0';
    }
    uint64_t start, size;
    if (!take_number(&line, "0x", &start))
        return;
    bool has_size = take_number(&line, "0x", &size);
    line += strspn(line, " ");
    if (!has_size && *line && !strstr(line, " = ") && !starts_with(line, "(size before") &&
        !starts_with(line, "ASSERT ("))
        add_symbol(reader, line, (struct range){start, start});
    else if (has_size && name && name[0] != ' ')
        add_section(reader, name, range_at(start, size));
    else if (has_size && name && name[1] != '*')
        add_part(reader, name + 1, line, range_at(start, size));
}

static void read_line(struct map_reader *reader, char *line)
{
    for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    if (!*line)
        return;
    if (reader->read_line)
        reader->read_line(reader, line);
    else if (strcasestr(line, "memory map"))
        reader->read_line = read_gnu_line;
    else if (strstr(line, "VMA ") && strstr(line, " LMA ") && strstr(line, " Align Out "))
        reader->read_line = read_lld_line;
}

static void index_items(struct link_items *items)
{
    for (size_t i = 0; i < items->list.count; i++)
        range_index_add(&items->by_address, items->list.items[i].range, i);
    range_index_sort(&items->by_address);
}

struct error *link_map_open(const char *path, struct link_map **out)
{
    SCOPED(buffer_deinit) struct buffer contents = {0};
    struct error *error = buffer_read_file(&contents, path);
    if (error)
        return error;
    AUTO(link_map_destroy) struct link_map *map = NEW(struct link_map);
    map->path = memory_string(path);
    map->extent.start = UINT64_MAX;
    struct map_reader reader = {.map = map};
    if (strlen(buffer_text(&contents)) < contents.count)
        return error_new("%s is not a link map: it holds NUL bytes, so it is binary or UTF-16",
                         path);
    for (char *rest = contents.items; rest;)
        read_line(&reader, strsep(&rest, "\r\n"));
    finish_part(&reader);
    if (!reader.read_line)
        return error_new("%s is not a link map of GNU ld, gold or lld: write one with "
                         "-Wl,-Map=FILE",
                         path);
    if (!map->sections.list.count)
        return error_new("%s lists no sections: it may be cut short", path);
    index_items(&map->sections);
    index_items(&map->parts);
    index_items(&map->symbols);
    *out = TAKE(map);
    return NULL;
}

static void link_items_deinit(struct link_items *items)
{
    link_item_vector_deinit(&items->list);
    range_index_deinit(&items->by_address);
}

void link_map_destroy(struct link_map *map)
{
    if (!map)
        return;
    link_items_deinit(&map->sections);
    link_items_deinit(&map->parts);
    link_items_deinit(&map->symbols);
    strings_deinit(&map->text);
    free(map->path);
    free(map);
}

const struct link_item *link_items_find(const struct link_items *items, uint64_t address)
{
    const struct indexed_range *entry = range_index_find(&items->by_address, address);
    return entry ? &items->list.items[entry->value] : NULL;
}

/* Reordering the functions keeps the size of their section. */
static bool lists_functions(const struct link_map *map, const struct elf_file *file)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type != STT_FUNC || symbol.binding != STB_GLOBAL || !symbol.size_bytes)
            continue;
        const struct link_item *listed = link_items_find(&map->symbols, symbol.address);
        if (listed && listed->range.start != symbol.address)
            return false;
    }
    return true;
}

bool link_map_describes(const struct link_map *map, const struct elf_file *file)
{
    size_t matches = 0;
    VECTOR_EACH (section, &file->sections) {
        struct range range = section->addresses;
        bool telling = (section->flags & SHF_EXECINSTR) || strcmp(section->name, ".data") == 0;
        if (!telling || range.start == range.end)
            continue;
        const struct link_item *listed = link_items_find(&map->sections, range.start);
        if (!listed || listed->range.start != range.start || listed->range.end != range.end)
            return false;
        matches++;
    }
    return matches && lists_functions(map, file);
}
