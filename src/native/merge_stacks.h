/* Puts a thread's machine frames among its Ruby frames. No Ruby frame is ever dropped or moved.
 *
 * Above the Ruby leaf go all the frames that it has called, but for the VM's dispatch. Further down go only frames from
 * outside the Ruby binary, each above the extension's method that led to it. */
#pragma once

#include "native/unwind.h"
#include "ruby/symbols/backtrace.h"

enum {
    MAX_MERGED_FRAMES = 768 /* that are added to one stack */
};

/* Whether the machine stack is needed down to its root. */
bool merge_stacks_needs_root(const struct backtrace *backtrace);

/* `gap` is put wherever frames may be missing, and then the result is false. Without `has_ruby`, the backtrace is one
 * placeholder. What is learnt of the VM's functions is noted in them. */
bool merge_stacks(struct backtrace *backtrace, bool has_ruby, const struct machine_stack *stack,
                  struct ruby_frame *gap);
