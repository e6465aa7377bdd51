#include "recording/recording.h"

#include <string.h>

#include "recording/file.h"

struct recording *recording_create(void)
{
    return NEW(struct recording);
}

void recording_destroy(struct recording *recording)
{
    strings_deinit(&recording->strings);
    u32_vector_deinit(&recording->chosen_allocators);
    u32_vector_deinit(&recording->chosen_as_mine);
    series_deinit(&recording->series);
    extra_cost_vector_deinit(&recording->costs.extras);
    massif_course_deinit(&recording->massif);
    for (const struct table *table = recording_tables; table->tag; table++)
        free(table_rows_at(recording, table->offset).items);
    VECTOR_EACH (snapshot, &recording->snapshots)
        snapshot_deinit(snapshot);
    snapshot_vector_deinit(&recording->snapshots);
    container_destroy_cleanup(&recording->file);
    free(recording);
}

const char *recording_format(struct recording *recording, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    return strings_keep(&recording->strings, text, strlen(text));
}

/* Frees @text. */
static void add_sentence(struct recording *recording, struct u32_vector *list, char *text)
{
    uint32_t sentence = strings_intern(&recording->strings, text);
    free(text);
    if (!VECTOR_ANY(earlier, list, *earlier == sentence))
        u32_vector_push(list, sentence);
}

void recording_warn(struct recording *recording, const char *format, ...)
{
    add_sentence(recording, &recording->warnings, FORMAT_ARGUMENTS(format));
}

void recording_remark(struct recording *recording, const char *format, ...)
{
    add_sentence(recording, &recording->remarks, FORMAT_ARGUMENTS(format));
}

const char *recording_program(const struct recording *recording)
{
    const struct process_info *process = &recording->process;
    return recording_text(recording, process->arguments.count ? *process->arguments.items
                                                              : process->executable);
}
