/* The spool: its order, its bounds, its cursors, and what it makes of damaged files and a full disk. */
#include "export/delivery/batch_file.h"
#include "export/delivery/spool.h"

#include "support/batches.h"
#include "support/expect.h"
#include "support/scratch.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define ROOMY (UINT64_C(1) << 20)
#define SECOND_BATCH "state/spool/000000000001-2.batch"

enum {
    MOST_CURSORS = 3,
    ALL = 1000,
    SMALL_FILES_BYTES = 200, /* room for the version and the cursors */
};

static struct spool *spool;
static struct cursor *cursors[MOST_CURSORS];

static void close_spool(void)
{
    g_clear_pointer(&spool, spool_close);
    for (size_t i = 0; i < MOST_CURSORS; i++)
        g_clear_pointer(&cursors[i], cursor_release);
}

static void finish(void)
{
    close_spool();
    scratch_leave();
}

TestSuite(spool, .init = scratch_enter, .fini = finish, .timeout = TEST_TIMEOUT_SECONDS);

/* As an agent that starts with destinations of these names. */
static void start(const char *names, uint64_t max_bytes)
{
    close_spool();
    g_autoptr(GError) error = NULL;
    spool = spool_open("state", max_bytes, &error);
    cr_assert(spool, "%s", error ? error->message : "");
    g_autoptr(GPtrArray) destinations = destinations_new();
    g_autoptr(GPtrArray) assigned = g_ptr_array_new();
    g_autoptr(GAsyncQueue) wakeups = g_async_queue_new();
    g_auto(GStrv) split = g_strsplit(names, " ", MOST_CURSORS);
    for (size_t i = 0; split[i]; i++) {
        cursors[i] = cursor_new(spool, add_destination(destinations, DESTINATION_DATADOG, split[i], "http://127.0.0.1"),
                                wakeups);
        g_ptr_array_add(assigned, cursors[i]);
    }
    spool_assign(spool, assigned);
}

static struct delivery_counts counts_of(guint cursor)
{
    g_autoptr(GArray) all = spool_counts(spool);
    return g_array_index(all, struct delivery_counts, cursor);
}

/* Of two processes each. */
static void add_periods(uint32_t first, uint32_t count)
{
    for (uint32_t sequence = first; sequence < first + count; sequence++) {
        g_autoptr(GPtrArray) batch = example_batch(sequence, 2);
        spool_add(spool, batch);
    }
}

static GBytes *encoded_period(void)
{
    g_autoptr(GPtrArray) batch = example_batch(0, 2);
    return batch_encode(batch);
}

static uint64_t room_for(uint32_t periods)
{
    g_autoptr(GBytes) bytes = encoded_period();
    scratch_write("period", g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    uint64_t space = scratch_space("period");
    unlink("period");
    return periods * space;
}

/* The simulated disk and the spool's memory count lengths. */
static uint64_t length_of(uint32_t periods)
{
    g_autoptr(GBytes) bytes = encoded_period();
    return periods * g_bytes_get_size(bytes) + SMALL_FILES_BYTES;
}

/* Sends up to `most` payloads, and names each by its period and a letter for its process. */
static char *deliver(struct cursor *cursor, uint32_t most)
{
    GString *sent = g_string_new(NULL);
    for (uint64_t added_ns; most > 0 && cursor_peek(cursor, &added_ns);) {
        g_autoptr(GPtrArray) batch = NULL;
        struct position position;
        cr_assert(cursor_take(cursor, &batch, &position));
        if (!batch)
            continue;
        for (; most > 0 && position.payload < batch->len; most--) {
            const struct payload *payload = batch->pdata[position.payload];
            g_string_append_printf(sent, " %u%c", payload->sequence, 'a' + position.payload++);
            cursor_advance(cursor, position, &(struct delivery_counts){.sent = 1});
        }
        cursor_put_back(cursor);
    }
    return g_strchug(g_string_free(sent, FALSE));
}

Test(spool, batches_come_out_in_order_and_leave_the_disk_when_all_have_them)
{
    start("one two", ROOMY);
    add_periods(0, 3);
    expect_text(deliver(cursors[0], ALL), "0a 0b 1a 1b 2a 2b");
    cr_expect_eq(counts_of(0).waiting, 0);
    cr_expect_eq(counts_of(1).waiting, 6);

    expect_text(deliver(cursors[1], 3), "0a 0b 1a");
    expect_text(scratch_list("state/spool"), "000000000001-2.batch 000000000002-2.batch one.cursor two.cursor version");
    expect_text(deliver(cursors[1], ALL), "1b 2a 2b");
    expect_text(scratch_list("state/spool"), "one.cursor two.cursor version");
    cr_expect_eq(spool_bytes(spool), 0);
}

Test(spool, each_destination_goes_on_after_a_restart_from_the_payload_that_it_had_reached)
{
    start("one two", ROOMY);
    add_periods(0, 2);
    expect_text(deliver(cursors[0], 3), "0a 0b 1a");
    start("two one", ROOMY);
    cr_expect_eq(times_logged("two: profiles left in the spool for the next start: 4"), 1);
    add_periods(2, 1);
    expect_text(deliver(cursors[0], ALL), "0a 0b 1a 1b 2a 2b");
    expect_text(deliver(cursors[1], ALL), "1b 2a 2b");

    start("two one", ROOMY);
    add_periods(3, 1);
    expect_text(deliver(cursors[0], ALL), "3a 3b");
}

Test(spool, a_full_spool_drops_the_oldest_and_counts_it_for_those_who_lacked_it)
{
    start("fast slow", room_for(3));
    add_periods(0, 2);
    expect_text(deliver(cursors[0], ALL), "0a 0b 1a 1b");
    expect_text(deliver(cursors[1], 1), "0a");
    add_periods(2, 3);
    cr_expect_eq(spool_bytes(spool), room_for(3));
    cr_expect_eq(counts_of(0).dropped, 0);
    cr_expect_eq(counts_of(1).dropped, 3);
    expect_text(deliver(cursors[1], ALL), "2a 2b 3a 3b 4a 4b");
    cr_expect_eq(times_logged("it is full; raise spool_size"), 1);

    spool_resize(spool, room_for(1));
    expect_text(deliver(cursors[0], ALL), "4a 4b");
    close_spool();
    cr_expect_eq(times_logged("fast: profiles dropped since the start: 4"), 1);
}

Test(spool, a_batch_that_is_dropped_in_mid_upload_loses_only_what_was_not_sent)
{
    start("one", room_for(1));
    add_periods(0, 1);
    g_autoptr(GPtrArray) batch = NULL;
    struct position position;
    cr_assert(cursor_take(cursors[0], &batch, &position));
    add_periods(1, 1);
    cr_expect_eq(counts_of(0).waiting, 4);
    position.payload++;
    cursor_advance(cursors[0], position, &(struct delivery_counts){.sent = 1});
    cursor_put_back(cursors[0]);
    cr_expect_eq(counts_of(0).dropped, 1);
    expect_text(deliver(cursors[0], ALL), "1a 1b");
}

Test(spool, a_full_disk_drops_the_oldest_and_counts_it)
{
    start("one", ROOMY);
    scratch_set_capacity(length_of(2));
    add_periods(0, 5);
    cr_expect_eq(counts_of(0).dropped, 6);
    cr_expect_eq(times_logged("its disk is full"), 1);
    start("one", ROOMY);
    expect_text(deliver(cursors[0], ALL), "3a 3b 4a 4b");
}

Test(spool, with_no_room_at_all_it_starts_and_delivers_from_memory_until_there_is)
{
    uint64_t room = room_for(2);
    scratch_set_capacity(0);
    start("one", room);
    add_periods(0, 1);
    spool_resize(spool, length_of(2));
    add_periods(1, 2);
    cr_expect_eq(times_logged("No space left on device; only the newest profiles are kept, in memory"), 1);
    cr_expect_eq(counts_of(0).dropped, 2);
    expect_text(deliver(cursors[0], 2), "1a 1b");

    scratch_set_capacity(UINT64_MAX);
    spool_resize(spool, room);
    add_periods(3, 1);
    expect_text(deliver(cursors[0], 3), "2a 2b 3a");
    start("one", ROOMY);
    expect_text(deliver(cursors[0], ALL), "3b");
    expect_text(scratch_list("state/spool"), "one.cursor version");
}

Test(spool, a_cursor_is_not_written_through_a_hard_link)
{
    scratch_write("other", BYTES("precious"));
    cr_assert(g_mkdir_with_parents("state/spool", 0777) == 0 && link("other", "state/spool/one.cursor") == 0);
    start("one", ROOMY);
    add_periods(0, 1);
    expect_text(deliver(cursors[0], ALL), "0a 0b");
    cr_expect_eq(scratch_bytes("other"), strlen("precious"));
}

Test(spool, a_period_that_is_larger_than_the_spool_is_still_delivered)
{
    start("one", 100);
    add_periods(0, 1);
    cr_expect_eq(spool_bytes(spool), 0);
    expect_text(deliver(cursors[0], ALL), "0a 0b");
    cr_expect_eq(times_logged("over spool_size"), 1);
}

Test(spool, every_payload_is_sent_once_in_order_or_counted_whatever_happens)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(GPtrArray) batch = example_batch(0, 2);
    uint64_t period_bytes = room_for(1);
    start("one two", 4 * period_bytes);
    uint32_t periods = 0;
    uint64_t next[2] = {0};
    for (uint32_t step = 0; step < 600; step++) {
        uint32_t choice = random_below(random, 10);
        if (choice == 0) {
            scratch_set_capacity(length_of(random_below(random, 8)));
        } else if (choice == 1) {
            spool_resize(spool, random_below(random, 8) * period_bytes);
        } else if (choice < 6) {
            ((struct payload *)batch->pdata[0])->sequence = periods;
            ((struct payload *)batch->pdata[1])->sequence = periods++;
            spool_add(spool, batch);
        } else {
            g_autofree char *sent = deliver(cursors[choice % 2], random_below(random, 6));
            for (char *at = sent; *at; at++) {
                uint64_t number = 2 * g_ascii_strtoull(at, &at, 10);
                number += *at == 'b';
                cr_assert_geq(number, next[choice % 2]);
                next[choice % 2] = number + 1;
            }
        }
        struct delivery_counts counts = counts_of(step % 2);
        cr_assert_eq(counts.sent + counts.dropped + counts.waiting, UINT64_C(2) * periods, "at step %u", step);
    }
    cr_expect(counts_of(0).sent > 50 && counts_of(0).dropped > 50);
}

static void expect_second_batch_skipped(const char *reason)
{
    cr_expect_eq(counts_of(0).waiting, 6);
    expect_text(deliver(cursors[0], ALL), "0a 0b 2a 2b");
    cr_expect_eq(counts_of(0).dropped, 2);
    cr_expect_eq(times_logged(reason), 1);
    expect_text(scratch_list("state/spool"), "one.cursor version");
}

Test(spool, a_batch_that_a_power_cut_left_short_is_skipped_and_counted)
{
    start("one", ROOMY);
    add_periods(0, 3);
    cr_assert_eq(truncate(SECOND_BATCH, 500), 0);
    start("one", ROOMY);
    expect_second_batch_skipped("its checksum is wrong; profiles dropped: 2");
}

Test(spool, a_batch_that_someone_deleted_is_skipped_and_counted)
{
    start("one", ROOMY);
    add_periods(0, 3);
    cr_assert_eq(unlink(SECOND_BATCH), 0);
    expect_second_batch_skipped("it cannot be read");
}

Test(spool, a_damaged_cursor_repeats_what_is_there_and_loses_nothing)
{
    start("one", ROOMY);
    add_periods(0, 2);
    expect_text(deliver(cursors[0], 3), "0a 0b 1a");
    close_spool();
    scratch_write("state/spool/one.cursor", BYTES("01 00000000000000000009 0000000000 0000000000 00000000\n"));
    start("one", ROOMY);
    expect_text(deliver(cursors[0], ALL), "1a 1b");
}

Test(spool, a_half_written_batch_is_removed_and_files_of_others_are_left)
{
    scratch_write("state/spool/unfinished", BYTES("rbprofsp"));
    scratch_write("state/spool/1-2.batch", BYTES("mine"));
    scratch_write("state/spool/notes", BYTES("mine"));
    start("one", 1);
    cr_expect_eq(counts_of(0).waiting, 0);
    expect_text(scratch_list("state/spool"), "1-2.batch notes one.cursor version");
}

Test(spool, a_renamed_destination_keeps_its_backlog_and_an_added_one_starts_with_the_next_period)
{
    start("old", ROOMY);
    add_periods(0, 2);
    expect_text(deliver(cursors[0], 1), "0a");
    start("new", ROOMY);
    cr_expect_eq(times_logged("new takes over the profiles that were waiting for old: 3"), 1);
    start("new added", ROOMY);
    add_periods(2, 1);
    expect_text(deliver(cursors[0], ALL), "0b 1a 1b 2a 2b");
    expect_text(deliver(cursors[1], ALL), "2a 2b");
}

Test(spool, a_removed_destination_frees_its_backlog_and_says_how_much)
{
    start("kept removed", ROOMY);
    add_periods(0, 1);
    expect_text(deliver(cursors[0], ALL), "0a 0b");
    start("kept", ROOMY);
    cr_expect_eq(times_logged("removed is no longer a destination; profiles that it will not get: 2"), 1);
    expect_text(scratch_list("state/spool"), "kept.cursor version");
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    cr_assert_eq(stat(path, &status), 0);
    return status.st_mode & ALLPERMS;
}

Test(spool, it_is_private_whatever_the_umask_and_however_the_folder_was_made)
{
    umask(0);
    cr_assert_eq(g_mkdir_with_parents("state/spool", 0777), 0);
    start("one", ROOMY);
    add_periods(0, 2);
    cr_expect_eq(mode_of("state/spool"), 0700);
    cr_expect_eq(mode_of(SECOND_BATCH), 0600);
    cr_expect_eq(mode_of("state/spool/one.cursor"), 0600);
}

Test(spool, one_that_is_in_use_or_a_link_or_of_a_later_version_is_refused_and_left_as_it_is)
{
    GError *error = NULL;
    start("one", ROOMY);
    add_periods(0, 1);
    cr_expect_null(spool_open("state", ROOMY, &error));
    expect_error(error, "another agent is using the spool state/spool");
    close_spool();

    cr_assert(mkdir("linked", 0700) == 0 && symlink("../state/spool", "linked/spool") == 0);
    cr_expect_null(spool_open("linked", ROOMY, &error));
    expect_error(error, "cannot open the spool linked/spool");

    scratch_write("state/spool/version", BYTES("2\n"));
    cr_expect_null(spool_open("state", 1, &error));
    expect_error(error, "has format version 2, and this agent reads up to version 1");
    expect_text(scratch_list("state/spool"), "000000000000-2.batch one.cursor version");
}

static void expect_same_payload(const struct payload *actual, const struct payload *expected)
{
    cr_expect(json_equal(actual->tags, expected->tags) && json_equal(actual->libraries, expected->libraries));
    cr_expect(actual->sequence == expected->sequence && actual->start_ns == expected->start_ns &&
              actual->end_ns == expected->end_ns);
    cr_expect(g_bytes_equal(actual->pprof, expected->pprof));
}

Test(spool, a_batch_is_read_back_as_it_was_written)
{
    g_autoptr(GPtrArray) batch = example_batch(UINT32_MAX / 1000, 3);
    struct payload *const *payloads = (struct payload **)batch->pdata;
    json_object_set_new(payloads[1]->tags, TAG_SERVICE, json_string("../\"商店\""));
    json_array_insert_new(payloads[1]->libraries, 0, json_pack("{ss ss}", "name", "rack", "version", "2.2.9"));
    json_array_clear(payloads[2]->libraries);
    g_autoptr(GBytes) bytes = batch_encode(batch);
    g_autoptr(GPtrArray) read = batch_decode(bytes, NULL);
    cr_assert(read && read->len == 3);
    for (size_t i = 0; i < 3; i++)
        expect_same_payload(read->pdata[i], payloads[i]);
}

static bool decodes(const guint8 *bytes, size_t size)
{
    g_autoptr(GBytes) copy = g_bytes_new(bytes, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) batch = batch_decode(copy, &error);
    cr_assert_neq(batch != NULL, error != NULL);
    return batch != NULL;
}

Test(spool, a_changed_or_shortened_batch_is_never_taken_for_whole)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(GByteArray) file = g_bytes_unref_to_array(encoded_period());
    for (uint32_t i = 0; i < 300; i++) {
        uint32_t at = i < 32 ? i : random_below(random, file->len);
        cr_assert_not(decodes(file->data, at));
        file->data[at] ^= 1;
        cr_assert_not(decodes(file->data, file->len));
        file->data[at] ^= 1;
    }
    cr_expect(decodes(file->data, file->len));
}

Test(spool, a_wrong_index_under_a_right_checksum_is_refused_without_reading_past_the_file)
{
    static const char *const changes[][2] = {
        {"\"bytes\":", "\"bytes\":9"}, {"\"bytes\":", "\"bytes\":-"},  {"\"libraries\":[0]", "\"libraries\":[1]"},
        {"\"shop\"", "123456"},        {"\"parcels\"", "\"parsley\""}, {"\"sequence\"", "\"sequins\" "},
    };
    g_autoptr(GBytes) whole = encoded_period();
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        size_t size = g_bytes_get_size(whole);
        g_autofree guint8 *file = g_memdup2(g_bytes_get_data(whole, NULL), size);
        memcpy(memmem(file, size, changes[i][0], strlen(changes[i][0])), changes[i][1], strlen(changes[i][1]));
        uint32_t checksum = GUINT32_TO_LE((uint32_t)crc32_z(0, file, size - sizeof(checksum)));
        memcpy(file + size - sizeof(checksum), &checksum, sizeof(checksum));
        cr_expect_not(decodes(file, size), "with %s", changes[i][1]);
    }
}
