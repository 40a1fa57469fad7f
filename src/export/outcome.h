/* What came of one attempt to deliver something. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum outcome_kind {
    OUTCOME_SENT,
    OUTCOME_FAILED,     /* it may work later */
    OUTCOME_DENIED,     /* for its credentials, which may be in the middle of a rotation */
    OUTCOME_REFUSED,    /* for good */
    OUTCOME_UNREADABLE, /* its profile could not be encoded */
};

struct outcome {
    enum outcome_kind kind;
    bool partial;            /* it is not OUTCOME_SENT, but the backend took some of it */
    uint64_t bytes;          /* that were sent */
    uint64_t retry_after_ns; /* as the backend asked; 0 if it did not */
    uint32_t evicted;        /* profiles that a folder gave up for it, on a full disk */
    int cause;               /* the HTTP status, libcurl's code or errno: a change is logged at once */
    char reason[400];        /* fit for the log */
};
