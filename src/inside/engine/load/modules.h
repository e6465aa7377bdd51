/* The ELF files whose code is mapped. They are noticed as they are mapped, so it does not matter
 * which loader does it. */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "unwind/cfi.h"

enum {
    BUILD_ID_BYTES_MAX = 62
};

struct engine_module {
    _Atomic bool is_loaded;
    bool is_loader; /* the program's interpreter */
    bool is_engine; /* see hooks_replace */
    uint64_t bias;  /* a runtime address less the file's own */
    struct range code;
    struct cfi_module tables; /* `memory` spans all its segments */
    uint64_t probe_words[10]; /* zero at first */
    struct bytes file;        /* all of it, but only during the probe's `module_loaded` */
    uint8_t build_id[BUILD_ID_BYTES_MAX], build_id_bytes;
    char path[1024];
};

/** The module whose code holds @address, or NULL. Needs no lock. */
struct engine_module *modules_find(uint64_t address);

/** Whether the unwind table has a function that begins at @address, with the return address on top
 *  of the stack. The cold part of a function has an entry there too, but mostly a frame. */
bool module_has_function_at(const struct engine_module *module, uint64_t address);

/** From the last entry of the unwind table at or before @address to the next. Empty if none. */
struct range module_function_around(const struct engine_module *module, uint64_t address);

/* Only during the probe's `module_loaded`. Addresses are runtime ones. */

/** Empty if there is none. */
struct range module_section(const struct engine_module *module, const char *name);

/** Its DT_SONAME, or NULL. */
const char *module_soname(const struct engine_module *module);

/** Where the loader will put the address of @name, which another module may define; or 0. */
uint64_t module_import_slot(const struct engine_module *module, const char *name);

struct module_symbol {
    const char *name;
    uint64_t address, size_bytes;
    uint8_t type; /* STT_FUNC, STT_GNU_IFUNC, STT_OBJECT and so on */
};

/** Visits what .dynsym and then .symtab define, so some symbols come twice. */
void module_each_symbol(struct engine_module *module,
                        void (*visit)(struct engine_module *, const struct module_symbol *));

/* For the engine, under its lock. */

/** Notes a module, if the executable mapping at @address, from @offset of @fd, belongs to one. */
void modules_add_mapping(uint64_t address, int fd, uint64_t offset, bool is_loader);
void modules_add_vdso(uint64_t address);

/** Makes the engine's own code a module, once. Takes the lock itself. */
void modules_add_engine(void);

/** Visits each module that was loaded earlier and whose path still leads to its file, as if during
 *  its `module_loaded`. */
void modules_revisit(void (*visit)(struct engine_module *));

/** Forgets the modules of which all the code lay in @range. */
void modules_remove(struct range range);
