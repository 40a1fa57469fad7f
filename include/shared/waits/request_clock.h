/* How long a request takes, measured without walking its stack.
 *
 * A sample in a request shows where its thread keeps the object that tells one request from the next. From then on a
 * few reads, at each switch, say which request the thread is in, if any. A request lasts from the first look that finds
 * it to the last, so its duration is too short by at most the CPU time between two looks at each end. */
#pragma once

#include <stdint.h>

enum {
    /* A request of this age has a wait watched whatever the odds, and its skipped waits are kept apart. */
    LONG_REQUEST_NS = 100 * 1000 * 1000
};

enum mark_kind {
    MARK_NONE,
    MARK_SELF,  /* of the control frame at `place` */
    MARK_LOCAL, /* of that frame, `offset` bytes below its environment, which may move to the heap */
    MARK_WORD,  /* at `place` */
    MARK_ENTRY, /* of the Array at `place`, `offset` bytes into its entries */
};

/* Where a request's object is kept. */
struct request_mark {
    uint64_t place;
    uint64_t offset;
    uint64_t iseq;              /* that the control frame runs */
    uint64_t top_frame_pointer; /* where the VM keeps the top frame of that frame's fiber */
    uint16_t kind;
    uint16_t under_zjit; /* see bpf/walk/frames/zjit.h */
    uint32_t build;      /* index into the `builds` map */
};

struct request_span {
    uint64_t id; /* see request_id; 0 outside any */
    uint64_t place;
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t skipped_before_ns; /* these two are from the thread's clock as it began */
    uint64_t skipped_waits_before;
};

struct request_clock {
    struct request_mark mark;
    struct request_span span;
    uint64_t object;
    uint32_t sampled; /* user space knows of it */
    uint32_t watched; /* one of its waits was */
};
