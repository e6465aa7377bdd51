/* The growable array. A zeroed vector is empty; growing it moves its items. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "base/search.h"

/** Defines `struct name` with name_reserve, name_push, name_push_all, name_intern and name_deinit.
 */
#define DEFINE_VECTOR(name, type)                                                                \
    struct name {                                                                                \
        __typeof__(type) *items;                                                                 \
        size_t count, capacity;                                                                  \
    };                                                                                           \
    /* Makes room for @extra more items. */                                                      \
    __attribute__((unused)) static inline void name##_reserve(struct name *vector, size_t extra) \
    {                                                                                            \
        if (likely(vector->capacity - vector->count >= extra))                                   \
            return;                                                                              \
        vector->capacity = max_u64(vector->count + extra, vector->capacity * 2 + 8);             \
        vector->items = memory_resize(vector->items, vector->capacity, sizeof(type));            \
    }                                                                                            \
    /* Returns the index of the new item. */                                                     \
    __attribute__((unused)) static inline size_t name##_push(struct name *vector, type item)     \
    {                                                                                            \
        name##_reserve(vector, 1);                                                               \
        vector->items[vector->count] = item;                                                     \
        return vector->count++;                                                                  \
    }                                                                                            \
    __attribute__((unused)) static inline void name##_push_all(struct name *vector,              \
                                                               const struct name *more)          \
    {                                                                                            \
        for (size_t i = 0; i < more->count; i++)                                                 \
            name##_push(vector, more->items[i]);                                                 \
    }                                                                                            \
    /* The item whose index @map has for the key. If it has none, @fresh becomes that item. */   \
    __attribute__((unused)) static inline __typeof__(type) *name##_intern(                       \
        struct name *vector, struct map *map, uint64_t key, uint32_t subkey, type fresh)         \
    {                                                                                            \
        uint32_t index = map_intern(map, key, subkey, vector->count);                            \
        if (index == vector->count)                                                              \
            name##_push(vector, fresh);                                                          \
        return &vector->items[index];                                                            \
    }                                                                                            \
    __attribute__((unused)) static inline void name##_deinit(struct name *vector)                \
    {                                                                                            \
        free(vector->items);                                                                     \
        *vector = (struct name){0};                                                              \
    }

/** Points @item at each element in turn. The loop's body must not grow the vector. */
#define VECTOR_EACH(item, vector)                                \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

/** The first @item for which the expression @test is true, or NULL. */
#define VECTOR_FIND(item, vector, test)              \
    ({                                               \
        __typeof__(*(vector)->items) *found_ = NULL; \
        VECTOR_EACH (item, vector)                   \
            if (test) {                              \
                found_ = (item);                     \
                break;                               \
            }                                        \
        found_;                                      \
    })

#define VECTOR_ANY(item, vector, test) (VECTOR_FIND(item, vector, test) != NULL)

/** The sum of the expression @term over each @item, as a uint64_t. */
#define VECTOR_SUM(item, vector, term) \
    ({                                 \
        uint64_t sum_ = 0;             \
        VECTOR_EACH (item, vector)     \
            sum_ += (term);            \
        sum_;                          \
    })

/** Drops each @item for which the expression @test is false. The others keep their order. */
#define VECTOR_KEEP(item, vector, test)             \
    do {                                            \
        size_t kept_ = 0;                           \
        VECTOR_EACH (item, vector)                  \
            if (test)                               \
                (vector)->items[kept_++] = *(item); \
        (vector)->count = kept_;                    \
    } while (0)

#define VECTOR_SORT(vector, compare)                                                   \
    do {                                                                               \
        if ((vector)->count > 1)                                                       \
            qsort((vector)->items, (vector)->count, sizeof *(vector)->items, compare); \
    } while (0)

DEFINE_VECTOR(u32_vector, uint32_t)
DEFINE_VECTOR(u64_vector, uint64_t)
DEFINE_VECTOR(range_vector, struct range)

/** For VECTOR_EACH: the first @most items. */
#define VECTOR_FIRST(vector, most) \
    (&(__typeof__(*(vector))){(vector)->items, min_u64((vector)->count, most), 0})
