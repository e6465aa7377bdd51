#include "probes/calls/calls_modules.h"

#include "engine/engine.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_file.h"
#include "probes/common.h"

static const char *const stub_sections[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};

bool calls_are_limited;
static struct map triggers_by_frame;

/* The function around the last jump. Most jumps stay within it. */
static struct range last_function;

static struct range *stubs_of(const struct engine_module *module)
{
    _Static_assert(sizeof module->probe_words >=
                       sizeof(uint64_t) + ARRAY_COUNT(stub_sections) * sizeof(struct range),
                   "the ranges follow the module's number");
    return (struct range *)&module->probe_words[PROBE_MODULE_WORD + 1];
}

static void ask_where_to_collect(uint32_t number)
{
    calls_file->answer_count = 0;
    letters_ask(&process.ledger, LETTER_MODULE, number, NULL);
    for (uint32_t i = 0; i < min_u64(calls_file->answer_count, COST_ANSWERS_MAX); i++) {
        uint64_t frame = ledger_frame(number, calls_file->answers[i]);
        unsigned triggers = ledger_frame_module(calls_file->answers[i]) & calls_collection.triggers;
        engine_map_set(&triggers_by_frame, frame, 0, calls_triggers_at(frame) | triggers);
    }
}

void calls_module_loaded(struct engine_module *module)
{
    probe_module_loaded(module);
    last_function = (struct range){0};
    for (size_t i = 0; i < ARRAY_COUNT(stub_sections) && !calls_collection.stubs_are_functions; i++)
        stubs_of(module)[i] = module_section(module, stub_sections[i]);
    if (calls_collection.triggers && module->probe_words[PROBE_MODULE_WORD])
        ask_where_to_collect(module->probe_words[PROBE_MODULE_WORD]);
}

enum stub_kind calls_stub_at(const struct engine_module *module, uint64_t address)
{
    for (size_t i = 0; module && i < ARRAY_COUNT(stub_sections); i++)
        if (range_contains(stubs_of(module)[i], address))
            return i == 0 ? STUB_FOR_CALLER : STUB_FOR_ITSELF;
    return STUB_NONE;
}

unsigned calls_triggers_at(uint64_t frame)
{
    uint32_t triggers = map_find(&triggers_by_frame, frame, 0);
    return triggers == NO_INDEX ? 0 : triggers;
}

bool calls_enters_function(uint64_t address)
{
    const struct engine_module *module = modules_find(address);
    return module && (calls_stub_at(module, address) || module_has_function_at(module, address) ||
                      calls_triggers_at(probe_frame(module, address)));
}

bool calls_jump_is_call(const struct engine_module *module, uint64_t from, uint64_t to)
{
    if (module && !range_contains(last_function, from))
        last_function = module_function_around(module, from);
    bool stays = module && range_contains(last_function, to);
    return stays ? calls_stub_at(module, to) : calls_enters_function(to);
}
