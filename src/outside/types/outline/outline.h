/* Works out the outlines of ledger/layout/outline_layout.h for one file, as they are asked for. */
#pragma once

#include "types/origins/origins.h"

struct module_outline;

/** @file must outlive the result. */
struct module_outline *outline_create(struct described_file *file);
void outline_destroy(struct module_outline *outline);

/** That of a page, or of OUTLINE_GLOBALS. Valid until another is asked for. */
struct bytes outline_get(struct module_outline *outline, uint32_t page);

/** Some bytes of a frame. The start counts from the frame base. */
struct frame_part {
    int64_t start;
    uint64_t bytes;
};

/** What is unknown is NULL or 0. Text lives as long as the file. */
struct declaration {
    const char *name, *function, *file;
    uint32_t line;
    struct frame_part span; /* of a local that has a name */
};

/** Of the local that has @span, in a frame whose function is at @pc. Other variables that have the
 *  place at other times are listed in the empty @sharers. If it is in doubt whose turn it is, all
 * are listed and none is returned. The arguments may be any numbers. */
struct declaration outline_name_local(struct module_outline *outline, uint64_t pc,
                                      struct frame_part span, struct buffer *sharers);

/** Of the block from alloca that the instruction at @pc makes. */
struct declaration outline_name_block(struct module_outline *outline, uint64_t pc);

/** Of the global that starts at an @address of the file. */
struct declaration outline_name_global(struct module_outline *outline, uint64_t address);
