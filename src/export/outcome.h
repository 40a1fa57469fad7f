/* What came of one attempt to deliver something. */
#pragma once

#include <stdint.h>

enum fate {
    FATE_SENT,
    FATE_FAILED,     /* it may work later */
    FATE_DENIED,     /* for its credentials, which may be in the middle of a rotation */
    FATE_REFUSED,    /* for good */
    FATE_UNREADABLE, /* it could not be encoded */
};

struct outcome {
    enum fate fate;
    uint64_t bytes;          /* that were sent */
    uint64_t retry_after_ns; /* as the backend asked; 0 if it did not */
    uint32_t evicted;        /* profiles that a folder gave up for it, on a full disk */
    int cause;               /* equal for troubles that are alike */
    char reason[400];        /* fit for the log */
};
