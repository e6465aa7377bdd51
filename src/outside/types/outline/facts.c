/* Decides which of a function's instructions are worth a check, and what is known at each. */
#include "types/outline/study.h"

enum {
    FIRST_ELEMENT_BYTES = 64, /* A constant that leads no farther into an array selects a field. */
    VECTOR_BYTES = 16,
};

struct fact_search {
    struct map used_roots; /* by their anchors */
    bool has_calls, has_allocas;
    size_t early_count; /* of the facts that allocas_find has added */
};

static const struct outline_object_vector *objects_for(const struct function_study *study,
                                                       struct traced_value value)
{
    return value.kind == TRACED_FRAME ? &study->result.objects : &study->module->globals;
}

static const struct outline_object *object_at(const struct outline_object_vector *objects,
                                              int64_t at)
{
    const struct outline_object *object = objects_before(objects, at);
    return object && at < object->start + object->bytes ? object : NULL;
}

/* Without optimisation a compiler takes an object's own address, and then adds to it. But it folds
 * constants into that of a global, and clang does so for locals in blocks that its quick code
 * generator gives up on. So the start of one object may stand for the end of another. */
static void find_exactness(const struct function_study *study, struct traced_value value,
                           struct outline_anchor *anchor)
{
    const struct outline_object_vector *objects = objects_for(study, value);
    const struct outline_object *object = object_at(objects, value.anchor),
                                *below = object_at(objects, value.anchor - 1);
    bool is_local = value.kind == TRACED_FRAME, is_taken = is_local && value.is_taken;
    if (!object) {
        anchor->is_exact_above = is_taken;
        return;
    }
    int64_t depth = value.anchor - object->start;
    bool is_array = object->traits & OBJECT_IS_ARRAY;
    bool is_certain = is_taken && (study->is_by_gcc || value.is_adjusted);
    anchor->is_exact_above =
        is_certain || (!depth && (is_array || is_taken)) ||
        (is_local && is_array && depth < FIRST_ELEMENT_BYTES && depth < object->bytes / 2);
    /* In C, what has no name is seldom an array. gcc folds nothing into a local's address. */
    bool may_be_end = below ? !is_local || below->bytes > 8
                            : (study->is_cxx || !is_local) && !object->clear_before;
    anchor->is_exact_below =
        is_certain ||
        (anchor->is_exact_above && (depth || !may_be_end || (is_local && study->is_by_gcc)));
}

static struct outline_anchor anchor_of(const struct function_study *study,
                                       struct traced_value value)
{
    /* An optimiser may get one object's address by adding a constant to another's. */
    if (study->is_optimised && (value.kind == TRACED_FRAME || value.kind == TRACED_GLOBAL))
        value.anchor += value.offset;
    struct outline_anchor anchor = {.at = value.anchor};
    switch (value.kind) {
    case TRACED_ROOT:
        anchor.kind = ANCHOR_ROOT;
        return anchor;
    case TRACED_ALLOCA:
        return (struct outline_anchor){value.anchor, ANCHOR_ROOT, true, true};
    case TRACED_FRAME:
        anchor.kind = value.anchor < 0 ? ANCHOR_FRAME : ANCHOR_NONE;
        break;
    case TRACED_GLOBAL:
        anchor.kind =
            range_contains(study->module->data, value.anchor) ? ANCHOR_GLOBAL : ANCHOR_NONE;
        break;
    default:
        break;
    }
    if (anchor.kind && !study->is_optimised && !value.is_base)
        find_exactness(study, value, &anchor);
    return anchor;
}

/* False if no register is known to lead to the frame. */
static bool find_frame(const struct traced_state *state, struct outline_fact *fact)
{
    fact->frame_register = state->values[RBP].is_base ? RBP : RSP;
    struct traced_value base = state->values[fact->frame_register];
    fact->frame_offset = (int32_t)-base.anchor;
    return base.is_base && !base.varies;
}

static void add_fact(struct function_study *study, const struct traced_state *state,
                     struct outline_fact fact)
{
    if (find_frame(state, &fact))
        outline_fact_vector_push(&study->result.facts, fact);
}

/* An address that is known is worth a check only if it is wrong. The compiler itself may read a
 * small struct with a load that is too wide. */
static bool is_suspect_constant(const struct function_study *study, struct traced_value address,
                                struct outline_anchor anchor, const struct listed_operand *operand)
{
    const struct outline_object_vector *objects = objects_for(study, address);
    int64_t start = address.anchor + address.offset, last = start + operand->bytes - 1;
    const struct outline_object *home = object_at(objects, address.anchor);
    if (home && address.offset && (anchor.is_exact_above || anchor.is_exact_below))
        return start < home->start || last >= home->start + home->bytes;
    if (!operand->writes && operand->bytes < VECTOR_BYTES)
        return false;
    return objects_before(objects, start) != objects_before(objects, last) ||
           (address.kind == TRACED_GLOBAL && object_at(objects, start) != object_at(objects, last));
}

/* As with a table that has a row for every value of a byte. */
static bool is_safe_by_its_index(const struct function_study *study,
                                 const struct traced_state *state,
                                 const struct listed_operand *operand)
{
    if (operand->index == NO_REGISTER)
        return false;
    struct listed_operand rest = *operand;
    rest.index = NO_REGISTER;
    struct traced_value index = state->values[operand->index],
                        base = flow_address(study, state, &rest);
    if (index.kind != TRACED_NUMBER || !index.anchor || base.varies ||
        (base.kind != TRACED_FRAME && base.kind != TRACED_GLOBAL))
        return false;
    const struct outline_object *object = object_at(objects_for(study, base), base.anchor);
    int64_t start = base.anchor + base.offset;
    return object && start >= object->start &&
           start + index.anchor * operand->scale + operand->bytes <= object->start + object->bytes;
}

/* Other constants select the fields of a struct, and are far too many to be worth it. */
static bool is_element(const struct function_study *study, struct traced_value address)
{
    uint64_t argument = address.anchor - study->code.start * ROOTS_AT_ONCE;
    return address.varies ||
           (address.offset && argument < RESULT_ROOT && study->array_arguments >> argument & 1);
}

static void consider_access(struct function_study *study, struct fact_search *search,
                            const struct listed_instruction *instruction,
                            const struct traced_state *state, const struct listed_operand *operand)
{
    struct traced_value address = flow_address(study, state, operand);
    struct outline_anchor anchor = anchor_of(study, address);
    if (instruction->is_repeated) {
        anchor.kind = address.kind == TRACED_ROOT ? ANCHOR_NONE : anchor.kind;
        search->has_calls = true;
    } else if (!anchor.kind || (address.kind == TRACED_ROOT && !is_element(study, address)) ||
               is_safe_by_its_index(study, state, operand) ||
               (anchor.kind != ANCHOR_ROOT && !address.varies &&
                !is_suspect_constant(study, address, anchor, operand))) {
        return;
    }
    if (anchor.kind == ANCHOR_ROOT)
        map_add(&search->used_roots, anchor.at, 0);
    add_fact(study, state,
             (struct outline_fact){.address = instruction->pc,
                                   .kind = FACT_ACCESS,
                                   .is_flagged = operand->writes,
                                   .is_constant = !address.varies,
                                   .anchors = {anchor}});
}

/* A pointer from elsewhere is its own anchor. */
static struct outline_anchor anchor_of_argument(const struct function_study *study,
                                                const struct traced_state *state, int number)
{
    if (number < 0)
        return (struct outline_anchor){0};
    struct traced_value value = state->values[function_argument_registers[number]];
    return traced_is_pointer(value) ? anchor_of(study, value) : (struct outline_anchor){0};
}

static void consider_call(struct function_study *study,
                          const struct listed_instruction *instruction,
                          const struct traced_state *state)
{
    const char *name = listing_import(study, instruction);
    for (uint32_t i = 0; name && i < ARRAY_COUNT(outline_calls); i++) {
        const struct outline_call *call = &outline_calls[i];
        if (*name != *call->name || strcmp(name, call->name) != 0)
            continue;
        bool returns_here = instruction->flow == LISTED_CALL;
        add_fact(study, state,
                 (struct outline_fact){.address = instruction->pc,
                                       .kind = FACT_CALL,
                                       .number = i,
                                       .is_flagged = returns_here,
                                       .anchors = {anchor_of_argument(study, state, call->to),
                                                   anchor_of_argument(study, state, call->from)}});
        if (returns_here && outline_call_has_result(call))
            add_fact(study, state,
                     (struct outline_fact){.address = instruction->pc + instruction->length,
                                           .kind = FACT_RETURNED});
    }
}

static bool touches_memory(const struct listed_instruction *instruction)
{
    return instruction->mnemonic != ZYDIS_MNEMONIC_LEA &&
           !starts_with(ZydisMnemonicGetString(instruction->mnemonic), "prefetch");
}

static void consider(struct function_study *study, const struct listed_instruction *instruction,
                     const struct traced_state *state, void *context)
{
    struct fact_search *search = context;
    for (size_t i = 0; i < search->early_count; i++)
        if (study->result.facts.items[i].address == instruction->pc)
            find_frame(state, &study->result.facts.items[i]);
    /* The space of a block that is given back may serve anything next. */
    if (search->has_allocas && instruction->flow == LISTED_NEXT &&
        listed_is_register(instruction->operands, RSP) && instruction->operands->writes &&
        instruction->operands[1].type != LISTED_NUMBER && !instruction->is_alloca)
        add_fact(study, state,
                 (struct outline_fact){.address = instruction->pc + instruction->length,
                                       .kind = FACT_TRIM});
    search->has_calls |=
        instruction->flow == LISTED_CALL || instruction->mnemonic == ZYDIS_MNEMONIC_SYSCALL;
    consider_call(study, instruction, state);
    for (unsigned i = 0; i < ARRAY_COUNT(instruction->operands); i++) {
        const struct listed_operand *operand = &instruction->operands[i];
        if (operand->type == LISTED_MEMORY && !operand->is_odd && touches_memory(instruction))
            consider_access(study, search, instruction, state, operand);
    }
}

static void add_root(struct function_study *study, const struct fact_search *search,
                     struct outline_fact fact, unsigned number)
{
    int64_t at = (int64_t)fact.address * ROOTS_AT_ONCE + number;
    if (map_find(&search->used_roots, at, 0) == NO_INDEX)
        return;
    fact.kind = FACT_ROOT;
    fact.anchors[0] = (struct outline_anchor){at, .kind = ANCHOR_ROOT};
    outline_fact_vector_push(&study->result.facts, fact);
}

/* A root that can have no fact leaves no binding, and so its uses go unchecked. */
static void add_roots(struct function_study *study, const struct listed_instruction *instruction,
                      const struct traced_state *state, void *context)
{
    struct outline_fact fact = {.address = instruction->pc, .operand = NO_REGISTER};
    if (!find_frame(state, &fact))
        return;
    add_root(study, context, fact, LOADED_ROOT);
    if (instruction->flow == LISTED_CALL) {
        fact.address += instruction->length;
        fact.operand = RAX;
        add_root(study, context, fact, RESULT_ROOT);
    }
}

static void add_entry(struct function_study *study, const struct fact_search *search)
{
    struct outline_fact fact = {
        .address = study->code.start, .kind = FACT_ENTER, .frame_register = RSP, .frame_offset = 8};
    bool has_array = VECTOR_ANY(object, &study->result.objects, object->traits & OBJECT_IS_ARRAY);
    if (search->has_allocas || (has_array && search->has_calls))
        outline_fact_vector_push(&study->result.facts, fact);
    for (unsigned i = 0; i < ARRAY_COUNT(function_argument_registers); i++) {
        fact.operand = (int8_t)function_argument_registers[i];
        add_root(study, search, fact, i);
    }
}

static void add_returns(struct function_study *study)
{
    Dwarf_Die type;
    if (study->result.objects.count < 2 || !die_follow(&study->die, DW_AT_type, &type) ||
        dwarf_peel_type(&type, &type) != 0 ||
        (dwarf_tag(&type) != DW_TAG_pointer_type && dwarf_tag(&type) != DW_TAG_reference_type))
        return;
    VECTOR_EACH (instruction, &study->listing)
        if (instruction->mnemonic == ZYDIS_MNEMONIC_RET)
            outline_fact_vector_push(&study->result.facts,
                                     (struct outline_fact){.address = instruction->pc,
                                                           .kind = FACT_LEAVE,
                                                           .frame_register = RSP,
                                                           .frame_offset = 8});
}

static int compare_facts(const void *left, const void *right)
{
    const struct outline_fact *a = left, *b = right;
    return compare_u64(a->address, b->address) ?: compare_u64(a->kind, b->kind);
}

void facts_find(struct function_study *study)
{
    struct outline_fact_vector *facts = &study->result.facts;
    struct fact_search search = {.has_allocas = facts->count, .early_count = facts->count};
    flow_each(study, consider, &search);
    if (search.used_roots.count)
        flow_each(study, add_roots, &search);
    add_entry(study, &search);
    add_returns(study);
    map_deinit(&search.used_roots);
    VECTOR_EACH (fact, facts) {
        fact->function = study->code;
        fact->object_count = study->result.objects.count;
        fact->frame_bytes = -study->floor;
    }
    VECTOR_SORT(facts, compare_facts);
}
