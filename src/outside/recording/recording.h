/* The model of a recording: all that a reading command knows about one process.
 *
 * Records refer to each other by index, and to text by its number in `strings`. In a recording
 * that recording_load accepts, every such reference is in range. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "recording/costs.h"
#include "recording/crash.h"
#include "recording/massif_course.h"
#include "recording/memory_error.h"
#include "recording/resident.h"
#include "recording/series.h"
#include "recording/shares.h"
#include "recording/snapshot.h"
#include "recording/unchecked.h"
#include "recording/usage.h"

struct amount {
    uint64_t bytes, blocks;
};

static inline void amount_add(struct amount *sum, struct amount more)
{
    sum->bytes += more.bytes;
    sum->blocks += more.blocks;
}

struct module {
    uint32_t path;
    uint32_t build_id; /* hexadecimal, or NO_STRING */
    uint32_t advice;   /* why it lacks names or lines and what would help, or NO_STRING */
    uint64_t bias;     /* its address in the process less that in its file; not saved, so else 0 */
};

/** Two functions are the same only if their indexes are: names repeat. */
struct function {
    uint32_t name;   /* decoded, or NO_STRING */
    uint32_t symbol; /* as the compiler wrote it, or NO_STRING */
    uint32_t module; /* NO_INDEX for code outside every module */
    uint64_t start;  /* its entry, as the module's file has it; 0 if inlined or unknown */
    uint32_t file;   /* where it is declared, or NO_STRING */
    uint32_t line;
    uint32_t generic_name; /* if `name` has type arguments that the symbol lacks, the rest of it */
};

/** The name that its symbol gives, as other tools know it. */
static inline uint32_t function_generic_name(const struct function *function)
{
    return function->generic_name ?: function->name;
}

/** Whether the code at a frame passes on a size that it was given, and returns the block. */
enum wrapping {
    WRAPPING_UNKNOWN,
    WRAPPING_YES,
    WRAPPING_NO,
    WRAPPING_COUNT
};

struct frame {
    uint32_t function;
    uint32_t file; /* or NO_STRING */
    uint32_t line; /* or 0 */
    uint32_t wrapping;
};

/** One instruction. Its frames are innermost first; all but the last are inlined. */
struct location {
    uint32_t module; /* or NO_INDEX */
    uint64_t offset; /* as the module's file has it, else as the process did; for a caller, the
                      * return address less one */
    uint32_t first_frame, frame_count; /* at least one */
};

/** Values of a stack index that end a stack. */
#define STACK_COMPLETE (NO_INDEX - 0) /* at the thread's first function */
#define STACK_CUT (NO_INDEX - 1)      /* at the depth limit */
#define STACK_BROKEN (NO_INDEX - 2)   /* at code whose caller could not be found */

static inline bool stack_is_end(uint32_t stack)
{
    return stack >= STACK_BROKEN;
}

/** A stack is the index of its innermost node. Equal stacks have equal indexes. */
struct stack_node {
    uint32_t location;
    uint32_t caller; /* an earlier node, or one of the ends */
};

enum leak_kind {
    LEAK_DEFINITE,
    LEAK_INDIRECT,
    LEAK_POSSIBLE,
    LEAK_REACHABLE,
    LEAK_KIND_COUNT
};

struct thread {
    uint32_t number; /* in the order in which dowse met them; the main thread is 1 */
    uint32_t tid;    /* 0 if this entry stands for several threads that ran one after another */
    uint32_t name;   /* or NO_STRING */
};

/** What one thread allocated from one stack, at requested sizes. */
struct site {
    uint32_t stack; /* never an end */
    uint32_t thread;
    uint32_t allocator;
    struct amount total;
    struct amount peak;    /* live when the whole heap was largest */
    struct amount end;     /* live at the end */
    struct amount maximum; /* live when this site's own bytes were highest */
    uint64_t lifetime_us;  /* summed over all its blocks, by a clock that ticks every 1 to 10 ms */
    uint64_t short_lived;  /* blocks that the thread freed before it allocated another */
    struct usage usage;    /* zeros, unless the recording has `usage` */
};

/** Whether a site among `sites` is there only so that leaks and objects can refer to it. It stands
 *  for one of `pool_sites`, or for all blocks from before `attach`. Its own figures are zeros. */
static inline bool site_is_placeholder(const struct site *site)
{
    return !site->total.blocks && (site->allocator == ALLOCATOR_POOL ||
                                   !(site->total.bytes | site->end.bytes | site->peak.bytes));
}

/** The live blocks of one site that have one verdict. */
struct leak {
    uint32_t site;
    uint32_t kind;
    struct amount amount;
    uint64_t indirect_bytes; /* that are lost only through these definite leaks; not saved */
};

/** An entry of a suppression file, and what it hid. */
struct suppression {
    uint32_t name, file, line;
    struct amount leaks;
    uint64_t errors;
};

/** The highest values seen between the previous sample and time_us. */
struct sample {
    uint64_t time_us, heap_bytes, resident_bytes;
};

/** What a site had live at one moment. The first share of each moment has the site NO_INDEX, and
 *  stands for all the sites that are too small to be listed. */
struct site_share {
    uint64_t time_us;
    uint32_t site;
    uint64_t bytes;
};

enum ending {
    ENDING_UNKNOWN, /* it is gone, and dowse did not see how */
    ENDING_EXIT,    /* ending_code is the exit status */
    ENDING_SIGNAL,  /* ending_code is the signal */
    ENDING_EXEC,    /* it became a program that dowse could not follow */
    ENDING_RUNNING, /* it was still running when the recording was made */
    ENDING_COUNT
};

struct process_info {
    uint32_t pid, parent_pid;
    uint32_t executable;
    struct u32_vector arguments; /* strings, from argv[0] */
    uint64_t start_unix_us, duration_us;
    uint32_t ending, ending_code;
    uint32_t depth_limit;
    struct placement placement;
    uint64_t own_address; /* where dowse's own code lay in it; not saved, so else 0 */
};

DEFINE_VECTOR(module_vector, struct module)
DEFINE_VECTOR(function_vector, struct function)
DEFINE_VECTOR(frame_vector, struct frame)
DEFINE_VECTOR(location_vector, struct location)
DEFINE_VECTOR(stack_node_vector, struct stack_node)
DEFINE_VECTOR(thread_vector, struct thread)
DEFINE_VECTOR(site_vector, struct site)
DEFINE_VECTOR(leak_vector, struct leak)
DEFINE_VECTOR(suppression_vector, struct suppression)
DEFINE_VECTOR(sample_vector, struct sample)
DEFINE_VECTOR(site_share_vector, struct site_share)

struct recording {
    struct strings strings;
    struct process_info process;
    struct module_vector modules;
    struct function_vector functions;
    struct frame_vector frames;
    struct location_vector locations;
    struct stack_node_vector stacks;
    struct thread_vector threads;
    struct site_vector sites;
    struct sample_vector timeline;
    struct site_share_vector history; /* oldest first */

    struct amount inherited; /* live at the fork that made this process; part of the totals */
    struct amount peak;      /* the bytes are exact even where the sites' shares are not */
    uint64_t peak_time_us;
    bool peak_shares_approximate; /* several threads allocated */

    uint64_t sample_bytes; /* if not 0, the heap's figures are estimates from such samples */

    /* Outside the heap's totals: what the program mapped by itself, and what its pools gave out. */
    struct site_vector mapping_sites, pool_sites;
    struct u64_vector mapping_resident_bytes; /* for each mapping site, if `resident` is known */
    struct resident resident;

    bool leaks_checked;
    uint32_t why_unchecked; /* a clause that follows "No leak check was possible: " */
    struct leak_vector leaks;
    struct leak_vector suppressed_leaks; /* these are not in `leaks` */
    struct suppression_vector suppressions;

    bool errors_checked;               /* it is a recording of `dowse check` */
    struct memory_error_vector errors; /* oldest first; suppressed ones are left out */
    bool uninitialised_checked;
    /* Of the blocks of code that were translated for that, the second follow every undefined bit.
     */
    uint64_t translated_blocks, full_blocks;

    /* One if dowse saw a signal kill the process; in a merged recording, one for each such. */
    struct crash_vector crashes;

    struct heap_usage usage;
    struct site_vector copy_sites; /* `total` is what each copied with memcpy and its kin */

    /* Empty unless the recording is the sum of several processes. Its peak is the sum of theirs. */
    struct share_vector shares;
    struct outlier_vector outliers;

    struct costs costs;
    struct massif_course massif;
    struct series series;
    struct snapshot_vector snapshots; /* oldest first; the recording owns them */
    struct container *file;           /* that it was loaded from, or NULL */

    /* Strings: the reader's --alloc-fn and --mine. They are not saved. */
    struct u32_vector chosen_allocators, chosen_as_mine;

    struct unchecked_vector unchecked; /* every report shows these, as it does the warnings */

    struct u32_vector warnings; /* strings: whole sentences that every report must show */
    struct u32_vector remarks;  /* strings: whole sentences for the summary alone */
};

struct recording *recording_create(void);
void recording_destroy(struct recording *recording);
DEFINE_CLEANUP(recording_destroy, struct recording)

/** The text, as one of the recording's strings. */
const char *recording_format(struct recording *recording, const char *format, ...)
    PRINTF_LIKE(2, 3);

/** Each adds a sentence to the warnings or the remarks, unless it is there. */
void recording_warn(struct recording *recording, const char *format, ...) PRINTF_LIKE(2, 3);
void recording_remark(struct recording *recording, const char *format, ...) PRINTF_LIKE(2, 3);

/** The process's argv[0], or else its executable. */
const char *recording_program(const struct recording *recording);

static inline const char *recording_text(const struct recording *recording, uint32_t string)
{
    return strings_get(&recording->strings, string);
}
