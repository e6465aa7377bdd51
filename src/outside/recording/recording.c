#include "recording/recording.h"

#include "recording/container.h"

struct recording *recording_create(void)
{
    return NEW(struct recording);
}

void recording_destroy(struct recording *recording)
{
    strings_deinit(&recording->strings);
    u32_vector_deinit(&recording->process.arguments);
    module_vector_deinit(&recording->modules);
    function_vector_deinit(&recording->functions);
    frame_vector_deinit(&recording->frames);
    location_vector_deinit(&recording->locations);
    stack_node_vector_deinit(&recording->stacks);
    thread_vector_deinit(&recording->threads);
    site_vector_deinit(&recording->sites);
    site_vector_deinit(&recording->mapping_sites);
    site_vector_deinit(&recording->pool_sites);
    u64_vector_deinit(&recording->mapping_resident_bytes);
    sample_vector_deinit(&recording->timeline);
    site_share_vector_deinit(&recording->history);
    leak_vector_deinit(&recording->leaks);
    leak_vector_deinit(&recording->suppressed_leaks);
    suppression_vector_deinit(&recording->suppressions);
    site_vector_deinit(&recording->copy_sites);
    offset_use_vector_deinit(&recording->usage.offsets);
    usage_moment_vector_deinit(&recording->usage.course);
    memory_error_vector_deinit(&recording->errors);
    share_vector_deinit(&recording->shares);
    outlier_vector_deinit(&recording->outliers);
    unchecked_vector_deinit(&recording->unchecked);
    u32_vector_deinit(&recording->warnings);
    u32_vector_deinit(&recording->remarks);
    instruction_cost_vector_deinit(&recording->costs.instructions);
    call_cost_vector_deinit(&recording->costs.calls);
    series_deinit(&recording->series);
    VECTOR_EACH (snapshot, &recording->snapshots)
        snapshot_deinit(snapshot);
    snapshot_vector_deinit(&recording->snapshots);
    container_destroy_cleanup(&recording->file);
    free(recording);
}
