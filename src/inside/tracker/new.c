#include "tracker/new.h"

#include "tracker/exports.h"
#include "tracker/foreign.h"

struct next_operator {
    void *(*address)(size_t, size_t, size_t); /* every form takes at most three words */
    struct allocator_function function;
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
                                                       const struct next_operator *next)
{
    const size_t arguments[6] = {size, second, third};
    return foreign_serve(
        &(struct foreign_call){(void *)next->address, &next->function, arguments, CALLER()});
}

#define DEFINE_NEW(name, allocator, arguments)                                         \
    static struct next_operator next##name;                                            \
    EXPORTED void *name(size_t size, size_t second, size_t third);                     \
    void *name(size_t size, size_t second, size_t third)                               \
    {                                                                                  \
        if (unlikely(!next##name.address))                                             \
            tracker_find_next();                                                       \
        if (next##name.is_allocators)                                                  \
            return call_allocators(size, second, third, &next##name);                  \
        note_request(size, (arguments)[1] == 'a' ? second : 1, ALLOCATOR_##allocator); \
        return next##name.address(size, second, third);                                \
    }

#define DEFINE_DELETE(name, allocator, arguments)                 \
    static struct next_operator next##name;                       \
    EXPORTED void name(void *block, size_t second, size_t third); \
    void name(void *block, size_t second, size_t third)           \
    {                                                             \
        if (unlikely(!next##name.address))                        \
            tracker_find_next();                                  \
        if (next##name.is_allocators)                             \
            foreign_note_free(block);                             \
        next##name.address((size_t)block, second, third);         \
    }

EACH_OPERATOR_NEW(DEFINE_NEW)
EACH_OPERATOR_DELETE(DEFINE_DELETE)

/* A C program may load C++ plugins later, each with its own idea of operator new, and we could not
 * tell whose to call. So with no definition to pass calls to, ours steps aside. */
static bool find_operator(struct next_operator *next, const char *name)
{
    struct definition definition = exports_find_next(name);
    allocator_function_find(name, &next->function);
    next->address = definition.address;
    next->is_allocators = definition.module == exports_find_next("malloc").module;
    return definition.address != NULL;
}

void new_find_next(void)
{
#define NAME(name, ...) #name,
    const char *missing[] = {EACH_OPERATOR_NEW(NAME) EACH_OPERATOR_DELETE(NAME)};
    size_t count = 0;
#define FIND(name, ...)                     \
    if (!find_operator(&next##name, #name)) \
        missing[count++] = #name;
    EACH_OPERATOR_NEW(FIND)
    EACH_OPERATOR_DELETE(FIND)
    exports_withdraw(missing, count);
}
