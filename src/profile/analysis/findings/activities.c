#include "profile/analysis/findings/activities.h"

#include "profile/copy.h"
#include "profile/labels.h"
#include "profile/transform/idleness.h"
#include "util/interner.h"

#include <string.h>

#define BUSY "busy"

enum {
    /* Ruby pops the frame of `raise` before it copies the backtrace, so most of an exception's cost is the own time of
     * the line that raises it: 17 times what is under Exception's methods, at 110 frames on Ruby 3.4. A line with more
     * than this many times as much has other work to do. */
    MOST_UNSEEN_RAISING = 50,

    /* A method in C also makes the message, and has no frame for `raise`: Float("x") has about 50 times as much. */
    MOST_UNSEEN_CHECKING = 500,
};

/* By the number of its bit. */
static const char *const NAMES[] = {"cpu",     "exceptions", "gc",   "gvl",  "run-queue", "database", "pool",
                                    "network", "sleep",      "lock", "disk", "other",     "idle",     NULL};

const char *activity_name(enum activity activity)
{
    return NAMES[g_bit_nth_lsf(activity, -1)];
}

char *activities_text(enum activity activities)
{
    if (activities == ACTIVITY_ANY)
        return g_strdup(BUSY);
    GString *text = g_string_new(NULL);
    for (guint bit = 0; NAMES[bit]; bit++)
        if (activities >> bit & 1)
            g_string_append_printf(text, "%s%s", text->len ? "," : "", NAMES[bit]);
    return g_string_free(text, FALSE);
}

bool activities_parse(const char *text, enum activity *activities, GError **error)
{
    g_auto(GStrv) words = g_strsplit(text[0] ? text : ",", ",", -1);
    *activities = 0;
    for (char **word = words; *word; word++) {
        if (g_ascii_strcasecmp(g_strstrip(*word), BUSY) == 0) {
            *activities |= ACTIVITY_ANY;
            continue;
        }
        guint bit = 0;
        while (NAMES[bit] && g_ascii_strcasecmp(NAMES[bit], *word) != 0)
            bit++;
        g_autofree char *known = NAMES[bit] ? NULL : activities_text(ACTIVITY_ANY | ACTIVITY_IDLE);
        if (known)
            return fail(error, "there is no activity \"%s\"; give any of %s, or " BUSY, *word, known);
        *activities |= 1U << bit;
    }
    return true;
}

static enum activity activity_of(const struct profile *profile, const struct sample *sample, const char *state,
                                 enum frame_role leaf_role)
{
    if (profile_find_label(profile, sample, LABEL_EVENT))
        return ACTIVITY_GC;
    if (!state[0] || strcmp(state, STATE_TEXT_HAD_CPU) == 0)
        return ACTIVITY_RUNNING;
    if (strcmp(state, STATE_TEXT_WAITING_FOR_GVL) == 0)
        return ACTIVITY_GVL_QUEUE;
    if (strcmp(state, STATE_TEXT_WAITING_FOR_CPU) == 0)
        return ACTIVITY_CPU_QUEUE;
    if (leaf_role == ROLE_POOL)
        return ACTIVITY_POOL;
    if (strcmp(state, STATE_TEXT_BLOCKED) == 0)
        return leaf_role == ROLE_JOIN ? ACTIVITY_OTHER_WAIT : ACTIVITY_LOCK;
    if (strcmp(state, STATE_TEXT_SLEEPING) == 0)
        return ACTIVITY_SLEEP;
    if (leaf_role == ROLE_DATABASE)
        return ACTIVITY_DATABASE;
    if (strcmp(state, STATE_TEXT_NETWORK) == 0)
        return ACTIVITY_NETWORK;
    return strcmp(state, STATE_TEXT_DISK) == 0 ? ACTIVITY_DISK : ACTIVITY_OTHER_WAIT;
}

/* Its `profile` is NULL if there is no such type. */
static struct sampling_model model_of_time(const struct profile *profile, const char *name)
{
    int type = profile_find_type(profile, name);
    return type >= 0 && strcmp(profile_type_unit(profile, (uint32_t)type), "nanoseconds") == 0
               ? sampling_model_of(profile, (uint32_t)type)
               : (struct sampling_model){0};
}

static struct sampled_sum time_of(const struct sampling_model *model, const struct sample *sample)
{
    return model->profile && sample->values[model->type] > 0 ? sampled_value_of(model, sample)
                                                             : (struct sampled_sum){0};
}

/* The CPU time at one site of stack_facts. */
struct site {
    int64_t seen_ns; /* under a method that makes or raises an exception */
    int64_t own_ns;
};

static struct site *site_of(struct interner *sites, const struct sample_activity *row)
{
    return interner_value_for(sites, &row->stack.site, sizeof(row->stack.site));
}

static void mark_raising(struct sample_activity *rows, uint32_t count)
{
    g_autoptr(Interner) sites = interner_new_map(sizeof(struct site));
    for (uint32_t index = 0; index < count; index++) {
        const struct sample_activity *row = &rows[index];
        if (row->activity != ACTIVITY_RUNNING)
            continue;
        struct site *site = site_of(sites, row);
        *(row->stack.in_exception ? &site->seen_ns : &site->own_ns) += row->cpu.value;
    }
    for (uint32_t index = 0; index < count; index++) {
        struct sample_activity *row = &rows[index];
        if (row->activity != ACTIVITY_RUNNING)
            continue;
        const struct site *site = site_of(sites, row);
        int64_t most_unseen = row->stack.site_is_check ? MOST_UNSEEN_CHECKING : MOST_UNSEEN_RAISING;
        if (row->stack.in_exception || (site->seen_ns > 0 && site->own_ns / most_unseen <= site->seen_ns))
            row->activity = ACTIVITY_RAISING;
    }
}

static bool is_main_thread(const struct profile *profile, const struct sample *sample)
{
    char digits[2][LABEL_DIGITS];
    const char *pid = profile_find_text(profile, sample, LABEL_PID, digits[0]);
    return pid[0] && strcmp(pid, profile_find_text(profile, sample, LABEL_THREAD_ID, digits[1])) == 0;
}

static bool is_idle(const struct idleness *idleness, const struct profile *profile, const struct sample *sample,
                    const struct sample_activity *row)
{
    if (row->cpu.value > 0 || row->activity & (ACTIVITY_ON_CPU | ACTIVITY_POOL))
        return false;
    /* A thread that joins another outside a request would count that one's time again. */
    if (row->stack.leaf_role == ROLE_JOIN && !sample_is_in_request(profile, sample))
        return true;
    /* A script takes as long as its main thread, so a sleep or a subprocess there is part of its time. */
    return sample_is_idle(idleness, profile, sample) &&
           (row->stack.app_line == NO_LOCATION || !is_main_thread(profile, sample) ||
            idleness_has_requests(idleness, profile, sample));
}

struct sample_activity *activities_of(const struct profile *profile)
{
    struct sampling_model wall = model_of_time(profile, TYPE_WALL_TIME);
    struct sampling_model cpu = model_of_time(profile, TYPE_CPU_TIME);
    g_autoptr(StackReader) stacks = stack_reader_new(profile);
    g_autoptr(Idleness) idleness = idleness_new();
    idleness_add(idleness, profile);
    struct sample_activity *rows = g_new0(struct sample_activity, profile_sample_count(profile));
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        struct sample_activity *row = &rows[number];
        char digits[LABEL_DIGITS];
        const char *state = profile_find_text(profile, &sample, LABEL_STATE, digits);
        row->stack = stack_reader_read(stacks, &sample);
        row->activity = activity_of(profile, &sample, state, row->stack.leaf_role);
        if (state[0])
            row->wall = time_of(&wall, &sample);
        row->cpu = !cpu.profile && row->activity & ACTIVITY_ON_CPU ? row->wall : time_of(&cpu, &sample);
        if (is_idle(idleness, profile, &sample, row))
            row->activity = ACTIVITY_IDLE;
    }
    mark_raising(rows, profile_sample_count(profile));
    return rows;
}

static struct profile *copy_of(struct profile *taken, enum activity activities, bool with_label)
{
    g_autoptr(Profile) from = taken;
    g_autofree struct sample_activity *rows = activities_of(from);
    uint32_t key = profile_add_string(from, LABEL_ACTIVITY);
    uint32_t names[G_N_ELEMENTS(NAMES)] = {0};
    for (guint bit = 0; NAMES[bit]; bit++)
        names[bit] = profile_add_string(from, NAMES[bit]);
    struct profile *to = profile_new();
    g_autoptr(Copier) copier = copier_new(to, from);
    copier_take_header(copier);
    copier_take_comments(copier);
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    for (uint32_t number = 0; number < profile_sample_count(from); number++) {
        if (!(rows[number].activity & activities))
            continue;
        struct sample sample = profile_sample(from, number);
        if (with_label && !profile_find_label(from, &sample, LABEL_ACTIVITY)) {
            struct label label = {.key = key, .text = names[g_bit_nth_lsf(rows[number].activity, -1)]};
            g_array_append_vals(g_array_set_size(labels, 0), sample.labels, (guint)sample.label_count);
            g_array_append_val(labels, label);
            sample.labels = &g_array_index(labels, struct label, 0);
            sample.label_count = labels->len;
        }
        copier_add(copier, &sample, NO_ROOT);
    }
    return to;
}

struct profile *activities_keep(struct profile *profile, enum activity activities)
{
    return copy_of(profile, activities, false);
}

struct profile *activities_as_label(struct profile *profile)
{
    return copy_of(profile, ACTIVITY_ANY | ACTIVITY_IDLE, true);
}
