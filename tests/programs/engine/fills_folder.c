/* Works in threads and children, with all signals blocked. With an argument, it first fills the
 * filesystem of that file, as another program might while this one runs. */
#include <fcntl.h>
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    BLOCKS = 20000
};

static void *work(void *unused)
{
    (void)unused;
    regex_t pattern;
    regcomp(&pattern, "^(1|2)+[0-9]*7$", REG_EXTENDED);
    char **texts = calloc(BLOCKS, sizeof *texts);
    long matches = 0;
    for (int i = 0; i < BLOCKS; i++)
        if (asprintf(&texts[i], "%d", i) > 0 && i % 9 == 0 &&
            !regexec(&pattern, texts[i], 0, NULL, 0))
            matches++;
    for (int i = 0; i < BLOCKS; i++)
        free(texts[i]);
    free(texts);
    regfree(&pattern);
    return (void *)matches;
}

static void work_in_threads(const char *who)
{
    pthread_t threads[THREADS];
    long sum = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++) {
        void *matches;
        pthread_join(threads[i], &matches);
        sum += (long)matches;
    }
    dprintf(1, "%s: %ld\n", who, sum);
}

int main(int argc, char **argv)
{
    static const char page[4096];
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (int fd = argc > 1 ? creat(argv[1], 0600) : -1; write(fd, page, sizeof page) > 0;)
        ;
    work_in_threads("parent");
    for (int executes = 0, status; executes < 2; executes++) {
        if (fork() == 0) {
            work_in_threads("child");
            if (executes)
                execlp("echo", "echo", "executed", NULL);
            exit(3);
        }
        wait(&status);
        dprintf(1, "status %x\n", status);
    }
    return 0;
}
