#include "format/amounts.h"

#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct scale {
    const char *unit;
    double size; /* in the first of `suffixes` */
    const char *suffixes[4];
} SCALES[] = {
    {"nanoseconds", 1, {"ns", "us", "ms", "s"}},    {"microseconds", 1e3, {"ns", "us", "ms", "s"}},
    {"milliseconds", 1e6, {"ns", "us", "ms", "s"}}, {"seconds", 1e9, {"ns", "us", "ms", "s"}},
    {"bytes", 1, {"B", "kB", "MB", "GB"}},
};

/* How a value is written: multiplied by `factor`, with that many decimals, and then the suffix. */
struct notation {
    double factor;
    int decimals;
    const char *suffix;
};

static struct notation notation_for(double value, const char *unit)
{
    for (const struct scale *scale = SCALES; value != 0 && scale < SCALES + G_N_ELEMENTS(SCALES); scale++) {
        if (strcmp(scale->unit, unit) != 0)
            continue;
        size_t step = 0;
        double scaled = fabs(value) * scale->size;
        for (; scaled >= 1000 && step + 1 < G_N_ELEMENTS(scale->suffixes); step++)
            scaled /= 1000;
        int decimals = step == 0 || scaled >= 1000 ? 0 : scaled >= 100 ? 1 : 2;
        return (struct notation){scale->size / pow(1000, (double)step), decimals, scale->suffixes[step]};
    }
    return (struct notation){1, 0, ""};
}

/* The margin keeps two digits if it begins with 1 or 2, and else one. The value ends at the same place, but keeps its
 * first digit. `coarsest` is the highest power of ten to round to. */
static void write_rounded(double value, double margin, struct notation notation, int coarsest, char text[AMOUNT_BYTES],
                          char margin_text[AMOUNT_BYTES])
{
    value *= notation.factor;
    margin *= notation.factor;
    margin_text[0] = '\0';
    if (margin > 0 && value != 0) {
        double power = MAX(MIN(floor(log10(MIN(margin / 3, fabs(value)))), coarsest), -notation.decimals);
        double step = pow(10, power);
        value = round(value / step) * step;
        notation.decimals = (int)MAX(-power, 0);
        g_snprintf(margin_text, AMOUNT_BYTES, "±%.*f%s", notation.decimals, MAX(round(margin / step), 1) * step,
                   notation.suffix);
    }
    g_snprintf(text, AMOUNT_BYTES, "%.*f%s", notation.decimals, value, notation.suffix);
}

const char *amount_text(double value, const char *unit, char text[AMOUNT_BYTES])
{
    write_rounded(value, 0, notation_for(value, unit), 0, text, (char[AMOUNT_BYTES]){0});
    return text;
}

struct estimate_text estimate_text(struct sampled_sum part, struct sampled_sum whole, const char *unit)
{
    struct estimate_text text;
    double variance = sampled_sum_variance(part);
    write_rounded((double)part.value, 2 * sqrt(variance), notation_for((double)part.value, unit), INT_MAX, text.amount,
                  text.margin);

    /* With a share p, its variance is (Var(part) (1 - p)² + Var(rest) p²) / whole². */
    double per_unit = whole.value ? 1 / (double)whole.value : 0;
    double share = whole.value ? (double)part.value / (double)whole.value : 0;
    double rest = sampling_variance_of((struct sampling_error){MAX(whole.error.independent - part.error.independent, 0),
                                                               whole.error.correlated - part.error.correlated});
    double margin =
        part.value == whole.value ? 0 : 2 * sqrt(variance * pow(1 - share, 2) + rest * pow(share, 2)) * fabs(per_unit);
    write_rounded(share, margin, (struct notation){100, 1, "%"}, 0, text.share, text.share_margin);
    return text;
}

char *estimate_phrase(struct sampled_sum sum, const char *unit)
{
    struct estimate_text text = estimate_text(sum, sum, unit);
    return g_strconcat(text.amount, text.margin[0] ? " " : "", text.margin, NULL);
}

char *waits_phrase(struct wait_sum waits)
{
    if (waits.count <= 0)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRId64, waits.count);
    for (gssize comma = (gssize)text->len - 3; comma > 0; comma -= 3)
        g_string_insert_c(text, comma, ',');
    g_string_prepend(text, waits.polled_ns > 0 ? "over " : "");

    char mean[AMOUNT_BYTES];
    double mean_ns = (double)wait_mean_ns(waits);
    /* This margin leaves it two digits. */
    write_rounded(mean_ns, 0.3 * mean_ns, notation_for(mean_ns, "nanoseconds"), INT_MAX, mean, (char[AMOUNT_BYTES]){0});
    g_string_append_printf(text, " wait%s of %s", plural((uint64_t)waits.count, "s"), mean);
    return g_string_free(text, FALSE);
}

double nanoseconds_in(const char *unit)
{
    for (const struct scale *scale = SCALES; scale < SCALES + G_N_ELEMENTS(SCALES); scale++)
        if (strcmp(scale->unit, unit) == 0 && strcmp(scale->suffixes[0], "ns") == 0)
            return scale->size;
    return 0;
}
