/* The maps and variables that the programs share. Each is weak, and the linker merges the copies. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "shared/control.h"
#include "shared/sites.h"
#include "walk/platform.h"

/* User space sets the size of those that have none here. */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, uint32_t);
    __type(value, struct process_entry);
} processes __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_BUILDS);
    __type(key, uint32_t);
    __type(value, struct ruby_build);
} builds __weak SEC(".maps");

/* Samples that did not fit in the ring, by image. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, struct image_id);
    __type(value, uint64_t);
} losses __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, uint32_t);
    __type(value, struct thread_entry);
} threads __weak SEC(".maps");

/* By tid, the number of a skipped wait whose stack has been taken after all. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, uint32_t);
    __type(value, uint32_t);
} backfilled __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, uint64_t);
    __type(value, struct site);
} sites __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct image_id);
    __type(value, struct heap_state);
} heaps __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct image_id);
    __type(value, struct malloc_plan);
} malloc_plans __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct heap_chunk);
} heap_chunks __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct space_state);
} spaces __weak SEC(".maps");

/* The numbers of the chunks that no heap has. */
struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __type(value, uint32_t);
} spare_chunks __weak SEC(".maps");

extern const volatile struct probe_settings settings;
extern struct probe_state state;

static __always_inline uint64_t clock_now(void)
{
    return bpf_ktime_get_ns() + (uint64_t)settings.clock_offset_ns;
}

/* For the CPU clock and the scheduler hook, which both run with interrupts off. */
static __always_inline walk_ref walk_for_interrupts(void)
{
    return bpf_get_smp_processor_id() * WALKS_A_CPU;
}

#define NO_WALK (~0U)

/* For the programs that can be interrupted or preempted, though not moved to another CPU. It may give NO_WALK. */
walk_ref walk_claim(void);

static __always_inline void walk_release(struct walk *walk)
{
    __sync_fetch_and_add(&walk->owner.busy, -1U);
}
