/* The folder as a destination: its names, its limits, and a full disk. */
#include "export/delivery/folder.h"
#include "util/clock.h"

#include "support/batches.h"
#include "support/expect.h"
#include "support/scratch.h"

#include <sys/stat.h>
#include <unistd.h>

#define DAY_NS (SECOND_NS * 24 * 3600)

static struct folder *folder;

static void finish(void)
{
    folder_free(folder);
    scratch_leave();
}

TestSuite(folder, .init = scratch_enter, .fini = finish, .timeout = TEST_TIMEOUT_SECONDS);

static void start(uint64_t max_bytes, uint64_t max_age_ns)
{
    folder_free(folder);
    folder = folder_new(
        &(struct destination){.address = (char[]){"out"}, .max_bytes = max_bytes, .max_age_ns = max_age_ns}, NULL);
    cr_assert(folder);
}

static struct outcome write_period(const char *service, uint32_t sequence)
{
    g_autoptr(GPtrArray) batch = example_batch(sequence, 1);
    const struct payload *payload = batch->pdata[0];
    json_object_set_new(payload->tags, TAG_SERVICE, json_string(service));
    return folder_write(folder, payload);
}

static uint64_t profile_bytes(void)
{
    g_autoptr(GPtrArray) batch = example_batch(0, 1);
    return g_bytes_get_size(((const struct payload *)batch->pdata[0])->pprof);
}

static uint64_t room_for(uint32_t services, uint32_t profiles)
{
    g_autofree char *bytes = g_malloc0(profile_bytes());
    scratch_write("profile", bytes, profile_bytes());
    cr_assert_eq(g_mkdir_with_parents("empty", 0700), 0);
    return (1 + services) * scratch_space("empty") + profiles * scratch_space("profile");
}

/* Each profile as SERVICE/SEQUENCE. */
static char *contents(void)
{
    g_autofree char *list = scratch_list("out");
    g_autoptr(GRegex) rest = g_regex_new("2026[^ ]*-([0-9]+)\\.pb\\.gz", 0, 0, NULL);
    return g_regex_replace(rest, list, -1, 0, "\\1", 0, NULL);
}

Test(folder, a_profile_is_filed_by_service_time_and_process_and_a_repeat_replaces_itself)
{
    start(0, 0);
    cr_expect_eq(write_period("shop", 61).kind, OUTCOME_SENT);
    cr_expect_eq(write_period("shop", 61).bytes, profile_bytes());
    expect_text(scratch_list("out"), "shop/20260101T010100.000Z-100-0a1b2c3d-61.pb.gz");
    g_autoptr(GPtrArray) batch = example_batch(61, 1);
    g_autoptr(GBytes) written = scratch_read("out/shop/20260101T010100.000Z-100-0a1b2c3d-61.pb.gz");
    cr_expect(g_bytes_equal(written, ((const struct payload *)batch->pdata[0])->pprof));
}

Test(folder, no_name_of_a_service_leads_outside_it_or_is_too_long)
{
    start(0, 0);
    write_period("../../up", 0);
    write_period("..", 1);
    write_period("/etc", 2);
    write_period("-商店 v1.2", 3);
    expect_text(contents(), "_./1 _._.._up/0 _etc/2 _商店_v1.2/3");
    g_autofree char *long_name = g_strnfill(5000, 'x');
    cr_expect_eq(write_period(long_name, 4).kind, OUTCOME_SENT);
}

Test(folder, a_link_in_the_place_of_a_service_is_not_followed_and_holds_up_no_other)
{
    start(0, 0);
    cr_assert(mkdir("elsewhere", 0700) == 0 && symlink("../elsewhere", "out/shop") == 0);
    cr_expect_eq(write_period("shop", 0).kind, OUTCOME_REFUSED);
    cr_expect_eq(write_period("mail", 0).kind, OUTCOME_SENT);
    expect_text(scratch_list("elsewhere"), "");
}

Test(folder, over_its_size_the_oldest_go_whatever_their_service_and_whichever_agent_wrote_them)
{
    start(room_for(2, 3), 0);
    write_period("shop", 0);
    for (uint32_t sequence = 1; sequence < 4; sequence++)
        write_period(sequence % 2 ? "mail" : "jobs", sequence);
    expect_text(contents(), "jobs/2 mail/1 mail/3");
    cr_expect_neq(access("out/shop", F_OK), 0);

    start(room_for(2, 2), 0);
    write_period("shop", 4);
    expect_text(contents(), "mail/3 shop/4");
}

Test(folder, small_profiles_of_many_services_take_no_more_disk_than_its_size)
{
    uint64_t limit = room_for(8, 8);
    start(limit, 0);
    for (uint32_t sequence = 0; sequence < 100; sequence++) {
        g_autofree char *service = g_strdup_printf("service%u", sequence % 20);
        write_period(service, sequence);
        cr_assert_leq(scratch_space("out"), limit);
    }
    cr_expect_eq(scratch_space("out"), limit);
}

Test(folder, a_link_that_takes_its_place_later_is_not_followed)
{
    start(0, 0);
    cr_assert(mkdir("elsewhere", 0700) == 0 && rmdir("out") == 0 && symlink("elsewhere", "out") == 0);
    cr_expect_eq(write_period("shop", 0).kind, OUTCOME_FAILED);
    expect_text(scratch_list("elsewhere"), "");
}

Test(folder, the_newest_stays_even_if_it_alone_is_over_the_size)
{
    start(1, 0);
    write_period("shop", 0);
    write_period("shop", 1);
    expect_text(contents(), "shop/1");
}

Test(folder, profiles_go_at_their_age_with_nothing_being_written_and_other_files_stay)
{
    scratch_write("out/shop/keep.pb.gz", BYTES("mine"));
    scratch_write("out/notes", BYTES("mine"));
    scratch_write("out/shop/.20260101T000000.000Z-1-0a1b2c3d-9.pb.gz.tmp", BYTES("left by a crash"));
    start(0, 2 * DAY_NS);
    write_period("shop", 0);
    folder_tidy(folder, clock_ns(CLOCK_REALTIME) + DAY_NS);
    expect_text(contents(), "notes shop/.9.tmp shop/0 shop/keep.pb.gz");
    folder_tidy(folder, clock_ns(CLOCK_REALTIME) + 3 * DAY_NS);
    expect_text(contents(), "notes shop/keep.pb.gz");
}

Test(folder, more_files_than_one_scan_keeps_are_still_deleted_oldest_first)
{
    scratch_write("byte", BYTES("x"));
    cr_assert_eq(g_mkdir_with_parents("out/shop", 0700), 0);
    for (uint32_t i = 0; i < 17000; i++) {
        g_autofree char *path = g_strdup_printf("out/shop/20260101T000000.000Z-%05u-0-%u.pb.gz", i, i);
        cr_assert_eq(link("byte", path), 0);
    }
    start(scratch_space("out") - 16998 * scratch_space("byte"), 0);
    folder_tidy(folder, clock_ns(CLOCK_REALTIME));
    expect_text(contents(), "shop/16998 shop/16999");
}

Test(folder, on_a_full_disk_the_oldest_makes_way_and_is_counted)
{
    start(0, 0);
    scratch_set_capacity(3 * profile_bytes());
    for (uint32_t sequence = 0; sequence < 5; sequence++) {
        struct outcome outcome = write_period("shop", sequence);
        cr_expect(outcome.kind == OUTCOME_SENT && outcome.evicted == (sequence >= 3));
    }
    expect_text(contents(), "shop/2 shop/3 shop/4");
    cr_expect_eq(times_logged("its disk is full"), 1);
}

Test(folder, a_disk_that_something_else_filled_fails_the_write_and_costs_one_old_profile_and_not_all)
{
    start(0, 0);
    for (uint32_t sequence = 0; sequence < 4; sequence++)
        write_period("shop", sequence);
    scratch_set_capacity(0);
    struct outcome outcome = write_period("shop", 4);
    cr_expect_eq(outcome.kind, OUTCOME_FAILED);
    cr_expect_str_eq(outcome.reason, "shop: No space left on device");
    expect_text(contents(), "shop/1 shop/2 shop/3");
}

Test(folder, it_is_made_again_if_someone_removes_it)
{
    start(0, 0);
    write_period("shop", 0);
    cr_assert_eq(rename("out", "moved"), 0);
    write_period("shop", 1);
    expect_text(contents(), "shop/1");
}
