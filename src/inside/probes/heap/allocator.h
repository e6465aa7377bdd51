/* Answers the program's calls of its allocator from probes/heap/slots.h, and counts them in the
 * ledger. The functions are found by their symbols, in whichever module defines them. */
#pragma once

#include "functions/allocators.h"
#include "probes/heap/arguments.h"
#include "probes/heap/heap.h"

struct heap_block {
    struct live_block live;
    struct range slot;
    /* Of a block that is allocated. */
    uint64_t kept_bytes; /* from the one that it replaces */
    bool is_defined;     /* the rest has been given a value, as by calloc */
    /* Of a block that is released. */
    uint64_t *entry;       /* in the table */
    uint32_t release_site; /* if the client wants it */
    bool has_lost_tail;    /* see slots_move_tail */
};

/** What a probe does about blocks. Each function runs between heap_enter and heap_leave, at the
 * first instruction of the function that the program called; `live.site` is 0 if the ledger is
 * closed. */
struct allocator_client {
    uint32_t bytes_before, bytes_after; /* the least room that a slot has around its block */
    /* A block keeps its site across realloc, and stays where it is if it fits. */
    bool follows_blocks;
    bool wants_release_sites;

    /** Before anything else, and outside heap_enter. May be NULL. */
    void (*called)(struct engine_thread *thread, const struct allocator_function *function);
    /** There is no room for @bytes. With true the call is made again, and `called` is to have made
     *  some by then. May be NULL. */
    bool (*makes_room)(uint64_t bytes);
    /** realloc has copied @old to @block, and will release the one and allocate the other. May be
     *  NULL. */
    void (*moved)(struct engine_thread *thread, const struct heap_block *old,
                  const struct heap_block *block);
    void (*allocated)(struct engine_thread *thread, const struct heap_block *block);
    /** The slot is the client's now, to pass to slots_give. @releaser is such as "free". */
    void (*released)(struct engine_thread *thread, const struct heap_block *block,
                     const char *releaser);
    /** In place of those two, for a block that is followed. The client is done with the old slot.
     */
    void (*resized)(struct engine_thread *thread, const struct heap_block *old,
                    const struct heap_block *block);
    /** No block starts at @address, and the call has done nothing. */
    void (*refused)(struct engine_thread *thread, uint64_t address, const char *releaser);
    /** Before `released`, if the call disagrees with the one that made the block; or, with no
     *  @block, before an allocation that cannot be right. May be NULL. */
    void (*misused)(struct engine_thread *thread, const struct heap_block *block,
                    const struct argument_fault *fault);
};

void allocator_start(const struct allocator_client *client);
void allocator_module_loaded(struct engine_module *module);

/** The `refused` of a probe that reports no errors. It warns once. */
void allocator_warn_of_refusal(struct engine_thread *thread, uint64_t address,
                               const char *releaser);

/* These act for a client request. They run between heap_enter, which gave @is_recorded, and
 * heap_leave. */

/** Releases the block at @address, if there is one. */
void allocator_release_block(struct engine_thread *thread, bool is_recorded, uint64_t address,
                             uint32_t release_site, const char *releaser);

/** Makes the block that starts where @bytes do end with them, and tells the client nothing. False
 *  if there is none, or if its slot has no room. */
bool allocator_resize_in_place(struct engine_thread *thread, bool is_recorded, struct range bytes);

/** The live block in @slot, if there is one. */
bool allocator_find(struct range slot, struct live_block *out);
