/* Page faults come to the CPU sampler's program, so that the walker is verified once for both. bpf/rss/ has the
 * functions that are only declared here. */
#pragma once

#include "core/interruption.h"
#include "core/sample.h"
#include "shared/sampling/pages.h"

enum {
    CHOICE_LEVEL_SHIFT = 8
};

/* Most faults come in runs of neighbouring pages. This is a CPU's latest. */
struct fault_run {
    uint64_t last_page;
    uint64_t sampled_page; /* of the block that it is in */
    uint64_t level;        /* of that block */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct fault_run);
} fault_runs __weak SEC(".maps");

/* The event of page faults has a period of 1, and the CPU clock's is in nanoseconds. */
static __always_inline bool is_fault(const struct perf_sample *context)
{
    return settings.faults && context->period == 1;
}

static __always_inline struct fault_run *fault_run(void)
{
    uint32_t only = 0;
    return bpf_map_lookup_elem(&fault_runs, &only);
}

static __always_inline bool is_in_block_of_run(const struct fault_run *run, uint64_t page)
{
    return (page ^ run->sampled_page) >> run->level == 0;
}

uint32_t fault_examine(uint64_t page, uint32_t follows);

/* 0 unless the current task's stack is wanted. Otherwise enum fault_flags, with the level above them. It runs at every
 * fault on the host, and most of them make no call. */
static __always_inline uint32_t fault_choose(uint64_t address)
{
    struct fault_run *run = fault_run();
    if (!run)
        return 0;
    uint64_t page = address >> settings.page_shift;
    bool follows = (page == run->last_page + 1 || page == run->last_page - 1) && same_region(page, run->last_page);
    run->last_page = page;
    return follows && is_in_block_of_run(run, page) && page != run->sampled_page ? 0 : fault_examine(page, follows);
}

/* Completes the walk's sample, once it has its stack, and pays for it. */
int fault_describe(walk_ref ref, uint64_t address, uint32_t choice);

/* As fault_choose, for the range from that address that the current system call makes resident. */
uint32_t fault_choose_range(uint64_t address, uint32_t flag);

/* For a tick: the start of the range that the current task is in the midst of making resident, or 0. */
uint64_t fault_find_range(void);

static __always_inline void fault_sample(walk_ref ref, uint64_t address, uint32_t choice)
{
    int begun = sample_begin(ref, current_pid(), RECORD_FAULT);
    struct walk *walk = walk_of(ref);
    if (begun == SAMPLE_NOT_BEGUN || !walk)
        return;
    if (begun == SAMPLE_OF_RUBY_THREAD)
        sample_interrupted_thread(ref, walk);
    fault_describe(ref, address, choice);
    sample_send(ref);
}
