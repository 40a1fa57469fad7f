/* When the agent reads what a young process declares. */
#include "agent/processes/look_plan.h"
#include "util/clock.h"

#include "support/expect.h"

#define BORN_NS (1000 * SECOND_NS)
#define PERIOD_NS (60 * SECOND_NS)
#define UNIT_NS (20 * MILLISECOND_NS)

TestSuite(look_plan, .timeout = TEST_TIMEOUT_SECONDS);

struct course {
    uint32_t looks;
    uint32_t reads;
    bool within_a_quarter; /* of its age, and a unit, from each read to the next */
};

/* The first period of a process that is on a CPU for one part in `parts` of its life, or never for 0. */
static struct course course_of(uint64_t parts, bool awaits_id)
{
    struct course course = {.within_a_quarter = true};
    struct look_plan plan = {0};
    uint64_t read_age_ns = 0;
    for (uint64_t age_ns = 0; age_ns < PERIOD_NS; age_ns = plan.by_ns - BORN_NS, course.looks++) {
        if (!look_plan_take(&plan, &(struct look){BORN_NS + age_ns, age_ns, parts ? age_ns / parts : 0, awaits_id}))
            continue;
        course.reads++;
        course.within_a_quarter &= age_ns - read_age_ns <= read_age_ns / 4 + UNIT_NS;
        read_age_ns = age_ns;
    }
    return course;
}

Test(look_plan, a_busy_process_is_read_each_time_that_it_has_aged_by_a_quarter)
{
    struct course course = course_of(1, false);
    cr_expect(course.within_a_quarter);
    cr_expect_eq(course.reads, course.looks);
}

Test(look_plan, so_is_a_child_that_awaits_its_id_however_little_it_runs)
{
    struct course course = course_of(10000, true);
    cr_expect(course.within_a_quarter);
    cr_expect_eq(course.reads, course.looks);
}

Test(look_plan, one_that_hardly_runs_is_read_as_its_age_doubles_and_one_that_sleeps_only_once)
{
    cr_expect_geq(course_of(10000, false).reads, 8);
    cr_expect_leq(course_of(10000, false).reads, 13);
    cr_expect_eq(course_of(0, false).reads, 1);
    cr_expect_lt(course_of(0, false).looks, course_of(1, false).looks);
}
