/* What the kernel keeps of one process's allocations and of its tracked objects.
 *
 * The set of tracked objects is kept only in the kernel, and user space reads it when it writes a profile. So no record
 * is sent when an object dies, and none can be lost. An object names its stack and class by a key, `origin`, which user
 * space learns from a struct object_record. */
#pragma once

#include "shared/buffers.h"
#include "shared/records.h"
#include "shared/sampling/alloc_dealias.h"
#include "shared/sampling/budget.h"

enum {
    MAX_HEAPS = 1024, /* processes whose allocations are followed at once */
    MAX_POOLS = 16,   /* sizes of slot */
    MAX_PENDING = 16, /* threads that allocate in parallel */
    MAX_SPACES = 256, /* object spaces of Ractors that are in use at once, in all processes */
    WATCHED_SLOTS = 4,
    CHUNK_OBJECTS = 256,
    MAX_HEAP_CHUNKS = 512,
    STORE_CHUNKS = 1024, /* for all processes: 8 MiB of the kernel's memory */
    EXACT_STORE_CHUNKS = 4096,
    MOST_ALLOCATIONS_A_SAMPLE = 10000, /* while the overhead target can pay for that */
    FULL_DUTY = 1024,
    FORKS_BITS = 7,
};

/* Set by profilers/alloc/duty_cycle.h. The probe on refills is attached for one window of each cycle. */
struct allocation_pace {
    uint64_t window_start_ns; /* the last window's probe may still be attached before this */
    uint64_t window_end_ns;
    uint32_t window;     /* its number, from 1 */
    uint32_t scale;      /* an allocation in the window stands for scale / FULL_DUTY */
    uint32_t share_ppm;  /* of one core, for the samples of a process that always runs; 0 for no limit */
    uint32_t earned_ppm; /* what its samples get now */
    uint32_t most_ppm;   /* what they may get to stay under MOST_ALLOCATIONS_A_SAMPLE */
    uint32_t heaviest;   /* the most that a sample may stand for at this duty */
    uint32_t probed_pid; /* the process's own once it has uprobes; a forked child starts with its parent's */
    uint16_t duty;       /* the window's part of the cycle, of FULL_DUTY */
    bool young;          /* the program started during the recording, under 15 s ago */
    bool can_trace;      /* the kernel removes many uprobes at once, as a full trace needs */
};

struct tracked_object {
    uint64_t address;
    uint64_t origin;
    uint32_t weight; /* the objects that it stands for */
    uint32_t bytes;
    uint32_t birth;              /* the collections before it */
    uint32_t forks : FORKS_BITS; /* as in the heap_state of the process that allocated it */
    uint32_t in_window : 1;      /* as in struct pending_buffer */
    uint32_t thinnings : 5;      /* how often its chance of being here has been halved */
    uint32_t type : 5;
    uint32_t frozen : 1;
    uint32_t buffer : BUFFER_TAG_BITS; /* its buffer_tag if it was sampled for its buffer, and 0 if by count */
};

struct heap_chunk {
    struct tracked_object objects[CHUNK_OBJECTS];
};

/* A probe sees a slot before it is filled, so the class is read at the next trap. No sweep can come between. */
struct pending_object {
    uint64_t address;
    uint64_t stack_key;
    uint64_t place; /* as in struct object_record */
    uint32_t weight;
    uint32_t most_weight; /* as in struct object_record */
    uint8_t site;         /* these three are for shared/sampling/alloc_dealias.h */
    bool traced;
    uint64_t index;
};

/* A thread that runs in parallel must not report another's object, whose slot may not be filled yet. */
struct pending_claim {
    uint32_t claimants;
    uint32_t tid;
};

/* The sampler's state for one size of slot. A pool's counter is the VM's count of its allocations. */
struct pool_state {
    uint64_t allocated; /* its counter, the GC count and the window's number at its last refill */
    uint32_t collections;
    uint32_t window;
    uint64_t cycle_start; /* its counter at the last collection */
    int32_t until_sample; /* in 1/65536 of the interval */
    uint32_t carried;     /* weight that was too much for one sample */

    /* For a young program. Pools that share a counter use the first one's. */
    uint32_t counter_window; /* the window's number and the counter at their last refill */
    uint64_t counter;
    uint64_t unseen; /* allocations between windows that are in no weight yet */

    /* Ruby 3.2: random slots of the present page that were free at its refill. */
    uint64_t watched[WATCHED_SLOTS];
    uint32_t page_slots;
    uint32_t filled; /* page_slots for each of them that has been filled since */
};

/* Collections count from the end of their marking. */
struct gc_counts {
    uint64_t all;
    uint64_t major;
    uint64_t compactions;
};

/* The value of the `spaces` map: see bpf/alloc/spaces.h. */
struct space_state {
    uint64_t tag; /* of the image and the object space */
    uint64_t used_ns;
    struct gc_counts swept; /* its collections whose sweeps have begun */
    struct pool_state pools[MAX_POOLS];
};

struct object_counts {
    uint64_t allocated;
    uint64_t freed;
};

/* A forked child starts these from 0. */
struct heap_totals {
    uint64_t refills;      /* within windows, */
    uint64_t refilled;     /* and the allocations from their pages */
    uint64_t refill_ns;    /* the cost of the traps at refills, without their samples */
    uint64_t late_ns;      /* the part of it between windows, while the probe was being removed */
    uint64_t other_ns;     /* the cost of samples, other traps and collections */
    uint64_t buffer_ns;    /* the cost of the traps in malloc, with their samples */
    uint64_t unsent;       /* allocations whose samples did not fit in the ring */
    uint64_t reported;     /* objects */
    uint64_t missed;       /* the VM's count less those, at the latest collection */
    uint64_t allocated_at; /* the VM's count when these began */
};

/* The value of the `heaps` map, whose key is an image. */
struct heap_state {
    struct heap_totals totals;
    struct object_counts objects; /* at the latest sample or collection */
    struct gc_counts seen;        /* those that the set has followed */

    struct budget budget;         /* for samples, full traces and collections */
    uint64_t measured_ns;         /* when the old objects' sizes were last read */
    uint64_t first_allocated;     /* the VM's count when tracking began, in this process or an ancestor */
    uint64_t collected_allocated; /* and at the last collection since, or 0 */
    uint64_t collected_ns;
    uint64_t finished_ns;    /* when the VM began to be torn down, or the process ended; 0 before */
    uint64_t last_rss_bytes; /* then */
    uint32_t exits;
    uint32_t oom_victim;
    uint32_t forks; /* between the first process that was followed and this one */

    /* Once it has had several object spaces, `seen.all` counts the sweeps of them all. */
    uint32_t has_spaces;
    uint32_t missed_minors; /* these two are the sweeps since which the set has not been brought up to date */
    uint32_t missed_majors;

    uint32_t writers;
    uint32_t version; /* odd while objects are changing places */
    uint32_t count;
    uint32_t old_count; /* these come first, and only a major collection can free them */
    /* The others are all buffers of requests with outlasts_minors, which their tags tell from later ones. */
    uint32_t young_outlast_minors;
    uint32_t thinnings;
    uint32_t chunk_count;

    struct pending_object pending[MAX_PENDING];
    struct pending_claim claims[MAX_PENDING];
    struct pool_state pools[MAX_POOLS];
    struct dealias dealias;
    struct buffer_state buffers;
    uint16_t chunks[MAX_HEAP_CHUNKS];
};

/* How many of the set's first objects are known to be alive, when the VM's counts are `now`. A collection that no probe
 * saw may have freed the others. */
static inline uint32_t heap_certain_objects(const struct heap_state *heap, const struct gc_counts *now)
{
    if (heap->has_spaces)
        return heap->missed_majors ? 0 : heap->missed_minors ? heap->old_count : heap->count;
    if (now->major > heap->seen.major || now->compactions > heap->seen.compactions)
        return 0;
    return now->all > heap->seen.all && !heap->young_outlast_minors ? heap->old_count : heap->count;
}
