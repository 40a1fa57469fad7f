/* Rows of a ledger, made from a few words and read back as text. */
#pragma once

#include "sample/profile_builder.h"

/* `stack` is names joined by ";", leaf first. Each frame is at app.rb:7. The entry's own backtrace is ignored. */
row_id row_with(struct profile_builder *builder, const char *stack, struct row_spec entry);

/* "STACK KEY=VALUE, KEY=VALUE". */
char *row_text(const struct profile *profile, row_id row);

/* Of the samples whose text holds `part`. */
uint64_t total_of(const struct profile *profile, const char *type, const char *part);
