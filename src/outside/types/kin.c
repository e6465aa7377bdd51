#include "types/kin.h"

#include <ctype.h>

#include "types/guess.h"
#include "types/parts.h"
#include "types/pointers.h"
#include "types/spelling.h"
#include "types/suitability.h"

enum {
    MOST_SAMPLES = 32,
    /* Fewer blocks than this do not show what a tag means for blocks of other sizes. */
    TELLING_SAMPLES = 8,
    MOST_RETRIES = 4,
    MOST_WAITING = 2048,
};

struct family {
    struct type *header;
    struct member tag; /* it has no type if there is none */
    bool are_listed;
    struct type *const *kin;
    size_t count;
};

/* A block that waits to be judged. */
struct heir {
    struct family *family;
    uint64_t tag, size;
    struct pointer pointer;
};

DEFINE_VECTOR(heir_vector, struct heir)

struct kinship {
    struct heir_vector waiting, undecided;
    struct pointer_vector suspects;
    struct type_vector meanings;
    struct map taught, decided; /* places in `meanings` */
    struct map noted; /* the set of each family's views that the snapshot knows as its heirs */
    size_t meanings_at_retry;
    unsigned retries;
};

struct kinship *kinship_create(void)
{
    return NEW(struct kinship);
}

void kinship_destroy(struct kinship *kinship)
{
    heir_vector_deinit(&kinship->waiting);
    heir_vector_deinit(&kinship->undecided);
    pointer_vector_deinit(&kinship->suspects);
    type_vector_deinit(&kinship->meanings);
    map_deinit(&kinship->taught);
    map_deinit(&kinship->decided);
    map_deinit(&kinship->noted);
    free(kinship);
}

static bool repeats_members(struct type *outer, struct type *header)
{
    const struct member_vector *own = type_members(outer), *shared = type_members(header);
    if (outer->kind != TYPE_STRUCT || !shared->count || own->count <= shared->count)
        return false;
    for (size_t i = 0; i < shared->count; i++) {
        const struct member *a = &own->items[i], *b = &shared->items[i];
        if (a->offset != b->offset || strcmp(a->name ?: "", b->name ?: "") != 0 ||
            !type_equals(a->type, b->type))
            return false;
    }
    return true;
}

static bool begins_with(struct type *outer, struct type *header)
{
    if (header->kind == TYPE_UNION)
        return VECTOR_ANY(member, type_members(header), type_equals(member->type, outer));
    return outer->kind == TYPE_STRUCT && header->kind == TYPE_STRUCT &&
           (type_holds(outer, 0, header) || repeats_members(outer, header));
}

/* This is asked for every link of a collector's list. */
bool kin_begins_with(struct type *outer, struct type *header)
{
    if (header->family && outer->begins_family == header->family)
        return true;
    bool begins = begins_with(outer, header);
    if (begins)
        outer->begins_family = header->family;
    return begins;
}

/* How likely the member is to say what follows it; 0 if it is not. A wrong choice only judges
 * unlike blocks together, and no struct suits those. */
static unsigned rate_as_tag(const struct member *member)
{
    struct type *type = member->type;
    if (!member->name || type->bytes > 8 || type->kind > TYPE_POINTER)
        return 0;
    for (const char *const *word = WORDS("type", "tag", "kind", "class", "klass"); *word; word++)
        if (strcasestr(member->name, *word))
            return 3;
    if (dwarf_tag(&type->die) == DW_TAG_enumeration_type || strcmp(member->name, "tt") == 0)
        return 2;
    struct type *table = type->kind == TYPE_POINTER ? type_target(type) : NULL;
    return type_is_function_pointer(type) ||
           (table && VECTOR_SUM(entry, type_members(table), type_is_function_pointer(entry->type)) >
                         table->members.count / 2);
}

/* A header may itself begin with a header. Of a union, the first member stands for all. */
static struct member find_tag(struct type *type)
{
    struct member best = {0};
    unsigned best_rate = 0;
    for (unsigned depth = 0; depth < DEEPEST_NESTING && type_members(type)->count; depth++) {
        VECTOR_EACH (member, &type->members) {
            unsigned rate = rate_as_tag(member);
            if (rate > best_rate) {
                best = *member;
                best_rate = rate;
            }
        }
        if (type->members.items->offset)
            break;
        type = type->members.items->type;
    }
    return best;
}

/* Each unit has its own copy of a type, and they all have one family. */
static struct family *family_of(struct walk *walk, struct type *type)
{
    if (type->dialect == DIALECT_RUST || type->kind < TYPE_STRUCT || type_is_polymorphic(type))
        return NULL;
    if (type->family)
        return type->family;
    uint64_t key = type->alias || dwarf_diename(&type->die)
                       ? name_key((uintptr_t)type->module + type->bytes, type_name(type))
                       : (uintptr_t)type;
    struct family *family = walk_memo(walk, ASK_FAMILY, key, sizeof *family);
    if (!family->header)
        *family = (struct family){.header = type, .tag = find_tag(type)};
    return type->family = family;
}

/* A struct without a tag that others merely embed is no header: arrays of it are as likely. */
static void list_kin(struct walk *walk, struct family *family)
{
    struct type *header = family->header;
    SCOPED(type_vector_deinit) struct type_vector all = {0};
    family->are_listed = true;
    if (header->kind == TYPE_UNION) {
        VECTOR_EACH (member, type_members(header))
            type_vector_push(&all, member->type);
    } else {
        guess_list_neighbours(header, &all);
    }
    VECTOR_KEEP(type, &all,
                (*type)->kind == TYPE_STRUCT && !type_equals(*type, header) &&
                    kin_begins_with(*type, header));
    size_t repeaters = VECTOR_SUM(type, &all, !type_holds(*type, 0, header));
    if (!family->tag.type && repeaters < (type_is_link(header) ? 1 : 2))
        return;
    family->kin = arena_copy(&walk->arena, all.items, all.count * sizeof(struct type *));
    family->count = all.count;
}

static struct family *listed_family(struct walk *walk, const struct pointer *pointer)
{
    struct family *family = pointer->offset ? NULL : family_of(walk, pointer->type);
    if (family && !family->are_listed)
        list_kin(walk, family);
    return family && family->count ? family : NULL;
}

static uint32_t object_of(const struct heir *heir)
{
    return edge_object(*heir->pointer.edge);
}

static uint64_t tag_at(struct walk *walk, const struct family *family, uint32_t object, uint64_t at)
{
    struct edge_source source = walk_source(walk, object);
    uint64_t tag = 0;
    if (family->tag.type)
        walk_read(walk, &source, at + family->tag.offset, family->tag.type->bytes, &tag);
    return tag;
}

static struct heir heir_of(struct walk *walk, struct family *family, const struct pointer *pointer)
{
    uint32_t object = edge_object(*pointer->edge);
    return (struct heir){family, tag_at(walk, family, object, 0), walk_size(walk, object),
                         *pointer};
}

static uint64_t key_of(const struct heir *heir)
{
    return hash_u64((uintptr_t)heir->family) + heir->tag;
}

/* A @size of 0 stands for all blocks with the tag. */
static struct type *recall(const struct kinship *kinship, const struct map *map,
                           const struct heir *heir, uint64_t size)
{
    uint32_t index = map_find(map, key_of(heir), size);
    return index == NO_INDEX ? NULL : kinship->meanings.items[index];
}

static struct type **remember(struct kinship *kinship, struct map *map, const struct heir *heir,
                              uint64_t size, struct type *type)
{
    return type_vector_intern(&kinship->meanings, map, key_of(heir), size, type);
}

static struct type *known_type(struct walk *walk, const struct heir *heir)
{
    const struct kinship *kinship = walk->kinship;
    struct type *type = recall(kinship, &kinship->decided, heir, 0);
    if (!type || !guess_may_hold(walk, heir->size, type))
        type = recall(kinship, &kinship->decided, heir, heir->size);
    return type && guess_may_hold(walk, heir->size, type) ? type : NULL;
}

static void note_header(struct walk *walk, const struct heir *heir, const struct view *view)
{
    if (map_add(&walk->kinship->noted, (uintptr_t)heir->family, view->number))
        walk_note_embedding(walk, heir->family->header, NO_STRING, view->type);
}

/* What a pointer of the full type has shown is as sure as that pointer, so another such pointer
 * need not walk the block again. */
static void give_type(struct walk *walk, const struct heir *heir, struct type *type)
{
    const struct pointer *pointer = &heir->pointer;
    bool is_taught = type_equals(type, recall(walk->kinship, &walk->kinship->taught, heir, 0));
    const struct view *view =
        pointers_value_view(walk, type, 0, is_taught ? RANK_EXACT : RANK_LIKELY, true);
    note_header(walk, heir, view);
    if (walk_claim(walk, object_of(heir), view, (struct range){0}, pointer->is_local) &&
        pointers_still_stands(walk, pointer))
        *pointer->label = pointer->text;
}

bool kin_may_extend(struct walk *walk, const struct pointer *pointer)
{
    uint64_t size = walk_size(walk, edge_object(*pointer->edge));
    if (size <= pointer->type->bytes || pointer->type->kind != TYPE_STRUCT)
        return false;
    struct family *family = family_of(walk, pointer->type);
    if (!family || !family->tag.type || !listed_family(walk, pointer))
        return false;
    for (size_t i = 0; i < family->count; i++)
        if (family->kin[i]->bytes <= size && !shape_is_open(family->kin[i]))
            return true;
    return false;
}

bool kin_settles_at_once(struct walk *walk, const struct pointer *pointer)
{
    struct family *family = pointer->type->family;
    if (!family || !family->count || !family->tag.type || pointer->offset || pointer->is_local ||
        !type_is_link(pointer->type))
        return false;
    const struct view *view = walk_view_of(walk, edge_object(*pointer->edge));
    if (view->rank == RANK_LIKELY)
        return view->type && !view->offset && kin_begins_with(view->type, pointer->type);
    struct heir heir = heir_of(walk, family, pointer);
    struct type *known = view->rank < RANK_LIKELY ? known_type(walk, &heir) : NULL;
    if (known)
        give_type(walk, &heir, known);
    return known;
}

static const struct view *header_view(struct walk *walk, const struct heir *heir)
{
    struct type *header = heir->family->header;
    bool is_whole = walk_fits(walk, heir->size, header->bytes);
    struct view *view = walk_view(walk, header, is_whole ? ROLE_WHOLE_HEADER : ROLE_HEADER, 0);
    if (!view->rank) {
        const char *name = strings_get(&walk->texts, spell_type(header, &walk->texts));
        view->rank = RANK_PART;
        view->type = header;
        view->name = strings_format(&walk->texts, "%s%s", is_whole ? "" : "begins with ", name);
        view->shape = shape_of(walk, header, TEXT_ARROW);
    }
    return view;
}

static bool has_kin_of_size(const struct walk *walk, const struct heir *heir)
{
    for (size_t i = 0; i < heir->family->count; i++) {
        struct type *type = heir->family->kin[i];
        if (shape_is_open(type) ? guess_may_hold(walk, heir->size, type)
                                : walk_fits(walk, heir->size, type->bytes))
            return true;
    }
    return false;
}

/* Tagged values are also kept in arrays, where the tag often comes again. */
static bool is_array_of_headers(struct walk *walk, const struct heir *heir)
{
    struct type *header = heir->family->header;
    if (heir->size < 2 * header->bytes || type_is_link(header))
        return false;
    bool is_repeated =
        heir->tag && tag_at(walk, heir->family, object_of(heir), header->bytes) == heir->tag;
    return (is_repeated || !has_kin_of_size(walk, heir)) &&
           guess_may_be_array(walk, object_of(heir), header);
}

bool kin_claim(struct walk *walk, const struct pointer *pointer)
{
    struct family *family = listed_family(walk, pointer);
    if (!family || (!family->tag.type && parts_include(walk, edge_object(*pointer->edge))) ||
        (pointer->is_local && !guess_is_sound(walk, edge_object(*pointer->edge), pointer->type, 0)))
        return false;
    struct heir heir = heir_of(walk, family, pointer);
    bool is_union = family->header->kind == TYPE_UNION;
    if (is_union ? heir.size >= family->header->bytes : is_array_of_headers(walk, &heir))
        return false;
    struct type *known = known_type(walk, &heir);
    if (known) {
        give_type(walk, &heir, known);
        return true;
    }
    size_t first = 0;
    while (first < family->count && !guess_may_hold(walk, heir.size, family->kin[first]))
        first++;
    if (first == family->count)
        return false;
    if (!is_union) {
        const struct view *view = header_view(walk, &heir);
        if (walk_view_of(walk, object_of(&heir)) == view)
            return true;
        walk_claim(walk, object_of(&heir), view, (struct range){0}, pointer->is_local);
    }
    heir_vector_push(&walk->kinship->waiting, heir);
    return true;
}

void kin_learn(struct walk *walk, const struct pointer *pointer, const struct view *view)
{
    struct type *type = view->type;
    struct family *family = family_of(walk, pointer->type);
    if (!family || !family->tag.type || pointer->is_local)
        return;
    struct heir heir = heir_of(walk, family, pointer);
    note_header(walk, &heir, view);
    struct type **known = remember(walk->kinship, &walk->kinship->taught, &heir, 0, type);
    if (type->bytes > (*known)->bytes && kin_begins_with(type, *known))
        *known = type;
}

void kin_suspect(struct walk *walk, const struct pointer *pointer)
{
    const struct family *family = pointer->type ? family_of(walk, pointer->type) : NULL;
    if (family && family->tag.type && !pointer->offset)
        pointer_vector_push(&walk->kinship->suspects, *pointer);
}

/* `T_SeqScan` ends with `SeqScan`, and `NODE_BINARY_OP` with `binary_op`. */
static bool ends_with_name(const char *enumerator, const char *name)
{
    size_t at = strlen(enumerator);
    for (size_t left = strlen(name); left > 0; left--) {
        if (name[left - 1] == '_')
            continue;
        while (at > 0 && enumerator[at - 1] == '_')
            at--;
        if (!at || tolower((uint8_t)enumerator[--at]) != tolower((uint8_t)name[left - 1]))
            return false;
    }
    return !at || enumerator[at - 1] == '_';
}

static struct type *named_by_tag(const struct heir *heir)
{
    const struct family *family = heir->family;
    struct type *found = NULL;
    if (dwarf_tag(&family->tag.type->die) != DW_TAG_enumeration_type)
        return NULL;
    DIE_EACH_CHILD (child, &family->tag.type->die) {
        if (die_number(&child, DW_AT_const_value, ~heir->tag) != heir->tag)
            continue;
        for (size_t i = 0; i < family->count; i++)
            if (ends_with_name(dwarf_diename(&child) ?: "", type_name(family->kin[i])) &&
                (!found || strlen(type_name(family->kin[i])) > strlen(type_name(found))))
                found = family->kin[i];
    }
    return found;
}

/* The blocks are in order of size, and the smallest and the largest are among the samples. */
static struct type *choose(struct walk *walk, const struct heir *heirs, size_t count)
{
    const struct family *family = heirs->family;
    uint32_t objects[MOST_SAMPLES];
    struct samples samples = {family->header, objects, min_u64(count, MOST_SAMPLES)};
    for (size_t i = 0; i < samples.count; i++)
        objects[i] = object_of(&heirs[i ? i * (count - 1) / (samples.count - 1) : 0]);
    struct type *told = NULL;
    if (family->tag.type)
        told = named_by_tag(heirs) ?: recall(walk->kinship, &walk->kinship->taught, heirs, 0);
    if (told && guess_may_hold(walk, heirs->size, told) &&
        guess_may_hold(walk, heirs[count - 1].size, told))
        return told;
    return suitability_choose(walk, samples, family->kin, family->count);
}

/* @size is 0 if the blocks are all those with their tag. */
static bool judge(struct walk *walk, const struct heir *heirs, size_t count, uint64_t size)
{
    struct type *type = choose(walk, heirs, count);
    if (!type || (shape_is_open(type) && !heirs->family->tag.type))
        return false;
    if (count >= TELLING_SAMPLES)
        remember(walk->kinship, &walk->kinship->decided, heirs, size, type);
    for (size_t i = 0; i < count; i++)
        give_type(walk, &heirs[i], type);
    return true;
}

static int compare_heirs(const void *left, const void *right)
{
    const struct heir *a = left, *b = right;
    return strcmp(type_name(a->family->header), type_name(b->family->header))
               ?: compare_u64((uintptr_t)a->family, (uintptr_t)b->family)
               ?: compare_u64(a->tag, b->tag)
               ?: compare_u64(a->size, b->size)
                  ?: compare_u64(object_of(a), object_of(b));
}

static size_t count_alike(const struct heir *heirs, size_t count, bool by_size)
{
    size_t end = 1;
    while (end < count && heirs[end].family == heirs->family && heirs[end].tag == heirs->tag &&
           (!by_size || heirs[end].size == heirs->size))
        end++;
    return end;
}

static void judge_by_size(struct walk *walk, const struct heir *heirs, size_t count)
{
    for (size_t first = 0, alike; first < count; first += alike) {
        alike = count_alike(heirs + first, count - first, true);
        if (judge(walk, heirs + first, alike, heirs[first].size))
            continue;
        for (size_t i = first; i < first + alike; i++)
            heir_vector_push(&walk->kinship->undecided, heirs[i]);
    }
}

static void judge_all(struct walk *walk, struct heir_vector *list)
{
    SCOPED(heir_vector_deinit) struct heir_vector heirs = *list;
    *list = (struct heir_vector){0};
    VECTOR_EACH (heir, &heirs) {
        const struct view *view = walk_view_of(walk, object_of(heir));
        if (view->rank == RANK_EXACT && view->type && !view->offset &&
            kin_begins_with(view->type, heir->family->header))
            kin_learn(walk, &heir->pointer, view);
    }
    VECTOR_SORT(&heirs, compare_heirs);
    for (size_t first = 0, alike; first < heirs.count; first += alike) {
        const struct heir *run = heirs.items + first;
        alike = count_alike(run, heirs.count - first, false);
        if (!run->family->tag.type || !judge(walk, run, alike, 0))
            judge_by_size(walk, run, alike);
    }
}

static void judge_suspects(struct walk *walk)
{
    SCOPED(pointer_vector_deinit) struct pointer_vector suspects = walk->kinship->suspects;
    walk->kinship->suspects = (struct pointer_vector){0};
    VECTOR_EACH (pointer, &suspects) {
        const struct view *view = walk_view_of(walk, edge_object(*pointer->edge));
        if (!pointers_still_stands(walk, pointer))
            continue;
        if (view->rank > RANK_NAME) {
            if (view->type && !view->offset && kin_begins_with(view->type, pointer->type))
                *pointer->label = pointer->text;
            continue;
        }
        struct heir heir = heir_of(walk, family_of(walk, pointer->type), pointer);
        struct type *type = recall(walk->kinship, &walk->kinship->decided, &heir, 0);
        if (type && heir.tag && guess_may_hold(walk, heir.size, type))
            give_type(walk, &heir, type);
    }
}

bool kin_is_due(const struct walk *walk)
{
    return walk->kinship->waiting.count >= MOST_WAITING;
}

/* What has been learnt since may settle the blocks that were left undecided. */
bool kin_settle(struct walk *walk)
{
    struct kinship *kinship = walk->kinship;
    if (kinship->waiting.count) {
        judge_all(walk, &kinship->waiting);
    } else if (kinship->undecided.count && kinship->retries < MOST_RETRIES &&
               kinship->meanings.count > kinship->meanings_at_retry) {
        kinship->retries++;
        kinship->meanings_at_retry = kinship->meanings.count;
        judge_all(walk, &kinship->undecided);
    } else if (kinship->suspects.count) {
        judge_suspects(walk);
    } else {
        return false;
    }
    return true;
}
