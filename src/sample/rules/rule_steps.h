/* Turns the texts of a label rule into the walker's steps: a method's name, and a value such as "GET {self.@route}". */
#pragma once

#include "shared/walk.h"
#include "util/errors.h"

/* Names are hashed by the walker's own code, so each takes a walk that has the program. */

/* For a name as in a profile: Shop::Cart#total or Shop::Cart.load. Also notes its length in `program`. */
bool rule_method_hash(struct walk *walk, struct label_program *program, const char *method, uint64_t *hash,
                      GError **error);

/* These append to an array of struct label_step. The first takes `self` or a variable's name. */
bool rule_add_root(struct walk *walk, GArray *steps, const char *root, GError **error);
bool rule_add_pieces(struct walk *walk, GArray *steps, const char *value, GError **error);

void rule_add_step(GArray *steps, enum label_operation operation, uint32_t operand, uint64_t word);
