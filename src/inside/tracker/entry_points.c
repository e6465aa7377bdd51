#include "tracker/entry_points.h"

#include "base/text.h"
#include "tracker/exports.h"
#include "tracker/foreign.h"

#define ENTRY_POINTS_MAX 256
#define DOOR_BYTES 16
#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)

static struct rebinding rebindings[ENTRY_POINTS_MAX];
static struct allocator_function functions[ENTRY_POINTS_MAX];
static size_t count;
static const struct link_map *found_module;

/* A door for each entry point. It puts its number in r11, and the arguments in an array. */
extern __attribute__((visibility("hidden"))) const char entry_points_doors[][DOOR_BYTES];
// clang-format off
__asm__(".text\n.balign " NUMBER(DOOR_BYTES) "\n"
        "entry_points_doors: .cfi_startproc\n"
        ".set door, 0\n"
        ".rept " NUMBER(ENTRY_POINTS_MAX) "\n"
        "    mov $door, %r11d; jmp 1f; .balign " NUMBER(DOOR_BYTES) "; .set door, door + 1\n"
        ".endr\n"
        "1:  push %rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbp, 0\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "    push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
        "    mov %r11d, %edi; mov %rsp, %rsi; lea 16(%rbp), %rdx; mov (%rbp), %rcx\n"
        "    call entry_points_serve\n"
        "    leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp\n"
        "    ret; .cfi_endproc");
// clang-format on

void *entry_points_serve(uint32_t door, const size_t *arguments, struct caller caller);
void *entry_points_serve(uint32_t door, const size_t *arguments, struct caller caller)
{
    return foreign_serve(
        &(struct foreign_call){rebindings[door].original, &functions[door], arguments, caller});
}

const struct link_map *entry_points_module(void)
{
    static const char *const signs[] = {"mallocx", "mi_malloc", "tc_malloc"};
    const struct link_map *module = NULL;
    for (size_t i = 0; !module && i < ARRAY_COUNT(signs); i++)
        module = exports_find_next(signs[i]).module;
    bool is_alone = module && starts_with_any(path_base(module->l_name),
                                              WORDS("libjemalloc", "libmimalloc", "libtcmalloc"));
    found_module = is_alone ? module : NULL;
    return found_module;
}

bool entry_points_are_in(const struct link_map *module)
{
    return module == found_module;
}

static void add_entry_point(const struct link_map *module, const char *name)
{
    if (count == ENTRY_POINTS_MAX || !allocator_function_find(name, &functions[count]) ||
        exports_find_in(exports_own_module(), name).module ||
        exports_find_next(name).module != module)
        return;
    rebindings[count] = (struct rebinding){name, exports_find_in(module, name).address,
                                           (void *)entry_points_doors[count]};
    count++;
}

void entry_points_take_over(void)
{
    const struct link_map *module = entry_points_module();
    if (!module)
        return;
    foreign_heap_visitor = exports_find_in(module, "mi_heap_visit_blocks").address;
    exports_each(module, add_entry_point);
    exports_rebind(module, rebindings, count);
}
