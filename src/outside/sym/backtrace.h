/* The lines of other tools' backtraces that name a module in place of a source line. */
#pragma once

#include "base/strings.h"

enum backtrace_style {
    BACKTRACE_NONE,
    BACKTRACE_VALGRIND,  /* ==12==    by 0x1091B6: ??? (in /bin/prog) */
    BACKTRACE_SANITIZER, /*     #1 0x55f1ee10435b  (/bin/prog+0x135b) (BuildId: 93ac) */
    BACKTRACE_GLIBC,     /* ./prog(main+0x1c)[0x5576836ad20f] */
};

/** Places are offsets in the line. Missing text is NULL. */
struct backtrace_frame {
    enum backtrace_style style;
    const char *module;   /* NULL if the frame has its source line, or is in no module */
    const char *function; /* as the log gives it */
    const char *build_id; /* hexadecimal */
    uint64_t address;     /* at run time; 0 if the line has none */
    uint64_t offset;      /* in the module, or for glibc from the function if there is one */
    bool has_offset;
    bool is_caller;      /* Valgrind's "by" */
    uint32_t number;     /* a sanitizer's */
    size_t mark_at;      /* "at", "by" or '#'; for glibc, the module */
    size_t after_number; /* a sanitizer's */
    size_t names_at;     /* the end of what stays when the names are replaced */
};

/** @line has no line break. The frame's text is kept in @text. */
struct backtrace_frame backtrace_parse(const char *line, struct strings *text);
