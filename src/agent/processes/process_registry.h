/* The processes that the agent profiles: it admits them, knows who they are, and numbers their periods. */
#pragma once

#include "agent/config/settings.h"
#include "agent/processes/notices.h"
#include "agent/processes/period.h"

struct process_registry;

struct process_registry *registry_new(struct notices *notices); /* borrows them */
void registry_free(struct process_registry *registry);

void registry_set_rules(struct process_registry *registry, const struct agent_settings *settings); /* borrows them */
void registry_set_capacity(struct process_registry *registry, uint32_t processes);
uint32_t registry_count(const struct process_registry *registry);             /* of those that are being profiled */
const GPtrArray *registry_processes(const struct process_registry *registry); /* this period's period_process */

struct process_observer *registry_observer(struct process_registry *registry);

/* Looks again at who each process is. */
void registry_refresh(struct process_registry *registry);

/* Takes the profile that the recorder cut at `end_ns`, and forgets the processes that have ended. */
struct period *registry_close_period(struct process_registry *registry, const struct agent_settings *settings,
                                     struct profile *profile, uint64_t end_ns);
