#include "tracker/thread_starts.h"

#include <pthread.h>

#include "tracker/exports.h"
#include "tracker/threads.h"

#define START_ROUTINES_MAX 256
#define DOOR_BYTES 16
#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)

typedef void *start_routine(void *);

static __typeof__(pthread_create) *next_pthread_create;
static int (*next_thrd_create)(pthread_t *, start_routine *, void *);

/* Each start routine gets a door of its own, which jumps to it. So the thread's argument stays
 * where the leak check finds it, and no frame of ours stays on its stack. */
__attribute__((used)) start_routine *_Atomic thread_starts_routines[START_ROUTINES_MAX];

extern __attribute__((visibility("hidden"))) const char thread_starts_doors[][DOOR_BYTES];
// clang-format off
__asm__(".text\n.balign " NUMBER(DOOR_BYTES) "\n"
        "thread_starts_doors: .cfi_startproc\n"
        ".set start_door, 0\n"
        ".rept " NUMBER(START_ROUTINES_MAX) "\n"
        "    mov thread_starts_routines + 8 * start_door(%rip), %r11; jmp 1f\n"
        "    .balign " NUMBER(DOOR_BYTES) "; .set start_door, start_door + 1\n"
        ".endr\n"
        "1:  sub $24, %rsp; .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp); mov %r11, 8(%rsp)\n"
        "    call thread_starts_prepare\n"
        "    mov (%rsp), %rdi; mov 8(%rsp), %r11; movq $0, (%rsp)\n"
        "    add $24, %rsp; .cfi_adjust_cfa_offset -24\n"
        "    jmp *%r11; .cfi_endproc");
// clang-format on

void thread_starts_prepare(void);
__attribute__((used)) void thread_starts_prepare(void)
{
    threads_give_signal_stack();
}

void thread_starts_find_next(void)
{
    next_pthread_create = exports_find_next("pthread_create").address;
    next_thrd_create = exports_find_next("thrd_create").address;
}

static start_routine *door_to(start_routine *routine)
{
    tracker_find_next();
    for (size_t i = 0; routine && i < START_ROUTINES_MAX; i++) {
        start_routine *present = NULL;
        if (atomic_compare_exchange_strong(&thread_starts_routines[i], &present, routine) ||
            present == routine)
            return (start_routine *)thread_starts_doors[i];
    }
    return routine;
}

EXPORTED int pthread_create(pthread_t *restrict newthread, const pthread_attr_t *restrict attr,
                            start_routine *routine, void *restrict arg)
{
    routine = door_to(routine);
    return next_pthread_create(newthread, attr, routine, arg);
}

/* Its routine returns an int, which is all the same to a door. */
EXPORTED int thrd_create(pthread_t *thread, start_routine *routine, void *argument);
int thrd_create(pthread_t *thread, start_routine *routine, void *argument)
{
    routine = door_to(routine);
    return next_thrd_create(thread, routine, argument);
}
