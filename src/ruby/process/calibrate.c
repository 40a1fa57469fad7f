#include "ruby/process/calibrate.h"

#include "util/clock.h"

#include <string.h>

#define REMEDY \
    "install its debug symbols, or pass --layout with what `rbprof-bpf layout` prints for a build that has them"

#define MAX_DWARF_BYTES (160 * MEBIBYTE) /* Ruby's is under 100 MiB; the parser needs room for its index too */
#define LATEST_RETRY_NS (300 * SECOND_NS)

enum {
    MISMATCHES_BEFORE_DWARF = 3, /* failed checks of a table, after which the other sources are read */
    RETRY_FACTOR = 20,
};

static const char *const ORIGIN_NAMES[] = {
    [LAYOUT_OF_USER] = "--layout file",
    [LAYOUT_OF_RELEASE] = "built-in table",
    [LAYOUT_OF_DWARF] = "DWARF",
    [LAYOUT_OF_SERIES] = "nearest built-in table",
};

static const struct layout_candidate *candidate_at(const struct ruby_binary *binary, uint64_t index)
{
    return &g_array_index(binary->candidates, struct layout_candidate, index);
}

static void add_candidate(struct ruby_binary *binary, const struct layout *layout, enum layout_origin origin)
{
    struct layout_candidate candidate = {layout->fields, origin, layout->version.patch != binary->version.patch};
    features_switch_off(&candidate.fields, layout_series_is_built_in(binary->version));
    for (guint index = 0; index < binary->candidates->len; index++)
        if (memcmp(&candidate_at(binary, index)->fields, &candidate.fields, sizeof(candidate.fields)) == 0)
            return;
    g_array_append_val(binary->candidates, candidate);
    g_array_append_val(binary->whole_layouts, layout->fields);
}

/* A layout that the user gave is used or refused, and never quietly passed over. */
static bool add_user_layouts(struct ruby_binary *binary, const GArray *layouts)
{
    for (guint index = 0; layouts && index < layouts->len; index++) {
        const struct layout *layout = &g_array_index(layouts, struct layout, index);
        if (ruby_version_same_series(layout->version, binary->version))
            add_candidate(binary, layout, LAYOUT_OF_USER);
    }
    return binary->candidates->len > 0;
}

/* The built-in table goes first because it is there at once: a short process could end while DWARF is read. */
static bool add_exact_table(struct ruby_binary *binary)
{
    g_autoptr(GArray) tables = layout_builtins_for(binary->version);
    if (tables->len > 0 && g_array_index(tables, struct layout, 0).version.patch == binary->version.patch)
        add_candidate(binary, &g_array_index(tables, struct layout, 0), LAYOUT_OF_RELEASE);
    return binary->candidates->len > 0;
}

uint64_t parse_retry_time(uint64_t since_ns)
{
    uint64_t now_ns = monotonic_ns();
    return now_ns + MIN((now_ns - since_ns) * RETRY_FACTOR, LATEST_RETRY_NS);
}

/* False while the answer is pending. Debug symbols may be installed at any time, so a failure is not kept for long. */
static bool add_dwarf_and_near_tables(struct ruby_binary *binary, struct calibration *calibration)
{
    if (monotonic_ns() < binary->dwarf_retry_ns)
        return true;
    if (!binary->dwarf_parser) {
        binary->dwarf_parser = parser_new_slow(calibration->sandbox, PARSER_MAX_BYTES);
        binary->dwarf_asked_ns = monotonic_ns();
    }
    struct dwarf_request request = {elf_file_descriptor(binary->file), binary->path, &calibration->root,
                                    MAX_DWARF_BYTES};
    struct layout layout = {.version = binary->version};
    g_autoptr(GError) problem = NULL;
    binary->has_candidates = ruby_parse_dwarf(binary->dwarf_parser, &request, &layout, &problem);
    if (error_is(problem, ERROR_PENDING))
        return false;

    g_clear_pointer(&binary->dwarf_parser, parser_free);
    g_free(binary->dwarf_problem);
    binary->dwarf_problem = g_strdup(problem ? problem->message : "");
    binary->dwarf_is_foreign = error_is(problem, ERROR_MISMATCH);
    binary->dwarf_retry_ns = parse_retry_time(binary->dwarf_asked_ns);
    if (binary->has_candidates)
        add_candidate(binary, &layout, LAYOUT_OF_DWARF);
    g_autoptr(GArray) tables = layout_builtins_for(binary->version);
    for (guint index = 0; index < tables->len; index++)
        add_candidate(binary, &g_array_index(tables, struct layout, index), LAYOUT_OF_SERIES);
    return true;
}

/* Debug symbols help only a Ruby whose own have not been read. */
static const char *remedy_for(const struct ruby_binary *binary)
{
    bool dwarf_was_read = binary->dwarf_is_foreign || (binary->dwarf_problem && !*binary->dwarf_problem);
    return dwarf_was_read ? UPGRADE_REMEDY : REMEDY;
}

static void note_losses(struct ruby_binary *binary, uint64_t index)
{
    const struct ruby_layout *fields = &g_array_index(binary->whole_layouts, struct ruby_layout, index);
    bool is_known = layout_series_is_built_in(binary->version);
    const char *remedy = candidate_at(binary, index)->origin != LAYOUT_OF_USER ? UPGRADE_REMEDY
                         : is_known ? "make it again with `rbprof-bpf layout`"
                                    : "make it again with the newest `rbprof-bpf layout`";
    for (enum ruby_feature feature = 0; feature < FEATURE_COUNT; feature++) {
        g_autofree char *problem = feature_problem(fields, is_known, feature);
        binary->losses[feature] = problem ? g_strdup_printf("%s; %s", problem, remedy) : NULL;
    }
}

static bool find_candidates(struct ruby_binary *binary, struct calibration *calibration, GError **error)
{
    if (!binary->candidates) {
        binary->candidates = g_array_new(FALSE, FALSE, sizeof(struct layout_candidate));
        binary->whole_layouts = g_array_new(FALSE, FALSE, sizeof(struct ruby_layout));
        binary->has_candidates = add_user_layouts(binary, calibration->user_layouts);
        binary->lacks_table = !binary->has_candidates && !add_exact_table(binary);
    }
    /* A sound layout can fail on a VM that changes as it is read, so the slow sources are not read at once. */
    if (!binary->has_candidates && !calibration->sought_dwarf &&
        (binary->lacks_table || calibration->mismatches > MISMATCHES_BEFORE_DWARF)) {
        calibration->sought_dwarf = add_dwarf_and_near_tables(binary, calibration);
        if (!calibration->sought_dwarf)
            return fail_as(error, ERROR_PENDING, "the DWARF of Ruby %s is being read", binary->release);
    }
    return binary->candidates->len > 0 ||
           fail(error, "Ruby %s is not supported: there is no built-in table for it, and %s; %s", binary->release,
                binary->dwarf_problem, remedy_for(binary));
}

const struct ruby_layout *ruby_likeliest_layout(struct ruby_binary *binary, struct calibration *calibration,
                                                GError **error)
{
    return find_candidates(binary, calibration, error) ? &candidate_at(binary, 0)->fields : NULL;
}

bool ruby_calibrate(struct ruby_binary *binary, uint64_t bias, pid_t pid, struct calibration *calibration,
                    GError **error)
{
    g_autoptr(Memory) memory = memory_open(pid, error);
    if (!memory || !find_candidates(binary, calibration, error))
        return false;

    g_autoptr(GError) problem = NULL;
    struct candidate_choice choice;
    if (ruby_parse_process(&(struct ruby_image){binary, memory, bias}, pid, binary->candidates, &choice, &problem)) {
        binary->build = choice.build;
        binary->build.globals.environ_variable = binary->identity.environ_variable;
        binary->build.globals.environ_slot = binary->identity.environ_slot;
        note_losses(binary, choice.index);
        binary->source = ORIGIN_NAMES[candidate_at(binary, choice.index)->origin];
        return true;
    }
    if (!error_is(problem, ERROR_MISMATCH))
        return fail_as(error, (enum error_code)problem->code, "Ruby %s is loaded, but %s", binary->release,
                       problem->message);
    calibration->mismatches++;
    return fail_as(error, ERROR_MISMATCH, "Ruby %s is not supported: with the layout from the %s, %s; %s",
                   binary->release, ORIGIN_NAMES[candidate_at(binary, 0)->origin], problem->message,
                   remedy_for(binary));
}
