#include "analysis/filter/matcher.h"

#include <string.h>

#include "analysis/sites/function_name.h"
#include "analysis/sites/totals.h"
#include "analysis/values/texts.h"

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_NO,
    VERDICT_YES
};

/* A test with its answers: by site for the fields of a site, by kind for `leak`, and by string,
 * filled in on first use, for other text. NULL for a test of the subject's own numbers. */
struct bound_test {
    const struct filter_test *test;
    uint8_t *verdicts;
};

struct matcher {
    const struct filter *filter;
    const struct recording *recording;
    struct bound_test tests[];
};

/* `libz.so.1`, `libz.so` and `libz` all name /lib/libz.so.1.2.13, and so does a tail of its path.
 */
static bool path_matches(const char *path, const char *wanted)
{
    size_t length = strlen(wanted), path_length = strlen(path);
    const char *base = path_base(path), *extension = strstr(base, ".so");
    if (extension && starts_with(base, wanted) && base + length >= extension && base[length] == '.')
        return true;
    return ends_with(path, wanted) &&
           (length == path_length || path[path_length - length - 1] == '/');
}

/* `A.hs` and `A.hs:20` both name src/A.hs:20:3-14. */
static bool source_matches(const char *source, const char *wanted)
{
    for (const char *at = source; *wanted && (at = strstr(at, wanted)); at++) {
        char next = at[strlen(wanted)];
        if ((at == source || at[-1] == '/') && (!next || next == ':'))
            return true;
    }
    return false;
}

static bool text_passes(const struct filter_test *test, const char *text)
{
    if (!text)
        return false;
    if (test->pattern)
        return regexec(test->pattern, text, 0, NULL, 0) == 0;
    if (test->field == FIELD_MODULE)
        return path_matches(text, test->text);
    if (test->field == FIELD_SRC)
        return source_matches(text, test->text);
    if (test->field == FIELD_HOLDER && !strstr(text, " + "))
        return name_matches(text, test->text);
    if (test->field == FIELD_SITE || test->field == FIELD_TYPE || test->field == FIELD_OWNER ||
        test->field == FIELD_CONSTRUCTOR || test->field == FIELD_CC)
        return name_matches(text, test->text);
    return (test->field == FIELD_CLOSURE ? strcasecmp : strcmp)(text, test->text) == 0;
}

static bool number_passes(const struct filter_test *test, uint64_t value)
{
    return value >= test->least && value <= test->most && value != SUBJECT_UNKNOWN;
}

static enum verdict verdict_of(bool passes)
{
    return passes ? VERDICT_YES : VERDICT_NO;
}

/* Threads that race here store the same verdict. */
static bool string_passes(const struct recording *recording, struct bound_test bound,
                          uint64_t string)
{
    if (string == SUBJECT_UNKNOWN)
        return false;
    uint8_t verdict = __atomic_load_n(&bound.verdicts[string], __ATOMIC_RELAXED);
    if (unlikely(verdict == VERDICT_UNKNOWN)) {
        verdict = verdict_of(text_passes(bound.test, recording_text(recording, string)));
        __atomic_store_n(&bound.verdicts[string], verdict, __ATOMIC_RELAXED);
    }
    return verdict == VERDICT_YES;
}

static uint8_t *verdicts_by_string(const struct recording *recording)
{
    return NEW_ARRAY(uint8_t, recording->strings.texts.count + 1);
}

static bool location_passes(const struct recording *recording, struct bound_test by_string,
                            const struct location *location)
{
    if (by_string.test->field == FIELD_MODULE)
        return location->module != NO_INDEX &&
               string_passes(recording, by_string, recording->modules.items[location->module].path);
    for (uint32_t i = 0; i < location->frame_count; i++) {
        const struct frame *frame = &recording->frames.items[location->first_frame + i];
        const struct function *function = &recording->functions.items[frame->function];
        if (string_passes(recording, by_string, function->name) ||
            (function->generic_name &&
             string_passes(recording, by_string, function->generic_name)) ||
            (!by_string.test->pattern && function->symbol &&
             strcmp(recording_text(recording, function->symbol), by_string.test->text) == 0))
            return true;
    }
    return false;
}

/* A caller is an earlier node, so one pass settles every stack. */
static bool *judge_stacks(const struct recording *recording, struct bound_test by_string)
{
    AUTO(free) bool *by_location = NEW_ARRAY(bool, recording->locations.count);
    for (size_t i = 0; i < recording->locations.count; i++)
        by_location[i] = location_passes(recording, by_string, &recording->locations.items[i]);
    bool *by_stack = NEW_ARRAY(bool, recording->stacks.count);
    for (size_t i = 0; i < recording->stacks.count; i++) {
        struct stack_node node = recording->stacks.items[i];
        by_stack[i] =
            by_location[node.location] || (!stack_is_end(node.caller) && by_stack[node.caller]);
    }
    return by_stack;
}

static uint8_t *judge_sites(const struct recording *recording, const struct filter_test *test)
{
    AUTO(free) uint8_t *string_verdicts = verdicts_by_string(recording);
    struct bound_test by_string = {test, string_verdicts};
    AUTO(free)
    bool *by_stack = test->field == FIELD_THREAD ? NULL : judge_stacks(recording, by_string);
    uint8_t *verdicts = NEW_ARRAY(uint8_t, recording->sites.count);
    for (size_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = &recording->sites.items[i];
        const struct thread *thread = &recording->threads.items[site->thread];
        verdicts[i] = verdict_of(by_stack     ? by_stack[site->stack]
                                 : test->text ? string_passes(recording, by_string, thread->name)
                                              : number_passes(test, thread->number));
    }
    return verdicts;
}

static uint8_t *judge(const struct recording *recording, const struct filter_test *test)
{
    if (FIELD_BIT(test->field) & STACK_FIELDS)
        return judge_sites(recording, test);
    if (test->field != FIELD_LEAK && test->field != FIELD_BIOGRAPHY)
        return test->text ? verdicts_by_string(recording) : NULL;
    static const char *const uses[LEAK_KIND_COUNT] = {[USE_UNUSED] = "unused", [USE_USED] = "used"};
    const char *const *names = test->field == FIELD_LEAK ? leak_kind_names : uses;
    uint8_t *verdicts = NEW_ARRAY(uint8_t, LEAK_KIND_COUNT);
    for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
        verdicts[kind] = verdict_of(text_passes(test, names[kind]));
    return verdicts;
}

static struct error *unanswerable(enum field field, uint32_t answerable)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (enum field other = 0; other < FIELD_COUNT; other++)
        if (answerable & FIELD_BIT(other))
            buffer_format(&list, "%s%s", list.count ? ", " : "", field_name(other));
    return error_new("cannot filter by '%s' here: it needs %s\nThe fields here are %s",
                     field_name(field), field_needs(field), buffer_text(&list));
}

struct error *matcher_create(const struct filter *filter, const struct recording *recording,
                             uint32_t answerable, struct matcher **out)
{
    VECTOR_EACH (test, &filter->tests)
        if (!(answerable & FIELD_BIT(test->field)))
            return unanswerable(test->field, answerable);
    *out = matcher_bind(filter, recording);
    return NULL;
}

struct matcher *matcher_bind(const struct filter *filter, const struct recording *recording)
{
    struct matcher *matcher =
        memory_array(1, sizeof *matcher + filter->tests.count * sizeof matcher->tests[0]);
    matcher->filter = filter;
    matcher->recording = recording;
    for (size_t i = 0; i < filter->tests.count; i++) {
        const struct filter_test *test = &filter->tests.items[i];
        matcher->tests[i] = (struct bound_test){test, judge(recording, test)};
    }
    return matcher;
}

void matcher_destroy(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->filter->tests.count; i++)
        free(matcher->tests[i].verdicts);
    free(matcher);
}

static bool stack_passes(const struct matcher *matcher, struct bound_test bound,
                         const struct subject *subject)
{
    const struct cost_centre *centres = subject->cost_centres;
    for (uint64_t at = subject->values[FIELD_CC]; at < NO_INDEX; at = centres[at].caller)
        if (string_passes(matcher->recording, bound, centres[at].name))
            return true;
    return false;
}

static bool take_text(void *test, const char *text)
{
    return text_passes(test, text);
}

static bool subject_passes(const struct matcher *matcher, struct bound_test bound,
                           const struct subject *subject)
{
    enum field field = bound.test->field;
    if (FIELD_BIT(field) & STACK_FIELDS)
        return subject->site != NO_INDEX && bound.verdicts[subject->site] == VERDICT_YES;
    uint64_t value = subject->values[field];
    const struct filter_test *test = bound.test;
    if (field == FIELD_TEXT)
        return texts_visit(subject->data, value,
                           &(struct text_visitor){.take = take_text, .context = (void *)test});
    if (field == FIELD_SIZE && subject->slack_bytes)
        return value >= test->least && value - subject->slack_bytes <= test->most;
    if (field == FIELD_ADDRESS && test->least == test->most && value < test->least)
        return test->least - value < subject->size_bytes;
    if (!bound.verdicts)
        return number_passes(test, value);
    /* The name of what is shared lists only a few of its roots, so its owner's name matches too. */
    if (field == FIELD_HOLDER && !test->pattern &&
        string_passes(matcher->recording, bound, subject->values[FIELD_OWNER]))
        return true;
    if (field == FIELD_CC)
        return stack_passes(matcher, bound, subject);
    if (field == FIELD_LEAK || field == FIELD_BIOGRAPHY)
        return value < LEAK_KIND_COUNT && bound.verdicts[value] == VERDICT_YES;
    return string_passes(matcher->recording, bound,
                         field == FIELD_INFO ? subject->info_name : value);
}

bool matcher_accepts(const struct matcher *matcher, const struct subject *subject)
{
    const struct filter_step_vector *steps = &matcher->filter->steps;
    bool truth = false;
    for (size_t at = 0; at < steps->count;) {
        struct filter_step step = steps->items[at++];
        if (step.action == STEP_TEST)
            truth = subject_passes(matcher, matcher->tests[step.operand], subject);
        else if (step.action == STEP_SET)
            truth = step.operand;
        else if (step.action == STEP_NOT)
            truth = !truth;
        else if (truth == (step.action == STEP_JUMP_IF_TRUE))
            at = step.operand;
    }
    return truth;
}
