#include "cli/analysis/agent_files.h"

#include "export/delivery/folder.h"
#include "util/clock.h"
#include "util/interner.h"

#include <string.h>

#define LONGEST_PERIOD_NS ((int64_t)(SECOND_NS * 61 * 60)) /* an hour, and a minute for a cut that comes late */
#define NAME_SLACK_NS ((int64_t)SECOND_NS)                 /* a name's time is rounded, and periods may overlap */

/* A process's periods have no gaps, so one has ended when its next begins. Later names come first here. */
GPtrArray *agent_files_within(const GPtrArray *files, struct time_span span)
{
    g_autoptr(Interner) later = interner_new_map(sizeof(struct folder_name));
    g_autofree bool *outside = g_new0(bool, files->len);
    for (guint index = files->len; index-- > 0;) {
        struct folder_name name;
        if (!folder_read_name(files->pdata[index], &name))
            continue;
        struct folder_name *next = interner_value_for(later, &name.process, sizeof(name.process));
        bool follows = next->start_ns > name.start_ns && next->sequence == name.sequence + 1;
        int64_t end_ns = follows ? next->start_ns + NAME_SLACK_NS : name.start_ns + LONGEST_PERIOD_NS;
        outside[index] = name.start_ns > span.end_ns || end_ns < span.start_ns;
        *next = name;
    }
    GPtrArray *chosen = g_ptr_array_new();
    for (guint index = 0; index < files->len; index++)
        if (!outside[index] || (chosen->len == 0 && index + 1 == files->len))
            g_ptr_array_add(chosen, files->pdata[index]);
    return chosen;
}

/* Of ROOT/SERVICE/NAME: the length of ROOT/, and whether SERVICE is `wanted`. */
static size_t root_length(const char *path, const char *wanted, bool *is_wanted)
{
    const char *end = strrchr(path, '/');
    const char *before = end ? memrchr(path, '/', (size_t)(end - path)) : NULL;
    const char *service = before ? before + 1 : path;
    *is_wanted = end == service + strlen(wanted) && g_str_has_prefix(service, wanted);
    return (size_t)(service - path);
}

GPtrArray *agent_files_of_service(const GPtrArray *files, const char *service)
{
    g_autofree char *wanted = folder_for_service(service);
    g_autoptr(Interner) roots = interner_new_map(sizeof(bool)); /* whether each has the service's folder */
    g_autofree const bool **elsewhere = g_new0(const bool *, files->len);
    for (guint index = 0; index < files->len; index++) {
        const char *path = files->pdata[index];
        if (!folder_read_name(path, &(struct folder_name){0}))
            continue;
        bool is_wanted;
        bool *has_service = interner_value_for(roots, path, root_length(path, wanted, &is_wanted));
        *has_service |= is_wanted;
        elsewhere[index] = is_wanted ? NULL : has_service;
    }
    GPtrArray *chosen = g_ptr_array_new();
    for (guint index = 0; index < files->len; index++)
        if (!elsewhere[index] || !*elsewhere[index])
            g_ptr_array_add(chosen, files->pdata[index]);
    return chosen;
}

GPtrArray *agent_files_at_ends(const GPtrArray *files)
{
    GPtrArray *chosen = g_ptr_array_new();
    struct time_span starts = {INT64_MAX, INT64_MIN};
    char *earliest = NULL;
    char *latest = NULL;
    for (guint index = 0; index < files->len; index++) {
        struct folder_name name;
        if (!folder_read_name(files->pdata[index], &name)) {
            g_ptr_array_add(chosen, files->pdata[index]);
            continue;
        }
        earliest = name.start_ns < starts.start_ns ? files->pdata[index] : earliest;
        latest = name.start_ns > starts.end_ns ? files->pdata[index] : latest;
        starts = (struct time_span){MIN(starts.start_ns, name.start_ns), MAX(starts.end_ns, name.start_ns)};
    }
    if (earliest) {
        g_ptr_array_add(chosen, earliest);
        g_ptr_array_add(chosen, latest);
    }
    return chosen;
}
