/* Variables of different scopes may share a slot. This finds whose turn it is at an instruction. */
#include "types/outline/study.h"

struct shared_slot {
    const struct function_study *study;
    int64_t start;
    uint64_t bytes;
};

static bool is_sharer(const struct shared_slot *slot, const struct frame_variable *variable)
{
    return variable->is_certain && variable_meets(variable, slot->start, slot->bytes);
}

static bool are_alike(const struct frame_variable *a, const struct frame_variable *b)
{
    return a == b || (a->die.addr && b->die.addr && a->start == b->start &&
                      die_declaration(a->die).addr == die_declaration(b->die).addr);
}

static bool has_rival_at(const struct shared_slot *slot, const struct frame_variable *owner,
                         uint64_t pc)
{
    return VECTOR_ANY(other, &slot->study->variables,
                      is_sharer(slot, other) && !are_alike(other, owner) &&
                          variable_is_in_scope(other, pc));
}

/* Whether the last of the sharers' code, in the block that ends with @last, is a rival's. */
static bool comes_from_rival(const struct shared_slot *slot, const struct frame_variable *owner,
                             const struct listed_instruction *last)
{
    for (; last; last = listing_near(slot->study, last, -1)) {
        if (has_rival_at(slot, owner, last->pc))
            return true;
        if (variable_is_in_scope(owner, last->pc))
            return false;
    }
    return false;
}

/* An optimiser merges the equal ends of two scopes, and may ascribe the result to either. */
static bool may_be_merged(const struct shared_slot *slot, const struct frame_variable *owner,
                          uint64_t pc)
{
    const struct code_listing *listing = &slot->study->listing;
    size_t after = LOWER_BOUND(i, listing->count, listing->items[i].pc <= pc);
    for (size_t at = after; at--;) {
        if (listing->items[at].block == NO_INDEX)
            continue;
        unsigned ways = 0, rival_ways = 0;
        VECTOR_EACH (from, listing) {
            bool falls = from + 1 == listing->items + at && from->flow != LISTED_JUMP &&
                         from->flow != LISTED_STOP;
            if (from < listing->items + at || from->pc >= pc || from->flow == LISTED_JUMP) {
                bool leads = falls || from->target == at;
                ways += leads;
                rival_ways += leads && comes_from_rival(slot, owner, from);
            }
        }
        if (ways != 1 || !variable_is_in_scope(owner, listing->items[at].pc))
            return rival_ways && ways > 1;
    }
    return false;
}

const struct frame_variable *turns_find(const struct function_study *study, int64_t start,
                                        uint64_t bytes, uint64_t pc)
{
    const struct shared_slot slot = {study, start, bytes};
    const struct frame_variable *first =
        VECTOR_FIND(each, &study->variables, is_sharer(&slot, each));
    if (!VECTOR_ANY(other, &study->variables, is_sharer(&slot, other) && !are_alike(other, first)))
        return first;
    const struct frame_variable *owner = VECTOR_FIND(
        each, &study->variables, is_sharer(&slot, each) && variable_is_in_scope(each, pc));
    return owner && !has_rival_at(&slot, owner, pc) &&
                   !(study->is_optimised && may_be_merged(&slot, owner, pc))
               ? owner
               : NULL;
}

/* The array that alone can be meant at @pc, if that is smaller than its slot. */
static const struct frame_variable *smaller_owner(const struct function_study *study,
                                                  const struct outline_object *slot, uint64_t pc)
{
    const struct frame_variable *owner = turns_find(study, slot->start, slot->bytes, pc);
    return owner && owner->start == slot->start && owner->bytes < slot->bytes &&
                   owner->traits == OBJECT_IS_ARRAY &&
                   !VECTOR_ANY(bytes, &study->homeless_sizes, *bytes > owner->bytes) &&
                   symbolizer_lookup(study->module->file->program.modules->symbolizer, pc)
                       .frames->line
               ? owner
               : NULL;
}

static void narrow_slot(struct function_study *study, struct outline_fact *fact, uint32_t slot)
{
    struct outline_object_vector *objects = &study->result.objects;
    const struct frame_variable *owner = smaller_owner(study, &objects->items[slot], fact->address);
    if (!owner)
        return;
    if (!fact->first_object) {
        fact->first_object = objects->count;
        for (uint32_t i = 0; i < fact->object_count; i++)
            outline_object_vector_push(objects, objects->items[i]);
    }
    struct outline_object *object = &objects->items[fact->first_object + slot];
    object->clear_after = min_u64(objects->items[slot].bytes - owner->bytes, UINT16_MAX);
    object->bytes = owner->bytes;
    object->traits |= OBJECT_IS_ARRAY | OBJECT_IS_ALONE;
}

/* clang gives a call that it has merged no line, where gcc keeps that of either. Temporaries have
 * no names and share slots too: C++ has many, and in C only the compiler's own moves reach them. */
void turns_narrow_calls(struct function_study *study)
{
    if (study->is_by_gcc || study->is_cxx || !study->is_optimised)
        return;
    VECTOR_EACH (fact, &study->result.facts) {
        if (fact->kind != FACT_CALL || outline_calls[fact->number].shape == CALL_MOVES)
            continue;
        /* With an index, the anchor may be the stack pointer, and then tells no slot. */
        if (fact->anchors[0].kind == ANCHOR_FRAME || fact->anchors[1].kind == ANCHOR_FRAME)
            for (uint32_t slot = 0; slot < fact->object_count; slot++)
                narrow_slot(study, fact, slot);
    }
}
