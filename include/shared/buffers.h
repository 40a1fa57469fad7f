/* Large buffers, which are sampled by their bytes: a sample by count would seldom meet the objects that own them.
 *
 * Uprobes stand on the branches that only large requests take in the process's malloc. A sampled request gets the Ruby
 * stack. The result cannot be seen without a uretprobe, but the object that will own it is in a register or near the
 * top of the machine stack, as the collector needs it to be. So the objects there are noted, and at a later trap the
 * owner is the one whose buffer has changed. If one request passes several probes, the last one stands. */
#pragma once

#include "shared/layout.h"
#include "shared/sampling/budget.h"

enum {
    LARGE_OBJECT_BYTES = 16384, /* with its slot */
    MAX_MALLOC_SITES = 24,
    MAX_OWNER_CANDIDATES = 16,
    RECENT_BUFFERS = 16,
    RECENT_SIZES = 16,
    CALLER_BUCKETS = 128,
    SWEEPS_UNSEEN = 1000,
    BUFFER_TAG_BITS = 13,
    SLOT_DIGEST_BITS = 30,
};

/* Each has a duty cycle of its own, so that a flood of smaller requests does not hide the rare ones. */
enum malloc_tier {
    TIER_HUGE,  /* from 44 or 160 KiB, where the allocator has such a branch */
    TIER_LARGE, /* the other large requests; with no such branch, the entries of malloc and realloc */
    TIER_GROWN, /* realloc's entry, for a buffer that grows in place and passes neither branch */
    MALLOC_TIERS
};

struct malloc_site {
    uint64_t address;
    uint32_t most_bytes; /* a larger request goes on to a site of TIER_HUGE; 0 for no limit */
    uint16_t tier;
    uint8_t size_register; /* has the request's size, to within a header; numbered as in struct interruption */
    uint8_t trap;          /* enum trap_kind */
};

struct malloc_window {
    uint16_t is_open; /* the probe is attached a little earlier, and stays a little longer */
    uint16_t duty;    /* of FULL_DUTY */
    uint32_t scale;   /* as in struct allocation_pace */
};

/* The value of the `malloc_plans` map, whose key is an image. Only user space writes it. */
struct malloc_plan {
    struct malloc_site sites[MAX_MALLOC_SITES];
    struct malloc_window windows[MALLOC_TIERS];
    uint32_t share_ppm; /* these three are for the samples, as in struct allocation_pace */
    uint32_t earned_ppm;
    uint32_t most_ppm;
    uint32_t skips_minors; /* minor collections may pass unseen: see profilers/alloc/gc_storm.h */
};

/* An object, and the buffer that it had or shared when the request was made. */
struct owner_candidate {
    uint64_t address;
    uint64_t buffer;
    uint32_t bytes;
    uint32_t has_own_buffer : 1;
    uint32_t was_empty : 1;             /* the word after its class, a length or a first entry, was 0 */
    uint32_t digest : SLOT_DIGEST_BITS; /* of its slot */
};

/* A sampled request whose owner is not known yet. */
struct pending_buffer {
    uint64_t stack_key;
    uint64_t time_ns;
    uint64_t request_bytes;
    uint32_t weight;
    uint8_t tier;
    bool in_extension;    /* the top frame was a C method that is not Ruby's own */
    bool in_window;       /* its tier had less than the full duty */
    bool outlasts_minors; /* it was made outside a window while the plan skips them */
    uint32_t sweeps;      /* that have begun since, or SWEEPS_UNSEEN */
    uint32_t count;       /* 0 if there is no request */
    struct owner_candidate candidates[MAX_OWNER_CANDIDATES];
};

/* How many samples in a row of requests for this size have had no owner. */
struct ownerless_size {
    uint32_t bytes;
    uint32_t samples;
};

/* The recent requests in windows, by a hash of the Ruby code that made them. */
struct recent_callers {
    uint64_t context; /* the execution context of the last sample, whose frames are taken for the caller's */
    uint64_t total;
    uint16_t requests[CALLER_BUCKETS];
};

struct buffer_state {
    struct budget budget;    /* for the samples */
    uint64_t interval_bytes; /* at the last request */
    uint64_t trap_ns[MALLOC_TIERS];
    uint64_t late_ns[MALLOC_TIERS];  /* as in struct heap_totals */
    uint64_t taken_ns[MALLOC_TIERS]; /* from the process, by the traps and samples in windows */
    uint64_t writers;
    struct pending_buffer pending;
    struct ownerless_size ownerless[RECENT_SIZES];
    struct recent_callers callers;
    uint64_t tracked[RECENT_BUFFERS]; /* hashes of an owner and its buffer, which were tracked with a weight of 1 */
};

/* Tells a tracked buffer from the later ones of its owner. It is never 0. */
static inline uint32_t buffer_tag(uint64_t buffer)
{
    return (uint32_t)(buffer * 0x9e3779b97f4a7c15ULL >> 32) % ((1U << BUFFER_TAG_BITS) - 1) + 1;
}

/* Whether what such an object owns is one buffer, or mostly so. */
static inline bool type_has_buffer(const struct ruby_layout *layout, uint32_t type)
{
    return type == layout->type_string || type == layout->type_array || type == layout->type_hash ||
           type == layout->type_struct || type == layout->type_bignum ||
           (type == layout->type_data && layout_has(layout->set_entries));
}
