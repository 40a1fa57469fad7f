#include "profiles.h"

#include "profile/labels.h"

#include "expect.h"

struct profile *empty_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_type(profile, TYPE_CPU_TIME, "nanoseconds");
    profile_add_type(profile, TYPE_CPU_SAMPLES, "count");
    profile_add_type(profile, TYPE_WALL_TIME, "nanoseconds");
    profile_add_type(profile, TYPE_ALLOCATIONS, "count");
    profile_add_type(profile, TYPE_LIVE_BYTES, "bytes");
    *profile_header(profile) = (struct profile_header){
        g_array_index(profile_types(profile), struct value_type, 0), 10000000, TEST_START_NS, TEST_PERIOD_NS, 0, 0};
    return profile;
}

void add_described(struct profile *profile, const char *stack, const char *labels, int64_t value)
{
    g_auto(GStrv) names = g_strsplit(stack, "|", -1);
    g_autofree uint32_t *locations = g_new(uint32_t, g_strv_length(names));
    for (size_t depth = 0; names[depth]; depth++)
        locations[depth] =
            profile_add_location(profile, names[depth], g_ascii_islower(*names[depth]) ? "app.rb" : "", 0, 0);

    g_auto(GStrv) pairs = g_strsplit(labels, "|", -1);
    g_autofree struct label *made = g_new(struct label, g_strv_length(pairs));
    for (size_t index = 0; pairs[index]; index++) {
        size_t length = strcspn(pairs[index], "=#");
        g_autofree char *key = g_strndup(pairs[index], length);
        const char *text = pairs[index] + length + 1;
        made[index] = text[-1] == '=' ? profile_text_label(profile, key, text)
                                      : profile_number_label(profile, key, g_ascii_strtoll(text, NULL, 10));
    }
    profile_add_sample(profile, &(struct sample){locations, g_strv_length(names), made, g_strv_length(pairs),
                                                 (const int64_t[]){value, value, value, value, value}});
}

struct profile *random_profile(GRand *random, uint32_t count, uint32_t max_depth)
{
    struct profile *profile = empty_profile();
    g_autofree uint32_t *stack = g_new(uint32_t, max_depth);
    for (uint32_t number = 0; number < count; number++) {
        uint32_t depth = 1 + random_below(random, max_depth);
        for (uint32_t index = 0; index < depth; index++) {
            char name[32];
            g_snprintf(name, sizeof(name), "method_%u", random_below(random, MIN(count, 4U << MIN(depth - index, 12))));
            stack[index] = profile_add_location(profile, name, "app.rb", 1, 2);
        }
        struct label labels[] = {
            profile_text_label(profile, LABEL_STATE, g_rand_boolean(random) ? STATE_TEXT_SLEEPING : STATE_TEXT_WAITING),
            profile_number_label(profile, LABEL_END_TIMESTAMP, TEST_START_NS + g_rand_int(random)),
        };
        int64_t values[5];
        for (size_t type = 0; type < G_N_ELEMENTS(values); type++)
            values[type] = (int64_t)random_below(random, 4) << random_below(random, 30);
        profile_add_sample(profile, &(struct sample){stack, depth, labels, G_N_ELEMENTS(labels), values});
    }
    return profile;
}

static uint32_t column_of(const struct profile *profile, const char *type)
{
    int column = profile_find_type(profile, type);
    cr_assert_geq(column, 0, "there is no %s", type);
    return (uint32_t)column;
}

static bool matches(const struct profile *profile, const struct sample *sample, const char *key, const char *text)
{
    char digits[LABEL_DIGITS];
    if (key) {
        const struct label *label = profile_find_label(profile, sample, key);
        return label && (!text || strcmp(profile_label_text(profile, label, digits), text) == 0);
    }
    for (size_t depth = 0; depth < sample->location_count; depth++)
        if (strcmp(profile_string(profile, profile_function_at(profile, sample->locations[depth])->name), text) == 0)
            return true;
    return false;
}

int64_t total_where(const struct profile *profile, const char *type, const char *key, const char *text)
{
    uint32_t column = column_of(profile, type);
    int64_t total = 0;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        total += matches(profile, &sample, key, text) ? sample.values[column] : 0;
    }
    return total;
}

int64_t type_total(const struct profile *profile, const char *type)
{
    return profile_total(profile, column_of(profile, type));
}

size_t deepest_stack(const struct profile *profile)
{
    size_t deepest = 0;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++)
        deepest = MAX(deepest, profile_sample(profile, number).location_count);
    return deepest;
}
