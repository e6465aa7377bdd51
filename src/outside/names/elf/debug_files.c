#include "names/elf/debug_files.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <libdeflate.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

static const char system_directory[] = "/usr/lib/debug";

/* What makes a file the right one. */
struct wanted {
    struct bytes id;
    struct bytes (*read_id)(struct elf_file *file); /* NULL for the build ID */
    const struct elf_file *module;                  /* or NULL */
    uint32_t crc;                                   /* used if there is no ID */
};

static const char *sysroot(const struct debug_finder *finder)
{
    return finder->search->sysroot ?: "";
}

/* The directory of the file itself, at the end of any links. */
static char *directory_of(const char *root, const char *path)
{
    AUTO(free) char *real = *root ? NULL : realpath(path, NULL);
    if (!real)
        real = memory_string(path);
    return memory_string(dirname(real));
}

static void add_by_build_id(const struct debug_finder *finder, struct bytes id, struct strings *out)
{
    if (id.count < 2)
        return;
    AUTO(free) char *hex = bytes_hex(id);
    for (size_t i = 0; i < finder->search->directory_count; i++)
        strings_format(out, "%s/.build-id/%.2s/%s.debug", finder->search->directories[i], hex,
                       hex + 2);
    strings_format(out, "%s%s/.build-id/%.2s/%s.debug", sysroot(finder), system_directory, hex,
                   hex + 2);
}

static void add_by_name(const struct debug_finder *finder, const char *name, struct strings *out)
{
    const char *root = sysroot(finder);
    AUTO(free) char *directory = directory_of(root, finder->module_path);
    for (size_t i = 0; i < finder->search->directory_count; i++) {
        strings_format(out, "%s/%s", finder->search->directories[i], name);
        strings_format(out, "%s/%s/%s", finder->search->directories[i], directory, name);
    }
    strings_format(out, "%s%s/%s", root, directory, name);
    strings_format(out, "%s%s/.debug/%s", root, directory, name);
    strings_format(out, "%s%s%s/%s", root, system_directory, directory, name);
}

static bool adds_names(const struct elf_file *file, const struct elf_file *module)
{
    return !module || elf_file_section(file, ".debug_info") ||
           (elf_file_section(file, ".symtab") && !elf_file_section(module, ".symtab"));
}

static struct elf_file *try_file(struct debug_finder *finder, const char *path,
                                 const struct wanted *wanted)
{
    AUTO(elf_file_destroy) struct elf_file *file = NULL;
    AUTO(error_destroy) struct error *error = elf_file_open(path, &file);
    if (error) {
        if (error->code != ENOENT && error->code != ENOTDIR)
            buffer_format(&finder->refusals, "; %s", error->message);
        return NULL;
    }
    struct bytes id = wanted->read_id ? wanted->read_id(file) : file->build_id;
    if (wanted->id.count && !bytes_equal(id, wanted->id)) {
        AUTO(free) char *hex = bytes_hex(id);
        buffer_format(&finder->refusals, "; refused %s, which is of another build (build ID %s)",
                      path, id.count ? hex : "missing");
    } else if (!adds_names(file, wanted->module)) {
        if (file->damage)
            buffer_format(&finder->refusals, "; %s %s", path, file->damage);
    } else if (!wanted->id.count &&
               libdeflate_crc32(0, file->image.start, file->image.count) != wanted->crc) {
        buffer_format(&finder->refusals,
                      "; refused %s, which is of another build (its checksum differs)", path);
    } else {
        return TAKE(file);
    }
    return NULL;
}

#define IMPORT(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* Downloads from the servers that DEBUGINFOD_URLS names, and sets @path to the file, to be released
 * with free(). It is left alone, without an error, if no server is named. Only then is the client
 * library loaded: with libcurl behind it, it takes longer to start than most of dowse's commands
 * take to run. */
static struct error *download(struct bytes build_id, char **path)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !*urls || !build_id.count)
        return NULL;
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return error_new("DEBUGINFOD_URLS is set, but its client is missing (install "
                         "libdebuginfod1)");
    debuginfod_client *client = IMPORT(library, debuginfod_begin)();
    if (!client)
        return error_new("the debuginfod client did not start");
    int fd =
        IMPORT(library, debuginfod_find_debuginfo)(client, build_id.start, build_id.count, path);
    IMPORT(library, debuginfod_end)(client);
    if (fd >= 0) {
        close(fd);
        return NULL;
    }
    errno = -fd;
    return errno == ENOENT ? error_new("the debuginfod servers do not have it")
                           : error_errno("debuginfod failed");
}

static struct elf_file *try_all(struct debug_finder *finder, const struct strings *paths,
                                const struct wanted *wanted)
{
    VECTOR_EACH (path, &paths->texts) {
        struct elf_file *file = try_file(finder, *path, wanted);
        if (file)
            return file;
    }
    AUTO(free) char *copy = NULL;
    AUTO(error_destroy) struct error *error = download(wanted->id, &copy);
    if (error)
        buffer_format(&finder->refusals, "; %s", error->message);
    return copy ? try_file(finder, copy, wanted) : NULL;
}

struct elf_file *debug_files_find(struct debug_finder *finder, struct bytes build_id,
                                  const struct elf_file *module)
{
    struct wanted wanted = {.id = build_id, .module = module};
    SCOPED(strings_deinit) struct strings paths = {0};
    add_by_build_id(finder, build_id, &paths);
    const struct elf_section *link = module ? elf_file_section(module, ".gnu_debuglink") : NULL;
    if (link) {
        struct cursor in = bytes_cursor(link->stored, 0);
        const char *name = cursor_string(&in);
        cursor_bytes(&in, -cursor_offset(&in) % 4);
        wanted.crc = cursor_fixed(&in, 4);
        if (!in.failed)
            add_by_name(finder, name, &paths);
    }
    /* The build ID proves a match, so the usual names are worth a try without a link. */
    if (build_id.count) {
        const char *name = path_base(finder->module_path);
        AUTO(free) char *usual = memory_format("%s.debug", name);
        add_by_name(finder, usual, &paths);
        for (size_t i = 0; i < finder->search->directory_count; i++)
            strings_format(&paths, "%s/%s", finder->search->directories[i], name);
    }
    return try_all(finder, &paths, &wanted);
}

/* Reads .debug_sup, the standard form of the link, which both of its ends have. */
static struct bytes read_standard_link(struct elf_file *file, const char **name)
{
    struct cursor in = bytes_cursor(elf_file_contents(file, elf_file_section(file, ".debug_sup")),
                                    3); /* the version, and which end this is */
    *name = cursor_string(&in);
    uint64_t count = cursor_varint(&in);
    const uint8_t *checksum = cursor_bytes(&in, count);
    return (struct bytes){checksum, checksum ? count : 0};
}

static struct bytes read_supplement_id(struct elf_file *file)
{
    const char *name;
    struct bytes checksum = read_standard_link(file, &name);
    return checksum.count ? checksum : file->build_id;
}

static struct bytes read_supplement_link(struct elf_file *file, const char **name)
{
    const struct elf_section *link = elf_file_section(file, ".gnu_debugaltlink");
    if (!link)
        return read_standard_link(file, name);
    struct cursor in = bytes_cursor(link->stored, 0);
    *name = cursor_string(&in);
    return (struct bytes){in.next, cursor_remaining(&in)};
}

const char *debug_files_supplement_name(struct elf_file *file)
{
    const char *name;
    read_supplement_link(file, &name);
    return name && *name ? name : NULL;
}

struct elf_file *debug_files_find_supplement(struct debug_finder *finder, struct elf_file *file)
{
    const char *name;
    struct wanted wanted = {.id = read_supplement_link(file, &name), .read_id = read_supplement_id};
    SCOPED(strings_deinit) struct strings paths = {0};
    AUTO(free) char *directory = directory_of("", file->path);
    if (name[0] == '/')
        strings_format(&paths, "%s%s", sysroot(finder), name);
    else
        strings_format(&paths, "%s/%s", directory, name);
    add_by_build_id(finder, wanted.id, &paths);
    /* A debug package that was unpacked somewhere else keeps its layout. */
    const char *packaged = strstr(name, "/.dwz/");
    for (size_t i = 0; packaged && i < finder->search->directory_count; i++)
        strings_format(&paths, "%s%s", finder->search->directories[i], packaged);
    strings_format(&paths, "%s/%s", directory, path_base(name));
    add_by_name(finder, path_base(name), &paths);
    return try_all(finder, &paths, &wanted);
}

void debug_files_list_split(const struct debug_finder *finder, const char *directory,
                            const char *name, struct strings *out)
{
    AUTO(free)
    char *path = name[0] == '/' || !directory ? memory_string(name)
                                              : memory_format("%s/%s", directory, name);
    strings_format(out, "%s", path);
    if (path[0] == '/')
        strings_format(out, "%s%s", sysroot(finder), path);
    if (name[0] != '/')
        add_by_name(finder, name, out);
    add_by_name(finder, path_base(name), out);
}
