/* What the segments of an ELF file say by themselves, as the dynamic loader reads them. */
#include "names/elf/elf_file.h"

#include <string.h>

static struct bytes segment_bytes(const struct elf_file *file, const Elf64_Phdr *segment)
{
    uint64_t present = file->image.count - min_u64(segment->p_offset, file->image.count);
    return bytes_slice(file->image, segment->p_offset, min_u64(segment->p_filesz, present));
}

/* From @address to the end of its segment. */
static struct bytes bytes_at(const struct elf_file *file, uint64_t address)
{
    VECTOR_EACH (segment, &file->segments) {
        struct bytes all = segment_bytes(file, segment);
        uint64_t offset = address - segment->p_vaddr;
        if (address && segment->p_type == PT_LOAD && offset < all.count)
            return bytes_slice(all, offset, all.count - offset);
    }
    return (struct bytes){0};
}

/* 0 if the file has no such entry. */
static uint64_t dynamic_value(const struct elf_file *file, uint64_t wanted_tag)
{
    VECTOR_EACH (segment, &file->segments) {
        if (segment->p_type != PT_DYNAMIC)
            continue;
        struct cursor in = bytes_cursor(segment_bytes(file, segment), 0);
        for (uint64_t tag; (tag = cursor_fixed(&in, file->word_bytes)) != DT_NULL;) {
            uint64_t value = cursor_fixed(&in, file->word_bytes);
            if (tag == wanted_tag)
                return value;
        }
    }
    return 0;
}

struct gnu_hash {
    struct bytes table;
    uint64_t bucket_count, first_symbol, buckets_offset;
};

static struct gnu_hash read_gnu_hash(const struct elf_file *file)
{
    struct gnu_hash hash = {.table = bytes_at(file, dynamic_value(file, DT_GNU_HASH))};
    struct cursor in = bytes_cursor(hash.table, 0);
    hash.bucket_count = min_u64(cursor_fixed(&in, 4), hash.table.count / 4);
    hash.first_symbol = cursor_fixed(&in, 4);
    hash.buckets_offset = 16 + cursor_fixed(&in, 4) * file->word_bytes;
    return hash;
}

/* The buckets come first among the words, and then one link for each symbol. */
static uint32_t hash_word(const struct gnu_hash *hash, uint64_t index, uint32_t if_missing)
{
    struct cursor in = bytes_cursor(hash->table, hash->buckets_offset + 4 * index);
    uint32_t word = cursor_fixed(&in, 4);
    return in.failed ? if_missing : word;
}

/* The symbol after the last one of the chain that starts at @symbol. */
static uint64_t chain_end(const struct gnu_hash *hash, uint64_t symbol)
{
    if (!symbol || symbol < hash->first_symbol)
        return symbol;
    while (!(hash_word(hash, hash->bucket_count + symbol - hash->first_symbol, 1) & 1))
        symbol++;
    return symbol + 1;
}

static uint64_t count_dynamic_symbols(const struct elf_file *file)
{
    struct gnu_hash hash = read_gnu_hash(file);
    if (!hash.bucket_count)
        return bytes_number(bytes_at(file, dynamic_value(file, DT_HASH)), 4, 4);
    uint64_t last_chain = 0;
    for (uint64_t bucket = 0; bucket < hash.bucket_count; bucket++)
        last_chain = max_u64(last_chain, hash_word(&hash, bucket, 0));
    return chain_end(&hash, last_chain);
}

bool elf_segments_export(const struct elf_file *file, const char *name)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_DYNSYM);
    struct gnu_hash hash = read_gnu_hash(file);
    uint64_t first = 0, end = symbols.count;
    if (hash.bucket_count) {
        uint32_t code = 5381;
        for (const char *next = name; *next; next++)
            code = code * 33 + (uint8_t)*next;
        first = hash_word(&hash, code % hash.bucket_count, 0);
        end = min_u64(end, chain_end(&hash, first));
    }
    for (uint64_t i = first; i < end; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.section != SHN_UNDEF && strcmp(symbol.name, name) == 0)
            return true;
    }
    return false;
}

static void add_section(struct elf_file *file, struct elf_section section)
{
    if (section.stored.count || section.flags)
        elf_section_vector_push(&file->sections, section);
}

static void reveal_eh_frame(struct elf_file *file, const Elf64_Phdr *header)
{
    const uint64_t relative_signed_4_bytes = 0x1b;
    struct cursor in = bytes_cursor(segment_bytes(file, header), 1);
    uint64_t encoding = cursor_fixed(&in, 1);
    cursor_bytes(&in, 2);
    uint64_t start = header->p_vaddr + 4 + (int32_t)cursor_fixed(&in, 4);
    if (!in.failed && encoding == relative_signed_4_bytes)
        add_section(file, (struct elf_section){.name = ".eh_frame",
                                               .addresses = {start, start},
                                               .stored = bytes_at(file, start)});
}

void elf_segments_reveal_sections(struct elf_file *file)
{
    VECTOR_EACH (segment, &file->segments) {
        struct elf_section section = {.name = "", .stored = segment_bytes(file, segment)};
        if (segment->p_type == PT_LOAD) {
            section.flags = SHF_ALLOC | (segment->p_flags & PF_X ? SHF_EXECINSTR : 0);
            section.addresses = range_at(segment->p_vaddr, segment->p_memsz);
            add_section(file, section);
        } else if (segment->p_type == PT_NOTE) {
            section.type = SHT_NOTE;
            add_section(file, section);
        } else if (segment->p_type == PT_GNU_EH_FRAME) {
            reveal_eh_frame(file, segment);
        }
    }
    struct bytes names = bytes_slice(bytes_at(file, dynamic_value(file, DT_STRTAB)), 0,
                                     dynamic_value(file, DT_STRSZ));
    struct bytes symbols =
        bytes_slice(bytes_at(file, dynamic_value(file, DT_SYMTAB)), 0,
                    count_dynamic_symbols(file) * dynamic_value(file, DT_SYMENT));
    if (!names.count)
        return;
    uint32_t link = file->sections.count;
    add_section(file, (struct elf_section){.name = ".dynstr", .stored = names});
    add_section(file, (struct elf_section){
                          .name = ".dynsym", .type = SHT_DYNSYM, .link = link, .stored = symbols});
}
