#include <fcntl.h>
#include <unistd.h>

#include "recording/container.h"
#include "recording/file.h"
#include "recording/table.h"
#include "recordings.h"
#include "report/profile/recording_json.h"
#include "report/profile/summary.h"

static const char path[] = "unit.dowse", other_path[] = "other.dowse";

static void print_json(FILE *out, const struct recording *recording)
{
    struct json json = {.out = out};
    recording_json_begin(&json, NULL, recording);
    recording_json_report(&json, recording);
    json_end_object(&json);
}

static struct error *load_error(const char *from)
{
    AUTO(recording_destroy) struct recording *recording = NULL;
    return recording_load(from, &recording);
}

static void save_random(uint64_t seed, uint32_t size)
{
    AUTO(recording_destroy) struct recording *recording = random_recording(seed, size);
    assert_null(recording_save(recording, path));
}

static void write_bytes(const char *bytes, size_t count)
{
    unlink(other_path);
    AUTO(close) int fd = creat(other_path, 0600);
    assert_int_equal(write(fd, bytes, count), count);
}

#define ASSERT_SAME(member) assert_int_equal(loaded->member, saved->member)
#define ASSERT_SAME_ITEMS(vector)                                  \
    assert_int_equal(loaded->vector.count, saved->vector.count);   \
    assert_memory_equal(loaded->vector.items, saved->vector.items, \
                        saved->vector.count * sizeof saved->vector.items[0])

static void assert_same(const struct recording *loaded, const struct recording *saved)
{
    /* This holds the process, the totals, the messages, threads, modules and the timeline. */
    AUTO(free) char *loaded_text = PRINTED(print_json(out, loaded));
    AUTO(free) char *saved_text = PRINTED(print_json(out, saved));
    assert_string_equal(loaded_text, saved_text);
    ASSERT_SAME(why_unchecked);
    ASSERT_SAME(strings.texts.count);
    for (size_t i = 0; i < saved->strings.texts.count; i++)
        assert_string_equal(loaded->strings.texts.items[i], saved->strings.texts.items[i]);
    ASSERT_SAME_ITEMS(frames);
    ASSERT_SAME_ITEMS(stacks);
    ASSERT_SAME_ITEMS(leaks);
    ASSERT_SAME(functions.count);
    for (size_t i = 0; i < saved->functions.count; i++) {
        ASSERT_SAME(functions.items[i].name);
        ASSERT_SAME(functions.items[i].symbol);
        ASSERT_SAME(functions.items[i].module);
        ASSERT_SAME(functions.items[i].start);
        ASSERT_SAME(functions.items[i].file);
        ASSERT_SAME(functions.items[i].line);
        ASSERT_SAME(locations.items[i].module);
        ASSERT_SAME(locations.items[i].offset);
        ASSERT_SAME(locations.items[i].first_frame);
        ASSERT_SAME(locations.items[i].frame_count);
    }
    ASSERT_SAME(sites.count);
    for (size_t i = 0; i < saved->sites.count; i++) {
        ASSERT_SAME(sites.items[i].stack);
        ASSERT_SAME(sites.items[i].thread);
        ASSERT_SAME(sites.items[i].allocator);
        assert_memory_equal(&loaded->sites.items[i].total, &saved->sites.items[i].total,
                            sizeof(struct site) - offsetof(struct site, total));
    }
}

UNIT_TEST(what_is_saved_is_loaded)
{
    static const uint32_t sizes[] = {0, 1, 2, 50, 4095, 4096, 4097, 30000};
    for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
        AUTO(recording_destroy) struct recording *saved = random_recording(i, sizes[i]);
        AUTO(recording_destroy) struct recording *loaded = NULL;
        assert_null(recording_save(saved, path));
        assert_null(recording_load(path, &loaded));
        assert_same(loaded, saved);
    }
}

UNIT_TEST(a_cut_or_a_flip_at_any_byte_is_noticed)
{
    save_random(1, 12);
    SCOPED(buffer_deinit) struct buffer file = {0};
    assert_null(buffer_read_file(&file, path));
    for (size_t at = 0; at < file.count; at++) {
        write_bytes(file.items, at);
        assert_error(load_error(other_path), at ? "cut short" : "empty");
        file.items[at] ^= 1 << at % 8;
        write_bytes(file.items, file.count);
        assert_error(load_error(other_path), at < 8 ? "not a dowse recording" : "damaged");
        file.items[at] ^= 1 << at % 8;
    }
}

/* Copies the recording to other_path, with valid checksums, after @edit has seen each payload. */
static void rewrite(void (*edit)(struct container_writer *, struct chunk_name, struct buffer *,
                                 uint64_t *),
                    uint64_t *seed)
{
    AUTO(container_destroy) struct container *file = NULL;
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    SCOPED(buffer_deinit) struct buffer payload = {0};
    assert_null(container_open(path, &file));
    unlink(other_path);
    assert_null(container_writer_create(other_path, CONTAINER_VERSION, &writer));
    VECTOR_EACH (chunk, &file->chunks) {
        assert_null(container_read(file, chunk->name, &payload));
        edit(writer, chunk->name, &payload, seed);
        assert_null(container_write(writer, chunk->name, payload.items, payload.count));
    }
    assert_null(container_writer_commit(writer));
}

static void add_unknown_chunks(struct container_writer *writer, struct chunk_name name,
                               struct buffer *payload, uint64_t *seed)
{
    name.instance = 1 + random_below(seed, 9);
    assert_null(container_write(writer, name, "later", 5));
    assert_null(
        container_write(writer, (struct chunk_name){"NEW!", 0}, payload->items, payload->count));
}

UNIT_TEST(unknown_chunks_are_skipped)
{
    AUTO(recording_destroy) struct recording *saved = random_recording(5, 40);
    AUTO(recording_destroy) struct recording *loaded = NULL;
    assert_null(recording_save(saved, path));
    rewrite(add_unknown_chunks, &(uint64_t){1});
    assert_null(recording_load(other_path, &loaded));
    assert_same(loaded, saved);
}

static void mutate(struct container_writer *writer, struct chunk_name name, struct buffer *payload,
                   uint64_t *seed)
{
    (void)writer, (void)name;
    if (random_below(seed, 10) == 0)
        payload->items[random_below(seed, payload->count)] = (char)random_number(seed, 8);
}

UNIT_TEST(a_mutated_chunk_is_refused_or_safe_to_report)
{
    save_random(2, 24);
    uint64_t seed = 3;
    unsigned accepted = 0, rounds = 1500;
    for (unsigned i = 0; i < rounds; i++) {
        rewrite(mutate, &seed);
        AUTO(recording_destroy) struct recording *loaded = NULL;
        struct error *error = recording_load(other_path, &loaded);
        if (error) {
            assert_error(error, "damaged");
            continue;
        }
        accepted++;
        AUTO(free)
        char *text =
            PRINTED(summary_print(out, loaded, &(struct report_style){0}); print_json(out, loaded));
        assert_contains(text, loaded->costs.are_counted ? "instruction" : "Allocated");
    }
    assert_in_range(accepted, rounds / 10, rounds * 9 / 10);
}

UNIT_TEST(a_file_is_never_far_smaller_than_what_it_holds)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    size_t count = 4 << 20;
    AUTO(free) char *zeros = NEW_ARRAY(char, count);
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    AUTO(container_destroy) struct container *file = NULL;
    assert_null(container_writer_create(path, CONTAINER_VERSION, &writer));
    assert_null(container_write(writer, (struct chunk_name){"ZERO", 0}, zeros, count));
    assert_null(container_writer_commit(writer));
    assert_null(container_open(path, &file));
    assert_in_range(file->chunks.items[0].stored_bytes, count / 128, count / 100);
    assert_null(container_read(file, file->chunks.items[0].name, &payload));
    assert_int_equal(payload.count, count);
    assert_memory_equal(payload.items, zeros, count);
}

static const struct column amount_columns[] = {COLUMN(struct amount, bytes, .coding = CODING_DELTA),
                                               COLUMN(struct amount, blocks)};

UNIT_TEST(unknown_columns_are_skipped_and_false_counts_refused)
{
    struct amount saved[5000];
    for (size_t i = 0; i < ARRAY_COUNT(saved); i++)
        saved[i] = (struct amount){hash_u64(i), i};
    struct table_layout layout = TABLE_LAYOUT(struct amount, amount_columns);
    struct chunk_name wide = {"WIDE", 0}, huge = {"HUGE", 0};
    AUTO(container_writer_destroy) struct container_writer *writer = NULL;
    assert_null(container_writer_create(path, CONTAINER_VERSION, &writer));
    assert_null(
        table_write(writer, wide, &layout, (struct table_rows){saved, ARRAY_COUNT(saved), 0}));
    assert_null(container_write(writer, huge, "\xff\xff\xff\xff\x07\x02\x01\x01", 8));
    assert_null(container_writer_commit(writer));

    AUTO(container_destroy) struct container *file = NULL;
    assert_null(container_open(path, &file));
    struct table_rows rows;
    assert_error(table_read(file, huge, &layout, &rows), "malformed at offset 6");
    layout.column_count = 1;
    assert_null(table_read(file, wide, &layout, &rows));
    AUTO(free) struct amount *loaded = rows.items;
    assert_int_equal(rows.count, ARRAY_COUNT(saved));
    for (size_t i = 0; i < rows.count; i++)
        assert_true(loaded[i].bytes == saved[i].bytes && loaded[i].blocks == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_saved_is_loaded),
        cmocka_unit_test(a_cut_or_a_flip_at_any_byte_is_noticed),
        cmocka_unit_test(unknown_chunks_are_skipped),
        cmocka_unit_test(a_mutated_chunk_is_refused_or_safe_to_report),
        cmocka_unit_test(a_file_is_never_far_smaller_than_what_it_holds),
        cmocka_unit_test(unknown_columns_are_skipped_and_false_counts_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
