/* Turns a stack of keys into a row of the profile, with its frames and labels. */
#pragma once

#include "native/native.h"
#include "ruby/threads/snapshot.h"
#include "sample/labels/requests.h"
#include "sample/profile_builder.h"
#include "sample/stats.h"
#include "sample/tracked_process.h"

struct symbolized {
    row_id row;
    enum thread_state state;
    uint64_t thread;  /* its address; 0 if it is not Ruby's */
    uint64_t request; /* its number, or 0 */
    bool shared;      /* it is an M:N thread */
    char *thread_name;
    const struct backtrace *backtrace; /* borrowed until the next row is made */
};

void symbolized_clear(struct symbolized *stack);
typedef struct symbolized Symbolized;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Symbolized, symbolized_clear)

struct symbolizer;

/* Borrows all. With a sandbox, stacks get native frames. */
struct symbolizer *symbolizer_new(struct profile_builder *builder, struct stats *stats, struct names *names,
                                  const struct backtrace_options *frames, struct sandbox *sandbox);
void symbolizer_free(struct symbolizer *symbolizer);

struct requests *symbolizer_requests(struct symbolizer *symbolizer); /* borrowed */

void symbolizer_add_process(struct symbolizer *symbolizer, const struct tracked_process *process);
void symbolizer_remove_process(struct symbolizer *symbolizer, const struct tracked_process *process);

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
