/* Takes the steps that its arguments name, in order. A step that starts a program or a process
 * hands it the remaining steps, and waits for it. It is always ./ways, also after "chroot". */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support.h"

#define SELF "./ways"
#define NOBODY 65534
#define IS(name) (strcmp(*steps, name) == 0)
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), _exit(99)))

static char *nothing[] = {NULL};
static int tells_status;

static void take(char **steps);

__attribute__((noipa)) static void planted_leak(void)
{
    KEEP(malloc(111));
}

__attribute__((noipa)) static void planted_use_after_free(void)
{
    volatile char *volatile block = malloc(222);
    free((void *)block);
    (void)block[100];
}

static _Noreturn void await_children(void)
{
    int status;
    while (waitpid(-1, &status, __WALL) > 0) {
        MUST(!WIFEXITED(status) || WEXITSTATUS(status) != 99);
        if (tells_status)
            printf("status %d\n", WEXITSTATUS(status));
    }
    exit(0);
}

static void fork_with(pid_t child)
{
    MUST(child >= 0);
    if (child)
        await_children();
}

static void *in_thread(void *steps)
{
    take(steps);
    return NULL;
}

static int in_clone(void *steps)
{
    take(steps);
    return 0;
}

static char *command_of(char **arguments)
{
    static char command[1000];
    for (; *arguments; arguments++)
        strcat(strcat(command, *arguments), " ");
    return command;
}

/* @arguments are the steps, with room for the program's name in front. */
static void start(const char *step, char **arguments)
{
    const char *const *steps = &step;
    int child = 0;
    arguments[0] = SELF;
    if (IS("execv"))
        execv(SELF, arguments);
    if (IS("execve"))
        execve(SELF, arguments, nothing);
    if (IS("execveat"))
        execveat(open(".", O_PATH), "ways", arguments, nothing, 0);
    if (IS("fexecve"))
        fexecve(open(SELF, O_RDONLY), arguments, nothing);
    if (IS("syscall_execve"))
        syscall(SYS_execve, SELF, arguments, nothing);
    if (IS("vfork") && vfork() == 0)
        MUST(execve(SELF, arguments, nothing) == 0);
    if (IS("posix_spawn") || IS("pidfd_spawn"))
        MUST(((__typeof__(posix_spawn) *)dlsym(RTLD_DEFAULT, step))(&child, SELF, NULL, NULL,
                                                                    arguments, nothing) == 0);
    if (IS("system"))
        MUST(clearenv() == 0 && system(command_of(arguments)) >= 0);
    if (IS("popen"))
        MUST(clearenv() == 0 && pclose(popen(command_of(arguments), "w")) >= 0);
    MUST(!strstr(step, "exec"));
    await_children();
}

static void end(const char *step)
{
    const char *const *steps = &step;
    if (IS("_exit"))
        _exit(0);
    if (IS("quick_exit"))
        quick_exit(0);
    if (IS("syscall_exit"))
        syscall(SYS_exit_group, 0);
    if (IS("raw_exit"))
        __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
    if (IS("abort"))
        abort();
    if (IS("sigterm")) {
        sigset_t none;
        sigemptyset(&none);
        raise(SIGTERM);
        sigprocmask(SIG_SETMASK, &none, NULL);
    }
    if (IS("sigkill"))
        raise(SIGKILL);
    if (IS("then_exec"))
        execl(SELF, SELF, "exit", NULL);
    MUST(IS("exit"));
    exit(0);
}

static void use_up_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, limit.rlim_max});
    while (open(".", O_PATH | O_CLOEXEC) >= 0)
        ;
}

static void take(char **steps)
{
    sigset_t all;
    sigfillset(&all);
    pthread_t thread;
    _Alignas(16) char stack[200000];
    for (; *steps; steps++) {
        if (IS("leak"))
            planted_leak(), scrub();
        else if (IS("use_after_free"))
            planted_use_after_free();
        else if (IS("tell"))
            tells_status = 1;
        else if (IS("linger"))
            sleep(2);
        else if (IS("setuid"))
            MUST(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
        else if (IS("seteuid"))
            MUST(seteuid(NOBODY) == 0);
        else if (IS("chroot"))
            MUST(chroot(".") == 0);
        else if (IS("network"))
            MUST(unshare(CLONE_NEWNET) == 0);
        else if (IS("pids"))
            MUST(unshare(CLONE_NEWPID) == 0), fork_with(fork()), fork_with(fork());
        else if (IS("closefrom"))
            closefrom(3);
        else if (IS("no_descriptors"))
            use_up_descriptors();
        else if (IS("block"))
            sigprocmask(SIG_SETMASK, &all, NULL);
        else if (IS("fork"))
            fork_with(fork());
        else if (IS("_Fork"))
            fork_with(_Fork());
        else if (IS("syscall_fork"))
            fork_with(syscall(SYS_fork));
        else if (IS("clone"))
            fork_with(clone(in_clone, stack + sizeof stack, SIGCHLD, steps + 1));
        else if (IS("daemon"))
            MUST(daemon(1, 1) == 0);
        else if (IS("thread"))
            MUST(pthread_create(&thread, NULL, in_thread, steps + 1) == 0),
                pthread_join(thread, NULL);
        else if (steps[1])
            start(*steps, steps);
        else
            end(*steps);
    }
}

int main(int argc, char **argv)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    take(argv + 1);
    return 0;
}
