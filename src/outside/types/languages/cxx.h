/* The classes of libstdc++ and libc++, seen as their users see them. */
#pragma once

#include "types/shape.h"

/** Adds the slots of a standard class. False if it is to be read as any other struct. */
bool cxx_add(struct value_place place);

/** The name of a member in a path. */
const char *cxx_member_name(struct type *owner, const char *name);

/** A standard class, and how to add its slots. Lists of them end with a null name. */
struct cxx_class {
    const char *name;
    void (*add)(struct value_place place); /* NULL if it only wraps a field */
    const char *gnu_field, *llvm_field;
};

extern const struct cxx_class cxx_containers[];

/** Whether the type is libc++'s, not libstdc++'s. */
static inline bool cxx_is_llvm(struct type *type)
{
    return starts_with(type_name(type), "std::__1::");
}

/** The field that libstdc++ calls @gnu, and libc++ @llvm. */
static inline struct member cxx_field(struct type *type, const char *gnu, const char *llvm)
{
    return type_field(type, cxx_is_llvm(type) ? llvm : gnu);
}

/** The name of a standard class without its namespaces; NULL for any other. */
const char *cxx_standard_name(struct type *type);
