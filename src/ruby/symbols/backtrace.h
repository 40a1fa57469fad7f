/* From a sample's keys to the stack that users see: Ruby's own backtrace, with the rules of docs/profile.md for
 * the files of C methods and for stacks that are too deep. */
#pragma once

#include "ruby/symbols/names.h"

struct backtrace_options {
    uint32_t max_frames;
    bool native_filenames;
};

struct backtrace_entry {
    struct ruby_frame *frame;
    struct ruby_frame *place; /* whose file and line it shows: its own, its Ruby caller's, or none (NULL) */
};

struct backtrace {
    uint32_t count; /* at least 1 */
    bool has_unknown;
    bool truncated;
    struct backtrace_entry entries[SAMPLE_MAX_KEYS]; /* leaf first; borrowed from the names */
};

void backtrace_build(struct backtrace *backtrace, struct names *names, const uint64_t *keys, uint32_t key_count,
                     const struct backtrace_options *options);
void backtrace_of_placeholder(struct backtrace *backtrace, struct names *names, enum placeholder which);
void backtrace_add_leaf(struct backtrace *backtrace, struct names *names, enum placeholder which);

/* The `thread name` and `thread id` labels. `thread` is NULL for one that Ruby does not know. */
char *backtrace_thread_name(const struct backtrace *backtrace, const struct ruby_thread *thread);
char *backtrace_thread_id(const struct ruby_thread *thread, uint32_t tid);
char *backtrace_fibers_id(const struct ruby_thread *thread, uint32_t tid); /* for the fibers that it has parked */
