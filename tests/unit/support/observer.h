/* The walker and the symbolizer, joined as a profiler joins them, and looking at a synthetic VM. */
#pragma once

#include "ruby/symbols/backtrace.h"
#include "vm.h"

struct observer {
    struct walk *walk;
    struct names *names;
    uint32_t described; /* frames */
    uint32_t paged_out; /* of those */
    struct frame_identity last_paged_out;
    struct backtrace backtrace;
};

struct observer *observer_new(const struct vm *vm);
void observer_free(struct observer *observer);

typedef struct observer Observer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Observer, observer_free)

/* Fills the backtrace. NULL if the thread cannot be loaded. */
const struct backtrace *observer_sample(struct observer *observer, uint64_t thread);

/* "NAME FILE:LINE" for each frame, leaf first and joined by "; ". A frame without a file has its name alone. */
char *backtrace_text(const struct backtrace *backtrace);
