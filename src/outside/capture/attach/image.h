/* The agent's file, laid out and relocated as a loader would do it. */
#pragma once

#include "names/elf/elf_file.h"

/** Its addresses count from its start. */
struct agent_image {
    struct elf_file *file;
    uint64_t code_bytes;   /* whole pages, which come first and are never written */
    uint64_t stored_bytes; /* the rest is zeros */
    uint64_t bytes, entry_point;
};

struct error *agent_image_init(struct agent_image *image);
void agent_image_deinit(struct agent_image *image);

/** The `stored_bytes` for an image that starts at @address, released with free(). */
uint8_t *agent_image_relocate(const struct agent_image *image, uint64_t address);
