#include "types/languages/rust_async.h"

#include "types/languages/rust.h"
#include "types/spelling.h"
#include "types/variants.h"
#include "types/vtables.h"

enum {
    DEEPEST_WRAPPER = 6,
    MOST_NAMED_CALLS = 4,
};

struct future {
    struct type *type; /* NULL if there is none */
    uint64_t address;  /* 0 if only the type is asked about */
};

bool rust_async_is_future(struct type *type)
{
    if (!type->has_is_future) {
        type->has_is_future = true;
        type->is_future = type->kind == TYPE_STRUCT &&
                          starts_with(dwarf_diename(&type->die) ?: "", "{async_") &&
                          variants_of(type)->count;
    }
    return type->is_future;
}

/* The arguments are all that the first variant has, and they keep their places in the others. An
 * async block goes on using what it has captured. rustc may also list an argument a second time in
 * the place of the variable that has taken it. */
bool rust_async_is_spent(struct type *variant, const struct member *member)
{
    Dwarf_Die parent;
    if (!starts_with(dwarf_diename(&variant->die) ?: "", "Suspend") ||
        !module_parent(variant->module, &variant->die, &parent) ||
        !starts_with(dwarf_diename(&parent) ?: "", "{async_fn_env"))
        return false;
    for (const struct member *other = type_members(variant)->items; other < member; other++)
        if (other->offset == member->offset && other->type == member->type)
            return true;
    struct type *future = program_type(variant->program, variant->module, parent);
    const struct enum_variants *all = variants_of(future);
    return all->count && VECTOR_ANY(argument, type_members(all->items->value.type),
                                    argument->offset == member->offset && argument->type->bytes);
}

static struct future unbox(struct walk *walk, struct future box)
{
    const struct target *target = walk->program.target;
    uint64_t address = box.address ? target_word(target, box.address) : 0;
    if (box.type->kind == TYPE_POINTER)
        return (struct future){type_target(box.type), address};
    if (!address || !type_field(box.type, "vtable").type)
        return (struct future){0};
    return (struct future){vtables_implementor(walk, target_word(target, box.address + 8)),
                           address};
}

/* Looks through boxes, and through wrappers such as a timeout. */
static struct future find_async(struct walk *walk, struct future outer, unsigned depth)
{
    if (!outer.type || depth == DEEPEST_WRAPPER)
        return (struct future){0};
    if (rust_async_is_future(outer.type))
        return outer;
    if (starts_with(type_name(outer.type), "alloc::boxed::Box<"))
        return find_async(walk, unbox(walk, outer), depth + 1);
    if (outer.type->kind != TYPE_STRUCT)
        return (struct future){0};
    VECTOR_EACH (member, type_members(outer.type)) {
        struct future inner = {member->type, outer.address ? outer.address + member->offset : 0};
        inner = find_async(walk, inner, depth + 1);
        if (inner.type)
            return inner;
    }
    return (struct future){0};
}

/* The type is called `app::serve::{async_fn_env#0}<T>`, or `app::main::{async_block_env#1}`. */
static void append_function(struct type *future, struct buffer *out)
{
    const char *name = type_name(future);
    const char *end = strstr(name, "::{async_") ?: name + strlen(name);
    buffer_append(out, name, end - name);
    if (strstr(end, "{async_block") == end + 2 ||
        starts_with(dwarf_diename(&future->die), "{async_block"))
        buffer_format(out, "::{async}");
}

void rust_async_append_function(struct walk *walk, struct type *type, struct buffer *out)
{
    struct type *future = find_async(walk, (struct future){type, 0}, 0).type;
    if (future)
        append_function(future, out);
    else
        buffer_format(out, "%s", strings_get(&walk->texts, spell_type(type, &walk->texts)));
}

static const char *describe_point(struct walk *walk, struct type *future,
                                  const struct enum_variant *variant)
{
    const char **known = walk_memo(walk, ASK_AWAIT_POINT, (uintptr_t)variant, sizeof *known);
    if (*known)
        return *known;
    SCOPED(buffer_deinit) struct buffer text = {0};
    Dwarf_Die die = variant->die;
    const char *file = dwarf_decl_file(&die), *state = variant->value.name;
    int line;
    append_function(future, &text);
    if (!starts_with(state, "Suspend"))
        buffer_format(&text, strcmp(state, "Unresumed") == 0 ? ", not started" : ", finished");
    else if (file && dwarf_decl_line(&die, &line) == 0)
        buffer_format(&text, " at %s:%d", path_base(file), line);
    else
        buffer_format(&text, " at await %s", state + strlen("Suspend"));
    return *known = strings_keep(&walk->texts, text.items, text.count);
}

void rust_async_append_state(struct walk *walk, struct type *type, uint64_t address,
                             struct buffer *out)
{
    struct future future = {type, address};
    unsigned named = 0;
    for (unsigned depth = 0; depth < DEEPEST_NESTING && named < MOST_NAMED_CALLS; depth++) {
        future = find_async(walk, future, 0);
        const struct enum_variant *variant =
            future.type ? variants_read(future.type, future.address) : NULL;
        if (!variant)
            break;
        if (!rust_is_library(future.type))
            buffer_format(out, "%s%s", named++ ? " > " : "",
                          describe_point(walk, future.type, variant));
        const struct member *awaited =
            VECTOR_FIND(member, type_members(variant->value.type),
                        member->name && strcmp(member->name, "__awaitee") == 0);
        if (!awaited)
            break;
        future = (struct future){awaited->type, future.address + awaited->offset};
    }
    if (!named)
        rust_async_append_function(walk, type, out);
}
