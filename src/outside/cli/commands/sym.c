/* dowse sym */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "report/text.h"
#include "sym/lines.h"
#include "sym/names_json.h"
#include "sym/names_text.h"
#include "sym/pasted_address.h"
#include "sym/sym_annotate.h"

enum {
    OPTION_CORE = 256,
    OPTION_MAP,
    OPTION_BASE,
    OPTION_PERF_MAP,
    OPTION_DEBUG_DIR,
    OPTION_SYSROOT,
    OPTION_NAME,
    OPTION_ANNOTATE,
    OPTION_JSON
};

enum {
    QUOTED_CHARACTERS = 80
};

struct sym {
    struct sym_sources sources;
    const char *name;
    bool annotate, json;
    struct address_space mentioned; /* the files that only MODULE+OFFSET has named */
    struct answer answer;
    struct buffer out;
    bool refused, warned_of_base;
};

extern const struct command sym_command;

static void write_output(struct sym *sym)
{
    fwrite_unlocked(buffer_text(&sym->out), 1, sym->out.count, stdout);
    sym->out.count = 0;
}

static void refuse(struct sym *sym, const char *input, const char *reason)
{
    sym->refused = true;
    text_append_clipped(&sym->out, input, QUOTED_CHARACTERS);
    if (sym->json) {
        names_json_refusal(stdout, buffer_text(&sym->out), reason);
        sym->out.count = 0;
    } else {
        buffer_format(&sym->out, "\n    (%s)\n", reason);
        write_output(sym);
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
        write_output(sym);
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
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    SCOPED(lines_deinit) struct lines lines = {0};
    SCOPED(buffer_deinit) struct buffer copy = {0};
    size_t length;
    for (const char *line; (line = lines_next(&lines, &length));) {
        while (length && (line[length - 1] == '\n' || line[length - 1] == '\r'))
            length--;
        copy.count = 0;
        buffer_append(&copy, line, length);
        const char *text = buffer_text(&copy);
        if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
            text += strlen(byte_order_mark);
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
    write_output(sym);
    if (found.list.count)
        return NULL;
    if (modules->count)
        modules->items[0]->asked = true;
    text_append_clipped(&sym->out, sym->name, QUOTED_CHARACTERS);
    return error_new("no symbol is called %s: it may be inlined everywhere, stripped, or in a "
                     "library (add that with -e, or use --pid)",
                     buffer_text(&sym->out));
}

static void take_option(struct sym *sym, int option)
{
    struct sym_sources *sources = &sym->sources;
    const char **texts[] = {
        [OPTION_CORE] = &sources->core,         [OPTION_MAP] = &sources->map,
        [OPTION_BASE] = &sources->base,         [OPTION_SYSROOT] = &sources->sysroot,
        [OPTION_PERF_MAP] = &sources->perf_map, [OPTION_NAME] = &sym->name,
    };
    if (option == 'e')
        text_vector_push(&sources->files, optarg);
    else if (option == 'p')
        sources->pid = cli_number(&sym_command, "--pid", optarg, 1, INT_MAX);
    else if (option == OPTION_DEBUG_DIR)
        text_vector_push(&sources->debug_directories, optarg);
    else if (option == OPTION_ANNOTATE)
        sym->annotate = true;
    else if (option == OPTION_JSON)
        sym->json = true;
    else
        *texts[option] = optarg;
}

static void check_options(const struct sym *sym, bool has_operands)
{
    const struct sym_sources *sources = &sym->sources;
    bool has_target = sources->pid || sources->core;
    bool has_file = sources->files.count || sources->map;
    if (sources->pid && sources->core)
        cli_usage_error(&sym_command, "give --pid or --core, not both");
    if (sources->base && (has_target || !has_file))
        cli_usage_error(&sym_command, "--base goes with -e or --map; a process or core needs none");
    if (sym->annotate && (sym->name || sym->json || has_operands))
        cli_usage_error(&sym_command, "--annotate reads standard input and writes text; it takes "
                                      "no address, --name or --json");
    if (sym->name && (has_operands || !(has_target || has_file)))
        cli_usage_error(&sym_command, "--name takes -e, --pid, --core or --map, and no address");
    if (!has_target && !has_file && !sources->perf_map && !sym->annotate && !has_operands &&
        isatty(STDIN_FILENO))
        cli_usage_error(&sym_command, "say where to look: -e, --pid, --core or --map");
}

static void sym_deinit(struct sym *sym)
{
    address_space_deinit(&sym->mentioned);
    sym_sources_deinit(&sym->sources);
    answer_deinit(&sym->answer);
    buffer_deinit(&sym->out);
}

static int sym_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"exe", required_argument, NULL, 'e'},
        {"pid", required_argument, NULL, 'p'},
        {"core", required_argument, NULL, OPTION_CORE},
        {"map", required_argument, NULL, OPTION_MAP},
        {"base", required_argument, NULL, OPTION_BASE},
        {"perf-map", required_argument, NULL, OPTION_PERF_MAP},
        {"debug-dir", required_argument, NULL, OPTION_DEBUG_DIR},
        {"sysroot", required_argument, NULL, OPTION_SYSROOT},
        {"name", required_argument, NULL, OPTION_NAME},
        {"annotate", no_argument, NULL, OPTION_ANNOTATE},
        {"json", no_argument, NULL, OPTION_JSON},
        {0}};
    SCOPED(sym_deinit) struct sym sym = {.mentioned.search = &sym.sources.search};
    for (int option; (option = cli_next_option(&sym_command, argc, argv, "e:p:", options)) != -1;)
        take_option(&sym, option);
    check_options(&sym, optind < argc);
    struct error *error = sym_sources_open(&sym.sources);
    if (error)
        return cli_finish(error);
    for (int i = optind; i < argc; i++)
        serve_text(&sym, argv[i]);
    bool bad_operand = sym.refused;
    if (optind == argc)
        error = sym.annotate ? sym_annotate(&sym.sources)
                : sym.name   ? list_definitions(&sym)
                             : serve_input(&sym);
    sym_advise(&sym.sources.space);
    sym_advise(&sym.mentioned);
    return cli_finish(error) || bad_operand;
}

const struct command sym_command = {
    .name = "sym",
    .summary = "Name addresses, find a name's definitions, or annotate a backtrace",
    .help =
        "Usage: dowse sym [OPTIONS] [ADDRESS...]\n\n"
        "Gives the function, source line and inlined frames, or the variable, at each address.\n"
        "With no ADDRESS it reads standard input. An address is hexadecimal, with or without\n"
        "0x, or MODULE+OFFSET, or SYMBOL+OFFSET.\n\n"
        "  -e, --exe FILE     A program, library or debug file; may be repeated\n"
        "  -p, --pid PID      A running process, which is not stopped\n"
        "  --core FILE        A core file\n"
        "  --map FILE         A link map of GNU ld, gold or lld\n"
        "  --base ADDRESS     Where the first byte of the first -e, or of --map, was loaded;\n"
        "                     NAME=ADDRESS gives the runtime address of any symbol instead\n"
        "  --perf-map FILE    Names of JIT code; --pid reads /tmp/perf-PID.map by itself\n"
        "  --debug-dir DIR    Look here too for debug files; may be repeated\n"
        "  --sysroot DIR      A copy of the file system that the program ran in\n"
        "  --name NAME        List every definition of NAME, and why there are several\n"
        "  --annotate         Copy a Valgrind, sanitizer or glibc backtrace from standard\n"
        "                     input, with its names, lines and inlined frames restored\n"
        "  --json             One line of JSON for each address\n"
        "\nExamples:\n"
        "  dowse sym -e server 0x11a3 main+0x1c\n"
        "  dowse sym --pid 4242 0x7f8cfce3424a\n"
        "  dowse sym --map server.map --base 0x55d015930000 0x55d0159311a3\n"
        "  dowse sym --pid 4242 --name PMPI_Recv\n"
        "  dowse sym --annotate -e server.debug < valgrind.log\n",
    .main = sym_main,
};
