/* Which pages a live process has, from a descriptor of its /proc/PID/pagemap. Thread-safe. */
#pragma once

#include "base/vector.h"
#include "target/target.h"

/** Bits of a page's entry. */
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_OF_FILE (UINT64_C(1) << 61)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

enum {
    PAGEMAP_LONGEST_LOOK_BYTES = 2 << 20
};

/** As target_used_ranges. A page of which the kernel says nothing counts as written. The pages
 *  of files, which shared memory is too, count only @with_files. */
void pagemap_used_ranges(int pagemap, struct range range, bool with_files,
                         struct range_vector *out);

/** Whether the kernel can step over what was never touched. If not, each terabyte takes a second.
 */
bool pagemap_can_skip(int pagemap);

/** Whether @range, of PAGEMAP_LONGEST_LOOK_BYTES at most, has a private page that another process
 *  has too, since a fork. */
bool pagemap_has_inherited_pages(int pagemap, struct range range);

/** As target_used_ranges, for a @range within the shared @mapping of process @pid. */
bool shared_pages_find(pid_t pid, const struct target_mapping *mapping, struct range range,
                       struct range_vector *out);
