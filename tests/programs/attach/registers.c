/* One thread, which dowse therefore has to borrow. It fills its registers and its red zone, and
 * either spins or sleeps. At each SIGUSR1 it checks those and its signal mask, and says "ready". */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

volatile char is_asked, sleeps;
const struct timespec an_hour = {.tv_sec = 3600};

/* Returns 0 if nothing has changed. A sleep must end by the signal, and by nothing else. */
int hold(void);
#define KEPT "rbx, rbp, rdx, r8, r9, r10, r12, r13, r14, r15"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
__asm__(".text; hold: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        ".irp n, " VECTORS
        "\n mov $100 + \\n, %eax; movq %rax, %xmm\\n; mov %rax, -8 - 8 * \\n(%rsp)\n"
        ".endr\n"
        ".set value, 200; .irp name, " KEPT
        "\n mov $value, %\\name; .set value, value + 1\n .endr\n"
        "cmpb $0, sleeps(%rip); je 1f\n"
        "mov $35, %eax; lea an_hour(%rip), %rdi; xor %esi, %esi; syscall\n"
        "cmp $-4, %rax; jne 9f; cmpb $0, is_asked(%rip); je 9f; jmp 3f\n"
        "1: mov $1, %eax; mov $2, %edi; mov $3, %esi; mov $4, %r11d; stc\n"
        "2: jnc 9f; movzbl is_asked(%rip), %ecx; pause; jrcxz 2b\n"
        "cmp $1, %rax; jne 9f; cmp $2, %rdi; jne 9f; cmp $3, %rsi; jne 9f; cmp $4, %r11; jne 9f\n"
        "3: .set value, 200\n"
        ".irp name, " KEPT "\n cmp $value, %\\name; jne 9f; .set value, value + 1\n .endr\n"
        ".irp n, " VECTORS "\n movq %xmm\\n, %rax; cmp $100 + \\n, %rax; jne 9f\n"
        "cmp %rax, -8 - 8 * \\n(%rsp); jne 9f\n .endr\n"
        "xor %eax, %eax; jmp 8f\n"
        "9: mov $1, %eax\n"
        "8: pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static void ask(int number)
{
    is_asked = number;
}

int main(int argc, char **argv)
{
    sleeps = argc > 1 && strcmp(argv[1], "sleeps") == 0;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ask}, NULL);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    for (;; is_asked = 0) {
        void *volatile block = malloc(100);
        free(block);
        if (write(1, "ready\n", 6) != 6 || hold() != 0)
            return 1;
        sigprocmask(SIG_SETMASK, NULL, &mask);
        if (!sigismember(&mask, SIGUSR2) || sigismember(&mask, SIGTERM))
            return 2;
    }
}
