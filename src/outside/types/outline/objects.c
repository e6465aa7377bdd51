/* Turns variables and symbols into objects, and finds what is certain about their edges. */
#include "types/outline/study.h"

enum {
    /* A gap that is shorter can be explained by alignment. The top of a frame is aligned twice. */
    FRAME_PADDING_BYTES = 24,
    GLOBAL_ALIGNMENT = 64,
    SHARED_BYTES = 32, /* Even without optimisation, gcc lets a variable this large share a slot. */
    BELOW_FRAME_BYTES = 128,
    CANARY_OFFSET = 0x28, /* from %fs */
};

const struct outline_object *objects_before(const struct outline_object_vector *objects, int64_t at)
{
    size_t after = LOWER_BOUND(i, objects->count, objects->items[i].start <= at);
    return after ? &objects->items[after - 1] : NULL;
}

static int64_t end_of(const struct outline_object *object)
{
    return object->start + object->bytes;
}

/* What the code itself shows of the frame. */
struct frame_survey {
    int64_t saved_start;
    int canary_register; /* that has just been given the canary */
    bool has_prologue_ended, moves_rsp;
    struct range_vector accesses; /* those at fixed places, as offsets modulo 2^64 */
};

static void survey_saved(struct function_study *study, struct frame_survey *survey,
                         const struct listed_instruction *instruction, struct traced_value rsp)
{
    struct cfi_row row;
    const struct listed_operand *operand = instruction->operands;
    if (instruction->mnemonic != ZYDIS_MNEMONIC_PUSH || operand->type != LISTED_REGISTER ||
        !rsp.is_base || rsp.anchor != survey->saved_start)
        return;
    /* LLVM describes all the pushes only after the last, so the row of a later place is asked. */
    const struct listed_instruction *later = instruction;
    while (listing_near(study, later, 1) && later->written_registers & 1U << RSP &&
           later->flow == LISTED_NEXT && later->mnemonic != ZYDIS_MNEMONIC_POP)
        later++;
    const struct cfi_rule *rule = &row.registers[register_facts[operand->reg].dwarf_number];
    if (described_file_row(study->module->file, later->pc, &row) && rule->how == CFI_AT_OFFSET &&
        rule->offset == survey->saved_start - 8)
        survey->saved_start -= 8;
}

static void survey_instruction(struct function_study *study,
                               const struct listed_instruction *instruction,
                               const struct traced_state *state, void *context)
{
    struct frame_survey *survey = context;
    const struct listed_operand *operands = instruction->operands;
    struct traced_value rsp = state->values[RSP];
    survey_saved(study, survey, instruction, rsp);
    survey->moves_rsp |=
        instruction->is_alloca || (listed_is_register(operands, RSP) && operands->writes &&
                                   operands[1].type == LISTED_REGISTER);
    if (rsp.is_base && rsp.anchor < study->floor)
        study->floor = rsp.anchor;
    for (unsigned i = 0; i < ARRAY_COUNT(instruction->operands); i++) {
        if (operands[i].type != LISTED_MEMORY)
            continue;
        struct traced_value address = flow_address(study, state, &operands[i]);
        if (address.kind != TRACED_FRAME || address.varies)
            continue;
        int64_t offset = address.anchor + address.offset;
        if (instruction->mnemonic == ZYDIS_MNEMONIC_LEA)
            continue;
        study->floor = offset < study->floor ? offset : study->floor;
        range_vector_push(&survey->accesses, range_at(offset, operands[i].bytes));
        if (i == 0 && listed_is_register(operands + 1, survey->canary_register) &&
            offset < survey->saved_start && survey->saved_start - offset <= FRAME_PADDING_BYTES &&
            !VECTOR_ANY(variable, &study->variables, variable->start > offset))
            survey->saved_start = offset;
    }
    if (survey->canary_register >= 0 &&
        (instruction->written_registers >> survey->canary_register & 1 ||
         listed_is_register(operands + 1, survey->canary_register)))
        survey->canary_register = NO_REGISTER;
    if (!survey->has_prologue_ended && instruction->mnemonic == ZYDIS_MNEMONIC_MOV &&
        operands[1].is_odd && operands[1].number == CANARY_OFFSET && operands[1].reg < 0) {
        survey->canary_register = (uint8_t)operands->reg;
        survey->has_prologue_ended = true;
    }
}

/* Variables of different scopes may share a slot, which is then one object. */
static void add_variable(struct function_study *study, const struct frame_variable *variable)
{
    struct outline_object_vector *objects = &study->result.objects;
    bool may_share = study->is_optimised ||
                     (study->is_by_gcc && variable->is_nested && variable->bytes >= SHARED_BYTES);
    struct outline_object object = {variable->start, variable->bytes, -variable->start,
                                    .traits = variable->traits | (may_share ? 0 : OBJECT_IS_ALONE)};
    struct outline_object *last = objects->count ? &objects->items[objects->count - 1] : NULL;
    if (!last || end_of(last) <= object.start) {
        outline_object_vector_push(objects, object);
    } else if (last->start == object.start) {
        object.traits |= last->traits & OBJECT_HOLDS_REGISTERS;
        *last = object;
    } else {
        last->bytes = max_u64(last->bytes, end_of(&object) - last->start);
        last->traits &= ~OBJECT_IS_ALONE;
    }
}

/* How many bytes from @start on are padding, or belong to scalars, up to @end. */
static int64_t clear_from(const struct function_study *study, int64_t start, int64_t end)
{
    int64_t at = start;
    VECTOR_EACH (variable, &study->variables) {
        if (variable->start + variable->bytes <= at)
            continue;
        if (variable->start >= end || variable->start - at >= FRAME_PADDING_BYTES)
            break;
        if (!variable->is_scalar)
            return (variable->start > at ? variable->start : at) - start;
        at = variable->start + variable->bytes;
    }
    return (end - at < FRAME_PADDING_BYTES ? end : at) - start;
}

/* The same downwards. Nothing of the function's lies below its frame, unless it moves rsp. */
static int64_t clear_below(const struct function_study *study, const struct frame_survey *survey,
                           int64_t start)
{
    int64_t at = start;
    for (size_t i = study->variables.count; i--;) {
        const struct frame_variable *variable = &study->variables.items[i];
        int64_t end = variable->start + variable->bytes;
        if (variable->start >= at)
            continue;
        if (at - end >= FRAME_PADDING_BYTES)
            return start - at;
        if (!variable->is_scalar)
            return start - (end < at ? end : at);
        at = variable->start;
    }
    bool is_lowest = at - study->floor < FRAME_PADDING_BYTES && !survey->moves_rsp;
    return start - at + (is_lowest ? BELOW_FRAME_BYTES : 0);
}

/* Something that has no name may have an array's slot at another time, and be larger. That would
 * show as a gap, as a variable that has no place, or as an access across the array's end. */
static bool has_slot_to_itself(const struct function_study *study,
                               const struct frame_survey *survey,
                               const struct outline_object *object, int64_t room_bytes)
{
    uint64_t end = end_of(object);
    return object->traits & OBJECT_IS_ARRAY && object->clear_after &&
           !VECTOR_ANY(bytes, &study->homeless_sizes,
                       *bytes > object->bytes && *bytes <= room_bytes) &&
           !VECTOR_ANY(access, &survey->accesses,
                       access->start != end && range_contains(*access, end));
}

static void find_edges(const struct function_study *study, const struct frame_survey *survey,
                       struct outline_object *object)
{
    int64_t room_bytes = object[1].start - object->start;
    if (object->traits & OBJECT_IS_UNNAMED)
        object->bytes = room_bytes;
    int64_t clear = clear_from(study, end_of(object), survey->saved_start);
    if (end_of(object) + clear >= survey->saved_start)
        clear = -end_of(object);
    object->clear_after = min_u64(clear, UINT16_MAX);
    object->clear_before = min_u64(clear_below(study, survey, object->start), UINT16_MAX);
    const struct frame_variable *below = variables_at(study, object->start - 1);
    if (below ? below->is_scalar
              : study->is_cxx && object->start > study->floor && object->clear_before)
        object->traits |= OBJECT_FOLLOWS_OTHER;
    if (!(object->traits & OBJECT_IS_ALONE) &&
        has_slot_to_itself(study, survey, object, room_bytes))
        object->traits |= study->is_cxx ? OBJECT_STARTS_ALONE : OBJECT_IS_ALONE;
}

void objects_of_frame(struct function_study *study)
{
    struct outline_object_vector *objects = &study->result.objects;
    struct frame_survey survey = {.saved_start = -8, .canary_register = NO_REGISTER};
    flow_each(study, survey_instruction, &survey);
    VECTOR_EACH (variable, &study->variables) {
        study->floor = variable->start < study->floor ? variable->start : study->floor;
        if (variable->is_certain && variable->start + variable->bytes <= survey.saved_start)
            add_variable(study, variable);
    }
    outline_object_vector_push(
        objects, (struct outline_object){survey.saved_start, -survey.saved_start,
                                         .traits = OBJECT_IS_SAVED | OBJECT_IS_ALONE});
    for (size_t i = 0; i + 1 < objects->count; i++)
        find_edges(study, &survey, &objects->items[i]);
    range_vector_deinit(&survey.accesses);
}

/* Other sections hold sets that the linker has gathered, and that programs walk through. */
static bool holds_variables(const struct elf_section *section)
{
    static const char *const names[] = {".data", ".bss", ".rodata", ".data.rel.ro"};
    for (size_t i = 0; section && i < ARRAY_COUNT(names); i++)
        if (strcmp(section->name, names[i]) == 0)
            return true;
    return false;
}

static void add_symbols(struct module_outline *module, const struct elf_file *file)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type != STT_OBJECT || !symbol.size_bytes || symbol.size_bytes > INT32_MAX)
            continue;
        const struct elf_section *section = elf_file_section_at(module->elf, symbol.address);
        if (!holds_variables(section))
            continue;
        unsigned traits = OBJECT_IS_ALONE | (symbol.size_bytes != 8 ? OBJECT_IS_ARRAY : 0) |
                          (section->flags & SHF_WRITE ? 0 : OBJECT_MAY_BE_TAIL);
        outline_object_vector_push(
            &module->globals,
            (struct outline_object){(int64_t)symbol.address, symbol.size_bytes, .traits = traits});
    }
}

DEFINE_ORDER(compare_objects, struct outline_object, start)

void objects_of_module(struct module_outline *module)
{
    struct outline_object_vector *globals = &module->globals;
    struct module_files files = symbolizer_files(module->file->program.modules->symbolizer);
    add_symbols(module, files.debug ?: files.module);
    VECTOR_SORT(globals, compare_objects);
    size_t kept = 0;
    VECTOR_EACH (object, globals) {
        struct outline_object *last = kept ? &globals->items[kept - 1] : NULL;
        if (last && object->start < end_of(last))
            last->bytes = max_u64(last->bytes, end_of(object) - last->start);
        else
            globals->items[kept++] = *object;
    }
    globals->count = kept;
    for (size_t i = 0; i < kept; i++) {
        struct outline_object *object = &globals->items[i];
        /* After the last variable that is written to, there is nothing at all. */
        if (i + 1 == kept) {
            object->clear_after = object->traits & OBJECT_MAY_BE_TAIL ? 0 : GLOBAL_ALIGNMENT;
            module->data = (struct range){globals->items->start, end_of(object) + 1};
            break;
        }
        int64_t gap = object[1].start - end_of(object);
        if (gap < GLOBAL_ALIGNMENT && gap < (object[1].start & -object[1].start))
            object->clear_after = object[1].clear_before = gap;
    }
}
