/* What passes between the profiler, the fork server and the parsers, over sockets that keep message boundaries. */
#pragma once

#include "util/errors.h"

#define SERVER_NAME "rbprof-bpf-parser" /* its argv[0] */

enum {
    OWN_SOCKET = 3, /* the descriptor that leads to the profiler, in the fork server and in each parser */
    MAX_PAYLOAD_BYTES = 64 * 1024,
    PARSER_CPU_SECONDS = 20, /* in its whole life */
};

enum message_kind {
    MESSAGE_START,    /* to the fork server, with the new parser's socket */
    MESSAGE_FILE,     /* to a parser: its own file, and later the reply to each MESSAGE_OPEN */
    MESSAGE_QUESTION, /* to a parser */
    MESSAGE_OPEN,     /* from a parser: the payload is a path */
    MESSAGE_ANSWER,
    MESSAGE_ERROR, /* the payload is its text */
};

struct message_header {
    uint32_t kind;
    int32_t code;          /* MESSAGE_START: whether it is slow; MESSAGE_FILE: errno; MESSAGE_ERROR: enum error_code */
    int64_t handler;       /* from sandbox_serve_if_started_to: both sides run one executable, at different addresses */
    uint64_t memory_bytes; /* MESSAGE_START: the limit; from a parser: what it has come to use */
    uint64_t cpu_ns;       /* from a parser, in all */
};

/* It never waits. `fd` is -1 for none. */
bool message_send(int socket, const struct message_header *header, const void *payload, size_t size, int fd);

/* Gives the payload, or NULL once the other side has gone. If `fd` is NULL, a descriptor that came is dropped. */
GBytes *message_receive(int socket, struct message_header *header, int *fd);

/* In confine.c. False, with errno, on failure. */
bool drop_privilege(void);                             /* for the fork server */
bool confine_parser(uint64_t memory_bytes, bool slow); /* for each of its children */
