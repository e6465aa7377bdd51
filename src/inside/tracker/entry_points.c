#include "tracker/entry_points.h"

#include <string.h>

#include "tracker/exports.h"
#include "tracker/foreign.h"

/* a, b and c are the arguments. ALLOCATES has the size; RESIZES also has the old block in a. */
#define EACH_ENTRY_POINT(ALLOCATES, RESIZES, FREES)  \
    ALLOCATES(mallocx, MALLOC, a)                    \
    RESIZES(rallocx, b)                              \
    FREES(dallocx)                                   \
    FREES(sdallocx)                                  \
    ALLOCATES(mi_malloc, MALLOC, a)                  \
    ALLOCATES(mi_malloc_small, MALLOC, a)            \
    ALLOCATES(mi_mallocn, MALLOC, a *b)              \
    ALLOCATES(mi_strdup, MALLOC, string_bytes(a))    \
    ALLOCATES(mi_zalloc, CALLOC, a)                  \
    ALLOCATES(mi_zalloc_small, CALLOC, a)            \
    ALLOCATES(mi_calloc, CALLOC, a *b)               \
    ALLOCATES(mi_malloc_aligned, MEMALIGN, a)        \
    ALLOCATES(mi_zalloc_aligned, MEMALIGN, a)        \
    ALLOCATES(mi_calloc_aligned, MEMALIGN, a *b)     \
    ALLOCATES(mi_memalign, MEMALIGN, b)              \
    ALLOCATES(mi_aligned_alloc, ALIGNED_ALLOC, b)    \
    ALLOCATES(mi_new, NEW, a)                        \
    ALLOCATES(mi_new_n, NEW, a *b)                   \
    ALLOCATES(mi_new_nothrow, NEW, a)                \
    ALLOCATES(mi_new_aligned, NEW, a)                \
    ALLOCATES(mi_new_aligned_nothrow, NEW, a)        \
    RESIZES(mi_realloc, b)                           \
    RESIZES(mi_reallocn, b *c)                       \
    RESIZES(mi_rezalloc, b)                          \
    RESIZES(mi_recalloc, b *c)                       \
    RESIZES(mi_realloc_aligned, b)                   \
    FREES(mi_free)                                   \
    FREES(mi_free_size)                              \
    FREES(mi_free_aligned)                           \
    FREES(mi_free_size_aligned)                      \
    ALLOCATES(tc_malloc, MALLOC, a)                  \
    ALLOCATES(tc_malloc_skip_new_handler, MALLOC, a) \
    ALLOCATES(tc_calloc, CALLOC, a *b)               \
    ALLOCATES(tc_memalign, MEMALIGN, b)              \
    ALLOCATES(tc_valloc, VALLOC, a)                  \
    ALLOCATES(tc_new, NEW, a)                        \
    ALLOCATES(tc_new_nothrow, NEW, a)                \
    ALLOCATES(tc_newarray, NEW_ARRAY, a)             \
    ALLOCATES(tc_newarray_nothrow, NEW_ARRAY, a)     \
    RESIZES(tc_realloc, b)                           \
    FREES(tc_free)                                   \
    FREES(tc_free_sized)                             \
    FREES(tc_cfree)                                  \
    FREES(tc_delete)                                 \
    FREES(tc_delete_sized)                           \
    FREES(tc_deletearray)                            \
    FREES(tc_deletearray_sized)

static size_t string_bytes(size_t address)
{
    return address ? strlen((const char *)address) + 1 : 0;
}

#define DEFINE_HEAD(name)                 \
    static foreign_function *next_##name; \
    static void *own_##name(size_t a, size_t b, size_t c, size_t d)

#define DEFINE_ALLOCATES(name, allocator, size)                                                    \
    DEFINE_HEAD(name)                                                                              \
    {                                                                                              \
        return foreign_allocate(&(struct foreign_call){next_##name, {a, b, c, d}}, size, CALLER(), \
                                ALLOCATOR_##allocator);                                            \
    }

#define DEFINE_RESIZES(name, size)                                                                \
    DEFINE_HEAD(name)                                                                             \
    {                                                                                             \
        return foreign_resize(&(struct foreign_call){next_##name, {a, b, c, d}}, size, CALLER()); \
    }

#define DEFINE_FREES(name)              \
    DEFINE_HEAD(name)                   \
    {                                   \
        foreign_note_free((void *)a);   \
        return next_##name(a, b, c, d); \
    }

EACH_ENTRY_POINT(DEFINE_ALLOCATES, DEFINE_RESIZES, DEFINE_FREES)

/* It resizes in place, and returns the size that the block has afterwards. */
DEFINE_HEAD(xallocx)
{
    void *size = next_xallocx(a, b, c, d);
    if ((size_t)size >= b)
        foreign_note_resize((void *)a, min_u64((size_t)size, b + c), CALLER());
    return size;
}

#define LIST(name, ...) {#name, own_##name, (void **)&next_##name},

static const struct rebinding rebindings[] = {EACH_ENTRY_POINT(LIST, LIST, LIST) LIST(xallocx)};

const struct link_map *entry_points_module(void)
{
    static const char *const signs[] = {"mallocx", "mi_malloc", "tc_malloc"};
    const struct link_map *module = NULL;
    for (size_t i = 0; !module && i < ARRAY_COUNT(signs); i++)
        module = exports_find_next(signs[i]).module;
    return module;
}

void entry_points_take_over(void)
{
    if (entry_points_module())
        exports_rebind(rebindings, ARRAY_COUNT(rebindings));
}
