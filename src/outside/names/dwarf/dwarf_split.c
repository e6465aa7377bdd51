#include "names/dwarf/dwarf_split.h"

#include <string.h>

static void release(struct dwarf_file *file)
{
    dwarf_file_deinit(file);
    free(file);
}

/* Keeps @file if it has the unit, and otherwise releases it. */
static struct dwarf_unit *adopt(struct split_files *files, struct dwarf_file *file,
                                struct dwarf_unit *skeleton)
{
    dwarf_file_list_units(file);
    VECTOR_EACH (unit, &file->units) {
        struct dwarf_entry root;
        if (dwarf_unit_root(unit, &root) && unit->dwo_id == skeleton->dwo_id) {
            unit->skeleton = skeleton;
            split_file_vector_push(&files->opened, file);
            return unit;
        }
    }
    release(file);
    return NULL;
}

/* The section that a column of the package's index describes, or DWARF_SECTION_COUNT. */
static enum dwarf_section column_section(uint64_t column_id, uint64_t index_version)
{
    const uint8_t ids[DWARF_SECTION_COUNT] = {[DWARF_INFO] = 1,
                                              [DWARF_ABBREV] = 3,
                                              [DWARF_STR_OFFSETS] = 6,
                                              [DWARF_RNGLISTS] = index_version == 5 ? 8 : 0};
    for (enum dwarf_section section = 0; section < DWARF_SECTION_COUNT; section++)
        if (ids[section] && ids[section] == column_id)
            return section;
    return DWARF_SECTION_COUNT;
}

/* The index is a hash table of unit IDs, then the offsets and the sizes of each unit's part of
 * each section: DWARF 5, section 7.3.5. */
static struct dwarf_unit *find_in_package(struct split_files *files, struct dwarf_unit *skeleton)
{
    struct elf_file *package = files->package;
    struct bytes index = elf_file_contents(package, elf_file_section(package, ".debug_cu_index"));
    uint64_t version = bytes_number(index, 0, 2), columns = bytes_number(index, 4, 4);
    uint64_t units = bytes_number(index, 8, 4), slots = bytes_number(index, 12, 4);
    if (columns > 16 || slots > index.count / 12)
        return NULL;
    uint64_t id = skeleton->dwo_id, row = 0;
    for (uint64_t tries = 0, slot = id; tries < slots && !row; tries++, slot += id >> 32 | 1)
        if (bytes_number(index, 16 + 8 * (slot & (slots - 1)), 8) == id)
            row = bytes_number(index, 16 + 8 * slots + 4 * (slot & (slots - 1)), 4);
    if (!row)
        return NULL;
    struct dwarf_file *file = NEW(struct dwarf_file);
    dwarf_file_find_sections(file, package, ".dwo");
    for (uint64_t column = 0; column < columns; column++) {
        uint64_t heading = 16 + 12 * slots + 4 * column;
        enum dwarf_section section = column_section(bytes_number(index, heading, 4), version);
        if (section != DWARF_SECTION_COUNT)
            file->sections[section] = bytes_slice(
                file->sections[section], bytes_number(index, heading + 4 * columns * row, 4),
                bytes_number(index, heading + 4 * columns * (units + row), 4));
    }
    return adopt(files, file, skeleton);
}

static void seek_package(struct split_files *files, const struct debug_finder *finder)
{
    files->package_sought = true;
    AUTO(free) char *name = memory_format("%s.dwp", finder->module_path);
    SCOPED(strings_deinit) struct strings paths = {0};
    debug_files_list_split(finder, NULL, name, &paths);
    for (size_t i = 0; i < paths.texts.count && !files->package; i++)
        files->package = elf_file_try(paths.texts.items[i]);
}

static struct dwarf_unit *find_in_file(struct split_files *files, const char *path,
                                       struct dwarf_unit *skeleton)
{
    struct elf_file *elf = elf_file_try(path);
    if (!elf)
        return NULL;
    struct dwarf_file *file = NEW(struct dwarf_file);
    file->owned = elf;
    dwarf_file_find_sections(file, elf, ".dwo");
    /* gcc gives each type unit a section of the same name, before that of the main unit. */
    VECTOR_EACH (section, &elf->sections)
        if (strcmp(section->name, ".debug_info.dwo") == 0)
            file->sections[DWARF_INFO] = elf_file_contents(elf, section);
    return adopt(files, file, skeleton);
}

struct dwarf_unit *split_files_find(struct split_files *files, const struct debug_finder *finder,
                                    struct dwarf_unit *skeleton, const struct dwarf_entry *root)
{
    if (!files->package_sought)
        seek_package(files, finder);
    struct dwarf_unit *unit = files->package ? find_in_package(files, skeleton) : NULL;
    const char *name = dwarf_unit_string(skeleton, dwarf_get(root, FIELD_DWO_NAME));
    if (unit || !name)
        return unit;
    SCOPED(strings_deinit) struct strings paths = {0};
    debug_files_list_split(finder, dwarf_unit_string(skeleton, skeleton->comp_dir), name, &paths);
    for (size_t i = 0; i < paths.texts.count && !unit; i++)
        unit = find_in_file(files, paths.texts.items[i], skeleton);
    if (!unit && !files->missing)
        files->missing = name;
    return unit;
}

void split_files_deinit(struct split_files *files)
{
    VECTOR_EACH (file, &files->opened)
        release(*file);
    split_file_vector_deinit(&files->opened);
    elf_file_destroy(files->package);
}
