#include "batches.h"

#include "format/pprof/pprof.h"
#include "util/clock.h"

#define FIRST_START_NS (INT64_C(1767225600) * (int64_t)SECOND_NS)
#define PERIOD_NS (60 * (int64_t)SECOND_NS)

static GBytes *make_pprof(void)
{
    g_autoptr(Profile) profile = profile_new();
    profile_add_type(profile, "cpu-time", "nanoseconds");
    for (int64_t i = 1; i <= PERIOD_STACKS; i++) {
        g_autofree char *name = g_compute_checksum_for_data(G_CHECKSUM_SHA1, (const guchar *)&i, sizeof(i));
        uint32_t location = profile_add_location(profile, name, "app.rb", 1, 2);
        profile_add_sample(profile, &(struct sample){.locations = &location, .location_count = 1, .values = &i});
    }
    return pprof_encode(profile);
}

GPtrArray *example_batch(uint32_t sequence, uint32_t processes)
{
    g_autoptr(GBytes) pprof = make_pprof();
    GPtrArray *batch = batch_new();
    for (uint32_t i = 0; i < processes; i++) {
        g_autofree char *pid = g_strdup_printf("%u", FIRST_PID + i);
        batch_add(batch,
                  &(struct payload){
                      .tags = json_pack("{ss ss ss ss ss ss}", TAG_SERVICE, "shop", TAG_HOST, "web-1", TAG_PROCESS_ID,
                                        pid, TAG_RUNTIME_ID, "0a1b2c3d-0000-4000-8000-000000000000",
                                        TAG_RUNTIME_VERSION, "3.4.8", TAG_RUNTIME_PLATFORM, "x86_64-linux"),
                      .libraries = json_pack("[{ss ss ss s[s]}]", "kind", "library", "name", "rack", "version", "3.1.8",
                                             "paths", "/gems/rack-3.1.8"),
                      .sequence = sequence,
                      .start_ns = FIRST_START_NS + sequence * PERIOD_NS,
                      .end_ns = FIRST_START_NS + (sequence + 1) * PERIOD_NS,
                      .pprof = g_bytes_ref(pprof),
                  });
    }
    return batch;
}

struct destination *add_destination(GPtrArray *destinations, enum destination_kind kind, const char *name,
                                    const char *address)
{
    struct destination *destination = destinations_add(destinations, kind);
    destination->name = g_strdup(name);
    destination->address = g_strdup(address);
    return destination;
}
