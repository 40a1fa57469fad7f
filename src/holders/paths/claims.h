/* Gives each live object to one path, and adds up objects by path and kind.
 *
 * The search is breadth first, so an object that several roots lead to goes to the nearest. It runs in stages, each of
 * which allows more kinds of edge: lasting variables come before frames, those before code and the VM, and words of C's
 * memory come last. */
#pragma once

#include "holders/graph/graph.h"
#include "shared/layout.h"

/* Path 0 is empty, and a path comes after its parent. */
struct path {
    uint32_t parent;
    uint32_t label;
    uint32_t source; /* the kind of the object that the step is from; for VIA_OWNER, the class's node */
    uint32_t depth;
    uint32_t last_tally; /* its number plus 1 */
};

struct tally {
    uint32_t path;
    uint32_t kind;
    uint64_t objects;
    uint64_t bytes;
};

struct claims {
    struct vector paths;
    struct vector tallies;
};

/* Leaves NODE_CLAIMED on each live node. It stops early if the budget runs out. */
struct claims claims_make(struct graph *graph, const struct ruby_layout *layout);
void claims_clear(struct claims *claims);
