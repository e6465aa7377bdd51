/* Prints what a program sees of the signals of faults while it blocks or ignores them. Every line
 * is the same from one run to the next. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BIT(number) (1UL << ((number)-1))
#define SET(bits) (&(sigset_t){{bits}})

static int sent; /* the signal under test */
static _Atomic int handled_count, is_ready;
static _Atomic pid_t handling_thread;
static volatile unsigned long mask_within, mask_after;
static char *own_path;

static void set_mask(unsigned long bits)
{
    sigprocmask(SIG_SETMASK, SET(bits), NULL);
}

static unsigned long current_mask(void)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return mask.__val[0];
}

static void show(const char *when)
{
    sigset_t pending;
    struct sigaction action;
    sigpending(&pending);
    sigaction(sent, NULL, &action);
    printf("  %s: mask %lx, pending %lx, ignored %d, handled %d within %lx then %lx\n", when,
           current_mask(), pending.__val[0], action.sa_handler == SIG_IGN, handled_count,
           mask_within, mask_after);
}

static void note(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    mask_within = current_mask();
    mask_after = ((ucontext_t *)context)->uc_sigmask.__val[0];
    handling_thread = gettid();
    handled_count++;
}

static void block_on_return(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    sigaddset(&((ucontext_t *)context)->uc_sigmask, sent);
}

static void send_within(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    raise(sent);
    show("in a handler");
}

static void handle(int number, void (*function)(int, siginfo_t *, void *), unsigned long mask)
{
    struct sigaction action = {
        .sa_sigaction = function, .sa_flags = SA_SIGINFO, .sa_mask = {{mask}}};
    sigaction(number, &action, NULL);
}

static void pass_bad_pointers(void)
{
    const long calls[][5] = {{SYS_access, 8},
                             {SYS_openat, -100, 8},
                             {SYS_execve, 8, 8, 8},
                             {SYS_rt_sigaction, SIGUSR1, 8, 0, 8},
                             {SYS_rt_sigprocmask, SIG_BLOCK, 8, 0, 8},
                             {SYS_rt_sigprocmask, SIG_BLOCK, 0, 8, 8},
                             {SYS_rt_sigprocmask, 7, (long)SET(0), 0, 8},
                             {SYS_rt_sigprocmask, SIG_BLOCK, 0, 0, 4},
                             {SYS_sigaltstack, 8}};
    printf("  errors:");
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        const long *call = calls[i];
        printf(" %d", syscall(call[0], call[1], call[2], call[3], call[4]) < 0 ? errno : 0);
    }
    puts("");
}

static void stay_pending(void)
{
    set_mask(~0UL);
    pass_bad_pointers();
    raise(sent);
    kill(getpid(), sent);
    show("sent twice");
    pass_bad_pointers();
    set_mask(0);
    show("unblocked");
}

static void follow_handlers(void)
{
    handle(SIGUSR1, send_within, BIT(sent));
    raise(SIGUSR1);
    show("after it");
    handle(SIGUSR1, block_on_return, 0);
    raise(SIGUSR1);
    show("blocked by a context");
}

static void take_without_handler(void)
{
    siginfo_t info;
    struct signalfd_siginfo record;
    set_mask(BIT(sent));
    sigqueue(getpid(), sent, (union sigval){.sival_int = 42});
    int number = sigtimedwait(SET(BIT(sent)), &info, &(struct timespec){0});
    printf("  sigtimedwait: %d code %d value %d\n", number, info.si_code, info.si_int);
    int fd = signalfd(-1, SET(BIT(sent)), SFD_NONBLOCK);
    kill(getpid(), sent);
    printf("  poll: %d\n", poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0));
    long bytes = read(fd, &record, sizeof record);
    printf("  signalfd: %ld, from itself %d\n", bytes, (pid_t)record.ssi_pid == getpid());
    /* A crash handler sends the very siginfo of its fault. */
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), sent,
            &(siginfo_t){.si_signo = sent, .si_code = 1});
    show("forged");
    set_mask(0);
    show("unblocked");
}

static void wait_with_masks(void)
{
    set_mask(BIT(sent));
    raise(sent);
    show(sigsuspend(SET(1)) < 0 ? "sigsuspend" : "");
    raise(sent);
    show(ppoll(NULL, 0, NULL, SET(2)) < 0 ? "ppoll" : "");
    raise(sent);
    show(pselect(0, NULL, NULL, NULL, NULL, SET(4)) < 0 ? "pselect" : "");
    raise(sent);
    show(epoll_pwait(epoll_create(1), &(struct epoll_event){0}, 1, -1, SET(0)) < 0 ? "epoll" : "");
    handle(SIGUSR1, send_within, 0);
    set_mask(BIT(SIGUSR1));
    raise(SIGUSR1);
    show(sigsuspend(SET(BIT(sent))) < 0 ? "blocked only while waiting" : "");
}

static void sleep_through_it(void)
{
    if (fork() == 0) {
        usleep(10000);
        _exit(kill(getppid(), sent));
    }
    printf("  slept: %d\n", usleep(60000));
    printf("  waited: %d\n", wait(NULL) > 0);
    show("afterwards");
}

static void start_others(void)
{
    fflush(stdout);
    if (fork() == 0) {
        show("forked");
        raise(sent);
        fflush(stdout);
        char number[8];
        snprintf(number, sizeof number, "%d", sent);
        execl(own_path, own_path, number, "executed", NULL);
    }
    wait(NULL);
}

static void be_blocked(void)
{
    set_mask(BIT(sent));
    sleep_through_it();
    start_others();
    signal(sent, SIG_IGN);
    show("discarded");
}

static void be_ignored(void)
{
    signal(sent, SIG_IGN);
    pass_bad_pointers();
    sleep_through_it();
    start_others();
}

static void *take_by_handler(void *unused)
{
    show("in a thread");
    set_mask(0);
    is_ready = 1;
    while (!handled_count)
        ;
    printf("  by the thread: %d\n", handling_thread == gettid());
    return unused;
}

static void *take_by_waiting(void *unused)
{
    while (!is_ready)
        ;
    printf("  sigwaitinfo: %d\n", sigwaitinfo(SET(BIT(sent)), NULL));
    handled_count++;
    return unused;
}

/* The first thread makes no system call while the other one is to get the signal. */
static void leave_to_threads(void)
{
    pthread_t thread;
    set_mask(BIT(sent));
    pthread_create(&thread, NULL, take_by_handler, NULL);
    while (!is_ready)
        ;
    kill(getpid(), sent);
    while (!handled_count)
        ;
    pthread_join(thread, NULL);
    is_ready = handled_count = 0;
    pthread_create(&thread, NULL, take_by_waiting, NULL);
    kill(getpid(), sent);
    pass_bad_pointers();
    is_ready = 1;
    while (!handled_count)
        ;
    pthread_join(thread, NULL);
    show("taken");
}

/* Nothing has been near this memory, so dowse has yet to map what it keeps about it. */
static void touch_new_memory(void)
{
    static char *next = (char *)0x200000000000;
    char *memory =
        mmap(next += 1L << 36, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile long *)(memory + 3) = 1;
}

static void *spin(void *unused)
{
    while (!is_ready)
        ;
    return unused;
}

static void *look_and_take(void *unused)
{
    siginfo_t info;
    show("in another thread");
    int number = sigwaitinfo(SET(BIT(sent)), &info);
    printf("  took %d, code %d, from itself %d\n", number, info.si_code, info.si_pid == getpid());
    show("taken by it");
    return unused;
}

static void *wait_twice(void *unused)
{
    sigwaitinfo(SET(BIT(sent)), NULL);
    handled_count++;
    sigsuspend(SET(0));
    return unused;
}

/* Ignores the signal for a moment, again and again, while the first thread touches memory. */
static void *ignore_often(void *unused)
{
    while (!is_ready)
        signal(sent, SIG_IGN);
    return unused;
}

static void stay_pending_among_threads(void)
{
    pthread_t spinner, taker;
    is_ready = 0;
    set_mask(BIT(sent));
    pthread_create(&spinner, NULL, spin, NULL);
    kill(getpid(), sent);
    touch_new_memory();
    show("sent");
    start_others();
    pthread_create(&taker, NULL, look_and_take, NULL);
    pthread_join(taker, NULL);
    pthread_create(&taker, NULL, wait_twice, NULL);
    for (int i = 0; i < 2; i++) {
        usleep(10000);
        kill(getpid(), sent);
        while (handled_count == i)
            ;
        touch_new_memory();
    }
    pthread_join(taker, NULL);
    int late_count = 0;
    for (int i = 0; i < 300; i++) {
        int before = handled_count;
        kill(getpid(), sent);
        set_mask(0);
        late_count += handled_count == before;
        set_mask(BIT(sent));
    }
    printf("  late: %d\n", late_count);
    kill(getpid(), sent);
    set_mask(0);
    show("unblocked");
    set_mask(BIT(sent));
    kill(getpid(), sent);
    signal(sent, SIG_IGN);
    show("discarded");
    is_ready = 1;
    pthread_join(spinner, NULL);
    is_ready = 0;
    pthread_create(&spinner, NULL, ignore_often, NULL);
    for (int i = 0; i < 200; i++)
        touch_new_memory();
    is_ready = 1;
    pthread_join(spinner, NULL);
    is_ready = 0;
}

#define RUN(part) \
    (puts(#part), set_mask(0), handled_count = 0, handle(sent, note, BIT(SIGHUP)), part())

int main(int argc, char **argv)
{
    own_path = argv[0];
    sent = atoi(argv[1]);
    if (argc > 2) {
        show(argv[2]);
        pass_bad_pointers();
        return 0;
    }
    /* These come before any signalfd, which changes how dowse keeps a pending signal. */
    RUN(leave_to_threads);
    RUN(stay_pending_among_threads);
    RUN(stay_pending);
    RUN(follow_handlers);
    RUN(take_without_handler);
    RUN(wait_with_masks);
    RUN(be_blocked);
    RUN(be_ignored);
    RUN(leave_to_threads);
    return 0;
}
