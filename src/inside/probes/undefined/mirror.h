/* Maps and fills the mirror that ledger/layout/mirror_layout.h describes. Ranges are the program's.
 *
 * Translated code reads and writes it blindly, and a fault there maps another grain. Its lock is
 * taken after that of the slots, and before that of the address space. */
#pragma once

#include <emmintrin.h>

#include "ledger/layout/mirror_layout.h"
#include "probes/heap/slots.h"

/** Whether undefined bits are being followed. It never comes on again once it has gone off. */
extern bool mirror_is_on;

/** Set, for good, to the reason why the mirror can no longer be trusted. */
extern const char *_Atomic mirror_trouble;

extern struct mirror_grains *mirror_grains;

/** False if there is no memory. */
bool mirror_init(void);
void mirror_lock(void);
void mirror_unlock(void);

/** The process's first stack may grow to this without a word from the kernel. */
void mirror_expect_stack(struct range stack);

/** For pages that the program has just mapped. Finds out if their mirror's place is taken. */
void mirror_cover(struct range pages);

/** Makes bytes defined. The second also gives back the mirror's memory. */
void mirror_define(struct range bytes);
void mirror_forget(struct range bytes);

/** Sets bytes to MIRROR_FRESH. Within a large block of the heap that takes no memory at first. */
void mirror_freshen(struct range bytes);

/** Whether all are MIRROR_FRESH. The range is aligned to 16. */
bool mirror_is_fresh(struct range bytes);

/** The mirror of the first *@bytes at @address, as far as that lies in one grain; *@bytes is cut to
 *  that. NULL if it is not mapped, and so all defined. With @opens, only if it cannot be. */
uint8_t *mirror_piece(uint64_t address, uint64_t *bytes, bool opens);

/** Whether some of the mirror itself lies in @addresses. */
bool mirror_lies_in(struct range addresses);

/** Unmaps all of it. No thread may use it again. */
void mirror_destroy(void);

#define MIRROR_INLINE __attribute__((always_inline)) static inline

MIRROR_INLINE bool mirror_grain_is_mapped(uint64_t mirrored)
{
    uint64_t grain = mirrored >> MIRROR_GRAIN_SHIFT;
    return __atomic_load_n(&mirror_grains->mapped[grain / 8], __ATOMIC_ACQUIRE) >> grain % 8 & 1;
}

/** The mirror of @bytes at @address, if that is mapped and a further vector can be read after it;
 *  or else NULL. */
MIRROR_INLINE uint8_t *mirror_at_hand(uint64_t address, uint64_t bytes)
{
    uint64_t mirrored = mirror_address(address);
    bool is_at_hand = !(mirrored >> MIRROR_ADDRESS_BITS) &&
                      mirrored % MIRROR_GRAIN_BYTES + bytes <= MIRROR_GRAIN_BYTES - 16 &&
                      mirror_grain_is_mapped(mirrored);
    return likely(is_at_hand) ? (uint8_t *)mirrored : NULL;
}

/** A bit for each of the 16 bytes at @bytes that equals @value. */
MIRROR_INLINE unsigned mirror_bytes_equal(const uint8_t *bytes, uint8_t value)
{
    return _mm_movemask_epi8(
        _mm_cmpeq_epi8(_mm_loadu_si128((const void *)bytes), _mm_set1_epi8((char)value)));
}

enum {
    MIRROR_GLANCE_BYTES = 512
};

/** Without a call, but false wherever it would have to look far. */
MIRROR_INLINE bool mirror_is_defined_at_a_glance(uint64_t address, uint64_t bytes)
{
    const uint8_t *mirror = bytes <= MIRROR_GLANCE_BYTES ? mirror_at_hand(address, bytes) : NULL;
    if (unlikely(!mirror))
        return !bytes;
    for (; bytes > 16; mirror += 16, bytes -= 16)
        if (mirror_bytes_equal(mirror, 0) != UINT16_MAX)
            return false;
    return (unsigned)__builtin_ctz(~mirror_bytes_equal(mirror, 0)) >= bytes;
}

/** Sets a few bytes of the mirror to @code, and touches no others. */
MIRROR_INLINE void mirror_set_few(uint8_t *mirror, uint64_t bytes, uint8_t code)
{
    uint64_t word = code * (UINT64_MAX / 255);
    if (bytes >= 16) {
        __m128i codes = _mm_set1_epi8((char)code);
        for (uint64_t at = 0; at < bytes - 16; at += 16)
            _mm_storeu_si128((void *)(mirror + at), codes);
        _mm_storeu_si128((void *)(mirror + bytes - 16), codes);
    } else if (bytes >= 8) {
        __builtin_memcpy(mirror, &word, 8);
        __builtin_memcpy(mirror + bytes - 8, &word, 8);
    } else if (bytes >= 4) {
        __builtin_memcpy(mirror, &word, 4);
        __builtin_memcpy(mirror + bytes - 4, &word, 4);
    } else if (bytes) {
        mirror[0] = mirror[bytes / 2] = mirror[bytes - 1] = code;
    }
}

/** The same by the program's address. False, with nothing done, for more than a glance covers. */
MIRROR_INLINE bool mirror_set_at_a_glance(uint64_t address, uint64_t bytes, uint8_t code)
{
    uint8_t *mirror = bytes <= MIRROR_GLANCE_BYTES ? mirror_at_hand(address, bytes) : NULL;
    if (likely(mirror))
        mirror_set_few(mirror, bytes, code);
    return mirror || !bytes;
}

/** Outside the heap most bytes are defined already. If their mirror is never written, it stays the
 *  kernel's one page of zeros, which takes no memory and is always in the processor's cache. */
MIRROR_INLINE bool mirror_define_at_a_glance(uint64_t address, uint64_t bytes)
{
    return (!slots_contain(address) && mirror_is_defined_at_a_glance(address, bytes)) ||
           mirror_set_at_a_glance(address, bytes, 0);
}
