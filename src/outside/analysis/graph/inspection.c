#include "analysis/graph/inspection.h"

#include "analysis/graph/leak_kinds.h"
#include "base/bits.h"
#include "base/parallel.h"
#include "ledger/layout/layout.h"
#include "recording/file.h"

static const uint32_t detailed_fields =
    FIELD_BIT(FIELD_ERA) | FIELD_BIT(FIELD_AGE) | FIELD_BIT(FIELD_CC) | FIELD_BIT(FIELD_BIOGRAPHY);

static struct error *read_parts(struct inspection *inspection, unsigned parts)
{
    if (parts & ~inspection->snapshot->parts_read)
        inspection_announce(inspection, "Reading the snapshot");
    return recording_read_snapshot(inspection->recording, inspection->index, parts);
}

struct error *inspection_init(struct inspection *inspection, struct recording *recording,
                              size_t index, void (*announce)(const char *work))
{
    *inspection = (struct inspection){recording, &recording->snapshots.items[index], index,
                                      .announce = announce, .owners = NEW(struct owners)};
    struct error *error = read_parts(inspection, SNAPSHOT_OBJECTS);
    if (!error)
        classes_init(&inspection->classes, recording, inspection->snapshot);
    return error;
}

void inspection_deinit(struct inspection *inspection)
{
    classes_deinit(&inspection->classes);
    values_deinit(&inspection->values);
    dominators_deinit(&inspection->dominators);
    free(inspection->leak_kinds);
    free(inspection->retained);
    free(inspection->holders);
    if (inspection->owners)
        owners_deinit(inspection->owners);
    free(inspection->owners);
    free(inspection->behind_ignored);
    *inspection = (struct inspection){0};
}

struct error *inspection_prepare_dominators(struct inspection *inspection)
{
    struct error *error = read_parts(inspection, SNAPSHOT_LABELS);
    if (error || inspection->dominators.positions)
        return error;
    inspection_announce(inspection, "Finding who retains what");
    struct strings *strings = &inspection->recording->strings;
    error = dominators_find(inspection->snapshot, strings, &inspection->dominators);
    VECTOR_EACH (holder, &inspection->dominators.holders)
        if (holder->rank == RANK_LOST && inspection->behind_ignored)
            holder->name = strings_intern(strings, "(lost, or behind ignored pointers)");
    return error;
}

struct double_search {
    struct inspection *inspection;
    struct error *error;
};

static void search_one(void *context, size_t index)
{
    struct double_search *search = context;
    if (index == 0)
        search->error = inspection_prepare_dominators(search->inspection);
    else
        owners_find(search->inspection->owners, search->inspection->behind_ignored);
}

/* Dominators are mostly one core's work. */
struct error *inspection_prepare_both_trees(struct inspection *inspection)
{
    struct error *error = read_parts(inspection, SNAPSHOT_LABELS);
    if (error || inspection->owners->all.count)
        return error ?: inspection_prepare_dominators(inspection);
    owners_init(inspection->owners, inspection->snapshot, &inspection->recording->strings);
    struct double_search search = {inspection, NULL};
    parallel_for(2, search_one, &search);
    return search.error;
}

const struct owners *inspection_owners(const struct inspection *inspection)
{
    if (!inspection->owners->all.count) {
        inspection_announce(inspection, "Finding the owners");
        owners_init(inspection->owners, inspection->snapshot, &inspection->recording->strings);
        owners_find(inspection->owners, inspection->behind_ignored);
    }
    return inspection->owners;
}

const struct owners *inspection_sharing_owners(const struct inspection *inspection)
{
    if (!inspection_owners(inspection)->shared)
        owners_find_shared(inspection->owners);
    return inspection->owners;
}

/* The details have the beginnings of Haskell's Strings. */
static struct error *prepare_values(struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    if (inspection->values.snapshot)
        return NULL;
    struct error *error =
        read_parts(inspection, snapshot->runtime && snapshot->data.count ? SNAPSHOT_DETAILS : 0);
    if (!error)
        values_init(&inspection->values, inspection->recording, snapshot);
    return error;
}

struct error *inspection_prepare(struct inspection *inspection, unsigned parts, uint32_t fields)
{
    parts |= fields & detailed_fields ? SNAPSHOT_DETAILS : 0;
    parts |= fields & FIELD_BIT(FIELD_LEAK) ? SNAPSHOT_POINTERS : 0;
    parts |= fields & FIELD_BIT(FIELD_OWNER) ? SNAPSHOT_LABELS : 0;
    parts |= fields & FIELD_BIT(FIELD_TEXT) ? SNAPSHOT_DATA : 0;
    struct error *error = read_parts(inspection, parts);
    if (!error && parts & SNAPSHOT_DATA)
        error = prepare_values(inspection);
    if (!error && fields & (FIELD_BIT(FIELD_RETAINED) | FIELD_BIT(FIELD_HOLDER)))
        error = inspection_prepare_dominators(inspection);
    if (error)
        return error;
    const struct heap_graph *graph = &inspection->snapshot->graph;
    if (fields & FIELD_BIT(FIELD_LEAK) && !inspection->leak_kinds) {
        inspection_announce(inspection, "Looking for leaks");
        inspection->leak_kinds = leak_kinds_find(graph, NULL, NULL);
    }
    if (fields & FIELD_BIT(FIELD_RETAINED) && !inspection->retained)
        inspection->retained = dominators_retained(&inspection->dominators, graph);
    if (fields & FIELD_BIT(FIELD_HOLDER) && !inspection->holders)
        inspection->holders = dominators_holders(&inspection->dominators);
    if (fields & FIELD_BIT(FIELD_OWNER))
        inspection_owners(inspection);
    return NULL;
}

static bool has_sources(const struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    return VECTOR_ANY(type, &snapshot->types, type->src) ||
           (!snapshot->runtime && !snapshot->usable_sizes &&
            VECTOR_ANY(line, &inspection->classes.lines, line->src));
}

static const char *unless(bool is_there, const char *needs)
{
    return is_there ? NULL : needs;
}

static const char *haskell_lacks(const struct inspection *inspection, enum field field,
                                 uint32_t fields)
{
    const struct snapshot *snapshot = inspection->snapshot;
    switch (field) {
    case FIELD_SRC:
        return unless(has_sources(inspection),
                      "a program built with -finfo-table-map (GHC 9.6 or later) or with -g");
    case FIELD_CC:
        return unless(snapshot->object_costs.count, "a program built with -prof");
    case FIELD_BIOGRAPHY:
        return unless(snapshot->object_uses.count,
                      "a program built with -prof and run with +RTS -hb");
    case FIELD_ERA:
        /* Tracked blocks have eras of their own, for a question that is plainly about them. */
        return unless(
            snapshot->object_eras.count ||
                (!snapshot->usable_sizes && !(fields & CLOSURE_FIELDS) && fields & STACK_FIELDS),
            "a program built with -prof by GHC 9.10 or later and run with +RTS -he; for "
            "the eras of malloc blocks under 'dowse run', also name a site, module or "
            "thread");
    case FIELD_AGE:
        return unless(!(fields & CLOSURE_FIELDS),
                      "malloc blocks: a closure has an era, but no age");
    default:
        return NULL;
    }
}

/* NULL, or what to put after "it needs". */
static const char *lacks(const struct inspection *inspection, enum field field, uint32_t fields)
{
    static const char tracked[] = "a snapshot of a process that was started with 'dowse run'";
    const struct snapshot *snapshot = inspection->snapshot;
    const char *needs = snapshot->runtime ? haskell_lacks(inspection, field, fields) : NULL;
    if (needs)
        return needs;
    if (FIELD_BIT(field) & CLOSURE_FIELDS)
        return unless(snapshot->runtime, field_needs(field));
    switch (field) {
    case FIELD_BYTES:
    case FIELD_BLOCKS:
        return "the totals of a site, as in 'dowse top'; an object has a 'size'";
    case FIELD_SITE:
    case FIELD_MODULE:
    case FIELD_THREAD:
    case FIELD_AGE:
        return unless(!snapshot->usable_sizes, tracked);
    case FIELD_TEXT:
        return unless(snapshot->data.count, field_needs(field));
    case FIELD_IDLE:
        return field_needs(field);
    case FIELD_ERA:
        return unless(!snapshot->usable_sizes || snapshot->runtime, tracked);
    case FIELD_TYPE:
        return unless(snapshot->types.count,
                      "types, and this snapshot has none: build the program with -g, or install "
                      "its debug information");
    case FIELD_SRC:
        return unless(has_sources(inspection), "a program built with -g and started with 'dowse "
                                               "run', or a Haskell program");
    default:
        return NULL;
    }
}

struct error *inspection_check(const struct inspection *inspection, uint32_t fields)
{
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        const char *needs = fields & FIELD_BIT(field) ? lacks(inspection, field, fields) : NULL;
        if (needs)
            return error_new("'%s' here: it needs %s", field_name(field), needs);
    }
    return NULL;
}

enum field inspection_default_key(const struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    if (snapshot->runtime || !snapshot->usable_sizes)
        return snapshot->runtime ? FIELD_CONSTRUCTOR : FIELD_SITE;
    uint64_t typed_bytes = 0;
    for (size_t i = 0; i < snapshot->object_types.count; i++)
        typed_bytes +=
            snapshot->object_types.items[i] == NO_INDEX ? 0 : snapshot->graph.sizes.items[i];
    return typed_bytes > snapshot->total_bytes / 2 ? FIELD_TYPE : FIELD_SIZE;
}

void inspection_list_leaks(const struct inspection *inspection, const uint64_t *counted,
                           struct leak_vector *out)
{
    const struct snapshot *snapshot = inspection->snapshot;
    SCOPED(map_deinit) struct map known = {0};
    for (uint32_t object = 0; object < heap_graph_count(&snapshot->graph); object++) {
        if ((counted && !bits_has(counted, object)) || !snapshot_is_block(snapshot, object))
            continue;
        struct leak leak = {.site = snapshot_site(snapshot, object),
                            .kind = inspection->leak_kinds[object]};
        amount_add(&leak_vector_intern(out, &known, leak.site, leak.kind, leak)->amount,
                   (struct amount){snapshot->graph.sizes.items[object], 1});
    }
}

struct error *inspection_adopt_leaks(struct inspection *inspection)
{
    struct error *error = inspection_prepare(inspection, 0, FIELD_BIT(FIELD_LEAK));
    if (error)
        return error;
    inspection->recording->leaks_checked = true;
    inspection->recording->leaks.count = 0;
    inspection->recording->suppressed_leaks.count = inspection->recording->suppressions.count = 0;
    inspection_list_leaks(inspection, NULL, &inspection->recording->leaks);
    return NULL;
}

void inspection_adopt_resident(struct inspection *inspection)
{
    struct recording *recording = inspection->recording;
    if (!inspection->snapshot->resident.kernel_bytes)
        return;
    recording->resident = inspection->snapshot->resident;
    /* In the recording of a run, those are of its end. */
    if (inspection->snapshot->cause != SNAPSHOT_ASKED)
        recording->mapping_resident_bytes.count = 0;
}

static uint64_t item_of(const struct u32_vector *values, uint32_t object)
{
    uint32_t item = object_item(values, object);
    return item == NO_INDEX ? SUBJECT_UNKNOWN : item;
}

static uint64_t known_string(uint32_t string)
{
    return string ?: SUBJECT_UNKNOWN;
}

static uint64_t stamp_of(const struct snapshot *snapshot, uint32_t object)
{
    return snapshot_site(snapshot, object) == NO_INDEX ? SUBJECT_UNKNOWN
                                                       : item_of(&snapshot->graph.stamps, object);
}

static uint64_t era_of(const struct snapshot *snapshot, uint32_t object)
{
    uint64_t stamp = stamp_of(snapshot, object);
    if (stamp == SUBJECT_UNKNOWN)
        return item_of(&snapshot->object_eras, object);
    size_t era = 0;
    for (size_t span = snapshot->era_stamps.count + 1; span > 1; span -= span / 2)
        era += snapshot->era_stamps.items[era + span / 2 - 1] <= stamp ? span / 2 : 0;
    return era;
}

static uint64_t age_of(const struct snapshot *snapshot, uint32_t object)
{
    uint64_t stamp = stamp_of(snapshot, object);
    if (stamp >> LEDGER_STAMP_BITS)
        return SUBJECT_UNKNOWN;
    return snapshot->clock_us - min_u64(ledger_stamp_time_us(stamp), snapshot->clock_us);
}

static uint64_t type_value(const struct inspection *inspection, uint32_t object, enum field field)
{
    static const struct object_type untyped;
    const struct object_type *type = snapshot_type(inspection->snapshot, object) ?: &untyped;
    if (field == FIELD_SRC && !type->src) {
        const struct origin_line *line =
            classes_line(&inspection->classes, snapshot_site(inspection->snapshot, object));
        return known_string(line ? line->src : NO_STRING);
    }
    if (field == FIELD_INFO)
        return type->closure ? type->info_address : SUBJECT_UNKNOWN;
    return known_string(field == FIELD_TYPE      ? type->name
                        : field == FIELD_SRC     ? type->src
                        : field == FIELD_CLOSURE ? type->closure
                                                 : type->constructor);
}

uint64_t inspection_value(const struct inspection *inspection, uint32_t object, enum field field)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const struct dominators *dominators = &inspection->dominators;
    switch (field) {
    case FIELD_SIZE:
        return snapshot->graph.sizes.items[object];
    case FIELD_ADDRESS:
        return snapshot->graph.addresses.items[object];
    case FIELD_RETAINED:
        return inspection->retained[dominators->positions[object]].bytes;
    case FIELD_HOLDER:
        return known_string(
            dominators->holders.items[inspection->holders[dominators->positions[object]]].name);
    case FIELD_OWNER:
        return known_string(
            inspection->owners->all.items[owners_of(inspection->owners, object)].name);
    case FIELD_LEAK:
        return inspection->leak_kinds[object] == LEAK_REACHABLE ||
                       snapshot_is_mapped(snapshot, object)
                   ? LEAK_REACHABLE
                   : inspection->leak_kinds[object];
    case FIELD_SITE:
    case FIELD_MODULE:
    case FIELD_THREAD:
        return item_of(&snapshot->graph.sites, object);
    case FIELD_TEXT:
        return object;
    case FIELD_ERA:
        return era_of(snapshot, object);
    case FIELD_AGE:
        return age_of(snapshot, object);
    case FIELD_CC:
        return item_of(&snapshot->object_costs, object);
    case FIELD_BIOGRAPHY:
        return item_of(&snapshot->object_uses, object);
    default:
        return type_value(inspection, object, field);
    }
}

/* How many bytes less than its usable size the program may have asked for. glibc rounds a chunk up
 * to 16 bytes and at least 32, or one with a mapping of its own up to a page. */
static uint64_t slack_of(uint64_t usable_bytes)
{
    if (usable_bytes <= 24)
        return usable_bytes;
    return usable_bytes % PAGE_BYTES == PAGE_BYTES - 16 ? PAGE_BYTES + 7 : 15;
}

struct selecting {
    const struct inspection *inspection;
    const struct matcher *matcher;
    uint32_t fields;
    uint8_t *by_type; /* from the untyped on: 0 unknown, 1 no, 2 yes; or NULL */
    struct selection selection;
};

static bool accepts(const struct selecting *selecting, uint32_t object, struct subject *subject)
{
    const struct snapshot *snapshot = selecting->inspection->snapshot;
    for (uint32_t rest = selecting->fields; rest; rest &= rest - 1) {
        enum field field = __builtin_ctz(rest);
        subject->values[field] = inspection_value(selecting->inspection, object, field);
    }
    subject->site = snapshot_site(snapshot, object);
    subject->size_bytes = snapshot->graph.sizes.items[object];
    bool is_rounded = snapshot->usable_sizes && snapshot_is_block(snapshot, object);
    subject->slack_bytes = is_rounded ? slack_of(subject->size_bytes) : 0;
    if (selecting->fields & FIELD_BIT(FIELD_INFO)) {
        const struct object_type *type = snapshot_type(snapshot, object);
        subject->info_name = type ? type->info_name : NO_STRING;
    }
    return matcher_accepts(selecting->matcher, subject);
}

/* Where the filter asks only about types, each type is judged once. Racing threads agree. */
static bool accepts_type(const struct selecting *selecting, uint32_t object,
                         struct subject *subject)
{
    uint8_t *place =
        &selecting->by_type[selecting->inspection->snapshot->object_types.items[object] + 1];
    uint8_t verdict = __atomic_load_n(place, __ATOMIC_RELAXED);
    if (unlikely(!verdict)) {
        verdict = 1 + accepts(selecting, object, subject);
        __atomic_store_n(place, verdict, __ATOMIC_RELAXED);
    }
    return verdict - 1;
}

static void select_range(void *context, struct range objects)
{
    struct selecting *selecting = context;
    const struct snapshot *snapshot = selecting->inspection->snapshot;
    struct subject subject = {.cost_centres = snapshot->cost_centres.items,
                              .data = &selecting->inspection->values};
    struct amount sum = {0};
    for (uint32_t object = objects.start; object < objects.end; object++) {
        if (selecting->by_type ? !accepts_type(selecting, object, &subject)
                               : !accepts(selecting, object, &subject))
            continue;
        bits_add(selecting->selection.objects, object);
        amount_add(&sum, (struct amount){snapshot->graph.sizes.items[object], 1});
    }
    __atomic_fetch_add(&selecting->selection.amount.bytes, sum.bytes, __ATOMIC_RELAXED);
    __atomic_fetch_add(&selecting->selection.amount.blocks, sum.blocks, __ATOMIC_RELAXED);
}

struct selection inspection_select(const struct inspection *inspection, const struct filter *filter)
{
    const uint32_t type_fields = FIELD_BIT(FIELD_TYPE) | FIELD_BIT(FIELD_CONSTRUCTOR) |
                                 FIELD_BIT(FIELD_CLOSURE) | FIELD_BIT(FIELD_INFO);
    const struct snapshot *snapshot = inspection->snapshot;
    uint32_t count = heap_graph_count(&snapshot->graph);
    uint32_t fields = filter->fields;
    if (fields & FIELD_BIT(FIELD_HOLDER)) {
        inspection_owners(inspection);
        fields |= FIELD_BIT(FIELD_OWNER);
    }
    AUTO(matcher_destroy) struct matcher *matcher = matcher_bind(filter, inspection->recording);
    bool is_of_types = snapshot->object_types.count && !(filter->fields & ~type_fields);
    AUTO(free)
    uint8_t *by_type = is_of_types ? NEW_ARRAY(uint8_t, snapshot->types.count + 1) : NULL;
    struct selecting selecting = {
        inspection, matcher, fields, by_type, {.objects = bits_create(count)}};
    parallel_ranges(count, select_range, &selecting);
    return selecting.selection;
}

struct selection selection_of_object(const struct snapshot *snapshot, uint32_t object)
{
    struct selection one = {bits_create(heap_graph_count(&snapshot->graph)),
                            {snapshot->graph.sizes.items[object], 1}};
    bits_add(one.objects, object);
    return one;
}
