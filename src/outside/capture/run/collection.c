#include "capture/run/collection.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/sites/function_name.h"
#include "base/clock.h"
#include "base/glob.h"
#include "capture/run/output_path.h"
#include "capture/run/watched.h"
#include "names/elf/symbol_table.h"
#include "recording/file.h"

struct collection_options collection_options_of(const struct collection_plan *plan)
{
    struct collection_options options = plan->options;
    for (unsigned trigger = 0; trigger < TRIGGER_COUNT; trigger++)
        options.triggers |= (plan->functions[trigger].count > 0) << trigger;
    return options;
}

void collection_plan_deinit(struct collection_plan *plan)
{
    for (unsigned trigger = 0; trigger < TRIGGER_COUNT; trigger++)
        text_vector_deinit(&plan->functions[trigger]);
}

static unsigned triggers_of(const struct collection_plan *plan, const char *name,
                            const char *symbol)
{
    unsigned triggers = 0;
    for (unsigned trigger = 0; trigger < TRIGGER_COUNT; trigger++)
        VECTOR_EACH (wanted, &plan->functions[trigger])
            if (strcmp(symbol, *wanted) == 0 ||
                (plan->matches_as_callgrind ? glob_matches(*wanted, name)
                                            : name_is_chosen(name, *wanted)))
                triggers |= 1 << trigger;
    return triggers;
}

static void find_by_symbol(const struct collection_plan *plan, struct symbolizer *symbolizer,
                           struct u64_vector *entries)
{
    struct module_files files = symbolizer_files(symbolizer);
    SCOPED(symbol_table_deinit) struct symbol_table table = {0};
    symbol_table_add(&table, files.module);
    symbol_table_add(&table, files.debug);
    symbol_table_add(&table, files.embedded);
    VECTOR_EACH (entry, &table.by_address) {
        const struct symbol *symbol = &table.symbols.items[entry->value];
        const char *decoded = symbol->type == STT_FUNC || symbol->type == STT_NOTYPE
                                  ? symbolizer_decode(symbolizer, symbol->name)
                                  : NULL;
        unsigned triggers = decoded ? triggers_of(plan, decoded, symbol->name) : 0;
        if (triggers)
            u64_vector_push(entries, ledger_frame(triggers, entry->range.start));
    }
}

static struct known_module *module_numbered(struct watched *watched, uint32_t number)
{
    watched_open_new_modules(watched);
    return number < watched->modules.count ? watched->modules.items[number] : NULL;
}

void collection_answer(const struct collection_plan *plan, struct watched *watched, uint32_t module)
{
    const struct known_module *known = module_numbered(watched, module);
    SCOPED(u64_vector_deinit) struct u64_vector entries = {0};
    if (known && known->symbolizer)
        find_by_symbol(plan, known->symbolizer, &entries);
    for (unsigned trigger = 0; known && trigger < TRIGGER_COUNT; trigger++) {
        uint64_t offset;
        VECTOR_EACH (name, &plan->functions[trigger])
            if (name_is_offset_in(*name, known->path, &offset))
                u64_vector_push(&entries, ledger_frame(1 << trigger, offset));
    }
    cost_file_answer(watched->ledger, &entries);
}

static const char *function_in_slot(struct watched *watched, const char *slot)
{
    uint64_t frame = cost_file_frame_of(watched->ledger, strtoul(slot, NULL, 10));
    const struct known_module *module = module_numbered(watched, ledger_frame_module(frame));
    if (!module || !module->symbolizer)
        return "???";
    struct code_place place = symbolizer_lookup(module->symbolizer, ledger_frame_address(frame));
    return place.frames[place.frame_count - 1].function ?: "???";
}

/* In Callgrind's words. */
static uint32_t describe_cause(const struct collection_plan *plan, struct watched *watched,
                               const struct letter *letter, struct strings *strings)
{
    enum cost_cut cut = letter->value % (1 << CUT_AREA_SHIFT);
    if (cut == CUT_BEFORE || cut == CUT_AFTER)
        return strings_format(strings, "--dump-%s=%s", cut == CUT_BEFORE ? "before" : "after",
                              function_in_slot(watched, letter->text));
    if (cut == CUT_PERIODIC)
        return strings_format(strings, "--dump-every-bb=%" PRIu64, plan->options.dump_every);
    return cut == CUT_NAMED_REQUEST ? strings_format(strings, "Client Request: %s", letter->text)
                                    : strings_intern(strings, "Client Request");
}

/* A device or a pipe takes one recording, and that is the last. */
static struct error *save_beside(struct recording *part, const char *output, bool is_first)
{
    AUTO(free) char *base = NULL;
    struct error *error = output_path_of(output, is_first, part, &base);
    struct stat status;
    if (error || !base || (stat(base, &status) == 0 && !S_ISREG(status.st_mode)))
        return error;
    const struct cost_part *cut = &part->costs.part;
    recording_remark(part, "This is dump %u of the process (%s).", cut->dumps_before + 1,
                     recording_text(part, cut->cause));
    int stem_bytes = (int)(strlen(base) - (ends_with(base, ".dowse") ? strlen(".dowse") : 0));
    AUTO(free) char *path = memory_format("%.*s.%u.dowse", stem_bytes, base, cut->dumps_before + 1);
    return recording_save(part, path);
}

static struct error *dump(const struct collection_plan *plan, struct watched *watched,
                          const struct letter *letter, const char *output, bool is_first)
{
    AUTO(recording_destroy) struct recording *part = NULL;
    struct error *error = watched_record_so_far(watched, COSTS_WHY_UNCHECKED, false, &part);
    if (error)
        return error;
    part->process.ending = ENDING_RUNNING;
    part->process.start_unix_us = clock_us(CLOCK_REALTIME) - part->process.duration_us;
    part->costs.part.cause = describe_cause(plan, watched, letter, &part->strings);
    error = plan->write_part ? plan->write_part(plan->context, part)
                             : save_beside(part, output, is_first);
    watched->cuts.next.dumps_before++;
    cost_part_add(&watched->cuts.next, &part->costs);
    snapshotter_take_back(watched->snapshotter, part);
    return error;
}

static struct error *zero(struct watched *watched)
{
    SCOPED(cost_copy_deinit) struct cost_copy copy;
    struct error *error = cost_copy_init(&copy, watched->ledger);
    cost_cuts_apply(&watched->cuts, &copy);
    return error;
}

struct error *collection_cut(const struct collection_plan *plan, struct watched *watched,
                             const struct letter *letter, const char *output, bool is_first)
{
    enum cost_cut cut = letter->value % (1 << CUT_AREA_SHIFT);
    if (watched->is_ignored || watched->recording || cut >= CUT_COUNT)
        return NULL;
    struct cost_cuts *cuts = &watched->cuts;
    cuts->is_cutting = true;
    cuts->next.is_of_one_thread = plan->separates_threads && cut != CUT_PERIODIC;
    cuts->next.thread = letter->value >> CUT_AREA_SHIFT;
    struct error *error =
        cut == CUT_ZERO ? zero(watched) : dump(plan, watched, letter, output, is_first);
    cuts->is_cutting = cuts->next.is_of_one_thread = false;
    return error;
}

static void list_names(struct buffer *out, const struct text_vector *names)
{
    VECTOR_EACH (name, names)
        buffer_format(out, "%s'%s'", out->count ? " or " : "", *name);
}

void collection_conclude(const struct collection_plan *plan, const struct watched *watched,
                         struct recording *recording)
{
    const struct cost_part *part = &recording->costs.part;
    bool has_had_requests = watched->ledger->header->calls.has_had_requests;
    recording->why_unchecked = strings_intern(&recording->strings, COSTS_WHY_UNCHECKED);
    if (has_had_requests)
        recording_remark(recording, "The program's own requests have chosen what is counted. "
                                    "--ignore-requests counts all of it.");
    if (part->dumps_before)
        recording_remark(recording,
                         "This is what came after dump %u. Each dump is in a recording "
                         "beside this one, with its number in the name.",
                         part->dumps_before);
    SCOPED(buffer_deinit) struct buffer list = {0};
    list_names(&list, &plan->functions[TRIGGER_WITHIN]);
    if (plan->options.starts_paused)
        list_names(&list, &plan->functions[TRIGGER_TOGGLE]);
    bool is_empty = !recording->costs.instructions.count && !watched->cuts.baseline.places.count;
    if (list.count && !is_empty)
        recording_remark(recording, "Only what ran within %s is counted.", buffer_text(&list));
    else if (!is_empty || has_had_requests)
        return;
    else if (plan->options.starts_stopped || (plan->options.starts_paused && !list.count))
        recording_warn(recording, "Nothing is counted: the program made no request to begin.");
    else if (list.count)
        recording_warn(recording,
                       "Nothing is counted: no function called %s was entered. One that is inlined "
                       "has no entry.",
                       buffer_text(&list));
}
