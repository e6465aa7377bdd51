/* The x87 stack and MMX. Arithmetic has no row, and so taints its whole result. Of the status word,
 * only the condition codes are followed, and only from instructions whose purpose is to set them.
 */
#include "engine/x86/vectors.h"
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

enum {
    NUMBER_BYTES = 10,
    SIGN_IN_SECOND_WORD = 0x8000,
    CONDITION_CODES = 0x4700,
};

typedef uint64_t x87_word __attribute__((aligned(1), may_alias));

static bool is_on_stack(const struct operand_use *use)
{
    return use->file == OPERAND_X87 || use->file == OPERAND_MMX;
}

static unsigned physical_number(const struct operand_use *use, unsigned top)
{
    return use->file == OPERAND_MMX ? use->number : (top + use->number) % 8;
}

void x87_gather(const struct rule *rule, const struct undefined_registers *registers,
                struct rule_bits *sources)
{
    bool is_tainted = registers->tainted >> SET_X87 & 1;
    unsigned top = vectors_x87_top();
    sources->x87_status = is_tainted ? registers->x87_status : 0;
    for (unsigned i = 0; i < rule->operand_count; i++) {
        const struct operand_use *use = &rule->operands[i];
        if (!is_on_stack(use))
            continue;
        const x87_word *words = (const x87_word *)registers->x87[physical_number(use, top)];
        uint64_t wanted = ones_if(is_tainted && use->reads);
        sources->operands[i].words[0] = words[0] & wanted & ones_in_bytes(use->bytes);
        sources->operands[i].words[1] = use->bytes > 8 ? (uint16_t)(words[1] & wanted) : 0;
    }
}

static void set_register(struct undefined_registers *registers, unsigned number, uint64_t low,
                         uint64_t high)
{
    x87_word *words = (x87_word *)registers->x87[number];
    words[0] = low;
    words[1] = high;
}

void x87_commit(const struct rule *rule, const struct rule_bits *results,
                struct undefined_registers *registers)
{
    if (!(registers->tainted >> SET_X87 & 1)) {
        registers->x87_status = 0;
        for (unsigned number = 0; number < 8; number++)
            set_register(registers, number, 0, 0);
    }
    unsigned top = vectors_x87_top();
    for (unsigned i = 0; i < rule->operand_count; i++) {
        const struct operand_use *use = &rule->operands[i];
        const uint64_t *words = results->operands[i].words;
        if (is_on_stack(use) && use->writes)
            set_register(registers, physical_number(use, top), words[0],
                         use->bytes > 8 ? words[1] : 0);
    }
    for (int i = 0; i < rule->x87_pops; i++)
        set_register(registers, (top + i) % 8, 0, 0);
    if (rule->sets_x87_status)
        registers->x87_status = results->x87_status;

    uint64_t any = registers->x87_status;
    for (unsigned number = 0; number < 8; number++) {
        const x87_word *words = (const x87_word *)registers->x87[number];
        any |= words[0] | (uint16_t)words[1];
    }
    registers->tainted &= ~(UINT64_C(1) << SET_X87);
    registers->tainted |= (uint64_t)(any != 0) << SET_X87;
}

/* Only a move of all 80 bits keeps them as they are. */
static void prepare_move(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (!rule->operands[0].writes)
        rule_swap_operands(rule, 0, 1);
    if (rule->operands[0].bytes != NUMBER_BYTES || rule->operands[1].bytes != NUMBER_BYTES)
        rule_use_row(rule, ROW_OTHER);
}

static void copy_number(const struct rule_step *step, unsigned from)
{
    for (unsigned i = 0; i < words_in(NUMBER_BYTES); i++)
        step->results->operands[0].words[i] = step_source(step, from)->words[i];
}

static void move_if(const struct rule_step *step)
{
    if (step->sources->conditions & step->rule->conditions_read)
        step_fill_results(step, true);
    else
        copy_number(step, condition_holds(step->values->rflags, step->rule->variant) ? 1 : 0);
}

static void clear_sign(const struct rule_step *step)
{
    copy_number(step, 0);
    step->results->operands[0].words[1] &= ~(uint64_t)SIGN_IN_SECOND_WORD;
}

static void set_status(const struct rule_step *step)
{
    step->results->x87_status = step_taint_all(step) ? CONDITION_CODES : 0;
}

static void prepare_setting(struct rule_draft *draft)
{
    draft->rule->sets_x87_status = true;
}

static void store_status(const struct rule_step *step)
{
    step_put(step, 0, step->sources->x87_status);
}

static void prepare_storing(struct rule_draft *draft)
{
    draft->rule->reads = UINT64_C(1) << SET_X87;
}

/* It turns the stack and empties no register. */
static void prepare_turning(struct rule_draft *draft)
{
    draft->rule->x87_pops = 0;
}

/* The variant of a conditional move is the code of the jcc that has the same condition. */
const struct rule_row x87_rules[] = {
    {"fld fst fstp fstpnce", step_move, 1, .options = ROW_KEEPS_PLACES, .prepare = prepare_move},
    {"fxch", step_exchange, .sources = 2},
    {"fchs", step_move, 1, .options = ROW_KEEPS_PLACES},
    {"fabs", clear_sign, 1, .options = ROW_KEEPS_PLACES},
    {"fcmovb", move_if, 2, .variant = 2},
    {"fcmovnb", move_if, 2, .variant = 3},
    {"fcmove", move_if, 2, .variant = 4},
    {"fcmovne", move_if, 2, .variant = 5},
    {"fcmovbe", move_if, 2, .variant = 6},
    {"fcmovnbe", move_if, 2, .variant = 7},
    {"fcmovu", move_if, 2, .variant = 10},
    {"fcmovnu", move_if, 2, .variant = 11},
    {"fcom fcomp fcompp fucom fucomp fucompp ficom* ftst fxam fprem* fsin fcos fsincos fptan "
     "fninit",
     set_status, .prepare = prepare_setting},
    {"fnstsw", store_status, 1, .prepare = prepare_storing},
    {"fincstp", step_define_all, .prepare = prepare_turning},
    {0},
};
