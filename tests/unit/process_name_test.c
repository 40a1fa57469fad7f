/* The names of processes. The titles are those of Puma 8.2, Unicorn 6.1, Pitchfork 0.18, Passenger 6.2, Falcon 0.58,
 * Sidekiq 8.1, Resque 3.2, Solid Queue 1.7, GoodJob 4.24, Delayed Job 4.2 and Spring 4.7. */
#include "proc/process_name.h"

#include "support/expect.h"

TestSuite(process_name, .timeout = TEST_TIMEOUT_SECONDS);

/* The words are separated by "|". */
static char *name_of(const char *words)
{
    g_autofree char *bytes = g_strconcat(words, "|", NULL);
    size_t length = strlen(bytes);
    for (size_t at = 0; at < length; at++)
        if (bytes[at] == '|')
            bytes[at] = '\0';
    return process_name_of_arguments(bytes, length);
}

Test(process_name, a_command_line_gives_its_script_and_no_argument_or_value)
{
    static const char *const CASES[][2] = {
        {"/usr/bin/ruby3.1|lib/job.rb|secret", "ruby job.rb"},
        {"/opt/my ruby/bin/ruby|my job.rb|secret", "ruby my job.rb"},
        {"ruby|/usr/local/bin/rake|db:seed[secret]", "rake"},
        {"ruby|/usr/bin/good_job|start|--queues=secret", "good_job"},
        {"ruby|-I|my secret|-r|secret|-C|secret|-E|secret|job.rb", "ruby job.rb"},
        {"ruby|-wIsecret|-rsecret|-W:no-deprecated|-W0|-Ke|-xsecret|-Fe|job.rb|-e", "ruby job.rb"},
        {"ruby|-wr|secret|job.rb", "ruby job.rb"},
        {"ruby|--yjit|--yjit-stats|--disable-gems|--enable|secret|--crash-report=secret|job.rb|x", "ruby job.rb"},
        {"ruby|--|-job.rb|secret", "ruby -job.rb"},
        {"ruby|-S|rake|secret", "rake"},
        {"ruby|-e|secret|secret.rb", "ruby -e"},
        {"ruby|-0777nesecret|secret.rb", "ruby -e"},
        {"ruby|-|secret.rb", "ruby"},
        {"ruby|--of-a-later-ruby|secret|job.rb", "ruby"},
        {"ruby|-Z|secret|job.rb", "ruby"},
        {"ruby|-I", "ruby"},
        {"ruby|/usr/bin/bundle|exec|sidekiq|-g|secret", "sidekiq"},
        {"ruby|bin/bundle3.1|exec|./job.rb|secret", "ruby job.rb"},
        {"ruby|bin/bundle|exec|KEY=secret|rake", "bundle"},
        {"ruby|bin/bundle|exec|rake secret", "bundle"},
        {"ruby|bin/bundle|exec|--gemfile|secret|rake", "bundle"},
        {"ruby|bin/bundle|config|secret", "bundle"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        expect_text(name_of(CASES[index][0]), CASES[index][1]);
}

Test(process_name, a_title_is_not_taken_for_a_command_line)
{
    static const char *const TITLES[] = {"secret||",
                                         "job.rb secret",
                                         "ruby secret||",
                                         "rubysecret",
                                         "vim|secret.rb",
                                         "job.rb --db=postgres://app:secret@db/ruby",
                                         ""};
    for (size_t index = 0; index < G_N_ELEMENTS(TITLES); index++) {
        g_autofree char *name = name_of(TITLES[index]);
        cr_expect_null(name, "%s", TITLES[index]);
    }
}

Test(process_name, only_under_bundler_does_a_title_name_the_script)
{
    expect_text(process_name_of_script("lib/job.rb", "secret.rb"), "ruby job.rb");
    expect_text(process_name_of_script("-e", "secret"), "ruby -e");
    expect_text(process_name_of_script("/usr/bin/bundle", "/gems/bin/rake secret"), "rake");
    expect_text(process_name_of_script("/usr/bin/bundle", "job.rb secret"), "ruby job.rb");
    expect_text(process_name_of_script("/usr/bin/bundle", "secret job.rb"), "bundle");
}

Test(process_name, a_known_title_gives_its_role_and_any_other_gives_none)
{
    static const char *const CASES[][2] = {
        {"puma 8.2.1 (ssl://0.0.0.0:443?key_password=secret) [shop]", "puma"},
        {"/gems/bin/puma -b secret", "puma"},
        {"puma: cluster worker 12: 4711 [shop]", "puma: cluster worker"},
        {"puma: mold 0: 4711", "puma: mold"},
        {"unicorn_rails master (old) -c secret", "unicorn master"},
        {"unicorn worker[3] -c secret", "unicorn worker"},
        {"pitchfork monitor - -c secret", "pitchfork monitor"},
        {"pitchfork (gen:2) worker[0] - requests: 7, processing: /reset/secret", "pitchfork worker"},
        {"pitchfork (gen:2) worker[0] - requests: 7, waiting", "pitchfork worker"},
        {"pitchfork (gen:2) mold - ready", "pitchfork mold"},
        {"pitchfork (gen:2) service - init", "pitchfork service"},
        {"<pitchfork fork_sibling(spawn_worker)>", NULL},
        {"Passenger RubyApp: /srv/shop (production)", "Passenger RubyApp"},
        {"Passenger AppPreloader: /srv/shop (forking...)", "Passenger AppPreloader"},
        {"shop.example (C=1/20 R=0/1.2K L=0.013)", "falcon server"},
        {"Falcon Proxy", "falcon proxy"},
        {"sidekiq 8.1.7 shop [3 of 5 busy] stopping", "sidekiq"},
        {"resque: Starting", "resque"},
        {"shop-resque-3.2.0: Processing mail since 1798760400 [Receipt]", "resque"},
        {"solid-queue-worker(1.7.2): waiting for jobs in mail", "solid-queue-worker"},
        {"solid-queue-fork-supervisor(1.7.2): supervising 12, 13", "solid-queue-supervisor"},
        {"good_job supervisor [2 subprocesses]", "good_job supervisor"},
        {"good_job subprocess 1", "good_job subprocess"},
        {"shop/delayed_job.secret", "delayed_job"},
        {"delayed_job", "delayed_job"},
        {"delayed_job.0_monitor", "delayed_job monitor"},
        {"spring server | shop | started 3 mins ago", "spring server"},
        {"spring app    | shop | started 3 mins ago | test mode", "spring app"},
        {"bin/rake secret", "rake"},
        {"ruby job.rb puma sidekiq", NULL},
        {"secret", NULL},
        {"", NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        cr_expect(g_strcmp0(process_role_of(CASES[index][0]), CASES[index][1]) == 0, "%s", CASES[index][0]);
}
