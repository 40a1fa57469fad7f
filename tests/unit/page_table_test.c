/* A simulated address space takes the kernel's place: it faults as the BPF program would report, and is the truth. */
#include "profilers/rss/page_table.h"
#include "shared/sampling/pages.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum {
    PAGES = 1 << 16,
    ROWS = 4,
};

struct space {
    struct page_table *table;
    uint64_t salt;
    uint32_t level;
    uint32_t forks;
    uint8_t backings[PAGES];
    uint8_t rows[PAGES];
};

static struct space *space_new(struct page_table_options options)
{
    struct space *space = g_new0(struct space, 1);
    space->table = page_table_new(&options);
    space->salt = options.salt;
    space->level = FINEST_PAGE_LEVEL;
    return space;
}

static void space_free(struct space *space)
{
    page_table_free(space->table);
    g_free(space);
}

typedef struct space Space;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Space, space_free)

static bool read_space(void *space, uint64_t first_page, size_t count, uint8_t *backings)
{
    memcpy(backings, ((struct space *)space)->backings + first_page, count);
    return true;
}

static void fault(struct space *space, uint64_t first, uint64_t count, row_id row, uint8_t flags)
{
    for (uint64_t page = first; page < first + count; page++)
        if (flags & FAULT_IN_EMPTY_REGION || sampled_page_of(space->salt, page, space->level) == page)
            page_table_fault(space->table,
                             &(struct fault_facts){page, 0, space->forks, 0, (uint8_t)space->level, flags}, row);
}

static void back(struct space *space, uint64_t first, uint64_t count, enum page_backing backing)
{
    memset(space->backings + first, (int)backing, count);
}

static void touch(struct space *space, uint64_t first, uint64_t count, row_id row)
{
    fault(space, first, count, row, 0);
    back(space, first, count, PAGE_OWN);
    memset(space->rows + first, (int)row, count);
}

static void move(struct space *space, uint64_t from, uint64_t to, uint64_t count)
{
    page_table_move(space->table, &(struct move_record){.from_page = from, .to_page = to, .pages = count});
    memcpy(space->backings + to, space->backings + from, count);
    memcpy(space->rows + to, space->rows + from, count);
    back(space, from, count, PAGE_ABSENT);
}

struct sum {
    double pages;
    double copied;
    double variance;
};

static struct sum unchecked_sum(const struct space *space, row_id row)
{
    struct sum sum = {0};
    g_autoptr(GArray) held = page_table_held(space->table);
    for (guint index = 0; index < held->len; index++) {
        const struct held_page *page = &g_array_index(held, struct held_page, index);
        if (page->row == row)
            sum = (struct sum){sum.pages + (double)page->pages, sum.copied + (double)(page->copied * page->pages),
                               sum.variance + page->variance};
    }
    return sum;
}

static struct sum sum_of(struct space *space, row_id row)
{
    cr_assert(page_table_check(space->table, true, space->forks, read_space, space));
    return unchecked_sum(space, row);
}

Test(page_table, each_block_has_one_sampled_page_which_is_sampled_at_the_levels_below)
{
    for (uint32_t level = FINEST_PAGE_LEVEL; level <= COARSEST_PAGE_LEVEL; level++) {
        for (uint64_t page = 0; page < PAGES; page += 997) {
            uint64_t drawn = sampled_page_of(7, page, level);
            cr_assert_eq(drawn >> level, page >> level);
            for (uint32_t below = FINEST_PAGE_LEVEL; below <= level; below++)
                cr_assert_eq(sampled_page_of(7, drawn, below), drawn);
        }
    }
}

Test(page_table, pages_of_files_and_the_page_of_zeros_count_only_once_they_are_written)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 1});
    fault(space, 0, 1024, 1, 0);
    back(space, 0, 512, PAGE_OF_FILE);
    back(space, 512, 512, PAGE_SHARED);
    for (int check = 0; check < 2; check++)
        cr_expect_eq(sum_of(space, 1).pages, 0);

    space->forks++;
    fault(space, 256, 512, 2, FAULT_ON_MAPPED_PAGE);
    back(space, 256, 512, PAGE_OWN);
    cr_expect_eq(sum_of(space, 1).pages, 0);
    cr_expect_eq(sum_of(space, 2).pages, 512);
    cr_expect_eq(sum_of(space, 2).copied, 0);
}

Test(page_table, a_fork_during_the_first_check_takes_nothing_from_the_parent)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 2});
    touch(space, 0, 1024, 1);
    back(space, 0, 1024, PAGE_SHARED);
    cr_assert(page_table_check(space->table, true, space->forks, read_space, space));
    space->forks++;
    fault(space, 0, 1024, 2, FAULT_ON_MAPPED_PAGE);
    back(space, 0, 1024, PAGE_OWN);

    cr_expect_eq(sum_of(space, 1).pages, 1024);
    cr_expect_eq(sum_of(space, 2).pages, 0);
}

Test(page_table, a_fork_before_the_first_check_takes_nothing_from_the_parent)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 2});
    touch(space, 0, 1024, 1);
    space->forks++;
    back(space, 0, 1024, PAGE_SHARED);
    fault(space, 0, 2048, 2, FAULT_ON_MAPPED_PAGE);

    cr_expect_eq(sum_of(space, 1).pages, 1024);
    cr_expect_eq(sum_of(space, 2).pages, 0);
}

Test(page_table, the_first_fault_in_a_region_gets_it_only_if_a_huge_page_came)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 3});
    fault(space, 100, 1, 1, FAULT_IN_EMPTY_REGION);
    back(space, 0, 512, PAGE_OWN);
    fault(space, 512, 1, 2, FAULT_IN_EMPTY_REGION);
    touch(space, 512, 256, 3);

    cr_expect_eq(sum_of(space, 1).pages, 512);
    cr_expect_eq(sum_of(space, 2).pages, 0);
    cr_expect_eq(sum_of(space, 3).pages, 256);
}

Test(page_table, numa_faults_neither_add_pages_nor_change_their_stacks)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 4, .numa_faults = true});
    back(space, 0, 1024, PAGE_OWN);
    page_table_add_old(space->table, 0, 4096, read_space, space);
    touch(space, 1024, 1024, 1);
    sum_of(space, 1);
    fault(space, 0, 2048, 2, 0);
    cr_expect_eq(sum_of(space, 1).pages, 1024);
    cr_expect_eq(sum_of(space, 2).pages, 0);

    back(space, 512, 1024, PAGE_ABSENT);
    sum_of(space, 1);
    touch(space, 512, 1024, 3);
    cr_expect_eq(sum_of(space, 3).pages, 1024);
}

Test(page_table, after_the_last_check_only_as_much_counts_as_the_process_grew_by)
{
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 5});
    touch(space, 0, 4096, 1);
    touch(space, 8192, 1024, 2);
    page_table_assume(space->table, 1024);

    cr_expect_eq(unchecked_sum(space, 1).pages, 0);
    cr_expect_eq(unchecked_sum(space, 2).pages, 1024);
}

static void act_at_random(struct space *space, GRand *random)
{
    uint64_t count = (uint64_t)g_rand_int_range(random, 1, 1 << g_rand_int_range(random, 2, 12));
    uint64_t first = (uint64_t)g_rand_int_range(random, 0, PAGES / 2 - (int)count);
    uint64_t half = g_rand_boolean(random) ? PAGES / 2 : 0;
    int action = g_rand_int_range(random, 0, 10);
    if (action < 6)
        touch(space, half + first, count, (row_id)g_rand_int_range(random, 0, ROWS));
    else if (action < 8)
        back(space, half + first, count, PAGE_ABSENT);
    else if (action < 9)
        move(space, half + first, PAGES / 2 - half + (uint64_t)g_rand_int_range(random, 0, PAGES / 2 - (int)count),
             count);
    else
        page_table_check(space->table, g_rand_boolean(random), 0, read_space, space);
}

Test(page_table, estimates_are_unbiased_and_within_their_errors_as_pages_move_and_the_level_changes)
{
    enum {
        TRIALS = 60
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(17);
    double estimated = 0;
    double truths = 0;
    int covered = 0;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        g_autoptr(Space) space = space_new((struct page_table_options){.salt = trial * 0x1234567});
        int lowest = FINEST_PAGE_LEVEL + (int)trial % 6;
        for (int step = 0; step < 400; step++) {
            if (step % 20 == 0)
                space->level = (uint32_t)g_rand_int_range(random, lowest, lowest + 4);
            act_at_random(space, random);
        }
        for (row_id row = 0; row < ROWS; row++) {
            double truth = 0;
            for (size_t page = 0; page < PAGES; page++)
                truth += space->backings[page] == PAGE_OWN && space->rows[page] == row;
            struct sum sum = sum_of(space, row);
            double grain = sum.variance / MAX(sum.pages, 1);
            covered += fabs(sum.pages - truth) <= 2 * sqrt(sum.variance + grain * grain);
            estimated += sum.pages;
            truths += truth;
        }
    }
    cr_expect(fabs(estimated / truths - 1) < 0.04, "the estimates are %.3f of the truth", estimated / truths);
    cr_expect(covered >= 0.9 * TRIALS * ROWS, "%d of %d are within two errors", covered, TRIALS * ROWS);
}

Test(page_table, a_range_that_fills_slowly_is_waited_for_and_one_that_never_does_is_forgotten)
{
    enum {
        STEP = 64,
        STEPS = 100
    };
    g_autoptr(Space) space = space_new((struct page_table_options){.salt = 3});
    struct fault_facts call = {
        .range_pages = 2 * STEP * STEPS, .level = FINEST_PAGE_LEVEL, .flags = FAULT_ON_NEW_RANGE};
    page_table_fault(space->table, &call, 1);
    for (uint64_t step = 0; step < STEPS; step++) {
        back(space, step * STEP, STEP, PAGE_OWN);
        cr_assert_eq(sum_of(space, 1).pages, (double)((step + 1) * STEP));
    }
    for (uint32_t check = 0; check < STEPS; check++)
        sum_of(space, 1);
    cr_assert(!page_table_has_news(space->table));
}
