/* What each protocol makes of a batch. tests/integration/test_exporters.py checks the same bytes against schemas. */
#include "export/backends/protocol.h"
#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"
#include "format/pprof/wire.h"
#include "profile/labels.h"

#include "support/expect.h"
#include "support/messages.h"
#include "support/profiles.h"

#define PERIOD_NS ((int64_t)PYROSCOPE_STEP_NS)
#define HOSTILE "a\"; filename=\"../x\" {k=v} \\ --\xc3\xa9:<b>"

TestSuite(protocol, .timeout = TEST_TIMEOUT_SECONDS);

static const struct destination DATADOG = {.kind = DESTINATION_DATADOG};
static const struct destination PYROSCOPE = {.kind = DESTINATION_PYROSCOPE};
static const struct destination OTLP = {.kind = DESTINATION_OTLP};
static const struct destination *const PROTOCOLS[] = {&DATADOG, &PYROSCOPE, &OTLP};

/* Gives its tags, which the caller may change. */
static json_t *add_payload(GPtrArray *batch, const struct profile *profile, const char *service)
{
    guint pid = 100 + batch->len;
    json_t *tags = json_pack("{ss ss so so ss ss}", TAG_SERVICE, service, TAG_HOST, "web-1", TAG_RUNTIME_ID,
                             json_sprintf("id-%u", pid), TAG_PROCESS_ID, json_sprintf("%u", pid), TAG_RUNTIME_VERSION,
                             "3.4.8", TAG_RUNTIME_PLATFORM, "x86_64-linux");
    batch_add(batch, &(struct payload){tags, json_array(), 7, TEST_START_NS, TEST_START_NS + PERIOD_NS,
                                       pprof_encode(profile), NULL});
    return tags;
}

static json_t *add_described_payload(GPtrArray *batch, const char *service, const char *labels)
{
    g_autoptr(Profile) profile = empty_profile();
    add_described(profile, "work|main", labels, 5);
    return add_payload(batch, profile, service);
}

static void set_tag(json_t *tags, const char *key, const char *value)
{
    json_object_set_new(tags, key, json_string(value));
}

static struct upload fresh_upload(const struct destination *destination, const GPtrArray *batch)
{
    static GHashTable *taken;
    taken = taken ? taken : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return upload_for(destination, batch, taken);
}

/* Its body is that of all the batch's requests, joined. For Pyroscope that is a request with all their series. */
static struct upload encoded(const struct destination *destination, const GPtrArray *batch, size_t limit)
{
    struct upload upload = fresh_upload(destination, batch);
    upload.limit = limit ? limit : upload.limit;
    GByteArray *joined = g_byte_array_new();
    while (upload.to.payload < batch->len) {
        cr_assert(upload_encode(&upload, upload.to, NULL));
        size_t size = upload.body ? g_bytes_get_size(upload.body) : 0;
        cr_expect(size <= upload.limit || limit == 1, "%zu bytes", size);
        g_byte_array_append(joined, size ? g_bytes_get_data(upload.body, NULL) : NULL, (guint)size);
    }
    g_bytes_unref(upload.body);
    upload.body = g_byte_array_free_to_bytes(joined);
    return upload;
}

static const char *header_of(struct upload requests, const char *start)
{
    const GPtrArray *headers = requests.headers;
    for (guint index = 0; index < headers->len; index++)
        if (g_str_has_prefix(headers->pdata[index], start))
            return (const char *)headers->pdata[index] + strlen(start);
    return NULL;
}

static struct wire wire_of(GBytes *bytes)
{
    const uint8_t *start = g_bytes_get_data(bytes, NULL);
    return (struct wire){start, start + g_bytes_get_size(bytes)};
}

static const uint8_t *find(struct wire within, const char *text)
{
    return memmem(within.at, (size_t)(within.end - within.at), text, strlen(text));
}

static char *text_of(struct wire wire)
{
    return g_strndup((const char *)wire.at, (gsize)(wire.end - wire.at));
}

static struct profile *profile_in(struct wire wire)
{
    g_autoptr(GBytes) bytes = g_bytes_new(wire.at, (gsize)(wire.end - wire.at));
    struct profile *profile = pprof_decode(bytes, NULL);
    cr_assert(profile);
    return profile;
}

/* The content of a Datadog form's part. */
static struct wire part_of(struct upload requests, const char *name)
{
    g_autofree char *disposition = g_strdup_printf("\r\nContent-Disposition: form-data; name=\"%s\"", name);
    g_autofree char *boundary =
        g_strconcat("\r\n--", header_of(requests, "Content-Type: multipart/form-data; boundary="), NULL);
    struct wire part = wire_of(requests.body);
    part.at = find(part, disposition);
    cr_assert(part.at);
    part.at = find(part, "\r\n\r\n") + 4;
    part.end = find(part, boundary);
    return part;
}

static json_t *event_of(struct upload requests)
{
    g_autofree char *text = text_of(part_of(requests, "event"));
    return json_loads(text, JSON_REJECT_DUPLICATES, NULL);
}

/* Pyroscope's labels and OTLP's resource attributes are both pairs in field 1. A value that is a number is left out. */
static json_t *pairs_in(struct wire message, bool any_values)
{
    json_t *pairs = json_object();
    for (struct wire pair; next_part(&message, 1, &pair);) {
        g_autofree char *key = text_of(first(pair, 1));
        cr_expect_null(json_object_get(pairs, key), "%s is there twice", key);
        struct wire value = first(pair, 2);
        if (any_values && !next_part(&(struct wire){value.at, value.end}, 1, &value))
            continue;
        cr_expect_eq(
            json_object_set_new(pairs, key, json_stringn((const char *)value.at, (size_t)(value.end - value.at))), 0,
            "the value of %s is not UTF-8", key);
    }
    return pairs;
}

static void expect_pair(const json_t *pairs, const char *key, const char *expected)
{
    expect_text(g_strdup(json_string_value(json_object_get(pairs, key))), expected);
}

static json_t *pushed_labels(struct upload requests, guint index)
{
    return pairs_in(nth(wire_of(requests.body), 1, index), false);
}

static struct wire pushed_sample(struct upload requests, guint index)
{
    return first(nth(wire_of(requests.body), 1, index), 2);
}

static struct profile *pushed_profile(struct upload requests, guint index)
{
    return profile_in(first(pushed_sample(requests, index), 1));
}

static GBytes *otlp_message(struct upload requests)
{
    return decompress(requests.body, PPROF_MAX_BYTES, NULL);
}

static struct wire otlp_scope(GBytes *message)
{
    return first(first(wire_of(message), 1), 2);
}

static int64_t otlp_total(struct upload requests, const char *type)
{
    g_autoptr(GBytes) message = otlp_message(requests);
    int64_t total = 0;
    for (struct wire scope = otlp_scope(message), profile; next_part(&scope, 2, &profile);) {
        g_autofree char *name = text_of(nth(first(wire_of(message), 2), 5, number_in(first(profile, 1), 1)));
        for (struct wire sample; strcmp(name, type) == 0 && next_part(&profile, 2, &sample);) {
            struct wire values = first(sample, 4);
            for (uint64_t value; wire_varint(&values, &value);)
                total += (int64_t)value;
        }
    }
    return total;
}

/* Of CPU time, wall time and live bytes. */
static void expect_totals(const struct destination *protocol, struct upload requests, const struct profile *original)
{
    static const char *const NAMES[][2] = {
        {TYPE_CPU_TIME, "cpu"}, {TYPE_WALL_TIME, "wall"}, {TYPE_LIVE_BYTES, "inuse_space"}};
    for (guint index = 0; index < G_N_ELEMENTS(NAMES); index++) {
        g_autoptr(Profile) sent = protocol == &DATADOG     ? profile_in(part_of(requests, "profile.pprof"))
                                  : protocol == &PYROSCOPE ? pushed_profile(requests, index)
                                                           : NULL;
        const char *name = NAMES[index][protocol != &DATADOG];
        cr_expect_eq(sent ? type_total(sent, name) : otlp_total(requests, name), type_total(original, NAMES[index][0]));
    }
}

Test(protocol, each_keeps_any_limit_with_the_same_totals)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = random_profile(random, 700, 20);
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    for (size_t index = 0; index < G_N_ELEMENTS(PROTOCOLS); index++) {
        g_auto(Upload) whole = encoded(PROTOCOLS[index], batch, 0);
        expect_totals(PROTOCOLS[index], whole, profile);
        cr_assert_gt(g_bytes_get_size(whole.body), 10000);
        for (size_t limit = g_bytes_get_size(whole.body) - 1; limit > 2000; limit /= 2) {
            g_auto(Upload) requests = encoded(PROTOCOLS[index], batch, limit);
            expect_totals(PROTOCOLS[index], requests, profile);
        }
    }
}

Test(protocol, each_refuses_a_damaged_profile_with_an_error)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop", "");
    struct payload *payload = batch->pdata[0];
    g_autoptr(GBytes) whole = payload->pprof;
    payload->pprof = g_bytes_new_from_bytes(whole, 0, g_bytes_get_size(whole) / 2);
    for (size_t index = 0; index < G_N_ELEMENTS(PROTOCOLS); index++) {
        GError *error = NULL;
        g_auto(Upload) upload = fresh_upload(PROTOCOLS[index], batch);
        cr_expect_not(upload_encode(&upload, upload.to, &error));
        expect_error(error, "truncated");
    }
}

Test(protocol, only_datadog_is_sent_a_period_with_no_samples)
{
    g_autoptr(Profile) profile = empty_profile();
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    for (size_t index = 0; index < G_N_ELEMENTS(PROTOCOLS); index++) {
        g_auto(Upload) requests = encoded(PROTOCOLS[index], batch, 0);
        cr_expect_eq(g_bytes_get_size(requests.body) > 0, PROTOCOLS[index] == &DATADOG);
    }
}

Test(protocol, none_sends_a_process_title)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop", LABEL_PROCESS_NAME "=ruby --password hunter2");
    for (size_t index = 0; index < G_N_ELEMENTS(PROTOCOLS); index++) {
        g_auto(Upload) requests = encoded(PROTOCOLS[index], batch, 0);
        struct wire packed = PROTOCOLS[index] == &DATADOG     ? part_of(requests, "profile.pprof")
                             : PROTOCOLS[index] == &PYROSCOPE ? first(pushed_sample(requests, 0), 1)
                                                              : wire_of(requests.body);
        g_autoptr(GBytes) bytes = g_bytes_new(packed.at, (gsize)(packed.end - packed.at));
        g_autoptr(GBytes) plain = decompress(bytes, PPROF_MAX_BYTES, NULL);
        cr_expect(find(wire_of(plain), "work"));
        cr_expect_null(find(wire_of(plain), "hunter2"));
    }
}

Test(protocol, a_line_break_in_a_tenant_starts_no_header)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop", "");
    char tenant[] = "team\r\nX-Admin: 1";
    for (size_t index = 0; index < G_N_ELEMENTS(PROTOCOLS); index++) {
        struct destination destination = {.kind = PROTOCOLS[index]->kind, .tenant = tenant};
        g_auto(Upload) requests = encoded(&destination, batch, 0);
        expect_text(g_strdup(header_of(requests, "X-Scope-OrgID: ")), "team  X-Admin: 1");
    }
}

Test(protocol, datadog_gets_hostile_names_as_text_and_no_tag_that_ends_in_a_colon)
{
    g_autoptr(GPtrArray) batch = batch_new();
    json_t *tags = add_described_payload(batch, HOSTILE, LABEL_THREAD_NAME "=\r\n--\r\n" HOSTILE);
    set_tag(tags, "dangling", "value:");
    set_tag(tags, "language", "cobol");
    g_auto(Upload) requests = encoded(&DATADOG, batch, 0);
    g_autoptr(json_t) event = event_of(requests);
    g_auto(GStrv) sent = g_strsplit(json_string_value(json_object_get(event, "tags_profiler")), ",", -1);
    cr_expect(g_strv_contains((const char *const *)sent, "service:" HOSTILE));
    cr_expect(g_strv_contains((const char *const *)sent, "profile_seq:7"));
    cr_expect_not(g_strv_contains((const char *const *)sent, "dangling:value:"));
    cr_expect_not(g_strv_contains((const char *const *)sent, "language:cobol"));
    expect_pair(event, "start", "2023-11-14T22:13:20.000000123Z");
    cr_expect_null(find(wire_of(requests.body), "filename=\"../x"));
    g_autoptr(Profile) profile = profile_in(part_of(requests, "profile.pprof"));
    cr_expect_eq(total_where(profile, TYPE_CPU_TIME, LABEL_THREAD_NAME, "\r\n--\r\n" HOSTILE), 5);
}

Test(protocol, datadog_gets_garbage_collection_as_a_file_on_a_thread_of_its_own)
{
    g_autoptr(Profile) recorded = empty_profile();
    add_described(recorded, FRAME_GARBAGE_COLLECTION "|work", "thread id=12|thread name=main|event=gc", 3);
    add_described(recorded, "work", "thread id=12|thread name=main", 4);
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, recorded, "shop");
    g_auto(Upload) requests = encoded(&DATADOG, batch, 0);
    g_autoptr(Profile) profile = profile_in(part_of(requests, "profile.pprof"));
    cr_expect_eq(total_where(profile, TYPE_CPU_TIME, LABEL_THREAD_ID, "GC"), 3);
    cr_expect_eq(total_where(profile, TYPE_CPU_TIME, LABEL_THREAD_ID, "12"), 4);
    cr_expect_eq(total_where(profile, TYPE_CPU_TIME, LABEL_EVENT, EVENT_GC), 3);
    const struct function *leaf = profile_function_at(profile, profile_sample(profile, 0).locations[0]);
    cr_expect_str_eq(profile_string(profile, leaf->file), FRAME_GARBAGE_COLLECTION);
}

Test(protocol, datadog_gets_no_column_of_variances)
{
    g_autoptr(Profile) recorded = empty_profile();
    add_described(recorded, "work", "", 4);
    profile_add_type(recorded, "alloc-samples-variance", "count_squared");
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, recorded, "shop");
    g_auto(Upload) requests = encoded(&DATADOG, batch, 0);
    g_autoptr(Profile) profile = profile_in(part_of(requests, "profile.pprof"));
    cr_expect_eq(profile_types(profile)->len, profile_types(recorded)->len - 1);
    cr_expect_eq(type_total(profile, TYPE_LIVE_BYTES), 4);
}

Test(protocol, an_api_key_makes_a_datadog_upload_agentless)
{
    g_autoptr(GPtrArray) batch = batch_new();
    set_tag(add_described_payload(batch, "shop", ""), TAG_CONTAINER_ID, "abc");
    char key[] = "secret";
    struct destination agentless = {.kind = DESTINATION_DATADOG, .api_key = key};
    g_auto(Upload) requests = encoded(&agentless, batch, 0);
    cr_expect_str_eq(upload_path(&agentless), "/api/v2/profile");
    cr_expect_str_eq(upload_path(&DATADOG), "/profiling/v1/input");
    expect_text(g_strdup(header_of(requests, "DD-API-KEY: ")), key);
    expect_text(g_strdup(header_of(requests, "Datadog-Entity-ID: ")), "ci-abc");
}

Test(protocol, pyroscope_merges_workers_but_not_those_with_other_labels)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop", "thread id=1");
    set_tag(add_described_payload(batch, "shop", "thread id=2"), TAG_VERSION, "2");
    add_described_payload(batch, "shop", "thread id=3");
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    cr_assert_eq(count_of(wire_of(requests.body), 1), 6);
    g_autoptr(Profile) merged = pushed_profile(requests, 2);
    cr_expect_eq(profile_sample_count(merged), 1);
    cr_expect_eq(type_total(merged, "inuse_space"), 10);
    cr_expect_eq(profile_get_header(merged)->start_ns, TEST_START_NS);
    cr_expect_eq(profile_get_header(merged)->duration_ns, PERIOD_NS);
    g_autoptr(json_t) labels = pushed_labels(requests, 3);
    expect_pair(labels, "__name__", "process_cpu");
    expect_pair(labels, "version", "2");
    expect_pair(labels, TAG_PROCESS_ID, NULL);
}

Test(protocol, pyroscope_gets_as_many_series_in_a_request_as_it_takes_in_one_flush)
{
    g_autoptr(GPtrArray) batch = batch_new();
    for (int number = 0; number < 100; number++) {
        g_autofree char *service = g_strdup_printf("service%d", number);
        add_described_payload(batch, service, "");
    }
    g_auto(Upload) upload = fresh_upload(&PYROSCOPE, batch);
    cr_assert(upload_encode(&upload, upload.to, NULL));
    cr_expect(count_of(wire_of(upload.body), 1) == 256 && upload.to.payload == 85 && upload.to.part == 1);
    cr_assert(upload_encode(&upload, upload.to, NULL));
    cr_expect(count_of(wire_of(upload.body), 1) == 44 && upload.to.payload == 100 && upload.to.part == 0);
}

Test(protocol, pyroscope_gets_a_long_period_as_even_slices_and_held_memory_in_the_last)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = random_profile(random, 300, 6);
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    ((struct payload *)batch->pdata[0])->end_ns = TEST_START_NS + 4 * PERIOD_NS;
    for (size_t limit = 4000; limit < 1000000; limit *= 200) {
        g_auto(Upload) requests = encoded(&PYROSCOPE, batch, limit);
        int64_t sum = 0;
        for (guint slice = 0; slice < 4; slice++) {
            g_autoptr(Profile) sent = pushed_profile(requests, slice);
            cr_expect_eq(profile_get_header(sent)->start_ns, TEST_START_NS + slice * PERIOD_NS);
            cr_expect_leq(ABS(type_total(sent, "cpu") - type_total(profile, TYPE_CPU_TIME) / 4), 1);
            sum += type_total(sent, "cpu");
        }
        cr_expect_eq(sum, type_total(profile, TYPE_CPU_TIME));
        g_autoptr(Profile) last = pushed_profile(requests, (guint)count_of(wire_of(requests.body), 1) - 1);
        cr_expect_eq(type_total(last, "inuse_space"), type_total(profile, TYPE_LIVE_BYTES));
    }
}

Test(protocol, pyroscope_gets_the_costliest_endpoints_by_name_and_the_rest_as_one)
{
    g_autoptr(Profile) profile = empty_profile();
    for (int number = 1; number <= 300; number++) {
        g_autofree char *labels = g_strdup_printf("trace endpoint=GET /%d", number);
        add_described(profile, "work", labels, number);
    }
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    g_autoptr(Profile) sent = pushed_profile(requests, 0);
    cr_expect_eq(profile_sample_count(sent), 51);
    cr_expect_eq(total_where(sent, "cpu", "trace_endpoint", "GET /251"), 251);
    cr_expect_eq(total_where(sent, "cpu", "trace_endpoint", "(other)"), 250 * 251 / 2);
}

Test(protocol, pyroscope_gets_only_state_endpoint_and_root_span_from_a_sample)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop",
                          "thread name=main|state=sleeping|span id#3|local root span id#-2|trace endpoint=" HOSTILE);
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    g_autoptr(Profile) wall = pushed_profile(requests, 1);
    cr_expect_eq(profile_sample(wall, 0).label_count, 3);
    cr_expect_eq(total_where(wall, "wall", "state", "sleeping"), 5);
    cr_expect_eq(total_where(wall, "wall", "span_id", "fffffffffffffffe"), 5);
    cr_expect_eq(total_where(wall, "wall", "trace_endpoint", HOSTILE), 5);
}

Test(protocol, a_tag_cannot_give_pyroscope_an_order_or_break_its_limits_on_labels)
{
    g_autoptr(GPtrArray) batch = batch_new();
    json_t *tags = add_described_payload(batch, HOSTILE, "");
    g_autoptr(GString) accents = g_string_new("x");
    while (accents->len < 3000)
        g_string_append(accents, "\xc3\xa9");
    set_tag(tags, "__name__", "other");
    set_tag(tags, "service.name", "other");
    set_tag(tags, "state", "texas");
    set_tag(tags, "9 lives", accents->str);
    set_tag(tags, accents->str, "long");
    for (int number = 0; number < 40; number++) {
        g_autofree char *key = g_strdup_printf("extra%d", number);
        set_tag(tags, key, "1");
    }
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    g_autoptr(json_t) labels = pushed_labels(requests, 0);
    expect_pair(labels, "__name__", "process_cpu");
    expect_pair(labels, "service_name", HOSTILE);
    expect_pair(labels, "tag___name__", "other");
    expect_pair(labels, "tag_state", "texas");
    expect_pair(labels, "dropped_tags", "25");
    cr_expect_eq(json_string_length(json_object_get(labels, "tag_9_lives")), 2047);
    cr_expect_leq(json_object_size(labels), 30 - 3, "a sample may add three");
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value)
        cr_expect(g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]{0,1023}$", key, 0, 0), "%s", key);
}

Test(protocol, pyroscope_is_sent_no_more_samples_frames_or_bytes_than_it_takes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = random_profile(random, 30000, 8);
    g_autoptr(GString) deep = g_string_new("leaf");
    for (int depth = 0; depth < 1500; depth++)
        g_string_append(deep, "|again");
    add_described(profile, deep->str, "", INT64_C(1) << 50);
    for (int number = 0; number < 30; number++) {
        g_autofree char *name = g_strnfill(100000, (char)('A' + number));
        add_described(profile, name, "", INT64_C(1) << 30);
    }
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    expect_totals(&PYROSCOPE, requests, profile);

    struct wire packed = first(pushed_sample(requests, 0), 1);
    g_autoptr(GBytes) bytes = g_bytes_new(packed.at, (gsize)(packed.end - packed.at));
    g_autoptr(GBytes) plain = decompress(bytes, (size_t)2 << 20, NULL);
    cr_expect(plain, "it inflates past the rate limiter's burst");
    g_autoptr(Profile) sent = profile_in(packed);
    cr_expect_leq(profile_sample_count(sent), 16000);
    cr_expect_eq(deepest_stack(sent), 1000);
}

Test(protocol, a_profile_has_the_same_id_when_it_is_sent_again_and_no_other_has_it)
{
    g_autoptr(GPtrArray) batch = batch_new();
    add_described_payload(batch, "shop", "");
    g_auto(Upload) requests = encoded(&PYROSCOPE, batch, 0);
    g_auto(Upload) again = encoded(&PYROSCOPE, batch, 1);
    ((struct payload *)batch->pdata[0])->start_ns++;
    g_auto(Upload) later = encoded(&PYROSCOPE, batch, 0);
    g_autofree char *id = text_of(first(pushed_sample(requests, 0), 2));
    g_autofree char *wall_id = text_of(first(pushed_sample(requests, 1), 2));
    g_autofree char *later_id = text_of(first(pushed_sample(later, 0), 2));
    cr_expect(g_uuid_string_is_valid(id));
    expect_text(text_of(first(pushed_sample(again, 0), 2)), id);
    cr_expect_str_neq(wall_id, id);
    cr_expect_str_neq(later_id, id);
}

Test(protocol, otlp_names_a_resource_by_the_conventions_and_no_tag_takes_their_place)
{
    g_autoptr(GPtrArray) batch = batch_new();
    json_t *tags = add_described_payload(batch, HOSTILE, "");
    set_tag(tags, "service.name", "other");
    set_tag(tags, HOSTILE, "kept");
    set_tag(tags, TAG_POD, "shop-1");
    set_tag(tags, TAG_CONTAINER_NAME, "web");
    g_auto(Upload) requests = encoded(&OTLP, batch, 0);
    g_autoptr(GBytes) message = otlp_message(requests);
    g_autoptr(json_t) attributes = pairs_in(first(first(wire_of(message), 1), 1), true);
    expect_pair(attributes, "service.name", HOSTILE);
    expect_pair(attributes, "k8s.pod.name", "shop-1");
    expect_pair(attributes, "k8s.container.name", "web");
    expect_pair(attributes, HOSTILE, "kept");
    expect_pair(attributes, TAG_SERVICE, NULL);
}

Test(protocol, otlp_links_a_sample_to_its_span_only_if_both_ids_are_valid)
{
    g_autoptr(Profile) profile = empty_profile();
    add_described(profile, "work", "span id#-2|trace id=0102030405060708090a0b0c0d0e0fFF", 1);
    add_described(profile, "work", "span id#5|trace id=0102", 1);
    add_described(profile, "work", "span id#5|trace id=00000000000000000000000000000000", 1);
    add_described(profile, "work", "span id#5", 1);
    g_autoptr(GPtrArray) batch = batch_new();
    add_payload(batch, profile, "shop");
    g_auto(Upload) requests = encoded(&OTLP, batch, 0);
    g_autoptr(GBytes) message = otlp_message(requests);
    for (uint64_t index = 0; index < 4; index++)
        cr_expect_eq(number_in(nth(first(otlp_scope(message), 2), 2, index), 3), index == 0);
    struct wire link = nth(first(wire_of(message), 2), 4, 1);
    expect_text(text_of(first(link, 1)), "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f\xff");
    expect_text(text_of(first(link, 2)), "\xff\xff\xff\xff\xff\xff\xff\xfe");
}
