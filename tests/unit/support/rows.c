#include "rows.h"

#include <string.h>

row_id row_with(struct profile_builder *builder, const char *stack, struct row_spec entry)
{
    char file[] = "app.rb";
    g_auto(GStrv) names = g_strsplit(stack, ";", -1);
    g_autofree struct backtrace *backtrace = g_new(struct backtrace, 1);
    backtrace->count = g_strv_length(names);
    g_autofree struct ruby_frame *frames = g_new(struct ruby_frame, backtrace->count);
    for (uint32_t index = 0; index < backtrace->count; index++) {
        frames[index] = (struct ruby_frame){.name = names[index], .file = file, .line = 7, .first_line = 5};
        backtrace->entries[index] = (struct backtrace_entry){&frames[index], &frames[index]};
    }
    entry.backtrace = backtrace;
    return builder_add_row(builder, &entry);
}

char *row_text(const struct profile *profile, row_id row)
{
    struct sample sample = profile_sample(profile, row);
    GString *text = g_string_new(NULL);
    for (size_t index = 0; index < sample.location_count; index++) {
        uint32_t function = profile_location(profile, sample.locations[index])->function;
        g_string_append(text, index > 0 ? ";" : "");
        g_string_append(text, profile_string(profile, profile_function(profile, function)->name));
    }
    for (size_t index = 0; index < sample.label_count; index++) {
        const struct label *label = &sample.labels[index];
        g_string_append_printf(text, "%s %s=%s", index > 0 ? "," : "", profile_string(profile, label->key),
                               profile_string(profile, label->text));
        if (!label->text)
            g_string_append_printf(text, "%" G_GINT64_FORMAT, label->number);
    }
    return g_string_free(text, FALSE);
}

uint64_t total_of(const struct profile *profile, const char *type, const char *part)
{
    int column = profile_find_type(profile, type);
    g_assert(column >= 0);
    uint64_t total = 0;
    for (row_id row = 0; row < profile_sample_count(profile); row++) {
        g_autofree char *text = part[0] ? row_text(profile, row) : NULL;
        int64_t value = profile_sample(profile, row).values[column];
        g_assert(value >= 0);
        if (!text || strstr(text, part))
            total += (uint64_t)value;
    }
    return total;
}
