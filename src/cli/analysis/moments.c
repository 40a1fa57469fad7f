#include "cli/analysis/moments.h"

#include "options/values.h"
#include "util/clock.h"

#include <string.h>

#define SECOND ((int64_t)SECOND_NS)
#define HOUR (3600 * SECOND)

static bool parse_time_of_day(const char *text, int64_t *ns)
{
    g_autofree char *on_first_day = g_strdup_printf("1970-01-01T%s%sZ", text[0] && text[1] == ':' ? "0" : "", text);
    return strchr(text, ':') && parse_time(on_first_day, ns);
}

bool moment_parse(struct moment *moment, const char *option, const char *text, GError **error)
{
    uint64_t offset_ns = 0;
    int64_t ns;
    if (strcmp(text, "0") == 0 || strcmp(text, "0s") == 0 || parse_duration(option, text, &offset_ns, NULL))
        *moment = (struct moment){MOMENT_FROM_START, (int64_t)offset_ns};
    else if (text[0] == '-' && parse_duration(option, text + 1, &offset_ns, NULL))
        *moment = (struct moment){MOMENT_ABSOLUTE, (int64_t)clock_ns(CLOCK_REALTIME) - (int64_t)offset_ns};
    else if (parse_time(text, &ns))
        *moment = (struct moment){MOMENT_ABSOLUTE, ns};
    else if (parse_time_of_day(text, &ns))
        *moment = (struct moment){MOMENT_TIME_OF_DAY, ns};
    else
        return fail(error,
                    "--%s takes a time from the start, such as 90s, or one such as -5m, 14:30 or 2026-01-31T14:00, not "
                    "\"%s\"",
                    option, text);
    return true;
}

bool moment_needs_profiles(struct moment moment)
{
    return moment.kind == MOMENT_FROM_START || moment.kind == MOMENT_TIME_OF_DAY;
}

/* That time of day, `days` after the day of `near_ns`. It goes by the calendar, as a day may have 23 or 25 hours. */
static int64_t on_day(int64_t of_day_ns, int64_t near_ns, int days)
{
    g_autoptr(GDateTime) near = g_date_time_new_from_unix_local(CLAMP(near_ns, 0, (int64_t)PROFILE_MAX_TOTAL) / SECOND);
    g_autoptr(GDateTime) day = g_date_time_add_days(near, days);
    int seconds = (int)(of_day_ns / SECOND);
    g_autoptr(GDateTime) time =
        g_date_time_new_local(g_date_time_get_year(day), g_date_time_get_month(day), g_date_time_get_day_of_month(day),
                              seconds / 3600, seconds / 60 % 60, seconds % 60);
    return g_date_time_to_unix(time) * SECOND + of_day_ns % SECOND;
}

static int64_t first_after(int64_t of_day_ns, int64_t after_ns)
{
    return on_day(of_day_ns, after_ns, on_day(of_day_ns, after_ns, 0) > after_ns ? 0 : 1);
}

static int64_t last_until(int64_t of_day_ns, int64_t until_ns)
{
    return on_day(of_day_ns, until_ns, on_day(of_day_ns, until_ns, 0) <= until_ns ? 0 : -1);
}

static int64_t resolve(struct moment moment, struct time_span recorded)
{
    if (moment.kind != MOMENT_TIME_OF_DAY)
        return moment.ns + (moment.kind == MOMENT_FROM_START ? recorded.start_ns : 0);
    /* The period that is not yet written, of up to an hour, belongs to today too. */
    int64_t end_ns = MIN(recorded.end_ns, (int64_t)PROFILE_MAX_TOTAL);
    int64_t now_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    return last_until(moment.ns, CLAMP(now_ns, end_ns, end_ns + HOUR));
}

struct time_span moments_resolve(struct moment since, struct moment until, struct time_span recorded)
{
    struct time_span span = {since.kind == MOMENT_NONE ? INT64_MIN : resolve(since, recorded),
                             until.kind == MOMENT_NONE ? INT64_MAX : resolve(until, recorded)};
    int64_t start_ns = since.kind == MOMENT_NONE ? recorded.start_ns : span.start_ns;
    if (until.kind == MOMENT_TIME_OF_DAY && (since.kind != MOMENT_NONE || span.end_ns <= start_ns))
        span.end_ns = first_after(until.ns, start_ns);
    return span;
}
