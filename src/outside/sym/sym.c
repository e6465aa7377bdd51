#include "sym/sym.h"

#include <string.h>
#include <unistd.h>

#include "report/text.h"
#include "sym/lines.h"
#include "sym/names_output.h"
#include "sym/pasted_address.h"

enum {
    QUOTED_CHARACTERS = 80
};

static void refuse(struct sym *sym, const char *input, const char *reason)
{
    sym->refused = true;
    text_append_clipped(&sym->out, input, QUOTED_CHARACTERS);
    if (sym->json) {
        names_json_refusal(stdout, buffer_text(&sym->out), reason);
        sym->out.count = 0;
    } else {
        buffer_format(&sym->out, "\n    (%s)\n", reason);
        lines_write(&sym->out);
    }
}

static struct space_module *find_module(struct sym *sym, const char *name)
{
    struct space_module *module = address_space_find(&sym->sources.space, name);
    VECTOR_EACH (mentioned, &sym->mentioned.modules)
        if (!module && strcmp((*mentioned)->path, name) == 0)
            return *mentioned;
    return module;
}

/* NAME+OFFSET, where the name is a known module, a symbol of one, or a file. */
static bool answer_relative(struct sym *sym, struct pasted_address pasted)
{
    struct space_module *module = find_module(sym, pasted.name);
    uint64_t start;
    VECTOR_EACH (each, &sym->sources.space.modules) {
        if (!module && !strchr(pasted.name, '/') &&
            definitions_locate(*each, pasted.name, &start)) {
            answer_offset(&sym->answer, *each, start + pasted.number);
            return true;
        }
    }
    if (!module && (pasted.name[0] == '/' || access(pasted.name, F_OK) == 0))
        module = address_space_add(&sym->mentioned, &(struct module_identity){.path = pasted.name});
    if (!module)
        return false;
    /* In a program with fixed addresses, some tools count from its start and some from 0. */
    start = align_down(module->extent.start, PAGE_BYTES);
    answer_offset(&sym->answer, module, pasted.number + (pasted.number < start ? start : 0));
    return true;
}

static void serve_address(struct sym *sym, struct pasted_address pasted)
{
    if (!pasted.name) {
        answer_address(&sym->answer, &sym->sources.space, pasted.number);
    } else if (!answer_relative(sym, pasted)) {
        refuse(sym, pasted.name, "no module, file or single symbol has this name");
        return;
    }
    if (sym->json) {
        names_json_answer(stdout, &sym->answer);
    } else {
        names_text_answer(&sym->out, &sym->answer);
        lines_write(&sym->out);
    }
    if (sym->answer.misplaced && !sym->warned_of_base) {
        sym_warn("an address is %s", buffer_text(&sym->answer.note));
        sym->warned_of_base = true;
    }
}

DEFINE_VECTOR(pasted_vector, struct pasted_address)

/* @text is one address, or a list of them. */
static void serve_text(struct sym *sym, const char *text)
{
    static const char separators[] = " \t\r,;";
    AUTO(free) char *words = memory_string(text);
    SCOPED(pasted_vector_deinit) struct pasted_vector list = {0};
    struct pasted_address pasted;
    char *rest, *word = strtok_r(words, separators, &rest);
    for (; word && pasted_address_parse(word, &pasted) && (word[0] != '+' || !list.count);
         word = strtok_r(NULL, separators, &rest))
        pasted_vector_push(&list, pasted);
    if (!word) {
        VECTOR_EACH (each, &list)
            serve_address(sym, *each);
        return;
    }
    AUTO(free) char *whole = memory_string(text); /* a module's name may hold spaces */
    if (pasted_address_parse(whole, &pasted))
        serve_address(sym, pasted);
    else
        refuse(sym, text,
               "not an address: expected up to 16 hexadecimal digits, or MODULE+OFFSET; "
               "--annotate reads backtraces");
}

static struct error *serve_input(struct sym *sym)
{
    SCOPED(lines_deinit) struct lines lines = {0};
    SCOPED(buffer_deinit) struct buffer copy = {0};
    size_t length;
    for (const char *line; (line = lines_next(&lines, &length));) {
        while (length && (line[length - 1] == '\n' || line[length - 1] == '\r'))
            length--;
        copy.count = 0;
        buffer_append(&copy, line, length);
        const char *text = lines_skip_mark(buffer_text(&copy));
        if (memchr(line, '\0', length))
            refuse(sym, text, "not an address: it holds NUL bytes, so it is binary or UTF-16");
        else
            serve_text(sym, text);
    }
    return lines.error;
}

static struct error *list_definitions(struct sym *sym)
{
    SCOPED(definitions_deinit) struct definitions found = {0};
    const struct space_module_vector *modules = &sym->sources.space.modules;
    VECTOR_EACH (module, modules) {
        definitions_find(&found, *module, sym->name);
        if ((*module)->failure)
            sym_warn("%s", (*module)->failure);
    }
    found.any_path = !found.list.count;
    for (size_t i = 0; found.any_path && i < modules->count; i++)
        definitions_find(&found, modules->items[i], sym->name);
    definitions_explain(&found);
    if (sym->json)
        names_json_definitions(stdout, &found, sym->name);
    else if (found.list.count)
        names_text_definitions(&sym->out, &found, sym->name);
    lines_write(&sym->out);
    if (found.list.count)
        return NULL;
    if (modules->count)
        modules->items[0]->asked = true;
    text_append_clipped(&sym->out, sym->name, QUOTED_CHARACTERS);
    return error_new("no symbol is called %s: it may be inlined everywhere, stripped, or in a "
                     "library (add that with -e, or use --pid)",
                     buffer_text(&sym->out));
}

struct error *sym_serve(struct sym *sym, char *const *operands)
{
    sym->mentioned.search = &sym->sources.search;
    struct error *error = sym_sources_open(&sym->sources);
    if (error)
        return error;
    if (!*operands)
        error = sym->annotate ? sym_annotate(&sym->sources)
                : sym->name   ? list_definitions(sym)
                              : serve_input(sym);
    for (; *operands; operands++)
        serve_text(sym, *operands);
    sym_advise(&sym->sources.space);
    sym_advise(&sym->mentioned);
    return error;
}

void sym_deinit(struct sym *sym)
{
    address_space_deinit(&sym->mentioned);
    sym_sources_deinit(&sym->sources);
    answer_deinit(&sym->answer);
    buffer_deinit(&sym->out);
}
