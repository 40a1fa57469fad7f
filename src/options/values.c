#include "options/values.h"

#include "util/clock.h"

#include <math.h>
#include <string.h>

#define DAY_NS (SECOND_NS * 60 * 60 * 24)
#define LONGEST_NS (366 * DAY_NS)
#define SHORTEST_PERIOD_NS (100 * MILLISECOND_NS)
#define MOST_BYTES 0x1p50

static const struct {
    const char *suffix;
    uint64_t nanoseconds;
} UNITS[] = {
    {"", SECOND_NS},       {"ms", MILLISECOND_NS},     {"s", SECOND_NS},
    {"m", SECOND_NS * 60}, {"h", SECOND_NS * 60 * 60}, {"d", DAY_NS},
};

bool parse_count(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *count, GError **error)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &number, NULL))
        return fail(error, "--%s takes a whole number from %u to %u, not \"%s\"", option, least, most, text);
    *count = (uint32_t)number;
    return true;
}

/* Reads digits with at most one point, and gives what follows them; NULL if there are none. */
static const char *read_decimal(const char *text, double *number)
{
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789."));
    char *end;
    *number = g_ascii_strtod(digits, &end);
    return end == digits || *end ? NULL : text + strlen(digits);
}

bool parse_choice(const char *option, const char *text, const char *first, const char *second, bool *is_second,
                  GError **error)
{
    *is_second = g_ascii_strcasecmp(text, second) == 0;
    return *is_second || g_ascii_strcasecmp(text, first) == 0 ||
           fail(error, "--%s takes %s or %s, not \"%s\"", option, first, second, text);
}

bool parse_duration(const char *option, const char *text, uint64_t *nanoseconds, GError **error)
{
    double number;
    const char *suffix = read_decimal(text, &number);
    for (size_t index = 0; suffix && index < G_N_ELEMENTS(UNITS); index++) {
        double value = number * (double)UNITS[index].nanoseconds + 0.5;
        if (g_ascii_strcasecmp(suffix, UNITS[index].suffix) == 0 && value >= 1 && value <= (double)LONGEST_NS) {
            *nanoseconds = (uint64_t)value;
            return true;
        }
    }
    return fail(error, "--%s takes a time above zero and up to 366d, such as 30, 500ms, 1.5s, 2m or 1h, not \"%s\"",
                option, text);
}

bool parse_period(const char *option, const char *text, uint64_t *nanoseconds, GError **error)
{
    return parse_duration(option, text, nanoseconds, error) &&
           (*nanoseconds >= SHORTEST_PERIOD_NS || fail(error, "--%s must be at least 100ms, not %s", option, text));
}

bool parse_size(const char *option, const char *text, uint64_t least, uint64_t *bytes, GError **error)
{
    static const char PREFIXES[] = "KMGT";
    double number;
    const char *unit = read_decimal(text, &number);
    if (unit && g_regex_match_simple("^ ?([KMGT]i?)?B?$", unit, G_REGEX_CASELESS | G_REGEX_RAW, 0)) {
        char letter = g_ascii_toupper(unit[*unit == ' ']);
        const char *prefix = letter ? strchr(PREFIXES, letter) : NULL;
        number = ldexp(number, prefix ? 10 * (int)(prefix - PREFIXES + 1) : 0);
        if (number >= (double)least && number <= MOST_BYTES) {
            *bytes = (uint64_t)number;
            return true;
        }
    }
    g_autofree char *smallest = g_format_size_full(least, G_FORMAT_SIZE_IEC_UNITS);
    return fail(error, "--%s takes a size of at least %s, such as 500MB or 2GB, not \"%s\"", option, smallest, text);
}

bool parse_time(const char *text, int64_t *epoch_ns)
{
    g_autoptr(GRegex) no_seconds = g_regex_new("^(.{10}[Tt ]\\d\\d:\\d\\d)(?!:)", G_REGEX_RAW, 0, NULL);
    g_autofree char *whole = strlen(text) == strlen("2000-01-01")
                                 ? g_strconcat(text, "T00:00:00", NULL)
                                 : g_regex_replace(no_seconds, text, -1, 0, "\\1:00", 0, NULL);
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autoptr(GDateTime) time = whole ? g_date_time_new_from_iso8601(whole, local) : NULL;
    if (!time || ABS(g_date_time_to_unix(time)) >= INT64_MAX / (int64_t)SECOND_NS)
        return false;
    *epoch_ns = g_date_time_to_unix(time) * (int64_t)SECOND_NS + (int64_t)g_date_time_get_microsecond(time) * 1000;
    return true;
}

static bool read_percentage(const char *text, double most, double *fraction)
{
    double number;
    const char *rest = read_decimal(text, &number);
    if (!rest || (rest[0] && strcmp(rest, "%") != 0) || number > most)
        return false;
    *fraction = number / 100;
    return true;
}

bool parse_percentage(const char *option, const char *text, double most, double *fraction, GError **error)
{
    return (read_percentage(text, most, fraction) && *fraction > 0) ||
           fail(error, "--%s takes a percentage above 0 and up to %g, not \"%s\"", option, most, text);
}

bool parse_percentage_from_zero(const char *option, const char *text, double most, double *fraction, GError **error)
{
    return read_percentage(text, most, fraction) ||
           fail(error, "--%s takes a percentage from 0 to %g, not \"%s\"", option, most, text);
}
