/* The tables that the profiles of one OTLP request share. Each entry is added when a sample first needs it, and once.
 * Every function that adds one gives its index, where 0 stands for none. */
#pragma once

#include "profile/profile.h"

struct dictionary;

struct dictionary *dictionary_new(const struct profile *profile); /* borrows it */
void dictionary_free(struct dictionary *dictionary);

typedef struct dictionary Dictionary;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dictionary, dictionary_free)

uint32_t dictionary_string(struct dictionary *dictionary, const char *text);
uint32_t dictionary_stack(struct dictionary *dictionary, const struct sample *sample);
uint32_t dictionary_link(struct dictionary *dictionary, const struct sample *sample);
uint32_t dictionary_attribute(struct dictionary *dictionary, const char *key, const GByteArray *any_value);

void dictionary_write(const struct dictionary *dictionary, GByteArray *message);
