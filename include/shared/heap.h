/* What the kernel keeps of one process's allocations and of its tracked objects.
 *
 * The set of tracked objects lives in the kernel alone, and user space reads it when it writes a profile. So no death
 * is ever sent, and none can be lost. An object names its stack and class by a key, its origin, which user space learns
 * from a struct object_record. */
#pragma once

#include "shared/balance.h"
#include "shared/records.h"

#include <stdbool.h>

enum {
    MAX_HEAPS = 1024, /* processes whose allocations are followed at once */
    MAX_POOLS = 16,   /* sizes of slot */
    MAX_PENDING = 16, /* threads that allocate in parallel */
    BALANCED_POOLS = 5,
    POOL_WITNESSES = 4,
    CHUNK_OBJECTS = 256,
    MAX_HEAP_CHUNKS = 512,
    STORE_CHUNKS = 1024, /* for all processes: 8 MiB of the kernel's memory */
    EXACT_STORE_CHUNKS = 4096,
    MOST_ALLOCATIONS_A_SAMPLE = 10000,
    FULL_DUTY = 1024,
};

/* The probe on refills is in for a part of the time, its duty, in windows that are placed at random. */
struct allocation_pace {
    uint64_t window_start_ns; /* the probe may still be in before it, from the last one */
    uint64_t window_end_ns;
    uint32_t window; /* numbers them */
    uint16_t duty;
    uint16_t earned;     /* the part of the share that it is given now, of FULL_DUTY */
    uint32_t scale;      /* how many allocations FULL_DUTY of those in the window stand for */
    uint16_t bursts;     /* can be had now: see profilers/alloc/full_trace_window.h */
    uint16_t young;      /* a program that has just started, whose whole profile may be these few seconds */
    uint64_t share_ppm;  /* of one core, for the samples; 0 for no limit */
    uint64_t probed_pid; /* the process's own once it has uprobes; a forked child starts with its parent's */
};

struct tracked_object {
    uint64_t address;
    uint64_t origin;
    uint32_t weight; /* the objects that it stands for */
    uint32_t bytes;
    uint32_t birth;    /* the collections before it */
    uint8_t thinnings; /* how often its chance of being here has been halved */
    uint8_t type;
    uint8_t frozen;
    uint8_t forks; /* as in the heap_state of the process that allocated it */
};

struct heap_chunk {
    struct tracked_object objects[CHUNK_OBJECTS];
};

/* A probe sees a slot before it is filled, so the class is read at the next hit. No sweep can come between. */
struct pending_object {
    uint64_t address;
    uint64_t stack_key;
    uint32_t weight;    /* 0 if only its site is wanted */
    uint32_t turn : 21; /* these three are for shared/balance.h */
    uint32_t balance : 3;
    uint32_t site : 8;
    uint64_t place; /* as in struct object_record */
};

/* A thread that runs in parallel must not report another's object, whose slot may not be filled yet. */
struct pending_claim {
    uint32_t claimants;
    uint32_t tid;
};

struct pool_notes {
    uint64_t allocated; /* these three are from its last refill */
    uint32_t collections;
    uint32_t window;
    uint32_t carried;        /* allocations that were too many for a sample */
    int32_t owed;            /* what the balance has put off, or brought forward, while it knew of no pattern */
    uint32_t page_slots;     /* these two are for Rubies that keep no count for each pool */
    uint32_t counter_window; /* these three are in the first of the pools that share a counter: */
    uint64_t counter;        /* as it stood at their last refill, */
    uint64_t unseen;         /* and the allocations between windows that no refill has answered for yet */
    uint64_t cycle_start;    /* its counter at the last collection */
    uint64_t witnesses[POOL_WITNESSES];
};

/* Collections count from the end of their marking. */
struct gc_counts {
    uint64_t all;
    uint64_t major;
    uint64_t compactions;
};

struct object_counts {
    uint64_t allocated;
    uint64_t freed;
};

/* Totals, which a forked child starts afresh. */
struct heap_tally {
    uint64_t traps;
    uint64_t refills;      /* those within a window, */
    uint64_t refilled;     /* and the allocations from their pages */
    uint64_t written_off;  /* allocations of patterns that ended before a burst had paid for them */
    uint64_t passing_ns;   /* in those that took no sample */
    uint64_t cost_ns;      /* of samples and collections */
    uint64_t unsent;       /* allocations whose samples did not fit in the ring */
    uint64_t reported;     /* objects */
    uint64_t missed;       /* the VM's count less those, at the latest collection */
    uint64_t allocated_at; /* the VM's count when these began */
};

/* The value of the `heaps` map, whose key is an image. */
struct heap_state {
    struct heap_tally tally;
    struct object_counts objects; /* at the latest sample or collection */
    struct gc_counts seen;        /* those that the set has followed */

    uint64_t debt_ns; /* what samples have cost beyond their share; the more, the rarer they become */
    uint64_t debt_at_ns;
    int64_t until_sample;
    uint64_t caller;              /* one more than the balance that awaits a burst, or 0 */
    uint64_t measured_ns;         /* when the old objects last were */
    uint64_t first_allocated;     /* the VM's count when tracking began, in this process or an ancestor */
    uint64_t collected_allocated; /* and at the last collection since, or 0 */
    uint64_t collected_ns;
    uint64_t finished_ns;
    uint64_t last_rss_bytes; /* as it finished */
    uint32_t finished;       /* the VM is being torn down, or is gone */
    uint32_t exits;
    uint32_t oom_victim;
    uint32_t forks; /* between the first process that was followed and this one */

    uint32_t writers;
    uint32_t version; /* odd while objects are changing places */
    uint32_t count;
    uint32_t old_count; /* these come first, and only a major collection can free them */
    uint32_t thinnings;
    uint32_t chunk_count;

    struct pending_object pending[MAX_PENDING];
    struct pending_claim claims[MAX_PENDING];
    struct pool_notes pools[MAX_POOLS];
    struct balance balances[BALANCED_POOLS];
    uint16_t chunks[MAX_HEAP_CHUNKS];
};

/* The allocations that patterns have kept from their refills, and that no burst has paid for. */
static inline uint64_t heap_unpaid(const struct heap_state *heap)
{
    uint64_t unpaid = heap->tally.written_off;
    for (uint32_t index = 0; index < BALANCED_POOLS; index++)
        unpaid += balance_withheld(&heap->balances[index]);
    return unpaid;
}

/* How many of the set's first objects are still certain, when the VM has come to `now`. What a collection that was
 * not followed may have freed is given up. */
static inline uint32_t heap_certain_objects(const struct heap_state *heap, const struct gc_counts *now)
{
    if (now->major > heap->seen.major || now->compactions > heap->seen.compactions)
        return 0;
    return now->all > heap->seen.all ? heap->old_count : heap->count;
}
