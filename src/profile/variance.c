#include "profile/variance.h"

#include <math.h>
#include <string.h>

#define SUFFIX "-variance"

enum magnitude {
    ONE,
    KILO,
    MEGA,
    GIGA,
    MAGNITUDES
};

static const char *const PREFIXES[MAGNITUDES] = {"", "kilo", "mega", "giga"};

bool type_is_variance(const char *name)
{
    return g_str_has_suffix(name, SUFFIX);
}

static char *column_name(const char *type, enum variance_part part, bool is_large)
{
    return g_strconcat(type, is_large ? "-large" : "", part == VARIANCE_STEP ? "-step" : "", SUFFIX, NULL);
}

/* A step variance grows with the square of the time, so it gets the wider range. */
struct variance_columns variance_add_types(struct profile *profile, const char *type, enum variance_part part)
{
    const char *base = profile_type_unit(profile, (uint32_t)profile_find_type(profile, type));
    enum magnitude small = part == VARIANCE_STEP || strcmp(base, "bytes") == 0 ? KILO : ONE;
    enum magnitude large = part == VARIANCE_STEP ? GIGA : small + 1;
    for (int is_large = 0; is_large <= 1; is_large++) {
        g_autofree char *name = column_name(type, part, is_large);
        g_autofree char *unit = g_strconcat(PREFIXES[is_large ? large : small], base, "_squared", NULL);
        profile_add_type(profile, name, unit);
    }
    return variance_columns_of(profile, type, part);
}

static struct variance_column column_of(const struct profile *profile, const char *type, enum variance_part part,
                                        bool is_large)
{
    g_autofree char *name = column_name(type, part, is_large);
    struct variance_column column = {profile_find_type(profile, name), 1};
    for (int magnitude = KILO; column.number >= 0 && magnitude < MAGNITUDES; magnitude++)
        if (g_str_has_prefix(profile_type_unit(profile, (uint32_t)column.number), PREFIXES[magnitude]))
            column.unit = pow(KILO_SQUARED, magnitude);
    return column;
}

struct variance_columns variance_columns_of(const struct profile *profile, const char *type, enum variance_part part)
{
    return (struct variance_columns){column_of(profile, type, part, false), column_of(profile, type, part, true)};
}

static double value_in(struct variance_column column, const struct sample *sample)
{
    return column.number >= 0 ? (double)MAX(sample->values[column.number], 0) * column.unit : 0;
}

double variance_in(const struct variance_columns *columns, const struct sample *sample)
{
    return value_in(columns->small, sample) + value_in(columns->large, sample);
}

double variance_add(struct profile *profile, uint32_t sample, const struct variance_columns *columns, double variance,
                    double room)
{
    if (columns->small.number < 0 || variance == 0)
        return 0;
    double size = fabs(variance);
    double large = columns->large.number >= 0 ? MIN(floor(size / columns->large.unit), room) : 0;
    double rest = large > 0 ? MAX(size - large * columns->large.unit, 0) : MAX(size, columns->small.unit);
    double small = MIN(round(rest / columns->small.unit), room);
    profile_add_value(profile, sample, (uint32_t)columns->small.number, (int64_t)copysign(small, variance));
    if (large > 0)
        profile_add_value(profile, sample, (uint32_t)columns->large.number, (int64_t)copysign(large, variance));
    return MAX(small, large);
}
