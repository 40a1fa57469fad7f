/* Layout files and the built-in tables. */
#include "ruby/layout/features.h"
#include "util/json.h"

#include "support/expect.h"
#include "support/scratch.h"
#include "support/vm.h"

#include <glob.h>

TestSuite(layout, .timeout = TEST_TIMEOUT_SECONDS);

static bool same_layout(const struct layout *a, const struct layout *b)
{
    return memcmp(&a->fields, &b->fields, sizeof(a->fields)) == 0 && strcmp(a->architecture, b->architecture) == 0 &&
           ruby_version_same_series(a->version, b->version) && a->version.patch == b->version.patch;
}

static bool knows_heap(const struct ruby_layout *fields)
{
    g_autofree char *problem = feature_problem(fields, true, FEATURE_ALLOCATIONS);
    return !problem;
}

static bool reads_as(const char *text, size_t length, const struct layout *expected)
{
    struct layout layout;
    return layout_from_json(text, length, &layout, NULL) && same_layout(&layout, expected);
}

/* A release's file with one key, at the top or else among the fields, set to a JSON value, or for NULL removed. */
static char *edited(const char *release, const char *key, const char *value)
{
    struct layout layout = vm_layout(release);
    g_autofree char *text = layout_to_json(&layout);
    json_t *root = json_loads(text, 0, NULL);
    json_t *object = json_object_get(root, key) ? root : json_object_get(root, "fields");
    if (value)
        json_object_set_new(object, key, json_loads(value, JSON_DECODE_ANY, NULL));
    else
        json_object_del(object, key);
    return json_finish(root);
}

Test(layout, every_table_of_both_architectures_is_valid_and_as_the_generator_prints_it)
{
    glob_t found;
    cr_assert_eq(glob("layouts/*/*.json", 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        struct layout layout;
        g_autoptr(GError) error = NULL;
        g_autofree char *text = NULL;
        cr_assert(layout_from_file(*path, &layout, &error), "%s", error->message);
        cr_assert(g_file_get_contents(*path, &text, NULL, NULL));
        g_autofree char *printed = layout_to_json(&layout);
        cr_expect(strcmp(printed, text) == 0, "%s is not as `rbprof-bpf layout` prints it", *path);
        expect_text(g_strdup_printf("layouts/%s/%u.%u.%u.json", layout.architecture, layout.version.major,
                                    layout.version.minor, layout.version.patch),
                    *path);
    }
    globfree(&found);
}

Test(layout, every_table_of_both_architectures_knows_the_heap_and_the_sizes_of_objects)
{
    glob_t found;
    cr_assert_eq(glob("layouts/*/*.json", 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        struct layout layout;
        cr_assert(layout_from_file(*path, &layout, NULL));
        cr_expect(knows_heap(&layout.fields), "%s", *path);
        cr_expect(layout_has(layout.fields.table_size), "%s", *path);
    }
    globfree(&found);
}

Test(layout, a_file_that_does_not_know_the_heap_still_loads)
{
    static const char *const CASES[][3] = {
        {"2.5.9", "class_super", NULL},       {"4.0.6", "class_ext_super", NULL}, {"3.4.8", "free_next", NULL},
        {"3.4.8", "page_alignment", "65535"}, {"3.4.8", "page_alignment", "0"},   {"3.2.2", "gc_freed", NULL},
        {"3.4.8", "page_pool", NULL},         {"3.4.8", "pool_size", "0"},        {"3.4.8", "pool_size", "8"},
        {"3.4.8", "gc_pooled_slots", NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        struct layout layout;
        g_autofree char *text = edited(CASES[index][0], CASES[index][1], CASES[index][2]);
        cr_assert(layout_from_json(text, strlen(text), &layout, NULL), "%s", CASES[index][1]);
        cr_expect_not(knows_heap(&layout.fields), "%s", CASES[index][1]);
    }
}

static unsigned int lost_features(const struct ruby_layout *fields)
{
    unsigned int lost = 0;
    for (enum ruby_feature feature = 0; feature < FEATURE_COUNT; feature++) {
        g_autofree char *problem = feature_problem(fields, false, feature);
        lost |= (problem ? 1U : 0) << feature;
    }
    return lost;
}

Test(layout, an_unknown_ruby_loses_only_the_features_whose_fields_it_lacks)
{
    enum {
        HOLDERS = 1 << FEATURE_HOLDERS,
        HEAP = 1 << FEATURE_ALLOCATIONS | HOLDERS,
        COLLECTOR = 1 << FEATURE_GC | HEAP,
    };
    static const struct {
        const char *field;
        const char *value;
        unsigned int lost;
    } CASES[] = {
        {"gc_for_shady", NULL, 0},
        {"gc_count", NULL, COLLECTOR},
        {"vm_objspace", NULL, COLLECTOR},
        {"gc_count", "0", COLLECTOR},
        {"gc_compact_count", "0", COLLECTOR},
        {"gc_incremental", "0", COLLECTOR},
        {"page_mark_bits", NULL, HEAP},
        {"free_next", NULL, 1 << FEATURE_ALLOCATIONS},
        {"queue_items", NULL, HOLDERS},
        {"fiber_resumer", NULL, 1 << FEATURE_FIBERS | HOLDERS},
        {"object_ivars", NULL, 1 << FEATURE_LABELS | HEAP},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        struct layout layout;
        g_autofree char *text = edited("4.0.6", CASES[index].field, CASES[index].value);
        cr_assert(layout_from_json(text, strlen(text), &layout, NULL), "%s", CASES[index].field);
        cr_expect_eq(lost_features(&layout.fields), CASES[index].lost, "%s", CASES[index].field);
    }
}

Test(layout, an_unknown_ruby_that_is_like_a_known_one_loses_nothing)
{
    static const char *const RELEASES[] = {"2.7.2", "3.0.7", "3.1.2", "3.2.2", "3.3.6", "3.4.8", "4.0.6"};
    for (size_t index = 0; index < G_N_ELEMENTS(RELEASES); index++) {
        struct layout layout = vm_layout(RELEASES[index]);
        cr_expect_eq(lost_features(&layout.fields), 0, "%s", RELEASES[index]);
    }
}

Test(layout, every_series_from_2_5_to_4_0_is_built_in)
{
    static const struct ruby_version SERIES[] = {{2, 5, 0}, {2, 6, 0}, {2, 7, 0}, {3, 0, 0}, {3, 1, 0},
                                                 {3, 2, 0}, {3, 3, 0}, {3, 4, 0}, {4, 0, 0}};
    for (size_t index = 0; index < G_N_ELEMENTS(SERIES); index++) {
        g_autoptr(GArray) tables = layout_builtins_for(SERIES[index]);
        cr_expect_gt(tables->len, 0);
    }
    g_autoptr(GArray) none = layout_builtins_for((struct ruby_version){2, 4, 10});
    cr_expect_eq(none->len, 0);
}

Test(layout, the_nearest_table_is_the_last_that_is_not_newer)
{
    g_autoptr(GArray) tables = layout_builtins_for((struct ruby_version){3, 1, 9999});
    cr_assert_geq(tables->len, 2);
    uint32_t newest = g_array_index(tables, struct layout, 0).version.patch;
    uint32_t before = g_array_index(tables, struct layout, 1).version.patch;
    g_autofree char *between = g_strdup_printf("3.1.%u", newest - 1);
    cr_expect_gt(newest, before);
    cr_expect_eq(vm_layout(between).version.patch, before);
}

Test(layout, a_release_has_three_numbers_and_any_suffix)
{
    static const char *const WRONG[] = {"", "3", "3.4", "3.4.", "3..4", "v3.4.8", "3.-4.8", "3.4.99999"};
    struct ruby_version version;
    cr_assert(ruby_version_parse("3.4.10-preview1", &version));
    cr_expect(version.major == 3 && version.minor == 4 && version.patch == 10);
    for (size_t index = 0; index < G_N_ELEMENTS(WRONG); index++)
        cr_expect_not(ruby_version_parse(WRONG[index], &version), "%s", WRONG[index]);
}

Test(layout, a_file_reads_the_same_however_an_editor_saved_it)
{
    struct layout layout = vm_layout("3.4.8");
    g_autofree char *text = layout_to_json(&layout);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autofree char *crlf = g_strjoinv("\r\n", lines);
    g_autofree char *marked = g_strconcat("\xef\xbb\xbf", text, NULL);
    cr_expect(reads_as(text, strlen(text), &layout));
    cr_expect(reads_as(crlf, strlen(crlf), &layout));
    cr_expect(reads_as(marked, strlen(marked), &layout));

    static const char *const WIDE[] = {"UTF-16LE", "UTF-16BE"};
    for (size_t index = 0; index < G_N_ELEMENTS(WIDE); index++) {
        gsize length;
        g_autofree char *wide = g_convert(marked, -1, WIDE[index], "UTF-8", NULL, &length, NULL);
        cr_expect(reads_as(wide, length, &layout), "%s", WIDE[index]);
    }
}

Test(layout, a_field_from_a_later_release_is_passed_over)
{
    struct layout layout = vm_layout("3.4.8");
    g_autofree char *text = edited("3.4.8", "not_yet_invented", "[1]");
    cr_expect(reads_as(text, strlen(text), &layout));
}

static bool upgrade_restores(const struct layout *whole)
{
    struct layout stored = *whole;
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++)
        if (LAYOUT_FIELDS[index].need == FIELD_ADDED)
            layout_set(&stored.fields, &LAYOUT_FIELDS[index], LAYOUT_ABSENT);
    layout_upgrade(&stored, (const char *const[]){NULL});
    return same_layout(&stored, whole);
}

Test(layout, every_built_in_table_is_restored_from_its_form_before_the_added_fields)
{
    glob_t found;
    g_autofree char *pattern = g_strdup_printf("layouts/%s/*.json", vm_layout("3.4.8").architecture);
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        struct layout table;
        cr_assert(layout_from_file(*path, &table, NULL));
        cr_expect(upgrade_restores(&table), "%s", *path);
    }
    globfree(&found);
}

Test(layout, a_stored_layout_of_a_series_without_a_table_is_upgraded_from_the_series_before)
{
    struct layout layout = vm_layout("3.4.8");
    layout.version = (struct ruby_version){3, 5, 0};
    cr_expect(upgrade_restores(&layout));
}

Test(layout, a_file_stored_before_the_added_fields_opens_as_the_table_of_its_release)
{
    struct layout stored;
    struct layout table;
    cr_assert(layout_from_file("tests/integration/released/layout-1-ruby-4.0.6-x86_64.json", &stored, NULL));
    cr_assert(layout_from_file("layouts/x86_64/4.0.6.json", &table, NULL));
    cr_expect(same_layout(&stored, &table));
}

static struct layout reopened(const struct layout *layout, bool says_what_is_absent)
{
    g_autofree char *whole = layout_to_json(layout);
    json_t *root = json_loads(whole, 0, NULL);
    if (!says_what_is_absent)
        json_object_del(root, "absent");
    g_autofree char *text = json_finish(root);
    cr_assert(g_file_set_contents("layout.json", text, -1, NULL));
    struct layout opened;
    cr_assert(layout_from_file("layout.json", &opened, NULL));
    return opened;
}

Test(layout, a_file_takes_the_fields_that_it_predates_and_not_those_that_its_ruby_lacks, .init = scratch_enter,
     .fini = scratch_leave)
{
    struct layout table = vm_layout("3.4.8");
    struct layout stored = table;
    stored.fields.frame_self = LAYOUT_ABSENT;
    cr_expect_eq(reopened(&stored, false).fields.frame_self, table.fields.frame_self);
    cr_expect_eq(reopened(&stored, true).fields.frame_self, LAYOUT_ABSENT);

    stored.version = (struct ruby_version){4, 9, 0};
    cr_expect_eq(reopened(&stored, false).fields.frame_self, LAYOUT_ABSENT);
}

Test(layout, a_file_takes_no_member_of_a_structure_that_its_build_changed, .init = scratch_enter, .fini = scratch_leave)
{
    struct layout table = vm_layout("3.4.8");
    struct layout stored = table;
    stored.fields.body_parent += 8;
    stored.fields.body_local_table = stored.fields.frame_self = LAYOUT_ABSENT;
    struct layout opened = reopened(&stored, false);
    cr_expect_eq(opened.fields.body_local_table, LAYOUT_ABSENT);
    cr_expect_eq(opened.fields.frame_self, table.fields.frame_self);
}

Test(layout, a_release_between_two_tables_is_upgraded_from_the_one_that_it_matches)
{
    struct layout layout = vm_layout("4.0.6");
    layout.version.patch = 3;
    struct layout nearest = vm_layout("4.0.3");
    cr_assert_neq(memcmp(&layout.fields, &nearest.fields, sizeof(layout.fields)), 0);
    cr_expect(upgrade_restores(&layout));
}

Test(layout, a_file_is_refused_if_what_is_absent_is_no_list_of_names, .init = scratch_enter, .fini = scratch_leave)
{
    static const char *const WRONG[] = {"1", "\"frame_self\"", "[\"frame_self\", 1]"};
    for (size_t index = 0; index < G_N_ELEMENTS(WRONG); index++) {
        struct layout layout;
        g_autoptr(GError) error = NULL;
        g_autofree char *text = edited("3.4.8", "absent", WRONG[index]);
        cr_assert(g_file_set_contents("layout.json", text, -1, NULL));
        cr_assert_not(layout_from_file("layout.json", &layout, &error), "%s", WRONG[index]);
        cr_expect_not_null(strstr(error->message, "\"absent\" must be"));
    }
}

Test(layout, a_series_field_holds_from_its_first_series_to_its_last)
{
    cr_expect_not(vm_layout("2.5.9").fields.pc_lags);
    cr_expect(vm_layout("2.6.0").fields.pc_lags && vm_layout("3.0.0").fields.pc_lags);
    cr_expect(vm_layout("3.2.11").fields.pc_lags);
    cr_expect_not(vm_layout("3.3.0").fields.pc_lags);
    cr_expect(vm_layout("2.5.0").fields.pushes_early && vm_layout("4.0.6").fields.hides_builtins);
    cr_expect_not(vm_layout("3.0.0").fields.pushes_early || vm_layout("3.4.9").fields.hides_builtins);
}

Test(layout, each_refusal_names_its_cause)
{
    static const char *const CASES[][4] = {
        {"3.4.8", "format", "\"other\"", "not a layout"},
        {"3.4.8", "version", "2", "format version is 2"},
        {"3.4.8", "version", "\"one\"", "\"version\" must be"},
        {"3.4.8", "ruby", "3.4", "\"ruby\" must be"},
        {"3.4.8", "architecture", NULL, "\"architecture\" must be"},
        {"3.4.8", "architecture", "\"x86\\n64\"", "\"architecture\" must be"},
        {"3.4.8", "fields", "[]", "\"fields\" must be"},
        {"3.4.8", "frame_pc", "-8", "frame_pc must be a whole number"},
        {"3.4.8", "frame_pc", "0.5", "frame_pc must be a whole number"},
        {"3.4.8", "frame_pc", "\"0\"", "frame_pc must be a whole number"},
        {"3.4.8", "frame_pc", "4294967296", "frame_pc must be a whole number"},
        {"3.4.8", "id_scope_shift", "64", "must be under 64"},
        {"3.4.8", "body_label", "99999", "body_label is 99999"},
        {"3.4.8", "method_owner", "40", "method_owner is 40"},
        {"3.4.8", "definition_id", "1000", "definition_id is 1000"},
        {"3.4.8", "vm_objspace", "99999999", "vm_objspace is 99999999"},
        {"3.4.8", "frame_size", "0", "frame_size 0"},
        {"3.4.8", "frame_size", "57", "frame_size 57"},
        {"3.4.8", "frame_size", "4096", "frame_size 4096"},
        {"3.4.8", "thread_size", "16", "thread_size 16"},
        {"3.4.8", "ractor_node", NULL, "the list of threads"},
        {"2.5.9", "vm_threads", NULL, "the list of threads"},
        {"2.5.9", "string_length_mask", NULL, "the length of a short string"},
        {"3.1.2", "class_ivar_table", NULL, "the name of a class"},
        {"3.1.2", "class_path", "8", "the name of a class"},
        {"3.2.2", "shape_parent", NULL, "the name of a class"},
        {"3.4.8", "class_attached", NULL, "the name of a class"},
        {"2.5.9", "line_position", NULL, "the table of lines"},
        {"3.4.8", "line_block_bits", NULL, "the table of lines"},
        {"3.4.8", "body_attributes", NULL, "the attributes of built-in methods"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        struct layout layout;
        GError *error = NULL;
        g_autofree char *text = edited(CASES[index][0], CASES[index][1], CASES[index][2]);
        cr_expect_not(layout_from_json(text, strlen(text), &layout, &error), "%s", CASES[index][1]);
        expect_error(error, CASES[index][3]);
    }
}

Test(layout, a_missing_required_field_is_named)
{
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = &LAYOUT_FIELDS[index];
        if (field->need != FIELD_REQUIRED)
            continue;
        struct layout layout = vm_layout("3.4.8");
        GError *error = NULL;
        layout_set(&layout.fields, field, LAYOUT_ABSENT);
        cr_expect_not(layout_validate(&layout.fields, &error));
        expect_error(error, field->name);
    }
}

Test(layout, what_is_not_json_is_refused_with_its_line)
{
    static const char *const CASES[][2] = {
        {"", "line 1"},
        {"{\n\n\"a\": }", "line 3"},
        {"{\"a\": 1, \"a\": 2}", "duplicate"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        struct layout layout;
        GError *error = NULL;
        cr_expect_not(layout_from_json(CASES[index][0], strlen(CASES[index][0]), &layout, &error));
        expect_error(error, CASES[index][1]);
    }
}

Test(layout, a_file_that_is_missing_or_endless_is_refused)
{
    struct layout layout;
    GError *error = NULL;
    cr_expect_not(layout_from_file("layouts/missing.json", &layout, &error));
    expect_error(error, "cannot read layouts/missing.json");
    cr_expect_not(layout_from_file("layouts", &layout, &error));
    expect_error(error, "directory");
    cr_expect_not(layout_from_file("/dev/zero", &layout, &error));
    expect_error(error, "over the limit");
}
