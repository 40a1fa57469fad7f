#include "profile/analysis/findings/retained.h"

#include "profile/analysis/findings/stack_reader.h"
#include "profile/labels.h"
#include "profile/provenance.h"
#include "util/interner.h"

#include <string.h>

static void clear_line(gpointer line)
{
    g_free(((struct retained_line *)line)->line);
    g_free(((struct retained_line *)line)->method);
    g_free(((struct retained_line *)line)->endpoint);
}

static gint compare_lines(gconstpointer left, gconstpointer right)
{
    int64_t a = ((const struct retained_line *)left)->amount.value;
    int64_t b = ((const struct retained_line *)right)->amount.value;
    return (a < b) - (a > b);
}

/* Without a line, as for Lost Samples, it is the leaf. */
static uint32_t location_of(const struct profile *profile, const struct stack_reader *reader,
                            const struct sample *sample)
{
    uint32_t app_line = stack_reader_read(reader, sample).app_line;
    for (size_t depth = 0; app_line == NO_LOCATION && depth < sample->location_count; depth++)
        if (provenance_own_file(profile, profile_function_at(profile, sample->locations[depth]))[0])
            return sample->locations[depth];
    return app_line == NO_LOCATION ? sample->locations[0] : app_line;
}

static struct retained_line line_at(const struct profile *profile, uint32_t location, struct sampled_sum amount)
{
    const struct function *function = profile_function_at(profile, location);
    int64_t line = profile_location(profile, location)->line;
    return (struct retained_line){
        line > 0 ? g_strdup_printf("%s:%" G_GINT64_FORMAT, profile_string(profile, function->file), line)
                 : g_strdup(""),
        g_strdup(profile_string(profile, function->name)), g_strdup(""), amount};
}

static struct retained describe(const struct profile *profile, enum retention kind)
{
    if (kind != RETAINED_OBJECTS)
        return (struct retained){TYPE_RSS_GROWTH, "bytes",
                                 .page = kind == RETAINED_NEW_PAGES ? PAGE_TEXT_NEW : PAGE_TEXT_COPIED};
    bool sized = profile_find_type(profile, TYPE_LIVE_BYTES) >= 0;
    return (struct retained){sized ? TYPE_LIVE_BYTES : TYPE_LIVE_OBJECTS, .unit = sized ? "bytes" : "count"};
}

/* `shares` has an amount for each pair of a line's number and an endpoint's string. */
static void name_endpoints(const struct profile *profile, GArray *lines, struct interner *shares)
{
    for (uint32_t number = 0; number < interner_count(shares); number++) {
        const uint32_t *pair = interner_get(shares, number, NULL);
        struct retained_line *line = &g_array_index(lines, struct retained_line, pair[0]);
        if (*(const int64_t *)interner_value(shares, number) > line->amount.value / 2) {
            g_free(line->endpoint);
            line->endpoint = g_strdup(profile_string(profile, pair[1]));
        }
    }
}

struct retained *retained_of(const struct profile *profile, enum retention kind)
{
    struct retained retained = describe(profile, kind);
    int type = profile_find_type(profile, retained.type);
    if (type < 0 || profile_magnitude(profile, (uint32_t)type) == 0)
        return NULL;

    struct sampling_model model = sampling_model_of(profile, (uint32_t)type);
    g_autoptr(StackReader) reader = stack_reader_new(profile);
    g_autoptr(Interner) sums = interner_new_map(sizeof(struct sampled_sum)); /* by location */
    g_autoptr(Interner) shares = interner_new_map(sizeof(int64_t));
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        char digits[LABEL_DIGITS];
        if (!sample.values[type] || sample.location_count == 0 ||
            (retained.page && strcmp(profile_find_text(profile, &sample, LABEL_PAGE, digits), retained.page) != 0))
            continue;
        uint32_t location = location_of(profile, reader, &sample);
        struct sampled_sum amount = sampled_value_of(&model, &sample);
        uint32_t line = interner_add(sums, &location, sizeof(location));
        sampled_sum_add(interner_value(sums, line), amount);
        sampled_sum_add(&retained.sum, amount);
        const struct label *endpoint = profile_find_label(profile, &sample, LABEL_ENDPOINT);
        if (endpoint)
            *(int64_t *)interner_value_for(shares, (uint32_t[]){line, endpoint->text}, 2 * sizeof(uint32_t)) +=
                amount.value;
    }
    if (interner_count(sums) == 0)
        return NULL;
    retained.lines = g_array_new(FALSE, FALSE, sizeof(struct retained_line));
    g_array_set_clear_func(retained.lines, clear_line);
    for (uint32_t number = 0; number < interner_count(sums); number++) {
        struct retained_line line = line_at(profile, *(const uint32_t *)interner_get(sums, number, NULL),
                                            *(const struct sampled_sum *)interner_value(sums, number));
        g_array_append_val(retained.lines, line);
    }
    name_endpoints(profile, retained.lines, shares);
    g_array_sort(retained.lines, compare_lines);
    return g_memdup2(&retained, sizeof(retained));
}

void retained_free(struct retained *retained)
{
    if (retained)
        g_array_unref(retained->lines);
    g_free(retained);
}
