/* Chooses a binary's layout and finds its globals, from one live process. A success serves the binary's other
 * processes, which have the same owner. A failure counts only against that process. */
#pragma once

#include "ruby/process/binary_parser.h"

/* One process's attempts. */
struct calibration {
    struct sandbox *sandbox;
    const GArray *user_layouts;
    struct target_root root;
    uint32_t mismatches;
    bool sought_dwarf;
};

/* The layout that will be tried first, which takes no process to know. NULL if there is none to try. */
const struct ruby_layout *ruby_likeliest_layout(struct ruby_binary *binary, struct calibration *calibration,
                                                GError **error);

/* Tries, in order: the user's layouts for its series; the built-in table of its very release; its DWARF; and the other
 * tables of its series. On success the binary's `build` and `source` are set.
 *
 * After ERROR_PENDING, ERROR_NOT_READY or ERROR_MISMATCH another try may succeed; any other error is final. */
bool ruby_calibrate(struct ruby_binary *binary, uint64_t bias, pid_t pid, struct calibration *calibration,
                    GError **error);

/* When to try again what failed after running since `since_ns`, so that such attempts take 5% of the time at most. */
uint64_t parse_retry_time(uint64_t since_ns);
