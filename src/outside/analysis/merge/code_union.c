#include "analysis/merge/code_union.h"

struct addition {
    struct code_union *code;
    const struct recording *from;
    uint32_t *modules, *functions, *locations, *stacks; /* for each index in `from`, the sum's */
    uint32_t *strings; /* by the number in `from`; NO_STRING until it is needed */
};

static uint32_t string_of(struct addition *addition, uint32_t string)
{
    if (!addition->strings[string])
        addition->strings[string] =
            strings_intern(&addition->code->sum->strings, recording_text(addition->from, string));
    return addition->strings[string];
}

static uint32_t add_module(struct addition *addition, const struct module *from)
{
    struct module_vector *modules = &addition->code->sum->modules;
    struct module module = {string_of(addition, from->path), string_of(addition, from->build_id),
                            string_of(addition, from->advice), 0};
    struct module *known = module_vector_intern(modules, &addition->code->modules, module.build_id,
                                                module.build_id ? NO_STRING : module.path, module);
    if (!module.advice)
        known->advice = NO_STRING;
    return known - modules->items;
}

static uint32_t module_of(const struct addition *addition, uint32_t module)
{
    return module == NO_INDEX ? NO_INDEX : addition->modules[module];
}

/* Within one scope, equal offsets are the same code. @module and @name are the sum's numbers. */
static uint32_t scope_of(struct code_union *code, uint32_t module, uint32_t name, uint32_t line)
{
    if (module != NO_INDEX && code->sum->modules.items[module].build_id)
        name = line = 0;
    return map_intern(&code->scopes, (uint64_t)name << 32 | line, module, code->scopes.count);
}

/* @offset stands for the start of a function that has none. */
static uint32_t function_of(struct addition *addition, uint32_t index, uint64_t offset,
                            bool is_inlined)
{
    if (addition->functions[index] != NO_INDEX)
        return addition->functions[index];
    struct code_union *code = addition->code;
    struct function_vector *functions = &code->sum->functions;
    struct function function = addition->from->functions.items[index];
    function.name = string_of(addition, function.name);
    function.generic_name = string_of(addition, function.generic_name);
    function.symbol = string_of(addition, function.symbol);
    function.file = string_of(addition, function.file);
    function.module = module_of(addition, function.module);
    uint64_t key = function.start ?: offset;
    if (is_inlined)
        key = ~(uint64_t)map_intern(&code->declarations,
                                    (uint64_t)function.name << 32 | function.file, function.line,
                                    code->declarations.count);
    struct function *known =
        function_vector_intern(functions, &code->functions, key,
                               scope_of(code, function.module, function.name, 0), function);
    if ((function.name && !known->name) || (function.file && !known->file))
        *known = function;
    return addition->functions[index] = known - functions->items;
}

static const struct frame *outer_frame(const struct recording *recording,
                                       const struct location *location)
{
    return &recording->frames.items[location->first_frame + location->frame_count - 1];
}

static unsigned detail_of(const struct recording *recording, const struct location *location)
{
    const struct frame *outer = outer_frame(recording, location);
    return outer->line ? 2 : recording->functions.items[outer->function].name != NO_STRING;
}

/* One process may have shown a frame to be a wrapper, where another has not. */
static void adopt_wrapping(struct recording *sum, const struct location *location,
                           size_t from_outer, enum wrapping wrapping)
{
    struct frame *frame =
        &sum->frames.items[location->first_frame + location->frame_count - 1 - from_outer];
    if (frame->wrapping != WRAPPING_YES)
        frame->wrapping = wrapping;
}

static uint32_t add_location(struct addition *addition, const struct location *from)
{
    struct code_union *code = addition->code;
    struct recording *sum = code->sum;
    const struct frame *outer = outer_frame(addition->from, from);
    struct location location = {module_of(addition, from->module), from->offset, sum->frames.count,
                                from->frame_count};
    uint32_t name = string_of(addition, addition->from->functions.items[outer->function].name);
    uint32_t index =
        map_intern(&code->locations, from->offset,
                   scope_of(code, location.module, name, outer->line), sum->locations.count);
    if (index == sum->locations.count)
        location_vector_push(&sum->locations, location);
    else if (detail_of(addition->from, from) > detail_of(sum, &sum->locations.items[index]))
        sum->locations.items[index] = location;
    bool is_kept = sum->locations.items[index].first_frame == location.first_frame;
    for (const struct frame *frame = outer + 1 - from->frame_count; frame <= outer; frame++) {
        uint32_t function = function_of(addition, frame->function, from->offset, frame != outer);
        if (is_kept)
            frame_vector_push(&sum->frames,
                              (struct frame){function, string_of(addition, frame->file),
                                             frame->line, frame->wrapping});
        else if (frame->wrapping && sum->locations.items[index].frame_count == from->frame_count)
            adopt_wrapping(sum, &sum->locations.items[index], outer - frame, frame->wrapping);
    }
    return index;
}

static uint32_t add_stack(struct addition *addition, struct stack_node node)
{
    struct stack_node_vector *stacks = &addition->code->sum->stacks;
    node.location = addition->locations[node.location];
    if (!stack_is_end(node.caller))
        node.caller = addition->stacks[node.caller];
    uint32_t index = map_intern(&addition->code->stacks, node.location, node.caller, stacks->count);
    return index == stacks->count ? stack_node_vector_push(stacks, node) : index;
}

uint32_t *code_union_add(struct code_union *code, const struct recording *from)
{
    AUTO(free) uint32_t *strings = NEW_ARRAY(uint32_t, from->strings.texts.count + 1);
    AUTO(free) uint32_t *modules = NEW_ARRAY(uint32_t, from->modules.count);
    AUTO(free) uint32_t *functions = NEW_ARRAY(uint32_t, from->functions.count);
    AUTO(free) uint32_t *locations = NEW_ARRAY(uint32_t, from->locations.count);
    uint32_t *stacks = NEW_ARRAY(uint32_t, from->stacks.count);
    struct addition addition = {code, from, modules, functions, locations, stacks, strings};
    for (size_t i = 0; i < from->modules.count; i++)
        modules[i] = add_module(&addition, &from->modules.items[i]);
    for (size_t i = 0; i < from->functions.count; i++)
        functions[i] = NO_INDEX;
    for (size_t i = 0; i < from->locations.count; i++)
        locations[i] = add_location(&addition, &from->locations.items[i]);
    for (size_t i = 0; i < from->functions.count; i++)
        function_of(&addition, i, 0, !from->functions.items[i].start);
    for (size_t i = 0; i < from->stacks.count; i++)
        stacks[i] = add_stack(&addition, from->stacks.items[i]);
    return stacks;
}

void code_union_deinit(struct code_union *code)
{
    map_deinit(&code->modules);
    map_deinit(&code->scopes);
    map_deinit(&code->functions);
    map_deinit(&code->locations);
    map_deinit(&code->stacks);
    map_deinit(&code->declarations);
}
