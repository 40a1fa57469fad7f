/* The periods of the CPU clocks. A steady period would keep step with work that has a beat, so time is cut into windows
 * of random length, in which the clocks run a little fast and a little slow by turns. Their phase then sweeps across
 * any beat. A clock is never more than a few ticks from the count of a steady one, so every tick stands for the same
 * time.
 *
 * Setting a period restarts the kernel's timer, and loses the part of a period that has passed. So a window is a whole
 * number of periods, and what a late restart loses is made up in the next window. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* What all the clocks share. Set the first two, and leave the rest 0. */
struct tick_plan {
    uint64_t tick_ns;   /* the mean period */
    uint32_t cpus;      /* that have a clock */
    uint64_t passed_ns; /* in the earlier windows */
    uint64_t window_ns;
    double swing; /* in ticks: how far from a steady clock they are to be at the window's end */
};

struct tick_timer {
    uint64_t origin_ns; /* when it first started */
    double ticks;       /* between that and `start_ns` */
    uint64_t start_ns;  /* when its period was last set */
    uint64_t period_ns;
};

void tick_plan_next_window(struct tick_plan *plan, GRand *random);

/* Chooses the period for the plan's window. The caller restarts the timer with it, and then sets `start_ns`. */
void tick_timer_plan(struct tick_timer *timer, const struct tick_plan *plan, uint64_t now_ns);
