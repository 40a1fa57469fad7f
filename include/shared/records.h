/* The records that the walker and the BPF programs send to user space.
 *
 * A sample holds no text, only 64-bit keys. The first time the walker meets a key it copies what names it into a
 * description, which reaches user space before the sample does. So a name outlives its code and its process. */
#pragma once

#include "shared/lines.h"
#include "shared/waits/descriptors.h"
#include "shared/waits/request_clock.h"

#include <stdbool.h>
#include <stdint.h>

enum record_kind {
    /* struct sample_record */
    RECORD_CPU = 1,
    RECORD_WAIT,       /* a thread has gone to sleep */
    RECORD_ALLOCATION, /* a stack for the objects that follow */
    RECORD_LAST,       /* a signal is ending the process */
    RECORD_FAULT,      /* a page is about to be mapped or copied */
    RECORD_GC,         /* the stack for the steps that follow */
    /* struct description */
    RECORD_FRAME,
    RECORD_THREAD,
    RECORD_CLASS,
    RECORD_ENDPOINT,
    RECORD_LABEL, /* a value that a rule has found */
    RECORD_TITLE,
    RECORD_IDENTITY, /* struct identity_record */
    /* struct process_record */
    RECORD_UNEXAMINED, /* a CPU sample of a process that has not been recognised */
    RECORD_FORK,       /* about the child */
    RECORD_EXEC,       /* about the new image */
    RECORD_EXIT,

    RECORD_THREAD_END, /* struct thread_end_record */
    RECORD_GVL_QUEUE,  /* struct queue_record */
    RECORD_GC_STEP,    /* struct gc_step_record */
    RECORD_OBJECT,     /* struct object_record */
    RECORD_MOVE,       /* struct move_record */
    RECORD_REQUEST,    /* struct request_record */
};

/* One program running in one process. A pid alone will not do: exec keeps it, and the kernel reuses it. */
struct image_id {
    uint64_t born_ns; /* CLOCK_MONOTONIC at its fork, its exec, or when it was first met */
    uint32_t pid;     /* in the profiler's PID namespace */
    uint32_t zero;
};

static inline bool same_image(const struct image_id *one, const struct image_id *other)
{
    return one->pid == other->pid && one->born_ns == other->born_ns;
}

struct record_header {
    struct image_id image;
    uint32_t kind;
    uint32_t tid; /* in the profiler's PID namespace */
};

struct process_record {
    struct record_header header;
    uint64_t time_ns;
    struct image_id parent; /* RECORD_FORK */
    uint32_t state;         /* these two are from its struct process_entry, as it stood then */
    uint32_t followed;
    uint32_t status; /* RECORD_EXIT: as wait(2) gives it */
    uint32_t oom_victim;
    uint32_t ticks_left; /* RECORD_EXEC, RECORD_EXIT: what the governor passed over after the old image's last sample */
    uint32_t zero;
};

/* Keys that stand for no description. */
enum {
    KEY_NONE = 0,
    KEY_UNKNOWN = 1, /* a frame that could not be read */
    KEY_GAP = 2,     /* frames passed over between the leaf's end of a deep stack and its root's */
};

enum {
    FEWEST_FRAMES = 5, /* the range of --max-frames */
    MOST_FRAMES = 3000,
    SAMPLE_MAX_KEYS = 4096, /* with the margin that the walker keeps near the root */
};

enum sample_flags {
    SAMPLE_TOP_IS_VISIBLE = 1 << 0,     /* keys[0] is the top control frame, and not one below it */
    SAMPLE_UNREADABLE = 1 << 1,         /* the VM's own structures could not be read */
    SAMPLE_HAS_SHARED_THREADS = 1 << 2, /* the process has begun to use M:N threads */
    SAMPLE_HOLDS_GVL = 1 << 3,
    SAMPLE_GOT_SIGNAL = 1 << 4, /* RECORD_LAST: the signal was sent or delivered on this thread */
    SAMPLE_AFTER_SEGV = 1 << 5, /* and it was in its handler of that signal */
    SAMPLE_AFTER_BUS = 1 << 6,
    SAMPLE_BEYOND_BUDGET = 1 << 7, /* RECORD_WAIT: its thread needed it, at better odds than the budget gave */
    SAMPLE_WANTS_NATIVE = 1 << 8,
    SAMPLE_HAS_SCHEDULER = 1 << 9, /* its thread has a fiber scheduler */
    SAMPLE_IS_URGENT = 1 << 10,    /* user space is woken for it */
};

/* The general registers, in the order of the kernel's pt_regs. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define GENERAL_REGISTERS 15 /* r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi */
#else
#define GENERAL_REGISTERS 31
#endif

/* Where the interrupted code stood, which tells whether its top frame was still being pushed. */
struct interruption {
    uint64_t ip;
    uint64_t top_frame;
    uint64_t top_frame_pointer; /* where the VM keeps top_frame */
    uint64_t top_ep;
    uint64_t registers[GENERAL_REGISTERS];
    uint64_t outside_binary;
    uint8_t code[64]; /* at ip, if outside_binary: what a JIT made is in no file */
};

enum wait_flags {
    WAIT_RUNNABLE = 1 << 0, /* as Ruby sees it */
    WAIT_FOR_MUTEX = 1 << 1,
    WAIT_FOR_GVL = 1 << 2,     /* it is in the GVL's queue, or waits on a part of the GVL */
    WAIT_OUTSIDE_GVL = 1 << 3, /* in C code that gave the GVL up */
    WAIT_HOLDS_GVL = 1 << 4,
    WAIT_PARKED = 1 << 5,          /* an M:N thread with no native thread */
    WAIT_UNINTERRUPTIBLE = 1 << 6, /* as the kernel sees it */
    WAIT_SEEN_IN_QUEUE = 1 << 7,   /* it is waiting for the GVL now, and how the wait began is not known */
    WAIT_PREEMPTED = 1 << 8,       /* it is runnable, and has no Ruby frame */
};

enum {
    NO_SYSCALL = -1,
    NO_DESCRIPTOR = -1,
};

/* What the VM and the kernel know of a thread that is not running. */
struct wait_facts {
    uint64_t gvl_holder; /* a thread's address, or 0 */
    uint32_t flags;
    int32_t syscall;
    int32_t descriptor;       /* that it waits on */
    uint32_t descriptor_mode; /* as stat(2) would give it */
    int32_t other_descriptor; /* of a select(2) on two */
};

/* Settles `descriptor` and its mode, given the modes of both. */
static inline void wait_choose_descriptor(struct wait_facts *wait, uint32_t mode, uint32_t other_mode)
{
    bool first = wait->other_descriptor == NO_DESCRIPTOR || waits_on_first(mode, other_mode);
    bool second = waits_on_first(other_mode, mode);
    wait->descriptor = first ? wait->descriptor : second ? wait->other_descriptor : NO_DESCRIPTOR;
    wait->descriptor_mode = first ? mode : second ? other_mode : 0;
}

enum fault_flags {
    FAULT_ON_MAPPED_PAGE = 1 << 0,
    FAULT_IN_EMPTY_REGION = 1 << 1, /* none of its sampled pages is mapped; the page itself need not be sampled */
    /* No fault, but a system call that makes a range resident. */
    FAULT_ON_NEW_RANGE = 1 << 2,
    FAULT_ON_OLD_RANGE = 1 << 3, /* some of it may have been so already */
    FAULT_ON_RANGE = FAULT_ON_NEW_RANGE | FAULT_ON_OLD_RANGE,
};

/* See shared/sampling/pages.h. */
struct fault_facts {
    uint64_t page;            /* the address, divided by the size of a page */
    uint32_t anonymous_pages; /* of the process, but for what the CPUs have yet to add to the counter */
    uint32_t forks;           /* how often the process has forked */
    uint32_t range_pages;     /* from `page` on, with FAULT_ON_RANGE */
    uint8_t level;
    uint8_t flags;
};

/* Pages that mremap is about to move. */
struct move_record {
    struct record_header header;
    uint64_t from_page;
    uint64_t to_page;
    uint64_t pages;
};

enum gc_phase {
    GC_IDLE,    /* not collecting; or, at the end of a step, done */
    GC_AT_ONCE, /* in a part of a collection that is not spread over steps */
    GC_MARKING_IN_STEPS,
    GC_SWEEPING_IN_STEPS,
};

struct gc_facts {
    uint16_t phase;
    uint16_t is_local; /* to a Ractor other than the main one, whose pauses the probes do not time */
    uint32_t reasons;  /* the bits behind GC.latest_gc_info */
};

enum thread_phase {
    PHASE_RUNNING,
    PHASE_PREEMPTED,
    PHASE_WATCHED, /* in a wait whose stack was taken */
    PHASE_SKIPPED, /* in one whose stack was not */
    PHASE_COUNT
};

/* A native thread's time since the scheduler hook first met it. The totals only grow, and every record of the thread
 * carries them, so a record that is lost costs some detail but no time. */
struct thread_clock {
    uint64_t born_ns; /* 0 if there is no clock */
    uint64_t phase_start_ns;
    uint64_t spent_ns[PHASE_COUNT]; /* without the present phase */
    uint64_t delay_ns;              /* the part of the watched waits that was spent awake, waiting for a CPU */
    uint64_t woken_ns;              /* when the last watched wait ended, or else when it first ran */
    uint64_t hook_ns;               /* what the hook has cost it */
    uint32_t switches;              /* how often it has left a CPU, which also numbers its waits */
    uint32_t skipped_waits;         /* that have ended, whether or not they were backfilled */
    uint8_t phase;
    uint8_t phase_before; /* what it was doing until born_ns; PHASE_COUNT if it did not exist */
};

/* What is read of a thread's request. */
enum tracers {
    TRACER_DATADOG = 1 << 0, /* it is preferred where both are active */
    TRACER_OTEL = 1 << 1,
    TRACE_ENDPOINTS = 1 << 2,
};

struct wide_id {
    uint64_t low;
    uint64_t high;
};

struct request {
    uint64_t root_span_id; /* 0 if there is no request */
    uint64_t endpoint_key; /* KEY_NONE if it has no endpoint, or none yet */
};

enum {
    MAX_OWN_LABELS = 7 /* that rules may add, beside the endpoint */
};

/* A request or a job that a rule has found. */
struct frame_request {
    uint64_t id;           /* of its frame and its object, whose addresses Ruby uses again; 0 if there is none */
    uint64_t frame;        /* the address of its control frame */
    uint64_t endpoint_key; /* of a RECORD_LABEL. A task has only this. */
};

/* What the label rules have found on a stack. */
struct frame_labels {
    struct frame_request request;
    struct frame_request late; /* that of an earlier sample in the process, which had no name then */
    uint64_t object;           /* the request's, and the address of the word that holds it */
    uint64_t holder;
    uint64_t keys[MAX_OWN_LABELS];
    uint8_t named_by_start; /* by the request's own frame, and not by one inside it */
    /* Each has a bit for the request, then one for each of `keys`: whether it was read from the top control frame, and
     * from that frame's variables. */
    uint8_t from_top_frame;
    uint8_t from_top_locals;
};

struct trace_facts {
    struct request request;
    struct wide_id trace_id; /* these two mean something only in a request */
    uint64_t span_id;
    struct request ended;        /* that of the thread's last sample, if this one is in another or in none */
    struct frame_request traced; /* `request` again, by its mark's place and object */
    struct frame_labels frames;
};

struct sample_record {
    struct record_header header;
    uint64_t time_ns;
    uint64_t thread_key; /* KEY_NONE for a native thread that Ruby does not know */
    uint64_t title_key;
    uint64_t stack_key; /* RECORD_ALLOCATION */
    uint64_t cost_ns;   /* of taking it */
    uint32_t weight;    /* how many ticks or waits it was chosen from */
    struct gc_facts gc;
    uint32_t native_offset; /* of its struct native_capture, from the start; 0 if it has none */
    struct thread_clock clock;
    union {
        struct wait_facts wait;
        struct fault_facts fault; /* RECORD_FAULT */
    };
    struct trace_facts trace;
    union {
        struct interruption interruption;
        struct socket_peer peer; /* RECORD_WAIT, on a socket */
    };
    uint32_t flags;
    uint32_t key_count;
    uint64_t keys[SAMPLE_MAX_KEYS]; /* leaf first; only key_count of them are sent */
};

struct thread_end_record {
    struct record_header header;
    uint64_t time_ns;
    struct thread_clock clock;
};

/* A thread has left a request. */
struct request_record {
    struct record_header header;
    struct thread_clock clock;
    struct request_span span;
    uint64_t is_over; /* and not only parked */
};

enum {
    QUEUE_MAX_WAITERS = 128
};

/* Who was waiting for the GVL at the CPU sample just sent, which is of the thread that holds it. */
struct queue_record {
    struct record_header header;
    uint32_t weight;
    uint32_t count;
    struct {
        uint64_t thread;
        uint64_t switches; /* which of its waits it is in; 0 if it has no clock */
    } waiters[QUEUE_MAX_WAITERS];
};

/* One pause of the collector. */
struct gc_step_record {
    struct record_header header;
    uint64_t end_ns;
    uint64_t pause_ns;
    uint32_t traps;     /* since the last step, with those that were no pause's start or end */
    struct gc_facts gc; /* as it ended */
    uint32_t padding;
};

/* A sampled allocation, or a sampled buffer of that object: see shared/buffers.h. */
struct object_record {
    struct record_header header;
    uint64_t stack_key;
    uint64_t class_key; /* KEY_NONE if the class is anonymous or hidden */
    uint64_t origin;    /* a key for the stack, the class and the type together */
    uint64_t place;     /* the allocations of its size that came before it in its GC cycle; a buffer's tier */
    uint32_t weight;
    uint32_t bytes;       /* with what it owns, unless that is sampled as a buffer; of a buffer, what it added */
    uint32_t most_weight; /* that it may be given; 0 for a buffer */
    uint16_t slot_bytes;
    uint8_t type;
    uint8_t imemo; /* which kind of internal object, if it is one */
};

enum text_slot {
    TEXT_NAME,  /* the name of a method, a thread, a class or an endpoint, a label's value, or a title */
    TEXT_OWNER, /* the class or module of a method */
    TEXT_PATH,
    TEXT_REAL_PATH,
    TEXT_SLOTS
};

enum {
    TEXT_MAX_BYTES = 4096,
    TITLE_MAX_BYTES = 256,
    ENDPOINT_MAX_BYTES = 256,
};

struct text {
    uint64_t address; /* not 0: the bytes are constants of the Ruby binary, not paged in, and were not copied */
    uint16_t start;   /* in the description's bytes */
    uint16_t length;
    uint8_t encoding; /* Ruby's index */
    uint8_t present;
    uint8_t cut; /* it was longer than TEXT_MAX_BYTES */
};

enum description_flags {
    FRAME_C_METHOD = 1 << 0,  /* or a Ruby method that asks to be shown as one */
    FRAME_SINGLETON = 1 << 1, /* TEXT_OWNER is the class whose singleton method this is */
    FRAME_BLOCK = 1 << 2,
    FRAME_HANDLER = 1 << 3,   /* a rescue or ensure clause: it stands in for the frame below it */
    FRAME_PAGED_OUT = 1 << 4, /* the kernel could not read it, and user space may try */
    THREAD_MAIN = 1 << 5,
    THREAD_SHARED = 1 << 6, /* an M:N thread */
};

/* What a frame's key is made from. */
struct frame_identity {
    uint64_t iseq; /* 0 for a C method */
    uint64_t pc;
    uint64_t method_entry;
};

struct description {
    struct record_header header;
    uint64_t key;
    uint64_t epoch; /* for how long the addresses here mean what they do now: see bpf/walk/epoch.c */
    struct frame_identity frame;
    uint64_t address; /* a C method's function, or a thread's struct */
    struct line_table lines;
    int32_t first_line;
    union {
        uint32_t block_depth;
        uint32_t label; /* RECORD_LABEL: 0 for the endpoint, else its place in a sample's keys, from 1 */
    };
    uint32_t flags;
    struct text texts[TEXT_SLOTS];
    uint32_t byte_count;
    /* Only byte_count are sent, and the spare slot is the verifier's. Names are compared a word at a time. */
    _Alignas(uint64_t) uint8_t bytes[(TEXT_SLOTS + 1) * TEXT_MAX_BYTES];
};
