/* All that differs between the walker in BPF and the walker in user space. */
#pragma once

#ifdef __bpf__
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "shared/walk.h"

/* WALKS_A_CPU for each CPU. A per-CPU array cannot hold a value this large. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct walk);
} walks __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct cache_bucket);
} frame_cache __weak SEC(".maps");

extern const volatile uint32_t frame_cache_buckets; /* a power of two, which user space sets */

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WALK_HOT_TABLES);
    __type(key, uint32_t);
    __type(value, struct hot_table);
} hot_tables __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct label_program);
} label_programs __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, UNNAMED_TABLES);
    __type(key, uint32_t);
    __type(value, struct unnamed_requests);
} unnamed_tables __weak SEC(".maps");

/* Keeps the compiler from inlining a step, which would have the verifier check it anew at each call. For the same
 * reason, one that only its own file calls is global too. */
#define WALK_STEP __attribute__((noinline))
#define WALK_LOCAL_STEP WALK_STEP

static __always_inline struct walk *walk_of(walk_ref ref)
{
    return bpf_map_lookup_elem(&walks, &ref);
}

/* The same for the first line of a step, which is only ever given a valid ref. The verifier cannot know that, and wants
 * a way out for NULL: this has the step return 0 there. */
static __always_inline struct walk *step_walk(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    __asm__ volatile("if %0 != 0 goto +2; r0 = 0; exit" : "+r"(walk));
    return walk;
}

/* On failure the buffer is zeroed, and the result is not 0. */
static __always_inline uint32_t platform_read(struct walk *walk, uint64_t address, void *buffer, uint32_t size)
{
    (void)walk;
    return (uint32_t)bpf_probe_read_user(buffer, size, (const void *)address);
}

static __always_inline uint64_t platform_time_ns(void)
{
    return bpf_ktime_get_ns();
}

static __always_inline struct cache_bucket *platform_bucket(struct walk *walk, uint64_t key)
{
    (void)walk;
    uint32_t index = (uint32_t)(key >> 32) & (frame_cache_buckets - 1);
    return bpf_map_lookup_elem(&frame_cache, &index);
}

static __always_inline struct hot_table *platform_hot_table(struct walk *walk)
{
    uint32_t index = (uint32_t)(walk->salt >> 32) % WALK_HOT_TABLES;
    return bpf_map_lookup_elem(&hot_tables, &index);
}

static __always_inline const struct label_program *platform_label_program(struct walk *walk)
{
    (void)walk;
    uint32_t index = 0;
    return bpf_map_lookup_elem(&label_programs, &index);
}

static __always_inline struct unnamed_requests *platform_unnamed_requests(struct walk *walk)
{
    uint32_t index = (uint32_t)(walk->salt >> 32) % UNNAMED_TABLES;
    return bpf_map_lookup_elem(&unnamed_tables, &index);
}

/* The verifier allows this on x86-64 and arm64, where the compiler would read byte by byte. */
static __always_inline uint64_t unaligned_word(const uint8_t *bytes)
{
    return *(const uint64_t *)(const void *)bytes;
}

/* Hides a value's range from the compiler, so that it keeps the check that the verifier needs to see. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#else
#include "shared/walk.h"

#include <stddef.h>

#define WALK_STEP
#define WALK_LOCAL_STEP static
#define OPAQUE(value) ((void)(value))

static inline struct walk *step_walk(walk_ref ref)
{
    return ref;
}

/* As above. src/ruby/vm/walker.c defines them. */
uint32_t platform_read(struct walk *walk, uint64_t address, void *buffer, uint32_t size);
uint64_t platform_time_ns(void);
struct cache_bucket *platform_bucket(struct walk *walk, uint64_t key);
struct hot_table *platform_hot_table(struct walk *walk);
const struct label_program *platform_label_program(struct walk *walk);
struct unnamed_requests *platform_unnamed_requests(struct walk *walk);

static inline uint64_t unaligned_word(const uint8_t *bytes)
{
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof(word));
    return word;
}
#endif

/* Sends the first `size` bytes of the description to user space. The program that links the walker defines it. */
int platform_emit(walk_ref ref, uint64_t size, uint32_t urgent);

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define WALK_ON_ARM64 1
#else
#define WALK_ON_ARM64 0
#endif

#define WALK_INLINE static inline __attribute__((always_inline))

/* A sample's code is cold, and costs by the cache line. These move what it seldom runs out of the way. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define USUALLY(condition) __builtin_expect(!!(condition), 1)

/* BPF has no such instruction, but the CPU does not wait for a load whose result is not used. */
WALK_INLINE void prefetch(const void *address)
{
    (void)*(const volatile uint8_t *)address;
}
