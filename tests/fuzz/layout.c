/* Hostile layout files, and a walk with each one that is accepted. Random changes to JSON seldom leave it valid, so
 * what follows a NUL is a list of new values for fields. */
#include "targets.h"

static void walk_with(const struct layout *layout)
{
    static struct vm *examples[VM_RELEASE_COUNT];
    size_t release = 0;
    for (size_t index = 0; index < VM_RELEASE_COUNT; index++) {
        struct ruby_version version;
        if (ruby_version_parse(VM_RELEASES[index], &version) && ruby_version_same_series(version, layout->version))
            release = index;
    }
    if (!examples[release]) {
        examples[release] = vm_new(VM_RELEASES[release], 100);
        vm_run_example(examples[release]);
    }
    struct vm vm = *examples[release];
    vm.build.layout = layout->fields;
    exercise_vm(&vm, MOST_FRAMES);
}

static void change_fields(struct ruby_layout *fields, struct input *input)
{
    while (input->size > 0) {
        const struct layout_field *field = &LAYOUT_FIELDS[take(input, 2) % LAYOUT_FIELD_COUNT];
        size_t width = take(input, 1) % 5;
        layout_set(fields, field, width > 0 ? (uint32_t)take(input, width) : LAYOUT_ABSENT);
    }
}

static void require_round_trip(const struct layout *layout)
{
    struct layout again;
    g_autofree char *json = layout_to_json(layout);
    g_assert(layout_from_json(json, strlen(json), &again, NULL));
    g_assert(memcmp(&again.fields, &layout->fields, sizeof(again.fields)) == 0);
}

int fuzz_layout(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    struct layout layout;
    g_autoptr(GError) error = NULL;
    if (layout_from_json(text, size, &layout, &error)) {
        require_round_trip(&layout);
        walk_with(&layout);
        return 0;
    }
    g_assert(error);

    size_t length = strnlen(text, size);
    if (length == size)
        return 0;
    struct input input = {data + length + 1, size - length - 1};
    static struct layout tables[VM_RELEASE_COUNT];
    size_t release = take(&input, 1) % VM_RELEASE_COUNT;
    if (!tables[release].version.major)
        tables[release] = vm_layout(VM_RELEASES[release]);
    layout = tables[release];
    change_fields(&layout.fields, &input);
    if (layout_validate(&layout.fields, NULL))
        walk_with(&layout);
    return 0;
}
