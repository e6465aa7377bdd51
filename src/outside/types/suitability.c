/* A flaw counts against a struct but does not rule it out, since programs leave members unset. */
#include "types/suitability.h"

#include "types/guess.h"
#include "types/shape.h"

enum {
    MERIT_SIZE = 1,
    MERIT_POINTER = 1,
    MERIT_POINTEE = 2, /* more, if the block behind it has just the size of its type */
    MERIT_TEXT = 2,
    MERIT_FUNCTION = 3,
    FLAW = 2,
    TELLING_CHARACTERS = 4,
    MOST_EDGES = 64,
};

struct suitability {
    int64_t merits, flaws;
    size_t exact_sizes;
};

struct fitting {
    struct walk *walk;
    struct edge_source source;
    uint64_t start; /* of what follows the header */
    struct suitability *sum;
};

static void judge_edges(struct fitting fitting, struct type *type)
{
    const struct edge_source *source = &fitting.source;
    const struct type_shape *shape = shape_of(fitting.walk, type, TEXT_ARROW);
    uint64_t end = shape_is_open(type) ? source->bytes : type->bytes;
    for (uint32_t edge = source_edge_from(source, fitting.start);
         edge < MOST_EDGES && source_edge_at(source, edge) < end; edge++) {
        uint64_t at = source_edge_at(source, edge);
        if (source->edges[edge] & EDGE_INTERIOR)
            continue;
        if (!shape_covers(shape, at)) {
            fitting.sum->flaws += FLAW;
            continue;
        }
        struct type *pointee = shape_pointee_at(shape, at);
        fitting.sum->merits += MERIT_POINTER;
        if (pointee && pointee->kind == TYPE_STRUCT &&
            walk_fits(fitting.walk, walk_size(fitting.walk, source->edges[edge]), pointee->bytes))
            fitting.sum->merits += MERIT_POINTEE;
    }
    fitting.sum->flaws += FLAW * guess_count_unsound(fitting.walk, source, shape, 0);
}

static bool is_text(uint64_t word)
{
    for (unsigned i = 0; i < TELLING_CHARACTERS; i++, word >>= 8)
        if ((uint8_t)word < ' ' || (uint8_t)word > '~')
            return false;
    return true;
}

static void judge_scalars(struct fitting fitting, struct type *type, uint64_t at, unsigned depth)
{
    uint64_t word;
    if (type->kind == TYPE_STRUCT && depth < DEEPEST_NESTING) {
        VECTOR_EACH (member, type_members(type))
            if (!member->is_virtual)
                judge_scalars(fitting, member->type, at + member->offset, depth + 1);
    } else if (at < fitting.start) {
        return;
    } else if (type->kind == TYPE_ARRAY && type_target(type)->bytes == 1) {
        if (walk_read(fitting.walk, &fitting.source, at, TELLING_CHARACTERS, &word) &&
            is_text(word))
            fitting.sum->merits += MERIT_TEXT;
    } else if (type_is_function_pointer(type) &&
               walk_read(fitting.walk, &fitting.source, at, 8, &word) && word) {
        if (program_module(&fitting.walk->program, word))
            fitting.sum->merits += MERIT_FUNCTION;
        else
            fitting.sum->flaws += FLAW;
    }
}

/* False if one of the blocks cannot be a @type. */
static bool measure(struct walk *walk, struct samples samples, struct type *type,
                    struct suitability *out)
{
    *out = (struct suitability){0};
    for (size_t i = 0; i < samples.count; i++)
        if (!guess_may_hold(walk, walk_size(walk, samples.objects[i]), type))
            return false;
    uint64_t start = samples.header->kind == TYPE_UNION ? 0 : samples.header->bytes;
    for (size_t i = 0; i < samples.count; i++) {
        struct fitting fitting = {walk, walk_source(walk, samples.objects[i]), start, out};
        judge_edges(fitting, type);
        judge_scalars(fitting, type, 0, 0);
        out->exact_sizes +=
            !shape_is_open(type) && walk_fits(walk, fitting.source.bytes, type->bytes);
    }
    out->merits += MERIT_SIZE * (int64_t)out->exact_sizes;
    return true;
}

/* The header alone is a rival too, where it fills the blocks. A struct that ends in a flexible
 * array may have any size, so it has to show something else in its favour. */
struct type *suitability_choose(struct walk *walk, struct samples samples,
                                struct type *const *candidates, size_t count)
{
    struct type *best = NULL;
    struct suitability winner = {0};
    int64_t best_score = 0, rival_score = 0;
    for (size_t i = 0; i <= count; i++) {
        struct type *type = i < count ? candidates[i] : samples.header;
        struct suitability found;
        if (!measure(walk, samples, type, &found))
            continue;
        int64_t score = found.merits - found.flaws;
        if (score > best_score) {
            rival_score = best_score;
            best_score = score;
            best = type;
            winner = found;
        } else if (score > rival_score) {
            rival_score = score;
        }
    }
    if (!best || best == samples.header || 2 * (best_score - rival_score) < (int64_t)samples.count)
        return NULL;
    return shape_is_open(best) || 2 * winner.exact_sizes >= samples.count ? best : NULL;
}
