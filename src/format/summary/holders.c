#include "format/summary/holders.h"

#include "format/table.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/transform/groups.h"

#include <inttypes.h>
#include <string.h>

/* "80 MB", "1.25 GB" */
static const char *size_text(int64_t bytes, char text[AMOUNT_BYTES])
{
    char amount[AMOUNT_BYTES], *unit;
    double number = g_ascii_strtod(amount_text((double)bytes, "bytes", amount), &unit);
    g_snprintf(text, AMOUNT_BYTES, "%.*f %s", number < 10 && unit[0] && unit[1], number, unit[0] ? unit : "B");
    return text;
}

/* "400,000" */
static const char *count_text(int64_t count, char text[AMOUNT_BYTES])
{
    char digits[LABEL_DIGITS];
    int length = g_snprintf(digits, sizeof(digits), "%" PRId64, count);
    char *end = text;
    for (int index = 0; index < length; index++) {
        if (index > (count < 0) && (length - index) % 3 == 0)
            *end++ = ',';
        *end++ = digits[index];
    }
    *end = '\0';
    return text;
}

char *holder_phrase(const struct holder *holder)
{
    char size[AMOUNT_BYTES], count[AMOUNT_BYTES];
    bool has_class = holder->count > 0 && holder->class[0] && !g_str_has_prefix(holder->class, "(VM Internal");
    return g_strdup_printf("%s holds %s in %s %s%s%s", holder->root, size_text(holder->bytes, size),
                           count_text(has_class ? holder->count : holder->objects, count),
                           has_class ? holder->class : "objects", holder->steps ? ", through " : "",
                           holder->steps ? holder->steps : "");
}

static void add_holders(GString *table, const struct profile *profile, const GArray *samples, guint rows)
{
    g_autoptr(GArray) holders = holders_rank(profile, samples, rows);
    for (guint index = 0; index < holders->len; index++) {
        g_autofree char *phrase = holder_phrase(&g_array_index(holders, struct holder, index));
        table_add_line(table, "%s", phrase);
    }
}

void holders_add_lines(GString *table, const struct profile *profile, guint rows)
{
    add_holders(table, profile, NULL, rows);
}

struct class_total {
    const char *name;
    int64_t bytes;
    int64_t objects;
};

static gint by_bytes(gconstpointer first, gconstpointer second)
{
    const struct class_total *a = first, *b = second;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Gives the sum of all classes. */
static struct class_total add_classes(GString *table, const struct profile *profile, const GArray *samples, guint rows)
{
    int objects = profile_find_type(profile, TYPE_HEAP_OBJECTS), bytes = profile_find_type(profile, TYPE_HEAP_BYTES);
    g_autoptr(Interner) totals = interner_new_map(sizeof(struct class_total));
    for (guint index = 0; index < samples->len; index++) {
        struct sample sample = profile_sample(profile, g_array_index(samples, uint32_t, index));
        const struct label *label = profile_find_label(profile, &sample, LABEL_CLASS);
        uint32_t name = label ? label->text : 0;
        struct class_total *total = interner_value_for(totals, &name, sizeof(name));
        *total = (struct class_total){profile_string(profile, name), total->bytes + sample.values[bytes],
                                      total->objects + sample.values[objects]};
    }
    g_autoptr(GArray) classes = g_array_new(FALSE, FALSE, sizeof(struct class_total));
    for (uint32_t number = 0; number < interner_count(totals); number++)
        g_array_append_vals(classes, interner_value(totals, number), 1);
    g_array_sort(classes, by_bytes);

    struct class_total whole = {0};
    table_add_line(table, "%10s %12s  %s", "size", "objects", "class");
    for (guint index = 0; index < classes->len; index++) {
        const struct class_total *class = &g_array_index(classes, struct class_total, index);
        char size[AMOUNT_BYTES], count[AMOUNT_BYTES];
        if (index < rows)
            table_add_line(table, "%10s %12s  %s", size_text(class->bytes, size), count_text(class->objects, count),
                           class->name);
        whole.bytes += class->bytes;
        whole.objects += class->objects;
    }
    return whole;
}

static const char *comment_on(const struct profile *profile, const char *key, const char *pid)
{
    g_autofree char *whole = g_strconcat(key, pid, NULL);
    const char *value = comment_of(profile, whole);
    return value ? value : "";
}

static int64_t figure_of(const struct profile *profile, const char *key, const char *pid)
{
    return CLAMP(g_ascii_strtoll(comment_on(profile, key, pid), NULL, 10), 0, (int64_t)PROFILE_MAX_TOTAL / 8);
}

static void add_part(GString *table, int64_t bytes, const char *what)
{
    char size[AMOUNT_BYTES];
    table_add_line(table, "%10s  %s", size_text(bytes, size), what);
}

/* A buffer counts by its capacity, of which only the pages that were touched are resident. */
static void add_memory(GString *table, const struct profile *profile, const char *pid, struct class_total live)
{
    char count[AMOUNT_BYTES];
    g_autofree char *objects = g_strdup_printf("%s live objects", count_text(live.objects, count));
    int64_t garbage = figure_of(profile, COMMENT_HEAP_GARBAGE, pid), spare = figure_of(profile, COMMENT_HEAP_FREE, pid);
    int64_t files = figure_of(profile, COMMENT_HEAP_FILES, pid), rss = figure_of(profile, COMMENT_HEAP_RSS, pid);
    int64_t rest = rss - live.bytes - garbage - spare - files, changed = figure_of(profile, COMMENT_HEAP_CHANGED, pid);
    add_part(table, live.bytes, objects);
    add_part(table, garbage, "garbage that awaits a collection");
    add_part(table, spare, "free slots");
    add_part(table, files, "code and other mapped files");
    add_part(table, rest,
             rest >= 0 ? "the rest: malloc (bytecode, C extensions, its own free space), stacks and JIT code"
                       : "of the above is not resident: capacity that is unused so far, or swapped out");
    add_part(table, rss, "RSS");
    if (changed > 0)
        table_add_line(table, "References that changed during the read, and are left out: %s",
                       count_text(changed, count));
}

void holders_add_table(GString *table, const struct profile *profile, guint rows)
{
    g_autoptr(GArray) processes = groups_of(profile, LABEL_PID, (uint32_t)profile_find_type(profile, TYPE_HEAP_BYTES));
    for (guint index = 0; index < processes->len; index++) {
        const struct group *process = &g_array_index(processes, struct group, index);
        struct sample first = profile_sample(profile, g_array_index(process->samples, uint32_t, 0));
        char digits[LABEL_DIGITS];
        g_string_append(table, index ? "\n" : "");
        table_add_line(table, "Process %s, Ruby %s: %s", process->name,
                       comment_on(profile, COMMENT_RUBY, process->name),
                       profile_find_text(profile, &first, LABEL_PROCESS_NAME, digits));
        add_holders(table, profile, process->samples, rows);
        g_string_append_c(table, '\n');
        struct class_total live = add_classes(table, profile, process->samples, rows);
        g_string_append_c(table, '\n');
        if (!comment_of(profile, COMMENT_FILTERED))
            add_memory(table, profile, process->name, live);
    }
}
