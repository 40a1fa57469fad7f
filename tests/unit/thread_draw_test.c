/* The draw of threads for a poll, on a simulated clock. */
#include "profilers/wall/thread_draw.h"

#include "util/clock.h"

#include "support/expect.h"

#define SLOT_NS (20 * MILLISECOND_NS)

enum {
    READS = 4,
    POLLS = 500,
    CROWD_KIND = 0x1000,
    RARE_KIND = 0x2000,
};

TestSuite(thread_draw, .timeout = TEST_TIMEOUT_SECONDS);

/* In slots. */
static double credit_of(struct thread_draw *draw, struct draw_entry *entry, uint32_t *reads)
{
    bool drawn = thread_draw_take(draw, entry);
    *reads += drawn;
    return drawn ? 1 / entry->chance : 0;
}

Test(thread_draw, a_crowd_of_any_size_gets_its_time_from_few_reads_and_drowns_no_rare_or_young_thread)
{
    for (uint32_t size = 1; size <= 5000; size *= 4) {
        struct thread_draw *draw = thread_draw_new(0.3);
        g_autofree struct draw_entry *crowd = g_new(struct draw_entry, size);
        struct draw_entry rare;
        for (uint32_t index = 0; index < size; index++)
            thread_draw_add(draw, &crowd[index], CROWD_KIND, 0);
        thread_draw_add(draw, &rare, RARE_KIND, 0);

        uint32_t reads = 0;
        double crowd_slots = 0;
        double other_slots = 0;
        for (uint64_t poll = 1; poll <= POLLS; poll++) {
            struct draw_entry young;
            thread_draw_add(draw, &young, CROWD_KIND, poll * SLOT_NS);
            thread_draw_begin(draw, READS, poll * SLOT_NS);
            other_slots += credit_of(draw, &young, &reads) + credit_of(draw, &rare, &reads);
            for (uint32_t index = 0; index < size; index++)
                crowd_slots += credit_of(draw, &crowd[index], &reads);
            thread_draw_remove(draw, &young);
        }
        cr_expect_float_eq(crowd_slots / size / POLLS, 1, 0.01, "%u threads got %g slots", size, crowd_slots);
        cr_expect_eq(other_slots, 2 * POLLS);
        cr_expect_leq(reads, READS * POLLS * 1.01);
        thread_draw_free(draw);
    }
}

Test(thread_draw, each_moment_of_a_life_is_credited_in_full_on_average_as_the_thread_ages)
{
    enum {
        THREADS = 40,
        LIFE_POLLS = 120,
        TRIALS = 400
    };
    double slots[LIFE_POLLS] = {0};
    uint32_t reads = 0;
    for (uint32_t trial = 0; trial < TRIALS; trial++) {
        struct thread_draw *draw = thread_draw_new((trial + 0.5) / TRIALS);
        struct draw_entry entries[THREADS];
        for (uint64_t poll = 0; poll < LIFE_POLLS; poll++) {
            uint64_t now_ns = SECOND_NS + poll * SLOT_NS;
            if (poll < THREADS)
                thread_draw_add(draw, &entries[poll], CROWD_KIND, now_ns);
            thread_draw_begin(draw, READS, now_ns);
            slots[poll] += credit_of(draw, &entries[0], &reads);
            for (uint64_t index = 1; index <= poll && index < THREADS; index++)
                credit_of(draw, &entries[index], &reads);
        }
        thread_draw_free(draw);
    }
    for (uint32_t poll = 0; poll < LIFE_POLLS; poll++)
        cr_expect_float_eq(slots[poll] / TRIALS, 1, 0.05, "poll %u has %g", poll, slots[poll] / TRIALS);
}
