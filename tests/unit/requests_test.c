/* The labels of requests in the ledger, and the names that come late. */
#include "profile/labels.h"

#include "support/expect.h"
#include "support/rows.h"

#define IDS "trace id=0000000000000001000000000000000f, span id=5, local root span id=4"

static const struct trace_facts TRACE = {.request = {.root_span_id = 4}, .trace_id = {15, 1}, .span_id = 5};

static struct profile_builder *builder;

static void open_ledger(void)
{
    builder = builder_new(&(struct recording_options){.rate_hz = SECOND_NS / 10, .cpu = true});
}

static void close_ledger(void)
{
    builder_free(builder);
}

TestSuite(requests, .init = open_ledger, .fini = close_ledger, .timeout = TEST_TIMEOUT_SECONDS);

static const char *name(uint32_t pid, uint64_t root_span_id, const char *endpoint)
{
    return endpoints_note(builder_endpoints(builder), pid, root_span_id, endpoint);
}

static row_id sample_of(uint32_t pid, const struct trace_facts *trace, const char *endpoint)
{
    struct row_spec entry = {.pid = pid, .trace = trace, .endpoint = name(pid, trace->request.root_span_id, endpoint)};
    row_id row = row_with(builder, "work;main", entry);
    builder_add_value(builder, row, VALUE_CPU_TIME, 1);
    return row;
}

Test(requests, the_latest_name_goes_on_all_of_a_requests_samples_and_on_no_others)
{
    sample_of(7, &TRACE, NULL);
    sample_of(7, &TRACE, "GET");
    sample_of(7, &(struct trace_facts){.request = {.root_span_id = 9}}, "other");
    sample_of(8, &TRACE, "forked");
    name(7, 4, "Cart#show");
    sample_of(7, &TRACE, NULL);

    g_autoptr(Profile) profile = builder_take_profile(builder);
    cr_expect_eq(total_of(profile, TYPE_CPU_TIME, "trace endpoint=Cart#show"), 3);
    cr_expect_eq(total_of(profile, TYPE_CPU_TIME, "trace endpoint=other"), 1);
    cr_expect_eq(total_of(profile, TYPE_CPU_TIME, "trace endpoint=forked"), 1);
    cr_expect_eq(total_of(profile, TYPE_CPU_TIME, ""), 5);
}

Test(requests, a_row_that_is_carried_over_takes_the_latest_name_and_an_objects_loses_its_ids)
{
    row_id row = sample_of(7, &TRACE, "GET");
    name(7, 4, "late");

    g_autoptr(Profile) earlier = builder_take_profile(builder);
    expect_text(row_text(builder_profile(builder), builder_copy_row(builder, earlier, row)),
                "work;main pid=7, state=had cpu, " IDS ", trace endpoint=late");
    expect_text(row_text(builder_profile(builder), builder_copy_untraced_row(builder, earlier, row)),
                "work;main pid=7, state=had cpu, trace endpoint=late");
}

Test(requests, a_name_is_forgotten_after_a_whole_period_without_its_request)
{
    name(7, 4, "idle");
    name(7, 5, "busy");
    profile_free(builder_take_profile(builder));
    name(7, 5, NULL);
    profile_free(builder_take_profile(builder));

    cr_expect_null(name(7, 4, NULL));
    cr_expect_str_eq(name(7, 5, NULL), "busy");
}

Test(requests, a_full_profile_keeps_the_endpoint_alone_and_counts_the_loss)
{
    enum {
        REQUESTS = 151 * 1000
    };
    for (uint64_t id = 1; id <= REQUESTS; id++)
        sample_of(7, &(struct trace_facts){.request = {.root_span_id = id}, .span_id = id}, "Cart#show");

    cr_expect_eq(builder_losses(builder).trace_ids, 1000);
    cr_expect_eq(profile_sample_count(builder_profile(builder)), REQUESTS - 1000 + 1);
    cr_expect_eq(total_of(builder_profile(builder), TYPE_CPU_TIME, "trace endpoint=Cart#show"), REQUESTS);
}

Test(requests, a_span_id_is_shown_without_a_sign)
{
    row_id row = sample_of(7, &(struct trace_facts){.request = {.root_span_id = UINT64_MAX}}, NULL);

    struct sample sample = profile_sample(builder_profile(builder), row);
    char digits[LABEL_DIGITS];
    const struct label *root = profile_find_label(builder_profile(builder), &sample, LABEL_ROOT_SPAN_ID);
    cr_expect_str_eq(profile_label_text(builder_profile(builder), root, digits), "18446744073709551615");
}
