/* --native: adds the frames of C code and of the kernel to Ruby's. See docs/native.md for the method. */
#pragma once

#include "ruby/symbols/backtrace.h"
#include "shared/native.h"

struct native;

struct native *native_new(struct sandbox *sandbox); /* borrows it */
void native_free(struct native *native);

bool native_lacks_kernel_names(const struct native *native);

/* A process's files are opened while it lives. `parent` is the process that it was forked from, or 0. */
void native_begin_process(struct native *native, uint32_t pid, uint32_t parent);
void native_end_process(struct native *native, uint32_t pid);

struct native_sample {
    const struct ruby_process *process;   /* may be NULL */
    const struct native_capture *capture; /* NULL if it could not be taken */
    uint64_t time_ns;
    const char *kernel_stack; /* from sleeper_kernel_stack, in place of the capture's; or NULL */
    bool has_ruby;            /* the backtrace is more than a placeholder */
    bool waiting;
};

/* Gives false if it had to mark a gap. The frames are borrowed until the next call. */
bool native_extend(struct native *native, struct backtrace *backtrace, const struct native_sample *sample);
