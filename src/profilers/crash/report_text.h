/* The parts of a last-stack report as text, for the terminal and the agent's log. */
#pragma once

#include "util/json.h"

char *last_stacks_headline(const json_t *report);
char *last_stacks_thread(const json_t *thread);
char *last_stacks_retainer(const json_t *retainer);
