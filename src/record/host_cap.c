#include "record/host_cap.h"

#include "util/clock.h"

#include <glib.h>

#define WINDOW_NS (2 * SECOND_NS)   /* a process's governor takes one second to act, and another to show it */
#define SAVINGS_NS (10 * SECOND_NS) /* this much of the cap can be saved up */
#define AIM 0.9
#define RECOVERY 1.5         /* in a window, at most */
#define LEAST_TARGET 0.00005 /* still a sample every second or so */

void host_cap_init(struct host_cap *host_cap, double target, double cap)
{
    double full_target = target > 0 ? target : MIN(cap, 1);
    *host_cap =
        (struct host_cap){.target = full_target, .full_target = full_target, .cap = cap, .saved_ns = cap * SAVINGS_NS};
}

void host_cap_note_process(struct host_cap *host_cap, double share)
{
    host_cap->dearest = MAX(host_cap->dearest, share);
}

bool host_cap_is_due(const struct host_cap *host_cap, uint64_t now_ns)
{
    return host_cap->cap > 0 && now_ns - host_cap->window_start_ns >= WINDOW_NS;
}

static void adjust(struct host_cap *host_cap, double spent_ns, double elapsed_ns)
{
    host_cap->saved_ns =
        CLAMP(host_cap->saved_ns + host_cap->cap * elapsed_ns - spent_ns, 0, host_cap->cap * SAVINGS_NS);
    double affordable = host_cap->cap * AIM * elapsed_ns / MAX(spent_ns, 1);
    double wanted = host_cap->target * CLAMP(affordable, 1, RECOVERY);
    /* A target that no process reaches slows none, so the cut starts from the dearest. */
    if (host_cap->saved_ns <= 0 && host_cap->dearest > 0)
        wanted = MIN(host_cap->target, host_cap->dearest) * affordable;
    host_cap->target = MIN(MAX(wanted, LEAST_TARGET), host_cap->full_target);
}

void host_cap_update(struct host_cap *host_cap, uint64_t spent_ns, uint64_t now_ns)
{
    if (host_cap->window_start_ns > 0)
        adjust(host_cap, (double)(spent_ns - MIN(host_cap->spent_ns, spent_ns)),
               (double)(now_ns - host_cap->window_start_ns));
    host_cap->window_start_ns = now_ns;
    host_cap->spent_ns = spent_ns;
    host_cap->dearest = 0;
}
