/* Does what each argument says, in order. After "fork", a child does the rest. It allocates a
 * byte first, unless the first argument is "idle". */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *volatile block;

static void wait_for_children(void)
{
    while (wait(NULL) > 0)
        ;
}

static void kill_many(void)
{
    for (int i = 0; i < 40; i++)
        if (fork() == 0)
            raise(SIGKILL);
    wait_for_children();
}

/* The child is still there when its parent has ended, and stays for as long as @file does. */
static void linger(const char *file)
{
    if (fork() != 0)
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    while (access(file, F_OK) == 0)
        usleep(10000);
    exit(0);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "idle") != 0)
        free(block = malloc(1));
    for (char **word = argv + 1; *word; word++) {
        if (strcmp(*word, "leak") == 0) {
            for (int i = 0; i < 10; i++)
                block = malloc(100);
        } else if (strcmp(*word, "error") == 0) {
            free(block = malloc(8));
            block[0] = 1;
        } else if (strcmp(*word, "kill") == 0) {
            raise(SIGKILL);
        } else if (strcmp(*word, "kill_many") == 0) {
            kill_many();
        } else if (strcmp(*word, "linger") == 0) {
            linger(*++word);
        } else if (strcmp(*word, "exec") == 0) {
            execv(word[1], word + 1);
        } else if (strcmp(*word, "fork") == 0 && fork() != 0) {
            wait_for_children();
            break;
        }
    }
    return 0;
}
