#include "types/spelling.h"

#include <ctype.h>

struct rewrite {
    const char *from, *to;
};

/* A rule that starts with a comma drops that whole template argument. */
static const struct rewrite cxx_rewrites[] = {
    {"(anonymous namespace)::", ""},
    {"(anonymous)::operator()", "(lambda)"},
    {"__cxx11::", ""},
    {"__1::", ""},
    {"__cxx1998::", ""},
    {"__debug::", ""},
    {"[abi:cxx11]", ""},
    {" >", ">"},
    {"long long unsigned int", "unsigned long long"},
    {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},
    {"long int", "long"},
    {"short unsigned int", "unsigned short"},
    {"short int", "short"},
    {", std::allocator<", ""},
    {", std::char_traits<", ""},
    {", std::default_delete<", ""},
    {", std::equal_to<", ""},
    {", std::hash<", ""},
    {", std::less<", ""},
    {"basic_string<char>", "string"},
    {"basic_string<wchar_t>", "wstring"},
    {"basic_string_view<char>", "string_view"},
    {0},
};

static const struct rewrite rust_rewrites[] = {
    {", alloc::alloc::Global", ""},
    {", std::hash::random::RandomState", ""},
    {", std::collections::hash::map::RandomState", ""},
    {0},
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static const char *argument_end(const char *text)
{
    for (int depth = 0; *text && (depth || (*text != ',' && *text != '>')); text++)
        depth += (*text == '<') - (*text == '>');
    return text;
}

static void rewrite(const char *text, const struct rewrite *rule, struct buffer *out)
{
    const char *start = text;
    for (const char *found; (found = strstr(text, rule->from));) {
        bool is_inside_word = found > start && is_in_word(found[-1]) && is_in_word(*found);
        buffer_append(out, text, found - text);
        buffer_format(out, "%s", is_inside_word ? rule->from : rule->to);
        text = *found == ',' ? argument_end(found + 1) : found + strlen(rule->from);
    }
    buffer_format(out, "%s", text);
}

/* `alloc::vec::Vec` becomes `Vec`. */
static void drop_standard_paths(const char *text, struct buffer *out)
{
    while (*text) {
        if (starts_with(text, "std::") || starts_with(text, "core::") ||
            starts_with(text, "alloc::")) {
            for (const char *next = text; is_in_word(*next) || *next == ':'; next++)
                if (*next == ':')
                    text = next + 1;
        }
        size_t length = 0;
        while (is_in_word(text[length]) || text[length] == ':')
            length++;
        length += !length && *text;
        buffer_append(out, text, length);
        text += length;
    }
}

static void append_name(const char *name, enum dialect dialect, struct buffer *out)
{
    AUTO(free) char *text = memory_string(name);
    for (const struct rewrite *rule = dialect == DIALECT_RUST ? rust_rewrites : cxx_rewrites;
         rule->from; rule++) {
        if (!strstr(text, rule->from))
            continue;
        struct buffer changed = {0};
        rewrite(text, rule, &changed);
        free(text);
        text = buffer_text(&changed);
    }
    if (dialect == DIALECT_RUST)
        drop_standard_paths(text, out);
    else
        buffer_format(out, "%s", text);
}

static void spell(struct type *type, unsigned depth, struct buffer *out)
{
    if (!type || depth == DEEPEST_NESTING) {
        buffer_format(out, "void");
    } else if (type->kind == TYPE_ARRAY) {
        bool is_rust = type->dialect == DIALECT_RUST;
        buffer_format(out, "%s", is_rust ? "[" : "");
        spell(type_target(type), depth + 1, out);
        buffer_format(out, is_rust ? "; %lu]" : "[%lu]", type->count);
    } else if ((dwarf_diename(&type->die) && !type->is_cast) || type->kind == TYPE_STRUCT ||
               type->kind == TYPE_UNION) {
        if (type->dialect == DIALECT_C && !type->alias && type->kind != TYPE_SCALAR)
            buffer_format(out, type->kind == TYPE_UNION ? "union " : "struct ");
        append_name(type_name(type), type->dialect, out);
    } else if (type->kind == TYPE_POINTER) {
        spell(type_target(type), depth + 1, out);
        buffer_format(out, out->items[out->count - 1] == '*' ? "*" : " *");
    } else {
        buffer_format(out,
                      dwarf_tag(&type->die) == DW_TAG_enumeration_type ? "enum" : "void (*)()");
    }
}

uint32_t spell_name(const char *name, enum dialect dialect, struct strings *strings)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    append_name(name, dialect, &text);
    return strings_intern(strings, buffer_text(&text));
}

uint32_t spell_type(struct type *type, struct strings *strings)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    spell(type, 0, &text);
    return strings_intern(strings, buffer_text(&text));
}

uint32_t spell_array(struct type *element, struct strings *strings)
{
    const char *name = strings_get(strings, spell_type(element, strings));
    return strings_format(strings, element->dialect == DIALECT_RUST ? "[%s]" : "%s[]", name);
}
