#include "analysis/census/series_bands.h"

#include <string.h>

#include "analysis/graph/ignored_edges.h"

static const enum field band_fields[BAND_KEY_COUNT] = {
    [BAND_TYPE] = FIELD_TYPE,
    [BAND_CLOSURE] = FIELD_CLOSURE,
    [BAND_CONSTRUCTOR] = FIELD_CONSTRUCTOR,
    [BAND_INFO] = FIELD_INFO,
    [BAND_SRC] = FIELD_SRC,
    [BAND_CC] = FIELD_CC,
    [BAND_MODULE] = FIELD_MODULE,
    [BAND_ERA] = FIELD_ERA,
    [BAND_BIOGRAPHY] = FIELD_BIOGRAPHY,
    [BAND_IDLE] = FIELD_IDLE,
    [BAND_RETAINER] = FIELD_HOLDER,
    [BAND_SITE] = FIELD_SITE,
    [BAND_SIZE] = FIELD_SIZE,
    [BAND_OWNER] = FIELD_OWNER,
};

enum {
    SIZE_SLACK_BYTES = 15 /* of a usable size over the one that was asked for */
};

/* A band with numbers in place of text. Objects that agree in these agree in every key. */
static struct band numbers_of(const struct inspection *inspection, uint32_t object)
{
    const struct snapshot *snapshot = inspection->snapshot;
    uint64_t size = snapshot_is_closure(snapshot, object) ? 0 : snapshot->graph.sizes.items[object];
    return (struct band){
        {object_item(&snapshot->object_types, object), snapshot_site(snapshot, object),
         object_item(&snapshot->object_costs, object), object_item(&snapshot->object_uses, object),
         object_item(&snapshot->object_last_uses, object),
         inspection_value(inspection, object, FIELD_ERA), size,
         size >> 32 | (uint32_t)snapshot_is_mapped(snapshot, object) << 31,
         owners_of(inspection->owners, object)}};
}

/* For each sort of object: one of them, and a row with the sums. */
static void sort_objects(const struct inspection *inspection, struct u32_vector *examples,
                         struct series *sorts)
{
    const struct heap_graph *graph = &inspection->snapshot->graph;
    const struct owners *owners = inspection_sharing_owners(inspection);
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        struct band numbers = numbers_of(inspection, object);
        uint32_t sort = series_band(sorts, &numbers);
        if (sort == examples->count) {
            u32_vector_push(examples, object);
            series_row_vector_push(&sorts->rows, (struct series_row){0});
        }
        sorts->rows.items[sort].bytes += graph->sizes.items[object];
        sorts->rows.items[sort].objects++;
        if (owners_retains(owners, object))
            sorts->rows.items[sort].retained_bytes += graph->sizes.items[object];
    }
}

static void name_key(struct recording *to, const struct inspection *inspection,
                     const struct u32_vector *examples, enum band_key key, struct band *bands)
{
    enum field field = band_fields[key];
    AUTO(error_destroy) struct error *lack = inspection_check(inspection, FIELD_BIT(field));
    if (lack || key == BAND_RETAINER)
        return;
    SCOPED(census_deinit) struct census census = {.fields = {field}, .key_count = 1};
    AUTO(free) struct census_key *names = census_name_objects(&census, inspection, examples);
    for (size_t i = 0; i < examples->count; i++)
        if (key != BAND_SIZE || !snapshot_is_closure(inspection->snapshot, examples->items[i]))
            bands[i].keys[key] =
                strings_intern(&to->strings, strings_get(&census.strings, names[i].name));
}

/* GHC does not follow the use of stacks, arrays and mutable variables, and calls it inherent. */
static void name_uses(struct recording *to, const struct snapshot *snapshot,
                      const struct u32_vector *examples, struct band *bands)
{
    for (size_t i = 0; snapshot->object_uses.count && i < examples->count; i++) {
        uint32_t object = examples->items[i], use = snapshot->object_uses.items[object];
        uint32_t last_use = object_item(&snapshot->object_last_uses, object), *keys = bands[i].keys;
        if (use != USE_USED && use != USE_UNUSED)
            keys[BAND_BIOGRAPHY] = strings_intern(
                &to->strings,
                snapshot_is_closure(snapshot, object) ? "(inherent use)" : "(malloc)");
        keys[BAND_IDLE] = use != USE_USED ? keys[BAND_BIOGRAPHY]
                          : last_use < snapshot->ldv_census
                              ? strings_format(&to->strings, "idle since census %u", last_use)
                              : strings_intern(&to->strings, "in use");
    }
}

DEFINE_ORDER(compare_rows, struct series_row, band)

struct error *series_add_snapshot(struct recording *to, struct recording *from, size_t index,
                                  const struct text_vector *ignored_edges)
{
    SCOPED(inspection_deinit) struct inspection inspection = {0};
    uint32_t fields = 0;
    for (enum band_key key = 0; key < BAND_KEY_COUNT; key++)
        fields |= key == BAND_RETAINER ? 0 : FIELD_BIT(band_fields[key]);
    struct error *error = inspection_init(&inspection, from, index, NULL);
    AUTO(error_destroy) struct error *unmatched = NULL;
    if (error || (error = ignored_edges_apply(&inspection, ignored_edges, &unmatched)) ||
        (error = inspection_prepare(&inspection, 0, fields)))
        return error;
    if (unmatched)
        recording_warn(from, "%s.", unmatched->message);
    SCOPED(series_deinit) struct series sorts = {0};
    SCOPED(u32_vector_deinit) struct u32_vector examples = {0};
    sort_objects(&inspection, &examples, &sorts);
    AUTO(free) struct band *bands = NEW_ARRAY(struct band, examples.count);
    for (enum band_key key = 0; key < BAND_KEY_COUNT; key++)
        name_key(to, &inspection, &examples, key, bands);
    name_uses(to, inspection.snapshot, &examples, bands);

    for (size_t i = 0; i < examples.count; i++)
        sorts.rows.items[i].band = series_band(&to->series, &bands[i]);
    VECTOR_SORT(&sorts.rows, compare_rows);
    series_begin_census(&to->series, inspection.snapshot->time_us);
    series_row_vector_push_all(&to->series.rows, &sorts.rows);
    return NULL;
}

uint32_t series_fields(const struct series *series)
{
    uint32_t fields = series->is_ghc_profile ? FIELD_BIT(band_fields[series->breakdown]) : 0;
    for (enum band_key key = 0; key < BAND_KEY_COUNT; key++)
        fields |= series_has_key(series, key) ? FIELD_BIT(band_fields[key]) : 0;
    return fields;
}

enum field series_default_key(const struct series *series)
{
    if (series->is_ghc_profile)
        return band_fields[series->breakdown];
    return series_has_key(series, BAND_CONSTRUCTOR) ? FIELD_CONSTRUCTOR
           : series_has_key(series, BAND_SITE)      ? FIELD_SITE
           : series_has_key(series, BAND_TYPE)      ? FIELD_TYPE
                                                    : FIELD_SIZE;
}

struct error *series_choose_key(const struct series *series, const char *name, enum band_key *out)
{
    SCOPED(buffer_deinit) struct buffer choices = {0};
    uint32_t fields = series_fields(series) | FIELD_BIT(series_default_key(series));
    name = name ?: field_name(series_default_key(series));
    for (*out = 0; *out < BAND_KEY_COUNT; ++*out) {
        if (!(fields & FIELD_BIT(band_fields[*out])))
            continue;
        if (strcasecmp(name, field_name(band_fields[*out])) == 0)
            return NULL;
        buffer_format(&choices, "%s%s", choices.count ? ", " : "", field_name(band_fields[*out]));
    }
    return error_new("these censuses cannot be split by '%s', only by %s", name,
                     buffer_text(&choices));
}

/* "inner/outer", perhaps after GHC's number for the stack in brackets. Returns its first entry. */
static uint64_t split_costs(struct recording *recording, const char *text,
                            struct cost_centre_vector *centres)
{
    if (!text)
        return SUBJECT_UNKNOWN;
    size_t first = centres->count;
    text += text[0] == '(' && strchr(text, ')') ? strcspn(text, ")") + 1 : 0;
    for (bool has_more = true; has_more;) {
        size_t length = strcspn(text, "/");
        has_more = text[length];
        cost_centre_vector_push(
            centres,
            (struct cost_centre){.name = strings_intern_bytes(&recording->strings, text, length),
                                 .caller = has_more ? centres->count + 1 : NO_INDEX});
        text += length + 1;
    }
    return first;
}

static uint64_t number_in(const char *text)
{
    char *end = NULL;
    uint64_t number = text ? strtoull(text, &end, 0) : 0;
    return text && end != text ? number : SUBJECT_UNKNOWN;
}

static uint64_t use_in(const char *text)
{
    static const char *const unused[] = {"unused", "LAG", "VOID"};
    for (size_t i = 0; text && i < ARRAY_COUNT(unused); i++)
        if (strcmp(text, unused[i]) == 0)
            return USE_UNUSED;
    return text && text[0] != '(' ? USE_USED : SUBJECT_UNKNOWN;
}

static struct subject subject_of(const struct recording *recording, const struct band *band)
{
    struct subject subject = {.site = NO_INDEX,
                              .info_name = band->keys[BAND_INFO],
                              .slack_bytes = band->keys[BAND_SITE] ? 0 : SIZE_SLACK_BYTES};
    for (enum band_key key = 0; key < BAND_KEY_COUNT; key++) {
        const char *text = recording_text(recording, band->keys[key]);
        bool is_number = key == BAND_SIZE || key == BAND_ERA || key == BAND_INFO;
        subject.values[band_fields[key]] = is_number               ? number_in(text)
                                           : key == BAND_BIOGRAPHY ? use_in(text)
                                           : text                  ? band->keys[key]
                                                                   : SUBJECT_UNKNOWN;
    }
    return subject;
}

struct error *series_select_bands(struct recording *recording, const struct filter *filter,
                                  bool **accepted)
{
    if (!filter)
        return NULL;
    const struct band_vector *all = &recording->series.bands;
    SCOPED(cost_centre_vector_deinit) struct cost_centre_vector centres = {0};
    AUTO(free) uint64_t *costs = NEW_ARRAY(uint64_t, all->count);
    for (size_t i = 0; i < all->count; i++)
        costs[i] = split_costs(recording, recording_text(recording, all->items[i].keys[BAND_CC]),
                               &centres);
    /* These two search a whole stack, and a band has only its first frame. */
    uint32_t fields =
        series_fields(&recording->series) & ~(FIELD_BIT(FIELD_SITE) | FIELD_BIT(FIELD_MODULE));
    AUTO(matcher_destroy) struct matcher *matcher = NULL;
    struct error *error = matcher_create(filter, recording, fields, &matcher);
    if (error)
        return error;
    *accepted = NEW_ARRAY(bool, all->count);
    for (size_t i = 0; i < all->count; i++) {
        struct subject subject = subject_of(recording, &all->items[i]);
        subject.cost_centres = centres.items;
        subject.values[FIELD_CC] = costs[i];
        (*accepted)[i] = matcher_accepts(matcher, &subject);
    }
    return NULL;
}

static struct census_key key_of(struct census *census, const struct recording *recording,
                                const struct band *band, enum field field)
{
    enum band_key key = 0;
    while (band_fields[key] != field)
        key++;
    /* As in GHC's -hT, what is no constructor goes by its closure type. */
    if (key == BAND_CONSTRUCTOR && !band->keys[key])
        key = BAND_CLOSURE;
    const char *name = recording_text(recording, band->keys[key]);
    const char *source = recording_text(recording, band->keys[BAND_SRC]);
    SCOPED(buffer_deinit) struct buffer detail = {0};
    if (key == BAND_INFO && band->keys[BAND_TYPE])
        buffer_format(&detail, "%s", recording_text(recording, band->keys[BAND_TYPE]));
    if (key == BAND_INFO && source && source[0] != '(')
        buffer_format(&detail, "%s%s", detail.count ? ", " : "", source);
    if (key == BAND_SITE && source && source[0] != '(' && name && name[0] != '(')
        buffer_append(&detail, path_base(source), strcspn(path_base(source), ":"));
    return (struct census_key){
        strings_intern(&census->strings, name ?: "(unknown)"),
        strings_intern(&census->strings, detail.count ? buffer_text(&detail) : NULL)};
}

void census_add_bands(struct census *census, const struct recording *recording, size_t index,
                      const bool *accepted)
{
    const struct series *series = &recording->series;
    for (struct range rows = series_rows(series, index); rows.start < rows.end; rows.start++) {
        const struct series_row *row = &series->rows.items[rows.start];
        if (accepted && !accepted[row->band])
            continue;
        struct census_key keys[MOST_CENSUS_KEYS] = {0};
        for (size_t i = 0; i < census->key_count; i++)
            keys[i] = key_of(census, recording, &series->bands.items[row->band], census->fields[i]);
        uint32_t place = census_add(census, keys, (struct amount){row->bytes, row->objects});
        census->rows.items[place].retained_bytes += row->retained_bytes;
    }
}
