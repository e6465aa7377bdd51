#include "capture/import/namer.h"

#include <string.h>

#include "names/demangle/ghc_symbol.h"
#include "names/dwarf/debug_info.h"

/* One of the recording's modules. */
struct named_module {
    struct known_module *known;
    struct map inlined_functions; /* by name and where they are declared */
};

DEFINE_VECTOR(named_module_vector, struct named_module)

struct namer {
    struct recording *recording;
    const struct ledger_copy *ledger;
    const struct known_module_vector *ledger_modules;
    struct named_module_vector modules;
    struct map modules_by_known, functions_by_start, locations_by_offset, locations_by_frame;
    struct map stacks_by_node;
    uint32_t *stacks_plus_one; /* for each node of the ledger */
    struct u32_vector unnamed_nodes;
    /* Of the last instruction, whose frames the next one mostly shares. */
    struct source_frame_vector last_frames;
    uint64_t last_start;
    struct range same_place; /* as ledger frames */
    struct code_place last_place;
};

struct namer *namer_create(struct recording *recording, const struct ledger_copy *ledger,
                           const struct known_module_vector *modules)
{
    struct namer *namer = NEW(struct namer);
    namer->recording = recording;
    namer->ledger = ledger;
    namer->ledger_modules = modules;
    /* After an exec, the recording already has the modules of another ledger. */
    while (namer->modules.count < recording->modules.count)
        named_module_vector_push(&namer->modules, (struct named_module){0});
    namer->stacks_plus_one = NEW_ARRAY(uint32_t, ledger->counts[LEDGER_NODES]);
    stack_node_vector_reserve(&recording->stacks, ledger->counts[LEDGER_NODES]);
    return namer;
}

static uint32_t intern(struct namer *namer, const char *text)
{
    return strings_intern(&namer->recording->strings, text);
}

void namer_destroy(struct namer *namer)
{
    for (size_t i = 0; i < namer->modules.count; i++) {
        const struct known_module *known = namer->modules.items[i].known;
        if (!known)
            continue;
        namer->recording->modules.items[i].advice = intern(
            namer, known->symbolizer ? symbolizer_advice(known->symbolizer) : known->failure);
        map_deinit(&namer->modules.items[i].inlined_functions);
    }
    named_module_vector_deinit(&namer->modules);
    map_deinit(&namer->modules_by_known);
    map_deinit(&namer->functions_by_start);
    map_deinit(&namer->locations_by_offset);
    map_deinit(&namer->locations_by_frame);
    map_deinit(&namer->stacks_by_node);
    free(namer->stacks_plus_one);
    u32_vector_deinit(&namer->unnamed_nodes);
    source_frame_vector_deinit(&namer->last_frames);
    free(namer);
}

struct known_module *namer_ledger_module(const struct namer *namer, uint32_t number)
{
    return number < namer->ledger_modules->count ? namer->ledger_modules->items[number] : NULL;
}

static uint32_t add_module(struct namer *namer, struct known_module *known, uint64_t bias)
{
    if (!known)
        return NO_INDEX;
    uint32_t module =
        map_intern(&namer->modules_by_known, (uintptr_t)known, 0, namer->modules.count);
    if (module == namer->modules.count) {
        named_module_vector_push(&namer->modules, (struct named_module){.known = known});
        module_vector_push(&namer->recording->modules,
                           (struct module){.path = intern(namer, known->path),
                                           .build_id = intern(namer, known->build_id),
                                           .bias = bias});
    }
    return module;
}

static uint32_t module_of(struct namer *namer, uint64_t frame)
{
    uint32_t number = ledger_frame_module(frame);
    uint64_t bias =
        number < namer->ledger->counts[LEDGER_MODULES] ? namer->ledger->modules[number].bias : 0;
    return add_module(namer, namer_ledger_module(namer, number), bias);
}

struct known_module *namer_module(const struct namer *namer, uint32_t module)
{
    return module == NO_INDEX ? NULL : namer->modules.items[module].known;
}

/* Code whose function has no known start is a function of its own at each address. */
static uint32_t function_of(struct namer *namer, const struct source_frame *frame,
                            const struct location *location, uint64_t start)
{
    struct function_vector *functions = &namer->recording->functions;
    uint32_t function;
    if (frame->inlined) {
        uint64_t key = (uint64_t)intern(namer, frame->function) << 32;
        function = map_intern(&namer->modules.items[location->module].inlined_functions,
                              key | intern(namer, frame->declared_file), frame->declared_line,
                              functions->count);
    } else {
        function = map_intern(&namer->functions_by_start, start ?: location->offset,
                              location->module, functions->count);
    }
    if (function == functions->count)
        function_vector_push(functions, (struct function){
                                            .name = intern(namer, frame->function),
                                            .symbol = intern(namer, frame->symbol),
                                            .module = location->module,
                                            .start = frame->inlined ? 0 : start,
                                            .file = intern(namer, frame->declared_file),
                                            .line = frame->declared_line,
                                            .generic_name = intern(namer, frame->generic_function),
                                        });
    return function;
}

static struct code_place look_up(const struct namer *namer, uint32_t module, uint64_t offset)
{
    static const struct source_frame unknown = {0};
    struct symbolizer *symbolizer =
        module == NO_INDEX ? NULL : namer->modules.items[module].known->symbolizer;
    return symbolizer ? symbolizer_lookup(symbolizer, offset) : (struct code_place){&unknown, 1, 0};
}

static uint32_t add_location(struct namer *namer, uint32_t module, uint64_t offset,
                             struct code_place place)
{
    struct recording *recording = namer->recording;
    struct location location = {module, offset, recording->frames.count, place.frame_count};
    for (const struct source_frame *frame = place.frames; frame < place.frames + place.frame_count;
         frame++)
        frame_vector_push(&recording->frames,
                          (struct frame){function_of(namer, frame, &location, place.function_start),
                                         intern(namer, frame->file), frame->line,
                                         WRAPPING_UNKNOWN});
    return location_vector_push(&recording->locations, location);
}

static bool repeats_last_instruction(const struct namer *namer, struct code_place place)
{
    if (place.function_start != namer->last_start || place.frame_count != namer->last_frames.count)
        return false;
    for (size_t i = 0; i < place.frame_count; i++) {
        const struct source_frame *a = &place.frames[i], *b = &namer->last_frames.items[i];
        if (a->line != b->line || a->file != b->file || a->function != b->function ||
            a->declared_line != b->declared_line)
            return false;
    }
    return true;
}

static void look_up_stretch(struct namer *namer, uint32_t module, uint64_t frame)
{
    uint64_t offset = ledger_frame_address(frame);
    struct symbolizer *symbolizer =
        module == NO_INDEX ? NULL : namer->modules.items[module].known->symbolizer;
    namer->last_place = look_up(namer, module, offset);
    uint64_t end = symbolizer ? symbolizer_same_until(symbolizer, offset) : 0;
    namer->same_place = range_at(frame, max_u64(end, offset) - offset);
}

uint32_t namer_add_instruction(struct namer *namer, uint64_t frame, uint64_t assumed_start,
                               bool *has_function)
{
    struct location_vector *locations = &namer->recording->locations;
    bool is_known = range_contains(namer->same_place, frame);
    uint32_t module =
        is_known ? locations->items[locations->count - 1].module : module_of(namer, frame);
    uint64_t offset = ledger_frame_address(frame);
    if (!is_known)
        look_up_stretch(namer, module, frame);
    struct code_place place = namer->last_place;
    *has_function = place.function_start;
    place.function_start = *has_function ? place.function_start : assumed_start;
    if (repeats_last_instruction(namer, place) &&
        locations->items[locations->count - 1].module == module) {
        struct location next = locations->items[locations->count - 1];
        next.offset = offset;
        return location_vector_push(locations, next);
    }
    namer->last_start = place.function_start;
    namer->last_frames.count = 0;
    for (size_t i = 0; i < place.frame_count; i++)
        source_frame_vector_push(&namer->last_frames, place.frames[i]);
    return add_location(namer, module, offset, place);
}

static uint32_t location_at(struct namer *namer, uint32_t module, uint64_t offset)
{
    uint32_t fresh = namer->recording->locations.count;
    uint32_t location = map_intern(&namer->locations_by_offset, offset, module, fresh);
    if (location == fresh)
        add_location(namer, module, offset, look_up(namer, module, offset));
    return location;
}

uint32_t namer_location(struct namer *namer, uint64_t frame)
{
    uint32_t location = map_find(&namer->locations_by_frame, frame, 0);
    if (location != NO_INDEX)
        return location;
    location = location_at(namer, module_of(namer, frame), ledger_frame_address(frame));
    return map_intern(&namer->locations_by_frame, frame, 0, location);
}

void namer_read_ahead(const struct ledger *ledger, const struct known_module_vector *modules)
{
    uint32_t count;
    AUTO(free) struct ledger_node *nodes = ledger_read_array(ledger, LEDGER_NODES, &count);
    AUTO(free) bool *is_read = NEW_ARRAY(bool, modules->count);
    for (const struct ledger_node *node = nodes; node < nodes + count; node++) {
        uint32_t number = ledger_frame_module(node->frame);
        const struct known_module *module = number < modules->count ? modules->items[number] : NULL;
        if (module && module->symbolizer && !is_read[number]) {
            is_read[number] = true;
            symbolizer_lookup(module->symbolizer, ledger_frame_address(node->frame));
        }
    }
}

static uint32_t stack_end(uint32_t end)
{
    return end == LEDGER_COMPLETE ? STACK_COMPLETE : end == LEDGER_CUT ? STACK_CUT : STACK_BROKEN;
}

/* Most nodes lie just after their caller, and those need no entry in the map. */
static uint32_t intern_node(struct namer *namer, struct stack_node node)
{
    struct stack_node_vector *stacks = &namer->recording->stacks;
    size_t next = (size_t)node.caller + 1;
    if (next < stacks->count && stacks->items[next].caller == node.caller &&
        stacks->items[next].location == node.location)
        return next;
    uint32_t stack = next == stacks->count ? next
                                           : map_intern(&namer->stacks_by_node, node.location,
                                                        node.caller, stacks->count);
    return stack == stacks->count ? stack_node_vector_push(stacks, node) : stack;
}

static uint32_t outer_function(const struct recording *recording, uint32_t location)
{
    const struct location *place = &recording->locations.items[location];
    return recording->frames.items[place->first_frame + place->frame_count - 1].function;
}

const char *namer_symbol(const struct namer *namer, uint32_t location)
{
    const struct recording *recording = namer->recording;
    return recording_text(recording,
                          recording->functions.items[outer_function(recording, location)].symbol);
}

/* A Haskell function that calls C often still has a frame of its own on the Haskell stack. */
static bool repeats_haskell_frame(const struct namer *namer, uint32_t location, uint32_t caller)
{
    const struct recording *recording = namer->recording;
    if (stack_is_end(caller) ||
        outer_function(recording, recording->stacks.items[caller].location) !=
            outer_function(recording, location))
        return false;
    const char *symbol = namer_symbol(namer, location);
    struct ghc_symbol parts;
    return symbol && ghc_symbol_parse((struct text_span){symbol, strlen(symbol)}, false, &parts);
}

/* The callers of a frame at @location, less a round of a recursion that has come back there. */
static uint32_t skip_round(const struct namer *namer, uint32_t location, uint32_t callers)
{
    const struct stack_node *nodes = namer->recording->stacks.items;
    uint32_t left = min_u64(namer->ledger->header.merged_frames, LEDGER_DEPTH_MAX);
    for (uint32_t stack = callers; left-- && !stack_is_end(stack); stack = nodes[stack].caller)
        if (nodes[stack].location == location)
            return nodes[stack].caller;
    return callers;
}

uint32_t namer_stack(struct namer *namer, uint32_t node)
{
    const struct ledger_node *nodes = namer->ledger->nodes;
    struct u32_vector *unnamed = &namer->unnamed_nodes;
    for (; !ledger_is_end(node) && !namer->stacks_plus_one[node]; node = nodes[node].caller)
        u32_vector_push(unnamed, node);
    uint32_t stack = ledger_is_end(node) ? stack_end(node) : namer->stacks_plus_one[node] - 1;
    while (unnamed->count) {
        node = unnamed->items[--unnamed->count];
        uint32_t location = namer_location(namer, nodes[node].frame);
        if (repeats_haskell_frame(namer, location, stack))
            stack = namer->recording->stacks.items[stack].caller;
        stack =
            intern_node(namer, (struct stack_node){location, skip_round(namer, location, stack)});
        namer->stacks_plus_one[node] = stack + 1;
    }
    return stack;
}

uint32_t namer_add_callee(struct namer *namer, uint32_t caller, const struct loose_frame *frame)
{
    uint32_t location =
        location_at(namer, add_module(namer, frame->module, frame->bias), frame->offset);
    return intern_node(namer, (struct stack_node){location, caller});
}

uint32_t namer_label(struct namer *namer, const char *text)
{
    const struct source_frame frame = {.function = text};
    uint32_t location = add_location(namer, NO_INDEX, 0, (struct code_place){&frame, 1, 0});
    return intern_node(namer, (struct stack_node){location, STACK_COMPLETE});
}

uint32_t namer_lone_frame(struct namer *namer, uint64_t frame)
{
    return intern_node(namer, (struct stack_node){namer_location(namer, frame), STACK_COMPLETE});
}

uint32_t namer_declaration(struct namer *namer, uint64_t frame, uint32_t depth, uint32_t line)
{
    struct recording *recording = namer->recording;
    uint32_t known = namer_location(namer, frame);
    struct location location = recording->locations.items[known];
    uint32_t end = location.first_frame + location.frame_count;
    location.frame_count = min_u64(depth + 1, location.frame_count);
    location.first_frame = recording->frames.count;
    for (uint32_t i = end - location.frame_count; i < end; i++)
        frame_vector_push(&recording->frames, recording->frames.items[i]);
    struct frame *first = &recording->frames.items[location.first_frame];
    first->file = recording->functions.items[first->function].file ?: first->file;
    first->line = line;
    return intern_node(
        namer,
        (struct stack_node){location_vector_push(&recording->locations, location), STACK_COMPLETE});
}
