/* What the files of src/probe/ share. */
#pragma once

#include "loader/loader.h"

#include "programs.skel.h"

struct loader {
    struct programs *programs;
    struct ring_buffer *ring;
    struct cpu_clocks *clocks; /* NULL unless it is sampling */
    struct bpf_link *signal_hooks[2];
    struct bpf_link *hook;
    GThreadPool *detacher; /* made when first needed */
    gint links_in_removal;
    GAsyncQueue *spare_descriptors;
    GPtrArray *builds;
    uint32_t store_chunks;
    uint32_t most_heap_chunks;
    bool has_multi_links;
    bool exact;
    bool native;
    bool wall;
    uint32_t rate_hz;
    int cpus;
    record_handler handler;
    void *context;
    size_t drain_budget;
};

unsigned int loader_descriptors_to_come(const struct loader *loader); /* for the CPU clocks, until sampling starts */

/* Chooses how uprobes will be attached, which the kernel must know when it loads their program. */
void loader_prepare_uprobes(struct loader *loader);

void loader_size_heaps(struct loader *loader, const struct loader_options *options); /* before loading */
void loader_stock_chunks(struct loader *loader);                                     /* after it */
