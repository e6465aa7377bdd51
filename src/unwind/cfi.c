/* The formats are those of the Linux Standard Base ("Exception Frames") and DWARF 5, 6.4. */
#include "unwind/cfi.h"

#include "base/eh_encoding.h"
#include "base/search.h"

enum {
    REMEMBERED_ROWS = 3 /* compilers nest DW_CFA_remember_state one deep */
};

/* What a common information entry says about the functions that refer to it. */
struct common {
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t pointer_encoding;
    bool has_augmentation, is_signal_frame;
    struct cursor program;
};

struct machine {
    const struct common *common;
    uint64_t pc, wanted_pc;
    struct cfi_row *row;
    struct cfi_row initial, remembered[REMEMBERED_ROWS];
    unsigned remembered_count;
};

static struct cursor cursor_at(const struct cfi_module *module, uint64_t address)
{
    if (!range_contains(module->memory, address))
        return (struct cursor){.failed = true};
    return cursor_over((const void *)address, module->memory.end - address);
}

static uint64_t read_encoded(struct cursor *in, uint8_t encoding)
{
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)in->next : 0;
    return base + eh_read_number(in, encoding, sizeof(void *));
}

static uint64_t search_pairs(const struct cfi_pair *pairs, uint32_t count, uint64_t base,
                             uint64_t pc)
{
    size_t started = LOWER_BOUND(i, pairs ? count : 0, base + pairs[i].start <= pc);
    return started ? base + pairs[started - 1].entry : 0;
}

/* The address of the last entry that starts at or before @pc, or 0. */
static uint64_t search_table(const struct cfi_module *module, uint64_t pc)
{
    if (module->only_entry)
        return module->only_entry;
    if (module->index)
        return search_pairs(module->index, module->index_count, module->memory.start, pc);
    struct cursor in = cursor_at(module, module->eh_frame_hdr);
    const uint8_t *header = cursor_bytes(&in, 4);
    if (!header || header[0] != 1 || header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return 0;
    read_encoded(&in, header[1]);
    uint32_t count = read_encoded(&in, header[2]);
    return search_pairs(cursor_bytes(&in, count * sizeof(struct cfi_pair)), count,
                        module->eh_frame_hdr, pc);
}

/* A cursor over the bytes that an entry's length field covers. */
static struct cursor open_entry(const struct cfi_module *module, uint64_t address)
{
    struct cursor in = cursor_at(module, address);
    uint64_t length = cursor_fixed(&in, 4);
    const void *bytes = cursor_bytes(&in, length);
    return bytes ? cursor_over(bytes, length) : in;
}

static bool read_common(const struct cfi_module *module, uint64_t address, struct common *out)
{
    struct cursor in = open_entry(module, address);
    uint64_t id = cursor_fixed(&in, 4), version = cursor_fixed(&in, 1);
    const char *augmentation = cursor_string(&in);
    *out = (struct common){.pointer_encoding = DW_EH_PE_absptr};
    out->code_factor = cursor_varint(&in);
    out->data_factor = cursor_signed_varint(&in);
    uint64_t return_column = version == 1 ? cursor_fixed(&in, 1) : cursor_varint(&in);
    if (in.failed || id != 0 || return_column != CFI_RIP)
        return false;
    out->has_augmentation = augmentation[0] == 'z';
    if (out->has_augmentation) {
        uint64_t length = cursor_varint(&in);
        struct cursor data = in;
        cursor_bytes(&in, length);
        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'R')
                out->pointer_encoding = cursor_fixed(&data, 1);
            else if (*letter == 'P')
                read_encoded(&data, cursor_fixed(&data, 1));
            else if (*letter == 'L')
                cursor_fixed(&data, 1);
            else if (*letter == 'S')
                out->is_signal_frame = true;
        }
    }
    out->program = in;
    return !in.failed && (out->has_augmentation || !augmentation[0]);
}

static void set_rule(struct machine *machine, uint64_t number, struct cfi_rule rule)
{
    if (number < CFI_REGISTER_COUNT)
        machine->row->registers[number] = rule;
}

static void restore_rule(struct machine *machine, uint64_t number)
{
    if (number < CFI_REGISTER_COUNT)
        machine->row->registers[number] = machine->initial.registers[number];
}

static struct cfi_rule read_expression(struct cursor *in, enum cfi_how how)
{
    uint64_t length = cursor_varint(in);
    in->failed |= length > UINT16_MAX;
    return (struct cfi_rule){how, 0, length, .expression = cursor_bytes(in, length)};
}

static int64_t read_factored(struct machine *machine, struct cursor *in, bool is_signed)
{
    uint64_t value = is_signed ? (uint64_t)cursor_signed_varint(in) : cursor_varint(in);
    return (int64_t)(value * machine->common->data_factor);
}

static uint8_t read_register(struct cursor *in)
{
    uint64_t number = cursor_varint(in);
    in->failed |= number >= CFI_REGISTER_COUNT;
    return in->failed ? 0 : number;
}

/* The instructions whose first operand is the register that they describe. */
static void describe_register(struct machine *machine, struct cursor *in, uint8_t opcode)
{
    uint64_t number = cursor_varint(in);
    struct cfi_rule rule = {.how = CFI_UNCHANGED};
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        rule.how = CFI_AT_OFFSET;
        rule.offset = read_factored(machine, in, opcode == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        rule.how = CFI_IS_OFFSET;
        rule.offset = read_factored(machine, in, opcode == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_restore_extended:
        restore_rule(machine, number);
        return;
    case DW_CFA_undefined:
        rule.how = CFI_UNDEFINED;
        break;
    case DW_CFA_same_value:
        break;
    case DW_CFA_register:
        rule = (struct cfi_rule){.how = CFI_IS_REGISTER, .base = read_register(in)};
        break;
    case DW_CFA_expression:
        rule = read_expression(in, CFI_AT_EXPRESSION);
        break;
    case DW_CFA_val_expression:
        rule = read_expression(in, CFI_IS_EXPRESSION);
        break;
    default:
        in->failed = true;
    }
    set_rule(machine, number, rule);
}

static void execute_extended(struct machine *machine, struct cursor *in, uint8_t opcode)
{
    struct cfi_rule *base = &machine->row->frame_base;
    switch (opcode) {
    case DW_CFA_nop:
        break;
    case DW_CFA_set_loc:
        machine->pc = read_encoded(in, machine->common->pointer_encoding);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->pc +=
            cursor_fixed(in, 1U << (opcode - DW_CFA_advance_loc1)) * machine->common->code_factor;
        break;
    case DW_CFA_remember_state:
        in->failed |= machine->remembered_count == REMEMBERED_ROWS;
        if (!in->failed)
            machine->remembered[machine->remembered_count++] = *machine->row;
        break;
    case DW_CFA_restore_state:
        in->failed |= machine->remembered_count == 0;
        if (!in->failed)
            *machine->row = machine->remembered[--machine->remembered_count];
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        *base = (struct cfi_rule){.how = CFI_IS_REGISTER, .base = read_register(in)};
        base->offset = opcode == DW_CFA_def_cfa ? (int64_t)cursor_varint(in)
                                                : read_factored(machine, in, true);
        break;
    case DW_CFA_def_cfa_register:
        in->failed |= base->how != CFI_IS_REGISTER;
        base->base = read_register(in);
        break;
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        in->failed |= base->how != CFI_IS_REGISTER;
        base->offset = opcode == DW_CFA_def_cfa_offset ? (int64_t)cursor_varint(in)
                                                       : read_factored(machine, in, true);
        break;
    case DW_CFA_def_cfa_expression:
        *base = read_expression(in, CFI_IS_EXPRESSION);
        break;
    case DW_CFA_GNU_args_size:
        cursor_varint(in);
        break;
    default:
        describe_register(machine, in, opcode);
    }
}

static bool execute(struct machine *machine, struct cursor in)
{
    while (!in.failed && cursor_remaining(&in) && machine->pc <= machine->wanted_pc) {
        uint8_t opcode = cursor_fixed(&in, 1), operand = opcode & 0x3f;
        switch (opcode & 0xc0) {
        case DW_CFA_advance_loc:
            machine->pc += operand * machine->common->code_factor;
            break;
        case DW_CFA_offset:
            set_rule(
                machine, operand,
                (struct cfi_rule){CFI_AT_OFFSET, .offset = read_factored(machine, &in, false)});
            break;
        case DW_CFA_restore:
            restore_rule(machine, operand);
            break;
        default:
            execute_extended(machine, &in, opcode);
        }
    }
    return !in.failed;
}

/* Leaves @in at the instructions of the entry that covers @pc. */
static bool open_function(const struct cfi_module *module, uint64_t pc, struct cursor *in,
                          struct common *common, struct range *code)
{
    *in = open_entry(module, search_table(module, pc));
    uint64_t common_address = (uintptr_t)in->next;
    common_address -= cursor_fixed(in, 4);
    if (in->failed || !read_common(module, common_address, common))
        return false;
    code->start = read_encoded(in, common->pointer_encoding);
    code->end = code->start + read_encoded(in, common->pointer_encoding & 0x0f);
    if (common->has_augmentation)
        cursor_bytes(in, cursor_varint(in));
    return range_contains(*code, pc);
}

bool cfi_find_function(const struct cfi_module *module, uint64_t pc, struct range *out)
{
    struct cursor in;
    struct common common;
    return open_function(module, pc, &in, &common, out);
}

bool cfi_find_row(const struct cfi_module *module, uint64_t pc, struct cfi_row *out)
{
    struct cursor in;
    struct common common;
    struct range code;
    if (!open_function(module, pc, &in, &common, &code))
        return false;

    *out = (struct cfi_row){.is_signal_frame = common.is_signal_frame};
    struct machine machine = {.common = &common, .pc = code.start, .wanted_pc = pc, .row = out};
    if (!execute(&machine, common.program))
        return false;
    machine.initial = *out;
    return execute(&machine, in) && out->frame_base.how != CFI_UNCHANGED;
}

/* Shell's sort, since there is no libc here. */
static void sort_pairs(struct cfi_pair *pairs, uint32_t count)
{
    for (uint32_t gap = count; gap > 1;) {
        gap = gap / 3 | 1;
        for (uint32_t i = gap, at; i < count; i++) {
            struct cfi_pair pair = pairs[i];
            for (at = i; at >= gap && pairs[at - gap].start > pair.start; at -= gap)
                pairs[at] = pairs[at - gap];
            pairs[at] = pair;
        }
    }
}

uint64_t cfi_read_entry(const struct cfi_module *module, uint64_t address, struct range *code)
{
    struct cursor in = open_entry(module, address);
    uint64_t common_address = (uintptr_t)in.next, distance = cursor_fixed(&in, 4);
    struct common common;
    *code = (struct range){0};
    if (in.failed || (distance && !read_common(module, common_address - distance, &common)))
        return 0;
    if (distance) {
        code->start = read_encoded(&in, common.pointer_encoding);
        code->end = code->start + read_encoded(&in, common.pointer_encoding & 0x0f);
    }
    return in.failed ? 0 : (uintptr_t)in.end;
}

void cfi_make_index(struct cfi_module *module, struct range eh_frame, struct cfi_pair *room)
{
    uint32_t count = 0;
    for (uint64_t entry = eh_frame.start; entry + sizeof *room <= eh_frame.end;) {
        struct cursor in = open_entry(module, entry);
        uint64_t common_address = (uintptr_t)in.next, distance = cursor_fixed(&in, 4);
        struct common common;
        if (in.failed)
            break;
        if (distance && read_common(module, common_address - distance, &common))
            room[count++] = (struct cfi_pair){
                (int32_t)(read_encoded(&in, common.pointer_encoding) - module->memory.start),
                (int32_t)(entry - module->memory.start)};
        entry = (uintptr_t)in.end;
    }
    sort_pairs(room, count);
    module->index = room;
    module->index_count = count;
}
