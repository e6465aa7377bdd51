#include "capture/run/timeline.h"

enum {
    MOST_SAMPLES = 256
};

static struct sample highest(struct sample earlier, struct sample later)
{
    return (struct sample){max_u64(earlier.time_us, later.time_us),
                           max_u64(earlier.heap_bytes, later.heap_bytes),
                           max_u64(earlier.resident_bytes, later.resident_bytes)};
}

static void halve(struct timeline *timeline)
{
    struct sample *samples = timeline->samples.items;
    timeline->samples.count /= 2;
    for (size_t i = 0; i < timeline->samples.count; i++)
        samples[i] = highest(samples[2 * i], samples[2 * i + 1]);
    timeline->step_us = samples[timeline->samples.count - 1].time_us / timeline->samples.count;
}

void timeline_add(struct timeline *timeline, struct sample reading)
{
    struct sample_vector *samples = &timeline->samples;
    timeline->pending = highest(timeline->pending, reading);
    if (samples->count &&
        reading.time_us <= samples->items[samples->count - 1].time_us + timeline->step_us)
        return;
    sample_vector_push(samples, timeline->pending);
    timeline->pending = (struct sample){0};
    if (samples->count == MOST_SAMPLES)
        halve(timeline);
}

void timeline_copy_to(const struct timeline *timeline, struct sample last,
                      struct recording *recording)
{
    VECTOR_EACH (sample, &timeline->samples)
        if (sample->time_us < last.time_us)
            sample_vector_push(&recording->timeline, *sample);
    sample_vector_push(&recording->timeline, highest(timeline->pending, last));
    VECTOR_EACH (sample, &recording->timeline)
        sample->heap_bytes = min_u64(sample->heap_bytes, recording->peak.bytes);
    struct sample *peak =
        VECTOR_FIND(sample, &recording->timeline, sample->time_us >= recording->peak_time_us);
    if (peak)
        peak->heap_bytes = recording->peak.bytes;
}
