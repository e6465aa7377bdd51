/* Hashes of byte arrays and Strings, by which duplicates are found without keeping their data. */
#include "heaps/ghc/names.h"

#include <string.h>
#include <xxhash.h>

enum {
    SHOWN_CHARACTERS = 60,
    MOST_SHARED_CELLS = 256,
};

struct hasher {
    const struct join *join;
    const struct ghc_marks *marks;
    struct ghc_reader *reader;
    const struct ghc_naming *naming;
    uint32_t first_type;
    uint8_t *roles;        /* for each of the marks' infos */
    uint8_t *cell_states;  /* for each closure */
    struct map characters; /* from a static closure to its code plus one, or to 0 */
    struct u32_vector text;
};

enum content_role {
    ROLE_OTHER,
    ROLE_BYTES,
    ROLE_CELL,
    ROLE_CHARACTER
};

enum cell_state {
    CELL_UNSEEN,
    CELL_IS_TAIL,
    CELL_IS_SHARED /* the tail of several */
};

static enum content_role role_of(const struct ghc_memory *memory, const struct ghc_info *info)
{
    char name[32];
    if (info && info->type == GHC_ARR_WORDS)
        return ROLE_BYTES;
    if (!info || !ghc_constructor_name(memory, info, name, sizeof name))
        return ROLE_OTHER;
    if (strcmp(name, "ghc-prim:GHC.Types.C#") == 0)
        return ROLE_CHARACTER;
    return strcmp(name, "ghc-prim:GHC.Types.:") == 0 ? ROLE_CELL : ROLE_OTHER;
}

static enum content_role role_at(const struct hasher *hasher, uint32_t number)
{
    return number == NO_INDEX ? ROLE_OTHER
                              : hasher->roles[hasher->join->types[number] - hasher->first_type];
}

/* Characters other than printable ASCII are shown as dots. */
static uint32_t shown_text(const struct hasher *hasher, const void *items, size_t count,
                           size_t item_bytes)
{
    if (!hasher->naming->with_contents)
        return NO_STRING;
    char text[SHOWN_CHARACTERS];
    count = min_u64(count, sizeof text);
    for (size_t i = 0; i < count; i++) {
        uint32_t code =
            item_bytes == 1 ? ((const uint8_t *)items)[i] : ((const uint32_t *)items)[i];
        text[i] = code >= ' ' && code <= '~' ? (char)code : '.';
    }
    return strings_intern_bytes(hasher->naming->strings, text, count);
}

static void add_content(const struct hasher *hasher, uint32_t number, const void *items,
                        size_t count, size_t item_bytes, uint64_t heap_bytes)
{
    content_vector_push(&hasher->join->snapshot->contents,
                        (struct content){
                            .object = hasher->join->first + number,
                            .text = shown_text(hasher, items, count, item_bytes),
                            .hash = XXH3_64bits_withSeed(items, count * item_bytes, item_bytes),
                            .bytes = heap_bytes,
                        });
}

static void add_bytes(const struct hasher *hasher, uint32_t number)
{
    uint64_t address = hasher->join->addresses[number];
    struct ghc_closure closure;
    if (ghc_read_closure(hasher->reader, address, &closure))
        add_content(hasher, number, closure.data.words,
                    ghc_payload(hasher->reader->memory, address, 0), 1,
                    hasher->join->sizes[number]);
}

static uint32_t field_of(const struct hasher *hasher, uint32_t cell, unsigned field,
                         uint64_t *address)
{
    struct ghc_memory *memory = hasher->reader->memory;
    *address = ghc_resolve(memory, ghc_payload(memory, hasher->join->addresses[cell], field));
    return ghc_number(hasher->marks, memory, *address);
}

/* The character in a list's cell, or NO_INDEX. Adds what it takes of the heap to @bytes. */
static uint32_t character_of(struct hasher *hasher, uint32_t cell, uint64_t *bytes)
{
    struct ghc_memory *memory = hasher->reader->memory;
    uint64_t address;
    uint32_t head = field_of(hasher, cell, 0, &address);
    if (head != NO_INDEX) {
        *bytes += hasher->join->sizes[head];
        return role_at(hasher, head) == ROLE_CHARACTER ? ghc_payload(memory, address, 0) : NO_INDEX;
    }
    uint32_t known = map_find(&hasher->characters, address, 0);
    if (known == NO_INDEX) {
        bool is_character = role_of(memory, ghc_info_of(memory, address)) == ROLE_CHARACTER;
        known = map_intern(&hasher->characters, address, 0,
                           is_character ? (ghc_payload(memory, address, 0) & 0x1fffff) + 1 : 0);
    }
    return known - 1;
}

/* A tail that Strings share counts for none of them. One that is partly unevaluated, or that shares
 * a long tail, is no copy. */
static void add_string(struct hasher *hasher, uint32_t first)
{
    hasher->text.count = 0;
    uint64_t bytes = 0, rest = 0, shared_bytes = 0;
    uint32_t cell = first, shared_cells = 0;
    for (; role_at(hasher, cell) == ROLE_CELL; cell = field_of(hasher, cell, 1, &rest)) {
        shared_cells += shared_cells || hasher->cell_states[cell] == CELL_IS_SHARED;
        uint64_t *sum = shared_cells ? &shared_bytes : &bytes;
        uint32_t code = character_of(hasher, cell, sum);
        if (code == NO_INDEX || shared_cells > MOST_SHARED_CELLS)
            return;
        u32_vector_push(&hasher->text, code);
        *sum += hasher->join->sizes[cell];
    }
    const struct ghc_info *end =
        cell == NO_INDEX ? ghc_info_of(hasher->reader->memory, rest) : NULL;
    if (!end)
        return;
    /* A tail in the program's own data, such as a literal, is known by its address. */
    if (!ghc_is_constructor(end->type) || end->pointers_end != end->header_end)
        u32_vector_push(&hasher->text, (uint32_t)rest | 1U << 31);
    add_content(hasher, first, hasher->text.items, hasher->text.count, sizeof(uint32_t), bytes);
}

void ghc_add_contents(const struct join *join, const struct ghc_marks *marks,
                      struct ghc_reader *reader, const struct ghc_naming *naming)
{
    AUTO(free) uint8_t *roles = NEW_ARRAY(uint8_t, marks->infos.count);
    AUTO(free) uint8_t *cell_states = memory_sparse_array(join->count, 1);
    for (size_t i = 0; i < marks->infos.count; i++)
        roles[i] = role_of(reader->memory, marks->infos.items[i]);
    struct hasher hasher = {
        join,  marks,       reader, naming, join->snapshot->types.count - marks->infos.count,
        roles, cell_states, {0},    {0}};
    SCOPED(u32_vector_deinit) struct u32_vector cells = {0};
    for (uint32_t number = 0; number < join->count; number++) {
        uint64_t unused = 0;
        enum content_role role = role_at(&hasher, number);
        if (role == ROLE_BYTES)
            add_bytes(&hasher, number);
        if (role != ROLE_CELL || character_of(&hasher, number, &unused) == NO_INDEX)
            continue;
        u32_vector_push(&cells, number);
        uint32_t tail = field_of(&hasher, number, 1, &unused);
        if (tail != NO_INDEX)
            cell_states[tail] = cell_states[tail] == CELL_UNSEEN ? CELL_IS_TAIL : CELL_IS_SHARED;
    }
    VECTOR_EACH (cell, &cells)
        if (cell_states[*cell] == CELL_UNSEEN)
            add_string(&hasher, *cell);
    map_deinit(&hasher.characters);
    u32_vector_deinit(&hasher.text);
}
