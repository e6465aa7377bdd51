#include "sym/backtrace.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "sym/pasted_address.h"

static const char *keep(struct strings *text, const char *start, const char *end)
{
    while (end > start && end[-1] == ' ')
        end--;
    return start < end ? strings_keep(text, start, end - start) : NULL;
}

/* Passes a NULL @text on, so that steps can be chained. */
static const char *after(const char *text, const char *prefix)
{
    return text ? after_prefix(text, prefix) : NULL;
}

static bool parse_valgrind(const char *line, struct strings *text, struct backtrace_frame *out)
{
    const char *mark = strstr(line, "at 0x");
    mark = mark ?: strstr(line, "by 0x");
    if (!mark || (mark > line && !isspace((unsigned char)mark[-1])))
        return false;
    const char *name = after(pasted_address_number(mark + 3, &out->address), ": ");
    if (!name)
        return false;
    out->is_caller = mark[0] == 'b';
    out->mark_at = mark - line;
    out->names_at = name - line;
    const char *module = strstr(name, " (in "), *end = strrchr(name, ')');
    if (module && end > module) {
        out->module = keep(text, module + strlen(" (in "), end);
        out->function = after(name, "???") ? NULL : keep(text, name, module);
    }
    return true;
}

/* The last "(MODULE+0xOFFSET)" of @rest. Returns where it starts, or NULL. */
static const char *parse_place(const char *rest, struct strings *text, struct backtrace_frame *out)
{
    const char *plus = strrchr(rest, '+');
    const char *end = after(plus, "+0x") ? pasted_address_number(plus + 1, &out->offset) : NULL;
    if (!after(end, ")"))
        return NULL;
    const char *open = plus; /* a path may hold brackets too */
    for (size_t depth = 1; depth && open > rest;) {
        open--;
        depth += (*open == ')') - (*open == '(');
    }
    if (*open != '(')
        return NULL;
    out->has_offset = true;
    out->module = keep(text, open + 1, plus);
    const char *id = after(end, ") (BuildId: ");
    out->build_id = id ? keep(text, id, id + strspn(id, "0123456789abcdef")) : NULL;
    return open;
}

static bool parse_sanitizer(const char *line, struct strings *text, struct backtrace_frame *out)
{
    const char *mark = strchr(line, '#');
    if (!mark || !isdigit((unsigned char)mark[1]) ||
        (mark > line && !isspace((unsigned char)mark[-1])))
        return false;
    char *rest;
    out->number = strtoul(mark + 1, &rest, 10);
    if (*rest != ' ')
        return false;
    out->mark_at = mark - line;
    out->after_number = rest - line;
    const char *names = after(rest, " 0x") ? pasted_address_number(rest + 1, &out->address) : rest;
    if (!names)
        return false;
    out->names_at = names - line;
    const char *place = parse_place(names, text, out);
    if (!place)
        return out->address;
    /* ThreadSanitizer gives no address, and always a function and a source: "main <null>". */
    const char *unknown_source = strstr(names, " <null> (");
    if (!out->address && !unknown_source)
        out->module = NULL;
    else if (!out->address && !after(names, " <null>"))
        out->function = keep(text, names + 1, unknown_source);
    else if (after(names, " in "))
        out->function = keep(text, names + strlen(" in "), place);
    return true;
}

static bool parse_glibc(const char *line, struct strings *text, struct backtrace_frame *out)
{
    const char *bracket = strrchr(line, '[');
    const char *end = after(bracket, "[0x")
                          ? after(pasted_address_number(bracket + 1, &out->address), "]")
                          : NULL;
    if (!end || end[strspn(end, " \t")])
        return false;
    out->names_at = end - line;
    const char *module_end = bracket;
    while (module_end > line && module_end[-1] == ' ')
        module_end--;
    const char *open = memrchr(line, '(', module_end - line);
    if (open && module_end[-1] == ')') {
        const char *plus = memchr(open, '+', module_end - open);
        out->has_offset = plus && pasted_address_number(plus + 1, &out->offset);
        out->function = out->has_offset ? keep(text, open + 1, plus) : NULL;
        module_end = open;
    }
    /* A logger may have put words before it. A path has spaces only after its first slash. */
    const char *start = memchr(line, '/', module_end - line);
    for (const char *next = start; next && (next = memmem(next, module_end - next, " /", 2));)
        start = ++next;
    for (start = start ?: module_end; start > line && !isspace((unsigned char)start[-1]);)
        start--;
    out->mark_at = start - line;
    out->module = keep(text, start, module_end);
    return out->module;
}

struct backtrace_frame backtrace_parse(const char *line, struct strings *text)
{
    static bool (*const parsers[])(const char *, struct strings *, struct backtrace_frame *) = {
        [BACKTRACE_VALGRIND] = parse_valgrind,
        [BACKTRACE_SANITIZER] = parse_sanitizer,
        [BACKTRACE_GLIBC] = parse_glibc,
    };
    /* glibc's come first, since programs often number them as a sanitizer does. */
    for (enum backtrace_style style = BACKTRACE_GLIBC; style > BACKTRACE_NONE; style--) {
        struct backtrace_frame frame = {.style = style};
        if (parsers[style](line, text, &frame))
            return frame;
    }
    return (struct backtrace_frame){0};
}
