#include "unwind/short_rule.h"

#include <dwarf.h>

#include "base/cursor.h"

/* Matches "rbp plus a constant", followed by a load if @loaded. */
static bool match_bp_expression(const struct cfi_rule *rule, bool loaded, int64_t *offset)
{
    struct cursor in = cursor_over(rule->expression, rule->expression_bytes);
    if (cursor_fixed(&in, 1) != DW_OP_breg0 + CFI_RBP)
        return false;
    *offset = cursor_signed_varint(&in);
    return (!loaded || cursor_fixed(&in, 1) == DW_OP_deref) && !in.failed && !cursor_remaining(&in);
}

struct short_rule short_rule_from_row(const struct cfi_row *row)
{
    const struct short_rule unusual = {.kind = SHORT_NEEDS_STEP};
    const struct cfi_rule *base = &row->frame_base, *bp = &row->registers[CFI_RBP];
    const struct cfi_rule *pc = &row->registers[CFI_RIP];
    if (pc->how == CFI_UNDEFINED)
        return (struct short_rule){.kind = SHORT_OUTERMOST};
    if (row->is_signal_frame || pc->how != CFI_AT_OFFSET || pc->offset != -8 ||
        row->registers[CFI_RSP].how != CFI_UNCHANGED)
        return unusual;

    if (base->how == CFI_IS_EXPRESSION) {
        int64_t base_offset, bp_offset;
        if (bp->how == CFI_AT_EXPRESSION && match_bp_expression(base, true, &base_offset) &&
            match_bp_expression(bp, false, &bp_offset) && bp_offset == 0 &&
            base_offset == (int32_t)base_offset)
            return (struct short_rule){.base_offset = base_offset, .kind = SHORT_REALIGNED};
        return unusual;
    }

    bool bp_saved = bp->how == CFI_AT_OFFSET && bp->offset < 0 && bp->offset >= INT16_MIN;
    if ((base->base != CFI_RSP && base->base != CFI_RBP) || base->offset != (int32_t)base->offset ||
        (!bp_saved && bp->how != CFI_UNCHANGED))
        return unusual;
    return (struct short_rule){base->offset, bp_saved ? bp->offset : 0,
                               base->base == CFI_RSP ? SHORT_FROM_SP : SHORT_FROM_BP};
}
