#include "recording/snapshot.h"

void snapshot_deinit(struct snapshot *snapshot)
{
    u32_vector_deinit(&snapshot->era_stamps);
    heap_graph_deinit(&snapshot->graph);
    root_name_vector_deinit(&snapshot->root_names);
    u32_vector_deinit(&snapshot->object_types);
    object_type_vector_deinit(&snapshot->types);
    u32_vector_deinit(&snapshot->edge_labels);
    u32_vector_deinit(&snapshot->object_costs);
    u32_vector_deinit(&snapshot->object_eras);
    u32_vector_deinit(&snapshot->object_uses);
    u32_vector_deinit(&snapshot->object_last_uses);
    cost_centre_vector_deinit(&snapshot->cost_centres);
    content_vector_deinit(&snapshot->contents);
    range_vector_deinit(&snapshot->pinned_blocks);
    buffer_deinit(&snapshot->data);
    snapshot->parts_read = 0;
}
