#include "names/demangle/explain.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "names/demangle/demangle.h"

struct meaning {
    const char *mark, *words;
};

/* These stack. A longer one comes before any that it starts with. */
static const struct meaning ghc_prefixes[] = {
    {"$w", "the worker (the version on unboxed values) of "},
    {"$W", "the wrapper, which evaluates the strict fields, of the constructor "},
    {"$s", "a specialisation of "},
    {"$dm", "the default method "},
    {"$d", "a dictionary of the class "},
    {"$f", "the dictionary of the instance "},
    {"$con2tag_", "the function that numbers the constructors of "},
    {"$tag2con_", "the function from numbers to the constructors of "},
    {"$c", "the instance method "},
    {"$p", "the selector of a superclass of "},
    {"$m", "the matcher of the pattern synonym "},
    {"$b", "the builder of the pattern synonym "},
    {"$tc'", "the Typeable representation of the promoted constructor "},
    {"$tc", "the Typeable representation of the type "},
    {"$tr", "the Typeable representation of this "},
    {"C:", "the constructor of the dictionaries of the class "},
};

static const struct meaning rust_marks[] = {
    {"{{closure}}", "a closure, within the function before it"},
    {"{closure#", "a closure, within the function before it; they are numbered from 0"},
    {"vtable.shim", "a shim that lets a method which takes self by value be called through dyn"},
    {"{shim:vtable", "a shim that lets a method which takes self by value be called through dyn"},
    {"reify.shim", "a shim that lets the function be called through a function pointer"},
    {"{shim:reify", "a shim that lets the function be called through a function pointer"},
    {"core::ptr::drop_in_place", "drop glue: the compiler's code to drop a value and its fields"},
    {"__rust_alloc", "a shim that passes the request to the global allocator"},
    {"__rust_dealloc", "a shim that passes the request to the global allocator"},
    {"__rust_realloc", "a shim that passes the request to the global allocator"},
    {"__rdl_", "the default global allocator, which calls malloc and free"},
};

static const struct meaning cxx_prefixes[] = {
    {"_ZTV", "the table of the virtual functions of the class"},
    {"_ZTT", "the table of the vtables used while a class with virtual bases is constructed"},
    {"_ZTC", "the vtable of a base while the derived class is constructed"},
    {"_ZTI", "the std::type_info of the type"},
    {"_ZTS", "the text that type_info::name() returns"},
    {"_ZTh", "a thunk: it moves `this` from a base to the whole object, and jumps to the method"},
    {"_ZTv", "a thunk: it moves `this` from a virtual base, and jumps to the method"},
    {"_ZTc", "a thunk that adjusts both `this` and the pointer that the method returns"},
    {"_ZTH", "the function that initialises the thread_local variable"},
    {"_ZTW", "the function through which the thread_local variable is reached"},
    {"_ZGV", "the flag that says whether the static variable has been initialised"},
    {"_GLOBAL__sub_I_", "runs the constructors of one source file's globals before main; it is "
                        "named after the file or its first function"},
};

static void describe_haskell_name(const char *name, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(ghc_prefixes); i++) {
        const struct meaning *prefix = &ghc_prefixes[i];
        size_t length = strlen(prefix->mark);
        if (strncmp(name, prefix->mark, length) != 0 || !name[length])
            continue;
        name += length;
        /* What belongs to an instance is named after it: $fShowTree_$cshow. */
        const char *member = strcmp(prefix->mark, "$f") == 0 ? strstr(name, "_$") : NULL;
        if (member) {
            describe_haskell_name(member + 1, out);
            buffer_format(out, " in the instance %.*s", (int)(member - name), name);
            return;
        }
        buffer_format(out, "%s", prefix->words);
        while (isdigit((unsigned char)*name))
            name++;
        describe_haskell_name(name, out);
        return;
    }
    buffer_format(out, "%s", name);
}

static void explain_haskell(struct text_span stem, struct buffer *out)
{
    struct ghc_symbol symbol;
    ghc_symbol_parse(stem, true, &symbol);
    SCOPED(buffer_deinit) struct buffer name = {0};
    ghc_decode(symbol.name, &name);
    buffer_format(out, "Haskell: %s of ", symbol.role);
    describe_haskell_name(buffer_text(&name), out);
    buffer_format(out, "\nin the module ");
    ghc_decode(symbol.module, out);
    if (symbol.unit.length) {
        buffer_format(out, " of the package ");
        ghc_decode(symbol.unit, out);
    }
    buffer_push(out, '\n');
}

static void explain_structor(const char *stem, struct buffer *out)
{
    enum gnu_v3_ctor_kinds constructor = is_gnu_v3_mangled_ctor(stem);
    enum gnu_v3_dtor_kinds destructor = constructor ? 0 : is_gnu_v3_mangled_dtor(stem);
    const char *what = constructor ? "constructor" : "destructor";
    if (constructor == gnu_v3_complete_object_ctor || destructor == gnu_v3_complete_object_dtor)
        buffer_format(out, "the %s of a complete object, virtual bases included\n", what);
    else if (constructor == gnu_v3_base_object_ctor || destructor == gnu_v3_base_object_dtor)
        buffer_format(out, "the %s of a base, which leaves virtual bases alone\n", what);
    else if (destructor == gnu_v3_deleting_dtor)
        buffer_format(out, "the deleting destructor, which also calls operator delete\n");
}

static void explain_suffixes(struct symbol_parts parts, struct buffer *out)
{
    for (struct text_span rest = parts.clones; rest.length;) {
        size_t length;
        const char *meaning = demangle_clone_meaning(rest, &length);
        buffer_format(out, "%.*s: %s\n", (int)length, rest.start, meaning);
        rest = (struct text_span){rest.start + length, rest.length - length};
    }
    if (strcasecmp(parts.version, "@plt") == 0)
        buffer_format(out, "@plt: the stub through which this module calls the function\n");
    else if (parts.version[0])
        buffer_format(out, "%s: %s\n", parts.version,
                      parts.version[1] == '@' ? "the version that new programs are linked against"
                                              : "one version of the symbol");
}

void explain_symbol_name(const char *symbol, bool in_haskell, struct buffer *out)
{
    struct symbol_parts parts = demangle_split(symbol);
    AUTO(free) char *stem = memory_format("%.*s", (int)parts.stem.length, symbol);
    SCOPED(buffer_deinit) struct buffer decoded = {0};
    enum language language = demangle_name(symbol, in_haskell, &decoded);
    if (language == LANGUAGE_HASKELL) {
        explain_haskell(parts.stem, out);
    } else if (language == LANGUAGE_RUST) {
        buffer_format(out, "Rust, in the %s\n",
                      symbol[1] == 'R' ? "v0 scheme" : "legacy scheme; its hash is left out");
    } else if (language == LANGUAGE_CXX) {
        buffer_format(out, "C++\n");
        explain_structor(stem, out);
    }
    const char *name = language == LANGUAGE_RUST ? buffer_text(&decoded) : stem;
    for (size_t i = 0; language != LANGUAGE_CXX && i < ARRAY_COUNT(rust_marks); i++)
        if (strstr(name, rust_marks[i].mark))
            buffer_format(out, "%s\n", rust_marks[i].words);
    for (size_t i = 0; i < ARRAY_COUNT(cxx_prefixes); i++)
        if ((language || stem[0] != '_' || stem[1] != 'Z') &&
            starts_with(stem, cxx_prefixes[i].mark))
            buffer_format(out, "%s\n", cxx_prefixes[i].words);
    explain_suffixes(parts, out);
}
