/* Which addresses are dowse's. docs/engine.md has a map of them.
 *
 * Nothing is reserved ahead: the program may take any address that dowse is not using. */
#pragma once

#include "base/macros.h"

/** What a probe keeps at fixed addresses. */
struct space_plan {
    /** Of what space_map maps here, the program may treat any stretch as its own. */
    struct range heap;
    /** How much of that the program would have mapped alone. It counts against its limits. */
    uint64_t (*heap_bytes)(void);
    /** The probe's added code reads zeros here, wherever nothing else is mapped. They give way to
     *  the program, so that code may also read the program's memory, or fault. */
    struct range zeros;
    /** The part of `zeros` that C code reads too. */
    struct range near_zeros;
    /** In a signal handler, after a fault at @address: true if the probe has now mapped it. */
    bool (*grow)(uint64_t address);
};

extern struct space_plan space_plan;

/** Before anything else is mapped. */
void space_init(void);

/** It does not nest, and is taken after all others. It must be held over a fork. */
void space_lock(void);
void space_unlock(void);

/** Notes that dowse has mapped @range, or no longer has. Private memory needs no such call. */
void space_claim(struct range range, bool is_own);

/** Maps writable zeros at @range, with these further @flags. Returns 0, or minus the error number:
 *  EEXIST if the program has some of it. */
long space_map(struct range range, int flags);

/** Unmaps what space_map has mapped within @range. */
void space_unmap(struct range range);

/** Moves the pages of one range that space_map has mapped to another, and unmaps the first. With
 *  false, the first is as it was and the second holds zeros. */
bool space_move(struct range from, struct range to);

/** Whether all of @range is dowse's. */
bool space_holds(struct range range);

/** Whether the program's own limits would let its heap grow by @bytes. */
bool space_heap_may_grow(uint64_t bytes);

/** After a fault at @address, where nothing is mapped: true if the access can be tried again. */
bool space_fill(uint64_t address, bool is_in_added_code);

/** Under the lock, as the program names @range in a system call. Returns the first stretch there
 *  that it must not touch. If there is none, that is empty and at @range.end. */
struct range space_make_way(struct range range);
