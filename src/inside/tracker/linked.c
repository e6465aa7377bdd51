#include "tracker/linked.h"

#include <fcntl.h>
#include <string.h>

#include "base/syscall.h"
#include "tracker/detours.h"
#include "tracker/entry_points.h"
#include "tracker/exports.h"
#include "tracker/modules.h"

enum {
    LINKED_MODULES_MAX = 128,
    MAPPERS_MAX = 16,
    MOST_STRIPPED_SECTIONS = 48,
};

/* To read every module's symbols would delay every start, so its imports decide whether dowse is
 * asked. Every allocator gives pages back, and learns of a thread's end by a key. A module with an
 * unwinder of its own looks up objects, and one that generates code maps memory. */
static const char *const telling_imports[] = {"madvise", "pthread_key_create", "_dl_find_object",
                                              "mmap",    "__register_frame",   NULL};

enum {
    SIGNS_OF_ALLOCATOR = 1 << 0 | 1 << 1,
    SIGNS_OF_UNWINDER = 1 << 2 | 1 << 3,
    SIGN_OF_REGISTERING = 1 << 4,
};

/* Those that dowse has been asked about. One whose link map is NULL is free. */
static struct linked_module {
    const struct link_map *link_map;
    struct detour_set detours;
    struct range mappers[MAPPERS_MAX];
    uint32_t mapper_count;
} modules[LINKED_MODULES_MAX];
static _Atomic uint32_t module_count;

static uint64_t surveyed_count; /* of all that the loader has ever added */
static bool are_on, has_registrar;

static bool is_program(const struct link_map *module)
{
    return !module->l_name[0];
}

static const char *name_of(const struct link_map *module)
{
    return path_base(is_program(module) ? process.executable : module->l_name);
}

static void give_up(const struct link_map *module, const char *why)
{
    process_note_unchecked(
        MESSAGE("the heap of %s", name_of(module))->text,
        MESSAGE("it may have its own allocator linked in, whose blocks are not recorded: %s", why)
            ->text);
}

static struct linked_module *find(const struct link_map *module)
{
    for (uint32_t i = 0; i < module_count; i++)
        if (modules[i].link_map == module)
            return &modules[i];
    return NULL;
}

static const struct detour_section *ask(uint32_t number, uint32_t first)
{
    struct detour_section *answer = &process.ledger.header->detours;
    *answer = (struct detour_section){0};
    letters_ask(&process.ledger, LETTER_DETOURS, number, MESSAGE("%u", first)->text);
    return answer;
}

static bool take(struct linked_module *module, const struct detour_section *plan,
                 const struct planned_detour *item)
{
    uint64_t bias = module->link_map->l_addr, address = bias + item->address;
    if (item->mapper_bytes) {
        if (module->mapper_count < MAPPERS_MAX)
            module->mappers[module->mapper_count++] = range_at(address, item->mapper_bytes);
        return true;
    }
    struct door door = {
        .table_action = table_action_find(item->name),
        .heap_visitor = plan->heap_visitor ? (foreign_function *)(bias + plan->heap_visitor) : NULL,
        .lists_heaps = plan->destroys_heaps && !plan->heap_visitor};
    /* Any other function is only passed on, with all the calls that it makes. */
    if (!allocator_function_find(item->name, &door.function))
        door.function = (struct allocator_function){.action = ACTION_OWNS};
    return detour_set_add(&module->detours, address, item, door);
}

/* Returns why it has failed, or NULL. */
static const char *prepare(struct linked_module *module, uint32_t number,
                           const struct detour_section *plan)
{
    uint32_t count = plan->count;
    if (!detour_set_init(&module->detours, module->link_map->l_addr + plan->piece->address, count))
        return "there is no room near its code for the tracker's";
    for (uint32_t i = 0; i < count; i++) {
        if (i && i % DETOURS_IN_PIECE == 0 && ask(number, i)->count != count)
            return "dowse did not answer";
        if (!take(module, plan, &plan->piece[i % DETOURS_IN_PIECE]))
            return "its code cannot be changed, or has been, as by a debugger's breakpoint";
    }
    return NULL;
}

/* The tracker's own malloc has recorded the call by the time that it passes it on. */
static void go_around(const struct detour_set *detours)
{
#define GO_AROUND(name) \
    tracker.next.name = \
        detour_set_original(detours, (uintptr_t)tracker.next.name) ?: tracker.next.name;
    // clang-format off
    GO_AROUND(malloc) GO_AROUND(calloc) GO_AROUND(realloc) GO_AROUND(free) GO_AROUND(memalign)
    GO_AROUND(posix_memalign) GO_AROUND(aligned_alloc) GO_AROUND(valloc) GO_AROUND(pvalloc)
    // clang-format on
}

static void tell_of_allocator(const struct linked_module *module, const struct detour_section *plan)
{
    struct ledger_layout *layout = &process.ledger.header->layout;
    if (layout->allocator.start == layout->libc.start)
        text_copy(layout->allocator_path, sizeof layout->allocator_path,
                  MESSAGE("%s, linked into %s", plan->allocator, name_of(module->link_map))->text);
    if (!is_program(module->link_map))
        return;
    layout->has_foreign_hooks = !plan->is_partial;
    if (detour_set_original(&module->detours,
                            (uintptr_t)exports_find_in(module->link_map, "malloc").address))
        layout->malloc_is_bypassed = false;
}

static struct linked_module *add(const struct link_map *link_map)
{
    struct linked_module *module = find(NULL);
    if (!module && module_count < LINKED_MODULES_MAX)
        module = &modules[module_count++];
    if (module)
        *module = (struct linked_module){.link_map = link_map};
    return module;
}

static void examine(const struct link_map *link_map)
{
    if (find(link_map))
        return;
    uint32_t number = modules_index_of(link_map);
    struct linked_module *module = number ? add(link_map) : NULL;
    if (!module) {
        give_up(link_map, "there are too many modules");
        return;
    }
    const struct detour_section *plan = ask(number, 0);
    bool has_allocator = plan->allocator[0] && !plan->failure[0];
    if (plan->failure[0])
        give_up(link_map, plan->failure);
    const char *failure = plan->count ? prepare(module, number, plan) : NULL;
    if (!failure && are_on && !detour_set_switch(&module->detours, true))
        failure = "the system does not let the tracker change its code";
    if (failure && detour_set_switch(&module->detours, false))
        detour_set_deinit(&module->detours);
    if (failure && has_allocator) {
        give_up(link_map, failure);
    } else if (has_allocator) {
        go_around(&module->detours);
        tell_of_allocator(module, plan);
    }
}

/* The tracker reaches the allocator that is a library of its own by taking over its symbols. */
static bool is_reached_otherwise(const struct link_map *module)
{
    const struct ledger_layout *layout = &process.ledger.header->layout;
    uint64_t inside = (uintptr_t)module->l_ld;
    return range_contains(layout->tracker, inside) || range_contains(layout->libc, inside) ||
           range_contains(tracker.loader, inside) || entry_points_are_in(module);
}

/* False only if the file says so. */
static bool may_have_symbol_table(const char *path)
{
    long fd = RAW_SYSCALL(open, (long)path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header = {0};
    Elf64_Shdr sections[MOST_STRIPPED_SECTIONS] = {0};
    RAW_SYSCALL(pread64, fd, (long)&header, sizeof header, 0);
    long bytes = (long)(header.e_shnum * sizeof *sections);
    bool is_found = !bytes || header.e_shnum > MOST_STRIPPED_SECTIONS ||
                    RAW_SYSCALL(pread64, fd, (long)sections, bytes, (long)header.e_shoff) != bytes;
    RAW_SYSCALL(close, fd);
    for (size_t i = 0; i < MOST_STRIPPED_SECTIONS; i++)
        is_found |= sections[i].sh_type == SHT_SYMTAB;
    return is_found;
}

/* Installed libraries such as libcrypto show the signs too, and dowse could name nothing in them.
 */
static bool has_names(const struct link_map *module)
{
    for (const char *const *name =
             WORDS("malloc", "mallocx", "je_malloc", "je_mallocx", "_rjem_malloc", "_rjem_mallocx",
                   "mi_free", "tc_malloc", "__register_frame");
         *name; name++)
        if (exports_find_in(module, *name).address)
            return true;
    return may_have_symbol_table(is_program(module) ? process.executable : module->l_name);
}

static void consider(const struct link_map *module)
{
    if (is_reached_otherwise(module))
        return;
    uint32_t signs = exports_find_imports(module, telling_imports);
    has_registrar |= (signs & SIGN_OF_REGISTERING) != 0;
    bool has_signs = (signs & SIGNS_OF_ALLOCATOR) == SIGNS_OF_ALLOCATOR ||
                     (signs & SIGNS_OF_UNWINDER) == SIGNS_OF_UNWINDER ||
                     (is_program(module) && tracker.malloc_is_preempted);
    if (has_signs && has_names(module))
        examine(module);
    else if (starts_with_any(module->l_name, WORDS("/proc/", "/dev/fd/")))
        ask(modules_index_of(module), 0); /* so dowse opens it before its descriptor is closed */
    else if (has_signs)
        modules_index_of(module); /* so dowse looks for a hidden allocator in it */
}

/* The loader adds modules at the end of its list, which cannot change during this call. */
static int survey_new_modules(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    uint64_t new_count = info->dlpi_adds - surveyed_count;
    surveyed_count = info->dlpi_adds;
    const struct link_map *module = _r_debug.r_map;
    while (new_count && module->l_next)
        module = module->l_next;
    for (uint64_t i = 0; module && i < new_count; i++, module = module->l_prev)
        consider(module);
    for (module = _r_debug.r_map; new_count && has_registrar && module; module = module->l_next)
        if (exports_find_in(module, "__register_frame").address)
            examine(module);
    return true;
}

void linked_survey(void)
{
    dl_iterate_phdr(survey_new_modules, NULL);
}

/* The loader also allocates for each new thread, which has no reason to wait for that lock. */
void linked_notice_loading(void)
{
    if (_r_debug.r_state == RT_ADD && tracker_ready())
        linked_survey();
}

void linked_forget(const struct link_map *module)
{
    struct linked_module *gone = find(module);
    if (gone) {
        gone->mapper_count = 0;
        detour_set_deinit(&gone->detours);
        gone->link_map = NULL;
    }
}

bool linked_is_in_way(uint64_t pc)
{
    for (uint32_t i = 0; i < module_count; i++)
        if (detour_set_is_in_way(&modules[i].detours, pc))
            return true;
    return false;
}

void linked_switch(bool is_on)
{
    for (uint32_t i = 0; is_on != are_on && i < module_count; i++)
        if (!detour_set_switch(&modules[i].detours, is_on) && is_on)
            give_up(modules[i].link_map, "the system does not let the tracker change its code");
    are_on = is_on;
}

bool linked_is_mapping(uint64_t pc)
{
    for (uint32_t i = 0; i < module_count; i++)
        for (uint32_t j = 0; j < modules[i].mapper_count; j++)
            if (range_contains(modules[i].mappers[j], pc))
                return true;
    return door_state != DOOR_OUTSIDE;
}
