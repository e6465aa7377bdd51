#include "capture/attach/image.h"

#include <string.h>

#include "capture/run/launch.h"
#include "ledger/layout/agent_layout.h"

static struct cursor relocations_of(const struct agent_image *image)
{
    const struct elf_section *section = elf_file_section(image->file, ".rela.dyn");
    return bytes_cursor(section ? section->stored : (struct bytes){0}, 0);
}

static bool measure(struct agent_image *image)
{
    uint64_t first_written = UINT64_MAX;
    VECTOR_EACH (segment, &image->file->segments) {
        if (segment->p_type == PT_TLS &&
            (segment->p_filesz || segment->p_memsz > AGENT_LOCAL_BYTES))
            return false;
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz > segment->p_memsz ||
            (segment->p_vaddr | segment->p_memsz) > AGENT_PLACE_BYTES ||
            bytes_slice(image->file->image, segment->p_offset, segment->p_filesz).count !=
                segment->p_filesz)
            return false;
        uint64_t end = align_up(segment->p_vaddr + segment->p_memsz, PAGE_BYTES);
        image->bytes = max_u64(image->bytes, end);
        image->stored_bytes = max_u64(image->stored_bytes, segment->p_vaddr + segment->p_filesz);
        if (segment->p_flags & PF_W)
            first_written = min_u64(first_written, segment->p_vaddr);
        else
            image->code_bytes = max_u64(image->code_bytes, end);
    }
    image->entry_point = bytes_number(image->file->image, offsetof(Elf64_Ehdr, e_entry), 8);
    return image->entry_point && image->entry_point < image->code_bytes &&
           image->code_bytes <= first_written &&
           image->bytes + sizeof(struct agent_manifest) < AGENT_PLACE_BYTES;
}

/* The agent has no use for the number of its module of thread-local storage. */
static bool has_only_plain_relocations(const struct agent_image *image)
{
    struct cursor in = relocations_of(image);
    for (const Elf64_Rela *item; (item = cursor_bytes(&in, sizeof *item));)
        if ((item->r_info != R_X86_64_RELATIVE && item->r_info != R_X86_64_DTPMOD64 &&
             item->r_info != R_X86_64_NONE) ||
            item->r_offset > image->stored_bytes - sizeof(uint64_t))
            return false;
    return !elf_file_section(image->file, ".rela.plt") &&
           !elf_file_section(image->file, ".relr.dyn");
}

struct error *agent_image_init(struct agent_image *image)
{
    *image = (struct agent_image){0};
    AUTO(free) char *path = NULL;
    struct error *error =
        launch_find_own_file(AGENT_FILE_NAME, &path) ?: elf_file_open(path, &image->file);
    if (error || (measure(image) && has_only_plain_relocations(image)))
        return error;
    return error_new("%s is damaged, or was not linked as dowse's build links it", path);
}

void agent_image_deinit(struct agent_image *image)
{
    elf_file_destroy_cleanup(&image->file);
}

uint8_t *agent_image_relocate(const struct agent_image *image, uint64_t address)
{
    uint8_t *bytes = NEW_ARRAY(uint8_t, image->stored_bytes);
    VECTOR_EACH (segment, &image->file->segments)
        if (segment->p_type == PT_LOAD)
            memcpy(bytes + segment->p_vaddr, image->file->image.start + segment->p_offset,
                   segment->p_filesz);
    struct cursor in = relocations_of(image);
    for (const Elf64_Rela *item; (item = cursor_bytes(&in, sizeof *item));)
        if (item->r_info == R_X86_64_RELATIVE)
            memcpy(bytes + item->r_offset, &(uint64_t){address + item->r_addend}, sizeof(uint64_t));
    return bytes;
}
