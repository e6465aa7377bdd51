#include "types/languages/cpython.h"

#include "types/pointers.h"

enum {
    /* The debugging allocator's note, the pointers to the attributes, and the collector's links. */
    LARGEST_PREFIX_BYTES = 48,
    MOST_BASES = 64,
    GENERAL_KEYS = 0, /* the `dk_kind` whose entries begin with a hash */
};

/* The class `PyDict_Type` has objects of the struct `PyDictObject`. These are the exceptions. A
 * string's struct depends on its characters, and they all begin as the one for ASCII does. */
static const struct {
    const char *class, *layout;
} layouts[] = {
    {"PyBaseObject_Type", "_object"},    {"PyBool_Type", "_longobject"},
    {"PyLong_Type", "_longobject"},      {"PyFrame_Type", "_frame"},
    {"PyFrozenSet_Type", "PySetObject"}, {"PyType_Type", "_typeobject"},
    {"PyUnicode_Type", "PyASCIIObject"},
};

struct python_class {
    bool is_asked;
    struct type *layout; /* NULL if it is no class */
};

/* The `PyObject` that @type begins with, or NULL. */
static struct type *object_header(struct type *type)
{
    for (unsigned depth = 0; depth < DEEPEST_NESTING && type->kind == TYPE_STRUCT; depth++) {
        if (strcmp(type_name(type), "_object") == 0)
            return type_field(type, "ob_type").type ? type : NULL;
        if (!type_members(type)->count)
            break;
        type = type->members.items->type;
    }
    return NULL;
}

bool cpython_is_object(struct type *type)
{
    if (!type->has_python_class) {
        type->has_python_class = true;
        struct type *header = type->dialect == DIALECT_RUST ? NULL : object_header(type);
        struct member class = type_field(header, "ob_type");
        if (class.type && class.type->kind == TYPE_POINTER) {
            type->python_class = type_target(class.type);
            type->python_class_offset = class.offset;
        }
    }
    return type->python_class;
}

static struct type *find_struct(struct walk *walk, struct typed_module *module, const char *name)
{
    const struct type_definition *found = module_definition(module, name_key(0, name), true)
                                              ?: module_definition(module, name_key(1, name), true);
    struct type *type =
        found && found->key ? program_type(&walk->program, module, found->die) : NULL;
    return type && cpython_is_object(type) ? type : NULL;
}

static struct type *layout_by_symbol(struct walk *walk, uint64_t class)
{
    struct range extent;
    struct typed_module *module = program_module(&walk->program, class);
    const char *symbol = module ? module_symbol(module, class, &extent) : NULL;
    if (!symbol || extent.start != class || !ends_with(symbol, "_Type"))
        return NULL;
    for (size_t i = 0; i < ARRAY_COUNT(layouts); i++)
        if (strcmp(symbol, layouts[i].class) == 0)
            return find_struct(walk, module, layouts[i].layout);
    AUTO(free)
    char *name = memory_format("%.*sObject", (int)(strlen(symbol) - strlen("_Type")), symbol);
    return find_struct(walk, module, name);
}

/* A class that is written in Python lays its objects out as its nearest built-in base does. */
static struct type *layout_of(struct walk *walk, struct type *class_type, uint64_t class,
                              unsigned depth)
{
    if (!class || depth == MOST_BASES)
        return NULL;
    struct python_class *known = walk_memo(walk, ASK_PYTHON_CLASS, class, sizeof *known);
    if (!known->is_asked) {
        known->is_asked = true;
        struct member base = type_field(class_type, "tp_base");
        known->layout = layout_by_symbol(walk, class);
        if (!known->layout && base.type)
            known->layout =
                layout_of(walk, class_type, target_word(walk->program.target, class + base.offset),
                          depth + 1);
    }
    return known->layout;
}

void cpython_find_object(struct walk *walk, struct pointer *pointer)
{
    struct type *declared = pointer->type;
    uint64_t address = walk->graph->addresses.items[edge_object(*pointer->edge)] + pointer->offset;
    uint64_t class = target_word(walk->program.target, address + declared->python_class_offset);
    struct type *layout = layout_of(walk, declared->python_class, class, 0);
    if (!layout || pointer->offset > LARGEST_PREFIX_BYTES)
        return;
    if (layout->bytes > declared->bytes)
        pointer->type = layout;
    pointer->hold = HOLD_OWNER;
}

enum {
    INDICES_AT,
    INDEX_BYTES_AT,
    KIND_AT,
    COUNT_AT
};

/* The entries follow a table of indexes. Each ends with a key and a value. */
static void follow_entries(struct walk *walk, struct slot *slot, struct spot spot)
{
    const struct edge_source *source = spot.source;
    uint64_t shift, kind, count;
    if (!walk_read(walk, source, spot.at + slot->fields[INDEX_BYTES_AT], 1, &shift) || shift > 40 ||
        !walk_read(walk, source, spot.at + slot->fields[KIND_AT], 1, &kind) ||
        !spot_word(walk, spot, slot->fields[COUNT_AT], &count) || count > source->bytes)
        return;
    uint64_t stride = kind == GENERAL_KEYS ? 24 : 16;
    uint64_t start = spot.at + slot->fields[INDICES_AT] + (UINT64_C(1) << shift);
    for (uint32_t edge = source_edge_from(source, start);
         source_edge_at(source, edge) < start + count * stride; edge++) {
        uint64_t left = stride - (source_edge_at(source, edge) - start) % stride;
        if (left > 16)
            continue;
        struct pointer pointer = pointer_at(walk, slot, source, edge);
        pointer.type = (struct type *)slot->details;
        pointer.text = left == 8 ? TEXT_VALUE : slot->text;
        pointers_follow(walk, pointer);
    }
}

/* The interpreter keeps objects for reuse in arrays. What was taken from one stays in it, and is no
 * reason for that object to be alive. */
static bool is_free_list(struct type *type)
{
    return starts_with(type_name(type), "_Py_") && ends_with(type_name(type), "_state") &&
           type_field(type, "free_list").type && type_field(type, "numfree").type;
}

bool cpython_add(struct value_place place)
{
    static const char *const names[] = {[INDICES_AT] = "dk_indices",
                                        [INDEX_BYTES_AT] = "dk_log2_index_bytes",
                                        [KIND_AT] = "dk_kind",
                                        [COUNT_AT] = "dk_nentries"};
    if (strcmp(type_name(place.type), "_dictkeysobject") != 0)
        return is_free_list(place.type);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (!type_field(place.type, names[i]).type)
            return false;
    place.text = strings_format(&place.walk->texts, "[i].key");
    struct type *object = find_struct(place.walk, place.type->module, "_object");
    struct slot *slot = shape_add_slot(place, follow_entries);
    slot->bytes = UINT64_MAX;
    slot->details = object;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        slot->fields[i] = type_field(place.type, names[i]).offset;
    return true;
}
