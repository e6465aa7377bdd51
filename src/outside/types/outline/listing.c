/* Decodes a function, and finds the places where its ways meet. */
#include "types/outline/study.h"

enum {
    MOST_INSTRUCTIONS = 1 << 16
};

static int8_t general_register(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    bool is_general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
    return (int8_t)(is_general ? (int)(whole - ZYDIS_REGISTER_RAX) : NO_REGISTER);
}

static struct listed_operand list_operand(const struct file_instruction *from, unsigned number,
                                          uint64_t next_pc)
{
    const ZydisDecodedOperand *operand = &from->operands[number];
    struct listed_operand out = {.bytes = operand->size / 8,
                                 .reg = NO_REGISTER,
                                 .index = NO_REGISTER,
                                 .reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
                                 .writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        out.reg = general_register(operand->reg.value);
        out.type = out.reg == NO_REGISTER ? LISTED_OTHER : LISTED_REGISTER;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        out.type = LISTED_NUMBER;
        out.is_relative = operand->imm.is_relative;
        out.number = operand->imm.value.s;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        out.type = LISTED_MEMORY;
        out.reg = general_register(operand->mem.base);
        out.index = general_register(operand->mem.index);
        out.scale = operand->mem.scale;
        out.number = operand->mem.disp.value;
        out.is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
        out.is_odd = operand->mem.segment == ZYDIS_REGISTER_FS ||
                     operand->mem.segment == ZYDIS_REGISTER_GS ||
                     operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB || from->form.address_width != 64 ||
                     from->form.avx.mask.reg > ZYDIS_REGISTER_K0;
    }
    out.number += out.is_relative ? (int64_t)next_pc : 0;
    return out;
}

static enum listed_flow flow_of(const ZydisDecodedInstruction *form)
{
    switch (form->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return LISTED_CALL;
    case ZYDIS_CATEGORY_COND_BR:
        return LISTED_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return LISTED_JUMP;
    case ZYDIS_CATEGORY_RET:
        return LISTED_STOP;
    default:
        return form->mnemonic == ZYDIS_MNEMONIC_UD2 || form->mnemonic == ZYDIS_MNEMONIC_HLT
                   ? LISTED_STOP
                   : LISTED_NEXT;
    }
}

static struct listed_instruction list_instruction(const struct file_instruction *from, uint64_t pc)
{
    const ZydisDecodedInstruction *form = &from->form;
    struct listed_instruction out = {.pc = pc,
                                     .target = NO_INDEX,
                                     .block = NO_INDEX,
                                     .mnemonic = form->mnemonic,
                                     .length = form->length,
                                     .flow = flow_of(form),
                                     .is_repeated = form->attributes & ZYDIS_ATTRIB_HAS_REP};
    /* Of a string instruction, the first two are hidden and the rest only count its steps. */
    unsigned kept =
        form->meta.category == ZYDIS_CATEGORY_STRINGOP ? 2 : form->operand_count_visible;
    for (unsigned i = 0; i < form->operand_count; i++) {
        struct listed_operand operand = list_operand(from, i, pc + form->length);
        if (operand.type == LISTED_REGISTER && operand.writes)
            out.written_registers |= 1U << operand.reg;
        if (i < kept && i < ARRAY_COUNT(out.operands))
            out.operands[i] = operand;
        if (i < kept && operand.type == LISTED_MEMORY &&
            form->meta.category == ZYDIS_CATEGORY_STRINGOP)
            out.written_registers |= 1U << operand.reg;
    }
    return out;
}

DEFINE_ORDER(compare_instructions, struct listed_instruction, pc)

static bool decode_all(struct function_study *study)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&study->die, next, &base, &start, &end)) > 0;) {
        if (!study->code.end)
            study->code = (struct range){start, end};
        struct file_instruction decoded;
        for (uint64_t pc = start; pc < end; pc += decoded.form.length)
            if (!described_file_decode(study->module->file, pc, &decoded) ||
                code_listing_push(&study->listing, list_instruction(&decoded, pc)) ==
                    MOST_INSTRUCTIONS)
                return false;
    }
    VECTOR_SORT(&study->listing, compare_instructions);
    return study->listing.count;
}

static uint32_t index_at(const struct code_listing *listing, uint64_t pc)
{
    size_t index = LOWER_BOUND(i, listing->count, listing->items[i].pc < pc);
    return index < listing->count && listing->items[index].pc == pc ? index : NO_INDEX;
}

/* Any address of data that the function names may be a table of its cases. To take too many costs
 * only precision. Returns whether it has found one. */
static bool mark_cases(struct function_study *study, uint64_t table, size_t entry_bytes)
{
    const struct elf_section *section = elf_file_section_at(study->module->elf, table);
    bool has_case = false;
    for (uint64_t at = section ? table - section->addresses.start : 0;
         section && at + entry_bytes <= section->stored.count; at += entry_bytes) {
        uint64_t entry = 0;
        memcpy(&entry, section->stored.start + at, entry_bytes);
        uint32_t index =
            index_at(&study->listing, entry_bytes == 8 ? entry : table + (int32_t)entry);
        /* A case that cannot happen may lead to the function's very end. */
        if (index == NO_INDEX &&
            (entry_bytes == 8 ? entry : table + (int32_t)entry) != study->code.end)
            break;
        if (index != NO_INDEX)
            has_case = study->listing.items[index].is_case = true;
    }
    return has_case;
}

/* False if the function takes the address of its own code, and may so work out where to jump. */
static bool find_cases(struct function_study *study)
{
    VECTOR_EACH (instruction, &study->listing) {
        for (unsigned i = 0; i < 2; i++) {
            const struct listed_operand *operand = &instruction->operands[i];
            bool is_fixed = study->module->elf->type == ET_EXEC;
            bool is_address =
                operand->type == LISTED_MEMORY
                    ? operand->is_relative || is_fixed
                    : operand->type == LISTED_NUMBER && !operand->is_relative && is_fixed;
            if (!is_address || operand->number < (int64_t)PAGE_BYTES)
                continue;
            if ((uint64_t)operand->number != study->code.start &&
                index_at(&study->listing, operand->number) != NO_INDEX)
                return false;
            if (!mark_cases(study, operand->number, 4))
                mark_cases(study, operand->number, 8);
        }
    }
    return true;
}

static bool jumps_by_value(const struct listed_instruction *instruction)
{
    const struct listed_operand *operand = instruction->operands;
    return instruction->flow == LISTED_JUMP && !operand->is_relative;
}

bool listing_make(struct function_study *study)
{
    struct code_listing *listing = &study->listing;
    if (!decode_all(study) ||
        (VECTOR_ANY(instruction, listing, jumps_by_value(instruction)) && !find_cases(study)))
        return false;
    study->entry = index_at(listing, study->code.start);
    if (study->entry == NO_INDEX)
        return false;
    listing->items[study->entry].block = 0;
    for (size_t i = 0; i < listing->count; i++) {
        struct listed_instruction *instruction = &listing->items[i];
        bool goes_elsewhere =
            instruction->flow == LISTED_BRANCH || instruction->flow == LISTED_JUMP;
        if (goes_elsewhere && instruction->operands->type == LISTED_NUMBER)
            instruction->target = index_at(listing, instruction->operands->number);
        if (instruction->target != NO_INDEX)
            listing->items[instruction->target].block = 0;
        const struct listed_instruction *before = i ? instruction - 1 : NULL;
        /* What follows the padding after a jump may be where an exception lands. */
        if (!before || instruction->is_case || before->flow >= LISTED_BRANCH ||
            before->pc + before->length != instruction->pc ||
            (before->mnemonic == ZYDIS_MNEMONIC_NOP && before->block != NO_INDEX))
            instruction->block = 0;
    }
    VECTOR_EACH (instruction, listing)
        if (instruction->block != NO_INDEX)
            instruction->block = study->block_count++;
    return true;
}

const char *listing_import(const struct function_study *study,
                           const struct listed_instruction *instruction)
{
    if (instruction->operands->type != LISTED_NUMBER || instruction->target != NO_INDEX ||
        (instruction->flow != LISTED_CALL && instruction->flow != LISTED_JUMP))
        return NULL;
    const struct plt_entry *stub =
        VECTOR_FIND_RANGE(&study->module->stubs, range, (uint64_t)instruction->operands->number);
    if (!stub || stub->callee)
        return stub ? stub->callee : NULL;
    return module_symbol(study->module->file->program.modules, stub->resolver, &(struct range){0});
}

const struct listed_instruction *listing_near(const struct function_study *study,
                                              const struct listed_instruction *instruction,
                                              int steps)
{
    for (; steps < 0; steps++, instruction--)
        if (instruction->block != NO_INDEX)
            return NULL;
    for (; steps > 0; steps--)
        if (++instruction == study->listing.items + study->listing.count ||
            instruction->block != NO_INDEX)
            return NULL;
    return instruction;
}
