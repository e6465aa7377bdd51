#include "sym/sym_sources.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "names/answer.h"
#include "names/definitions.h"
#include "report/text.h"
#include "sym/pasted_address.h"
#include "target/core.h"
#include "target/modules.h"

enum {
    LARGEST_VDSO_BYTES = 1 << 20
};

void sym_warn(const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text);
    fflush(stdout);
    fprintf(stderr, "dowse: warning: %s\n", buffer_text(&safe));
}

/* The file given with -e that is the loaded @module, or NULL. */
static const char *find_stand_in(const struct sym_sources *sources,
                                 const struct target_module *module)
{
    VECTOR_EACH (path, &sources->files) {
        AUTO(elf_file_destroy) struct elf_file *file = elf_file_try(*path);
        if (file && bytes_equal(file->build_id, module->build_id) &&
            (file->build_id.count || strcmp(basename(*path), basename(module->path)) == 0))
            return *path;
    }
    return NULL;
}

/* Returns whether a file given with -e stood in for it. */
static bool add_loaded_module(struct sym_sources *sources, const struct target_module *loaded)
{
    const char *stand_in = find_stand_in(sources, loaded);
    struct module_identity identity = {.path = loaded->path,
                                       .build_id = loaded->build_id.start,
                                       .build_id_bytes = loaded->build_id.count,
                                       .live_path = stand_in ?: loaded->live_path};
    AUTO(free) uint8_t *image = NULL;
    if (strcmp(loaded->path, "[vdso]") == 0) {
        struct range range = target_find_mapping(sources->target, loaded->range.start)->range;
        size_t bytes = min_u64(range_size(range), LARGEST_VDSO_BYTES);
        image = NEW_ARRAY(uint8_t, bytes);
        identity.image =
            (struct bytes){image, target_read(sources->target, range.start, image, bytes)};
    }
    struct space_module *module = address_space_add(&sources->space, &identity);
    module->bias = loaded->bias;
    module->bias_source = sources->core ? "the core's mappings" : "the process's mappings";
    module->extent =
        (struct range){loaded->range.start - loaded->bias, loaded->range.end - loaded->bias};
    return stand_in;
}

/* A process in a container writes the map under the number that it knows itself by. */
static char *own_perf_map_path(pid_t pid)
{
    SCOPED(buffer_deinit) struct buffer status = files_text("/proc/%d/status", pid);
    char *numbers = strstr(status.items, "\nNSpid:");
    long own = pid;
    for (numbers = numbers ? numbers + strlen("\nNSpid:") : NULL; numbers && *numbers == '\t';)
        own = strtol(numbers, &numbers, 10);
    return memory_format("/proc/%d/root/tmp/perf-%ld.map", pid, own);
}

static struct error *open_target(struct sym_sources *sources)
{
    struct error *error = sources->core
                              ? target_open_core(sources->core, sources->sysroot, &sources->target)
                              : target_open_process(sources->pid, &sources->target);
    if (error)
        return error;
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_modules(sources->target, &modules);
    size_t stand_ins = 0;
    VECTOR_EACH (module, &modules)
        stand_ins += add_loaded_module(sources, module);
    if (stand_ins < sources->files.count)
        sym_warn("a file given with -e was not used: no loaded module has its build ID");
    if (sources->core && target_core_missing_bytes(sources->target))
        sym_warn("%s is cut short, so some of its modules may not be found", sources->core);
    sources->space.is_process = true;
    VECTOR_EACH (mapping, &sources->target->mappings)
        space_region_vector_push(&sources->space.regions,
                                 (struct space_region){mapping->range, mapping->path});
    if (sources->core || sources->perf_map)
        return NULL;
    AUTO(free) char *path = own_perf_map_path(sources->pid);
    AUTO(error_destroy) struct error *unread = perf_map_read(&sources->space.jit, path);
    if (unread && unread->code != ENOENT)
        sym_warn("%s", unread->message);
    return NULL;
}

static struct error *open_files(struct sym_sources *sources)
{
    VECTOR_EACH (path, &sources->files) {
        /* It is looked for under the sysroot only if it is there. */
        AUTO(free)
        char *rooted = memory_format("%s%s", sources->sysroot ?: "", *path);
        struct module_identity identity = {.path = *path};
        if (**path != '/' || access(rooted, F_OK) != 0)
            identity.live_path = *path;
        const struct space_module *module = address_space_add(&sources->space, &identity);
        if (module->failure)
            return error_new("%s", module->failure);
    }
    return NULL;
}

/* --base is the address of the module's first byte, or NAME=ADDRESS for any of its symbols. */
static struct error *place_first_module(struct sym_sources *sources)
{
    struct space_module *module = sources->space.modules.items[0];
    AUTO(free) char *name = memory_string(sources->base);
    char *equals = strrchr(name, '=');
    struct pasted_address base;
    if (!pasted_address_parse(equals ? equals + 1 : name, &base) || base.name)
        return error_new("--base takes a hexadecimal ADDRESS or NAME=ADDRESS, not '%s'",
                         sources->base);
    uint64_t linked_at = base.number ? align_down(module->extent.start, PAGE_BYTES) : 0;
    if (equals) {
        *equals = '\0';
        if (!definitions_locate(module, name, &linked_at))
            return error_new("--base: %s does not have exactly one %s", module->path, name);
    }
    AUTO(error_destroy)
    struct error *refusal = space_module_place(module, base.number - linked_at, "--base");
    module->impossible_base = refusal;
    if (refusal)
        sym_warn("%s", refusal->message);
    return NULL;
}

/* A core is an ELF file too, so -e takes one. */
static void find_core_among_files(struct sym_sources *sources)
{
    struct text_vector *files = &sources->files;
    for (size_t i = 0; i < files->count && !sources->core && !sources->pid && !sources->base; i++) {
        AUTO(elf_file_destroy) struct elf_file *file = elf_file_try(files->items[i]);
        if (file && file->type == ET_CORE) {
            sources->core = files->items[i];
            files->items[i] = files->items[--files->count];
        }
    }
}

struct error *sym_sources_open(struct sym_sources *sources)
{
    find_core_among_files(sources);
    sources->search = (struct debug_search){sources->debug_directories.items,
                                            sources->debug_directories.count, sources->sysroot};
    sources->space.search = &sources->search;
    struct error *error =
        sources->pid || sources->core ? open_target(sources) : open_files(sources);
    struct link_map *map;
    if (!error && sources->map && !(error = link_map_open(sources->map, &map)))
        error = address_space_add_map(&sources->space, map);
    if (!error && sources->base)
        error = place_first_module(sources);
    if (!error && sources->perf_map)
        error = perf_map_read(&sources->space.jit, sources->perf_map);
    return error;
}

void sym_advise(const struct address_space *space)
{
    VECTOR_EACH (each, &space->modules) {
        const char *advice = answer_advice(*each);
        if (advice)
            sym_warn("%s", advice);
    }
}

void sym_sources_deinit(struct sym_sources *sources)
{
    address_space_deinit(&sources->space);
    target_destroy_cleanup(&sources->target);
    text_vector_deinit(&sources->files);
    text_vector_deinit(&sources->debug_directories);
}
