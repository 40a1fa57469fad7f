/* Carries samples from one profile into another, whose numbers for strings and locations differ. */
#pragma once

#include "profile/profile.h"

uint32_t profile_copy_location(struct profile *profile, const struct profile *from, uint32_t number);

struct copier;

/* Borrows both. `to` gets any sample type that it lacks; they go by name. */
struct copier *copier_new(struct profile *to, const struct profile *from);
struct copier *copier_new_untyped(struct profile *to, const struct profile *from); /* for copier_add_stack */
void copier_free(struct copier *copier);

typedef struct copier Copier;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Copier, copier_free)

#define NO_ROOT UINT32_MAX

/* Adds a sample of `from`, and gives its number in `to`. `root` is a location of `to` to put under its stack. */
uint32_t copier_add(struct copier *copier, const struct sample *sample, uint32_t root);

/* The same for at most PROFILE_SAMPLE_BATCH samples, with no root. */
void copier_add_batch(struct copier *copier, const struct sample *samples, size_t count, uint32_t *numbers);

/* The same for a sample of which only the stack is of `from`: its labels and values are already those of `to`. */
uint32_t copier_add_stack(struct copier *copier, const struct sample *sample);

/* From now on a string of `from`, wherever it stands, is copied as this text. */
void copier_replace_string(struct copier *copier, uint32_t string, const char *text);

uint32_t copier_column(const struct copier *copier, uint32_t type); /* where a type of `from` is in `to` */
void copier_take_header(struct copier *copier);
void copier_take_comments(struct copier *copier);
