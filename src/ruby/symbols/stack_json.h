/* A stack as JSON and as lines of text, for snapshots and last stacks. */
#pragma once

#include "ruby/symbols/backtrace.h"
#include "util/json.h"

json_t *stack_to_json(const struct backtrace *backtrace); /* a list of frames, leaf first */

json_t *frame_to_json(const char *name, const char *file, int32_t line);
char *frame_to_text(const json_t *frame);
