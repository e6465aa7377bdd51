/* Does the kernel's part of execve: maps a program and its interpreter, and builds the stack. */
#pragma once

#include "engine/load/image.h"
#include "engine/thread.h"

struct start_values {
    const char *path;
    char **arguments, **environment; /* each ends with NULL */
    const Elf64_auxv_t *auxiliary;   /* the engine's own */
    uint64_t stack_top;              /* the process's stack is free below this */
};

/** Leaves @thread at the first instruction. */
void loader_load(const struct program_launch *launch, const struct start_values *values,
                 struct engine_thread *thread);

/** How far down the stack can grow, if @address is on the process's own; or else @address. */
uint64_t loader_stack_floor(uint64_t address);

/** Where the program's lies, on its first stack. */
struct range loader_auxiliary_vector(void);
