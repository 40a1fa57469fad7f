/* The exporter with its threads, posting through libcurl to a backend in this process. */
#include "export/delivery/exporter.h"
#include "util/clock.h"

#include "support/batches.h"
#include "support/expect.h"
#include "support/scratch.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <signal.h>

#define PATIENCE_NS (60 * SECOND_NS)
#define HOUR_NS (3600 * SECOND_NS)
#define SEQUENCE_TAG "profile_seq:"

enum {
    NO_ANSWER = -1,
    UPLOADS = 0, /* the places of the two destinations */
    FILES = 1,
};

/* It answers only while the test waits in `serve`. */
static struct {
    struct event_base *events;
    struct evhttp *server;
    const int *script; /* ends with 0 */
    int status;        /* after that */
    size_t most_bytes;
    uint64_t requests;
    GString *history; /* SEQUENCE:STATUS for each request */
} backend;

static GPtrArray *destinations;
static uint64_t jitter_ns;
static struct spool *spool;
static struct exporter *exporter;

static void answer(struct evhttp_request *request, void *context G_GNUC_UNUSED)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    size_t length = evbuffer_get_length(input);
    const char *tag = memmem(evbuffer_pullup(input, -1), length, BYTES(SEQUENCE_TAG));
    int status = backend.script && *backend.script ? *backend.script++ : backend.status;
    status = length > backend.most_bytes ? 413 : status;
    g_string_append_printf(backend.history, "%s%c:%d", backend.requests++ ? " " : "", tag[strlen(SEQUENCE_TAG)],
                           status);
    if (status == 429)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", "500");
    if (status != NO_ANSWER)
        evhttp_send_reply(request, status, "scripted", NULL);
}

static void set_up(void)
{
    scratch_enter();
    signal(SIGPIPE, SIG_IGN);
    g_setenv("no_proxy", "*", TRUE);
    backend.events = event_base_new();
    backend.server = evhttp_new(backend.events);
    backend.status = 200;
    backend.most_bytes = SIZE_MAX;
    backend.history = g_string_new(NULL);
    evhttp_set_gencb(backend.server, answer, NULL);
    struct evhttp_bound_socket *bound = evhttp_bind_socket_with_handle(backend.server, "127.0.0.1", 0);
    struct sockaddr_in address = {0};
    getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&address, &(socklen_t){sizeof(address)});

    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%u", ntohs(address.sin_port));
    destinations = destinations_new();
    add_destination(destinations, DESTINATION_DATADOG, "uploads", url)->timeout_ns = HOUR_NS;
    add_destination(destinations, DESTINATION_FOLDER, "files", "out");
}

static void stop_within(uint64_t duration_ns)
{
    exporter_close(g_steal_pointer(&exporter), monotonic_ns() + duration_ns);
    g_clear_pointer(&spool, spool_close);
}

static void finish(void)
{
    evhttp_free(backend.server);
    event_base_free(backend.events);
    stop_within(PATIENCE_NS);
    g_string_free(backend.history, TRUE);
    g_ptr_array_unref(destinations);
    scratch_leave();
}

TestSuite(exporter, .init = set_up, .fini = finish, .timeout = TEST_TIMEOUT_SECONDS);

static void start_with(uint32_t periods, uint32_t processes)
{
    g_autoptr(GError) error = NULL;
    spool = spool_open("state", UINT64_C(1) << 20, &error);
    exporter = exporter_new(spool);
    cr_assert(spool && exporter_configure(exporter, destinations, jitter_ns, &error), "%s",
              error ? error->message : "");
    for (uint32_t sequence = 0; sequence < periods; sequence++) {
        g_autoptr(GPtrArray) batch = example_batch(sequence, processes);
        spool_add(spool, batch);
    }
}

static struct delivery_counts counts(guint destination)
{
    g_autoptr(GArray) all = spool_counts(spool);
    return g_array_index(all, struct delivery_counts, destination);
}

static void serve(uint64_t deadline_ns)
{
    cr_assert_lt(monotonic_ns(), deadline_ns, "gave up after %s", backend.history->str);
    event_base_loop(backend.events, EVLOOP_NONBLOCK);
    g_usleep(1000);
}

#define serve_until(condition) \
    for (uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS; !(condition);) \
    serve(deadline_ns)

/* A reload ends a backoff, so a test need not sit it out. */
static void hurry_until(uint64_t requests)
{
    serve_until(backend.requests >= requests || !exporter_configure(exporter, destinations, jitter_ns, NULL));
}

Test(exporter, what_may_pass_is_tried_again_and_nothing_overtakes_it)
{
    backend.script = (const int[]){503, 408, 200, 500, 429, 0};
    start_with(3, 1);
    hurry_until(7);
    serve_until(counts(UPLOADS).sent == 3);
    cr_expect_str_eq(backend.history->str, "0:503 0:408 0:200 1:500 1:429 1:200 2:200");
    cr_expect(counts(UPLOADS).failed_attempts == 4 && counts(UPLOADS).sent_bytes > 0);
    cr_expect_eq(times_logged("uploads: delivering to"), 2);
}

Test(exporter, a_refusal_costs_that_profile_alone_and_is_counted)
{
    backend.script = (const int[]){400, 200, 302, 0};
    start_with(2, 2);
    serve_until(counts(UPLOADS).waiting == 0);
    cr_expect_str_eq(backend.history->str, "0:400 0:200 1:302 1:200");
    cr_expect(counts(UPLOADS).refused == 2 && counts(UPLOADS).sent == 2);
    cr_expect_eq(times_logged("will not be sent again: HTTP 302, a redirect, which is not followed"), 1);
}

Test(exporter, a_backend_that_refuses_everything_does_not_empty_the_backlog)
{
    backend.status = 404;
    start_with(9, 2);
    serve_until(counts(UPLOADS).refused >= 2);
    uint64_t refused_ns = monotonic_ns();
    serve_until(counts(UPLOADS).refused >= 6);
    cr_expect_gt(monotonic_ns() - refused_ns, SECOND_NS / 2);
    cr_expect_gt(counts(UPLOADS).waiting, 0);
}

Test(exporter, a_denied_key_is_tried_three_more_times_and_then_once_for_each_profile)
{
    backend.script = (const int[]){401, 403, 401, 401, 401, 200, 401, 0};
    start_with(4, 1);
    hurry_until(8);
    cr_expect_str_eq(backend.history->str, "0:401 0:403 0:401 0:401 1:401 2:200 3:401 3:200");
}

Test(exporter, an_upload_that_is_too_large_is_thinned_until_it_is_taken)
{
    backend.most_bytes = 4000;
    start_with(1, 2);
    serve_until(counts(UPLOADS).waiting == 0);
    cr_expect_eq(counts(UPLOADS).sent, 2);
    cr_expect(g_regex_match_simple("^(0:413 )+0:200 0:200$", backend.history->str, 0, 0), "%s", backend.history->str);
    cr_expect_eq(times_logged("set max_upload_size to"), 1);
}

Test(exporter, an_upload_that_is_too_large_at_any_size_is_given_up)
{
    backend.most_bytes = 0;
    start_with(1, 1);
    serve_until(counts(UPLOADS).refused == 1);
    cr_expect(backend.requests > 1 && backend.requests <= 6);
}

Test(exporter, a_profile_that_cannot_be_encoded_is_dropped_and_counted)
{
    start_with(0, 0);
    g_autoptr(GPtrArray) batch = example_batch(0, 2);
    struct payload *first = batch->pdata[0];
    g_bytes_unref(first->pprof);
    first->pprof = g_bytes_new(BYTES("\x1f\x8b not a profile"));
    spool_add(spool, batch);
    serve_until(counts(UPLOADS).waiting == 0);
    cr_expect(counts(UPLOADS).dropped == 1 && counts(UPLOADS).sent == 1);
    cr_expect_eq(times_logged("dropping profiles that cannot be encoded"), 1);
}

Test(exporter, a_backend_that_never_answers_holds_up_neither_the_folder_nor_the_end)
{
    backend.script = (const int[]){NO_ANSWER, 0};
    start_with(3, 1);
    serve_until(counts(FILES).sent == 3 && backend.requests == 1);
    stop_within(SECOND_NS);
    cr_expect_eq(times_logged("uploads: profiles left in the spool for the next start: 3"), 1);

    start_with(0, 0);
    serve_until(counts(UPLOADS).sent == 3);
    cr_expect_str_eq(backend.history->str, "0:-1 0:200 1:200 2:200");
    cr_expect_eq(counts(FILES).sent, 0);
}

static gpointer close_exporter(gpointer closed)
{
    stop_within(PATIENCE_NS);
    g_atomic_int_set((gint *)closed, 1);
    return NULL;
}

Test(exporter, jitter_delays_uploads_but_neither_the_folder_nor_the_last_flush)
{
    jitter_ns = HOUR_NS * 24 * 365 * 10;
    start_with(2, 1);
    serve_until(counts(FILES).sent == 2);
    cr_expect_eq(counts(UPLOADS).waiting, 2);
    cr_expect_eq(backend.requests, 0);

    gint closed = 0;
    GThread *closer = g_thread_new("closer", close_exporter, &closed);
    serve_until(g_atomic_int_get(&closed));
    g_thread_join(closer);
    cr_expect_str_eq(backend.history->str, "0:200 1:200");
    expect_text(scratch_list("state/spool"), "files.cursor uploads.cursor version");
}

Test(exporter, a_destination_that_is_changed_in_mid_upload_keeps_its_backlog_and_its_counts)
{
    backend.script = (const int[]){200, NO_ANSWER, 0};
    start_with(3, 1);
    serve_until(backend.requests == 2);
    ((struct destination *)destinations->pdata[UPLOADS])->token = g_strdup("new");
    cr_assert(exporter_configure(exporter, destinations, jitter_ns, NULL));
    serve_until(counts(UPLOADS).sent == 3);
    cr_expect_str_eq(backend.history->str, "0:200 1:-1 1:200 2:200");
}

Test(exporter, settings_that_cannot_work_leave_the_old_ones_in_force)
{
    start_with(2, 1);
    GError *error = NULL;
    g_ptr_array_set_size(destinations, 1);
    add_destination(destinations, DESTINATION_FOLDER, "more", "more");
    add_destination(destinations, DESTINATION_FOLDER, "bad", "state/spool/version/below");
    cr_expect_not(exporter_configure(exporter, destinations, jitter_ns, &error));
    expect_error(error, "cannot write to the folder");
    serve_until(counts(UPLOADS).sent == 2 && counts(FILES).sent == 2);
    cr_expect_str_eq(counts(FILES).destination, "files");
}
