#include "tracker/new.h"

#include "tracker/exports.h"
#include "tracker/foreign.h"

/* Every form takes a size or a pointer, then at most two more words. */
#define EACH_NEW(X)                                            \
    X(_Znwm, ALLOCATOR_NEW, false)                             \
    X(_ZnwmRKSt9nothrow_t, ALLOCATOR_NEW, false)               \
    X(_ZnwmSt11align_val_t, ALLOCATOR_NEW, true)               \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALLOCATOR_NEW, true) \
    X(_Znam, ALLOCATOR_NEW_ARRAY, false)                       \
    X(_ZnamRKSt9nothrow_t, ALLOCATOR_NEW_ARRAY, false)         \
    X(_ZnamSt11align_val_t, ALLOCATOR_NEW_ARRAY, true)         \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, ALLOCATOR_NEW_ARRAY, true)

#define EACH_DELETE(X)                     \
    X(_ZdlPv)                              \
    X(_ZdlPvm)                             \
    X(_ZdlPvRKSt9nothrow_t)                \
    X(_ZdlPvSt11align_val_t)               \
    X(_ZdlPvmSt11align_val_t)              \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPv)                              \
    X(_ZdaPvm)                             \
    X(_ZdaPvRKSt9nothrow_t)                \
    X(_ZdaPvSt11align_val_t)               \
    X(_ZdaPvmSt11align_val_t)              \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

struct next_operator {
    foreign_function *function;
    bool is_allocators; /* it is in the same module as malloc */
};

THREAD_LOCAL struct new_request new_request;

/* One operator may be built on another. The first is the program's. */
static inline void note_request(size_t size, size_t alignment, enum allocator allocator)
{
    if (!new_request.padded_bytes || new_request.asked_bytes != size)
        new_request = (struct new_request){size, align_up(max_u64(size, 1), alignment), allocator};
}

__attribute__((noinline)) static void *call_allocators(size_t size, size_t second, size_t third,
                                                       const struct next_operator *next,
                                                       enum allocator allocator)
{
    return foreign_allocate(&(struct foreign_call){next->function, {size, second, third}}, size,
                            CALLER(), allocator);
}

#define DEFINE_NEW(name, allocator, is_aligned)                                  \
    static struct next_operator next##name;                                      \
    EXPORTED void *name(size_t size, size_t second, size_t third);               \
    void *name(size_t size, size_t second, size_t third)                         \
    {                                                                            \
        if (unlikely(!next##name.function))                                      \
            tracker_find_next();                                                 \
        if (next##name.is_allocators)                                            \
            return call_allocators(size, second, third, &next##name, allocator); \
        note_request(size, (is_aligned) ? second : 1, allocator);                \
        return next##name.function(size, second, third, 0);                      \
    }

#define DEFINE_DELETE(name)                                       \
    static struct next_operator next##name;                       \
    EXPORTED void name(void *block, size_t second, size_t third); \
    void name(void *block, size_t second, size_t third)           \
    {                                                             \
        if (unlikely(!next##name.function))                       \
            tracker_find_next();                                  \
        if (next##name.is_allocators)                             \
            foreign_note_free(block);                             \
        next##name.function((size_t)block, second, third, 0);     \
    }

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)

/* A C program may load C++ plugins later, each with its own idea of operator new, and we could not
 * tell whose to call. So with no definition to pass calls to, ours steps aside. */
static void find_operator(struct next_operator *next, const char *name)
{
    struct definition definition = exports_find_next(name);
    next->function = definition.address;
    next->is_allocators = definition.module == exports_find_next("malloc").module;
    if (!definition.address)
        exports_withdraw(name);
}

void new_find_next(void)
{
#define FIND(name, ...) find_operator(&next##name, #name);
    EACH_NEW(FIND)
    EACH_DELETE(FIND)
}
