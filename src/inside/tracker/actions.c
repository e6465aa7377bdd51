#include "tracker/actions.h"

#include <string.h>

#include "base/syscall.h"

bool actions_get(int signal, struct sigaction *out)
{
    struct signal_action action = {0};
    long result = RAW_SYSCALL(rt_sigaction, signal, 0, (long)&action, sizeof action.mask);
    *out = (struct sigaction){.sa_handler = (sighandler_t)action.handler,
                              .sa_flags = (int)action.flags,
                              .sa_restorer = (void (*)(void))action.restorer};
    memcpy(&out->sa_mask, &action.mask, sizeof action.mask);
    return result == 0;
}

bool actions_set(int signal, const struct sigaction *action)
{
    struct signal_action own = {(uintptr_t)action->sa_handler, (uint32_t)action->sa_flags,
                                (uintptr_t)action->sa_restorer, 0};
    memcpy(&own.mask, &action->sa_mask, sizeof own.mask);
    return RAW_SYSCALL(rt_sigaction, signal, (long)&own, 0, sizeof own.mask) == 0;
}

/* The stack pointer is at the context, and the rules tell an unwinder where that has each register.
 * An unwinder looks up the byte before a return address, which is why the label is not first. */
__attribute__((naked, used)) static void around_restorer(void)
{
    __asm__(".cfi_signal_frame; .cfi_def_cfa %%rsp, 0; .set place, %c[registers]\n"
            ".irp name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, "
            "rsp, rip\n"
            ".cfi_offset %%\\name, place; .set place, place + 8\n"
            ".endr\n"
            "nop; .globl actions_own_restorer; .hidden actions_own_restorer\n"
            "actions_own_restorer: mov %[number], %%eax\n" SIGNED_SYSCALL("r9")
            :
            : [registers] "i"(offsetof(ucontext_t, uc_mcontext.gregs)),
              [number] "i"(SYS_rt_sigreturn), [key] "i"(SIGNATURE_KEY));
}
