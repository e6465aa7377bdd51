#include "recording/snapshot.h"

void snapshot_deinit(struct snapshot *snapshot)
{
    u32_vector_deinit(&snapshot->era_stamps);
    heap_graph_deinit(&snapshot->graph);
    root_name_vector_deinit(&snapshot->root_names);
    u32_vector_deinit(&snapshot->object_types);
    object_type_vector_deinit(&snapshot->types);
    u32_vector_deinit(&snapshot->edge_labels);
}
