/* Looking into protocol buffers by the numbers of their fields. A malformed one fails the test. */
#pragma once

#include "format/pprof/wire.h"

bool next_field(struct wire *message, uint64_t number, struct wire_field *field);
bool next_part(struct wire *message, uint64_t number, struct wire *part);
struct wire nth(struct wire message, uint64_t number, uint64_t index);
struct wire first(struct wire message, uint64_t number);
uint64_t number_in(struct wire message, uint64_t number); /* 0 if it is absent */
uint64_t count_of(struct wire message, uint64_t number);
