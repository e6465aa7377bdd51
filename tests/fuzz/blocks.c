/* The leak check, on a core of a tracked process whose table of live blocks is edited. */
#include "base/ranges.h"
#include "capture/snapshot/leak_check.h"
#include "fuzz.h"
#include "heaps/tracked.h"
#include "names/elf/elf_file.h"
#include "target/core.h"

static const char core_path[] = "run.core";
static struct standstill standstill;
static struct known_module_vector modules;

static const struct target_operations *core_operations;
static struct range_vector table; /* the addresses that its reader asks for */

static size_t read_and_note(const struct target *target, uint64_t address, void *out, size_t bytes)
{
    range_vector_push(&table, (struct range){address, address + bytes});
    return core_operations->read(target, address, out, bytes);
}

static void find_table(void)
{
    core_operations = standstill.target->operations;
    struct target_operations noting = *core_operations;
    noting.read = read_and_note;
    standstill.target->operations = &noting;
    SCOPED(heap_graph_deinit) struct heap_graph graph = {0};
    SCOPED(heap_deinit) struct heap heap = {.target = standstill.target, .graph = &graph};
    SCOPED(tracked_places_deinit) struct tracked_places places = {0};
    fuzz_require(tracked_heap_read(&heap, standstill.copy, &places));
    standstill.target->operations = core_operations;
    if (!graph.addresses.count)
        fuzz_require(error_new("%s has no live block", core_path));
    ranges_normalise(&table);
}

static struct base map_table(void)
{
    AUTO(elf_file_destroy) struct elf_file *core = NULL;
    fuzz_require(elf_file_open(core_path, &core));
    struct base base = base_map(core_path);
    base.places.count = 0;
    VECTOR_EACH (segment, &core->segments) {
        VECTOR_EACH (part, &table) {
            uint64_t start = max_u64(part->start, segment->p_vaddr);
            uint64_t end = min_u64(part->end, segment->p_vaddr + segment->p_filesz);
            uint64_t shift = segment->p_offset - segment->p_vaddr;
            if (segment->p_flags & PF_W && start < end)
                base_list_places(&base, (struct range){start + shift, end + shift});
        }
    }
    return base;
}

static struct base open_process(void)
{
    standstill.ledger = ledger_open("run.ledger");
    fuzz_require(ledger_copy_create(standstill.ledger, &standstill.copy));
    fuzz_require(target_open_core(core_path, NULL, &standstill.target));
    while (modules.count < standstill.copy->counts[LEDGER_MODULES])
        known_module_vector_push(&modules, NULL);
    find_table();
    return map_table();
}

void fuzz_blocks(struct bytes input)
{
    static struct base base;
    if (!base.start)
        base = open_process();
    base_edit(&base, input, false);
    SCOPED(leak_vector_deinit) struct leak_vector leaks = {0};
    bool is_approximate = false;
    SCOPED(unread_deinit) struct unread_memory_vector unread = {0};
    struct resident_findings resident = {0};
    error_destroy(
        leak_check_run(&standstill, &modules, &leaks, &is_approximate, &unread, &resident));
    free(resident.mapped_by_site);
    base_restore(&base);
}
