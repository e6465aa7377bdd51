#include "capture/import/thread_names.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"

struct thread_name thread_name_read(pid_t pid, pid_t tid)
{
    struct thread_name name = {0};
    AUTO(close) int fd = files_open("/proc/%d/task/%d/comm", pid, tid);
    ssize_t count = read(fd, name.text, sizeof name.text);
    /* The last is a newline. */
    name.text[count > 0 ? count - 1 : 0] = '\0';
    return name;
}

void thread_names_refresh(struct ledger *ledger, struct ledger_copy *copy,
                          const struct ledger_error *error)
{
    const uint32_t sites[] = {error->allocated_site, error->freed_site};
    for (size_t i = 0; i < ARRAY_COUNT(sites) && sites[i] && !copy->header.has_other_pids; i++) {
        uint32_t index = copy->sites[sites[i]].thread;
        struct ledger_thread *thread = &copy->threads[index];
        struct thread_name name = thread_name_read((pid_t)copy->header.pid, (pid_t)thread->tid);
        if (!name.text[0] || strcmp(name.text, thread->name) == 0)
            continue;
        memcpy(thread->name, name.text, sizeof thread->name);
        ledger_rename_thread(ledger, index, name.text);
    }
}
