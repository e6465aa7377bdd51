#include "capture/run/untrackable.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "capture/run/launch.h"
#include "names/elf/elf_file.h"

enum {
    MOST_INTERPRETERS = 4 /* as in the kernel */
};

/* Replaces the path of a script by that of its interpreter. */
static bool follow_script(char **path)
{
    FILE *file = fopen(*path, "re");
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

static const char *linkage_of(const char *path, bool under_engine)
{
    AUTO(elf_file_destroy) struct elf_file *file = NULL;
    AUTO(error_destroy) struct error *error = elf_file_open(path, &file);
    if (error)
        return NULL;
    if (file->word_bytes != 8 || file->machine != EM_X86_64)
        return "is not a 64-bit x86 program";
    if (under_engine)
        return NULL;
    VECTOR_EACH (segment, &file->segments)
        if (segment->p_type == PT_INTERP)
            return NULL;
    return "is statically linked, so the tracker cannot be loaded into it. Link it dynamically, or "
           "use 'dowse check'";
}

char *untrackable_explain(const char *program, bool under_engine)
{
    AUTO(free) char *path = launch_find_on_path(program);
    for (unsigned i = 0; i < MOST_INTERPRETERS && follow_script(&path); i++)
        ;
    const char *privilege = privilege_of(path), *linkage = linkage_of(path, under_engine);
    if (linkage)
        return memory_format("Nothing was recorded of %s: it %s.", path, linkage);
    if (under_engine)
        return memory_format("Nothing was recorded of %s: it %s, so it ran without the engine.",
                             path,
                             privilege ? privilege : "could not be loaded or could not report");
    if (privilege)
        return memory_format(
            "Nothing was recorded of %s: it %s, so the loader refuses the tracker. "
            "Run a plain copy of it.",
            path, privilege);
    return memory_format("Nothing was recorded of %s: the tracker never started in it. The loader "
                         "may have stopped it first, or it may not use glibc 2.35 or later.",
                         path);
}
