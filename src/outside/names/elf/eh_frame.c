#include "names/elf/eh_frame.h"

#include "base/eh_encoding.h"
#include "base/map.h"

/* The encoding of addresses in the descriptions that share this common entry. */
static uint8_t read_common_entry(struct cursor *in, unsigned word_bytes)
{
    uint64_t version = cursor_fixed(in, 1);
    const char *augmentation = cursor_string(in);
    if (!augmentation || augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    cursor_varint(in); /* the code and data alignments, then the return register */
    cursor_varint(in);
    version == 1 ? cursor_fixed(in, 1) : cursor_varint(in);
    cursor_varint(in);
    for (const char *letter = augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            return cursor_fixed(in, 1);
        if (*letter == 'P')
            eh_read_number(in, cursor_fixed(in, 1), word_bytes);
        else if (*letter == 'L')
            cursor_fixed(in, 1);
    }
    return DW_EH_PE_absptr;
}

void eh_frame_index(const struct elf_file *file, struct range_index *out)
{
    const struct elf_section *section = elf_file_section(file, ".eh_frame");
    if (!section)
        return;
    SCOPED(map_deinit) struct map encodings = {0};
    for (struct cursor all = bytes_cursor(section->stored, 0);;) {
        uint64_t offset = cursor_offset(&all), length = cursor_fixed(&all, 4);
        struct cursor in = all;
        if (!length || !cursor_bytes(&all, length))
            break;
        in.end = all.next;
        uint64_t distance_to_common = cursor_fixed(&in, 4);
        if (!distance_to_common) {
            map_intern(&encodings, offset, 0, read_common_entry(&in, file->word_bytes));
            continue;
        }
        uint32_t encoding = map_find(&encodings, offset + 4 - distance_to_common, 0);
        bool relative = (encoding & 0x70) == DW_EH_PE_pcrel;
        uint64_t start = relative ? section->addresses.start + cursor_offset(&in) : 0;
        start += eh_read_number(&in, encoding, file->word_bytes);
        uint64_t size = eh_read_number(&in, encoding, file->word_bytes);
        if (encoding != NO_INDEX && !in.failed && elf_file_is_code(file, start))
            range_index_add(out, range_at(start, size), 0);
    }
    range_index_sort(out);
}
