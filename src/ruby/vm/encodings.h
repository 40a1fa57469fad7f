/* A Ruby string names its encoding by an index, and all but the first few indexes differ between versions. The
 * names behind them are read from a live process when first needed, and kept with its binary. */
#pragma once

#include "ruby/vm/vm_globals.h"

/* Whether decoding these bytes calls for encodings_read. */
bool encodings_wanted(const struct ruby_binary *binary, const char *bytes, size_t length, uint32_t encoding);
void encodings_read(const struct ruby_image *image);

/* UTF-8. What cannot be converted is written as \xNN, as Ruby's inspect would. */
char *encodings_decode(const struct ruby_binary *binary, const char *bytes, size_t length, uint32_t encoding);
char *encodings_convert(const char *name, const char *bytes, size_t length); /* from the encoding that Ruby calls so */
