/* From a thread's registers and a copy of its stack to its machine frames. */
#pragma once

#include "native/modules/space.h"
#include "shared/native.h"

enum {
    UNWIND_MAX_FRAMES = 4096
};

struct machine_frame {
    struct code_site *site; /* these two are NULL in the code of a JIT */
    const struct region *region;
    uint64_t bias;
    bool in_vm;
    bool runs_ruby; /* it is the interpreter, or a JIT's code */
};

struct machine_stack {
    uint32_t count;
    bool whole;                                     /* it goes as far as was asked */
    bool lost;                                      /* it stopped at an address that is in no known mapping */
    bool knows_loop;                                /* the interpreter would have been recognised */
    struct machine_frame frames[UNWIND_MAX_FRAMES]; /* leaf first */
};

/* `vm_code` is where the Ruby binary lies. Unless `to_root`, it stops just past the first frame that runs Ruby. */
void unwind(struct machine_stack *stack, const struct space *space, const struct native_capture *capture,
            struct address_range vm_code, bool to_root);
