/* The names of sample types and labels. They are those of Datadog's Ruby profiler, and a promise to users. */
#pragma once

#include <stdbool.h>

#define TYPE_CPU_TIME "cpu-time"
#define TYPE_CPU_SAMPLES "cpu-samples"
#define TYPE_WALL_TIME "wall-time"
#define TYPE_WAIT_COUNT "wait-count"
#define TYPE_ALLOCATIONS "alloc-samples"
#define TYPE_ALLOCATION_SAMPLES "alloc-samples-unscaled"
#define TYPE_ALLOCATED_BYTES "alloc-size"
#define TYPE_LIVE_OBJECTS "heap-live-samples"
#define TYPE_LIVE_BYTES "heap-live-size"
#define TYPE_RSS_GROWTH "rss-growth"
#define TYPE_HEAP_OBJECTS "heap-objects"
#define TYPE_HEAP_BYTES "heap-size"
#define TYPE_TIMELINE "timeline"

#define ALLOCATION_TYPES_PREFIX "alloc-"
#define WHOLE_HEAP_TYPES ((const char *const[]){TYPE_HEAP_OBJECTS, TYPE_HEAP_BYTES, NULL})
#define HEAP_TYPES_PREFIX "heap-live-"

#define LABEL_PID "pid"
#define LABEL_PROCESS_NAME "process name"
#define LABEL_CONTAINER_ID "container id"
#define LABEL_THREAD_ID "thread id"
#define FIBERS_ID_PREFIX "fibers-" /* before a thread's id, for the fibers that its scheduler has parked */
#define LABEL_THREAD_NAME "thread name"
#define LABEL_STATE "state"
#define LABEL_GVL_HOLDER "gvl holder"
#define LABEL_PEER "peer"
#define LABEL_SQL "sql"
#define LABEL_ACTIVITY "activity" /* never recorded: activities_as_label adds it */
#define LABEL_POLLED "polled"
#define LABEL_EVENT "event"
#define LABEL_GC_CAUSE "gc cause"
#define LABEL_GC_TYPE "gc type"
#define LABEL_GC_REASON "gc reason"
#define LABEL_CLASS "allocation class"
#define LABEL_VM_TYPE "ruby vm type"
#define LABEL_AGE "gc gen age"
#define LABEL_PAGE "page"
#define LABEL_END_TIMESTAMP "end_timestamp_ns"
#define LABEL_SPAN_ID "span id"
#define LABEL_ROOT_SPAN_ID "local root span id"
#define LABEL_TRACE_ID "trace id"
#define LABEL_ENDPOINT "trace endpoint"
#define LABEL_REQUEST_ID "request id"
#define LABEL_REQUEST_MS "request ms"

#define NATIVE_THREAD_NAME "(Unnamed thread from native code)"

#define EVENT_GC "gc"

#define PAGE_TEXT_NEW "new"
#define PAGE_TEXT_COPIED "copied"

#define STATE_TEXT_HAD_CPU "had cpu"
#define STATE_TEXT_WAITING_FOR_GVL "waiting for gvl"
#define STATE_TEXT_WAITING_FOR_CPU "waiting for cpu"
#define STATE_TEXT_SLEEPING "sleeping"
#define STATE_TEXT_WAITING "waiting"
#define STATE_TEXT_BLOCKED "blocked"
#define STATE_TEXT_NETWORK "network"
#define STATE_TEXT_DISK "disk"
#define STATE_TEXT_UNKNOWN "unknown"

#define FRAME_GARBAGE_COLLECTION "Garbage Collection"
#define FRAME_NATIVE "In native code"
#define FRAME_UNKNOWN "Unknown Frame"
#define FRAME_TRUNCATED "Truncated Frames"
#define FRAME_LOST "Lost Samples"
#define FRAME_SKIPPED "Skipped Samples"
#define FRAME_STACKLESS_PAGES "Pages Without a Stack"
#define FRAME_NATIVE_GAP "Unknown Native Frames"
#define FRAME_KERNEL "In the kernel"
#define FRAME_ELEMENT "[]" /* these two are in the paths of a heap */
#define FRAME_NATIVE_HOLDER "(native code)"
#define FILE_KERNEL "[kernel]"
#define FILE_VDSO "[vdso]"

/* The label that "thread", "class", "process", "container" or "endpoint" is short for, or else the name itself. */
const char *label_in_full(const char *name);

/* Whether the profiler gives a label of this name, or of one that this is short for, in any letter case. */
bool label_is_built_in(const char *name);

/* Whether a type is what a process holds at a profile's end, so that its later profile replaces it. */
bool type_is_held_memory(const char *type);

/* Whether a thread in this state has work to do: it runs, or lacks only a CPU or the GVL. */
bool state_is_runnable(const char *state);
