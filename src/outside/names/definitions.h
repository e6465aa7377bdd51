/* Every definition of a name among some modules, and why there are several. */
#pragma once

#include "names/address_space.h"

struct symbol_definition {
    struct space_module *module;
    const char *name, *symbol; /* decoded, and as the compiler wrote it */
    uint64_t address;          /* as the module's file has it */
    uint64_t size_bytes;
    const char *kind;    /* "function", "variable" and the like */
    const char *binding; /* "global", "weak", "local" or "unique"; NULL from a link map */
    bool exported;       /* other modules can bind to it */
    bool thread_local;   /* its address is an offset in each thread's block */
    bool superseded;     /* an old version */
    const char *file;    /* the source or object file that defines it, or NULL */
    uint32_t line;
    struct text_vector aliases; /* the other names at its address */
    struct text_vector reasons; /* what sets it apart from the other definitions */
};

DEFINE_VECTOR(symbol_definition_vector, struct symbol_definition)

/** Zeroed, it is empty. It must not outlive the space. */
struct definitions {
    bool any_path; /* set it to let `area` find geometry::area and Shapes.area */
    struct symbol_definition_vector list;
    struct strings text;
};

/** Adds the definitions in @module. @name is a symbol, or a decoded name with or without its
 *  parameters. */
void definitions_find(struct definitions *found, struct space_module *module, const char *name);

/** Fills in the sources, aliases and reasons, once all the definitions are found. */
void definitions_explain(struct definitions *found);

void definitions_deinit(struct definitions *found);

/** Where @name starts in @module. False unless it has exactly one place there. Copies that the
 *  compiler made do not count, and a name that is exported hides the static ones. */
bool definitions_locate(struct space_module *module, const char *name, uint64_t *address);
