#include "engine/x86/forms.h"

#include "engine/engine.h"
#include "ledger/writer/footprint.h"

enum {
    FORMS_MAX = 24576,
    SLOT_COUNT = 1 << 15,
    TAG_BITS = 13,
    KEY_BYTES_MAX = 8,
};

/* An instruction whose number, which follows the key, is taken to be zero. */
struct form {
    struct instruction instruction;
    uint8_t key_bytes;
    uint8_t unused_bits; /* of 32, above the number */
    /* All ones for what the number adds to. The processor could not predict branches here. */
    int8_t target_mask, displacement_mask;
};

/* With the length here, the next instruction need not wait for this one's form to arrive. */
struct form_slot {
    uint32_t length : 4; /* of the instruction; 0 in a free slot */
    uint32_t index : 15;
    uint32_t tag : TAG_BITS; /* more bits of the key's hash */
};

/* The program runs between two translations and takes the caches, so nearly all the cost is misses.
 * That is why this is no struct map, whose entries are four times as large. */
static struct {
    /* For each two first bytes, the length of the shortest key that starts so, less one. */
    uint8_t shortest[256][256];
    struct form_slot slots[SLOT_COUNT];
    struct form forms[FORMS_MAX];
} * memo;
static uint32_t form_count;

static uint64_t key_of(const struct instruction *instruction, unsigned key_bytes)
{
    uint64_t word;
    __builtin_memcpy(&word, instruction->bytes, sizeof word);
    return word & UINT64_MAX >> (64 - 8 * key_bytes);
}

static uint64_t hash_of(const struct instruction *instruction, unsigned key_bytes)
{
    return hash_u64(key_of(instruction, key_bytes) ^ (uint64_t)key_bytes << 60);
}

static unsigned tag_of(uint64_t hash)
{
    return hash >> (64 - TAG_BITS);
}

/* Adds the number in its bytes to @out, or takes it away if @sign is -1. */
static inline void add_number(struct instruction *out, const struct form *form, int64_t sign)
{
    uint32_t raw;
    __builtin_memcpy(&raw, out->bytes + form->key_bytes, sizeof raw);
    uint64_t number = (int32_t)(raw << form->unused_bits) >> form->unused_bits;
    uint64_t amount = sign * (number + (out->address & form->target_mask));
    uint64_t displacement = amount & form->displacement_mask;
    out->target += amount & form->target_mask;
    out->accesses[0].place.displacement += displacement;
    out->operand.displacement += displacement;
}

/* The slot that has the first @key_bytes of @instruction as its key, or the free one for them. */
static inline struct form_slot *find_slot(const struct instruction *instruction, unsigned key_bytes)
{
    uint64_t key = key_of(instruction, key_bytes), hash = hash_of(instruction, key_bytes);
    for (uint64_t at = hash;; at++) {
        struct form_slot *slot = &memo->slots[at % SLOT_COUNT];
        if (!slot->length)
            return slot;
        const struct form *form = &memo->forms[slot->index];
        if (slot->tag == tag_of(hash) && form->key_bytes == key_bytes &&
            key_of(&form->instruction, key_bytes) == key)
            return slot;
    }
}

/* An instruction ends where its bytes say, so no key is the start of another. */
bool forms_find(struct instruction *out, size_t available)
{
    if (unlikely(!memo))
        memo = footprint_is_tight() ? engine_allocate(sizeof *memo)
                                    : engine_allocate_huge(sizeof *memo);
    for (unsigned key_bytes = memo->shortest[out->bytes[0]][out->bytes[1]] + 1;
         key_bytes <= KEY_BYTES_MAX; key_bytes++) {
        struct form_slot slot = *find_slot(out, key_bytes);
        if (!slot.length)
            continue;
        if (slot.length > available)
            return false;
        const struct form *form = &memo->forms[slot.index];
        const size_t start = offsetof(struct instruction, target);
        out->length = slot.length;
        __builtin_memcpy((char *)out + start, (const char *)&form->instruction + start,
                         sizeof *out - start);
        add_number(out, form, 1);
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
    uint8_t *shortest = &memo->shortest[instruction->bytes[0]][instruction->bytes[1]];
    if (!*shortest || key_bytes - 1 < *shortest)
        *shortest = key_bytes - 1;
    form.key_bytes = key_bytes;
    add_number(&form.instruction, &form, -1);
    *find_slot(instruction, key_bytes) =
        (struct form_slot){in->length, form_count, tag_of(hash_of(instruction, key_bytes))};
    memo->forms[form_count++] = form;
}
