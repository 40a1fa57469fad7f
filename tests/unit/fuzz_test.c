/* The fuzzers' targets without libFuzzer: on what they once found, and on a little noise. */
#include "../fuzz/targets.h"

#include "support/expect.h"

#define FINDINGS "tests/fuzz/findings"

static const struct {
    const char *prefix;
    int (*run)(const uint8_t *data, size_t size);
} TARGETS[] = {{"walker-", fuzz_walker},  {"symbolizer-", fuzz_symbolizer}, {"layout-", fuzz_layout},
               {"elf-", fuzz_elf},        {"pprof-", fuzz_pprof},           {"sql-", fuzz_sql},
               {"holders-", fuzz_holders}};

TestSuite(fuzz, .timeout = TEST_TIMEOUT_SECONDS);

static bool replay(const char *name)
{
    g_autofree char *path = g_build_filename(FINDINGS, name, NULL);
    g_autofree char *bytes = NULL;
    gsize size;
    for (size_t index = 0; index < G_N_ELEMENTS(TARGETS); index++)
        if (g_str_has_prefix(name, TARGETS[index].prefix))
            return g_file_get_contents(path, &bytes, &size, NULL) && TARGETS[index].run((uint8_t *)bytes, size) == 0;
    return false;
}

Test(fuzz, every_input_that_once_broke_the_product_is_survived)
{
    g_autoptr(GDir) folder = g_dir_open(FINDINGS, 0, NULL);
    cr_assert(folder);
    for (const char *name; (name = g_dir_read_name(folder));)
        cr_expect(replay(name), "%s is for no target", name);
}

Test(fuzz, random_input_is_survived)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (size_t round = 0; round < 1000; round++) {
        uint8_t bytes[128];
        for (size_t at = 0; at < sizeof(bytes); at++)
            bytes[at] = (uint8_t)random_below(random, g_rand_boolean(random) ? 256 : 8);
        TARGETS[round % G_N_ELEMENTS(TARGETS)].run(bytes, random_below(random, sizeof(bytes)));
    }
}

Test(fuzz, the_heap_that_is_fuzzed_is_read_whole_while_it_is_unchanged)
{
    for (uint8_t release = 0; release < 5; release++)
        cr_expect_eq(fuzz_holders(&release, 1), 0);
}
