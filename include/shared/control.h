/* The maps through which user space steers the BPF programs, and reads what they dropped. */
#pragma once

#include "shared/heap.h"
#include "shared/records.h"
#include "shared/sampling/budget.h"
#include "shared/traps.h"

enum {
    MAX_PROCESSES = 32768,
    MAX_THREADS = 32768,
    MAX_BUILDS = 1024, /* Ruby binaries in use, each counted once for each user and container */
    MAX_SITES = 8192,  /* in all of them */
    WALKS_A_CPU = 4, /* one for the programs that run with interrupts off, and three for those that can be preempted */
};

enum process_state {
    PROCESS_UNEXAMINED, /* not examined yet: its samples are counted, but not walked */
    PROCESS_IGNORED,    /* not Ruby, not supported, or not a target */
    PROCESS_RUBY,
    PROCESS_EXCLUDED, /* a Ruby that the agent leaves out: it is not sampled, but its forks are reported */
};

enum {
    WAIT_WINDOW_NS = 250 * 1000 * 1000,    /* in which waits are counted against their budget */
    THREAD_WINDOW_NS = 2000 * 1000 * 1000, /* in which each thread has a few waits watched, whatever the budget */
    LONG_WAIT_NS = 50 * 1000 * 1000,       /* after which user space takes the stack of a wait that was skipped */
    GC_MERGE_NS = 10 * 1000 * 1000,        /* steps that end within this of a first are one event */
};

/* What the governor sets for a process. A forked child starts with its parent's. */
struct pace {
    uint32_t stride;          /* one tick of the CPU clock in this many is sampled */
    uint32_t wait_budget;     /* stacks of waits in a window; 0 for all */
    uint32_t polled;          /* the scheduler hook leaves it alone */
    uint32_t fault_share_ppm; /* of one core, for the stacks of page faults; 0 is no limit */
    struct allocation_pace allocations;
};

/* The programs' own notes on a process. They start as zeros, and a race that loses one costs only precision. */
struct process_notes {
    uint64_t title_key;
    uint64_t title_until_ns;
    uint64_t environment_stamp; /* as last reported */
    uint64_t environment_until_ns;
    uint64_t wait_window;
    uint64_t files;      /* the kernel's address of its table of descriptors */
    uint64_t code_pages; /* with --native, as user space was last woken for; not again before the time that follows */
    uint64_t code_quiet_until_ns;
    uint64_t gc_start_ns; /* of the pause in progress */
    uint64_t gc_event_ns; /* when the first step of the open event ended */
    uint32_t gc_event_tid;
    uint32_t gc_event_major;
    uint32_t gc_traps;
    uint32_t ticks;
    uint32_t ticks_due;
    uint32_t waits[2]; /* in this window and the last */
    uint32_t strata[2];
    uint32_t forks;
    uint32_t parent_pid; /* if it was seen to be forked */
    struct budget fault_budget;
    uint32_t seen; /* SAMPLE_HAS_SHARED_THREADS and SAMPLE_HAS_SCHEDULER, once user space has been woken for them */
    uint32_t lacks_clocks; /* a thread found no room in the `threads` map */
};

/* The value of the `processes` map, whose key is a pid in the profiler's PID namespace. bpf/core/processes/updates.c
 * says who may write each field. */
struct process_entry {
    struct image_id image;
    uint64_t bias;           /* of the Ruby binary */
    uint64_t code_pages;     /* an ignored process is reported again when its executable mappings change, */
    uint64_t quiet_until_ns; /* but not before this */
    uint32_t state;
    uint16_t build;   /* index into the `builds` map */
    uint8_t followed; /* it is a target, and so are its children */
    uint8_t executed; /* the image began with an exec, whose record a tick may overtake or a full ring drop */
    struct pace pace;
    struct process_notes notes;
};

/* The value of the `threads` map, whose key is a tid in the profiler's PID namespace. */
struct thread_entry {
    struct image_id image;
    struct thread_clock clock;
    struct request_clock request;
    uint64_t run_delay_ns;  /* the kernel's count when it last left a CPU */
    uint64_t last_wait_ns;  /* the length of a watched wait whose delay is not known yet */
    uint64_t depth;         /* of the native stack, at its latest wait */
    uint64_t lengthy_depth; /* the same at the last wait that was lengthy, until one there has been watched */
    uint64_t watched_depth; /* these three are for bpf/core/threads/handover.h */
    uint32_t in_ruby;
    uint32_t serves_ruby;
    uint32_t wait_window; /* of THREAD_WINDOW_NS, with its waits in that one and the one before */
    uint32_t waits[2];
    uint32_t tid;
};

/* Fixed before the programs are loaded. */
struct probe_settings {
    /* Of the host. */
    int64_t clock_offset_ns; /* of the profiler's time namespace */
    uint32_t pid_namespace;  /* the inode of the profiler's */
    uint32_t own_pid;
    uint32_t ring_bytes;
    uint32_t wake_bytes; /* user space is woken when more of the ring is in use */
    uint32_t page_bytes;
    uint64_t page_shift; /* its logarithm */

    /* Of the recording. */
    uint64_t gvl_backfill_ns; /* a skipped wait for the GVL has its stack taken from this age */
    uint64_t page_salt;       /* see shared/sampling/pages.h; set by the loader */
    uint32_t rate_hz;
    uint32_t discover_processes; /* processes without an entry may be targets too */
    uint32_t max_frames;
    uint32_t ticks; /* are walked, and not only used to find processes */
    uint32_t wall;
    uint32_t time_gc;
    uint32_t allocations;
    uint32_t exact;      /* every allocation is a sample */
    uint32_t heap_every; /* one sampled object in this many is tracked; 0 for none */
    uint32_t heap_sizes;
    uint32_t faults;
    uint32_t native;
    uint32_t tracers; /* enum tracers */
};

/* Shared memory, while the programs run. */
struct probe_state {
    uint64_t key_salt;          /* user space changes it to have everything described afresh */
    uint64_t lost_samples;      /* the ring buffer was full; the `losses` map splits this by image */
    uint64_t lost_events;       /* forks, execs and exits, likewise */
    uint64_t lost_unexamined;   /* ticks in processes that were not examined in time */
    uint64_t lost_processes;    /* the `processes` map was full */
    uint64_t lost_threads;      /* the `threads` map was full */
    uint64_t lost_details;      /* waits and GC steps that did not fit in the ring */
    uint64_t lost_allocations;  /* sampled, but not sent */
    uint64_t lost_objects;      /* tracked, or due to be, and given up */
    uint64_t lost_faults;       /* page faults and moves that did not fit in the ring */
    uint64_t thinnings;         /* of a full set of tracked objects */
    uint64_t origin_generation; /* user space raises it to have the stacks of allocations sent afresh */
    uint64_t clocks_started;    /* raised after each new entry in the `threads` map */
    uint32_t chunks_a_heap;     /* set by user space */
    uint32_t skipped_waits;     /* set by the hook, and cleared by user space */
    uint32_t pid_level;         /* depth of the profiler's PID namespace, once a task inside it was met */
    uint32_t has_heap_forks;    /* a process whose allocations are followed has forked */
    struct probe_costs costs;
};
