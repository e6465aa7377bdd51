/* Objects are first counted by the numbers that stand for their keys, and only the sums are named.
 */
#include "analysis/census/census.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "base/bits.h"

static const char unknown[] = "(unknown)";

/* What a block has for a key that only closures have, and the reverse. */
#define OTHER_HEAP (SUBJECT_UNKNOWN - 1)
/* What a part of a mapping has for a key that is not known of it. */
#define OWN_MAPPING (SUBJECT_UNKNOWN - 2)

static const struct {
    uint64_t below_us;
    const char *name;
} ages[] = {
    {1000000, "under 1 s"},         {10000000, "1 s to 10 s"},     {60000000, "10 s to 1 min"},
    {600000000, "1 min to 10 min"}, {3600000000, "10 min to 1 h"}, {86400000000, "1 h to 1 day"},
    {UINT64_MAX, "over a day"},
};

DEFINE_VECTOR(census_key_vector, struct census_key)

struct census_namer {
    struct census *census;
    const struct recording *recording;
    const struct snapshot *snapshot; /* or NULL */
    const struct classes *classes;
    struct roles roles;
    struct buffer name, detail;
    struct map known; /* from a value and the number of its key to its place in `keys` */
    struct census_key_vector keys;
};

static struct census_namer namer_init(struct census *census, const struct recording *recording,
                                      const struct snapshot *snapshot,
                                      const struct classes *classes)
{
    return (struct census_namer){census, recording, snapshot, classes,
                                 .roles = roles_init(recording, false)};
}

static void namer_deinit(struct census_namer *namer)
{
    roles_deinit(&namer->roles);
    buffer_deinit(&namer->name);
    buffer_deinit(&namer->detail);
    map_deinit(&namer->known);
    census_key_vector_deinit(&namer->keys);
}

static void put(struct buffer *out, const char *text)
{
    buffer_format(out, "%s", text ?: unknown);
}

/* No line and no folder, which a rebuild would change. */
static void name_site(struct census_namer *namer, struct stack_place place)
{
    const struct recording *recording = namer->recording;
    const struct function *function = place_function(recording, place);
    const char *file = recording_text(recording, place_frame(recording, place)->file);
    const char *module = module_path(recording, function->module);
    if (file)
        put(&namer->detail, path_base(file));
    if (module && function->name &&
        (!file || recording->modules.items[function->module].path != recording->process.executable))
        buffer_format(&namer->detail, "%s%s", file ? ", " : "", path_base(module));
    for (uint32_t depth = 0; depth < max_u64(namer->census->site_depth, 1); depth++) {
        if (stack_is_end(place.stack))
            break;
        put(&namer->name, depth ? " < " : "");
        place_append_name(recording, place, &namer->name);
        place = roles_next_shown(&namer->roles, place, place_caller(recording, place));
    }
}

static void name_by_site(struct census_namer *namer, enum field field, uint32_t site)
{
    const struct recording *recording = namer->recording;
    struct stack_place place = classes_site_place(namer->classes, recording, site);
    const struct thread *thread = &recording->threads.items[recording->sites.items[site].thread];
    if (field == FIELD_SITE) {
        name_site(namer, place);
    } else if (field == FIELD_MODULE) {
        const char *path = place_module(recording, place);
        put(&namer->name, path ? path_base(path) : NULL);
    } else {
        buffer_format(&namer->name, "%u", thread->number);
        put(&namer->detail, thread->name ? recording_text(recording, thread->name) : "");
    }
}

/* Innermost first, as GHC's -hc has it. */
static void name_costs(struct census_namer *namer, uint32_t index)
{
    const struct cost_centre *centres = namer->snapshot->cost_centres.items;
    if (centres[index].src)
        put(&namer->detail, recording_text(namer->recording, centres[index].src));
    for (; index != NO_INDEX; index = centres[index].caller) {
        put(&namer->name, namer->name.count ? "/" : "");
        put(&namer->name, recording_text(namer->recording, centres[index].name));
    }
}

static void name_info(struct census_namer *namer, const struct object_type *type)
{
    const struct recording *recording = namer->recording;
    buffer_format(&namer->name, "0x%" PRIx64, type->info_address);
    put(&namer->detail, type->info_name ? recording_text(recording, type->info_name)
                                        : object_type_name(recording, type));
    if (type->src)
        buffer_format(&namer->detail, ", %s", recording_text(recording, type->src));
}

static void name_value(struct census_namer *namer, enum field field, uint64_t value)
{
    static const char *const uses[OBJECT_USE_COUNT] = {unknown, "unused", "used"};
    if (value == OWN_MAPPING)
        return put(&namer->name, "(mapped memory)");
    if (value >= OTHER_HEAP) {
        bool is_of_sites = FIELD_BIT(field) & (CENSUS_SITE_FIELDS | FIELD_BIT(FIELD_AGE));
        put(&namer->name, value == SUBJECT_UNKNOWN ? unknown
                          : is_of_sites            ? "(Haskell heap)"
                                                   : "(malloc)");
        return;
    }
    switch (field) {
    case FIELD_SITE:
    case FIELD_MODULE:
    case FIELD_THREAD:
        return name_by_site(namer, field, value);
    case FIELD_CC:
        return name_costs(namer, value);
    case FIELD_INFO:
        return name_info(namer, &namer->snapshot->types.items[value]);
    case FIELD_ADDRESS:
        return buffer_format(&namer->name, "0x%" PRIx64, value);
    case FIELD_SIZE:
    case FIELD_RETAINED:
    case FIELD_ERA:
        return buffer_format(&namer->name, "%" PRIu64, value);
    case FIELD_AGE:
        return put(&namer->name, ages[value].name);
    case FIELD_LEAK:
        return put(&namer->name, leak_kind_names[value]);
    case FIELD_BIOGRAPHY:
        return put(&namer->name, uses[value]);
    default:
        return put(&namer->name, recording_text(namer->recording, value));
    }
}

static struct census_key key_of(struct census_namer *namer, size_t key, uint64_t value)
{
    uint32_t place = map_intern(&namer->known, value, key, namer->keys.count);
    if (place == namer->keys.count) {
        struct strings *strings = &namer->census->strings;
        namer->name.count = namer->detail.count = 0;
        name_value(namer, namer->census->fields[key], value);
        uint32_t name = strings_intern(strings, buffer_text(&namer->name));
        const char *detail = namer->detail.count ? buffer_text(&namer->detail) : NULL;
        census_key_vector_push(&namer->keys,
                               (struct census_key){name, strings_intern(strings, detail)});
    }
    return namer->keys.items[place];
}

static uint32_t add_values(struct census_namer *namer, const uint64_t *values, struct amount amount)
{
    struct census_key keys[MOST_CENSUS_KEYS] = {0};
    for (size_t i = 0; i < namer->census->key_count; i++)
        keys[i] = key_of(namer, i, values[i]);
    return census_add(namer->census, keys, amount);
}

uint32_t census_fields(const struct census *census)
{
    uint32_t fields = 0;
    for (size_t i = 0; i < census->key_count; i++)
        fields |= FIELD_BIT(census->fields[i]);
    return fields;
}

uint32_t census_add(struct census *census, const struct census_key *keys, struct amount amount)
{
    struct census_row row = {0};
    uint32_t numbers[MOST_CENSUS_KEYS] = {0};
    for (size_t i = 0; i < census->key_count; i++) {
        row.keys[i] = keys[i];
        numbers[i] = map_intern(&census->keys, keys[i].name, keys[i].detail, census->keys.count);
    }
    struct census_row *known =
        census_row_vector_intern(&census->rows, &census->by_keys, numbers[0], numbers[1], row);
    amount_add(&known->amount, amount);
    amount_add(&census->total, amount);
    return known - census->rows.items;
}

static uint64_t value_of(const struct inspection *inspection, uint32_t object, enum field field)
{
    const struct snapshot *snapshot = inspection->snapshot;
    bool is_closure = snapshot_is_closure(snapshot, object);
    if (field == FIELD_INFO)
        return is_closure ? snapshot->object_types.items[object] : OTHER_HEAP;
    uint64_t value = inspection_value(inspection, object, field);
    if (field == FIELD_AGE && value != SUBJECT_UNKNOWN) {
        size_t band = 0;
        while (value >= ages[band].below_us)
            band++;
        return band;
    }
    if (value != SUBJECT_UNKNOWN)
        return value;
    if (snapshot_is_mapped(snapshot, object))
        return OWN_MAPPING;
    /* As in GHC's -hT, what is no constructor goes by its closure type. */
    if (field == FIELD_CONSTRUCTOR && is_closure)
        return snapshot_type(snapshot, object)->closure;
    uint32_t others = is_closure ? STACK_FIELDS | FIELD_BIT(FIELD_AGE) : CLOSURE_FIELDS;
    return others & FIELD_BIT(field) ? OTHER_HEAP : SUBJECT_UNKNOWN;
}

struct census_tally {
    uint64_t values[MOST_CENSUS_KEYS];
    struct amount amount;
    uint64_t retained_bytes;
};

DEFINE_VECTOR(census_tally_vector, struct census_tally)

static void count_objects(const struct census *census, const struct inspection *inspection,
                          const uint64_t *counted, struct census_tally_vector *tallies)
{
    const struct heap_graph *graph = &inspection->snapshot->graph;
    SCOPED(map_deinit) struct map seconds = {0}, by_values = {0};
    const struct owners *owners =
        census_is_by_owner(census) ? inspection_sharing_owners(inspection) : NULL;
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        if (counted && !bits_has(counted, object))
            continue;
        struct census_tally tally = {.values = {value_of(inspection, object, census->fields[0])}};
        uint32_t second = 0;
        if (census->key_count > 1) {
            tally.values[1] = value_of(inspection, object, census->fields[1]);
            second = map_intern(&seconds, tally.values[1], 0, seconds.count);
        }
        uint32_t index = map_find(&by_values, tally.values[0], second);
        if (unlikely(index == NO_INDEX))
            index = map_intern(&by_values, tally.values[0], second,
                               census_tally_vector_push(tallies, tally));
        amount_add(&tallies->items[index].amount, (struct amount){graph->sizes.items[object], 1});
        if (owners && owners_retains(owners, object))
            tallies->items[index].retained_bytes += graph->sizes.items[object];
    }
}

void census_add_objects(struct census *census, const struct inspection *inspection,
                        const uint64_t *counted)
{
    inspection_announce(inspection, "Counting the objects");
    SCOPED(census_tally_vector_deinit) struct census_tally_vector tallies = {0};
    count_objects(census, inspection, counted, &tallies);
    SCOPED(namer_deinit)
    struct census_namer namer =
        namer_init(census, inspection->recording, inspection->snapshot, &inspection->classes);
    VECTOR_EACH (tally, &tallies) {
        uint32_t row = add_values(&namer, tally->values, tally->amount);
        census->rows.items[row].retained_bytes += tally->retained_bytes;
    }
}

struct census_key *census_name_objects(struct census *census, const struct inspection *inspection,
                                       const struct u32_vector *objects)
{
    SCOPED(namer_deinit)
    struct census_namer namer =
        namer_init(census, inspection->recording, inspection->snapshot, &inspection->classes);
    struct census_key *keys = NEW_ARRAY(struct census_key, objects->count);
    for (size_t i = 0; i < objects->count; i++)
        keys[i] = key_of(&namer, 0, value_of(inspection, objects->items[i], census->fields[0]));
    return keys;
}

static uint32_t add_site(struct census_namer *namer, uint32_t site, struct amount amount)
{
    uint64_t src = classes_line(namer->classes, site)->src, values[MOST_CENSUS_KEYS];
    for (size_t key = 0; key < MOST_CENSUS_KEYS; key++)
        values[key] = namer->census->fields[key] != FIELD_SRC ? site : src ? src : SUBJECT_UNKNOWN;
    return add_values(namer, values, amount);
}

void census_add_sites(struct census *census, struct recording *recording, enum measure measure,
                      const struct matcher *matcher)
{
    SCOPED(classes_deinit) struct classes classes;
    classes_init(&classes, recording, NULL);
    SCOPED(namer_deinit)
    struct census_namer namer = namer_init(census, recording, NULL, &classes);
    for (uint32_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = &recording->sites.items[i];
        struct amount amount = measure == MEASURE_PEAK    ? site->peak
                               : measure == MEASURE_TOTAL ? site->total
                                                          : site->end;
        struct subject subject = {
            .site = i, .values = {[FIELD_BYTES] = amount.bytes, [FIELD_BLOCKS] = amount.blocks}};
        if (amount.blocks && (!matcher || matcher_accepts(matcher, &subject)))
            add_site(&namer, i, amount);
    }
}

uint32_t *census_rows_of_sites(struct census *census, struct recording *recording)
{
    SCOPED(classes_deinit) struct classes classes;
    classes_init(&classes, recording, NULL);
    SCOPED(namer_deinit)
    struct census_namer namer = namer_init(census, recording, NULL, &classes);
    uint32_t *rows = NEW_ARRAY(uint32_t, recording->sites.count);
    for (uint32_t i = 0; i < recording->sites.count; i++)
        rows[i] = add_site(&namer, i, (struct amount){0});
    return rows;
}

static int compare_rows(const void *left, const void *right, void *strings)
{
    const struct census_row *a = left, *b = right;
    int order = compare_u64(b->amount.bytes, a->amount.bytes);
    for (size_t i = 0; !order && i < MOST_CENSUS_KEYS && a->keys[i].name; i++)
        order = strverscmp(strings_get(strings, a->keys[i].name),
                           strings_get(strings, b->keys[i].name));
    return order ?: compare_u64(a->keys[0].detail, b->keys[0].detail);
}

void census_rank(struct census *census)
{
    map_deinit(&census->by_keys);
    if (census->rows.count > 1)
        qsort_r(census->rows.items, census->rows.count, sizeof *census->rows.items, compare_rows,
                &census->strings);
}

void census_deinit(struct census *census)
{
    strings_deinit(&census->strings);
    census_row_vector_deinit(&census->rows);
    map_deinit(&census->keys);
    map_deinit(&census->by_keys);
}
