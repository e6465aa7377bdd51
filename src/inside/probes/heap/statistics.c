/* The replacements run in the program's place, as those of routines.h do, and read the totals that
 * the ledger keeps anyway. They describe one arena, as large as the peak, which holds every block.
 */
#include "probes/heap/statistics.h"

#include <elf.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "engine/cache/hooks.h"
#include "ledger/layout/heap_total.h"
#include "probes/heap/allocator_symbols.h"

/* Of the program's first C library. */
static struct program_stdio {
    int (*print)(FILE *stream, const char *format, ...);
    /* A static program may have only this one, if its C library was built with fortification. */
    int (*fortified_print)(FILE *stream, int level, const char *format, ...);
    FILE **standard_error;
    FILE ***standard_error_slot; /* or NULL. It leads to the executable's copy, if that has one */
} stdio;

#define PRINT(stream, ...) \
    (stdio.print ? stdio.print(stream, __VA_ARGS__) : stdio.fortified_print(stream, 0, __VA_ARGS__))

static struct mallinfo2 own_mallinfo2(void)
{
    if (!process.has_ledger)
        return (struct mallinfo2){0};
    uint64_t live = heap_total_live_bytes(process.ledger.header);
    /* glibc always has one free chunk, at the top. */
    uint64_t arena = align_up(max_u64(process.ledger.header->peak_bytes, live) + 1, PAGE_BYTES);
    return (struct mallinfo2){
        .arena = arena, .ordblks = 1, .uordblks = live, .fordblks = arena - live};
}

static struct mallinfo own_mallinfo(void)
{
    struct mallinfo2 heap = own_mallinfo2();
    return (struct mallinfo){.arena = (int)heap.arena,
                             .ordblks = (int)heap.ordblks,
                             .uordblks = (int)heap.uordblks,
                             .fordblks = (int)heap.fordblks};
}

static void own_malloc_stats(void)
{
    FILE *stream = stdio.standard_error_slot ? **stdio.standard_error_slot : *stdio.standard_error;
    struct mallinfo2 heap = own_mallinfo2();
    const char *amounts = "%s:\nsystem bytes     = %10zu\nin use bytes     = %10zu\n";
    PRINT(stream, amounts, "Arena 0", heap.arena, heap.uordblks);
    PRINT(stream, amounts, "Total (incl. mmap)", heap.arena, heap.uordblks);
    PRINT(stream, "max mmap regions = %10d\nmax mmap bytes   = %10d\n", 0, 0);
}

static void print_totals(FILE *stream, const struct mallinfo2 *heap, bool is_of_all_arenas)
{
    const char *total = "<total type=\"%s\" count=\"%zu\" size=\"%zu\"/>\n";
    const char *size = "<%s type=\"%s\" size=\"%zu\"/>\n";
    PRINT(stream, total, "fast", heap->smblks, heap->fsmblks);
    PRINT(stream, total, "rest", heap->ordblks, heap->fordblks);
    if (is_of_all_arenas)
        PRINT(stream, total, "mmap", heap->hblks, heap->hblkhd);
    PRINT(stream, size, "system", "current", heap->arena);
    PRINT(stream, size, "system", "max", heap->arena);
    PRINT(stream, size, "aspace", "total", heap->arena);
    PRINT(stream, size, "aspace", "mprotect", heap->arena);
}

static int own_malloc_info(int options, FILE *stream)
{
    if (options)
        return EINVAL; /* as glibc does, whatever its manual says */
    struct mallinfo2 heap = own_mallinfo2();
    PRINT(stream, "<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n</sizes>\n");
    print_totals(stream, &heap, false);
    PRINT(stream, "</heap>\n");
    print_totals(stream, &heap, true);
    PRINT(stream, "</malloc>\n");
    return 0;
}

static const struct {
    const char *name;
    void (*function)(void);
    bool prints;
} replacements[] = {
    {"mallinfo", (void (*)(void))own_mallinfo, false},
    {"mallinfo2", (void (*)(void))own_mallinfo2, false},
    {"malloc_stats", own_malloc_stats, true},
    {"malloc_info", (void (*)(void))own_malloc_info, true},
};

size_t statistics_result_bytes(uint64_t address)
{
    return address == (uintptr_t)own_mallinfo    ? sizeof(struct mallinfo)
           : address == (uintptr_t)own_mallinfo2 ? sizeof(struct mallinfo2)
                                                 : 0;
}

static struct statistics_survey {
    struct program_stdio stdio;
    uint64_t addresses[ARRAY_COUNT(replacements)];
} survey;

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    const char *name = symbol->name;
    if (name[0] == 'f' && strcmp(name, "fprintf") == 0)
        survey.stdio.print = (__typeof__(stdio.print))symbol->address;
    if (name[0] == '_' && strcmp(name, "__fprintf_chk") == 0)
        survey.stdio.fortified_print = (__typeof__(stdio.fortified_print))symbol->address;
    if (name[0] == 's' && strcmp(name, "stderr") == 0)
        survey.stdio.standard_error = (FILE **)symbol->address;
    for (size_t i = 0; name[0] == 'm' && i < ARRAY_COUNT(replacements); i++)
        if (symbol->type == STT_FUNC && strcmp(name, replacements[i].name) == 0)
            survey.addresses[i] = symbol->address;
}

void statistics_module_loaded(struct engine_module *module)
{
    bool is_libc = module->probe_words[LIBC_MODULE_WORD];
    if (!is_libc && !module->probe_words[FOREIGN_MODULE_WORD])
        return;
    memset(&survey, 0, sizeof survey);
    module_each_symbol(module, consider);
    bool can_print = is_libc && !stdio.standard_error && survey.stdio.standard_error &&
                     (survey.stdio.print || survey.stdio.fortified_print);
    if (can_print) {
        stdio = survey.stdio;
        stdio.standard_error_slot = (FILE ***)module_import_slot(module, "stderr");
    }
    modules_add_engine();
    for (size_t i = 0; i < ARRAY_COUNT(replacements); i++)
        if (survey.addresses[i] && (can_print || !replacements[i].prints))
            hooks_replace(survey.addresses[i], (uintptr_t)replacements[i].function);
}
