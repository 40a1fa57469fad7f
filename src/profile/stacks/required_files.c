#include "profile/stacks/required_files.h"

#include "profile/copy.h"
#include "profile/labels.h"
#include "profile/portable_paths.h"
#include "profile/provenance.h"

#include <string.h>

static const char *const EVALUATING_METHODS[] = {"Kernel#eval",
                                                 "Kernel.eval",
                                                 "Binding#eval",
                                                 "Module#class_eval",
                                                 "Module#module_eval",
                                                 "BasicObject#instance_eval",
                                                 NULL};

enum role {
    ROLE_IN_C,
    ROLE_IN_RUBY,
    ROLE_LOADS,
    ROLE_EVALUATES, /* the string's frame has the name of the code around it, and is no file */
    ROLE_GAP,
    ROLE_TOP,      /* <top (required)> */
    ROLE_COMPILED, /* <main> or <compiled>: a file's name if it was compiled ahead, as by Bootsnap */
    ROLE_OPENED,   /* FRAME_LOADING, which other profilers leave nameless */
};

struct frame {
    enum role role;
    uint32_t file;     /* the number of its string; for a gap, of its name */
    uint32_t location; /* that stands for it among files */
};

static enum role role_of(const char *name, const struct function *function)
{
    if (provenance_is_require(name))
        return ROLE_LOADS;
    if (g_strv_contains(EVALUATING_METHODS, name))
        return ROLE_EVALUATES;
    if (strcmp(name, FRAME_TRUNCATED) == 0 || strcmp(name, FRAME_UNKNOWN) == 0)
        return ROLE_GAP;
    if (!function->file)
        return ROLE_IN_C;
    if (strcmp(name, "<top (required)>") == 0)
        return ROLE_TOP;
    if (strcmp(name, "<main>") == 0 || strcmp(name, "<compiled>") == 0)
        return ROLE_COMPILED;
    if (!name[0] || strcmp(name, FRAME_LOADING) == 0)
        return ROLE_OPENED;
    return function->first_line > 0 || provenance_is_top_level(name) ? ROLE_IN_RUBY : ROLE_IN_C;
}

/* By location. It adds to the profile a location for each file. A file that several checkouts have goes by the path
 * in the first. */
static struct frame *frames_of(struct profile *profile)
{
    g_autoptr(PortablePaths) paths = portable_paths_new(&(const struct profile *){profile}, 1);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    uint32_t count = profile_location_count(profile);
    struct frame *frames = g_new0(struct frame, count);
    for (uint32_t location = 0; location < count; location++) {
        struct function function = *profile_function_at(profile, location);
        enum role role = role_of(profile_string(profile, function.name), &function);
        frames[location] = (struct frame){role, function.name, location};
        if (role < ROLE_TOP)
            continue;
        const char *file = profile_string(profile, function.file);
        /* An extension's portable path is its base name, which two gems may share. */
        const char *key = g_str_has_suffix(file, ".so") ? file : portable_path(paths, file);
        if (!g_hash_table_contains(firsts, key))
            g_hash_table_insert(firsts, (gpointer)key, GUINT_TO_POINTER(function.file));
        frames[location].file = GPOINTER_TO_UINT(g_hash_table_lookup(firsts, key));
        frames[location].location =
            profile_add_numbered_location(profile, &(struct function){.file = frames[location].file}, 0);
    }
    return frames;
}

/* `loading` says that a loader is somewhere among the callers. */
static bool begins_file(enum role role, enum role caller, bool loading)
{
    switch (role) {
    case ROLE_TOP: /* rb_require, from C, has no frame */
        return caller != ROLE_EVALUATES;
    case ROLE_COMPILED:
        return caller == ROLE_LOADS;
    case ROLE_OPENED:
        return loading;
    default:
        return role == ROLE_GAP;
    }
}

/* Fills `files`, innermost first, with the locations of the sample that are a file being loaded or a gap. */
static void find_files(const struct frame *frames, const struct sample *sample, GArray *files)
{
    uint32_t *found = &g_array_index(g_array_set_size(files, (guint)sample->location_count + 1), uint32_t, 0);
    size_t first = sample->location_count;
    enum role caller = ROLE_IN_RUBY; /* frames in C do not count, so that those of --native make no difference */
    uint32_t callers_file = 0;
    bool loading = false;
    for (size_t depth = sample->location_count; depth-- > 0;) {
        const struct frame *frame = &frames[sample->locations[depth]];
        if (frame->role == ROLE_IN_C)
            continue;
        /* A compiled file is read by recursion, with a frame for each level. */
        if ((frame->role != caller || frame->file != callers_file) && begins_file(frame->role, caller, loading))
            found[--first] = sample->locations[depth];
        caller = frame->role;
        callers_file = frame->file;
        loading |= caller == ROLE_LOADS;
    }
    g_array_set_size(files, (guint)sample->location_count);
    g_array_remove_range(files, 0, (guint)first);
}

static struct profile *rewrite(struct profile *taken, bool as_stacks)
{
    g_autoptr(Profile) profile = taken;
    g_autofree struct frame *frames = frames_of(profile);
    uint32_t key = profile_add_string(profile, LABEL_REQUIRED_FILE);
    struct profile *rewritten = profile_new();
    g_autoptr(Copier) copier = copier_new(rewritten, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        find_files(frames, &sample, files);
        uint32_t *found = &g_array_index(files, uint32_t, 0);
        if (as_stacks) {
            for (guint index = 0; index < files->len; index++)
                found[index] = frames[found[index]].location;
            sample.locations = found;
            sample.location_count = files->len;
        } else if (files->len > 0 && !profile_find_label(profile, &sample, LABEL_REQUIRED_FILE)) {
            g_array_append_vals(g_array_set_size(labels, 0), sample.labels, (guint)sample.label_count);
            g_array_append_vals(labels, &(struct label){.key = key, .text = frames[found[0]].file}, 1);
            sample.labels = &g_array_index(labels, struct label, 0);
            sample.label_count = labels->len;
        }
        copier_add(copier, &sample, NO_ROOT);
    }
    return rewritten;
}

struct profile *required_files_as_label(struct profile *profile)
{
    return rewrite(profile, false);
}

struct profile *required_files_as_stacks(struct profile *profile)
{
    return rewrite(profile, true);
}
