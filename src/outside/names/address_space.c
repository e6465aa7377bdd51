#include "names/address_space.h"

#include <inttypes.h>
#include <string.h>

/* With five levels of page tables. */
#define USER_ADDRESS_END (UINT64_C(1) << 56)

static struct space_module *add_module(struct address_space *space, const char *path)
{
    struct space_module *module = NEW(struct space_module);
    module->path = memory_string(path);
    space_module_vector_push(&space->modules, module);
    return module;
}

struct space_module *address_space_add(struct address_space *space,
                                       const struct module_identity *identity)
{
    struct space_module *module = add_module(space, identity->path);
    AUTO(error_destroy)
    struct error *error = symbolizer_open(identity, space->search, &module->symbolizer);
    if (error)
        module->failure = TAKE(error->message);
    else
        module->extent = elf_file_extent(symbolizer_file(module->symbolizer));
    return module;
}

/* Even stripped, the linked file says where each function ends, which GNU ld's map does not. */
static void add_linked_file(struct address_space *space, const struct link_map *map)
{
    const char *name = basename(map->path), *extension = strrchr(name, '.');
    int folder_bytes = name - map->path, stem_bytes = extension ? extension - map->path : 0;
    const char *output = map->output ?: "";
    AUTO(free) char *beside = memory_format("%.*s%s", folder_bytes, map->path, basename(output));
    AUTO(free) char *namesake = memory_format("%.*s", stem_bytes, map->path);
    const char *paths[] = {beside, output, namesake};
    for (size_t i = 0; i < ARRAY_COUNT(paths) && !space->modules.count; i++) {
        AUTO(elf_file_destroy) struct elf_file *file = elf_file_try(paths[i]);
        if (file && link_map_describes(map, file))
            address_space_add(space,
                              &(struct module_identity){.path = paths[i], .live_path = paths[i]});
    }
}

struct error *address_space_add_map(struct address_space *space, struct link_map *map)
{
    add_linked_file(space, map);
    if (!space->modules.count) {
        struct space_module *module = add_module(space, map->output ?: map->path);
        module->map = map;
        module->extent = map->extent;
        return NULL;
    }
    VECTOR_EACH (each, &space->modules) {
        struct space_module *module = *each;
        if (module->symbolizer && link_map_describes(map, symbolizer_file(module->symbolizer))) {
            module->map = map;
            return NULL;
        }
    }
    struct error *error =
        error_new("%s is cut short, or the map of another build: its contents do not lie where "
                  "those of %s do",
                  map->path, space->modules.items[0]->path);
    link_map_destroy(map);
    return error;
}

struct space_module *address_space_find(const struct address_space *space, const char *name)
{
    struct space_module *found = NULL;
    size_t count = 0;
    VECTOR_EACH (module, &space->modules) {
        if (strcmp((*module)->path, name) == 0)
            return *module;
        if (strcmp(basename((*module)->path), basename(name)) == 0)
            found = *module, count++;
    }
    return count == 1 ? found : NULL;
}

void address_space_deinit(struct address_space *space)
{
    VECTOR_EACH (each, &space->modules) {
        struct space_module *module = *each;
        symbolizer_destroy(module->symbolizer);
        link_map_destroy(module->map);
        free(module->failure);
        free(module->path);
        free(module);
    }
    space_module_vector_deinit(&space->modules);
    space_region_vector_deinit(&space->regions);
    perf_map_deinit(&space->jit);
}

struct error *space_module_place(struct space_module *module, uint64_t bias, const char *source)
{
    uint64_t linked_at = align_down(module->extent.start, PAGE_BYTES), base = linked_at + bias;
    struct error *error = NULL;
    if (bias && !space_module_is_movable(module))
        error =
            error_new("it is not position-independent, and always loads at 0x%" PRIx64, linked_at);
    else if (bias % PAGE_BYTES)
        error = error_new("a base is the start of a page, a multiple of 0x1000");
    else if (bias >= USER_ADDRESS_END)
        error = error_new("no process has such addresses");
    if (error)
        return error_context(error, "%s cannot have been loaded at 0x%" PRIx64, module->path, base);
    module->bias = bias;
    module->bias_source = source;
    return NULL;
}
