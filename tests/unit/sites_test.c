/* Where uprobes are put in the code of fixtures/mock_allocator.c. */
#include "ruby/sites/sites.h"

#include "support/expect.h"
#include "support/fixtures.h"

#ifdef __x86_64__

TestSuite(sites, .timeout = TEST_TIMEOUT_SECONDS);

enum {
    R13 = 2,
    RAX = 10,
};

struct expected {
    const char *label;
    uint32_t slot_register;
};

static struct ruby_binary *mock_allocator_in(const char *fixture)
{
    g_autofree char *path = fixture_path(fixture);
    struct ruby_binary *binary = binary_of_file(elf_file_open(path, NULL), path);
    cr_assert(binary);
    binary->build.layout = (struct ruby_layout){.free_next = 8,
                                                .page_free_slots = 4,
                                                .page_freelist = 40,
                                                .page_free_region = LAYOUT_ABSENT,
                                                .gc_mode = 16 * 8,
                                                .gc_running = 16 * 8 + 5,
                                                .gc_compact_count = 400,
                                                .gc_pooled_slots = 1088};
    return binary;
}

static struct ruby_binary *mock_allocator(void)
{
    return mock_allocator_in("allocator.so");
}

/* `expected` is in the order of the code, and ends with an empty one. */
static void expect_sites(struct ruby_binary *binary, enum site_kind kind, const struct expected *expected)
{
    g_autoptr(GArray) sites = heap_sites_find(binary, &binary->build.layout);
    for (guint index = 0; index < sites->len; index++) {
        const struct site *site = &g_array_index(sites, struct site, index);
        if (site->kind != kind)
            continue;
        cr_assert(expected->label, "one too many, at %#lx", site->address);
        cr_expect_eq(site->address, elf_file_exported(binary->file, expected->label), "%s", expected->label);
        cr_expect_eq(site->slot_register, expected->slot_register, "%s", expected->label);
        expected++;
    }
    cr_expect_null(expected->label, "none at %s", expected->label);
}

Test(sites, a_refill_is_probed_at_the_next_branch_that_has_the_slot_in_a_register)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    expect_sites(binary, SITE_REFILL,
                 (struct expected[]){{"refill_test", RAX}, {"reloaded_test", RAX}, {"returned_test", RAX}, {0}});
}

Test(sites, they_are_found_in_a_binary_that_has_no_index_of_its_unwinding_tables)
{
    g_autoptr(RubyBinary) binary = mock_allocator_in("unindexed.so");
    cr_assert_not(elf_file_has_section(binary->file, ".eh_frame_hdr"));
    expect_sites(binary, SITE_REFILL,
                 (struct expected[]){{"refill_test", RAX}, {"reloaded_test", RAX}, {"returned_test", RAX}, {0}});
}

Test(sites, each_way_to_allocate_is_probed_once_the_slot_is_sure_to_be_taken)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    expect_sites(binary, SITE_ALLOCATION,
                 (struct expected[]){{"slow_test", RAX},
                                     {"refill_test", RAX},
                                     {"fast_test", R13},
                                     {"within_budget", RAX},
                                     {"reloaded_test", RAX},
                                     {"returned_test", RAX},
                                     {0}});
}

static struct ruby_binary *mock_bump_allocator(void)
{
    struct ruby_binary *binary = mock_allocator();
    binary->build.layout.free_next = binary->build.layout.page_freelist = LAYOUT_ABSENT;
    binary->build.layout.page_free_slots = 6;
    binary->build.layout.page_free_region = 48;
    binary->build.layout.region_end = 16;
    return binary;
}

Test(sites, a_bump_allocators_refill_is_probed_where_it_reads_a_pages_first_region_and_empties_that_page)
{
    g_autoptr(RubyBinary) binary = mock_bump_allocator();
    expect_sites(binary, SITE_REFILL, (struct expected[]){{"region_taken", R13}, {"region_read", RAX}, {0}});
}

Test(sites, a_bump_allocation_is_probed_at_each_copy_of_the_store_of_its_flags)
{
    g_autoptr(RubyBinary) binary = mock_bump_allocator();
    expect_sites(binary, SITE_ALLOCATION,
                 (struct expected[]){{"joined_flags", R13}, {"fast_flags", R13}, {"slow_flags", RAX}, {0}});
}

Test(sites, a_sweep_starts_where_the_pooled_slots_are_cleared_and_not_where_they_are_added_to)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    expect_sites(binary, SITE_SWEEP,
                 (struct expected[]){{"after_constant", 0}, {"after_register", 0}, {"before_loop", 0}, {0}});
}

Test(sites, a_sweep_may_start_in_a_function_whose_caller_changes_the_mode)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    binary->build.layout.gc_pooled_slots = 2000;
    expect_sites(binary, SITE_SWEEP, (struct expected[]){{"after_part", 0}, {0}});
}

Test(sites, a_major_collection_is_probed_before_the_path_of_a_minor_one_joins_it)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    binary->build.layout.gc_count = 416;
    binary->build.layout.gc_old_limit = 560;
    binary->build.layout.ractor_objspace = LAYOUT_ABSENT;
    expect_sites(binary, SITE_MAJOR, (struct expected[]){{"sets_limit", 0}, {0}});
}

Test(sites, a_compaction_ends_where_it_is_counted_by_a_whole_instruction)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    expect_sites(binary, SITE_COMPACTED, (struct expected[]){{"after_increment", 0}, {"after_addition", 0}, {0}});
}

Test(sites, before_ractors_a_compaction_ends_by_clearing_the_constant_cache)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    layout_set_series_fields(&binary->build.layout, (struct ruby_version){2, 7, 8});
    expect_sites(binary, SITE_COMPACTED, (struct expected[]){{"rb_clear_constant_cache", 0}, {0}});
}

Test(sites, a_ruby_that_cannot_compact_has_the_other_sites)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    binary->build.layout.gc_compact_count = LAYOUT_ABSENT;
    expect_sites(binary, SITE_COMPACTED, (struct expected[]){{0}});
    expect_sites(binary, SITE_FINISH, (struct expected[]){{"ruby_sig_finalize", 0}, {0}});
}

Test(sites, there_are_none_if_the_layout_does_not_describe_the_heap)
{
    g_autoptr(RubyBinary) binary = mock_allocator();
    binary->build.layout.page_freelist = LAYOUT_ABSENT;
    g_autoptr(GArray) sites = heap_sites_find(binary, &binary->build.layout);
    cr_expect_eq(sites->len, 0);
}

Test(sites, a_pause_is_probed_at_the_branches_after_its_flag_changes)
{
    static const char *const LABELS[] = {"pause_begun", "pause_ended"};
    g_autoptr(RubyBinary) binary = mock_allocator();
    g_autoptr(GArray) sites = gc_sites_find(binary, &binary->build.layout);
    cr_assert_eq(sites->len, G_N_ELEMENTS(LABELS));
    for (guint index = 0; index < sites->len; index++) {
        uint64_t offset;
        cr_assert(elf_file_offset_of(binary->file, elf_file_exported(binary->file, LABELS[index]), &offset));
        const struct gc_site *site = &g_array_index(sites, struct gc_site, index);
        cr_expect(site->offset == offset && site->trap == TRAP_EMULATED, "%s", LABELS[index]);
    }
}

#endif
