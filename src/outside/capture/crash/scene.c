#include "capture/crash/scene.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "ledger/layout/command.h"
#include "names/elf/elf_file.h"
#include "unwind/step.h"

enum {
    MOST_STEPS = 1 << 23, /* a stack of 128 MB that is full of the smallest frames */
    MOST_SIGNAL_FRAMES = 256,
    WINDOW_BYTES = 64 << 10,
    KNOWN_ROWS = 64,
    LONGEST_TEXT_BYTES = 600,
    /* The processor sets this flag for a fault, so that the instruction can be tried again. */
    RESUME_FLAG = 0x10000,
    SYSTEM_CALL_OPCODE = 0x050f,
};

/* The processor's numbers for its exceptions. */
enum {
    VECTOR_DIVIDE = 0,
    VECTOR_OPCODE = 6,
    VECTOR_STACK = 12,
    VECTOR_PROTECTION = 13,
    VECTOR_PAGE = 14,
    VECTOR_X87 = 16,
    VECTOR_ALIGNMENT = 17,
    VECTOR_SIMD = 19,
};

/* A stack that has run out has hundreds of thousands of frames, so a walk reads it in large pieces
 * and remembers the rules of its few functions. */
struct scene_walk {
    struct crash_scene *scene;
    struct range window;
    uint8_t bytes[WINDOW_BYTES];
    struct {
        uint64_t pc;
        struct cfi_row row;
    } rows[KNOWN_ROWS];
};

static bool read_word(const void *context, uint64_t address, uint64_t *out)
{
    struct scene_walk *walk = (struct scene_walk *)context;
    if (!range_contains(walk->window, address) || walk->window.end - address < sizeof *out) {
        uint64_t start = align_down(address, PAGE_BYTES);
        walk->window =
            range_at(start, target_read(walk->scene->target, start, walk->bytes, WINDOW_BYTES));
        if (!range_contains(walk->window, address) || walk->window.end - address < sizeof *out)
            return false;
    }
    memcpy(out, walk->bytes + (address - walk->window.start), sizeof *out);
    return true;
}

static const struct cfi_row *find_row(struct scene_walk *walk, uint64_t pc)
{
    size_t place = hash_u64(pc) % KNOWN_ROWS;
    if (!pc || walk->rows[place].pc != pc) {
        bool has_row = target_unwinder_row(walk->scene->code.unwinder, pc, &walk->rows[place].row);
        walk->rows[place].pc = has_row ? pc : 0;
    }
    return walk->rows[place].pc ? &walk->rows[place].row : NULL;
}

/* Only a handler that has asked for it gets a siginfo_t, but each gets the processor's own words.
 * This does with those what the kernel does. */
static struct scene_fault fault_of_trap(const struct target *target, uint64_t vector,
                                        uint64_t error_code, uint64_t address)
{
    static const struct scene_fault kinds[] = {
        [VECTOR_DIVIDE] = {SIGFPE, FPE_INTDIV},   [VECTOR_OPCODE] = {SIGILL, ILL_ILLOPN},
        [VECTOR_STACK] = {SIGBUS, SI_KERNEL},     [VECTOR_PROTECTION] = {SIGSEGV, SI_KERNEL},
        [VECTOR_X87] = {SIGFPE, FPE_FLTUNK},      [VECTOR_SIMD] = {SIGFPE, FPE_FLTUNK},
        [VECTOR_ALIGNMENT] = {SIGBUS, BUS_ADRALN}};
    if (vector != VECTOR_PAGE)
        return vector < ARRAY_COUNT(kinds) ? kinds[vector] : (struct scene_fault){0};
    const struct target_mapping *mapping = target_find_mapping(target, address);
    bool is_allowed = mapping && (error_code & PAGE_FAULT_WAS_FETCH   ? mapping->executable
                                  : error_code & PAGE_FAULT_WAS_WRITE ? mapping->writable
                                                                      : mapping->readable);
    if (is_allowed && mapping->inode)
        return (struct scene_fault){SIGBUS, BUS_ADRERR, address, .error_code = error_code};
    return (struct scene_fault){SIGSEGV, mapping ? SEGV_ACCERR : SEGV_MAPERR, address,
                                .error_code = error_code};
}

static bool is_after_system_call(const struct crash_scene *scene)
{
    uint16_t opcode = 0;
    target_read(scene->target, scene->signal.registers[CFI_RIP] - sizeof opcode, &opcode,
                sizeof opcode);
    return opcode == SYSTEM_CALL_OPCODE;
}

/* The fault at the instruction where the thread is, if there is one. */
static struct scene_fault find_own_fault(const struct crash_scene *scene)
{
    const struct ledger_signal *signal = &scene->signal;
    int number = (int)signal->number;
    struct scene_fault fault = {0};
    if (number != SIGSEGV && number != SIGBUS && number != SIGFPE && number != SIGILL &&
        number != SIGTRAP)
        return fault;
    struct scene_fault last =
        fault_of_trap(scene->target, signal->trap_number, signal->error_code, signal->trap_address);
    if (signal->code == SI_KERNEL && number == SIGSEGV && signal->trap_number == VECTOR_PAGE) {
        fault = last; /* There was no room on the stack to call its handler. */
    } else if (signal->code > 0) {
        fault = (struct scene_fault){number, signal->code, signal->address,
                                     .error_code = signal->error_code};
    } else if (scene_is_self_sent(scene) && last.signal == number && !is_after_system_call(scene)) {
        /* A handler has raised its own signal, which has come as the handler returned. */
        fault = last;
        fault.was_caught = true;
    }
    memcpy(fault.registers, signal->registers, sizeof fault.registers);
    return fault;
}

/* A crash handler mostly ends with abort or raise, and some send the very siginfo of the fault. */
static void consider_signal_frame(struct crash_scene *scene, uint64_t context_address)
{
    ucontext_t context;
    size_t bytes = offsetof(ucontext_t, uc_mcontext.fpregs);
    const greg_t *slots = context.uc_mcontext.gregs;
    if (scene->fault.was_caught ||
        target_read(scene->target, context_address, &context, bytes) != bytes ||
        !(slots[REG_EFL] & RESUME_FLAG))
        return;
    struct scene_fault caught =
        fault_of_trap(scene->target, slots[REG_TRAPNO], slots[REG_ERR], slots[REG_CR2]);
    bool is_cause = scene->fault.signal ? is_after_system_call(scene) : scene_is_self_sent(scene);
    if (!caught.signal || !is_cause)
        return;
    dwarf_registers_from_context(caught.registers, &context);
    caught.frame = scene->pcs.count;
    caught.was_caught = true;
    scene->fault = caught;
    scene->outermost_sp = scene->largest_frame_bytes = 0;
}

/* After a call to what is no code, the return address shows who made it. */
static void undo_wild_call(struct crash_scene *scene, struct unwind_frame *frame)
{
    uint64_t top = target_word(scene->target, frame->registers[CFI_RSP]);
    if (!frame->interrupted || code_contains(&scene->code, frame->registers[CFI_RIP]) ||
        !code_is_return_address(&scene->code, top))
        return;
    frame->interrupted = false;
    frame->registers[CFI_RIP] = top;
    frame->registers[CFI_RSP] += sizeof top;
}

static void measure_frame(struct crash_scene *scene, uint64_t sp, uint64_t caller_sp)
{
    if (caller_sp <= sp || (scene->outermost_sp && scene->outermost_sp != sp))
        return;
    scene->outermost_sp = caller_sp;
    if (caller_sp - sp > scene->largest_frame_bytes && scene->pcs.count) {
        scene->largest_frame_bytes = caller_sp - sp;
        scene->largest_frame = scene->pcs.count - 1;
    }
}

/* Returns how the stack ends. */
static uint32_t walk_frames(struct scene_walk *walk)
{
    struct crash_scene *scene = walk->scene;
    const struct other_memory memory = {read_word, walk};
    struct unwind_frame frame = {.interrupted = true, .other = &memory};
    memcpy(frame.registers, scene->signal.registers, sizeof frame.registers);
    for (unsigned steps = 0, handlers = 0; steps < MOST_STEPS && handlers < MOST_SIGNAL_FRAMES;
         steps++) {
        undo_wild_call(scene, &frame);
        uint64_t pc = unwind_frame_pc(&frame), sp = frame.registers[CFI_RSP];
        const struct cfi_row *row = find_row(walk, pc);
        if (!row && !frame.interrupted && !code_contains(&scene->code, pc))
            return STACK_BROKEN;
        /* The return address of a handler is the first instruction of the signal trampoline. */
        if (!range_contains(scene->layout.tracker, pc))
            u64_vector_push(&scene->pcs, pc + (row && row->is_signal_frame));
        enum unwind_result result = row ? unwind_step(&frame, row) : UNWIND_BROKEN;
        if (result != UNWIND_STEPPED)
            return result == UNWIND_OUTERMOST ? STACK_COMPLETE : STACK_BROKEN;
        if (row->is_signal_frame) {
            consider_signal_frame(scene, sp);
            handlers++;
        } else {
            measure_frame(scene, sp, frame.registers[CFI_RSP]);
        }
    }
    return STACK_CUT;
}

static void list_frames(struct crash_scene *scene)
{
    AUTO(free) struct scene_walk *walk = NEW(struct scene_walk);
    walk->scene = scene;
    scene->end = walk_frames(walk);
    if (scene->pcs.count <= scene->fault.frame)
        u64_vector_push(&scene->pcs, (scene->fault.signal ? scene->fault.registers
                                                          : scene->signal.registers)[CFI_RIP]);
}

bool scene_init(struct crash_scene *scene, const struct ledger *ledger, struct module_cache *cache)
{
    const struct ledger_header *header = ledger->header;
    *scene = (struct crash_scene){.cache = cache,
                                  .layout = header->layout,
                                  .signal = header->ending.signal,
                                  .pid = (pid_t)header->pid,
                                  .tid = (pid_t)header->ending.tid,
                                  .thread_pointer = header->ending.thread_pointer};
    scene->signal.routine[sizeof scene->signal.routine - 1] = '\0';
    if (!header->has_ended || header->has_other_pids || !scene->signal.number ||
        scene->signal.number >= NSIG)
        return false;
    error_destroy(target_open_process(scene->tid, &scene->target));
    if (!scene->target)
        return false;
    code_init(&scene->code, scene->target);
    /* The thread's ID came from the program, and the process may be closed to dowse. */
    if (!scene->code.modules.count ||
        !VECTOR_ANY(mapping, &scene->target->mappings,
                    mapping->shared && mapping->inode == ledger->inode))
        return false;
    VECTOR_EACH (module, &scene->code.modules)
        if (header->probe != PROBE_TRACKER && ends_with(module->path, "/" ENGINE_FILE_NAME))
            scene->target->engine_address = module->range.start;
    scene->fault = find_own_fault(scene);
    list_frames(scene);
    return true;
}

void scene_deinit(struct crash_scene *scene)
{
    u64_vector_deinit(&scene->pcs);
    if (!scene->target)
        return;
    code_deinit(&scene->code);
    target_destroy(scene->target);
}

struct known_module *scene_module(const struct crash_scene *scene, uint64_t address,
                                  uint64_t *offset)
{
    uint32_t index = target_module_find(&scene->code.modules, address);
    *offset = address;
    if (index == NO_INDEX)
        return NULL;
    const struct target_module *module = &scene->code.modules.items[index];
    *offset -= module->bias;
    return module_cache_open_loaded(scene->cache, module, scene->cache->search);
}

const char *scene_function(const struct crash_scene *scene, uint64_t pc)
{
    const struct known_module *module = scene_module(scene, pc, &pc);
    if (!module || !module->symbolizer)
        return NULL;
    struct code_place place = symbolizer_lookup(module->symbolizer, pc);
    return place.frames[place.frame_count - 1].function;
}

void scene_append_text(const struct crash_scene *scene, uint64_t address, struct buffer *out)
{
    char text[LONGEST_TEXT_BYTES];
    size_t length = strnlen(text, target_read(scene->target, address, text, sizeof text));
    bool is_cut = length == sizeof text;
    while (length && text[length - 1] == '\n')
        length--;
    buffer_format(out, "%.*s%s", (int)length, text, is_cut ? "..." : "");
}
