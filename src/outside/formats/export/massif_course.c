#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/sites/function_name.h"
#include "formats/export/export.h"
#include "formats/export/massif.h"
#include "formats/valgrind/valgrind_findings.h"

/** What one site adds to a node of the tree. */
struct massif_branch {
    uint32_t stack;      /* from this node outwards, or an end */
    uint32_t calls_left; /* that may be shown, this one included */
    uint32_t location;   /* of the stack's first node; NO_INDEX if nothing is left to show */
    uint64_t bytes;
};

/** Branches that are side by side, and have one location. */
struct massif_node {
    struct massif_branch *first;
    size_t count;
    uint64_t bytes;
};

DEFINE_VECTOR(massif_branch_vector, struct massif_branch)
DEFINE_VECTOR(massif_node_vector, struct massif_node)
DEFINE_ORDER(compare_branches, struct massif_branch, location)

struct massif_tree {
    FILE *out;
    const struct recording *recording;
    const struct massif_style *style;
    uint64_t least_bytes; /* of a node that is shown by itself */
};

/* Massif knows a function by its symbol, and one that is inlined by a name that lacks its scope. */
static bool is_listed(const struct text_vector *names, const char *name, const char *symbol,
                      bool is_inlined)
{
    return VECTOR_ANY(listed, names,
                      strcmp(*listed, name) == 0 || strcmp(*listed, symbol ?: name) == 0 ||
                          (is_inlined && name_matches(name, *listed)));
}

enum massif_role massif_role_of(const struct massif_style *style, const char *name,
                                const char *symbol, bool is_inlined)
{
    static const char *const operators[] = {"operator new(unsigned long",
                                            "operator new[](unsigned long", NULL};
    if (!name)
        return MASSIF_UNNAMED;
    if (starts_with_any(name, operators) || is_listed(&style->allocators, name, symbol, is_inlined))
        return MASSIF_ALLOCATOR;
    return is_listed(&style->ignored, name, symbol, is_inlined) ? MASSIF_IGNORED : MASSIF_COUNTED;
}

/* Of the function that the node's code lies in, whatever is inlined there. */
static bool is_in_main(const struct recording *recording, uint32_t stack)
{
    struct stack_place place = {stack, 0};
    place.position = place_location(recording, place)->frame_count - 1;
    return strcmp(place_name(recording, place) ?: "", "main") == 0;
}

static struct massif_branch branch_at(const struct recording *recording, uint32_t stack,
                                      uint32_t calls_left)
{
    bool is_shown = calls_left && !stack_is_end(stack);
    return (struct massif_branch){stack, calls_left,
                                  is_shown ? recording->stacks.items[stack].location : NO_INDEX, 0};
}

/* A call is passed over only if all that is inlined there belongs to allocators too. */
static struct massif_branch first_branch(const struct massif_tree *tree, uint32_t stack)
{
    const struct recording *recording = tree->recording;
    uint32_t calls = tree->style->depth;
    STACK_EACH (place, recording, stack) {
        const char *symbol = recording_text(recording, place_function(recording, place)->symbol);
        if (massif_role_of(tree->style, place_generic_name(recording, place), symbol,
                           place_is_inlined(recording, place)) != MASSIF_ALLOCATOR)
            return branch_at(recording, place.stack, calls);
        if (is_in_main(recording, place.stack) && !tree->style->frames->shows_below_main)
            calls = 1;
    }
    return branch_at(recording, stack, calls);
}

static int compare_nodes(const void *left, const void *right)
{
    const struct massif_node *a = left, *b = right;
    return compare_u64(b->bytes, a->bytes) ?: compare_u64(a->first->location, b->first->location);
}

/* The children of @parent, largest first. One with no `first` stands for `count` small ones. */
static struct massif_node_vector split(const struct massif_tree *tree, struct massif_node parent)
{
    struct massif_node_vector nodes = {0};
    if (parent.count)
        qsort(parent.first, parent.count, sizeof *parent.first, compare_branches);
    for (size_t i = 0; i < parent.count && parent.first[i].location != NO_INDEX; i++) {
        if (!i || parent.first[i].location != parent.first[i - 1].location)
            massif_node_vector_push(&nodes, (struct massif_node){.first = &parent.first[i]});
        nodes.items[nodes.count - 1].count++;
        nodes.items[nodes.count - 1].bytes += parent.first[i].bytes;
    }
    VECTOR_SORT(&nodes, compare_nodes);
    struct massif_node rest = {0};
    for (; nodes.count && nodes.items[nodes.count - 1].bytes < tree->least_bytes; rest.count++)
        rest.bytes += nodes.items[--nodes.count].bytes;
    if (!rest.count)
        return nodes;
    size_t place = massif_node_vector_push(&nodes, rest);
    for (; place && nodes.items[place - 1].bytes < rest.bytes; place--)
        nodes.items[place] = nodes.items[place - 1];
    nodes.items[place] = rest;
    return nodes;
}

static void write_node(const struct massif_tree *tree, struct massif_node node, int indent)
{
    const struct recording *recording = tree->recording;
    if (!node.first) {
        fprintf(tree->out, "%*sn0: %" PRIu64 " in %zu place%s below massif's threshold (%.2f%%)\n",
                indent, "", node.bytes, node.count, node.count == 1 ? "," : "s, all",
                tree->style->threshold_percent);
        return;
    }
    uint32_t stack = node.first->stack;
    bool is_last = is_in_main(recording, stack) && !tree->style->frames->shows_below_main;
    for (struct massif_branch *branch = node.first; branch < node.first + node.count; branch++) {
        uint64_t bytes = branch->bytes;
        *branch = branch_at(recording, recording->stacks.items[branch->stack].caller,
                            is_last ? 0 : branch->calls_left - 1);
        branch->bytes = bytes;
    }
    SCOPED(massif_node_vector_deinit) struct massif_node_vector callers = split(tree, node);
    for (struct stack_place place = {stack, 0}; place.stack == stack;
         place = place_caller(recording, place)) {
        if (tree->style->frames->hides_inlined && place_is_inlined(recording, place))
            continue;
        SCOPED(buffer_deinit) struct buffer text = {0};
        valgrind_append_styled_frame(&text, recording, place, tree->style->frames);
        massif_write_line(tree->out, "%*sn%zu: %" PRIu64 " %s", indent++, "",
                          place_is_inlined(recording, place) ? 1 : callers.count, node.bytes,
                          buffer_text(&text));
    }
    VECTOR_EACH (caller, &callers)
        write_node(tree, *caller, indent);
}

static void write_tree(struct massif_tree *tree, const struct massif_moment *moment,
                       const struct massif_branch *by_site, size_t first_bytes)
{
    SCOPED(massif_branch_vector_deinit) struct massif_branch_vector branches = {0};
    for (size_t site = 0; site < moment->site_count; site++) {
        massif_branch_vector_push(&branches, by_site[site]);
        branches.items[site].bytes = tree->recording->massif.bytes.items[first_bytes + site];
    }
    double share = tree->style->threshold_percent / 100;
    double total =
        (double)moment->heap_bytes + (double)moment->extra_bytes + (double)moment->stack_bytes;
    tree->least_bytes = max_u64((uint64_t)fmin(total * share, 0x1p63), share > 0);
    SCOPED(massif_node_vector_deinit)
    struct massif_node_vector nodes =
        split(tree, (struct massif_node){branches.items, branches.count, 0});
    fprintf(tree->out, "n%zu: %" PRIu64 " %s, --alloc-fns, etc.\n", nodes.count, moment->heap_bytes,
            tree->style->options.counts_pages ? "(page allocation syscalls) mmap/mremap/brk"
                                              : "(heap allocation functions) malloc/new/new[]");
    VECTOR_EACH (node, &nodes)
        write_node(tree, *node, 1);
}

void massif_write_course(FILE *out, const struct recording *recording,
                         const struct massif_style *style)
{
    static const char *const units[] = {"i", "ms", "B"};
    const struct massif_course *course = &recording->massif;
    if (!course->moments.count) {
        massif_write(out, recording);
        return;
    }
    massif_write_header(out, recording, style->flags.count ? style->flags.items : "(none)",
                        units[style->options.unit]);
    struct massif_tree tree = {out, recording, style, 0};
    SCOPED(massif_branch_vector_deinit) struct massif_branch_vector by_site = {0};
    VECTOR_EACH (stack, &course->stacks)
        massif_branch_vector_push(&by_site, first_branch(&tree, *stack));
    size_t first_bytes = 0;
    VECTOR_EACH (kept, &course->moments) {
        struct massif_moment moment = *kept;
        moment.detail = style->options.counts_heap ? moment.detail : MASSIF_TOTALS_ONLY;
        massif_write_totals(out, kept - course->moments.items, &moment);
        if (moment.detail != MASSIF_TOTALS_ONLY)
            write_tree(&tree, &moment, by_site.items, first_bytes);
        first_bytes += moment.site_count;
    }
}
