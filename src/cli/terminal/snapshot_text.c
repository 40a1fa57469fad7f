#include "cli/terminal/snapshot_text.h"

#include "profile/labels.h"
#include "profile/portable_paths.h"
#include "ruby/symbols/stack_json.h"
#include "util/json.h"
#include "util/os/terminal.h"

#include <string.h>

enum {
    MOST_NAMED_THREADS = 8
};

/* Its state, then its endpoint and its other labels. */
static char *activity_of(const json_t *thread)
{
    GString *text = g_string_new(json_text_at(thread, "state"));
    if (json_object_get(thread, "peer"))
        g_string_append_printf(text, " with %s", json_text_at(thread, "peer"));
    if (json_object_get(thread, "endpoint"))
        g_string_append_printf(text, ", in %s", json_text_at(thread, "endpoint"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(thread, "labels"), name, value)
        g_string_append_printf(text, ", %s=%s", name, json_string_value(value));
    return g_string_free(text, FALSE);
}

/* An object whose values are arrays of threads, in the order of their first members. */
static json_t *group_threads(const json_t *threads)
{
    json_t *groups = json_object();
    size_t index;
    json_t *thread;
    json_array_foreach (threads, index, thread) {
        g_autofree char *activity = activity_of(thread);
        g_autoptr(GString) key = g_string_new(activity);
        json_append(key, json_incref(json_object_get(thread, "frames")));
        if (!json_object_get(groups, key->str))
            json_object_set_new(groups, key->str, json_array());
        json_array_append(json_object_get(groups, key->str), thread);
    }
    return groups;
}

static void add_files(struct profile *files, const json_t *owners)
{
    size_t index;
    json_t *owner;
    json_array_foreach (owners, index, owner) {
        const json_t *frames = json_object_get(owner, "frames");
        g_autofree uint32_t *locations = g_new(uint32_t, json_array_size(frames));
        size_t depth;
        json_t *frame;
        json_array_foreach (frames, depth, frame)
            locations[depth] = profile_add_location(files, "", json_text_at(frame, "file"), 0, 0);
        profile_add_sample(files, &(struct sample){.locations = locations, .location_count = depth});
    }
}

static void print_frames(const json_t *owner, struct portable_paths *paths)
{
    size_t depth;
    json_t *frame;
    json_array_foreach (json_object_get(owner, "frames"), depth, frame) {
        const char *path = portable_path(paths, json_text_at(frame, "file"));
        g_autoptr(json_t) shortened =
            frame_to_json(json_text_at(frame, "name"), path, (int32_t)json_number_at(frame, "line"));
        g_autofree char *text = frame_to_text(shortened);
        print_line(stdout, "    %s", text);
    }
    putchar('\n');
}

static void print_threads(const json_t *group, struct portable_paths *paths)
{
    size_t count = json_array_size(group);
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t index = 0; index < MIN(count, MOST_NAMED_THREADS); index++) {
        const json_t *thread = json_array_get(group, index);
        g_string_append_printf(names, "%s%s \"%s\"", index ? ", " : "", json_text_at(thread, "id"),
                               json_text_at(thread, "name"));
    }
    if (count > MOST_NAMED_THREADS)
        g_string_append_printf(names, " and %zu more", count - MOST_NAMED_THREADS);

    const json_t *first = json_array_get(group, 0);
    g_autofree char *activity = activity_of(first);
    if (count == 1)
        print_line(stdout, "  Thread %s: %s", names->str, activity);
    else
        print_line(stdout, "  %zu threads: %s (%s)", count, activity, names->str);
    print_frames(first, paths);
}

static void print_fibers(const json_t *group, struct portable_paths *paths)
{
    json_int_t count = json_number_at(group, "count");
    g_autofree char *activity = activity_of(group);
    print_line(stdout, "  %lld fiber%s of thread %s \"%s\": %s", count, count == 1 ? "" : "s",
               json_text_at(group, "id") + strlen(FIBERS_ID_PREFIX), json_text_at(group, "name"), activity);
    print_frames(group, paths);
}

void print_snapshot(const json_t *process)
{
    const json_t *threads = json_object_get(process, "threads");
    const json_t *fibers = json_object_get(process, "fibers");
    g_autoptr(Profile) files = profile_new();
    add_files(files, threads);
    add_files(files, fibers);
    g_autoptr(PortablePaths) paths = portable_paths_new(&(const struct profile *){files}, 1);

    print_heading(stdout, "Process %lld, Ruby %s: %s", json_number_at(process, "pid"), json_text_at(process, "version"),
                  json_text_at(process, "title"));
    g_autoptr(json_t) groups = group_threads(threads);
    const char *key;
    json_t *group;
    json_object_foreach (groups, key, group)
        print_threads(group, paths);
    for (size_t index = 0; index < json_array_size(fibers); index++)
        print_fibers(json_array_get(fibers, index), paths);
}
