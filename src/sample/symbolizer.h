/* Turns a stack of keys into a row of the profile, with its frames and labels. */
#pragma once

#include "native/native.h"
#include "ruby/threads/snapshot.h"
#include "sample/profile_builder.h"
#include "sample/stats.h"
#include "sample/tracked_process.h"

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
struct symbolized symbolize_sample(struct symbolizer *symbolizer, struct tracked_process *process,
                                   const struct sample_record *sample);
struct symbolized symbolize_snapshot(struct symbolizer *symbolizer, struct tracked_process *process,
                                     const struct thread_snapshot *snapshot);

/* The sample's thread with no frames, waiting for a CPU. */
row_id symbolize_start_delay(struct symbolizer *symbolizer, struct tracked_process *process,
                             const struct sample_record *sample);

/* A row with no stack. `tid` is 0 if it is no one thread's. */
row_id symbolize_placeholder(struct symbolizer *symbolizer, const struct tracked_process *process, uint32_t tid,
                             enum placeholder which);
