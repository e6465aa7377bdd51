#include "recording/recording.h"

#include "recording/file.h"

struct recording *recording_create(void)
{
    return NEW(struct recording);
}

void recording_destroy(struct recording *recording)
{
    strings_deinit(&recording->strings);
    series_deinit(&recording->series);
    for (const struct table *table = recording_tables; table->tag; table++)
        free(table_rows_at(recording, table->offset).items);
    VECTOR_EACH (snapshot, &recording->snapshots)
        snapshot_deinit(snapshot);
    snapshot_vector_deinit(&recording->snapshots);
    container_destroy_cleanup(&recording->file);
    free(recording);
}
