/* The profiler's side: starts parsers within one budget of memory, and exchanges messages with them. */
#include "sandbox/sandbox.h"

#include "sandbox/protocol.h"
#include "shared/sampling/budget.h"
#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define TOTAL_BYTES (256 * MEBIBYTE) /* for all: the limit of each that is at work, and the size of each other */
#define PARSER_BASE_BYTES (16 * MEBIBYTE)
#define DEADLINE_NS (30 * SECOND_NS) /* for an answer */
#define IDLE_NS (30 * SECOND_NS)
#define RESTART_CPU_NS (PARSER_CPU_SECONDS * SECOND_NS / 4) /* so that every job has most of the limit */

/* Once waits are limited they draw on a token bucket, which earns half the time that passes. A new job is always given
 * SHORT_WAIT_NS, which is enough for most. Only the start of a parser can overdraw the bucket, and beyond
 * MAX_OVERDRAFT_NS none is started, since a target can map any number of files. */
#define WAIT_SHARE_PPM 500000
#define MAX_WAIT_NS (100 * MILLISECOND_NS) /* at a time */
#define MAX_OVERDRAFT_NS ((int64_t)(25 * MILLISECOND_NS))
#define SHORT_WAIT_NS (2 * MILLISECOND_NS)
#define AWAITED_NS (250 * MILLISECOND_NS) /* the age up to which a job is waited for at all */
#define SLOW_AWAITED_NS (10 * MILLISECOND_NS)

enum {
    MAX_RUNNING = 64,
    MAX_OPENS = 16, /* in one job */
    MAX_UNCLAIMED = 16,
};

struct sandbox {
    pid_t server;
    int server_socket; /* -1 if it is not running */
    GQueue running;    /* of the parsers that have a process, the latest used last */
    uint64_t cpu_ns;
    uint64_t burst_ns; /* what the bucket holds; 0 while waits are not limited */
    struct budget waits;
};

struct answer {
    GBytes *bytes; /* one of the two */
    GError *error;
};

struct parser {
    struct sandbox *sandbox;
    uint64_t limit_bytes;
    bool slow;
    bool freed;          /* while at work: it counts against TOTAL_BYTES until it has stopped */
    GHashTable *answers; /* question → struct answer, until it is asked again */

    int socket; /* -1 without a process */
    GList link;
    uint64_t used_bytes;
    uint64_t cpu_ns;
    uint64_t asked_ns;
    GBytes *question; /* the handler and its input, while it is at work */
    struct target_root root;
    uint32_t opens_left;
};

static void stop_server(struct sandbox *sandbox)
{
    if (sandbox->server_socket < 0)
        return;
    /* A command that waits to be run has a copy of the descriptor. The parsers die with the server. */
    shutdown(sandbox->server_socket, SHUT_RDWR);
    close(sandbox->server_socket);
    sandbox->server_socket = -1;
    waitpid(sandbox->server, NULL, 0);
}

/* With signals blocked: Ctrl-C, pkill and systemd reach it too, while the profiler still needs it. */
static int spawn_server(pid_t *pid, int socket)
{
    const char *libraries = g_getenv("LD_LIBRARY_PATH");
    g_autofree char *variable = libraries ? g_strconcat("LD_LIBRARY_PATH=", libraries, NULL) : NULL;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, OWN_SOCKET);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        posix_spawn_file_actions_addopen(&actions, stream, "/", O_PATH, 0);
    int cause = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, (char *[]){(char[]){SERVER_NAME}, NULL},
                            (char *[]){variable, NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static bool start_server(struct sandbox *sandbox)
{
    stop_server(sandbox);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    int cause = spawn_server(&sandbox->server, ends[1]);
    close(ends[1]);
    if (cause)
        close(ends[0]);
    sandbox->server_socket = cause ? -1 : ends[0];
    errno = cause;
    return cause == 0;
}

struct sandbox *sandbox_new(void)
{
    struct sandbox *sandbox = g_new(struct sandbox, 1);
    *sandbox = (struct sandbox){.server_socket = -1};
    start_server(sandbox);
    return sandbox;
}

static void stop(struct parser *parser)
{
    if (parser->socket >= 0) {
        shutdown(parser->socket, SHUT_RDWR);
        close(parser->socket);
        g_queue_unlink(&parser->sandbox->running, &parser->link);
    }
    parser->socket = -1;
    g_clear_pointer(&parser->question, g_bytes_unref);
    if (parser->freed) {
        g_hash_table_unref(parser->answers);
        g_free(parser);
    }
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    while (sandbox->running.head)
        stop(sandbox->running.head->data);
    stop_server(sandbox);
    g_free(sandbox);
}

void sandbox_limit_waits(struct sandbox *sandbox, uint64_t burst_ns)
{
    sandbox->burst_ns = burst_ns;
    sandbox->waits = (struct budget){.balance_ns = (int64_t)burst_ns, .updated_ns = monotonic_ns()};
}

uint64_t sandbox_cpu_ns(const struct sandbox *sandbox)
{
    return sandbox->cpu_ns;
}

static void free_answer(gpointer data)
{
    struct answer *answer = data;
    g_bytes_unref(answer->bytes);
    g_clear_error(&answer->error);
    g_free(answer);
}

static struct parser *parser_with(struct sandbox *sandbox, uint64_t limit_bytes, bool slow)
{
    struct parser *parser = g_new(struct parser, 1);
    *parser = (struct parser){
        .sandbox = sandbox,
        .limit_bytes = limit_bytes,
        .slow = slow,
        .answers = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_answer),
        .socket = -1,
        .link.data = parser,
    };
    return parser;
}

struct parser *parser_new(struct sandbox *sandbox, uint64_t file_bytes)
{
    return parser_with(sandbox, PARSER_BASE_BYTES + MIN(file_bytes, PARSER_MAX_BYTES - PARSER_BASE_BYTES), false);
}

struct parser *parser_new_slow(struct sandbox *sandbox, uint64_t memory_bytes)
{
    return parser_with(sandbox, memory_bytes, true);
}

void parser_free(struct parser *parser)
{
    if (!parser)
        return;
    parser->freed = true;
    if (!parser->question)
        stop(parser);
}

/* Keeps the answer or the error. `payload` is NULL if the parser gave no answer. */
static void finish_job(struct parser *parser, const struct message_header *header, GBytes *payload)
{
    struct answer *answer = g_new0(struct answer, 1);
    if (payload && header->kind == MESSAGE_ANSWER) {
        answer->bytes = g_bytes_ref(payload);
    } else if (payload) {
        g_autofree char *text = text_from_bytes(g_bytes_get_data(payload, NULL), g_bytes_get_size(payload));
        bool may_pass = header->code == ERROR_NOT_READY || header->code == ERROR_MISMATCH;
        fail_as(&answer->error, may_pass ? (enum error_code)header->code : ERROR_FAILED, "%s", text);
    } else {
        fail(&answer->error, "its parser crashed, or passed its limit of %d s or %u MiB", PARSER_CPU_SECONDS,
             (unsigned int)(parser->limit_bytes / MEBIBYTE));
    }
    if (g_hash_table_size(parser->answers) >= MAX_UNCLAIMED)
        g_hash_table_remove_all(parser->answers);
    g_hash_table_insert(parser->answers, g_steal_pointer(&parser->question), answer);

    if (payload) {
        uint64_t cpu_ns = CLAMP(header->cpu_ns, parser->cpu_ns, PARSER_CPU_SECONDS * SECOND_NS);
        parser->sandbox->cpu_ns += cpu_ns - parser->cpu_ns;
        parser->cpu_ns = cpu_ns;
        parser->used_bytes = MIN(header->memory_bytes, parser->limit_bytes);
    }
    if (!payload || parser->freed || parser->cpu_ns > RESTART_CPU_NS)
        stop(parser);
}

static bool open_for(struct parser *parser, GBytes *name)
{
    if (parser->opens_left == 0 || parser->freed)
        return false;
    parser->opens_left--;
    g_autofree char *path = g_strndup(g_bytes_get_data(name, NULL), g_bytes_get_size(name));
    g_auto(descriptor) fd = parser->root.open(&parser->root, path ? path : "");
    return message_send(parser->socket, &(struct message_header){.kind = MESSAGE_FILE, .code = errno}, NULL, 0, fd);
}

/* Serves a parser that is at work until it has answered, or until that time. One that was freed may then be gone. */
static void await(struct parser *parser, uint64_t until_ns)
{
    uint64_t deadline_ns = parser->asked_ns + DEADLINE_NS;
    for (;;) {
        uint64_t now_ns = monotonic_ns();
        uint64_t wait_ns = MAX(MIN(until_ns, deadline_ns), now_ns) - now_ns;
        struct timespec wait = {(time_t)(wait_ns / SECOND_NS), (long)(wait_ns % SECOND_NS)};
        bool readable = ppoll(&(struct pollfd){parser->socket, POLLIN, 0}, 1, &wait, NULL) > 0;
        if (!readable && wait_ns > 0)
            continue;
        if (!readable && now_ns < deadline_ns)
            return;

        struct message_header header = {0};
        g_autoptr(GBytes) payload = readable ? message_receive(parser->socket, &header, NULL) : NULL;
        bool opens = payload && header.kind == MESSAGE_OPEN;
        if (!opens || !open_for(parser, payload)) {
            finish_job(parser, &header, opens ? NULL : payload);
            return;
        }
    }
}

static void collect_answers(struct sandbox *sandbox)
{
    for (GList *link = sandbox->running.head, *next; link; link = next) {
        next = link->next;
        if (((struct parser *)link->data)->question)
            await(link->data, 0);
    }
}

void sandbox_end_idle(struct sandbox *sandbox, uint64_t now_ns)
{
    for (struct parser *oldest; (oldest = g_queue_peek_head(&sandbox->running)) && oldest->asked_ns + IDLE_NS < now_ns;)
        if (oldest->question)
            await(oldest, NEVER_NS);
        else
            stop(oldest);
}

static uint64_t bytes_charged_to(const struct parser *parser)
{
    return parser->question ? parser->limit_bytes : parser->used_bytes;
}

/* Ends idle parsers, the longest unused first. False if those at work leave no room. */
static bool make_room(struct sandbox *sandbox, uint64_t wanted_bytes)
{
    collect_answers(sandbox);
    uint64_t bytes = wanted_bytes;
    for (const GList *link = sandbox->running.head; link; link = link->next)
        bytes += bytes_charged_to(link->data);
    for (GList *link = sandbox->running.head, *next;; link = next) {
        if (bytes <= TOTAL_BYTES && sandbox->running.length < MAX_RUNNING && descriptors_can_be_kept(1))
            return true;
        if (!link)
            return sandbox->running.length == 0;
        next = link->next;
        if (!((struct parser *)link->data)->question) {
            bytes -= bytes_charged_to(link->data);
            stop(link->data);
        }
    }
}

static int64_t wait_balance_ns(struct sandbox *sandbox)
{
    budget_earn(&sandbox->waits, WAIT_SHARE_PPM, 2 * sandbox->burst_ns, monotonic_ns());
    return sandbox->waits.balance_ns;
}

static bool start(struct parser *parser, int file, GError **error)
{
    struct sandbox *sandbox = parser->sandbox;
    if (wait_balance_ns(sandbox) < -MAX_OVERDRAFT_NS || !make_room(sandbox, parser->limit_bytes))
        return fail_as(error, ERROR_PENDING, "other files are being parsed");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot start its parser");
    g_auto(descriptor) far_end = ends[1];
    parser->socket = ends[0];
    parser->cpu_ns = 0;
    g_queue_push_tail_link(&sandbox->running, &parser->link);

    struct message_header order = {.kind = MESSAGE_START, .code = parser->slow, .memory_bytes = parser->limit_bytes};
    bool ordered = message_send(sandbox->server_socket, &order, NULL, 0, far_end) ||
                   (start_server(sandbox) && message_send(sandbox->server_socket, &order, NULL, 0, far_end));
    if (ordered && message_send(parser->socket, &(struct message_header){.kind = MESSAGE_FILE}, NULL, 0, file))
        return true;
    fail_errno(error, "cannot start its parser");
    stop(parser);
    return false;
}

static bool send_question(struct parser *parser, const struct parser_request *request)
{
    struct message_header header = {MESSAGE_QUESTION,
                                    .handler = (intptr_t)request->handler - (intptr_t)sandbox_serve_if_started_to};
    return parser->socket >= 0 && message_send(parser->socket, &header, request->question, request->size,
                                               request->attachment ? *request->attachment : -1);
}

/* A parser that was idle may have been killed meanwhile, which is no fault of its file. */
static bool submit(struct parser *parser, const struct parser_request *request, GBytes *question, GError **error)
{
    if (!send_question(parser, request)) {
        stop(parser);
        if (!start(parser, request->file, error))
            return false;
        send_question(parser, request);
    }
    parser->question = g_bytes_ref(question);
    parser->asked_ns = monotonic_ns();
    parser->root = request->root ? *request->root : (struct target_root){0};
    parser->opens_left = request->root ? MAX_OPENS : 0;
    g_queue_unlink(&parser->sandbox->running, &parser->link);
    g_queue_push_tail_link(&parser->sandbox->running, &parser->link);
    return true;
}

static void await_within_budget(struct parser *parser, uint64_t since_ns, bool started)
{
    struct sandbox *sandbox = parser->sandbox;
    if (!sandbox->burst_ns) {
        await(parser, NEVER_NS);
        return;
    }
    int64_t balance_ns = wait_balance_ns(sandbox);
    uint64_t allowed_ns = (uint64_t)CLAMP(balance_ns, 0, (int64_t)MAX_WAIT_NS);
    uint64_t until_ns = MIN(since_ns + allowed_ns, parser->asked_ns + (parser->slow ? SLOW_AWAITED_NS : AWAITED_NS));
    await(parser, MAX(until_ns, parser->asked_ns + SHORT_WAIT_NS));
    uint64_t waited_ns = monotonic_ns() - since_ns;
    if (started || waited_ns > SHORT_WAIT_NS)
        sandbox->waits.balance_ns -= (int64_t)MIN(waited_ns, started ? MAX_WAIT_NS : allowed_ns);
}

GBytes *parser_ask(struct parser *parser, const struct parser_request *request, GError **error)
{
    GByteArray *identity = g_byte_array_append(g_byte_array_new(), request->question, (guint)request->size);
    g_byte_array_append(identity, (const guint8 *)&request->handler, sizeof(request->handler));
    g_autoptr(GBytes) question = g_byte_array_free_to_bytes(identity);

    if (parser->question)
        await_within_budget(parser, monotonic_ns(), false);
    if (!parser->question && !g_hash_table_contains(parser->answers, question)) {
        uint64_t since_ns = monotonic_ns();
        bool starts = parser->socket < 0;
        if (!submit(parser, request, question, error))
            return NULL;
        await_within_budget(parser, since_ns, starts);
    }

    struct answer *answer = g_hash_table_lookup(parser->answers, question);
    if (!answer) {
        fail_as(error, ERROR_PENDING, "it is being parsed");
        return NULL;
    }
    GBytes *bytes = g_steal_pointer(&answer->bytes);
    if (!bytes)
        g_propagate_error(error, g_steal_pointer(&answer->error));
    g_hash_table_remove(parser->answers, question);
    return bytes;
}

bool parser_ask_for(struct parser *parser, const struct parser_request *request, void *answer, size_t size,
                    GError **error)
{
    g_autoptr(GBytes) bytes = parser_ask(parser, request, error);
    if (!bytes || g_bytes_get_size(bytes) != size)
        return bytes && fail(error, "its parser gave an answer of the wrong size");
    memcpy(answer, g_bytes_get_data(bytes, NULL), size);
    return true;
}
