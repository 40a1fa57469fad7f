/* Sending records. A wake-up costs the target more than a sample does, so user space is woken only when the ring
 * is filling, or when a record cannot wait for its next visit. */
#pragma once

#include "core/maps.h"

static __always_inline bool ring_write(void *record, uint64_t size, bool wake)
{
    return bpf_ringbuf_output(&ring, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline uint64_t ring_used(void)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* Samples and descriptions leave the last eighth of the ring to process events, which later records depend on. */
static __always_inline bool ring_has_room(uint64_t used, uint64_t size)
{
    return used + size <= settings.ring_bytes - settings.ring_bytes / 8;
}

static __always_inline bool ring_send(void *record, uint64_t size, bool urgent)
{
    uint64_t used = ring_used();
    return ring_has_room(used, size) && ring_write(record, size, urgent || used > settings.wake_bytes);
}

static __always_inline struct process_record process_record_of(uint32_t kind, const struct process_entry *entry)
{
    return (struct process_record){
        .header = {.image = entry->image, .kind = kind},
        .time_ns = clock_now(),
        .state = entry->state,
        .followed = entry->followed,
    };
}

/* For the beginnings and ends of processes and threads. */
static __always_inline void ring_send_vital(void *record, uint64_t size, bool urgent)
{
    bool filling = ring_used() > settings.wake_bytes;
    if (!ring_write(record, size, urgent || filling))
        __sync_fetch_and_add(&state.lost_events, 1);
}
