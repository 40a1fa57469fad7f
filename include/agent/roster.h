/* The processes that the agent profiles: it admits them, knows who they are, and numbers their periods. */
#pragma once

#include "agent/notices.h"
#include "agent/period.h"
#include "agent/settings.h"

struct roster;

struct roster *roster_new(struct notices *notices); /* borrows them */
void roster_free(struct roster *roster);

void roster_configure(struct roster *roster, const struct agent_settings *settings); /* borrows them, until the next */
void roster_set_rules(struct roster *roster, const struct agent_settings *settings); /* only those */
void roster_set_capacity(struct roster *roster, uint32_t processes);
uint32_t roster_count(const struct roster *roster); /* of those that are being profiled */

const struct recorder_observer *roster_observer(struct roster *roster);

/* Looks again at who each process is. */
void roster_refresh(struct roster *roster);

/* Reads the variables of those in their first period, which may set them as they boot and end before the cut. */
void roster_refresh_new(struct roster *roster);

/* Takes the profile that the recorder cut at `end_ns`, and forgets the processes that have ended. */
struct period *roster_close_period(struct roster *roster, struct profile *profile, uint64_t end_ns);
