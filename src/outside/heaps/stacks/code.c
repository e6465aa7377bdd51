#include "heaps/stacks/code.h"

#include <Zydis/Zydis.h>

enum {
    SIEVE_SHIFT = 16,
    SIEVE_CELLS = 1 << 16,
    SHORTEST_CALL_BYTES = 2,
    LONGEST_CALL_BYTES = 8,
    /* Decoding a longer function would take tens of milliseconds. */
    LONGEST_FUNCTION_BYTES = 128 << 10,
    LARGEST_FRAME_BYTES = 1 << 30,
    START_ROUTINE_BYTES = 48,
};

/* The subkeys of the cache. */
enum code_question {
    ASK_FOLLOWS_CALL,
    ASK_FRAME_BYTES,
};

void code_init(struct target_code *code, struct target *target)
{
    *code = (struct target_code){.target = target, .has_code = NEW_ARRAY(bool, SIEVE_CELLS)};
    target_list_module_images(target, &code->modules);
    code->unwinder = target_unwinder_create(target, &code->modules);
    VECTOR_EACH (mapping, &target->mappings) {
        uint64_t first = mapping->range.start >> SIEVE_SHIFT;
        uint64_t last = min_u64(mapping->range.end >> SIEVE_SHIFT, first + SIEVE_CELLS);
        for (uint64_t cell = first; mapping->executable && cell <= last; cell++)
            code->has_code[cell % SIEVE_CELLS] = true;
    }
}

void code_deinit(struct target_code *code)
{
    VECTOR_EACH (layout, &code->layouts) {
        frame_use_vector_deinit(&(*layout)->uses);
        free(*layout);
    }
    frame_layout_vector_deinit(&code->layouts);
    map_deinit(&code->answers);
    map_deinit(&code->layout_by_start);
    free(code->has_code);
    target_unwinder_destroy(code->unwinder);
    target_module_vector_deinit(&code->modules);
}

bool code_contains(const struct target_code *code, uint64_t address)
{
    if (likely(!code->has_code[(address >> SIEVE_SHIFT) % SIEVE_CELLS]) || address < PAGE_BYTES)
        return false;
    const struct target_mapping *mapping = target_find_mapping(code->target, address);
    return mapping && mapping->executable;
}

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, size_t count, struct decoded *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, bytes, count, &out->instruction, out->operands));
}

static bool follows_call(const struct target *target, uint64_t address)
{
    uint8_t before[LONGEST_CALL_BYTES];
    if (target_read(target, address - sizeof before, before, sizeof before) != sizeof before)
        return false;
    for (size_t length = SHORTEST_CALL_BYTES; length <= sizeof before; length++) {
        struct decoded last;
        if (decode(before + sizeof before - length, length, &last) &&
            last.instruction.length == length && last.instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
            return true;
    }
    return false;
}

bool code_is_return_address(struct target_code *code, uint64_t word)
{
    if (!code_contains(code, word))
        return false;
    uint32_t known = map_find(&code->answers, word, ASK_FOLLOWS_CALL);
    if (known != NO_INDEX)
        return known;
    return map_intern(&code->answers, word, ASK_FOLLOWS_CALL, follows_call(code->target, word));
}

static bool is_based_on(const struct cfi_row *row, unsigned base)
{
    return row->frame_base.how == CFI_IS_REGISTER && row->frame_base.base == base;
}

/* 0 if it is unknown. */
static uint64_t frame_bytes_at(struct target_code *code, uint64_t pc)
{
    struct cfi_row row;
    if (!target_unwinder_row(code->unwinder, pc, &row) ||
        row.registers[CFI_RIP].how == CFI_UNDEFINED)
        return 0;
    if (is_based_on(&row, CFI_RSP))
        return row.frame_base.offset;
    return is_based_on(&row, CFI_RBP) ? code_frame_layout(code, pc)->fixed_bytes : 0;
}

uint64_t code_next_return_slot(struct target_code *code, uint64_t slot, uint64_t word)
{
    if (!code_is_return_address(code, word))
        return 0;
    uint32_t bytes = map_find(&code->answers, word, ASK_FRAME_BYTES);
    if (bytes == NO_INDEX) {
        uint64_t found = frame_bytes_at(code, word - 1);
        bytes = map_intern(&code->answers, word, ASK_FRAME_BYTES,
                           found < LARGEST_FRAME_BYTES ? found : 0);
    }
    return bytes ? slot + bytes : 0;
}

uint64_t code_frame_above(struct target_code *code, uint64_t slot, uint64_t word)
{
    uint64_t next = code_next_return_slot(code, slot, word);
    return next && code_is_return_address(code, target_word(code->target, next)) ? next : 0;
}

struct layout_reader {
    struct target_code *code;
    struct frame_layout *layout;
    uint64_t pc;
    bool is_saving;   /* nothing has happened yet but the pushes of the prologue */
    bool is_straight; /* nor any call or jump */
};

/* Notes a use of the bytes at @offset from the register @base, unless that is no part of the frame.
 */
static void add_use(struct layout_reader *reader, ZydisRegister base, int64_t offset,
                    uint32_t bytes)
{
    struct cfi_row row;
    if (base != ZYDIS_REGISTER_RSP && base != ZYDIS_REGISTER_RBP)
        return;
    if (!target_unwinder_row(reader->code->unwinder, reader->pc, &row) ||
        (!is_based_on(&row, CFI_RSP) && !is_based_on(&row, CFI_RBP))) {
        reader->layout->is_known = false;
        return;
    }
    struct frame_use_vector *uses = &reader->layout->uses;
    if (is_based_on(&row, base == ZYDIS_REGISTER_RSP ? CFI_RSP : CFI_RBP))
        frame_use_vector_push(uses,
                              (struct frame_use){offset - row.frame_base.offset, bytes, false});
    else if (base == ZYDIS_REGISTER_RSP && offset < 0)
        frame_use_vector_push(uses, (struct frame_use){0, 0, true}); /* it pushes arguments */
    else if (base == ZYDIS_REGISTER_RSP)
        frame_use_vector_push(uses, (struct frame_use){offset, bytes, true});
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == which;
}

static void read_operands(struct layout_reader *reader, const struct decoded *next)
{
    for (unsigned i = 0; i < next->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &next->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            bool is_object = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ||
                             operand->mem.index != ZYDIS_REGISTER_NONE;
            add_use(reader, operand->mem.base, operand->mem.disp.value,
                    is_object ? 0 : operand->size / 8);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
            add_use(reader, operand->reg.value, 0, 0);
        }
    }
}

/* The pushes of a prologue save registers, which the unwind tables list, or only align the stack.
 */
static void read_instruction(struct layout_reader *reader, const struct decoded *next)
{
    ZydisMnemonic mnemonic = next->instruction.mnemonic;
    const ZydisDecodedOperand *operands = next->operands;
    bool is_push = mnemonic == ZYDIS_MNEMONIC_PUSH;
    bool sets_base = mnemonic == ZYDIS_MNEMONIC_MOV &&
                     is_register(&operands[0], ZYDIS_REGISTER_RBP) &&
                     is_register(&operands[1], ZYDIS_REGISTER_RSP);
    if (!is_push && !sets_base && mnemonic != ZYDIS_MNEMONIC_ENDBR64)
        reader->is_saving = false;
    if (next->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
        reader->is_straight = false;
    if (reader->is_saving && is_push)
        reader->layout->fixed_bytes += 8;
    if (reader->is_straight && is_register(&operands[0], ZYDIS_REGISTER_RSP) &&
        operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        if (mnemonic == ZYDIS_MNEMONIC_SUB)
            reader->layout->fixed_bytes += operands[1].imm.value.u;
        else if (mnemonic == ZYDIS_MNEMONIC_ADD && operands[1].imm.value.s < 0)
            reader->layout->fixed_bytes -= operands[1].imm.value.u;
    }
    if (reader->is_saving && !sets_base)
        return;
    if (is_push)
        add_use(reader, ZYDIS_REGISTER_RSP, -8, 8);
    read_operands(reader, next);
}

static void read_layout(struct target_code *code, struct range function, struct frame_layout *out)
{
    /* The cold part of a function has tables of its own, and begins with the frame in place. */
    struct cfi_row first;
    size_t count = range_size(function);
    if (count > LONGEST_FUNCTION_BYTES ||
        !target_unwinder_row(code->unwinder, function.start, &first) ||
        !is_based_on(&first, CFI_RSP) || first.frame_base.offset != 8)
        return;
    AUTO(free) uint8_t *bytes = NEW_ARRAY(uint8_t, count);
    *out = (struct frame_layout){
        .is_known = target_read(code->target, function.start, bytes, count) == count,
        .fixed_bytes = 8};
    struct layout_reader reader = {code, out, function.start, true, true};
    while (out->is_known && reader.pc < function.end) {
        struct decoded next;
        if (!decode(bytes + (reader.pc - function.start), function.end - reader.pc, &next)) {
            out->is_known = false;
            return;
        }
        read_instruction(&reader, &next);
        reader.pc += next.instruction.length;
    }
}

const struct frame_layout *code_frame_layout(struct target_code *code, uint64_t pc)
{
    struct range function = target_unwinder_function(code->unwinder, pc);
    uint32_t index = map_intern(&code->layout_by_start, function.start, 0, code->layouts.count);
    if (index == code->layouts.count) {
        frame_layout_vector_push(&code->layouts, NEW(struct frame_layout));
        read_layout(code, function, code->layouts.items[index]);
    }
    return code->layouts.items[index];
}

/* glibc's __start_context takes its stack pointer from rbx, and the next context from there. */
static bool is_start_routine(const uint8_t *bytes, size_t count)
{
    struct decoded first, second;
    return decode(bytes, count, &first) && first.instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
           is_register(&first.operands[0], ZYDIS_REGISTER_RSP) &&
           is_register(&first.operands[1], ZYDIS_REGISTER_RBX) &&
           decode(bytes + first.instruction.length, count - first.instruction.length, &second) &&
           second.instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
           is_register(&second.operands[0], ZYDIS_REGISTER_RDI) &&
           second.operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           second.operands[1].mem.base == ZYDIS_REGISTER_RSP;
}

enum coroutine_mark code_coroutine_mark(struct target_code *code, uint64_t word)
{
    uint8_t around[2 * START_ROUTINE_BYTES];
    if (!code_contains(code, word) || target_read(code->target, word - START_ROUTINE_BYTES, around,
                                                  sizeof around) != sizeof around)
        return COROUTINE_UNMARKED;
    size_t entry = START_ROUTINE_BYTES;
    struct decoded first;
    if (decode(around + entry, START_ROUTINE_BYTES, &first) &&
        first.instruction.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        entry += first.instruction.length;
    if (is_start_routine(around + entry, sizeof around - entry))
        return COROUTINE_BEGUN;
    for (size_t i = 0; i < START_ROUTINE_BYTES && code_is_return_address(code, word); i++)
        if (is_start_routine(around + i, START_ROUTINE_BYTES - i))
            return COROUTINE_FINISHED;
    return COROUTINE_UNMARKED;
}
