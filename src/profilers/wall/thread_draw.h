/* Chooses the threads that a poll reads, each with a known chance. It reads no clock and no process.
 *
 * Threads are grouped by kind and by age, and each group gets an equal part of the reads, so a rare or short-lived
 * thread is not drowned by a crowd. Within a group, threads take turns from random starts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread_draw;
struct draw_group;

/* One thread's place in the draw. */
struct draw_entry {
    struct draw_group *group; /* NULL unless it takes part */
    uint64_t born_ns;
    double chance; /* in the last poll */
    double phase;  /* in [0, 1); each poll adds the thread's chance, and it is read as this passes 1 */
};

struct thread_draw *thread_draw_new(double first_phase); /* which must be uniform in [0, 1) */
void thread_draw_free(struct thread_draw *draw);

/* `kind` is an address, such as that of the thread's block. `born_ns` is 0 if it is not known. */
void thread_draw_add(struct thread_draw *draw, struct draw_entry *entry, uint64_t kind, uint64_t born_ns);
void thread_draw_remove(struct thread_draw *draw, struct draw_entry *entry);

/* Begins a poll that reads `reads` threads, on average. */
void thread_draw_begin(struct thread_draw *draw, uint32_t reads, uint64_t now_ns);

/* Once for each thread in each poll: sets its chance, and gives whether it is to be read. */
bool thread_draw_take(struct thread_draw *draw, struct draw_entry *entry);
