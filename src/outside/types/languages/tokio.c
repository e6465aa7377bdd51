#include "types/languages/tokio.h"

#include "types/languages/rust_async.h"
#include "types/languages/storage.h"
#include "types/pointers.h"
#include "types/variants.h"

enum {
    TASK_IS_RUNNING = 1, /* a bit of the header's first word */
};

/* All tasks with one vtable. */
struct task_kind {
    bool is_asked;
    struct type *cell, *future; /* NULL if it is no task's vtable */
    struct member stage;
    struct type_shape *shape;
};

bool tokio_is_task(struct type *type)
{
    return type->kind == TYPE_STRUCT &&
           strcmp(type_name(type), "tokio::runtime::task::core::Header") == 0;
}

/* The vtable has a function `poll<F, S>`, and the task is a `Cell<F, S>`. */
static struct type *find_cell(struct walk *walk, uint64_t poll)
{
    Dwarf_Die function;
    struct typed_module *module = program_module(&walk->program, poll);
    if (!module || !module_function(module, poll, &function))
        return NULL;
    SCOPED(buffer_deinit) struct buffer name = {0};
    Dwarf_Die declaration = die_declaration(function);
    module_qualified_name(module, &declaration, &name);
    const char *arguments = after_prefix(buffer_text(&name), "tokio::runtime::task::raw::poll<");
    if (!arguments)
        return NULL;
    AUTO(free) char *cell = memory_format("tokio::runtime::task::core::Cell<%s", arguments);
    const struct type_definition *found = module_definition(module, name_key(0, cell), true);
    return found && found->key ? program_type(&walk->program, module, found->die) : NULL;
}

/* The runtime's own links add nothing to a path, and the future adds the name of its function. */
static struct type_shape *task_shape(struct walk *walk, const struct task_kind *kind)
{
    SCOPED(buffer_deinit) struct buffer function = {0};
    rust_async_append_function(walk, kind->future, &function);
    struct value_place task = shape_start(walk);
    for (const char *const *name = WORDS("header", "trailer", "scheduler"); *name; name++)
        shape_add(place_part(task, type_field(kind->cell, *name)));
    task.text = strings_format(&walk->texts, ".<task %s>", buffer_text(&function));
    shape_add(place_part(task, kind->stage));
    return task.shape;
}

static const struct task_kind *kind_of(struct walk *walk, uint32_t object)
{
    const struct target *target = walk->program.target;
    if (walk_size(walk, object) < walk->task_header->bytes)
        return NULL;
    uint64_t address = walk->graph->addresses.items[object];
    uint64_t vtable = target_word(target, address + walk->task_vtable.offset);
    if (!program_module(&walk->program, vtable))
        return NULL;
    struct task_kind *kind = walk_memo(walk, ASK_TASK, vtable, sizeof *kind);
    if (!kind->is_asked) {
        kind->is_asked = true;
        uint64_t poll = type_field(type_target(walk->task_vtable.type), "poll").offset;
        kind->cell = find_cell(walk, target_word(target, vtable + poll));
        kind->future = type_argument(kind->cell, 0);
        /* The enum is within several cells, each of one member. */
        kind->stage = type_field(kind->cell, "stage");
        for (unsigned depth = 0; depth < DEEPEST_NESTING && kind->stage.type &&
                                 type_members(kind->stage.type)->count == 1;
             depth++) {
            kind->stage.offset += kind->stage.type->members.items->offset;
            kind->stage.type = kind->stage.type->members.items->type;
        }
        if (kind->future && kind->stage.type)
            kind->shape = task_shape(walk, kind);
    }
    return kind->shape && kind->cell->bytes <= walk_size(walk, object) ? kind : NULL;
}

static uint32_t name_task(struct walk *walk, const struct task_kind *kind, uint64_t address)
{
    const struct enum_variant *stage =
        variants_read(kind->stage.type, address + kind->stage.offset);
    bool is_finished = !stage || strcmp(stage->value.name, "Running") != 0;
    SCOPED(buffer_deinit) struct buffer name = {0};
    buffer_format(&name, "task ");
    if (is_finished || target_word(walk->program.target, address) & TASK_IS_RUNNING) {
        rust_async_append_function(walk, kind->future, &name);
        buffer_format(&name, is_finished ? ", finished" : ", running");
    } else {
        address += kind->stage.offset + type_field(stage->value.type, "__0").offset;
        rust_async_append_state(walk, kind->future, address, &name);
    }
    return strings_intern(&walk->texts, buffer_text(&name));
}

static void list_task_values(struct walk *walk, const struct edge_source *source,
                             const struct view *view, struct range extent,
                             struct held_value_vector *out)
{
    (void)view, (void)extent;
    struct member stage = kind_of(walk, source->object)->stage;
    const struct enum_variant *now = variants_read(stage.type, source->address + stage.offset);
    if (now && strcmp(now->value.name, "Running") == 0)
        stage.type = now->value.type;
    held_value_vector_push(out, (struct held_value){.type = stage.type, .offset = stage.offset});
}

static bool claim_task(struct walk *walk, uint32_t object)
{
    if (walk_view_of(walk, object)->list_values == list_task_values)
        return true;
    const struct task_kind *kind = kind_of(walk, object);
    if (!kind)
        return false;
    uint32_t name = name_task(walk, kind, walk->graph->addresses.items[object]);
    struct view *view = walk_view(walk, kind, ROLE_NODE, name);
    *view = (struct view){.number = view->number,
                          .rank = RANK_STORAGE,
                          .name = name,
                          .shape = kind->shape,
                          .list_values = list_task_values};
    return walk_claim(walk, object, view, (struct range){0}, false);
}

void tokio_follow_task(struct walk *walk, const struct pointer *pointer)
{
    if (!walk->task_header) {
        walk->task_vtable = type_field(pointer->type, "vtable");
        if (!walk->task_vtable.type || walk->task_vtable.type->kind != TYPE_POINTER)
            return;
        walk->task_header = pointer->type;
    }
    if (!pointer->offset && claim_task(walk, edge_object(*pointer->edge)))
        walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
}

void tokio_find_other_tasks(struct walk *walk)
{
    for (uint32_t object = 0; walk->task_header && object < heap_graph_count(walk->graph); object++)
        if (walk_view_of(walk, object)->rank < RANK_LIKELY && claim_task(walk, object))
            walk_finish_visits(walk);
}

/* A channel's queue is a list of blocks. The shape of their view has one slot, for the array of
 * messages, and these are its fields. An extent starts at the number of the next message to be
 * received: those before it are gone, though they are still marked as ready. */
enum {
    FIRST_NUMBER_AT,
    READY_BITS_AT,
    NEXT_BLOCK_AT,
    MESSAGE_COUNT
};

/* A bit for each message of the block that has been sent and not received. */
static uint64_t waiting_messages(struct walk *walk, const struct edge_source *source,
                                 const struct slot *array, struct range extent)
{
    uint64_t first, ready;
    if (!walk_read(walk, source, array->fields[FIRST_NUMBER_AT], 8, &first) ||
        !walk_read(walk, source, array->fields[READY_BITS_AT], 8, &ready))
        return 0;
    uint64_t gone = min_u64(extent.start - min_u64(first, extent.start), 63);
    return (ready & ((UINT64_C(1) << array->fields[MESSAGE_COUNT]) - 1)) >> gone << gone;
}

static void own_block(struct walk *walk, struct spot spot, uint64_t field, const struct view *view,
                      struct range extent, uint32_t text)
{
    uint32_t edge = spot_edge(spot, field);
    if (edge == NO_INDEX || walk_edge_offset(walk, spot.source, edge))
        return;
    uint32_t object = edge_object(spot.source->edges[edge]);
    const struct slot *array = view->shape->slots.items;
    if (walk_size(walk, object) >= array->offset + array->bytes &&
        walk_claim(walk, object, view, extent, false))
        walk_label_owner(walk, &spot.source->edges[edge], &spot.source->labels[edge], text);
}

static void visit_block(struct walk *walk, const struct edge_source *source,
                        const struct view *view, struct range extent)
{
    const struct slot *array = view->shape->slots.items;
    for (uint64_t bits = waiting_messages(walk, source, array, extent); bits; bits &= bits - 1)
        walk_shape(walk, source, array->inner,
                   array->offset + __builtin_ctzll(bits) * view->stride);
    own_block(walk, (struct spot){source, 0, 0}, array->fields[NEXT_BLOCK_AT], view, extent,
              TEXT_NOTHING);
}

static void list_messages(struct walk *walk, const struct edge_source *source,
                          const struct view *view, struct range extent,
                          struct held_value_vector *out)
{
    const struct slot *array = view->shape->slots.items;
    for (uint64_t bits = waiting_messages(walk, source, array, extent); bits; bits &= bits - 1)
        held_value_vector_push(
            out, (struct held_value){"message", (struct type *)array->details,
                                     array->offset + __builtin_ctzll(bits) * view->stride, 0});
}

static struct view *block_view(struct walk *walk, struct type *queue)
{
    struct type *block = type_argument(type_field(queue, "head").type, 0);
    struct type *message = type_argument(queue, 0);
    struct member values = type_field(block, "values");
    if (!message || !message->bytes || !values.type || values.type->bytes / message->bytes > 32)
        return NULL;
    struct view *view = storage_view(walk, queue, ROLE_NODE, "block");
    if (view->shape)
        return view;
    struct value_place start = shape_start(walk);
    view->shape = start.shape;
    view->stride = message->bytes;
    view->visit = visit_block;
    view->list_values = list_messages;
    struct type_shape *inner = shape_of(walk, message, TEXT_ELEMENT);
    struct slot *array = shape_add_slot(place_part(start, values), NULL);
    array->inner = inner;
    array->details = message;
    array->fields[FIRST_NUMBER_AT] = type_field(block, "start_index").offset;
    array->fields[READY_BITS_AT] = type_field(block, "ready_slots").offset;
    array->fields[NEXT_BLOCK_AT] = type_field(block, "next").offset;
    array->fields[MESSAGE_COUNT] = values.type->bytes / message->bytes;
    return view;
}

static void follow_queue(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t next;
    if (!slot->view)
        slot->view = block_view(walk, slot->type);
    if (!slot->view || !spot_word(walk, spot, slot->fields[1], &next))
        return;
    own_block(walk, spot, slot->fields[0], slot->view, (struct range){next, next}, slot->text);
    own_block(walk, spot, slot->fields[2], slot->view, (struct range){next, next}, slot->text);
}

/* A buffer shows a part of its block. `data` is a number, the block's own address with a flag, or
 * a count of owners that has the block's address too. */
static void follow_buffer(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint32_t edge = spot_edge(spot, slot->fields[0]), shared = spot_edge(spot, slot->fields[2]);
    uint64_t length;
    if (edge == NO_INDEX || !spot_word(walk, spot, slot->fields[1], &length))
        return;
    const struct view *view = storage_array_view(walk, (struct type *)slot->details, ROLE_BUFFER);
    uint32_t object = edge_object(spot.source->edges[edge]);
    if (length <= walk_size(walk, object))
        walk_claim(walk, object, view, range_at(0, walk_size(walk, object)),
                   spot.source->is_local || walk_edge_offset(walk, spot.source, edge));
    object = storage_own(walk, slot, spot, slot->fields[0], view, range_at(0, length));
    if (object == NO_INDEX || shared == NO_INDEX ||
        edge_object(spot.source->edges[shared]) == object)
        return;
    struct edge_source counts = walk_source(walk, edge_object(spot.source->edges[shared]));
    for (uint32_t i = 0; i < counts.count; i++) {
        if (edge_object(counts.edges[i]) != object)
            continue;
        view = storage_view(walk, slot->type, ROLE_NODE, "counts");
        if (storage_own(walk, slot, spot, slot->fields[2], view, (struct range){0}) != NO_INDEX)
            walk_label_owner(walk, &counts.edges[i], &counts.labels[i], TEXT_NOTHING);
    }
}

static bool add_buffer(struct value_place place)
{
    struct type *pointer = type_field(place.type, "ptr").type;
    if (pointer && pointer->kind != TYPE_POINTER)
        pointer = type_field(pointer, "pointer").type;
    struct type *byte = pointer && pointer->kind == TYPE_POINTER ? type_target(pointer) : NULL;
    struct slot *slot =
        byte ? shape_add_with_fields(place, follow_buffer, WORDS("ptr", "len", "data")) : NULL;
    if (slot)
        slot->details = byte;
    return slot;
}

bool tokio_add(struct value_place place)
{
    const char *name = type_name(place.type);
    if (starts_with(name, "tokio::sync::mpsc::list::Rx<"))
        return shape_add_with_fields(place, follow_queue, WORDS("head", "index", "free_head"));
    return (strcmp(name, "bytes::bytes::Bytes") == 0 ||
            strcmp(name, "bytes::bytes_mut::BytesMut") == 0) &&
           add_buffer(place);
}
