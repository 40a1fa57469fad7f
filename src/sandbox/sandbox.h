/* Parses targets' files without privilege. libelf, libdw, Capstone and the demanglers run only here.
 *
 * Each file has a parser: a process that is started on demand, holds no capability, can use nothing but the descriptors
 * that it is given, and has limits of memory and time. Its answers are untrusted input. */
#pragma once

#include "sandbox/root.h"
#include "util/errors.h"

#include <stdint.h>

#define MEBIBYTE (UINT64_C(1) << 20)
#define PARSER_MAX_BYTES (208 * MEBIBYTE) /* the most for one parser beside a recording */

/* What a handler is given, in the parser's process. */
struct job {
    int file;
    int attachment; /* -1 if there is none */
    const void *question;
    size_t size;
    const struct target_root *root; /* has the profiler open a file in the request's root */
    GByteArray *answer;
    void *state; /* the handler's own, kept from one job to the next; NULL in a new process */
};

typedef bool (*job_handler)(struct job *job, GError **error);

bool job_answer(struct job *job, const void *bytes, size_t size); /* appends them, and gives true */

struct parser_request {
    job_handler handler;
    int file; /* the parser's, and so the same in each request */
    const void *question;
    size_t size;
    const int *attachment; /* a further descriptor; these two may be NULL */
    const struct target_root *root;
};

struct sandbox;
struct parser;

struct sandbox *sandbox_new(void);
void sandbox_free(struct sandbox *sandbox); /* after its parsers */
typedef struct sandbox Sandbox;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* From now on parser_ask waits at most 100 ms, as the sampling thread must, and in all for half the time that passes
 * and `burst_ns` more. */
void sandbox_limit_waits(struct sandbox *sandbox, uint64_t burst_ns);
void sandbox_end_idle(struct sandbox *sandbox, uint64_t now_ns);
uint64_t sandbox_cpu_ns(const struct sandbox *sandbox); /* of all the parsers so far */

/* With memory for the tables of a file of this size. */
struct parser *parser_new(struct sandbox *sandbox, uint64_t file_bytes);
/* For a job that takes long. It runs at normal priority, and a limited wait for it is 10 ms at most. */
struct parser *parser_new_slow(struct sandbox *sandbox, uint64_t memory_bytes);
void parser_free(struct parser *parser);
typedef struct parser Parser;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parser, parser_free)

/* Runs the handler in the parser, and gives its answer or its error. After ERROR_PENDING, make the same request again.
 * A parser that crashes or passes a limit gives ERROR_FAILED, and the next request starts another. */
GBytes *parser_ask(struct parser *parser, const struct parser_request *request, GError **error);
/* The same for an answer of a fixed size. */
bool parser_ask_for(struct parser *parser, const struct parser_request *request, void *answer, size_t size,
                    GError **error);

/* The program starts itself again to serve the sandbox, so main calls this first. It returns in any other process. */
void sandbox_serve_if_started_to(void);
