/* Turns a stack of keys into a row of the profile, with its frames and labels. */
#pragma once

#include "native/native.h"
#include "sample/profile_builder.h"
#include "sample/stats.h"
#include "sample/tracked_process.h"

/* A thread's stack at one moment, from the kernel or from a snapshot. */
struct raw_stack {
    uint32_t pid;
    uint32_t tid;
    uint64_t thread_key;
    const uint64_t *keys;
    uint32_t key_count;
    const struct wait_facts *wait; /* NULL if it is running */
    const struct gc_facts *gc;     /* NULL unless it is collecting */
    bool wants_native;
    const struct native_capture *capture; /* NULL if it could not be taken */
    uint64_t captured_ns;
    const char *kernel_stack; /* as in struct native_sample */
    const struct trace_facts *trace;
};

struct symbolized {
    row_id row;
    enum thread_state state;
    uint64_t thread; /* its address; 0 if it is not Ruby's */
    bool shared;     /* it is an M:N thread */
    char *thread_name;
};

void symbolized_clear(struct symbolized *symbolized);
typedef struct symbolized Symbolized;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Symbolized, symbolized_clear)

struct symbolizer;

/* Borrows all. With a sandbox, stacks get native frames. */
struct symbolizer *symbolizer_new(struct profile_builder *builder, struct stats *stats,
                                  const struct backtrace_options *frames, struct sandbox *sandbox);
void symbolizer_free(struct symbolizer *symbolizer);

void symbolizer_add_process(struct symbolizer *symbolizer, const struct tracked_process *process);
void symbolizer_remove_process(struct symbolizer *symbolizer, const struct tracked_process *process);

struct names *symbolizer_names(const struct symbolizer *symbolizer);
const struct backtrace *symbolizer_backtrace(const struct symbolizer *symbolizer); /* of the latest row */

/* Starts a new generation of names if they need one, and says so. Every key must then be described afresh. */
bool symbolizer_turn_over(struct symbolizer *symbolizer);
uint32_t symbolizer_generation(const struct symbolizer *symbolizer);

/* `process` may be NULL. Clear the result. */
struct symbolized symbolize_stack(struct symbolizer *symbolizer, struct tracked_process *process,
                                  const struct raw_stack *raw);
struct symbolized symbolize_sample(struct symbolizer *symbolizer, struct tracked_process *process,
                                   const struct sample_record *sample);

/* A row with no stack. `tid` is 0 if it is no one thread's. */
row_id symbolize_placeholder(struct symbolizer *symbolizer, const struct tracked_process *process, uint32_t tid,
                             enum placeholder which);
