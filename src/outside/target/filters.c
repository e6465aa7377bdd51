#include "target/filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

#include "base/memory.h"

/* What is known of the accumulator before an instruction. */
struct filter_state {
    bool is_reached, is_known;
    uint32_t value;
};

static void flow_to(struct filter_state *next, struct filter_state state)
{
    state.is_known &= !next->is_reached || (next->is_known && next->value == state.value);
    *next = state;
}

static enum call_fate fate_of_action(uint32_t action)
{
    action &= SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        return FATE_ALLOWED;
    return action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ? FATE_REFUSED : FATE_DEADLY;
}

static bool is_taken(const struct sock_filter *step, uint32_t value)
{
    unsigned test = BPF_OP(step->code);
    return test == BPF_JEQ   ? value == step->k
           : test == BPF_JGT ? value > step->k
           : test == BPF_JGE ? value >= step->k
                             : value & step->k;
}

static struct filter_state state_after(const struct sock_filter *step, struct filter_state state,
                                       long call)
{
    bool is_load = step->code == (BPF_LD | BPF_W | BPF_ABS);
    if (is_load && step->k == offsetof(struct seccomp_data, nr))
        return (struct filter_state){true, true, call};
    if (is_load && step->k == offsetof(struct seccomp_data, arch))
        return (struct filter_state){true, true, AUDIT_ARCH_X86_64};
    if (step->code == (BPF_ALU | BPF_AND | BPF_K))
        state.value &= step->k;
    else if (BPF_CLASS(step->code) == BPF_LD || BPF_CLASS(step->code) == BPF_ALU ||
             step->code == (BPF_MISC | BPF_TXA))
        state.is_known = false;
    return state;
}

/* Follows both ways wherever a filter tests what is not known. The kernel has checked that every
 * jump goes forward, and stays within the program. */
static enum call_fate judge_call(const struct sock_filter *code, size_t length, long call)
{
    AUTO(free) struct filter_state *states = NEW_ARRAY(struct filter_state, length + 1);
    states[0].is_reached = true;
    enum call_fate worst = FATE_ALLOWED;
    for (size_t i = 0; i < length; i++) {
        const struct sock_filter *step = &code[i];
        struct filter_state state = states[i], *next = &states[i + 1];
        if (!state.is_reached)
            continue;
        bool is_decided = state.is_known && BPF_SRC(step->code) == BPF_K;
        if (BPF_CLASS(step->code) == BPF_RET) {
            bool is_constant = BPF_RVAL(step->code) == BPF_K;
            worst = max_u64(worst, is_constant ? fate_of_action(step->k) : FATE_DEADLY);
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            flow_to(next, state_after(step, state, call));
        } else if (BPF_OP(step->code) == BPF_JA) {
            flow_to(next + step->k, state);
        } else {
            if (!is_decided || is_taken(step, state.value))
                flow_to(next + step->jt, state);
            if (!is_decided || !is_taken(step, state.value))
                flow_to(next + step->jf, state);
        }
    }
    return worst;
}

bool filters_judge(pid_t tid, const long *calls, size_t count, enum call_fate *fates)
{
    AUTO(free) struct sock_filter *code = NEW_ARRAY(struct sock_filter, BPF_MAXINSNS);
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
        if (length < 0)
            return errno == ENOENT && index > 0;
        for (size_t i = 0; i < count; i++)
            fates[i] = max_u64(fates[i], judge_call(code, length, calls[i]));
    }
}
