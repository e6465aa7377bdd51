/* `monitor where`: what an address is. */
#include <inttypes.h>

#include "capture/gdb/monitor.h"
#include "capture/import/profile.h"
#include "report/stack_text.h"
#include "target/frames.h"
#include "target/thread_locals.h"

enum {
    BLOCK_FRAMES = 10,
    BESIDE_BYTES = 32, /* so far after a variable, an address is still described by it */
};

static void append_thread(const struct target_thread *thread, struct buffer *out)
{
    text_format_safe(out, "thread %d \"%s\"", thread->tid, thread->name);
}

/* @offset counts from the variable's start. */
static void append_variable(const char *name, uint64_t bytes, uint64_t offset, struct buffer *out)
{
    text_format_safe(out, "%s %s the variable %s, of %s, ",
                     text_counted(offset < bytes ? offset : offset - bytes, "byte").text,
                     offset < bytes ? "inside" : "after", name, text_counted(bytes, "byte").text);
}

static bool append_local_of(struct debuggee *debuggee, const struct target_module *module,
                            const struct target_frame *frame, uint64_t address, struct buffer *out)
{
    struct module_outline *outline = known_module_outline(
        module_cache_open_loaded(&debuggee->live->cache, module, debuggee->search));
    int64_t offset = (int64_t)(address - frame->stack.end);
    for (int64_t at = offset; outline && at >= offset - BESIDE_BYTES; at--) {
        SCOPED(buffer_deinit) struct buffer sharers = {0};
        struct declaration local = outline_name_local(outline, frame->pc - module->bias,
                                                      (struct frame_part){at, 1}, &sharers);
        if (local.name && local.span.bytes) {
            append_variable(local.name, local.span.bytes, offset - local.span.start, out);
            text_format_safe(out, "a local of %s, ", local.function ?: "a function");
            if (local.file && local.line)
                text_format_safe(out, "declared at %s:%u, ", path_base(local.file), local.line);
            return true;
        }
        if (sharers.count) {
            text_format_safe(out, "%s a slot that these variables share: %s, ",
                             at == offset ? "in" : "just after", buffer_text(&sharers));
            return true;
        }
    }
    return false;
}

static void append_local(struct debuggee *debuggee, const struct target *target,
                         const struct target_module_vector *modules, uint64_t address,
                         struct buffer *out)
{
    SCOPED(target_frame_vector_deinit) struct target_frame_vector frames = {0};
    target_list_frames(target, modules, &frames);
    VECTOR_EACH (frame, &frames) {
        struct range bytes = frame->stack;
        bytes.start -= frame->is_interrupted && range_size(bytes) ? RED_ZONE_BYTES : 0;
        if (frame->module != NO_INDEX && range_contains(bytes, address) &&
            append_local_of(debuggee, &modules->items[frame->module], frame, address, out))
            return;
    }
}

static bool find_global(struct symbolizer *symbolizer, uint64_t offset, struct variable *out)
{
    for (uint64_t back = 0; back <= BESIDE_BYTES; back++)
        if (symbolizer_variable(symbolizer, offset - back, out))
            return true;
    return false;
}

static bool append_thread_place(struct debuggee *debuggee, const struct target *target,
                                const struct target_module_vector *modules, uint64_t address,
                                struct buffer *out)
{
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector blocks = {0};
    target_list_thread_locals(target, modules, &blocks);
    const struct thread_locals *block =
        VECTOR_FIND(each, &blocks, range_contains(each->range, address));
    if (block) {
        text_format_safe(out, "among the thread-local variables of %s, in ",
                         path_base(modules->items[block->module].path));
        append_thread(&target->threads.items[block->thread], out);
        return true;
    }
    /* Neighbouring stacks may be one mapping, and then the nearest pointer below decides. */
    const struct target_mapping *mapping = target_find_mapping(target, address);
    const struct target_thread *owner = NULL;
    VECTOR_EACH (thread, &target->threads)
        if (mapping && range_contains(mapping->range, thread->registers.rsp) &&
            (!owner || address - (thread->registers.rsp - RED_ZONE_BYTES) <
                           address - (owner->registers.rsp - RED_ZONE_BYTES)))
            owner = thread;
    if (!owner)
        return false;
    uint64_t sp = owner->registers.rsp;
    append_local(debuggee, target, modules, address, out);
    buffer_format(out, "in the stack of ");
    append_thread(owner, out);
    buffer_format(out, ", %s %s its stack pointer",
                  text_counted(address < sp ? sp - address : address - sp, "byte").text,
                  address < sp ? "below" : "above");
    return true;
}

static void append_module_place(struct debuggee *debuggee, const struct target *target,
                                const struct target_module *module, uint64_t address,
                                struct buffer *out)
{
    struct symbolizer *symbolizer =
        module_cache_open_loaded(&debuggee->live->cache, module, debuggee->search)->symbolizer;
    const struct target_mapping *mapping = target_find_mapping(target, address);
    uint64_t offset = address - module->bias;
    struct variable variable;
    const char *function = symbolizer && mapping && mapping->executable
                               ? symbolizer_lookup(symbolizer, offset).frames->function
                               : NULL;
    if (symbolizer && (function ? symbolizer_variable(symbolizer, offset, &variable)
                                : find_global(symbolizer, offset, &variable)))
        append_variable(variable.name, variable.size_bytes, offset - variable.start, out);
    else if (function)
        text_format_safe(out, "in the function %s, ", function);
    text_format_safe(out, "in %s", module->path);
}

void monitor_append_place(struct monitor *monitor, const struct target *target,
                          const struct target_module_vector *modules, uint64_t address,
                          struct buffer *out)
{
    const struct target_mapping *mapping = target_find_mapping(target, address);
    const struct ledger_layout *layout = &monitor->debuggee->live->watched->ledger->header->layout;
    uint32_t module = target_module_find(modules, address);
    if (module != NO_INDEX)
        append_module_place(monitor->debuggee, target, &modules->items[module], address, out);
    else if (!mapping)
        buffer_format(out, "not mapped");
    else if (range_contains(layout->own_heap, address))
        buffer_format(out, "in the heap, but in no live or lately freed block");
    else if (!append_thread_place(monitor->debuggee, target, modules, address, out))
        text_format_safe(out, "%s inside a mapping of %s (%c%c%c%s%s)",
                         text_counted(address - mapping->range.start, "byte").text,
                         text_counted(range_size(mapping->range), "byte").text,
                         mapping->readable ? 'r' : '-', mapping->writable ? 'w' : '-',
                         mapping->executable ? 'x' : '-', *mapping->path ? ", " : "",
                         mapping->path);
}

static void append_position(const struct ledger_error *place, uint64_t address, struct buffer *out)
{
    uint64_t offset = address - place->block_address;
    bool is_before = address < place->block_address;
    bool is_after = !is_before && offset && offset >= place->block_bytes;
    uint64_t distance = is_before ? -offset : is_after ? offset - place->block_bytes : offset;
    buffer_format(out, "0x%" PRIx64 " is %s %s a %s block of %s.\n", address,
                  text_counted(distance, "byte").text,
                  is_before  ? "before"
                  : is_after ? "after"
                             : "inside",
                  place->freed_site ? "freed" : "live",
                  text_counted(place->block_bytes, "byte").text);
}

static struct error *describe_block(const struct monitor *monitor, struct ledger_error *place,
                                    struct buffer *out)
{
    struct watched *watched = monitor->debuggee->live->watched;
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = NULL;
    struct error *error = ledger_copy_create(watched->ledger, &copy);
    if (error)
        return error;
    watched_open_new_modules(watched);
    bool is_freed = place->freed_site;
    if (watched->modules.count < copy->counts[LEDGER_MODULES] ||
        !ledger_site_is_sound(copy, place->allocated_site) ||
        copy->sites[place->allocated_site].allocator == ALLOCATOR_PLACE ||
        (is_freed && !ledger_site_is_sound(copy, place->freed_site)))
        return error_new("the block's stacks cannot be read");
    AUTO(recording_destroy) struct recording *recording = recording_create();
    profile_describe_process(recording, &copy->header);
    monitor_date_recording(monitor, recording);
    struct import import = import_init(recording, copy, &watched->modules);
    struct site allocated = import_site(&import, place->allocated_site);
    uint32_t freed_stack = is_freed ? import_site(&import, place->freed_site).stack : 0;
    import_deinit(&import);

    const struct report_style style = {0};
    SCOPED(page_deinit) struct page page = page_init(recording, &style);
    if (is_freed) {
        place->releaser[sizeof place->releaser - 1] = '\0';
        page_plain(&page, "  Freed by %s:\n", page_safe(&page, place->releaser));
        stack_text_print_whole(&page, freed_stack, BLOCK_FRAMES);
    }
    page_plain(&page, "  Allocated");
    stack_text_origin_whole(&page, allocated.stack, allocated.allocator);
    page_plain(&page, ":\n");
    stack_text_print_site(&page, allocated.stack, BLOCK_FRAMES);
    monitor_append_page(&page, out);
    return NULL;
}

struct error *monitor_locate(struct monitor *monitor, uint64_t address, struct buffer *out)
{
    struct debuggee *debuggee = monitor->debuggee;
    if (debuggee_order(debuggee, (struct debug_order){ORDER_LOCATE, .address = address}))
        return error_new("the process does not answer");
    struct ledger_error place = debuggee->data.place;
    if (place.allocated_site && debuggee->live) {
        append_position(&place, address, out);
        return describe_block(monitor, &place, out);
    }
    AUTO(target_destroy) struct target *target = NULL;
    struct error *error = debuggee_open_target(debuggee, &target);
    if (error)
        return error;
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_modules(target, &modules);
    buffer_format(out, "0x%" PRIx64 " is ", address);
    monitor_append_place(monitor, target, &modules, address, out);
    buffer_format(out, ".\n");
    return NULL;
}
