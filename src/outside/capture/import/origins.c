#include "capture/import/origins.h"

#include "analysis/sites/frames.h"

enum {
    /* Between the allocator and the code that knows the type. Rust's library has many. */
    MOST_CALLS = 16
};

static uint32_t intern_text(const struct import *import, struct buffer *text)
{
    return strings_intern(&import->recording->strings, text->count ? buffer_text(text) : NULL);
}

static struct described_file *file_of(const struct namer *namer, const struct location *location)
{
    return known_module_describe(namer_module(namer, location->module));
}

static enum allocation_way way_of(enum allocator allocator)
{
    if (allocator == ALLOCATOR_POSIX_MEMALIGN || allocator >= ALLOCATOR_MMAP)
        return WAY_STORED;
    return allocator == ALLOCATOR_NEW         ? WAY_NEW
           : allocator == ALLOCATOR_NEW_ARRAY ? WAY_NEW_ARRAY
                                              : WAY_RETURNED;
}

bool origins_name_byte(const struct recording *recording, const struct namer *namer,
                       const struct site *site, uint64_t offset, struct named_byte *out)
{
    struct allocation_call calls[MOST_CALLS];
    struct allocation_facts facts = {calls, 0, way_of(site->allocator), site->total.bytes,
                                     site->total.blocks};
    for (uint32_t stack = site->stack; !stack_is_end(stack) && facts.call_count < MOST_CALLS;
         stack = recording->stacks.items[stack].caller) {
        const struct location *location = place_location(recording, (struct stack_place){stack, 0});
        calls[facts.call_count++] =
            (struct allocation_call){file_of(namer, location), location->offset};
    }
    return origin_name_in_block(&facts, offset, out);
}

static void name_in_block(const struct import *import, const struct ledger_site *raw,
                          struct value_origin *origin)
{
    struct recording *recording = import->recording;
    struct site site = {.stack = origin->stack,
                        .allocator = origin->allocator,
                        .total = {raw->total_bytes, raw->total_blocks}};
    SCOPED(named_byte_deinit) struct named_byte byte = {0};
    if (origin->offset < 0 ||
        !origins_name_byte(recording, import->namer, &site, origin->offset, &byte))
        return;
    const char *type = buffer_text(&byte.object);
    origin->object = intern_text(import, &byte.object);
    origin->path = intern_text(import, &byte.path);
    origin->object_offset = byte.offset;
    origin->is_padding = byte.is_padding;
    origin->element_plus_one = byte.element_plus_one;
    if (origin->path)
        origin->name =
            strings_format(&recording->strings, "%s%s",
                           after_prefix(type, "struct ") ?: after_prefix(type, "union ") ?: type,
                           buffer_text(&byte.path));
}

static void name_in_frame(struct import *import, const struct ledger_error *raw,
                          struct value_origin *origin)
{
    uint64_t frame = raw->origin_frame;
    struct recording *recording = import->recording;
    uint32_t location = namer_location(import->namer, frame);
    struct described_file *file = file_of(import->namer, &recording->locations.items[location]);
    SCOPED(named_byte_deinit) struct named_byte byte = {0};
    if (file && origin_name_in_frame(file, ledger_frame_address(frame), origin->offset,
                                     raw->origin_frame_bytes, &byte)) {
        frame = ledger_frame(ledger_frame_module(frame), byte.pc);
        origin->object = intern_text(import, &byte.object);
        origin->path = intern_text(import, &byte.path);
        origin->object_offset = byte.offset;
        origin->is_padding = byte.is_padding;
        origin->line = byte.line;
        origin->depth = byte.depth;
        origin->name = strings_format(&recording->strings, "%s%s", buffer_text(&byte.object),
                                      buffer_text(&byte.path));
    }
    origin->stack = origin->line
                        ? namer_declaration(import->namer, frame, origin->depth, origin->line)
                        : namer_lone_frame(import->namer, frame);
}

void origins_name_field(struct import *import, const struct ledger_error *raw,
                        struct memory_error *error)
{
    struct value_origin byte = {ORIGIN_HEAP, error->allocated_stack, error->allocator,
                                .offset = memory_error_offset(error)};
    /* Where a routine runs off the end of a block, it is after no field. */
    bool is_outside = (uint64_t)byte.offset >= error->block_bytes;
    if ((error->access != MEMORY_READ && error->access != MEMORY_WRITE) ||
        error->kind == MEMORY_UNINITIALISED || error->is_described ||
        (is_outside && (error->routine || error->system_call)))
        return;
    /* Blocks of other sizes may come from the same site. */
    struct ledger_site block = {.total_bytes = raw->block_bytes, .total_blocks = 1};
    name_in_block(import, &block, &byte);
    if (!byte.name || byte.is_padding)
        return;
    error->field = byte.name;
    error->field_type = byte.object;
    error->field_path = byte.path;
    error->field_element_plus_one = byte.element_plus_one;
}

struct value_origin origins_import(struct import *import, const struct ledger_error *raw)
{
    if (raw->origin_kind == ORIGIN_UNKNOWN)
        return (struct value_origin){0};
    struct value_origin origin = {.kind = raw->origin_kind, .offset = raw->origin_offset};
    if (origin.kind == ORIGIN_STACK) {
        name_in_frame(import, raw, &origin);
        return origin;
    }
    struct site site = import_site(import, raw->origin_site);
    origin.stack = site.stack;
    if (origin.kind == ORIGIN_HEAP) {
        origin.allocator = site.allocator;
        name_in_block(import, &import->ledger->sites[raw->origin_site], &origin);
    }
    return origin;
}
