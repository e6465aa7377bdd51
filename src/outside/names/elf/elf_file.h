/* One mapped ELF file, 32-bit or 64-bit: its segments, sections, symbols and build ID.
 * Everything that it hands out lives as long as the file. */
#pragma once

#include <elf.h>

#include "base/bytes.h"
#include "base/vector.h"

struct elf_section {
    const char *name; /* never NULL */
    uint32_t type, link;
    uint64_t flags, entry_bytes;
    struct range addresses;
    struct bytes stored;   /* as in the file; none if it has no contents there */
    struct bytes inflated; /* private: the mapping behind elf_file_contents */
};

DEFINE_VECTOR(elf_section_vector, struct elf_section)
DEFINE_VECTOR(elf_segment_vector, Elf64_Phdr)

struct elf_file {
    char *path;
    struct bytes image;
    unsigned word_bytes; /* 4 or 8 */
    uint16_t type, machine;
    struct elf_segment_vector segments;
    struct elf_section_vector sections;
    struct range_vector code; /* the addresses of its executable sections */
    struct bytes build_id;
    const char *damage; /* what was found wrong with it so far, as "is cut short", or NULL */
};

/** The error names @path and says what it is instead, or how it is damaged. A file whose sections
 *  are lost opens all the same, with those that its segments reveal. */
struct error *elf_file_open(const char *path, struct elf_file **out);

/** NULL if it cannot be opened. */
struct elf_file *elf_file_try(const char *path);

/** The same for a copy of @image, which @name stands for in messages. */
struct error *elf_file_copy(const char *name, struct bytes image, struct elf_file **out);

void elf_file_destroy(struct elf_file *file);
DEFINE_CLEANUP(elf_file_destroy, struct elf_file)

/** The first section of this name that has contents in the file, or NULL. ".debug_x" also finds
 *  the old compressed form ".zdebug_x". */
struct elf_section *elf_file_section(const struct elf_file *file, const char *name);

/** The loaded section that holds @address, or NULL. */
const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address);

/** The section's bytes, decompressed at first use. None if it is NULL or damaged. */
struct bytes elf_file_contents(struct elf_file *file, struct elf_section *section);

/** The file that .gnu_debugdata holds (MiniDebugInfo), or NULL. The caller destroys it. */
struct elf_file *elf_file_embedded(struct elf_file *file);

bool elf_file_is_code(const struct elf_file *file, uint64_t address);

/** From the lowest address that the file loads to the highest. */
struct range elf_file_extent(const struct elf_file *file);

struct elf_symbols {
    struct bytes entries, names, versions;
    size_t count;
    unsigned word_bytes;
};

struct elf_symbol {
    const char *name; /* never NULL */
    uint64_t address, size_bytes;
    uint8_t type, binding, visibility;
    uint16_t section;
    bool superseded; /* an old version, kept for programs linked long ago */
};

/** The table of @type, SHT_SYMTAB or SHT_DYNSYM. It is empty if the file has none. */
struct elf_symbols elf_file_symbols(const struct elf_file *file, uint32_t type);

/** @index is below the table's count. */
struct elf_symbol elf_symbols_get(const struct elf_symbols *symbols, size_t index);

/** For a file whose section headers are cut off or removed: adds a section for each loaded segment
 *  and note, and for the dynamic symbols and .eh_frame. */
void elf_segments_reveal_sections(struct elf_file *file);

/** Whether the dynamic symbols define @name. It asks their hash table, so size does not matter. */
bool elf_segments_export(const struct elf_file *file, const char *name);
