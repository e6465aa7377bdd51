/* Works out the outlines of ledger/layout/outline_layout.h for one file, as they are asked for. */
#pragma once

#include "types/origins/origins.h"

struct module_outline;

/** @file must outlive the result. */
struct module_outline *outline_create(struct described_file *file);
void outline_destroy(struct module_outline *outline);

/** That of a page, or of OUTLINE_GLOBALS. Valid until another is asked for. */
struct bytes outline_get(struct module_outline *outline, uint32_t page);

/** What is unknown is NULL or 0. Text lives as long as the file. */
struct declaration {
    const char *name, *function, *file;
    uint32_t line;
};

/** Of the local or the block from alloca that has @label, which may be any number. */
struct declaration outline_name_local(struct module_outline *outline, uint32_t label);

/** Of the global that starts at an @address of the file. */
struct declaration outline_name_global(struct module_outline *outline, uint64_t address);
