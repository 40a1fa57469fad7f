/* Waiting for a descriptor, a time or a signal. The signals that would end the process are blocked and read here,
 * so that a profile is written whatever arrives. */
#pragma once

#include "util/errors.h"

#include <stdint.h>

enum stop_request {
    STOP_NONE,
    STOP_FROM_TERMINAL, /* so a command in the foreground got it too */
    STOP_FROM_PROCESS,
};

/* A descriptor for signals_wait, or -1. Call it after any fork, since a child would inherit the mask. */
int signals_open(GError **error);

/* Returns at the monotonic deadline, when one of the `count` other descriptors is readable, at a child's end, or at a
 * request to stop. A descriptor of -1 is passed over. */
enum stop_request signals_wait(int signals, const int *others, size_t count, uint64_t deadline_ns);

/* The same for one other descriptor, but it gives the signal's number, or 0. */
int signals_wait_for_number(int signals, int other, uint64_t deadline_ns);
