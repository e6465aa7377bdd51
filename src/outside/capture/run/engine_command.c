#include "capture/run/engine_command.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/run/launch.h"
#include "ledger/layout/command.h"

#define SHELL "/bin/sh"

static bool is_for_the_shell(const char *path)
{
    char start[SELFMAG] = "";
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, start, sizeof start) >= 0 && memcmp(start, ELFMAG, SELFMAG) != 0 &&
           memcmp(start, "#!", 2) != 0;
}

static struct error *check_program(const char *name, const char *path)
{
    struct stat status;
    errno = ENOENT;
    if (strchr(path, '/') && stat(path, &status) == 0) {
        errno = EACCES;
        if (S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return NULL;
    }
    return error_errno("cannot run %s", name);
}

static void list_variables(struct text_vector *out)
{
    for (char **variable = environ; *variable; variable++) {
        const char *letter = engine_cut_variable(*variable);
        if (letter)
            text_vector_push(out, letter);
        text_vector_push(out, letter ? *variable + 1 : *variable);
    }
    text_vector_push(out, NULL);
}

struct error *engine_command_init(struct engine_command *out, char *const *command,
                                  const char *probe, const char *settings)
{
    *out = (struct engine_command){.path = launch_find_on_path(command[0])};
    struct error *error = check_program(command[0], out->path);
    if (error || (error = launch_find_own_file(ENGINE_FILE_NAME, &out->engine)))
        return error;
    struct text_vector *words = &out->words;
    text_vector_reserve(words, ENGINE_ARGUMENT_PROGRAM);
    words->count = ENGINE_ARGUMENT_PROGRAM;
    bool needs_shell = is_for_the_shell(out->path);
    if (needs_shell)
        text_vector_push(words, SHELL);
    text_vector_push(words, needs_shell ? out->path : command[0]);
    while (*++command)
        text_vector_push(words, *command);
    text_vector_push(words, NULL);
    words->items[0] = out->engine;
    words->items[ENGINE_ARGUMENT_PROBE] = probe;
    words->items[ENGINE_ARGUMENT_SETTINGS] = settings;
    words->items[ENGINE_ARGUMENT_DESCRIPTOR] = "-";
    words->items[ENGINE_ARGUMENT_PATH] = needs_shell ? SHELL : out->path;
    words->items[ENGINE_ARGUMENT_FILTERS] = "0";
    list_variables(&out->environment);
    return NULL;
}

void engine_command_deinit(struct engine_command *command)
{
    text_vector_deinit(&command->words);
    text_vector_deinit(&command->environment);
    free(command->engine);
    free(command->path);
}
