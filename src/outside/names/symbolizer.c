#include "names/symbolizer.h"

#include <string.h>

#include "names/demangle/demangle.h"
#include "names/demangle/ghc_binding.h"
#include "names/dwarf/debug_info.h"
#include "names/elf/eh_frame.h"
#include "names/elf/plt.h"
#include "names/elf/symbol_table.h"
#include "names/elf/traits.h"

struct symbolizer {
    char *path;
    struct elf_file *file;       /* the module, or its debug file if the module is gone */
    struct elf_file *debug_file; /* or NULL */
    struct elf_file *embedded;   /* MiniDebugInfo, or NULL */
    struct debug_finder finder;
    /* Each of these is read at first use. */
    bool has_symbols, has_dwarf, has_bounds, has_plt, knows_language;
    struct symbol_table symbols;
    struct debug_info *dwarf;  /* or NULL */
    uint64_t dwarf_same_until; /* of its last lookup */
    struct range_index bounds; /* of functions, from .eh_frame */
    struct range_index plt;    /* its values number names */
    bool in_haskell;
    struct strings names;
    struct map name_by_symbol, exports_by_name;
    struct source_frame_vector frames;
    struct buffer advice;
};

static struct error *open_module(struct symbolizer *symbolizer,
                                 const struct module_identity *module, struct bytes build_id)
{
    const char *sysroot = symbolizer->finder.search->sysroot;
    AUTO(free) char *path = memory_format("%s%s", sysroot ?: "", module->path);
    AUTO(elf_file_destroy) struct elf_file *file = NULL;
    struct error *error = module->image.count ? elf_file_copy(module->path, module->image, &file)
                                              : elf_file_open(module->live_path ?: path, &file);
    if (error)
        return error;
    if (file->type == ET_REL || file->type == ET_CORE)
        return error_new("%s is %s, not a program or a shared library", path,
                         file->type == ET_REL ? "an object file" : "a core file");
    if (build_id.count && !bytes_equal(build_id, file->build_id))
        return error_new("%s has been replaced: its build ID is not the one that was loaded", path);
    symbolizer->file = TAKE(file);
    return NULL;
}

struct error *symbolizer_open(const struct module_identity *module,
                              const struct debug_search *search, struct symbolizer **out)
{
    static const struct debug_search standard_places;
    AUTO(symbolizer_destroy) struct symbolizer *symbolizer = NEW(struct symbolizer);
    symbolizer->path = memory_string(module->path);
    symbolizer->finder.search = search ?: &standard_places;
    symbolizer->finder.module_path = symbolizer->path;
    struct bytes build_id = {module->build_id, module->build_id_bytes};
    struct error *error = open_module(symbolizer, module, build_id);
    if (error && !(symbolizer->file = debug_files_find(&symbolizer->finder, build_id, NULL)))
        return error;
    error_destroy(error);
    *out = TAKE(symbolizer);
    return NULL;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    debug_info_destroy(symbolizer->dwarf);
    symbol_table_deinit(&symbolizer->symbols);
    range_index_deinit(&symbolizer->bounds);
    range_index_deinit(&symbolizer->plt);
    strings_deinit(&symbolizer->names);
    map_deinit(&symbolizer->name_by_symbol);
    map_deinit(&symbolizer->exports_by_name);
    source_frame_vector_deinit(&symbolizer->frames);
    buffer_deinit(&symbolizer->advice);
    buffer_deinit(&symbolizer->finder.refusals);
    elf_file_destroy(symbolizer->embedded);
    elf_file_destroy(symbolizer->debug_file);
    elf_file_destroy(symbolizer->file);
    free(symbolizer->path);
    free(symbolizer);
}

static const struct symbol_table *load_symbols(struct symbolizer *symbolizer)
{
    struct symbol_table *table = &symbolizer->symbols;
    if (symbolizer->has_symbols)
        return table;
    symbolizer->has_symbols = true;
    struct elf_file *file = symbolizer->file;
    if (!elf_file_section(file, ".debug_info"))
        symbolizer->debug_file = debug_files_find(&symbolizer->finder, file->build_id, file);
    symbol_table_add(table, symbolizer->debug_file);
    symbol_table_add(table, file);
    if (!table->has_static_symbols) {
        symbolizer->embedded = elf_file_embedded(file);
        symbol_table_add(table, symbolizer->embedded);
    }
    symbol_table_sort(table);
    return table;
}

/* NULL if there is no DWARF. */
static struct elf_file *file_with_dwarf(struct symbolizer *symbolizer)
{
    load_symbols(symbolizer);
    struct elf_file *file = symbolizer->debug_file ?: symbolizer->file;
    return elf_file_section(file, ".debug_info") ? file : NULL;
}

static struct debug_info *load_dwarf(struct symbolizer *symbolizer)
{
    if (!symbolizer->has_dwarf && file_with_dwarf(symbolizer))
        symbolizer->dwarf = debug_info_create(file_with_dwarf(symbolizer), &symbolizer->finder);
    symbolizer->has_dwarf = true;
    return symbolizer->dwarf;
}

/* Whether @symbol is Haskell's, given that C's can have the same shape. */
static bool is_haskell(struct symbolizer *symbolizer, const char *symbol)
{
    struct ghc_symbol parts;
    if (symbol[0] == '_' || !ghc_symbol_parse(demangle_split(symbol).stem, true, &parts))
        return false;
    if (!symbolizer->knows_language)
        symbolizer->in_haskell =
            traits_has_haskell(symbolizer->file) || traits_has_haskell(symbolizer->debug_file);
    symbolizer->knows_language = true;
    return symbolizer->in_haskell;
}

const char *symbolizer_decode(struct symbolizer *symbolizer, const char *symbol)
{
    uint32_t number = map_find(&symbolizer->name_by_symbol, (uintptr_t)symbol, 0);
    if (number == NO_INDEX) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        if (symbol[0] == '_' || is_haskell(symbolizer, symbol))
            demangle_frame_name(symbol, true, &text);
        else
            buffer_append(&text, symbol, demangle_split(symbol).stem.length);
        number = text.count ? strings_intern(&symbolizer->names, buffer_text(&text)) : NO_STRING;
        map_intern(&symbolizer->name_by_symbol, (uintptr_t)symbol, 0, number);
    }
    return strings_get(&symbolizer->names, number);
}

static const char *symbol_name(const struct symbolizer *symbolizer,
                               const struct indexed_range *entry)
{
    return symbolizer->symbols.symbols.items[entry->value].name;
}

static void load_plt(struct symbolizer *symbolizer)
{
    symbolizer->has_plt = true;
    SCOPED(plt_entry_vector_deinit) struct plt_entry_vector entries = {0};
    plt_list(symbolizer->file, true, &entries);
    VECTOR_EACH (entry, &entries) {
        const struct indexed_range *resolver =
            entry->resolver ? symbol_table_find(&symbolizer->symbols, entry->resolver, NULL) : NULL;
        const char *callee = resolver ? symbol_name(symbolizer, resolver) : entry->callee;
        if (callee)
            range_index_add(&symbolizer->plt, entry->range,
                            strings_intern(&symbolizer->names, callee));
    }
    range_index_sort(&symbolizer->plt);
}

static uint64_t name_plt_entry(struct symbolizer *symbolizer, uint64_t address,
                               struct source_frame *frame)
{
    if (!symbolizer->has_plt)
        load_plt(symbolizer);
    const struct indexed_range *entry = range_index_find(&symbolizer->plt, address);
    if (!entry)
        return 0;
    struct strings *names = &symbolizer->names;
    const char *callee = strings_get(names, entry->value);
    const char *decoded = symbolizer_decode(symbolizer, callee);
    frame->symbol =
        strings_get(names, strings_format(names, "%.*s@plt", (int)strcspn(callee, "@"), callee));
    frame->function = strings_get(names, strings_format(names, "%s@plt", decoded ?: ""));
    return entry->range.start;
}

/* The start of the function around @address, for code that no symbol covers; or 0. */
static uint64_t find_function_start(struct symbolizer *symbolizer,
                                    const struct elf_section *section, uint64_t address)
{
    if (strcmp(section->name, ".init") == 0 || strcmp(section->name, ".fini") == 0)
        return section->addresses.start;
    if (!symbolizer->has_bounds)
        eh_frame_index(symbolizer->file, &symbolizer->bounds);
    symbolizer->has_bounds = true;
    const struct indexed_range *bounds = range_index_find(&symbolizer->bounds, address);
    return bounds ? bounds->range.start : 0;
}

/* Names the outermost frame after its symbol, which knows the public name and the parameters where
 * DWARF may not. Returns the start of the function, given DWARF's idea of it. */
static uint64_t name_outermost(struct symbolizer *symbolizer, uint64_t address, uint64_t start,
                               struct source_frame *frame)
{
    const struct symbol_table *table = &symbolizer->symbols;
    const struct indexed_range *entry = symbol_table_find(table, address, frame->symbol);
    if (!entry && !start) {
        const struct elf_section *section = elf_file_section_at(symbolizer->file, address);
        if (!section)
            return 0;
        if (plt_is_section(section))
            return name_plt_entry(symbolizer, address, frame);
        start = find_function_start(symbolizer, section, address);
        entry = start ? symbol_table_find(table, start, NULL) : NULL;
        /* A signal trampoline's frame description starts a byte early, for unwinders. */
        if (start && !entry && (entry = symbol_table_find(table, start + 1, NULL)))
            entry = table->symbols.items[entry->value].type == STT_FUNC ? entry : NULL;
        if (entry && table->symbols.items[entry->value].sized)
            return 0; /* it ends before the address, so the two disagree */
    }
    if (!entry)
        return start;
    const char *symbol = symbol_name(symbolizer, entry);
    /* The decoded name is there already if DWARF had this symbol as the linkage name. */
    if (!frame->symbol || symbol[0] != '_' || strcmp(symbol, frame->symbol) != 0) {
        const char *decoded = symbolizer_decode(symbolizer, symbol);
        /* A suffix such as LLVM's does not make it another instance of a generic function. */
        if (!frame->generic_function || !starts_with(symbol, frame->symbol)) {
            frame->function = decoded;
            frame->generic_function = NULL;
        }
    }
    if (is_haskell(symbolizer, symbol))
        frame->function = ghc_binding_name(table, symbolizer->file, entry, &symbolizer->names);
    frame->symbol = frame->function ? symbol : NULL;
    return start ?: entry->range.start;
}

struct code_place symbolizer_lookup(struct symbolizer *symbolizer, uint64_t address)
{
    struct source_frame_vector *frames = &symbolizer->frames;
    frames->count = 0;
    bool is_code = elf_file_is_code(symbolizer->file, address);
    uint64_t start = 0;
    if (is_code && load_dwarf(symbolizer))
        start =
            debug_info_lookup(symbolizer->dwarf, address, frames, &symbolizer->dwarf_same_until);
    if (!frames->count)
        source_frame_vector_push(frames, (struct source_frame){0});
    if (is_code)
        start = name_outermost(symbolizer, address, start, &frames->items[frames->count - 1]);
    return (struct code_place){frames->items, frames->count, start};
}

bool symbolizer_is_function(const struct symbolizer *symbolizer, uint64_t address)
{
    const struct indexed_range *entry = symbol_table_find(&symbolizer->symbols, address, NULL);
    return entry && symbolizer->symbols.symbols.items[entry->value].type == STT_FUNC;
}

enum function_signature symbolizer_signature(struct symbolizer *symbolizer, uint64_t address,
                                             size_t position)
{
    struct debug_info *dwarf = load_dwarf(symbolizer);
    return dwarf ? debug_info_signature(dwarf, address, position) : SIGNATURE_UNKNOWN;
}

const char *symbolizer_import(struct symbolizer *symbolizer, uint64_t address)
{
    load_symbols(symbolizer);
    if (!symbolizer->has_plt)
        load_plt(symbolizer);
    const struct indexed_range *entry = range_index_find(&symbolizer->plt, address);
    return entry ? strings_get(&symbolizer->names, entry->value) : NULL;
}

const char *symbolizer_callee(struct symbolizer *symbolizer, uint64_t address)
{
    const char *import = symbolizer_import(symbolizer, address);
    const struct indexed_range *entry =
        import ? NULL : symbol_table_find(&symbolizer->symbols, address, NULL);
    return entry && entry->range.start == address ? symbol_name(symbolizer, entry) : import;
}

uint64_t symbolizer_export(struct symbolizer *symbolizer, const char *symbol)
{
    struct elf_symbols symbols = elf_file_symbols(symbolizer->file, SHT_DYNSYM);
    uint32_t name = strings_intern(&symbolizer->names, symbol);
    uint32_t index = map_find(&symbolizer->exports_by_name, name, 0);
    for (size_t i = 0; index == NO_INDEX && i < symbols.count; i++) {
        struct elf_symbol entry = elf_symbols_get(&symbols, i);
        if (entry.type == STT_FUNC && entry.section != SHN_UNDEF && !entry.superseded &&
            strcmp(entry.name, symbol) == 0)
            index = i;
    }
    /* The first symbol is always a null one. */
    index = map_intern(&symbolizer->exports_by_name, name, 0, index == NO_INDEX ? 0 : index);
    return index ? elf_symbols_get(&symbols, index).address : 0;
}

uint64_t symbolizer_same_until(struct symbolizer *symbolizer, uint64_t address)
{
    const struct range_index *symbols = &symbolizer->symbols.by_address;
    const struct indexed_range *around = range_index_find(symbols, address);
    const struct elf_section *section = elf_file_section_at(symbolizer->file, address);
    if (!elf_file_is_code(symbolizer->file, address) || !section || plt_is_section(section))
        return address;
    uint64_t end = min_u64(section->addresses.end, range_index_next_start(symbols, address));
    if (!around && (around = range_index_find(&symbolizer->bounds, address)) == NULL)
        end = min_u64(end, range_index_next_start(&symbolizer->bounds, address));
    end = min_u64(end, around ? around->range.end : UINT64_MAX);
    return min_u64(end, symbolizer->dwarf ? symbolizer->dwarf_same_until : UINT64_MAX);
}

static void advise_on_missing_dwarf(struct symbolizer *symbolizer, struct buffer *out)
{
    const struct elf_file *file = symbolizer->file;
    buffer_format(out, "; %s %s", symbolizer->path,
                  symbolizer->symbols.has_static_symbols ? "has symbols but no source lines"
                                                         : "is stripped");
    if (file->build_id.count) {
        AUTO(free) char *id = bytes_hex(file->build_id);
        buffer_format(out, ", and no debug file with build ID %s was found", id);
    }
    buffer_format(out, ": rebuild it with -g, install its debug package, or give the folder of its "
                       "debug file with --debug-dir");
}

static void advise_on_damage(const struct elf_file *file, struct buffer *out)
{
    if (file && file->damage)
        buffer_format(out, "; %s %s: get a whole copy of it", file->path, file->damage);
}

const char *symbolizer_advice(struct symbolizer *symbolizer)
{
    struct buffer *out = &symbolizer->advice;
    out->count = 0;
    bool has_dwarf = file_with_dwarf(symbolizer);
    advise_on_damage(symbolizer->file, out);
    advise_on_damage(symbolizer->debug_file, out);
    if (!has_dwarf && !out->count)
        advise_on_missing_dwarf(symbolizer, out);
    if (symbolizer->dwarf)
        debug_info_complain(symbolizer->dwarf, out);
    if (!out->count)
        return NULL;
    buffer_format(out, "%s", buffer_text(&symbolizer->finder.refusals));
    return buffer_text(out) + strlen("; ");
}

bool symbolizer_variable(struct symbolizer *symbolizer, uint64_t address, struct variable *out)
{
    const struct symbol_table *table = load_symbols(symbolizer);
    const struct indexed_range *entry = symbol_table_find(table, address, NULL);
    if (!entry)
        return false;
    const struct symbol *symbol = &table->symbols.items[entry->value];
    if (symbol->type != STT_OBJECT && elf_file_is_code(symbolizer->file, address))
        return false;
    *out = (struct variable){symbolizer_decode(symbolizer, symbol->name), entry->range.start,
                             symbol->sized ? range_size(entry->range) : 0};
    return out->name;
}

const struct elf_file *symbolizer_file(const struct symbolizer *symbolizer)
{
    return symbolizer->file;
}

struct module_files symbolizer_files(struct symbolizer *symbolizer)
{
    load_symbols(symbolizer);
    return (struct module_files){symbolizer->file, symbolizer->debug_file, symbolizer->embedded};
}
