#include "capture/snapshot/root_grades.h"

#include <string.h>

#include "analysis/graph/leak_kinds.h"
#include "names/elf/elf_file.h"
#include "types/leftovers.h"

enum {
    /* So many plain words in one object make it an array of pointers. It may have millions more. */
    LEAST_ARRAY_WORDS = 64
};

struct root_grader {
    const struct heap *heap;
    struct program program;
    struct range object;  /* of the last word */
    unsigned plain_count; /* of the last words, as far as they were in it */
};

static enum word_evidence grade_root(void *context, const struct heap_root *root)
{
    struct root_grader *grader = context;
    if (grader->plain_count >= LEAST_ARRAY_WORDS && range_contains(grader->object, root->address))
        return EVIDENCE_PLAIN;
    struct frame_word word = frame_word_judge(grader->heap, root);
    enum word_evidence evidence =
        leftovers_judge_frame_word(&grader->program, &word, root->address);
    bool goes_on = evidence == EVIDENCE_PLAIN && word.object.start &&
                   word.object.start == grader->object.start;
    grader->plain_count = goes_on ? grader->plain_count + 1 : 0;
    grader->object = word.object;
    return evidence;
}

/* Unpacking the debug information of a system's library takes longer than most leak checks. */
static struct symbolizer *find_ready(const struct target_module *loaded,
                                     const struct known_module_vector *tracked)
{
    VECTOR_EACH (known, tracked) {
        if (!*known || !(*known)->symbolizer)
            continue;
        const struct elf_file *file = symbolizer_file((*known)->symbolizer);
        const struct elf_section *info = elf_file_section(file, ".debug_info");
        bool is_same = loaded->build_id.count ? bytes_equal(loaded->build_id, file->build_id)
                                              : strcmp(loaded->path, (*known)->path) == 0;
        if (is_same && info && !(info->flags & SHF_COMPRESSED))
            return (*known)->symbolizer;
    }
    return NULL;
}

uint8_t *root_grades_find_leak_kinds(const struct heap *heap,
                                     const struct known_module_vector *tracked)
{
    const struct target_module_vector *modules = &heap->stacks->code.modules;
    AUTO(free) struct symbolizer **symbolizers = NEW_ARRAY(struct symbolizer *, modules->count);
    AUTO(free) bool *is_on_stack = NEW_ARRAY(bool, modules->count);
    VECTOR_EACH (frame, &heap->stacks->frames)
        if (frame->module != NO_INDEX)
            is_on_stack[frame->module] = true;
    for (size_t i = 0; i < modules->count; i++)
        symbolizers[i] = is_on_stack[i] ? find_ready(&modules->items[i], tracked) : NULL;
    struct root_grader grader = {.heap = heap};
    /* Debug information that cannot be read is no loss here: the machine code still answers. */
    SCOPED(buffer_deinit) struct buffer failures = {0};
    program_init(&grader.program,
                 &(struct types_input){heap->target, modules, symbolizers, NULL, &failures});
    uint8_t *kinds = leak_kinds_find(heap->graph, grade_root, &grader);
    program_deinit(&grader.program);
    return kinds;
}

void root_grades_settle(const struct heap *heap, const struct types_input *input,
                        struct snapshot *snapshot)
{
    struct root_grader grader = {.heap = heap};
    program_init(&grader.program, input);
    struct heap_root_vector *roots = &snapshot->graph.roots;
    struct root_name *names = snapshot->root_names.items;
    size_t kept = 0;
    for (size_t i = 0; i < roots->count; i++) {
        struct heap_root root = roots->items[i];
        enum word_evidence evidence = root.kind == ROOT_STACK && !names[i].is_typed
                                          ? grade_root(&grader, &root)
                                          : EVIDENCE_PLAIN;
        if (evidence == EVIDENCE_NONE)
            continue;
        if (evidence == EVIDENCE_LEFTOVER)
            root.edge |= EDGE_DOUBTFUL;
        names[kept] = names[i];
        roots->items[kept++] = root;
    }
    roots->count = snapshot->root_names.count = kept;
    program_deinit(&grader.program);
}
