#include "types/casts.h"

#include <ctype.h>

#include "types/spelling.h"

struct cast {
    struct type *owner, *target;
    const char *field; /* perhaps of a member: "data.ptr" */
    struct cast *next;
};

struct type_search {
    struct program *program;
    struct typed_module *module;
    const char *name, *last; /* the second is without scopes */
    struct type_vector found;
};

struct error *types_check_cast(const char *text)
{
    const char *equals = strchr(text, '='), *dot = strchr(text, '.');
    if (equals && dot && dot > text && dot + 1 < equals && equals[-1] != '.' && equals[1])
        return NULL;
    return error_new("--cast takes TYPE.FIELD=TYPE, such as timer.arg=session, not '%s'", text);
}

/* A name may leave out its outer scopes, and the arguments of a template. */
static bool is_called(const char *name, const char *wanted)
{
    size_t length = strlen(wanted);
    size_t end = strchr(wanted, '<') ? strlen(name) : strcspn(name, "<");
    return end >= length && strncmp(name + end - length, wanted, length) == 0 &&
           (end == length || name[end - length - 1] == ':');
}

static void consider(struct type_search *search, Dwarf_Die *die)
{
    const char *own = dwarf_diename(die);
    if (!own || !starts_with(own, search->last) || dwarf_hasattr(die, DW_AT_declaration))
        return;
    SCOPED(buffer_deinit) struct buffer name = {0};
    SCOPED(strings_deinit) struct strings texts = {0};
    module_qualified_name(search->module, die, &name);
    uint32_t spelt = spell_name(buffer_text(&name), die_dialect(die, DIALECT_C), &texts);
    if (!is_called(name.items, search->name) &&
        !is_called(strings_get(&texts, spelt), search->name))
        return;
    struct type *type = program_type(search->program, search->module, *die);
    if (type && !type->is_opaque && !VECTOR_ANY(known, &search->found, type_equals(*known, type)))
        type_vector_push(&search->found, type);
}

static void search_scope(struct type_search *search, Dwarf_Die *scope, unsigned depth)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if (tag_is_aggregate(tag) || tag == DW_TAG_typedef || tag == DW_TAG_base_type ||
            tag == DW_TAG_enumeration_type)
            consider(search, &child);
        if ((tag == DW_TAG_namespace || tag_is_aggregate(tag)) && depth < DEEPEST_NESTING)
            search_scope(search, &child, depth + 1);
    }
}

/* The types of that name in the first module that has any. The program itself is the first. */
static struct type_vector find_types(struct program *program, const char *name)
{
    for (const char *const *word = WORDS("struct ", "union ", "class ", "enum "); *word; word++)
        name = after_prefix(name, *word) ?: name;
    size_t end = strcspn(name, "<"), start = end;
    while (start > 0 && name[start - 1] != ':')
        start--;
    AUTO(free) char *last = memory_format("%.*s", (int)(end - start), name + start);
    struct type_search search = {.program = program, .name = name, .last = last};
    for (size_t i = 0; *last && !search.found.count && i < program->loaded->count; i++) {
        search.module = &program->modules[i];
        const struct die_vector *roots = module_roots(search.module);
        VECTOR_EACH (root, roots)
            search_scope(&search, root, 0);
    }
    return search.found;
}

static struct type *copy_type(struct type *type)
{
    struct type *copy = arena_copy(&type->program->arena, type, sizeof *type);
    copy->members = (struct member_vector){0};
    member_vector_push_all(&copy->members, &type->members);
    type_vector_push(&type->program->types, copy);
    return copy;
}

static struct type *pointer_to(struct type *like, struct type *target)
{
    struct type pointer = {like->program,
                           like->module,
                           like->die,
                           .kind = TYPE_POINTER,
                           .dialect = like->dialect,
                           .bytes = 8,
                           .is_cast = true,
                           .has_target = true,
                           .target = target,
                           .name = "*"};
    return copy_type(&pointer);
}

/* A copy of @type that leads to @target: an array of pointers stays an array, and a `void **` a
 * pointer to pointers. NULL if it can hold no address. */
static struct type *redirect(struct type *type, struct type *target, unsigned depth)
{
    struct type *inner =
        type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY ? type_target(type) : NULL;
    if (inner && (type->kind == TYPE_ARRAY || inner->kind == TYPE_POINTER)) {
        inner = depth < DEEPEST_NESTING ? redirect(inner, target, depth + 1) : NULL;
        struct type *copy = inner ? copy_type(type) : NULL;
        if (copy)
            copy->target = inner;
        return copy;
    }
    bool is_wrapper = type->kind == TYPE_STRUCT && type->dialect != DIALECT_C;
    return (type->kind <= TYPE_POINTER || is_wrapper) && type->bytes == 8 ? pointer_to(type, target)
                                                                          : NULL;
}

/* Changes @member if it is the field at @path, or has it. With no @target, it only looks. */
static bool retype(struct member *member, const char *path, struct type *target, unsigned depth)
{
    if (member->name) {
        path = after_prefix(path, member->name);
        if (!path || (*path && *path != '.'))
            return false;
        if (!*path++) {
            struct type *type = target ? redirect(member->type, target, 0) : member->type;
            member->type = type ?: member->type;
            return type;
        }
    }
    for (size_t i = 0; depth < DEEPEST_NESTING && i < type_members(member->type)->count; i++) {
        struct member inner = member->type->members.items[i];
        if (!retype(&inner, path, target, depth + 1))
            continue;
        member->type = copy_type(member->type);
        member->type->members.items[i] = inner;
        return true;
    }
    return false;
}

void casts_apply(struct type *owner, struct member *member)
{
    for (const struct cast *cast = owner->program->casts; cast; cast = cast->next)
        if (type_equals(owner, cast->owner))
            retype(member, cast->field, cast->target, 0);
}

static bool has_field(struct type *owner, const char *path, struct type *target)
{
    struct member whole = {.type = owner};
    return retype(&whole, path, target, 0);
}

static struct error *missing_type(const char *name)
{
    return error_new("the program's debug information has no type '%s'", name);
}

static struct error *missing_field(struct type *owner, const char *name, const char *field)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    VECTOR_EACH (member, type_members(owner))
        if (member->name)
            buffer_format(&list, "%s%s", list.count ? ", " : "; it has ", member->name);
    return error_new("%s has no field '%s'%s", name, field, buffer_text(&list));
}

static char *trimmed(char *text)
{
    for (size_t length = strlen(text); length && isspace((uint8_t)text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " ");
}

/* Users write both what the member points to and the type that it should have had, so a star at the
 * end adds nothing. */
static struct error *find_target(struct program *program, char *name, struct type **out)
{
    name = trimmed(name);
    if (ends_with(name, "*")) {
        name[strlen(name) - 1] = '\0';
        name = trimmed(name);
    }
    SCOPED(type_vector_deinit) struct type_vector found = find_types(program, name);
    if (!found.count)
        return missing_type(name);
    if (found.count > 1)
        return error_new("'%s' names %zu types, such as %s of %lu bytes and %s of %lu", name,
                         found.count, type_name(found.items[0]), found.items[0]->bytes,
                         type_name(found.items[1]), found.items[1]->bytes);
    *out = found.items[0];
    return NULL;
}

/* Adds a cast to @list for each type of that name that has the field. */
static struct error *resolve(struct program *program, const char *text, struct cast **list)
{
    char *name = arena_string(&program->arena, text, strlen(text));
    char *field = strchr(name, '.'), *target_name = strchr(name, '=');
    *field++ = *target_name++ = '\0';
    name = trimmed(name);
    field = trimmed(field);
    SCOPED(type_vector_deinit) struct type_vector owners = find_types(program, name);
    if (!owners.count)
        return missing_type(name);
    struct type *first = owners.items[0], *target = NULL;
    VECTOR_KEEP(owner, &owners, has_field(*owner, field, NULL));
    if (!owners.count)
        return missing_field(first, name, field);
    struct error *error = find_target(program, target_name, &target);
    if (error)
        return error;
    VECTOR_KEEP(owner, &owners, has_field(*owner, field, target));
    VECTOR_EACH (owner, &owners) {
        struct cast cast = {*owner, target, field, *list};
        *list = arena_copy(&program->arena, &cast, sizeof cast);
    }
    return owners.count ? NULL : error_new("%s.%s is no pointer", name, field);
}

/* The search has read the members of some types, which are read again with the casts. */
struct error *casts_resolve(struct program *program, const struct text_vector *texts)
{
    struct cast *list = NULL;
    VECTOR_EACH (text, texts) {
        struct error *error = types_check_cast(*text) ?: resolve(program, *text, &list);
        if (error)
            return error_context(error, "--cast %s", *text);
    }
    program->casts = list;
    VECTOR_EACH (type, &program->types) {
        (*type)->has_members = false;
        (*type)->members.count = 0;
    }
    return NULL;
}
