/* Finds out what execve would load for a file, as the kernel does. */
#pragma once

#include <elf.h>

#include "base/macros.h"

enum {
    SEGMENTS_MAX = 64,
    SCRIPT_LINE_BYTES = 256,
    SCRIPT_DEPTH_MAX = 5,
};

struct image {
    int fd;
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_MAX];
};

struct program_launch {
    struct image program, interpreter; /* the interpreter's fd is -1 in a static program */
    /* If it is a script: the arguments that go before its path, last first. */
    const char *prefix[2 * SCRIPT_DEPTH_MAX];
    unsigned prefix_count;
    bool is_busy; /* one of the files is open for writing, so launch_open has failed */
    char lines[SCRIPT_DEPTH_MAX][SCRIPT_LINE_BYTES];
};

bool image_is_loadable(const Elf64_Ehdr *header);

/** Follows `#!` lines from @fd, which stays the caller's. False if the kernel would refuse the
 *  file, or would do what the engine cannot: grant privileges, or run another format. */
bool launch_open(struct program_launch *launch, int fd);
void launch_close(const struct program_launch *launch);
