/* Exact versions of libc's string routines, whose own read past the ends of blocks on purpose.
 *
 * They run in the program's place: translated, on its stack, and with no code of the probe's added.
 * Each tells the probe of the bytes that it really needs. */
#pragma once

#include "engine/load/modules.h"

/** For a function that is known by its address: gcc would merge it with an equal one, and pass its
 *  arguments as it likes. clang does neither. */
#if __has_attribute(noipa)
#define KEPT_WHOLE __attribute__((noipa))
#else
#define KEPT_WHOLE __attribute__((noinline))
#endif

enum routine_event {
    ROUTINE_READ,
    ROUTINE_WRITE,
    ROUTINE_COPY,        /* under `usage` or with a mirror, for both sides of a copy */
    ROUTINE_SCAN,        /* with a mirror, of bytes whose values have decided how much to copy */
    ROUTINE_COMPARE,     /* under `usage`, for reads of both sides */
    ROUTINE_OVERLAP,     /* under `check`, of a copy that allows none */
    ROUTINE_STACK_WRITE, /* under `check`, of a write that may run out of its frame */
};

enum {
    ROUTINE_STACK_BYTES = 1 << 20, /* above rsp, within which a write may be to a frame */
    ROUTINE_CALLER_SLOTS = 1 << 14,
};

static inline unsigned routine_caller_slot(uint64_t return_address)
{
    return (return_address ^ return_address / ROUTINE_CALLER_SLOTS) % ROUTINE_CALLER_SLOTS;
}

/** From the linker: the addresses at which routines tell. The probe has a hook at each, which finds
 *  the event in edi, the start in rsi, the number of bytes in rdx, any source in rcx and the return
 *  address in r8. Under `check` it hears of bytes that may be forbidden or undefined, and under
 * `usage` of the heap. */
extern const uint64_t __start_routine_tells[], __stop_routine_tells[];

struct routine {
    const char *name;
    void (*function)(void);
    /* A letter for each: a pointer, a number, a character to look for, or a value to fill with. */
    const char *arguments;
};

/** Ends with a NULL name. Of several names for one function, the usual one comes first. */
extern const struct routine routines[];

extern struct routine_settings {
    bool counts_usage, counts_copies;
    /* The program's own. */
    void (*chk_fail)(void);
    const int32_t **(*lower_case_table)(void);
    void (*free_cxx_runtime)(void), (*free_c_runtime)(void);
    /* A write within so many bytes above rsp is told, if it is longer than its caller's slot says.
     */
    uint64_t guarded_stack_bytes;
    uint32_t longest_writes[ROUTINE_CALLER_SLOTS];
} routine_settings;

/** Has the program's libraries release what they keep, and goes on to @exit_now. */
void routines_free_runtime(int status, void (*exit_now)(int));
