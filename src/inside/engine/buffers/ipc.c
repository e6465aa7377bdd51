/* System V's semaphores, segments and queues, and POSIX's queues. On x86-64, libc's structures for
 * them are the kernel's. */
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "base/syscall.h"
#include "engine/buffers/rules.h"

void shape_queued_message(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t text_bytes = walk->pass == PASS_WRITTEN ? walk->window.end : walk->count;
    if (text_bytes > INT32_MAX)
        return;
    walk_bytes(walk, value, sizeof(long) + text_bytes, walk->rule->use & ~USED);
    walk_field(walk, "->mtype", value, sizeof(long));
    walk_field(walk, "->mtext", value + sizeof(long), text_bytes);
}

void shape_queue_limits(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct mq_attr), COPIED);
    walk_field(walk, "->mq_maxmsg", MEMBER_AT(value, struct mq_attr, mq_maxmsg));
    walk_field(walk, "->mq_msgsize", MEMBER_AT(value, struct mq_attr, mq_msgsize));
}

/* All three structures start with the rights, of which three fields can be set. */
static void shape_new_rights(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, walk->rule->bytes, COPIED);
    walk_bytes(walk, MEMBER_AT(value, struct ipc_perm, uid), USED);
    walk_bytes(walk, MEMBER_AT(value, struct ipc_perm, gid), USED);
    walk_bytes(walk, value + offsetof(struct ipc_perm, mode), sizeof(short), USED);
    if (walk->call->number == SYS_msgctl)
        walk_bytes(walk, MEMBER_AT(value, struct msqid_ds, msg_qbytes), USED);
}

/* Only the kernel knows how many semaphores a set has. */
static void shape_semaphore_values(const struct buffer_walk *walk, uint64_t value)
{
    struct semid_ds set = {0};
    RAW_SYSCALL(semctl, walk->call->arguments[0], 0, IPC_STAT, (long)&set);
    walk_bytes(walk, value, set.sem_nsems * sizeof(short), walk->rule->use);
}

/* clang-format off */
#define OF_ONE(code, ...) REQUEST(code, INT(semnum), INT(cmd), __VA_ARGS__)
#define OF_SET(code, ...) REQUEST(code, IGNORED, INT(cmd), __VA_ARGS__)
#define GETS(code, type) REQUEST(code, ONE(buf, OUT, type))
#define NEW_RIGHTS(n, type) SHAPED(n, IN, new_rights, .bytes = sizeof(type), CALLED("IPC_SET, arg.buf"))

static const struct request_rule semctl_rows[] = {
    OF_ONE(GETVAL, NONE), OF_ONE(GETPID, NONE), OF_ONE(GETNCNT, NONE), OF_ONE(GETZCNT, NONE),
    OF_ONE(SETVAL, INT(arg)),
    OF_SET(GETALL, SHAPED(arg, OUT, semaphore_values)),
    OF_SET(SETALL, SHAPED(arg, IN, semaphore_values, CALLED("IPC_SETALL, arg.array"))),
    OF_SET(IPC_RMID, NONE), OF_SET(IPC_SET, NEW_RIGHTS(arg, struct semid_ds)),
    OF_SET(IPC_STAT, ONE(arg, OUT, struct semid_ds)),
    OF_SET(SEM_STAT, ONE(arg, OUT, struct semid_ds)),
    OF_SET(SEM_STAT_ANY, ONE(arg, OUT, struct semid_ds)),
    OF_SET(IPC_INFO, ONE(arg, OUT, struct seminfo)),
    OF_SET(SEM_INFO, ONE(arg, OUT, struct seminfo)),
};
const struct request_table semctl_requests =
    REQUEST_TABLE(2, 0, semctl_rows, IGNORED, INT(cmd), UNKNOWN);

static const struct request_rule shmctl_rows[] = {
    REQUEST(IPC_RMID, NONE), REQUEST(SHM_LOCK, NONE), REQUEST(SHM_UNLOCK, NONE),
    REQUEST(IPC_SET, NEW_RIGHTS(buf, struct shmid_ds)),
    GETS(IPC_STAT, struct shmid_ds), GETS(SHM_STAT, struct shmid_ds),
    GETS(SHM_STAT_ANY, struct shmid_ds), GETS(IPC_INFO, struct shminfo),
    GETS(SHM_INFO, struct shm_info),
};
const struct request_table shmctl_requests = REQUEST_TABLE(1, 0, shmctl_rows, UNKNOWN);

static const struct request_rule msgctl_rows[] = {
    REQUEST(IPC_RMID, NONE), REQUEST(IPC_SET, NEW_RIGHTS(buf, struct msqid_ds)),
    GETS(IPC_STAT, struct msqid_ds), GETS(MSG_STAT, struct msqid_ds),
    GETS(MSG_STAT_ANY, struct msqid_ds), GETS(IPC_INFO, struct msginfo),
    GETS(MSG_INFO, struct msginfo),
};
const struct request_table msgctl_requests = REQUEST_TABLE(1, 0, msgctl_rows, UNKNOWN);
/* clang-format on */
