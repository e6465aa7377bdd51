#include "engine/x86/forms.h"

#include "engine/engine.h"

enum {
    FORMS_MAX = 1 << 15,
    KEY_BYTES_MAX = 8,
    LENGTHS = INSTRUCTION_BYTES_MAX + 1,
};

/* An instruction whose number, which follows the key, is taken to be zero. */
struct form {
    struct instruction instruction;
    uint8_t unused_bits; /* of 32, above the number */
    /* All ones for what the number adds to. The processor could not predict branches here. */
    int8_t target_mask, displacement_mask;
};

static struct form *forms;
static uint32_t form_count;

/* From a key and its length to the form's index and the instruction's length. With the length here,
 * the next instruction need not wait for this one's form to come from memory. */
static struct map form_by_key;

/* For each two first bytes, the length of the shortest key that starts so, less one. */
static uint8_t shortest[1 << 16];

static uint64_t key_of(const struct instruction *instruction, unsigned key_bytes)
{
    uint64_t word;
    __builtin_memcpy(&word, instruction->bytes, sizeof word);
    return word & UINT64_MAX >> (64 - 8 * key_bytes);
}

/* Adds the number in its bytes to @out, or takes it away if @sign is -1. */
static inline void add_number(struct instruction *out, const struct form *form, unsigned key_bytes,
                              int64_t sign)
{
    uint32_t raw;
    __builtin_memcpy(&raw, out->bytes + key_bytes, sizeof raw);
    uint64_t number = (int32_t)(raw << form->unused_bits) >> form->unused_bits;
    uint64_t amount = sign * (number + (out->address & form->target_mask));
    uint64_t displacement = amount & form->displacement_mask;
    out->target += amount & form->target_mask;
    out->accesses[0].place.displacement += displacement;
    out->operand.displacement += displacement;
}

/* An instruction ends where its bytes say, so no key is the start of another. */
bool forms_find(struct instruction *out, size_t available)
{
    for (unsigned key_bytes = shortest[key_of(out, 2)] + 1; key_bytes <= KEY_BYTES_MAX;
         key_bytes++) {
        uint32_t value = map_find(&form_by_key, key_of(out, key_bytes), key_bytes);
        if (value == NO_INDEX)
            continue;
        const struct form *form = &forms[value / LENGTHS];
        if (value % LENGTHS > available)
            return false;
        out->length = value % LENGTHS;
        const size_t start = offsetof(struct instruction, target);
        __builtin_memcpy((char *)out + start, (const char *)&form->instruction + start,
                         sizeof *out - start);
        add_number(out, form, key_bytes, 1);
        return true;
    }
    return false;
}

/* Do its numbers do more than add to a target or a displacement? */
static bool needs_every_byte(const struct instruction *instruction,
                             const ZydisDecodedInstruction *in)
{
    switch (in->meta.category) {
    case ZYDIS_CATEGORY_ROTATE: /* The count decides which flags are replaced. */
    case ZYDIS_CATEGORY_SHIFT:
        return in->raw.imm[0].size;
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_PUSH:
        break;
    default:
        if (instruction->effects.general_written & 1 << RSP)
            return true;
    }
    return (instruction->is_narrow && in->raw.disp.size) || in->raw.disp.size > 32 ||
           in->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW || /* Its opcode comes last. */
           (in->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && in->raw.disp.size == 8); /* scaled */
}

void forms_add(const struct instruction *instruction, const ZydisDecodedInstruction *in)
{
    struct form form = {.instruction = *instruction};
    unsigned key_bytes = in->length;
    bool has_target = instruction->modrm_offset || in->raw.imm[0].is_relative;
    if (!needs_every_byte(instruction, in) && (in->raw.disp.size || in->raw.imm[0].size)) {
        bool has_displacement = in->raw.disp.size;
        form.displacement_mask = has_displacement ? -1 : 0;
        form.target_mask = has_target ? -1 : 0;
        key_bytes = has_displacement ? in->raw.disp.offset : in->raw.imm[0].offset;
        if (has_displacement || has_target)
            form.unused_bits = 32 - (has_displacement ? in->raw.disp.size : in->raw.imm[0].size);
    }
    if ((has_target && !form.target_mask) || key_bytes > KEY_BYTES_MAX || form_count == FORMS_MAX)
        return;
    if (!forms)
        forms = engine_allocate(FORMS_MAX * sizeof *forms);
    uint8_t *least = &shortest[key_of(instruction, 2)];
    if (!*least || key_bytes - 1 < *least)
        *least = key_bytes - 1;
    add_number(&form.instruction, &form, key_bytes, -1);
    engine_map_set(&form_by_key, key_of(instruction, key_bytes), key_bytes,
                   form_count * LENGTHS + in->length);
    forms[form_count++] = form;
}
