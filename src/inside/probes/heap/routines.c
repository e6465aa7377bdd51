#include "probes/heap/routines.h"

#include <locale.h>
#include <wchar.h>

#include "probes/heap/routine_parts.h"

#define ROUTINE KEPT_WHOLE static

struct routine_settings routine_settings;

void routines_free_runtime(int status, void (*exit_now)(int))
{
    if (routine_settings.free_cxx_runtime)
        routine_settings.free_cxx_runtime();
    if (routine_settings.free_c_runtime)
        routine_settings.free_c_runtime();
    exit_now(status);
}

ROUTINE void *exact_memcpy(void *to, const void *from, size_t n)
{
    return copy(to, from, n);
}

ROUTINE void *exact_memcpy_chk(void *to, const void *from, size_t n, size_t room)
{
    check_room(n, room);
    return copy(to, from, n);
}

ROUTINE void *exact_mempcpy(void *to, const void *from, size_t n)
{
    return copy(to, from, n) + n;
}

ROUTINE void *exact_mempcpy_chk(void *to, const void *from, size_t n, size_t room)
{
    check_room(n, room);
    return copy(to, from, n) + n;
}

ROUTINE void *exact_memmove(void *to, const void *from, size_t n)
{
    touch_copy(to, from, n);
    move(to, from, n);
    return to;
}

ROUTINE void *exact_memmove_chk(void *to, const void *from, size_t n, size_t room)
{
    check_room(n, room);
    touch_copy(to, from, n);
    move(to, from, n);
    return to;
}

ROUTINE void *exact_memset(void *to, int c, size_t n)
{
    fill(to, c, n);
    return to;
}

ROUTINE void *exact_memset_chk(void *to, int c, size_t n, size_t room)
{
    check_room(n, room);
    fill(to, c, n);
    return to;
}

/* Whether 16 bytes can be loaded from each, if one can. */
PART bool are_far_from_page_ends(const uint8_t *a, const uint8_t *b)
{
    return (uintptr_t)a % PAGE_BYTES <= PAGE_BYTES - 16 &&
           (uintptr_t)b % PAGE_BYTES <= PAGE_BYTES - 16;
}

/* The offset of the first difference, or of a NUL if that @ends_text, or else @most. */
PART size_t match(const uint8_t *a, const uint8_t *b, size_t most, bool ends_text)
{
    for (size_t i = 0; i < most;) {
        if ((!ends_text && most - i >= 16) || likely(are_far_from_page_ends(a + i, b + i))) {
            __m128i part = load(a + i), same = _mm_cmpeq_epi8(part, load(b + i));
            if (ends_text)
                same = _mm_andnot_si128(_mm_cmpeq_epi8(part, _mm_setzero_si128()), same);
            unsigned lanes = _mm_movemask_epi8(same);
            if (lanes != UINT16_MAX)
                return min_u64(i + __builtin_ctz(~lanes), most);
            i += 16;
        } else if (a[i] != b[i] || (ends_text && !a[i])) {
            return i;
        } else {
            i++;
        }
    }
    return most;
}

/* It reads up to the first difference: programs compare a short string with a longer prefix. */
PART int compare(const uint8_t *a, const uint8_t *b, size_t most, bool ends_text)
{
    size_t i = match(a, b, most, ends_text);
    read_both(a, b, i + (i < most), i < most && !ends_text);
    return i < most ? a[i] - b[i] : 0;
}

ROUTINE int exact_memcmp(const uint8_t *a, const uint8_t *b, size_t n)
{
    return compare(a, b, n, false);
}

ROUTINE const char *exact_memchr(const char *text, int c, size_t n)
{
    size_t offset = find(text, c, c, n);
    return offset < n ? text + offset : NULL;
}

ROUTINE const char *exact_rawmemchr(const char *text, int c)
{
    return text + find(text, c, c, SIZE_MAX);
}

ROUTINE const char *exact_memrchr(const char *text, int c, size_t n)
{
    size_t end = n;
    while (end >= 16 &&
           !_mm_movemask_epi8(_mm_cmpeq_epi8(load(text + end - 16), _mm_set1_epi8((char)c))))
        end -= 16;
    while (end && text[end - 1] != (char)c)
        end--;
    size_t first = end ? end - 1 : 0;
    touch(ROUTINE_READ, text + first, n - first);
    return end ? text + first : NULL;
}

ROUTINE size_t exact_strlen(const char *text)
{
    return length(text, SIZE_MAX);
}

ROUTINE size_t exact_strnlen(const char *text, size_t most)
{
    return length(text, most);
}

ROUTINE const char *exact_strchrnul(const char *text, int c)
{
    return text + find(text, c, 0, SIZE_MAX);
}

ROUTINE const char *exact_strchr(const char *text, int c)
{
    text += find(text, c, 0, SIZE_MAX);
    return *text == (char)c ? text : NULL;
}

ROUTINE const char *exact_strrchr(const char *text, int c)
{
    for (size_t end = length(text, SIZE_MAX) + 1; end--;)
        if (text[end] == (char)c)
            return text + end;
    return NULL;
}

/* Puts up to @most characters and a NUL after the @kept ones at @to. Returns where the NUL went. */
PART char *append(char *to, size_t kept, const char *from, size_t most, size_t room)
{
    size_t n = scan(from, 0, 0, most), taken = n + (n < most);
    touch_scanned(from, taken);
    check_room(kept + n + 1, room);
    forbid_meeting(to, kept + n + 1, from, taken);
    copy_apart(to + kept, from, taken);
    if (n == most)
        fill(to + kept + n, 0, 1);
    return to + kept + n;
}

PART char *copy_text(char *to, const char *from)
{
    return append(to, 0, from, SIZE_MAX, SIZE_MAX);
}

PART char *copy_padded(char *to, const char *from, size_t most)
{
    size_t n = scan(from, 0, 0, most), taken = n + (n < most);
    touch_scanned(from, taken);
    forbid_meeting(to, most, from, taken);
    fill(copy_apart(to, from, taken) + taken, 0, most - taken);
    return to + n;
}

ROUTINE char *exact_strcpy(char *to, const char *from)
{
    copy_text(to, from);
    return to;
}

ROUTINE char *exact_stpcpy(char *to, const char *from)
{
    return copy_text(to, from);
}

ROUTINE char *exact_strncpy(char *to, const char *from, size_t most)
{
    copy_padded(to, from, most);
    return to;
}

ROUTINE char *exact_stpncpy(char *to, const char *from, size_t most)
{
    return copy_padded(to, from, most);
}

ROUTINE char *exact_strcat(char *to, const char *from)
{
    append(to, length(to, SIZE_MAX), from, SIZE_MAX, SIZE_MAX);
    return to;
}

ROUTINE char *exact_strcat_chk(char *to, const char *from, size_t room)
{
    append(to, length(to, SIZE_MAX), from, SIZE_MAX, room);
    return to;
}

ROUTINE char *exact_strncat(char *to, const char *from, size_t most)
{
    append(to, length(to, SIZE_MAX), from, most, SIZE_MAX);
    return to;
}

ROUTINE char *exact_strncat_chk(char *to, const char *from, size_t most, size_t room)
{
    append(to, length(to, SIZE_MAX), from, most, room);
    return to;
}

ROUTINE size_t exact_strlcpy(char *to, const char *from, size_t room)
{
    size_t n = length(from, SIZE_MAX);
    if (room)
        append(to, 0, from, room - 1, SIZE_MAX);
    return n;
}

ROUTINE char *exact_memccpy(char *to, const char *from, int c, size_t most)
{
    size_t n = scan(from, c, c, most), taken = n + (n < most);
    touch_scanned(from, taken);
    copy(to, from, taken);
    return n < most ? to + taken : NULL;
}

PART int compare_letters(const uint8_t *a, const uint8_t *b, size_t most, const int32_t *lower)
{
    size_t i = 0;
    while (i < most && a[i] && lower[a[i]] == lower[b[i]])
        i++;
    read_both(a, b, i + (i < most), 0);
    return i < most ? lower[a[i]] - lower[b[i]] : 0;
}

ROUTINE int exact_strcmp(const uint8_t *a, const uint8_t *b)
{
    return compare(a, b, SIZE_MAX, true);
}

ROUTINE int exact_strncmp(const uint8_t *a, const uint8_t *b, size_t most)
{
    return compare(a, b, most, true);
}

ROUTINE int exact_strcasecmp(const uint8_t *a, const uint8_t *b)
{
    return compare_letters(a, b, SIZE_MAX, *routine_settings.lower_case_table());
}

ROUTINE int exact_strncasecmp(const uint8_t *a, const uint8_t *b, size_t most)
{
    return compare_letters(a, b, most, *routine_settings.lower_case_table());
}

ROUTINE int exact_strcasecmp_l(const uint8_t *a, const uint8_t *b, locale_t locale)
{
    return compare_letters(a, b, SIZE_MAX, locale->__ctype_tolower);
}

ROUTINE int exact_strncasecmp_l(const uint8_t *a, const uint8_t *b, size_t most, locale_t locale)
{
    return compare_letters(a, b, most, locale->__ctype_tolower);
}

PART size_t span(const uint8_t *text, const uint8_t *set, bool is_within)
{
    uint64_t members[4] = {!is_within};
    for (size_t i = length((const char *)set, SIZE_MAX); i--;)
        members[set[i] / 64] |= UINT64_C(1) << set[i] % 64;
    size_t n = 0;
    while ((members[text[n] / 64] >> text[n] % 64 & 1) == is_within)
        n++;
    touch(ROUTINE_READ, text, n + 1);
    return n;
}

ROUTINE size_t exact_strspn(const uint8_t *text, const uint8_t *set)
{
    return span(text, set, true);
}

ROUTINE size_t exact_strcspn(const uint8_t *text, const uint8_t *set)
{
    return span(text, set, false);
}

ROUTINE const uint8_t *exact_strpbrk(const uint8_t *text, const uint8_t *set)
{
    text += span(text, set, false);
    return *text ? text : NULL;
}

ROUTINE const char *exact_strstr(const char *text, const char *wanted)
{
    size_t n = length(wanted, SIZE_MAX), at = 0, same = 0;
    for (; n; at++) {
        at += scan(text + at, *wanted, 0, SIZE_MAX);
        for (same = 0; same < n && text[at + same] == wanted[same];)
            same++;
        if (same == n || !text[at + same])
            break;
    }
    touch(ROUTINE_READ, text, at + same + (same < n));
    return same == n ? text + at : NULL;
}

PART size_t scan_wide(const wchar_t *text, wchar_t a, wchar_t b, size_t most)
{
    size_t n = 0;
    while (n < most && text[n] != a && text[n] != b)
        n++;
    return n;
}

PART size_t find_wide(const wchar_t *text, wchar_t a, wchar_t b, size_t most)
{
    size_t n = scan_wide(text, a, b, most);
    touch(ROUTINE_READ, text, (n + (n < most)) * sizeof *text);
    return n;
}

PART int compare_wide(const wchar_t *a, const wchar_t *b, size_t most, bool ends_at_nul)
{
    size_t i = 0;
    while (i < most && a[i] == b[i] && (a[i] || !ends_at_nul))
        i++;
    read_both(a, b, (i + (i < most)) * sizeof *a, i < most && a[i] != b[i] ? sizeof *a : 0);
    return i == most ? 0 : (a[i] > b[i]) - (a[i] < b[i]);
}

PART wchar_t *fill_wide(wchar_t *to, wchar_t c, size_t n)
{
    guard_frames(to, NULL, n * sizeof *to);
    touch(ROUTINE_WRITE, to, n * sizeof *to);
    for (size_t i = 0; i < n; i++)
        to[i] = c;
    return to;
}

ROUTINE size_t exact_wcslen(const wchar_t *text)
{
    return find_wide(text, 0, 0, SIZE_MAX);
}

ROUTINE size_t exact_wcsnlen(const wchar_t *text, size_t most)
{
    return find_wide(text, 0, 0, most);
}

ROUTINE const wchar_t *exact_wcschr(const wchar_t *text, wchar_t c)
{
    text += find_wide(text, c, 0, SIZE_MAX);
    return *text == c ? text : NULL;
}

ROUTINE const wchar_t *exact_wcsrchr(const wchar_t *text, wchar_t c)
{
    for (size_t end = find_wide(text, 0, 0, SIZE_MAX) + 1; end--;)
        if (text[end] == c)
            return text + end;
    return NULL;
}

ROUTINE const wchar_t *exact_wmemchr(const wchar_t *text, wchar_t c, size_t n)
{
    size_t offset = find_wide(text, c, c, n);
    return offset < n ? text + offset : NULL;
}

ROUTINE int exact_wcscmp(const wchar_t *a, const wchar_t *b)
{
    return compare_wide(a, b, SIZE_MAX, true);
}

ROUTINE int exact_wcsncmp(const wchar_t *a, const wchar_t *b, size_t most)
{
    return compare_wide(a, b, most, true);
}

ROUTINE int exact_wmemcmp(const wchar_t *a, const wchar_t *b, size_t n)
{
    return compare_wide(a, b, n, false);
}

/* As append. Returns how many characters it has put before the NUL. */
PART size_t append_wide(wchar_t *to, size_t kept, const wchar_t *from, size_t most)
{
    size_t n = scan_wide(from, 0, 0, most), taken_bytes = (n + (n < most)) * sizeof *to;
    touch_scanned(from, taken_bytes);
    forbid_meeting(to, (kept + n + 1) * sizeof *to, from, taken_bytes);
    copy_apart((char *)(to + kept), (const char *)from, taken_bytes);
    if (n == most)
        fill_wide(to + kept + n, 0, 1);
    return n;
}

PART wchar_t *copy_wide_padded(wchar_t *to, const wchar_t *from, size_t most)
{
    size_t n = scan_wide(from, 0, 0, most), taken_bytes = (n + (n < most)) * sizeof *to;
    touch_scanned(from, taken_bytes);
    forbid_meeting(to, most * sizeof *to, from, taken_bytes);
    copy_apart((char *)to, (const char *)from, taken_bytes);
    if (n < most)
        fill_wide(to + n + 1, 0, most - n - 1);
    return to + n;
}

ROUTINE wchar_t *exact_wcscpy(wchar_t *to, const wchar_t *from)
{
    append_wide(to, 0, from, SIZE_MAX);
    return to;
}

ROUTINE wchar_t *exact_wcpcpy(wchar_t *to, const wchar_t *from)
{
    return to + append_wide(to, 0, from, SIZE_MAX);
}

ROUTINE wchar_t *exact_wcsncpy(wchar_t *to, const wchar_t *from, size_t most)
{
    copy_wide_padded(to, from, most);
    return to;
}

ROUTINE wchar_t *exact_wcpncpy(wchar_t *to, const wchar_t *from, size_t most)
{
    return copy_wide_padded(to, from, most);
}

ROUTINE wchar_t *exact_wcscat(wchar_t *to, const wchar_t *from)
{
    append_wide(to, find_wide(to, 0, 0, SIZE_MAX), from, SIZE_MAX);
    return to;
}

ROUTINE wchar_t *exact_wcsncat(wchar_t *to, const wchar_t *from, size_t most)
{
    append_wide(to, find_wide(to, 0, 0, SIZE_MAX), from, most);
    return to;
}

ROUTINE wchar_t *exact_wmemset(wchar_t *to, wchar_t c, size_t n)
{
    return fill_wide(to, c, n);
}

ROUTINE wchar_t *exact_wmemset_chk(wchar_t *to, wchar_t c, size_t n, size_t room)
{
    check_room(n, room);
    return fill_wide(to, c, n);
}

// clang-format off
#define ALIAS(name, function, arguments) {name, (void (*)(void))exact_##function, #arguments}
#define NAMED(function, arguments) ALIAS(#function, function, arguments)

const struct routine routines[] = {
    NAMED(memcpy, ppn), NAMED(mempcpy, ppn), NAMED(memmove, ppn), NAMED(memset, pvn),
    NAMED(memcmp, ppn), NAMED(memchr, pcn), NAMED(rawmemchr, pc), NAMED(memrchr, pcn),
    NAMED(strlen, p), NAMED(strnlen, pn), NAMED(strchrnul, pc), NAMED(strchr, pc),
    NAMED(strrchr, pc), NAMED(strcpy, pp), NAMED(stpcpy, pp), NAMED(strncpy, ppn),
    NAMED(stpncpy, ppn), NAMED(strcat, pp), NAMED(strncat, ppn), NAMED(strcmp, pp),
    NAMED(strncmp, ppn), NAMED(strcasecmp, pp), NAMED(strncasecmp, ppn), NAMED(strcasecmp_l, ppp),
    NAMED(strncasecmp_l, ppnp), NAMED(strspn, pp), NAMED(strcspn, pp), NAMED(strpbrk, pp),
    NAMED(strstr, pp), NAMED(wcslen, p), NAMED(wcsnlen, pn), NAMED(wcschr, pc), NAMED(wcsrchr, pc),
    NAMED(wmemchr, pcn), NAMED(wcscmp, pp), NAMED(wcsncmp, ppn), NAMED(wmemcmp, ppn),
    NAMED(wcscpy, pp), NAMED(wcpcpy, pp), NAMED(wcsncpy, ppn), NAMED(wcpncpy, ppn),
    NAMED(wcscat, pp), NAMED(wcsncat, ppn), NAMED(wmemset, pvn), NAMED(strlcpy, ppn),
    NAMED(memccpy, ppcn),
    ALIAS("__memcpy_chk", memcpy_chk, ppn), ALIAS("__mempcpy_chk", mempcpy_chk, ppn),
    ALIAS("__memmove_chk", memmove_chk, ppn), ALIAS("__memset_chk", memset_chk, pvn),
    ALIAS("__wmemset_chk", wmemset_chk, pvn), ALIAS("__memcmpeq", memcmp, ppn),
    ALIAS("bcmp", memcmp, ppn), ALIAS("__strcat_chk", strcat_chk, pp),
    ALIAS("__strncat_chk", strncat_chk, ppn),
    {0},
};
// clang-format on
