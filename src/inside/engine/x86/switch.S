/* See switch.h. */
#include <sys/syscall.h>

#include "engine/x86/offsets.h"

#define FLAGS_THAT_BREAK_C (FLAG_DIRECTION | FLAG_ALIGNMENT_CHECK)

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

/* Applies \what to each register but rax and rsp, with its place in the record at rax. */
.macro each_register what
    .set place, 8
    .irp name, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifnc \name, rsp
    \what mov, %\name, place(%rax)
    .endif
    .set place, place + 8
    .endr
.endm

.macro each_xmm what
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \what movaps, %xmm\number, (THREAD_XMM+16*\number)(%rax)
    .endr
.endm

.macro save move, register, memory
    \move \register, \memory
.endm

.macro load move, register, memory
    \move \memory, \register
.endm

    .text

    .p2align 6
label switch_enter
    mov %rax, %gs:0
    mov %gs:THREAD_SELF, %rax
    mov %rsp, 4*8(%rax)
    mov THREAD_STACK_TOP(%rax), %rsp
    each_register save
    each_xmm save
    pushfq
    pop %rcx
    mov %rcx, THREAD_RFLAGS(%rax)
    test $FLAGS_THAT_BREAK_C, %ecx
    jz 1f
    push $0
    popfq
1:  mov %rax, %rdi
    call dispatch

label switch_resume
    mov %gs:THREAD_SELF, %rax
    cmpb $0, THREAD_IS_UNARMED(%rax)
    jne switch_rearm
    each_xmm load
    each_register load
    mov THREAD_RFLAGS(%rax), %eax
    test $FLAGS_THAT_BREAK_C, %eax
    jnz 2f
    /* popf is slow. The addition overflows if OF, bit 11, was set, and sahf sets the rest. */
    xchg %al, %ah
    and $8, %al
    add $0x78, %al
    sahf
1:  mov %gs:0, %rax
    mov %gs:4*8, %rsp
    jmp *%gs:THREAD_RESUME
2:  push %rax
    popfq
    jmp 1b
label switch_resume_end

label switch_rearm
    lea dispatch_rearm(%rip), %rdi
label switch_start
    mov %gs:THREAD_STACK_TOP, %rsp
    push $0
    popfq
    mov %rdi, %rax
    mov %gs:THREAD_SELF, %rdi
    call *%rax
    jmp switch_resume

.macro load_arguments
    mov %rdi, %rax
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 40(%rsi), %r9
    mov 8(%rsi), %rsi
.endm

label switch_system_call
    cmpb $0, %gs:THREAD_HAS_SIGNAL
    jne switch_system_call_restart
    load_arguments
    syscall
label switch_system_call_made
    ret
label switch_system_call_restart
    mov $SYSTEM_CALL_RESTART, %rax
    ret

label switch_judged_call
    cmpb $0, %gs:THREAD_HAS_SIGNAL
    jne switch_system_call_restart
    load_arguments
    syscall
label switch_judged_call_made
    ret

label switch_own_call
    load_arguments
    syscall
label switch_own_call_made
    ret

label switch_clone
    push %rbx
    push %rbp
    mov %rdx, %rbx
    mov %rcx, %rbp
    load_arguments
    syscall
    test %rax, %rax
    jz 1f
    pop %rbp
    pop %rbx
    ret
1:  wrgsbase %rbx
    mov %rbp, %rdi
    jmp switch_start

label switch_exit
    movl $1, (%rdi)
    mov %rsi, %rdi
    mov $SYS_exit, %eax
    syscall

label switch_sigreturn
    mov %rdi, %rsp
label switch_restorer
    mov $SYS_rt_sigreturn, %eax
    syscall

.macro load_features
    mov %esi, %eax
    mov %rsi, %rdx
    shr $32, %rdx
.endm

label switch_guarded
label switch_copy
    mov %rdx, %rcx
    rep movsb
    mov $1, %eax
    ret

label switch_save_vectors
    mov %gs:THREAD_SELF, %rax
    each_xmm load
    load_features
    xsave64 (%rdi)
    mov $1, %eax
    ret

label switch_load_vectors
    load_features
    xrstor64 (%rdi)
    mov %gs:THREAD_SELF, %rax
    each_xmm save
    mov $1, %eax
    ret

label switch_guarded_failed
    xor %eax, %eax
    ret

    .section .note.GNU-stack, "", @progbits
