#include "capture/import/module_cache.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
static uint64_t changed_ns(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec
                                    : 0;
}

static bool is_same(const struct known_module *a, const struct known_module *b)
{
    return strcmp(a->path, b->path) == 0 && a->changed_ns == b->changed_ns &&
           strcmp(a->build_id ?: "", b->build_id ?: "") == 0;
}

/* A file that was deleted, or made by memfd_create, can be reached only through a link in /proc. A
 * keeper's descriptor is dowse's own. Only a privileged user may follow the links in map_files. */
static void open_nameless(struct known_module *known, struct module_identity identity, uint32_t pid,
                          const struct debug_search *search)
{
    AUTO(free)
    char *pattern = memory_format("/proc/{%u/exe,%u/fd/*,self/fd/*,%u/map_files/*}", pid, pid, pid);
    SCOPED(globfree) glob_t links = {0};
    glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc && !known->symbolizer; i++) {
        char target[PATH_MAX] = "";
        identity.live_path = links.gl_pathv[i];
        if (readlink(identity.live_path, target, sizeof target - 1) > 0 &&
            (identity.build_id_bytes ? ends_with(target, " (deleted)")
                                     : strcmp(target, identity.path) == 0))
            error_destroy(symbolizer_open(&identity, search, &known->symbolizer));
    }
}

/* The path is as the process sees it, perhaps under another root or among other mounts. */
static void open_file(struct known_module *known, const struct ledger_module *module, uint32_t pid,
                      const struct debug_search *search)
{
    struct module_identity identity = {.path = module->path,
                                       .build_id = module->build_id,
                                       .build_id_bytes = module->build_id_bytes};
    known->search = search;
    const char *fd =
        after_prefix(module->path, "/proc/self/fd/") ?: after_prefix(module->path, "/dev/fd/");
    AUTO(free) char *link = fd ? memory_format("/proc/%u/fd/%s", pid, fd) : NULL;
    identity.live_path = link;
    AUTO(error_destroy)
    struct error *error = symbolizer_open(&identity, search, &known->symbolizer);
    if (!error)
        return;
    AUTO(free) char *inside = memory_format("/proc/%u/root%s", pid, module->path);
    const struct module_identity rooted = {
        inside, identity.build_id, identity.build_id_bytes, NULL, {0}};
    if (!fd)
        error_destroy(symbolizer_open(&rooted, search, &known->symbolizer));
    if (!known->symbolizer)
        open_nameless(known, identity, pid, search);
    if (!known->symbolizer)
        known->failure = memory_format("Frames have no names: %s.", error->message);
}

static void known_module_destroy(struct known_module *module)
{
    if (module->outline)
        outline_destroy(module->outline);
    if (module->described)
        described_file_destroy(module->described);
    symbolizer_destroy(module->symbolizer);
    free(module->detours);
    free(module->path);
    free(module->build_id);
    free(module->failure);
    free(module);
}

/* Returns whether the module is new, and so has yet to be opened. */
static bool intern(struct module_cache *cache, const char *path, struct bytes build_id,
                   struct known_module **out)
{
    struct known_module *fresh = *out = NEW(struct known_module);
    fresh->path = memory_string(path);
    fresh->build_id = build_id.count ? bytes_hex(build_id) : NULL;
    fresh->changed_ns = fresh->build_id ? 0 : changed_ns(path);
    VECTOR_EACH (known, &cache->modules) {
        if (is_same(*known, fresh)) {
            known_module_destroy(fresh);
            *out = *known;
            return false;
        }
    }
    known_module_vector_push(&cache->modules, fresh);
    return strchr(path, '/');
}

struct known_module *module_cache_open(struct module_cache *cache,
                                       const struct ledger_module *module, uint32_t pid)
{
    struct known_module *known;
    if (intern(cache, module->path, (struct bytes){module->build_id, module->build_id_bytes},
               &known))
        open_file(known, module, pid, cache->search);
    return known;
}

struct known_module *module_cache_open_loaded(struct module_cache *cache,
                                              const struct target_module *module,
                                              const struct debug_search *search)
{
    struct known_module *known;
    if (!intern(cache, module->path, module->build_id, &known))
        return known;
    known->search = search;
    struct module_identity identity = {.path = module->path,
                                       .build_id = module->build_id.start,
                                       .build_id_bytes = module->build_id.count,
                                       .live_path = module->live_path};
    AUTO(error_destroy)
    struct error *error = symbolizer_open(&identity, search, &known->symbolizer);
    /* The process may have ended since it was copied. The build ID vouches for the file. */
    if (error && identity.live_path && identity.build_id_bytes) {
        identity.live_path = NULL;
        error_destroy(error);
        error = symbolizer_open(&identity, search, &known->symbolizer);
    }
    if (error)
        known->failure =
            memory_format("Its functions and variables have no names: %s.", error->message);
    return known;
}

void module_cache_deinit(struct module_cache *cache)
{
    VECTOR_EACH (module, &cache->modules)
        known_module_destroy(*module);
    known_module_vector_deinit(&cache->modules);
}

struct described_file *known_module_describe(struct known_module *module)
{
    if (!module || !module->symbolizer)
        return NULL;
    if (!module->described)
        module->described = described_file_create(module->symbolizer, module->path, module->search);
    return module->described;
}

struct module_outline *known_module_outline(struct known_module *module)
{
    struct described_file *file = known_module_describe(module);
    if (file && !module->outline)
        module->outline = outline_create(file);
    return file ? module->outline : NULL;
}

const char *known_module_trait(struct known_module *module, enum file_trait trait)
{
    if (!module || !module->symbolizer)
        return NULL;
    if (!module->was_asked[trait])
        module->traits[trait] = traits_find(symbolizer_file(module->symbolizer), trait);
    module->was_asked[trait] = true;
    return module->traits[trait];
}
