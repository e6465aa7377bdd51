#include "probes/heap/musl.h"

#include <Zydis/Mnemonic.h>
#include <elf.h>
#include <string.h>

#include "engine/cache/fetch.h"
#include "engine/engine.h"

enum {
    LONGEST_CALL_BYTES = 7,
    MOST_PATHS = 256,
    MOST_STEPS = 8000,
    /* The code that calls main, or a thread's function, does so little before it exits. */
    MOST_STEPS_TO_EXIT = 3,
    NO_BASE = CFI_REGISTER_COUNT,
};

static struct musl_facts {
    struct range code, word_reader;
    uint64_t exit, thread_exit;
    bool is_musl;
} musl, candidate;

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    if (symbol->type != STT_FUNC)
        return;
    /* The first is in every static program, and the loader exports the second. */
    candidate.is_musl |=
        strcmp(symbol->name, "__init_libc") == 0 || strcmp(symbol->name, "__dls3") == 0;
    if (strcmp(symbol->name, "mbsrtowcs") == 0)
        candidate.word_reader = range_at(symbol->address, symbol->size_bytes);
    if (strcmp(symbol->name, "exit") == 0)
        candidate.exit = symbol->address;
    if (strcmp(symbol->name, "pthread_exit") == 0)
        candidate.thread_exit = symbol->address;
}

bool musl_module_loaded(struct engine_module *module)
{
    static unsigned seen_count;
    /* Only the program and its loader can be, and they come first. */
    if (module->is_engine || seen_count++ >= 2)
        return false;
    candidate = (struct musl_facts){.code = module->code};
    module_each_symbol(module, consider);
    if (candidate.is_musl) {
        musl = candidate;
        module->is_loader = false;
    }
    return candidate.is_musl;
}

bool musl_reads_words_at(uint64_t address)
{
    return range_contains(musl.word_reader, address);
}

/* One way through a function. Offsets count from the value that `base` had where the search began.
 */
struct code_path {
    uint64_t address;
    int64_t sp;
    int64_t saved_bp;
    uint8_t base;
    bool has_saved_bp, has_pushed_bp;
    uint16_t call_count; /* a call may never return, so paths with few are tried first */
};

static struct return_search {
    struct code_path paths[MOST_PATHS];
    unsigned count;
    uint64_t branches[MOST_PATHS]; /* that some path has reached */
    unsigned branch_count;
} search;

static bool is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

static bool is_return_address(uint64_t address)
{
    struct instruction instruction;
    for (unsigned length = 2; length <= LONGEST_CALL_BYTES; length++)
        if (fetch_instruction(address - length, &instruction) == DECODED &&
            instruction.length == length && is_call(&instruction) &&
            (instruction.flow != FLOW_CALL || range_contains(musl.code, instruction.target)))
            return true;
    return false;
}

static bool goes_on_to_exit(uint64_t address)
{
    struct instruction next;
    for (unsigned i = 0; i < MOST_STEPS_TO_EXIT && fetch_instruction(address, &next) == DECODED;
         i++, address += next.length)
        if (next.flow != FLOW_NEXT)
            return next.flow == FLOW_CALL &&
                   (next.target == musl.exit || next.target == musl.thread_exit);
    return false;
}

static void put_off(struct code_path path, uint64_t address)
{
    path.address = address;
    if (search.count < MOST_PATHS)
        search.paths[search.count++] = path;
}

static struct code_path take_best(void)
{
    unsigned best = search.count - 1;
    for (unsigned i = best; i-- > 0;)
        best = search.paths[i].call_count < search.paths[best].call_count ? i : best;
    struct code_path path = search.paths[best];
    search.paths[best] = search.paths[--search.count];
    return path;
}

static bool is_new_branch(uint64_t address)
{
    for (unsigned i = 0; i < search.branch_count; i++)
        if (search.branches[i] == address)
            return false;
    if (search.branch_count == MOST_PATHS)
        return false;
    search.branches[search.branch_count++] = address;
    return true;
}

static void pop_bp(struct code_path *path)
{
    if (!path->has_pushed_bp && !path->has_saved_bp) {
        path->has_saved_bp = true;
        path->saved_bp = path->sp;
    }
}

/* A function whose frame has no fixed size gets rsp back from rbp. False for any other change that
 * is no constant, after which only that can help. */
static bool move_stack(struct code_path *path, const struct instruction *instruction)
{
    const struct effects *effects = &instruction->effects;
    bool is_leave = instruction->mnemonic == ZYDIS_MNEMONIC_LEAVE;
    bool is_lea = instruction->mnemonic == ZYDIS_MNEMONIC_LEA;
    if (effects->stack_step_is_unknown) {
        if (path->has_pushed_bp || path->has_saved_bp ||
            effects->general_read & ~(1 << RSP | 1 << RBP) || !(effects->general_read & 1 << RBP) ||
            !(is_leave || is_lea || instruction->mnemonic == ZYDIS_MNEMONIC_MOV))
            return false;
        path->base = CFI_RBP;
        path->sp = is_lea ? instruction->operand.displacement : 0;
    }
    if (is_leave ||
        (instruction->mnemonic == ZYDIS_MNEMONIC_POP && effects->general_written & 1 << RBP))
        pop_bp(path);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH && instruction->access_count == 1 &&
        effects->general_read & 1 << RBP)
        path->has_pushed_bp = true;
    path->sp += is_leave ? 8 : effects->stack_step_is_unknown ? 0 : effects->stack_step;
    return true;
}

/* Follows @path until it returns, branches or calls. */
static bool reaches_return(struct code_path *path, unsigned *steps)
{
    for (struct instruction next; (*steps)++ < MOST_STEPS; path->address += next.length) {
        if (!range_contains(musl.code, path->address) ||
            fetch_instruction(path->address, &next) != DECODED)
            return false;
        if (next.flow == FLOW_RETURN)
            return true;
        if (next.flow == FLOW_SYSTEM_CALL || (next.flow == FLOW_NEXT && move_stack(path, &next)))
            continue;
        if (next.flow == FLOW_NEXT) {
            path->base = NO_BASE;
            continue;
        }
        if (!is_new_branch(path->address))
            return false;
        path->call_count += is_call(&next);
        if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH)
            put_off(*path, next.target);
        if (next.flow == FLOW_BRANCH || is_call(&next))
            put_off(*path, path->address + next.length);
        return false;
    }
    return false;
}

/* At a call, a frame's size is a multiple of 16. A path that has run off the end of its function,
 * after a call that never returns, gives another. */
static bool find_return(uint64_t address, bool is_in_call, struct code_path *out)
{
    search.count = search.branch_count = 0;
    put_off((struct code_path){.base = CFI_RSP}, address);
    for (unsigned steps = 0; search.count && steps < MOST_STEPS;) {
        *out = take_best();
        if (reaches_return(out, &steps) && out->base != NO_BASE && out->sp >= 0 &&
            (!is_in_call || out->sp % 16 == 8))
            return true;
    }
    return false;
}

static bool infer(uint64_t pc, struct cfi_row *out)
{
    bool is_in_call = is_return_address(pc + 1);
    struct code_path path = {.base = CFI_RSP};
    bool is_outermost = is_in_call && goes_on_to_exit(pc + 1);
    if (!is_outermost && !find_return(is_in_call ? pc + 1 : pc, is_in_call, &path))
        return false;
    int64_t frame_bytes = path.sp + 8;
    *out = (struct cfi_row){.frame_base = {CFI_IS_REGISTER, path.base, .offset = frame_bytes}};
    out->registers[CFI_RIP] =
        (struct cfi_rule){is_outermost ? CFI_UNDEFINED : CFI_AT_OFFSET, .offset = -8};
    if (path.has_saved_bp)
        out->registers[CFI_RBP] =
            (struct cfi_rule){CFI_AT_OFFSET, .offset = path.saved_bp - frame_bytes};
    return true;
}

bool musl_infer_row(uint64_t pc, struct cfi_row *out)
{
    if (!range_contains(musl.code, pc))
        return false;
    engine_lock();
    bool is_found = infer(pc, out);
    engine_unlock();
    return is_found;
}
