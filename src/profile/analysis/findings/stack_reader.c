#include "profile/analysis/findings/stack_reader.h"

#include "profile/provenance.h"
#include "profile/stacks/hiding.h"

#include <string.h>

struct frame {
    uint32_t name;
    uint8_t role;       /* enum frame_role */
    uint8_t provenance; /* enum provenance */
    bool in_source;     /* and not a C method or function, or a placeholder */
    bool of_array;
};

struct stack_reader {
    struct frame *frames; /* by location */
    struct hider *app_only;
};

struct stack_reader *stack_reader_new(const struct profile *profile)
{
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    g_autofree struct frame *functions = g_new(struct frame, profile_function_count(profile));
    g_autofree uint8_t *roles = g_new0(uint8_t, profile_string_count(profile)); /* by name, plus 1 */
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        const char *name = profile_string(profile, function->name);
        if (!roles[function->name])
            roles[function->name] = (uint8_t)(frame_role_of(name) + 1);
        functions[number] = (struct frame){function->name, (uint8_t)(roles[function->name] - 1),
                                           (uint8_t)provenances[number], .of_array = g_str_has_prefix(name, "Array#")};
        functions[number].in_source = provenance_own_file(profile, function)[0] != '\0';
    }
    struct stack_reader *reader = g_new(struct stack_reader, 1);
    reader->app_only = hider_new(&(struct hiding){.app_only = true}, profile);
    reader->frames = g_new(struct frame, profile_location_count(profile));
    for (uint32_t number = 0; number < profile_location_count(profile); number++) {
        const struct location *location = profile_location(profile, number);
        reader->frames[number] = functions[location->function];
        reader->frames[number].in_source &= location->line > 0 || profile_function_at(profile, number)->first_line > 0;
    }
    return reader;
}

void stack_reader_free(struct stack_reader *reader)
{
    if (!reader)
        return;
    hider_free(reader->app_only);
    g_free(reader->frames);
    g_free(reader);
}

static const struct frame *frame_at(const struct stack_reader *reader, const struct sample *sample, size_t depth)
{
    return &reader->frames[sample->locations[depth]];
}

static bool is_app(const struct frame *frame)
{
    return frame->provenance == PROVENANCE_APP;
}

static void find_leaf_role(const struct stack_reader *reader, const struct sample *sample, struct stack_facts *facts)
{
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        const struct frame *frame = frame_at(reader, sample, depth);
        if (frame->role == ROLE_DATABASE || frame->role == ROLE_POOL || frame->role == ROLE_JOIN) {
            facts->leaf_role = frame->role;
            return;
        }
        if (frame->in_source && frame->provenance != PROVENANCE_CORE && frame->role != ROLE_TIMED_STACK)
            return;
    }
}

/* A relation's `each` also runs the query that loads it, so an iterator counts only around a block of the app's. An
 * array's counts in any case, for `map(&:author)`. */
static bool is_in_loop(const struct stack_reader *reader, const struct sample *sample, size_t app_depth)
{
    for (size_t depth = app_depth ? app_depth - 1 : 0; depth + 1 < sample->location_count; depth++) {
        const struct frame *frame = frame_at(reader, sample, depth);
        if (frame->role == ROLE_DISPATCH)
            break;
        if (frame->role == ROLE_PARTIALS || (frame->role == ROLE_ITERATOR && (depth > app_depth || frame->of_array) &&
                                             !is_app(frame) && is_app(frame_at(reader, sample, depth + 1))))
            return true;
    }
    return false;
}

static void find_site(const struct stack_reader *reader, const struct sample *sample, size_t app_depth,
                      struct stack_facts *facts)
{
    size_t site = 0;
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        const struct frame *frame = frame_at(reader, sample, depth);
        facts->in_exception |= frame->role == ROLE_EXCEPTION;
        if (frame->role == ROLE_EXCEPTION || (frame->role == ROLE_NEW && depth == site && depth > 0))
            site = depth + 1;
        else if (depth >= app_depth)
            break;
    }
    /* A collection belongs to the frame that set it off. */
    if (site < sample->location_count && frame_at(reader, sample, site)->provenance == PROVENANCE_GC)
        site++;
    if (site >= sample->location_count)
        return;
    const struct frame *frame = frame_at(reader, sample, site);
    facts->site_is_check = frame->role == ROLE_CHECK;
    facts->site = frame->in_source || site + 1 == sample->location_count
                      ? sample->locations[site]
                      : ((uint64_t)frame->name + 1) << 32 | sample->locations[site + 1];
}

struct stack_facts stack_reader_read(const struct stack_reader *reader, const struct sample *sample)
{
    struct stack_facts facts = {NO_LOCATION, NO_LOCATION, .site = NO_LOCATION};
    size_t count = sample->location_count;
    size_t app_depth = 0;
    while (app_depth < count && !is_app(frame_at(reader, sample, app_depth)))
        app_depth++;
    if (app_depth < count)
        facts.app_line = sample->locations[app_depth];
    if (app_depth > 0)
        facts.call = (app_depth < count ? hider_apply(reader->app_only, *sample) : *sample).locations[0];
    find_leaf_role(reader, sample, &facts);
    find_site(reader, sample, app_depth, &facts);
    facts.in_loop = is_in_loop(reader, sample, app_depth);
    for (size_t depth = 0; depth < count && !facts.in_transaction; depth++)
        facts.in_transaction = frame_at(reader, sample, depth)->role == ROLE_TRANSACTION;
    return facts;
}
