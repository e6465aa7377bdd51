/* The notes of an ELF file, as a note section or segment holds them. Of libc it needs only
 * strcmp, so both worlds use it. */
#pragma once

#include <elf.h>
#include <string.h>

#include "base/bytes.h"

struct elf_note {
    const char *owner; /* "GNU", "CORE"; never NULL */
    uint32_t type;
    struct bytes contents;
};

/** False at the end, or where the notes are cut. */
static inline bool elf_note_next(struct cursor *in, struct elf_note *note)
{
    uint64_t owner_bytes = cursor_fixed(in, 4), content_bytes = cursor_fixed(in, 4);
    note->type = cursor_fixed(in, 4);
    const char *owner = cursor_bytes(in, align_up(owner_bytes, 4));
    note->owner = owner && owner_bytes && !owner[owner_bytes - 1] ? owner : "";
    note->contents = (struct bytes){cursor_bytes(in, align_up(content_bytes, 4)), content_bytes};
    return !in->failed;
}

/** The build ID among @notes, or no bytes. */
static inline struct bytes elf_note_build_id(struct bytes notes)
{
    struct cursor in = bytes_cursor(notes, 0);
    for (struct elf_note note; elf_note_next(&in, &note);)
        if (note.type == NT_GNU_BUILD_ID && strcmp(note.owner, ELF_NOTE_GNU) == 0)
            return note.contents;
    return (struct bytes){0};
}
