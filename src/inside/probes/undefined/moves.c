#include "probes/undefined/moves.h"

#include "engine/services/writes.h"
#include "engine/x86/access.h"
#include "probes/check/shadow.h"
#include "probes/undefined/undefined.h"

/* Sets *@bytes to those of the access. False if there may be an error, which follow_run reports. */
static inline bool enter(struct engine_thread *thread, const struct follow_step *step,
                         struct range *bytes)
{
    *bytes = range_at(access_address(thread, step->accesses[0].place), step->accesses[0].bytes);
    if (unlikely(!mirror_is_on ||
                 (undefined_thread(thread)->now.registers.tainted & step->address_registers) ||
                 !shadow_allows_at_a_glance(bytes->start, range_size(*bytes)))) {
        follow_run(thread, step);
        return false;
    }
    writes_catch_up(thread);
    undefined_enter(thread);
    return true;
}

static inline void set_tainted(struct undefined_thread *own, unsigned member, bool is_tainted)
{
    uint64_t *tainted = &own->now.registers.tainted;
    *tainted = (*tainted & ~SET_BIT(member)) | (uint64_t)is_tainted << member;
    own->unresolved |= SET_BIT(member);
}

static void load_general(struct engine_thread *thread, const void *data)
{
    const struct follow_step *step = data;
    struct range bytes;
    if (!enter(thread, step, &bytes))
        return;
    struct undefined_thread *own = undefined_thread(thread);
    unsigned number = step->rule.operands[0].number;
    union operand_bits bits;
    set_tainted(own, number, contents_load(own, bytes, &bits, own->now.origins.general[number]));
    own->now.registers.general[number] = bits.words[0];
}

static void load_vector(struct engine_thread *thread, const void *data)
{
    const struct follow_step *step = data;
    struct range bytes;
    if (!enter(thread, step, &bytes))
        return;
    struct undefined_thread *own = undefined_thread(thread);
    const struct operand_use *to = &step->rule.operands[0];
    union operand_bits *bits = &own->now.registers.vectors[to->number];
    bool keeps_rest =
        !to->clears_rest && own->now.registers.tainted >> SET_VECTORS >> to->number & 1;
    uint64_t any = contents_load(own, bytes, bits, own->now.origins.vectors[to->number]);
    for (size_t i = to->bytes / 8; i < ARRAY_COUNT(bits->words); i++) {
        bits->words[i] = keeps_rest ? bits->words[i] : 0;
        any |= bits->words[i];
    }
    set_tainted(own, SET_VECTORS + to->number, any);
}

static void store_general(struct engine_thread *thread, const void *data)
{
    const struct follow_step *step = data;
    struct range bytes;
    if (!enter(thread, step, &bytes))
        return;
    struct undefined_thread *own = undefined_thread(thread);
    unsigned number = step->rule.operands[1].number;
    union operand_bits bits;
    bits.words[0] = undefined_in_register(own, number);
    contents_store(own, bytes.start, (1U << range_size(bytes)) - 1, &bits,
                   own->now.origins.general[number]);
}

static void store_vector(struct engine_thread *thread, const void *data)
{
    static const union operand_bits defined;
    const struct follow_step *step = data;
    struct range bytes;
    if (!enter(thread, step, &bytes))
        return;
    struct undefined_thread *own = undefined_thread(thread);
    unsigned number = step->rule.operands[1].number;
    bool is_tainted = own->now.registers.tainted & SET_BIT(SET_VECTORS + number);
    contents_store(own, bytes.start, UINT64_MAX >> (64 - range_size(bytes)),
                   is_tainted ? &own->now.registers.vectors[number] : &defined,
                   own->now.origins.vectors[number]);
}

callout_function *moves_callout_for(const struct follow_step *step)
{
    const struct operand_use *to = &step->rule.operands[0], *from = &step->rule.operands[1];
    if (step->kind != FOLLOW_RULE || !step->rule.is_copy || step->access_count != 1 ||
        step->accesses[0].shape != ACCESS_PLAIN || step->accesses[0].bytes != to->bytes ||
        step->is_in_loader || from->offset)
        return follow_run;
    if (to->file == OPERAND_MEMORY && from->file == OPERAND_GENERAL)
        return store_general;
    if (to->file == OPERAND_MEMORY && from->file == OPERAND_VECTOR)
        return store_vector;
    if (to->file == OPERAND_GENERAL && to->bytes >= 4)
        return load_general;
    return to->file == OPERAND_VECTOR && to->bytes >= 16 ? load_vector : follow_run;
}
