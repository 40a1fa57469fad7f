/* What the label rules found on a stack, as texts, without whatever cannot be trusted. */
#pragma once

#include "ruby/symbols/names.h"

/* Any of these may be NULL. They are borrowed from the arguments. */
struct label_texts {
    const struct frame_request *request;
    const char *endpoint;
    const char *own[MAX_OWN_LABELS];
};

/* `process` may be NULL. `half_pushed` is of the top control frame. */
struct label_texts label_texts_of(const struct frame_labels *found, const struct names *names,
                                  struct ruby_process *process, bool half_pushed);
