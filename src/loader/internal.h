/* What the files of src/loader/ share. */
#pragma once

#include "loader/loader.h"

#include "programs.skel.h"

struct loader {
    struct probe_settings settings;
    struct programs *programs;
    struct ring_buffer *ring;
    struct cpu_clocks *clocks;        /* NULL unless it is sampling */
    struct bpf_link *signal_delivery; /* the second link of on_signal; the skeleton owns all the others */
    GThreadPool *detacher;            /* made when first needed */
    gint links_in_removal;
    GAsyncQueue *spare_descriptors;
    struct uprobes *own_uprobes; /* by which traps were timed */
    bool has_timed_traps;
    gint removal_ns; /* the CPU time of the last link's */
    GPtrArray *builds;
    GArray *tids;            /* the keys of the `threads` map when it was last read whole, */
    uint64_t clocks_started; /* and the kernel's count before that */
    uint32_t store_chunks;
    uint32_t most_heap_chunks;
    bool has_multi_links;
    int cpus;
    record_handler handler;
    void *context;
    size_t bytes_to_drain;
};

unsigned int loader_descriptors_to_come(const struct loader *loader); /* for the CPU clocks, until sampling starts */

/* Chooses how uprobes will be attached, which the kernel must know when it loads their program. */
void loader_prepare_uprobes(struct loader *loader);

void loader_size_heaps(struct loader *loader, const struct probe_settings *options); /* before loading */
void loader_stock_chunks(struct loader *loader);                                     /* after it */
