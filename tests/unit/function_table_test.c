#include "profile/function_table.h"
#include "profile/labels.h"

#include <criterion/criterion.h>

#define TOP "<top (required)>"

static struct profile *new_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_type(profile, TYPE_CPU_TIME, "nanoseconds");
    profile_add_comment(profile, "profiler=rbprof-bpf");
    return profile;
}

/* Gives its location. */
static uint32_t add(struct profile *profile, int64_t pid, const char *name, const char *file, int32_t first_line)
{
    uint32_t location = profile_add_location(profile, name, file, first_line, first_line + 1);
    struct label label = profile_number_label(profile, LABEL_PID, pid);
    profile_add_sample(profile, &(struct sample){&location, 1, &label, 1, &(int64_t){1}});
    return location;
}

static struct function_table *table_of(const struct profile *first, const struct profile *second)
{
    return function_table_new((const struct profile *[]){first, second}, second ? 2 : 1);
}

static const char *label_at(const struct function_table *table, size_t profile, uint32_t location)
{
    return function_table_get(table, function_table_numbers(table, profile)[location])->label;
}

static bool match(const char *name, const char *base_file, const char *new_file)
{
    g_autoptr(Profile) base = new_profile();
    g_autoptr(Profile) new = new_profile();
    add(base, 1, name, base_file, 3);
    add(new, 1, name, new_file, 30);
    g_autoptr(FunctionTable) table = table_of(base, new);
    return function_table_count(table) == 1;
}

Test(function_table, top_level_code_of_each_file_stays_apart_and_shows_as_much_of_its_path_as_that_takes)
{
    static const char *const CASES[][3] = {
        {TOP, "/app/early.rb", TOP " (early.rb)"},
        {TOP, "/app/init.rb", TOP " (init.rb)"},
        {TOP, "/app/a/init.rb", TOP " (a/init.rb)"},
        {TOP, "/app/b/a/init.rb", TOP " (b/a/init.rb)"},
        {TOP, "/gems/rack-3.0.0/lib/init.rb", TOP " (rack/lib/init.rb)"},
        {TOP, "/usr/lib/ruby/3.1.0/net/init.rb", TOP " (ruby/net/init.rb)"},
        {"block in <main>", "/app/early.rb", "block in <main> (early.rb)"},
        {"block in <main>", "/app/late.rb", "block in <main> (late.rb)"},
        {"<class:Cart>", "/app/cart.rb", "<class:Cart>"},
        {"", "/app/early.rb", "early.rb"},
        {"", "", "(unnamed)"},
    };
    g_autoptr(Profile) profile = new_profile();
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        add(profile, 1, CASES[index][0], CASES[index][1], 0);
    g_autoptr(FunctionTable) table = table_of(profile, NULL);
    cr_expect_eq(function_table_count(table), G_N_ELEMENTS(CASES));
    for (uint32_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        cr_expect_str_eq(label_at(table, 0, index), CASES[index][2]);
        cr_expect_str_eq(function_table_get(table, index)->file, CASES[index][1]);
    }
}

Test(function_table, a_function_matches_across_checkouts_versions_and_lines)
{
    cr_expect(match(TOP, "/ci/base/lib/shop.rb", "/home/me/work/head/lib/shop.rb"));
    cr_expect(match(TOP, "/a/gems/mail-2.7.1/lib/mail.rb", "/b/ruby/3.4.0/gems/mail-2.8.0/lib/mail.rb"));
    cr_expect(match(TOP, "/a/bundler/gems/mail-0123456789ab/lib/mail.rb", "/gems/mail-2.8.0/lib/mail.rb"));
    cr_expect(match(TOP, "/usr/lib/ruby/3.1.0/erb.rb", "/opt/lib/ruby/3.4.0/erb.rb"));
    cr_expect(match(TOP, "/usr/lib/ruby/vendor_ruby/rubygems.rb", "/opt/lib/ruby/site_ruby/3.4.0/rubygems.rb"));
    cr_expect(match("<compiled>", "(eval at /base/dsl.rb:4)", "(eval at /head/dsl.rb:9)"));
    cr_expect_not(match(TOP, "/base/early.rb", "/head/late.rb"));
    cr_expect_not(match("block in <main>", "/base/early.rb", "/head/late.rb"));
    cr_expect_not(match(TOP, "/gems/a-1.0/lib/version.rb", "/gems/b-1.0/lib/version.rb"));
}

Test(function_table, a_method_that_moved_to_another_file_still_matches)
{
    cr_expect(match("Cart#total", "/base/cart.rb", "/head/cart/totals.rb"));
    cr_expect(match("<main>", "/old.rb", "/new.rb"));
}

Test(function_table, files_with_one_base_name_match_even_if_a_profile_has_only_one_of_them)
{
    g_autoptr(Profile) base = new_profile();
    g_autoptr(Profile) new = new_profile();
    uint32_t at_root = add(base, 1, TOP, "/ci/base/init.rb", 0);
    uint32_t below = add(base, 1, TOP, "/ci/base/a/init.rb", 0);
    add(base, 1, "<main>", "/elsewhere/driver.rb", 0);
    uint32_t alone = add(new, 1, TOP, "/head/a/init.rb", 0);
    g_autoptr(FunctionTable) table = table_of(base, new);
    cr_expect_eq(function_table_numbers(table, 1)[alone], function_table_numbers(table, 0)[below]);
    cr_expect_neq(function_table_numbers(table, 1)[alone], function_table_numbers(table, 0)[at_root]);
    cr_expect_str_eq(function_table_get(table, function_table_numbers(table, 0)[below])->file, "/head/a/init.rb");
}

Test(function_table, two_releases_in_one_profile_match_but_the_workers_of_one_release_keep_their_files_apart)
{
    g_autoptr(Profile) profile = new_profile();
    for (int64_t pid = 1; pid <= 3; pid++)
        add(profile, pid, "<main>", "/usr/local/bin/bundle", 0);
    uint32_t first = add(profile, 1, TOP, "/releases/1/helper.rb", 0);
    add(profile, 2, TOP, "/releases/1/helper.rb", 0);
    uint32_t second = add(profile, 3, TOP, "/releases/2/helper.rb", 0);
    uint32_t model = add(profile, 1, TOP, "/releases/1/models/user_spec.rb", 0);
    uint32_t request = add(profile, 2, TOP, "/releases/1/requests/user_spec.rb", 0);
    g_autoptr(FunctionTable) table = table_of(profile, NULL);
    cr_expect_eq(function_table_numbers(table, 0)[first], function_table_numbers(table, 0)[second]);
    cr_expect_str_eq(label_at(table, 0, model), TOP " (models/user_spec.rb)");
    cr_expect_str_eq(label_at(table, 0, request), TOP " (requests/user_spec.rb)");
}

static uint32_t rows_of(const char *name, const char *first_file, const char *second_file, int64_t second_pid)
{
    g_autoptr(Profile) profile = new_profile();
    add(profile, 1, name, first_file, 3);
    add(profile, second_pid, name, second_file, 3);
    g_autoptr(FunctionTable) table = table_of(profile, NULL);
    return function_table_count(table);
}

Test(function_table, the_files_of_two_apps_or_folders_in_one_profile_stay_apart)
{
    static const char *const NAMES[] = {TOP, "<main>", "Object#work", "User#name"};
    static const char *const FILES[][2] = {
        {"/srv/shop/app/models/user.rb", "/srv/blog/app/models/user.rb"},
        {"/srv/app1/job.rb", "/srv/app2/job.rb"},
        {"/srv/app-1/job.rb", "/srv/app-2/job.rb"},
        {"/srv/shop/bin/worker", "/srv/blog/bin/worker"},
        {"/srv/shop/releases/20260131140000/job.rb", "/srv/blog/releases/20260131140000/job.rb"},
        {"/opt/shop-1.2/job.rb", "/opt/blog-1.3/job.rb"},
        {"(eval at /srv/shop/dsl.rb:4)", "(eval at /srv/blog/dsl.rb:4)"},
    };
    for (size_t name = 0; name < G_N_ELEMENTS(NAMES); name++)
        for (size_t index = 0; index < G_N_ELEMENTS(FILES); index++)
            cr_expect_eq(rows_of(NAMES[name], FILES[index][0], FILES[index][1], 2), 2, "%s", FILES[index][0]);
}

Test(function_table, folders_named_as_releases_are_one_unless_a_process_ran_both)
{
    static const char *const FILES[][2] = {
        {"/deploy/7/job.rb", "/deploy/8/job.rb"},
        {"/opt/shop-1.2.0/job.rb", "/opt/shop-1.10.1/job.rb"},
        {"/tmp/build_3fa9c01/job.rb", "/tmp/build_77be2d4/job.rb"},
        {"/srv/2026-01-31T14:00/job.rb", "/srv/2026-02-01T09:30/job.rb"},
        {"/app/releases/v1/job.rb", "/app/releases/v2/job.rb"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(FILES); index++) {
        cr_expect_eq(rows_of("Job#run", FILES[index][0], FILES[index][1], 2), 1, "%s", FILES[index][0]);
        cr_expect_eq(rows_of("Job#run", FILES[index][0], FILES[index][1], 1), 2, "%s", FILES[index][0]);
    }
    cr_expect_eq(rows_of("Job#run", "/shop/releases/20260131140000/job.rb", "/shop/releases/20260201093000/job.rb", 1),
                 1);
}

Test(function_table, each_of_two_apps_matches_itself_in_another_profile)
{
    g_autoptr(Profile) base = new_profile();
    g_autoptr(Profile) new = new_profile();
    uint32_t shop = add(base, 1, "User#name", "/ci/base/shop/releases/1/user.rb", 3);
    uint32_t blog = add(base, 2, "User#name", "/ci/base/blog/user.rb", 3);
    uint32_t new_blog = add(new, 1, "User#name", "/head/blog/user.rb", 3);
    uint32_t new_shop = add(new, 2, "User#name", "/head/shop/releases/2/user.rb", 3);
    g_autoptr(FunctionTable) table = table_of(base, new);
    cr_expect_eq(function_table_count(table), 2);
    cr_expect_eq(function_table_numbers(table, 0)[shop], function_table_numbers(table, 1)[new_shop]);
    cr_expect_eq(function_table_numbers(table, 0)[blog], function_table_numbers(table, 1)[new_blog]);
    cr_expect_str_eq(label_at(table, 0, blog), "User#name (blog/user.rb)");
}

Test(function_table, a_c_method_is_one_function_under_any_caller_and_apart_from_a_patch_in_ruby)
{
    static const char *const FILES[] = {"/app/a.rb", "/app/b.erb", "-e", "/usr/lib/libruby-3.1.so.3.1",
                                        "<internal:kernel>"};
    g_autoptr(Profile) profile = new_profile();
    for (size_t index = 0; index < G_N_ELEMENTS(FILES); index++)
        add(profile, 1, "Kernel#require", FILES[index], 0);
    uint32_t patch = add(profile, 1, "Kernel#require", "/gems/zeitwerk-2.6.0/lib/kernel.rb", 20);
    g_autoptr(FunctionTable) table = table_of(profile, NULL);
    cr_expect_eq(function_table_count(table), 2);
    cr_expect_str_eq(label_at(table, 0, 0), "Kernel#require");
    cr_expect_str_eq(function_table_get(table, 0)->file, "");
    cr_expect_str_eq(label_at(table, 0, patch), "Kernel#require (zeitwerk/lib/kernel.rb)");
}
