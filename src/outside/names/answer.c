#include "names/answer.h"

#include <inttypes.h>
#include <string.h>

#include "names/elf/plt.h"

static void reset(struct answer *answer, uint64_t address)
{
    struct buffer note = answer->note;
    note.count = 0;
    *answer = (struct answer){
        .address = address,
        .offset = address,
        .code = {.frames = &answer->only_frame, .frame_count = 1},
        .note = note,
    };
}

static bool is_named(const struct answer *answer)
{
    return answer->variable.name || answer_outermost(answer)->function;
}

static void ask_file(struct answer *answer, struct symbolizer *symbolizer)
{
    answer->code = symbolizer_lookup(symbolizer, answer->offset);
    if (answer->code.frames[0].line && is_named(answer))
        return;
    const struct elf_section *section =
        elf_file_section_at(symbolizer_file(symbolizer), answer->offset);
    answer->section = section ? section->name : NULL;
    if (!is_named(answer) && !answer->code.function_start)
        symbolizer_variable(symbolizer, answer->offset, &answer->variable);
}

/* Whether the file's bounds of functions put the address outside a symbol that has no size. */
static bool is_past(struct answer *answer, const struct link_item *symbol)
{
    struct symbolizer *symbolizer = answer->module->symbolizer;
    if (symbol->exact || !symbolizer)
        return false;
    uint64_t start = symbolizer_lookup(symbolizer, symbol->range.start).function_start;
    answer->code = symbolizer_lookup(symbolizer, answer->offset);
    return start != answer->code.function_start || (start && start != symbol->range.start);
}

static void ask_map(struct answer *answer, const struct link_map *map)
{
    const struct link_item *section = link_items_find(&map->sections, answer->offset);
    const struct link_item *part = link_items_find(&map->parts, answer->offset);
    const struct link_item *symbol = link_items_find(&map->symbols, answer->offset);
    answer->section = section ? section->name : answer->section;
    /* GNU ld files the entries that it makes itself under the first object. */
    answer->object = part && !strstr(part->name, ".plt") ? part->object : NULL;
    uint64_t start = answer->code.function_start;
    if (!symbol || !section || answer->code.frame_count > 1 || is_past(answer, symbol))
        return;
    struct symbolizer *symbolizer = answer->module->symbolizer;
    bool is_code = symbolizer ? elf_file_is_code(symbolizer_file(symbolizer), answer->offset)
                              : link_map_is_code(section->name);
    if (is_code) {
        answer->only_frame = answer->code.frames[0];
        answer->only_frame.function = symbol->name;
        answer->code = (struct code_place){&answer->only_frame, 1, symbol->range.start};
    } else {
        uint64_t size_bytes = symbol->exact ? range_size(symbol->range) : 0;
        answer->variable = (struct variable){symbol->name, symbol->range.start, size_bytes};
    }
    answer->uncertain = !symbol->exact && !start && answer->offset != symbol->range.start;
    if (answer->uncertain)
        buffer_format(&answer->note,
                      "the map gives no size for this symbol, so the address may be in a static "
                      "%s that follows it%s",
                      is_code ? "function" : "variable",
                      is_code && !symbolizer ? ": add -e with the program, even a stripped one"
                                             : "");
}

static void explain_missing_name(struct answer *answer)
{
    struct space_module *module = answer->module;
    struct buffer *note = &answer->note;
    if (module->failure) {
        buffer_format(note, "%s", module->failure);
    } else if (!answer->section) {
        buffer_format(note, "outside every section of %s", module->path);
    } else if (answer->object && (answer->code.function_start || !module->symbolizer)) {
        buffer_format(note, "the map has no symbol for it, as for anything static: link with lld, "
                            "or compile with -ffunction-sections -fdata-sections");
    } else {
        module->asked = true;
        buffer_format(note, "in %s, %s", answer->section,
                      answer->code.function_start
                          ? "in a function whose symbol was stripped or never made"
                          : "outside every symbol");
    }
}

static bool should_have_line(const struct space_module *module, uint64_t offset)
{
    const struct elf_section *section =
        elf_file_section_at(symbolizer_file(module->symbolizer), offset);
    return section && !plt_is_section(section);
}

static void look_up(struct answer *answer, struct space_module *module, uint64_t offset)
{
    answer->module = module;
    answer->origin = module->path;
    answer->offset = offset;
    if (module->symbolizer)
        ask_file(answer, module->symbolizer);
    bool named_by_file = is_named(answer);
    module->asked |= named_by_file && !answer->variable.name;
    if (module->map && !named_by_file)
        ask_map(answer, module->map);
    if (!is_named(answer))
        explain_missing_name(answer);
    else if (named_by_file && !answer->variable.name && !answer->code.frames[0].file &&
             should_have_line(module, offset))
        buffer_format(&answer->note, "no debug information gives its source line");
}

void answer_offset(struct answer *answer, struct space_module *module, uint64_t offset)
{
    reset(answer, offset);
    look_up(answer, module, offset);
}

static void explain_stray_address(struct answer *answer, const struct address_space *space)
{
    VECTOR_EACH (region, &space->regions) {
        if (!range_contains(region->range, answer->address))
            continue;
        buffer_format(&answer->note, "in %s, which is part of no module",
                      region->name[0] ? region->name : "anonymous memory");
        if (!region->name[0] && !space->jit.path)
            buffer_format(&answer->note, "; if it is JIT code, have the runtime write a perf map");
        return;
    }
    if (space->is_process || !space->modules.count) {
        buffer_format(&answer->note, "%s",
                      space->is_process ? "not mapped in the process"
                      : space->jit.path ? "not in the perf map"
                                        : "no module was given: use -e, or MODULE+OFFSET");
        return;
    }
    const struct space_module *module = space->modules.items[0];
    answer->misplaced = space_module_is_movable(module);
    if (module->impossible_base) {
        buffer_format(&answer->note, "cannot be placed, since the base is impossible");
        answer->misplaced = false;
        return;
    }
    buffer_format(&answer->note, "outside %s, which spans 0x%" PRIx64 " to 0x%" PRIx64,
                  module->path, module->extent.start + module->bias,
                  module->extent.end + module->bias);
    if (answer->misplaced)
        buffer_format(&answer->note, "%s",
                      module->bias_source
                          ? ": the base is wrong, or the address is in another module"
                          : ": for a runtime address, say where it was loaded with --base");
}

void answer_address(struct answer *answer, struct address_space *space, uint64_t address)
{
    reset(answer, address);
    for (size_t i = 0; i < space->modules.count; i++) {
        struct space_module *module = space->modules.items[i];
        if ((module->bias_source || (i == 0 && !module->impossible_base)) &&
            range_contains(module->extent, address - module->bias)) {
            answer->biased = module->bias_source;
            look_up(answer, module, address - module->bias);
            return;
        }
    }
    answer->only_frame.function = perf_map_find(&space->jit, address, &answer->code.function_start);
    if (answer->only_frame.function)
        answer->origin = space->jit.path;
    else
        explain_stray_address(answer, space);
}

const char *answer_advice(struct space_module *module)
{
    return module->asked && module->symbolizer ? symbolizer_advice(module->symbolizer) : NULL;
}

void answer_deinit(struct answer *answer)
{
    buffer_deinit(&answer->note);
}
