/* The targets whose input is the file itself, and the choice among all. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "analysis/filter/filter.h"
#include "cli/cli.h"
#include "formats/suppress/suppressor.h"
#include "fuzz.h"
#include "names/demangle/demangle.h"
#include "names/demangle/explain.h"
#include "names/elf/eh_frame.h"
#include "names/link_map.h"
#include "recording/file.h"
#include "sym/backtrace.h"
#include "unwind/short_rule.h"

void fuzz_require(struct error *error)
{
    if (error) {
        fprintf(stderr, "fuzz: %s\n", error->message);
        abort();
    }
}

void fuzz_command(const char *line)
{
    AUTO(free) char *text = memory_string(line);
    char *words[16] = {0};
    int count = 0;
    for (char *rest = text; rest;)
        words[count++] = strsep(&rest, " ");
    optind = 0;
    commands_find(words[0])->main(count, words);
}

static const char *as_file(struct bytes input)
{
    FILE *file = fopen("input", "w");
    if (!file || fwrite(input.start, 1, input.count, file) != input.count || fclose(file) != 0)
        fuzz_require(error_errno("input"));
    return "input";
}

static char *as_text(struct bytes input)
{
    return strndup((const char *)input.start, input.count);
}

static void fuzz_filter(struct bytes input)
{
    AUTO(free) char *text = as_text(input);
    AUTO(filter_destroy) struct filter *filter = NULL;
    error_destroy(filter_parse(text, &filter));
}

static void fuzz_suppressions(struct bytes input)
{
    SCOPED(suppressions_deinit) struct suppressions suppressions = {0};
    AUTO(error_destroy) struct error *error = suppressions_read(&suppressions, as_file(input));
    AUTO(recording_destroy) struct recording *recording = NULL;
    if (error)
        return;
    fuzz_require(recording_load("check.dowse", &recording));
    suppressor_hide_leaks(&suppressions, recording);
    suppressor_hide_errors(&suppressions, recording);
}

static void fuzz_link_map(struct bytes input)
{
    AUTO(link_map_destroy) struct link_map *map = NULL;
    error_destroy(link_map_open(as_file(input), &map));
    for (uint64_t address = 0x1000; map && address < 0x1400; address += 61)
        link_items_find(&map->symbols, address);
}

static void fuzz_ghc_profile(struct bytes input)
{
    as_file(input);
    fuzz_command("report input");
    fuzz_command("export --format hp input");
}

static void fuzz_names(struct bytes input)
{
    AUTO(free) char *text = as_text(input);
    SCOPED(buffer_deinit) struct buffer out = {0};
    SCOPED(strings_deinit) struct strings strings = {0};
    demangle_frame_name(text, input.count % 2, &out);
    explain_symbol_name(text, input.count % 2, &out);
    backtrace_parse(text, &strings);
}

/* Both readers: the unwinder's, and the one that finds functions in stripped code. */
static void fuzz_eh_frame(struct bytes input)
{
    struct range memory = {(uintptr_t)input.start, (uintptr_t)input.start + input.count};
    struct cfi_module module = {.memory = memory};
    AUTO(free) struct cfi_pair *room = memory_array(input.count, 1);
    cfi_make_index(&module, memory, room);
    struct cfi_row row;
    for (uint32_t i = 0; i < module.index_count; i++)
        for (uint64_t offset = 0; offset < 300; offset = offset * 3 + 1)
            if (cfi_find_row(&module, memory.start + room[i].start + offset, &row))
                short_rule_from_row(&row);
    cfi_find_row(&(struct cfi_module){memory, .eh_frame_hdr = memory.start}, memory.start, &row);

    struct elf_section section = {".eh_frame", SHT_PROGBITS, .stored = input};
    struct range code = {0, UINT64_MAX};
    SCOPED(range_index_deinit) struct range_index index = {0};
    eh_frame_index(
        &(struct elf_file){.word_bytes = 8, .sections = {&section, 1, 1}, .code = {&code, 1, 1}},
        &index);
}

static const struct {
    const char *name;
    void (*run)(struct bytes input);
} targets[] = {
    {"recording", fuzz_recording},
    {"ledger", fuzz_ledger},
    {"costs", fuzz_costs},
    {"blocks", fuzz_blocks},
    {"eh_frame", fuzz_eh_frame},
    {"core", fuzz_core},
    {"glibc", fuzz_glibc},
    {"ghc", fuzz_ghc},
    {"filter", fuzz_filter},
    {"suppressions", fuzz_suppressions},
    {"link_map", fuzz_link_map},
    {"hp", fuzz_ghc_profile},
    {"eventlog", fuzz_ghc_profile},
    {"names", fuzz_names},
    {"elf", fuzz_elf},
    {"packets", fuzz_packets},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *name = getenv("DOWSE_FUZZ_TARGET");
    for (size_t i = 0; name && i < ARRAY_COUNT(targets); i++) {
        if (strcmp(name, targets[i].name) == 0) {
            targets[i].run((struct bytes){data, size});
            return 0;
        }
    }
    fuzz_require(error_new("DOWSE_FUZZ_TARGET names no target"));
    return 1;
}
