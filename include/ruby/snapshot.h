/* Every thread of a process, walked from user space while it runs. It needs no BPF, and sees threads that sleep. */
#pragma once

#include "ruby/names.h"
#include "target/tasks.h"

struct thread_snapshot {
    uint64_t address;
    uint64_t thread_key;
    pid_t tid;   /* 0 for a parked M:N thread */
    bool shared; /* M:N */
    bool running;
    struct wait_facts wait;
    struct task_position position;
    uint64_t vm_stack; /* its lowest address */
    uint64_t root_pc;  /* where the root frame keeps its pc, or 0 */
    struct trace_facts trace;
    uint32_t key_count;
    uint64_t keys[];
};

struct surveyor;

/* Borrows both. The process must have passed its check, and `names` then knows the keys of its snapshots. */
struct surveyor *surveyor_new(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error);
void surveyor_free(struct surveyor *surveyor);

void surveyor_set_tracers(struct surveyor *surveyor, uint32_t tracers); /* none at first */

/* Of struct thread_snapshot. */
GPtrArray *surveyor_take_all(struct surveyor *surveyor, bool shared_only, GError **error);

/* The Ruby thread that a native one runs, or NULL. `likely` is the address of the one to try first, or 0. */
struct thread_snapshot *surveyor_take_task(struct surveyor *surveyor, pid_t tid, uint64_t likely);

/* All threads, once. */
GPtrArray *ruby_snapshot(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error);
