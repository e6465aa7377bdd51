/* An outline tells `check` where a module's variables lie, and which of them each instruction
 * means. dowse works it out from the debug information and the code. docs/bounds.md says how.
 *
 * The process asks with LETTER_OUTLINE. Its text is the number of a page of the module's file
 * addresses, or OUTLINE_GLOBALS; a space; and the offset of the piece that it wants. An outline is
 * a `struct outline_head`, its objects and its facts. That of the globals has no bytes at all if
 * the module has no debug information. Freestanding. */
#pragma once

#include "base/macros.h"

#define OUTLINE_GLOBALS UINT32_MAX

struct outline_head {
    uint32_t object_count, fact_count;
};

enum outline_trait {
    OBJECT_IS_ARRAY = 1, /* or ends in one; for a global, it may be one */
    /* Nothing larger can have its place. With the second, that is known only of what is reached
     * from its very start. */
    OBJECT_IS_ALONE = 2,
    OBJECT_STARTS_ALONE = 4,
    OBJECT_IS_SAVED = 8,         /* the canary, the saved registers and the return address */
    OBJECT_HOLDS_REGISTERS = 16, /* as a jmp_buf does, from which a collector scans the stack */
    OBJECT_FOLLOWS_OTHER = 32,   /* its start may also be the end of a scalar or a temporary */
    OBJECT_MAY_BE_TAIL = 64,     /* of a longer constant, into which the linker has merged it */
    OBJECT_IS_UNNAMED = 128,     /* and only the start is its own */
};

/** Objects are in order, and none overlaps another. What lies between them is unknown. */
struct outline_object {
    int64_t start; /* from the frame base, or as in the file */
    uint32_t bytes;
    uint32_t label; /* by which dowse names a local: how far it starts below the frame base; or 0 */
    /* So many bytes on each side belong to nothing that could have an index. */
    uint16_t clear_before, clear_after;
    uint8_t traits;
};

enum anchor_kind {
    ANCHOR_NONE,
    ANCHOR_FRAME,  /* `at` counts from the frame base */
    ANCHOR_GLOBAL, /* `at` is an address of the file */
    ANCHOR_ROOT,   /* `at` is that of a FACT_ROOT or a FACT_ALLOCA of the same function */
};

/** The address that a pointer was derived from. Compilers fold constants into it, so it need not
 * lie in the object that is meant. Where it is exact, what is meant lies no higher, or no lower. */
struct outline_anchor {
    int64_t at;
    uint8_t kind;
    bool is_exact_above, is_exact_below;
};

/** A function has up to so many roots at one instruction. The `at` of one is that many times the
 *  instruction's address, plus its number. */
enum {
    ROOTS_AT_ONCE = 8
};

/** Each holds just before its instruction. */
enum fact_kind {
    FACT_ENTER,    /* the function begins, and may hand out the addresses of its objects */
    FACT_TRIM,     /* blocks from alloca that lie below rsp are gone */
    FACT_RETURNED, /* the call before may have written a result */
    FACT_ROOT,     /* `operand`, or else the word that is read, is a pointer from elsewhere */
    FACT_SIZE,     /* the next block from alloca has `operand` less `number` bytes */
    /* A block is made below `base`, in `operand` or else `number` bytes. With `is_flagged`, a
     * FACT_SIZE has told its real size. */
    FACT_ALLOCA,
    FACT_ACCESS, /* the operand in memory; with `is_flagged`, the one that is written */
    FACT_CALL,   /* of row `number` of outline_calls; the anchors are those of `to` and `from` */
    FACT_LEAVE,  /* the function returns a pointer, which may lead to one of its objects */
    FACT_KIND_COUNT
};

/** Facts are in the order of their addresses, and then of their kinds. */
struct outline_fact {
    uint64_t address;
    struct range function;               /* the part of its code that it begins with */
    uint32_t first_object, object_count; /* of its frame */
    uint32_t frame_bytes;                /* no unnamed part of which lies lower */
    uint32_t number;
    uint32_t label;       /* of a block from alloca: the address of an instruction that makes it */
    int32_t frame_offset; /* the frame base is this plus `frame_register` */
    int8_t frame_register, operand, base;
    uint8_t kind;
    bool is_flagged;
    bool is_constant; /* the address is a known distance from its anchor */
    struct outline_anchor anchors[2];
};

/** What a routine does with its arguments `to`, `from` and `count`. */
enum call_shape {
    CALL_MOVES,         /* `count` elements, to and from whichever it has */
    CALL_READS_TEXT,    /* up to a NUL, or to `count` */
    CALL_FINDS,         /* reads up to the character in its second argument, or to `count` */
    CALL_FINDS_IN_TEXT, /* or to a NUL */
    CALL_COMPARES,      /* reads both up to a difference, or to `count` */
    CALL_COMPARES_TEXT, /* or to a NUL */
    CALL_COPIES_TEXT,   /* with a `count`, it pads */
    CALL_APPENDS,       /* up to `count`, and then a NUL */
    CALL_PRINTS,        /* by the format `from`, into `to` if it has that */
    CALL_PRINTS_LIST,   /* the same, with its values in a va_list */
    CALL_SCANS,         /* by the format `from` */
    CALL_GIVES_TEXT,    /* unless it returns 0 */
    CALL_GIVES_ITEMS,   /* as many as it returns; the second argument is the size of one */
    CALL_TAKES_ITEMS,   /* `count` of them, with the size as before */
    CALL_ENTERS_KERNEL, /* as CALL_MOVES, by the system call of that name */
};

struct outline_call {
    const char *name;
    uint8_t shape, element_bytes;
    int8_t to, from, count; /* the numbers of arguments from 0; or -1 */
};

// clang-format off
#define NARROW_AND_WIDE(narrow, wide, shape, ...) \
    {#narrow, shape, 1, __VA_ARGS__}, {#wide, shape, 4, __VA_ARGS__}
#define ALSO_FORTIFIED(narrow, wide, ...) NARROW_AND_WIDE(narrow, wide, __VA_ARGS__), \
    NARROW_AND_WIDE(__##narrow##_chk, __##wide##_chk, __VA_ARGS__)

static const struct outline_call outline_calls[] = {
    ALSO_FORTIFIED(memcpy, wmemcpy, CALL_MOVES, 0, 1, 2),
    ALSO_FORTIFIED(memmove, wmemmove, CALL_MOVES, 0, 1, 2),
    ALSO_FORTIFIED(mempcpy, wmempcpy, CALL_MOVES, 0, 1, 2),
    ALSO_FORTIFIED(memset, wmemset, CALL_MOVES, 0, -1, 2),
    {"bcopy", CALL_MOVES, 1, 1, 0, 2},
    {"bzero", CALL_MOVES, 1, 0, -1, 1},
    {"explicit_bzero", CALL_MOVES, 1, 0, -1, 1},
    NARROW_AND_WIDE(strlen, wcslen, CALL_READS_TEXT, -1, 0, -1),
    NARROW_AND_WIDE(strnlen, wcsnlen, CALL_READS_TEXT, -1, 0, 1),
    NARROW_AND_WIDE(strrchr, wcsrchr, CALL_READS_TEXT, -1, 0, -1),
    NARROW_AND_WIDE(strdup, wcsdup, CALL_READS_TEXT, -1, 0, -1),
    NARROW_AND_WIDE(fputs, fputws, CALL_READS_TEXT, -1, 0, -1),
    {"strndup", CALL_READS_TEXT, 1, -1, 0, 1},
    {"puts", CALL_READS_TEXT, 1, -1, 0, -1},
    /* These are std::ostream's << for a C string, in libstdc++. */
    {"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", CALL_READS_TEXT, 1, -1, 1, -1},
    NARROW_AND_WIDE(memchr, wmemchr, CALL_FINDS, -1, 0, 2),
    NARROW_AND_WIDE(strchr, wcschr, CALL_FINDS_IN_TEXT, -1, 0, -1),
    NARROW_AND_WIDE(memcmp, wmemcmp, CALL_COMPARES, 0, 1, 2),
    {"bcmp", CALL_COMPARES, 1, 0, 1, 2},
    NARROW_AND_WIDE(strcmp, wcscmp, CALL_COMPARES_TEXT, 0, 1, -1),
    NARROW_AND_WIDE(strncmp, wcsncmp, CALL_COMPARES_TEXT, 0, 1, 2),
    ALSO_FORTIFIED(strcpy, wcscpy, CALL_COPIES_TEXT, 0, 1, -1),
    ALSO_FORTIFIED(stpcpy, wcpcpy, CALL_COPIES_TEXT, 0, 1, -1),
    ALSO_FORTIFIED(strncpy, wcsncpy, CALL_COPIES_TEXT, 0, 1, 2),
    ALSO_FORTIFIED(stpncpy, wcpncpy, CALL_COPIES_TEXT, 0, 1, 2),
    ALSO_FORTIFIED(strcat, wcscat, CALL_APPENDS, 0, 1, -1),
    ALSO_FORTIFIED(strncat, wcsncat, CALL_APPENDS, 0, 1, 2),
    NARROW_AND_WIDE(printf, wprintf, CALL_PRINTS, -1, 0, -1),
    NARROW_AND_WIDE(fprintf, fwprintf, CALL_PRINTS, -1, 1, -1),
    NARROW_AND_WIDE(snprintf, swprintf, CALL_PRINTS, 0, 2, 1),
    NARROW_AND_WIDE(__printf_chk, __wprintf_chk, CALL_PRINTS, -1, 1, -1),
    NARROW_AND_WIDE(__fprintf_chk, __fwprintf_chk, CALL_PRINTS, -1, 2, -1),
    NARROW_AND_WIDE(__snprintf_chk, __swprintf_chk, CALL_PRINTS, 0, 4, 1),
    {"sprintf", CALL_PRINTS, 1, 0, 1, -1},
    {"__sprintf_chk", CALL_PRINTS, 1, 0, 3, -1},
    {"dprintf", CALL_PRINTS, 1, -1, 1, -1},
    {"asprintf", CALL_PRINTS, 1, -1, 1, -1},
    NARROW_AND_WIDE(vsnprintf, vswprintf, CALL_PRINTS_LIST, 0, 2, 1),
    {"vsprintf", CALL_PRINTS_LIST, 1, 0, 1, -1},
    {"__isoc99_scanf", CALL_SCANS, 1, -1, 0, -1},
    {"__isoc23_scanf", CALL_SCANS, 1, -1, 0, -1},
    NARROW_AND_WIDE(__isoc99_sscanf, __isoc99_swscanf, CALL_SCANS, -1, 1, -1),
    NARROW_AND_WIDE(__isoc23_sscanf, __isoc23_swscanf, CALL_SCANS, -1, 1, -1),
    NARROW_AND_WIDE(__isoc99_fscanf, __isoc99_fwscanf, CALL_SCANS, -1, 1, -1),
    NARROW_AND_WIDE(__isoc23_fscanf, __isoc23_fwscanf, CALL_SCANS, -1, 1, -1),
    NARROW_AND_WIDE(fgets, fgetws, CALL_GIVES_TEXT, 0, -1, -1),
    NARROW_AND_WIDE(strftime, wcsftime, CALL_GIVES_TEXT, 0, -1, 1),
    {"gets", CALL_GIVES_TEXT, 1, 0, -1, -1},
    {"getcwd", CALL_GIVES_TEXT, 1, 0, -1, 1},
    {"realpath", CALL_GIVES_TEXT, 1, 1, -1, -1},
    {"fread", CALL_GIVES_ITEMS, 1, 0, -1, 2},
    {"fwrite", CALL_TAKES_ITEMS, 1, -1, 0, 2},
    {"read", CALL_ENTERS_KERNEL, 1, 1, -1, 2},
    {"pread", CALL_ENTERS_KERNEL, 1, 1, -1, 2},
    {"pread64", CALL_ENTERS_KERNEL, 1, 1, -1, 2},
    {"recv", CALL_ENTERS_KERNEL, 1, 1, -1, 2},
    {"write", CALL_ENTERS_KERNEL, 1, -1, 1, 2},
    {"pwrite", CALL_ENTERS_KERNEL, 1, -1, 1, 2},
    {"pwrite64", CALL_ENTERS_KERNEL, 1, -1, 1, 2},
    {"send", CALL_ENTERS_KERNEL, 1, -1, 1, 2},
};
// clang-format on

#undef NARROW_AND_WIDE
#undef ALSO_FORTIFIED

/** Whether only its result tells how much it has written. */
static inline bool outline_call_has_result(const struct outline_call *call)
{
    return call->shape >= CALL_PRINTS && call->shape <= CALL_GIVES_ITEMS &&
           (call->to >= 0 || call->shape == CALL_SCANS);
}
