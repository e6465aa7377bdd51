#include "capture/run/untrackable.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/linkage.h"
#include "capture/import/caveats.h"
#include "capture/run/launch.h"
#include "names/elf/elf_file.h"
#include "names/elf/traits.h"

enum {
    MOST_INTERPRETERS = 4 /* as in the kernel */
};

/* Replaces the path of a script by that of its interpreter. */
static bool follow_script(char **path)
{
    struct stat status; /* To open a pipe would wait for a writer. */
    FILE *file = stat(*path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(*path, "re") : NULL;
    if (!file)
        return false;
    char interpreter[256];
    bool is_script = fscanf(file, "#! %255s", interpreter) == 1;
    fclose(file);
    if (is_script) {
        free(*path);
        *path = memory_string(interpreter);
    }
    return is_script;
}

static const char *privilege_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is set-user-ID";
    if (status.st_mode & S_ISGID && status.st_gid != getgid())
        return "is set-group-ID";
    return getuid() && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities"
                                                                          : NULL;
}

static const char has_sanitizer[] = CAVEAT_SANITIZER;

static const char *linkage_of(const char *path, bool under_engine)
{
    AUTO(elf_file_destroy) struct elf_file *file = NULL;
    AUTO(error_destroy) struct error *error = elf_file_open(path, &file);
    if (error)
        return NULL;
    if (file->word_bytes != 8 || file->machine != EM_X86_64)
        return "is not a 64-bit x86 program";
    if (traits_find(file, HOLDS_SANITIZER))
        return has_sanitizer;
    if (under_engine)
        return NULL;
    switch (linkage_find(file->image)) {
    case LINKAGE_OTHER:
        return "uses neither glibc nor musl, so the tracker cannot be loaded into it";
    case LINKAGE_STATIC_OPAQUE:
        return "is statically linked, and has no symbols for malloc and free. Keep its symbol "
               "table, or link it dynamically";
    default:
        return NULL;
    }
}

static char *find_real_program(const char *program)
{
    char *path = launch_find_on_path(program);
    for (unsigned i = 0; i < MOST_INTERPRETERS && follow_script(&path); i++)
        ;
    return path;
}

bool untrackable_needs_engine(const char *program)
{
    AUTO(free) char *path = find_real_program(program);
    SCOPED(bytes_unmap) struct bytes file = {0};
    error_destroy(bytes_map_file(path, &file));
    return linkage_needs_engine(linkage_find(file));
}

enum trackability untrackable_judge(const char *program, bool under_engine)
{
    AUTO(free) char *path = launch_find_on_path(program);
    const char *linkage = linkage_of(path, under_engine);
    if (!linkage)
        return TRACKABLE;
    return linkage == has_sanitizer ? TRACKABLE_NEVER_TRY : TRACKABLE_NOT;
}

static const char *const obstacle_words[OBSTACLE_COUNT] = {
    [OBSTACLE_CONTROL] = "the process had changed its user or its root folder, and dowse could not "
                         "hand it a descriptor. That is so in another network namespace",
    [OBSTACLE_KIT] = "the process had changed its user or its root folder, and dowse could not put "
                     "a copy of its own files in that root's /tmp or / for it to load",
    [OBSTACLE_TWO_USERS] =
        "the process had different real and effective IDs, so the loader refuses "
        "the tracker. 'dowse check' does not need the loader's consent",
    [OBSTACLE_OTHER_RUN] = "it reports to another run of dowse, which DOWSE_RUN names",
};

static char *explain_obstacle(uint32_t value)
{
    uint32_t obstacle = value >> OBSTACLE_SHIFT;
    int code = (int)(value % (1U << OBSTACLE_SHIFT));
    if (obstacle == OBSTACLE_LEDGER && code == EACCES)
        obstacle = OBSTACLE_CONTROL;
    if (obstacle == OBSTACLE_LEDGER || code == EMFILE)
        return caveats_explain_no_room(code);
    return obstacle < OBSTACLE_COUNT && obstacle_words[obstacle]
               ? memory_string(obstacle_words[obstacle])
               : NULL;
}

static char *explain(const char *path, uint32_t obstacle, bool under_engine)
{
    const char *privilege = privilege_of(path), *linkage = linkage_of(path, under_engine);
    if (linkage)
        return memory_format("it %s", linkage);
    if (privilege)
        return memory_format("it %s, so %s. Run a plain copy of it", privilege,
                             under_engine ? "it ran without the engine"
                                          : "the loader refuses the tracker");
    char *told = explain_obstacle(obstacle);
    if (told)
        return told;
    if (access(path, R_OK) != 0 && errno == EACCES)
        return memory_string("it may be executed but not read");
    return memory_format("the %s never reported from it, and the cause is unknown",
                         under_engine ? "engine" : "tracker");
}

void untrackable_note(struct recording *recording, const struct stray *stray, bool under_engine)
{
    AUTO(free) char *path = find_real_program(stray->program);
    AUTO(free) char *why = explain(path, stray->obstacle, under_engine);
    AUTO(free)
    char *what =
        stray->exec_hash ? memory_string(path) : memory_format("process %u (%s)", stray->pid, path);
    recording_add_unchecked(recording, what, "%s", why);
}
