/* The loader's `struct link_map` grows with each version of glibc, but its fields for thread-local
 * storage stay together, and the first ones repeat the module's program header. */
#include "target/thread_locals.h"

#include <link.h>

enum {
    LINK_MAP_WORDS = 256,
    MOST_LINK_MAPS = 1 << 16,
    /* Words from l_tls_initimage. */
    OFFSET_WORD = 5,
    MODULE_ID_WORD = 6,
    /* Where glibc has how far the block is from being aligned, musl has its offset. */
    MISALIGNMENT_WORD = 4,
    MUSL_MODULE_ID_WORD = 5,
};

/* How to find a module's block from a thread pointer. Zeroed, it is unknown. */
struct block_placement {
    int64_t offset; /* below the thread pointer, if positive */
    uint64_t id;    /* its place in the thread's table of blocks */
    bool is_musls;
    bool is_engines; /* The engine has a loader, a libc and a thread pointer of its own. */
};

/* The loader's list, which an executable's DT_DEBUG leads to. 0 if there is none. */
static uint64_t first_link_map(const struct target *target, const struct target_module *module)
{
    const Elf64_Phdr *dynamic = target_module_segment(module, PT_DYNAMIC);
    for (uint64_t offset = 0; dynamic && offset < dynamic->p_memsz; offset += sizeof(Elf64_Dyn)) {
        uint64_t entry = module->bias + dynamic->p_vaddr + offset, tag = target_word(target, entry);
        if (tag == DT_DEBUG)
            return target_word(target,
                               target_word(target, entry + 8) + offsetof(struct r_debug, r_map));
        if (tag == DT_NULL)
            break;
    }
    return 0;
}

static struct block_placement read_placement(const struct target *target, uint64_t link_map,
                                             const struct target_module *module)
{
    const Elf64_Phdr *tls = target_module_segment(module, PT_TLS);
    uint64_t words[LINK_MAP_WORDS];
    size_t count = tls ? target_read(target, link_map, words, sizeof words) / 8 : 0;
    for (size_t i = 0; i + MODULE_ID_WORD < count; i++) {
        if (words[i] != module->bias + tls->p_vaddr || words[i + 1] != tls->p_filesz ||
            words[i + 2] != tls->p_memsz)
            continue;
        if (words[i + MISALIGNMENT_WORD] != tls->p_vaddr % max_u64(tls->p_align, 1))
            return (struct block_placement){.id = words[i + MUSL_MODULE_ID_WORD], .is_musls = true};
        return (struct block_placement){.offset = (int64_t)words[i + OFFSET_WORD],
                                        .id = words[i + MODULE_ID_WORD]};
    }
    return (struct block_placement){0};
}

static void place_modules(const struct target *target, const struct target_module_vector *modules,
                          uint64_t link_map, bool is_engines, struct block_placement *out)
{
    for (size_t seen = 0; link_map && seen < MOST_LINK_MAPS; seen++) {
        uint64_t dynamic = target_word(target, link_map + offsetof(struct link_map, l_ld));
        uint32_t module = target_module_find(modules, dynamic);
        if (module != NO_INDEX)
            out[module] = is_engines ? (struct block_placement){.is_engines = true}
                                     : read_placement(target, link_map, &modules->items[module]);
        link_map = target_word(target, link_map + offsetof(struct link_map, l_next));
    }
}

static void place_loaded_modules(const struct target *target,
                                 const struct target_module_vector *modules,
                                 struct block_placement *out)
{
    uint32_t engine = target_module_find(modules, target->engine_address);
    if (engine != NO_INDEX)
        place_modules(target, modules, first_link_map(target, &modules->items[engine]), true, out);
    uint64_t link_map = 0;
    for (size_t i = 0; !link_map && i < modules->count; i++)
        link_map = i == engine ? 0 : first_link_map(target, &modules->items[i]);
    place_modules(target, modules, link_map, false, out);
}

/* Without a loader's list there is one block, the executable's, which the ABI puts right below the
 * thread pointer. */
static void place_static_program(const struct target_module_vector *modules,
                                 struct block_placement *out)
{
    size_t count = 0, last = 0;
    for (size_t i = 0; i < modules->count; i++)
        if (!out[i].is_engines && target_module_segment(&modules->items[i], PT_TLS))
            count++, last = i;
    if (count != 1 || out[last].id)
        return;
    const Elf64_Phdr *tls = target_module_segment(&modules->items[last], PT_TLS);
    out[last].offset =
        (int64_t)(align_up(tls->p_vaddr + tls->p_memsz, max_u64(tls->p_align, 1)) - tls->p_vaddr);
}

/* glibc's table has two words for each module, and its length two words before its start. musl's
 * has one for each, and starts with its length. */
static uint64_t find_block(const struct target *target, uint64_t thread_pointer,
                           struct block_placement placement)
{
    if (placement.offset > 0)
        return thread_pointer - placement.offset;
    uint64_t table = target_word(target, thread_pointer + 8);
    if (placement.is_musls)
        return placement.id - 1 < target_word(target, table)
                   ? target_word(target, table + 8 * placement.id)
                   : 0;
    bool is_listed = placement.id && placement.id <= target_word(target, table - 16);
    return is_listed ? target_word(target, table + 16 * placement.id) : 0;
}

DEFINE_ORDER(compare_blocks, struct thread_locals, range.start)

void target_list_thread_locals_at(const struct target *target,
                                  const struct target_module_vector *modules,
                                  const struct u64_vector *thread_pointers,
                                  struct thread_locals_vector *out)
{
    AUTO(free)
    struct block_placement *placements = NEW_ARRAY(struct block_placement, modules->count);
    place_loaded_modules(target, modules, placements);
    place_static_program(modules, placements);
    for (uint32_t module = 0; module < modules->count; module++) {
        const Elf64_Phdr *tls = target_module_segment(&modules->items[module], PT_TLS);
        for (uint32_t thread = 0; tls && thread < thread_pointers->count; thread++) {
            uint64_t start = find_block(target, thread_pointers->items[thread], placements[module]);
            if (target_find_mapping(target, start))
                thread_locals_vector_push(
                    out, (struct thread_locals){{start, start + tls->p_memsz}, thread, module});
        }
    }
    VECTOR_SORT(out, compare_blocks);
}

void target_list_thread_locals(const struct target *target,
                               const struct target_module_vector *modules,
                               struct thread_locals_vector *out)
{
    SCOPED(u64_vector_deinit) struct u64_vector thread_pointers = {0};
    VECTOR_EACH (thread, &target->threads)
        u64_vector_push(&thread_pointers, thread->registers.fs_base);
    target_list_thread_locals_at(target, modules, &thread_pointers, out);
}

void target_list_engine_modules(const struct target *target,
                                const struct target_module_vector *modules, uint64_t engine_address,
                                struct range_vector *out)
{
    uint32_t engine = target_module_find(modules, engine_address);
    if (engine == NO_INDEX)
        return;
    AUTO(free)
    struct block_placement *placements = NEW_ARRAY(struct block_placement, modules->count);
    place_modules(target, modules, first_link_map(target, &modules->items[engine]), true,
                  placements);
    for (size_t i = 0; i < modules->count; i++)
        if (placements[i].is_engines)
            range_vector_push(out, modules->items[i].range);
}
