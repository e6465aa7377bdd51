/* Names the offsets that `usage` counted, where the debug information tells a site's type. */
#include "capture/import/sections.h"

#include <string.h>

#include "analysis/sites/frames.h"
#include "capture/import/caveats.h"
#include "types/allocated.h"
#include "types/spelling.h"

enum {
    /* Calls between the allocator and the code that knows the type, such as xmalloc. */
    MOST_WRAPPERS = 3
};

struct field_namer {
    struct recording *recording;
    struct roles roles;
    struct allocated_types *types;
    struct offset_use_vector rows;
};

static struct symbolizer *symbolizer_for(const struct module_cache *cache,
                                         const struct recording *recording,
                                         const struct module *module)
{
    const char *build_id = recording_text(recording, module->build_id);
    VECTOR_EACH (known, &cache->modules)
        if (strcmp((*known)->path, recording_text(recording, module->path)) == 0 &&
            strcmp((*known)->build_id ?: "", build_id ?: "") == 0)
            return (*known)->symbolizer;
    return NULL;
}

/* A runtime's own shared library is passed over: its debug information is large, and says little.
 */
static struct type *type_of_stack(struct field_namer *namer, uint32_t stack, uint64_t bytes)
{
    const struct recording *recording = namer->recording;
    uint32_t module = place_location(recording, roles_past_runtime(&namer->roles, stack))->module;
    struct type *type = NULL;
    for (unsigned i = 0; !type && i < MOST_WRAPPERS && !stack_is_end(stack); i++) {
        struct stack_place place = {stack, 0};
        const struct location *location = place_location(recording, place);
        if (location->module != module || module == NO_INDEX ||
            !place_frame(recording, place)->line)
            break;
        type = allocated_type(namer->types, module, location->offset, bytes);
        stack = recording->stacks.items[stack].caller;
    }
    return type;
}

static void add_typed_rows(struct field_namer *namer, struct range rows, struct type *type)
{
    struct strings *strings = &namer->recording->strings;
    SCOPED(buffer_deinit) struct buffer text = {0};
    uint32_t type_name = spell_type(type, strings);
    for (size_t i = rows.start; i < rows.end; i++) {
        struct offset_use row = namer->recording->usage.offsets.items[i];
        row.type = type_name;
        for (uint32_t end = row.offset + row.bytes; row.offset < end; row.offset += row.bytes) {
            text.count = 0;
            row.bytes = min_u64(allocated_append_field(type, row.offset, &text), end) - row.offset;
            row.field = strings_intern(strings, text.count ? buffer_text(&text) : NULL);
            offset_use_vector_push(&namer->rows, row);
        }
    }
}

static void name_rows(struct field_namer *namer)
{
    const struct heap_usage *usage = &namer->recording->usage;
    for (struct range rows = {0}; rows.end < usage->offsets.count;) {
        rows = usage_offsets_of(usage, usage->offsets.items[rows.end].stack);
        const struct offset_use *last = &usage->offsets.items[rows.end - 1];
        struct type *type = type_of_stack(namer, last->stack, last->offset + last->bytes);
        if (type)
            add_typed_rows(namer, rows, type);
        for (size_t i = rows.start; !type && i < rows.end; i++)
            offset_use_vector_push(&namer->rows, usage->offsets.items[i]);
    }
}

void site_fields_name(struct recording *recording, const struct module_cache *cache)
{
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    AUTO(free)
    struct symbolizer **symbolizers = NEW_ARRAY(struct symbolizer *, recording->modules.count);
    VECTOR_EACH (module, &recording->modules) {
        symbolizers[modules.count] = symbolizer_for(cache, recording, module);
        target_module_vector_push(
            &modules, (struct target_module){.path = recording_text(recording, module->path)});
    }
    SCOPED(buffer_deinit) struct buffer failures = {0};
    struct types_input input = {NULL, &modules, symbolizers, cache->search, &failures};
    AUTO(allocated_types_destroy) struct allocated_types *types = allocated_types_create(&input);
    struct field_namer namer = {recording, roles_init(recording, false), .types = types};
    name_rows(&namer);
    caveats_note_missing_types(recording, &failures);
    offset_use_vector_deinit(&recording->usage.offsets);
    recording->usage.offsets = namer.rows;
    roles_deinit(&namer.roles);
}
