/* Decides which type a block has, from the calls that allocated it. */
#include "types/origins/fields.h"
#include "types/origins/receivers.h"
#include "types/shape.h"
#include "types/spelling.h"

enum {
    COUNTS_BYTES = 16 /* of an Rc or Arc, before its value */
};

enum library_part {
    LIBRARY_NONE,
    LIBRARY_PASSES,    /* the request on, and does not know what it is for */
    LIBRARY_ALLOCATOR, /* of C++: it returns the elements */
    LIBRARY_ELEMENTS,  /* of Rust: they are of its type parameter T */
    LIBRARY_BOX,       /* the same, but some of its helpers have no parameter */
    LIBRARY_COUNTED,
};

/* One copy of RawVec's code may serve several types of one size, so its parameter is no proof. */
static const struct {
    const char *prefix;
    enum library_part part;
} library_parts[] = {
    {"std::allocator<", LIBRARY_ALLOCATOR},
    {"std::__new_allocator<", LIBRARY_ALLOCATOR},
    {"std::__1::allocator<", LIBRARY_ALLOCATOR},
    {"__gnu_cxx::new_allocator<", LIBRARY_ALLOCATOR},
    {"std::__1::__libcpp_", LIBRARY_PASSES},
    {"__rust_", LIBRARY_PASSES},
    {"__rustc::", LIBRARY_PASSES},
    {"__rdl_", LIBRARY_PASSES},
    {"alloc::alloc::", LIBRARY_PASSES},
    {"alloc::raw_vec::", LIBRARY_PASSES},
    {"core::ops::function::", LIBRARY_PASSES},
    {"std::alloc::", LIBRARY_PASSES},
    {"std::sys::alloc::", LIBRARY_PASSES},
    {"std::sys::pal::unix::alloc::", LIBRARY_PASSES},
    {"std::sys::unix::alloc::", LIBRARY_PASSES},
    {"alloc::boxed::", LIBRARY_BOX},
    {"alloc::vec::", LIBRARY_ELEMENTS},
    {"alloc::collections::vec_deque::", LIBRARY_ELEMENTS},
    {"alloc::rc::", LIBRARY_COUNTED},
    {"alloc::sync::", LIBRARY_COUNTED},
};

static void add_inlined(Dwarf_Die *scope, uint64_t pc, unsigned depth, struct die_vector *out)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if ((tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine) ||
            depth == DEEPEST_NESTING || dwarf_haspc(&child, pc) != 1)
            continue;
        add_inlined(&child, pc, depth + 1, out);
        if (tag == DW_TAG_inlined_subroutine)
            die_vector_push(out, child);
        return;
    }
}

/* The functions that make @call, innermost first. All but the last are inlined. */
static struct die_vector list_functions(struct allocation_call call)
{
    struct die_vector functions = {0};
    Dwarf_Die real;
    if (call.file && described_file_function(call.file, call.pc, &real)) {
        add_inlined(&real, call.pc, 0, &functions);
        die_vector_push(&functions, real);
    }
    return functions;
}

static enum library_part part_named(const char *function)
{
    for (size_t i = 0; i < ARRAY_COUNT(library_parts); i++)
        if (starts_with(function, library_parts[i].prefix))
            return library_parts[i].part;
    return LIBRARY_NONE;
}

static struct type *parameter_t(struct described_file *file, Dwarf_Die function)
{
    Dwarf_Die entries[] = {function, function, die_declaration(function)};
    die_follow(&function, DW_AT_abstract_origin, &entries[1]);
    for (size_t i = 0; i < ARRAY_COUNT(entries); i++)
        DIE_EACH_CHILD (child, &entries[i])
            if (dwarf_tag(&child) == DW_TAG_template_type_parameter &&
                strcmp(dwarf_diename(&child) ?: "", "T") == 0)
                return described_file_type_of(file, &child);
    return NULL;
}

/* NULL unless @function returns a pointer to some type. */
static struct type *result_target(struct described_file *file, Dwarf_Die *function)
{
    struct type *result = described_file_type_of(file, function);
    return result && result->kind == TYPE_POINTER ? type_target(result) : NULL;
}

/* Returns whether the function's caller is to be asked. */
static bool ask_library_function(struct described_file *file, Dwarf_Die *function,
                                 struct block_receiver *out)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    module_qualified_name(file->program.modules, function, &name);
    enum library_part part = part_named(buffer_text(&name));
    if (part == LIBRARY_ALLOCATOR && strcmp(dwarf_diename(function) ?: "", "allocate") == 0)
        out->type = result_target(file, function);
    else if (part >= LIBRARY_ELEMENTS)
        out->type = parameter_t(file, *function);
    if (out->type && part == LIBRARY_COUNTED)
        out->start = align_up(COUNTS_BYTES, type_alignment(out->type));
    return part == LIBRARY_PASSES || (part == LIBRARY_BOX && !out->type);
}

/* Parts of Rust's library come compiled, with a symbol and no debug information. */
static bool passes_by_symbol(struct allocation_call call)
{
    const char *name =
        call.file
            ? symbolizer_lookup(call.file->program.modules->symbolizer, call.pc).frames->function
            : NULL;
    return name && part_named(name + (*name == '<')) == LIBRARY_PASSES;
}

/* The elements that a standard library has asked for. It has no type if none has. */
static struct block_receiver ask_library(const struct allocation_facts *facts)
{
    struct block_receiver found = {0};
    for (size_t i = 0; i < facts->call_count; i++) {
        SCOPED(die_vector_deinit) struct die_vector functions = list_functions(facts->calls[i]);
        if ((!functions.count && !passes_by_symbol(facts->calls[i])) ||
            VECTOR_ANY(function, &functions,
                       !ask_library_function(facts->calls[i].file, function, &found)))
            break;
    }
    return found;
}

/* An inlined function has no instruction that returns, and its result may be in no variable. */
static void ask_inlined_result(struct block_trail *trail, struct allocation_call call,
                               uint64_t start)
{
    if (trail->is_stored || VECTOR_ANY(receiver, &trail->receivers, receiver->type))
        return;
    SCOPED(die_vector_deinit) struct die_vector functions = list_functions(call);
    for (size_t i = 0; i + 1 < functions.count; i++) {
        struct type *result = described_file_type_of(call.file, &functions.items[i]);
        if (!result || result->kind != TYPE_POINTER)
            return;
        if (!type_target(result))
            continue;
        if (block_trail_fits(trail, type_target(result), start))
            block_trail_add(trail, (struct block_receiver){type_target(result), start, false});
        return;
    }
}

static void follow_result(struct block_trail *trail)
{
    const struct allocation_facts *facts = trail->facts;
    bool goes_on = facts->way != WAY_STORED;
    for (size_t i = 0; goes_on && i < facts->call_count && facts->calls[i].file; i++) {
        uint64_t start = trail->returned;
        goes_on = block_trail_follow(trail, facts->calls[i]) && !trail->is_settled;
        if (!goes_on)
            ask_inlined_result(trail, facts->calls[i], start);
    }
}

/* Whether the blocks have room for a whole number of @receiver's type, and for more than one. */
static bool has_room_for_many(const struct allocation_facts *facts,
                              const struct block_receiver *receiver)
{
    uint64_t bytes = receiver->type->bytes, before = receiver->start * facts->total_blocks;
    return facts->total_bytes > before + bytes * facts->total_blocks &&
           (facts->total_bytes - before) % bytes == 0;
}

/* A struct is often followed by other data, or is the first part of a larger one. The code then
 * points just past it with something other than its own type. */
static bool is_array(const struct block_trail *trail, const struct block_receiver *first)
{
    struct type *type = first->type;
    if (trail->facts->way == WAY_NEW || !has_room_for_many(trail->facts, first))
        return false;
    if (trail->facts->way == WAY_NEW_ARRAY)
        return true;
    return (!first->start || first->start == trail->returned) && !shape_is_open(type) &&
           !type_is_polymorphic(type) &&
           !VECTOR_ANY(other, &trail->receivers,
                       other->start == first->start + type->bytes &&
                           !(other->type && type_holds(type, 0, other->type)));
}

static bool explains_byte(const struct block_trail *trail, const struct block_receiver *receiver)
{
    const struct allocation_facts *facts = trail->facts;
    struct type *type = receiver->type;
    if (!type_is_aggregate(type) || !type->bytes || receiver->start > trail->offset ||
        facts->total_bytes < (receiver->start + type->bytes) * facts->total_blocks ||
        (receiver->is_remote && !block_trail_fits(trail, type, receiver->start)))
        return false;
    return trail->offset - receiver->start < type->bytes || shape_is_open(type) ||
           is_array(trail, receiver);
}

/* One that fits exactly is doubted only by another such. */
static bool contradicts(const struct block_trail *trail, const struct block_receiver *chosen,
                        const struct block_receiver *other)
{
    if (!other->type || other->start < chosen->start ||
        (block_trail_fits(trail, chosen->type, chosen->start) &&
         !block_trail_fits(trail, other->type, other->start)))
        return false;
    uint64_t offset = other->start - chosen->start;
    if (offset && trail->offset - other->start >= other->type->bytes)
        return false;
    if (is_array(trail, chosen))
        offset %= chosen->type->bytes;
    return !type_holds(chosen->type, offset, other->type);
}

/* The outermost receiver that has the byte, unless another takes that memory for something else. */
static const struct block_receiver *choose_receiver(const struct block_trail *trail)
{
    const struct block_receiver *chosen = NULL;
    VECTOR_EACH (receiver, &trail->receivers)
        if (explains_byte(trail, receiver) &&
            (!chosen || receiver->start < chosen->start ||
             (receiver->start == chosen->start && receiver->type->bytes > chosen->type->bytes)))
            chosen = receiver;
    return chosen && !VECTOR_ANY(other, &trail->receivers, contradicts(trail, chosen, other))
               ? chosen
               : NULL;
}

static bool describe(struct typed_byte byte, bool is_in_array, struct named_byte *out)
{
    uint64_t element = byte.offset / byte.type->bytes;
    if (is_in_array)
        byte = (struct typed_byte){byte.type, byte.offset % byte.type->bytes, false};
    if ((byte.offset >= byte.type->bytes && !byte.runs_on) || !fields_find_own_type(&byte))
        return false;
    SCOPED(strings_deinit) struct strings names = {0};
    buffer_format(&out->object, "%s", strings_get(&names, spell_type(byte.type, &names)));
    out->element_plus_one = is_in_array ? element + 1 : 0;
    fields_describe(byte, out);
    return true;
}

bool origin_name_in_block(const struct allocation_facts *facts, uint64_t offset,
                          struct named_byte *out)
{
    if (!facts->total_blocks)
        return false;
    struct block_receiver elements = ask_library(facts);
    if (elements.type)
        return elements.type->bytes && offset >= elements.start &&
               describe((struct typed_byte){elements.type, offset - elements.start, false},
                        has_room_for_many(facts, &elements), out);
    SCOPED(block_trail_deinit) struct block_trail trail = {facts, .offset = offset};
    follow_result(&trail);
    const struct block_receiver *chosen = choose_receiver(&trail);
    if (!chosen)
        return false;
    bool runs_on =
        shape_is_open(chosen->type) && !block_trail_fits(&trail, chosen->type, chosen->start);
    return describe((struct typed_byte){chosen->type, offset - chosen->start, runs_on},
                    is_array(&trail, chosen), out);
}
