/* The sandbox, with handlers that misbehave as a parser might on a damaged file. */
#include "sandbox/sandbox.h"

#include "support/expect.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

static struct sandbox *sandbox;
static int file;

static void set_up(void)
{
    g_setenv("A_SECRET", "x", TRUE);
    sandbox = sandbox_new();
    file = memfd_create("file", MFD_CLOEXEC);
    cr_assert(file_write_all(file, "text", 4));
}

static void tear_down(void)
{
    sandbox_free(sandbox);
    close(file);
}

TestSuite(sandbox, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_SECONDS);

static bool says(struct job *job, const char *text)
{
    g_byte_array_append(job->answer, (const guint8 *)text, (guint)strlen(text) + 1);
    return true;
}

static char *ask(struct parser *parser, job_handler handler, GError **error)
{
    g_autoptr(GBytes) answer = parser_ask(parser, &(struct parser_request){handler, .file = file}, error);
    return answer ? g_strdup(g_bytes_get_data(answer, NULL)) : NULL;
}

static bool reads_its_file(struct job *job, GError **error)
{
    char text[5] = "";
    return pread(job->file, text, 4, 0) == 4 ? says(job, text) : fail_errno(error, "cannot read");
}

static bool tries_the_host(struct job *job, GError **error)
{
    const struct {
        const char *what;
        bool done;
    } attempts[] = {
        {"open", open("/", O_RDONLY | O_CLOEXEC) >= 0},
        {"socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0},
        {"signal", kill(0, 0) == 0},
        {"write", pwrite(job->file, "x", 1, 0) == 1},
        {"environment", g_getenv("A_SECRET") != NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(attempts); index++)
        if (attempts[index].done)
            return fail(error, "%s", attempts[index].what);
    return says(job, "all refused");
}

Test(sandbox, a_parser_reads_its_file_and_can_reach_nothing_else)
{
    g_autoptr(Parser) parser = parser_new(sandbox, 0);
    g_autoptr(GError) error = NULL;
    expect_text(ask(parser, reads_its_file, NULL), "text");
    expect_text(ask(parser, tries_the_host, &error), "all refused");
    cr_expect_null(error, "%s", error->message);
}

static bool maps_100_megabytes(struct job *job, GError **error)
{
    void *block = mmap(NULL, 100 * MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? fail(error, "no memory") : says(job, "mapped");
}

Test(sandbox, a_parser_has_memory_by_the_size_of_its_file)
{
    g_autoptr(Parser) small = parser_new(sandbox, MEBIBYTE);
    g_autoptr(Parser) large = parser_new(sandbox, 128 * MEBIBYTE);
    GError *error = NULL;
    cr_expect_null(ask(small, maps_100_megabytes, &error));
    expect_error(error, "no memory");
    expect_text(ask(large, maps_100_megabytes, NULL), "mapped");
}

static bool dies(struct job *job, GError **error)
{
    (void)job;
    (void)error;
    _exit(1);
}

Test(sandbox, a_parser_that_dies_costs_one_answer)
{
    g_autoptr(Parser) parser = parser_new(sandbox, 0);
    GError *error = NULL;
    cr_expect_null(ask(parser, dies, &error));
    expect_error(error, "crashed");
    expect_text(ask(parser, reads_its_file, NULL), "text");
}

/* Until the test changes the file. */
static bool hangs(struct job *job, GError **error)
{
    for (char first = 't'; first == 't' && pread(job->file, &first, 1, 0) == 1;)
        continue;
    return reads_its_file(job, error);
}

static char *ask_until_answered(struct parser *parser, job_handler handler)
{
    for (;; g_usleep(1000)) {
        g_autoptr(GError) error = NULL;
        char *text = ask(parser, handler, &error);
        if (!error_is(error, ERROR_PENDING))
            return text;
    }
}

static bool is_pending(struct parser *parser, job_handler handler)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text = ask(parser, handler, &error);
    return error_is(error, ERROR_PENDING);
}

Test(sandbox, a_parser_that_hangs_holds_up_neither_its_caller_nor_other_parsers)
{
    sandbox_limit_waits(sandbox, 100 * MILLISECOND_NS);
    g_autoptr(Parser) stuck = parser_new(sandbox, 0);
    g_autoptr(Parser) other = parser_new(sandbox, 0);
    cr_expect(is_pending(stuck, hangs));
    expect_text(ask_until_answered(other, reads_its_file), "text");
    cr_expect(is_pending(stuck, hangs));

    /* Its answer is kept for it while another question is put. */
    cr_assert_eq(pwrite(file, "n", 1, 0), 1);
    expect_text(ask_until_answered(stuck, reads_its_file), "next");
    cr_assert_eq(pwrite(file, "t", 1, 0), 1);
    expect_text(ask(stuck, hangs, NULL), "next");
}

static bool takes_a_while(struct job *job, GError **error)
{
    for (uint64_t until_ns = monotonic_ns() + 5 * MILLISECOND_NS / 2; monotonic_ns() < until_ns;)
        continue;
    return reads_its_file(job, error);
}

Test(sandbox, a_parser_that_uses_up_the_waits_keeps_no_other_from_starting)
{
    g_autoptr(Parser) busy = parser_new(sandbox, 0);
    g_autoptr(Parser) other = parser_new(sandbox, 0);
    expect_text(ask(busy, reads_its_file, NULL), "text");
    sandbox_limit_waits(sandbox, MILLISECOND_NS);
    for (int answers = 0; answers < 100;)
        answers += !is_pending(busy, takes_a_while);

    GError *error = NULL;
    cr_expect_null(ask(other, hangs, &error));
    expect_error(error, "it is being parsed");
}

Test(sandbox, parsers_at_work_share_one_budget_of_memory)
{
    sandbox_limit_waits(sandbox, 100 * MILLISECOND_NS);
    struct parser *first = parser_new_slow(sandbox, PARSER_MAX_BYTES);
    g_autoptr(Parser) second = parser_new_slow(sandbox, PARSER_MAX_BYTES);
    cr_expect(is_pending(first, hangs));
    parser_free(first);
    GError *error = NULL;
    cr_expect_null(ask(second, reads_its_file, &error));
    expect_error(error, "other files are being parsed");
    cr_assert_eq(pwrite(file, "n", 1, 0), 1);
    expect_text(ask_until_answered(second, reads_its_file), "next");
}

static bool counts_its_jobs(struct job *job, GError **error)
{
    (void)error;
    job->state = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(job->state) + 1);
    return says(job, GPOINTER_TO_SIZE(job->state) == 1 ? "first" : "later");
}

Test(sandbox, an_idle_parser_is_ended_and_starts_again_when_it_is_asked)
{
    g_autoptr(Parser) parser = parser_new(sandbox, 0);
    expect_text(ask(parser, counts_its_jobs, NULL), "first");
    sandbox_end_idle(sandbox, monotonic_ns());
    expect_text(ask(parser, counts_its_jobs, NULL), "later");
    sandbox_end_idle(sandbox, monotonic_ns() + 3600 * SECOND_NS);
    expect_text(ask(parser, counts_its_jobs, NULL), "first");
}
