/* Seeded random recordings, and assertions on text, for unit tests. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "recording/recording.h"
#include "unit.h"

static inline uint32_t random_below(uint64_t *seed, uint64_t bound)
{
    return unit_random(seed) % bound;
}

/* Of any magnitude below 2 to the @bits. */
static inline uint64_t random_number(uint64_t *seed, unsigned bits)
{
    unsigned shift = 63 - random_below(seed, bits);
    return unit_random(seed) >> shift;
}

static inline struct amount random_amount(uint64_t *seed)
{
    return (struct amount){random_number(seed, 40), 1 + random_number(seed, 20)};
}

/* Made of the pieces that name shortening and escaping have to get right. */
static inline uint32_t random_string(struct recording *recording, uint64_t *seed)
{
    static const char *const pieces[] = {"a",        "b",    "std::", "::",   "<",        ">",
                                         "(",        ")",    "/",     " as ", "operator", "\033[2J",
                                         "\xc3\xa9", "\xff", "\r",    "'"};
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (uint64_t count = random_number(seed, 7); count--;)
        buffer_format(&text, "%s", pieces[random_below(seed, ARRAY_COUNT(pieces))]);
    return strings_intern(&recording->strings, buffer_text(&text));
}

static inline uint32_t random_optional_string(struct recording *recording, uint64_t *seed)
{
    return random_below(seed, 4) ? random_string(recording, seed) : NO_STRING;
}

static inline void add_random_code(struct recording *recording, uint64_t *seed, uint32_t count)
{
    for (int i = 0; i < 3; i++)
        module_vector_push(&recording->modules,
                           (struct module){random_string(recording, seed),
                                           random_optional_string(recording, seed),
                                           random_optional_string(recording, seed), .bias = 0});
    for (uint32_t i = 0; i < count; i++) {
        uint32_t module = random_below(seed, 4) - 1;
        function_vector_push(&recording->functions,
                             (struct function){random_optional_string(recording, seed),
                                               random_optional_string(recording, seed), module,
                                               random_number(seed, 64),
                                               random_optional_string(recording, seed),
                                               random_number(seed, 32), .generic_name = NO_STRING});
        struct location location = {module, random_number(seed, 64), recording->frames.count,
                                    1 + random_below(seed, 3)};
        location_vector_push(&recording->locations, location);
        for (uint32_t j = 0; j < location.frame_count; j++)
            frame_vector_push(&recording->frames,
                              (struct frame){random_below(seed, i + 1),
                                             random_optional_string(recording, seed),
                                             random_below(seed, 3), j % WRAPPING_COUNT});
    }
}

/* With @size stack nodes and as many sites. */
static inline struct recording *random_recording(uint64_t seed_value, uint32_t size)
{
    uint64_t *seed = &(uint64_t){hash_u64(seed_value) | 1};
    struct recording *recording = recording_create();
    add_random_code(recording, seed, 2 + size / 8);
    recording->process = (struct process_info){.pid = random_number(seed, 32),
                                               .parent_pid = 7,
                                               .executable = random_string(recording, seed),
                                               .start_unix_us = random_number(seed, 64),
                                               .duration_us = random_number(seed, 64),
                                               .ending = random_below(seed, ENDING_COUNT),
                                               .ending_code = random_number(seed, 8),
                                               .depth_limit = 128};
    for (uint32_t i = 0; i < 3; i++) {
        u32_vector_push(&recording->process.arguments, random_string(recording, seed));
        u32_vector_push(i ? &recording->warnings : &recording->remarks,
                        random_string(recording, seed));
        thread_vector_push(&recording->threads,
                           (struct thread){i + 1, random_number(seed, 22),
                                           random_optional_string(recording, seed)});
    }
    for (uint32_t i = 0; i < size; i++) {
        uint32_t caller =
            i && random_below(seed, 8) ? random_below(seed, i) : NO_INDEX - random_below(seed, 3);
        stack_node_vector_push(
            &recording->stacks,
            (struct stack_node){random_below(seed, recording->locations.count), caller});
        site_vector_push(&recording->sites, (struct site){random_below(seed, i + 1),
                                                          random_below(seed, 3),
                                                          random_below(seed, ALLOCATOR_COUNT),
                                                          random_amount(seed),
                                                          random_amount(seed),
                                                          random_amount(seed),
                                                          random_amount(seed),
                                                          random_number(seed, 50),
                                                          random_number(seed, 20),
                                                          {0}});
        leak_vector_push(&recording->leaks,
                         (struct leak){random_below(seed, i + 1),
                                       random_below(seed, LEAK_KIND_COUNT), random_amount(seed),
                                       .indirect_bytes = 0});
        sample_vector_push(
            &recording->timeline,
            (struct sample){i * 1000ULL, random_number(seed, 64), random_number(seed, 64)});
    }
    recording->inherited = random_amount(seed);
    recording->peak = random_amount(seed);
    recording->peak_time_us = random_number(seed, 64);
    recording->peak_shares_approximate = random_below(seed, 2);
    recording->leaks_checked = true;
    recording->why_unchecked = random_optional_string(recording, seed);
    return recording;
}

/* What @statement writes to the stream `out`, to be released with free(). */
#define PRINTED(statement)                            \
    ({                                                \
        char *text_;                                  \
        size_t length_;                               \
        FILE *out = open_memstream(&text_, &length_); \
        statement;                                    \
        fclose(out);                                  \
        text_;                                        \
    })

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no '%s' in:\n%s", part, text);
}

/* Takes the error. */
static inline void assert_error(struct error *error, const char *part)
{
    assert_contains(error ? error->message : "(success)", part);
    error_destroy(error);
}
