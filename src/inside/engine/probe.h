/* What a probe gives the engine. docs/engine.md explains how to write one.
 *
 * A probe runs inside the program, on the engine's stack, with the program's %fs and the upper
 * halves of its vector registers still in place. It may call nothing in libc but what
 * engine/strings.c defines. Every function below may be NULL. */
#pragma once

#include "engine/thread.h"
#include "engine/x86/decode.h"

struct call_stack_client;
struct client_request;
struct engine_module;
struct ops;
struct register_write;

enum {
    BLOCK_INSTRUCTIONS_MAX = 32,
    /* The most code that a block may have with all that a probe adds, in each of the hot and cold
     * areas. */
    BLOCK_BYTES_MAX = UINT16_MAX,
};

/** A run of instructions that is entered only at its first. A conditional branch among them is a
 *  side exit, and only the last can branch in any other way. */
struct block_plan {
    struct instruction instructions[BLOCK_INSTRUCTIONS_MAX];
    unsigned count;
    uint64_t address, end;
    bool may_change; /* the program can write to it */
    bool is_entry;   /* this version is the one that calls arrive at; see `enters_function` */
    bool is_repeat;  /* the address may have been translated before, and that was thrown away */

    /* For the probe to set. */
    bool jump_is_call; /* the closing jump, or the taken side of the closing branch, is a call */
    bool tells_branch; /* a closing conditional branch is to be a side exit too: see `passed` */
    uint64_t note;     /* comes back in `ran` and `abandoned` */
};

/** Leaves only the first @count instructions in the block. */
static inline void block_plan_cut(struct block_plan *plan, unsigned count)
{
    plan->count = count;
    plan->end = plan->instructions[count - 1].address + plan->instructions[count - 1].length;
}

typedef void instruction_probe(struct ops *ops, const struct block_plan *plan, unsigned index);

/** What has written the program's memory or registers: see services/writes.h. */
enum write_cause {
    WRITE_BY_SYSTEM_CALL,   /* the buffers that it filled, once each; and rax, rcx and r11 */
    WRITE_BY_MAPPING,       /* pages with new contents: mmap, mremap, brk, shmat and madvise */
    WRITE_BY_SIGNAL,        /* the whole frame; and the registers that a handler starts with */
    WRITE_BY_SIGNAL_RETURN, /* all registers, from the context at the old rsp */
    WRITE_BY_START,         /* the first stack; and all registers of a new thread */
    WRITE_BY_ENGINE,        /* cpuid, thread_return and program_write */
};

struct system_call {
    long number;
    long arguments[6];
    long result; /* or minus the error number */
};

/** Why a process ends. */
struct engine_ending {
    int signal; /* or 0 */
    int status;
};

struct probe_start {
    const char *settings;
    const char *executable, *executed_as; /* the file, and the name that exec was given */
    char *const *arguments;
};

struct probe_exec {
    uint64_t arguments;     /* the program's list, which may be unreadable */
    bool lacks_descriptors; /* so the engine could not open the program, and will not follow */
    const char *settings, *engine;
    const char *loader, *libraries; /* for an engine that is away from its libraries; or NULL */
    uint64_t probe_words[600];
};

struct probe {
    /** The size of the probe's part of each thread, at %gs:THREAD_PROBE_OFFSET. */
    size_t thread_bytes;
    /** The virtual registers that its usual snippet has. */
    unsigned register_count;
    /** Gives each thread a shadow stack: see services/call_stack.h. */
    const struct call_stack_client *call_stack;
    /** Where the word that op_counter stands for lies in its part of each thread; or 0. The word is
     *  up to date whenever the thread runs C code. */
    size_t counter_offset;

    /** Before anything is loaded. With false, the program runs without the engine. */
    bool (*start)(const struct probe_start *how);

    /* These run under the engine's lock. */

    /** Sees a block first. It may cut the block short, and then add code at its start. */
    void (*begin_block)(struct ops *ops, struct block_plan *plan);
    /** Adds code before, or after, instruction @index. Nothing comes after one that branches. */
    instruction_probe *before_instruction, *after_instruction;
    /** Adds code after one that moves rsp, ahead of `after_instruction`: see
     *  services/stack_moves.h. */
    instruction_probe *stack_moved;
    /** Adds code that runs once whenever a block's first @count instructions do, and no more of
     *  them: just after a side exit, or else somewhere between the last of those and the end. */
    void (*ran)(struct ops *ops, uint64_t note, unsigned count);
    /** Adds code just ahead of that from `ran`. With @is_taken, the last of those instructions is a
     *  side exit that was taken. No other was, and with `tells_branch` every branch is one. */
    void (*passed)(struct ops *ops, uint64_t note, unsigned count, bool is_taken);
    /** Whether an indirect jump to @address is a tail call. With this function, an address has one
     *  translation for calls and signals, and another for all other ways of reaching it. */
    bool (*enters_function)(uint64_t address);
    /** Before any of its code runs, and perhaps before all of its data is mapped. */
    void (*module_loaded)(struct engine_module *module);
    void (*module_unloaded)(struct engine_module *module);
    /** @parent is NULL for the first thread. The new thread is not running yet. */
    void (*thread_created)(struct engine_thread *thread, struct engine_thread *parent);
    void (*thread_destroyed)(struct engine_thread *thread);
    /** Around a fork, which has given @result. The child has only @thread: `thread_destroyed` is
     *  not called for the rest. */
    void (*before_fork)(void);
    void (*after_fork)(struct engine_thread *thread, long result);

    /* These run in the thread concerned, which then holds the program's own registers. */

    void (*thread_started)(struct engine_thread *thread);
    void (*abandoned)(struct engine_thread *thread, struct abandonment how);
    /** For a debugger: the thread is between two instructions and outside the cache, and was to
     *  reach rip by this `enum arrival`. See services/steering.h for what it must do. */
    void (*steer)(struct engine_thread *thread, unsigned arrival);
    /** A call that a signal restarts has a `before` for each attempt, and one `after`. */
    void (*before_system_call)(struct engine_thread *thread, const struct system_call *call);
    void (*after_system_call)(struct engine_thread *thread, const struct system_call *call);
    /** Something other than an instruction has written these: see services/writes.h. */
    void (*memory_written)(struct engine_thread *thread, struct range bytes,
                           enum write_cause cause);
    void (*registers_written)(struct engine_thread *thread, const struct register_write *write);
    /** The program makes one of Valgrind's client requests: see services/client_requests.h. */
    void (*client_request)(struct engine_thread *thread, struct client_request *request);
    /** A handler is about to run. If it returns, the result comes back: 0 if it has moved rip. */
    uint64_t (*signal_entered)(struct engine_thread *thread);
    void (*signal_returned)(struct engine_thread *thread, uint64_t word);
    /** The instruction at rip has raised a signal, which kills the program or goes to its handler.
     */
    void (*faulted)(struct engine_thread *thread, const siginfo_t *info, bool is_fatal);
    /** In a signal handler, which may have interrupted anything: a file has no page for @address.
     *  True if that is the probe's memory, and the access can be tried again. */
    bool (*replace_page)(uint64_t address);
    /** The process is about to become @path, as execveat takes it. Says how to run the engine
     *  again, or with false that the program is to run without it. */
    bool (*before_exec)(int folder, const char *path, struct probe_exec *out);
    void (*exec_failed)(const struct probe_exec *exec);
    /** The engine has printed @sentence, about something that it cannot do. */
    void (*warn)(const char *sentence);
    /** The process is about to exit, or to die of a signal. Its other threads still run. */
    void (*ending)(struct engine_thread *thread, const struct engine_ending *ending);
};
