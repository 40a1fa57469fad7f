#include "diff/repeatability.h"

#include "profile/labels.h"
#include "profile/provenance.h"

#include <math.h>
#include <string.h>

/* A site interns a string again at most once in a GC cycle, so the difference grows as a random walk. */
#define MIN_ALLOWANCE 8
#define ALLOWANCE_PER_ROOT 0.25
/* `hash[key] = value` interns the key and has no frame. A line that makes no more strings than this may be doing that.
 */
#define FEW_STRINGS 100

static const char *const VM_CACHES[] = {"(VM Internal, T_IMEMO, callcache)", "(VM Internal, T_IMEMO, callinfo)",
                                        "(VM Internal, T_IMEMO, constcache)", "(VM Internal, T_IMEMO, ment)", NULL};
static const char *const INTERNERS[] = {"String#-@",
                                        "String#dedup",
                                        "String#to_sym",
                                        "String#intern",
                                        "Encoding#name",
                                        "Encoding#to_s",
                                        "Regexp#initialize",
                                        "Regexp.union",
                                        "Hash#[]=",
                                        "Hash#store",
                                        "Kernel#eval",
                                        "Binding#eval",
                                        "Module#class_eval",
                                        "Module#module_eval",
                                        "BasicObject#instance_eval",
                                        NULL};

/* What is known of a location. */
struct site {
    bool built_in; /* one of Ruby's own methods, which allocates for its caller */
    bool of_app;
    bool loads;
    bool interns;
    int64_t strings; /* that it made itself */
};

static struct site *sites_of(const struct profile *profile, int objects)
{
    struct site *sites = g_new0(struct site, profile_location_count(profile));
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    for (uint32_t location = 0; location < profile_location_count(profile); location++) {
        const struct function *function = profile_function_at(profile, location);
        const char *name = profile_string(profile, function->name);
        const char *file = provenance_own_file(profile, function);
        const char *method = strstr(name, " in "); /* of a block */
        sites[location] = (struct site){
            .built_in = !file[0] || g_str_has_prefix(file, "<internal:") || strcmp(name, FRAME_LOADING) == 0,
            .of_app = provenances[profile_location(profile, location)->function] == PROVENANCE_APP,
            .loads = strcmp(name, FRAME_LOADING) == 0 || provenance_is_require(method ? method + strlen(" in ") : name),
            /* Whether a path is copied or shared depends on its length. */
            .interns = g_strv_contains(INTERNERS, name) || g_str_has_prefix(name, "File."),
        };
    }
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        char digits[LABEL_DIGITS];
        const char *type = sample.location_count > 0 ? profile_find_text(profile, &sample, LABEL_VM_TYPE, digits) : "";
        /* A regular expression with #{} in it interns its source. */
        if (strcmp(type, "T_REGEXP") == 0)
            sites[sample.locations[0]].interns = true;
        if (strcmp(type, "T_STRING") == 0 && objects >= 0)
            sites[sample.locations[0]].strings += sample.values[objects];
    }
    return sites;
}

static enum repeatability repeatability_of(const struct profile *profile, const struct site *sites,
                                           const struct sample *sample)
{
    if (sample->location_count == 0)
        return REPEATS_EXACTLY;
    const struct site *leaf = &sites[sample->locations[0]];
    const struct site *owner = leaf; /* the first frame that is not built in */
    bool loads = leaf->loads;
    for (size_t depth = 1; depth < sample->location_count && owner->built_in; depth++) {
        owner = &sites[sample->locations[depth]];
        loads |= owner->loads;
    }
    char digits[LABEL_DIGITS];
    const char *type = profile_find_text(profile, sample, LABEL_VM_TYPE, digits);
    bool string = strcmp(type, "T_STRING") == 0;
    if ((string && loads) ||
        g_strv_contains(VM_CACHES, profile_find_text(profile, sample, LABEL_CLASS, (char[LABEL_DIGITS]){0})))
        return REPEATS_NEVER;
    if (loads || strcmp(type, "T_SYMBOL") == 0 || (string && (leaf->interns || !owner->of_app)))
        return REPEATS_NEARLY;
    return string && leaf == owner && leaf->strings <= FEW_STRINGS ? REPEATS_AT_LEAST_ONCE : REPEATS_EXACTLY;
}

uint8_t *repeatability_of_samples(const struct profile *profile)
{
    g_autofree struct site *sites = sites_of(profile, profile_find_type(profile, TYPE_ALLOCATIONS));
    uint8_t *kinds = g_new(uint8_t, profile_sample_count(profile));
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        kinds[number] = (uint8_t)repeatability_of(profile, sites, &sample);
    }
    return kinds;
}

double repeatability_allowance(double objects)
{
    return MIN_ALLOWANCE + ALLOWANCE_PER_ROOT * sqrt(objects);
}
