/* The probe behind `dowse-valgrind --tool=massif`: the size of the heap and the stacks over a time
 * that the program itself makes, in instructions or in bytes. */
#pragma once

#include "probes/heap/heap.h"

/** What one block adds to the course. */
struct massif_charge {
    uint64_t bytes, slack_bytes; /* asked for, and the rest of the room that Massif would give */
    uint32_t account;            /* from massif_course_account */
};

struct massif_thread {
    struct heap_thread heap;
    /* The clock counts instructions; or with time in bytes, how far rsp has moved. */
    uint64_t clock, told_clock;

    bool is_resizing;
    struct massif_charge resized;
    uint64_t old_break;

    /* The stack holds `stack_base` less rsp. The base moves along with a change of stack. */
    uint64_t stack_base, told_stack_bytes;
    struct own_stack home;
    uint64_t home_base, home_sp; /* of the thread's own stack, and where it last left that */
    /* Translated code tells of a move of rsp from below the first, or once the clock is due. */
    uint64_t peak_sp, due_clock;
};

static inline struct massif_thread *massif_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

extern struct massif_options massif_options;
extern const struct probe massif_probe;
