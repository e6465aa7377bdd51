/* The ledger, in which one watched process counts. It is a file in the run's folder.
 *
 * The program can overwrite any of this, so dowse checks all that it reads. Both sides come from
 * one build, so the layout is no stored format. */
#pragma once

#include "arch/x86_64/registers.h"
#include "ledger/layout/control.h"
#include "ledger/layout/detour_layout.h"
#include "ledger/layout/request_layout.h"

#define LEDGER_PREFIX "ledger." /* then the ledger's number */

enum {
    LEDGER_DEPTH_MAX = 4096,
    LEDGER_MODULES_MAX = 1 << 14,
    LEDGER_CREDITORS = 32, /* later threads count in the shared total alone */
    LEDGER_CHANGES = 16,
    LEDGER_SITE_BITS = 24,
    LEDGER_STAMP_BITS = 20,
    LEDGER_ERAS_MAX = 4096,
    LEDGER_AGENT_RECORDS = 2,
    /* No ledger has this site. In a graph it stands for the blocks from before `attach`. */
    LEDGER_EARLIER_SITE = 0,
};

/** A stamp is a time in milliseconds, in LEDGER_STAMP_BITS: exact for a minute, and from then on
 *  to one part in 32,768. */
static inline uint32_t ledger_stamp_at(uint64_t time_us)
{
    uint64_t ms = time_us / 1000;
    unsigned shift = ms >> 16 ? 48 - __builtin_clzll(ms) : 0;
    return (shift << 15) + (ms >> shift);
}

static inline uint64_t ledger_stamp_time_us(uint32_t stamp)
{
    unsigned shift = stamp >> 16 ? (stamp >> 15) - 1 : 0;
    return ((uint64_t)(stamp - (shift << 15)) << shift) * 1000;
}

/* The arrays of a ledger. Index 0 of each is unused. */

struct ledger_module {
    uint8_t is_loader;
    uint8_t build_id[62];
    uint8_t build_id_bytes;
    char path[4016];
    uint64_t bias; /* under the engine: its latest address less that of its file */
    _Atomic uint64_t ready;
};

enum ledger_change_kind {
    LEDGER_ALLOCATED,
    LEDGER_FREED,
    LEDGER_FREED_SOON, /* before the thread allocated another */
};

/** An allocation or a free that its site's counters do not show yet. */
struct ledger_change {
    uint64_t size_bytes;
    uint64_t peak_bytes, time_us; /* the heap's peak and the clock just before */
    uint32_t site;                /* 0 once it has been applied */
    uint32_t kind, blocks;
};

struct ledger_thread {
    uint64_t busy_address; /* of a byte that is set while the thread is inside the tracker */
    uint32_t tid;
    uint32_t reused; /* an earlier thread counted here too */
    char name[16];
    /* It frees another's blocks, or another frees its own, so its changes do not wait. */
    bool shares_blocks;
    struct range signal_stack; /* the tracker's, if it gave the thread one */
    uint64_t thread_pointer;   /* under `attach`, where `tid` may be of another PID namespace */
    uint8_t gap[64];           /* other threads read the above */
    uint64_t change_count;
    struct ledger_change changes[LEDGER_CHANGES];
    uint8_t last_gap[56];
};

/** A frame is a module and an address in its file, or module 0 and a runtime address. */
static inline uint64_t ledger_frame(uint32_t module, uint64_t address)
{
    return (uint64_t)module << 48 | (address << 16 >> 16);
}

static inline uint32_t ledger_frame_module(uint64_t frame)
{
    return frame >> 48;
}

static inline uint64_t ledger_frame_address(uint64_t frame)
{
    return frame << 16 >> 16;
}

/** Values of `caller` that end a stack. */
#define LEDGER_COMPLETE (NO_INDEX - 1)
#define LEDGER_CUT (NO_INDEX - 2)
#define LEDGER_BROKEN (NO_INDEX - 3)

static inline bool ledger_is_end(uint32_t caller)
{
    return caller >= LEDGER_BROKEN && caller <= LEDGER_COMPLETE;
}

/** Each thread keeps a tree of its own, so one stack may appear once for each. */
struct ledger_node {
    uint64_t frame;
    uint32_t caller; /* an earlier node or an end; 0 in a node that is not in use */
    uint32_t site;   /* for the process alone: the first site with this stack, and its allocator */
};

/** One thread's allocations from one stack. That thread updates it without atomic instructions;
 *  other threads that free its blocks use the `remote` counters. The usual case touches only the
 *  first cache line. */
struct ledger_site {
    uint64_t total_bytes, total_blocks;
    uint64_t kept_bytes; /* allocated, less what the owner freed */
    _Atomic uint64_t remote_bytes;
    uint64_t maximum_bytes;
    uint64_t seen_peak;   /* the heap's peak when this site last changed */
    uint64_t lifetime_us; /* the times of the frees less the times of the allocations */
    uint32_t kept_blocks; /* block counts wrap: only their difference has a meaning */
    uint16_t thread;
    uint8_t allocator;
    uint8_t alignment_order; /* see ledger_site_key */

    uint64_t peak_bytes; /* live at seen_peak */
    uint32_t peak_blocks, maximum_blocks;
    uint64_t short_lived;
    _Atomic uint64_t remote_lifetime_us;
    _Atomic uint32_t remote_blocks;
    uint32_t node;
    struct usage_site usage;
};

_Static_assert(sizeof(struct ledger_site) == 128, "a site is two cache lines");

enum {
    LEDGER_FIRST_ALIGNED_KEY = 32,
    LEDGER_ALIGNMENT_ORDERS = 48
};

/* The release of a block from one of these may have to state its alignment again. */
static const uint8_t ledger_aligned_allocators[] = {
    ALLOCATOR_NEW, ALLOCATOR_NEW_ARRAY, ALLOCATOR_ALIGNED_ALLOC, ALLOCATOR_POSIX_MEMALIGN};

/** Stands in for @allocator when a site is looked up, and gives each @alignment a site of its own,
 *  so that no block needs room for it. The site's `alignment_order` is then one more than its
 *  logarithm, and otherwise 0. */
static inline enum allocator ledger_site_key(enum allocator allocator, uint64_t alignment)
{
    unsigned order = alignment ? __builtin_ctzll(alignment) : LEDGER_ALIGNMENT_ORDERS;
    for (size_t i = 0; order < LEDGER_ALIGNMENT_ORDERS && i < sizeof ledger_aligned_allocators; i++)
        if (ledger_aligned_allocators[i] == allocator)
            return LEDGER_FIRST_ALIGNED_KEY + i * LEDGER_ALIGNMENT_ORDERS + order;
    return allocator;
}

/** The reverse: a site that has only its allocator and its alignment. */
static inline struct ledger_site ledger_site_of_key(enum allocator key)
{
    if ((unsigned)key < LEDGER_FIRST_ALIGNED_KEY)
        return (struct ledger_site){.allocator = key};
    unsigned index = key - LEDGER_FIRST_ALIGNED_KEY;
    return (struct ledger_site){.allocator =
                                    ledger_aligned_allocators[index / LEDGER_ALIGNMENT_ORDERS],
                                .alignment_order = index % LEDGER_ALIGNMENT_ORDERS + 1};
}

enum ledger_array {
    LEDGER_MODULES,
    LEDGER_THREADS,
    LEDGER_NODES,
    LEDGER_SITES,
    LEDGER_ERRORS,
    LEDGER_SLOTS, /* this and the next have room only under `usage` and `massif` */
    LEDGER_TALLIES,
    LEDGER_ARRAY_COUNT
};

static inline size_t ledger_item_bytes(enum ledger_array array)
{
    const size_t bytes[] = {sizeof(struct ledger_module),
                            sizeof(struct ledger_thread),
                            sizeof(struct ledger_node),
                            sizeof(struct ledger_site),
                            sizeof(struct ledger_error),
                            sizeof(struct usage_slot),
                            USAGE_UNIT_BYTES};
    return bytes[array];
}

static inline uint32_t ledger_most_items(enum ledger_array array)
{
    const uint32_t most[] = {LEDGER_MODULES_MAX,    UINT16_MAX, 1U << 26, 1U << LEDGER_SITE_BITS,
                             LEDGER_ERRORS_MAX + 1, 1U << 29,   1U << 27};
    return most[array];
}

/** Bits of `attention`. A thread looks at them before it changes the table of live blocks. */
enum {
    LEDGER_HOLD = 1,    /* wait, on this futex: dowse wants the table at rest */
    LEDGER_STOPPED = 2, /* record no more: there was no room */
    LEDGER_RISEN = 4,   /* the peak has reached `mark_bytes`: send LETTER_PEAK */
    LEDGER_FORKING = 8, /* wait a little, on this futex: another thread wants the heap at rest */
};

/** The signal that is about to kill the process, and where its thread is. */
struct ledger_signal {
    uint32_t number; /* 0 if dowse itself ends the process, and then so is the rest */
    int32_t code;
    uint32_t sender_pid;
    uint32_t is_abort; /* the thread has called abort, which is yet to raise the signal */
    uint64_t address;
    uint64_t trap_number, error_code, trap_address; /* as a ucontext has them */
    uint64_t registers[CFI_REGISTER_COUNT];
    char routine[24]; /* of dowse's own string routines, the one that the thread is in */
};

/** The thread that ends the process, as it was before it called exit or got the signal. */
struct ledger_ending {
    uint32_t tid;
    uint32_t by_signal, code;
    uint32_t forced_status; /* set by dowse: to exit with in place of `code`, or 0 */
    uint32_t was_refused;   /* by a seccomp filter, so the process went on */
    uint32_t has_reaped;    /* this program has waited for a child */
    uint32_t interrupted;   /* at any instruction, so all registers and the red zone count */
    uint64_t thread_pointer;
    uint64_t registers[CFI_REGISTER_COUNT];
    uint64_t vector_words[32];
    struct ledger_signal signal;
    /* If the thread offers this, it frees the table of live blocks while it waits, as far as dowse
     * has read it. So the table and the leak check's graph never both take their full room. */
    uint32_t offers_table;
    _Atomic uint64_t table_read_to; /* set by dowse: it needs no leaf below this address */
};

/** Facts about the allocator and the process that dowse needs for a leak check. */
struct ledger_layout {
    uint64_t leaves_address;   /* of the pointer to the newest `struct block_leaf` */
    uint64_t areas_address;    /* of the pointer to the newest `struct private_area` */
    uint64_t mappings_address; /* of the `struct direct_mapping_table` */
    /* These two are 0 until the program has a pool. */
    uint64_t pool_leaves_address; /* as `leaves_address`, for the blocks that dowse.h tells of */
    uint64_t pieces_address;      /* of the `struct piece_table` */
    struct range tracker, libc, allocator;
    uint64_t break_start;
    uint32_t malloc_is_bypassed; /* the program defines malloc, and it has no detour */
    uint32_t asked_usable_size;
    char allocator_path[256];
    /* Only under `attach`: of a word that is LEDGER_AGENT_RECORDS while this is the process's
     * ledger. The child of a fork has the ledger mapped too. `libc` is empty unless it is glibc. */
    uint64_t phase_address;
    /* Some blocks are not glibc's, though `allocator` may be `libc`: they come from an allocator
     * that is linked in, or from musl. All the memory of that one is in the table of mappings. */
    uint32_t has_other_allocator;

    /* Under `check` and `usage`, which have a heap of their own; else zeros. Under the engine,
     * `tracker` is its executable. */
    struct range own_heap, own_table;
    /* A thread's %gs points at its record, which starts with the registers by their numbers in the
     * instruction set, rflags and rip. The engine's stack lies just below. */
    uint32_t engine_stack_bytes, spills_offset;
    uint64_t grains_address; /* of the `struct mirror_grains`, while there is a mirror; or 0 */
    /* From a thread's %gs, of a word with a bit for each general register, by its number in the
     * instruction set, and then for xmm0 onwards. One whose bit is set may be undefined. */
    uint32_t tainted_offset;
    /* Once the program has itself forbidden memory, the shadow's bits for an address are at
     * (address >> 3) plus this. Else 0. */
    uint32_t shadow_offset;
    uint32_t has_allocator_hooks;
    uint32_t has_foreign_hooks; /* in another allocator than the C library's, also by detours */
};

/** Whether every block lies in a chunk of glibc's malloc. */
static inline bool ledger_layout_is_glibcs(const struct ledger_layout *layout)
{
    return layout->allocator.start == layout->libc.start && !layout->has_other_allocator;
}

/** Each text ends in a NUL. Those that do not fit are left out. */
struct ledger_texts {
    _Atomic uint32_t bytes;
    char items[4092];
};

struct ledger_file {
    uint64_t device, inode;
};

struct ledger_header {
    _Atomic uint64_t magic; /* written last */
    uint32_t pid, parent_pid;
    uint32_t probe;  /* an `enum ledger_probe` */
    uint32_t forked; /* else made by exec */
    uint32_t stopped_errno;
    uint32_t has_other_pids;  /* it is in another PID namespace than dowse */
    uint32_t has_known_child; /* one that went through fork or exec in dowse's sight */
    uint64_t start_us;
    uint64_t sample_bytes;
    uint32_t merged_frames, ignored_conventions; /* set by dowse: as in its `struct run_options` */
    uint64_t inherited_bytes, inherited_blocks;
    struct {
        uint64_t offset;
        _Atomic uint32_t count; /* handed out, perhaps more than are in use */
    } arrays[LEDGER_ARRAY_COUNT];
    struct ledger_layout layout;

    _Atomic uint32_t waiting_count; /* threads that wait for dowse to read a letter */
    _Atomic uint32_t has_ended;     /* so the next member is filled in */
    struct ledger_ending ending;

    /* Read at every allocation, and seldom written. The gaps keep cache lines apart. */
    uint8_t first_gap[128];
    _Atomic uint32_t attention;
    _Atomic uint32_t stamp;
    _Atomic uint64_t clock_us;
    _Atomic uint64_t peak_bytes;
    _Atomic uint64_t peak_time_us;
    _Atomic uint64_t mark_bytes; /* or 0 */

    uint8_t second_gap[128];
    _Atomic uint64_t reserved_bytes; /* live, and the credits: see heap_total.h */
    struct {
        uint8_t gap[120];
        _Atomic uint64_t bytes;
    } credits[LEDGER_CREDITORS];

    uint8_t third_gap[128];
    char executable[4096];
    struct ledger_file executable_file; /* under the engine: see LETTER_KEEP */
    int32_t keeper_pid;                 /* set by dowse, and positive if there is a keeper */
    uint32_t arguments_bytes;
    char arguments[8192];          /* each ends in a NUL; those that do not fit are left out */
    struct ledger_texts warnings;  /* sentences */
    struct ledger_texts unchecked; /* by turns, what was not checked and why */
    char path_answer[1024];        /* to LETTER_PATH */

    /* Each probe has a section of its own. */
    struct calls_section calls;
    struct check_section check;
    struct usage_section usage;
    struct massif_section massif;
    struct request_section request;
    struct descriptor_section descriptor;
    struct detour_section detours;

    /* The first stamp of each era after era 0. */
    uint32_t era_count;
    uint32_t era_stamps[LEDGER_ERAS_MAX];
};

/** Makes later blocks differ in their stamps from all earlier ones. The era that follows
 *  LEDGER_ERAS_MAX others never ends. */
static inline void ledger_start_era(struct ledger_header *header)
{
    uint32_t count = header->era_count;
    if (count >= LEDGER_ERAS_MAX)
        return;
    header->era_stamps[count] = ++header->stamp;
    header->era_count = count + 1;
}

/** Memory that the program, or with a site of 0 its allocator, took straight from the kernel. */
struct direct_mapping {
    struct range range;
    uint32_t site;
    uint32_t is_counted; /* as a block: of the pieces of one mapping, one is */
};

/** In the program's private memory. The highest mapping comes first. */
struct direct_mapping_table {
    struct direct_mapping *items;
    uint64_t count, capacity;
};

/** The start of each mapping that holds the tracker's private data. These are never roots. */
struct private_area {
    struct private_area *older;
    uint64_t bytes;
    _Atomic uint64_t used_bytes;
};
