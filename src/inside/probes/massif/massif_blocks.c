#include "probes/massif/massif_blocks.h"

#include "engine/engine.h"
#include "probes/massif/massif_course.h"

enum {
    NOTES_MAX = 1 << 26,
};

/** A block of the program's own may start where one of the allocator's does. */
enum block_maker {
    MADE_BY_ALLOCATOR,
    MADE_BY_PROGRAM
};

/** The charge of a block, if its size and its site do not tell that. An address keeps its note. */
struct charge_note {
    struct massif_charge charge;
    bool is_live;
};

static struct charge_note *notes;
static struct map notes_by_address;

static void put_note(uint64_t address, enum block_maker maker, struct massif_charge charge)
{
    uint32_t index = map_find(&notes_by_address, address, maker);
    if (index == NO_INDEX) {
        if (notes_by_address.count == NOTES_MAX)
            engine_run_out();
        notes = notes ?: engine_allocate(NOTES_MAX * sizeof *notes);
        index = notes_by_address.count;
        engine_map_set(&notes_by_address, address, maker, index);
    }
    notes[index] = (struct charge_note){charge, true};
}

static bool take_note(uint64_t address, enum block_maker maker, struct massif_charge *out)
{
    uint32_t index = map_find(&notes_by_address, address, maker);
    if (index == NO_INDEX || !notes[index].is_live)
        return false;
    notes[index].is_live = false;
    *out = notes[index].charge;
    return true;
}

static struct massif_charge usual_charge(const struct live_block *block)
{
    uint64_t room = align_up(block->size_bytes, massif_options.room_step_bytes);
    return (struct massif_charge){block->size_bytes, room - block->size_bytes,
                                  massif_course_account(block->site)};
}

static struct massif_charge take_charge(const struct live_block *block)
{
    struct massif_charge charge;
    return take_note(block->address, MADE_BY_ALLOCATOR, &charge) ? charge : usual_charge(block);
}

static void apply(struct massif_charge charge, int64_t sign)
{
    massif_course_change(charge.account, sign * (int64_t)charge.bytes,
                         sign * (int64_t)(charge.slack_bytes + massif_options.admin_bytes));
}

static void add(struct massif_charge charge)
{
    if (charge.account == MASSIF_NO_ACCOUNT)
        return;
    apply(charge, 1);
    massif_course_note();
}

static void subtract(struct massif_charge charge)
{
    if (charge.account == MASSIF_NO_ACCOUNT)
        return;
    massif_course_note_peak();
    apply(charge, -1);
    massif_course_note();
}

/* As in Massif, a block keeps its room unless it outgrows that, and one that was ignored stays so.
 * If only the realloc is ignored, so is all that follows, and the old charge is never lifted. */
static void resize(struct massif_charge old, const struct live_block *block)
{
    if (old.account != MASSIF_NO_ACCOUNT && block->size_bytes < old.bytes)
        massif_course_note_peak();
    struct massif_charge usual = usual_charge(block), charge = usual;
    if (charge.bytes <= old.bytes + old.slack_bytes)
        charge.slack_bytes = old.bytes + old.slack_bytes - charge.bytes;
    if (old.account == MASSIF_NO_ACCOUNT)
        charge.account = MASSIF_NO_ACCOUNT;
    if (charge.slack_bytes != usual.slack_bytes || charge.account != usual.account)
        put_note(block->address, MADE_BY_ALLOCATOR, charge);
    if (charge.account != MASSIF_NO_ACCOUNT)
        apply(old, -1);
    add(charge);
}

static void moved(struct engine_thread *thread, const struct heap_block *old,
                  const struct heap_block *block)
{
    (void)old, (void)block;
    massif_thread(thread)->is_resizing = true;
}

static void allocated(struct engine_thread *thread, const struct heap_block *block)
{
    struct massif_thread *own = massif_thread(thread);
    massif_course_enter(thread);
    if (own->is_resizing)
        resize(own->resized, &block->live);
    else
        add(usual_charge(&block->live));
    own->is_resizing = false;
    massif_course_leave(thread);
}

static void released(struct engine_thread *thread, const struct heap_block *block,
                     const char *releaser)
{
    (void)releaser;
    struct massif_thread *own = massif_thread(thread);
    massif_course_enter(thread);
    if (own->is_resizing)
        own->resized = take_charge(&block->live);
    else
        subtract(take_charge(&block->live));
    massif_course_leave(thread);
    slots_give(&own->heap.slots, block->slot);
}

const struct allocator_client massif_blocks_client = {.bytes_after = 8,
                                                      .moved = moved,
                                                      .allocated = allocated,
                                                      .released = released,
                                                      .refused = allocator_warn_of_refusal};

void massif_blocks_add_own(struct engine_thread *thread, struct range bytes)
{
    uint32_t site = heap_site_here(thread, ALLOCATOR_PLACE);
    massif_course_enter(thread);
    struct massif_charge charge = {range_size(bytes), 0, massif_course_account(site)};
    put_note(bytes.start, MADE_BY_PROGRAM, charge);
    add(charge);
    massif_course_leave(thread);
}

void massif_blocks_remove_own(struct engine_thread *thread, uint64_t address)
{
    struct massif_charge charge;
    massif_course_enter(thread);
    if (take_note(address, MADE_BY_PROGRAM, &charge))
        subtract(charge);
    massif_course_leave(thread);
}
