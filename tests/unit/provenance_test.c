#include "profile/labels.h"
#include "profile/provenance.h"

#include <criterion/criterion.h>

static void expect_files(enum provenance expected, const char *const *paths)
{
    for (; *paths; paths++)
        cr_expect_eq(provenance_of_file(*paths), expected, "%s", *paths);
}

#define EXPECT_FILES(expected, ...) expect_files(expected, (const char *const[]){__VA_ARGS__, NULL})

Test(provenance, an_apps_code_templates_and_evals_are_its_own_wherever_it_lives)
{
    EXPECT_FILES(PROVENANCE_APP, "/rails/app/models/user.rb", "/app/app/views/orders/index.html.erb", "(erb)", "-e",
                 "/app/config.ru", "/app/Rakefile", "/app/bin/import", "/usr/local/bin/backup", "app/models/user.rb",
                 "(eval at /app/lib/dsl.rb:4)", "/app/gems/billing/lib/billing.rb", "/app/lib/ruby/parser.rb",
                 "/var/lib/ci/ruby/3.4.0/shop/cart.rb", "/usr/share/rubyshop/cart.rb", "/app/ext/fast.so", "/gems/",
                 "/app/lib/ruby_tools.rb");
}

Test(provenance, gems_are_known_in_every_layout)
{
    EXPECT_FILES(PROVENANCE_GEM, "/usr/local/bundle/gems/rack-3.0.0/lib/rack.rb",
                 "/app/vendor/bundle/ruby/3.4.0/gems/pg-1.6.0-x86_64-linux/lib/pg.rb",
                 "/app/vendor/bundle/ruby/3.4.0/bundler/gems/rails-0123456789ab/activerecord/lib/active_record.rb",
                 "/app/vendor/cache/rails-0123456789ab/railties/lib/rails.rb",
                 "/home/me/.rbenv/versions/3.4.1/lib/ruby/gems/3.4.0/gems/puma-6.0.0/bin/puma",
                 "/home/me/.rvm/gems/ruby-3.2.2@shop/gems/rack-3.0.0/lib/rack.rb",
                 "/usr/share/rubygems-integration/all/gems/zeitwerk-2.6.1/lib/zeitwerk.rb",
                 "/var/lib/gems/3.1.0/extensions/x86_64-linux/3.1.0/oj-3.16.0/oj/oj.so",
                 "/usr/lib64/gems/ruby/json-2.7.1/json/ext/parser.so",
                 "(eval at (eval at /gems/rack-3.0.0/lib/rack.rb:4):1)");
}

Test(provenance, rubys_library_is_known_in_every_layout)
{
    EXPECT_FILES(PROVENANCE_CORE, "<internal:kernel>", "<internal:/opt/rubygems/core_ext/kernel_require.rb>",
                 "/usr/local/lib/ruby/3.4.0/set.rb", "/home/me/.asdf/installs/ruby/3.4.1/lib/ruby/3.4.0/set.rb",
                 "/opt/conda/lib/ruby/site_ruby/3.4.0/rubygems.rb", "/usr/lib/ruby/vendor_ruby/rubygems.rb",
                 "/usr/lib/x86_64-linux-gnu/ruby/3.1.0/socket.so", "/usr/local/lib/site_ruby/3.1.0/rubygems.rb",
                 "/usr/share/ruby/set.rb", "/usr/share/rubygems/rubygems.rb", "/usr/lib64/ruby/socket.so",
                 "/usr/share/ruby3.2-rubygems/rubygems.rb", "/usr/bin/ruby3.1", "/usr/lib/libruby-3.1.so.3.1",
                 "(eval at /usr/lib/ruby/3.3.0/forwardable.rb:9)");
}

Test(provenance, gemspecs_stubs_system_libraries_and_evals_without_a_file_are_nobodys)
{
    EXPECT_FILES(PROVENANCE_NONE, "/var/lib/gems/3.1.0/specifications/rack-3.0.0.gemspec", "/app/shop.gemspec",
                 "/app/bin/rails", "/usr/local/bundle/bin/puma", "/app/vendor/bundle/ruby/3.4.0/bin/sidekiq", "(eval)",
                 "", FILE_KERNEL, "/usr/lib/libpq.so.5", "/usr/lib/libjemalloc.so");
}

Test(provenance, a_binstub_and_a_c_method_with_its_callers_file_are_not_the_apps)
{
    static const struct {
        const char *name;
        const char *file;
        int32_t first_line;
        enum provenance expected;
    } FRAMES[] = {
        {"<main>", "/opt/conda/bin/puma", 0, PROVENANCE_NONE},
        {"<top (required)>", "/gems/puma-6.0.0/bin/puma", 0, PROVENANCE_GEM},
        {"<main>", "/opt/conda/bin/import", 0, PROVENANCE_APP},
        {"Cart#total", "/app/cart.rb", 3, PROVENANCE_APP},
        {"Array#sum", "/app/cart.rb", 0, PROVENANCE_CORE},
        {"fetch", "/app/cart.rb", 0, PROVENANCE_CORE}, /* ENV's, which has no owner */
        {"_app_views_index_html_erb", "/app/index.html.erb", 0, PROVENANCE_APP},
        {FRAME_GARBAGE_COLLECTION, "", 0, PROVENANCE_GC},
        {FRAME_TRUNCATED, "", 0, PROVENANCE_NONE},
    };
    g_autoptr(Profile) profile = profile_new();
    profile_add_comment(profile, "profiler=rbprof-bpf");
    for (size_t index = 0; index < G_N_ELEMENTS(FRAMES); index++)
        profile_add_location(profile, FRAMES[index].name, FRAMES[index].file, FRAMES[index].first_line, 5);
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    for (size_t index = 0; index < G_N_ELEMENTS(FRAMES); index++)
        cr_expect_eq(provenances[index], FRAMES[index].expected, "%s in %s", FRAMES[index].name, FRAMES[index].file);
}
