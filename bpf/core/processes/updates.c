/* User space changes an entry of `processes` by running this program, with BPF_PROG_TEST_RUN (Linux 5.10).
 *
 * An update through the map would replace the whole entry, and undo whatever the other programs had written since it
 * was read, an exec included. So each field has one writer after the entry is made: this program for `state`, `build`,
 * `bias`, `followed` and `pace`, and the others for the rest. */
#include "core/maps.h"

/* Filled in by user space before each run. */
struct process_entry requested_entry = {0};

/* Sets the pace if the argument is not 0, and otherwise the other four. Gives 0 if the image has ended. */
SEC("raw_tp")
int update_process(const uint64_t *arguments)
{
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &requested_entry.image.pid);
    if (!entry || entry->image.born_ns != requested_entry.image.born_ns)
        return 0;
    if (arguments[0]) {
        entry->pace = requested_entry.pace;
        return 1;
    }
    /* A program that has seen PROCESS_RUBY goes on to read these two, so they are set first and never cleared. */
    if (requested_entry.state == PROCESS_RUBY) {
        entry->bias = requested_entry.bias;
        entry->build = requested_entry.build;
    }
    entry->followed = requested_entry.followed;
    barrier();
    entry->state = requested_entry.state;
    return 1;
}
