#include "probes/undefined/frames.h"

#include <Zydis/Mnemonic.h>

#include "engine/cache/fetch.h"
#include "engine/engine.h"
#include "engine/load/modules.h"
#include "ledger/writer/private_memory.h"

enum {
    KEY_NEW_BYTES,
    KEY_SCANNED_BYTES,
    SCANNED_INSTRUCTIONS_MAX = 1 << 14,
    LARGEST_ALIGNMENT_BYTES = 4096,
};

/** Only up to its first call can a function keep anything below rsp. */
struct function_facts {
    struct range code;
    uint64_t scanned_end;
    uint32_t new_bytes; /* 0 unless it does */
};

static struct map facts_by_start; /* of the functions that use the red zone */
static struct function_facts last;

struct function_scan {
    int64_t depth;     /* all that rsp was lowered by */
    int64_t rbp_depth; /* that, when rbp became a copy of it; or -1 */
    int64_t below;     /* the farthest that it reaches below rsp */
};

static void note_place(struct function_scan *scan, struct operand_place place)
{
    int64_t below = place.base == RSP ? -place.displacement
                    : place.base == RBP && scan->rbp_depth >= 0
                        ? scan->rbp_depth - place.displacement - scan->depth
                        : 0;
    if (below > scan->below && below <= RED_ZONE_BYTES)
        scan->below = below;
}

static void scan_instruction(struct function_scan *scan, const struct instruction *instruction)
{
    const struct effects *effects = &instruction->effects;
    for (unsigned i = 0; i < instruction->access_count; i++)
        if (!instruction->accesses[i].is_stack)
            note_place(scan, instruction->accesses[i].place);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_LEA && !(effects->general_written & 1 << RSP))
        note_place(scan, instruction->operand);
    if (effects->stack_step < 0)
        scan->depth -= effects->stack_step;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV && !instruction->access_count &&
        effects->general_read == 1 << RSP && effects->general_written == 1 << RBP)
        scan->rbp_depth = scan->depth;
}

static void scan_function(struct function_facts *facts)
{
    struct function_scan scan = {.rbp_depth = -1};
    struct instruction instruction;
    uint64_t address = facts->code.start;
    for (unsigned count = 0;
         address < facts->code.end && count < SCANNED_INSTRUCTIONS_MAX &&
         fetch_instruction(address, &instruction) == DECODED && instruction.flow != FLOW_CALL &&
         instruction.flow != FLOW_INDIRECT_CALL;
         count++, address += instruction.length)
        scan_instruction(&scan, &instruction);
    facts->scanned_end = address;
    facts->new_bytes =
        scan.below ? align_up(min_u64(scan.depth + scan.below, INT32_MAX / 2), 8) : 0;
}

/* NULL for code that no unwind table covers. Its ways with the stack are anyone's guess. */
static const struct function_facts *facts_around(uint64_t address)
{
    if (range_contains(last.code, address))
        return &last;
    const struct engine_module *module = modules_find(address);
    struct range code;
    if (!module || !cfi_find_function(&module->tables, address, &code))
        return NULL;
    last = (struct function_facts){.code = code};
    uint32_t scanned_bytes = map_find(&facts_by_start, code.start, KEY_SCANNED_BYTES);
    if (scanned_bytes == NO_INDEX) {
        scan_function(&last);
        engine_map_set(&facts_by_start, code.start, KEY_SCANNED_BYTES,
                       last.new_bytes ? last.scanned_end - code.start : 0);
        if (last.new_bytes)
            engine_map_set(&facts_by_start, code.start, KEY_NEW_BYTES, last.new_bytes);
    } else if (scanned_bytes) {
        last.scanned_end = code.start + scanned_bytes;
        last.new_bytes = map_find(&facts_by_start, code.start, KEY_NEW_BYTES);
    }
    return &last;
}

void frames_forget(void)
{
    private_map_clear(&facts_by_start);
    last = (struct function_facts){0};
}

uint32_t frames_new_at_entry(uint64_t address)
{
    const struct function_facts *facts = facts_around(address);
    return facts && facts->code.start == address ? facts->new_bytes : 0;
}

static bool may_hide_values(uint64_t address)
{
    const struct function_facts *facts = facts_around(address);
    return !facts || (facts->new_bytes && address < facts->scanned_end);
}

/* `and rsp, -32` skips bytes that may still hold the mark of an old return address. */
static uint32_t bytes_of_alignment(const struct instruction *instruction)
{
    if (instruction->mnemonic != ZYDIS_MNEMONIC_AND || instruction->access_count ||
        instruction->effects.general_read != 1 << RSP)
        return 0;
    int32_t mask = (int32_t)(int8_t)instruction->bytes[instruction->length - 1];
    if (instruction->opcode == 0x81)
        __builtin_memcpy(&mask, instruction->bytes + instruction->length - 4, sizeof mask);
    return mask < -8 && mask >= -LARGEST_ALIGNMENT_BYTES ? -mask - 8 : 0;
}

uint32_t frames_new_bytes(const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    const struct effects *effects = &instruction->effects;
    uint32_t bytes = effects->stack_step_is_unknown ? bytes_of_alignment(instruction)
                     : effects->stack_step < 0 && !instruction->access_count
                         ? (uint32_t)-effects->stack_step
                         : 0;
    return bytes && !may_hide_values(instruction->address) ? bytes : 0;
}

/* A value that the block has worked out from rsp is on the same stack. */
static uint16_t copies_of_rsp(const struct block_plan *plan, unsigned index)
{
    uint16_t copies = 1 << RSP;
    for (const struct instruction *i = plan->instructions; i < plan->instructions + index; i++) {
        bool is_copy = !i->access_count && (i->effects.general_read & copies);
        copies = is_copy ? copies | i->effects.general_written
                         : (copies & ~i->effects.general_written) | 1 << RSP;
    }
    return copies;
}

struct frame_growth frames_growth(const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    uint16_t source = instruction->effects.general_read & ~(1 << RSP);
    bool is_distance = instruction->mnemonic == ZYDIS_MNEMONIC_SUB;
    if (!instruction->effects.stack_step_is_unknown || instruction->access_count ||
        __builtin_popcount(source) != 1 ||
        !(is_distance || (instruction->mnemonic == ZYDIS_MNEMONIC_MOV && instruction->loads_sp &&
                          (source & copies_of_rsp(plan, index)))) ||
        !facts_around(instruction->address))
        return (struct frame_growth){NO_REGISTER, false};
    return (struct frame_growth){(int8_t)__builtin_ctz(source), is_distance};
}

bool frames_jump_is_call(const struct block_plan *plan)
{
    const struct instruction *jump = &plan->instructions[plan->count - 1];
    if (jump->flow == FLOW_INDIRECT_JUMP) {
        /* The first is a stub's, and the second may be the end of the loader's resolver. */
        const struct engine_module *module = modules_find(jump->address);
        return jump->modrm_offset || (module && module->is_loader);
    }
    if (jump->flow != FLOW_JUMP || may_hide_values(jump->address) ||
        range_contains(last.code, jump->target))
        return false;
    const struct engine_module *module = modules_find(jump->target);
    return module && module_has_function_at(module, jump->target);
}
