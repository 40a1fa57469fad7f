/* Telling a top frame that is still being pushed from a finished one.
 *
 * Some builds make a new frame the top one before they fill it in. A sample in between finds what an earlier call
 * left there: a frame that is sound in itself, under a caller that never called it. Nothing in memory gives it
 * away, but the interrupted code does, since it is about to write to that frame. */
#pragma once

#include "ruby/vm/binary.h"

bool top_frame_is_half_pushed(const struct ruby_binary *binary, uint64_t bias, const struct interruption *interruption);
