/* Turns the addresses of one ELF file into names. Addresses here are the file's own: a runtime
 * address less the load bias. A symbolizer is not thread-safe; different ones are independent. */
#pragma once

#include "base/bytes.h"

struct symbolizer;

/** Where to look for separate debug files, besides the standard places. */
struct debug_search {
    const char *const *directories;
    size_t directory_count;
    const char *sysroot; /* or NULL */
};

/** A module as a process saw it. */
struct module_identity {
    const char *path;
    const uint8_t *build_id;
    size_t build_id_bytes; /* 0 accepts any file at the path */
    const char *live_path; /* or NULL: where to read it in place of the path, such as in /proc */
    struct bytes image;    /* or none: its contents, if it has no file, like the vDSO */
};

/** Opens the file and keeps it, so that it may be replaced or deleted afterwards. This is cheap:
 *  symbols and debug information are read at first use. If the file is gone or has another build
 *  ID, a debug file with the right one serves instead; failing that, the error says which it was.
 *  @search may be NULL, and must outlive the symbolizer. */
struct error *symbolizer_open(const struct module_identity *module,
                              const struct debug_search *search, struct symbolizer **out);
void symbolizer_destroy(struct symbolizer *symbolizer);
DEFINE_CLEANUP(symbolizer_destroy, struct symbolizer)

/** Unknown text is NULL and an unknown line is 0. Text lives as long as the symbolizer. */
struct source_frame {
    const char *function; /* decoded, with its full path */
    const char *symbol;   /* as the compiler wrote it */
    const char *file;
    uint32_t line;
    const char *declared_file; /* these two tell inlined functions of one name apart */
    uint32_t declared_line;
    bool inlined;
    /** If `function` has type arguments that its symbol lacks, the name without them. */
    const char *generic_function;
};

struct code_place {
    /** Innermost first, and at least one; only the last is not inlined. Valid until the next
     *  lookup. */
    const struct source_frame *frames;
    size_t frame_count;
    /** The entry of the function that holds the address, also in stripped code; 0 if unknown. */
    uint64_t function_start;
};

/** The frames of the instruction that covers @address. Pass a return address less one. */
struct code_place symbolizer_lookup(struct symbolizer *symbolizer, uint64_t address);

/** Just after a lookup of @address: whether a symbol there is a function's, and no mere label. */
bool symbolizer_is_function(const struct symbolizer *symbolizer, uint64_t address);

/** Just after a lookup of @address: the same answer holds at least up to the result. */
uint64_t symbolizer_same_until(struct symbolizer *symbolizer, uint64_t address);

enum function_signature {
    SIGNATURE_UNKNOWN,  /* it returns nothing, or no types are known */
    SIGNATURE_TYPED,    /* it returns something other than the next two */
    SIGNATURE_BYTES,    /* it returns a pointer to void or to characters */
    SIGNATURE_ALLOCATOR /* and it takes a number that is named as a size */
};

/** Of the frame at @position among those of @address. This counts as a lookup. */
enum function_signature symbolizer_signature(struct symbolizer *symbolizer, uint64_t address,
                                             size_t position);

/** The symbol that the PLT's entry or the GOT's slot at @address leads to, or NULL. */
const char *symbolizer_import(struct symbolizer *symbolizer, uint64_t address);

/** The same, or else the symbol that starts at @address. It reads no debug information. */
const char *symbolizer_callee(struct symbolizer *symbolizer, uint64_t address);

/** The address of the function that the file exports as @symbol, or 0. */
uint64_t symbolizer_export(struct symbolizer *symbolizer, const char *symbol);

/** Why names or lines are missing from this file and what would bring them back, or NULL. Ask after
 *  the lookups, which may come upon more. Valid until the next call. */
const char *symbolizer_advice(struct symbolizer *symbolizer);

struct variable {
    const char *name; /* decoded */
    uint64_t start, size_bytes;
};

/** The global or static variable that covers @address. False if there is none. */
bool symbolizer_variable(struct symbolizer *symbolizer, uint64_t address, struct variable *out);

/** The files that hold the module's symbols. The last two may be NULL. */
struct module_files {
    const struct elf_file *module, *debug, *embedded;
};

/** The module's own file, which is the debug file if the module is gone. This is cheap. */
const struct elf_file *symbolizer_file(const struct symbolizer *symbolizer);
struct module_files symbolizer_files(struct symbolizer *symbolizer);

/** The name that a frame or a variable would show for @symbol, which lies in one of those files. */
const char *symbolizer_decode(struct symbolizer *symbolizer, const char *symbol);
