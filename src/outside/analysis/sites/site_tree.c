#include "analysis/sites/site_tree.h"

/* A site on its way up the tree. The members of one node form a list. */
struct climbing_site {
    struct stack_place place;
    uint32_t next;
};

struct pending_node {
    struct tree_node node;
    uint32_t first_member;
};

DEFINE_VECTOR(pending_vector, struct pending_node)

struct site_tree_builder {
    struct roles *roles;
    const struct tree_options *options;
    const uint32_t *sites;
    struct climbing_site *members; /* one for each of the sites */
    struct pending_vector pending; /* the next to be written is last */
};

/* Moves each member of the list to the node of its frame, and queues those nodes. */
static void split(struct site_tree_builder *builder, uint32_t first_member, uint32_t depth)
{
    const struct recording *recording = builder->roles->recording;
    const struct tree_options *options = builder->options;
    enum grain grain = options->grouping.grain;
    SCOPED(map_deinit) struct map by_identity = {0};
    SCOPED(group_vector_deinit) struct group_vector groups = {0};
    SCOPED(u32_vector_deinit) struct u32_vector lists = {0};
    for (uint32_t at = first_member, next; at != NO_INDEX; at = next) {
        struct climbing_site *member = &builder->members[at];
        next = member->next;
        struct group site = group_of_site(&recording->sites.items[builder->sites[at]]);
        site.place = member->place =
            depth == 0 ? roles_site(builder->roles, site.sum.stack)
                       : roles_next_shown(builder->roles, member->place,
                                          grouping_step(recording, member->place, grain));
        if (stack_is_end(site.place.stack))
            continue;
        struct identity identity = place_identity(recording, site.place, grain);
        uint32_t index = map_intern(&by_identity, identity.key, identity.subkey, groups.count);
        if (index >= lists.count) {
            group_vector_push(&groups, (struct group){0});
            u32_vector_push(&lists, NO_INDEX);
        }
        group_add(&groups.items[index], &site);
        member->next = lists.items[index];
        lists.items[index] = at;
    }

    size_t limit = min_u64(groups.count, depth ? options->most_callers : options->most_roots);
    groups_rank(groups.items, groups.count, options->measure, limit);
    size_t kept = 0;
    while (kept < limit && measure_of(&groups.items[kept].sum, options->measure) >= options->least)
        kept++;
    struct tree_node rest = {.depth = depth, .left_out = groups.count - kept};
    for (size_t i = kept; i < groups.count; i++)
        group_add(&rest.group, &groups.items[i]);
    if (rest.left_out)
        pending_vector_push(&builder->pending, (struct pending_node){rest, NO_INDEX});
    while (kept--) {
        struct identity identity = place_identity(recording, groups.items[kept].place, grain);
        uint32_t list = lists.items[map_find(&by_identity, identity.key, identity.subkey)];
        pending_vector_push(&builder->pending,
                            (struct pending_node){{groups.items[kept], depth, 0}, list});
    }
}

void site_tree_build(struct roles *roles, const struct u32_vector *sites,
                     const struct tree_options *options, struct tree_node_vector *out)
{
    AUTO(free) struct climbing_site *members = NEW_ARRAY(struct climbing_site, sites->count);
    for (size_t i = 0; i < sites->count; i++)
        members[i].next = i + 1 < sites->count ? i + 1 : NO_INDEX;
    struct site_tree_builder builder = {roles, options, sites->items, members, {0}};
    split(&builder, sites->count ? 0 : NO_INDEX, 0);
    while (builder.pending.count) {
        struct pending_node next = builder.pending.items[--builder.pending.count];
        tree_node_vector_push(out, next.node);
        if (next.node.depth + 1 < options->grouping.depth)
            split(&builder, next.first_member, next.node.depth + 1);
    }
    pending_vector_deinit(&builder.pending);
}

struct listing listing_rank(struct grouper *grouper, enum measure measure, size_t limit)
{
    struct group_vector *groups = &grouper->groups;
    struct listing listing = {.grouping = grouper->grouping,
                              .measure = measure,
                              .groups = groups,
                              .shown = min_u64(groups->count, limit)};
    groups_rank(groups->items, groups->count, measure, listing.shown);
    VECTOR_EACH (group, groups)
        group_add(&listing.matched, group);
    return listing;
}
