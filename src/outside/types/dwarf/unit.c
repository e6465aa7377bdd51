#include "types/dwarf/unit.h"

#include "types/dwarf/location.h"

static bool is_word_character(char c)
{
    return (unsigned)((c | 32) - 'a') < 26 || (unsigned)(c - '0') < 10 || c == '_';
}

/* Steps over a word. Those that one spelling has and another lacks count for nothing. */
static uint64_t hash_word(const char **text)
{
    const char *word = *text, *next = word;
    bool is_number = *word <= '9';
    uint64_t hash = 0;
    for (; is_word_character(*next); next++)
        if (!is_number || *next <= '9')
            hash = hash * 131 + *next;
    *text = next;
    if ((next - word == 3 && !memcmp(word, "int", 3)) ||
        (next - word == 5 && !memcmp(word, "const", 5)))
        return 0;
    return hash_u64(hash);
}

uint64_t name_key(uint64_t scope, const char *name)
{
    uint64_t key = hash_u64(scope + ':');
    while (*name) {
        if (is_word_character(*name)) {
            key += hash_word(&name);
        } else if (starts_with(name, "[abi:")) {
            name += strcspn(name, "]");
            name += *name != '\0';
        } else {
            if (*name != ' ')
                key = hash_u64(key + *name);
            name += name[0] == ':' && name[1] == ':' ? 2 : 1;
        }
    }
    return key;
}

enum dialect die_dialect(Dwarf_Die *die, enum dialect otherwise)
{
    Dwarf_Die root;
    switch (dwarf_diecu(die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1) {
    case -1:
        return otherwise;
    case DW_LANG_Rust:
        return DIALECT_RUST;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
        return DIALECT_CXX;
    default:
        return DIALECT_C;
    }
}

void die_index_code(Dwarf_Die *die, struct range_index *index, uint32_t value)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start > 1) /* where linkers put the code that they discard */
            range_index_add(index, (struct range){start, end}, value);
}

struct scope_place {
    uint32_t scope;
    unsigned depth;
    uint64_t key;
    bool in_function;
};

static char *scan_children(struct unit *unit, Dwarf_Die *parent, struct scope_place place);

static void scan_variable(struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    struct variable_location location;
    if (dwarf_formblock(dwarf_attr(die, DW_AT_location, &attribute), &block) || !block.length)
        return;
    uint8_t first = block.data[0];
    if (first == DW_OP_fbreg || (first >= DW_OP_lit0 && first <= DW_OP_breg31) ||
        !location_evaluate(&attribute, &(struct location_context){0}, &location))
        return;
    for (struct location_piece *piece = location.pieces; piece < location.pieces + location.count;
         piece++)
        if (piece->kind == PIECE_MEMORY && (piece->where || location.is_thread_local))
            static_variable_vector_push(
                &unit->variables,
                (struct static_variable){*die, piece->where, location.is_thread_local});
}

static void scan_typedef(struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Die named;
    const char *name = dwarf_diename(die);
    if (name && die_follow(die, DW_AT_type, &named) && dwarf_tag(&named) == DW_TAG_structure_type &&
        !dwarf_hasattr(&named, DW_AT_name))
        type_definition_vector_push(&unit->definitions,
                                    (struct type_definition){*die, name_key(1, name)});
}

/* The key of the scope that @die is declared in, which has been scanned already. */
static uint64_t declared_scope_key(const struct unit *unit, Dwarf_Die *die, unsigned depth)
{
    Dwarf_Die declaration = die_declaration(*die), parent;
    if (depth == DEEPEST_NESTING || declaration.cu != unit->root.cu ||
        !unit_parent(unit, &declaration, &parent))
        return 0;
    return name_key(declared_scope_key(unit, &parent, depth + 1),
                    dwarf_diename(&parent) ?: "(anonymous namespace)");
}

static char *scan_scope(struct unit *unit, Dwarf_Die *die, struct scope_place place)
{
    place.scope = unit_scope_vector_push(&unit->scopes,
                                         (struct unit_scope){die->addr, UINT32_MAX, place.scope});
    char *end = scan_children(unit, die, place);
    unit->scopes.items[place.scope].bytes = end ? end - (char *)die->addr : 1;
    return end;
}

static char *scan_aggregate(struct unit *unit, Dwarf_Die *die, struct scope_place place)
{
    bool is_defined = dwarf_hasattr(die, DW_AT_byte_size);
    if (!is_defined && !dwarf_haschildren(die))
        return NULL;
    const char *name = dwarf_diename(die);
    if (dwarf_hasattr(die, DW_AT_specification))
        place.key = declared_scope_key(unit, die, 0);
    place.key = name_key(place.key, name ?: "");
    if (name && is_defined && !place.in_function)
        type_definition_vector_push(&unit->definitions, (struct type_definition){*die, place.key});
    return unit->is_c ? NULL : scan_scope(unit, die, place);
}

static char *scan_function(struct unit *unit, Dwarf_Die *die, struct scope_place place)
{
    if (dwarf_hasattr(die, DW_AT_declaration) && !place.in_function && place.scope != NO_INDEX)
        return NULL;
    if (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges))
        die_index_code(die, &unit->code, die_vector_push(&unit->functions, *die));
    place.in_function = true;
    return scan_scope(unit, die, place);
}

/* Returns where the entry's children end, or NULL if they were not read. */
static char *scan_entry(struct unit *unit, Dwarf_Die *die, int tag, struct scope_place place)
{
    if (tag_is_aggregate(tag))
        return scan_aggregate(unit, die, place);
    switch (tag) {
    case DW_TAG_namespace: {
        const char *name = dwarf_diename(die);
        place.key = name_key(place.key, name ?: "(anonymous namespace)");
        return scan_scope(unit, die, place);
    }
    case DW_TAG_subprogram:
        return scan_function(unit, die, place);
    case DW_TAG_lexical_block:
        return scan_children(unit, die, place);
    case DW_TAG_variable:
        scan_variable(unit, die);
        return NULL;
    case DW_TAG_typedef:
        if (unit->is_c)
            scan_typedef(unit, die);
        return NULL;
    default:
        return NULL;
    }
}

/* Goes on from the end of each child's children, so that no entry is read twice: without
 * DW_AT_sibling, which only gcc writes, libdw would read it once for each of its ancestors. */
static char *scan_children(struct unit *unit, Dwarf_Die *parent, struct scope_place place)
{
    Dwarf_Die die, next;
    if (++place.depth > DEEPEST_NESTING || dwarf_child(parent, &die))
        return NULL;
    for (int tag; (tag = dwarf_tag(&die)) != DW_TAG_invalid; die = next) {
        next = (Dwarf_Die){.addr = scan_entry(unit, &die, tag, place), .cu = die.cu};
        if (!next.addr && dwarf_siblingof(&die, &next))
            return next.addr ? (char *)next.addr + 1 : NULL; /* libdw stops at the closing 0 */
    }
    return (char *)die.addr + 1;
}

struct unit *unit_scan(Dwarf_Die root)
{
    struct unit *unit = NEW(struct unit);
    unit->root = root;
    unit->is_c = die_dialect(&root, DIALECT_CXX) == DIALECT_C;
    scan_children(unit, &root, (struct scope_place){.scope = NO_INDEX});
    range_index_sort(&unit->code);
    return unit;
}

void unit_destroy(struct unit *unit)
{
    unit_scope_vector_deinit(&unit->scopes);
    die_vector_deinit(&unit->functions);
    range_index_deinit(&unit->code);
    type_definition_vector_deinit(&unit->definitions);
    static_variable_vector_deinit(&unit->variables);
    free(unit);
}

bool unit_parent(const struct unit *unit, const Dwarf_Die *die, Dwarf_Die *out)
{
    const struct unit_scope *scopes = unit->scopes.items;
    size_t started = LOWER_BOUND(i, unit->scopes.count, scopes[i].start < die->addr);
    for (uint32_t at = started - 1; at != NO_INDEX; at = scopes[at].parent) {
        if ((char *)die->addr - (char *)scopes[at].start < scopes[at].bytes) {
            *out = (Dwarf_Die){.addr = scopes[at].start, .cu = die->cu};
            return true;
        }
    }
    return false;
}
