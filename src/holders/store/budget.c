#include "holders/store/budget.h"

#include "format/amounts.h"
#include "util/clock.h"

struct read_budget read_budget_start(uint64_t most_cpu_ns, uint64_t most_bytes)
{
    return (struct read_budget){most_cpu_ns, most_bytes, .start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID)};
}

bool read_budget_allows(struct read_budget *budget, uint64_t more_bytes)
{
    budget->out_of_memory |= budget->most_bytes && budget->bytes + more_bytes > budget->most_bytes;
    return !budget->out_of_memory;
}

/* The CPU clock takes a system call, so it is read only once enough real time has passed to use up the rest. */
bool read_budget_holds(struct read_budget *budget)
{
    budget->out_of_time |= budget->given_up && g_atomic_int_get(budget->given_up);
    if (budget->most_cpu_ns && !budget->out_of_time && monotonic_ns() >= budget->clock_due_ns) {
        uint64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - budget->start_cpu_ns;
        budget->out_of_time = used_ns >= budget->most_cpu_ns;
        budget->clock_due_ns = monotonic_ns() + (budget->most_cpu_ns - used_ns);
    }
    return !budget->out_of_time && budget->work_left > 0 && read_budget_allows(budget, 0);
}

bool read_budget_check(struct read_budget *budget, GError **error)
{
    char limit[AMOUNT_BYTES];
    if (read_budget_holds(budget))
        return true;
    if (budget->work_left == 0)
        return fail(error, "its objects claim more memory than it has, so its heap is corrupt");
    if (budget->out_of_time)
        return fail(error, "that takes more than the limit of %s of CPU time",
                    amount_text((double)budget->most_cpu_ns, "nanoseconds", limit));
    return fail(error, "that takes more than the limit of %s of memory",
                amount_text((double)budget->most_bytes, "bytes", limit));
}
