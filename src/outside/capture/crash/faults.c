/* Says why the processor has refused an instruction. */
#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "capture/crash/scene.h"
#include "report/text.h"

enum {
    NULL_PAGE_BYTES = 65536,
    /* Besides the red zone, an instruction may push. */
    BELOW_STACK_BYTES = 2 * RED_ZONE_BYTES,
    LEAST_VECTOR_BYTES = 16,
};

struct refused_instruction {
    const struct crash_scene *scene;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const struct crash_scene *scene, struct refused_instruction *out)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t count = target_read(scene->target, scene->fault.registers[CFI_RIP], bytes, sizeof bytes);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    out->scene = scene;
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, bytes, count, &out->decoded, out->operands));
}

static uint64_t low_bits(uint64_t value, unsigned count)
{
    return count < 64 ? value & ((UINT64_C(1) << count) - 1) : value;
}

/* 0 for any that is not a general register or the instruction pointer. */
static uint64_t register_value(const struct refused_instruction *instruction, ZydisRegister reg)
{
    const uint64_t *registers = instruction->scene->fault.registers;
    if (reg == ZYDIS_REGISTER_RIP)
        return registers[CFI_RIP] + instruction->decoded.length;
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return 0;
    uint64_t value = registers[register_facts[whole - ZYDIS_REGISTER_RAX].dwarf_number];
    if (reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH)
        value >>= 8;
    return low_bits(value, ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg));
}

static uint64_t operand_address(const struct refused_instruction *instruction,
                                const ZydisDecodedOperand *operand)
{
    uint64_t address = register_value(instruction, operand->mem.base) +
                       register_value(instruction, operand->mem.index) * operand->mem.scale +
                       operand->mem.disp.value;
    return low_bits(address, instruction->decoded.address_width) +
           (operand->mem.segment == ZYDIS_REGISTER_FS ? instruction->scene->thread_pointer : 0);
}

static uint64_t operand_value(const struct refused_instruction *instruction,
                              const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return register_value(instruction, operand->reg.value);
    uint64_t value = 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        target_read(instruction->scene->target, operand_address(instruction, operand), &value,
                    min_u64(operand->size / 8, sizeof value));
    return value;
}

/* Begins the explanation, as in "It wrote to 0x10". */
static void blame_access(const struct crash_scene *scene, enum memory_access access,
                         uint64_t address, struct diagnosis *out)
{
    const char *routine = scene->fault.was_caught ? "" : scene->signal.routine;
    out->access = access;
    out->has_address = true;
    out->address = address;
    buffer_format(&out->explanation, "%s%s %s 0x%" PRIx64, *routine ? "Its call of " : "It",
                  routine, access == MEMORY_WRITE ? "wrote to" : "read from", address);
}

/* Appends what holds the mapped @address, as in "the stack". */
static void append_region(const struct crash_scene *scene, uint64_t address, struct buffer *out)
{
    const struct target_mapping *mapping = target_find_mapping(scene->target, address);
    uint64_t offset;
    const struct known_module *module = scene_module(scene, address, &offset);
    struct variable variable;
    if (module && module->symbolizer && symbolizer_variable(module->symbolizer, offset, &variable))
        buffer_format(out, "`%s`, in %s", variable.name, path_base(module->path));
    else if (module)
        buffer_format(out, "the %s of %s",
                      mapping->executable ? "code"
                      : mapping->writable ? "data"
                                          : "string literals and other constants",
                      path_base(module->path));
    else if (range_contains(scene->layout.own_heap, address) ||
             strcmp(mapping->path, "[heap]") == 0)
        buffer_format(out, "the heap");
    else if (range_contains(mapping->range, scene->fault.registers[CFI_RSP]))
        buffer_format(out, "the stack");
    else if (mapping->path[0])
        buffer_format(out, "a mapping of %s", mapping->path);
    else
        buffer_format(out, "an anonymous mapping");
}

/* NULL where the program would have found nothing alone: the shadow of `check` is not its own. */
static const struct target_mapping *find_own_mapping(const struct crash_scene *scene,
                                                     uint64_t address)
{
    const struct target_mapping *mapping = target_find_mapping(scene->target, address);
    bool is_shadow =
        mapping && !mapping->path[0] && range_contains(scene->layout.own_table, address);
    return is_shadow ? NULL : mapping;
}

static void explain_jump(const struct crash_scene *scene, const char *verb, uint64_t address,
                         struct diagnosis *out)
{
    struct buffer *text = &out->explanation;
    out->access = MEMORY_EXECUTE;
    out->has_address = true;
    out->address = address;
    bool is_return = starts_with(verb, "returned");
    buffer_format(text, "It %s 0x%" PRIx64, verb, address);
    if (find_own_mapping(scene, address)) {
        out->cause = CRASH_EXECUTED_DATA;
        buffer_format(text, ", which is not code but part of ");
        append_region(scene, address, text);
        buffer_push(text, '.');
    } else if (address < NULL_PAGE_BYTES && !is_return) {
        out->cause = CRASH_NULL_POINTER;
        buffer_format(text, ", through a null function pointer.");
    } else {
        out->cause = CRASH_WILD_ADDRESS;
        buffer_format(text, address_is_canonical(address) ? ", where nothing is mapped."
                                                          : ", which cannot be an address.");
    }
    if (is_return)
        buffer_format(text, " Its return address was overwritten, as by an overflow of a local.");
}

/* The thread has arrived where there is no code. */
static void explain_arrival(struct crash_scene *scene, struct diagnosis *out)
{
    uint64_t pc = scene->fault.registers[CFI_RIP], sp = scene->fault.registers[CFI_RSP];
    uint64_t popped = ~pc;
    target_read(scene->target, sp - sizeof popped, &popped, sizeof popped);
    explain_jump(scene,
                 code_is_return_address(&scene->code, target_word(scene->target, sp)) ? "called"
                 : popped == pc ? "returned to"
                                : "jumped to",
                 pc, out);
}

/* The address is in the thread's own frames, or where the next one would go. Without unwind tables,
 * a stack must begin just above it. */
static bool is_beyond_stack(const struct crash_scene *scene)
{
    uint64_t address = scene->fault.address, sp = scene->fault.registers[CFI_RSP];
    const struct target_mapping *at = target_find_mapping(scene->target, address);
    const struct target_mapping *above = target_find_mapping(scene->target, sp + PAGE_BYTES);
    if ((at && at->readable) || address + BELOW_STACK_BYTES < sp)
        return false;
    return address < scene->outermost_sp ||
           (above && above->writable && address < above->range.start);
}

static void explain_exhaustion(const struct crash_scene *scene, struct diagnosis *out)
{
    uint64_t sp = scene->fault.registers[CFI_RSP], bytes = max_u64(scene->outermost_sp, sp) - sp;
    struct buffer *text = &out->explanation;
    out->cause = CRASH_STACK_EXHAUSTED;
    out->has_address = true;
    out->address = scene->fault.address;
    buffer_format(text, "It ran out of stack");
    if (scene->end == STACK_COMPLETE)
        buffer_format(text, ", with %s that need %s",
                      text_counted(scene->pcs.count - scene->fault.frame, "frame").text,
                      text_size(bytes).text);
    buffer_push(text, '.');
    if (scene->largest_frame_bytes > bytes / 4 && scene->largest_frame_bytes > PAGE_BYTES)
        buffer_format(text, " That of %s alone takes %s.",
                      scene_function(scene, scene->pcs.items[scene->largest_frame])
                          ?: "one function",
                      text_size(scene->largest_frame_bytes).text);
}

static void explain_page_fault(const struct crash_scene *scene, struct diagnosis *out)
{
    const struct scene_fault *fault = &scene->fault;
    const struct target_mapping *mapping = find_own_mapping(scene, fault->address);
    struct buffer *text = &out->explanation;
    out->access = fault->error_code & PAGE_FAULT_WAS_WRITE ? MEMORY_WRITE : MEMORY_READ;
    if (fault->signal == SIGSEGV && is_beyond_stack(scene)) {
        explain_exhaustion(scene, out);
        return;
    }
    blame_access(scene, out->access, fault->address, out);
    if (!mapping) {
        bool is_null = fault->address < NULL_PAGE_BYTES;
        out->cause = is_null ? CRASH_NULL_POINTER : CRASH_WILD_ADDRESS;
        buffer_format(text, is_null ? ", through a null pointer." : ", where nothing is mapped.");
        return;
    }
    if (fault->signal == SIGBUS) {
        out->cause = CRASH_BEYOND_FILE;
        buffer_format(text,
                      ", which maps byte %s of %s. The file ends before that, or its device has "
                      "no room for it.",
                      text_count(mapping->file_offset + fault->address - mapping->range.start).text,
                      mapping->path[0] ? mapping->path : "a file");
        return;
    }
    bool is_read_only = out->access == MEMORY_WRITE && mapping->readable && !mapping->writable;
    out->cause = is_read_only ? CRASH_READ_ONLY : CRASH_PROTECTED;
    buffer_format(text, ", which is %s. It is part of ",
                  is_read_only ? "read-only" : "protected against that");
    append_region(scene, fault->address, text);
    buffer_push(text, '.');
}

static bool explain_operand(const struct refused_instruction *instruction,
                            const ZydisDecodedOperand *operand, struct diagnosis *out)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type != ZYDIS_MEMOP_TYPE_MEM)
        return false;
    uint64_t address = operand_address(instruction, operand), bytes = operand->size / 8;
    bool is_misaligned = bytes >= LEAST_VECTOR_BYTES && __builtin_popcountll(bytes) == 1 &&
                         bytes <= 64 && address % bytes;
    if (address_is_canonical(address) && !is_misaligned)
        return false;
    blame_access(instruction->scene,
                 operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? MEMORY_WRITE : MEMORY_READ,
                 address, out);
    out->cause = address_is_canonical(address) ? CRASH_MISALIGNED : CRASH_WILD_ADDRESS;
    if (out->cause == CRASH_MISALIGNED)
        buffer_format(&out->explanation, " with %s, which needs a multiple of %" PRIu64 ".",
                      ZydisMnemonicGetString(instruction->decoded.mnemonic), bytes);
    else
        buffer_format(&out->explanation, ", which cannot be an address. The pointer was "
                                         "overwritten, or was never set.");
    return true;
}

/* The processor gives no address for these faults, so the instruction must. */
static bool explain_protection_fault(const struct refused_instruction *instruction,
                                     struct diagnosis *out)
{
    const struct crash_scene *scene = instruction->scene;
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    for (unsigned i = 0; i < decoded->operand_count; i++)
        if (explain_operand(instruction, &instruction->operands[i], out))
            return true;
    bool is_return = decoded->mnemonic == ZYDIS_MNEMONIC_RET,
         is_call = decoded->mnemonic == ZYDIS_MNEMONIC_CALL;
    uint64_t destination = is_return ? target_word(scene->target, scene->fault.registers[CFI_RSP])
                           : is_call || decoded->mnemonic == ZYDIS_MNEMONIC_JMP
                               ? operand_value(instruction, &instruction->operands[0])
                               : 0;
    if (!address_is_canonical(destination)) {
        explain_jump(scene,
                     is_return ? "returned to"
                     : is_call ? "called"
                               : "jumped to",
                     destination, out);
        return true;
    }
    if (!(decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) &&
        decoded->meta.category != ZYDIS_CATEGORY_IO)
        return false;
    out->cause = CRASH_ILLEGAL_INSTRUCTION;
    buffer_format(&out->explanation, "It ran %s, which only the kernel may.",
                  ZydisMnemonicGetString(decoded->mnemonic));
    return true;
}

static void explain_arithmetic(const struct refused_instruction *instruction, int code,
                               struct diagnosis *out)
{
    static const char *const traps[] = {[FPE_FLTDIV] = "a division by zero",
                                        [FPE_FLTOVF] = "an overflow",
                                        [FPE_FLTUND] = "an underflow",
                                        [FPE_FLTRES] = "an inexact result",
                                        [FPE_FLTINV] = "an invalid operation"};
    out->cause = code == FPE_FLTDIV ? CRASH_DIVISION : CRASH_ARITHMETIC;
    if (code != FPE_INTDIV) {
        buffer_format(&out->explanation,
                      "Floating-point arithmetic had %s, for which it has asked to get a signal.",
                      ((size_t)code < ARRAY_COUNT(traps) ? traps[code] : NULL) ?: "an exception");
    } else if (operand_value(instruction, &instruction->operands[0])) {
        buffer_format(&out->explanation, "The result of a division does not fit, as when the least "
                                         "integer is divided by -1.");
    } else {
        out->cause = CRASH_DIVISION;
        buffer_format(&out->explanation, "It divided an integer by zero.");
    }
}

/* @instruction is NULL if its bytes are none. */
static void explain_illegal(const struct refused_instruction *instruction, struct diagnosis *out)
{
    ZydisMnemonic mnemonic = instruction ? instruction->decoded.mnemonic : ZYDIS_MNEMONIC_INVALID;
    out->cause = CRASH_ILLEGAL_INSTRUCTION;
    if (!instruction)
        buffer_format(&out->explanation, "It ran bytes that are no instruction that dowse knows.");
    else if (mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_UD1)
        buffer_format(&out->explanation,
                      "It ran %s. Compilers put that for __builtin_trap, for a check that fails, "
                      "and where only undefined behaviour leads.",
                      ZydisMnemonicGetString(mnemonic));
    else
        buffer_format(&out->explanation, "It ran %s, which is not available here.",
                      ZydisMnemonicGetString(mnemonic));
}

static bool explain(struct crash_scene *scene, struct diagnosis *out)
{
    const struct scene_fault *fault = &scene->fault;
    bool is_of_memory = fault->signal == SIGSEGV || fault->signal == SIGBUS;
    struct refused_instruction instruction;
    bool is_decoded = decode(scene, &instruction);
    if (fault->signal == SIGTRAP) {
        out->cause = CRASH_BREAKPOINT;
        buffer_format(&out->explanation, "It reached a breakpoint, and no debugger was there.");
    } else if (!code_contains(&scene->code, fault->registers[CFI_RIP])) {
        explain_arrival(scene, out);
    } else if (fault->signal == SIGILL) {
        explain_illegal(is_decoded ? &instruction : NULL, out);
    } else if (fault->signal == SIGFPE && is_decoded) {
        explain_arithmetic(&instruction, fault->code, out);
    } else if (fault->signal == SIGBUS && fault->code == BUS_ADRALN) {
        out->cause = CRASH_MISALIGNED;
        buffer_format(&out->explanation,
                      "It made a misaligned access while alignment was checked.");
    } else if (is_of_memory && fault->code == SI_KERNEL) {
        return is_decoded && explain_protection_fault(&instruction, out);
    } else if (fault->signal == SIGSEGV || (fault->signal == SIGBUS && fault->code == BUS_ADRERR)) {
        explain_page_fault(scene, out);
    } else {
        return false;
    }
    return true;
}

void diagnose_fault(struct crash_scene *scene, struct diagnosis *out)
{
    if (!explain(scene, out)) {
        out->cause = CRASH_FAULT;
        buffer_format(&out->explanation, "The kernel gave it SIG%s, and dowse cannot tell why.",
                      sigabbrev_np(scene->fault.signal));
    }
    if (!out->has_address && scene->fault.address) {
        out->has_address = true;
        out->address = scene->fault.address;
    }
    if (scene->fault.was_caught)
        buffer_format(&out->explanation, " Its handler for that has ended the process.");
}
