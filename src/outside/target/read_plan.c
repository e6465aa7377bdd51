#include "target/read_plan.h"

#include <limits.h>
#include <string.h>
#include <sys/uio.h>

#include "base/ranges.h"
#include "base/search.h"

enum {
    /* A longer read is worth a system call of its own, and is better not copied twice. */
    LONGEST_READ_BYTES = 64 << 10,
    MOST_BYTES = 4 << 20,
    MOST_READS = 1 << 14,
    /* To copy so much costs less than to pin a page again. */
    LONGEST_GAP_BYTES = 1024,
};

static void plan_reads(struct read_plan *plan)
{
    ranges_normalise(&plan->asked);
    plan->reads.count = 0;
    size_t bytes = 0;
    VECTOR_EACH (range, &plan->asked) {
        struct planned_read *last =
            plan->reads.count ? &plan->reads.items[plan->reads.count - 1] : NULL;
        if (last && range->start - last->range.end <= LONGEST_GAP_BYTES)
            last->range.end = range->end;
        else if (bytes < MOST_BYTES)
            planned_read_vector_push(&plan->reads, (struct planned_read){*range, .offset = bytes});
        else
            break;
        last = &plan->reads.items[plan->reads.count - 1];
        bytes = last->offset + range_size(last->range);
    }
    plan->asked.count = 0;
    if (bytes > plan->capacity)
        plan->bytes = memory_resize(plan->bytes, plan->capacity = 2 * bytes, 1);
}

/* The kernel stops at the first range that it cannot read, which is then left out. */
void read_plan_fetch(struct read_plan *plan, pid_t pid)
{
    plan_reads(plan);
    struct planned_read *next = plan->reads.items;
    for (size_t left = plan->reads.count; left;) {
        struct iovec remote[IOV_MAX], local = {plan->bytes + next->offset, 0};
        size_t count = min_u64(left, IOV_MAX), done = 0;
        for (size_t i = 0; i < count; i++) {
            remote[i] = (struct iovec){(void *)next[i].range.start, range_size(next[i].range)};
            local.iov_len += remote[i].iov_len;
        }
        ssize_t got = process_vm_readv(pid, &local, 1, remote, count, 0);
        for (; done < count && got >= (ssize_t)remote[done].iov_len; done++) {
            got -= (ssize_t)remote[done].iov_len;
            next[done].is_fetched = true;
        }
        done += done < count;
        next += done;
        left -= done;
    }
}

bool read_plan_serve(struct read_plan *plan, struct range range, void *out)
{
    if (range.start >= range.end || range_size(range) > LONGEST_READ_BYTES)
        return false;
    pthread_mutex_lock(&plan->asked_lock);
    if (plan->asked.count < MOST_READS)
        range_vector_push(&plan->asked, range);
    pthread_mutex_unlock(&plan->asked_lock);
    const struct planned_read *read = VECTOR_FIND_RANGE(&plan->reads, range, range.start);
    if (!read || !read->is_fetched || range.end > read->range.end)
        return false;
    memcpy(out, plan->bytes + read->offset + (range.start - read->range.start), range_size(range));
    return true;
}

void read_plan_deinit(struct read_plan *plan)
{
    planned_read_vector_deinit(&plan->reads);
    range_vector_deinit(&plan->asked);
    free(TAKE(plan->bytes));
}
