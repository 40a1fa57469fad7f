#include "profilers/crash/report_text.h"

#include "ruby/symbols/stack_json.h"
#include "sample/stats.h"

char *last_stacks_headline(const json_t *report)
{
    const char *name = json_text_at(report, "process");
    const char *signal = json_text_at(report, "signal");
    const char *cause = json_text_at(report, "cause");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "process %lld (%s) died of %s", json_number_at(report, "pid"), name ? name : "ruby", signal);
    if (g_str_equal(cause, death_cause_name(DEATH_OUT_OF_MEMORY)))
        g_string_append(text, " from the OOM killer");
    else if (!g_str_equal(cause, signal))
        g_string_append_printf(text, " after %s", cause);
    return g_string_free(text, FALSE);
}

char *last_stacks_thread(const json_t *thread)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s \"%s\"", json_text_at(thread, "id"), json_text_at(thread, "name"));
    if (json_text_at(thread, "endpoint"))
        g_string_append_printf(text, ", serving %s", json_text_at(thread, "endpoint"));
    if (json_text_at(thread, "trace_id"))
        g_string_append_printf(text, ", in trace %s", json_text_at(thread, "trace_id"));
    return g_string_free(text, FALSE);
}

char *last_stacks_retainer(const json_t *retainer)
{
    g_autofree char *frame = frame_to_text(retainer);
    json_int_t bytes = json_number_at(retainer, "bytes");
    g_autofree char *size = bytes ? g_strdup_printf("%.1f MB in ", (double)bytes / 1e6) : NULL;
    return g_strdup_printf("%s%lld objects from %s", size ? size : "", json_number_at(retainer, "objects"), frame);
}
