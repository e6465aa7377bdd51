/* The undefined bits of the program's memory, with their origins. No address makes these fault. */
#pragma once

#include "probes/undefined/mirror.h"
#include "probes/undefined/origins.h"

/** A bit for each of the first @bytes of @bits that has an undefined bit. */
static inline uint64_t undefined_bytes(const union operand_bits *bits, unsigned bytes)
{
    if (likely(bytes <= 8)) {
        __m128i word = _mm_cvtsi64_si128((int64_t)bits->words[0]);
        return ~_mm_movemask_epi8(_mm_cmpeq_epi8(word, _mm_setzero_si128())) & ((1U << bytes) - 1);
    }
    uint64_t defined = 0;
    for (unsigned at = 0; at < bytes; at += 16)
        defined |= (uint64_t)mirror_bytes_equal(bits->bytes + at, 0) << at;
    return ~defined & UINT64_MAX >> (64 - bytes);
}

/** Reads the bits of up to RULE_OPERAND_BYTES, with zeros up to the next multiple of 16, and the
 *  origins of the lanes that have some. Returns what undefined_bytes would. */
uint64_t contents_load(struct undefined_thread *own, struct range bytes, union operand_bits *bits,
                       struct byte_origin *lanes);

/** The reverse, for those bytes of @bits that are in @chosen. @address is where byte 0 goes. */
void contents_store(struct undefined_thread *own, uint64_t address, uint64_t chosen,
                    const union operand_bits *bits, const struct byte_origin *lanes);

/** As memmove would. Forbidden bytes of @from count as defined, since to read them is an error. */
void contents_copy(struct undefined_thread *own, uint64_t to, struct range from);

/** The same into a block that is not yet allowed. */
void contents_move(struct undefined_thread *own, uint64_t to, struct range from);

/** Fills @bytes with copies of an element, of 1, 2, 4 or 8 bytes, that has these undefined @bits.
 */
void contents_repeat(struct undefined_thread *own, struct range bytes, unsigned element_bytes,
                     uint64_t bits, struct byte_origin origin);

/** Makes @bytes wholly undefined, with @origin for the first. */
void contents_undefine(struct undefined_thread *own, struct range bytes, struct byte_origin origin);

/** The same, for bytes whose origin is their own block. */
void contents_freshen(struct undefined_thread *own, struct range bytes);

/** Makes @bytes defined. Like the copy and the two fills, it leaves forbidden ones as they are. */
void contents_define(struct range bytes);

/** After translated code has made @bytes defined, some of which are forbidden. */
void contents_keep_forbidden(struct range bytes);

/** The first byte that has an undefined bit or is forbidden; or @bytes.end. */
uint64_t contents_find(struct range bytes);

/** Of a byte that has an undefined bit. */
struct byte_origin contents_origin(struct undefined_thread *own, uint64_t address);
