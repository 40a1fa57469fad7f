/* The live heap of one process: turns the kernel's set of tracked objects into rows. */
#pragma once

#include "collect/collection.h"

struct heap_sampling {
    double correction;  /* multiplies the weights */
    double cycle_grain; /* what collect/repeats.h gives, for each GC cycle */
};

/* Enters the objects that survived the last collection. If that came in the first half of what the process has
 * allocated while it was tracked, or there was none, it enters the later objects too. `allocated` is the VM's count
 * now. */
void heap_enter(struct collection *collection, const struct tracked *process, struct heap_sampling sampling,
                uint64_t allocated, struct growth growth);

/* Uses the keys that an image's objects have, so that they outlive the generation. */
void heap_keep_origins(struct collection *collection, const struct image_id *image);
