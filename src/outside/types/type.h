/* The types of a program, made from DWARF as they are met. Typedefs and qualifiers are looked
 * through, and NULL stands for void. Types live as long as their program. */
#pragma once

#include "base/strings.h"
#include "types/dwarf/module.h"
#include "types/types.h"

enum type_kind {
    TYPE_SCALAR, /* also a function, and a pointer to one */
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_STRUCT,
    TYPE_UNION,
};

struct member {
    const char *name; /* NULL for a base class or an anonymous member */
    struct type *type;
    uint64_t offset; /* for a virtual base: how far before the vtable its offset is stored */
    bool is_base, is_virtual;
};

DEFINE_VECTOR(member_vector, struct member)

struct type {
    struct program *program;
    struct typed_module *module;
    Dwarf_Die die;
    enum type_kind kind;
    enum dialect dialect;
    uint64_t bytes;
    uint64_t count;   /* of an array's elements; 0 if it does not say */
    bool is_opaque;   /* declared, and defined nowhere */
    bool is_borrowed; /* a C struct that another module has taken for one of its name */
    bool is_reference;
    bool is_cast;      /* a pointer that the user has made of a member; see casts.h */
    const char *alias; /* the first typedef of a struct that has no name */

    /* Private: each is found at first use. */
    bool has_target, has_members, has_vtable, is_polymorphic, has_is_link, is_link;
    struct type *target, *definition;
    struct member_vector members;
    const char *name;
    uint64_t key, alignment;

    /* Kept for the modules that ask them of every pointer. */
    bool has_is_future, is_future, has_python_class;
    struct type *python_class;
    uint64_t python_class_offset;
    struct enum_variants *variants;
    struct family *family, *begins_family; /* of which it is the header, and one of the kin */
};

DEFINE_VECTOR(type_vector, struct type *)

struct program {
    const struct target *target;
    const struct target_module_vector *loaded;
    struct typed_module *modules; /* one for each of those */
    struct type_vector types;
    struct map type_by_die;
    struct arena arena;
    const struct cast *casts; /* a list, or NULL */
};

void program_init(struct program *program, const struct types_input *input);
void program_deinit(struct program *program);

/** The module that holds a runtime address, or NULL. */
struct typed_module *program_module(const struct program *program, uint64_t address);

/** The type that @die describes. */
struct type *program_type(struct program *program, struct typed_module *module, Dwarf_Die die);

/** The type of @die, which is a variable, a member or a parameter. */
struct type *program_type_of(struct program *program, struct typed_module *module, Dwarf_Die *die);

/** The one definition of a qualified @name, from @first if it is there, or NULL. */
struct type *program_find_type(struct program *program, struct typed_module *first,
                               const char *name);

/** What a pointer points to, or an array's element. */
struct type *type_target(struct type *type);

/** The data members and base classes that may hold something, without the variants of an enum. */
const struct member_vector *type_members(struct type *type);

/** Reads one member of @owner, or of one of its variants. False if it takes no whole bytes. */
bool type_read_member(struct type *owner, Dwarf_Die *die, struct member *out);

/** The first member called @name, at any depth, and failing that one with no type. */
struct member type_field(struct type *type, const char *name);

/** The template's type argument at @index, or NULL. */
struct type *type_argument(struct type *type, unsigned index);

/** As the compiler wrote it, with its scopes. */
const char *type_name(struct type *type);

uint64_t type_alignment(struct type *type);
bool type_is_polymorphic(struct type *type);
bool type_is_function_pointer(struct type *type);

/** Whether it points to its own kind, as the link of an intrusive list or tree does. */
bool type_is_link(struct type *type);

/** Whether they are one type, though perhaps from different units. */
bool type_equals(struct type *a, struct type *b);

/** Whether @outer is, or has as a base, member or element, an @inner at @offset. */
bool type_holds(struct type *outer, uint64_t offset, struct type *inner);

/** Whether @type is @base or has it as a base class. An opaque base gives @if_unknown. */
bool type_derives(struct type *type, struct type *base, bool if_unknown);
