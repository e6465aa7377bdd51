/* One view of a stopped program: its threads, mappings and memory, whether they come from a live
 * process or from a core file. */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/vector.h"

enum {
    /* Up to this size a shared mapping is read whole, if there is no telling which pages exist. */
    LARGEST_SHARED_BYTES = 256 << 20,
};

struct target_thread {
    pid_t tid;
    char name[16]; /* empty if unknown */
    struct user_regs_struct registers;
    uint64_t vector_words[32]; /* xmm0 to xmm15 */
    /* Under `check`, a bit for each register that may be undefined: by DWARF number, and from
     * CFI_REGISTER_COUNT on for xmm0 and the rest. */
    uint64_t doubtful_registers;
    int stop_signal;   /* that ptrace's stop intercepted, or 0 */
    bool is_suspended; /* by job control, so it must not run */
    bool is_released;
};

struct target_mapping {
    struct range range;
    uint64_t file_offset, inode; /* the inode is 0 in a core */
    const char *path;            /* "" if anonymous; also "[heap]", "[stack]" and the like */
    bool readable, writable, executable, shared;
    bool deleted; /* the file has been removed or replaced; the path has no " (deleted)" */
};

DEFINE_VECTOR(bytes_vector, struct bytes)
DEFINE_VECTOR(target_thread_vector, struct target_thread)
DEFINE_VECTOR(target_mapping_vector, struct target_mapping)

struct target {
    const struct target_operations *operations;
    pid_t pid;
    struct target_thread_vector threads;   /* the main thread first, if it is still there */
    struct target_mapping_vector mappings; /* by address */
    uint64_t engine_address; /* in the engine's executable, if the process runs under it */
    uint64_t stopped_us;     /* when dowse began to stop it, on the monotonic clock */
    struct arena text;       /* holds the paths */
};

/** What each kind of target supplies; the functions below of the same names give the contracts. */
struct target_operations {
    size_t (*read)(const struct target *target, uint64_t address, void *out, size_t bytes);
    bool (*used_ranges)(const struct target *target, struct range range, struct range_vector *out);
    void (*destroy)(struct target *target); /* releases its own part, and the struct */
    struct bytes (*view)(const struct target *target, uint64_t address); /* may be NULL */
};

/** A state of the whole process that is worth waiting for, and that some system call announces. */
struct meeting {
    /** Asked of the stopped process, which then runs for some milliseconds more. */
    bool (*must_go_on)(void *context, const struct target *target, uint64_t waited_us);
    /** Whether to stop it at once, for the call that this thread is making. The others run. */
    bool (*is_awaited)(void *context, const struct target *target,
                       const struct target_thread *thread);
    void *context;
    uint64_t waited_us; /* the time for which it ran */
};

/** Where a process is to be stopped. */
struct stop_rule {
    /** Whether the thread should run on a little, as it does for some milliseconds at most. The
     *  target can be read, and has the mappings that it had at the first stop. May be NULL. */
    bool (*is_busy)(void *context, struct target *target, const struct target_thread *thread);
    void *context;
    uint64_t period_us;      /* if the process is stopped again and again, how often; else 0 */
    struct meeting *meeting; /* or NULL */
};

/** Stops every thread of a process until the target is destroyed, which the same thread of dowse
 *  must do. If dowse dies, the process runs on. It waits while another dowse holds the process. */
struct error *target_stop_process(pid_t pid, const struct stop_rule *rule, struct target **out);

/** Lets one thread of a live process run on. It stays listed, with the registers that it had. */
void target_release_thread(struct target *target, pid_t tid);

/** The mappings and memory of a process that keeps running. It lists no threads. */
struct error *target_open_process(pid_t pid, struct target **out);

struct read_plan;

/** For a live process that is at rest: reads it by way of @plan, which must outlast the target. */
void target_follow_plan(struct target *target, struct read_plan *plan);

void target_destroy(struct target *target);
DEFINE_CLEANUP(target_destroy, struct target)

/** Copies memory up to the first byte that cannot be read, and returns the count. Thread-safe. */
static inline size_t target_read(const struct target *target, uint64_t address, void *out,
                                 size_t bytes)
{
    return target->operations->read(target, address, out, bytes);
}

/** The memory from @address on, as far as dowse has it in one piece, without copying it. None for
 *  a live process. Valid as long as the target. Thread-safe. */
static inline struct bytes target_view(const struct target *target, uint64_t address)
{
    return target->operations->view ? target->operations->view(target, address) : (struct bytes){0};
}

/** Appends the parts of @range that the program may have written, in order. The rest is zeros or
 *  the unchanged contents of a file. @range lies within one mapping, or within private ones.
 *  False if there may be more, which dowse cannot find or cannot read. Thread-safe. */
static inline bool target_used_ranges(const struct target *target, struct range range,
                                      struct range_vector *out)
{
    return target->operations->used_ranges(target, range, out);
}

/** The word at @address, or 0 if it cannot be read. */
uint64_t target_word(const struct target *target, uint64_t address);

/** The words of @range, as far as they can be read. Memory follows those, and not the size that a
 *  core claims. */
struct u64_vector target_read_words(const struct target *target, struct range range);

/** The mapping that holds @address, or NULL. */
const struct target_mapping *target_find_mapping(const struct target *target, uint64_t address);

/** Whether the mapping is a device's memory, or a kernel object's. Reading it could have effects.
 */
bool target_mapping_is_device(const struct target_mapping *mapping);

/** Whether the mapping is ordinary memory that the program may have written, even if it has
 *  protected it since. */
bool target_mapping_is_data(const struct target_mapping *mapping);

/** For the kinds of target: sets a mapping's path, and `deleted`, from the kernel's text for it. */
void target_set_path(struct target *target, struct target_mapping *mapping, const char *text);

/** For the kinds of target. Returns that thread, or NULL if it is gone. */
struct target_thread *target_put_main_thread_first(struct target *target);

/** For the kinds of target that have a view: their `read`. */
size_t target_read_views(const struct target *target, uint64_t address, void *out, size_t bytes);
