/* Finds where the debug information puts a function's variables in its frame. */
#include "types/outline/study.h"

enum {
    FRAME_POINTER_OFFSET = -16, /* from the frame base */
    LARGEST_VARIABLE_BYTES = 1 << 30,
};

struct variable_search {
    struct function_study *study;
    bool has_base, is_by_rsp;
    int64_t base; /* what DW_OP_fbreg counts from, less the frame base */
    bool has_inner_function;
};

static bool peeled_type(Dwarf_Die *die, Dwarf_Die *out)
{
    return die_follow(die, DW_AT_type, out) && dwarf_peel_type(out, out) == 0;
}

static bool ends_in_array(Dwarf_Die type)
{
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        int tag = dwarf_tag(&type);
        if (tag != DW_TAG_structure_type && tag != DW_TAG_class_type)
            return tag == DW_TAG_array_type;
        Dwarf_Die last = {0};
        DIE_EACH_CHILD (child, &type)
            if (dwarf_tag(&child) == DW_TAG_member && !dwarf_hasattr(&child, DW_AT_declaration))
                last = child;
        if (!last.addr || !peeled_type(&last, &type))
            return false;
    }
    return false;
}

static bool holds_registers(Dwarf_Die type)
{
    if (dwarf_tag(&type) == DW_TAG_array_type && !peeled_type(&type, &type))
        return false;
    const char *name = dwarf_diename(&type) ?: "";
    return strstr(name, "jmp_buf") || strstr(name, "context");
}

/* False if its size is unknown. */
static bool describe(struct frame_variable *variable)
{
    Dwarf_Die type;
    Dwarf_Word bytes;
    if (!peeled_type(&variable->die, &type))
        return false;
    int tag = dwarf_tag(&type);
    if (dwarf_aggregate_size(&type, &bytes) != 0 || !bytes || bytes > LARGEST_VARIABLE_BYTES)
        return false;
    variable->bytes = bytes;
    variable->is_artificial = dwarf_hasattr(&variable->die, DW_AT_artificial);
    variable->is_pointer = tag == DW_TAG_pointer_type;
    variable->is_scalar = tag != DW_TAG_array_type && !tag_is_aggregate(tag);
    if (!variable->is_scalar)
        variable->traits = (ends_in_array(type) ? OBJECT_IS_ARRAY : 0) |
                           (holds_registers(type) ? OBJECT_HOLDS_REGISTERS : 0);
    /* An empty class takes no room of its own. */
    return bytes > 1 || !tag_is_aggregate(tag);
}

static bool is_place_in_frame(const struct variable_search *search, const Dwarf_Op *ops,
                              size_t count)
{
    return search->has_base && count == 1 &&
           (ops->atom == DW_OP_fbreg || (ops->atom == DW_OP_breg7 && search->is_by_rsp));
}

/* Only an array is never copied, so only its place can be trusted if that comes from a list. */
static bool find_place(struct variable_search *search, struct frame_variable *variable,
                       Dwarf_Attribute *attribute)
{
    struct function_study *study = search->study;
    Dwarf_Addr base, start, end;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(attribute, &ops, &count) == 0) {
        study->is_optimised |=
            !study->is_by_gcc && count && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31;
        variable->start = count ? search->base + (int64_t)ops->number : 0;
        return is_place_in_frame(search, ops, count);
    }
    /* clang always needs a list for what it reaches through a register. */
    Dwarf_Die type;
    int tag = peeled_type(&variable->die, &type) ? dwarf_tag(&type) : 0;
    study->is_optimised |= study->is_by_gcc || (tag != DW_TAG_array_type && !tag_is_aggregate(tag));
    if (tag != DW_TAG_array_type)
        return false;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(attribute, next, &base, &start, &end, &ops, &count)) > 0;) {
        if (count == 1 && ops->atom == DW_OP_fbreg && search->has_base) {
            variable->start = search->base + (int64_t)ops->number;
            return true;
        }
    }
    return false;
}

static bool is_static(Dwarf_Attribute *attribute)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_getlocation(attribute, &ops, &count) == 0 && count &&
           (ops->atom == DW_OP_addr || ops->atom == DW_OP_addrx);
}

static void add_variable(struct variable_search *search, struct frame_variable variable)
{
    Dwarf_Attribute attribute;
    bool has_location = dwarf_attr(&variable.die, DW_AT_location, &attribute);
    if (has_location && is_static(&attribute))
        return;
    bool has_place = has_location && find_place(search, &variable, &attribute);
    if (!describe(&variable))
        return;
    variable.is_certain = dwarf_tag(&variable.die) == DW_TAG_variable && !variable.is_scalar;
    /* LLVM may merge a struct into a temporary. Otherwise what has no location has no memory. */
    bool may_have_lost_place = !search->study->is_by_gcc && !(variable.traits & OBJECT_IS_ARRAY);
    if (has_place && variable.start + variable.bytes <= -8)
        frame_variable_vector_push(&search->study->variables, variable);
    else if (!has_place && !variable.is_scalar && (has_location || may_have_lost_place))
        u32_vector_push(&search->study->homeless_sizes, variable.bytes);
}

static void search_scope(struct variable_search *search, Dwarf_Die *scope, Dwarf_Die *function,
                         unsigned nesting)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_variable(search,
                         (struct frame_variable){child, *function, *scope, .is_nested = nesting});
        else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            search->study->is_optimised = true;
        else if (tag == DW_TAG_subprogram && !search->study->is_cxx)
            search->has_inner_function |= !dwarf_hasattr(&child, DW_AT_declaration);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 nesting < DEEPEST_NESTING)
            search_scope(search, &child, tag == DW_TAG_lexical_block ? function : &child,
                         nesting + 1);
    }
}

/* LLVM counts from rsp as the prologue leaves it, and emits that in one piece. */
static bool find_settled_rsp(const struct function_study *study, int64_t *out)
{
    const struct listed_instruction *end = study->listing.items + study->listing.count,
                                    *at = VECTOR_FIND(i, &study->listing,
                                                      i->written_registers & 1U << RSP &&
                                                          i->flow == LISTED_NEXT);
    unsigned pushed = 0;
    for (*out = -8; at && at < end && at->mnemonic == ZYDIS_MNEMONIC_PUSH; at++) {
        int reg = at->operands->type == LISTED_REGISTER ? at->operands->reg : NO_REGISTER;
        if (reg == NO_REGISTER || pushed >> reg & 1)
            return true;
        *out -= 8;
        pushed |= 1U << reg;
        if (!(CFI_CALLEE_SAVED >> register_facts[reg].dwarf_number & 1))
            return true;
    }
    if (!at || at == end || !listed_has_constant(at, ZYDIS_MNEMONIC_SUB, RSP))
        return !at || pushed;
    *out -= at->operands[1].number;
    /* A frame that is probed is made a page at a time. */
    return at->operands[1].number != PAGE_BYTES;
}

static void find_base(struct variable_search *search)
{
    struct function_study *study = search->study;
    study->has_frame_pointer = VECTOR_ANY(
        i, &study->listing, ({
            struct cfi_row row;
            i->mnemonic == ZYDIS_MNEMONIC_MOV &&listed_is_register(i->operands, RBP) &&
                listed_is_register(i->operands + 1, RSP) &&
                described_file_row(study->module->file, i->pc + i->length, &row) &&
                row.frame_base.base == CFI_RBP &&row.frame_base.offset == -FRAME_POINTER_OFFSET;
        }));
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr(&study->die, DW_AT_frame_base, &attribute) ||
        dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1)
        return;
    if (ops->atom == DW_OP_call_frame_cfa) {
        search->has_base = true;
    } else if (ops->atom == DW_OP_reg6) {
        search->has_base = study->has_frame_pointer;
        search->base = FRAME_POINTER_OFFSET;
    } else if (ops->atom == DW_OP_reg7 && !study->has_frame_pointer) {
        search->has_base = search->is_by_rsp = find_settled_rsp(study, &search->base);
    }
}

/* A wrong guess costs only a check: a number leads to no object, and a pointer is not followed. */
static void classify_arguments(struct function_study *study)
{
    unsigned number = 0;
    DIE_EACH_CHILD (child, &study->die) {
        Dwarf_Die type;
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        if (number == ARRAY_COUNT(function_argument_registers) || !peeled_type(&child, &type) ||
            tag_is_aggregate(dwarf_tag(&type)))
            return;
        if (die_number(&type, DW_AT_encoding, 0) == DW_ATE_float)
            continue;
        Dwarf_Die target;
        if (dwarf_tag(&type) == DW_TAG_pointer_type &&
            (!peeled_type(&type, &target) || dwarf_tag(&target) == DW_TAG_base_type))
            study->array_arguments |= 1 << number;
        study->number_arguments |= (dwarf_tag(&type) == DW_TAG_base_type) << number++;
    }
}

const struct frame_variable *variables_at(const struct function_study *study, int64_t offset)
{
    const struct frame_variable *items = study->variables.items;
    size_t after = LOWER_BOUND(i, study->variables.count, items[i].start <= offset);
    return after && offset < items[after - 1].start + items[after - 1].bytes ? &items[after - 1]
                                                                             : NULL;
}

/* Of those that start together, the largest comes last. */
static int compare_variables(const void *left, const void *right)
{
    const struct frame_variable *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start) ?: compare_u64(a->bytes, b->bytes);
}

static bool is_by_frame_pointer(const struct listed_operand *operand)
{
    return operand->type == LISTED_MEMORY && operand->reg == RBP && operand->index == NO_REGISTER;
}

const struct frame_variable *variables_stored_by(const struct function_study *study,
                                                 const struct listed_instruction *instruction)
{
    const struct listed_operand *to = instruction->operands, *from = to + 1;
    return instruction->mnemonic == ZYDIS_MNEMONIC_MOV && is_by_frame_pointer(to) &&
                   listed_is_register(from, from->reg)
               ? variables_at(study, FRAME_POINTER_OFFSET + to->number)
               : NULL;
}

static bool takes_address(const struct listed_instruction *instruction, int64_t *offset)
{
    *offset = FRAME_POINTER_OFFSET + instruction->operands[1].number;
    return instruction->mnemonic == ZYDIS_MNEMONIC_LEA &&
           is_by_frame_pointer(instruction->operands + 1);
}

static void find_slots(struct function_study *study)
{
    AUTO(free) bool *is_taken = NEW_ARRAY(bool, study->variables.count);
    VECTOR_EACH (instruction, &study->listing) {
        int64_t offset;
        const struct frame_variable *variable =
            takes_address(instruction, &offset) ? variables_at(study, offset) : NULL;
        if (variable)
            is_taken[variable - study->variables.items] = true;
    }
    VECTOR_EACH (variable, &study->variables)
        if (variable->is_pointer && !is_taken[variable - study->variables.items] &&
            variables_at(study, variable->start) == variable &&
            study->slot_count < TRACED_SLOTS_MAX)
            study->slots[study->slot_count++] = variable->start;
}

/* clang gives an alloca of constant size a fixed place, and describes only the pointer to it. */
static void find_unnamed(struct function_study *study)
{
    SCOPED(frame_variable_vector_deinit) struct frame_variable_vector found = {0};
    VECTOR_EACH (instruction, &study->listing) {
        const struct listed_instruction *store = listing_near(study, instruction, 1);
        int64_t offset;
        if (!takes_address(instruction, &offset) || offset % 16 || offset >= FRAME_POINTER_OFFSET ||
            variables_at(study, offset) || variables_at(study, offset - 1) || !store ||
            !listed_is_register(store->operands + 1, instruction->operands->reg))
            continue;
        const struct frame_variable *pointer = variables_stored_by(study, store);
        if (pointer && pointer->is_pointer && !pointer->is_artificial)
            frame_variable_vector_push(
                &found, (struct frame_variable){.function = pointer->function,
                                                .start = offset,
                                                .bytes = 1,
                                                .traits = OBJECT_IS_ARRAY | OBJECT_IS_UNNAMED,
                                                .is_certain = true,
                                                .pc = instruction->pc});
    }
    frame_variable_vector_push_all(&study->variables, &found);
    VECTOR_SORT(&study->variables, compare_variables);
}

void variables_find(struct function_study *study)
{
    struct variable_search search = {.study = study};
    find_base(&search);
    search_scope(&search, &study->die, &study->die, 0);
    VECTOR_SORT(&study->variables, compare_variables);
    classify_arguments(study);
    study->is_optimised |=
        !study->has_frame_pointer || !search.has_base ||
        (!study->is_by_gcc && (dwarf_hasattr(&study->die, DW_AT_call_all_calls) ||
                               dwarf_hasattr(&study->die, DW_AT_GNU_all_call_sites)));
    /* The variables that an inner function uses lie in one record, which is passed to it. */
    if (search.has_inner_function)
        study->variables.count = 0;
    if (study->is_optimised)
        return;
    VECTOR_EACH (variable, &study->variables)
        variable->is_certain = true;
    find_slots(study);
    if (!study->is_by_gcc && !search.has_inner_function)
        find_unnamed(study);
}
