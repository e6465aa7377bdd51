/* Confines itself with seccomp. The first argument names what it does then. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CALLS(...) ((const int[]){__VA_ARGS__, -1})
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SAY(...)                                                         \
    do {                                                                 \
        char line[200];                                                  \
        (void)!write(1, line, snprintf(line, sizeof line, __VA_ARGS__)); \
    } while (0)
#define TRY(...) report(#__VA_ARGS__, (long)(__VA_ARGS__))

static char **arguments;
static void *volatile sink;

static void report(const char *call, long result)
{
    SAY("%s: %s\n", call, result == -1 ? strerror(errno) : "allowed");
}

__attribute__((noipa)) static void lose(void)
{
    sink = malloc(111);
    sink = NULL;
}

static long install(struct sock_filter *code, size_t count, unsigned flags)
{
    struct sock_fprog program = {count, code};
    return flags ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)
                 : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static long confine(const int *calls, unsigned if_listed, unsigned otherwise, unsigned flags)
{
    struct sock_filter code[100] = {LOAD(nr)};
    size_t count = 1;
    for (; *calls >= 0; calls++) {
        code[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, *calls, 0, 1);
        code[count++] = (struct sock_filter)BPF_STMT(BPF_RET, if_listed);
    }
    code[count++] = (struct sock_filter)BPF_STMT(BPF_RET, otherwise);
    long result = install(code, count, flags);
    if (result < 0)
        exit(99);
    return result;
}

static void allow_only(const int *calls, unsigned otherwise)
{
    confine(calls, SECCOMP_RET_ALLOW, otherwise, 0);
}

static void forbid(const int *calls, unsigned action)
{
    confine(calls, action, SECCOMP_RET_ALLOW, 0);
}

static void wait_for_child(void)
{
    int status;
    wait(&status);
    SAY("the child's status: %d\n", status & ~WCOREFLAG);
}

static void in_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

/* Its many blocks make dowse's tables grow. */
static void tight(void)
{
    sink = malloc(1);
    free(sink);
    allow_only(CALLS(SYS_write, SYS_brk, SYS_exit_group), SECCOMP_RET_KILL_PROCESS);
    static void *volatile blocks[20000];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = malloc(i % 500);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
}

static void refusals(void)
{
    allow_only(CALLS(SYS_write, SYS_brk, SYS_exit_group), SECCOMP_RET_ERRNO | EDOM);
    sigset_t mask;
    TRY(sigaction(SIGINT, &(struct sigaction){0}, NULL));
    TRY(sigprocmask(SIG_BLOCK, NULL, &mask));
    TRY(sigaltstack(NULL, &(stack_t){0}));
    TRY(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    TRY(munmap((void *)4096, 1));
    TRY(readlink("/proc/self/exe", (char[9]){0}, 9));
    TRY(fork());
    TRY(execl("/bin/true", "true", NULL));
    TRY(syscall(SYS_rt_sigreturn));
    TRY(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    TRY(syscall(SYS_gettid));
}

/* Limits may be read, but not set. */
static void limits(void)
{
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_setrlimit, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prlimit64, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    TRY(install(code, COUNT(code), 0));
    struct rlimit limit;
    TRY(getrlimit(RLIMIT_AS, &limit));
    TRY(setrlimit(RLIMIT_AS, &limit));
    forbid(CALLS(SYS_prlimit64), SECCOMP_RET_ERRNO | ERANGE);
    TRY(syscall(SYS_getrlimit, RLIMIT_AS, &limit));
    TRY(syscall(SYS_setrlimit, RLIMIT_AS, &limit));
}

static void *sleep_long(void *unused)
{
    sleep(1000);
    return unused;
}

/* The leak check interrupts the sleeps, which then go on. */
static void sleepers(void)
{
    forbid(CALLS(SYS_restart_syscall), SECCOMP_RET_KILL_PROCESS);
    for (int i = 0; i < 8; i++)
        pthread_create(&(pthread_t){0}, NULL, sleep_long, NULL);
    usleep(20000);
}

static void no_exit(void)
{
    forbid(CALLS(SYS_exit), SECCOMP_RET_ERRNO | EDOM);
    TRY(syscall(SYS_exit, 1));
}

static void stacked(void)
{
    TRY(install(NULL, 0, 0));
    TRY(install(NULL, 1, 0));
    TRY(install((struct sock_filter[]){LOAD(nr)}, 1, 0));
    TRY(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL));
    TRY(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL));
    forbid(CALLS(SYS_getuid, SYS_getgid), SECCOMP_RET_ERRNO | EDOM);
    forbid(CALLS(SYS_getgid), SECCOMP_RET_ERRNO | ERANGE);
    forbid(CALLS(SYS_getuid, SYS_getppid), SECCOMP_RET_LOG);
    forbid(CALLS(SYS_getuid, SYS_getegid), SECCOMP_RET_TRACE);
    TRY(syscall(SYS_getuid));
    TRY(syscall(SYS_getgid));
    TRY(syscall(SYS_getppid));
    TRY(syscall(SYS_getegid));
    forbid(CALLS(SYS_sigaltstack), SECCOMP_RET_TRACE);
    forbid(CALLS(SYS_mincore), SECCOMP_RET_USER_NOTIF);
    TRY(sigaltstack(NULL, NULL));
    TRY(mincore(NULL, 0, NULL));
    TRY(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    SAY("mode %d\n", prctl(PR_GET_SECCOMP));
}

/* Every kind of instruction has a part in the error number. */
static void arithmetic(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
        BPF_STMT(BPF_ST, 3),
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getpgid, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        LOAD(args[5]),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_STX, 1),
        LOAD(args[0]),
        BPF_STMT(BPF_ALU | BPF_MUL, 2654435761),
        BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
        BPF_JUMP(BPF_JMP | BPF_JSET, 4, 0, 1),
        BPF_STMT(BPF_ALU | BPF_NEG, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT, 1U << 31, 0, 2),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_X, 0),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        BPF_STMT(BPF_ALU | BPF_LSH, 1),
        BPF_STMT(BPF_LDX | BPF_W | BPF_LEN, 0),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_X, 0),
        BPF_STMT(BPF_LDX | BPF_MEM, 3),
        BPF_STMT(BPF_ALU | BPF_XOR | BPF_X, 0),
        BPF_STMT(BPF_ALU | BPF_AND, 1023),
        BPF_JUMP(BPF_JMP | BPF_JGE, 900, 0, 2),
        BPF_STMT(BPF_LDX | BPF_MEM, 1),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
        BPF_STMT(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO | 1024),
        BPF_STMT(BPF_RET | BPF_A, 0),
    };
    TRY(install(code, COUNT(code), 0));
    for (long i = 1; i < 60; i++) {
        syscall(SYS_getpgid, i, 0L, 0L, 0L, 0L, i % 7 + 1);
        SAY("%d\n", errno);
    }
}

extern const char after_own_call[];

__attribute__((noipa)) static long own_call(long number)
{
    __asm__ volatile("syscall; after_own_call:" : "+a"(number) : : "rcx", "r11", "memory");
    return number;
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    SAY("signal %d, code %d, data %d, call %d and %lld, arch %x, at its own address: %d and %d\n",
        signal, info->si_code, info->si_errno, info->si_syscall, registers[REG_RAX], info->si_arch,
        info->si_call_addr == after_own_call, registers[REG_RIP] == (greg_t)after_own_call);
    registers[REG_RAX] = 42;
}

static void trap(void)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    struct sock_filter code[] = {
        LOAD(instruction_pointer),
        BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)(size_t)after_own_call, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_TRAP | 7),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    TRY(install(code, COUNT(code), 0));
    SAY("%ld\n", own_call(SYS_getpid));
    SAY("%ld\n", own_call(SYS_rt_sigaction));
    TRY(syscall(SYS_getpid));
}

static void kill_process(void)
{
    signal(SIGSYS, SIG_IGN);
    forbid(CALLS(SYS_sigaltstack), SECCOMP_RET_KILL_PROCESS);
    TRY(sigaltstack(NULL, NULL));
}

static void *offend(void *unused)
{
    TRY(syscall(SYS_getuid));
    return unused;
}

static void kill_thread(void)
{
    forbid(CALLS(SYS_getuid), SECCOMP_RET_KILL_THREAD);
    in_thread(offend);
}

static void *forbid_own(void *unused)
{
    forbid(CALLS(SYS_getuid), SECCOMP_RET_ERRNO | EDOM);
    return offend(unused);
}

static void *forbid_all(void *unused)
{
    confine(CALLS(SYS_getuid, SYS_gettid, SYS_restart_syscall), SECCOMP_RET_ERRNO | ERANGE,
            SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_TSYNC);
    return unused;
}

static void threads(void)
{
    in_thread(forbid_own);
    offend(NULL);
    in_thread(forbid_all);
    offend(NULL);
    in_thread(offend);
}

static void forks(void)
{
    allow_only(CALLS(SYS_write, SYS_brk, SYS_exit_group, SYS_clone, SYS_wait4, SYS_set_robust_list,
                     SYS_getrandom, SYS_rt_sigprocmask),
               SECCOMP_RET_ERRNO | EDOM);
    if (fork() == 0)
        offend(NULL);
    else
        wait_for_child();
}

static void terminated(void)
{
    pid_t self = getpid();
    lose();
    allow_only(CALLS(SYS_kill), SECCOMP_RET_KILL_PROCESS);
    kill(self, SIGTERM);
}

static void strict(void)
{
    lose();
    TRY(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    if (arguments[2])
        offend(NULL);
    syscall(SYS_exit, 3);
}

static int listener;

static void *answer(void *unused)
{
    struct seccomp_notif question = {0};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &question);
    struct seccomp_notif_resp reply = {question.id, question.data.args[5] + 1, 0, 0};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    return unused;
}

static void supervised(void)
{
    SAY("%ld\n", syscall(SYS_getpgid, 0L, 0L, 0L, 0L, 0L, 1L << 40));
}

static void supervisor(void)
{
    listener = confine(CALLS(SYS_getpgid), SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW,
                       SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (fork() == 0)
        execl(arguments[0], "sandbox", "supervised", NULL);
    answer(NULL);
    wait_for_child();
}

static void launched(void)
{
    offend(NULL);
    TRY(sigaction(SIGINT, NULL, NULL));
}

/* What is left is enough for a dynamic program to start. */
static void launcher(void)
{
    forbid(CALLS(SYS_getuid, SYS_rt_sigaction), SECCOMP_RET_ERRNO | EDOM);
    allow_only(CALLS(SYS_execve, SYS_write, SYS_brk, SYS_exit_group, SYS_arch_prctl, SYS_mprotect,
                     SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_prlimit64, SYS_prctl,
                     SYS_readlink, SYS_readlinkat, SYS_getrandom, SYS_uname, SYS_getuid,
                     SYS_rt_sigaction, SYS_openat, SYS_mmap, SYS_munmap, SYS_access, SYS_read,
                     SYS_pread64, SYS_fstat, SYS_newfstatat, SYS_close),
               SECCOMP_RET_KILL_PROCESS);
    TRY(execl("/dev/null", "null", NULL));
    execv(arguments[2], arguments + 2);
}

/* Only a static program can start now. */
static void static_launcher(void)
{
    forbid(CALLS(SYS_openat, SYS_mmap), SECCOMP_RET_KILL_PROCESS);
    launcher();
}

/* Python's ctypes finds functions in this way. */
static void by_handle(void)
{
    int (*own_prctl)(int, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "prctl");
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_gettid, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    TRY(own_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}));
}

static void bare(void)
{
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_gettid, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(code), code};
    long result = SYS_seccomp;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&program)
                     : "rcx", "r11", "memory");
    TRY(syscall(SYS_gettid));
}

/* These two run dowse itself, and forbid the call whose number is their first argument. */

static void fail_call(void)
{
    forbid(CALLS(atoi(arguments[2])), SECCOMP_RET_ERRNO | EPERM);
    execv(arguments[3], arguments + 3);
}

static void kill_on_call(void)
{
    forbid(CALLS(atoi(arguments[2])), SECCOMP_RET_KILL_PROCESS);
    execv(arguments[3], arguments + 3);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*function)(void);
    } cases[] = {
        CASE(tight),        CASE(refusals),    CASE(limits),          CASE(sleepers),
        CASE(no_exit),      CASE(stacked),     CASE(arithmetic),      CASE(trap),
        CASE(kill_process), CASE(kill_thread), CASE(threads),         CASE(forks),
        CASE(terminated),   CASE(strict),      CASE(supervised),      CASE(supervisor),
        CASE(launched),     CASE(launcher),    CASE(static_launcher), CASE(by_handle),
        CASE(bare),         CASE(fail_call),   CASE(kill_on_call),
    };
    arguments = argv;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (size_t i = 0; argc > 1 && i < COUNT(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].function();
    lose();
    SAY("done\n");
}
