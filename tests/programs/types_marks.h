/* For programs that say which path should lead to each of their marked blocks. A mark has a size
 * that no other block has, and that malloc does not round. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "support.h"

/** A new size. Prints it with the @path and the @type of the block that will have it. The path "?"
 *  means that none should be typed all the way, and the type "" that any will do. */
__attribute__((noinline, unused)) static size_t expect(const char *path, const char *type)
{
    static size_t size = 20008;
    size += 16;
    printf("%zu\t%s\t%s\n", size, path, type);
    fflush(stdout);
    return size;
}

__attribute__((noinline, unused)) static char *mark(const char *path)
{
    return (char *)calloc(1, expect(path, ""));
}
