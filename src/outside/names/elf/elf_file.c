#include "names/elf/elf_file.h"

#include <gelf.h>
#include <string.h>

#include "base/elf_note.h"
#include "names/elf/inflate.h"

DEFINE_CLEANUP(elf_end, Elf)

enum {
    VERSION_HIDDEN = 0x8000
};

static void read_segments(struct elf_file *file, Elf *elf)
{
    size_t count = 0;
    elf_getphdrnum(elf, &count);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(elf, i, &segment); i++)
        elf_segment_vector_push(&file->segments, segment);
}

static void read_sections(struct elf_file *file, Elf *elf)
{
    size_t count = 0, names_index = 0;
    elf_getshdrnum(elf, &count);
    elf_getshdrstrndx(elf, &names_index);
    GElf_Shdr header;
    struct bytes names = {0};
    if (gelf_getshdr(elf_getscn(elf, names_index), &header))
        names = bytes_slice(file->image, header.sh_offset, header.sh_size);
    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        const char *name = bytes_string(names, header.sh_name);
        struct elf_section section = {
            .name = name ?: "",
            .type = header.sh_type,
            .link = header.sh_link,
            .flags = header.sh_flags,
            .entry_bytes = header.sh_entsize,
            .addresses = {header.sh_addr, header.sh_addr + header.sh_size},
        };
        if (header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL) {
            section.stored = bytes_slice(file->image, header.sh_offset, header.sh_size);
            if (section.stored.count != header.sh_size || !name)
                file->damage = "has damaged section headers";
        }
        elf_section_vector_push(&file->sections, section);
    }
}

/* Takes @image, which is a mapping. */
static struct error *open_mapping(const char *path, struct bytes image, struct elf_file **out)
{
    AUTO(elf_file_destroy) struct elf_file *file = NEW(struct elf_file);
    file->path = memory_string(path);
    file->image = image;
    if (image.count < SELFMAG || memcmp(image.start, ELFMAG, SELFMAG) != 0)
        return error_new("%s is %s", path, image.count ? "not an ELF file" : "empty");
    elf_version(EV_CURRENT);
    AUTO(elf_end) Elf *elf = elf_memory((char *)image.start, image.count);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header))
        return error_new("%s has a cut or damaged ELF header", path);
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new("%s is big-endian, and dowse reads only little-endian files", path);
    file->word_bytes = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    file->type = header.e_type;
    file->machine = header.e_machine;
    read_segments(file, elf);
    read_sections(file, elf);
    if (!file->sections.count) {
        file->damage = header.e_shoff ? "is cut short" : NULL;
        elf_segments_reveal_sections(file);
    }
    if (!file->sections.count)
        return error_new("%s %s: none of its sections can be read", path,
                         file->damage ?: "is damaged");
    VECTOR_EACH (section, &file->sections) {
        if ((section->flags & SHF_ALLOC) && (section->flags & SHF_EXECINSTR))
            range_vector_push(&file->code, section->addresses);
        if (section->type == SHT_NOTE && !file->build_id.count)
            file->build_id = elf_note_build_id(section->stored);
    }
    *out = TAKE(file);
    return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **out)
{
    struct bytes image;
    struct error *error = bytes_map_file(path, &image);
    return error ?: open_mapping(path, image, out);
}

struct elf_file *elf_file_try(const char *path)
{
    struct elf_file *file = NULL;
    error_destroy(elf_file_open(path, &file));
    return file;
}

struct error *elf_file_copy(const char *name, struct bytes image, struct elf_file **out)
{
    struct bytes copy = bytes_map_memory(image.count);
    if (copy.count)
        memcpy((void *)copy.start, image.start, copy.count);
    return open_mapping(name, copy, out);
}

void elf_file_destroy(struct elf_file *file)
{
    if (!file)
        return;
    VECTOR_EACH (section, &file->sections)
        bytes_unmap(&section->inflated);
    elf_section_vector_deinit(&file->sections);
    elf_segment_vector_deinit(&file->segments);
    range_vector_deinit(&file->code);
    bytes_unmap(&file->image);
    free(file->path);
    free(file);
}

static bool has_old_compression(const struct elf_section *section)
{
    return starts_with(section->name, ".zdebug");
}

struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
    return VECTOR_FIND(section, &file->sections,
                       section->stored.count &&
                           (has_old_compression(section) ? strcmp(section->name + 2, name + 1)
                                                         : strcmp(section->name, name)) == 0);
}

const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address)
{
    /* .tbss takes no room, so the next section has the same addresses. */
    return VECTOR_FIND(section, &file->sections,
                       (section->flags & SHF_ALLOC) &&
                           range_contains(section->addresses, address) &&
                           !((section->flags & SHF_TLS) && section->type == SHT_NOBITS));
}

static struct compressed read_compression(const struct elf_file *file,
                                          const struct elf_section *section)
{
    struct cursor in = bytes_cursor(section->stored, 0);
    struct compressed data = {.method = ELFCOMPRESS_ZLIB};
    if (section->flags & SHF_COMPRESSED) {
        data.method = (uint32_t)cursor_fixed(&in, file->word_bytes);
        data.inflated_bytes = cursor_fixed(&in, file->word_bytes);
        cursor_bytes(&in, file->word_bytes); /* the alignment */
    } else {
        cursor_bytes(&in, strlen("ZLIB"));
        data.inflated_bytes = __builtin_bswap64(cursor_fixed(&in, 8));
    }
    data.bytes = (struct bytes){in.next, cursor_remaining(&in)};
    return data;
}

struct bytes elf_file_contents(struct elf_file *file, struct elf_section *section)
{
    if (!section)
        return (struct bytes){0};
    if (!(section->flags & SHF_COMPRESSED) && !has_old_compression(section))
        return section->stored;
    struct compressed data = read_compression(file, section);
    if (!section->inflated.count)
        section->inflated = inflate_section(&data);
    if (!section->inflated.count && data.inflated_bytes)
        file->damage = "has a section that cannot be decompressed";
    return bytes_slice(section->inflated, 0, data.inflated_bytes);
}

struct elf_file *elf_file_embedded(struct elf_file *file)
{
    const struct elf_section *section = elf_file_section(file, ".gnu_debugdata");
    if (!section)
        return NULL;
    SCOPED(buffer_deinit) struct buffer image = {0};
    struct elf_file *embedded = NULL;
    if (inflate_xz(section->stored, &image))
        error_destroy(elf_file_copy(file->path, (struct bytes){(uint8_t *)image.items, image.count},
                                    &embedded));
    if (!embedded)
        file->damage = "has a damaged .gnu_debugdata section";
    return embedded;
}

bool elf_file_is_code(const struct elf_file *file, uint64_t address)
{
    return VECTOR_ANY(range, &file->code, range_contains(*range, address));
}

struct range elf_file_extent(const struct elf_file *file)
{
    struct range extent = {UINT64_MAX, 0};
    VECTOR_EACH (segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        extent.start = min_u64(extent.start, segment->p_vaddr);
        extent.end = max_u64(extent.end, segment->p_vaddr + segment->p_memsz);
    }
    return extent.start < extent.end ? extent : (struct range){0};
}

struct elf_symbols elf_file_symbols(const struct elf_file *file, uint32_t type)
{
    const struct elf_section *table = VECTOR_FIND(
        section, &file->sections, section->type == type && section->link < file->sections.count);
    if (!table)
        return (struct elf_symbols){0};
    const struct elf_section *versions =
        type == SHT_DYNSYM ? elf_file_section(file, ".gnu.version") : NULL;
    size_t entry_bytes = file->word_bytes == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    return (struct elf_symbols){table->stored, file->sections.items[table->link].stored,
                                versions ? versions->stored : (struct bytes){0},
                                table->stored.count / entry_bytes, file->word_bytes};
}

struct elf_symbol elf_symbols_get(const struct elf_symbols *symbols, size_t index)
{
    Elf64_Sym entry;
    if (symbols->word_bytes == 8) {
        memcpy(&entry, symbols->entries.start + index * sizeof entry, sizeof entry);
    } else {
        Elf32_Sym narrow;
        memcpy(&narrow, symbols->entries.start + index * sizeof narrow, sizeof narrow);
        entry = (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                            narrow.st_shndx, narrow.st_value, narrow.st_size};
    }
    const char *name = bytes_string(symbols->names, entry.st_name);
    return (struct elf_symbol){
        .name = name ?: "",
        .address = entry.st_value,
        .size_bytes = entry.st_size,
        .type = ELF64_ST_TYPE(entry.st_info),
        .binding = ELF64_ST_BIND(entry.st_info),
        .visibility = ELF64_ST_VISIBILITY(entry.st_other),
        .section = entry.st_shndx,
        .superseded = bytes_number(symbols->versions, 2 * index, 2) & VERSION_HIDDEN,
    };
}
