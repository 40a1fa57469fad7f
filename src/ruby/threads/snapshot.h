/* Every thread of a process, walked from user space while it runs. It needs no BPF, and sees threads that sleep. */
#pragma once

#include "proc/sockets.h"
#include "proc/tasks.h"
#include "ruby/symbols/names.h"
#include "ruby/threads/fiber_pool.h"

struct thread_snapshot {
    uint64_t address;
    uint64_t thread_key;
    pid_t tid;   /* 0 for a parked M:N thread */
    bool shared; /* M:N */
    bool running;
    bool unwalked; /* it has no keys: see thread_reader_take_thread */
    bool has_scheduler;
    uint64_t scheduler_caller; /* the key of that frame in a parked fiber; KEY_NONE for the thread itself */
    struct wait_facts wait;
    struct socket_peer peer;
    struct task_position position;
    uint64_t vm_stack; /* its lowest address */
    uint64_t root_pc;  /* where the root frame keeps its pc, or 0 */
    struct trace_facts trace;
    struct request_mark mark; /* where it keeps `marked`, which is its request's object or 0 */
    uint64_t marked;
    uint64_t time_ns; /* between two walks that agreed, if any did */
    uint32_t key_count;
    uint64_t keys[];
};

struct listed_thread {
    uint64_t address;
    uint64_t proc; /* its block, which tells it from an earlier thread at the same address */
    bool shared;
};

struct thread_reader;

/* Gives whether the thread was known already. */
typedef bool (*thread_visitor)(void *context, struct thread_reader *reader, const struct listed_thread *thread);

/* Borrows both. The process must have passed its check, and `names` then knows the keys of its snapshots. */
struct thread_reader *thread_reader_new(struct ruby_process *process, struct names *names, uint32_t max_frames,
                                        uint32_t tracers, const struct label_program *rules, GError **error);
void thread_reader_free(struct thread_reader *reader);
void thread_reader_set_peer_finder(struct thread_reader *reader, struct peer_finder finder);

typedef struct thread_reader ThreadReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ThreadReader, thread_reader_free)

/* Of struct thread_snapshot. */
GPtrArray *thread_reader_take_all(struct thread_reader *reader, GError **error);

/* Visits each Ractor's living threads from the newest, until `known_run` in a row were known. False if the VM is not
 * running, or a list changed so that it could not be followed. */
bool thread_reader_list(struct thread_reader *reader, uint32_t known_run, thread_visitor visit, void *context);
uint64_t thread_reader_block_of(struct thread_reader *reader, const struct listed_thread *thread); /* its iseq, or 0 */
bool thread_reader_has_thread(struct thread_reader *reader, uint64_t address);                     /* which is alive */

/* NULL if it has ended. Without `walk_busy`, one that is running with the GVL is left `unwalked`. */
struct thread_snapshot *thread_reader_take_thread(struct thread_reader *reader, uint64_t address, bool walk_busy);

/* The Ruby thread that a native one runs, or NULL. `likely` is the address of the one to try first, or 0. */
struct thread_snapshot *thread_reader_take_task(struct thread_reader *reader, pid_t tid, uint64_t likely);

/* Both are borrowed. */
struct fiber_pool *thread_reader_fiber_pool(struct thread_reader *reader);
struct walk *thread_reader_walk(struct thread_reader *reader);

/* NULL unless it is parked. `fiber` may be 0. */
struct thread_snapshot *thread_reader_take_fiber(struct thread_reader *reader, uint64_t fiber);

/* All threads, once. */
GPtrArray *ruby_snapshot(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error);
